"""What a journal asks of a report, on cross-validated nodes with three diagnoses."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from tests.support import QUICK, edited, metrics_of, rows_of, table_file, thoraxnet
from thoraxnet.common.report import page
from thoraxnet.common.report.references import PAPERS, WORKS
from thoraxnet.common.tasks.reporting import compare, report

RNG = np.random.default_rng(0)
PATIENTS = np.arange(180) // 2
DIAGNOSES = RNG.choice(["metastasis", "reactive", "sarcoidosis"], 180)
POSITIVE = DIAGNOSES == "metastasis"
SCORES = (0.3 * POSITIVE + 0.1 * (DIAGNOSES == "sarcoidosis") + 0.6 * RNG.random(180)).round(4)
NODES = {"case": range(180), "patient": PATIENTS, "label": np.char.title(DIAGNOSES)}


def nodes(path, score=SCORES, **columns):
    sizes = (10 + 4 * POSITIVE + np.random.default_rng(1).normal(0, 4, 180)).round(1)
    ratings = ["1|4|1|1", "3|4", "5"] * 60
    return table_file(path, **NODES, score=score, lesion_size=sizes, margin=ratings, **columns)


def text_of(svg):
    return [text.strip() for text in ElementTree.parse(svg).getroot().itertext()]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "PRINT_FORMATS", ("pdf", "png"))
        table = nodes(folder / "nodes.csv", fold=PATIENTS % 3)
        report(table, folder / "out", positive="metastasis")
    return folder / "out"


def test_each_figure_is_also_a_pdf_and_a_300_dpi_png(out):
    figures = [*out.glob("figures/*.svg")]
    assert {"flow", "roc", "calibration"} <= {svg.stem for svg in figures}
    for svg in figures:
        assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        inches = float(ElementTree.parse(svg).getroot().get("width").removesuffix("pt")) / 72
        with Image.open(svg.with_suffix(".png")) as png:
            assert png.info["dpi"] == pytest.approx((300, 300), abs=0.01)
            assert png.width == pytest.approx(300 * inches, abs=1)


def test_a_baseline_has_one_auc_in_the_text_the_legend_and_the_tables(out):
    (pair,), size = rows_of(out / "tables/pairs.csv"), rows_of(out / "tables/scorers.csv")[1]
    model, baseline = pair["AUC of A"], pair["AUC of B"]
    assert f"{metrics_of(out)['comparators']['lesion_size']['auc']['value']:.3f}" == baseline
    assert size["AUC"].startswith(baseline)
    assert f"Lesion size alone, AUC {baseline}" in text_of(out / "figures/roc.svg")
    assert f"({model} against {baseline};" in (out / "report.html").read_text("utf-8")
    assert pair["A − B (95% CI)"].startswith(f"{float(model) - float(baseline):.3f}")


def test_results_by_patient_stand_beside_those_by_node(out):
    ill, highest = POSITIVE.reshape(90, 2).any(axis=1), SCORES.reshape(90, 2).max(axis=1)
    found = metrics_of(out)["by_patient"]
    by_fold = [roc_auc_score(ill[fold::3], highest[fold::3]) for fold in range(3)]
    assert found["auc"]["value"] == pytest.approx(np.mean(by_fold))
    rows = {row["Metric"]: row for row in rows_of(out / "tables/metrics.csv")}
    assert rows["Sensitivity"]["Patients"] == f"{(highest[ill] >= 0.5).sum()} of {ill.sum()}"
    assert rows["Sensitivity"]["Cases"] == f"{(SCORES[POSITIVE] >= 0.5).sum()} of {POSITIVE.sum()}"


@pytest.mark.parametrize("other", ["reactive", "sarcoidosis"])
def test_each_other_diagnosis_is_a_subgroup(out, other):
    found, both = metrics_of(out)["subgroups"]["label_name"][other], POSITIVE | (other == DIAGNOSES)
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(POSITIVE[both], SCORES[both]))
    assert found["specificity"]["value"] == pytest.approx((SCORES[other == DIAGNOSES] < 0.5).mean())


def test_the_cohort_table_has_standardised_differences_and_no_lists_of_ratings(out):
    rows = {row["Characteristic"].strip(): row for row in rows_of(out / "tables/cohort.csv")}
    assert [*rows] == ["Patients", "Cases", "Lesion size", "Margin", "1", "4", "5"]
    assert float(rows["Lesion size"]["SMD"]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("unit", ["mm", "pixels"])
def test_the_tables_give_the_unit_of_size_and_name_no_scan(tmp_path, unit):
    scans = [f"private{n % 3}" for n in range(180)]
    detected = {"scan": scans, "series_uid": scans, "nodule_score": SCORES, "mean_hu": SCORES}
    table = nodes(tmp_path / "p.csv", size_unit=[unit] * 180, **detected)
    report(table, tmp_path / "out", positive="metastasis")
    tables = tmp_path / "out/tables"
    described = {row["Characteristic"] for row in rows_of(tables / "cohort.csv")}
    assert {f"Lesion size ({unit})", "Mean density (HU)"} <= described
    assert "Nodule score" not in described
    assert rows_of(tables / "subgroups.csv")[0]["By"] == f"Lesion size ({unit})"
    assert "private" not in (tmp_path / "out/report.html").read_text()


def test_a_comparison_has_one_p_value_in_its_main_text(tmp_path):
    noisy = (SCORES + RNG.random(180)) / 2
    tables = [
        nodes(tmp_path / f"{n}.csv", s, fold=PATIENTS % 3)
        for n, s in zip("ab", (SCORES, noisy), strict=True)
    ]
    found = compare(tables, tmp_path / "out", positive="metastasis")
    main, supplement = (tmp_path / "out/report.html").read_text("utf-8").split("<h2>Supplement")
    assert set(re.findall(r"<th>(p\b.*?)<", main)) == {"p"}
    assert {"p, corrected t-test", "p, Wilcoxon"} <= set(re.findall("<th>(.*?)<", supplement))
    for pair in (*found["pairs"], *found["baselines"]):
        assert pair["auc_b"] == found["scorers"][pair["b"]]["auc"]["value"]
    assert found["by_patient"]["pairs"][0]["cases"] == 90
    assert [*found["subgroups"]["b"]["label_name"]] == ["reactive", "sarcoidosis"]


def test_the_methods_cite_and_describe_only_what_the_run_did(run):
    html = (run / "report.html").read_text("utf-8")
    methods = html.split("<h2>Methods")[1].split("<h2>References")[0]
    assert not re.search(r"\b(clips?|CT|HU|folds?|albumentations|readers)\b|\[@", methods)
    assert "several frames" in methods
    works = re.findall("<li>(.*?)</li>", html.split("<h2>References")[1])
    assert works[int(re.search(r"published method \[(\d+)]", methods)[1]) - 1] == PAPERS["ebusnet"]
    assert (
        works[int(re.search(r"s method \[(\d+)] on the logit", methods)[1]) - 1] == WORKS["delong"]
    )


def test_one_diagnosis_against_several_from_check_to_test(phantoms, tmp_path, capsys):
    def diagnosed(rows):
        for row in rows:
            number = int(row["patient"][-2:])
            others = "reactive" if number % 4 < 2 else "sarcoidosis"
            row |= {"label": "metastasis" if row["label"] == "malignant" else others}
            row |= {"site": "other" if number < 3 else "ours"}
        return [row for row in rows if row["mode"] == "gray"]

    table, positive = (
        edited(phantoms, tmp_path / "c.csv", diagnosed),
        ("--data.positive", "metastasis"),
    )
    thoraxnet("check", table, *positive)
    assert "Negative: reactive or sarcoidosis" in capsys.readouterr().out
    data = ("--data.cohort", table, "--data.filter", "site=ours")
    thoraxnet("fit", *QUICK, "--trainer.max_epochs", 1, *data, *positive, "--out", tmp_path / "a")
    thoraxnet("test", "--ckpt_path", tmp_path / "a", *data, "--out", tmp_path / "b")
    given = {row["case"]: row["label"] for row in rows_of(table)}
    for row in rows_of(tmp_path / "b/predictions.csv"):
        assert row["label_name"] == given[row["case"]]
        assert row["label"] == str(int(given[row["case"]] == "metastasis"))
    assert metrics_of(tmp_path / "b")["subgroups"] == metrics_of(tmp_path / "a")["subgroups"]
    flow, left_out = text_of(tmp_path / "a/figures/flow.svg"), rows_of(tmp_path / "a/excluded.csv")
    assert "36 patients, 39 cases" in flow
    assert f"Excluded: 3 patients, {len(left_out)} cases" in flow
    assert f"33 patients, {39 - len(left_out)} cases" in flow
