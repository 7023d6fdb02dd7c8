"""A rewrite that changes no output, and gives a tensor's weak channels more of its 256 levels.

One scale serves all channels of a tensor, and in a small depthwise net their ranges differ a hundredfold. So each
channel gets a gain. The layer that makes the channel applies it, and those that read the channel undo it. An
activation such as SiLU does either with a multiplication, which becomes part of its table.

Squeeze and excitation weakens some channels a hundredfold more than others, so no one gain suits a channel both before
and after it. There the gate's activation takes the ratio of the two gains.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from ...graph.edit import Graph, attribute
from .calibration import Seen
from .grid import per_channel
from .layout import MOVES, Layout, Step, connected
from .walk import run_step

FREE, SHARED = 0.85, 0.5
"""The power of a channel's shortfall that it gains. Under 1 leaves room for images not seen. Where a dense layer
undoes the gain its weights get coarser, so weights and activations share the shortfall."""
FLOOR = 1 / 256
"""Added to a channel's share of the range, so that one that was dead during calibration gets a bounded gain."""
WORTH_BITS = 0.5
"""The mean gain below which an activation is left as it is."""

FIXED = 0
"""The label of all channels whose gain must be 1."""
SCALE_FREE = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LeakyRelu", "MaxPool", "PRelu", "Relu", "Resize"}

Labels = NDArray[np.int64]


@dataclass
class _Channels:
    """A label for each channel of each feature map. Channels with one label must have one gain."""

    labels: dict[str, Labels] = field(default_factory=dict)
    ties: list[list[int]] = field(default_factory=list)
    count: int = 1
    activations: list[Step] = field(default_factory=list)
    gates: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By gate, the map that it multiplies and their product."""

    def fresh(self, size: int) -> Labels:
        self.count += size
        return np.arange(self.count - size, self.count)

    def fix(self, labels: Labels) -> None:
        self.ties.append([FIXED, *np.unique(labels).tolist()])


def equalize(layout: Layout, seen: Mapping[str, Seen]) -> bytes:
    channels = _trace(layout)
    gains = _gains(layout, seen, channels)
    for step in channels.activations:
        for name in (*step.inputs, *step.outputs):
            if np.log2(gains[name]).mean() < WORTH_BITS:
                channels.fix(channels.labels[name])
    gains = _gains(layout, seen, channels)
    gains |= {gate: gains[product] / gains[signal] for gate, (signal, product) in channels.gates.items()}
    return _apply(layout, channels, gains)


def _is_convolution(layout: Layout, step: Step) -> bool:
    return (
        step.nodes[0].op_type == "Conv" and step.nodes[0].output[0] in layout.layers and _is_map(layout, step.inputs[0])
    )


def _is_map(layout: Layout, name: str) -> bool:
    return len(layout.shape(name)) == 4 and layout.shape(name)[0] == 1


def _is_pooled(layout: Layout, name: str) -> bool:
    return layout.shape(name)[2:] == (1, 1) and name not in layout.outputs


def _trace(layout: Layout) -> _Channels:
    channels = _Channels()
    # A label for each element, so that running a shuffle on them tells where its channels go.
    marks = {layout.input: np.broadcast_to(np.float32(FIXED), layout.shape(layout.input))}
    for step in layout.steps:
        kinds = [node.op_type for node in step.nodes]
        given = [_labels(channels, marks[name]) if _is_map(layout, name) else None for name in step.inputs]
        shape, result = layout.shape(step.outputs[0]), None
        maps = [labels for labels in given if labels is not None]
        if len(kinds) == 1 and kinds[0] in MOVES - SCALE_FREE and not _has_float_constant(layout, step):
            moved = run_step(layout, step, {name: np.ascontiguousarray(marks[name])[None] for name in step.inputs})
            marks |= {name: value[0] for name, value in moved.items()}
            continue
        if len(maps) == len(given) and _is_map(layout, step.outputs[0]):
            alike = all(len(labels) == shape[1] for labels in maps)
            if _is_convolution(layout, step):
                result = channels.fresh(shape[1]) if kinds[1:] in ([], ["Relu"]) else np.full(shape[1], FIXED)
            elif alike and len(maps) == 1 and set(kinds) <= SCALE_FREE:
                result = maps[0]
            elif layout.is_activation(step):
                channels.activations.append(step)
                result = channels.fresh(shape[1])
            elif alike and len(maps) == 2 and kinds in (["Add"], ["Add", "Relu"]):
                channels.ties += np.stack(maps, axis=1).tolist()
                result = maps[0]
            elif alike and len(maps) == 2 and kinds == ["Mul"]:
                gate, signal = sorted(step.inputs, key=lambda name: np.prod(layout.shape(name)))
                channels.fix(marks[gate].astype(np.int64))
                result = maps[step.inputs.index(signal)]
                activated = any(each.outputs == (gate,) for each in channels.activations)
                if activated and _is_pooled(layout, gate) and len(layout.consumers[gate]) == 1:
                    channels.gates[gate] = signal, step.outputs[0]
                    result = channels.fresh(shape[1])
        if result is None:
            for name in step.inputs:
                channels.fix(marks[name].astype(np.int64))
        for name in step.outputs:
            mark = np.float32(FIXED) if result is None else result.astype(np.float32)[:, None, None]
            marks[name] = np.broadcast_to(mark, layout.shape(name))
    for name in layout.outputs:
        channels.fix(marks[name].astype(np.int64))
    channels.labels = {name: _labels(channels, mark) for name, mark in marks.items() if _is_map(layout, name)}
    return channels


def _has_float_constant(layout: Layout, step: Step) -> bool:
    return any(layout.constants[name].dtype.kind == "f" for name in step.nodes[0].input if name in layout.constants)


def _labels(channels: _Channels, mark: NDArray[np.float32]) -> Labels:
    """A map's labels by channel. If a channel mixes several, none of them may have a gain."""
    if (mark != mark[:, :, :1, :1]).any():
        channels.fix(mark.astype(np.int64))
    return mark[0, :, 0, 0].astype(np.int64)


