"""MOTChallenge text and CSV, as programs, spreadsheets and people save them."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import MotError
from .columns import Column, Columns, positions, recognise
from .text import read_text

MOTCHALLENGE = ("frame", "id", "x1", "y1", "width", "height", "score", "class", "visibility")
MIN_COLUMNS = MOTCHALLENGE.index("score")
MAX_TITLE_LINES = 50
MAX_LINE_LENGTH = 100_000

DELIMITERS = (",", ";", "\t", "|", None)  # None is any run of blanks
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
FILLER = ' \t,;|"\x1a'  # all that a spreadsheet's empty row holds
_NO_DATA = re.compile(f"\\n[{FILLER}]*(#|\\n|$)")  # an empty row or a comment


def read_delimited(path: Path) -> Columns:
    """Columns by the file's header, or else in MOTChallenge's order."""
    content = read_text(path).rstrip("\n")
    lines = content.split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise MotError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters; expected one box a line")
    start, header = _find_start(path, lines)
    kept: Sequence[int] = range(start, len(lines))
    rows = lines[start:]
    if _NO_DATA.search("\n" + content):
        kept = [index for index in kept if not _NO_DATA.match("\n" + lines[index])]
        rows = [lines[index] for index in kept]
    if not rows:
        return Columns(path, {name: np.empty(0) for name in MOTCHALLENGE}, str, named=False)

    def place(row: int) -> str:
        return f"line {kept[row] + 1}"

    delimiter = max(DELIMITERS, key=lambda mark: _count_numbers(split(rows[0], mark)))
    first = split(rows[0], delimiter)
    wanted = positions(header, f"{path} line {start}") if header else _by_order(first, f"{path} {place(0)}")
    if not header and "score" not in wanted and _count_numbers(split(rows[-1], delimiter)) > MIN_COLUMNS:
        raise MotError(f"{path} {place(0)}: expected {MIN_COLUMNS + 1} or more columns, as on later lines")
    if header and delimiter == "," and any(first[len(header) :]) and len(header) >= len(MOTCHALLENGE):
        raise MotError(f"{path} {place(0)}: found {len(first)} columns under a header of {len(header)}")
    try:
        values = _numbers(rows, delimiter, wanted)
    except ValueError:
        values = _mixed(path, rows, delimiter, wanted, place)
    return Columns(path, values, place, named=bool(header), width=sum(map(bool, first)))


def _numbers(rows: list[str], delimiter: str | None, wanted: dict[str, int]) -> dict[str, Column]:
    return dict(zip(wanted, _load(rows, delimiter, list(wanted.values()), float).T, strict=True))


def _mixed(
    path: Path, rows: list[str], delimiter: str | None, wanted: dict[str, int], place: Callable[[int], str]
) -> dict[str, Column]:
    """For rows that are not all plain numbers: they hold class names, decimal commas or a fault."""
    # A comma is a decimal mark only in a file that has no decimal point, so 1,234 among 5.6 is refused.
    comma = not any(re.search(r"\d\.\d", row) for row in rows)
    class_column = wanted.pop("class", None)
    try:
        numeric = _with_points(rows, delimiter) if comma else rows
        values = _numbers(numeric, delimiter, wanted)
        if class_column is not None:
            values["class"] = _classes(rows, numeric, delimiter, class_column)
    except ValueError as error:
        needed = max(*wanted.values(), class_column or 0) + 1
        for row, text in enumerate(rows):
            if fault := _fault(split(text, delimiter), wanted, needed, comma):
                raise MotError(f"{path} {place(row)}: {fault}") from None
        raise MotError(f"{path}: {error}") from None
    return values


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)


def _find_start(path: Path, lines: list[str]) -> tuple[int, list[str]]:
    """The index of the first line of data, and the header above it, if any. Other lines above it are titles."""
    start = 0
    header: list[str] = []
    filled = ((index, line) for index, line in enumerate(lines) if line.strip(FILLER))
    for seen, (index, line) in enumerate(filled):
        splits = [split(line, mark) for mark in DELIMITERS]
        fields = max(splits, key=_count_numbers)
        if not line.lstrip().startswith("#") and _count_numbers(fields) > sum(map(bool, fields)) / 2:
            return (start if header else index), header
        if len(recognise(names := max(splits, key=lambda fields: len(recognise(fields))))) >= 3:
            start, header = index + 1, names[1:] if names[0] == "#" and line.startswith("# ") else names
        elif header and not line.lstrip().startswith("#"):
            break
        if seen == MAX_TITLE_LINES:
            break
    if not header and any(line.strip(FILLER) for line in lines):
        raise MotError(f"{path} holds no boxes; expected lines of frame, id, left, top, width, height, score")
    return start, header


def split(line: str, delimiter: str | None) -> list[str]:
    text = line if delimiter else line.replace("\t", " ").strip()
    fields = next(csv.reader([text.replace("\0", "?")], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _count_numbers(fields: list[str]) -> int:
    return sum(1 for field in fields if _NUMBER.fullmatch(field))


def _by_order(fields: list[str], where: str) -> dict[str, int]:
    filled = [index for index, field in enumerate(fields) if field]
    span = range(filled[0], filled[-1] + 1)
    if len(span) < MIN_COLUMNS:
        raise MotError(
            f"{where}: expected {MIN_COLUMNS} or more columns (frame, id, left, top, width, height), found {len(span)}"
        )
    return dict(zip(MOTCHALLENGE, span, strict=False))


def _with_points(rows: list[str], delimiter: str | None) -> list[str]:
    if delimiter != ",":
        return [row.replace(",", ".") for row in rows]
    return [",".join(field.replace(",", ".") for field in fields) for fields in csv.reader(rows)]


def _load(rows: list[str], delimiter: str | None, columns: list[int], kind: type) -> Column:
    loaded: Column = np.loadtxt(rows, kind, comments=None, delimiter=delimiter, usecols=columns, quotechar='"', ndmin=2)
    if len(loaded) != len(rows):
        raise ValueError("a quotation mark is not closed on its line")
    return loaded


def _classes(rows: list[str], numeric: list[str], delimiter: str | None, column: int) -> Column:
    try:
        return _load(numeric, delimiter, [column], float).ravel()
    except ValueError:
        cells = _load(rows, delimiter, [column], object).ravel()
        return np.array([cell.strip().removeprefix("'") for cell in cells], dtype=object)


def _fault(fields: list[str], wanted: dict[str, int], needed: int, comma: bool) -> str | None:
    if len(fields) < needed:
        return f"expected {needed} or more columns, found {len(fields)}"
    for name, index in wanted.items():
        if not _NUMBER.fullmatch(fields[index]) or ("," in fields[index] and not comma):
            return f"column {index + 1} ({name}) must be a plain number such as 1234.5, not {fields[index][:40]!r}"
    return None
