"""`detect` on drawn chests, with models whose answers are known."""

import base64
import io
import json
import math
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicerio
from PIL import Image

import thoraxnet as api
from tests.chest import chest
from tests.ct import saved, tissue, volume, write_series
from tests.ct_models import density_classifier, density_segmenter
from tests.support import ROOT, metrics_of, refusal, rows_of, table_file, thoraxnet
from thoraxnet.common.runs import detect as detect_run
from thoraxnet.common.runs import detect_scan

RIGHT, LEFT = (-45, 15, 10), (48, 9, -15)
NODULES = [(*RIGHT, 18, 30), (*LEFT, 12, 30)]
STUDY = {"StudyInstanceUID": "1.2.8", "FrameOfReferenceUID": "1.2.9"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "ranker": density_classifier(folder / "ranker.onnx"),
        "segmenter": density_segmenter(folder / "segmenter.onnx"),
        "classifier": density_classifier(folder / "classifier.onnx", 24, 80),
    }


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("scan") / "chest.nii.gz", chest(NODULES))


@pytest.fixture(scope="module")
def found(scan, models, tmp_path_factory):
    return api.detect(scan, out=tmp_path_factory.mktemp("found"), **models)


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setattr("thoraxnet.data.parallel.usable_cores", lambda: 1)


def options(models):
    return [word for stage, path in models.items() for word in (f"--{stage}", path)]


def place(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def shape(folder):
    (folder / "shape.yaml").write_text("featureClass: {shape: [VoxelVolume]}")
    return folder / "shape.yaml"


def by_side(rows):
    return {row["side"]: row for row in rows}


def as_dicom(folder, image, **attributes):
    """Write a series from the head down, as scanners number it."""
    (x, y, z), (across, down, step) = image.GetOrigin(), image.GetSpacing()
    for index, plane in enumerate(sitk.GetArrayFromImage(image)):
        where = {"ImagePositionPatient": [x, y, z + step * index], "PixelSpacing": [down, across]}
        write_series(folder, [plane], [0], first=image.GetDepth() - index, **where, **attributes)
    return folder


def voxels_of(mask):
    """Read a mask with nibabel, as a set of positions in LPS."""
    stored = nibabel.load(mask)
    worlds = nibabel.affines.apply_affine(stored.affine, np.argwhere(stored.get_fdata()))
    return {*map(tuple, (worlds * (-1, -1, 1)).round(2))}


def test_each_nodule_is_found_once_and_measured(found):
    rows = rows_of(found.folder / "findings.csv")
    assert [row["case"] for row in rows] == ["chest-1", "chest-2"]
    assert float(rows[0]["nodule_score"]) >= float(rows[1]["nodule_score"]) >= 0.5
    for side, (*centre, diameter, _) in zip(("right", "left"), NODULES, strict=True):
        row = by_side(rows)[side]
        assert math.dist(place(row), centre) < 0.5
        assert float(row["diameter_mm"]) == pytest.approx(diameter, abs=1)
        assert int(row["slice"]) == (centre[2] + 105) / 2.5 + 1
        voxels = voxels_of(found.folder / row["mask"])
        assert float(row["volume_mm3"]) == pytest.approx(len(voxels) * 1.5 * 1.5 * 2.5, abs=0.1)
        assert max(math.dist(voxel, centre) for voxel in voxels) < diameter / 2 + 1.5


def test_the_tables_serve_predict_features_and_froc(found, models, tmp_path):
    table = found.folder / "findings.csv"
    predicted = {row["case"]: row["score"] for row in api.predict(models["classifier"], table)}
    assert predicted == pytest.approx({r["case"]: r["malignancy_score"] for r in found.findings})

    features = api.extract_features(table, params=shape(tmp_path))
    volumes = [row["volume_mm3"] for row in found.findings]
    assert features.values[:, 0] == pytest.approx(volumes, abs=0.1)

    columns = dict(
        zip(("coordX", "coordY", "coordZ", "diameter_mm"), np.transpose(NODULES), strict=False)
    )
    truth = table_file(tmp_path / "truth.csv", seriesuid=["chest"] * 2, **columns)
    none = table_file(tmp_path / "none.csv", seriesuid=[], **{name: [] for name in columns})
    tables = ("--annotations", truth, "--excluded", none, "--scans", truth)
    thoraxnet("froc", found.folder / "marks.csv", *tables, "--out", tmp_path / "froc")
    assert metrics_of(tmp_path / "froc")["cpm"]["value"] == 1


def test_slicer_s_own_reader_gives_the_masks(found):
    segmentation = slicerio.read_segmentation(str(found.folder / "slicer/chest.seg.nrrd"))
    (markup,) = json.loads((found.folder / "slicer/chest.mrk.json").read_text())["markups"]
    assert markup["coordinateSystem"] == "LPS"
    drawn = zip(found.findings, segmentation["segments"], markup["controlPoints"], strict=True)
    for row, segment, point in drawn:
        indices = np.argwhere(segmentation["voxels"] == segment["labelValue"])
        worlds = nibabel.affines.apply_affine(segmentation["ijkToLPS"], indices)
        assert {*map(tuple, worlds.round(2))} == voxels_of(found.folder / row["mask"])
        assert point["position"] == place(row).tolist()
        assert segment["name"] == point["label"] == f"Finding {row['finding']} (research only)"


def test_the_page_shows_each_finding_the_right_way_up(models, tmp_path):
    above_and_behind = (RIGHT[0], RIGHT[1] + 16, RIGHT[2] + 20, 8, 1000)
    in_front = (RIGHT[0] - 16, RIGHT[1] - 16, RIGHT[2], 8, 1000)
    above = (RIGHT[0] + 16, RIGHT[1], RIGHT[2] + 20, 8, 1000)
    scan = saved(tmp_path / "a.mha", chest([NODULES[0], in_front, above, above_and_behind]))
    name = '<script>alert("&")</script>'
    table = table_file(tmp_path / "scans.csv", patient=[name], image=[scan])
    given = table_file(tmp_path / "given.csv", **dict(zip("xyz", np.c_[[*RIGHT]], strict=True)))
    out = api.detect(table, out=tmp_path / "out", candidates=given, **models).folder

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text("utf-8"))
    assert name in texts and "script" not in dict(tags)
    assert "right lung, slice 47" in "".join(texts) and "For research only" in "".join(texts)
    sources = [
        attributes["src"].removeprefix("data:image/jpeg;base64,")
        for tag, attributes in tags
        if tag == "img"
    ]
    _, *planes = (np.array(Image.open(io.BytesIO(base64.b64decode(s))), int) for s in sources)
    for plane, (right, up) in zip(planes, [(-16, 16), (16, 20), (16, 20)], strict=True):
        row, column = (round(160 + mm * 320 / 60) for mm in (-up, right))
        assert plane[row, column].min() > 240
        yellow = np.argwhere(plane[..., 0] - plane[..., 2] > 120)
        assert np.linalg.norm(yellow - 160, axis=1).mean() * 60 / 320 == pytest.approx(9, abs=1)


