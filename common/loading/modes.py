"""Which of a cohort's modes a model reads. No torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thoraxnet.data.cohort import UNNAMED_MODE, Cohort, mode_name
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.geometry import channels_of


@dataclass(frozen=True)
class Mode:
    """One of a model's inputs, and the mode in the cohort that feeds it."""

    name: str
    in_cohort: str
    channels: int


def choose_modes(
    cohort: Cohort, wanted: Sequence[str] | None, trained_on: Mapping[str, int] | None
) -> list[Mode]:
    """The modes for a new model, or for one whose modes and their channels are `trained_on`."""
    found = cohort.modes
    chosen = sorted({mode_name(name) for name in wanted}) if wanted else found
    if absent := [name for name in chosen if name not in found]:
        raise InputError(
            f"--data.modes names {listing(absent)}, but {cohort.path} has {listing(found)}"
        )
    if trained_on is None:
        return [Mode(name, name, channels_of(name)) for name in chosen]
    if len(chosen) == len(trained_on) == 1 and UNNAMED_MODE in (*chosen, *trained_on):
        return [Mode(name, chosen[0], channels) for name, channels in trained_on.items()]
    if not set(chosen) & set(trained_on):
        unnamed = UNNAMED_MODE in trained_on
        advice = (
            "choose one with --data.modes"
            if unnamed
            else "name them in its `mode` column, or for loose images with --data.modes"
        )
        raise InputError(
            f"the model reads {listing([*trained_on])}, but {cohort.path} gives "
            f"{listing(chosen)}; {advice}"
        )
    return [Mode(name, name if name in chosen else "", n) for name, n in trained_on.items()]
