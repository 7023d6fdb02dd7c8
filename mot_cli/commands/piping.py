"""A command's two ends of the pipe: the records that it takes, and those that it passes on."""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import click

from ..core import records
from ..core.files import STDOUT
from ..core.records import Record
from ..pools.batch import Stage, run_items
from ..pools.items import items
from ..workspace.context import Context


@dataclasses.dataclass
class _Failures:
    """The failed records that a command has met. They go on down the pipe, so that every later stage ends non-zero."""

    received: list[Record] = dataclasses.field(default_factory=list)
    held: deque[Record] = dataclasses.field(default_factory=deque)
    """Those that the command did not want, and that wait for their turn to be sent."""
    sent: list[Record] = dataclasses.field(default_factory=list)
    sending: bool = False

    def release(self, before: float = math.inf) -> None:
        while self.sending and self.held and self.held[0].get("index", 1) < before:
            _emit(self.held.popleft())


def _failures() -> _Failures:
    return click.get_current_context().meta.setdefault(__name__, _Failures())


def incoming(no_stdin: bool, *own_inputs: object, failed: bool = False) -> Iterable[Record | None]:
    """The records from upstream, or one None if there is no upstream or the stage was given inputs of its own.

    Those with an `error` are passed on unseen, unless `failed` asks for them.
    """
    if no_stdin or any(given not in (None, ()) for given in own_inputs) or not records.upstream():
        return [None]
    return _received(click.get_current_context().command_path, _failures(), failed)


def _received(command: str, failures: _Failures, failed: bool) -> Iterator[Record]:
    good = False
    for record in records.receive(command):
        if "error" in record:
            failures.received.append(record)
        if failed or "error" not in record:
            good = True
            yield record
        else:
            failures.held.append(record)
    if not good:
        records.check_none_failed(failures.received)


def send(record: Record) -> None:
    """Pass a record on. On a terminal the summary stands in its place."""
    failures = _failures()
    failures.sending = True
    failures.release(before=record.get("index", math.inf))
    if "error" in record:
        failures.sent.append(record)
    _emit(record)


def _emit(record: Record) -> None:
    if sys.stdout and not sys.stdout.isatty():
        records.emit(record)


def run_each(
    stage: Stage,
    upstream: Iterable[Record | None],
    sources: Sequence[str],
    *,
    context: Context,
    cameras: Sequence[Context] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    **arguments: object,
) -> None:
    """Run a stage for each record, and each source or camera."""
    groups = (list(items(record, sources, cameras)) for record in upstream)
    with closing(run_items(stage, groups, arguments, jobs, scheduler, context)) as results:
        for record in results:
            if STDOUT not in (arguments.get("output"), arguments.get("events")):  # else stdout is theirs
                send(record)


def finish() -> None:
    """Pass on the failed records that still wait, and end with an error if there were any."""
    failures = _failures()
    failures.release()
    records.check_none_failed(failures.sent or failures.received)
