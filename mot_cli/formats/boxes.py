"""Detections and tracks to and from files, in the format that the extension names."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE
from ..core.errors import MotError, unknown
from ..core.files import replacing
from ..core.spans import MAX_FRAME_NUMBER
from ..core.table import Table
from ..core.terminal import warn
from .columns import Columns, checked
from .cvat import read_cvat, write_cvat
from .delimited import read_delimited
from .motchallenge import write_rows
from .overwrites import STDOUT
from .rows import RowWriter

DEFAULT_CLASS = "person"
MAX_CLASSES = 10_000


def read_columns(path: Path) -> Columns:
    """A file's checked rows, by frame. An extension of no other format means delimited text."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".jsonl"):
        from . import arrow

        return checked(arrow.read_parquet(path) if suffix == ".parquet" else arrow.read_json_lines(path))
    return checked(read_cvat(path) if suffix == ".xml" else read_delimited(path))


def read_boxes(path: Path, classes: Sequence[str] | None = None) -> Table:
    """The detections or tracks in a file, from frame 1 to its last.

    Where the file names its classes, `classes` picks among them. Where it does not, `classes` names them.
    """
    columns = read_columns(path)
    frames, ids = columns.values["frame"], columns.get("id", -1)
    names, kinds = class_indices(columns, classes or ())
    if classes and not columns.named and columns.get("class", -1).dtype != object and kinds.max(initial=0) > 0:
        names = _numbered(path, names, classes, int(kinds.max()) + 1)
    rows = np.empty((len(frames), FRAME + 1))
    rows[:, :ID] = columns.corners()
    rows[:, ID], rows[:, SCORE], rows[:, CLASS], rows[:, FRAME] = ids, columns.get("score", 1), kinds, frames
    if (rows[:, SCORE] == -1).all():  # MOTChallenge's "not given"
        rows[:, SCORE] = 1
    rows[:, DETECTION] = columns.values.get("detection", np.arange(len(frames)) - np.searchsorted(frames, frames))
    table = _with_recorded(Table(rows, names, 1, int(frames.max(initial=0))), columns)
    return only_classes(table, classes) if classes else table


def class_indices(columns: Columns, given: Sequence[str]) -> tuple[tuple[str, ...], NDArray[Any]]:
    """The file's class names, and each row's index among them."""
    labels, given = columns.get("class", -1), tuple(given) or (DEFAULT_CLASS,)
    if labels.dtype != object:
        distinct = np.unique(labels)
        if not columns.named:
            # Column 8 may be a world coordinate or a benchmark's class; it is ours only as `write_rows` fills it.
            ours = np.isin(distinct, [-1, *range(2, MAX_CLASSES)]).all() and (columns.get("visibility", 0) == -1).all()
            kinds = np.maximum(labels - 1, 0) if ours else np.zeros(len(labels))
            return (*given, *(str(n + 1) for n in range(len(given), int(kinds.max(initial=0)) + 1))), kinds
        if len(distinct) <= 1:
            return given, np.zeros(len(labels))
        labels = np.array([f"{value:g}" for value in distinct], dtype=object)[np.searchsorted(distinct, labels)]
    recorded = columns.about.get("classes", ()) if isinstance(columns.about, dict) else ()
    index = {str(name): number for number, name in enumerate(dict.fromkeys(recorded))}
    names, spelt = list(index), {_folded(name): number for name, number in index.items()}
    for label in [label for label, _ in Counter(labels).most_common() if label not in index]:
        if not label:
            raise MotError(f"{columns.path} {columns.place(list(labels).index(label))}: the class is empty")
        index[label] = spelt.setdefault(_folded(label), len(names))  # "Person" among "person" is the same class
        if index[label] == len(names):
            names.append(label)
    if len(names) > MAX_CLASSES:
        raise MotError(f"{columns.path} has {len(names):,} classes, past the limit of {MAX_CLASSES:,}")
    return tuple(names) or given, np.array([index[label] for label in labels], dtype=float)


