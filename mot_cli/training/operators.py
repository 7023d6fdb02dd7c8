"""ONNX operators as torch functions. Each takes its node's attributes, then its inputs (None where one is left out)."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional as F

from .depthwise import Depthwise

Attributes: TypeAlias = Mapping[str, Any]
"""A node's own, plus `opset`, `outputs` (their number), and `shape_in` and `shape_out` (as in the static graph)."""

_MAX_INDEX = 2**62  # exporters write "to the end" as the largest int64, which torch's slices overflow on


def padding(at: Attributes, x: Tensor, kernel: Sequence[int]) -> list[int]:
    """Top, left, bottom, right."""
    mode = at.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        return list(at.get("pads", (0, 0, 0, 0)))
    steps = zip(x.shape[2:], kernel, at.get("strides", (1, 1)), at.get("dilations", (1, 1)), strict=True)
    totals = [max(0, (math.ceil(size / s) - 1) * s + (k - 1) * d + 1 - size) for size, k, s, d in steps]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if mode == "SAME_UPPER" else more + less


def _conv(at: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.ndim == 3:  # as a map of one row
        flat = {name: (1, *at[name]) for name in ("strides", "dilations") if name in at}
        before, after = at.get("pads", (0, 0))
        return _conv({**at, **flat, "pads": (0, before, 0, after)}, x[:, :, None], weight[:, :, None], bias)[:, :, 0]
    top, left, bottom, right = padding(at, x, weight.shape[2:])
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
    strides = at.get("strides", (1, 1))
    depthwise = at.get("group", 1) == len(weight) == x.shape[1] and max(at.get("dilations", (1, 1))) == 1
    if depthwise and x.is_cpu and weight.requires_grad and (max(strides) > 1 or max(weight.shape[2:]) > 3):
        return Depthwise.apply(x, weight, bias, strides, (top, left))
    return F.conv2d(x, weight, bias, strides, (top, left), at.get("dilations", 1), at.get("group", 1))


def _conv_transpose(at: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if "output_shape" in at or at.get("auto_pad", "NOTSET").startswith("SAME"):
        raise NotImplementedError("its padding is implicit")
    top, left, bottom, right = at.get("pads", (0, 0, 0, 0))
    extra_rows, extra_columns = at.get("output_padding", (0, 0))
    y = F.conv_transpose2d(x, weight, None, at.get("strides", 1), 0, 0, at.get("group", 1), at.get("dilations", 1))
    y = F.pad(y, (-left, extra_columns - right, -top, extra_rows - bottom))
    return y if bias is None else y + bias[:, None, None]


def _max_pool(at: Attributes, x: Tensor) -> Tensor:
    kernel, strides = at["kernel_shape"], at.get("strides", (1, 1))
    top, left, bottom, right = padding(at, x, kernel)
    if (top, left) != (bottom, right) or top > kernel[0] // 2 or left > kernel[1] // 2:
        x, top, left = F.pad(x, (left, right, top, bottom), value=-math.inf), 0, 0
    return F.max_pool2d(x, kernel, strides, (top, left), at.get("dilations", 1), bool(at.get("ceil_mode", 0)))


def _average_pool(at: Attributes, x: Tensor) -> Tensor:
    top, left, bottom, right = padding(at, x, at["kernel_shape"])
    if (top, left) != (bottom, right):
        raise NotImplementedError("its padding is uneven")
    if max(at.get("dilations", (1, 1))) > 1:
        raise NotImplementedError("it is dilated")
    flags = bool(at.get("ceil_mode", 0)), bool(at.get("count_include_pad", 0))
    return F.avg_pool2d(x, at["kernel_shape"], at.get("strides", (1, 1)), (top, left), *flags)


def _resize(at: Attributes, x: Tensor, *_: Tensor | None) -> Tensor:
    factors = [after / before for after, before in zip(at["shape_out"][2:], at["shape_in"][2:], strict=True)]
    size = [round(side * factor) for side, factor in zip(x.shape[2:], factors, strict=True)]
    mode = at.get("mode", "nearest")
    grid = at.get("coordinate_transformation_mode", "half_pixel" if at["opset"] >= 11 else "asymmetric")
    centred = grid in ("half_pixel", "pytorch_half_pixel")
    if mode == "nearest":
        rounding = at.get("nearest_mode", "round_prefer_floor" if at["opset"] >= 11 else "floor")
        if grid == "asymmetric" and (rounding == "floor" or (rounding == "round_prefer_floor" and factors == [2, 2])):
            return F.interpolate(x, size, mode="nearest")
        if centred and rounding.startswith("round") and all(factor.is_integer() for factor in factors):
            return F.interpolate(x, size, mode="nearest")
    if mode == "linear" and not at.get("antialias") and (centred or grid == "align_corners"):
        return F.interpolate(x, size, mode="bilinear", align_corners=not centred)
    raise NotImplementedError(f"it samples {mode}, {grid}")


def _reshape(at: Attributes, x: Tensor, _: Tensor) -> Tensor:
    """The graph's shape is for one frame of one size: carry the real batch, height and width over."""
    before, shape = tuple(at["shape_in"]), list(at["shape_out"])
    if x.shape == before:
        return x.reshape(shape)
    if shape[0] != 1:
        raise NotImplementedError("it folds the batch into another axis")
    shape[0] = len(x)
    if x.shape[1:] != before[1:]:
        if tuple(shape[-2:]) == before[-2:]:
            shape[-2:] = x.shape[-2:]
        else:
            area = math.prod(before[2:])
            shape[shape.index(area if area in shape[1:] else max(shape[1:]), 1)] = -1
    return x.reshape(shape)


def _listed(at: Attributes, name: str, given: Tensor | None) -> list[int] | None:
    """Values that older opsets keep in an attribute and newer ones in an input."""
    return at.get(name) if given is None else given.tolist()


def _slice(at: Attributes, x: Tensor, *given: Tensor | None) -> Tensor:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (_listed(at, n, g) for n, g in zip(names, (*given, *[None] * 4), strict=False))
    assert starts is not None and ends is not None
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes or range(x.ndim), steps or [1] * x.ndim, strict=False):
        if step < 0:
            raise NotImplementedError("it goes backwards")
        index[axis] = slice(start, min(end, _MAX_INDEX), step)
    return x[tuple(index)]


def _split(at: Attributes, x: Tensor, sizes: Tensor | None = None) -> Sequence[Tensor]:
    axis = at.get("axis", 0)
    return x.split(_listed(at, "split", sizes) or math.ceil(x.shape[axis] / at["outputs"]), axis)


def _gather(at: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    return x[(slice(None),) * (at.get("axis", 0) % x.ndim) + (indices.long(),)]


def _gemm(at: Attributes, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    y = at.get("alpha", 1.0) * ((a.T if at.get("transA") else a) @ (b.T if at.get("transB") else b))
    return y if c is None else y + at.get("beta", 1.0) * c


def _clip(at: Attributes, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    least = at.get("min", -math.inf) if low is None else low.item()
    return F.hardtanh(x, least, at.get("max", math.inf) if high is None else high.item())


def _pad(
    at: Attributes, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None, axes: Tensor | None = None
) -> Tensor:
    if axes is not None:
        raise NotImplementedError("it names its axes")
    sizes = _listed(at, "pads", pads) or []
    last_first = [sizes[axis + side] for axis in reversed(range(x.ndim)) for side in (0, x.ndim)]
    if (mode := str(at.get("mode", "constant"))) != "constant":
        if x.ndim != 4 or any(last_first[4:]):
            raise NotImplementedError(f"it pads more than a map's sides, in mode {mode}")
        return F.pad(x, last_first[:4], {"edge": "replicate", "wrap": "circular"}.get(mode, mode))
    return F.pad(x, last_first, value=at.get("value", 0.0) if value is None else value.item())


def _softmax(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def run(at: Attributes, x: Tensor) -> Tensor:
        if at["opset"] >= 13:
            return function(x, at.get("axis", -1))
        return function(x.flatten(at.get("axis", 1)), -1).reshape(x.shape)

    return run


def _reduce(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(at: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
        listed = _listed(at, "axes", axes)
        if not listed or 0 in [axis % x.ndim for axis in listed]:
            raise NotImplementedError("it mixes the images of a batch")
        return function(x, dim=listed, keepdim=bool(at.get("keepdims", 1)))

    return run


def _layer_norm(at: Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    scaled = F.layer_norm(x, x.shape[at.get("axis", -1) :], eps=at.get("epsilon", 1e-5)) * scale
    return scaled if bias is None else scaled + bias


def _group_norm(at: Attributes, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Without `num_groups` it is InstanceNormalization. Before opset 21, a group's channels share a scale and bias."""
    scale, bias = (part.repeat_interleave(x.shape[1] // len(part)) for part in (scale, bias))
    return F.group_norm(x, at.get("num_groups", x.shape[1]), scale, bias, at.get("epsilon", 1e-5))


def _local_response_norm(at: Attributes, x: Tensor) -> Tensor:
    if at["size"] % 2 == 0:
        raise NotImplementedError("its window has no middle")
    return F.local_response_norm(x, at["size"], at.get("alpha", 1e-4), at.get("beta", 0.75), at.get("bias", 1.0))


def _cast(at: Attributes, x: Tensor) -> Tensor:
    if at["to"] != TensorProto.FLOAT:
        raise NotImplementedError("it rounds")
    return x if x.is_floating_point() else x.float()


def _squeeze(at: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    listed = _listed(at, "axes", axes) or list(range(1, x.ndim))
    if len(x) > 1 and 0 in [axis % x.ndim for axis in listed]:
        raise NotImplementedError("it drops the batch's axis")
    return x.squeeze(listed)


def _unsqueeze(at: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    places = sorted(axis % len(at["shape_out"]) for axis in _listed(at, "axes", axes) or [])
    return functools.reduce(Tensor.unsqueeze, places, x)


def _space_to_depth(at: Attributes, x: Tensor) -> Tensor:
    by_channel = F.pixel_unshuffle(x, at["blocksize"]).unflatten(1, (x.shape[1], -1))
    return by_channel.transpose(1, 2).flatten(1, 2)


def _depth_to_space(at: Attributes, x: Tensor) -> Tensor:
    if at.get("mode", "DCR") == "DCR":
        x = x.unflatten(1, (at["blocksize"] ** 2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, at["blocksize"])


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


OPERATORS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "AveragePool": _average_pool,
    "BatchNormalization": lambda at, x, scale, bias, mean, variance: F.batch_norm(
        x, mean, variance, scale, bias, at.get("learning", False), eps=at.get("epsilon", 1e-5)
    ),
    "Cast": _cast,
    "Celu": lambda at, x: F.celu(x, at.get("alpha", 1.0)),
    "Clip": _clip,
    "Concat": lambda at, *parts: torch.cat(parts, at["axis"]),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Cos": _plain(torch.cos),
    "DepthToSpace": _depth_to_space,
    "Div": _plain(torch.div),
    "Elu": lambda at, x: F.elu(x, at.get("alpha", 1.0)),
    "Erf": _plain(torch.erf),
    "Exp": _plain(torch.exp),
    "Flatten": lambda at, x: x.reshape(math.prod(x.shape[: at.get("axis", 1)]), -1),
    "Gather": _gather,
    "Gelu": lambda at, x: F.gelu(x, approximate=at.get("approximate", "none")),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda _, x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda _, x: x.amax((2, 3), keepdim=True),
    "GroupNormalization": _group_norm,
    "HardSigmoid": lambda at, x: F.hardtanh(x * at.get("alpha", 0.2) + at.get("beta", 0.5), 0.0, 1.0),
    "HardSwish": _plain(F.hardswish),
    "Identity": lambda _, x: x,
    "InstanceNormalization": _group_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda at, x: F.leaky_relu(x, at.get("alpha", 0.01)),
    "Log": _plain(torch.log),
    "LogSoftmax": _softmax(torch.log_softmax),
    "LpNormalization": lambda at, x: F.normalize(x, at.get("p", 2), at.get("axis", -1)),
    "MatMul": _plain(torch.matmul),
    "Max": lambda _, *inputs: functools.reduce(torch.maximum, inputs),
    "MaxPool": _max_pool,
    "Mean": lambda _, *inputs: functools.reduce(torch.add, inputs) / len(inputs),
    "Min": lambda _, *inputs: functools.reduce(torch.minimum, inputs),
    "Mish": _plain(F.mish),
    "Mul": _plain(torch.mul),
    "Neg": _plain(torch.neg),
    "PRelu": lambda _, x, slope: torch.where(x >= 0, x, x * slope),
    "Pad": _pad,
    "Pow": _plain(torch.pow),
    "Reciprocal": _plain(torch.reciprocal),
    "ReduceL2": _reduce(torch.linalg.vector_norm),
    "ReduceMax": _reduce(torch.amax),
    "ReduceMean": _reduce(torch.mean),
    "ReduceMin": _reduce(torch.amin),
    "ReduceSum": _reduce(torch.sum),
    "Relu": _plain(torch.relu),
    "Reshape": _reshape,
    "Resize": _resize,
    "Selu": lambda at, x: at.get("gamma", 1.0507010) * F.elu(x, at.get("alpha", 1.6732632)),
    "Sigmoid": _plain(torch.sigmoid),
    "Sin": _plain(torch.sin),
    "Slice": _slice,
    "Softmax": _softmax(torch.softmax),
    "Softplus": _plain(F.softplus),
    "Softsign": _plain(F.softsign),
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Sqrt": _plain(torch.sqrt),
    "Squeeze": _squeeze,
    "Sub": _plain(torch.sub),
    "Sum": lambda _, *inputs: functools.reduce(torch.add, inputs),
    "Tanh": _plain(torch.tanh),
    "ThresholdedRelu": lambda at, x: F.threshold(x, at.get("alpha", 1.0), 0.0),
    "Transpose": lambda at, x: x.permute(at.get("perm") or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
    "Upsample": _resize,
}
READ_IN_PYTHON = {"Clip", "Pad", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Unsqueeze", "Upsample"}
"""The operators whose inputs after the first are settings. No gradient reaches those, so they must be constants."""
READ_IN_PYTHON |= {name for name in OPERATORS if name.startswith("Reduce")}
