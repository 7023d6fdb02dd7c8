"""Running graphs, and what an engine plugin is built from."""

from ..contracts.engine import EnginePlugin
from ..core.arrays import Tensor
from ..core.model import Model
from ..engines import selection
from ..engines.batching import in_chunks
from ..engines.onnx_session import open_session
from ..engines.openvino_ir import holds_ir
from ..engines.selection import fastest_engines, open_engine

__all__ = ["EnginePlugin", "engine_for", "fastest_engines", "holds_ir", "in_chunks", "open_engine", "open_session"]


def engine_for(model: Model, tensor: Tensor | None = None) -> str:
    """The faster of onnxruntime and openvino, which any bundle can have. A real frame checks its INT8 results."""
    return selection.engine_for(model, tensor, selection.BUNDLED)
