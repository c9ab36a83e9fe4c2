"""The sections that `--explain` adds: the shares of a model's inputs and parts, and a gallery."""

import numpy as np

from thoraxnet.common.formats.run_folder import IMAGE_AND_OUTLINE, SHARE, RunFolder
from thoraxnet.common.report.gallery import OUTCOMES, SHOWN, exhibited
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.scores import numbers
from thoraxnet.data.cohort.labels import Classes

SHARES = (
    "The average contribution to a score. For an input, such as a mode, this is how far it moved "
    "the score (its Shapley value), as a percentage of what all the inputs moved it. For one of "
    "several networks, it is its share of the probability of the more likely class."
)
MAPS = (
    "Each image is what the network saw. In the map beside it, red areas point to {1}, and blue "
    "areas to {0}. These are patients' images."
)
OUTLINE = (
    "On average, {1:.0%} of a score came from the outline and {0:.0%} from the image. These are "
    "their Shapley values, against an average training case."
)


def explanation_sections(
    table: Predictions, classes: Classes, run: RunFolder | None, with_pictures: bool
) -> list[Section]:
    if run is None:
        return []
    calls = {"All": np.ones(len(table.case), bool)}
    calls |= {f"Classified as {name}": table.called == side for side, name in enumerate(classes)}
    rows = []
    for column, cells in table.columns.items():
        if column.startswith(SHARE):
            name, shares = column.removeprefix(SHARE), np.abs(numbers(cells))
            means = (
                f"{shares[called].mean():.0%}" if called.any() else "–" for called in calls.values()
            )
            rows.append([run.about.parts.get(name, name), *means])
    shares_table = Table("shares", SHARES, ["Input or network", *calls], rows)
    both = [table.columns.get(SHARE + name) for name in IMAGE_AND_OUTLINE]
    sizes = [np.abs(numbers(cells)).mean() for cells in both if cells is not None]
    text = [OUTLINE.format(*sizes)] if len(sizes) == len(both) else []
    sections = [Section("What the model relied on", text, tables=[shares_table])] if rows else []
    if not with_pictures:
        return sections
    groups = {
        title: shown for group, title in OUTCOMES.items() if (shown := exhibited(run, group, SHOWN))
    }
    for place, (title, pictures) in enumerate(groups.items()):
        sections.append(Section(title, [] if place else [MAPS.format(*classes)], pictures=pictures))
    return sections
