"""Paddle's operations as ONNX nodes, for one image of a fixed size. Each takes the graph, attributes and inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper

from ...core.errors import MotError
from ...graph.edit import Graph
from ...graph.simplify import OPSET, evaluate
from .inference import IMAGE, companions
from .program import INPUTS, PARAMETER, Entry, Program

Attributes: TypeAlias = Entry
Value: TypeAlias = str | list[str]
"""A tensor's name, or those of a list of tensors. An input that is left out is ""."""
Results: TypeAlias = Value | tuple[Value, ...]


class Writer(Graph):
    """A graph in which all that does not depend on the image is computed at once."""

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        name = self.append(operator, inputs, f"{operator.lower()}{len(self.nodes)}", **attributes)
        if name not in self.shapes:
            raise ValueError("its shapes do not fit")
        if (values := evaluate(self, self.nodes[-1])) is not None:
            self.nodes.pop()
            self.constants[name] = values[0]
        return name

    def numbers(self, value: Value) -> list[int]:
        """A constant's values. They are whole wherever they serve as axes or sizes."""
        names = [value] if isinstance(value, str) else value
        if any(name not in self.constants for name in names):
            raise ValueError("its settings depend on the image")
        return [number for name in names for number in self.constants[name].ravel().tolist()]

    def like(self, x: str, number: ArrayLike) -> np.ndarray:
        return np.array(number, helper.tensor_dtype_to_np_dtype(self.type_of(x)))

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", x, _indices(shape))

    def split(self, x: str, sizes: Sequence[int], axis: int) -> list[str]:
        names = [self.fresh(f"{x}.part") for _ in sizes]
        self.nodes.append(helper.make_node("Split", [x, self.add_constant("sizes", _indices(sizes))], names, axis=axis))
        self.infer(self.nodes[-1])
        return names


def translate(program: Program, parameters: Mapping[int, np.ndarray], width: int, height: int) -> onnx.ModelProto:
    image = helper.make_tensor_value_info(IMAGE, TensorProto.FLOAT, (1, 3, height, width))
    opsets = [helper.make_opsetid("", OPSET)]
    graph = Writer(helper.make_model(helper.make_graph([], "main", [image], []), opset_imports=opsets))
    values: dict[int, Value] = {0: ""}
    given = {name: graph.add_constant(name, value) for name, value in companions(width, height).items()} | {
        IMAGE: IMAGE
    }
    for operation in program.operations:
        kind, at = operation.kind, operation.attributes
        if kind == PARAMETER:
            results: Results = graph.add_constant(at["name"], parameters[operation.outputs[0]])
        elif kind in INPUTS:
            if at["name"] not in given:
                raise MotError(f"it takes the input {at['name']!r}, and only {', '.join(given)} can be supplied")
            results = given[at["name"]]
        else:
            try:
                if "quantize" in kind:
                    raise MotError("it is already quantized; import the float model and use `mot quantize`")
                if kind not in OPERATIONS:
                    raise ValueError("it has no ONNX form here")
                if at.get("data_format", "NCHW") not in ("NCHW", "AnyLayout"):
                    raise ValueError("its channels come last")
                results = OPERATIONS[kind](graph, at, *(values[number] for number in operation.inputs))
            except ValueError as error:
                raise MotError(
                    f"cannot convert its {kind} operation: {error}; convert it with paddle2onnx, and import that"
                ) from None
        values.update(zip(operation.outputs, results if isinstance(results, tuple) else [results], strict=False))
    graph.cut([str(values[number]) for number in program.outputs])
    return graph.to_model()


def _indices(numbers: Sequence[float]) -> np.ndarray:
    return np.array(numbers, np.int64)


def _window(at: Attributes) -> dict[str, object]:
    if at["padding_algorithm"] == "SAME":
        return {"strides": at["strides"], "auto_pad": "SAME_UPPER"}
    pads = [0, 0] if at["padding_algorithm"] == "VALID" else at["paddings"]
    return {"strides": at["strides"], "pads": pads * 2 if len(pads) == 2 else pads[::2] + pads[1::2]}


def _conv(graph: Writer, at: Attributes, x: str, kernel: str) -> str:
    layout = {"kernel_shape": graph.shapes[kernel][2:], "dilations": at["dilations"], "group": at["groups"]}
    return graph.node("Conv", x, kernel, **layout, **_window(at))


def _pool(graph: Writer, at: Attributes, x: str, size: Value) -> str:
    kind, kernel = "Max" if at["pooling_type"] == "max" else "Average", graph.numbers(size)
    if at["global_pooling"] or (at["adaptive"] and kernel == [1, 1]):
        return graph.node(f"Global{kind}Pool", x)
    if at["adaptive"]:
        raise ValueError("it adapts to a grid")
    counting = {} if kind == "Max" else {"count_include_pad": int(not at["exclusive"])}
    return graph.node(f"{kind}Pool", x, kernel_shape=kernel, ceil_mode=int(at["ceil_mode"]), **counting, **_window(at))


