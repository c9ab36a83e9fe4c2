"""Each command and example in the manual runs, on phantoms, with its training cut short.

Blocks marked `bash` are left out: they need a scheduler or a cluster.
"""

import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.table import tables as speeds
from tests.chest import chest
from tests.ct import saved, square, tissue, write_reading, write_series
from tests.support import ROOT, edited, rows_of, table_file, thoraxnet
from thoraxnet.data.phantoms.candidates import write_candidate_phantoms
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.phantoms.ultrasound import write_phantoms

PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("papers/*/README.md")])]
UNTRAINED = "--model.pretrained false"
SHORT = "--data.image_size 32 --trainer.max_epochs 1 --trainer.limit_train_batches 2"
SHORTER = {
    "radiomics_ensemble": "--model.max_subsets 1",
    "dcef": f"{SHORT} {UNTRAINED} --model.backbones test_resnet --model.width 4",
    "dual_loss": f"{SHORT} {UNTRAINED} --model.backbone test_resnet",
    "e2e_cnn/best": f"{SHORT} {UNTRAINED} --model.backbone test_resnet",
    "best_segment": f"{SHORT} {UNTRAINED} --model.encoder test_resnet",
    "segment": f"{SHORT} --model.width 2",
    "": SHORT,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("thoraxnet")]


