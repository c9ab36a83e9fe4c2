"""Each export is written by hand, in its format's own coordinates, for known boxes and outlines."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from tests.support import refusal, rows_of, save, speckle, thoraxnet
from thoraxnet.data.cohort.check import check_cohort
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.boxes import BOX, rectangle
from thoraxnet.data.importers import import_annotations
from thoraxnet.data.importers.annotations.shapes import filled

WIDTH, HEIGHT = 200, 100
NAMES = ("p01_1.png", "p02_1.png")
FIRST, SECOND = (20, 10, 60, 40), (100, 50, 180, 90)
CORNER = [(100, 20), (160, 20), (160, 40), (120, 40), (120, 80), (100, 80)]
CORNER_MASK = rectangle((100, 20, 160, 40), (100, 200)) | rectangle((100, 20, 120, 80), (100, 200))
FLAT = [number for point in CORNER for number in point]
# What label-studio-sdk's encoder gives for the rectangle (3, 2, 7, 5) on 10×8 pixels.
BRUSH = list(bytes.fromhex("00000140391bfe5b00bfff85c02fffe1700bfffa0c00"))


def images(folder, names=NAMES):
    for seed, name in enumerate(names):
        save(folder / name, speckle(seed, HEIGHT, WIDTH))


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def coco_file(path, names, annotations, categories=("benign", "malignant")):
    return written(
        path,
        {
            "images": [
                {"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT}
                for n, name in enumerate(names)
            ],
            "categories": [{"id": n + 1, "name": name} for n, name in enumerate(categories)],
            "annotations": [{"image_id": 0, "category_id": 1} | given for given in annotations],
        },
    )


def coco(folder):
    images(folder / "images")
    annotations = [
        {"bbox": [100, 50, 80, 40], "category_id": 2, "segmentation": []},
        {"bbox": [20, 10, 40, 30], "segmentation": [[20, 10, 60, 10, 60, 40, 20, 40]]},
        {"image_id": 1, "category_id": 2, "bbox": [100, 20, 60, 60], "segmentation": [FLAT]},
    ]
    return coco_file(folder / "annotations/instances_default.json", NAMES, annotations)


def voc(folder):
    def box(name, left, top, right, bottom, more=""):
        edges = f"<xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
        return f"<object><name>{name}</name><bndbox>{edges}</bndbox>{more}</object>"

    images(folder / "JPEGImages")
    images(folder / "SegmentationClass")
    points = "".join(
        f"<x{n}>{x + 1}</x{n}><y{n}>{y + 1}</y{n}>" for n, (x, y) in enumerate(CORNER, 1)
    )
    objects = (
        box("benign", 21, 11, 60, 40) + box("malignant", 101, 51, 180, 90),
        box("malignant", 101, 21, 160, 80, f"<polygon>{points}</polygon>"),
    )
    for name, drawn in zip(NAMES, objects, strict=True):
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        text = f"<annotation><filename>{name}</filename>{size}{drawn}</annotation>"
        written(folder / "Annotations" / name.replace("png", "xml"), text)
    return folder


def yolo(folder):
    images(folder / "images/train")
    written(folder / "labels/train/p01_1.txt", "1 0.2 0.25 0.2 0.3\n\n0 0.7 0.7 0.4 0.4\n")
    shares = " ".join(f"{x / WIDTH} {y / HEIGHT}" for x, y in CORNER)
    written(folder / "labels/train/p02_1.txt", f"0 {shares}")
    written(folder / "train.txt", "images/train/p01_1.png\n")
    return written(folder / "data.yaml", "names:\n  0: malignant\n  1: benign\n")


def cvat_file(folder, *contents):
    found = (
        f'<image id="{n}" name="{name}" width="{WIDTH}" height="{HEIGHT}">{content}</image>'
        for n, (name, content) in enumerate(zip(NAMES, contents, strict=False))
    )
    images(folder / "images")
    return written(folder / "annotations.xml", f"<annotations>{''.join(found)}</annotations>")


def cvat(folder):
    points = ";".join(f"{x}.00,{y}.00" for x, y in CORNER)
    return cvat_file(
        folder,
        '<box label="benign" xtl="20.2" ytl="9.8" xbr="60" ybr="40"/>'
        '<box label="malignant" xtl="120" ytl="30" xbr="160" ybr="110" rotation="90"/>'
        '<polyline label="benign" points="1,1;9,9"/>',
        f'<polygon label="malignant" points="{points}"/>'
        '<box label="malignant" xtl="98" ytl="18" xbr="163" ybr="82"/>',
    )


def task(name, *values, size=(WIDTH, HEIGHT)):
    about = {"original_width": size[0], "original_height": size[1], "to_name": "image"}
    result = [about | {"id": str(n), "from_name": "tool", "value": v} for n, v in enumerate(values)]
    return {
        "id": 1,
        "data": {"image": f"/data/upload/3/8f2c91ab-{name}"},
        "annotations": [{"result": result}, {"result": [], "was_cancelled": True}],
    }


def labelstudio(folder):
    images(folder / "scans")
    upright = {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["benign"]}
    on_its_side = {"x": 90, "y": 50, "width": 20, "height": 80, "rotation": 90}
    points = [[100 * x / WIDTH, 100 * y / HEIGHT] for x, y in CORNER]
    tasks = [
        task(NAMES[0], upright, on_its_side | {"rectanglelabels": ["Malignant"]}),
        task(NAMES[1], {"points": points, "polygonlabels": ["malignant"]}),
    ]
    return written(folder / "project-3.json", tasks)


def imported(tool, source, folder, **options):
    return rows_of(import_annotations(tool, source, folder / "out", **options).table)


def box_of(row):
    return tuple(int(row[name]) for name in BOX)


def mask_of(row, folder):
    return np.array(Image.open(folder / "out" / row["mask"])) > 0


@pytest.mark.parametrize("export", [coco, voc, yolo, cvat, labelstudio])
def test_every_format_gives_the_same_cohort(export, tmp_path):
    source = export(tmp_path / "export")
    thoraxnet("prepare", export.__name__, source, "--out", tmp_path / "out")
    rows = rows_of(tmp_path / "out/cohort.csv")
    assert [(row["patient"], row["label"], box_of(row), bool(row["mask"])) for row in rows] == [
        ("p01", "benign", FIRST, False),
        ("p01", "malignant", SECOND, False),
        ("p02", "malignant", (100, 20, 160, 80), True),
    ]
    assert (mask_of(rows[2], tmp_path) == CORNER_MASK).all()
    cohort = read_cohort(tmp_path / "out/cohort.csv")
    assert len(cohort.cases) == 3
    assert not any(problem.stops_run for problem in check_cohort(cohort))
    assert imported(export.__name__, tmp_path / "export", tmp_path) == rows


@given(st.integers(5, 90), st.integers(5, 90))
def test_a_filled_triangle_has_its_area(width, height):
    area = filled([[(3, 4), (3 + width, 4), (3, 4 + height)]], (WIDTH, HEIGHT)).sum()
    assert area == pytest.approx(width * height / 2, abs=(width + height) / 2)


@pytest.mark.parametrize(
    ("setting", "ending"), [("kpt_shape: [2, 2]\n", "0.1 0.25 0.3 0.25"), ("", "7")]
)
def test_yolos_key_points_and_track_numbers_leave_the_box_as_it_is(tmp_path, setting, ending):
    source = written(yolo(tmp_path / "in"), f"{setting}names: [malignant, benign]\n")
    for name in ("p01_1", "p02_1"):
        written(tmp_path / f"in/labels/train/{name}.txt", f"1 0.2 0.25 0.2 0.3 {ending}")
    rows = rows_of(import_annotations("yolo", source, tmp_path / "out").table)
    assert [(box_of(row), row.get("mask")) for row in rows] == [(FIRST, None)] * 2


def test_a_box_that_cvat_turned_keeps_its_angle_in_voc(tmp_path):
    source, angle = voc(tmp_path / "in"), "<name>rotation</name><value>90.0</value>"
    file, turned = source / "Annotations/p01_1.xml", f"<attribute>{angle}</attribute>"
    text = file.read_text().replace("</bndbox>", f"</bndbox><attributes>{turned}</attributes>", 1)
    written(file, text)
    rows = rows_of(import_annotations("voc", source, tmp_path / "out").table)
    assert box_of(rows[0]) == (25, 5, 55, 45)


def test_coco_runs_go_down_the_columns(tmp_path):
    images(tmp_path)
    packed = coco_mask.encode(np.asfortranarray(CORNER_MASK, np.uint8))["counts"].decode()
    runs = [2 * HEIGHT + 5, 3, HEIGHT - 3, 3, (WIDTH - 3) * HEIGHT - 8]
    annotations = [
        {"image_id": n, "segmentation": {"size": [HEIGHT, WIDTH], "counts": counts}}
        for n, counts in enumerate((packed, runs))
    ]
    rows = imported("coco", coco_file(tmp_path / "a.json", NAMES, annotations), tmp_path)
    assert (mask_of(rows[0], tmp_path) == CORNER_MASK).all()
    assert box_of(rows[1]) == (2, 5, 4, 8)
    annotations[0]["segmentation"]["counts"] = packed[:20]
    with pytest.raises(InputError, match=r"a.json, image 'p01_1.png'"):
        imported("coco", coco_file(tmp_path / "a.json", NAMES, annotations), tmp_path)


def test_cvat_masks_ellipses_tags_and_attributes(tmp_path):
    source = cvat_file(
        tmp_path,
        '<mask label="node" rle="1, 3, 2" left="7" top="4" width="3" height="2">'
        '<attribute name="Station">4R</attribute></mask><tag label="benign"/>',
        '<ellipse label="node" cx="100" cy="50" rx="40" ry="20" rotation="90">'
        '<attribute name="diagnosis">malignant</attribute></ellipse>',
    )
    rows = imported("cvat", source, tmp_path)
    assert [(row["label"], row["station"]) for row in rows] == [("benign", "4R"), ("malignant", "")]
    assert np.argwhere(mask_of(rows[0], tmp_path)).tolist() == [[4, 8], [4, 9], [5, 7]]
    assert box_of(rows[1]) == (80, 10, 120, 90)
    assert mask_of(rows[1], tmp_path).sum() == pytest.approx(np.pi * 40 * 20, rel=0.01)


def test_label_studio_brushes_choices_and_patients(tmp_path):
    save(tmp_path / "scans/a.png", speckle(0, 8, 10))
    images(tmp_path / "scans", ["b.png"])
    tasks = [
        task(
            "a.png", {"rle": BRUSH, "brushlabels": ["node"]}, {"choices": ["Benign"]}, size=(10, 8)
        ),
        task("b.png", {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["node"]}),
    ]
    for one, patient in zip(tasks, (17, 18), strict=True):
        one["data"]["patient_id"] = patient
    source = written(tmp_path / "export/tasks.json", tasks)
    rows = imported("labelstudio", source, tmp_path, images=tmp_path / "scans")
    assert [(row["patient"], row["label"]) for row in rows] == [("17", "benign"), ("18", "")]
    assert (mask_of(rows[0], tmp_path) == rectangle((3, 2, 7, 5), (8, 10))).all()
    assert box_of(rows[1]) == (80, 40, 120, 60)


def test_label_studios_short_form_with_one_annotation_of_each_image(tmp_path):
    images(tmp_path / "export", ["p 01.png"])
    box = {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["node"]}
    first = {"id": 1, "annotation_id": 1, "image": "/data/local-files/?d=export/p%2001.png"}
    first |= {"label": [box], "choice": "Malignant"}
    source = written(tmp_path / "export/short.json", [first])
    (row,) = imported("labelstudio", source, tmp_path)
    assert (box_of(row), row["label"]) == (FIRST, "malignant")
    written(source, [first, first | {"label": [box | {"x": 12}]}])
    with pytest.raises(InputError, match="twice, in different ways"):
        imported("labelstudio", source, tmp_path)


@pytest.mark.parametrize(
    "name", ["{code}-p0{patient}_{frame}.png", "p0{patient}_{frame}_png.rf.{code}{code}{code}.png"]
)
def test_a_tools_codes_and_split_never_divide_a_patient(tmp_path, name):
    for frame, split in ((1, "train"), (2, "valid")):
        names = [name.format(code=f"3fa9c0{p}{frame}", patient=p, frame=frame) for p in (1, 2)]
        images(tmp_path / "export" / split, names)
        boxes = [{"image_id": n, "category_id": n + 1, "bbox": FIRST} for n in range(2)]
        coco_file(tmp_path / "export" / split / "_annotations.coco.json", names, boxes)
    found = import_annotations("coco", tmp_path / "export", tmp_path / "out")
    rows = rows_of(found.table)
    assert sorted(row["patient"] for row in rows) == ["p01", "p01", "p02", "p02"]
    assert "split" not in rows[0]
    assert any("on both sides" in note for note in found.notes)


def test_unclear_patients_are_refused_and_can_be_named(tmp_path):
    names = [f"site{site}_{100 + 7 * n}_{site + n}.png" for site in (1, 2) for n in range(3)]
    images(tmp_path, names)
    boxes = [{"image_id": n, "bbox": FIRST} for n in range(6)]
    source = coco_file(tmp_path / "a.json", names, boxes)
    with pytest.raises(InputError, match="not clear who the patients are"):
        imported("coco", source, tmp_path)
    rows = imported("coco", source, tmp_path, patient_pattern=r"site\d_\d+")
    assert len({row["patient"] for row in rows}) == 6


@pytest.mark.parametrize(
    ("export", "file", "old", "new", "said"),
    [
        (coco, "annotations/instances_default.json", "p02_1", "p09_1", "give their folder"),
        (coco, "annotations/instances_default.json", '"width": 200', '"width": 400', "at 400×100"),
        (coco, "annotations/instances_default.json", "50, 80, 40", "50, 180, 90", "not within"),
        (voc, "Annotations/p01_1.xml", "</annotation>", "", "p01_1.xml cannot be read"),
        (yolo, "labels/train/p01_1.txt", "0.7 0.7", "140 70", "p01_1.txt, line 3"),
        (yolo, "labels/train/p01_1.txt", "1 0.2", "5 0.2", "its class is '5'"),
        (cvat, "annotations.xml", "</annotations>", "<track/></annotations>", "CVAT for images"),
        (labelstudio, "project-3.json", "was_cancelled", "other", "it has 2 annotations"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, capsys, export, file, old, new, said):
    export(tmp_path / "export")
    path = tmp_path / "export" / file
    path.write_text(path.read_text().replace(old, new))
    command = ("prepare", export.__name__, tmp_path / "export", "--out", tmp_path / "out")
    assert said in refusal(capsys, *command)
    assert not (tmp_path / "out").exists()
