"""ENet and EBUSNet: lymph nodes in multimodal endobronchial ultrasound."""

from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

if TYPE_CHECKING:
    from thoraxnet.papers.ebusnet.module import EBUSNetModule as EBUSNetModule
    from thoraxnet.papers.ebusnet.segmenter import UNetModule as UNetModule
else:
    __getattr__, __all__ = lazy_exports(
        __name__, {"module": "EBUSNetModule", "segmenter": "UNetModule"}
    )
