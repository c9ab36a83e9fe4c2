"""Statistics on labels and scores, with the patient as the unit. No torch."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "predictions": "Predictions",
        "reading": "read_predictions",
        "delong": "auc paired_test",
        "estimate": "Estimate",
        "patients": "by_patient",
        "summary": "summarise",
        "splitting": "stratified_group_split",
    },
)
