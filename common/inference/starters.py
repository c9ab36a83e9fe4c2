"""The trained models that ship in the package, so that CT scans need no training first."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

Starter = Literal["ranker", "outliner", "malignancy"]
PAPER_OF = {"ranker": "e2e_cnn", "outliner": "ebusnet", "malignancy": "dual_loss"}


def starter_path(name: Starter) -> Path:
    """Give a starter model's exported file. Its model card lies beside it."""
    return Path(str(files("thoraxnet.papers") / PAPER_OF[name] / "starters" / f"{name}.onnx"))
