"""A parameter file with the engine that applies it: what decides a lesion's features."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import SimpleITK as sitk
import yaml

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.radiomics.builtin import BuiltIn
from thoraxnet.data.radiomics.invariant import cut_out
from thoraxnet.data.radiomics.lesions import (
    is_flat,
)
from thoraxnet.data.radiomics.reference import PyRadiomics

PAPER = Path(__file__).with_name("params.yaml")
ULTRASOUND = Path(__file__).with_name("ultrasound.yaml")

Engine = Literal["builtin", "pyradiomics"]


@dataclass(frozen=True)
class Extractor:
    """Everything but the files that decides a lesion's features."""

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
        engine_of(extractor)
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path or PAPER}: {error}") from error
    return extractor


def features_of(extractor: Extractor, image: sitk.Image, outline: Outline) -> dict[str, float]:
    """Measure one lesion of a scan that is in memory."""
    engine = engine_of(extractor)
    if extractor.invariant:
        image, outline = cut_out(image, outline, engine.general)
    return dict(zip(engine.names, engine(image, outline), strict=True))


@cache
def engine_of(extractor: Extractor) -> BuiltIn | PyRadiomics:
    return (BuiltIn if extractor.engine == "builtin" else PyRadiomics)(json.loads(extractor.params))


@cache
def _parsed(content: bytes) -> Any:
    return yaml.safe_load(content)


def _of_values(params: dict[str, Any]) -> dict[str, Any]:
    """Leave out the settings that change no feature's meaning."""
    setting = (params.get("setting") or {}) | {"additionalInfo": None, "label": None}
    return params | {"setting": setting}
