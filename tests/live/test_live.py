"""`mot track` and a bundle's `run` against a real RTSP server."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import traceback
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from common import until
from loopback import PASSWORD, address, camera, free_port, server, write_clip

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source

pytestmark = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the RTSP server mediamtx (conda-forge)")
LARGE, SMALL = (768, 576), (384, 288)


@pytest.fixture(scope="module")
def clips(pets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    images = [frame.image() for frame in open_source(locate(pets)).frames((1, 30))]
    return {size: write_clip(folder / f"{size[0]}.mp4", images, size) for size in (LARGE, SMALL)}


@pytest.fixture
def port(tmp_path_factory, clips):
    """Of a server with a camera on it."""
    number = free_port()
    with server(tmp_path_factory.mktemp("server"), number), camera(clips[LARGE], number):
        yield number


@contextmanager
def running(*words, **variables):
    with Path("out.log").open("a") as out, Path("err.log").open("a") as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        process = subprocess.Popen(
            list(map(str, words)),
            **streams,
            env=os.environ | variables,
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def rows_in(name):
    return list(csv.DictReader(Path(name).read_text().splitlines())) if Path(name).exists() else []


def grows(process, name, more):
    wanted = len(rows_in(name)) + more
    until(lambda: process.poll() is not None or len(rows_in(name)) >= wanted)
    assert process.poll() is None, Path("err.log").read_text()


def pictures_in(name):
    with av.open(str(name)) as container:
        return [(frame.width, frame.height) for frame in container.decode(video=0)]


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "mot.toml"]
    return [path for path in files if PASSWORD in str(path) or PASSWORD.encode() in path.read_bytes()]


def test_a_stream_that_is_cut_and_restored_at_another_size_goes_on(clips, yolox, tmp_path, tmp_path_factory):
    number, folder = free_port(), tmp_path_factory.mktemp("server")
    words = ["track", address(number), "--model", yolox, "--engine", "onnxruntime", "-o", "t.csv", "--video", "v.mp4"]
    words += ["--blur", "--counts", "c.csv", "--zone", "all=0,0,1,0,1,1,0,1", "--every", 1]
    with ExitStack() as first:
        first.enter_context(server(folder, number))
        first.enter_context(camera(clips[LARGE], number))
        with running(sys.executable, "-m", "mot_cli", *words) as process:
            grows(process, "t.csv", 20)
            first.close()
            until(lambda: "lost" in Path("err.log").read_text())
            counted = len(rows_in("c.csv"))
            until(lambda: any(float(row["seconds_observed"]) == 0 for row in rows_in("c.csv")[counted:]))
            before = len(rows_in("t.csv"))
            with server(folder, number), camera(clips[SMALL], number):
                grows(process, "t.csv", 30)
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 0

    rows, record = rows_in("t.csv"), json.loads(Path("out.log").read_text())
    assert record["source"] == f"rtsp://127.0.0.1:{number}/door"
    assert record["live"]["reconnections"] == 1
    assert "is now 384x288" in Path("err.log").read_text()
    assert max(float(row["x2"]) for row in rows[before:]) > SMALL[0], "boxes stay in the first size's pixels"
    assert np.diff([int(row["frame"]) for row in rows]).min() >= 0
    times = [datetime.strptime(row["utc"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() for row in rows]
    assert times[before] - times[before - 1] > 1, "the outage shows in the rows' times"
    assert pictures_in("v.mp4") == [LARGE] * record["live"]["frames"]
    assert not leaks(tmp_path)


def test_a_cameras_table_leads_to_a_bundle_whose_restart_keeps_earlier_output(port, yolox, tmp_path, mot):
    Path("mot.toml").write_text(f'[camera.door]\nsource = "{address(port)}"\nzones.all = [[0, 0], [1, 0], [1, 1]]\n')
    words = ["--camera", "door", "--model", yolox, "--engine", "onnxruntime", "--frames", "1:5", "-o", "first.txt"]
    tracked = mot("track", *words)
    live = json.loads(tracked.stdout)["live"]
    assert live["frames"] + live["dropped"] == 5
    deployed = mot("deploy", "--target", "cpu", "-o", "bundle", stdin=tracked.stdout)
    assert PASSWORD not in tracked.stdout + tracked.stderr + deployed.stdout + deployed.stderr

    Path("t.csv").write_text("an earlier run")
    words = ["-o", "t.csv", "--video", "v.mkv", "--counts", "c.csv"]
    with running("bundle/run", *words, MOT_SOURCE=address(port)) as process:
        until(lambda: process.poll() is not None or list(Path().glob("t-*Z.csv")))
        grows(process, next(Path().glob("t-*Z.csv"), "t.csv"), 10)
        process.terminate()
        assert process.wait(60) == 0
    assert Path("t.csv").read_text() == "an earlier run"
    assert f"run: {len(pictures_in('v.mkv'))} frames" in Path("err.log").read_text()
    assert {(row["camera"], row["zone"]) for row in rows_in("c.csv")} == {("door", "all")}
    assert not leaks(tmp_path)


def test_a_wrong_password_is_one_clear_error(port, yolox, tmp_path):
    cases = {
        address(port, PASSWORD + "x"): "password was refused",
    }
    for source, reason in cases.items():
        with pytest.raises(MotError, match=reason) as raised:
            mot_cli.track(source=source, model=yolox, output="t.txt")
        assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert not Path("t.txt").exists()
    assert not leaks(tmp_path)
