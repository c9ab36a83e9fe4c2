"""Every page opens in a real browser with no error, no request and no sideways scrolling."""

import os

import pytest

import thoraxnet as api
from tests.browser import CHROMIUM, chromium
from tests.chest import chest
from tests.ct import saved
from tests.ct_models import density_classifier, density_segmenter
from tests.support import edited, thoraxnet

pytestmark = pytest.mark.skipif(not CHROMIUM or os.name == "nt", reason="it needs Chromium and sh")
PHONE = 360


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def report(run):
    return run / "report.html"


@pytest.fixture
def explanations(run, phantoms, tmp_path):
    table = edited(phantoms, tmp_path / "new.csv", lambda rows: rows[:12])
    options = ("--data.cohort", table, "--explain", "true", "--out", tmp_path / "out")
    thoraxnet("predict", "--ckpt_path", run, *options)
    return tmp_path / "out/explanations.html"


@pytest.fixture
def preview(phantoms, tmp_path):
    options = ("--data.cohort", phantoms, "--data.image_size", 32, "--out", tmp_path / "out")
    thoraxnet("preview", "--config", "ebusnet", *options)
    return tmp_path / "out/preview.html"


@pytest.fixture
def findings(tmp_path):
    scan = saved(tmp_path / "chest.nii.gz", chest([(-45, 15, 10, 18, 30)]))
    classifier = density_classifier(tmp_path / "classifier.onnx")
    models = {"ranker": classifier, "segmenter": density_segmenter(tmp_path / "segmenter.onnx")}
    api.detect(scan, out=tmp_path / "out", classifier=classifier, **models)
    return tmp_path / "out/report.html"


@pytest.mark.parametrize("name", ["report", "preview", "explanations", "findings"])
def test_a_page_has_no_fault(browser, request, name):
    page = request.getfixturevalue(name)
    assert "<img" in page.read_text("utf-8")
    assert browser.faults_of(page, PHONE) == []


def test_the_browser_notices_each_kind_of_fault(browser, tmp_path):
    page = tmp_path / "bad.html"
    page.write_text('<img src="gone.png" alt="x"><p style="width: 99rem">a<script>oops()</script>')
    faults = "\n".join(browser.faults_of(page, PHONE))
    assert all(part in faults for part in ("request: ", "oops", "broken: x", "sideways"))
