"""Running lowered graphs under another Python: the one that a vendor's library was built for. Bundles carry this."""

from ..engines.device import EngineProcess, engine_python

__all__ = ["EngineProcess", "engine_python"]