def _gains(layout: Layout, seen: Mapping[str, Seen], channels: _Channels) -> dict[str, NDArray[np.float64]]:
    """By feature map, for each channel."""
    root = np.empty(channels.count, np.int64)
    for members in connected(range(channels.count), channels.ties):
        root[members] = min(members)
    share, power = np.zeros(channels.count), np.full(channels.count, FREE)
    # The means that a gate is computed from share their map's labels, and must not hold its gains back.
    signals = {signal for signal, _ in channels.gates.values() if not _is_pooled(layout, signal)}
    means = {
        step.outputs[0]
        for step in layout.steps
        if step.nodes[0].op_type == "GlobalAveragePool" and step.inputs[0] in signals
    }
    maps = channels.labels.keys() - means
    for group in layout.groups:
        reach = max(seen[name].reach.max() for name in group)
        for name in filter(maps.__contains__, group):
            np.maximum.at(share, root[channels.labels[name]], seen[name].reach / reach if reach else 1)
    for layer in layout.layers.values():
        if layer.source in maps and layer.weights.shape[1] > 1:
            power[root[channels.labels[layer.source]]] = SHARED
    share[FIXED] = 1
    gain = ((1 + FLOOR) / (share + FLOOR)) ** power
    return {name: gain[root[labels]] for name, labels in channels.labels.items()}


def _apply(layout: Layout, channels: _Channels, gains: Mapping[str, NDArray[np.float64]]) -> bytes:
    graph = Graph(layout.graph.to_bytes())
    producer = graph.producers()
    for step in layout.steps:
        if _is_convolution(layout, step):
            node = producer[step.nodes[0].output[0]]
            kernel, bias = graph.weights(node)
            groups, after = attribute(node, "group", 1), gains[step.outputs[0]]
            before = gains[step.inputs[0]].reshape(groups, -1).repeat(len(kernel) // groups, axis=0)
            graph.set_weights(node, kernel * per_channel(after, 4) / before[:, :, None, None], bias * after)

    def multiply(source: str, gain: NDArray[np.float64], result: str, place: int) -> None:
        constant = graph.add_constant(f"{result}.gain", gain.astype(np.float32).reshape(1, -1, 1, 1))
        graph.nodes.insert(place, helper.make_node("Mul", [source, constant], [result]))

    for step in channels.activations:
        (source,), (result,) = step.inputs, step.outputs
        nodes = [producer[node.output[0]] for node in step.nodes]
        if (gains[source] != 1).any():
            plain = graph.fresh(f"{source}.plain")
            multiply(source, 1 / gains[source], plain, graph.nodes.index(nodes[0]))
            for node in nodes:
                node.input[:] = [plain if name == source else name for name in node.input]
        if (gains[result] != 1).any():
            nodes[-1].output[0] = graph.fresh(f"{result}.plain")
            multiply(nodes[-1].output[0], gains[result], result, graph.nodes.index(nodes[-1]) + 1)
    graph.drop_dead()
    return graph.to_bytes()
