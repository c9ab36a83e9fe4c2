"""`detect`: search scans side by side, resume, and gather the tables and the page."""

import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from thoraxnet import __version__
from thoraxnet.common.formats.run_folder import MARKS, PAGE
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.report.findings import ScanSection, headline, write_findings_page
from thoraxnet.common.runs.detect_scan import FILES, Job, ModelFile, Models, open_detector, search
from thoraxnet.data.cohort.cases import SERIES
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.console import RESEARCH, say
from thoraxnet.data.errors import MAX_LISTED, InputError, counted, require
from thoraxnet.data.importers.luna16.tables import PROBABILITY, points_of
from thoraxnet.data.parallel import in_processes_at_once
from thoraxnet.data.storage.files import stamp
from thoraxnet.data.storage.outputs import staged
from thoraxnet.data.storage.records import key_of
from thoraxnet.data.tables.table import read_table, write_table
from thoraxnet.data.volumes.candidate_tables import read_candidates
from thoraxnet.data.volumes.findings import COLUMNS
from thoraxnet.data.volumes.whole_scans import ScanFile, list_scans

DETECT_VERSION = 3
"""Raise this with any change to what a scan's job computes or stores."""
FINDINGS, SEARCHED, JOBS = "findings.csv", "searched.csv", ".thoraxnet-detect"
MEMORY_OF_A_JOB = 3 << 29
MOST_ON_A_PAGE = 300
"""With more findings than this, each scan has a page of its own."""
LONGEST_STEM = 80


@dataclass(frozen=True)
class DetectSettings:
    """The options of `detect`. A stage with no model has its starter."""

    source: Path
    out: Path
    candidates: Path | None = None
    ranker: ModelFile | None = None
    segmenter: ModelFile | None = None
    classifier: ModelFile | None = None
    threshold: float | None = None
    allow_synthetic: bool = False
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        threshold = self.threshold
        require(threshold is None or 0 <= threshold <= 1, "threshold", threshold, "from 0 to 1")

    def models(self) -> Models:
        return (
            self.ranker or ModelFile.at(starter_path("ranker")),
            self.segmenter or ModelFile.at(starter_path("outliner")),
            self.classifier or ModelFile.at(starter_path("malignancy")),
        )


@dataclass(frozen=True)
class Detected:
    """What `detect` wrote."""

    folder: Path
    findings: list[dict[str, Any]]
    """The rows of findings.csv. Each `mask` lies under `folder`."""
    problems: dict[str, str]
    """For each scan that could not be searched, the reason."""


def detect(settings: DetectSettings) -> Detected:
    """Search the scans that `out` holds no result of, and write the results of all."""
    out, models = settings.out, settings.models()
    methods = _methods(settings, models)
    scans = list_scans(settings.source, settings.layout, but=out)
    _require_earlier_scans(scans, settings)
    jobs = _jobs(scans, settings, models)
    inputs = [settings.source, *filter(None, [settings.candidates])]
    with staged(out, "detect", (FINDINGS, MARKS, SEARCHED, PAGE), inputs=inputs) as stage:
        (out / JOBS).mkdir(exist_ok=True)
        problems = _search_all(jobs, models, settings.threshold)
        if len(problems) == len(jobs):
            if not any((out / JOBS).iterdir()):
                (out / JOBS).rmdir()
            raise InputError("\n".join([*problems.values()][:MAX_LISTED]))
        sections = _gather(jobs, problems, methods, stage)
    for folder in {*(out / JOBS).iterdir()} - {job.folder for job in jobs}:
        shutil.rmtree(folder, ignore_errors=True)
    rows = [dict(row) for section in sections for row in section.rows]
    say(f"{headline(sections)}. {RESEARCH}")
    if len(jobs) == 1:
        say(*map(_line_of, rows[:MAX_LISTED]))
    say(*(f"warning: {section.title}: {section.note}" for section in sections if section.note))
    say(f"Findings: {out / FINDINGS}", f"Page: {out / PAGE}")
    return Detected(out, rows, problems)


def _require_earlier_scans(scans: Sequence[ScanFile], settings: DetectSettings) -> None:
    """Refuse to replace the results of a scan that this run does not search."""
    table, now = settings.out / SEARCHED, {scan.name: scan.image for scan in scans}
    for row in read_table(table, ["scan", "image"]).rows.values() if table.is_file() else ():
        image = Path(row["image"])
        if image.exists():
            is_kept = row["scan"] in now and now[row["scan"]].samefile(image)
        else:  # it has moved, or was taken out of the folder
            is_kept = row["scan"] in now or image.is_relative_to(settings.source.absolute())
        if not (is_kept or row.get("problem")):
            raise InputError(
                f"{settings.out} holds the findings of {image}, which this run does not search; "
                "choose another --out, or give a folder or a table with all the scans"
            )


def _jobs(scans: Sequence[ScanFile], settings: DetectSettings, models: Models) -> list[Job]:
    given = read_candidates(settings.candidates, scans) if settings.candidates else {}
    method = (__version__, DETECT_VERSION, [model.digest for model in models], settings.threshold)
    jobs = []
    for scan, stem in zip(scans, _file_stems(scans), strict=True):
        positions = given.get(scan.name)
        files = [stamp(file.resolve()) for file in scan.files or [scan.image]]
        key = key_of(
            method, files, scan.series, stem, None if positions is None else positions.tolist()
        )
        jobs.append(Job(scan, stem, positions, settings.out / JOBS / key))
    return jobs


