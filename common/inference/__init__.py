"""Use a trained model: predict from a checkpoint or an export, and explain a score."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "predictor": "Predictor",
        "checkpoint_predictor": "CheckpointPredictor",
        "onnx_predictor": "OnnxPredictor",
    },
)
