import numpy as np
import pytest
from PIL import Image

from tests.ct import ball, saved, tissue, volume
from tests.screens import dicom_file
from tests.support import refusal, rows_of, save, speckle, table_file, thoraxnet
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.feature_rows import read_feature_rows
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.radiomics import extraction
from thoraxnet.data.radiomics.extractor import PAPER, read_extractor
from thoraxnet.data.radiomics.flat_images import read_as_slice
from thoraxnet.data.radiomics.provenance import read_table_settings


def cohort_of(folder, image, **masks):
    saved(folder / "image.nrrd", image)
    files = [saved(folder / f"{name}.nrrd", mask).name for name, mask in masks.items()]
    images = ["image.nrrd"] * len(masks)
    return table_file(folder / "c.csv", patient=masks, case=masks, image=images, mask=files)


def test_bad_masks_are_named_and_the_others_finish(tmp_path, capsys):
    dot = np.zeros_like(ball())
    dot[3, 9, 9] = 1
    good = {"clean": volume(ball()), "bright": volume(ball() * 255)}
    good["nudged"] = volume(ball(), origin=(-31.001, 12.501, -99.999))
    bad = {"dot": volume(dot), "empty": volume(dot * 0), "other": volume(ball(), origin=(0, 0, 0))}
    table = cohort_of(tmp_path, volume(tissue(0)), **good, **bad)
    message = refusal(capsys, "features", table, "--out", tmp_path / "f.csv")
    for line, why in zip(message.splitlines(), ("one voxel", "empty", "another scan"), strict=True):
        assert why in line
    rows = rows_of(tmp_path / "f.csv")
    assert [row.pop("case") for row in rows] == [*good]
    assert len(rows[0]) == 1051
    assert rows[0] == rows[1] == rows[2]


def test_only_an_unchanged_feature_table_is_replaced(tmp_path, capsys):
    table, out = cohort_of(tmp_path, volume(tissue(0)), a=volume(ball())), tmp_path / "f.csv"
    assert "is an input" in refusal(capsys, "features", table, "--out", table)
    table_file(out, case=["a"], age=[60])
    assert "never written over" in refusal(capsys, "features", table, "--out", out)
    table_file(out, case=["a"], original_shape_Flatness=[1])  # from before there were manifests
    thoraxnet("features", table, "--out", out)
    assert read_table_settings(out) == read_extractor(None, "builtin")
    out.write_text(out.read_text().replace("case", "Case"))
    assert "was changed" in refusal(capsys, "features", table, "--out", out)


def test_the_cache_serves_until_a_file_changes(tmp_path, monkeypatch):
    table = cohort_of(tmp_path, volume(tissue(0)), a=volume(ball()))
    command = ("features", table, "--diagnostics", "--out", tmp_path / "f.csv")
    thoraxnet(*command)
    (first,) = rows_of(tmp_path / "f.csv")
    assert len(first) == 1 + 1064
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "read_images", None)
        thoraxnet(*command)
    saved(tmp_path / "image.nrrd", volume(tissue(0) + np.int16(100)))
    thoraxnet(*command)
    name = "diagnostics_Image-original_Mean"
    assert float(rows_of(tmp_path / "f.csv")[0][name]) == pytest.approx(float(first[name]) + 100)


def test_one_grey_level_is_refused(tmp_path, capsys):
    table = cohort_of(tmp_path, volume((tissue(0) + 1000) / 2000), a=volume(ball()))
    assert "Hounsfield" in refusal(capsys, "features", table, "--out", tmp_path / "f.csv")


def test_pyradiomics_takes_the_other_parameter_files(tmp_path, capsys):
    (tmp_path / "p.yaml").write_text(
        "setting: {distances: [2]}\nimageType: {Square: {}}\nfeatureClass: {firstorder: [Mean]}"
    )
    table = cohort_of(tmp_path, volume(tissue(0)), a=volume(ball()))
    command = ("features", table, "--params", tmp_path / "p.yaml", "--out", tmp_path / "f.csv")
    assert "--engine pyradiomics" in refusal(capsys, *command)
    pytest.importorskip("radiomics")
    thoraxnet(*command, "--engine", "pyradiomics")
    squares = tissue(0).astype(float) ** 2 / np.abs(tissue(0)).max()
    found = rows_of(tmp_path / "f.csv")[0]["square_firstorder_Mean"]
    assert float(found) == pytest.approx(squares[ball() > 0].mean())


