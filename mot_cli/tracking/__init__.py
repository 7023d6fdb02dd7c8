"""The base classes of trackers and binders, and the compiled kernels that they share with the metrics."""
