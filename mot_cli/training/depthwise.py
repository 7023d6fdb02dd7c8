"""Depthwise convolution with faster gradients.

On a CPU, torch has only slow general code for the gradient of kernels over 3x3, and for that of a strided
convolution's input in bfloat16. The two take most of a mobile network's step.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.compiled import kernel


class _Context(Protocol):
    """What torch hands from the forward pass to the backward one."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    layout: tuple[Sequence[int], Sequence[int]]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        context: _Context, x: Tensor, weight: Tensor, bias: Tensor | None, strides: Sequence[int], pads: Sequence[int]
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.layout = strides, pads
        return F.conv2d(x, weight, bias, strides, pads, groups=len(weight))

    @staticmethod
    def backward(context: _Context, slope: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (strides, pads) = context.saved_tensors, context.layout
        slope = slope.contiguous(memory_format=torch.channels_last)
        for_input = None
        if context.needs_input_grad[0]:
            layout = strides, pads, (1, 1), False, (0, 0), len(weight), (True, False, False)
            kind = slope.dtype if max(strides) == 1 else torch.float32
            like = torch.empty_like(x, dtype=kind)  # only its shape and layout are read
            for_input = torch.ops.aten.convolution_backward(slope.to(kind), like, weight.to(kind), None, *layout)[0]
        sums, totals = torch.zeros(*weight.shape[2:], len(weight)), torch.zeros(len(weight))
        for image, slopes in zip(x.detach().permute(0, 2, 3, 1), slope.permute(0, 2, 3, 1), strict=True):
            seen, given = (part.float().contiguous().numpy() for part in (image, slopes))  # one image stays cached
            _correlate(seen, given, sums.numpy(), totals.numpy(), *strides, *pads)
        return for_input, sums.permute(2, 0, 1)[:, None], totals if context.needs_input_grad[2] else None, None, None


@kernel(fastmath=True)
def _correlate(
    image: np.ndarray,
    slopes: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    down: int,
    across: int,
    top: int,
    left: int,
) -> None:
    """Add one image's share to the weights' and the biases' gradients. Channels are last in every array."""
    height, width, channels = image.shape
    for y in range(slopes.shape[0]):
        for x in range(slopes.shape[1]):
            for channel in range(channels):
                totals[channel] += slopes[y, x, channel]
        for row in range(max(0, top - y * down), min(sums.shape[0], height + top - y * down)):
            line, given = image[y * down + row - top], slopes[y]
            for column in range(sums.shape[1]):
                first = max(0, -((column - left) // across))
                end = min(slopes.shape[1], (width - 1 + left - column) // across + 1)
                fours, into, shift = first + max(0, end - first) // 4 * 4, sums[row, column], column - left
                for x in range(first, fours, 4):  # four at a time, for a quarter of the stores
                    at = x * across + shift
                    a, b, c, d = line[at], line[at + across], line[at + 2 * across], line[at + 3 * across]
                    p, q, r, s = given[x], given[x + 1], given[x + 2], given[x + 3]
                    for k in range(channels):
                        into[k] += a[k] * p[k] + b[k] * q[k] + c[k] * r[k] + d[k] * s[k]
                for x in range(fours, end):
                    a, p = line[x * across + shift], given[x]
                    for k in range(channels):
                        into[k] += a[k] * p[k]
