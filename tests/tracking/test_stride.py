"""What the default tracker does beyond the field cases."""

import numpy as np
import pytest

from mot_cli import create_tracker
from mot_cli.core.arrays import DETECTION, ID, X1, X2, Y1, Y2
from mot_cli.stages.tune import mean_hota, read_cases
from mot_cli.workspace.context import Context

NOBODY = np.empty((0, 5))


def box(x, y=100.0, width=40.0, height=100.0, score=0.9):
    return [x, y, x + width, y + height, score]


def run(frames, fps=30, **options):
    tracker = create_tracker("stride", fps, **options)
    return [tracker.update(boxes) for boxes in frames]


def ids(outputs):
    return set(np.vstack(outputs)[:, ID])


def ids_by_detection(outputs):
    """For scenes that list their objects in one order: the ids that each was given."""
    rows = np.vstack(outputs)
    return [set(rows[rows[:, DETECTION] == index, ID]) for index in range(int(rows[:, DETECTION].max()) + 1)]


def each_keeps_one_id(outputs):
    given = ids_by_detection(outputs)
    return all(len(each) == 1 for each in given) and len(ids(outputs)) == len(given)


def walkers(seed, frames=90, count=8, score=0.9):
    rng = np.random.default_rng(seed)
    starts = np.array([box(150 * place, 130 * (place % 3), score=score) for place in range(count)])
    speeds = np.tile(rng.uniform(-1, 1, (count, 2)) * [1, 0.2], 2)
    scene = np.repeat(starts[None], frames, axis=0)
    scene[..., :ID] += np.arange(frames)[:, None, None] * speeds + rng.normal(0, 1, (frames, count, 4))
    return scene


@pytest.mark.parametrize("score", [0.4, 0.5, 0.7, 0.999, 25.0])
def test_any_level_of_scores_gives_tracks(score):
    outputs = run(walkers(0, score=score))
    assert each_keeps_one_id(outputs)
    assert len(outputs[-1]) == 8


@pytest.mark.parametrize("people_first", [False, True])
@pytest.mark.parametrize("fps", [5, 30])
def test_minutes_of_weak_clutter_give_no_track(people_first, fps):
    rng = np.random.default_rng(0)
    tracker = create_tracker("stride", fps)
    people = ids([tracker.update(boxes) for boxes in (walkers(0) if people_first else [NOBODY])])
    fixed = rng.uniform(2000, 3000, (3, 2))
    outputs = []
    for _ in range(180 * fps):
        corners = np.vstack([fixed + rng.normal(0, 1, fixed.shape), rng.uniform(2000, 3000, (8, 2))])
        outputs.append(
            tracker.update(np.column_stack([corners, corners + np.array([40, 100]), rng.uniform(0.05, 0.4, 11)]))
        )
    assert ids(outputs) <= people


@pytest.mark.parametrize(("speed", "tracks"), [(0, 8), (2, 9)])
def test_a_middling_box_is_believed_at_once_only_if_it_moves(speed, tracks):
    frames = [[*boxes, box(3000 + speed * frame, score=0.63)] for frame, boxes in enumerate(walkers(0, frames=45))]
    assert len(ids(run(frames))) == tracks


def test_a_duplicate_box_starts_no_track():
    frames = [[box(100 + frame), box(104 + frame, score=0.8)][: 1 + (frame > 5)] for frame in range(60)]
    assert ids(run(frames)) == {1}


