import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from tests.support import metrics_of, refusal, rows_of, table_file, thoraxnet

RNG = np.random.default_rng(0)
CASES = [f"c{number}" for number in range(60)]
LABELS = np.arange(60) % 2
SCORES = (0.3 * LABELS + 0.7 * RNG.random(60)).round(4)


@pytest.fixture
def table(tmp_path):
    def table(name="model.csv", **columns):
        return table_file(
            tmp_path / name, **{"case": CASES, "label": LABELS, "score": SCORES} | columns
        )

    return table


def compared(out, *arguments):
    thoraxnet("compare", *arguments, "--out", out)
    return json.loads((out / "comparison.json").read_text())


def test_report_and_compare_match_proc(real_data, tmp_path):
    for expected in rows_of(real_data / "delong/expected.csv"):
        a, b = (
            real_data
            / f"delong/{expected.pop('set') if side == 'b' else expected['set']}_{side}.csv"
            for side in "ab"
        )
        thoraxnet("report", a, "--out", tmp_path)
        wald, (pair,) = metrics_of(tmp_path)["auc_wald"], compared(tmp_path / "c", a, b)["pairs"]
        found = {"auc_a": wald["value"], "ci_low_a": wald["low"], "ci_high_a": wald["high"]}
        found |= {"auc_b": pair["auc_b"], "delong_z": pair["z"], "delong_p": pair["p"]}
        assert found == pytest.approx({name: float(expected[name]) for name in found}, abs=1e-9)


def test_the_radiologists_grades(real_data, tmp_path):
    rows = rows_of(real_data / "breast_usg/cohort.csv")
    columns = {"case": "patient", "label": "label", "score": "birads"}
    path = table_file(tmp_path / "t.csv", **{k: [r[v] for r in rows] for k, v in columns.items()})
    thoraxnet("report", path, "--grades", "2,3,4a,4b,4c,5", "--out", tmp_path)
    assert round(metrics_of(tmp_path)["auc"]["value"], 3) == 0.930


def test_a_runs_report_is_whole_and_names_no_patient(run):
    page = (run / "report.html").read_text()
    figure = metrics_of(run)["auc"]
    assert f"AUC of {figure['value']:.3f}" in re.search('class="result">(.*?)<', page)[1]
    assert "Synthetic phantoms" in page
    assert "phantom0-" not in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="(.*?)"', page))
    saved = re.findall('data-file="(.*?)"', page)
    wanted = "roc precision_recall confusion calibration decision_curve train_loss features"
    assert {f"figures/{name}.svg" for name in wanted.split()} <= set(saved)
    assert {"tables/cohort.csv", "tables/tripod_ai.csv", "tables/pairs.csv"} <= set(saved)
    assert all((run / name).is_file() for name in saved)


def test_size_alone_is_scored_on_the_same_cases(run):
    rows = rows_of(run / "predictions.csv")
    expected = roc_auc_score(*([float(r[name]) for r in rows] for name in ("label", "lesion_size")))
    assert metrics_of(run)["comparators"]["lesion_size"]["auc"]["value"] == pytest.approx(expected)
    assert metrics_of(run)["pairs"][0]["b"] == "lesion_size"


def test_a_run_folder_reports_alike_later(run, tmp_path, capsys):
    thoraxnet("report", run, "--out", tmp_path)
    assert (tmp_path / "report.html").read_text() == (run / "report.html").read_text()
    assert "never written over" in refusal(capsys, "report", run, "--out", run)


def test_decimal_commas_and_label_words(table, tmp_path):
    thoraxnet("report", table(), "--out", tmp_path / "a")
    lines = [
        f"{c};{['Benign', 'MALIGNANT'][y]};{s}".replace(".", ",")
        for c, y, s in zip(CASES, LABELS, SCORES, strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["Results", "Case;Label;Score", *lines[::-1]]))
    thoraxnet("report", tmp_path / "t.csv", "--out", tmp_path / "b")
    assert metrics_of(tmp_path / "b")["auc"] == pytest.approx(metrics_of(tmp_path / "a")["auc"])


def test_subgroups_and_covariates(table, tmp_path):
    age = 40 + np.arange(60) % 30 + 20 * LABELS
    path = table(age=age, sex=["F", "f", "M", ""] * 15)
    thoraxnet(
        "report", path, "--subgroups", "Sex,age:65", "--covariates", "age,sex", "--out", tmp_path
    )
    found = metrics_of(tmp_path)
    assert {name: own["cases"]["value"] for name, own in found["subgroups"]["sex"].items()} == {
        "F": 30,
        "M": 15,
        "missing": 15,
    }
    older = found["subgroups"]["age"]["65 or more"]["auc"]["value"]
    assert older == pytest.approx(roc_auc_score(LABELS[age >= 65], SCORES[age >= 65]))
    assert found["subgroups"]["sex"]["M"]["auc"]["undefined"] == "only one class"
    assert found["comparators"]["clinical_score"]["auc"]["value"] > 0.85


