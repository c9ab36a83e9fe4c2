"""What a run's report says of its model."""

from typing import Any

from thoraxnet.common.report.record import About
from thoraxnet.common.runs.stored import paper_name
from thoraxnet.common.training.model import Model
from thoraxnet.data.labels import Classes


def about(
    model: Model,
    settings: dict[str, Any],
    kind: str,
    classes: Classes,
    figures: dict[str, Any],
    models: int = 1,
) -> About:
    return About(
        paper=paper_name(settings),
        kind=kind,
        classes=classes,
        modes=list(model.card.channels),
        model=model.describe(),
        models=models,
        figures=figures,
        parts=model.parts(),
        inputs=model.card.inputs["kind"],
        roi=model.card.inputs.get("roi", False),
        task=model.task,
        in_epochs=model.in_epochs,
    )
