"""What people read. It all goes to stderr, since stdout carries records."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

Told: TypeAlias = Sequence[tuple[str, str]]
"""Messages, each after its kind: "summary" or "warning"."""

LOG_EVERY_SECONDS = 30
_summaries = _keeps_warnings = False
_told: list[tuple[str, str]] | None = None


def say(message: str) -> None:
    sys.stderr.write(message + "\n")
    sys.stderr.flush()


def show_summaries() -> None:
    """Commands call this; the Python functions say no more than warnings and progress."""
    global _summaries
    _summaries = True


def summarise(message: str) -> None:
    """Tell what a stage did. On a terminal this goes to stdout, in the record's place."""
    if _told is not None:
        _told.append(("summary", message))
    elif _summaries:
        print(message, file=sys.stdout if sys.stdout and sys.stdout.isatty() else sys.stderr, flush=True)


def warn(message: str) -> None:
    if _told is not None and _keeps_warnings:
        _told.append(("warning", message))
    else:
        say(f"warning: {message}")


@contextmanager
def collected(warnings: bool) -> Iterator[Told]:
    """In one of several processes: keep summaries, and maybe warnings, for the parent to `retell`, and draw no bar."""
    global _told, _keeps_warnings
    _told, _keeps_warnings = [], warnings
    try:
        yield _told
    finally:
        _told = None


def retell(told: Told) -> None:
    for kind, message in told:
        (summarise if kind == "summary" else warn)(message)


def columns(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """A plain table, with the first `left` columns set left and the rest right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each unit of work. A terminal gets a bar; a log, a line now and then."""
    if _told is not None or not sys.stderr.isatty():
        done, due = 0, time.monotonic() + LOG_EVERY_SECONDS

        def log() -> None:
            nonlocal done, due
            done += 1
            if time.monotonic() > due:
                due = time.monotonic() + LOG_EVERY_SECONDS
                say(f"{title}: {done}" + (f" of {total}" if total else ""))

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    parts = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
