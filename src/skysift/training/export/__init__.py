"""From a trained network to its ONNX and 8-bit graphs."""
