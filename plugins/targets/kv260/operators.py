"""The graph nodes that compute sums over several codes, each as an operator of the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import network
from .abi import AVERAGE_BITS, POSITION_BITS
from .layers import Layers
from .network import Grid, Layer, Map, Operand, Rescale, Unsupported, Window
from .views import Evaluate, View, channel_values

GAIN_BITS = 20  # two gains times two 9-bit values stay below 2**30

Attributes: TypeAlias = Mapping[str, Any]
"""A node's, by name. Their types depend on the operator."""
PerChannel: TypeAlias = NDArray[np.float64] | float
"""A value for each output channel, or one for all."""


@dataclass(frozen=True)
class Weights:
    """A dequantized constant."""

    levels: NDArray[np.integer]
    scales: NDArray[np.float32]
    zeros: NDArray[np.integer]
    """Both broadcast against the levels."""

    def values(self) -> NDArray[np.float32]:
        return (self.levels.astype(np.float32) - self.zeros.astype(np.float32)) * self.scales


@dataclass(frozen=True)
class Sums:
    """clamp(sum * gain + bias, low, high): a result that becomes a layer once its output's grid is known."""

    operator: network.Operator
    inputs: tuple[Operand, ...]
    shape: tuple[int, ...]
    gain: PerChannel
    bias: PerChannel = 0.0
    low: float = -np.inf
    high: float = np.inf
    node: str = ""

    def layer(self, grid: Grid) -> Layer:
        output = Map(*(*self.shape[1:], 1, 1)[:3])
        with np.errstate(over="ignore"):
            low, high = grid.encode(np.array([self.low, self.high], np.float32)).tolist()
        rescale = Rescale.of(output.channels, self.gain / grid.scale, self.bias / grid.scale + grid.zero, low, high)
        maps, zeros = tuple(x.map for x in self.inputs), tuple(x.grid.zero for x in self.inputs)
        return Layer(self.node, self.operator, maps, zeros, output, rescale)

    def clamped(self, low: float, high: float) -> "Sums":
        return replace(self, low=min(max(self.low, low), high), high=min(max(self.high, low), high))


def convolution(source: Operand, weights: object, bias: object, settings: Attributes) -> Sums:
    levels, scales = _integers(weights, rank=4, axis=0)
    window, size = _window(source.map, levels.shape[2:], settings)
    groups = settings.get("group", 1)
    if levels.shape[1] * groups != source.map.channels or len(levels) % groups:
        raise Unsupported("its weights do not match its input's channels")
    shape = (1, len(levels), *size)
    operator = network.Convolve(window, levels, groups)
    return Sums(operator, (source,), shape, scales * source.grid.scale, _bias(bias, shape[:2]))


def dense(layers: Layers, view: View, weights: object, bias: object, settings: Attributes) -> Sums:
    """A convolution whose kernel covers the map. However the map was flattened, the weights are put in its order."""
    levels, scales = _integers(weights, rank=2, axis=0 if settings.get("transB") else 1)
    sizes = {stored.shape[1:] for stored, _ in view.sources}
    if settings.get("transA") or view.shape != (1, levels.shape[1]) or len(sizes) != 1:
        raise Unsupported("a dense layer needs one flattened feature map as its input")
    stacked = Map(len(view.sources), *sizes.pop())
    if len(np.unique(view.plane.astype(np.int64) * stacked.pixels + view.pixel)) != view.plane.size:
        raise Unsupported("its input repeats an element")
    unflattened = View.whole(stacked, (1, *stacked.shape), view.node)
    source = layers.store(replace(view, plane=unflattened.plane, pixel=unflattened.pixel))
    kernel = np.zeros((len(levels), stacked.channels, stacked.pixels), np.int8)
    kernel[:, view.plane[0], view.pixel[0]] = levels
    operator = network.Convolve(Window(stacked.shape[1:]), kernel.reshape(-1, *stacked.shape))
    shape, gain = (1, len(levels)), scales * source.grid.scale * settings.get("alpha", 1)
    return Sums(operator, (source,), shape, gain, _bias(bias, shape) * settings.get("beta", 1))


def pool(source: Operand, largest: bool, settings: Attributes) -> Sums:
    window, size = _window(source.map, settings["kernel_shape"], settings)
    shape = (1, source.map.channels, *size)
    if window.kernel == source.map.shape[1:] and size == (1, 1) and not any(window.before + window.after):
        return global_pool(source, largest, shape)
    if largest:
        return Sums(network.MaxPool(window), (source,), shape, source.grid.scale)
    operator = network.AveragePool(window, bool(settings.get("count_include_pad")))
    return Sums(operator, (source,), shape, source.grid.scale / 2**AVERAGE_BITS)


