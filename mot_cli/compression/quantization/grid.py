"""Uniform affine quantization. Equations are numbered as in the paper on compression for head tracking."""

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Tensor

Number = TypeVar("Number", bound=np.number)
LOWEST, HIGHEST = -128, 127
SMALLEST_SCALE = 1e-8
BIAS_LEVELS = 2**24
"""Engines add the bias to a 32-bit sum of products. This leaves room for the sum, and float32 holds it exactly."""

Range: TypeAlias = tuple[float, float]
"""The lowest and the highest value that a tensor keeps."""


@dataclass(frozen=True)
class Grid:
    """The 256 values of one activation tensor."""

    scale: float
    zero: int = 0

    @classmethod
    def spanning(cls, span: Range, symmetric: bool) -> "Grid":
        low, high = min(span[0], 0.0), max(span[1], 0.0)  # padding needs an exact zero
        step = max(-low, high) / HIGHEST if symmetric else (high - low) / (HIGHEST - LOWEST)
        scale = float(np.float32(max(step, SMALLEST_SCALE)))
        return cls(scale, 0 if symmetric else LOWEST + round(-low / scale))

    def snap(self, values: Tensor) -> Tensor:
        """Eq. 3.8, with the clamping that it leaves out."""
        levels = np.rint(values / np.float32(self.scale))  # Eq. 3.6
        np.clip(levels, LOWEST - self.zero, HIGHEST - self.zero, out=levels)
        levels *= np.float32(self.scale)  # Eq. 3.7
        return levels


@dataclass(frozen=True)
class Rounded:
    """One layer's weights as integers, with the output channel first, and its float bias."""

    levels: NDArray[np.int8]
    scales: Tensor
    bias: Tensor

    @property
    def weights(self) -> Tensor:
        return self.levels * per_channel(self.scales, self.levels.ndim)


def per_channel(values: NDArray[Number], rank: int) -> NDArray[Number]:
    return values.reshape(-1, *[1] * (rank - 1))


def weight_scales(weights: Tensor, bias: Tensor, source: Grid) -> Tensor:
    """A scale for each output channel; a dead channel's is raised until its bias fits the accumulator."""
    largest = np.abs(weights).reshape(len(weights), -1).max(axis=1)
    floor = np.maximum(np.abs(bias) / (source.scale * BIAS_LEVELS), SMALLEST_SCALE)
    return np.maximum(largest / HIGHEST, floor).astype(np.float32)


def nearest(weights: Tensor, bias: Tensor, source: Grid) -> Rounded:
    """Round each weight on its own."""
    scales = weight_scales(weights, bias, source)
    return Rounded(np.rint(weights / per_channel(scales, weights.ndim)).astype(np.int8), scales, bias)


def whole_bias(layer: Rounded, source: Grid) -> Tensor:
    """The bias as a whole number of accumulator steps, so that integer and float engines add the same."""
    step = layer.scales * np.float32(source.scale)
    return (np.rint(layer.bias / step) * step).astype(np.float32)
