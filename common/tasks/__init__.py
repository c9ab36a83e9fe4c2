"""Classification and segmentation: the truth that each needs, its tables and its reports."""

from thoraxnet.common.tasks.classification import CLASSIFICATION
from thoraxnet.common.tasks.scores import Scores
from thoraxnet.common.tasks.segmentation import SEGMENTATION
from thoraxnet.common.tasks.tables import CaseTables
from thoraxnet.common.tasks.task import Task

TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, SEGMENTATION)}

__all__ = ["CLASSIFICATION", "SEGMENTATION", "TASKS", "CaseTables", "Scores", "Task"]