def run(words):
    line, trains = " ".join(words), words[0] in ("fit", "crossval", "study")
    if trains and "--ckpt_path" not in words:
        words = [*words, *next(own for name, own in SHORTER.items() if name in line).split()]
        words += ["--folds", 2, "--repeats", 1] * (words[0] != "fit")
        # Other tests finish studies, and folds that nothing reads need only start.
        words += ["--fold", 0, "--out", f"part{hash(line)}"] * (
            words[0] == "study" or (words[0] == "crossval" and "--out" not in words)
        )
    thoraxnet(*words)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Each file or folder that a page may take for granted, made at first use."""
    root = tmp_path_factory.mktemp("given")

    def one_mode(name, patients, seed):
        table = write_phantoms(root / f"{name}-files", patients, frames=1, seed=seed)

        def change(rows):
            kept = [row for row in rows if row.pop("mode") == "elastography"]
            for n, row in enumerate(kept):
                row |= {"age": 50 + n % 7, "sex": "FM"[n % 3 == 0]}
                del row["synthetic"]  # a loose image counts as real
            return kept

        return edited(table, root / f"{name}.csv", change)

    def folder_of_scans():
        for row in rows_of(make("cohort.csv")):
            folder = root / "scans" / row["label"] / row["case"]
            folder.mkdir(parents=True)
            shutil.copy(row["image"], folder / "scan.png")
            shutil.copy(row["mask"], folder / "scan_mask.png")
        return root / "scans"

    def folder_of_nodes():
        for row in rows_of(make("modes.csv")):
            folder = root / "nodes" / row["label"] / row["patient"] / row["case"]
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / "modes" / row["image"], folder / f"{row['mode']}.png")
            shutil.copy(root / "modes" / row["mask"], folder / f"{row['mode']}_mask.png")
        return root / "nodes"

    def dicom_chest():
        voxels = sitk.GetArrayFromImage(sitk.ReadImage(make("chest.nii.gz")))
        heights = 2.5 * np.arange(len(voxels))
        return write_series(root / "dicom", voxels, heights, PixelSpacing=[1.5, 1.5])

    def labelled_findings():
        def as_real(rows):
            return [{name: row[name] for name in row if name != "synthetic"} for row in rows]

        return edited(make("nodules.csv"), root / "labelled.csv", as_real)

    def lidc_download():
        heights = 2.5 * np.arange(7)
        write_series(root / "download", tissue(0, (7, 40, 48)), heights)
        marks = [(4, [(z, True, square(20, 8, 4)) for z in heights[2:4]])]
        write_reading(root / "download" / "a.xml", "1.2.3", [marks] * 3)
        return root / "download"

    def trained(command, name, *more):
        cohort = ("--data.cohort", str(make("cohort.csv")), *more)
        run([command, "--config", "ebusnet", *cohort, "--out", str(root / name)])
        return root / name

    def published_table():
        import openpyxl

        book = openpyxl.Workbook()
        book.active.append(["CaseID", "Image_filename", "Mask_tumor_filename", "Classification"])
        for number, row in enumerate(rows_of(make("cohort.csv"))):
            files = (Path("..", row[name]) for name in ("image", "mask"))
            book.active.append(
                [row["case"], *map(str, files), row["label"] if number else "normal"]
            )
        book.save(root / "table.xlsx")
        return root / "table.xlsx"

    def readers():
        rows = rows_of(make("runs/a") / "predictions.csv")
        columns = {name: [row[name] for row in rows] for name in ("case", "patient", "label")}
        grades = np.arange(len(rows)) % 5 + 1
        return table_file(root / "readers.csv", **columns, score=grades, reader=["A"] * len(rows))

    def of_candidates(name):
        return lambda: make("LUNA16") / name

    def candidates_as(name, column):
        text = (make("LUNA16") / "candidates.csv").read_text().replace("class", column)
        (root / name).write_text(text)
        return root / name

    makers = {
        "cohort.csv": lambda: one_mode("cohort", 30, 0),
        "modes.csv": lambda: write_phantoms(root / "modes", 24, frames=1),
        "new_cases.csv": lambda: one_mode("new", 6, 1),
        "new_site.csv": lambda: one_mode("site", 24, 2),
        "other_hospital.csv": lambda: make("new_cases.csv"),
        "new_scan.png": lambda: Path(rows_of(make("new_cases.csv"))[0]["image"]),
        "new_mask.png": lambda: Path(rows_of(make("new_cases.csv"))[0]["mask"]),
        "scan.png": lambda: make("new_scan.png"),
        "cropped.png": lambda: make("new_scan.png"),
        "my_scans": folder_of_scans,
        "ebus": folder_of_nodes,
        "new_node": lambda: min(make("ebus").glob("*/*/*")),
        "clinical-data.xlsx": published_table,
        "images": lambda: root,
        "nodules.csv": lambda: write_ct_phantoms(root / "nodules", 30),
        "chest.nii.gz": lambda: saved(root / "chests/chest.nii.gz", chest([(-45, 15, 10, 18, 30)])),
        "dicom": dicom_chest,
        "new_patient": lambda: make("dicom"),
        "findings/labelled.csv": labelled_findings,
        "lidc": lambda: write_ct_phantoms(root / "lidc", 200).parent,
        "LIDC-IDRI": lidc_download,
        "LUNA16": lambda: write_candidate_phantoms(root / "luna", 12).parent / "download",
        "marks.csv": lambda: candidates_as("marks.csv", "probability"),
        "seriesuids.csv": lambda: make("marks.csv"),
        "annotations.csv": of_candidates("annotations.csv"),
        "annotations_excluded.csv": of_candidates("annotations_excluded.csv"),
        "runs/first": lambda: trained("fit", "first"),
        "runs/folds": lambda: trained("crossval", "folds"),
        "runs/a": lambda: make("runs/folds"),
        "runs/b": lambda: make("runs/folds"),
        "predictions.csv": lambda: make("runs/a") / "predictions.csv",
        "readers.csv": readers,
    }
    make = cache(lambda name: makers[name]())

    def provide(text, written=""):
        for name in makers:
            used = re.search(rf"(?<![\w/.-]){re.escape(name)}(?![\w.-])", text)
            if used and name != written and not Path(name).exists():
                source = make(name)
                Path(name).parent.mkdir(exist_ok=True)
                if name in ("modes.csv", "nodules.csv"):
                    edited(source, Path(name), list)
                else:
                    Path(name).symlink_to(source)

    return provide


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page) or page.stem in ("python", "walkthrough_notebook")],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_what_a_page_shows_runs(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "yaml"):
        if named := re.match(r"# (\w+\.yaml)", text):
            Path(named[1]).write_text(text)
    for words in commands(page):
        out = words[words.index("--out") + 1] if "--out" in words else ""
        made(" ".join(words[2:] if words[0] == "prepare" else words), out)
        run(words)
    labels = np.arange(40) % 2
    names = {"labels": labels, "patients": np.arange(40)}
    names["values"] = labels[:, None] + np.random.default_rng(0).normal(size=(40, 5))
    for code in blocks(page, "python") if page.stem != "architecture" else ():
        made(code)
        shorter = re.sub(r"image_size=\d+", "image_size=32", code)
        exec(re.sub(r"max_epochs=\d+", "max_epochs=1", shorter), names)


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_table_of_speeds_is_that_of_the_result_files():
    assert all(table in (ROOT / "docs/speed.md").read_text() for table in speeds())
