"""A layer's rescaling, cut down to what one DSP does: a short multiplier and offset by channel, and one shift."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..abi import HIGHEST, LOWEST
from ..network import Add, Convolve, GlobalPool, Layer, Multiply, Rescale, Unsupported

MULTIPLIER_BITS = 18  # the narrow port of a DSP48E2, with the sign
GUARD_BITS = 3  # more are taken where rounding the multipliers could move a code by 2**-GUARD_BITS
WORD_BITS = 32


class Scaling(NamedTuple):
    """code = clamp((total * multiplier + (offset << offset_shift)) >> shift), with the total taken over raw codes."""

    multipliers: NDArray[np.int32]
    offsets: NDArray[np.int32]
    total_bits: int
    multiplier_bits: int
    offset_shift: int
    shift: int

    @classmethod
    def of(cls, layer: Layer) -> "Scaling":
        """Exact for a layer that has been `narrowed`."""
        (largest, added), steps = _totals(layer), layer.rescale
        folded = steps.offset - added * steps.multiplier
        spare = max(_bits(folded) - WORD_BITS, 0)
        multipliers, offsets = steps.multiplier.astype(np.int32), (folded >> spare).astype(np.int32)
        return cls(multipliers, offsets, _bits(largest), _bits(multipliers), spare, int(steps.shift[0]))

    @property
    def sum_bits(self) -> int:
        return max(self.total_bits + self.multiplier_bits, _bits(self.offsets) + self.offset_shift) + 1


def narrowed(layer: Layer) -> Layer:
    """With the rescaling that the hardware computes, so that the reference computes it too."""
    steps, (largest, added) = layer.rescale, _totals(layer)
    gains, biases = np.ldexp(steps.multiplier, -steps.shift), np.ldexp(steps.offset, -steps.shift)
    reach = 2 * largest * np.abs(gains) + 2 * (HIGHEST - LOWEST)
    biases = biases.clip(-reach, reach)  # a channel that always saturates must not coarsen the others' offsets
    filling = MULTIPLIER_BITS - 1 - int(np.frexp(np.abs(gains).max() * (1 + 2.0**-MULTIPLIER_BITS))[1])
    shift = max(min(filling, int(steps.shift.min())), _bits(largest) + GUARD_BITS - 1)
    if _bits(largest) > WORD_BITS or np.abs(gains).max() >= 2.0 ** (WORD_BITS - 2 - shift) or shift > steps.shift.min():
        raise Unsupported("its sums or scales span too wide a range for a streaming kernel")
    multiplier, offset = (np.rint(np.ldexp(x, shift)).astype(np.int64) for x in (gains, biases))
    wide = replace(layer, rescale=Rescale(multiplier, offset, np.full_like(offset, shift), steps.low, steps.high))
    short = Scaling.of(wide)
    offset = (short.offsets.astype(np.int64) << short.offset_shift) + added * multiplier
    return replace(wide, rescale=replace(wide.rescale, offset=offset))


def _bits(values: NDArray[np.signedinteger] | int) -> int:
    """Of a signed integer that holds them all."""
    return int(np.maximum(values, ~np.asarray(values)).max()).bit_length() + 1


def _totals(layer: Layer) -> tuple[int, NDArray[np.int64] | int]:
    """The largest size of a total, and what the input's zero point has added to each channel's."""
    zero = layer.zeros[0]
    match layer.operator:
        case Convolve(_, weights):
            rows = weights.reshape(len(weights), -1).astype(np.int64)
            return int(np.abs(rows).sum(axis=1).max()) * -LOWEST, zero * rows.sum(axis=1)
        case GlobalPool(largest=False):
            return layer.inputs[0].pixels * -LOWEST, zero * layer.inputs[0].pixels
        case Add(gains):
            return (HIGHEST - LOWEST) * sum(map(abs, gains)), 0
        case Multiply():
            return (HIGHEST - LOWEST) ** 2, 0
    return -LOWEST, zero
