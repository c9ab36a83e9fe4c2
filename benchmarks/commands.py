"""Time the commands that train nothing, each from a cold start, on generated input."""

import argparse
import json
import statistics
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.train import hardware, seconds
from thoraxnet.data.phantom import write_phantoms
from thoraxnet.data.table import write_table


def prediction_table(path: Path, cases: int, seed: int) -> Path:
    """Shaped like LUNA16's candidates: long names, up to 888 patients, ten folds."""
    labels = np.random.default_rng(0).random(cases) < 0.2
    scores = 1 / (1 + np.exp(1 - 1.5 * labels - np.random.default_rng(seed).normal(size=cases)))
    rows = (
        {"case": n, "patient": f"{n % 888:064d}", "label": int(y), "score": s, "fold": n % 888 % 10}
        for n, (y, s) in enumerate(zip(labels, scores.tolist(), strict=True))
    )
    write_table(path, ["case", "patient", "label", "score", "fold"], rows)
    return path


def with_a_model(work: Path) -> dict[str, float]:
    """ENet at 224 pixels. Each is timed once, with an empty cache."""
    few, many = (work / f"phantoms{patients}" / "cohort.csv" for patients in (10, 1000))
    run, file, grey = work / "run", work / "model.onnx", ("--data.modes", "gray")
    cohort = ("--data.cohort", write_phantoms(work / "training", 36), "--data.cache_dir", work)
    fit = ("fit", "--config", "ebusnet", *cohort, *grey, "--trainer.max_epochs", 1, "--out", run)
    seconds("-m", "thoraxnet", *fit)
    times = {"export": seconds("-m", "thoraxnet", "export", run, "--out", file)}
    sources = {"one image": min(few.parent.glob("images/*gray*")), "2200 images": many}
    for number, (model, size) in enumerate(product((run, file), sources)):
        own = ("--out", work / f"out{number}", "--data.cache_dir", work / f"cache{number}")
        words = (sources[size], "--ckpt_path", model, *grey, "--allow_synthetic", "true", *own)
        times[f"predict, {model.name}, {size}"] = seconds("-m", "thoraxnet", "predict", *words)
    return {name: round(value, 2) for name, value in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        commands: dict[str, tuple[object, ...]] = {"--help": ("--help",)}
        for patients in (10, 1000):
            table = write_phantoms(work / f"phantoms{patients}", patients)
            commands[f"check, {patients} patients"] = ("check", table)
        for cases in (1000, 551_065):
            a, b = (prediction_table(work / f"{cases}-{seed}.csv", cases, seed) for seed in (1, 2))
            commands[f"report, {cases} cases"] = ("report", a, "--out", work / "report")
            commands[f"compare, {cases} cases"] = ("compare", a, b, "--out", work / "compare")
        times = {
            name: round(statistics.median(seconds("-m", "thoraxnet", *words) for _ in range(3)), 2)
            for name, words in commands.items()
        }
        times |= with_a_model(work)
    result = json.dumps({"seconds": times, "hardware": hardware()}, indent=2)
    args.out.write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    main()
