import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mot_cli
from mot_cli.core.errors import MotError


def run(*words, **settings):
    return subprocess.run(words, capture_output=True, text=True, check=False, **settings)


@pytest.fixture
def tracked(yolox, pets):
    return mot_cli.track(source=pets / "video.avi", model=yolox, frames="1:40", output="host.txt")


def test_it_runs_from_an_empty_folder_on_python_310_without_the_project(tracked, pets, tmp_path):
    python = os.environ.get("MOT_TEST_PYTHON")
    if not python:
        pytest.skip("MOT_TEST_PYTHON does not name a Python 3.10")
    mot_cli.deploy(tracked, target="cpu", output="made")
    board = shutil.copytree("made", tmp_path / "a board/bundle", ignore=shutil.ignore_patterns(".host-python"))
    installed = run(board / "install", env=os.environ | {"PYTHON": python})
    assert installed.returncode == 0, installed.stderr
    probe = "import sys, importlib.util as u; print(sys.version[:4], *map(u.find_spec, ['torch', 'onnx', 'mot_cli']))"
    assert run(board / ".venv/bin/python", "-I", "-c", probe).stdout == "3.10 None None None\n"

    for command in (["./selftest"], ["./run", pets / "video.avi", "--frames", "1:40", "-o", "tracks.txt"]):
        done = run(*command, cwd=board)
        assert done.returncode == 0, done.stderr
    ours, hosts = (np.loadtxt(path, delimiter=",") for path in (board / "tracks.txt", "host.txt"))
    assert len(hosts) > 80
    np.testing.assert_allclose(ours, hosts, atol=0.02)


def test_a_changed_file_fails_selftest_and_run(tracked, pets):
    mot_cli.deploy(tracked, target="cpu", tracker="bytetrack", output="bundle")
    readme = Path("bundle/README.md").read_text()
    assert "frames of your footage" in readme
    assert readme.index("| classes | person |") < readme.index("runs on the processor") < readme.index("As a service")
    assert run("bundle/selftest").returncode == 0
    data = bytearray(Path("bundle/model.mot").read_bytes())
    data[len(data) // 2] ^= 1
    Path("bundle/model.mot").write_bytes(data)
    for command in (["bundle/selftest"], ["bundle/run", pets, "-o", "tracks.txt"]):
        done = run(*command)
        assert (done.returncode, "model.mot" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert not Path("tracks.txt").exists()


def test_deploying_again_keeps_the_users_files(tracked):
    mot_cli.deploy(tracked, target="cpu", output="bundle")
    Path("bundle/tracks.txt").write_text("mine")
    mot_cli.deploy(tracked, target="cpu", tracker="ocsort", output="bundle")
    assert Path("bundle/tracks.txt").read_text() == "mine"
    assert json.loads(Path("bundle/manifest.json").read_text())["tracker"]["name"] == "ocsort"


def test_another_folder_is_never_replaced(yolox):
    Path("photos").mkdir()
    Path("photos/manifest.json").write_text("{}")
    with pytest.raises(MotError, match="not a bundle"):
        mot_cli.deploy(model=yolox, target="cpu", output="photos")
    assert [path.name for path in Path("photos").iterdir()] == ["manifest.json"]


def test_records_that_differ_are_refused(mot, tracked):
    lines = [json.dumps(tracked | {"tracker": name}) for name in ("ocsort", "bytetrack")]
    assert "differ in their tracker" in mot("deploy", "--target", "cpu", stdin="\n".join(lines), ok=False).stderr
    assert not Path("bundle").exists()
