"""Running lowered graphs under another Python: the one that a vendor's library was built for. Bundles carry this."""

from ..engines.device import EngineProcess, GraphFile, engine_python

__all__ = ["EngineProcess", "GraphFile", "engine_python"]
