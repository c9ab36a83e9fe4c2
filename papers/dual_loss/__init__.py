"""A multiscale network with a contrastive and a cross-entropy loss, for CT nodules."""

from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

if TYPE_CHECKING:
    from thoraxnet.papers.dual_loss.module import DualLossModule as DualLossModule
else:
    __getattr__, __all__ = lazy_exports(__name__, {"module": "DualLossModule"})
