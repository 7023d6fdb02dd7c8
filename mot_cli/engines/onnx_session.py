"""The ONNX Runtime engine, and its sessions as every part of mot opens them: on one thread, and silent."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..contracts.engine import EnginePlugin
from ..contracts.plugin import hookimpl
from ..core.arrays import Tensor
from ..core.errors import MotError
from ..core.model import CANDIDATES
from .openvino_ir import holds_ir

if TYPE_CHECKING:
    import onnxruntime

FATAL = 4  # the log level; its errors are raised too
EXACT_INT8 = "session.x64quantprecision"  # without it, INT8 sums saturate on x86 that lacks VNNI
Provider = tuple[str, dict[str, str]]  # the name of an execution provider, and its options
PROCESSOR: Provider = ("CPUExecutionProvider", {})


def open_session(
    graph: bytes, *, rewrites: bool = True, saved_to: str = "", providers: Sequence[Provider] = (PROCESSOR,)
) -> "onnxruntime.InferenceSession":
    """Without `rewrites`, the nodes run as they are written. `saved_to` is a file for the graph as it will run."""
    if holds_ir(graph):
        raise MotError("it is an OpenVINO IR, which only the openvino engine runs; import its ONNX export instead")
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    def session(exact_int8: bool) -> onnxruntime.InferenceSession:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, FATAL
        settings.add_session_config_entry(EXACT_INT8, str(int(exact_int8)))
        settings.optimized_model_filepath = saved_to
        if not rewrites:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(graph, settings, providers=list(providers))

    try:
        return session(exact_int8=True)
    except errors.NotImplemented:
        if b"QLinearConv" not in graph:
            raise
        return session(exact_int8=False)  # it makes weights unsigned, and no kernel takes those with signed inputs


class OnnxRuntime(EnginePlugin):
    """ONNX Runtime on the processor. Accuracy is judged on it.

    A graph gets one thread: frames run side by side, which beats splitting one frame among cores.
    """

    def __init__(self, graph: bytes) -> None:
        self.session = self._open(graph)
        first = self.session.get_inputs()[0]
        self.input, self.batched = first.name, first.shape[:1] == [CANDIDATES]
        self.shape = tuple(1 if size == CANDIDATES else size for size in first.shape)
        self.outputs = [output.name for output in self.session.get_outputs()]

    def _open(self, graph: bytes) -> "onnxruntime.InferenceSession":
        return open_session(graph)

    @classmethod
    def missing(cls) -> str | None:
        return None if find_spec("onnxruntime") else "it is not installed; pip install onnxruntime"

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        return self.session.run(self.outputs, {self.input: tensor})

    def another(self) -> "OnnxRuntime":
        """A session may be run by several threads at once."""
        return self


@hookimpl
def mot_engine() -> type[EnginePlugin]:
    return OnnxRuntime
