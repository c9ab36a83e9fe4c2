"""`outline` with the starter model, and a segmenter that trains on CT."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import thoraxnet as api
from tests.ct import saved, volume
from tests.support import ROOT, refusal, rows_of, save, speckle, table_file, thoraxnet
from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.inference.outlines import outline_positions
from thoraxnet.common.inference.positions import score_positions
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.loading.augment import augmented
from thoraxnet.common.loading.batch import Batch
from thoraxnet.data.masks.volume_masks import read_outline
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.volumes.measurements import measure

BALLS = {(-15.0, 2.0, 1.0): 6, (12.0, -3.0, -2.0): 18}
"""The diameter at each world position."""


def lung_with(balls, spacing=(0.7, 0.7, 1.25), width=72):
    axes = [np.arange(-width / 2, width / 2, step) for step in spacing]
    z, y, x = np.ix_(*axes[::-1])
    inside = sum(
        (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 < d * d / 4 for (a, b, c), d in balls.items()
    )
    noise = np.random.default_rng(0).normal(0, 20, inside.shape)
    voxels = ndimage.gaussian_filter(-850.0 + 890 * inside, 0.6) + noise
    return volume(voxels.astype(np.int16), spacing, (-width / 2,) * 3)


def test_positions_become_masks_that_features_reads_and_no_torch_is_imported(tmp_path):
    saved(tmp_path / "scan.nii.gz", sitk.DICOMOrient(lung_with(BALLS), "SRA"))
    places = dict(zip("xyz", np.transpose([*BALLS]), strict=True))
    table = table_file(tmp_path / "t.csv", patient="aa", image=["scan.nii.gz"] * 2, **places)
    code = (
        "import sys; from thoraxnet.common.commands.main import main; main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "outline", table, "--out", tmp_path / "out"]
    subprocess.run(command, check=True, cwd=ROOT)

    rows = sorted(rows_of(tmp_path / "out/cohort.csv"), key=lambda row: float(row["x"]))
    assert [float(row["diameter_mm"]) for row in rows] == pytest.approx([6, 18], abs=1.5)
    (params := tmp_path / "p.yaml").write_text("featureClass:\n  shape: [VoxelVolume]\n")
    features = api.extract_features(tmp_path / "out/cohort.csv", params=params)
    volumes = [float(row["volume_mm3"]) for row in rows]
    assert sorted(features.values[:, 0]) == pytest.approx(volumes, abs=0.1)


def test_each_point_from_slicer_becomes_a_lesion_with_its_own_mask(tmp_path):
    scan = lung_with(BALLS)
    points = [{"label": f"F{d}", "position": [-x, -y, z]} for (x, y, z), d in BALLS.items()]
    markup = {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}
    (tmp_path / "F.mrk.json").write_text(json.dumps({"markups": [markup]}))
    saved(tmp_path / "scan.nrrd", scan)
    table = table_file(tmp_path / "t.csv", patient="a", image=["scan.nrrd"], mask=["F.mrk.json"])
    rows = api.outline(table, out=tmp_path / "out")
    assert sorted(row["diameter_mm"] for row in rows) == pytest.approx([6, 18], abs=1.5)
    for row in api.read_cohort(tmp_path / "out/cohort.csv").rows:
        found = measure(scan, read_outline(row.mask, scan, row.segment))
        assert found.diameter_mm == pytest.approx(BALLS[row.position()], abs=1.5)


def test_the_starters_hold_a_mass_and_rank_it_above_a_small_nodule():
    outliner, malignancy = (api.load_model(starter_path(n)) for n in ("outliner", "malignancy"))
    scores, world = [], np.array([[1.0, 0, 0]])
    for diameter, spacing, width in ((4, (0.6,) * 3, 40), (90, (1.5, 1.5, 5), 200)):
        scan = lung_with({(0, 0, 0): diameter}, spacing, width)
        outlines = outline_positions(outliner.predictor, scan, world)
        assert measure(scan, *outlines).diameter_mm == pytest.approx(diameter, rel=0.08, abs=1.2)
        scores += [*score_positions(malignancy.predictor, scan, world, outlines)]
    assert scores[1] > 2 * scores[0]


def test_what_cannot_be_outlined_is_refused(tmp_path, capsys):
    save(tmp_path / "a.png", speckle(0))
    table = table_file(tmp_path / "t.csv", patient="a", image=["a.png"])
    out = ("--out", tmp_path / "out")
    assert "starter model outlines only CT" in refusal(capsys, "outline", table, *out)
    classifier = ("--ckpt_path", starter_path("malignancy"))
    assert "give a segmenter" in refusal(capsys, "outline", table, *classifier, *out)
    saved(tmp_path / "a.nii", lung_with(BALLS))
    table = table_file(tmp_path / "t.csv", patient="a", image=["a.nii"], x="0", y="0", z=[45])
    assert "outside its scan" in refusal(capsys, "outline", table, *out)


def test_a_segmenter_learns_from_ct_and_is_tested_in_3d(tmp_path):
    table, run = write_ct_phantoms(tmp_path / "ct", 12), tmp_path / "run"
    thoraxnet(
        *("fit", "--config", "ebusnet/outliner.yaml", "--data.cohort", table, "--out", run),
        *("--model.width", 4, "--model.lr", 0.03, "--data.image_size", 16, "--data.batch_size", 4),
        *(
            "--trainer.max_epochs",
            20,
            "--trainer.check_val_every_n_epoch",
            5,
            "--trainer.accelerator",
            "cpu",
            "--data.val_fraction",
            0.15,
        ),
    )
    truths = {row["case"]: table.parent / row["mask"] for row in rows_of(table)}
    dice = {row["case"]: float(row["dice"]) for row in rows_of(run / "predictions.csv")}
    for row in rows_of(run / "cohort.csv"):
        truth = sitk.ReadImage(truths[row["case"]])
        overlap = sitk.LabelOverlapMeasuresImageFilter()
        ours = sitk.Resample(sitk.ReadImage(run / row["mask"]), truth, interpolator=1)
        overlap.Execute(truth, ours)
        assert dice[row["case"]] == pytest.approx(overlap.GetDiceCoefficient())
    assert max(dice.values()) > 0.7


def test_smear_blurs_along_columns_only_and_noise_stays_within_its_amount():
    torch.manual_seed(0)
    pixels = torch.zeros(32, 1, 20, 20)
    pixels[..., 10, 10] = 200
    batch = Batch({"image": pixels}, {}, *[torch.zeros(32)] * 4)
    smeared = augmented(batch, Augment(smear=0.1)).images["image"]
    assert smeared[:, 0, :, 10].sum(dim=1).tolist() == pytest.approx([200] * 32, rel=1e-3)
    assert smeared.sum() == pytest.approx(32 * 200, rel=1e-3)
    assert 8 < (smeared[..., 10, 10] < 199).sum() < 24
    pixels += 50
    spread = (augmented(batch, Augment(noise=0.02)).images["image"] - pixels).std(dim=(2, 3))
    assert 4 < spread.max() < 6
