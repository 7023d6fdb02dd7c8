"""Optimal one-to-one assignment over sparse pairs."""

from typing import cast

import numpy as np

from ..core.compiled import kernel
from .internal import internal_inlined
from .overlap import Floats, Indices, Pairs

_EMPTY = cast(int, np.int64(0))  # a plain 0 would compile the heap twice


@kernel(inline="always")  # as a kernel of its own, it would have the search optimized once more
def assign(pairs: Pairs, gains: Floats, rows: int, columns: int) -> Indices:
    """Each row's column, or -1, such that the chosen pairs' gains have the greatest sum.

    Pairs come in any order; those whose gain is not above zero are never chosen. For costs with a limit, the gain
    is the limit less the cost. To put the number of matches first, add a large constant to each gain.

    Rows join one by one, along shortest augmenting paths (Jonker and Volgenant). A search follows pairs only, so it
    never leaves the row's connected component, and it ends at the nearest free column, so it seldom sees much of it.
    """
    # One block each for integers and floats: on a small frame, allocations would cost more than the search.
    block = np.empty(2 * rows + 2 * len(pairs) + 4 * columns, np.int64)
    _solve(pairs, gains, rows, columns, block, np.empty(len(pairs) + 2 * columns, np.float64))
    return block[:rows]


@internal_inlined
def _solve(pairs: Pairs, gains: Floats, rows: int, columns: int, block: Indices, values: Floats) -> None:
    """A column's `holder` is the pair that has it, and its `price` is its dual variable."""
    count = len(pairs)
    chosen, latest, block = block[:rows], block[rows : 2 * rows], block[2 * rows :]
    earlier, heap, block = block[:count], block[count : 2 * count], block[2 * count :]
    holder, via = block[:columns], block[columns : 2 * columns]
    settled_by, settled = block[2 * columns : 3 * columns], block[3 * columns :]
    price, distance, keys = values[:columns], values[columns : 2 * columns], values[2 * columns :]
    for row in range(rows):
        chosen[row] = latest[row] = -1
    for column in range(columns):
        holder[column] = settled_by[column] = -1
        price[column] = 0.0
    for pair in range(count - 1, -1, -1):  # each row's pairs are a linked list
        row = pairs[pair, 0]
        if 0 <= row < rows and 0 <= pairs[pair, 1] < columns:
            earlier[pair] = latest[row]
            latest[row] += (gains[pair] > 0) * (pair - latest[row])  # as a sum, since a branch is often mispredicted
        elif gains[pair] > 0:
            raise IndexError("a pair lies outside the given rows and columns")

    for start in range(rows):
        # The best end so far: `last_row` takes `last_pair`, to a free column, or (-1) is left without one.
        shortest, last_row, last_pair = 0.0, start, -1
        row, so_far, waiting, reached = start, 0.0, _EMPTY, 0
        while row >= 0:
            if so_far < shortest:
                shortest, last_row, last_pair = so_far, row, -1
            pair = latest[row]
            while pair >= 0:
                column = pairs[pair, 1]
                length = so_far + price[column] - gains[pair]
                if length < shortest:
                    if holder[column] < 0:
                        shortest, last_row, last_pair = length, row, pair
                    elif settled_by[column] != start:
                        _push(keys, heap, waiting, length, pair)
                        waiting += 1
                pair = earlier[pair]
            row = -1
            while waiting and keys[0] < shortest and row < 0:
                length, pair = keys[0], heap[0]
                waiting -= 1
                _pop(keys, heap, waiting)
                column = pairs[pair, 1]
                if settled_by[column] != start:
                    settled_by[column], distance[column], via[column], settled[reached] = start, length, pair, column
                    reached += 1
                    row, so_far = pairs[holder[column], 0], length + gains[holder[column]] - price[column]

        for index in range(reached):
            price[settled[index]] += shortest - distance[settled[index]]
        row, pair = last_row, last_pair
        while True:
            given_up = chosen[row]
            chosen[row] = pairs[pair, 1] if pair >= 0 else -1
            if pair >= 0:
                holder[pairs[pair, 1]] = pair
            if row == start:
                break
            pair = via[given_up]
            row = pairs[pair, 0]


@internal_inlined
def _push(keys: Floats, items: Indices, size: int, key: float, item: int) -> None:
    """Add to a binary heap of `size` items."""
    at = size
    while at and keys[(at - 1) >> 1] > key:
        parent = (at - 1) >> 1
        keys[at], items[at] = keys[parent], items[parent]
        at = parent
    keys[at], items[at] = key, item


@internal_inlined
def _pop(keys: Floats, items: Indices, size: int) -> None:
    """Remove the least item, which leaves `size`."""
    key, item = keys[size], items[size]
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item
