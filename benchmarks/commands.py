"""Time the commands that train nothing, at a usual size and at ten times that.

Each runs once from a cold start with an empty cache, on synthetic input: through the command line,
and where it has one through the Python function. python -m benchmarks.commands --out FILE
"""

import argparse
import csv
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure, write_result
from thoraxnet.data.importers.luna16.tables import DIAMETER, PROBABILITY, points_of
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.phantoms.ultrasound import write_phantoms
from thoraxnet.data.tables.table import write_table

Case = tuple[str, tuple[object, ...], str | None]
"""A title, the command's words, and the call in Python."""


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


def picture_folders(work: Path) -> Iterator[tuple[int, Path]]:
    """Each picture is a patient, in its class's folder."""
    table = write_phantoms(work / "phantoms", 1520)
    rows = [*csv.DictReader(table.read_text().splitlines())]
    for count in (1000, 10_000):
        for number, row in enumerate(rows[:count]):
            folder = work / f"pictures{count}" / row["label"] / f"p{number}"
            folder.mkdir(parents=True)
            (folder / "scan.png").hardlink_to(table.parent / row["image"])
        yield count, work / f"pictures{count}"


def froc_files(work: Path, marks: int) -> tuple[object, ...]:
    rng, scans = np.random.default_rng(0), np.array([f"scan{n}" for n in range(888)])
    kinds = {"marks": (marks, PROBABILITY), "annotations": (1186, DIAMETER)}
    for name, (count, value) in (kinds | {"excluded": (35_000, DIAMETER)}).items():
        numbers = rng.random((count, 4)) * (100, 100, 100, 1 if name == "marks" else 20)
        points_of(rng.choice(scans, count), numbers).write(work / f"{name}.csv", value)
    (work / "scans.csv").write_text("\n".join(scans))
    others = ((f"--{name}", work / f"{name}.csv") for name in ("annotations", "excluded", "scans"))
    return work / "marks.csv", *itertools.chain(*others)


def cases(work: Path) -> Iterator[Case]:
    outs = (("--out", work / f"out{number}") for number in itertools.count())
    yield "--help", ("--help",), None
    run, file = work / "run", work / "model.onnx"
    enet = ("--config", "ebusnet", "--data.modes", "gray", "--trainer.max_epochs", 1, "--out", run)
    measure("-m", "thoraxnet", "fit", *enet, "--data.cohort", write_phantoms(work / "few", 36))
    yield "export, ENet", ("export", run, "--out", file), None
    sources = {"1 picture": min(work.glob("few/images/*gray*"))}
    for count, folder in picture_folders(work):
        out = next(outs)
        table = sources[f"{count} pictures"] = out[1] / "cohort.csv"
        yield f"prepare folder, {count} pictures", ("prepare", "folder", folder, *out), None
        yield f"check, {count} pictures", ("check", table), None
    for model, (size, source) in itertools.product((run, file), sources.items()):
        words = ("predict", source, "--ckpt_path", model, "--allow_synthetic", "true", *next(outs))
        call = f"predict({str(model)!r}, {str(source)!r}, allow_synthetic=True)"
        yield f"predict, {'export' if model == file else 'checkpoint'}, {size}", words, call
    for patients in (1, 91, 910):  # the first may compile
        table = write_ct_phantoms(work / f"ct{patients}", patients)
        words = ("features", table, "--out", work / "features.csv")
        yield f"features, {patients} patients", words, f"extract_features({str(table)!r})"
    for count in (1000, 10_000, 551_065):
        a, b = (prediction_table(work / f"{count}-{seed}.csv", count, seed) for seed in (1, 2))
        yield f"report, {count} cases", ("report", a, *next(outs)), None
        call = f"compare({str(a)!r}, {str(b)!r})"
        yield f"compare, {count} cases", ("compare", a, b, *next(outs)), call
    for marks in (55_000, 550_000):
        yield f"froc, {marks} marks", ("froc", *froc_files(work, marks), *next(outs)), None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    results: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as work:
        for title, words, call in cases(Path(work)):
            ways = {"command": ("-m", "thoraxnet", *words)}
            ways |= {"python": ("-c", f"import thoraxnet; thoraxnet.{call}")} if call else {}
            results[title] = found = {}
            for way, arguments in ways.items():
                with tempfile.TemporaryDirectory() as cache:
                    found[way] = measure(*arguments, XDG_CACHE_HOME=cache)
            print(title, found, flush=True)
    write_result(args.out, results)


if __name__ == "__main__":
    main()
