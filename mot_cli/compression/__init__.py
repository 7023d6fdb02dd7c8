"""Pruning, quantization, and the accuracy budget that they are held to."""
