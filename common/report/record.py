"""What a run folder says about itself, beside its predictions."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from thoraxnet.data.atomic import write_text
from thoraxnet.data.labels import Classes
from thoraxnet.data.table import read_table

CONFIG, METRICS, PREDICTIONS = "config.yaml", "metrics.json", "predictions.csv"
ABOUT, CASES, EXCLUDED, FEATURES = "run.json", "cases.csv", "excluded.csv", "feature_aucs.csv"
SPLITS_TABLE, STUDY = "splits.csv", "study.yaml"
IMPORTANCES, MARKS = "importances.csv", "marks.csv"
BEST, LAST = "best.ckpt", "last.ckpt"
PAGE, COHORT, GALLERY = "report.html", "cohort.csv", "gallery"
FRAMES_USED = "frames_used"
PART, SHARE = "part_", "share_"
"""How the columns of the scores and the shares of a model's parts begin, in a prediction table."""


@dataclass(frozen=True)
class About:
    """`run.json`: what the report needs to know, and the config does not say."""

    paper: str
    kind: str
    """`fit`, `crossval`, `validate`, `test`, or `external` for a test on another cohort."""
    classes: Classes
    modes: list[str]
    model: str
    """The network, loss and optimizer, in sentences for a methods paragraph."""
    models: int = 1
    """How many were averaged."""
    figures: dict[str, Any] = field(default_factory=dict)
    """Figures for `metrics.json` that the prediction table cannot give."""
    parts: dict[str, str] = field(default_factory=dict)
    """The title of each part of the model that has scores of its own. Format 1 has none."""
    inputs: str = "pictures"
    """Or `ct`, or `features`."""
    roi: bool = False
    task: str = "classify"
    in_epochs: bool = True
    soft_labels: bool = False
    extra_targets: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        write_json(folder / ABOUT, {"format_version": 2, **asdict(self)})


@dataclass(frozen=True)
class Record:
    folder: Path
    about: About
    config: dict[str, Any]

    def rows(self, name: str, *required: str) -> list[dict[str, str]]:
        path = self.folder / name
        return list(read_table(path, required).rows.values()) if path.is_file() else []

    @property
    def trainings(self) -> list["Record"]:
        """List the run's folds, or the run itself if it has none."""
        folds = sorted(self.folder.glob("fold-*/"), key=lambda path: (len(path.name), path.name))
        return [record for fold in folds if (record := read_record(fold))] or [self]


def read_record(folder: Path) -> Record | None:
    if not ((folder / ABOUT).is_file() and (folder / CONFIG).is_file()):
        return None
    about = json.loads((folder / ABOUT).read_bytes())
    del about["format_version"]
    return Record(folder, About(**about), yaml.safe_load((folder / CONFIG).read_bytes()))


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")
