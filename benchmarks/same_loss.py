"""Whether thoraxnet learns as the stock script does: one fold's last validation loss, by seed.

python -m benchmarks.same_loss --paper NAME --out FILE
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measuring import measure, write_result
from benchmarks.workloads import parser, workload


def last_loss(run: Path) -> float:
    (log,) = run.glob("fold-0/logs/*/metrics.csv")
    losses = [row["val/loss"] for row in csv.DictReader(log.read_text().splitlines())]
    return round(float([*filter(None, losses)][-1]), 4)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    args, more = options.parse_known_args()
    losses: dict[str, list[float]] = {"ours": [], "stock": []}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        crossval, about = workload(args, more, work)
        for seed in range(args.seeds):
            ours, stock = work / f"ours{seed}", work / f"stock{seed}"
            fold = ("--fold", 0, "--data.split_seed", 0, "--data.cache_dir", work / "cache")
            measure(*crossval, *fold, "--seed_everything", seed, "--out", ours)
            trainer = yaml.safe_load((ours / "fold-0/config.yaml").read_text())["trainer"]
            like = ("--like", ours, "--precision", trainer["precision"], "--workers", 0)
            script = ("-m", "benchmarks.stock", "--paper", args.paper, *like)
            measure(*script, "--seed", seed, "--out", stock)
            losses["ours"].append(last_loss(ours))
            losses["stock"].append(last_loss(stock))
    difference = np.mean(losses["ours"]) - np.mean(losses["stock"])
    spread = max(np.ptp(own) for own in losses.values())
    summary = {"ours_less_stock": round(difference, 4), "range_between_seeds": round(spread, 4)}
    write_result(args.out, about | losses | summary)


if __name__ == "__main__":
    main()