@pytest.mark.parametrize("code", ["RAI", "ASL"])
def test_the_order_of_a_file_s_axes_changes_only_the_slice_number(code, found, models, tmp_path):
    scan = saved(tmp_path / "turned.nii", sitk.DICOMOrient(chest(NODULES), code))
    rows = api.detect(scan, out=tmp_path / "out", **models).findings
    for row, plain in zip(rows, found.findings, strict=True):
        assert voxels_of(tmp_path / "out" / row["mask"]) == voxels_of(found.folder / plain["mask"])
        assert row["side"] == plain["side"]
        assert row["slice"] == (69 - plain["slice"] if "I" in code else plain["slice"])


@pytest.mark.parametrize("flipped", [False, True])
def test_dicom_gives_instance_numbers_and_a_seg_on_its_slices(flipped, found, models, tmp_path):
    image = chest(NODULES)
    if flipped:  # as for a patient who lies prone
        image = sitk.DICOMOrient(image, "RAS")
    axes = [-1, 0, 0, 0, -1, 0] if flipped else None
    series = as_dicom(tmp_path / "ct", image, axes=axes, SliceThickness=5, **STUDY)
    rows = api.detect(series, out=series / "out", **models).findings

    seg = highdicom.seg.segread(series / "out/dicom/P-1.seg.dcm")
    assert seg.StudyInstanceUID == "1.2.8" and "research" in seg.SeriesDescription
    assert seg.get_volume_geometry().spacing == pytest.approx((2.5, 1.5, 1.5))
    headers = {h.SOPInstanceUID: h for h in map(pydicom.dcmread, series.glob("*.dcm"))}
    uids = [uid for *_, uid in seg.get_source_image_uids()]
    frames = seg.get_pixels_by_source_instance(uids)
    for row, plain in zip(rows, found.findings, strict=True):
        assert (row["patient"], row["slice"]) == ("P-1", 69 - plain["slice"])
        drawn = set()
        for frame, y, x in np.argwhere(frames[..., row["finding"] - 1]):
            step = np.array([x, y, 0]) * (-1.5 if flipped else 1.5)
            drawn.add(tuple((headers[uids[frame]].ImagePositionPatient + step).round(2)))
        assert drawn == voxels_of(found.folder / plain["mask"])
    scores = [
        row["score"] for row in api.predict(models["classifier"], series / "out/findings.csv")
    ]
    assert scores == pytest.approx([row["malignancy_score"] for row in rows])


