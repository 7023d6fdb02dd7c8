import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from common import until
from loopback import PASSWORD, address, camera, free_port, server, write_clip


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="the RTSP server mediamtx is not installed")
def test_a_killed_worker_is_started_again_and_one_ctrl_c_ends_every_camera_well(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [np.full((96, 128, 3), shade, np.uint8) for shade in range(10)], (128, 96))
    with ExitStack() as stack:
        sources = []
        for name in "ab":
            (folder := tmp_path / name).mkdir()
            stack.enter_context(server(folder, port := free_port()))
            stack.enter_context(camera(clip, port))
            sources.append(address(port))
        command = [sys.executable, "-m", "mot_cli", "track", *sources, "--jobs", "2", "--no-stdin", "--video", "out"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        stack.callback(process.kill)
        until(lambda: process.poll() is not None or len(list(Path("out").glob("*.mp4"))) == 2)
        children = [file.read_text() for file in Path(f"/proc/{process.pid}/task").glob("*/children")]
        os.kill(int("".join(children).split()[0]), signal.SIGKILL)
        until(lambda: process.poll() is not None or len(list(Path("out").glob("*.mp4"))) == 3)
        process.send_signal(signal.SIGINT)
        out, said = process.communicate(timeout=90)
    assert process.returncode == 0, said
    assert [(record["index"], "live" in record) for record in map(json.loads, out.splitlines())] == [(1, 1), (2, 1)]
    assert said.count("starting it again") == 1
    assert PASSWORD not in out + said + str(list(Path("out").iterdir()))
