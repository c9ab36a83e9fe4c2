"""One ONNX file from a trained model, and prediction with it."""
