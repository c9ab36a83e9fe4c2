"""The features of a cohort's rows: in parallel, each scan read once, and kept on disk."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk
import yaml

from thoraxnet.data.allocation import keep_freed_memory
from thoraxnet.data.cohort.cases import POSITION, SEGMENT, Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.parallel import in_jobs
from thoraxnet.data.radiomics.acquisition import read_acquisition, sidecar_file, with_own_cells
from thoraxnet.data.radiomics.builtin import BuiltIn
from thoraxnet.data.radiomics.changed_masks import CHANGES, changed_outlines
from thoraxnet.data.radiomics.invariant import cut_out
from thoraxnet.data.kernels.compiling import source_digest
from thoraxnet.data.radiomics.lesions import (
    is_flat,
    read_images,
    read_lesion,
    require_eight_bits,
    span_of,
)
from thoraxnet.data.radiomics.reference import PyRadiomics
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.storage.files import stamp

FEATURES_VERSION = 4
"""Raise this with any change to what the readers of scans and masks give."""
PAPER = Path(__file__).with_name("params.yaml")
ULTRASOUND = Path(__file__).with_name("ultrasound.yaml")

Engine = Literal["builtin", "pyradiomics"]
Measured = tuple[np.ndarray, list[str]]
"""The span of a lesion's values and then its features, for each of its masks; its acquisition."""


@dataclass(frozen=True)
class Extractor:
    params: str
    """A parameter file's content, as JSON."""
    engine: Engine = "builtin"
    invariant: bool = False
    """Whether each lesion is cut out first, so that it does not matter how its scan was saved."""

    @cached_property
    def label(self) -> int | None:
        """The value that the parameters pick in a mask, for rows that name no segment."""
        return (json.loads(self.params).get("setting") or {}).get("label")

    @cached_property
    def needs_hounsfield(self) -> bool:
        """Whether these are the paper's parameters for CT. A user's own may be for MR or PET."""
        return self._measures_as(PAPER)

    @cached_property
    def needs_eight_bits(self) -> bool:
        """Whether these are the default parameters for 2D images, whose bins suit 0 to 255."""
        return self._measures_as(ULTRASOUND)

    def _measures_as(self, file: Path) -> bool:
        return _of_values(json.loads(self.params)) == _of_values(_parsed(file.read_bytes()))


@dataclass(frozen=True)
class Features:
    names: list[str]
    rows: list[Row]
    values: np.ndarray
    problems: list[Problem]
    """The rows that have no features, and why."""
    acquisition: list[list[str]]
    """Each row's cells of `ACQUISITION`."""
    changed: np.ndarray
    """(rows, changes, names): the values under the masks of `CHANGES`, if they were asked for."""


def default_params(rows: Sequence[Row]) -> Path:
    """Choose a parameter file where the user names none: the paper's, or the one for 2D images."""
    return ULTRASOUND if rows and is_flat(rows[0].image) else PAPER


def read_extractor(
    path: Path | None, engine: Engine, diagnostics: bool = False, *, invariant: bool = False
) -> Extractor:
    """Read and check a parameter file, or with none, the paper's."""
    try:
        params = _parsed((path or PAPER).read_bytes())
        if not isinstance(params, dict) or not isinstance(params.get("setting") or {}, dict):
            raise InputError("expected the sections setting, imageType and featureClass")
        if diagnostics:
            params = params | {"setting": (params.get("setting") or {}) | {"additionalInfo": True}}
        extractor = Extractor(json.dumps(params, default=str), engine, invariant)
        _engine(extractor)
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path or PAPER}: {error}") from error
    return extractor


