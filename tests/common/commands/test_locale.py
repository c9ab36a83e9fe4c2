import os
import subprocess

import pytest

from tests.support import command_line, save, speckle


@pytest.mark.parametrize(
    "settings",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"PYTHONIOENCODING": "cp1252"},
    ],
)
def test_a_narrow_locale_reads_and_names_any_file(tmp_path, settings):
    save(tmp_path / "é结.png", speckle(0))
    (tmp_path / "c.csv").write_text("patient,image\n1,é结.png\n2,节.png\n", encoding="utf-8")
    done = subprocess.run(
        command_line("check", tmp_path / "c.csv"), env=os.environ | settings, capture_output=True
    )
    assert b"Traceback" not in done.stderr
    assert done.stdout.count(b"does not exist") == 1
    assert b"row 3" in done.stdout
