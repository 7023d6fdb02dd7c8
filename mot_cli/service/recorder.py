"""The one thread that writes the store. No camera waits for the disk, and what the disk refuses is kept for later."""

import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..core.errors import MotError, one_line
from ..core.terminal import say, warn
from ..core.zones import Zones
from ..counting.state import Floats
from .counts import Name
from .history import History, Stored
from .periods import day_around
from .settings import Settings
from .spaces import Occupancy
from .store import Batch, Store, Stretch

TICK_SECONDS = 0.5
BUSY_SECONDS = 0.1  # between writes at the least, so that the events of many cameras share one
QUIET_SECONDS = 5.0  # between writes while nobody is in view, which spares a memory card
SIZE_SECONDS, AGE_SECONDS = 10.0, 3600.0  # between looks at the store's limits
SEAM_SECONDS = 1.5  # two stretches that are this close are one
SILENT_SECONDS = 3.0  # a camera that has observed nothing for this long leaves its spaces unobserved
MAX_WAITING_EVENTS = 100_000
OF_A_SPACE = "in out presence"


@dataclass(frozen=True)
class Report:
    """What a camera has found since its last report."""

    camera: str
    events: Sequence[Stored] = ()
    unfinished: Sequence[Stored] = ()
    """Those that it would add if it ended now."""
    observed: tuple[float, float] | None = None
    reliable: bool = True
    figures: Mapping[Name, str] = field(default_factory=dict)
    """What was counted in that time."""
    occupancy: Mapping[Name, Mapping[str, float]] = field(default_factory=dict)
    """The `presence` and `peak` of areas."""
    heat: Floats | None = None
    view: tuple[Zones, bytes] | None = None


