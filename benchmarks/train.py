"""Time `thoraxnet fit` against a stock Lightning script, each as a whole command, in one run.

Ours starts with an empty cache. The stock script first gets short trials to find its best
precision and worker count, which are not counted.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import torch

from thoraxnet.data.parallel import usable_cores
from thoraxnet.data.phantom import write_phantoms

HERE = Path(__file__).parent
TRIAL_EPOCHS = 4


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start


def hardware() -> dict[str, object]:
    return {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "cores": usable_cores(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": torch.__version__,
    }


def compare(args: argparse.Namespace, work: Path) -> dict[str, object]:
    # The size of the paper's cohort: 267 patients, and three frames in each mode.
    cohort = args.cohort or write_phantoms(work / "phantoms", patients=267, frames=3)
    folders = (work / str(number) for number in count())

    def ours(epochs: int, out: Path) -> float:
        return seconds(
            *("-m", "thoraxnet", "fit", "--config", args.paper, "--out", out),
            *("--data.cohort", cohort, "--data.cache_dir", next(folders)),
            *("--data.image_size", args.image_size, "--trainer.max_epochs", epochs),
            *("--data.crop", "none"),  # the stock script does not look for the scan either
        )

    def stock(epochs: int, precision: str, workers: int) -> float:
        return seconds(
            *(HERE / f"stock_{args.paper}.py", "--like", work / "like", "--out", next(folders)),
            *("--epochs", epochs, "--precision", precision, "--workers", workers),
        )

    ours(1, work / "like")  # makes the splits, and warms the disk's cache for both
    precisions = ["32-true", "bf16-mixed", *(["16-mixed"] if torch.cuda.is_available() else [])]
    worker_counts = [n for n in (0, 1, 2, 4, 8, 12, 16) if n <= usable_cores()]
    trials = {(p, worker_counts[-1]): stock(TRIAL_EPOCHS, p, worker_counts[-1]) for p in precisions}
    precision, _ = min(trials, key=trials.__getitem__)
    trials |= {(precision, n): stock(TRIAL_EPOCHS, precision, n) for n in worker_counts[:-1]}
    best = min(trials, key=trials.__getitem__)

    pairs = [
        (ours(args.epochs, next(folders)), stock(args.epochs, *best)) for _ in range(args.repeats)
    ]
    return {
        "paper": args.paper,
        "data": Path(args.cohort).parent.name if args.cohort else "phantoms (synthetic)",
        "image_size": args.image_size,
        "epochs": args.epochs,
        "ratio_to_stock": round(statistics.median(stock / ours for ours, stock in pairs), 2),
        "seconds": {
            "ours": [round(ours, 1) for ours, _ in pairs],
            "stock": [round(stock, 1) for _, stock in pairs],
        },
        "stock": {"precision": best[0], "workers": best[1]},
        "stock_trials": {f"{p}, {n} workers": round(s, 1) for (p, n), s in trials.items()},
        "hardware": hardware(),
    }


def main() -> None:
    papers = [path.stem.removeprefix("stock_") for path in HERE.glob("stock_*.py")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", choices=papers, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--cohort", type=os.path.abspath, help="a clean CSV; by default, phantoms")
    parser.add_argument("--image_size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        result = json.dumps(compare(args, Path(work)), indent=2)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    main()
