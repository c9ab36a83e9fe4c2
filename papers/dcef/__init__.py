"""Deep cross-entropy fusion of several networks, for ultrasound of lung nodules."""

from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

if TYPE_CHECKING:
    from thoraxnet.papers.dcef.baselines import FrozenFeatures as FrozenFeatures
    from thoraxnet.papers.dcef.module import DCEFModule as DCEFModule
else:
    __getattr__, __all__ = lazy_exports(
        __name__, {"module": "DCEFModule", "baselines": "FrozenFeatures"}
    )
