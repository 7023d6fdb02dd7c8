import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mot_cli.testing.common import isolate

# The workers already fill the cores, and torch's threads would spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Started in the background, pytest ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of public test data and models."""
    folder = os.environ.get("MOT_TEST_DATA")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("MOT_TEST_DATA does not name the folder of public test data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    isolate(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def pets(shared):
    return shared / "data/mot15/train/PETS09-S2L1"


@pytest.fixture(scope="session")
def yolox(shared):
    return shared / "models/yolox_nano.onnx"


@pytest.fixture
def mot():
    """Run the command in a process of its own. `stdin` is text for a pipe; without it, nothing is upstream."""

    def run(*words, stdin=None, ok=True, **settings):
        piped = {"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}
        command = [sys.executable, "-m", "mot_cli", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **piped, **settings)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        return done

    return run


@pytest.fixture
def shell():
    """Run a line of sh, in which `mot` is this environment's."""

    def run(line):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = {"stdin": subprocess.DEVNULL, "env": os.environ | {"PATH": path}}
        return subprocess.run(line, shell=True, capture_output=True, text=True, check=False, **settings)

    return run


@pytest.fixture
def walkers(tmp_path):
    """A file of detections: two people who walk for 20 frames."""
    rows = [f"{n},-1,{x + 2 * n},50,40,100,0.9,-1,-1,-1\n" for n in range(1, 21) for x in (10, 300)]
    (tmp_path / "det.txt").write_text("".join(rows))
    return tmp_path / "det.txt"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH (Debian: chromium and chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-background-networking", "disable-component-update", "disable-dev-shm-usage"]
    for flag in [
        *flags,
        "disable-gpu",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
