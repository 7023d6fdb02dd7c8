"""Running graphs on the processor."""

from ..engines.batching import in_chunks
from ..engines.onnx_session import open_session
from ..engines.selection import engine_for, fastest_engines, open_engine

__all__ = ["engine_for", "fastest_engines", "in_chunks", "open_engine", "open_session"]
