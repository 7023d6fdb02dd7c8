"""Detections and tracks to and from files, in the format that the extension names."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE
from ..core.classes import plain_name
from ..core.errors import MotError, unknown
from ..core.files import STDOUT, replacing
from ..core.spans import MAX_FRAME_NUMBER
from ..core.table import Table
from ..core.terminal import warn
from .class_column import DEFAULT_CLASS, MAX_CLASSES, class_indices, with_label_names
from .columns import Columns, checked
from .cvat_reader import read_cvat
from .cvat_writer import write_cvat
from .delimited import read_delimited
from .motchallenge import write_rows
from .overwrites import TABLE_SUFFIXES
from .rows import RowWriter


def read_columns(path: Path, images: Sequence[Path] = ()) -> Columns:
    """A file's checked rows, by frame. An extension of no other format means delimited text.

    `images` are the source's, for a file that goes by their names.
    """
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".jsonl"):
        from . import arrow

        return checked(arrow.read_parquet(path) if suffix == ".parquet" else arrow.read_json_lines(path))
    return checked(read_cvat(path, images) if suffix == ".xml" else with_label_names(read_delimited(path)))


def read_boxes(
    path: Path, classes: Sequence[str] | None = None, *, images: Sequence[Path] = (), ids: bool = True
) -> Table:
    """The detections or tracks in a file, from frame 1 to its last. Every command reads them through this.

    Where the file names its classes, `classes` picks among them. Where it does not, `classes` names them.
    Either no row of the result has an id, or each has one that is its own within its frame and class.
    Without `ids`, every box is taken as a detection. `images` are as for `read_columns`.
    """
    columns = read_columns(path, images)
    frames = columns.values["frame"]
    names, kinds = class_indices(columns, classes or ())
    rows = np.empty((len(frames), FRAME + 1))
    rows[:, :ID], rows[:, ID] = columns.corners(), columns.get("id", -1) if ids else -1
    rows[:, SCORE], rows[:, CLASS], rows[:, FRAME] = columns.get("score", 1), kinds, frames
    if (rows[:, SCORE] == -1).all():  # MOTChallenge's "not given"
        rows[:, SCORE] = 1
    rows[:, DETECTION] = columns.values.get("detection", np.arange(len(frames)) - np.searchsorted(frames, frames))
    kept = kinds >= 0
    if (rows[:, ID] >= 0).any():
        if (unconfirmed := kept & (rows[:, ID] < 0)).any():
            warn(
                f"{path} {columns.place(int(unconfirmed.argmax()))}: a box with id -1 is in no confirmed track; "
                f"{unconfirmed.sum()} such rows are left out"
            )
            kept &= ~unconfirmed
        indices = np.flatnonzero(kept)
        check_one_box_an_id(
            rows if kept.all() else rows[kept], lambda row: f"{path} {columns.place(int(indices[row]))}"
        )
    table = _with_recorded(Table(rows, names, 1, int(frames.max(initial=0))), columns)
    table = table if kept.all() else table.take(kept)
    return only_classes(table, classes) if classes else table


def check_one_box_an_id(rows: NDArray[np.float64], place: Callable[[int], str]) -> None:
    """Refuse tracks that put one id on two boxes of a class in a frame. A body and its head may share one."""
    # One number for each row sorts faster than three. Rounding may make two seem equal, so a hit is checked.
    packed = (rows[:, FRAME] * MAX_CLASSES + rows[:, CLASS]) * (rows[:, ID].max(initial=0) + 1) + rows[:, ID]
    if np.diff(np.sort(packed)).all():
        return
    keys = rows[:, [ID, CLASS, FRAME]]
    order = np.lexsort(keys.T)
    if (repeated := (np.diff(keys[order], axis=0) == 0).all(axis=1)).any():
        row = int(order[repeated.argmax() + 1])
        raise MotError(
            f"{place(row)}: id {rows[row, ID]:.0f} appears twice in frame {rows[row, FRAME]:.0f} of the tracks; "
            "an id is one box a frame. If these are detections, track them with mot track --detections"
        )


def only_classes(table: Table, names: Sequence[str]) -> Table:
    """The rows of some classes, renumbered in the order given. "Pedestrian" will do for "person"."""
    renumbered = np.full(len(table.classes), -1)
    for number, name in enumerate(names):
        alike = [
            each
            for each in table.classes
            if each == name or (name not in table.classes and plain_name(each) == plain_name(name))
        ]
        if not alike:
            raise unknown("class", name, table.classes)
        renumbered[[table.classes.index(each) for each in alike]] = number
    rows = table.rows.copy()
    rows[:, CLASS] = renumbered[rows[:, CLASS].astype(int)]
    return replace(table, rows=rows, classes=tuple(names)).take(rows[:, CLASS] >= 0)


def holds_tracks(table: Table) -> bool:
    """False for detections, which have no ids."""
    return not len(table.rows) or bool((table.rows[:, ID] >= 0).any())


def check_extension(path: Path) -> None:
    """Refuse a name that `write_boxes` would, before any work is done."""
    if path != STDOUT and path.suffix.lower() not in TABLE_SUFFIXES:
        raise MotError(f"{path}: the extension names the format; use one of {', '.join(TABLE_SUFFIXES)}")


def write_boxes(tables: Table | Iterable[Table], path: Path, images: Sequence[Path] = ()) -> int:
    """Write the whole file or nothing, and return the number of rows. The path `-` is MOTChallenge text on stdout.

    Several tables are successive ranges of one source's frames. Only CVAT's XML holds them all in memory at once,
    and only it names the source's `images`.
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
        return count
    with replacing(path) as temporary:
        if path.suffix.lower() == ".xml":  # CVAT lists boxes track by track, so none is written until all are known
            parts = list(with_ids_from_one())
            rows = np.concatenate([part.rows for part in parts])
            write_cvat(Table(rows, first.classes, first.first, parts[-1].last, first.size), temporary, images)
        elif path.suffix.lower() == ".parquet":
            from .arrow import write_parquet

            write_parquet(with_ids_from_one(), temporary)
        else:
            with temporary.open("w", encoding="utf-8", newline="") as stream:
                writer = RowWriter(stream, path.suffix, first.classes)
                for table in with_ids_from_one():
                    writer.write(table.rows)
    return count


def _with_recorded(table: Table, columns: Columns) -> Table:
    """Take the range, size and clock that a file records, unless the rows have since outgrown them."""
    about, frames = columns.about, table.rows[:, FRAME]
    if columns.labelled and columns.labelled[0] >= 1 and columns.labelled[-1] <= MAX_FRAME_NUMBER:
        return replace(table, first=columns.labelled[0], last=columns.labelled[-1])
    try:
        first, last = int(about["first"]), int(about["last"])
        size = (int(about["size"][0]), int(about["size"][1])) if about["size"] else None
        fps = float(about["fps"]) if about["fps"] else None
        times = np.array(about["timestamps"], float).reshape(last - first + 1) if about["timestamps"] else None
    except (LookupError, TypeError, ValueError):
        return table
    fits = 1 <= first <= frames.min(initial=first) and table.last <= last <= MAX_FRAME_NUMBER
    return Table(table.rows, table.classes, first, last, size, fps, times) if fits else table