def test_images_get_2d_features_however_they_are_saved(tmp_path, capsys):
    grey, inside = (tissue(0)[3] // 8 + 140).astype(np.uint8), ball()[3] * 255
    Image.fromarray(inside).save(tmp_path / "mask.png")
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey).convert("RGB").save(tmp_path / "colour.bmp")
    Image.fromarray(grey.astype(np.uint16)).save(tmp_path / "deep.png")
    images = ["grey.png", "colour.bmp", "deep.png", "grey.png"]
    table = table_file(
        tmp_path / "c.csv",
        patient="abcd",
        image=images,
        mask=["mask.png"] * 4,
        pixel_mm=["", "", "", "0.5"],
    )
    command = ("features", table, "--out", tmp_path / "f.csv")
    thoraxnet(*command)
    plain, colour, deep, sized = ({**row, "case": ""} for row in rows_of(tmp_path / "f.csv"))
    mean = grey[inside > 0].mean()
    assert plain == colour == deep
    assert float(plain["original_firstorder_Mean"]) == pytest.approx(mean)
    assert [*map(float, [*sized.values()][1:])] == pytest.approx(
        [*map(float, [*plain.values()][1:])]
    )

    recorded = rows_of(tmp_path / "f.acquisition.csv")
    assert [row["pixel_spacing"] for row in recorded] == ["", "", "", "0.5"]

    Image.fromarray(grey.astype(np.uint16) + 1000).save(tmp_path / "deep.png")
    assert "for 2D images from 0 to 255" in refusal(capsys, *command)
    own = "setting: {force2D: true}\nfeatureClass: {shape2D: , firstorder: [Mean]}"
    (tmp_path / "p.yaml").write_text(own)
    thoraxnet(*command, "--params", tmp_path / "p.yaml")
    deep = rows_of(tmp_path / "f.csv")[2]
    assert float(deep["original_firstorder_Mean"]) == pytest.approx(mean + 1000)
    areas = [float(row["original_shape2D_PixelSurface"]) for row in rows_of(tmp_path / "f.csv")]
    assert areas == [*np.count_nonzero(inside) * np.array([1, 1, 1, 0.25])]
    assert "for CT volumes" in refusal(capsys, *command, "--params", PAPER)


def test_every_lidc_nodule_gets_every_feature(real_data, tmp_path):
    thoraxnet("features", real_data / "lidc/nodules3d/cohort.csv", "--out", tmp_path / "f.csv")
    values = np.loadtxt(tmp_path / "f.csv", delimiter=",", skiprows=1, usecols=range(1, 1052))
    assert values.shape == (1381, 1051)
    assert np.isfinite(values).all()


def test_training_finds_a_copied_scan_under_another_mask(tmp_path):
    (tmp_path / "p.yaml").write_text("featureClass: {firstorder: }")
    images = [saved(tmp_path / f"{n}.nrrd", volume(tissue(n // 2))) for n in range(3)]
    masks = [saved(tmp_path / f"m{n}.nrrd", volume(ball(radii=(2, 4, 4 + n)))) for n in range(3)]
    table = table_file(tmp_path / "c.csv", patient="abc", image=images, mask=masks, label="000")
    settings = FeatureSettings(cohort=str(table), params=str(tmp_path / "p.yaml"))
    for _ in ("measured", "cached"):
        inputs = read_feature_rows(read_cohort(table), settings, None)
        grouped, _ = with_copies_grouped(inputs, settings, by_label=True)
        assert grouped.cohort.copy_groups == {"a": "a", "b": "a"}


def test_the_pixel_size_is_read_as_it_is_for_sizes(tmp_path):
    images = [dicom_file(tmp_path / "a.dcm", speckle(0), PixelSpacing=[0.4, 0.2])]
    images += [save(tmp_path / f"{n}.png", speckle(0)) for n in range(2)]
    table = table_file(tmp_path / "c.csv", patient="abc", image=images, pixel_mm=[1, "NA", 0.5])
    rows = sorted(read_cohort(table).rows, key=lambda row: row.patient)
    assert [read_as_slice(row).GetSpacing()[1] for row in rows] == pytest.approx([0.2, 1, 0.5])