def test_a_series_may_be_uneven_only_outside_the_lungs(models, tmp_path, capsys):
    series = as_dicom(tmp_path / "ct", chest(NODULES))
    by_number = {pydicom.dcmread(file).InstanceNumber: file for file in series.iterdir()}
    for number in (45, 67, 65, 63):  # one in the lungs, and every second in the abdomen
        by_number[number].unlink()
    result = api.detect(series, out=tmp_path / "out", **models)
    assert [row["slice"] for row in result.findings] == [22, 32]
    assert not api.extract_features(result.folder / "findings.csv", params=shape(tmp_path)).problems
    said = capsys.readouterr().out
    assert "lacks 1 slice" in said and "no DICOM SEG" in said and "StudyInstanceUID" in said

    for number in range(10, 16):
        by_number[number].unlink()
    assert "missing or uneven" in refusal(
        capsys, "detect", series, "--out", tmp_path / "out", *options(models)
    )


def test_a_folder_goes_on_past_bad_scans_and_resumes(scan, models, tmp_path, capsys, monkeypatch):
    folder, out = tmp_path / "scans", tmp_path / "out"
    saved(folder / "clear.nrrd", chest([]))
    saved(folder / "belly.nii", volume(tissue(0)))
    saved(folder / "patient7/first_mask.nii", volume(np.ones((2, 2, 2), np.uint8)))
    shutil.copy(scan, folder / "patient7/first.nii.gz")
    (folder / "cut.nii.gz").write_bytes(scan.read_bytes()[:5000])
    write_series(folder / "damaged", tissue(0), np.arange(7), PixelSpacing=[1])
    command = ("detect", folder, "--out", out, *options(models))

    errors = refusal(capsys, *command)
    assert all(word in errors for word in ("no lungs", "cut.nii.gz", "damaged"))
    searched = {row["scan"]: row["findings"] for row in rows_of(out / "searched.csv")}
    assert searched == {"belly": "", "clear": "0", "cut": "", "damaged": "", "patient7/first": "2"}
    assert {row["patient"] for row in rows_of(out / "findings.csv")} == {"patient7"}

    for name in ("belly.nii", "cut.nii.gz"):
        (folder / name).unlink()
    shutil.rmtree(folder / "damaged")
    read, reader = [], detect_scan.read_whole_scan
    monkeypatch.setattr(detect_scan, "read_whole_scan", lambda s: read.append(s.name) or reader(s))
    saved(folder / "clear.nrrd", chest(NODULES[:1]))
    thoraxnet(*command)
    assert read == ["clear"] and len(rows_of(out / "findings.csv")) == 3

    strict = density_classifier(tmp_path / "strict.onnx", middle=400)
    thoraxnet(*command, "--ranker", strict)
    assert read[1:] == ["clear", "patient7/first"] and not rows_of(out / "findings.csv")
    assert not (out / "masks").exists() and len([*(out / detect_run.JOBS).iterdir()]) == 2
    assert "No findings in 2 scans" in (out / "report.html").read_text("utf-8")


def test_labels_that_a_user_has_added_are_never_lost(found, scan, models, tmp_path, capsys):
    out = shutil.copytree(found.folder, tmp_path / "out")
    labelled = (out / "findings.csv").read_text().replace("chest-1,,", "chest-1,malignant,")
    (out / "findings.csv").write_text(labelled)
    assert "was changed" in refusal(capsys, "detect", scan, "--out", out, *options(models))
    assert (out / "findings.csv").read_text() == labelled


