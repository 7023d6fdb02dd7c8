"""The CSV file of counts: its rows, and how a recording's rows join those that it already holds."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

from ..core.zones import Zones
from ..formats.cells import as_utc
from .intervals import Interval
from .recording import Recording
from .row_file import Form, Row, RowFile, plain

_COUNTS = (
    "left",
    "right",
    "up",
    "down",
    "entries",
    "exits",
    "occupancy_mean",
    "occupancy_max",
    "dwell_mean",
    "dwell_max",
)
_ADDED = ("counted_by", "reliability", "footage")
COLUMNS = ("utc", "offset", "seconds_observed", "camera", "source", "zone", "class", *_COUNTS, *_ADDED)
FORM = Form(
    "counts",
    COLUMNS,
    figures=("offset", "seconds_observed", *_COUNTS),
    identity=("footage", "utc", "zone", "class", "seconds_observed"),
    optional=_ADDED,
)
Frames: TypeAlias = tuple[int, float]
"""The first and the last frame of a run."""


def append(path: Path, rows: Sequence[Row]) -> None:
    file = RowFile(path, FORM)
    with file.turn():
        file.append(rows)


def rows_of(interval: Interval, zones: Zones, classes: Sequence[str], dated: bool, shared: Row) -> Iterator[Row]:
    """A row for each zone and class. `dated` says whether the interval's start is UTC."""
    shared = {"utc": as_utc(interval.start) if dated else "", "seconds_observed": round(interval.observed, 2), **shared}
    if interval.observed:
        counted = interval.counted
        shared |= {"counted_by": counted["by"], "reliability": "reliable" if counted["reliable"] else "unreliable"}
    for zone, name, figures in interval.figures(zones, classes):
        yield {**shared, "zone": zone, "class": name, **figures}


class RecordingSheet:
    """No frame of a recording is counted twice in a file, and none that was counted is lost.

    A run replaces the earlier runs that lie within it. The others stay, and it adds only the frames that they lack.
    """

    def __init__(self, path: Path, recording: Recording, camera: str) -> None:
        self.file, self.recording, self._camera = RowFile(path, FORM), recording, plain(camera)
        self._frames_of = cache(self._frames_in)

    def seams(self) -> set[int]:
        """The frames before which an earlier run began or ended. A new run's counts must be kept apart there."""
        runs = {frames for _, frames in self._earlier()}
        return {int(seam) for first, last in runs for seam in (first, last + 1) if seam < math.inf}

    def merge(
        self, pieces: Sequence[Frames], names: Iterable[tuple[str, str]], rows: Callable[[int, int], Iterable[Row]]
    ) -> bool:
        """Add a run, whose frames the seams cut into `pieces`, for these zones and classes. False if it adds nothing.

        `rows(a, b)` gives the rows of the pieces from a up to b.
        """
        counted = {_name({"zone": zone, "class": name}) for zone, name in names}

        def within(frames: Frames | None) -> bool:
            return frames is not None and pieces[0][0] <= frames[0] and frames[1] <= pieces[-1][1]

        with self.file.turn():
            kept = {(name, frames) for name, frames in self._earlier() if not within(frames)}
            wanted: dict[tuple[int, int], set[tuple[str, str]]] = {}
            for name in counted:
                taken = [frames for other, frames in kept if other == name]
                free = "".join(
                    "x" if any(a <= last and first <= b for a, b in taken) else "." for first, last in pieces
                )
                for match in re.finditer(r"\.+", free):
                    wanted.setdefault(match.span(), set()).add(name)
            new = (row for span in sorted(wanted) for row in rows(*span) if _name(row) in wanted[span])
            self.file.rewrite(lambda row: within(self._frames(row)) and _name(row) in counted, new)
        return bool(wanted) or not counted

    def _earlier(self) -> set[tuple[tuple[str, str], Frames]]:
        return {(_name(row), frames) for _, row in self.file.read() if (frames := self._frames(row))}

    def _frames(self, row: Row) -> Frames | None:
        """The frames of the run that wrote a row, if it counted this recording for this camera."""
        return self._frames_of(row.get("camera"), row.get("source"), row.get("footage"))

    def _frames_in(self, camera: object, source: object, footage: object) -> Frames | None:
        match = re.search(r"#([0-9a-f]+)(?::(\d{1,18})-(\d{1,18}))?[^#]*$", plain(source).lower())
        if not match or plain(camera) != self._camera:
            return None
        if match[1] != self.recording.short_digest and not self.recording.is_same(plain(footage).lower()):
            return None
        return (int(match[2]), int(match[3])) if match[2] else (1, math.inf)


def _name(row: Row) -> tuple[str, str]:
    return plain(row.get("zone")), plain(row.get("class")).lower()
