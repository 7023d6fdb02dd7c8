"""A CSV or JSON lines file of rows, which many runs may add to, and a spreadsheet may have saved in between."""

import csv
import fcntl
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

from ..core.errors import MotError
from ..core.files import replacing
from ..formats.cells import as_cell

Row: TypeAlias = Mapping[str, str | float | None]

SAMPLE_CHARACTERS = 1 << 16  # the start of the file, which shows its layout
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Form:
    """What a kind of file holds."""

    title: str
    columns: Sequence[str]
    figures: Sequence[str]
    """The columns that hold numbers."""
    identity: Sequence[str]
    """The columns that tell a live run's row from all others."""
    optional: Sequence[str] = ()
    """The columns that a file from an earlier release lacks. It gains them when it is next written."""


@dataclass(frozen=True)
class _Layout:
    """How a CSV file is written. New rows follow it."""

    columns: Sequence[str]
    delimiter: str = ","
    decimal_mark: str = "."
    ending: str = "\n"
    preamble: int = 0
    """The number of lines up to and with the header; 0 for a new file."""


class RowFile:
    """Other people's rows, columns, titles and notes stay as they are. Write only within `turn`."""

    def __init__(self, path: Path, form: Form) -> None:
        self.path, self.form, self._json = path, form, path.suffix.lower() == ".jsonl"

    def check(self) -> None:
        """Rows are only ever added to a file of their own kind."""
        if not self._json:
            self._layout()
        elif any(not row.keys() >= set(self.form.columns) for line, row in islice(self.read(), 1) if line.strip()):
            raise MotError(f"{self.path} holds something other than {self.form.title}; name another file")

    @contextmanager
    def turn(self, wait: bool = True) -> Iterator[None]:
        """One writer at a time. The lock is on the folder, since the file itself may be replaced."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path.resolve().parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield
        finally:
            os.close(folder)

    def read(self) -> Iterator[tuple[str, Row]]:
        """Each piece of the file's text, with the row that it holds, if any."""
        if not self.path.is_file():
            return
        layout = self._layout()
        with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as stream:
            if self._json:
                yield from ((line, _json_row(line)) for line in stream)
                return
            yield from ((line, {}) for line in islice(stream, layout.preamble))
            for line in stream:
                # A note in quotes may have several lines.
                text, cells = line, _cells(line, layout.delimiter)
                while cells and cells[-1].endswith(("\n", "\r")) and len(text) < SAMPLE_CHARACTERS:
                    if not (more := stream.readline()):
                        break
                    text += more
                    cells = _cells(text, layout.delimiter)
                yield text, dict(zip(layout.columns, cells, strict=False))

    def append(self, rows: Iterable[Row], durable: bool = True) -> None:
        """All of the rows, or none."""
        layout = self._complete()
        with self.path.open("a+b", buffering=0) as stream:
            start = self._header()
            if size := stream.tell():
                stream.seek(-1, os.SEEK_END)
                start = "" if stream.read() in b"\r\n" else layout.ending  # a power cut may have left half a row
            data = "".join([start, *self._lines(rows, layout)]).encode()
            try:
                while data:
                    data = data[stream.write(data) :]
                if durable:
                    os.fsync(stream.fileno())
            except OSError as error:
                stream.truncate(size)  # a figure that is cut short would read as a smaller one
                raise MotError(f"{self.path}: {error.strerror}") from None

    def rewrite(self, outdated: Callable[[Row], bool], rows: Iterable[Row]) -> None:
        """Take some rows out and add others, in one step."""
        layout = self._complete()
        try:
            with replacing(self.path) as partial, partial.open("w", encoding="utf-8", newline="") as new:
                last = ""
                for text, row in self.read():
                    if not (row and outdated(row)):
                        new.write(last := text)
                new.write(self._header() if not last else "" if last[-1] in "\r\n" else layout.ending)
                new.writelines(self._lines(rows, layout))
        except UnicodeEncodeError:  # its names could not be matched
            raise MotError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from None

    def _header(self) -> str:
        return "" if self._json else ",".join(self.form.columns) + "\n"

    def _lines(self, rows: Iterable[Row], layout: _Layout) -> Iterator[str]:
        if self._json:
            yield from (json.dumps(row) + "\n" for row in rows)
            return
        stream, figures = io.StringIO(), set(self.form.figures)
        writer = csv.writer(stream, delimiter=layout.delimiter, lineterminator=layout.ending)
        for row in rows:
            texts = ((name, "" if row.get(name) is None else str(row[name])) for name in layout.columns)
            writer.writerow(
                text.replace(".", layout.decimal_mark) if name in figures else as_cell(" ".join(text.splitlines()))
                for name, text in texts
            )
            yield stream.getvalue()
            stream.seek(0)
            stream.truncate()

    def _layout(self) -> _Layout:
        form = self.form
        if self._json or not (self.path.is_file() and self.path.stat().st_size):
            return _Layout(form.columns)
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            lines = io.StringIO(stream.read(SAMPLE_CHARACTERS), newline="").readlines()
        needed = set(form.columns) - set(form.optional)
        for (number, line), delimiter in product(enumerate(lines), _DELIMITERS):
            columns = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in _cells(line, delimiter)]
            if set(columns) >= needed:
                rows = (zip(columns, _cells(line, delimiter), strict=False) for line in islice(lines, number + 1, None))
                cells = (cell.strip() for row in rows for name, cell in row if name in form.figures)
                found = filter(None, (re.fullmatch(r"\d+([.,])\d+", cell) for cell in cells))
                mark = next((match[1] for match in found), "," if delimiter == ";" else ".")
                return _Layout(columns, delimiter, mark, line[len(line.rstrip("\r\n")) :] or "\n", number + 1)
        raise MotError(
            f"{self.path} lacks the header of {form.title}, with all {len(needed)} columns, in UTF-8; name another file"
        )

    def _complete(self) -> _Layout:
        """Add the columns that the file lacks, to the right of all that is in it, and return its layout."""
        layout = self._layout()
        if not (missing := [name for name in self.form.optional if name not in layout.columns]):
            return layout
        width = max(len(layout.columns), *(len(_cells(text, layout.delimiter)) for text, row in self.read() if row), 0)
        with (
            replacing(self.path) as partial,
            partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as new,
        ):
            for number, (text, row) in enumerate(self.read(), 1):
                body, cells = text.rstrip("\r\n"), len(_cells(text, layout.delimiter))
                added = missing if number == layout.preamble else [""] * len(missing)
                if number == layout.preamble or (row and cells >= len(layout.columns)):
                    new.write(layout.delimiter.join([body, *[""] * (width - cells), *added]) + text[len(body) :])
                else:
                    new.write(text)
        return replace(layout, columns=[*layout.columns, *[""] * (width - len(layout.columns)), *missing])


def plain(value: object) -> str:
    """A cell without what a spreadsheet changes: it may drop the apostrophe before a name, and saves 01 as 1."""
    name = " ".join(("" if value is None else str(value)).encode(errors="replace").decode().split()).lstrip("'")
    return name.lstrip("0") or "0" if name.isdecimal() else normalize("NFKC", name)


def number(value: object) -> float | None:
    """A cell's figure, with either decimal mark."""
    with suppress(ValueError):
        return float(str(value).replace(",", "."))
    return None


def _cells(text: str, delimiter: str) -> list[str]:
    lines = io.StringIO(text[:SAMPLE_CHARACTERS].replace("\0", ""), newline="")
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _json_row(line: str) -> Row:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line.removeprefix("\ufeff")), dict):
            return row
    return {}
