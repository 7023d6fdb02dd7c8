"""Which boxes overlap, and by how much, in time about linear in their number.

Every function takes C-ordered float64 rows whose first four columns are a box: tracks, detections or bare boxes.
"""

import math
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import X1, X2, Y1, Y2
from ..core.compiled import inlined, intrinsic, kernel
from ..core.errors import MotError
from .internal import internal, internal_in_place, internal_inlined

if TYPE_CHECKING:
    from llvmlite import ir
    from numba.core import types
    from numba.core.base import BaseContext

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Pairs: TypeAlias = NDArray[np.int64]
"""(P, 2): a row of one array and a row of another."""

MAX_PAIRS = 20_000_000
_TOO_MANY = f"more than {MAX_PAIRS:,} pairs of boxes overlap in one frame; suppress duplicate detections first"
_WORD = 64
_FEW = 4 * _WORD  # up to here, comparing with every box in vector registers beats a grid
_LANES = 32
_BATCH = 4
_SIZE_SAMPLES = 32
_FAR = 1e15


@inlined
def iou(a: Floats, b: Floats) -> float:
    """Intersection over union of two rows."""
    width = max(min(a[X2], b[X2]) - max(a[X1], b[X1]), 0.0)
    height = max(min(a[Y2], b[Y2]) - max(a[Y1], b[Y1]), 0.0)
    shared = width * height
    union = (a[X2] - a[X1]) * (a[Y2] - a[Y1]) + (b[X2] - b[X1]) * (b[Y2] - b[Y1]) - shared
    return shared / union if shared > 0 else 0.0


@kernel
def touching(a: Floats, b: Floats) -> Pairs:
    """The pairs of a row of `a` and a row of `b` that share some area, in the order of `a`.

    To gate by distance, pass enlarged boxes.
    """
    room = 8 * len(a) + len(b)
    while True:
        pairs = np.empty((room + 1, 2), np.int64)  # the last row takes what does not fit
        found = _compare_all(a, b, pairs) if len(b) <= _FEW else _compare_neighbours(a, b, pairs)
        if found <= room:
            return pairs[:found]
        if found > MAX_PAIRS:
            raise MotError(_TOO_MANY)
        room = found


@kernel
def overlaps(a: Floats, b: Floats, least: float) -> tuple[Pairs, Floats]:
    """The touching pairs whose IoU is `least` or more, and those IoUs."""
    pairs = touching(a, b)
    ious = np.empty(len(pairs), np.float64)
    kept = 0
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        overlap = iou(a[i], b[j])
        pairs[kept, 0], pairs[kept, 1], ious[kept] = i, j, overlap
        kept += overlap >= least
    return pairs[:kept], ious[:kept]


@internal_in_place
def _compare_all(a: Floats, b: Floats, pairs: Pairs) -> int:
    """Fill `pairs` as far as they fit, and count them all. A word's bits hold 64 comparisons, made without a branch."""
    edges: Floats = _on_stack()
    padded, last = (len(b) + _LANES - 1) // _LANES * _LANES, len(pairs) - 1
    for lane in range(_LANES if padded else 0):
        for edge in range(4):
            edges[edge * _FEW + padded - _LANES + lane] = np.nan
    for j in range(len(b)):
        for edge in range(4):
            edges[edge * _FEW + j] = b[j, edge]
    found = 0
    for i in range(len(a)):
        for first in range(0, padded, _WORD):
            hits = _hits(a[i], edges, first)
            if first + _LANES < padded:
                hits |= _hits(a[i], edges, first + _LANES) << _LANES
            while hits:
                for _ in range(_BATCH):  # a loop that ends at the last hit is mispredicted for nearly every box
                    at = np.uint64(min(found, last))
                    pairs[at, 0], pairs[at, 1] = i, first + _trailing_zeros(hits)
                    found += hits != 0
                    hits &= hits - 1
    return found


@intrinsic
def _on_stack(_: object) -> tuple[object, object]:
    """Room for each edge of `_FEW` boxes, until the calling kernel returns. The heap is slow at this size."""
    from numba.core import cgutils, types

    def build(context: "BaseContext", builder: "ir.IRBuilder", *_: object) -> object:
        return cgutils.alloca_once(builder, context.get_data_type(types.float64), size=4 * _FEW)

    return types.CPointer(types.float64)(), build


