"""Lightning callbacks: metrics, the best checkpoint and the training techniques."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "metrics": "ClassificationMetrics SegmentationMetrics",
        "best_checkpoint": "BestCheckpoint",
        "cosine_schedule": "CosineCycles",
        "hard_examples": "HardExampleMining",
        "moving_average": "MovingAverage",
    },
)
