"""What runs a graph: ONNX Runtime, OpenVINO, or a device's own process."""
