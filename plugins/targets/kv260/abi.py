"""What the compiler, the hardware and the emulator agree on: sizes, operations and bit layouts. It runs in bundles.

A word holds one pixel of LANES channels, which are called a block. A feature map is [block][row][column] words, and the
lanes past its last channel hold arbitrary values. Addresses count words, but for the lanes' memories, where an
address names one word of every lane.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

LANES = 16
WORD_BITS = 8 * LANES
PIXELS = 4  # that the multipliers work on at once
WINDOW = 8  # consecutive words that the tile gives in a cycle
DEPTHWISE_TAPS = 5  # of a kernel's row, in a cycle
RESIDENT_WORDS, STAGING_WORDS = 65536, 32768  # the tile: whole maps, then strips of the maps that lie in DDR
TILE_WORDS = RESIDENT_WORDS + STAGING_WORDS
MAX_TAPS, SCALE_SLOTS, TABLE_SLOTS, TABLE_WORDS = 1024, 64, 8, 256  # each lane's memories
QUEUE_ROWS = 32  # that each unit holds ahead
ROW_WORDS = 4
MAX_WIDTH, MAX_PIXELS = 4096, 2**22
POSITION_BITS = 11
AVERAGE_BITS = 22
LOWEST, HIGHEST = -128, 127
BELOW_ANY = -256  # less than any code minus its zero point
PLACE_BITS, COORDINATE_BITS = 17, 18  # addresses in the tile and coordinates wrap around at these sizes
# The kernel's arguments, and the offsets of their registers. A launch runs `count` rows from `first` on.
BUFFERS = {"program": 0x10, "weights": 0x1C, "memory": 0x28}
SCALARS = {"first": 0x34, "count": 0x3C}


class Operation(IntEnum):
    LOAD_MAP = 0
    LOAD_WEIGHTS = 1
    LOAD_SCALES = 2
    LOAD_TABLE = 3
    DENSE = 4
    """Each lane weighs all the channels of a word."""
    DEPTHWISE = 5
    """Each lane weighs its own channel of DEPTHWISE_TAPS neighbouring words."""
    MAX = 6
    SUM = 7
    """Of each lane's own channel in `span` words; a sum is multiplied by its block's gain."""
    MULTIPLY = 8
    """The first block's value times the second's."""
    LISTED = 9
    """A weighted sum whose taps are listed, as ENTRY, in the weights' memory."""


Layout: TypeAlias = Mapping[str, int]
"""Each field's number of bits, from the lowest bit up. A signed field has a negative number."""

# A row of the layer table either loads words, or computes one block of a strip of a layer's output.
TRANSFER: Layout = {
    "operation": 4,
    # A load waits until so many rows are computed and so many stored; any other row for loads of maps and of constants.
    **{"first_wait": 24, "second_wait": 24},
    # `words` go between `address` in DDR and `place` on the chip.
    **{"address": 26, "words": 17, "place": PLACE_BITS},
}
ROW: Layout = {
    **TRANSFER,
    # The loops, from the outermost: output rows, groups of output pixels, then the taps of a group.
    **{"rows": 13, "columns": 17, "group": 3, "blocks": 11, "tap_rows": 11, "tap_columns": 14},
    # A tap reads the tile at `source`, plus its column, plus these steps of the loops.
    **dict.fromkeys(("source", "row_step", "block_step", "tap_row_step"), PLACE_BITS),
    # Its row and column start at `top` and `left`. Outside `height` and `width` lies padding.
    **{"top": -COORDINATE_BITS, "stride_y": 15, "dilation_y": 15, "height": 17},
    **{"left": -COORDINATE_BITS, "group_step": 15, "tap_step": 15, "width": 17},
    **{"strided": 1, "span": 4},  # whether a group's pixels lie two words apart; the words of the window that count
    **{"zero": -8, "gain": -22},
    # With `paired`, the second block is another operand. If it has one pixel, `block_step` is its address.
    **{"paired": 1, "other_zero": -8, "other_gain": -22, "one_pixel": 1, "one_channel": 1},
    **{"resume": 1, "hold": 1},  # go on with the last row's sums; leave the sums to the next row
    **{"weights": 10, "scales": 6, "low": -8, "high": -8, "activate": 1, "table": 3},
    **{"keep": 1, "store": 1},  # whether the result goes to the tile, and to DDR
}
SCALE: Layout = {"multiplier": -32, "offset": -64, "shift": 6}
ENTRY: Layout = {"offset": PLACE_BITS, "gain": -24, "last": 1}


def blocks(channels: int) -> int:
    return -(-channels // LANES)


def pack(layout: Layout, fields: Mapping[str, ArrayLike], words: int = 1) -> NDArray[np.uint8]:
    """(records, bytes), from a column of values for each field."""
    bits = []
    for name, size in layout.items():
        values = np.asarray(fields[name], np.int64).reshape(-1, 1)
        beyond = values >> (size if size > 0 else -size - 1)
        if ((beyond != 0) & ((beyond != -1) | (size > 0))).any():
            raise OverflowError(f"{name} does not fit {abs(size)} bits")
        bits.append((values >> np.arange(abs(size)) & 1).astype(np.uint8))
    joined = np.concatenate(bits, axis=1)
    return np.packbits(np.pad(joined, [(0, 0), (0, words * WORD_BITS - joined.shape[1])]), axis=1, bitorder="little")


def unpack(layout: Layout, data: NDArray[np.integer], words: int = 1) -> NDArray[np.void]:
    """Records of int64 fields."""
    bits = np.unpackbits(data.view(np.uint8).reshape(-1, words * LANES), axis=1, bitorder="little")
    records, start = np.zeros(len(bits), [(name, np.int64) for name in layout]), 0
    for name, size in layout.items():
        worth = np.int64(1) << np.arange(abs(size))
        worth[-1:] *= np.sign(size)
        records[name] = bits[:, start : start + abs(size)] @ worth
        start += abs(size)
    return records
