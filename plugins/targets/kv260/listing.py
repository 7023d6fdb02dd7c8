"""Resampling and average pooling as lists of weighted taps, since their weights differ from pixel to pixel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import abi
from .abi import AVERAGE_BITS, POSITION_BITS
from .network import Map, Unsupported, Window

MAX_ENTRIES = 4096  # a quarter of the weights' memory, so that the next list loads meanwhile
MAX_TAPS = 2**24  # of a whole map
STRIP_WORDS = 8192


class Axis(NamedTuple):
    """Each is (outputs, taps)."""

    positions: NDArray[np.int64]
    gains: NDArray[np.int64]


class Taps(NamedTuple):
    rows: Axis
    columns: Axis
    shares: NDArray[np.int64]
    """A further factor for each output pixel."""


def resampling(rows: NDArray[np.int64], columns: NDArray[np.int64]) -> Taps:
    def axis(positions: NDArray[np.int64]) -> Axis:
        whole, part = np.divmod(positions, 2**POSITION_BITS)
        taps = 2 if part.any() else 1
        return Axis(np.c_[whole, whole + (part > 0)][:, :taps], np.c_[2**POSITION_BITS - part, part][:, :taps])

    return Taps(axis(rows), axis(columns), np.broadcast_to(np.int64(1), (len(rows), len(columns))))


def averaging(window: Window, counts_padding: bool, source: Map, output: Map) -> Taps:
    if output.pixels * window.kernel[0] * window.kernel[1] > MAX_TAPS:
        raise Unsupported(f"its kernel's area times its output's pixels is over the limit of {MAX_TAPS}")
    axes, counts = [], []
    for axis, (size, outputs) in enumerate(zip(source.shape[1:], output.shape[1:], strict=True)):
        starts = np.arange(outputs) * window.stride[axis] - window.before[axis]
        positions = starts[:, None] + np.arange(window.kernel[axis]) * window.dilation[axis]
        inside = (positions >= 0) & (positions < size)
        axes.append(Axis(positions.clip(0, size - 1), inside.astype(np.int64)))
        counts.append((positions < size + window.after[axis] if counts_padding else inside).sum(axis=1))
    return Taps(axes[0], axes[1], 2**AVERAGE_BITS // np.maximum(np.outer(*counts), 1))


def lists(taps: Taps, width: int) -> Iterator[tuple[range, range, NDArray[np.uint8]]]:
    """For each piece of the output: the input's pixels that it reads, its own pixels, and its entries."""
    (rows, columns, shares), (height, across) = taps, taps.shares.shape
    most = MAX_ENTRIES // (rows.gains.shape[1] * columns.gains.shape[1])
    top = 0
    while top < height:
        # A power of two of rows, so that a pattern that repeats gives equal lists, which are stored once.
        count = 2 ** (max(most // across, 1).bit_length() - 1)
        while count > 1 and (np.ptp(rows.positions[top : top + count]) + 1) * width > STRIP_WORDS:
            count //= 2
        down = slice(top, top := min(top + count, height))
        first, last = int(rows.positions[down].min()), int(rows.positions[down].max())
        for left in range(0, across, most):
            along = slice(left, min(left + most, across))
            offsets = (rows.positions[down, None, :, None] - first) * width + columns.positions[along, None]
            gains = rows.gains[down, None, :, None] * columns.gains[along, None] * shares[down, along, None, None]
            offsets, gains = (each.reshape(shares[down, along].size, -1) for each in (offsets, gains))
            ends = np.broadcast_to(np.arange(gains.shape[1]) == gains.shape[1] - 1, gains.shape)
            used = ends | (gains != 0)
            entries = abi.pack(abi.ENTRY, {"offset": offsets[used], "gain": gains[used], "last": ends[used]})
            start = down.start * across + left
            yield range(first * width, (last + 1) * width), range(start, start + len(gains)), entries
