"""`report`: one HTML page, and CSV files beside it, for a pipe, a sweep or stored counts."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import cast

from ..core.address import redacted
from ..core.errors import MotError
from ..core.files import Input, Output, replacing
from ..core.records import Record, parse
from ..core.terminal import summarise
from ..formats.overwrites import check_outputs
from ..steps.stage import stage
from ..workspace.context import Context

DEFAULT_OUTPUT = "report.html"
MAX_FILE_BYTES = 256 << 20
_LISTS: dict[str, dict[str, type]] = {
    "scoring": {"gt": str, "data": str, "classes": str, "frames": object},
    "selftest": {"checks": dict},
}
_STARTS = {".html": b"<!doctype html><!-- mot report -->", ".csv": b"basis,"}


@stage
def report(
    records: Record | Iterable[Record] | None = None,
    *,
    files: Input | Sequence[Input] = (),
    output: Output | None = None,
    reveal: bool = False,
    since: str | date | None = None,
    until: str | date | None = None,
    context: Context | None = None,
) -> Record | list[Record]:
    """Write the page for a record or several, and for those saved in `files`. Returns the record, or a list of all.

    `files` may also be event stores and CSV files of counts, of which `since` and `until` choose the days.
    Faces and full paths are hidden unless `reveal` is set, and faces even then after an earlier `blur`.
    """
    from ..reporting.count_files import holds_counts, read_footfall
    from ..reporting.page import page_of, write_sheet
    from ..service.periods import day_named

    path = Path(output or DEFAULT_OUTPUT)
    saved = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    if path.suffix.lower() not in (".html", ".htm"):
        raise MotError(f"{path}: the report is a page; give it a name that ends in .html")
    if isinstance(records, str | Path):
        raise MotError(f"the first argument is a record or several; give {records} as files=")
    given = [records] if isinstance(records, dict) else list(records or ())
    context, counts = context or Context(), list(filter(holds_counts, saved))
    given += [record for file in saved if file not in counts for record in _read(file)]
    given = [_checked(_without_passwords(record)) for record in given]
    if not (given or counts):
        raise MotError("nothing to report on: pipe in a stage, or name an event store, a counts.csv or saved records")
    if (since or until) and not counts:
        raise MotError("--since and --until choose the days of an event store or a counts.csv; name one")
    first, last = (day_named(day, flag) if day else None for day, flag in ((since, "--since"), (until, "--until")))

    page = page_of(given, context, reveal, read_footfall(counts, first, last, context) if counts else None)
    sheets = [section for section in page.sections if section.sheet and section.sheet.rows]
    tables = {each.name: path.with_name(f"{path.stem}-{each.name}.csv") for each in sheets}
    check_outputs([path, *tables.values()], [*saved, *(name for record in given for name in record.get("inputs", ()))])
    for unnamed in [*tables.values(), *([] if output else [path])]:
        _check_is_ours(unnamed)
    with ExitStack() as written:  # no file takes its place until all are whole
        written.enter_context(replacing(path)).write_bytes(page.html(tables))
        for section in sheets:
            write_sheet(section, written.enter_context(replacing(tables[section.name])))
    pictures = "; it holds pictures from the footage" if any(section.moments for section in page.sections) else ""
    pictures += ", with faces hidden" if pictures and page.hides_faces else ""
    summarise(f"report: {path}, with {len(tables)} CSV file{'s' * (len(tables) != 1)} beside it{pictures}")
    return given[0] if isinstance(records, dict) and not saved else given


def _read(file: Path) -> list[Record]:
    from ..formats.text import read_text

    if file.stat().st_size > MAX_FILE_BYTES:
        raise MotError(f"{file}: larger than the limit of {MAX_FILE_BYTES >> 20} MB for saved records")
    if not (text := read_text(file)).strip():
        raise MotError(f"{file} is empty, so the stage that was to write it failed")
    return list(parse(text.encode().split(b"\n"), str(file)))


def _without_passwords(value: object) -> object:
    if isinstance(value, dict):
        return {_without_passwords(name): _without_passwords(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_passwords, value))
    if not isinstance(value, str) or (clean := redacted(value)) == value:
        return value
    return value if os.path.exists(value) else clean  # noqa: PTH110 (this never raises)


def _checked(record: object) -> Record:
    """The fields that only a report reads."""
    if not isinstance(record, dict):
        raise MotError(f"{record!r} is not a record; give files of saved records as files=")
    for name, lists in _LISTS.items():
        fields = record.get(name, {})
        if not isinstance(fields, dict) or not all(_is_list(fields.get(key, []), kind) for key, kind in lists.items()):
            raise MotError(f"the record's {name!r} cannot be {fields!r}")
    return cast(Record, record)


def _is_list(value: object, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _check_is_ours(path: Path) -> None:
    """A file whose name the user did not give is replaced only if an earlier report wrote it."""
    if path.is_file():
        with path.open("rb") as stream:
            if stream.read(len(start := _STARTS[path.suffix])) != start:
                raise MotError(f"{path} is not from mot report, and would be overwritten; choose another name with -o")
