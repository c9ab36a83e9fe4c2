"""Time five folds of `thoraxnet crossval` against a stock and a tuned Lightning script.

Each is a whole command, with empty caches. Short trials, which are not counted, first compile
thoraxnet's kernels, as is done once after installing, and find the stock script's best precision
and number of workers. The tuned script is stopped once it has taken longer than the stock one.
"""

import csv
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path[0] = str(Path(__file__).parent.parent)

from benchmarks.measuring import measure, write_result
from benchmarks.pace import steady_state
from benchmarks.workloads import parser, workload
from thoraxnet.data.parallel import usable_cores


def last_losses(run: Path) -> list[float]:
    """Read each fold's validation loss after its last epoch."""
    losses = []
    for log in sorted(run.glob("fold-*/logs/*/metrics.csv")):
        cells = [row["val/loss"] for row in csv.DictReader(log.read_text().splitlines())]
        losses.append(round(float([*filter(None, cells)][-1]), 4))
    return losses


def agreement(ours: list[float], stock: list[float]) -> dict[str, object]:
    differences = [own - other for own, other in zip(ours, stock, strict=True)]
    error = statistics.stdev(differences) / len(differences) ** 0.5
    return {"ours": ours, "stock": stock, "standard_error_of_difference": round(error, 4)}


def main() -> None:
    args, more = parser(__doc__).parse_known_args()
    arms = {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        crossval, about = workload(args, more, work)

        def arm(name: str, *arguments: object, limit: float = 3600) -> None:
            (work / name).mkdir()
            cache = work / f"{name}-compiled"
            found = measure(*arguments, limit=limit, TORCHINDUCTOR_CACHE_DIR=cache)
            arms[name] = found and found | steady_state(work / name)
            print(name, arms[name] or "was stopped", flush=True)

        brief = ("--fold", 0, "--trainer.max_epochs", 1, "--trainer.limit_train_batches", 1)
        measure(*crossval, *brief, "--out", work / "trial", "--data.cache_dir", work / "other")
        pace = {"class_path": "benchmarks.pace.Pace", "init_args": {"folder": f"{work}/ours"}}
        own = ("--out", work / "run", "--data.cache_dir", work / "cache")
        arm("ours", *crossval, *own, f"--trainer.callbacks+={json.dumps(pace)}")
        stock = ("-m", "benchmarks.stock", "--paper", args.paper, "--like", work / "run")
        measure(*stock, "--workers", usable_cores(), "--out", work / "trials.json")
        trials = json.loads((work / "trials.json").read_text())
        best = ("--precision", trials[0][1], "--workers", trials[0][2])
        arm("stock", *stock, *best, "--out", work / "stock")
        arm(
            "tuned",
            *stock,
            *best,
            "--out",
            work / "tuned",
            "--tuned",
            limit=arms["stock"]["seconds"],
        )
        losses = agreement(last_losses(work / "run"), last_losses(work / "stock"))

    faster = min(arms[name]["seconds"] for name in ("stock", "tuned") if arms[name])
    ratios = {"ratio_to_faster": round(faster / arms["ours"]["seconds"], 2)}
    tried = {f"{precision}, {workers} workers": round(s, 4) for s, precision, workers in trials}
    details = {"last_validation_loss": losses, "stock_seconds_a_step": tried}
    write_result(args.out, about | ratios | arms | details)


if __name__ == "__main__":
    main()
