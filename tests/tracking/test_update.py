"""What the base classes give every tracker."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mot_cli
from mot_cli.api import MotError, NoOptions
from mot_cli.api.tracking import Tracker
from mot_cli.contracts import registry
from mot_cli.contracts.registry import create_tracker
from mot_cli.core.arrays import DETECTION, FRAME, ID, MAX_BOXES_PER_FRAME
from mot_cli.core.table import Table, boxes_of, detection_rows, stack
from mot_cli.tracking.replay import replay

every_tracker = pytest.mark.parametrize("name", registry.installed("tracker"))
BOXES = np.array([[0, 0, 40, 100, 1, 0], [200, 0, 240, 100, 1, 0]], float)


class ByPosition(Tracker):
    """In plain NumPy: a box's id is its place in the frame."""

    def step(self, detections, elapsed):
        self.elapsed = elapsed
        detections[:, ID] = np.arange(len(detections)) + 1
        return detections


@every_tracker
def test_any_form_of_array_gives_the_same_tracks_without_compiling_again(name):
    frozen = BOXES.copy()
    frozen.flags.writeable = False
    forms = [BOXES.tolist(), BOXES[:, :5], np.asfortranarray(BOXES), frozen]
    forms += [BOXES.astype(kind) for kind in (np.float32, np.float16, np.int32, ">f8")]
    reference, tracker = create_tracker(name), create_tracker(name)
    for form in forms:
        rows = tracker.update(form)
        assert np.array_equal(rows, reference.update(BOXES))
    assert rows.shape == (2, 8)
    for nothing in [], np.empty((0, 5)), np.empty((0, 4)), np.empty(0, np.float32):
        assert tracker.update(nothing).shape[1] == 8
    if hasattr(tracker, "step_kernel"):
        assert len(tracker.step_kernel.signatures) == 1


@every_tracker
@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("classed", [False, True])
def test_the_detections_of_supervision_give_the_tracks_of_their_array(name, scored, classed):
    sv = pytest.importorskip("supervision")
    scores, classes = np.array([0.875, 0.75], np.float32), np.array([2, 0])
    given = sv.Detections(BOXES[:, :4], confidence=scores if scored else None, class_id=classes if classed else None)
    array = np.column_stack([BOXES[:, :4], scores if scored else [1, 1], classes * classed])
    tracker, reference = create_tracker(name), create_tracker(name)
    for detections, boxes in (given, array), (sv.Detections.empty(), []), (given[1:], array[1:]), (given, array):
        rows = tracker.update(detections)
        assert np.array_equal(rows, reference.update(boxes))
    assert len(rows) == 2


@every_tracker
@pytest.mark.parametrize("start", [0, 1.7e9])
def test_warming_up_on_empty_frames_changes_nothing(name, start):
    warm, fresh = create_tracker(name), create_tracker(name)
    warm.update([], timestamp=-1)
    warm.update([])
    for frame in range(10):
        boxes, now = BOXES + frame * np.array([3, 0, 3, 0, 0, 0]), start + frame / 30
        rows = warm.update(boxes, timestamp=now)
        assert len(rows) == 2 and np.array_equal(rows, fresh.update(boxes, timestamp=now))


@every_tracker
def test_a_false_alarm_in_a_scene_that_has_been_empty_is_no_track(name):
    tracker = create_tracker(name)
    assert not any(len(tracker.update(boxes)) for boxes in [[]] * 10 + [BOXES, []])


