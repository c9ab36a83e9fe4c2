"""The segments of a mask, and which of them a row's `mask_segment` means."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from thoraxnet.data.errors import MAX_LISTED, InputError
from thoraxnet.data.tables.table import as_number

ALL = "all"


class SeveralSegments(InputError):
    """A mask has several segments, and its row names none."""


@dataclass(frozen=True)
class Segment:
    """One label of a mask, one structure of a DICOM file, or one marked point."""

    value: float
    name: str = ""

    def __str__(self) -> str:
        return f"{self.value:.10g} ({self.name})" if self.name else f"{self.value:.10g}"


def choose(segments: Sequence[Segment], wanted: str) -> list[Segment]:
    """Pick the segments that a `mask_segment` cell means: a name, a value, `all` or `1+2`.

    An empty cell serves only where there is no choice to make.
    """
    if not segments or (not wanted and len(segments) == 1) or _word(wanted) == ALL:
        return [*segments]
    if not wanted:
        raise SeveralSegments(
            f"it has {len(segments)} segments: {describe(segments)}. Name the lesion's in the "
            f"cohort's `mask_segment` column, or write `{ALL}` there to merge them"
        )
    chosen = []
    for part in [wanted] if _matches(segments, wanted) else wanted.split("+"):
        found = _matches(segments, part)
        if not found:
            raise InputError(f"it has no segment {part.strip()!r}, only {describe(segments)}")
        if len(found) > 1:
            raise InputError(
                f"{part.strip()!r} names several of its segments: {describe(found)}; give one's "
                "number as `mask_segment`"
            )
        chosen += found
    return chosen


def cells_for(segments: Sequence[Segment]) -> list[str]:
    """Give each segment the `mask_segment` cell that picks it: its name, or else its value."""
    return [
        segment.name
        if _word(segment.name) != ALL and _matches(segments, segment.name) == [segment]
        else f"{segment.value:.10g}"
        for segment in segments
    ]


def describe(segments: Sequence[Segment]) -> str:
    """List the segments for a message. A structure set may well have thirty."""
    shown = ", ".join(map(str, segments[: 5 * MAX_LISTED]))
    hidden = len(segments) - 5 * MAX_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def _matches(segments: Sequence[Segment], wanted: str) -> list[Segment]:
    """Find the segments with this name, or else with this value."""
    named = [
        segment for segment in segments if segment.name and _word(segment.name) == _word(wanted)
    ]
    if named:
        return named
    value = as_number(wanted.strip())
    found = [segment for segment in segments if abs(segment.value - value) < 0.01]
    if not found and value == 1 and [segment.value for segment in segments] == [255]:
        return [*segments]  # white is how an image stores 1
    return found


def _word(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()
