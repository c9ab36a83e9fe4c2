"""The features of a cohort's rows: in parallel, each scan read once, and kept on disk."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.allocation import keep_freed_memory
from thoraxnet.data.cohort.cases import POSITION, SEGMENT, SERIES, Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.images.scale import pixel_mm_cell
from thoraxnet.data.kernels.compiling import source_digest
from thoraxnet.data.parallel import in_jobs
from thoraxnet.data.radiomics.acquisition import read_acquisition, sidecar_file, with_own_cells
from thoraxnet.data.radiomics.changed_masks import CHANGES, changed_outlines
from thoraxnet.data.radiomics.extractor import Extractor, engine_of
from thoraxnet.data.radiomics.invariant import cut_out
from thoraxnet.data.radiomics.lesions import (
    is_flat,
    read_images,
    read_lesion,
    require_eight_bits,
    span_of,
)
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.storage.files import stamp
from thoraxnet.data.storage.records import key_of
from thoraxnet.data.volumes.volume import volume_digest

FEATURES_VERSION = 4
"""Raise this with any change to what the readers of scans and masks give."""


class Measured(NamedTuple):
    """What the cache keeps of one lesion."""

    values: np.ndarray
    """For each of its masks: the span of the lesion's values, and then its features."""
    acquisition: list[str]
    scan_digest: str


@dataclass(frozen=True)
class Features:
    """The features of the rows that could be measured, as (rows, names)."""

    names: list[str]
    rows: list[Row]
    values: np.ndarray
    problems: list[Problem]
    """The rows that have no features, and why."""
    acquisition: list[list[str]]
    """Each row's cells of `ACQUISITION`."""
    changed: np.ndarray
    """(rows, changes, names): the values under the masks of `CHANGES`, if they were asked for."""
    scan_digests: list[str]
    """The `volume_digest` of each row's scan, by which copies are found. A 2D image has none."""


def extract(
    rows: Sequence[Row], extractor: Extractor, root: Path, *, changed_masks: bool = False
) -> Features:
    """Measure each row's features, or take them from the cache under `root`."""
    engine = engine_of(extractor)
    source = source_digest(Path(__file__).parent)
    folder = root / "features" / key_of(source, FEATURES_VERSION, extractor, changed_masks)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamps = {path: stamp(path) for path in {p for row in rows for p in (row.image, row.mask)}}
    stamps |= {p: (stamps[p], stamp(sidecar_file(p))) for p in {row.image for row in rows}}
    files = [
        folder / f"{key_of(stamps[row.image], stamps[row.mask], _choices(row))}.bin" for row in rows
    ]
    to_do: dict[Path, dict[Path, Row]] = defaultdict(dict)
    for row, file in zip(rows, files, strict=True):
        if not file.is_file():
            to_do[row.image][file] = row
    faults: dict[Path, str] = {}
    fresh: dict[Path, Measured] = {}
    for found in in_jobs(partial(_scan, extractor, changed_masks), [*to_do.values()], "Features"):
        for file, measured in found.items():
            if isinstance(measured, str):
                faults[file] = measured
                continue
            fresh[file] = measured
            _store(file, measured)

    done = [(row, file) for row, file in zip(rows, files, strict=True) if file not in faults]
    loaded = [fresh.get(file) or _load(file) for _, file in done]
    shape = (len(done), 1 + len(CHANGES) if changed_masks else 1, 1 + len(engine.names))
    stored = np.reshape([one.values.ravel() for one in loaded], shape)
    _require_grey_levels(stored[:, 0, 0], engine.bins)
    problems = [
        Problem(row.number, f"case {row.case!r}: {faults[file]}")
        for row, file in zip(rows, files, strict=True)
        if file in faults
    ]
    kept = [row for row, _ in done]
    return Features(
        names=engine.names,
        rows=kept,
        values=stored[:, 0, 1:],
        problems=problems,
        acquisition=[*map(with_own_cells, kept, (one.acquisition for one in loaded))],
        changed=stored[:, 1:, 1:],
        scan_digests=[one.scan_digest for one in loaded],
    )


def _choices(row: Row) -> list[str]:
    """List the cells that decide which part of a row's two files is measured."""
    return [pixel_mm_cell(row), *(row.cells.get(name, "") for name in (SEGMENT, SERIES, *POSITION))]


def _store(file: Path, measured: Measured) -> None:
    """Write a line of JSON with the facts of the scan, and then the values' bytes."""
    values, *of_scan = measured
    with replacing(file) as partial_file:
        partial_file.write_bytes(json.dumps(of_scan).encode() + b"\n" + values.tobytes())


def _load(file: Path) -> Measured:
    of_scan, _, values = file.read_bytes().partition(b"\n")
    return Measured(np.frombuffer(values), *json.loads(of_scan))


def _scan(
    extractor: Extractor, changed_masks: bool, job: dict[Path, Row]
) -> dict[Path, Measured | str]:
    """Give each row's file what was measured, or what is wrong."""
    found: dict[Path, Measured | str] = {}
    keep_freed_memory()
    files = {(row.mask, *_choices(row)): file for file, row in job.items()}
    for rows, image in read_images([*job.values()], hounsfield=extractor.needs_hounsfield):
        of_rows = [files[(row.mask, *_choices(row))] for row in rows]
        if isinstance(image, str):
            found |= dict.fromkeys(of_rows, image)
            continue
        digest = "" if is_flat(rows[0].image) else volume_digest(image).decode()
        for row, file in zip(rows, of_rows, strict=True):
            try:
                values = _measure(extractor, row, image, changed_masks)
                found[file] = Measured(values, read_acquisition(row, image), digest)
            except InputError as error:
                found[file] = str(error)
    return found


def _measure(extractor: Extractor, row: Row, image: sitk.Image, changed_masks: bool) -> np.ndarray:
    engine = engine_of(extractor)
    if extractor.needs_eight_bits:
        require_eight_bits(image)
    outline = read_lesion(row, image, extractor.label)
    span = span_of(image, outline, engine.bins)
    if extractor.invariant:
        image, outline = cut_out(image, outline, engine.general)
    others = changed_outlines(outline, image.GetSize()) if changed_masks else []
    values = engine.with_others(image, outline, others)
    return np.concatenate([np.full((len(values), 1), span), values], axis=1)


def _require_grey_levels(spans: np.ndarray, settings: dict[str, Any]) -> None:
    if len(spans) and not settings["binCount"] and np.median(spans) < settings["binWidth"]:
        raise InputError(
            f"binWidth is {settings['binWidth']}, but the values in a typical lesion span only "
            f"{np.median(spans):.3g}. That leaves one grey level, and no texture. Use images in "
            "Hounsfield units, or a parameter file with a smaller binWidth"
        )
