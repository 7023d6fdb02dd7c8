"""One order for a frame's boxes, so that the order in which they came changes no track."""

import numpy as np

from ..core.arrays import X1
from .internal import internal_in_place
from .overlap import Floats, Indices

ROOM_PER_ROW = 4  # its place in the order, and three buckets


@internal_in_place
def left_to_right(rows: Floats, picked: Indices, room: Indices) -> None:
    """Sort the picked row numbers by the rows' left edges, which must be finite, and then by their other columns.

    Dealing them into buckets nearly sorts them in linear time. Shell's sort does the rest, with gaps as long as the
    fullest bucket needs. `room` is to work in, and has `ROOM_PER_ROW` values for each row.
    """
    count = len(picked)
    given, ends = room[:count], room[count : ROOM_PER_ROW * count]
    low, high = np.inf, -np.inf
    for at in range(count):
        low, high, given[at] = min(low, rows[picked[at], X1]), max(high, rows[picked[at], X1]), picked[at]
    for bucket in range(len(ends)):
        ends[bucket] = 0
    scale = (len(ends) - 1) / (high - low + 1e-9)
    for at in range(count):
        ends[np.uint32((rows[given[at], X1] - low) * scale)] += 1
    total = fullest = 0
    for bucket in range(len(ends)):
        fullest, total = max(fullest, ends[bucket]), total + ends[bucket]
        ends[bucket] = total
    for at in range(count - 1, -1, -1):
        own = np.uint32((rows[given[at], X1] - low) * scale)
        ends[own] -= 1
        picked[ends[own]] = given[at]

    gap = 1
    while 16 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, count):
            row, place = picked[at], at
            while place >= gap:
                other, column = picked[place - gap], X1
                while rows[row, column] == rows[other, column] and column + 1 < rows.shape[1]:
                    column += 1
                if not rows[row, column] < rows[other, column]:
                    break
                picked[place], place = other, place - gap
            picked[place] = row
        gap //= 3
