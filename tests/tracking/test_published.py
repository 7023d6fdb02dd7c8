"""What each paper adds, on a scene that needs it, and accuracy on real detections."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from mot_cli.api import MotError
from mot_cli.api.tracking import AXIS_X, TRACK_COLUMNS, Embedder
from mot_cli.contracts.registry import create_tracker
from mot_cli.core.arrays import DETECTION, ID
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.sequence import find_sequences
from mot_cli.formats.truth import read_truth
from mot_cli.metrics.sums import Counts
from mot_cli.metrics.tracking import Scorer
from mot_cli.tracking.camera import MotionEstimator, read_gmc
from mot_cli.tracking.replay import replay

RED, GREEN = (0, 0, 255), (0, 255, 0)


def person(x, score=0.9, y=100):
    return [x, y, x + 40, y + 100, score]


def last_ids(tracker, frames, **extra):
    """The ids of the last frame's boxes, in their order."""
    for boxes in frames:
        rows = tracker.update(boxes, **extra)
    return rows[np.argsort(rows[:, DETECTION]), ID].tolist()


@pytest.mark.parametrize(
    ("name", "with_motion", "floor"),
    [("bytetrack", False, 67.7), ("ocsort", False, 66.8), ("botsort", False, 67.8), ("botsort", True, 69.0)],
)
def test_hota_on_mot17(shared, name, with_motion, floor):
    total = Counts()
    for sequence in find_sequences(shared / "data/mot17/val_half"):
        motion = read_gmc(sequence.folder / "gmc.txt") if with_motion else None
        tracks = replay(create_tracker(name, sequence.fps), read_boxes(sequence.detections), motion)
        total += Scorer(read_truth(sequence.truth)).hota(tracks.rows)
    assert total.metrics()["HOTA"] > floor


@pytest.mark.parametrize("name", ["bytetrack", "botsort"])
def test_weak_boxes_keep_a_track_but_neither_start_nor_revive_one(name):
    tracker = create_tracker(name)
    assert last_ids(tracker, [[person(0)]] * 3 + [[person(0, 0.2), person(300, 0.2)]] * 60) == [1]
    assert last_ids(tracker, [[], [person(0, 0.2)]]) == []
    assert last_ids(tracker, [[person(0)]]) == [1]


def test_ocsort_recovers_someone_who_stopped_while_hidden():
    frames = [[person(5 * frame)] for frame in range(21)] + [[]] * 20 + [[person(100)]] * 5
    assert last_ids(create_tracker("ocsort"), frames) == [1]
    assert last_ids(create_tracker("bytetrack"), frames) == [2]


@pytest.mark.parametrize(("momentum", "taken"), [(0.2, 0), (0, 1)])
def test_ocsort_prefers_the_box_that_keeps_the_direction(momentum, taken):
    tracker = create_tracker("ocsort", momentum=momentum)
    last_ids(tracker, [[person(frame)] for frame in range(20)])
    assert tracker.update([person(28), person(13)])[:, DETECTION].tolist() == [taken]


def test_ocsort_re_updates_as_if_it_had_seen_the_straight_path():
    before, turn = [[person(2 * frame)] for frame in range(11)], [[person(20, y=100 + step)] for step in range(1, 8)]
    blind, seeing = create_tracker("ocsort"), create_tracker("ocsort")
    assert last_ids(blind, before + [[]] * 6 + turn[-1:]) == last_ids(seeing, before + turn) == [1]
    filters = slice(AXIS_X, TRACK_COLUMNS)
    assert blind.tracks[:, filters] == pytest.approx(seeing.tracks[:, filters])


@pytest.fixture(scope="module")
def wall():
    noise = np.random.default_rng(0).integers(0, 256, (60, 120, 3), np.uint8)
    return cv2.resize(noise, (1920, 960), interpolation=cv2.INTER_CUBIC)


def test_motion_is_estimated_from_the_background_only(wall):
    truth = cv2.getRotationMatrix2D((900, 500), 0.8, 1.01) + np.array([[0, 0, 21], [0, 0, -9]])
    after = cv2.warpAffine(wall, truth, (1920, 960))
    after[:, :1200] = wall[:, :1200]  # something large that moves with the camera
    boxes = np.array([[-50.0, -50, 1230, 1000]])
    estimator = MotionEstimator()
    assert estimator.estimate(wall, boxes) is None
    assert estimator.estimate(after, boxes) @ (1500, 500, 1) == pytest.approx(truth @ (1500, 500, 1), abs=0.5)


def test_a_new_size_a_cut_or_a_blank_frame_gives_no_motion(wall):
    estimator = MotionEstimator()
    blank = np.zeros_like(wall)
    frames = wall, wall[::-1, ::-1], wall[:501, :333], blank, blank, wall, wall[:1, :1], wall[:1, :1]
    assert [estimator.estimate(frame, np.empty((0, 4))) for frame in frames] == [None] * len(frames)


@pytest.mark.parametrize(("source", "kept"), [("frames", True), ("given", True), ("none", False)])
def test_botsort_follows_a_jolt_of_the_camera(wall, source, kept):
    tracker = create_tracker("botsort", camera_motion=source == "frames")
    assert tracker.needs_pixels == (source == "frames")
    pans = [0, 0, 0, 0, 36, 36, 36]
    for before, pan in zip([0, *pans], pans, strict=False):
        motion = [[1, 0, before - pan], [0, 1, 0]] if source == "given" else None
        rows = tracker.update([person(400 - pan)], frame=wall[:540, pan : pan + 960], motion=motion)
    assert rows[:, ID].tolist() == [1 if kept else 2]


