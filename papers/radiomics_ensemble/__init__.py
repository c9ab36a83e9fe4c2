"""CT radiomics with a diversity-weighted ensemble of five classifiers."""

from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

if TYPE_CHECKING:
    from thoraxnet.papers.radiomics_ensemble.ensemble import DiversityEnsemble as DiversityEnsemble
    from thoraxnet.papers.radiomics_ensemble.module import (
        RadiomicsEnsembleModule as RadiomicsEnsembleModule,
    )
else:
    __getattr__, __all__ = lazy_exports(
        __name__, {"ensemble": "DiversityEnsemble", "module": "RadiomicsEnsembleModule"}
    )
