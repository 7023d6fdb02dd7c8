"""A live run's counts survive failing files, a kill, a clock that is set, and frames that come in bursts."""

import fcntl
import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from walks import DOOR, NOON, ROOM, SIZE, box, sheet, summed

from mot_cli.counting import backlog
from mot_cli.counting.outputs import counting_for
from mot_cli.counting.request import Request


def start(every=5, **given):
    request = Request(DOOR | ROOM, Path("counts.csv"), every=every, events=Path("events.jsonl"), **given)
    return counting_for(request, ["person"], 10, "rtsp://hall")


def feed(counting, first, stop, utc=lambda offset: NOON + offset):
    """The seconds from `first` to `stop`. Every other second someone comes, crosses the line and leaves the room."""
    for frame in range(round(10 * first), round(10 * stop)):
        rows = np.array([[*box(310 + 30 * (frame % 20)), frame // 20 + 1, 1, 0, 0]], float)
        counting.update(rows, None, SIZE, frame / 10, utc(frame / 10))
        if counting.wants_view:
            counting.add_view(np.zeros((8, 8, 3), np.uint8))


def written():
    """Crossings and exits in the sheet, the seconds that it has for each of the two zones, and the events."""
    keys = [json.loads(line)["key"] for line in Path("events.jsonl").read_text().splitlines()]
    assert len(keys) == len(set(keys))
    return summed("right"), summed("exits"), summed("seconds_observed") / 2, len(keys)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(backlog, "RETRY_SECONDS", 0)
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 0)


def test_events_are_in_the_file_at_once_and_an_interval_soon_after_its_end():
    counting = start()
    feed(counting, 0, 1)
    assert len(Path("events.jsonl").read_text().splitlines()) == 2
    feed(counting, 1, 13)
    assert summed("seconds_observed") / 2 == 5
    counting.finish()
    assert written() == (7, 7, 13, 21)
    assert not list(Path().glob("*pending*"))


def test_an_outage_is_not_nobody_and_a_restart_appends():
    def run(begins):
        live = counting_for(Request(ROOM, Path("counts.csv"), every=10, camera="=hall"), ["person"], 10, "rtsp://hall")
        for seconds in [*np.arange(0, 5, 0.1), *np.arange(20, 30, 0.1)]:
            rows = np.array([[*box(600), 1, 1, 0, 0]] * int(seconds < 5)).reshape(-1, 8)
            live.update(rows, None, SIZE, seconds, begins + seconds)
        live.finish()

    run(NOON)
    with Path("counts.csv").open("a") as stream:
        stream.write("2027-01-15T08:00:30Z,,1")
    run(NOON + 60)
    rows = sheet()
    assert [(row["utc"][11:], row["seconds_observed"], row["occupancy_mean"]) for row in rows[:3]] == [
        ("08:00:00Z", "5.0", "1.0"),
        ("08:00:10Z", "0.0", ""),
        ("08:00:20Z", "10.0", "0.0"),
    ]
    assert (len(rows), rows[4]["utc"], rows[4]["camera"]) == (7, "2027-01-15T08:01:00Z", "'=hall")


def test_rows_and_exits_are_written_while_no_frames_come():
    counting = start()
    feed(counting, 0, 3)
    events = [event for idle in range(40) for event in counting.wait(idle)]
    assert [(event.kind, event.offset) for event in events] == [("exit", 3)]
    assert [row["seconds_observed"] for row in sheet()[::2]][:4] == ["3.0", "0.0", "0.0", "0.0"]
    feed(counting, 44, 50)
    counting.finish()
    assert [row["utc"][17:19] for row in sheet()[::2]] == [f"{second:02}" for second in range(0, 50, 5)]
    assert written() == (5, 5, 9, 15)


CLOCKS = {
    "set forward": lambda offset: NOON + offset + 3600 * (offset > 12.5),
    "set back": lambda offset: NOON + offset - 3600 * (offset > 12.5),
    "set back a little": lambda offset: NOON + offset - 7 * (offset > 12.5),
    "set from 1970": lambda offset: offset + NOON * (offset > 12.5),
    "bursts": lambda offset: NOON + np.ceil(offset / 4) * 4,
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_wall_clock_only_labels(clock):
    steady = counting_for(Request(DOOR | ROOM), ["person"], 10, "rtsp://hall")
    counting = start()
    feed(steady, 0, 60)
    feed(counting, 0, 60, CLOCKS[clock])
    steady.finish(), counting.finish()
    assert counting.counts == steady.counts
    assert written() == (30, 30, 60, 90)
    assert all(float(row["seconds_observed"]) for row in sheet())
    last = np.datetime64(sheet()[-1]["utc"][:-1]).astype(float)
    assert last == (CLOCKS[clock](59.9) - 0.2) // 5 * 5


def test_a_stall_that_ends_in_a_burst_loses_nobody():
    counting = start()
    feed(counting, 0, 4.5)
    assert not [event for idle in range(9) for event in counting.wait(idle)]
    feed(counting, 4.5, 20, lambda offset: NOON + max(offset, 13))
    counting.finish()
    assert written() == (10, 10, 20, 30)
    assert [row["seconds_observed"] for row in sheet()] == ["5.0"] * 8


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def locked():
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    yield
    os.close(folder)


@contextmanager
def saved_as_utf_16():
    text = Path("counts.csv").read_text()
    Path("counts.csv").write_text(text, "utf-16")
    yield
    Path("counts.csv").write_text(text)


@contextmanager
def a_folder_in_its_place():
    Path("counts.csv").rename("aside.csv")
    Path("counts.csv").mkdir()
    yield
    Path("counts.csv").rmdir()
    Path("aside.csv").rename("counts.csv")


@pytest.mark.parametrize("fault", [full_disk, locked, saved_as_utf_16, a_folder_in_its_place])
def test_a_failing_file_loses_nothing_and_warns_once(fault, capsys):
    counting = start(every=10, heatmap=Path("heat.png") if fault is full_disk else None)
    feed(counting, 0, 18)
    with fault():
        feed(counting, 18, 38)
    feed(counting, 38, 40)
    counting.finish()
    assert written() == (20, 20, 40, 60)
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert sum("counts.csv" in line for line in warnings) == 1
    assert len(warnings) <= 3


def test_a_deleted_sheet_is_begun_again_and_rows_that_wait_at_the_end_go_to_the_next_run():
    counting = start()
    feed(counting, 0, 14)
    before = summed("right")
    Path("counts.csv").unlink()
    feed(counting, 14, 30)
    with saved_as_utf_16():
        counting.finish()
    assert before + summed("right") < 15
    start().finish()
    assert before + summed("right") == 15


def test_the_rows_that_wait_are_bounded(monkeypatch, capsys):
    monkeypatch.setattr(backlog, "MAX_ROWS", 6)
    counting = start()
    with locked():
        feed(counting, 0, 60)
    counting.finish()
    assert len(sheet()) < 6 + 8
    assert sheet()[-1]["utc"].endswith("00:55Z")
    assert capsys.readouterr().err.count("counts.csv: more than 6 rows") == 1


KILLED = """
import os, sys
from mot_cli.counting.row_file import RowFile
from test_live_counts import *

def append_and_die(file, *rest, append=RowFile.append):
    append(file, *rest)
    if file.path.suffix == ".csv":
        os.kill(os.getpid(), 9)

if sys.argv[1] == "just after writing":
    RowFile.append = append_and_die
feed(start(every=10), 0, 25.5)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(("when", "seconds"), [("between frames", 25.5), ("just after writing", 17)])
def test_the_next_run_adds_what_a_killed_one_had_counted_once(when, seconds):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    assert subprocess.run([sys.executable, "-c", KILLED, when], env=environment, check=False).returncode == -9
    alive = start(every=100)
    feed(alive, 100, 104)
    for _ in range(2):
        start().finish()
    crossings, exits, observed, events = written()
    assert observed == pytest.approx(seconds, abs=1.01)
    assert crossings == exits == (observed + 1.2) // 2
    assert events == 3 * (crossings + 2)
    alive.finish()
    assert written()[:3] == (crossings + 2, exits + 2, pytest.approx(observed + 4))
