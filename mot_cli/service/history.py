"""Reads the event store. Each call has a short transaction of its own, so any thread or process may read."""

import json
import sqlite3
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import MotError
from ..core.zones import Zones
from ..counting.events import FIELDS
from ..counting.state import Floats
from ..formats.cells import as_utc
from .counts import MAXIMA, SUMS, Count, Counts, Name

APPLICATION_ID, FORMAT = 0x6D6F7465, 1
SQLITE_MAGIC = b"SQLite format 3\0"
HEAT_CELLS = 64
PAGE_EVENTS = 1000
EVENT_COLUMNS = ", ".join(f'"{name}"' for name in (*FIELDS, "occupancy", "main"))


class Stored(NamedTuple):
    """An event as the store holds it: `Event`'s fields, with a line's direction under its own name, and two more."""

    utc: float
    offset: float | None
    camera: str
    zone: str
    class_name: str
    id: int | None
    kind: str
    direction: str | None
    dwell: float | None
    key: str
    occupancy: int | None = None
    main: bool = False

    def as_dict(self) -> dict[str, str | float | None]:
        """As other systems get it."""
        fields = dict(zip(FIELDS, (as_utc(self.utc, "milliseconds"), *self[1:]), strict=False))
        return fields if self.occupancy is None else fields | {"occupancy": self.occupancy}


@dataclass(frozen=True)
class Heat:
    camera: str
    seconds: Floats
    zones: Zones
    jpeg: bytes


class History:
    def __init__(self, path: Path) -> None:
        self.path = path

    def check(self) -> None:
        with self._reading() as store:
            check_format(store, self.path)

    def fact(self, name: str) -> str | None:
        with self._reading() as store:
            return next((value for (value,) in store.execute("SELECT value FROM facts WHERE name = ?", [name])), None)

    def after(self, number: int, limit: int) -> list[tuple[int, Stored]]:
        """The next events with their numbers, in the order in which they were stored."""
        return self._events("number > ? ORDER BY number LIMIT ?", number, limit)

    def latest(self, limit: int) -> list[tuple[int, Stored]]:
        return self._events("1 ORDER BY number DESC LIMIT ?", limit)[::-1]

    def between(self, start: float, end: float) -> Iterator[tuple[int, Stored]]:
        """In order of time. A slow reader holds no transaction open, which would make the store's log grow."""
        number, where = 0, "(utc, number) > (?, ?) AND utc < ? ORDER BY utc, number LIMIT ?"
        while page := self._events(where, start, number, end, PAGE_EVENTS):
            yield from page
            number, start = page[-1][0], page[-1][1].utc

    def passages(self, start: float, end: float) -> list[tuple[str, str, str]]:
        """The camera, line and direction of each crossing that a space may count, in the order of storing."""
        query = "SELECT camera, zone, direction FROM events WHERE utc >= ? AND utc < ? AND main"
        with self._reading() as store:
            return store.execute(f"{query} AND direction IN ('in', 'out') ORDER BY +number", (start, end)).fetchall()

    def was_over(self, space: str) -> bool:
        found = self._events("kind = 'limit' AND zone = ? ORDER BY number DESC LIMIT 1", space)
        return any(event.direction == "over" for _, event in found)

    def extent(self) -> tuple[float, float] | None:
        """The first and the last moment that was observed."""
        with self._reading() as store:
            first, last = store.execute("SELECT min(first), max(last) FROM observed").fetchone()
        return None if first is None else (first, last)

    def counts(self, edges: Sequence[float], camera: str | None = None, zone: str | None = None) -> Counts:
        """For the periods between these times, which are multiples of a quarter of an hour."""
        found: defaultdict[Name, defaultdict[int, Count]] = defaultdict(lambda: defaultdict(Count))
        chosen = "camera = coalesce(:camera, camera) AND zone = coalesce(:zone, zone)"
        given = {"camera": camera, "zone": zone, "start": edges[0], "end": edges[-1]}
        spans = "SELECT camera, zone, class, figures, first, last, reliable FROM observed"
        sums = ", ".join([*(f'sum("{name}")' for name in SUMS), *(f"max({name})" for name in MAXIMA)])
        quarters = f"SELECT camera, zone, class, {sums} FROM quarters WHERE start >= :start AND start < :end"
        with self._reading() as store:
            store.execute("BEGIN")
            watched = store.execute(f"{spans} WHERE last > :start AND first < :end AND {chosen}", given)
            for *name, figures, first, last, reliable in watched:
                periods, zeros = found[Name(*name)], dict.fromkeys(figures.split(), 0)
                for at in range(max(bisect_right(edges, first) - 1, 0), min(bisect_right(edges, last), len(edges) - 1)):
                    if (seconds := min(last, edges[at + 1]) - max(first, edges[at])) > 0:
                        periods[at].add(zeros, seconds, 0 if reliable else seconds)
            for at in range(len(edges) - 1):
                given |= {"start": edges[at], "end": edges[at + 1]}
                for row in store.execute(f"{quarters} AND {chosen} GROUP BY camera, zone, class", given):
                    values = zip((*SUMS, *MAXIMA), row[3:], strict=True)
                    found[Name(*row[:3])][at].add({figure: value for figure, value in values if value})
        return {name: dict(periods) for name, periods in found.items()}

    def heat(self, start: float, end: float) -> Iterator[Heat]:
        """Of the days that start within these times."""
        query = "SELECT cells FROM heat WHERE camera = ? AND start >= ? AND start < ?"
        with self._reading() as store:
            for camera, zones, jpeg in store.execute("SELECT camera, zones, jpeg FROM views ORDER BY 1").fetchall():
                if days := [unpacked(cells) for (cells,) in store.execute(query, (camera, start, end))]:
                    yield Heat(camera, np.sum(days, axis=0), json.loads(zones), jpeg)

    def _events(self, where: str, *values: object) -> list[tuple[int, Stored]]:
        with self._reading() as store:
            rows = store.execute(f"SELECT number, {EVENT_COLUMNS} FROM events WHERE {where}", values)
            return [(row[0], Stored(*row[1:])) for row in rows]

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)) as store:
                yield store
        except (sqlite3.Error, zlib.error) as error:
            raise MotError(f"{self.path}: {error}") from None


def check_format(store: sqlite3.Connection, path: Path) -> None:
    if store.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise MotError(f"{path} is not an event store of mot serve")
    if store.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
        raise MotError(f"{path} is from a later release of mot; upgrade to read it")


def packed(seconds: Floats) -> bytes:
    return zlib.compress(seconds.astype("<f4").tobytes())


def unpacked(cells: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(cells), "<f4").reshape(HEAT_CELLS, HEAT_CELLS).astype(np.float64)