def _numbered(path: Path, names: tuple[str, ...], given: Sequence[str], count: int) -> tuple[str, ...]:
    """The names for a text file of several classes. Numbers pick among them; other names go to them in order."""
    if all(name.isdecimal() for name in given):
        return tuple(str(number + 1) for number in range(count))
    if len(given) < count:
        warn(
            f"{path} numbers its {count} classes, and the first is taken for {given[0]}; "
            "to choose another, give its number, or keep the names in a .csv file"
        )
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def only_classes(table: Table, names: Sequence[str]) -> Table:
    """The rows of some classes, renumbered in the order given."""
    renumbered = np.full(len(table.classes), -1)
    for number, name in enumerate(names):
        if name not in table.classes:
            raise unknown("class", name, table.classes)
        renumbered[table.classes.index(name)] = number
    rows = table.rows.copy()
    rows[:, CLASS] = renumbered[rows[:, CLASS].astype(int)]
    return replace(table, rows=rows, classes=tuple(names)).take(rows[:, CLASS] >= 0)


def holds_tracks(table: Table) -> bool:
    """False for detections, which have no ids."""
    return not len(table.rows) or bool((table.rows[:, ID] >= 0).any())


def check_extension(path: Path) -> None:
    """Refuse a name that `write_boxes` would, before any work is done."""
    if path != STDOUT and path.suffix.lower() not in WRITERS:
        raise MotError(f"{path}: the extension names the format; use one of {', '.join(WRITERS)}")


def write_boxes(tables: Table | Iterable[Table], path: Path) -> int:
    """Write the whole file or nothing, and return the number of rows. The path `-` is MOTChallenge text on stdout.

    Several tables are successive ranges of one source's frames. Only CVAT's XML holds them all in memory at once.
    """
    check_extension(path)
    rest = iter([tables] if isinstance(tables, Table) else tables)
    first = next(rest, Table(np.empty((0, FRAME + 1)), (DEFAULT_CLASS,), 1, 0))
    if path.suffix.lower() in (".csv", ".xml") and (bad := [name for name in first.classes if not name.isprintable()]):
        raise MotError(f"{path} cannot hold the control character in class {bad[0]!r}; use .parquet or .jsonl")
    count = 0

    def with_ids_from_one() -> Iterator[Table]:
        """Ids that count from 0 are moved up by one. The first table that has ids tells whether they do."""
        nonlocal count
        from_zero = None
        for table in chain([first], rest):
            if from_zero is None and (table.rows[:, ID] >= 0).any():
                from_zero = (table.rows[:, ID] == 0).any()
            if from_zero:
                table = replace(table, rows=table.rows.copy())
                table.rows[:, ID] += table.rows[:, ID] >= 0
            count += len(table.rows)
            yield table

    if path == STDOUT:
        for table in with_ids_from_one():
            write_rows(sys.stdout, table.rows)
        sys.stdout.flush()
    else:
        with replacing(path) as temporary:
            WRITERS[path.suffix.lower()](with_ids_from_one(), temporary)
    return count


def _with_recorded(table: Table, columns: Columns) -> Table:
    """Take the range, size and clock that our Parquet files record, unless the rows have since outgrown them."""
    about, frames = columns.about, table.rows[:, FRAME]
    try:
        first, last = int(about["first"]), int(about["last"])
        size = (int(about["size"][0]), int(about["size"][1])) if about["size"] else None
        fps = float(about["fps"]) if about["fps"] else None
        times = np.array(about["timestamps"], float).reshape(last - first + 1) if about["timestamps"] else None
    except (LookupError, TypeError, ValueError):
        return table
    fits = 1 <= first <= frames.min(initial=first) and table.last <= last <= MAX_FRAME_NUMBER
    return Table(table.rows, table.classes, first, last, size, fps, times) if fits else table


def _write_text(tables: Iterable[Table], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = None
        for table in tables:
            writer = writer or RowWriter(stream, path.suffix, table.classes)
            writer.write(table.rows)


def _write_parquet(tables: Iterable[Table], path: Path) -> None:
    from .arrow import write_parquet

    write_parquet(tables, path)


def _write_xml(tables: Iterable[Table], path: Path) -> None:
    """CVAT lists boxes track by track, so none can be written until all are known."""
    parts = list(tables)
    rows = np.concatenate([part.rows for part in parts])
    write_cvat(Table(rows, parts[0].classes, parts[0].first, parts[-1].last, parts[0].size), path)


WRITERS: dict[str, Callable[[Iterable[Table], Path], None]] = {
    ".txt": _write_text,
    ".csv": _write_text,
    ".parquet": _write_parquet,
    ".jsonl": _write_text,
    ".xml": _write_xml,
}
