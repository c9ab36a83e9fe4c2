"""Masks with several segments, and point lists, through the command line."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

from tests.ct import saved, volume
from tests.support import ROOT, edited, refusal, rows_of, scores_of, table_file, thoraxnet
from thoraxnet.data.cohort.reading import read_cohort


def with_a_second_label(mask, path):
    """The mask as label 2, with a block in its corner as label 1."""
    stored = sitk.ReadImage(mask)
    labels = 2 * (sitk.GetArrayFromImage(stored) > 0).astype(np.uint8)
    labels[:3, :4, :4] = 1
    return saved(path, volume(labels, stored.GetSpacing(), stored.GetOrigin()))


def predicted(model, out, *source):
    thoraxnet("predict", *source, "--ckpt_path", model, "--out", out)
    return scores_of(out)


def test_predict_scores_each_segment_and_test_asks_for_one(ct_phantoms, tmp_path, capsys):
    model, row = ROOT / "tests/stored/format2/radiomics/best.ckpt", read_cohort(ct_phantoms).rows[0]
    masks = [row.mask, with_a_second_label(row.mask, tmp_path / "m.nrrd")]
    columns = {"patient": "pp", "case": "ab", "image": [row.image] * 2, "mask": masks}
    table = table_file(tmp_path / "c.csv", **columns, label="01", synthetic=["true"] * 2)
    scores = predicted(model, tmp_path / "out", table)
    assert [*scores] == ["a", "b 1", "b 2"]
    assert scores["a"] == scores["b 2"] != scores["b 1"]
    message = refusal(capsys, "test", "--ckpt_path", model, "--data.cohort", table)
    assert "2 segments: 1, 2" in message


def test_a_parameter_files_label_serves_features_sizes_and_predict(ct_phantoms, tmp_path):
    def relabelled(rows):
        paths = (tmp_path / f"{number}.nrrd" for number in range(len(rows)))
        return [row | {"mask": with_a_second_label(row["mask"], next(paths))} for row in rows]

    params = tmp_path / "p.yaml"
    params.write_text(
        "setting: {label: 2}\nimageType: {Original: {}}\nfeatureClass: {shape: [VoxelVolume]}"
    )
    table, run = edited(ct_phantoms, tmp_path / "c.csv", relabelled), tmp_path / "run"
    fit = ("fit", "--config", "radiomics_ensemble", "--data.params", params)
    thoraxnet(*fit, "--data.cohort", table, "--out", run)
    masks = {row.case: sitk.ReadImage(row.mask) for row in read_cohort(table).rows}
    for row in rows_of(run / "predictions.csv"):
        mask = masks[row["case"]]
        cubic_mm = (sitk.GetArrayViewFromImage(mask) == 2).sum() * np.prod(mask.GetSpacing())
        assert np.pi * float(row["lesion_size"]) ** 3 / 6 == pytest.approx(cubic_mm, rel=1e-3)
    assert predicted(run, tmp_path / "out", table).keys() == masks.keys()


def test_predict_scores_each_marked_point(ct_phantoms, tmp_path):
    small = ("--data.image_size", 16, "--data.field_of_view", 16, "--trainer.max_epochs", 1)
    run, image = tmp_path / "run", read_cohort(ct_phantoms).rows[0].image
    thoraxnet("fit", "--config", "e2e_cnn", "--data.cohort", ct_phantoms, *small, "--out", run)
    scan = sitk.ReadImage(image)
    middle = scan.TransformIndexToPhysicalPoint([side // 2 for side in scan.GetSize()])
    x, y, z = np.transpose([middle, np.add(middle, 3)])
    points = [{"label": name, "position": [-x[n], -y[n], z[n]]} for n, name in enumerate("ab")]
    marks = tmp_path / "p.mrk.json"
    marks.write_text(
        json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": points}]})
    )
    table = table_file(
        tmp_path / "c.csv", patient="pp", image=[image] * 2, x=x, y=y, z=z, case="ab"
    )
    real = ("--allow_synthetic", "true")
    expected = predicted(run, tmp_path / "table", table, *real)
    found = predicted(run, tmp_path / "points", image, "--data.mask", marks, *real)
    assert found == {f"{image.name} {name}": score for name, score in expected.items()}
    assert expected["a"] != expected["b"]
