"""A run's report, from the files in its folder. No torch."""

from pathlib import Path
from typing import Any

from thoraxnet.common.report.options import Options
from thoraxnet.common.report.record import MARKS, PREDICTIONS, read_record
from thoraxnet.common.report.segmentation import write_segmentation
from thoraxnet.common.report.single import write_report
from thoraxnet.common.stats.froc import marks_of
from thoraxnet.common.stats.overlap import read_overlaps
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.data.luna16.tables import PROBABILITY


def report_on(folder: Path) -> dict[str, Any]:
    """The run's report comes from its files, exactly as `thoraxnet report` would make it."""
    record = read_record(folder)
    assert record is not None
    if record.about.task == "segment":
        return write_segmentation(
            read_overlaps(folder / PREDICTIONS, "Model"), Options.of(record.config), folder, record
        )
    table, _ = read_predictions(folder / PREDICTIONS, "Model")
    if marks := marks_of(table):
        marks.write(folder / MARKS, PROBABILITY)
    return write_report(table, record.about.classes, Options.of(record.config), folder, record)
