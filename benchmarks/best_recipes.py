"""Time each paper's best.yaml as a user meets it, from `prepare` to `predict` with the export.

    python -m benchmarks.best_recipes --out FILE

Each step is a command of its own, on phantoms at two sizes. `fit` and `crossval` each start with an
empty cache. Options that are not listed here go to both, such as `--trainer.max_epochs 2`.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import thoraxnet
from benchmarks.measuring import measure, write_result
from thoraxnet.data.phantoms.kinds import PhantomKind
from thoraxnet.data.tables.table import read_table, write_table

SIZES, REPEATS = (60, 240), 5


@dataclass(frozen=True)
class Phantoms:
    kind: PhantomKind
    drawing: tuple[str, ...] = ()
    training: tuple[str, ...] = ()


PAPERS = {
    "dcef": Phantoms("ultrasound", ("--frames", "1"), ("--data.modes", "gray")),
    "ebusnet": Phantoms("ultrasound", ("--frames", "1")),
    # The phantoms have no rating of subtlety.
    "dual_loss": Phantoms("ct", training=("--data.extra_targets", "lesion_size,margin,texture")),
    "e2e_cnn": Phantoms("candidates"),
    "radiomics_ensemble": Phantoms("ct"),
}


def steps(
    paper: str, cohort: Path, options: Sequence[str], work: Path
) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Yield the title and the words of each command that follows `prepare`."""
    recipe = ("--config", paper, "--config", f"{paper}/best.yaml", "--data.cohort", cohort)
    yield "check", ("check", cohort)
    for command in ("fit", "crossval"):
        yield command, (command, *recipe, *options, "--out", work / command)
    yield "export", ("export", work / "crossval", "--out", work / "model.onnx")
    case = first_case(cohort, work / "case.csv")
    for title, model in (("checkpoint", "fit"), ("export", "model.onnx")):
        where = ("--ckpt_path", work / model, "--out", work / f"by_{title}")
        yield f"predict one case, {title}", ("predict", case, *where)


def first_case(cohort: Path, path: Path) -> Path:
    rows = [*read_table(cohort, ["image"]).rows.values()]
    rows = (
        [row for row in rows if row["case"] == rows[0]["case"]] if "case" in rows[0] else rows[:1]
    )
    for row in rows:
        row |= {name: str(cohort.parent / row[name]) for name in ("image", "mask") if row.get(name)}
    write_table(path, list(rows[0]), rows)
    return path


def scoring_seconds(model: Path, case: Path, cache: Path) -> float:
    """Give the CPU seconds in which a model that is loaded already scores a case."""
    loaded, spent = thoraxnet.load_model(model), []
    for _ in range(REPEATS):
        start = time.process_time()
        loaded.predict(case, cache_dir=cache)
        spent.append(time.process_time() - start)
    return round(statistics.median(spent), 3)


def megabytes(*paths: Path) -> float:
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return round(sum(file.stat().st_size for file in files) / 1e6, 1)


def timed(paper: str, source: Path | int, options: list[str], work: Path) -> dict[str, object]:
    """Go through the steps, on a cohort or on phantoms of this many patients."""
    found = {}
    if isinstance(source, int):
        drawn, cohort = PAPERS[paper], work / "phantoms/cohort.csv"
        words = ("--kind", drawn.kind, *drawn.drawing, "--patients", source, "--out", cohort.parent)
        found["prepare"] = measure("-m", "thoraxnet", "prepare", "phantom", *words)
        options = [*drawn.training, *options]
    else:
        cohort = source
    for title, command in steps(paper, cohort, options, work):
        cache = work / ("cache_of_fit" if title == "fit" else "cache")
        command += () if title in ("check", "export") else ("--data.cache_dir", cache)
        found[title] = measure("-m", "thoraxnet", *command)
        print(paper, source, title, found[title], flush=True)
    scoring = {
        name: scoring_seconds(work / model, work / "case.csv", work / "cache")
        for name, model in (("one fold", "crossval/fold-0"), ("export", "model.onnx"))
    }
    return {
        "steps": found,
        "megabytes": {
            "crossval": megabytes(work / "crossval"),
            "export": megabytes(*work.glob("model.*")),
        },
        "cpu_seconds_a_case_once_loaded": scoring,
        "against_fit": {
            name: round(found[name]["seconds"] / found["fit"]["seconds"], 2)
            for name in ("crossval", "export")
        },
        "auc": json.loads((work / "crossval/metrics.json").read_text())["auc"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the JSON file to write")
    add("--papers", nargs="+", choices=PAPERS, default=[*PAPERS])
    add("--patients", nargs="+", type=int, default=SIZES, help="the sizes of the phantom cohorts")
    add("--cohort", type=Path, help="a clean CSV table of your own, in place of the phantoms")
    add("--work", type=Path, help="keep the runs in this folder")
    args, options = parser.parse_known_args()
    sources = {f"{count} synthetic patients": count for count in args.patients}
    if args.cohort:
        sources = {args.cohort.parent.name: args.cohort.absolute()}
    # An option's value may be a path, which a published result must not hold.
    results: dict[str, object] = {"options": [Path(word).name for word in options]}
    with tempfile.TemporaryDirectory() as temporary:
        for paper in args.papers:
            for name, source in sources.items():
                work = Path(args.work or temporary, paper, name).absolute()
                work.mkdir(parents=True)
                results[f"{paper}, {name}"] = timed(paper, source, options, work)
    write_result(args.out, results)


if __name__ == "__main__":
    main()
