from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.runtime.detection import FrameDetector
from mot_cli.runtime.drift import Comparison, DriftCheck, DriftWatch, compare


def people(count, score=0.9, kind=0):
    return np.array([[50.0 * n, 0, 50.0 * n + 30, 80, score, kind] for n in range(count)]).reshape(-1, 6)


def verdict(*stretches):
    """Each stretch is a number of frames, with the compressed model's boxes and the original's."""
    check = DriftCheck(lambda theirs: theirs)
    for length, ours, theirs in stretches:
        for _ in range(length):
            check.sample(theirs, ours)
    return check.verdict.status


def test_missed_and_invented_boxes_are_both_disputed():
    assert compare(people(5), people(5)) == Comparison(5, 0)
    assert compare(people(5, 0.3), people(5, 0.55)) == Comparison(5, 0)
    assert compare(people(5, 0.3), people(5)) == Comparison(5, 5)
    assert compare(people(2), people(5)) == compare(people(5), people(2)) == Comparison(5, 3)
    assert compare(people(2, kind=1), people(2)) == Comparison(4, 4)


def test_verdicts():
    good, blind, empty = (people(5), people(5)), (people(0), people(5)), (people(0), people(0))
    assert verdict((10, *good)) == "agrees"
    assert verdict((10, *blind)) == "drifted"
    assert verdict((500, *empty)) == verdict((2, *blind)) == "not judged"
    assert verdict((100, *good), (1, *blind), (100, *good)) == "agrees"
    assert verdict((500, *good), (10, *blind), (500, *good)) == "drifted"


def test_a_bundle_flags_drift_within_its_share_of_the_time_after_a_slow_start(monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0, samples=0)
    monkeypatch.setattr("mot_cli.runtime.drift.time", SimpleNamespace(perf_counter=lambda: clock.now))

    def original(frame):
        clock.now += 0.005 if clock.samples else 5  # the first call compiles
        clock.samples += 1
        return people(5)

    watch = DriftWatch(DriftCheck(original))
    for number in range(1, 1001):
        clock.now += 0.003
        watch.see(SimpleNamespace(number=number), people(0))
    assert capsys.readouterr().err.count("drift began") == 1
    assert (clock.samples - 1) * 0.005 < 0.02 * 3


@pytest.fixture(scope="module")
def nano(yolox):
    return import_onnx(yolox, None)


def saved(nano, tmp_path, acts_as):
    """A "compressed" person model that really finds another class."""
    original = rewritten(nano, ["person"], [])
    model = replace(rewritten(nano, [acts_as], []), classes=("person",), original=original)
    (tmp_path / "model.mot").write_bytes(model.to_bytes())
    return tmp_path / "model.mot"


def test_a_model_that_fails_on_this_footage_stops_and_writes_nothing(nano, pets, tmp_path):
    clip = {"source": pets, "frames": "1:30", "model": saved(nano, tmp_path, "giraffe"), "output": "found.txt"}
    for _ in range(2):  # the second time, the detections are in the cache
        with pytest.raises(MotError, match=r"does not fit.*--allow-drift"):
            mot_cli.detect(**clip)
        assert not (tmp_path / "found.txt").exists()
        assert mot_cli.detect(**clip | {"output": None}, allow_drift=True)["metrics"]["drift"] == "drifted"


def test_drift_under_a_corruption_is_reported_and_stops_nothing(nano, pets, tmp_path):
    clip = {"source": pets, "frames": "1:12", "model": saved(nano, tmp_path, "giraffe"), "engine": "onnxruntime"}
    assert mot_cli.detect(**clip, corrupt="noise=0.01")["metrics"]["drift"] == "drifted"


def test_a_model_that_holds_passes(nano, pets, tmp_path):
    record = mot_cli.detect(source=pets, frames="1:30", model=saved(nano, tmp_path, "person"))
    assert record["metrics"]["drift"] == "agrees"


def test_a_face_that_barely_passes_a_cascade_is_not_sure():
    cascade = FrameDetector(SimpleNamespace(confident=0.9, model=SimpleNamespace(classes=["face"])), None)
    sure = DriftCheck.against(cascade).sure
    assert compare(people(0), people(5, 0.75), sure) == Comparison(0, 0)
    assert compare(people(0), people(5, 0.95), sure) == Comparison(5, 5)
