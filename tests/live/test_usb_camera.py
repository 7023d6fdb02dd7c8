"""FFmpeg's real Video4Linux reader, against a mock of the driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")

READ_UNTIL_STALLED = """
from pathlib import Path
from mot_cli.core.errors import MotError
from mot_cli.media import connection

connection.TIMEOUT_SECONDS = 2
try:
    for count, arrival in enumerate(connection.arrivals(connection.Request("camera", "camera", "v4l2"))):
        if count == 3:
            print(arrival.decoder.name, arrival.fps, arrival.decoder.decode(arrival.packet) is not None)
            Path("stall").touch()
except MotError as error:
    print(error)
"""


@pytest.mark.parametrize(("offers", "mode"), [({"FRAME": "frame.jpg"}, "mjpeg 30.0"), ({}, "rawvideo 5.0")])
def test_a_camera_is_read_at_its_full_rate_and_a_stalled_one_times_out(offers, mode, tmp_path):
    mock = Path(__file__).with_name("mock_v4l2.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "mock.so", mock, "-ldl"], check=True)
    cv2.imwrite("frame.jpg", np.zeros((48, 64, 3), np.uint8))
    Path("camera").touch()
    variables = os.environ | offers | {"LD_PRELOAD": str(tmp_path / "mock.so")}
    done = subprocess.run(
        [sys.executable, "-c", READ_UNTIL_STALLED], env=variables, capture_output=True, text=True, timeout=60
    )
    assert done.stdout == f"{mode} True\nnothing came for 2 s\n", done.stderr
