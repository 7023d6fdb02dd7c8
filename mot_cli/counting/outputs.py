"""Counting one source into its files: the sheet of counts, the events and the heat map."""

import json
import math
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise, product
from operator import add, attrgetter

import numpy as np

from ..core.arrays import Image
from ..core.errors import MotError, one_line
from ..core.terminal import warn
from . import event_file, sheet, state
from .backlog import Backlog, recover
from .counter import Counter
from .events import Event
from .intervals import Interval
from .recording import Recording
from .request import Request
from .row_file import Row, RowFile
from .state import NOW, Floats

VIEWS = 7  # the pictures whose median is a heat map's background
SAVE_SECONDS = 1.0  # how much of a live run's counting a kill can lose


class Counting(Counter):
    """A counter that also writes the files of a request. Make one with `counting_for`."""

    def __init__(self, request: Request, classes: Sequence[str], fps: float) -> None:
        super().__init__(request.zones, classes, fps, request.camera, request.every, request.point)
        self.request = request
        self._intervals: list[Interval] = []
        self._views: list[Image] = []
        self._view_step, self._viewed = request.every / VIEWS, -math.inf

    @property
    def wants_view(self) -> bool:
        """Whether the heat map could use the picture of the frame that was just counted."""
        return bool(self.request.heatmap) and self._scene[NOW] >= self._viewed + self._view_step

    def add_view(self, image: Image) -> None:
        """Take a picture for the heat map's background. The caller has hidden its faces."""
        from .heat import shrunk

        self._views.append(shrunk(image, self.size if all(self.size) else (image.shape[1], image.shape[0])))
        self._viewed = self._scene[NOW]

    def _keep(self, interval: Interval) -> None:
        self._intervals.append(interval)

    def _draw(self) -> None:
        if self.request.heatmap and all(self.size):
            from .heat import write_heatmap

            write_heatmap(self.request.heatmap, self.heat_of_people, self.zones, self._views, self.size)


class LiveCounting(Counting):
    """Appends events at once, and each interval when it is sure. A file that fails does not end the run."""

    def __init__(self, request: Request, classes: Sequence[str], fps: float, source: str) -> None:
        super().__init__(request, classes, fps)
        self._shared = {"camera": request.camera, "source": source, "footage": f"live-{self._origin}"}
        self._sheet = request.counts and Backlog(RowFile(request.counts, sheet.FORM), durable=True)
        self._log = request.events_file and Backlog(RowFile(request.events_file, event_file.FORM), durable=False)
        self._shows, self._draws = request.events_to_stdout, True
        self._saved = -math.inf

    def add_view(self, image: Image) -> None:
        super().add_view(image)
        del self._views[:-VIEWS]

    def wait(self, idle: float) -> list[Event]:
        events = super().wait(idle)
        self._write([], self._waited)
        return events

    def finish(self) -> list[Event]:
        events = super().finish()
        if self._sheet:
            self._sheet.close(self._rows(self._intervals))
        if self._log:
            self._log.close([event.as_dict() for event in events])
        self._sheet = self._log = None
        self._write(events, math.inf)
        return events

    def _take(self, frames: Floats, rows: Floats, boxes: Floats, size: tuple[int, int]) -> list[Event]:
        events = super()._take(frames, rows, boxes, size)
        self._write(events, max(self._scene[NOW], self._waited))
        return events

    def _write(self, events: list[Event], now: float) -> None:
        due = not 0 <= now - self._saved < SAVE_SECONDS
        if not (due or events or self._intervals):
            return
        over, self._intervals = self._intervals, []
        if self._log or (self._sheet and (due or over)):
            coming, unfinished = self._if_finished()
            if self._log:
                self._log.write([event.as_dict() for event in events], [event.as_dict() for event in coming])
            if self._sheet and (due or over):
                self._sheet.write(self._rows(over), self._rows(unfinished))
        self._saved = now if due else self._saved
        if events and self._shows:
            try:
                event_file.show(events)
            except OSError as error:
                if not (self.request.counts or self.request.heatmap):
                    raise
                warn(f"stdout takes no more events ({error.strerror}); the run goes on")
                self._shows = False
        if over and self._views:
            try:
                self._draw()
                self._draws = True
            except (MotError, OSError) as error:
                if self._draws:
                    warn(f"{error if isinstance(error, MotError) else one_line(error)}; the run goes on")
                self._draws = False

    def _rows(self, intervals: Sequence[Interval]) -> list[Row]:
        dated = self._clock.shift is not None
        return [row for each in intervals for row in sheet.rows_of(each, self.zones, self.classes, dated, self._shared)]


