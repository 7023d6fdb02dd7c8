"""INT8: where a graph is quantized, on which grids, and with which weights."""
