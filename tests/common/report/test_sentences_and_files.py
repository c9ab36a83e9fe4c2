import re
from dataclasses import replace

import pytest
import yaml

from tests.support import ROOT, predictions, rows_of, table_file
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.cautions import OPTIMISTIC, cautions
from thoraxnet.common.report.page import Page, Section, Table, write_page
from thoraxnet.common.report.radiomics import describe_extraction
from thoraxnet.common.tasks import SEGMENTATION

STORED = ROOT / "tests/stored/format2"


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("params", "Laplacian-of-Gaussian filtered images (σ = 3 and 5 mm)"),
        ("ultrasound", "wavelet-filtered images (Coiflet-1 wavelet, 1-level decomposition)"),
    ],
)
def test_the_shipped_radiomics_settings_are_given_in_words(file, words):
    params = yaml.safe_load((ROOT / f"data/radiomics/{file}.yaml").read_text())
    text = " ".join(describe_extraction(params))
    assert words in text
    assert not re.search(r"[a-z][A-Z]|_|\[|2D|the setting", text.replace("PyRadiomics", ""))


def test_no_radiomics_setting_is_left_out_of_the_methods():
    text = " ".join(describe_extraction({"setting": {"resegmentRange": [400, -1000], "odd": 2}}))
    assert "intensities from -1000 to 400 and the setting odd = 2" in text


def test_a_comparison_warns_of_a_run_on_its_validation_cases(tmp_path):
    runs = [RunFolder(STORED / "run"), RunFolder(tmp_path)]
    runs[1].write_about(replace(runs[0].about, kind="validate"))
    tables = [predictions([0, 1], [0, 1])] * 2
    assert OPTIMISTIC["validate"] in cautions(tables, runs)
    assert OPTIMISTIC["validate"] not in cautions(tables, [runs[0], None])


def test_tables_named_in_another_alphabet_each_get_a_file(tmp_path):
    tables = [Table(f"by_{name}", "A title.", ["by"], [[name]]) for name in ("性别", "吸烟")]
    write_page(tmp_path, Page("", "", [], [], [Section("", tables=tables)]))
    assert {rows_of(file)[0]["by"] for file in tmp_path.glob("tables/*")} == {"性别", "吸烟"}


def test_a_comparison_of_segmenters_shows_the_notes_of_its_study(tmp_path):
    run = RunFolder(STORED / "segmenter")
    tables = [SEGMENTATION.read(run / "predictions.csv", name) for name in "ab"]
    SEGMENTATION.compare(tables, run, tmp_path, "", lambda a, b: True, ["2 cases are left out."])
    assert "2 cases are left out." in (tmp_path / "report.html").read_text("utf-8")


def test_the_folds_masks_are_gathered_for_each_pane_of_a_frame(tmp_path):
    run, panes = RunFolder(tmp_path), {"mode": ["gray", "doppler"], "mask": ["1.png", "2.png"]}
    run.fold(0).path.mkdir()
    table_file(run.fold(0) / "cohort.csv", case="aa", image=["dual.png"] * 2, **panes)
    table_file(run / "predictions.csv", case="a", patient="a", dice=[1])
    SEGMENTATION.gather(run)
    assert [row["mask"] for row in rows_of(run / "cohort.csv")] == ["fold-0/1.png", "fold-0/2.png"]
