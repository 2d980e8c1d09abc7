"""From torch to ONNX, and from ONNX to a checked TensorRT engine. Only `graph` needs torch."""
