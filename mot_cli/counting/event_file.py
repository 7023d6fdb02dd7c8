"""The file of events, and how a recording's events join those that it already holds."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from .events import FIELDS, Event
from .recording import Recording
from .row_file import Form, Row, RowFile, number, plain

FORM = Form("events", FIELDS, figures=("offset", "id", "dwell"), identity=("key",))
SLACK_SECONDS = 1.0  # two runs may date one event this far apart
NUDGE = 0.002  # seconds; more than the rounding of an event's time
_ALWAYS = -math.inf, math.inf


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
    file, (first, last) = RowFile(path, FORM), seconds
    counted = set(map(_name, names))

    def offset(row: Row) -> float | None:
        """An event's, if it is from this recording."""
        return number(row.get("offset")) if recording.has_mark(plain(row.get("key")).partition("-")[0]) else None

    with file.turn():
        earlier: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
        for _, row in file.read():
            if (time := offset(row)) is not None:
                # An exit on the seam of two runs is the first one's, and an entry there the second one's.
                earlier[_name(row)].append(time + (-NUDGE if plain(row.get("kind")) == "exit" else NUDGE))
        kept = {
            name: _uncounted(times, first, last)
            for name, times in earlier.items()
            if min(times) < first or max(times) > last or name not in counted
        }

        def is_new(row: Row) -> bool:
            low, high = kept.get(_name(row), _ALWAYS)
            return low < (number(row["offset"]) or 0.0) < high

        file.rewrite(lambda row: offset(row) is not None and _name(row) not in kept, filter(is_new, rows))


def _uncounted(times: list[float], first: float, last: float) -> tuple[float, float]:
    """The stretch of a run that earlier runs, with events at these times, seem to have left out."""
    within = sorted(time for time in times if first <= time <= last)
    if not within:
        return _ALWAYS
    if max(times) <= last:
        return within[-1] + 2 * NUDGE, math.inf
    if min(times) >= first:
        return -math.inf, within[0] - SLACK_SECONDS
    low, high = max(pairwise([first, *within, last]), key=lambda gap: gap[1] - gap[0])
    return low + 2 * NUDGE, high - SLACK_SECONDS


def _name(row: Row) -> tuple[str, ...]:
    return plain(row.get("camera")), plain(row.get("zone")), plain(row.get("class")).lower()
