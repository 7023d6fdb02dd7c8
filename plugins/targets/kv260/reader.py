"""From a Q/DQ ONNX graph to a network in integers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper

from mot_cli.api.engines import open_session
from mot_cli.api.graph import Graph, attribute, with_shapes

from . import operators, views
from .abi import MAX_PIXELS
from .layers import Layers
from .network import Grid, Map, Network, Operand, Unsupported, refusal
from .operators import Attributes, Sums, Weights
from .views import View

MAX_ELEMENTS = 2**26
FLOAT_INPUT = object()
Value: TypeAlias = Any
"""What is known of a tensor: an array if it is constant, else FLOAT_INPUT, Weights, Sums or a View."""

POINTWISE = {
    *("Abs", "Add", "Celu", "Clip", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log"),
    *("Max", "Min", "Mish", "Mul", "Neg", "PRelu", "Pow", "Reciprocal", "Relu", "Selu", "Sigmoid", "Softplus"),
    *("Softsign", "Sqrt", "Sub", "Tanh", "ThresholdedRelu"),
}
MOVES = {
    *("Concat", "Flatten", "Gather", "Identity", "Reshape", "Resize", "Slice", "SpaceToDepth", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze"),
}


def read(graph: bytes) -> Network:
    return _Reader(with_shapes(graph)).network()


class _Reader:
    """Gives each tensor of a graph a value, node by node."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.values: dict[str, Value] = {**graph.constants, **dict.fromkeys(graph.inputs, FLOAT_INPUT)}
        self.layers = Layers()
        self.input: Operand | None = None

    def network(self) -> Network:
        try:
            for node in self.graph.nodes:
                where = f"{node.op_type} node {node.name or node.output[0]!r}"
                arguments = [self.values[name] if name else None for name in node.input]
                results = self._node(node, arguments, where)
                if any(node.output[len(results) :]):
                    raise Unsupported("only its first output is supported")
                self.values.update(zip(node.output, results, strict=False))
            outputs, shapes = [], []
            for name in self.graph.outputs:
                where = f"output {name!r}"
                outputs.append(self._stored(self.values[name]))
                shapes.append(self.values[name].shape)
        except Unsupported as reason:
            raise refusal(where, reason) from None
        assert self.input  # an output has been traced to it
        layers = self.layers.fused({output.map for output in outputs})
        return Network(self.input, layers, tuple(outputs), tuple(shapes))

    def _node(self, node: onnx.NodeProto, arguments: list[Value], where: str) -> Sequence[Value]:
        kind = node.op_type
        settings = {found.name: attribute(node, found.name) for found in node.attribute}
        if node.domain not in ("", "ai.onnx"):
            raise Unsupported(f"it has no operators of the domain {node.domain!r}")
        if kind == "DequantizeLinear" and isinstance(arguments[0], np.ndarray):
            return [_weights(arguments, settings)]
        if kind in POINTWISE:
            arguments = [x.values() if isinstance(x, Weights) else x for x in arguments]
        variables = [x for x in arguments if x is not None and not isinstance(x, np.ndarray | Weights)]
        evaluate = partial(self._evaluate, node)
        if not variables:
            return evaluate([x.values() if isinstance(x, Weights) else x for x in arguments])
        for name in node.output:
            shape = self.graph.shapes.get(name, ())
            if math.prod(shape) > MAX_ELEMENTS or (len(shape) == 4 and math.prod(shape[2:]) > MAX_PIXELS):
                raise Unsupported(f"{list(shape)} is over the limit of {MAX_PIXELS} pixels and {MAX_ELEMENTS} values")

        first = arguments[0]
        if kind == "QuantizeLinear":
            return [self._quantize(first, _grid(arguments), where)]
        if kind in ("Relu", "Clip") and isinstance(first, Sums) and len(variables) == 1:
            ends = evaluate([np.array([-np.inf, np.inf], np.float32), *arguments[1:]])[0]
            return [first.clamped(*ends.tolist())]
        if not all(isinstance(variable, View) for variable in variables):
            raise Unsupported("its input is not quantized")
        if kind == "DequantizeLinear":
            return [self._dequantize(first, _grid(arguments))]
        if kind in POINTWISE and all(view.follows(variables[0]) for view in variables[1:]):
            return [views.pointwise(evaluate, arguments, where)]
        if kind == "BatchNormalization" and len(variables) == 1 and variables[0] is first:
            return [views.normalized(evaluate, first, arguments[1:], where)]
        if kind == "Resize" and (settings.get("antialias") or "tf_crop_and_resize" in settings.values()):
            raise Unsupported("it has no antialiased or cropping resize")
        if kind in MOVES and settings.get("mode", "nearest") == "nearest":
            if len(variables) != (len(arguments) if kind == "Concat" else 1) or variables[0] is not first:
                raise Unsupported("it mixes constants and feature maps")
            return views.move(evaluate, arguments, where)
        return [replace(self._sums(kind, arguments, settings, evaluate), node=where)]

    def _sums(self, kind: str, arguments: list[Value], settings: Attributes, evaluate: views.Evaluate) -> Sums:
        first, second, third = _padded(arguments)
        if kind == "Conv":
            return operators.convolution(self._stored(first), second, third, settings)
        if kind in ("Gemm", "MatMul") and isinstance(first, View):
            return operators.dense(self.layers, first, second, third, settings)
        if kind in ("MaxPool", "AveragePool"):
            return operators.pool(self._stored(first), kind == "MaxPool", settings)
        if kind in ("GlobalMaxPool", "GlobalAveragePool", "ReduceMax", "ReduceMean"):
            source = self._stored(first)
            axes = settings.get("axes", [] if second is None else second) if "Reduce" in kind else [2, 3]
            if len(first.shape) != 4 or sorted(axis % 4 for axis in axes) != [2, 3]:
                raise Unsupported("it reduces other axes than height and width")
            shape = (1, source.map.channels, 1, 1)[: 4 if settings.get("keepdims", 1) else 2]
            return operators.global_pool(source, "Max" in kind, shape)
        if kind in ("Add", "Sub", "Mul"):
            return operators.pair(self.layers, kind, arguments)
        if kind == "Resize" and settings["mode"] == "linear":
            return operators.bilinear(self._stored(first), evaluate, arguments[1:])
        raise Unsupported("it has no such operator")

    def _stored(self, value: object) -> Operand:
        if not isinstance(value, View):
            raise Unsupported("it needs a quantized feature map")
        return self.layers.store(value)

    def _quantize(self, value: object, grid: Grid, where: str) -> View:
        if isinstance(value, View):
            if np.isnan(value.tables).any():
                raise Unsupported(f"{value.node} is undefined for part of its input's range")
            return replace(value, tables=grid.encode(value.tables).astype(np.float32), grid=None)
        if isinstance(value, Sums):
            self.layers.layers.append(layer := value.layer(grid))
            return View.whole(layer.output, value.shape, value.node)
        shape = self.graph.shapes.get(self.graph.inputs[0], ())
        if self.input or len(shape) != 4 or shape[0] != 1:
            raise Unsupported("the input must be one image of a fixed size, quantized once")
        self.input = Operand(Map(*shape[1:]), grid)
        return View.whole(self.input.map, shape, where)

    def _dequantize(self, codes: View, grid: Grid) -> View:
        view = replace(codes, tables=grid.decode(codes.tables), grid=grid)
        source = view.sources[0][0]
        if view.shape[:2] == (1, source.channels) and view.shape[2:] in (source.shape[1:], ()):
            # An activation is stored at once, so that the layer before it can apply it on the way out.
            whole = view.plane.size == math.prod(source.shape) and View.whole(source, view.shape, view.node)
            if whole and view.follows(whole):
                stored = View.whole(self.layers.store(view).map, view.shape, view.node)
                return replace(stored, tables=grid.decode(stored.tables), grid=grid)
        return view

    def _evaluate(self, node: onnx.NodeProto, arrays: Sequence[Value]) -> Sequence[Value]:
        """Run one node in ONNX Runtime, so that it means here what it means on the host."""
        names = ["" if array is None else f"in{index}" for index, array in enumerate(arrays)]
        feed = {name: np.asarray(array, order="C") for name, array in zip(names, arrays, strict=True) if name}
        alone = helper.make_node(node.op_type, names, [f"out{index}" for index in range(len(node.output))])
        alone.attribute.extend(node.attribute)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        graph = helper.make_graph([alone], "node", inputs, [onnx.ValueInfoProto(name=name) for name in alone.output])
        opsets = [helper.make_opsetid("", self.graph.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
        try:
            return open_session(model.SerializeToString()).run(None, feed)
        except Exception as error:  # its errors share no narrower base
            raise Unsupported(" ".join(str(error).split())) from error


def _padded(arguments: Sequence[Value]) -> list[Value]:
    """The first three inputs, with None for those that are left out."""
    return [*arguments, None, None][:3]


def _grid(arguments: Sequence[Value]) -> Grid:
    _, scale, zero = _padded(arguments)
    if not all(isinstance(x, np.ndarray) and x.size == 1 for x in (scale, zero)) or zero.dtype != np.int8:
        raise Unsupported("activations must be signed int8, with one scale and zero point for each tensor")
    if not 0 < scale.item() < np.inf:
        raise Unsupported(f"its scale is {scale.item()}")
    return Grid(scale.item(), zero.item())


def _weights(arguments: Sequence[Value], settings: Attributes) -> Weights:
    levels, scales, zeros = _padded(arguments)
    shape = [1] * levels.ndim
    if scales.ndim > 1:
        raise Unsupported("its weights are quantized in blocks")
    if scales.size > 1:
        shape[settings.get("axis", 1)] = -1
    return Weights(levels, scales.reshape(shape), (np.zeros(1, np.int8) if zeros is None else zeros).reshape(shape))
