"""Leaves a graph with the image as its only input. What else it takes is the same for every frame."""

import numpy as np
import onnx

from mot_cli.api import MotError
from mot_cli.api.graph import Graph, with_plain_inputs


def image_only(source: onnx.ModelProto, size: tuple[int, int]) -> tuple[Graph, bool]:
    """The graph, and whether its image may have another size. An image of free size gets `size`, width first."""
    graph = with_plain_inputs(source, size)
    images = [name for name in graph.inputs if len(graph.shapes[name]) == 4 and graph.shapes[name][1] == 3]
    if len(images) != 1:
        shapes = ", ".join(f"{name} {list(graph.shapes[name])}" for name in graph.inputs)
        raise MotError(f"a detector takes one colour image, of shape [1, 3, height, width], and it takes {shapes}")
    height, width = graph.shapes[images[0]][2:]
    others = [name for name in graph.inputs if name not in images]
    for name in others:
        shape, words = graph.shapes[name], name.lower()
        value: int | tuple[int, int]
        if "mask" in words or ("scale" in words and shape[-1:] == (2,)):
            value = 1
        elif "shape" in words and shape[-1:] == (2,):
            value = height, width
        elif shape[-1:] == (2,):  # some want the width first and some the height, and a square suits both
            value = max(width, height)
        elif "txt" in words or "text" in words or "input_ids" in words:
            raise MotError(f"it takes its classes as text, in the input {name!r}; export it with its classes fixed")
        else:
            raise MotError(f"it takes {name!r} {list(shape)} beside the image; export it without that input")
        kind = onnx.helper.tensor_dtype_to_np_dtype(graph.type_of(name))
        graph.constants[name] = np.full(shape, value, kind)
    graph.inputs = images
    graph.infer_shapes()
    declared = [value.type.tensor_type.shape.dim for value in source.graph.input]
    free = any(len(axes) == 4 and sum(axis.dim_value <= 0 for axis in axes[1:]) >= 2 for axes in declared)
    return graph, free and not others and (width, height) == size