def test_another_detector_s_candidates_are_judged(scan, models, tmp_path, monkeypatch):
    monkeypatch.setattr(detect_run, "MOST_ON_A_PAGE", 0)
    table = table_file(tmp_path / "scans.csv", patient=["007", "b"], image=[scan] * 2)
    lung, twice = (45, 20, 25), np.add(RIGHT, 2)
    axes = dict(
        zip(("coordX", "coordY", "coordZ"), np.transpose([lung, RIGHT, twice, LEFT]), strict=True)
    )
    given = table_file(tmp_path / "given.csv", seriesuid=["007"] * 3 + ["other"], **axes)
    result = api.detect(table, out=tmp_path / "out", candidates=given, **models)
    assert [(row["patient"], row["side"]) for row in result.findings] == [("007", "right")]
    marks = rows_of(result.folder / "marks.csv")
    assert [mark["seriesuid"] for mark in marks] == ["007"] * 3
    assert float(marks[-1]["coordX"]) == 45 and float(marks[-1]["probability"]) < 0.001
    index = (result.folder / "report.html").read_text("utf-8")
    assert "has none in this scan" in index
    (link,) = re.findall('href="(.*?)"', index)
    assert (result.folder / link).read_text("utf-8").count("<img") == 4


def test_the_radiomics_ensemble_scores_as_predict_does(models, tmp_path):
    ensemble = ROOT / "tests/stored/format2/radiomics"
    scan = saved(tmp_path / "turned.nii", sitk.DICOMOrient(chest(NODULES), "ARI"))
    chosen = models | {"classifier": api.load_model(ensemble)}
    result = api.detect(scan, out=tmp_path / "out", allow_synthetic=True, **chosen)
    rows = api.predict(ensemble, result.folder / "findings.csv", allow_synthetic=True)
    expected = [row["malignancy_score"] for row in result.findings]
    assert [row["score"] for row in rows] == pytest.approx(expected)


def test_what_cannot_serve_is_refused_before_anything_is_written(scan, models, tmp_path, capsys):
    command = ("detect", scan, "--out", tmp_path / "out", *options(models))
    elsewhere = table_file(tmp_path / "c.csv", patient=["other"], x=[1], y=[2], z=[3])
    for more, message in [
        (("--ranker", models["segmenter"]), "draws outlines"),
        (("--segmenter", models["ranker"]), "cannot outline"),
        (("--classifier", density_classifier(tmp_path / "a.onnx", kind="pictures")), "2D images"),
        (("--ranker", density_classifier(tmp_path / "b.onnx", synthetic=True)), "phantoms"),
        (("--ranker", tmp_path / "absent.onnx"), "does not exist"),
        (("--threshold", 2), "from 0 to 1"),
        (("--candidates", elsewhere), "none of the scans"),
    ]:
        assert message in refusal(capsys, *command, *more)
    belly = saved(tmp_path / "belly.nii", volume(tissue(0)))
    assert "no lungs" in refusal(capsys, "detect", belly, *command[2:])
    assert not (tmp_path / "out").exists()


def test_the_starters_search_in_several_processes_without_torch(scan, tmp_path):
    table = table_file(
        tmp_path / "scans.csv",
        patient=[*"aab"],
        image=[scan, shutil.copy(scan, tmp_path / "later.nii.gz"), scan],
    )
    script = "import sys, runpy; runpy.run_module('thoraxnet', run_name='__main__')"
    script += "; assert 'torch' not in sys.modules"
    arguments = ("detect", table, "--out", tmp_path / "out")
    subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True, cwd=ROOT)
    scans = [row["scan"] for row in rows_of(tmp_path / "out/findings.csv")]
    assert scans == [*np.repeat(["a chest", "a later", "b"], 2)]


def test_the_starters_find_a_real_scan_s_nodules(real_data, tmp_path):
    scans = real_data / "lidc/scans"
    rows = api.detect(scans / "images/LIDC-IDRI-0003.nii.gz", out=tmp_path).findings
    nodules = [n for n in rows_of(scans / "annotations.csv") if n["seriesuid"] == "LIDC-IDRI-0003"]
    assert len(nodules) == 3 <= len(rows) <= 8
    for nodule in nodules:
        centre = [float(nodule[f"coord{axis}"]) for axis in "XYZ"]
        (row,) = (row for row in rows if math.dist(place(row), centre) < 3)
        assert row["diameter_mm"] == pytest.approx(float(nodule["diameter_mm"]), rel=0.15)


def test_another_scan_never_replaces_the_findings(found, scan, models, tmp_path):
    out, other = shutil.copytree(found.folder, tmp_path / "out"), shutil.copy(scan, tmp_path)
    with pytest.raises(api.InputError, match="holds the findings of"):
        api.detect(other, out=out, **models)
    assert rows_of(out / "findings.csv") == rows_of(found.folder / "findings.csv")
