"""The quantized form: ONNX with QuantizeLinear and DequantizeLinear nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from ...graph.edit import attribute
from .grid import LOWEST, Grid, Range, Rounded, nearest, whole_bias
from .layout import Layer, Layout


@dataclass(frozen=True)
class Scheme:
    """All that turns one float graph into its quantized form."""

    ranges: Mapping[str, Range]
    """By point."""
    symmetric: bool
    weights: Mapping[str, Rounded] = field(default_factory=dict)
    """By layer. The others' weights are rounded to the nearest level."""
    floating: frozenset[str] = frozenset()
    """The points and layers that stay in float. (A layer's weights do if its source does.)"""

    def grid(self, point: str) -> Grid:
        return Grid.spanning(self.ranges[point], self.symmetric)


def write(layout: Layout, scheme: Scheme) -> bytes:
    """Every tensor keeps its name, now as the output of its DequantizeLinear; only the input's pair follows it."""
    points = set(layout.points) - scheme.floating
    nodes: list[NodeProto] = []
    constants = dict(layout.constants)

    def pair(point: str, source: str, result: str) -> None:
        grid, names = scheme.grid(point), [f"{point}.scale", f"{point}.zero"]
        constants.update(zip(names, (np.array(grid.scale, np.float32), np.array(grid.zero, np.int8)), strict=True))
        nodes.append(helper.make_node("QuantizeLinear", [source, *names], [f"{result}.int8"], f"{result}.quantize"))
        nodes.append(helper.make_node("DequantizeLinear", [f"{result}.int8", *names], [result], f"{result}.dequantize"))

    def fence(point: str) -> str:
        """Nodes that change no level. Without them, OpenVINO 2026 moves a pair above its Concat and loses the scale."""
        grid, source, result = scheme.grid(point), f"{point}.float", f"{point}.fenced"
        if grid.zero == 0:
            pair(point, source, result)  # free on INT8 engines, but with a zero point it crashes OpenVINO
        else:
            constants[f"{point}.lowest"] = np.array((LOWEST - grid.zero) * grid.scale, np.float32)
            nodes.append(helper.make_node("Max", [source, f"{point}.lowest"], [result]))
        return result

    def weigh(name: str, layer: Layer, node: NodeProto) -> None:
        source = scheme.grid(layer.source)
        rounded = scheme.weights.get(name) or nearest(layer.weights, layer.bias, source)
        levels, scales, zeros, bias = _weight_names(name)
        constants[levels] = np.moveaxis(rounded.levels, 0, layer.axis)
        constants[scales], constants[zeros] = rounded.scales, np.zeros(len(rounded.scales), np.int8)
        node.input[1] = result = f"{name}.weights"
        nodes.append(helper.make_node("DequantizeLinear", [levels, scales, zeros], [result], result, axis=layer.axis))
        if layer.has_bias:
            constants[bias] = whole_bias(rounded, source)
            node.input[2:] = [bias]

    renamed = {}
    if layout.input in points:
        renamed[layout.input] = f"{layout.input}.rounded"
        pair(layout.input, layout.input, renamed[layout.input])
    for original in layout.nodes:
        node = NodeProto()
        node.CopyFrom(original)
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if (layer := layout.layers.get(original.output[0])) and layer.source in points:
            weigh(original.output[0], layer, node)
        node.output[:] = [f"{name}.float" if name in points else name for name in node.output]
        nodes.extend(_spelt_out(node, constants) if node.op_type == "HardSigmoid" else [node])
        for name in original.output:
            if name in points:
                pair(name, fence(name) if original.op_type == "Concat" else f"{name}.float", name)
    return layout.assemble(nodes, [layout.input], layout.outputs, constants)


def read_weights(layout: Layout, quantized: bytes) -> dict[str, Rounded]:
    """The integer weights that `write` put in a graph."""
    stored = {found.name: found for found in onnx.load_from_string(quantized).graph.initializer}
    weights = {}
    for name, layer in layout.layers.items():
        levels, scales, _, bias = _weight_names(name)
        if levels in stored:
            weights[name] = Rounded(
                np.moveaxis(numpy_helper.to_array(stored[levels]), layer.axis, 0),
                numpy_helper.to_array(stored[scales]),
                numpy_helper.to_array(stored[bias]) if layer.has_bias else layer.bias,
            )
    return weights


def _spelt_out(node: NodeProto, constants: dict[str, NDArray[np.generic]]) -> list[NodeProto]:
    """HardSigmoid as a sum, a clip and a product, which OpenVINO fuses with the convolution before them."""
    slope, offset, (result,) = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5), node.output
    if slope <= 0:
        return [node]
    values = {"shift": offset / slope, "low": 0, "high": 1 / slope, "slope": slope}
    constants |= {f"{result}.{name}": np.array(value, np.float32) for name, value in values.items()}
    return [
        helper.make_node("Add", [node.input[0], f"{result}.shift"], [f"{result}.shifted"]),
        helper.make_node("Clip", [f"{result}.shifted", f"{result}.low", f"{result}.high"], [f"{result}.clipped"]),
        helper.make_node("Mul", [f"{result}.clipped", f"{result}.slope"], [result]),
    ]


def _weight_names(layer: str) -> list[str]:
    return [f"{layer}.weights.int8", f"{layer}.weights.scale", f"{layer}.weights.zero", f"{layer}.weights.bias"]
