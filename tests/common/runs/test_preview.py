import base64
import re

import cv2
import numpy as np
import pytest

from tests.screens import PANE, elastogram, screen
from tests.support import refusal, save, speckle, table_file, thoraxnet
from thoraxnet import preview
from thoraxnet.common.report.contact_sheet import SIDE
from thoraxnet.data.images.boxes import BOX


def sections(page):
    """Each section's title, with its rows of decoded images."""

    def decoded(text):
        return cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR_RGB)

    return {
        re.search("<h2>(.*?) <small>", section)[1]: [
            [*map(decoded, re.findall('base64,(.*?)"', strip))]
            for strip in section.split("<figure>")[1:]
        ]
        for section in page.read_text("utf-8").split("<section")[1:]
    }


def test_the_page_shows_each_panes_crop_by_mode_and_class(tmp_path):
    scans = [speckle(seed, *PANE) for seed in range(3)]
    images = [save(tmp_path / f"{n}.png", screen(s, elastogram(s))) for n, s in enumerate(scans)]
    table = table_file(
        tmp_path / "cohort.csv",
        patient=["a", "b", "c"],
        case=["<b>a</b>", "b", "c"],
        image=images,
        label=["benign", "malignant", "benign"],
        **{name: [edge] * 3 for name, edge in zip(BOX, (40, 30, 104, 94), strict=True)},
    )
    options = {"data.panes": "gray,elastography", "data.roi": True, "data.image_size": 64}
    page = preview("ebusnet", cohort=table, out=tmp_path / "out", settings=options)
    found = sections(page)
    assert {title: len(strips) for title, strips in found.items()} == {
        "Elastography, benign": 2,
        "Elastography, malignant": 1,
        "Gray, benign": 2,
        "Gray, malignant": 1,
    }
    for title, pane in (
        ("Gray", cv2.merge([scans[1]] * 3)),
        ("Elastography", elastogram(scans[1])),
    ):
        _, given, _, *augmented = found[f"{title}, malignant"][0]
        crop = cv2.resize(pane[10:74, 30:94], (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
        assert cv2.absdiff(given, crop).mean() == pytest.approx(0, abs=3)
        assert len({copy.tobytes() for copy in (given, *augmented)}) == 5
    assert "&lt;b&gt;a" in page.read_text("utf-8")


def test_the_command_previews_ct_planes_and_refuses_features(ct_phantoms, tmp_path, capsys):
    cohort = ("--data.cohort", ct_phantoms, "--out", tmp_path)
    thoraxnet("preview", "--config", "dual_loss", "--data.planes", "orthogonal", *cohort)
    assert "Input, plane 3" in (tmp_path / "preview.html").read_text("utf-8")
    assert [*map(len, sections(tmp_path / "preview.html").values())] == [8, 8]
    assert "no images" in refusal(capsys, "preview", "--config", "radiomics_ensemble", *cohort)