@intrinsic
def _trailing_zeros(_: object, word: "types.Integer") -> tuple[object, object]:
    from numba.core import cgutils

    def build(_: object, builder: "ir.IRBuilder", __: object, arguments: "list[ir.Value]") -> object:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return word(word), build


@internal_inlined
def _hits(box: Floats, edges: Floats, first: int) -> int:
    """A bit for each box that this one touches, from `first` on. Their number is fixed, so no loop remains."""
    x1, y1, x2, y2 = box[X1], box[Y1], box[X2], box[Y2]
    hits = 0
    for bit in range(_LANES):
        k = first + bit
        across = (edges[X1 * _FEW + k] < x2) & (edges[X2 * _FEW + k] > x1)
        hits |= (across & (edges[Y1 * _FEW + k] < y2) & (edges[Y2 * _FEW + k] > y1)) << bit
    return hits


@internal
def _compare_neighbours(a: Floats, b: Floats, pairs: Pairs) -> int:
    """The same through a grid. It wraps around at its edges, so that a far-off box does not stretch its cells."""
    side = 1
    while side * side < 2 * len(b):
        side *= 2
    per_x, per_y = _cells_per_pixel(a, b)
    wrap = side - 1

    latest = np.empty(side * side, np.int64)  # each cell's boxes are a linked list of entries
    for cell in range(len(latest)):
        latest[cell] = -1
    count = 0
    for j in range(len(b)):
        left, right, top, bottom = _cells(b[j], per_x, per_y, side)
        count += (right - left) * (bottom - top)
    if count > MAX_PAIRS:
        return count
    box_of, earlier, met = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(len(b), np.int64)
    entry = 0
    for j in range(len(b)):
        met[j] = -1
        left, right, top, bottom = _cells(b[j], per_x, per_y, side)
        for y in range(top, bottom):
            for x in range(left, right):
                cell = (y & wrap) * side + (x & wrap)
                box_of[entry], earlier[entry], latest[cell] = j, latest[cell], entry
                entry += 1

    found = 0
    for i in range(len(a)):
        x1, y1, x2, y2 = a[i, X1], a[i, Y1], a[i, X2], a[i, Y2]
        left, right, top, bottom = _cells(a[i], per_x, per_y, side)
        for y in range(top, bottom):
            for x in range(left, right):
                entry = latest[(y & wrap) * side + (x & wrap)]
                while entry >= 0:
                    j = box_of[entry]
                    if found < len(pairs):
                        pairs[found, 0], pairs[found, 1] = i, j
                    found += (met[j] != i) & (b[j, X1] < x2) & (b[j, X2] > x1) & (b[j, Y1] < y2) & (b[j, Y2] > y1)
                    met[j], entry = i, earlier[entry]
        if found > MAX_PAIRS:
            break
    return found


@internal_in_place
def _cells_per_pixel(a: Floats, b: Floats) -> tuple[float, float]:
    """A cell is twice the typical box: a geometric mean, which a few huge boxes hardly move."""
    log_width = log_height = count = 0.0
    for boxes in (a, b):
        for i in range(0, len(boxes), len(boxes) // _SIZE_SAMPLES + 1):
            width, height = boxes[i, X2] - boxes[i, X1], boxes[i, Y2] - boxes[i, Y1]
            if 0 < width < _FAR and 0 < height < _FAR:
                log_width, log_height, count = log_width + math.log(width), log_height + math.log(height), count + 1
    count = max(count, 1.0)
    return 0.5 * math.exp(-log_width / count), 0.5 * math.exp(-log_height / count)


@internal_inlined
def _cells(box: Floats, per_x: float, per_y: float, side: int) -> tuple[int, int, int, int]:
    """The columns and rows that a box covers, ends excluded, and none of them twice."""
    if not (box[X1] <= box[X2] and box[Y1] <= box[Y2]):
        return 0, 0, 0, 0
    left, top = _cell(box[X1] * per_x), _cell(box[Y1] * per_y)
    return left, min(_cell(box[X2] * per_x) + 1, left + side), top, min(_cell(box[Y2] * per_y) + 1, top + side)


@internal_inlined
def _cell(place: float) -> int:
    return math.floor(min(max(place, -_FAR), _FAR))
