"""The one shape of batch that every paper's module gets."""

from dataclasses import dataclass

from lightning_utilities import apply_to_collection
from torch import Tensor


@dataclass
class Batch:
    images: dict[str, Tensor]
    """By mode: (cases, channels, size, size), from 0 to 255."""
    masks: dict[str, Tensor]
    """By mode: (cases, 1, size, size) booleans. Empty unless `--data.masks true`."""
    present: Tensor
    """(cases, modes). Where false, the image is a filler that must not count."""
    target: Tensor
    """0 or 1, and -1 for a case with no label."""
    index: Tensor
    """Each case's place in the data module's `cases`."""
    draw: Tensor
    """Which of the case's frame draws this is."""
    soft: Tensor | None = None
    extra: Tensor | None = None
    """(cases, columns) for `--data.extra_targets`, with NaN where there is none."""

    @property
    def soft_target(self) -> Tensor:
        """From 0 to 1: the readers' ratings with `--data.soft_labels`, and otherwise the label."""
        return self.target.float() if self.soft is None else self.soft

    def pin_memory(self) -> "Batch":
        """DataLoader calls this, so that a streamed batch reaches a GPU without a wait."""
        return apply_to_collection(self, Tensor, Tensor.pin_memory)
