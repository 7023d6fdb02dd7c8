"""Integer weights that make up for the errors before them, and for each other's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...core.arrays import Tensor
from ...graph.edit import attribute
from .grid import HIGHEST, Grid, Rounded, weight_scales
from .layout import Layer

PATCHES = 16384
MAX_PATCH_VALUES = 2**24
DAMPING = 0.05
MAX_FAN_IN = 4608  # 3x3x512; the solve is cubic in it
BLOCK = 32


def _t(matrices: NDArray[np.floating]) -> NDArray[np.floating]:
    return matrices.swapaxes(1, 2)


def can_fit(layer: Layer) -> bool:
    plain = layer.node.op_type == "Conv" and attribute(layer.node, "auto_pad", "NOTSET") == "NOTSET"
    return plain and layer.weights.ndim == 4 and layer.weights[0].size <= MAX_FAN_IN


def fit(layer: Layer, source: Grid, exact: Tensor, rough: Tensor, random: np.random.Generator) -> Rounded:
    """Weights and bias that give, from the quantized graph's `rough` input, what the float ones give from `exact`."""
    groups = attribute(layer.node, "group", 1)
    weights = layer.weights.reshape(groups, len(layer.weights) // groups, -1).astype(np.float64)
    wanted, found = _patches(layer, (exact, rough), groups, random)
    count, fan_in = found.shape[1:]
    wanted_mean, found_mean = wanted.mean(axis=1, keepdims=True), found.mean(axis=1, keepdims=True)
    found -= found_mean
    error = wanted - wanted_mean - found
    covariance = (_t(found) @ found).astype(np.float64) / count
    # Few patches (a gate sees one an image) hold the weights nearer to where they were.
    damping = np.einsum("gii->gi", covariance) * (DAMPING + fan_in / count) + source.scale**2 / 12
    np.einsum("gii->gi", covariance)[:] += damping
    inverse = np.linalg.inv(covariance)
    refitted = weights + (weights.astype(np.float32) @ _t(error) @ found / count) @ inverse

    flat = refitted.reshape(len(layer.weights), -1)
    scales = weight_scales(flat.astype(np.float32), layer.bias, source)
    steps = scales.reshape(groups, -1, 1)
    levels = _round_in_turn(refitted / steps, covariance)
    bias = layer.bias + (weights @ _t(wanted_mean) - (levels * steps) @ _t(found_mean)).ravel()
    return Rounded(levels.astype(np.int8).reshape(layer.weights.shape), scales, bias.astype(np.float32))


def _patches(layer: Layer, inputs: tuple[Tensor, ...], groups: int, random: np.random.Generator) -> list[Tensor]:
    """For each input, (groups, patches, fan-in): what the kernel sees, at the same random places."""
    top, left, bottom, right = attribute(layer.node, "pads", [0] * 4)
    strides, dilations = (attribute(layer.node, name, [1, 1]) for name in ("strides", "dilations"))
    window = [(size - 1) * gap + 1 for size, gap in zip(layer.weights.shape[2:], dilations, strict=True)]
    patches, places = [], None
    for values in inputs:
        images = values.reshape(-1, *values.shape[-3:]).transpose(0, 2, 3, 1)
        padded = (
            np.pad(images, ((0, 0), (top, bottom), (left, right), (0, 0))) if top + left + bottom + right else images
        )
        views = sliding_window_view(padded, window, axis=(1, 2))
        views = views[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
        if places is None:
            total = int(np.prod(views.shape[:3]))
            count = min(total, PATCHES, MAX_PATCH_VALUES // views[0, 0, 0].size)
            places = np.unravel_index(np.sort(random.choice(total, count, replace=False)), views.shape[:3])
        chosen = views[places]
        patches.append(np.ascontiguousarray(chosen.reshape(len(chosen), groups, -1).transpose(1, 0, 2)))
    return patches


def _round_in_turn(levels: NDArray[np.float64], covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round one input's weights at a time, and let those not yet rounded absorb the error, as GPTQ does."""
    order = np.argsort(-np.einsum("gii->gi", covariance), axis=1, kind="stable")[:, None, :]
    ordered = np.take_along_axis(np.take_along_axis(covariance, order, 2), order.swapaxes(1, 2), 1)
    spread = _t(np.linalg.cholesky(np.linalg.inv(ordered)))
    levels = np.take_along_axis(levels, order, 2)
    for start in range(0, levels.shape[2], BLOCK):
        end = min(start + BLOCK, levels.shape[2])
        errors = np.empty_like(levels[:, :, start:end])
        for column in range(start, end):
            rounded = np.clip(np.rint(levels[:, :, column]), -HIGHEST, HIGHEST)
            errors[:, :, column - start] = error = (levels[:, :, column] - rounded) / spread[:, None, column, column]
            levels[:, :, column] = rounded
            levels[:, :, column + 1 : end] -= error[:, :, None] * spread[:, None, column, column + 1 : end]
        levels[:, :, end:] -= errors @ spread[:, start:end, end:]
    return np.take_along_axis(levels, order.argsort(axis=2), 2)
