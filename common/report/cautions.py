"""The warnings at the top of a report: reasons to distrust its results."""

from collections.abc import Iterable, Sequence

from thoraxnet.common.formats.run_folder import UNFAMILIAR, RunFolder
from thoraxnet.common.report.wording import of_unfamiliar
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.data.errors import counted
from thoraxnet.data.phantoms.lesions import SYNTHETIC

SHORTCUTS_ALLOWED = (
    "This was run with --data.allow_shortcuts true. Something outside the lesion may give the "
    "diagnosis away, so these results may not hold for other patients."
)
OPTIMISTIC = {
    "validate": "The model and its threshold were chosen on these same cases, so the results are "
    "too optimistic to publish as a test.",
    "calibrate": "The calibration and the threshold were set on these same cases, so all results "
    "but the AUC are too optimistic to publish as a test.",
}
FEW_PATIENTS = 10


def is_synthetic(*tables: Predictions) -> bool:
    """Tell whether any of these tables marks a case as a phantom."""
    cells = {cell for table in tables for cell in table.columns.get("synthetic", ())}
    return "true" in map(str.lower, cells)


def shortcuts_allowed(runs: Iterable[RunFolder | None]) -> list[str]:
    """Return a warning if any of these runs was told to go on in spite of shortcuts."""
    allowed = any(run.config.data.allow_shortcuts for run in runs if run)
    return [SHORTCUTS_ALLOWED] if allowed else []


def cautions(tables: Sequence[Predictions], runs: Sequence[RunFolder | None]) -> list[str]:
    """List the warnings on these tables and the runs that wrote them, each once."""
    lines = [SYNTHETIC] if is_synthetic(*tables) else []
    kinds = {run.about.kind for run in runs if run}
    lines += [warning for kind, warning in OPTIMISTIC.items() if kind in kinds]
    lines += dict.fromkeys(line for table in tables for line in _of_design(table))
    return lines + _of_unfamiliar(tables)


def _of_unfamiliar(tables: Sequence[Predictions]) -> list[str]:
    """Count the cases that any of these models found unfamiliar."""
    marked = [table for table in tables if UNFAMILIAR in table.columns]
    flagged = {case for t in marked for case in t.case[t.columns[UNFAMILIAR] == "true"]}
    cases = {case for table in marked for case in table.case}
    consequence = "its score is less reliable. It is still counted in all the results"
    return of_unfamiliar(len(flagged), len(cases), consequence)


def _of_design(table: Predictions) -> list[str]:
    """Warn of a very small class, and of patients who are in several folds."""
    found = []
    fewest = min(table.count(table.patients, table.label == label) for label in (0, 1))
    if 0 < fewest < FEW_PATIENTS:
        found.append(
            f"The smaller class has only {counted(fewest, 'patient')} here, so every result is "
            "very uncertain. Read the confidence intervals, and not only the values."
        )
    if table.has_folds:
        in_folds, in_passes = (
            set(zip(k, table.cluster, strict=True)) for k in (table.cells, table.passes)
        )
        if len(in_folds) > len(in_passes):
            found.append(
                f"In {table.name}, some patients are in several folds. The split leaks: they were "
                "scored by a model that had trained on them, so the results are too optimistic."
            )
    return found