class Recorder:
    """Its methods may be called on any thread."""

    def __init__(self, settings: Settings) -> None:
        self._store, self.history = Store(settings.serve.store), History(settings.serve.store)
        self.on_stored: Callable[[], None] = lambda: None
        self.fault: str | None = None
        """Why the store cannot be written."""
        self.spaces: dict[str, Occupancy] = {}
        self.totals: Counter[tuple[str, str, str, str, str]] = Counter()
        """The events of this run, by camera, zone, class, kind and direction."""
        self.writes = self.lost = self.used_bytes = 0
        self.delivered = dict(self._store.delivered)
        self._settings, self._batch = settings, Batch()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._stretches: dict[Name, Stretch] = {}
        self._watched: dict[str, tuple[float, bool]] = {}  # when each camera last observed, and whether reliably
        self._unfinished = self._store.unfinished
        self._urgent, self._due, self._ticked = False, -math.inf, time.monotonic()
        self._size_due = self._age_due = -math.inf
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._take_settings(settings)
        for camera, events in list(self._unfinished.items()):
            self._take(Report(camera, events))
        self._thread.start()

    @property
    def newest(self) -> int:
        return self._store.newest

    @property
    def waiting(self) -> int:
        """The events that are not stored yet."""
        return len(self._batch.events)

    def report(self, report: Report) -> None:
        self._jobs.put(partial(self._take, report))

    def configure(self, settings: Settings) -> None:
        self._jobs.put(partial(self._take_settings, settings))

    def forget(self, camera: str) -> None:
        self._jobs.put(partial(self._take_forgetting, camera))

    def note_delivered(self, destination: str, number: int) -> None:
        self.delivered[destination] = number
        self._jobs.put(lambda: self._batch.delivered.update({destination: number}))

    def settle(self) -> None:
        """Returns when all that has been reported is in the store, or has been refused by it."""
        done = threading.Event()

        def write() -> None:
            try:
                self._write()
            finally:
                done.set()

        self._jobs.put(write)
        done.wait()

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._store.close()
        if self.waiting:
            raise MotError(f"{self.fault}, so the last {self.waiting} events are lost")

    def _work(self) -> None:
        ending = False
        while not ending:
            try:
                job = self._jobs.get(timeout=TICK_SECONDS)
            except queue.Empty:
                job = self._tick
            ending = job is None
            try:
                if job:
                    job()
                if ending or self._jobs.empty() or time.monotonic() > self._ticked + TICK_SECONDS:
                    self._tick()
                    if ending or time.monotonic() >= self._due or (self._urgent and not self.fault):
                        self._write()
                        time.sleep(BUSY_SECONDS)
            except Exception as error:  # whatever it is, the cameras go on and the health check says so
                if not self.fault:
                    warn(f"{one_line(error)}; events wait in memory until the store can be written")
                self.fault, self._due = one_line(error), time.monotonic() + 1

    def _write(self) -> None:
        self._store.write(self._batch)
        stored, self._batch = self._batch.events, Batch()
        self._urgent, self._due, self.writes = False, time.monotonic() + QUIET_SECONDS, self.writes + 1
        if stored:
            self.on_stored()
        self._trim()
        if self.fault:
            say(f"{self._store.path}: is being written again")
        self.fault = None

    def _trim(self) -> None:
        now, limits = time.monotonic(), self._settings.serve
        taken = min(
            (self.delivered.get(name, self.newest) for name in self._settings.destinations), default=self.newest
        )
        if now >= self._age_due:
            self._age_due = now + AGE_SECONDS
            self._store.trim_to_days(limits.keep_days, taken)
        if now >= self._size_due:
            self._size_due = now + SIZE_SECONDS
            if self._store.trim_to_size(limits.max_megabytes * 1e6) > taken:
                warn(f"{self._store.path}: has reached max_megabytes, so events that were not delivered have gone")
            self.used_bytes = self._store.used_bytes()

    def _soon(self) -> None:
        self._due = min(self._due, time.monotonic() + TICK_SECONDS)

    def _take_settings(self, settings: Settings) -> None:
        self._settings, self._size_due, self._age_due = settings, -math.inf, -math.inf
        self._batch.facts["timezone"] = str(settings.timezone or "")
        self._count_spaces(time.time())
        self._urgent = True

    def _take_forgetting(self, camera: str) -> None:
        self._batch.forgotten.add(camera)
        self._unfinished.pop(camera, None)
        self._stretches = {name: each for name, each in self._stretches.items() if name.camera != camera}
        self._urgent = True

    def _take(self, report: Report) -> None:
        batch, camera = self._batch, report.camera
        batch.forgotten.discard(camera)
        for event in report.events:
            self._keep(event)
            for each in self.spaces.values() if event.main else ():
                if each.day[0] <= event.utc and each.take(camera, event.zone, event.direction):
                    batch.add(event.utc, Name("", each.space.name, ""), {str(event.direction): 1, "peak": each.people})
                    for passed in each.limit_events(event.utc):
                        self._keep(passed)
        if (unfinished := list(report.unfinished)) != self._unfinished.get(camera):
            batch.unfinished[camera] = self._unfinished[camera] = unfinished
            self._soon()
        if report.observed:
            self._watched[camera] = time.monotonic(), report.reliable
            for name, figures in report.figures.items():
                self._observe(name, figures, *report.observed, report.reliable)
            for name, values in report.occupancy.items():
                batch.add(report.observed[1], name, values)
        if report.heat is not None:
            place = day_around(time.time(), self._settings.timezone)[0], camera
            batch.heat[place] = report.heat + batch.heat.get(place, 0)
        if report.view:
            batch.views[camera] = report.view

    def _keep(self, event: Stored) -> None:
        self.totals[event.camera, event.zone, event.class_name, event.kind, event.direction or ""] += 1
        self._urgent = True
        if self.waiting < MAX_WAITING_EVENTS:
            self._batch.events.append(event)
            return
        if not self.lost:
            warn(f"{MAX_WAITING_EVENTS:,} events wait for the store, and later ones are lost")
        self.lost += 1

    def _observe(self, name: Name, figures: str, first: float, last: float, reliable: bool) -> None:
        if self.waiting >= MAX_WAITING_EVENTS:  # time whose events are lost is not observed
            return
        stretch = self._stretches.get(name)
        if stretch and abs(first - stretch.last) < SEAM_SECONDS:
            first = stretch.last
        if not stretch or (stretch.last, stretch.figures, stretch.reliable) != (first, figures, reliable):
            self._store.last_stretch += 1
            stretch = self._stretches[name] = Stretch(self._store.last_stretch, name, figures, first, first, reliable)
            self._soon()
        stretch.last = max(stretch.last, last)
        self._batch.observed[stretch.key] = stretch

    def _tick(self) -> None:
        """Reset the spaces whose day has ended, and add up the time that people spend in them."""
        steady, now = time.monotonic(), time.time()
        if (seconds := steady - self._ticked) < TICK_SECONDS:
            return
        self._ticked = steady
        if not all(each.day[0] <= now < each.day[1] for each in self.spaces.values()):
            self._count_spaces(now)
        for each in self.spaces.values():
            doors = [self._watched.get(camera, (-math.inf, True)) for camera, _ in each.space.doors]
            if all(steady - seen < SILENT_SECONDS for seen, _ in doors):
                name = Name("", each.space.name, "")
                self._observe(name, OF_A_SPACE, now - seconds, now, all(reliable for _, reliable in doors))
                if each.people:
                    self._batch.add(now, name, {"presence": each.people * seconds, "peak": each.people})

    def _count_spaces(self, now: float) -> None:
        """From the day's events, so that a restart, a reset, a new door and a clock that is set all come out right."""
        spaces = {}
        for name, space in self._settings.spaces.items():
            day = day_around(now, self._settings.timezone, space.reset)
            over = self.spaces[name].over if name in self.spaces else self.history.was_over(name)
            spaces[name] = each = Occupancy(space, day, over)
            each.replay(self.history.passages(*day))
            waiting = (event for event in self._batch.events if event.main and day[0] <= event.utc < day[1])
            each.replay((event.camera, event.zone, event.direction) for event in waiting)
            for event in each.limit_events(now):
                self._keep(event)
        self.spaces = spaces
