"""The pipeline on a live source: stops, failing outputs and memory. Raw frames through a pipe stand in for a camera."""

import csv
import gc
import os
import signal
import threading
import time
import tracemalloc
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from loopback import raw_camera

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.counting.request import Request
from mot_cli.runtime.live import follow
from mot_cli.runtime.outputs import Outputs, unused
from mot_cli.runtime.pipeline import Pipeline, Unguarded

GATE = {"gate": [[0.25, 0], [0.25, 1]]}


def passers(each=lambda frame: None):
    """A pipeline that sees a new person every 20 frames."""

    def detect(frame):
        each(frame)
        x, y = frame.number % 20, frame.number // 20 % 3 * 15
        return np.array([[x, y, x + 12, y + 14, 0.9, 0]])

    return Pipeline(Unguarded(detect), ["person"], 100, mot_cli.create_tracker("bytetrack", 100))


def counted_seconds():
    return sum(float(row["seconds_observed"]) for row in csv.DictReader(Path("c.csv").read_text().splitlines()))


def test_each_restart_gets_a_name_of_its_own():
    assert len({unused(Path("day/t.csv")) for _ in range(4)}) == len(list(Path("day").glob("t*.csv"))) == 4


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_loses_no_counts(number):
    once = threading.Lock()  # a second signal could arrive after the run, and end the tests

    def send(frame):
        if frame.number > 10 and signal.getsignal(number) is not spare and once.acquire(blocking=False):
            os.kill(os.getpid(), number)

    def spare(*_):
        """In the default's place, which would end the tests."""

    usual = signal.signal(number, spare)
    try:
        with raw_camera(100) as stream:
            counting = Request(GATE, Path("c.csv"), every=10**9)
            outcome = follow(stream, passers(send), Outputs(counting=counting), (1, 1000))
    finally:
        signal.signal(number, usual)
    assert outcome.frames + outcome.dropped < 1000
    assert counted_seconds() > 0


def test_a_failing_detector_ends_a_run_with_its_files_whole_and_the_earlier_ones_kept():
    def fail(frame):
        if frame.number > 30:
            raise MotError("the device is gone")

    Path("h.png").write_text("an earlier run")
    outputs = Outputs(video=Path("09:30.mp4"), counting=Request({}, heatmap=Path("h.png")))
    with raw_camera(100) as stream, pytest.raises(MotError, match="is gone"):
        follow(stream, passers(fail), outputs)
    with av.open("./09:30.mp4") as video:
        assert list(video.decode(video=0))
    assert Path("h.png").read_text() == "an earlier run"
    assert cv2.imread(str(next(Path().glob("h-*Z.png")))) is not None


@pytest.mark.parametrize("name", ["t.csv", "v.mkv"])
@pytest.mark.parametrize("fault", ["full", "fifo"])
def test_an_output_that_fails_or_blocks_ends_neither_the_run_nor_its_counts(name, fault, monkeypatch, capsys):
    monkeypatch.setattr("mot_cli.runtime.sinks.PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("mot_cli.runtime.sinks.WAITING_ROWS", 8)
    Path(name).symlink_to("/dev/full") if fault == "full" else os.mkfifo(name)
    rows, video = (Path(name), None) if name == "t.csv" else (None, Path(name))
    with raw_camera(100) as stream:
        outcome = follow(stream, passers(), Outputs(rows, video, counting=Request(GATE, Path("c.csv"))), (1, 100))
    assert outcome.frames + outcome.dropped == 100
    assert counted_seconds() > 0.5
    assert f"warning: {name}" in capsys.readouterr().err
    if fault == "fifo":  # lets the thread that waits for a reader end
        threading.Thread(target=Path(name).absolute().read_bytes, daemon=True).start()


def test_a_slow_reader_gets_the_last_rows(monkeypatch):
    def read():
        with Path("t.txt").open() as pipe:
            time.sleep(2)
            lines.extend(pipe)

    def crowd(frame):
        return np.array([[x, y, x + 5, y + 5, 0.9, 0] for x in range(0, 60, 6) for y in range(0, 48, 6)])

    monkeypatch.setattr("mot_cli.runtime.sinks.PATIENCE_SECONDS", 0.1)
    os.mkfifo("t.txt")
    lines, reader = [], threading.Thread(target=read, daemon=True)
    reader.start()
    with raw_camera(100) as stream:
        pipeline = Pipeline(Unguarded(crowd), ["person"], 100, mot_cli.create_tracker("bytetrack", 100))
        outcome = follow(stream, pipeline, Outputs(Path("t.txt")), (1, 60))
    reader.join()
    assert len({line.partition(",")[0] for line in lines}) >= outcome.frames - 1 > 20


def test_rows_go_on_in_a_new_file_once_there_is_room(monkeypatch):
    def make_room(frame):
        if frame.number > 20:
            Path("t.csv").is_symlink() and Path("t.csv").unlink(missing_ok=True)

    monkeypatch.setattr("mot_cli.runtime.sinks.FIRST_PAUSE", 0.05)
    Path("t.csv").symlink_to("/dev/full")
    with raw_camera(100) as stream:
        follow(stream, passers(make_room), Outputs(Path("t.csv")), (1, 150))
    assert int(Path("t.csv").read_text().splitlines()[-1].partition(",")[0]) > 100


def test_a_step_of_the_clock_changes_no_count(monkeypatch):
    def step(frame):
        if frame.number > 50:
            monkeypatch.setattr(time, "time", lambda: real() - 3600)

    real = time.time
    with raw_camera(100) as stream:
        follow(stream, passers(step), Outputs(counting=Request(GATE, Path("c.csv"))), (1, 100))
    assert counted_seconds() == pytest.approx(1, abs=0.3)


def test_memory_is_flat():
    held, seen = [], []

    def watch(frame):
        with turn:
            seen.append(None)
            if len(seen) == 50:
                tracemalloc.start()
            if len(seen) in (300, 800):
                time.sleep(0.2)  # for the outputs' queues to empty
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            if len(held) == 2:
                stream.stop()

    turn, outputs = threading.Lock(), Outputs(Path("t.jsonl"), Path("v.mp4"), True, Request(GATE, Path("c.csv")))
    try:
        with raw_camera(25, speed=40) as stream:
            follow(stream, passers(watch), outputs)
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 50_000  # one array kept for each frame would be more
