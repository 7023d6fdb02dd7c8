"""Writes the event store: a batch at a time, whole or not at all, and within its limits of age and size."""

import fcntl
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import MotError
from ..core.zones import Zones
from ..counting.state import Floats
from .counts import MAXIMA, SUMS, Count, Name
from .history import APPLICATION_ID, EVENT_COLUMNS, FORMAT, Stored, check_format, packed, unpacked
from .periods import QUARTER

DAY = 86_400
LOG_BYTES = 4 << 20
TRIMMED_SHARE = 0.05
_OF_A_CAMERA = ("events", "observed", "quarters", "unfinished", "heat", "views")
# There is no upsert, since the SQLite of JetPack 4 is too old for it.
_MERGED = [*(f'"{name}" = "{name}" + ?' for name in SUMS), *(f"{name} = max({name}, ?)" for name in MAXIMA)]
_BEGIN = f"INSERT OR IGNORE INTO quarters VALUES (?, ?, ?, ?{', 0' * len(_MERGED)})"
_ADD = f"UPDATE quarters SET {', '.join(_MERGED)} WHERE start = ? AND camera = ? AND zone = ? AND class = ?"


@dataclass
class Stretch:
    """A row of `observed`."""

    key: int
    name: Name
    figures: str
    first: float
    last: float
    reliable: bool


@dataclass
class Batch:
    """What is not in the store yet."""

    events: list[Stored] = field(default_factory=list)
    unfinished: dict[str, list[Stored]] = field(default_factory=dict)
    observed: dict[int, Stretch] = field(default_factory=dict)
    added: defaultdict[tuple[int, Name], Count] = field(default_factory=lambda: defaultdict(Count))
    """To the quarters, besides what the events add."""
    heat: dict[tuple[float, str], Floats] = field(default_factory=dict)
    views: dict[str, tuple[Zones, bytes]] = field(default_factory=dict)
    delivered: dict[str, int] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    forgotten: set[str] = field(default_factory=set)
    """The cameras of which all is to be deleted."""

    def add(self, utc: float, name: Name, values: Mapping[str, float]) -> None:
        self.added[quarter_of(utc), name].add(values)


