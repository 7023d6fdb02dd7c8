"""What a graph does to its image before the first layer."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from ..core.model import Preprocess
from .edit import Graph
from .rewrite import channel_affine

_PICKS = {"Gather", "Slice", "Split", "Unsqueeze", "Concat"}
_LEAST_PIXEL_DEVIATION = 16  # a graph that divides its input by less expects 0-1, not 0-255


def strip_normalisation(graph: Graph, steps: Preprocess, reorderings: bool) -> Preprocess:
    """Move a normalisation that the graph does itself into the preprocessing, where it replaces that of `steps`.

    With `reorderings`, a swap of red and blue goes too: the first convolution takes the order of `steps`.
    """
    consumers = graph.consumers()
    image, scale, shift = graph.inputs[0], np.ones(3), np.zeros(3)
    while after := consumers[image]:
        if len(after) == 1 and (affine := channel_affine(graph, after[0], image)):
            image, scale, shift = after[0].output[0], scale * affine[0], shift * affine[0] + affine[1]
        elif reorderings and (swapped := _swapped(graph, image)):
            image, scale, shift = swapped, scale[::-1], shift[::-1]
        else:
            break
    graph.cut(graph.outputs, [image])
    if (scale == 1).all() and not shift.any():
        return steps
    mean, std = -shift / scale, 1 / scale
    unit = 255 if std.max() < _LEAST_PIXEL_DEVIATION and abs(mean).max() <= 1 else 1
    return replace(steps, mean=tuple((mean * unit + 0.0).round(4).tolist()), std=tuple((std * unit).round(4).tolist()))


def _swapped(graph: Graph, image: str) -> str | None:
    """The image after the nodes that pick its channels and put them together again."""
    for node in takewhile(lambda node: node.op_type in _PICKS, graph.downstream([image])):
        if graph.shapes.get(node.output[0]) == graph.shapes[image]:
            return str(node.output[0])
    return None
