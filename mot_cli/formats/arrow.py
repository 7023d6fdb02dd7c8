"""Parquet and JSON lines, through Apache Arrow."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from ..core.errors import MotError
from ..core.table import Table
from .columns import Columns, positions
from .rows import named_columns
from .text import check_file, read_text

MAX_ROWS = 50_000_000
_ABOUT = b"mot"


def read_parquet(path: Path) -> Columns:
    check_file(path)
    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise MotError(f"{path} has {file.metadata.num_rows:,} rows, past the limit of {MAX_ROWS:,}; split it")
            table = file.read()
        about = json.loads((table.schema.metadata or {}).get(_ABOUT, "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise MotError(f"{path} is not a readable Parquet file: {str(error).splitlines()[0]}") from None
    return _columns(path, table, about if isinstance(about, dict) else {})


def read_json_lines(path: Path) -> Columns:
    if not (text := read_text(path).strip()):
        return Columns(path, {name: np.empty(0) for name in ("frame", "x1", "y1", "x2", "y2")}, str)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(text.encode()))
    except pa.ArrowException as error:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            try:
                json.loads(line.strip() or "{}")
            except (ValueError, RecursionError):
                raise MotError(f"{path} line {number}: not valid JSON; expected one object a line") from None
        raise MotError(f"{path}: {error}; expected one JSON object a line, each with the same fields") from None
    return _columns(path, table, {})


def write_parquet(tables: Iterable[Table], path: Path) -> None:
    """Each table becomes a row group. The range of frames and their times go in the footer, which is written last."""
    times = []
    with ExitStack() as stack:
        stream = stack.enter_context(path.open("wb"))  # Arrow takes only some of the names that a file may have
        writer = None
        for table in tables:
            columns = named_columns(table.rows, table.classes).items()
            group = pa.table({name: pa.array(v, pa.string() if v.dtype == object else None) for name, v in columns})
            if writer is None:
                # With a stored schema, Arrow's readers would take its metadata in place of the footer's.
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(stream, group.schema, store_schema=False))
                about = {"classes": table.classes, "first": table.first, "size": table.size, "fps": table.fps}
            writer.write_table(group)
            times += [] if table.timestamps is None else [table.timestamps]
        assert writer, "there is always a table, if only an empty one"
        about |= {"last": table.last, "timestamps": np.concatenate(times).tolist() if times else None}
        writer.add_key_value_metadata({_ABOUT: json.dumps(about)})


def _columns(path: Path, table: pa.Table, about: dict[str, object]) -> Columns:
    values = {}
    for name, index in positions(table.column_names, str(path)).items():
        column, title = table.column(index), table.column_names[index]
        if column.null_count and name != "id":
            raise MotError(f"{path} row {column.to_pylist().index(None) + 1}: {title} has no value")
        text = name == "class" and not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type))
        try:
            if text:
                values[name] = np.array(column.cast(pa.string()).to_pylist(), dtype=object)
            else:
                values[name] = column.cast(pa.float64()).fill_null(-1).to_numpy()
        except pa.ArrowException as error:
            raise MotError(f"{path}: column {title} must hold {'names' if text else 'numbers'}: {error}") from None
    classes = tuple(map(str, listed)) if isinstance(listed := about.get("classes"), list) else ()
    return Columns(path, values, lambda row: f"row {row + 1}", classes=classes, about=about)
