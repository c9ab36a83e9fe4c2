"""What a job tells its user. With several processes, only the first speaks and writes."""

from collections.abc import Mapping

from lightning.pytorch.utilities import rank_zero_only

from thoraxnet.common.loading.pictures import CohortPictures
from thoraxnet.common.stats.figures import Figure
from thoraxnet.data.check import describe
from thoraxnet.data.errors import listing


def is_first_process() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


def say(message: str) -> None:
    if is_first_process():
        print(message, flush=True)


def say_gaps(pictures: CohortPictures) -> None:
    """A mode that is missing in one class alone would give the label away, so count by class."""
    classes = pictures.cohort.classes
    for mode, counts in zip(pictures.frames, pictures.index.counts.T, strict=True):
        if lacking := [
            case for case, count in zip(pictures.cases, counts, strict=True) if not count
        ]:
            say(f"No {mode} in {describe(lacking, classes)}: their other modes serve.")
    if left_out := pictures.without_pictures():
        say(
            f"Left out, with no picture in {listing([*pictures.frames])}: "
            f"{describe(left_out, classes)}. excluded.csv names them."
        )


def figures_line(figures: Mapping[str, Figure]) -> str:
    return ", ".join(
        f"{name} " + ("undefined" if figure["value"] is None else f"{figure['value']:.3f}")
        for name, figure in figures.items()
    )
