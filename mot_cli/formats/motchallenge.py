"""Writes MOTChallenge text. Bundles carry this module, so it needs only NumPy."""

from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, FRAME, ID, SCORE, X1, X2, Y1, Y2

_LINE = "%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,%d,-1,-1\n"
_ROWS_PER_WRITE = 10_000


def write_rows(stream: TextIO, rows: NDArray[np.float64]) -> None:
    """Write a Table's rows as frame, id, left, top, width, height, score, class, -1, -1.

    The first class is written as -1, as the benchmarks ask; further ones as 2, 3 and so on.
    """
    for start in range(0, len(rows), _ROWS_PER_WRITE):
        part = rows[start : start + _ROWS_PER_WRITE]
        sizes = part[:, [X2, Y2]] - part[:, [X1, Y1]]
        kinds = np.where(part[:, CLASS] > 0, part[:, CLASS] + 1, -1)
        fields = np.column_stack([part[:, [FRAME, ID, X1, Y1]], sizes, part[:, SCORE], kinds])
        stream.write(_LINE * len(part) % tuple(fields.ravel().tolist()))
