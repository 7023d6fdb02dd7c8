"""Rows as text, written as they come: MOTChallenge, CSV or JSON lines."""

import csv
import json
from collections.abc import Sequence
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE, X1, X2, Y1, Y2
from .cells import as_cell, as_utc
from .motchallenge import write_rows

_FIELDS = {"frame": FRAME, "id": ID, "x1": X1, "y1": Y1, "x2": X2, "y2": Y2, "score": SCORE}
_FIELDS |= {"class": CLASS, "detection": DETECTION}
_WHOLE_FIELDS = ("frame", "id", "class", "detection")
_ROWS_AT_ONCE = 10_000


def named_columns(rows: NDArray[np.float64], classes: Sequence[str]) -> dict[str, NDArray[np.generic]]:
    fields = {key: rows[:, at].astype(np.int64 if key in _WHOLE_FIELDS else float) for key, at in _FIELDS.items()}
    return fields | {"class": np.array(classes, dtype=object)[fields["class"]]}


class RowWriter:
    """With `timed`, CSV and JSON lines get a last column, `utc`. Any other suffix means MOTChallenge text."""

    def __init__(self, stream: TextIO, suffix: str, classes: Sequence[str], timed: bool = False) -> None:
        self.stream, self.suffix = stream, suffix.lower()
        self.header = [*_FIELDS, "utc"] if timed else list(_FIELDS)
        self.classes = [as_cell(name) for name in classes] if self.suffix == ".csv" else classes
        self.sheet = csv.writer(stream, lineterminator="\n")
        if self.suffix == ".csv":
            self.sheet.writerow(self.header)

    def write(self, rows: NDArray[np.float64], utc: float | None = None) -> None:
        """`rows` are a Table's."""
        if self.suffix not in (".csv", ".jsonl"):
            write_rows(self.stream, rows)
            return
        moment = () if utc is None else (as_utc(utc, "milliseconds"),)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            columns = named_columns(rows[start : start + _ROWS_AT_ONCE], self.classes).values()
            lines = [row + moment for row in zip(*(column.tolist() for column in columns), strict=True)]
            if self.suffix == ".csv":
                self.sheet.writerows(lines)
            else:
                self.stream.writelines(json.dumps(dict(zip(self.header, line, strict=True))) + "\n" for line in lines)
