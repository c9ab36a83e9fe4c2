"""Read the cohort that a run's settings name."""

from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.data.cohort.cases import REQUIRED, Cohort
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.cohort.dual_screens import split_panes
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.cohort.loose_images import is_loose, loose_cohort
from thoraxnet.data.cohort.ratings import find_task, with_task
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError, require, stop_on
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.phantoms.kinds import default_phantoms


def open_cohort(
    settings: DataSettings,
    trained_on: Classes | None = None,
    *,
    labelled: bool = True,
    predicting: bool = False,
) -> Cohort:
    """Read the table, or draw phantoms if there is none. For `predicting`, images will do too."""
    cohort = _as_listed(settings, trained_on, labelled=labelled, predicting=predicting)
    if isinstance(settings, ImageSettings):
        cohort, problems = split_panes(cohort, settings.pane_names, settings.cache)
        stop_on(problems, cohort.path)
    return cohort


def _as_listed(
    settings: DataSettings, trained_on: Classes | None, *, labelled: bool, predicting: bool
) -> Cohort:
    phantoms = settings.phantoms if isinstance(settings, ImageSettings) else "ct"
    path = Path(settings.table or default_phantoms(settings.cache, phantoms))
    only_mode = settings.mode_names[0] if len(settings.mode_names) == 1 else ""
    layout = layout_of(
        settings.columns, settings.image_dir, settings.filter, settings.mask, only_mode
    )
    if is_loose(path):
        if not predicting:
            raise InputError(
                f"{path} is not a cohort table, and only `predict` takes images themselves; "
                "`thoraxnet prepare folder` writes one"
            )
        layout = replace(layout, box=settings.box_cells)
        return replace(loose_cohort(path, layout), classes=trained_on or ("", ""))
    require(not settings.mask, "data.mask", settings.mask, "left out: a table has a `mask` column")
    in_table = f"left out: a table has the columns {', '.join(BOX)}"
    require(not settings.box, "data.box", settings.box, in_table)

    required: tuple[str, ...] = REQUIRED
    if isinstance(settings, FeatureSettings) and settings.features:
        required = ("case",) if predicting else ("patient", "case")
    task = find_task(settings.rating_task) if settings.rating_task else None
    positive = None if settings.positive is None else str(settings.positive)
    classes = None if settings.task == "label" else trained_on  # those may be a task's words
    cohort = read_cohort(path, positive, classes, labelled and not task, required, layout)
    return with_task(cohort, task, predicting) if task else cohort
