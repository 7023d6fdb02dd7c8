"""What people read. It all goes to stderr, since stdout carries records."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

Told: TypeAlias = Sequence[tuple[str, str]]
"""Messages, each after its kind: "summary" or "warning"."""

LOG_EVERY_SECONDS = 30
_summaries = _keeps_warnings = False
_told: list[tuple[str, str]] | None = None
_countdown: "Countdown | None" = None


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
    if _countdown:
        yield _countdown.counter(title, total)
        return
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


class Countdown:
    """The time left of a whole run, whose work is given in any one unit, such as expected seconds."""

    def __init__(self, work: float, show: Callable[[str, float], None]) -> None:
        self.left = work
        """The work that is still expected, the present part's included. Set it when the plan changes."""
        self._done, self._part, self._start, self._show = 0.0, 0.0, time.monotonic(), show

    @contextmanager
    def part(self, title: str, work: float) -> Iterator[None]:
        """A part of the run. The first `progress` inside it tells how much of it is done."""
        self._part, end = work, self._done + work
        self._advance(title, 0)
        yield
        self._part = 0
        self._advance(title, max(0, end - self._done))

    def counter(self, title: str, total: int | None) -> Callable[[], None]:
        each, self._part = self._part / total if total else 0, 0
        return lambda: self._advance(title, each)

    def _advance(self, title: str, work: float) -> None:
        self._done, self.left = self._done + work, max(0, self.left - work)
        if self._done:
            seconds = self.left * (time.monotonic() - self._start) / self._done
            title += f", about {seconds / 60:.0f} min left" if seconds > 100 else f", about {seconds:.0f} s left"
        self._show(title, self._done / ((self._done + self.left) or 1))


@contextmanager
def countdown(title: str, work: float) -> Iterator[Countdown]:
    """One bar for a run of many parts, with the time left at the pace so far. No `progress` inside draws its own."""
    global _countdown
    due, outer = time.monotonic() + LOG_EVERY_SECONDS, _countdown

    def log(text: str, share: float) -> None:
        nonlocal due
        if time.monotonic() > due and not outer:
            due = time.monotonic() + LOG_EVERY_SECONDS
            say(f"{title}: {text}")

    def draw(text: str, share: float) -> None:
        bar.update(task, description=f"{title}: {text}", completed=share)

    with ExitStack() as stack:
        if drawn := _told is None and not outer and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            parts = BarColumn(), TextColumn("{task.description}", markup=False)
            bar = Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False)
            task = stack.enter_context(bar).add_task(title, total=1)
        own = Countdown(work, draw if drawn else log)
        _countdown = outer or own  # a run inside another is one of its parts
        try:
            yield own
        finally:
            _countdown = outer