def global_pool(source: Operand, largest: bool, shape: tuple[int, ...]) -> Sums:
    gain = source.grid.scale / (1 if largest else source.map.pixels)
    return Sums(network.GlobalPool(largest), (source,), shape, gain)


def pair(layers: Layers, kind: str, views: Sequence[View]) -> Sums:
    """Add, Sub or Mul of two tensors."""
    signs = [1, -1 if kind == "Sub" else 1]
    if views[1].plane.size > views[0].plane.size:
        views, signs = views[::-1], signs[::-1]
    shape, other = views[0].shape, views[1].shape
    if len(other) != len(shape) or other[1] not in (1, shape[1]) or other[2:] not in (shape[2:], (1, 1)):
        raise Unsupported(f"it broadcasts {list(other)} against {list(shape)}")
    a, b = inputs = tuple(layers.store(view) for view in views)
    if kind == "Mul":
        return Sums(network.Multiply(), inputs, shape, a.grid.scale * b.grid.scale)
    unit = max(a.grid.scale, b.grid.scale) / 2**GAIN_BITS
    gains = round(signs[0] * a.grid.scale / unit), round(signs[1] * b.grid.scale / unit)
    return Sums(network.Add(gains), inputs, shape, unit)


def bilinear(source: Operand, evaluate: Evaluate, constants: Sequence[NDArray[np.generic] | None]) -> Sums:
    """Resizing a map of row numbers tells where each output row is taken from, whatever the node's conventions."""
    shape = (1, *source.map.shape)
    ramps = np.indices(shape[2:], np.float32)
    down, across = (evaluate([np.broadcast_to(ramp, shape).copy(), *constants])[0] for ramp in ramps)
    if down.shape[:2] != shape[:2]:
        raise Unsupported("it resizes the channels")
    rows, columns = (
        np.rint(np.clip(positions, 0, size - 1) * 2**POSITION_BITS).astype(np.int64)
        for positions, size in zip((down[0, 0, :, 0], across[0, 0, 0]), shape[2:], strict=True)
    )
    return Sums(network.Resample(rows, columns), (source,), down.shape, source.grid.scale / 4**POSITION_BITS)


def _integers(weights: object, rank: int, axis: int) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
    """The levels, with the output channel first, and each output channel's scale."""
    if not isinstance(weights, Weights) or weights.levels.dtype != np.int8:
        raise Unsupported("its weights are not int8 constants")
    if weights.levels.ndim != rank:
        raise Unsupported(f"its weights have {weights.levels.ndim} dimensions, not {rank}")
    levels, scales = np.moveaxis(weights.levels, axis, 0), np.moveaxis(weights.scales, axis, 0)
    if weights.zeros.any() or scales.size != len(scales):
        raise Unsupported("its weights are not symmetric with a scale for each output channel")
    return levels.astype(np.int8), scales.reshape(-1).astype(np.float64)


def _bias(bias: object, shape: Sequence[int]) -> PerChannel:
    if isinstance(bias, Weights):
        bias = bias.values()
    if bias is not None and not isinstance(bias, np.ndarray):
        raise Unsupported("its bias is not a constant")
    return 0.0 if bias is None else channel_values(bias, shape).astype(np.float64)


def _window(source: Map, kernel: Sequence[int], settings: Attributes) -> tuple[Window, tuple[int, ...]]:
    """The window, and the height and width of the output."""
    if len(kernel) != 2:
        raise Unsupported("its window is not two-dimensional")
    window = Window(tuple(kernel), tuple(settings.get("strides", (1, 1))), tuple(settings.get("dilations", (1, 1))))
    pads, mode = list(settings.get("pads", (0, 0, 0, 0))), settings.get("auto_pad", "NOTSET")
    sizes = []
    for axis, (size, stride) in enumerate(zip(source.shape[1:], window.stride, strict=True)):
        if mode in ("SAME_UPPER", "SAME_LOWER"):
            total = max((size - 1) // stride * stride + window.span(axis) - size, 0)
            pads[axis] = (total + (mode == "SAME_LOWER")) // 2
            pads[axis + 2] = total - pads[axis]
        room = size + pads[axis] + pads[axis + 2] - window.span(axis)
        if room < 0:
            raise Unsupported("its window is larger than its input")
        steps = room // stride
        # Rounding up adds a window, unless that would start past the map.
        extra = settings.get("ceil_mode") and room % stride and (steps + 1) * stride < size + pads[axis]
        sizes.append(steps + 1 + bool(extra))
    return replace(window, before=tuple(pads[:2]), after=tuple(pads[2:])), tuple(sizes)
