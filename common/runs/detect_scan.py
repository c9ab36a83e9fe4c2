"""Search one scan, in any process, and keep what was found in a folder of its own."""

import hashlib
import json
import tempfile
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from thoraxnet.common.formats.run_folder import checkpoints_in
from thoraxnet.common.inference.detection import Detection, Detector
from thoraxnet.common.report.findings import views_of
from thoraxnet.common.runs.scoring_settings import open_predictor
from thoraxnet.data.errors import InputError, counted
from thoraxnet.data.storage.atomic import PARTIAL, write_text
from thoraxnet.data.storage.files import reading
from thoraxnet.data.volumes.viewer_files import write_dicom_seg, write_points, write_segments
from thoraxnet.data.volumes.views import mask_volume
from thoraxnet.data.volumes.volume import write_volume
from thoraxnet.data.volumes.whole_scans import ScanFile, WholeScan, read_whole_scan

RESULT, VIEWS, FILES = "result.json", "views.json", "files"
"""In a scan's folder. What lies in the last is copied to the user's folder as it is."""


@dataclass(frozen=True)
class ModelFile:
    """A model that each process opens for itself."""

    path: Path
    digest: str
    """Of its weights and settings."""
    configs: tuple[Path, ...] = ()

    @classmethod
    def at(cls, path: Path, configs: tuple[Path, ...] = ()) -> Self:
        digest = hashlib.sha256()
        for file in checkpoints_in(path):
            with reading(file, "model"), file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return cls(path.absolute(), digest.hexdigest(), configs)


Models = tuple[ModelFile, ModelFile, ModelFile]
"""The ranker, the segmenter and the classifier."""


@dataclass(frozen=True)
class Job:
    scan: ScanFile
    stem: str
    """What the names of its files begin with."""
    positions: np.ndarray | None
    """The candidates that the user gave."""
    folder: Path
    """It exists once the job is finished. Its name changes with all that decides the result."""

    def result(self) -> Result:
        return Result(**json.loads((self.folder / RESULT).read_bytes()))

    def views(self) -> list[dict[str, Any]]:
        return json.loads((self.folder / VIEWS).read_bytes())


@dataclass(frozen=True)
class Result:
    rows: list[dict[str, Any]]
    """Each finding's own cells of findings.csv."""
    marks: list[list[float]]
    threshold: float
    note: str


@lru_cache(maxsize=1)
def open_detector(models: Models) -> Detector:
    """Open the models on the CPU, which serves a few hundred small squares as well as a GPU."""
    on_cpu = {"trainer.accelerator": "cpu"}
    return Detector(*(open_predictor(model.path, model.configs, on_cpu) for model in models))


def search(models: Models, threshold: float | None, job: Job) -> str:
    """Fill a job's folder, or say what is wrong with its scan."""
    detector = open_detector(models)
    try:
        scan = read_whole_scan(job.scan)
    except InputError as error:
        return str(error)
    try:
        detection = detector.detect(scan, job.positions, threshold)
    except InputError as error:
        return f"image {job.scan.image}: {error}"
    except (MemoryError, RuntimeError) as error:  # ITK's; one odd scan must not stop the others
        return f"image {job.scan.image} could not be searched: {error!r}"
    with tempfile.TemporaryDirectory(PARTIAL, ".", job.folder.parent) as temporary:
        (folder := Path(temporary, "job")).mkdir()
        _write(job, scan, detection, folder)
        if not job.folder.is_dir():  # a worker of a run that was killed may have finished it
            folder.rename(job.folder)
    return ""


def _write(job: Job, scan: WholeScan, detection: Detection, folder: Path) -> None:
    def place(name: str) -> Path:
        (folder / FILES / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / FILES / name

    findings, rows, notes = detection.findings, [], []
    if missing := max(scan.slices, default=-1) + 1 - len(scan.slices):
        notes.append(
            f"Its series lacks {counted(missing, 'slice')}, so a nodule there may be missed."
        )
    for finding in findings:
        mask = f"masks/{job.stem}-{finding.number}.nii.gz"
        write_volume(mask_volume(scan.image, finding.outline), place(mask))
        rows.append(finding.cells() | {"mask": mask})
    if findings:
        write_points(findings, place(f"slicer/{job.stem}.mrk.json"))
        write_segments(scan.image, findings, place(f"slicer/{job.stem}.seg.nrrd"))
    if findings and scan.slices:
        try:
            write_dicom_seg(scan, findings, place(f"dicom/{job.stem}.seg.dcm"))
        except InputError as error:
            notes.append(f"It has no DICOM SEG, because {error}.")
    if job.positions is not None and not len(job.positions):
        notes.append("The table of candidates has none in this scan.")
    result = Result(rows, detection.marks.tolist(), detection.threshold, " ".join(notes))
    write_text(folder / RESULT, json.dumps(asdict(result)))
    write_text(folder / VIEWS, json.dumps([views_of(scan.image, one) for one in findings]))
