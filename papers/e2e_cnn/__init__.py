"""An end-to-end CNN that tells nodules from other LUNA16 candidates."""

from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

if TYPE_CHECKING:
    from thoraxnet.papers.e2e_cnn.module import EndToEndModule as EndToEndModule
else:
    __getattr__, __all__ = lazy_exports(__name__, {"module": "EndToEndModule"})
