"""The base classes of detectors and compressors, and the registry that finds plugins."""