def _mean(graph: Writer, at: Attributes, x: str, over: Value = "") -> str:
    rank = len(graph.shapes[x])
    axes = sorted(axis % rank for axis in (graph.numbers(over) if over else at["axis"])) or list(range(rank))
    if axes == [2, 3] and rank == 4 and at["keepdim"]:
        return graph.node("GlobalAveragePool", x)
    return graph.node("ReduceMean", x, axes=axes, keepdims=int(at["keepdim"]))


def _interpolate(graph: Writer, at: Attributes, x: str, size: str, sizes: Value, scale: str) -> str:
    if size or sizes or at["out_h"] > 0:
        wanted = graph.numbers(sizes or size) if size or sizes else (at["out_h"], at["out_w"])
        factors = np.divide(wanted, graph.shapes[x][2:])
    else:
        factors = np.resize(graph.numbers(scale) if scale else at["scale"], 2)
    nearest = at["interp_method"] == "nearest"
    places = "align_corners" if at["align_corners"] else "asymmetric" if nearest or at["align_mode"] else "half_pixel"
    mode = {"mode": "nearest", "nearest_mode": "floor"} if nearest else {"mode": "linear"}
    scales = np.array([1, 1, *factors], np.float32)
    return graph.node("Resize", x, "", scales, coordinate_transformation_mode=places, **mode)


def _scale(graph: Writer, at: Attributes, x: str, by: str) -> str:
    (factor,) = graph.numbers(by)
    shift = at["bias"] if at["bias_after_scale"] else at["bias"] * factor
    x = x if factor == 1 else graph.node("Mul", x, graph.like(x, factor))
    return graph.node("Add", x, graph.like(x, shift)) if shift else x


