import shutil

import pytest

from tests.support import metrics_of, refusal, table_file, thoraxnet
from thoraxnet.common.tasks.reporting import compare, report
from thoraxnet.data.errors import InputError

SCORES = [0.1, 0.2, 0.3, 0.6, 0.4, 0.7, 0.8, 0.9]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    columns = {"case": range(8), "label": [0] * 4 + [1] * 4, "score": SCORES}
    path = tmp_path_factory.mktemp("table") / "model.csv"
    return table_file(path, **columns, **{"site, ward": "abababab"})


@pytest.fixture(scope="module")
def reported(table):
    return report(str(table), table.parent / "report", subgroups=["site, ward"], threshold=0.35)


@pytest.fixture
def out(table, reported, tmp_path):
    return shutil.copytree(table.parent / "report", tmp_path / "out")


def test_report_returns_what_it_wrote(reported, out):
    assert reported == metrics_of(out)
    assert (reported["auc"]["value"], reported["sensitivity"]["value"]) == (15 / 16, 1)
    assert [*reported["subgroups"]] == ["site, ward"]


def test_compare_needs_tables(tmp_path):
    with pytest.raises(InputError, match="got none"):
        compare([], tmp_path)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_comparison_leaves_nothing_of_a_report_but_edits(table, out, capsys, has_manifest):
    if not has_manifest:
        (out / ".thoraxnet-report.json").unlink()
    edited = [out / "figures/confusion.svg", out / "tables/subgroups.csv"]
    for path in edited:
        path.write_text(path.read_text() + "mine\n")
    assert compare([table, table], out)["pairs"][0]["auc_difference"] == 0
    assert capsys.readouterr().out == ""
    page = (out / "report.html").read_text()
    unlinked = [p for p in out.glob("*/*") if p.relative_to(out).as_posix() not in page]
    assert sorted(unlinked) == edited
    assert not (out / "metrics.json").exists()


def test_the_users_files_are_never_written_over(table, out, capsys):
    (out / ".thoraxnet-report.json").unlink()
    (out / "comparison.json").write_text('{"pairs": "mine"}')
    page = (out / "report.html").read_text()
    assert "comparison.json exists" in refusal(capsys, "compare", table, table, "--out", out)
    assert (out / "report.html").read_text() == page
    given = shutil.copy(table, out / "report.html")
    assert "is an input" in refusal(capsys, "report", given, "--out", out)


def test_prepare_phantom_replaces_only_its_own_cohort(tmp_path, capsys):
    command = ("prepare", "phantom", "--out", tmp_path, "--frames", 1, "--patients")
    for patients in (4, 2):
        thoraxnet(*command, patients)
        assert len([*(tmp_path / "masks").iterdir()]) == patients
    (tmp_path / "cohort.csv").write_text("mine")
    assert "was changed" in refusal(capsys, *command, 4)