def test_users_text_stays_text(table, tmp_path):
    hostile = ["<script>alert(1)</script>", "=1+1", "$\\frac$\x01"]
    path = table(site=hostile * 20, **{"<b>$x_$": SCORES})
    thoraxnet("report", path, "--subgroups", "site", "--readers", "<b>$x_$", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "'=1+1" in [row["Subgroup"] for row in rows_of(tmp_path / "tables/subgroups.csv")]
    assert "<b>$x_$" in "".join(
        ElementTree.parse(tmp_path / "figures/roc.svg").getroot().itertext()
    )


def test_grades_get_no_calibration(table, tmp_path):
    thoraxnet("report", table(), "--out", tmp_path)
    grades = np.array(["3", "4A", "4b"])[(SCORES * 3).astype(int)]
    thoraxnet(
        "report", table(score=grades), "--grades", "3,4a,4b", "--threshold", "4b", "--out", tmp_path
    )
    found = metrics_of(tmp_path)
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(LABELS, (SCORES * 3).astype(int)))
    assert found["sensitivity"]["value"] == pytest.approx((grades == "4b")[LABELS == 1].mean())
    assert found["brier"]["value"] is None
    assert not list(tmp_path.glob("figures/[cd][ae]*"))


def test_readers_against_a_model(table, tmp_path):
    noise = np.random.default_rng(1).normal(0, 0.25, (4, 60))
    marks = np.array([1, 2, 4, 5])[((SCORES + noise) * 4).astype(int).clip(0, 3)]
    readers = table(
        "readers.csv",
        case=CASES * 4,
        label=np.tile(LABELS, 4),
        score=marks.ravel(),
        reader=np.repeat(["a", "b", "a", "b"], 60),
        group=np.repeat(["expert", "trainee"], 120),
    )
    found = compared(tmp_path, table(), readers)
    experts = np.mean([roc_auc_score(LABELS, own) for own in marks[:2]])
    assert found["scorers"]["expert (group)"]["auc"]["value"] == pytest.approx(experts)
    assert found["group_kappa"]["expert (group)"] == pytest.approx(
        cohen_kappa_score(*marks[:2] > 3)
    )
    against_model = {pair["b"]: pair for pair in found["pairs"] if pair["a"] == "model"}
    assert len(against_model) == 6
    gap = roc_auc_score(LABELS, SCORES) - experts
    assert against_model["expert (group)"]["auc_difference"] == pytest.approx(gap)
    thoraxnet("report", readers, "--out", tmp_path / "alone")
    assert metrics_of(tmp_path / "alone")["cases"]["value"] == 60


def test_compare_pairs_rows_by_case(table, tmp_path):
    other = RNG.random(60)
    (pair,) = compared(tmp_path, table(), table("b.csv", score=other))["pairs"]
    turned = table("b.csv", case=CASES[::-1], label=LABELS[::-1], score=other[::-1])
    assert compared(tmp_path, table(), turned)["pairs"] == [pytest.approx(pair)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"case": ["new", *CASES[1:]]}, "only 'model' has 'c0'; only 'b' has 'new'"),
        ({"label": [1, *LABELS[1:]]}, "different labels to 'c0'"),
        ({"case": ["c2", *CASES[1:]]}, "row 4: case 'c2' comes twice"),
        ({"score": ["", *SCORES[1:]]}, "row 2: 'score' is empty"),
        ({"score": [*SCORES[1:], "nan"]}, "row 61: score 'nan' is not a number"),
    ],
)
def test_compare_refuses(table, tmp_path, capsys, columns, message):
    assert message in refusal(
        capsys, "compare", table(), table("b.csv", **columns), "--out", tmp_path
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            {"age": [">89", *range(59)]},
            ("--covariates", "age"),
            "'age' must hold numbers or empty cells, but has '>89'",
        ),
        ({"lesion_size": ["23 mm", *range(59)]}, (), "'23 mm'"),
        ({"Patient ID": CASES}, (), "rename the column 'patient id'"),
        ({}, ("--threshold", "four"), "a number, or one of --grades"),
    ],
)
def test_report_refuses(table, tmp_path, capsys, columns, options, message):
    assert message in refusal(capsys, "report", table(**columns), *options, "--out", tmp_path)


def test_a_reader_coded_1_and_2_gets_no_guessed_threshold(table, tmp_path):
    thoraxnet("report", table(score=1 + (SCORES > 0.5)), "--out", tmp_path)
    assert metrics_of(tmp_path)["sensitivity"]["value"] is None


def test_a_reader_who_skipped_a_case_is_compared_on_the_others(table, tmp_path):
    columns = {
        "case": CASES * 2,
        "label": np.tile(LABELS, 2),
        "score": np.tile(SCORES, 2),
        "reader": "A" * 60 + "B" * 60,
    }
    readers = table("readers.csv", **{name: values[:-1] for name, values in columns.items()})
    pairs = {pair["b"]: pair for pair in compared(tmp_path, table(), readers)["pairs"]}
    assert (pairs["B"]["cases"], pairs["B"]["auc_difference"], pairs["B"]["kappa"]) == (59, 0, 1)