def _file_stems(scans: Sequence[ScanFile]) -> list[str]:
    """Make names for files that every system takes, and that differ in more than letter case."""
    names = [scan.patient if scan.name == scan.series else scan.name for scan in scans]
    stems = [re.sub(r"[^A-Za-z0-9.-]+", "_", name)[-LONGEST_STEM:].strip("._-") for name in names]
    uses = Counter(stem.lower() for stem in stems)
    return [
        stem if stem and uses[stem.lower()] == 1 else f"{stem or 'scan'}_{key_of(scan.name)[:8]}"
        for scan, stem in zip(scans, stems, strict=True)
    ]


def _search_all(jobs: Sequence[Job], models: Models, threshold: float | None) -> dict[str, str]:
    """Do the jobs that are not finished, and give what went wrong by each scan's name."""
    to_do, problems = [job for job in jobs if not job.folder.is_dir()], {}
    if finished := len(jobs) - len(to_do):
        say(f"Kept from an earlier run: {finished:,} of {counted(len(jobs), 'scan')}.")
    most = psutil.virtual_memory().available // MEMORY_OF_A_JOB
    results = in_processes_at_once(partial(search, models, threshold), to_do, "Searching", most)
    for count, (job, problem) in enumerate(zip(to_do, results, strict=True), start=finished + 1):
        if problem:
            problems[job.scan.name] = problem
        if len(jobs) > 1:
            outcome = "not searched" if problem else counted(len(job.result().rows), "finding")
            tqdm.write(f"[{count}/{len(jobs)}] {_title(job.scan)}: {outcome}")
    return problems


def _gather(
    jobs: Sequence[Job], problems: Mapping[str, str], methods: list[str], stage: Path
) -> list[ScanSection]:
    """Write the tables and the pages, and copy each scan's files."""
    results = {job.scan.name: job.result() for job in jobs if job.scan.name not in problems}
    threshold = next(iter(results.values())).threshold
    methods = [f"A finding has a nodule score of {threshold:.3g} or more.", *methods]
    crowded = len(jobs) > 1 and sum(len(r.rows) for r in results.values()) > MOST_ON_A_PAGE
    has_series = any(job.scan.series for job in jobs)
    sections, searched = [], []
    for job in jobs:
        scan, result = job.scan, results.get(job.scan.name)
        cells = {"patient": scan.patient, "scan": scan.name, "image": str(scan.image)}
        cells |= {SERIES: scan.series} if has_series else {}
        section = ScanSection(_title(scan), problem=problems.get(scan.name, ""))
        if result:
            cases = ({"case": f"{job.stem}-{row['finding']}", "label": ""} for row in result.rows)
            rows = [cells | case | row for case, row in zip(cases, result.rows, strict=True)]
            section = replace(section, rows=rows, views=job.views(), note=result.note)
        if section.rows:
            shutil.copytree(job.folder / FILES, stage, dirs_exist_ok=True)
        if section.rows and crowded:
            (stage / "pages").mkdir(exist_ok=True)
            write_findings_page(stage / f"pages/{job.stem}.html", [section], methods)
        if crowded:
            section = replace(section, views=(), link=f"pages/{job.stem}.html")
        sections.append(section)
        found = len(section.rows) if result else ""
        searched.append(cells | {"findings": found, "problem": section.problem})
    columns = ["patient", "case", "label", *COLUMNS, "scan", "image", "mask"]
    columns += [SERIES] if has_series else []
    write_table(stage / FINDINGS, columns, (row for one in sections for row in one.rows))
    write_table(stage / SEARCHED, [*searched[0]], searched)
    names = [name for name, result in results.items() for _ in result.marks]
    marks = [mark for result in results.values() for mark in result.marks]
    points_of(names, marks).write(stage / MARKS, PROBABILITY)
    write_findings_page(stage / PAGE, sections, methods)
    return sections


def _methods(settings: DetectSettings, models: Models) -> list[str]:
    """Open the models, refuse those that cannot serve, and say for the page what they are."""
    detector, named = open_detector(models), []
    for stage in ("ranker", "segmenter", "classifier"):
        info, chosen = getattr(detector, stage).infos[0], getattr(settings, stage)
        if info.synthetic and not settings.allow_synthetic:
            raise InputError(
                f"--{stage} was trained on synthetic phantoms, so its results on real scans would "
                "mean nothing. Train on real cases, or to try the pipeline give "
                "--allow_synthetic true"
            )
        model = f"{chosen.path.name} ({info.config.model.paper})" if chosen else "the starter model"
        named.append(
            f"The {stage} is {model}{', trained on synthetic phantoms' if info.synthetic else ''}."
        )
    negative, positive = detector.classifier.infos[0].classes
    meaning = f"The malignancy score is the classifier's score for {positive}, against {negative}."
    if not settings.classifier:
        meaning = (
            "The malignancy score imitates how radiologists rated nodules in LIDC-IDRI. It is not "
            "a risk of cancer. It means nothing for a finding that is not a nodule, and can be far "
            "too low for a mass above 40 mm."
        )
    return [meaning, " ".join(named)]


def _title(scan: ScanFile) -> str:
    return scan.name if scan.name.startswith(scan.patient) else f"{scan.patient}, {scan.name}"


def _line_of(row: Mapping[str, Any]) -> str:
    malignancy = "none" if row["malignancy_score"] is None else f"{row['malignancy_score']:.2f}"
    return (
        f"{row['finding']:>3}  {row['side']:<5}  slice {row['slice']:>4}  "
        f"{row['diameter_mm']:>5} mm  nodule score {row['nodule_score']:.2f}  "
        f"malignancy score {malignancy}"
    )
