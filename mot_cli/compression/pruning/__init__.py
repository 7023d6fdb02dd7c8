"""Removes channels from ONNX graphs, and mends what that breaks."""
