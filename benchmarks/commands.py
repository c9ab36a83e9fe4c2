"""Time the commands that train nothing, at a usual size and at ten times that.

Each runs once from a cold start with an empty cache, on synthetic input: through the command line,
and where it has one through the Python function. python -m benchmarks.commands --out FILE
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import synthetic_files
from benchmarks.measuring import measure, write_result
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.phantoms.ultrasound import write_phantoms
from thoraxnet.data.tables.table import read_table, write_table

Case = tuple[str, tuple[object, ...], str | None]
"""A title, the command's words, and the call in Python."""
IMAGES = (1000, 10_000)


def new_out(work: Path) -> tuple[str, Path]:
    return "--out", Path(tempfile.mkdtemp(dir=work), "out")


def labelled_images(work: Path, count: int) -> synthetic_files.Labelled:
    table = work / f"phantoms{count}/cohort.csv"
    if not table.is_file():
        write_phantoms(table.parent, count // 6, seed=1)
    rows = [*read_table(table, ["image"]).rows.values()][:count]
    return [(table.parent / row["image"], row["label"]) for row in rows]


def importing(work: Path, sizes: slice) -> Iterator[Case]:
    for count in IMAGES[sizes]:
        images, out = labelled_images(work, count), new_out(work)
        folder = synthetic_files.class_folders(work / f"folders{count}", images)
        yield f"prepare folder, {count} images", ("prepare", "folder", folder, *out), None
        yield f"check, {count} images", ("check", out[1] / "cohort.csv"), None
        for tool in synthetic_files.ANNOTATION_FILES:
            source = synthetic_files.annotation_export(tool, work / f"{tool}{count}", images)
            yield f"prepare {tool}, {count} images", ("prepare", tool, source, *new_out(work)), None


def using_a_model(work: Path, sizes: slice) -> Iterator[Case]:
    run, file = work / "run", work / "model.onnx"
    enet = ("--config", "ebusnet", "--data.modes", "gray")
    few = ("--data.cohort", write_phantoms(work / "few", 36), "--trainer.max_epochs", 1)
    measure("-m", "thoraxnet", "fit", *enet, *few, "--out", run, XDG_CACHE_HOME=work / "cache")
    yield "export, ENet", ("export", run, "--out", file), None
    sources = {"1 image": min(work.glob("few/images/*gray*"))}
    for count in IMAGES[sizes]:
        rows = [
            {"patient": f"p{number}", "image": image, "label": label, "synthetic": "true"}
            for number, (image, label) in enumerate(labelled_images(work, count))
        ]
        write_table(table := work / f"images{count}.csv", list(rows[0]), rows)
        sources[f"{count} images"] = table
        yield (
            f"preview, {count} images",
            ("preview", *enet[:2], "--data.cohort", table, *new_out(work)),
            None,
        )
        words = ("calibrate", run, "--data.cohort", table, *new_out(work))
        yield f"calibrate, {count} images", words, None
    for kind, model in (("checkpoint", run), ("export", file)):
        for size, source in sources.items():
            words = ("predict", source, "--ckpt_path", model, "--allow_synthetic", "true")
            call = f"predict({str(model)!r}, {str(source)!r}, allow_synthetic=True)"
            yield f"predict, {kind}, {size}", (*words, *new_out(work)), call
            if size == "1 image":
                yield f"explain, {kind}, {size}", (*words, "--explain", *new_out(work)), None


def on_ct(work: Path, sizes: slice) -> Iterator[Case]:
    for patients in (1, *(91, 910)[sizes]):  # the first may compile
        table = write_ct_phantoms(work / f"ct{patients}", patients)
        words = ("features", table, "--out", work / f"features{patients}.csv")
        yield f"features, {patients} patients", words, f"extract_features({str(table)!r})"
        if patients > 1:
            words = ("features", table, "--icc", "--out", work / f"iccs{patients}.csv")
            yield f"features --icc, {patients} patients", words, None
        positions = synthetic_files.nodule_positions(table)
        yield f"outline, {patients} patients", ("outline", positions, *new_out(work)), None
    for count in (1, 10)[sizes]:
        scans, nodules = synthetic_files.chest_scans(work / f"chests{count}", count)
        words = ("prepare", "candidates", scans, "--annotations", nodules, *new_out(work))
        yield f"prepare candidates, {count} scans", words, None
        yield f"detect, {count} scans", ("detect", scans, *new_out(work)), None


def reporting(work: Path, sizes: slice) -> Iterator[Case]:
    yield "--help", ("--help",), None
    for count in (1000, 10_000, 551_065)[sizes]:
        a, b = (
            synthetic_files.prediction_table(work / f"{count}-{seed}.csv", count, seed)
            for seed in (1, 2)
        )
        yield f"report, {count} cases", ("report", a, *new_out(work)), None
        call = f"compare({str(a)!r}, {str(b)!r})"
        yield f"compare, {count} cases", ("compare", a, b, *new_out(work)), call
    for marks in (55_000, 550_000)[sizes]:
        files = synthetic_files.froc_files(work, marks)
        yield f"froc, {marks} marks", ("froc", *files, *new_out(work)), None


GROUPS = {"import": importing, "model": using_a_model, "ct": on_ct, "report": reporting}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the JSON file to write")
    add("--groups", nargs="+", choices=GROUPS, default=[*GROUPS])
    add("--small", action="store_true", help="leave out the large inputs")
    args = parser.parse_args()
    sizes = slice(1 if args.small else None)
    results: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as work:
        cases = (case for group in args.groups for case in GROUPS[group](Path(work), sizes))
        for title, words, call in cases:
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
