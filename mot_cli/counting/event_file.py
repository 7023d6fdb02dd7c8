"""The file of events, and how a recording's events join those that it already holds."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path

from .events import FIELDS, Event
from .recording import Recording
from .row_file import Form, Row, RowFile, number, plain

FORM = Form("events", FIELDS, figures=("offset", "id", "dwell"), identity=("key",))
SLACK_SECONDS = 1.0  # two runs may date one event this far apart


def show(events: Iterable[Event]) -> None:
    """As JSON lines on stdout."""
    sys.stdout.write("".join(json.dumps(event.as_dict()) + "\n" for event in events))
    sys.stdout.flush()


def merge(
    path: Path, recording: Recording, names: Iterable[Row], seconds: tuple[float, float], rows: Iterable[Row]
) -> None:
    """Add the events of a run over these `seconds`, for these cameras, zones and classes.

    They replace an earlier run's. But if that one reached further, its events stay, and only new times are added.
    """
    file, first, last = RowFile(path, FORM), seconds[0] - 0.001, seconds[1] + 0.001
    counted = set(map(_name, names))

    def offset(row: Row) -> float | None:
        """An event's, if it is from this recording."""
        return number(row.get("offset")) if recording.has_mark(plain(row.get("key")).partition("-")[0]) else None

    with file.turn():
        # For each name, the earlier events' first and last time within this run's, and whether any lie before or after.
        inside: dict[tuple[str, ...], tuple[float, float]] = {}
        before, after = set(), set()
        for _, row in file.read():
            if (time := offset(row)) is None:
                continue
            if time < first:
                before.add(_name(row))
            elif time > last:
                after.add(_name(row))
            else:
                low, high = inside.get(_name(row), (time, time))
                inside[_name(row)] = min(low, time), max(high, time)
        # The exits with which the run before this one ended are dated at this one's first frame, and are no overlap.
        covered = {
            name: (-math.inf if name in before else low - SLACK_SECONDS, math.inf if name in after else high + 0.001)
            for name, (low, high) in inside.items()
            if (name in before or name in after) and high > first + 0.01
        }
        replaced = counted - before - after

        def is_new(row: Row) -> bool:
            low, high = covered.get(_name(row), (math.inf, math.inf))
            return not low <= (number(row["offset"]) or 0.0) <= high

        file.rewrite(lambda row: offset(row) is not None and _name(row) in replaced, filter(is_new, rows))


def _name(row: Row) -> tuple[str, ...]:
    return tuple(plain(row.get(column)) for column in ("camera", "zone", "class"))