class Store:
    """For one thread at a time, in one process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            lock = opened.enter_context(Path(f"{path.resolve()}-lock").open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MotError(f"{path} is in use by another service; stop it, or set another [serve] store") from None
            if not path.exists():
                os.close(os.open(path, os.O_CREAT, 0o600))  # it tells when a building is empty
            with self._explained():
                self._sql = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
                opened.enter_context(closing(self._sql))
                if not self._one("SELECT count(*) FROM sqlite_master"):
                    schema = Path(__file__).with_name("schema.sql").read_text()
                    marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
                    self._sql.executescript(f"BEGIN; {schema} {marks} COMMIT;")
                check_format(self._sql, path)
                self._sql.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {LOG_BYTES};")
                self.newest = self._one("SELECT max(seq) FROM sqlite_sequence")
                """The number of the last event."""
                self.last_stretch = self._one("SELECT max(key) FROM observed")
                self.delivered: dict[str, int] = dict(self._sql.execute("SELECT * FROM delivered"))
                held = self._sql.execute("SELECT * FROM unfinished")
                self.unfinished = {camera: [Stored(*row) for row in json.loads(rows)] for camera, rows in held}
                """What the last run left, if it was killed."""
            self._opened = opened.pop_all()

    def close(self) -> None:
        """It is left as one file without a log, which can be copied, and read where nothing can be written."""
        with self._opened, suppress(sqlite3.Error):
            self._sql.execute("PRAGMA journal_mode = DELETE")

    def write(self, batch: Batch) -> None:
        sql, newest = self._sql, self.newest
        added: defaultdict[tuple[int, Name], Count] = defaultdict(Count)
        # Events must outlast a power cut, since others are about to hear of them. The rest may spare the card.
        with self._transaction(durable=bool(batch.events)):
            for event in batch.events:
                new = sql.execute(f"INSERT OR IGNORE INTO events ({EVENT_COLUMNS}) VALUES (?{', ?' * 11})", event)
                if new.rowcount:
                    newest = new.lastrowid or newest
                    name = Name(event.camera, event.zone, event.class_name)
                    added[quarter_of(event.utc), name].add(_values_of(event))
            for (start, name), count in (*added.items(), *batch.added.items()):
                sql.execute(_BEGIN, (start, *name))
                sql.execute(_ADD, (*(count.values.get(figure, 0) for figure in (*SUMS, *MAXIMA)), start, *name))
            for each in batch.observed.values():
                row = each.key, *each.name, each.figures, each.first, each.last, each.reliable
                if not sql.execute("UPDATE observed SET last = ? WHERE key = ?", (each.last, each.key)).rowcount:
                    sql.execute("INSERT INTO observed VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            for day in {int(each.last // DAY) for each in batch.observed.values()}:
                sql.execute("INSERT OR IGNORE INTO days VALUES (?)", [day])
            for camera, events in batch.unfinished.items():
                sql.execute("REPLACE INTO unfinished VALUES (?, ?)", (camera, json.dumps(events)))
            for place, seconds in batch.heat.items():
                earlier = sql.execute("SELECT cells FROM heat WHERE start = ? AND camera = ?", place).fetchone()
                cells = packed(seconds + unpacked(earlier[0]) if earlier else seconds)
                sql.execute("REPLACE INTO heat VALUES (?, ?, ?)", (*place, cells))
            for camera, (zones, jpeg) in batch.views.items():
                sql.execute("REPLACE INTO views VALUES (?, ?, ?)", (camera, json.dumps(zones), jpeg))
            sql.executemany("REPLACE INTO delivered VALUES (?, ?)", batch.delivered.items())
            sql.executemany("REPLACE INTO facts VALUES (?, ?)", batch.facts.items())
            for camera in batch.forgotten:
                if self._one("SELECT count(*) FROM unfinished WHERE camera = ?", camera):  # each that has run has a row
                    for table in _OF_A_CAMERA:
                        sql.execute(f"DELETE FROM {table} WHERE camera = ?", [camera])
        self.newest = newest

    def used_bytes(self) -> int:
        with self._explained():
            return (self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")) * self._one("PRAGMA page_size")

    def trim_to_days(self, days: int, delivered: int) -> None:
        """Only days with footage count, so a clock that leaps ahead deletes nothing. Nor do undelivered events go."""
        with self._transaction():
            if oldest := self._one("SELECT day FROM days ORDER BY day DESC LIMIT 1 OFFSET ?", days):
                self._sql.execute("DELETE FROM events WHERE utc < ? AND number <= ?", (oldest * DAY, delivered))
                self._drop_counts(oldest * DAY)

    def trim_to_size(self, limit: float) -> int:
        """Events go before their counts do. Returns the number of the last that went. The file reuses their room."""
        gone = 0
        while self.used_bytes() > limit:
            changes = self._sql.total_changes
            with self._transaction():
                events, quarters = (self._one(f"SELECT count(*) FROM {name}") for name in ("events", "quarters"))
                # An event takes the room of about three quarters' rows, so events keep a third of the store.
                if 6 * events > quarters:
                    nth = "SELECT number FROM events ORDER BY number LIMIT 1 OFFSET ?"
                    gone = self._one(nth, int(events * TRIMMED_SHARE))
                    self._sql.execute("DELETE FROM events WHERE number <= ?", [gone])
                elif quarters:
                    nth = "SELECT start FROM quarters ORDER BY start LIMIT 1 OFFSET ?"
                    self._drop_counts(self._one(nth, int(quarters * TRIMMED_SHARE)) + QUARTER)
                elif first := self._one("SELECT min(first) FROM observed"):
                    self._drop_counts(first + DAY)
            if self._sql.total_changes == changes:
                break
        return gone

    def _drop_counts(self, before: float) -> None:
        self._sql.execute("DELETE FROM quarters WHERE start < ?", [before])
        self._sql.execute("DELETE FROM heat WHERE start < ?", [before - DAY])
        self._sql.execute("DELETE FROM views WHERE camera NOT IN (SELECT camera FROM heat)")
        self._sql.execute("DELETE FROM observed WHERE last <= ?", [before])
        # Else the time whose counts have gone would read as time in which nobody came.
        self._sql.execute("UPDATE observed SET first = ? WHERE first < ?", (before, before))

    def _one(self, query: str, *values: object) -> int:
        """A query's first value, or 0."""
        return (self._sql.execute(query, values).fetchone() or [0])[0] or 0

    @contextmanager
    def _transaction(self, durable: bool = False) -> Iterator[None]:
        with self._explained():
            self._sql.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._sql.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._sql.execute("COMMIT")
            finally:
                self._sql.rollback()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise MotError(f"{self.path}: {error}") from None


def quarter_of(utc: float) -> int:
    return int(utc // QUARTER) * QUARTER


def _values_of(event: Stored) -> dict[str, float]:
    if event.kind == "exit":
        return {"exits": 1, "dwell": event.dwell or 0, "longest": event.dwell or 0}
    return {"entries": 1} if event.kind == "enter" else {str(event.direction): 1} if event.kind == "cross" else {}
