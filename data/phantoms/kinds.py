"""Choose a kind of phantom, and keep the cohort that a run uses when it is given none."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from thoraxnet.data.storage.atomic import build_once

PHANTOM_VERSION = 1
"""Raise this with any change to what a seed draws."""

PhantomKind = Literal["ultrasound", "ct", "candidates"]


def phantom_writer(kind: PhantomKind) -> Callable[..., Path]:
    """Import the function that writes this kind. The CT kinds are slow to import."""
    if kind == "ultrasound":
        from thoraxnet.data.phantoms.ultrasound import write_phantoms

        return write_phantoms
    from thoraxnet.data.phantoms.candidates import write_candidate_phantoms
    from thoraxnet.data.phantoms.nodules import write_ct_phantoms

    return write_ct_phantoms if kind == "ct" else write_candidate_phantoms


def default_phantoms(cache: Path, kind: PhantomKind = "ultrasound") -> Path:
    """Return the table of the default phantoms, which are drawn on first use."""
    folder = cache / f"phantoms-{kind}-{PHANTOM_VERSION}"
    return build_once(folder, phantom_writer(kind)) / "cohort.csv"
