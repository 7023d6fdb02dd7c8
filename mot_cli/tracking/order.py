"""One order for a frame's boxes, so that the order in which they came changes no track."""

import numpy as np

from ..core.arrays import X1
from .internal import internal
from .overlap import Floats, Indices


@internal
def left_to_right(rows: Floats, picked: Indices) -> Indices:
    """The picked row numbers, sorted by the rows' left edges, which must be finite, and then by their other columns.

    Dealing them into as many buckets as there are rows nearly sorts them in linear time. Shell's sort does the rest,
    with gaps as long as the fullest bucket needs.
    """
    count = len(picked)
    low, high = np.inf, -np.inf
    block = np.empty(2 * count + 1, np.int64)
    order, ends = block[:count], block[count:]
    for at in range(count):
        low, high, ends[at] = min(low, rows[picked[at], X1]), max(high, rows[picked[at], X1]), 0
    scale = (count - 1) / (high - low + 1e-9)
    for at in range(count):
        ends[int((rows[picked[at], X1] - low) * scale)] += 1
    total = fullest = 0
    for bucket in range(count):
        fullest, total = max(fullest, ends[bucket]), total + ends[bucket]
        ends[bucket] = total
    for at in range(count - 1, -1, -1):
        bucket = int((rows[picked[at], X1] - low) * scale)
        ends[bucket] -= 1
        order[ends[bucket]] = picked[at]

    gap = 1
    while 16 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, count):
            row, place = order[at], at
            while place >= gap:
                other, column = order[place - gap], X1
                while rows[row, column] == rows[other, column] and column + 1 < rows.shape[1]:
                    column += 1
                if not rows[row, column] < rows[other, column]:
                    break
                order[place], place = other, place - gap
            order[place] = row
        gap //= 3
    return order
