"""What several test files need."""

import csv
import json
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from thoraxnet.common.commands.main import main
from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputSpec, ModelInfo
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.data.tables.table import write_table

ROOT = Path(__file__).parent.parent
SMALL = ("--data.image_size", 32, "--data.batch_size", 8, "--trainer.max_epochs", 3)
QUICK = ("--config", "ebusnet", "--trainer.accelerator", "cpu", *SMALL)


def thoraxnet(*arguments):
    main([str(argument) for argument in arguments])


def command_line(*arguments):
    return [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]


def refusal(capsys, *arguments):
    """The message of a command that must fail."""
    with pytest.raises(SystemExit) as stop:
        thoraxnet(*arguments)
    assert stop.value.code
    captured = capsys.readouterr()
    assert "Traceback" not in captured.err
    return captured.err


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores_of(folder):
    return {row["case"]: float(row["score"]) for row in rows_of(folder / "predictions.csv")}


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def edited(table, path, change):
    """A copy of a cohort table, whose list of rows has passed through `change`."""
    rows = [
        row | {name: str(table.parent / row[name]) for name in ("image", "mask") if name in row}
        for row in rows_of(table)
    ]
    rows = change(rows)
    write_table(path, list(rows[0]), rows)
    return path


def speckle(seed, height=96, width=128):
    """A grey image with a texture of its own."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(height, width)), (0, 0), 1.5)
    return (120 + 35 * noise / noise.std()).clip(20, 250).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def predictions(label, score, threshold=np.nan, name="", **text):
    """`text` gives any of case, patient, fold, repeat and reader."""
    plain = Predictions.plain(np.asarray(label, int), np.asarray(score, float), threshold)
    fields = {key: texts(values) for key, values in text.items()}
    return replace(plain, name=name, **({"patient": fields.get("case", plain.case)} | fields))


def table_file(path, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    write_table(path, list(columns), rows)
    return path


def built(module, channels, **inputs):
    """The module with its network, for these modes, as `setup` would leave it."""
    config = RunConfig(model=module.settings, data=ImageSettings())
    module.build(ModelInfo(InputSpec(channels, **inputs), config))
    return module