def _split(graph: Writer, at: Attributes, x: str, *settings: Value) -> list[str]:
    (axis,) = graph.numbers(settings[-1])
    length = graph.shapes[x][axis]
    sizes = [length // at["num"]] * at["num"] if "num" in at else graph.numbers(settings[0])
    return graph.split(x, [length - sum(sizes) - 1 if size < 0 else size for size in sizes], axis)


def _slice(graph: Writer, at: Attributes, x: str, starts: Value, ends: Value, steps: Value = "") -> str:
    bounds = graph.numbers(starts), graph.numbers(ends), at["axes"]
    x = graph.node("Slice", x, *map(_indices, (*bounds, graph.numbers(steps) if steps else [1] * len(at["axes"]))))
    return graph.node("Squeeze", x, _indices(at["decrease_axis"])) if at.get("decrease_axis") else x


def _flatten(graph: Writer, at: Attributes, x: str) -> str:
    shape = graph.shapes[x]
    first, end = at["start_axis"] % len(shape), at["stop_axis"] % len(shape) + 1
    return graph.reshape(x, [*shape[:first], math.prod(shape[first:end]), *shape[end:]])


def _stack(graph: Writer, at: Attributes, parts: list[str]) -> str:
    return graph.node("Concat", *(graph.node("Unsqueeze", x, _indices([at["axis"]])) for x in parts), axis=at["axis"])


def _tile(graph: Writer, at: Attributes, x: str, times: Value) -> str:
    repeats, shape = graph.numbers(times), graph.shapes[x]
    x = graph.reshape(x, [1] * (len(repeats) - len(shape)) + list(shape))
    return graph.node("Tile", x, _indices([1] * (len(shape) - len(repeats)) + repeats))


def _flip(graph: Writer, at: Attributes, x: str) -> str:
    for axis in at["axis"]:
        x = graph.node("Gather", x, _indices(range(graph.shapes[x][axis])[::-1]), axis=axis)
    return x


def _matmul(graph: Writer, at: Attributes, a: str, b: str) -> str:
    if at["transpose_x"] or at["transpose_y"]:
        raise ValueError("it transposes")
    return graph.node("MatMul", a, b)


def _meshgrid(graph: Writer, at: Attributes, axes: list[str]) -> list[str]:
    grids = np.meshgrid(*(graph.like(axis, graph.numbers(axis)) for axis in axes), indexing="ij")
    return [graph.add_constant("grid", grid) for grid in grids]


def _yolo_box(graph: Writer, at: Attributes, x: str, _image_size: str) -> tuple[str, str]:
    if at["iou_aware"]:
        raise ValueError("it predicts overlaps too")
    anchors, reach = np.array(at["anchors"], np.float32).reshape(-1, 1, 2), at["scale_x_y"]
    rows, columns = graph.shapes[x][2:]
    table = graph.node("Transpose", graph.reshape(x, [1, len(anchors), -1, rows * columns]), perm=[0, 1, 3, 2])
    shift, growth, objectness, classes = graph.split(table, [2, 2, 1, at["class_num"]], 3)
    cells = np.stack(np.meshgrid(range(columns), range(rows)), -1).reshape(-1, 2) - (reach - 1) / 2
    centre = graph.node("Mul", graph.node("Sigmoid", shift), graph.like(x, reach * at["downsample_ratio"]))
    centre = graph.node("Add", centre, graph.like(x, cells * at["downsample_ratio"]))
    half = graph.node("Mul", graph.node("Exp", growth), anchors / 2)
    boxes = graph.node("Concat", graph.node("Sub", centre, half), graph.node("Add", centre, half), axis=3)
    scores = graph.node("Mul", graph.node("Sigmoid", objectness), graph.node("Sigmoid", classes))
    return graph.reshape(boxes, [1, -1, 4]), graph.reshape(scores, [1, -1, at["class_num"]])


def _plain(operator: str, **renamed: str) -> Callable[..., str]:
    """`renamed` gives Paddle's name for each of the operator's attributes."""
    return lambda graph, at, *inputs: graph.node(operator, *inputs, **{new: at[old] for new, old in renamed.items()})


def _listing(operator: str) -> Callable[..., str]:
    return lambda graph, at, x, numbers: graph.node(operator, x, _indices(graph.numbers(numbers)))


def _gated(gate: str, **attributes: float) -> Callable[..., str]:
    return lambda graph, at, x: graph.node("Mul", x, graph.node(gate, x, **attributes))


def _constant(compute: Callable[..., ArrayLike]) -> Callable[..., str]:
    def operation(graph: Writer, at: Attributes, *inputs: Value) -> str:
        return graph.add_constant("constant", np.array(compute(at, *map(graph.numbers, inputs)), at["dtype"]))

    return operation


OPERATIONS: dict[str, Callable[..., Results]] = {
    "0.combine": lambda graph, at, *parts: list(parts),
    "0.slice": lambda graph, at, parts: parts[at["index"]],
    "0.split": lambda graph, at, parts: tuple(parts),
    "add": _plain("Add"),
    "arange": _constant(lambda at, start, end, step: np.arange(*start, *end, *step)),
    "assign": lambda graph, at, x: x,
    "assign_value": _constant(lambda at, *_: np.reshape(at["values"], at["shape"])),
    "batch_norm": lambda graph, at, x, mean, variance, scale, shift: graph.node(
        "BatchNormalization", x, scale, shift, mean, variance, epsilon=at["epsilon"]
    ),
    "bilinear_interp": _interpolate,
    "cast": lambda graph, at, x: graph.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(at["dtype"]))),
    "clip": lambda graph, at, x, *ends: graph.node("Clip", x, *(graph.like(x, *graph.numbers(end)) for end in ends)),
    "concat": lambda graph, at, parts, axis: graph.node("Concat", *parts, axis=graph.numbers(axis)[0]),
    "conv2d": _conv,
    "depthwise_conv2d": _conv,
    "divide": _plain("Div"),
    "exp": _plain("Exp"),
    "flatten": _flatten,
    "flip": _flip,
    "full": _constant(lambda at: np.full(at["shape"], at["value"])),
    "full_int_array": _constant(lambda at: at["value"]),
    "full_with_tensor": _constant(lambda at, value, shape: np.full(shape, *value)),
    "hardsigmoid": _plain("HardSigmoid", alpha="slope", beta="offset"),
    "hardswish": _gated("HardSigmoid", alpha=1 / 6, beta=0.5),
    "leaky_relu": _plain("LeakyRelu", alpha="negative_slope"),
    "matmul": _matmul,
    "mean": _mean,
    "meshgrid": _meshgrid,
    "multiply": _plain("Mul"),
    "nearest_interp": _interpolate,
    "pool2d": _pool,
    "relu": _plain("Relu"),
    "relu6": lambda graph, at, x: graph.node("Clip", x, graph.like(x, 0), graph.like(x, 6)),
    "reshape": _listing("Reshape"),
    "scale": _scale,
    "shape": lambda graph, at, x: graph.add_constant("shape", np.array(graph.shapes[x], np.int32)),
    "shape64": _plain("Shape"),
    "sigmoid": _plain("Sigmoid"),
    "silu": _gated("Sigmoid"),
    "slice": _slice,
    "softmax": _plain("Softmax", axis="axis"),
    "split": _split,
    "split_with_num": _split,
    "sqrt": _plain("Sqrt"),
    "squeeze": _listing("Squeeze"),
    "stack": _stack,
    "strided_slice": _slice,
    "subtract": _plain("Sub"),
    "swish": _gated("Sigmoid"),
    "tile": _tile,
    "transpose": _plain("Transpose", perm="perm"),
    "unsqueeze": _listing("Unsqueeze"),
    "yolo_box": _yolo_box,
}