def extract(
    rows: Sequence[Row], extractor: Extractor, root: Path, *, changed_masks: bool = False
) -> Features:
    """Measure each row's features, or take them from the cache under `root`."""
    engine = _engine(extractor)
    source = source_digest(Path(__file__).parent)
    folder = root / "features" / _key(source, FEATURES_VERSION, extractor, changed_masks)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamps = {path: stamp(path) for path in {p for row in rows for p in (row.image, row.mask)}}
    stamps |= {p: (stamps[p], stamp(sidecar_file(p))) for p in {row.image for row in rows}}
    files = [
        folder / f"{_key(stamps[row.image], stamps[row.mask], _choices(row))}.bin" for row in rows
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
    stored = np.reshape([values.ravel() for values, _ in loaded], shape)
    _require_grey_levels(stored[:, 0, 0], engine.bins)
    problems = [
        Problem(row.number, f"case {row.case!r}: {faults[file]}")
        for row, file in zip(rows, files, strict=True)
        if file in faults
    ]
    kept = [row for row, _ in done]
    acquisition = [with_own_cells(row, cells) for row, (_, cells) in zip(kept, loaded, strict=True)]
    return Features(engine.names, kept, stored[:, 0, 1:], problems, acquisition, stored[:, 1:, 1:])


def features_of(extractor: Extractor, image: sitk.Image, outline: Outline) -> dict[str, float]:
    """Measure one lesion of a scan that is in memory."""
    engine = _engine(extractor)
    if extractor.invariant:
        image, outline = cut_out(image, outline, engine.general)
    return dict(zip(engine.names, engine(image, outline), strict=True))


@cache
def _engine(extractor: Extractor) -> BuiltIn | PyRadiomics:
    return (BuiltIn if extractor.engine == "builtin" else PyRadiomics)(json.loads(extractor.params))


@cache
def _parsed(content: bytes) -> Any:
    return yaml.safe_load(content)


def _of_values(params: dict[str, Any]) -> dict[str, Any]:
    """Leave out the settings that change no feature's meaning."""
    setting = (params.get("setting") or {}) | {"additionalInfo": None, "label": None}
    return params | {"setting": setting}


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _choices(row: Row) -> list[str]:
    """List the cells that decide which part of a row's two files is measured."""
    return [row.cells.get(name, "") for name in (SEGMENT, "series_uid", "pixel_mm", *POSITION)]


def _store(file: Path, measured: Measured) -> None:
    """Write a line of JSON with the acquisition, and then the values' bytes."""
    values, acquisition = measured
    with replacing(file) as partial_file:
        partial_file.write_bytes(json.dumps(acquisition).encode() + b"\n" + values.tobytes())


def _load(file: Path) -> Measured:
    acquisition, _, values = file.read_bytes().partition(b"\n")
    return np.frombuffer(values), json.loads(acquisition)


def _scan(
    extractor: Extractor, changed_masks: bool, job: dict[Path, Row]
) -> dict[Path, Measured | str]:
    """Give each row's file what was measured, or what is wrong."""
    found: dict[Path, Measured | str] = {}
    keep_freed_memory()
    files = {(row.mask, *_choices(row)): file for file, row in job.items()}
    for row, image in read_images([*job.values()], hounsfield=extractor.needs_hounsfield):
        file = files[(row.mask, *_choices(row))]
        found[file] = (
            image if isinstance(image, str) else _measure(extractor, row, image, changed_masks)
        )
    return found


def _measure(
    extractor: Extractor, row: Row, image: sitk.Image, changed_masks: bool
) -> Measured | str:
    engine = _engine(extractor)
    try:
        if extractor.needs_eight_bits:
            require_eight_bits(image)
        outline = read_lesion(row, image, extractor.label)
        span, acquisition = span_of(image, outline, engine.bins), read_acquisition(row.image, image)
        if extractor.invariant:
            image, outline = cut_out(image, outline, engine.general)
        others = changed_outlines(outline, image.GetSize()) if changed_masks else []
        values = engine.with_others(image, outline, others)
    except InputError as error:
        return str(error)
    return np.concatenate([np.full((len(values), 1), span), values], axis=1), acquisition


def _require_grey_levels(spans: np.ndarray, settings: dict[str, Any]) -> None:
    if len(spans) and not settings["binCount"] and np.median(spans) < settings["binWidth"]:
        raise InputError(
            f"binWidth is {settings['binWidth']}, but the values in a typical lesion span only "
            f"{np.median(spans):.3g}. That leaves one grey level, and no texture. Use images in "
            "Hounsfield units, or a parameter file with a smaller binWidth"
        )
