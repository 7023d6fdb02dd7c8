"""A camera's counter, which hands what it finds to the recorder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np

from ..core.classes import BODIES
from ..core.table import Basis
from ..counting.counter import Counter
from ..counting.events import Event
from ..counting.state import NOW, OBSERVED, PEAK, PRESENCE, Floats
from .counts import Name
from .history import HEAT_CELLS, Stored
from .periods import QUARTER
from .recorder import Report
from .settings import CameraSettings

REPORT_SECONDS = 1.0
FIRST_HEAT_SECONDS, HEAT_SECONDS, VIEW_SECONDS = 10.0, 300.0, 3600.0


class CameraCounter(Counter):
    """Events are reported at once, and the rest each second. `view` gives a picture for the heat map, if it has one."""

    def __init__(
        self,
        settings: CameraSettings,
        classes: Sequence[str],
        fps: float,
        report: Callable[[Report], None],
        view: Callable[[], bytes | None],
    ) -> None:
        super().__init__(settings.zones, classes, fps, settings.name, QUARTER, settings.point)
        self.settings, self._report, self._view = settings, report, view
        self.main = next((name for name in classes if name.lower() in BODIES), classes[0])
        """The class that spaces count, so that a body and its head are one person."""
        self.inside: dict[Name, int] = {}
        """The people in each area, as of the last report."""
        self._reported = self._view_due = -math.inf
        self._heat_due: float | None = None
        self._seconds, self._doubted, self._presence = 0.0, 0.0, self._total().tally[..., PRESENCE]

    def edit(self, settings: CameraSettings) -> None:
        """Go on with other zones, or other names for their directions."""
        self._send([])
        ended = self._stored(self.set_zones(settings.zones))
        self.settings, self._presence = settings, self._total().tally[..., PRESENCE]
        self._view_due = self._heat_due = -math.inf
        self._send(ended)

    def wait(self, idle: float) -> list[Event]:
        self._send([])
        return super().wait(idle)

    def finish(self) -> list[Event]:
        self._heat_due = -math.inf
        self._send([])
        events = super().finish()
        self._report(Report(self.camera, self._stored(events)))
        self.inside = {}
        return events

    def _take(self, frames: Floats, rows: Floats, boxes: Floats, size: tuple[int, int]) -> list[Event]:
        events = super()._take(frames, rows, boxes, size)
        if events or self._scene[NOW] >= self._reported + REPORT_SECONDS:
            self._send(self._stored(events))
        return events

    def _send(self, events: list[Stored]) -> None:
        now = self._reported = float(self._scene[NOW])
        if not self._starts:
            return
        total, unfinished = self._total(), self._if_finished()[0]
        observed, doubted = float(self._scene[OBSERVED]), float(total.seconds[Basis.UNRELIABLE])
        seconds, reliable = observed - self._seconds, doubted - self._doubted < 1e-6
        presence = total.tally[..., PRESENCE] - self._presence
        self._seconds, self._doubted, self._presence = observed, doubted, total.tally[..., PRESENCE]

        figures, occupancy, inside = {}, {}, {}
        for row, (zone, corners) in enumerate(self.zones.items()):
            for column, class_name in enumerate(self.classes):
                name = Name(self.camera, zone, class_name)
                figures[name] = " ".join(self.settings.figures(zone))
                if len(corners) > 2:
                    figures[name] += " presence"
                    inside[name] = sum(each.zone == zone and each.class_name == class_name for each in unfinished)
                    if presence[row, column] > 1e-6:
                        peak = int(self._tallies[-1, row, column, PEAK])
                        occupancy[name] = {"presence": float(presence[row, column]), "peak": peak}
        self.inside, end = inside, now + (self._clock.shift or 0.0)

        heat = view = None
        if self._heat_due is None:
            self._heat_due = now + FIRST_HEAT_SECONDS
        elif now >= self._heat_due:
            self._heat_due, cells = now + HEAT_SECONDS, self.heat_of_people
            heat = cells.reshape(HEAT_CELLS, -1, HEAT_CELLS, len(cells) // HEAT_CELLS).sum(axis=(1, 3))
            self.heat = np.zeros_like(self.heat)
            if now >= self._view_due and (jpeg := self._view()):
                self._view_due, view = now + VIEW_SECONDS, (self.zones, jpeg)
        span = (end - seconds, end) if seconds > 0 else None
        later = self._stored(unfinished)
        self._report(Report(self.camera, events, later, span, reliable, figures, occupancy, heat, view))

    def _stored(self, events: Sequence[Event]) -> list[Stored]:
        stored = []
        for event in events:
            direction, inward = event.direction, self.settings.inward.get(event.zone)
            direction = direction if inward is None else "in" if direction == inward else "out"
            stored.append(Stored(*astuple(event))._replace(direction=direction, main=event.class_name == self.main))
        return stored
