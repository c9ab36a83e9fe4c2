"""What a released version stored must open in every later one. Never regenerate these files.

`format1` is ENet, trained on the `gray` mode of the `phantoms` fixture. It is synthetic.
"""

from pathlib import Path

import pytest

from tests.support import scores_of, thoraxnet

STORED = Path(__file__).parent / "format1"


def test_a_checkpoint_of_format_1_knows_its_patients_and_scores_as_it_did(phantoms, tmp_path):
    thoraxnet(
        "test", "--ckpt_path", STORED / "best.ckpt", "--data.cohort", phantoms, "--out", tmp_path
    )
    assert scores_of(tmp_path) == pytest.approx(scores_of(STORED), abs=1e-3)
