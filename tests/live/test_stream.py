"""The stream's clock, its dropping of frames and its memory. Raw frames through a pipe stand in for a camera."""

import http.server
import os
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from loopback import free_port, http_server, raw_camera, write_clip

from mot_cli.contracts import registry
from mot_cli.core.arrays import ID
from mot_cli.core.errors import MotError
from mot_cli.media.annotate import Recorder
from mot_cli.media.clock import Clock
from mot_cli.media.connection import Request, request_for
from mot_cli.media.frames import Picture
from mot_cli.media.stream import MAX_WAITING_FRAMES, Stream


def taken(stream, count):
    return islice(filter(None, stream.frames(threading.Semaphore(10_000))), count)


def test_the_clock_follows_the_stream_and_bridges_outages_and_leaps():
    clock, first, second = Clock(), object(), object()
    readings = [(50, 7, first), (50.1, 7.3, first), (50.2, 7.3, first), (0, 67.3, second), (0.1, 67.5, second)]
    readings += [(9000, 67.6, second), (3, 67.7, second), (None, 67.9, second)]
    assert [clock.read(*each) for each in readings] == pytest.approx([0, 0.1, 0.2, 60.2, 60.3, 60.4, 60.5, 60.7])


@pytest.mark.parametrize("timed", [True, False])
def test_bursts_of_arrival_distort_neither_seconds_nor_labels(timed):
    clock, filmed, times = Clock(), np.arange(3000) / 25, []
    for seconds in filmed:
        arrived = seconds if seconds < 10 else np.ceil(seconds)
        times.append((clock.read(seconds if timed else None, arrived, clock), clock.utc))
    steps = np.diff(times, axis=0)
    assert steps.min() > (0.039 if timed else 0.015)
    assert steps.max() < (0.041 if timed else 0.1)
    assert np.abs(np.subtract(times, times[0]) - filmed[:, None]).max() < (0.15 if timed else 1)


@pytest.mark.parametrize("pace", [0.9995, 1.0005])
def test_labels_follow_this_machines_clock_and_seconds_do_not(pace, monkeypatch):
    clock, wall = Clock(), time.time() - time.monotonic()
    for second in range(10_000):
        clock.read(second * pace, second, clock)
    assert clock.utc == pytest.approx(wall + 9999, abs=0.1)
    monkeypatch.setattr(time, "time", lambda: time.monotonic() + wall - 3600)
    assert clock.read(10_000 * pace, 10_000, clock) == pytest.approx(10_000 * pace)
    assert clock.utc == pytest.approx(wall + 10_000 - 3600, abs=0.1)


def test_a_recorder_on_a_full_disk_raises_one_error_and_can_be_closed():
    Path("v.mp4").symlink_to("/dev/full")
    recorder = Recorder(Path("v.mp4"), ("person",), (64, 48), 10, live=True)
    with pytest.raises(MotError, match="could not be written: No space left"):
        for number in range(100):
            recorder.add(Picture(number, number / 10, np.zeros((48, 64, 3), np.uint8)), np.empty((0, 8)))
    recorder.close()


def test_a_slow_reader_gets_new_frames_with_their_own_times():
    with raw_camera(100) as stream:
        frames = taken(stream, 2)
        first = next(frames)
        time.sleep(1)
        second = next(frames)
    assert second.number - first.number > 2 * MAX_WAITING_FRAMES
    assert stream.dropped == second.number - 2
    assert second.timestamp - first.timestamp == pytest.approx((second.number - first.number) / 100)


def test_a_reader_that_keeps_up_loses_nothing_to_a_burst():
    def film():
        with Path("camera").open("wb") as pipe:
            pipe.write(b"YUV4MPEG2 W64 H48 F10:1 C420jpeg\n")
            while not reading.wait(0.1):
                pipe.write(frame)
                pipe.flush()
            pipe.write(frame * 3 * MAX_WAITING_FRAMES)
            pipe.flush()
            done.wait()

    frame, reading, done = b"FRAME\n" + bytes(64 * 48 * 3 // 2), threading.Event(), threading.Event()
    os.mkfifo("camera")
    threading.Thread(target=film, daemon=True).start()
    with Stream(Request("camera", "camera", "yuv4mpegpipe")) as stream:
        reading.set()
        for _ in taken(stream, 2 * MAX_WAITING_FRAMES - 1):
            time.sleep(0.01)
        done.set()
    assert stream.dropped == 0


def test_motion_jpeg_is_timed_by_arrival_and_not_by_the_rate_that_ffmpeg_assumes():
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n")
            with suppress(OSError):
                while True:
                    part = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(part + jpeg + b"\r\n")
                    time.sleep(0.1)

    with http_server(Camera) as address, Stream(request_for(address)) as stream:
        first, *_, last = list(taken(stream, 20))[-8:]
    assert last.timestamp - first.timestamp == pytest.approx(last.utc - first.utc, abs=0.05)


def test_a_recording_on_a_server_is_not_played_round_and_round(tmp_path):
    write_clip("clip.mkv", np.zeros((5, 48, 64, 3), np.uint8), (64, 48))
    files = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http_server(files) as address, pytest.raises(MotError, match="a recording"):
        Stream(request_for(f"{address}/clip.mkv")).__enter__()


def test_a_camera_that_is_down_at_the_start_is_waited_for(capsys):
    jpeg, asked = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes(), []

    class Booting(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            part = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            self.wfile.write(b"HTTP/1.0 503 Soon\r\n\r\n" if len(asked) < 3 else b"HTTP/1.0 200 OK\r\n\r\n" + part * 50)

    with http_server(Booting) as address, Stream(request_for(address)) as stream:
        assert stream.size == (64, 48)
    assert capsys.readouterr().err.count("cannot be read (HTTP status 503); trying again") == 1


@pytest.mark.parametrize(("source", "said"), [(999, "no such camera"), ("rtsp://127.0.0.1:{}/a", "was refused")])
def test_the_wait_for_a_camera_says_why_and_can_be_stopped(source, said, monkeypatch):
    stream, warnings = Stream(request_for(str(source).format(free_port()))), []
    monkeypatch.setattr("mot_cli.media.stream.warn", lambda text: (warnings.append(text), stream.stop()))
    with pytest.raises(MotError, match="stopped before any picture came"):
        stream.__enter__()
    assert said in warnings[0]


@pytest.mark.parametrize("name", registry.installed("tracker"))
def test_someone_in_the_same_place_after_a_long_outage_is_someone_else(name):
    tracker, person = registry.create_tracker(name, 10), [[10, 10, 50, 110, 0.9]]
    before, after = ([tracker.update(person, timestamp=start + n / 10) for n in range(10)][-1] for start in (0, 3600))
    assert before[0, ID] != after[0, ID]