@every_tracker
def test_rows_that_were_returned_never_change(name):
    tracker = create_tracker(name)
    rows = [tracker.update(BOXES) for _ in range(5)][-1]
    before = rows.copy()
    tracker.update(BOXES + np.array([3, 3, 3, 3, 0, 0]))
    assert len(rows) and np.array_equal(rows, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes": BOXES[:, :4]}, r"shape is \(2, 4\)"),
        ({"boxes": BOXES[0]}, r"shape is \(6,\)"),
        ({"boxes": None}, "must be"),
        ({"boxes": SimpleNamespace(xyxy=BOXES, confidence=None, class_id=None)}, r"xyxy has the shape \(2, 6\)"),
        ({"boxes": [[1, 2, 3, 4, 5], [1]]}, "array of numbers"),
        ({"boxes": np.zeros((MAX_BOXES_PER_FRAME + 1, 5))}, "the limit is 20,000"),
        ({"timestamp": 4.9}, "time ran backwards"),
        ({"timestamp": np.nan}, "number of seconds"),
        ({"timestamp": "noon"}, "number of seconds"),
        ({"frame": np.zeros((9, 9), np.uint8)}, "BGR image"),
        ({"embeddings": np.ones((3, 8))}, "each of the 2 boxes"),
        ({"motion": np.eye(3)}, "2x3"),
        ({"motion": np.zeros((2, 3))}, "invertible"),
        ({"motion": [[1, 0, np.nan], [0, 1, 0]]}, "finite"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(arguments, message):
    tracker = create_tracker("botsort")
    before = tracker.update(BOXES, timestamp=5)
    with pytest.raises(MotError, match=message):
        tracker.update(**{"boxes": BOXES} | arguments)
    assert np.array_equal(tracker.update(BOXES, timestamp=5), before)


@pytest.mark.parametrize("fps", [0, -1, np.nan, np.inf, "30", None])
def test_a_bad_frame_rate_is_refused(fps):
    with pytest.raises(MotError, match="fps must be"):
        create_tracker("bytetrack", fps)


def test_a_plain_tracker_gets_sound_detections_and_seconds():
    tracker = ByPosition(NoOptions(), fps=10)
    assert tracker.update([[np.nan] * 6, *BOXES])[:, [ID, DETECTION]].tolist() == [[1, 1], [2, 2]]
    assert tracker.elapsed == 0.1
    tracker.update([], timestamp=2.5)
    assert tracker.elapsed == 2.5
    table = Table(stack([(90_000_000, detection_rows(BOXES))]), ("person",), 1, 99_000_000)
    assert replay(tracker, table).rows[:, FRAME].tolist() == [90_000_000] * 2


@every_tracker
@pytest.mark.parametrize("timed", [False, True])
def test_replay_equals_update(name, timed):
    rng = np.random.default_rng(0)
    numbers = [*range(8, 30), *range(34, 50), *range(500, 520)]
    jitter = [2, 2, 2, 2, 0, 0]
    rows = stack((number, detection_rows(rng.normal(BOXES, jitter))) for number in numbers)
    times = np.cumsum(rng.uniform(0.02, 0.05, 596)) if timed else None
    table = Table(rows, ("person",), 5, 600, timestamps=times)
    motion = {number: [[1, 0, rng.normal()], [0, 1, 0]] for number in range(600)}
    tracker = create_tracker(name)
    expected = stack(
        (
            number,
            tracker.update(boxes_of(rows), timestamp=times[number - 5] if timed else None, motion=motion.get(number)),
        )
        for number, rows in table.by_frame()
    )
    assert len(expected) > 80
    assert replay(create_tracker(name), table, motion).rows == pytest.approx(expected)


def test_kernels_compile_once_from_a_read_only_install_and_again_when_a_callee_changes(tmp_path):
    install = tmp_path / "install"
    shutil.copytree(Path(mot_cli.__file__).parent, install / "mot_cli", ignore=shutil.ignore_patterns("__pycache__"))
    (install / "theirs.py").write_text(
        "from mot_cli.api.tracking import iou, kernel\n@kernel\ndef twice(box):\n    return 2 * iou(box, box)\n"
    )
    files = [install, *install.rglob("*")]
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "folder")

    def run(cache):
        settings = {"PYTHONPATH": str(install), "PYTHONDONTWRITEBYTECODE": "1", "MOT_CACHE_DIR": cache}
        settings |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
        code = "import numpy, theirs; print(theirs.twice(numpy.array([0.0, 0, 1, 1])))"
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True)
        return done.stdout.strip(), done.stderr.strip()

    cache, message = str(tmp_path / "kept"), "Compiling kernels for this machine; this happens once per install."
    for path in files:
        path.chmod(0o555)
    try:
        assert run(cache) == ("2.0", message)
        assert run(cache) == ("2.0", "")
        result, said = run(nowhere)
        assert result == "2.0" and "every run until MOT_CACHE_DIR" in said
        assert sorted(files) == sorted([install, *install.rglob("*")])
    finally:
        for path in files:
            path.chmod(0o755)
    callee = install / "mot_cli/tracking/overlap.py"
    callee.write_text(callee.read_text().replace("return shared / union", "return 3 * shared / union"))
    assert run(cache) == ("6.0", message)


def test_the_tracker_in_the_docs_works():
    page = (Path(__file__).parents[2] / "docs/tracking.md").read_text(encoding="utf-8")
    module = {}
    exec(page.split("```python")[-1].split("```")[0], module)
    tracker = module["mot_tracker"]()(NoOptions())
    assert tracker.update(BOXES[:1])[:, ID].tolist() == [1]
    assert tracker.update(BOXES[::-1])[:, [ID, DETECTION]].tolist() == [[1, 1], [2, 0]]


@every_tracker
def test_wild_input_gives_sound_rows(name):
    """Piles of boxes at any scale, with stalls, leaps and camera jolts."""
    rng = np.random.default_rng(0)
    reported = 0
    for scale in 1e-3, 1, 100, 1e6:
        tracker, time = create_tracker(name), 0.0
        for frame in range(150):
            if frame % 5 == 0:
                count = rng.choice([0, 1, 5, 30, 300], p=[0.1, 0.2, 0.4, 0.25, 0.05])
                corners = rng.normal(0, scale / 2, (count, 2))
                far = corners + scale * rng.lognormal(0, 0.7, (count, 2))
                boxes = np.column_stack([corners, far, rng.random(count), rng.integers(0, 2, count)])
            time += rng.choice([0, 1e-6, 0.03, 0.9])
            rows = tracker.update(boxes, timestamp=time, motion=rng.normal(np.eye(2, 3), [0.02, 0.02, scale / 50]))
            sources = rows[rows[:, DETECTION] >= 0, DETECTION]
            assert np.isfinite(rows).all() and (rows[:, 2:4] > rows[:, :2]).all()
            assert len(set(rows[:, ID])) == len(rows) and len(set(sources)) == len(sources)
            reported += len(rows)
    assert reported > 100
