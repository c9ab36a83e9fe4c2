import numpy as np
import pytest
import torch

from tests.support import metrics_of, refusal, rows_of, table_file, thoraxnet
from thoraxnet.data.radiomics.companions import write_acquisition
from thoraxnet.data.radiomics.extractor import Extractor
from thoraxnet.data.radiomics.provenance import write_table_settings
from thoraxnet.data.radiomics.repeats import Repeats

CASES = [f"c{number:02}" for number in range(90)]
LABELS, NAMES = np.arange(90) % 2, ["steady", "fickle", "fickle_in_test"]
FIT = ("fit", "--config", "radiomics_ensemble", "--config", "radiomics_ensemble/best.yaml")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Three telling features. A second reader upsets one, and another only outside training."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("stable") / "f.csv"
    values = rng.normal(size=(90, 3)) + 2 * LABELS[:, None]
    second = values + rng.normal(size=(90, 3)) * (0.1, 3, 0.1)
    second[30:, 2] = rng.normal(0, 50, 60)
    own = {"patient": CASES, "case": CASES, "label": LABELS}
    own |= {"split": np.repeat(["train", "val", "test"], 30), "kernel": ["B30f"] * 89 + [""]}
    own |= {"slice_thickness": np.resize([1, 1, 2.5], 90)}
    table_file(path, **own, **dict(zip(NAMES, values.T, strict=True)))
    write_table_settings(path, Extractor("{}"), CASES[0], NAMES, values[0])
    makers = np.resize(["GE", "GE", "Philips", "Philips"], 90)
    write_acquisition(
        path, {c: ["0.7", "", "9", "LUNG", m] for c, m in zip(CASES, makers, strict=True)}
    )
    repeats = Repeats(CASES, ["mask", "mask_2"], NAMES, np.stack([values, second], axis=1))
    repeats.write(path.with_suffix(".masks.npz"))
    return path


@pytest.fixture(scope="module")
def run(table):
    out = table.parent / "run"
    thoraxnet(*FIT, "--data.features", table, "--model.min_icc", 0.75, "--out", out)
    return out


def test_only_the_training_cases_decide_which_features_are_stable(run):
    iccs = {row["feature"]: float(row["icc"]) for row in rows_of(run / "icc.csv")}
    assert iccs["fickle"] < 0.75 < min(iccs["steady"], iccs["fickle_in_test"])
    used = {
        row["Feature"].removesuffix(" *"): row for row in rows_of(run / "tables/importances.csv")
    }
    assert used.keys() == {"steady", "fickle_in_test"}
    assert float(used["steady"]["ICC"]) == pytest.approx(iccs["steady"], abs=1e-3)
    assert rows_of(run / "tables/stability.csv")[0]["Excellent: from 0.9"] == "2"
    assert "the masks of 2 readers" in (run / "report.html").read_text()


def test_the_acquisition_reaches_the_report_and_not_the_model(run):
    assert torch.load(run / "best.ckpt", weights_only=True)["card"]["inputs"]["names"] == NAMES
    rows = rows_of(run / "tables/acquisition.csv")[2:]
    assert {row["Characteristic"].strip(): row["All"] for row in rows} == {
        "Pixel spacing (mm)": "",
        "0.7": "90 (100%)",
        "Slice thickness (mm)": "",
        "1.0": "60 (67%)",
        "2.5": "30 (33%)",
        "Kernel": "",
        "B30f": "89 (99%)",
        "LUNG": "1 (1%)",
        "Manufacturer": "",
        "GE": "46 (51%)",
        "Philips": "44 (49%)",
    }
    subgroups = metrics_of(run)["subgroups"]
    assert subgroups.keys() == {"slice_thickness", "kernel", "manufacturer"}
    assert subgroups["slice_thickness"]["2.5"]["cases"]["value"] == 10


def test_clear_lists_only_what_the_run_answers(run, table, tmp_path, capsys):
    alone = tmp_path / "f.csv"
    alone.write_bytes(table.read_bytes())
    thoraxnet(*FIT, "--data.features", alone, "--model.min_icc", 0.75, "--out", tmp_path / "out")
    assert "No feature is dropped for its ICC" in capsys.readouterr().out
    assert "ICC" not in (tmp_path / "out/report.html").read_text()
    full, bare = (
        {r["Item"] for r in rows_of(f / "tables/clear.csv")} for f in (run, tmp_path / "out")
    )
    assert full - bare == {"21", "22", "23", "24", "25", "26", "28", "31", "46"}


def test_a_limit_that_no_feature_reaches(table, tmp_path, capsys):
    options = ("--data.features", table, "--model.min_icc", 0.9999, "--out", tmp_path)
    assert "no feature has an ICC of 0.9999" in refusal(capsys, *FIT, *options)
