"""One pass through the float and the quantized graph side by side, settling each layer's weights in turn."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto

from ...core.arrays import Tensor
from ...core.terminal import progress
from .calibration import by_channel
from .grid import Rounded, nearest, whole_bias
from .layout import Layer, Layout, Step
from .rounding import can_fit, fit
from .walk import run_step, walk
from .writer import Scheme


def fit_weights(layout: Layout, scheme: Scheme, tensors: Tensor, seed: int, compensate: bool = True) -> Scheme:
    """The scheme with corrected biases and, if `compensate`, with refitted weights."""
    random = np.random.default_rng(seed)
    weights = {}

    def snapped(values: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: value if name in scheme.floating else scheme.grid(name).snap(value) for name, value in values.items()
        }

    rough = snapped({layout.input: tensors})
    with progress("fitting weights", len(layout.steps)) as advance:
        for step, exact in walk(layout, tensors):
            name = step.nodes[0].output[0]
            layer = layout.layers.get(name)
            if layer and layer.source not in scheme.floating:
                source = scheme.grid(layer.source)
                if compensate and can_fit(layer):
                    rounded = fit(layer, source, exact[layer.source], rough[layer.source], random)
                else:
                    rounded = _correct_bias(layout, layer, nearest(layer.weights, layer.bias, source), exact, rough)
                weights[name] = replace(rounded, bias=whole_bias(rounded, source))
                results = _run(layout, step, rough, layer, weights[name])
            else:
                results = run_step(layout, step, rough)
            rough = {name: rough[name] for name in exact if name in rough} | snapped(results)
            advance()
    return replace(scheme, weights=weights)


def _correct_bias(
    layout: Layout, layer: Layer, rounded: Rounded, exact: dict[str, Tensor], rough: dict[str, Tensor]
) -> Rounded:
    """Give each output channel the mean that it has in the float graph."""
    if not layer.has_bias:
        return rounded
    name = layer.node.output[0]
    alone = Step((layer.node,), (layer.source,), (name,))
    shift = run_step(layout, alone, exact)[name] - _run(layout, alone, rough, layer, rounded)[name]
    return replace(rounded, bias=rounded.bias + by_channel(shift, np.mean))


def _run(layout: Layout, step: Step, values: dict[str, Tensor], layer: Layer, rounded: Rounded) -> dict[str, Tensor]:
    node = NodeProto()
    node.CopyFrom(layer.node)
    changed = {node.input[1]: np.moveaxis(rounded.weights, 0, layer.axis)}
    if layer.has_bias:
        node.input[2:] = [f"{node.output[0]}.corrected"]
        changed[node.input[2]] = rounded.bias
    return run_step(layout, replace(step, nodes=(node, *step.nodes[1:])), values, changed)
