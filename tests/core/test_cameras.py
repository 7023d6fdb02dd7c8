"""Several cameras in one mot.toml, and what a user is told on the way."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli import Context, MotError
from mot_cli.core import records

SETTINGS = """\
source = "lobby"
fps = 5
frames = "1:2"
data = ["lobby"]
data_frames = "1:2"

[camera."entrée"]
source = "a/walk"
zones.near = [[0.25, 0], [0.25, 1]]

[camera.yard]
source = "b/walk"
data = ["b/walk"]
tracker = "bytetrack"
zones.far = [[0.75, 0], [0.75, 1]]

[camera.gone]
source = "gone.mp4"

[camera.same]
"""


@pytest.fixture(autouse=True)
def site(isolated):
    """Each camera's sequence has one walker, who passes its line; the two folders have the same name."""
    for folder, lefts in (("a/walk", range(50, 450, 10)), ("b/walk", range(950, 550, -10))):
        rows = [f"{frame},-1,{left - 20},300,40,100,0.9\n" for frame, left in enumerate(lefts, 1)]
        Path(folder, "det").mkdir(parents=True)
        Path(folder, "det/det.txt").write_text("".join(rows))
        info = "[Sequence]\nframeRate=10\nseqLength=40\nimWidth=1000\nimHeight=600\n"
        Path(folder, "seqinfo.ini").write_text(info)
    Path("mot.toml").write_text(SETTINGS, "utf-8")


@pytest.mark.parametrize("jobs", [1, 2])
def test_cameras_make_a_batch_each_with_its_own_settings(mot, jobs):
    cameras = "--camera", "entrée", "--camera", "gone", "--camera", "yard"
    tracked = mot("track", *cameras, "-o", "out", "--jobs", jobs, ok=False)
    assert {path.name for path in Path("out").iterdir()} == {"entrée.txt", "yard.txt"}
    counted = mot("count", stdin=tracked.stdout, ok=False)
    first, failed, last = map(json.loads, counted.stdout.splitlines())
    assert (first["camera"], first["tracker"]) == ("entrée", "stride")
    assert first["counts"] == {"near": {"person": {"left": 0, "right": 1}}}
    assert (last["camera"], last["tracker"]) == ("yard", "bytetrack")
    assert last["counts"] == {"far": {"person": {"left": 1, "right": 0}}}
    assert failed["source"] == "gone.mp4"
    assert "count: walk, " in counted.stderr


def test_python_takes_cameras_too():
    first, failed, last = mot_cli.batch(mot_cli.track, cameras=["entrée", "gone", "yard"], counts="out")
    assert (first["counts"].keys(), last["counts"].keys(), last["tracker"]) == ({"near"}, {"far"}, "bytetrack")
    assert "error" in failed
    assert {path.name for path in Path("out").iterdir()} == {"entrée.counts.csv", "yard.counts.csv"}
    with pytest.raises(MotError, match="leave out SOURCE"):
        mot_cli.batch(mot_cli.track, "a/walk", cameras="yard")


def test_several_cameras_never_share_one_source(mot, monkeypatch):
    both = "--camera", "entrée", "--camera", "yard"
    assert "takes one --camera" in mot("count", *both, ok=False).stderr
    assert "leave out SOURCE" in mot("track", "a/walk", *both, ok=False).stderr
    monkeypatch.setenv("MOT_SOURCE", "a/walk")
    assert "leave out SOURCE" in mot("track", *both, ok=False).stderr


@pytest.mark.parametrize("stage", [mot_cli.track, mot_cli.count])
def test_one_cameras_record_does_not_pass_as_anothers(stage):
    record = mot_cli.track(context=Context(camera="entrée"))
    assert stage(record, context=Context(camera="entrée"))["camera"] == "entrée"
    with pytest.raises(MotError, match="of camera entrée, not yard"):
        stage(record, context=Context(camera="yard"))


def test_a_range_and_a_rate_stay_with_their_footage():
    def inherited(camera):
        return Context(camera=camera).config.settings.keys() & {"fps", "frames", "data_frames"}

    assert inherited("same") == {"fps", "frames", "data_frames"}
    assert inherited("entrée") == {"data_frames"}
    assert inherited("yard") == set()


def test_a_missing_source_or_zone_names_the_cameras():
    Path("mot.toml").write_text(SETTINGS[SETTINGS.index("[camera") :], "utf-8")
    for call in mot_cli.track, mot_cli.detect, lambda: mot_cli.count(mot_cli.track(source="a/walk")):
        with pytest.raises(MotError, match="choose a --camera: entrée, yard"):
            call()


@pytest.mark.parametrize("text", ["[camera.entrée]", "[camera.front door]", "zones.entrée = []"])
def test_a_name_that_needs_quotes(text):
    Path("mot.toml").write_text(text, "utf-8")
    with pytest.raises(MotError, match="goes in quotes"):
        Context()


def test_a_class_that_the_model_lacks_is_traced_to_where_it_was_set(monkeypatch):
    Path("photos").mkdir()
    cv2.imwrite("photos/1.png", np.zeros((64, 64, 3), np.uint8))
    Path("mot.toml").write_text('classes = ["car"]')
    with pytest.raises(MotError, match=r"^mot\.toml: unknown class 'car'.*give --classes"):
        mot_cli.detect(source="photos")
    monkeypatch.setenv("MOT_CLASSES", "bus")
    with pytest.raises(MotError, match=r"^MOT_CLASSES: unknown class 'bus'"):
        mot_cli.detect(source="photos")


def test_another_cameras_ground_truth_gets_a_warning(capsys):
    for name, folder in (("a.txt", "a/walk"), ("b.txt", "b/walk")):
        record = mot_cli.track(source=folder, output=name)
    mot_cli.evaluate(record, gt="b.txt")
    assert "no track matches" not in capsys.readouterr().err
    mot_cli.evaluate(record, gt="a.txt")
    assert "no track matches" in capsys.readouterr().err


def test_a_report_may_share_its_name_with_the_tracks():
    record = mot_cli.track(source="a/walk", output="door.csv")
    mot_cli.report(record, output="door.html")
    assert Path("door.csv").read_text().startswith("frame,")


def test_python_says_where_a_keyword_or_a_batch_belongs():
    with pytest.raises(MotError, match=r"Context\(camera="):
        mot_cli.track(camera="yard")
    with pytest.raises(MotError, match="count takes one record"):
        mot_cli.count(mot_cli.batch(mot_cli.track, ["a/walk"]))
    assert "track" in dir(mot_cli)


@pytest.mark.parametrize(("terminal", "stage"), [(False, False), (True, False), (False, True)])
def test_only_a_log_is_told_of_an_open_stdin_and_never_of_a_slow_stage_before(terminal, stage, monkeypatch):
    said, (ours, theirs) = [], os.pipe()
    monkeypatch.setattr(records, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(records, "say", said.append)
    # A job runner holds the pipe as one of its other files, and a stage as its stdout.
    slow = [sys.executable, "-c", f"import os, time; time.sleep(1); os.write({theirs}, b'{{\"version\": 1}}')"]
    ends = os.openpty() if terminal else os.pipe()
    with (
        subprocess.Popen(slow, stdout=theirs if stage else None, pass_fds=[theirs]),
        os.fdopen(ours) as stdin,
        os.fdopen(ends[0]),
        os.fdopen(ends[1], "w") as messages,
        monkeypatch.context() as patched,
    ):
        os.close(theirs)
        patched.setattr(sys, "stdin", stdin)
        patched.setattr(sys, "stderr", messages)
        assert list(records.receive("mot track")) == [{"version": 1}]
    assert bool(said) == (not terminal and not stage)
