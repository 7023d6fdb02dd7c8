"""Folders that PaddleDetection has exported: their conversion to ONNX, and Paddle Inference as an engine."""