@pytest.mark.parametrize("seed", range(3))
def test_small_fast_heads_keep_their_ids_among_still_ones(seed):
    """They come late, when the noise has been learnt from a quiet scene."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, 4)
    frames = []
    for frame in range(-100, 60):
        places = [(50.0 * place, -2000.0) for place in range(5)]
        places += [
            (2000 * k + 8 * frame * np.cos(a), 8 * frame * np.sin(a)) for k, a in enumerate(angles) if frame >= 0
        ]
        frames.append([box(*(place + rng.normal(0, 0.5, 2)), 12, 12) for place in places])
    outputs = run(frames)
    assert each_keeps_one_id(outputs)
    assert all((rows[:, DETECTION] >= 0).sum() == 9 for rows in outputs[105:])


def test_a_fast_head_keeps_its_id_round_a_bend():
    angles = np.arange(200) * 8 / 150
    assert ids(run([[box(150 * np.cos(angle), 150 * np.sin(angle), 12, 12)] for angle in angles])) == {1}


def test_walkers_keep_their_ids_at_three_frames_a_second():
    frames = [[box(40 * frame, 0), box(800 - 40 * frame, 60, height=110)] for frame in range(20)]
    assert each_keeps_one_id(run(frames, fps=3))


def test_a_hidden_track_moves_with_the_others_when_the_camera_does():
    scene = walkers(1, frames=70)
    scene[40:, :, [X1, X2]] += np.minimum(np.arange(1, 31) * 20, 200)[:, None, None]
    outputs = run([boxes[:-1] if 38 <= frame < 55 else boxes for frame, boxes in enumerate(scene)])
    assert each_keeps_one_id(outputs)


def test_given_camera_motion_is_followed():
    tracker = create_tracker("stride")
    outputs = [tracker.update([box(300 * frame)], motion=[[1, 0, 300], [0, 1, 0]]) for frame in range(20)]
    assert ids(outputs) == {1}
    assert outputs[-1][0, :ID] == pytest.approx(box(5700)[:ID])


@pytest.mark.parametrize(("options", "shown"), [({}, True), ({"max_coast": 0}, False)])
def test_a_hidden_walker_is_predicted_for_a_moment(options, shown):
    frames = [[box(0), box(1000), box(300 + 2 * frame)][: 2 + (frame < 60)] for frame in range(120)]
    outputs = run(frames, **options)
    predicted = [rows[rows[:, DETECTION] < 0] for rows in outputs]
    assert len(predicted[62]) == shown
    assert predicted[62][:, X1] == pytest.approx([424] * shown, abs=2)
    assert not any(map(len, predicted[90:]))


def test_one_who_walks_out_of_view_is_not_predicted():
    outputs = run([[box(0), box(300 + 2 * frame)][: 1 + (frame < 60)] for frame in range(70)])
    assert (np.vstack(outputs)[:, DETECTION] >= 0).all()


def test_the_size_of_a_pixel_does_not_matter():
    scene = walkers(2)
    small, large = np.vstack(run(scene)), np.vstack(run(scene * [16, 16, 16, 16, 1]))
    assert large[:, :ID] == pytest.approx(16 * small[:, :ID])
    assert np.array_equal(large[:, ID:], small[:, ID:])


@pytest.mark.parametrize("seed", range(6))
def test_wild_input_gives_sound_rows(seed):
    rng = np.random.default_rng(seed)
    tracker, now, total = create_tracker("stride", evidence=0, match_odds=[10, 100][seed % 2]), 0.0, 0
    scale = 10.0 ** rng.integers(-4, 7)
    for _ in range(500):
        count = rng.integers(12)
        corners, sizes = rng.normal(0, scale, (count, 2)), scale * rng.lognormal(0, 1, (count, 2))
        now += rng.choice([0, 1e-6, 0.03, 0.03, 0.5, 2])
        rows = tracker.update(np.column_stack([corners, corners + sizes, rng.random(count)]), timestamp=now)
        assert np.isfinite(tracker.scene).all() and np.isfinite(rows).all()
        assert (rows[:, X2] > rows[:, X1]).all() and (rows[:, Y2] > rows[:, Y1]).all()
        assert len(set(rows[:, ID])) == len(rows)
        total += len(rows)
    assert total > 10


@pytest.mark.parametrize(
    ("folder", "least"), [("mot17/val_half", 71.3), ("mot20/train", 79), ("dancetrack/val", 57), ("mot15/train", 42)]
)
def test_accuracy_on_public_sequences(shared, folder, least):
    assert mean_hota("stride", {}, read_cases([shared / "data" / folder], [], None, Context())) > least
