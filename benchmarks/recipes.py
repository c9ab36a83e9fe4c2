"""Score a paper's best recipe once on the quarter that its tuning never saw, beside the baselines.

Then cross-validate it on all patients. The real data is in THORAXNET_TEST_DATA.
python -m benchmarks.recipes --row NAME --runs FOLDER --out FILE
"""

import argparse
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import thoraxnet
from benchmarks import simple_models
from benchmarks.measuring import measure, write_result
from thoraxnet.common.loading.splits import deal_cases
from thoraxnet.data.cohort.cases import Case
from thoraxnet.data.cohort.ratings import find_task, with_task
from thoraxnet.data.tables.table import write_table

KEPT = ("auc", "sensitivity_at_specificity", "dice", "cases", "patients")


@dataclass(frozen=True)
class Row:
    data: str
    shared: str
    """The options of both recipes."""
    paper: str
    """What makes the paper's recipe small enough for a CPU."""
    best: str
    simple: Callable[[list[Case], np.ndarray, np.ndarray], np.ndarray] | None = None
    folds: int = 5
    task: str = ""


def _radiomics(task: str) -> Row:
    shared = f"--config radiomics_ensemble --data.task {task}"
    best = "--config radiomics_ensemble/best.yaml"
    return Row("lidc/nodules3d", shared, "", best, simple_models.extra_trees, task=task)


ROWS = {
    "e2e_cnn": Row(
        "luna16/patches",
        "--config e2e_cnn",
        "--trainer.max_epochs 25",
        "--config e2e_cnn/best.yaml",
        simple_models.small_cnn,
        folds=3,
    ),
    "mal1": _radiomics("Mal1"),
    "drop3": _radiomics("Drop3"),
    "dual_loss": Row(
        "lidc/slices2d",
        "--config dual_loss",
        "--config dual_loss/cpu.yaml",
        "--config dual_loss/best.yaml",
        folds=3,
    ),
    "dcef": Row(
        "breast_usg",
        "--config dcef --readers birads --grades 2,3,4a,4b,4c,5",
        "--config dcef/cpu.yaml",
        "--config dcef/best.yaml",
        simple_models.frozen_convnext,
    ),
    "ebusnet": Row(
        "breast_usg", "--config ebusnet", "--data.image_size 112", "--config ebusnet/best.yaml"
    ),
    "segment": Row(
        "breast_usg",
        "--config ebusnet/segment.yaml",
        "--data.image_size 128 --model.width 16 --trainer.max_epochs 100",
        "--config ebusnet/best_segment.yaml",
        folds=3,
    ),
}


def with_quarter(data: Path, name: str, out: Path) -> Path:
    """The cohort with a `split` column. Both LIDC cohorts set the same patients aside."""
    cohort = thoraxnet.read_cohort(data / name / "cohort.csv")
    if name.startswith("luna16"):
        parts = {c.patient: "test" if c.cell("subset") in "67" else "train" for c in cohort.cases}
    else:
        dealt = thoraxnet.read_cohort(data / name.replace("slices2d", "nodules3d") / "cohort.csv")
        parts = deal_cases(dealt.cases, {"train": 0.75, "test": 0.25}, "quarter")
    rows = [
        row.cells
        | {"image": row.image, "split": parts.get(row.patient, "train")}
        | ({"mask": row.mask} if row.mask else {})
        for row in cohort.rows
    ]
    write_table(out, list(rows[0]), rows)
    return out


def figures(run: Path) -> dict[str, Any]:
    metrics = json.loads((run / "metrics.json").read_text())
    others = {name: own["auc"] for name, own in metrics.get("comparators", {}).items()}
    return {name: metrics[name] for name in KEPT if name in metrics} | others


def trained(command: str, cohort: Path, options: str, out: Path) -> dict[str, Any]:
    if not (out / "metrics.json").exists():
        measure("-m", "thoraxnet", command, *options.split(), "--data.cohort", cohort, "--out", out)
    return figures(out)


def simple_run(row: Row, table: Path, out: Path) -> dict[str, Any]:
    """The simple model trains on all the cases outside the quarter."""
    assert row.simple
    cohort = thoraxnet.read_cohort(table)
    cases = list((with_task(cohort, find_task(row.task), False) if row.task else cohort).cases)
    labels, test = (np.array(own) for own in zip(*((c.label, c.split) for c in cases), strict=True))
    scores = row.simple(cases, labels, test == "test")
    rows = (
        {"case": case.name, "patient": case.patient, "label": case.label, "score": float(score)}
        for case, score in zip((c for c in cases if c.split == "test"), scores, strict=True)
    )
    write_table(out.with_suffix(".csv"), ["case", "patient", "label", "score"], rows)
    point = ("--at_specificity", 0.984) * row.data.startswith("luna16")
    measure("-m", "thoraxnet", "report", out.with_suffix(".csv"), *point, "--out", out)
    return figures(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", choices=ROWS, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--runs", type=Path, required=True, help="a new folder, or one to resume")
    args = parser.parse_args()
    row, data = ROWS[args.row], Path(os.environ["THORAXNET_TEST_DATA"]).absolute()
    work = args.runs / args.row
    work.mkdir(parents=True, exist_ok=True)
    table, best = with_quarter(data, row.data, work / "quarter.csv"), f"{row.shared} {row.best}"
    quarter = {
        "best": trained("fit", table, best, work / "best"),
        "paper": trained("fit", table, f"{row.shared} {row.paper}", work / "paper"),
    }
    runs = [work / "best", work / "paper"]
    if row.simple:
        quarter[row.simple.__name__] = simple_run(row, table, work / "simple")
        runs.append(work / "simple.csv")
    tests = [
        {name: own for name, own in pair.items() if name in ("a", "b", "p") or "difference" in name}
        for pair in thoraxnet.compare(*runs)["pairs"]
    ]
    everyone = (data / row.data / "cohort.csv", f"{best} --folds {row.folds}", work / "folds")
    found = {"quarter": quarter, "tests": tests, "all_patients": trained("crossval", *everyone)}
    write_result(args.out, {"data": row.data, "options": best, "folds": row.folds} | found)


if __name__ == "__main__":
    main()
