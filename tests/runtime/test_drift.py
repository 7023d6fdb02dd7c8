from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mot_cli
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.runtime.bundle import Bundle
from mot_cli.runtime.drift import Comparison, compare, sure_score
from mot_cli.runtime.run import run


def people(count, score=0.9, kind=0):
    return np.array([[50.0 * n, 0, 50.0 * n + 30, 80, score, kind] for n in range(count)]).reshape(-1, 6)


def test_missed_and_invented_boxes_are_both_disputed():
    assert compare(people(5), people(5)) == Comparison(5, 0)
    assert compare(people(5, 0.3), people(5, 0.55)) == Comparison(5, 0)
    assert compare(people(5, 0.3), people(5)) == Comparison(5, 5)
    assert compare(people(2), people(5)) == compare(people(5), people(2)) == Comparison(5, 3)
    assert compare(people(2, kind=1), people(2)) == Comparison(4, 4)


@pytest.fixture(scope="module")
def nano(yolox):
    return import_onnx(yolox, None)


def saved(nano, tmp_path, acts_as):
    """A "compressed" person model that really finds another class."""
    original = rewritten(nano, ["person"], [])
    model = replace(rewritten(nano, [acts_as], []), classes=("person",), original=original)
    (tmp_path / f"{acts_as}.mot").write_bytes(model.to_bytes())
    return tmp_path / f"{acts_as}.mot"


def test_the_original_does_the_work_of_a_model_that_fails_on_this_footage(nano, pets, tmp_path):
    clip, blind = {"source": pets, "frames": "1:30", "engine": "onnxruntime"}, saved(nano, tmp_path, "giraffe")
    mot_cli.track(**clip, model=saved(nano, tmp_path, "person"), output="right.txt")
    record = mot_cli.track(**clip, model=blind, output="host.txt")
    assert record["metrics"]["drift"] == "drifted"
    mot_cli.deploy(record, target="cpu", output="bundle")
    run(Bundle(Path("bundle")), [str(pets), "--frames", "1:30", "-o", "board.txt"])
    right, host, board = (np.loadtxt(f"{name}.txt", delimiter=",") for name in ("right", "host", "board"))
    assert len(right) > 60
    np.testing.assert_allclose(host, right, atol=0.02)
    np.testing.assert_allclose(board, right, atol=0.02)

    assert mot_cli.detect(**clip, model=blind, allow_drift=True, output="none.txt")["metrics"]["drift"] == "drifted"
    assert not Path("none.txt").read_text()


def test_drift_under_a_corruption_is_reported_and_stops_nothing(nano, pets, tmp_path):
    clip = {"source": pets, "frames": "1:12", "model": saved(nano, tmp_path, "giraffe"), "engine": "onnxruntime"}
    assert mot_cli.detect(**clip, corrupt="noise=0.01")["metrics"]["drift"] == "drifted"


def test_a_model_that_holds_passes(nano, pets, tmp_path):
    record = mot_cli.detect(source=pets, frames="1:30", model=saved(nano, tmp_path, "person"))
    assert record["metrics"]["drift"] == "agrees"


def test_a_face_that_barely_passes_a_cascade_is_not_sure():
    sure = sure_score(SimpleNamespace(confident=0.9))
    assert compare(people(0), people(5, 0.75), sure) == Comparison(0, 0)
    assert compare(people(0), people(5, 0.95), sure) == Comparison(5, 5)


def test_a_taught_model_is_blamed_only_for_those_whom_it_misses():
    assert compare(people(5), people(2), taught=True) == Comparison(2, 0)
    assert compare(people(5, 0.95), people(5, 0.3), taught=True) == Comparison(0, 0)
    assert compare(people(2), people(5), taught=True) == Comparison(5, 3)
    assert compare(people(5, 0.3), people(5), taught=True) == Comparison(5, 5)
