"""What an engine made of a quantized graph. Q/DQ nodes allow integer kernels; they do not promise them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import TensorProto

from ...engines.onnx_session import open_session
from ...engines.selection import open_engine

_LAYERS = ("Conv", "Deconv", "Gemm", "MatMul", "FullyConnected")
_OPENVINO_PLUMBING = {"Const", "Input", "Output", "Reorder", "Reshape", "Transpose", "Convert"}
_RUNTIME_PLUMBING = {"QuantizeLinear", "DequantizeLinear", "ReorderInput", "ReorderOutput", "Reshape", "Transpose"}


@dataclass(frozen=True)
class Execution:
    """The engine's kernels by its own names for them, without those that only convert a type or a layout."""

    engine: str
    integer: Counter[str]
    floating: Counter[str]

    @property
    def layers(self) -> tuple[int, int]:
        """How many convolutions and dense layers run in INT8, and how many there are."""
        integer, floating = (
            sum(count for name, count in kernels.items() if any(kind in name for kind in _LAYERS))
            for kernels in (self.integer, self.floating)
        )
        return integer, integer + floating

    def __str__(self) -> str:
        integer, floating = (
            ", ".join(f"{count} {name}" for name, count in kernels.most_common()) or "nothing"
            for kernels in (self.integer, self.floating)
        )
        return "{} runs {} of {} layers in INT8 here (INT8: {}; float: {})".format(
            self.engine, *self.layers, integer, floating
        )


def execution(graph: bytes, engine: str) -> Execution:
    kernels = _openvino(graph) if engine == "openvino" else _onnxruntime(graph)
    integer, floating = (Counter(name for name, is_integer in kernels if is_integer == side) for side in (True, False))
    return Execution(engine, integer, floating)


def _openvino(graph: bytes) -> list[tuple[str, bool]]:
    kernels = []
    for node in open_engine(graph, "openvino").network.compiled.get_runtime_model().get_ordered_ops():
        name, precision = (node.get_rt_info()[key].astype(str) for key in ("layerType", "runtimePrecision"))
        if name not in _OPENVINO_PLUMBING:
            # Generated element-wise kernels report the type they load, and compute in float whatever it is.
            kernels.append((name, precision in ("i8", "u8") and name not in ("Subgraph", "Eltwise", "FakeQuantize")))
    return kernels


def _onnxruntime(graph: bytes) -> list[tuple[str, bool]]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "optimized.onnx")
        open_session(graph, saved_to=str(path))
        body = onnx.load(path).graph
    integers = {found.name for found in body.initializer if found.data_type in (TensorProto.INT8, TensorProto.UINT8)}
    kernels = []
    for node in body.node:
        is_integer = node.input[0] in integers or node.op_type.startswith("QLinear")
        if node.op_type == "QuantizeLinear" or (is_integer and node.op_type != "DequantizeLinear"):
            integers.update(node.output)
        if node.op_type not in _RUNTIME_PLUMBING:
            kernels.append((node.op_type, is_integer))
    return kernels
