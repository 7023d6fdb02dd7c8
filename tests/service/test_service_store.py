"""The store, its limits, local days, and spaces."""

import random
import sqlite3
import time
from contextlib import closing
from datetime import date
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from common import until
from services import DOOR, crossing, settings

from mot_cli import MotError
from mot_cli.service import periods
from mot_cli.service.counts import Name, rows_of, total
from mot_cli.service.history import History
from mot_cli.service.recorder import Recorder, Report
from mot_cli.service.store import DAY, Batch, Store, Stretch

GATE, START = Name("door", "gate", "person"), 1_799_971_200  # 2027-01-15T00:00:00Z
SHOP = 'timezone = "UTC"\n' + DOOR + '[space.shop]\ndoors = ["door.gate"]\nlimit = 2\n'


def stored(recorder):
    recorder.settle()
    return [event for _, event in recorder.history.after(0, 10_000)]


@pytest.mark.parametrize("name", ["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"])
def test_local_hours_cover_a_year_and_counts_are_those_of_the_events(name):
    zone, rng = ZoneInfo(name), random.Random(0)
    days, hours = (periods.edges(date(2027, 1, 1), date(2027, 12, 31), by, zone) for by in ("day", "hour"))
    assert len(days) == 366 and set(days) <= set(hours) and all(hour % periods.QUARTER == 0 for hour in hours)
    assert len({end - start for start, end in pairwise(days)}) == (1 if name == "Asia/Kathmandu" else 3)
    events = [crossing(n, "in", rng.choice(days[1:-1]) + rng.uniform(-2000, 2000)) for n in range(300)]
    with closing(Store(Path("s.db"))) as store:
        store.write(Batch(events))
        store.write(Batch(events[:100]))  # as after a commit whose outcome was not heard
    found = History(Path("s.db")).counts(days)[GATE]
    for at, count in found.items():
        day = periods.local(days[at], zone).date()
        assert count.values["in"] == sum(periods.local(event.utc, zone).date() == day for event in events)
    assert total(found).values["in"] == 300


def test_time_that_was_not_observed_has_no_figures_and_quiet_time_has_zeros():
    with closing(Recorder(settings(DOOR))) as recorder:
        for second in [*range(1800, 1900), *range(7190, 7210)]:
            recorder.report(Report("door", observed=(START + second, START + second + 1), figures={GATE: "in out"}))
        recorder.report(Report("door", [crossing(1, "out", START + 1850)]))
    edges = [START + 3600.0 * hour for hour in range(5)]
    rows = [
        (row["seconds_observed"], row.get("in"), row.get("out"))
        for row in rows_of(recorder.history.counts(edges), edges, None)
    ]
    assert rows == [(100, 0, 1), (10, 0, 0), (10, 0, 0), (0, None, None)]


def test_what_a_killed_run_had_not_finished_is_stored_once():
    with closing(Recorder(settings(DOOR))) as recorder:
        recorder.report(Report("door", [], [crossing(1), crossing(2)]))
        recorder.report(Report("door", [crossing(3)], [crossing(2)]))
    for _ in range(2):
        with closing(Recorder(settings(DOOR))) as recorder:
            assert [event.id for event in stored(recorder)] == [3, 2]


def test_a_full_disk_loses_nothing():
    with closing(Recorder(settings(DOOR))) as recorder:
        recorder._jobs.put(lambda: recorder._store._sql.execute("PRAGMA max_page_count = 1"))
        recorder.report(Report("door", [crossing(n) for n in range(500)]))
        assert "full" in until(lambda: recorder.fault) and recorder.waiting == 500
        recorder._jobs.put(lambda: recorder._store._sql.execute("PRAGMA max_page_count = 100000"))
        until(lambda: not recorder.fault)
        assert len(stored(recorder)) == 500
        assert total(recorder.history.counts([0, 2e9])[GATE]).values == {"in": 500}


def test_a_space_adds_up_its_doors_over_a_restart_until_its_reset(monkeypatch):
    now = START + 3 * 3600
    monkeypatch.setattr(time, "time", lambda: now)
    ways = ["out", "in", "in", "in", "out", "in", "in"]
    with closing(Recorder(settings(SHOP))) as recorder:
        recorder.report(Report("door", [crossing(n, way) for n, way in enumerate(ways)]))
        recorder.report(Report("door", [crossing(10, main=False), crossing(11, zone="other")]))
        assert [(e.direction, e.occupancy) for e in stored(recorder) if e.kind == "limit"] == [
            ("over", 3),
            ("under", 2),
            ("over", 3),
        ]
    with closing(Recorder(settings(SHOP))) as recorder:
        assert recorder.spaces["shop"].people == 4 and len(stored(recorder)) == 12
        now += 3601
        until(lambda: recorder.spaces["shop"].people == 0)
        assert stored(recorder)[-1].as_dict().items() >= {"kind": "limit", "direction": "under", "zone": "shop"}.items()


def test_age_goes_by_days_of_footage_and_spares_what_is_not_delivered():
    with closing(Store(Path("s.db"))) as store:
        for n, day in enumerate([0, 1, 2, 3, 4, 30_000]):  # the last is a clock that has leapt
            at = START + day * DAY
            store.write(Batch([crossing(n, utc=at + 5)], observed={n: Stretch(n, GATE, "in out", at, at + 9, True)}))
        history = History(store.path)
        store.trim_to_days(2, delivered=1)
        assert [event.id for _, event in history.latest(9)] == [1, 2, 3, 4, 5]
        store.trim_to_days(2, delivered=6)
        assert [event.id for _, event in history.latest(9)] == [3, 4, 5] and history.extent()[0] == START + 3 * DAY


def test_the_file_stops_growing_and_the_counts_outlast_their_events():
    with closing(Store(Path("s.db"))) as store:
        for part in range(20):
            store.write(Batch([crossing(n, utc=START + n) for n in range(1000 * part, 1000 * part + 1000)]))
            store.trim_to_size(500_000)
    history = History(store.path)
    assert (
        store.path.stat().st_size < 700_000 and history.latest(1)[0][0] == 20_000 > history.after(0, 1)[0][0] > 10_000
    )
    assert total(history.counts([0, 2e9])[GATE]).values == {"in": 20_000}
    assert len(list(history.between(0, 2e9))) == 20_001 - history.after(0, 1)[0][0]


def test_a_store_has_one_writer_and_no_other_file_is_taken_for_one():
    with closing(Store(Path("s.db"))), pytest.raises(MotError, match="in use"):
        Store(Path("s.db"))
    assert History(Path("s.db")).extent() is None and not Path("s.db-wal").exists()
    assert Path("s.db").stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE mine (a)")
    Path("text.db").write_text("notes\n" * 99)
    for path in map(Path, ("other.db", "text.db")):
        before = path.read_bytes()
        with pytest.raises(MotError, match=r"not a"):
            Store(path)
        assert path.read_bytes() == before