def test_gmc_frames_count_from_one(tmp_path):
    (tmp_path / "gmc.txt").write_text("0\t1\t0\t0\t0\t1\t0\t\n\n1\t1\t0\t5\t0\t1\t-2\t\n")
    motions = read_gmc(tmp_path / "gmc.txt")
    assert list(motions) == [1, 2]
    assert motions[2].tolist() == [[1, 0, 5], [0, 1, -2]]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 1 0 0", "found 4"), ("1 1 0 x 0 1 0", "'x'"), ("-1 1 0 0 0 1 0", "from 0"), ("1 0 0 0 0 0 0", "invertible")],
)
def test_a_bad_gmc_line_is_named(tmp_path, line, message):
    (tmp_path / "gmc.txt").write_text(f"0 1 0 0 0 1 0\n{line}\n")
    with pytest.raises(MotError, match=f"gmc.txt line 2: .*{message}"):
        read_gmc(tmp_path / "gmc.txt")


def mean_colour_model(path, shape):
    axes = [2, 3] if shape[1] == 3 else [1, 2]
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["crops"], ["colour"], axes=axes)],
        "embedder",
        [helper.make_tensor_value_info("crops", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("colour", TensorProto.FLOAT, None)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def painted(*people):
    """Each is a colour and a left edge; its box is `person(left)`. Only its top or bottom half is painted."""
    frame = np.zeros((300, 400, 3), np.uint8)
    for colour, left in people:
        top = 100 if colour == RED else 150
        frame[top : top + 50, left : left + 40] = colour
    return frame


@pytest.mark.parametrize("shape", [("n", 3, "h", "w"), (1, 3, 8, 4), (2, 3, 8, 4), (4, 8, 4, 3)])
def test_an_embedder_gets_rgb_crops_whatever_its_batch_and_layout(tmp_path, shape):
    embedder = Embedder(mean_colour_model(tmp_path / "e.onnx", shape), "0-1")
    boxes = np.array([person(0), person(900), person(100)], float)
    vectors = embedder(painted((RED, 0), (GREEN, 100)), boxes)
    assert vectors == pytest.approx(np.array([[0.5, 0, 0], [0, 0, 0], [0, 0.5, 0]]), abs=0.01)


@pytest.mark.parametrize(("given", "expected"), [(True, [2, 1]), (False, [1, 2])])
def test_embeddings_settle_a_swap_that_motion_gets_wrong(given, expected):
    tracker, boxes = create_tracker("botsort"), [person(0, score=0.01), person(100), person(110)]
    looks = np.array([[np.nan, 0], [5, 0], [0, 5]])
    assert last_ids(tracker, [boxes] * 5, embeddings=looks if given else None) == [1, 2]
    assert last_ids(tracker, [boxes], embeddings=looks[[0, 2, 1]] if given else None) == expected


def test_the_embedder_runs_on_doubt_and_for_templates_only(tmp_path):
    model = mean_colour_model(tmp_path / "e.onnx", ("n", 3, 8, 4))
    tracker = create_tracker("botsort", embedder=model, embedder_pixels="0-1")
    embedder, embedded = tracker.embedder, []
    tracker.embedder = lambda frame, boxes: embedded.extend(boxes[:, 0]) or embedder(frame, boxes)
    assert tracker.needs_pixels
    last_ids(tracker, [[person(100), person(300)]] * 8, frame=painted((RED, 100), (GREEN, 300)))
    assert embedded == [100, 300]
    # Motion would take the nearer box, but that one is green.
    rows = tracker.update([person(89), person(110), person(300)], frame=painted((RED, 89), (GREEN, 110), (GREEN, 300)))
    assert embedded[2:] == [89, 110]
    assert rows[:, [ID, DETECTION]].tolist() == [[1, 0], [2, 2]]


def test_osnet_tells_people_apart(shared):
    folder = shared / "data/mot15/train/TUD-Campus"
    truth = dict(read_boxes(folder / "gt/gt.txt").by_frame())
    embedder = Embedder(shared / "models/osnet_x0_25_msmt17.onnx")
    first, later = (embedder(cv2.imread(str(folder / f"img1/{n:06}.jpg")), truth[n]) for n in (1, 3))
    nearest = np.linalg.norm(first[:, None] - later, axis=2).argmin(axis=1)
    assert truth[3][nearest, ID].tolist() == truth[1][:, ID].tolist()


def test_an_embedder_without_images_warns_once(tmp_path, capsys):
    tracker = create_tracker("botsort", embedder=mean_colour_model(tmp_path / "e.onnx", (1, 3, 8, 4)))
    assert last_ids(tracker, [[person(0)]] * 3) == [1]
    assert capsys.readouterr().err.count("given no image") == 1


def test_appearance_errors_say_what_is_wrong(tmp_path):
    with pytest.raises(MotError, match="cannot read the embedder"):
        create_tracker("botsort", embedder=tmp_path / "none.onnx")
    (tmp_path / "text.onnx").write_text("not a model")
    with pytest.raises(MotError, match=r"text\.onnx"):
        create_tracker("botsort", embedder=tmp_path / "text.onnx")
    with pytest.raises(MotError, match="must take"):
        create_tracker("botsort", embedder=mean_colour_model(tmp_path / "grey.onnx", (1, 1, 8, 4)))
    tracker = create_tracker("botsort")
    tracker.update([person(0)], embeddings=[[1, 0]])
    with pytest.raises(MotError, match="had 2 values, and now have 3"):
        tracker.update([person(0)], embeddings=[[1, 0, 0]])
