"""The CSV file of counts, which many runs and cameras may add to, and a spreadsheet may have saved in between."""

import csv
import fcntl
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ..core.errors import MotError
from ..core.files import replacing

COLUMNS = (
    *("utc", "offset", "seconds_observed", "camera", "source", "zone", "class", "left", "right", "up", "down"),
    *("entries", "exits", "occupancy_mean", "occupancy_max", "dwell_mean", "dwell_max"),
)
HEADER = ",".join(COLUMNS)
NAMES = ("camera", "source", "zone", "class")
"""The columns that say what was counted."""
SAMPLE_CHARACTERS = 1 << 16  # the start of the file, which shows its layout
_DELIMITERS = ",;\t|"
_FIGURES = set(COLUMNS) - {"utc", *NAMES}


@dataclass(frozen=True)
class _Layout:
    """How the file is written. New rows follow it."""

    columns: Sequence[str] = COLUMNS
    delimiter: str = ","
    decimal_mark: str = "."
    ending: str = "\n"

    def read(self, line: str) -> dict[str, str]:
        return dict(zip(self.columns, _cells(line, self.delimiter), strict=False))

    def text(self, rows: Iterable[Mapping[str, Any]]) -> str:
        stream = io.StringIO()
        writer = csv.writer(stream, delimiter=self.delimiter, lineterminator=self.ending)
        writer.writerows([self._cell(name, row.get(name, "")) for name in self.columns] for row in rows)
        return stream.getvalue()

    def _cell(self, name: str, value: Any) -> str:
        return str(value).replace(".", self.decimal_mark) if name in _FIGURES else " ".join(str(value).splitlines())


def check_sheet(path: Path) -> None:
    """Rows are only ever added to a file of counts."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise MotError(f"{path}: counts go to a file named .csv")
    _layout(path)


def append(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with _turn(path) as layout, path.open("a+b", buffering=0) as stream:
        start = HEADER + "\n"
        if size := stream.tell():
            stream.seek(-1, os.SEEK_END)
            start = "" if stream.read() in b"\r\n" else layout.ending  # a power cut may have left half a row
        data = (start + layout.text(rows)).encode()
        try:
            while data:
                data = data[stream.write(data) :]
            os.fsync(stream.fileno())
        except OSError as error:
            stream.truncate(size)  # a figure that is cut short would read as a smaller one
            raise MotError(f"{path}: {error.strerror}") from None


def merge(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add one run's rows, in place of those with the same names and any of the same frames: none are counted twice."""
    counted = dict(map(_identity, rows))
    with _turn(path) as layout, replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as new:
        last = ""
        for line in _lines(path):
            names, (first, end) = _identity(layout.read(line))
            if names not in counted or end < counted[names][0] or first > counted[names][1]:
                new.write(last := line)
        start = HEADER + "\n" if not last else "" if last[-1] in "\r\n" else layout.ending
        new.write(start + layout.text(rows))


def _lines(path: Path) -> Iterator[str]:
    if path.is_file():
        try:
            with path.open(encoding="utf-8", newline="") as stream:
                yield from stream
        except UnicodeDecodeError:  # its names could not be matched
            raise MotError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def _identity(row: Mapping[str, Any]) -> tuple[tuple[str, ...], tuple[float, float]]:
    """A row's names, and the first and last frame of its run: those that end its source, or else all."""
    ranged = re.fullmatch(r"(.*):(\d+)-(\d+)\s*", str(row.get("source")), re.DOTALL)
    row = {**row, "source": ranged[1]} if ranged else row
    frames = (float(ranged[2]), float(ranged[3])) if ranged else (1, math.inf)
    # A spreadsheet may drop the apostrophe before a name, and saves camera 01 as 1.
    names = (" ".join(str(row.get(column, "")).split()).removeprefix("'") for column in NAMES)
    return tuple(name.lstrip("0") or "0" if name.isdecimal() else normalize("NFC", name) for name in names), frames


def _layout(path: Path) -> _Layout:
    if not (path.is_file() and path.stat().st_size):
        return _Layout()
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        lines = stream.read(SAMPLE_CHARACTERS).splitlines(keepends=True)
    for (number, line), delimiter in product(enumerate(lines), _DELIMITERS):
        columns = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in _cells(line, delimiter)]
        if set(columns) >= set(COLUMNS):
            rows = map(_Layout(columns, delimiter).read, islice(lines, number + 1, None))
            found = (re.fullmatch(r"\d+([.,])\d+", row[name].strip()) for row in rows for name in row.keys() & _FIGURES)
            mark = next((match[1] for match in found if match), "," if delimiter == ";" else ".")
            return _Layout(columns, delimiter, mark, line[len(line.rstrip("\r\n")) :] or "\n")
    raise MotError(f"{path} lacks the header of counts, with all {len(COLUMNS)} columns, in UTF-8; name another file")


def _cells(line: str, delimiter: str) -> list[str]:
    text = line[:SAMPLE_CHARACTERS].replace("\0", "")
    return next(csv.reader([text.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


@contextmanager
def _turn(path: Path) -> Iterator[_Layout]:
    """One writer at a time. The lock is on the folder, since the file itself may be replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield _layout(path)
    finally:
        os.close(folder)