class RecordedCounting(Counting):
    """Takes every frame, lost ones too. It writes the files at `finish`, so a run that fails changes none."""

    def __init__(self, request: Request, classes: Sequence[str], fps: float, recording: Recording) -> None:
        super().__init__(request, classes, fps)
        self.recording, self._clock.shift, self._origin = recording, recording.start, recording.short_digest
        self.added = True
        """False if the sheet already had all these frames, from a longer run."""
        self._view_step = 0.5
        self._sheet = request.counts and sheet.RecordingSheet(request.counts, recording, request.camera)
        self._seams = sorted(seam for seam in self._sheet.seams() if seam > recording.first) if self._sheet else []
        self._next = recording.first
        self._pieces: list[tuple[int, float]] = []  # the frames and times at which the run began, and met a seam
        self._spool = request.events_file and tempfile.TemporaryFile("w+")  # noqa: SIM115

    def add_view(self, image: Image) -> None:
        """The recording's length is not known, so every other view goes whenever there are too many."""
        super().add_view(image)
        if len(self._views) >= 2 * VIEWS:
            self._views, self._view_step = self._views[1::2], 2 * self._view_step

    def finish(self) -> list[Event]:
        last = self._scene[NOW] + self.period
        events = self._pass_on(super().finish())
        names = list(product(self.zones, self.classes))
        if self._sheet and self._pieces:
            with self._sheet.file.turn():
                recover(self._sheet.file)
            firsts = [*(number for number, _ in self._pieces), self._next]
            self.added = self._sheet.merge([(a, b - 1) for a, b in pairwise(firsts)], names, self._rows)
        if self._spool and (path := self.request.events_file):
            with self._spool as spool:
                spool.seek(0)
                counted = ({"camera": self.camera, "zone": zone, "class": name} for zone, name in names)
                seconds = self._pieces[0][1] if self._pieces else 0.0, last
                event_file.merge(path, self.recording, counted, seconds, map(json.loads, spool))
        self._draw()
        return events

    def _keep(self, interval: Interval) -> None:
        if self._sheet:
            super()._keep(interval)

    def _origin_of(self, offset: float) -> str:
        return self.recording.mark_at(int(offset / self.period)) if self.request.events else self._origin

    def _take(self, frames: Floats, rows: Floats, boxes: Floats, size: tuple[int, int]) -> list[Event]:
        if len(frames) and not self._pieces:
            self._pieces.append((self._next, frames[0, state.FRAME_TIME]))
        while self._seams and self._seams[0] < self._next + len(frames):
            seam = self._seams.pop(0)
            self._pieces.append((seam, frames[seam - self._next, state.FRAME_TIME]))
            self._cuts.append(self._pieces[-1][1])
        self._next += len(frames)
        return self._pass_on(super()._take(frames, rows, boxes, size))

    def _pass_on(self, events: list[Event]) -> list[Event]:
        if events and self._spool:
            self._spool.writelines(json.dumps(event.as_dict()) + "\n" for event in events)
        elif events and self.request.events_to_stdout:
            event_file.show(events)
        return events

    def _rows(self, first: int, stop: int) -> Iterator[Row]:
        """The rows of some successive pieces, as if they had been counted in one."""
        recording, (numbers, times) = self.recording, zip(*self._pieces, (self._next, np.inf), strict=True)
        name = f"{recording.name} ({recording.variant})" if recording.variant else recording.name
        source = f"{name}#{recording.short_digest}:{numbers[first]}-{numbers[stop] - 1}"
        names = {"camera": self.camera, "source": source, "footage": recording.footage}
        chosen = (each for each in self._intervals if first < bisect_right(times, each.offset) <= stop)
        for start, same in groupby(chosen, attrgetter("start")):
            shared = {"offset": f"{max(start - (recording.start or 0.0), 0):.3f}", **names}
            yield from sheet.rows_of(reduce(add, same), self.zones, self.classes, recording.start is not None, shared)


def counting_for(request: Request, classes: Sequence[str], fps: float, source: str | Recording) -> Counting:
    """For a recording, or for the live source of this name, which must hold no password."""
    if isinstance(source, Recording):
        return RecordedCounting(request, classes, fps, source)
    return LiveCounting(request, classes, fps, source)
