"""Synthetic input of any size, in the formats that the commands read."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tests.chest import LEFT_LUNG, RIGHT_LUNG, chest
from thoraxnet.data.importers.luna16.tables import DIAMETER, PROBABILITY, points_of
from thoraxnet.data.phantoms.ultrasound import SCREEN
from thoraxnet.data.tables.table import read_table, write_table
from thoraxnet.data.volumes.volume import read_volume, to_world, write_volume

Labelled = Sequence[tuple[Path, str]]
"""Images of ultrasound phantoms, each with its class."""
CLASSES = ("benign", "malignant")
HEIGHT, WIDTH = SCREEN
CORNERS = [(50, 60), (72, 36), (96, 60), (72, 86)]


def class_folders(folder: Path, images: Labelled) -> Path:
    """Each image is a patient, in its class's folder."""
    for number, (image, label) in enumerate(images):
        (folder / label / f"p{number}").mkdir(parents=True)
        (folder / label / f"p{number}/scan.png").hardlink_to(image)
    return folder


def annotation_export(tool: str, folder: Path, images: Labelled) -> Path:
    """Write what an annotation tool exports, with one polygon on each image."""
    (folder / "images").mkdir(parents=True)
    named = [(f"p{number}_1", label) for number, (_, label) in enumerate(images)]
    for (name, _), (image, _) in zip(named, images, strict=True):
        (folder / "images" / f"{name}.png").hardlink_to(image)
    for name, text in ANNOTATION_FILES[tool](named).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def _coco(named: list[tuple[str, str]]) -> dict[str, str]:
    outline = {"bbox": [50, 36, 46, 50], "segmentation": [[*itertools.chain(*CORNERS)]]}
    document = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES)],
        "images": [
            {"id": number, "file_name": f"{name}.png", "width": WIDTH, "height": HEIGHT}
            for number, (name, _) in enumerate(named)
        ],
        "annotations": [
            {"image_id": number, "category_id": CLASSES.index(label), **outline}
            for number, (_, label) in enumerate(named)
        ],
    }
    return {"instances.json": json.dumps(document)}


def _voc(named: list[tuple[str, str]]) -> dict[str, str]:
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    box = "<bndbox><xmin>51</xmin><ymin>37</ymin><xmax>96</xmax><ymax>86</ymax></bndbox>"
    points = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(CORNERS, 1))
    return {
        f"Annotations/{name}.xml": f"<annotation><filename>{name}.png</filename>{size}<object>"
        f"<name>{label}</name>{box}<polygon>{points}</polygon></object></annotation>"
        for name, label in named
    }


def _yolo(named: list[tuple[str, str]]) -> dict[str, str]:
    shares = " ".join(f"{x / WIDTH} {y / HEIGHT}" for x, y in CORNERS)
    files = {f"labels/{name}.txt": f"{CLASSES.index(label)} {shares}" for name, label in named}
    return files | {"classes.txt": "\n".join(CLASSES)}


def _cvat(named: list[tuple[str, str]]) -> dict[str, str]:
    points = ";".join(f"{x},{y}" for x, y in CORNERS)
    images = "".join(
        f'<image id="{number}" name="{name}.png" width="{WIDTH}" height="{HEIGHT}">'
        f'<polygon label="{label}" points="{points}"/></image>'
        for number, (name, label) in enumerate(named)
    )
    return {"annotations.xml": f"<annotations>{images}</annotations>"}


def _labelstudio(named: list[tuple[str, str]]) -> dict[str, str]:
    points = [[100 * x / WIDTH, 100 * y / HEIGHT] for x, y in CORNERS]
    about = {"id": "0", "original_width": WIDTH, "original_height": HEIGHT}
    tasks = [
        {
            "id": number,
            "data": {"image": f"/data/upload/1/8f2c91ab-{name}.png"},
            "annotations": [
                {"result": [about | {"value": {"points": points, "polygonlabels": [label]}}]}
            ],
        }
        for number, (name, label) in enumerate(named)
    ]
    return {"project.json": json.dumps(tasks)}


ANNOTATION_FILES = {
    "coco": _coco,
    "voc": _voc,
    "yolo": _yolo,
    "cvat": _cvat,
    "labelstudio": _labelstudio,
}


def chest_scans(folder: Path, count: int) -> tuple[Path, Path]:
    """Draw small chests with two nodules each. Give their folder, and the table of the nodules."""
    (folder / "scans").mkdir(parents=True)
    names, nodules = [], []
    for number in range(count):
        its = [(*RIGHT_LUNG, 8 + number / count), (*LEFT_LUNG, 12)]
        scan = chest([(*nodule, 30) for nodule in its], thickness=1.25, pixel=0.8)
        write_volume(scan, folder / f"scans/chest{number}.mha")
        names, nodules = names + [f"chest{number}"] * len(its), nodules + its
    points_of(names, np.array(nodules)).write(folder / "nodules.csv", DIAMETER)
    return folder / "scans", folder / "nodules.csv"


def nodule_positions(cohort: Path) -> Path:
    """List a cohort of CT phantoms by position: each nodule lies in the middle of its volume."""
    rows = [*read_table(cohort, ["image"]).rows.values()]
    volume = read_volume(cohort.parent / rows[0]["image"])
    (middle,) = to_world(volume, np.array([volume.GetSize()]) // 2).tolist()
    placed = [row | dict(zip("xyz", middle, strict=True)) for row in rows]
    write_table(path := cohort.with_name("positions.csv"), ["patient", "image", *"xyz"], placed)
    return path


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


def froc_files(work: Path, marks: int) -> tuple[object, ...]:
    rng, scans = np.random.default_rng(0), np.array([f"scan{n}" for n in range(888)])
    kinds = {"marks": (marks, PROBABILITY), "annotations": (1186, DIAMETER)}
    for name, (count, value) in (kinds | {"excluded": (35_000, DIAMETER)}).items():
        numbers = rng.random((count, 4)) * (100, 100, 100, 1 if name == "marks" else 20)
        points_of(rng.choice(scans, count), numbers).write(work / f"{name}.csv", value)
    (work / "scans.csv").write_text("\n".join(scans))
    others = ((f"--{name}", work / f"{name}.csv") for name in ("annotations", "excluded", "scans"))
    return work / "marks.csv", *itertools.chain(*others)
