from dataclasses import replace

import numpy as np
import pytest

from mot_cli.core.arrays import CLASS, DETECTION, FRAME, ID, X1
from mot_cli.core.errors import MotError
from mot_cli.core.table import Table
from mot_cli.metrics.sums import Counts
from mot_cli.stages.tune import read_cases
from mot_cli.tracking.offline import refine
from mot_cli.workspace.context import Context


def walk(id_, frames, start=0.0, speed=2.0, y=0.0, height=100.0, kind=0, detection=0):
    return [[start + speed * n, y, start + speed * n + 40, y + height, id_, 0.9, kind, detection, n] for n in frames]


def table(*walks, fps=30):
    rows = np.array([row for each in walks for row in each], float).reshape(-1, FRAME + 1)
    rows = rows[np.argsort(rows[:, FRAME], kind="stable")]
    return Table(rows, ("person", "head"), 1, int(rows[:, FRAME].max(initial=1)), fps=fps)


def test_a_gap_is_filled_on_the_line_and_marked():
    rows = refine(table(walk(1, [*range(1, 21), *range(41, 61)]))).rows
    assert rows[:, :ID] == pytest.approx(np.array(walk(1, range(1, 61)))[:, :ID])
    assert rows[rows[:, DETECTION] == -1, FRAME].tolist() == list(range(21, 41))


def test_predictions_give_way_to_filled_rows():
    guesses = walk(1, [21, 22, 61], start=500, detection=-1)
    seen = walk(1, [*range(1, 21), *range(41, 61)])
    assert np.array_equal(refine(table(seen, guesses)).rows, refine(table(seen)).rows)


@pytest.mark.parametrize(("fps", "count"), [(30, 60), (5, 40)])
@pytest.mark.parametrize("timed", [False, True])
def test_the_longest_gap_is_in_seconds(fps, count, timed):
    tracks = table(walk(1, [*range(1, 21), *range(41, 61)]), fps=fps)
    if timed:
        tracks = replace(tracks, fps=1000, timestamps=1.7e9 + np.arange(60) / fps)
    assert len(refine(tracks).rows) == count


def test_fragments_of_crossing_walkers_are_linked_by_their_motion():
    spans = range(1, 41), range(61, 101), range(111, 151)
    right = [walk(id_, span) for id_, span in zip((7, 3, 9), spans, strict=True)]
    left = [walk(id_, span, start=200, speed=-2) for id_, span in zip((2, 8, 4), spans, strict=True)]
    rows = refine(table(*right, *left)).rows
    assert rows[rows[:, ID] == 1, X1] == pytest.approx(200 - 2 * np.arange(1, 151))
    assert rows[rows[:, ID] == 2, X1] == pytest.approx(2 * np.arange(1, 151))


@pytest.mark.parametrize(
    "other",
    [{"kind": 1}, {"start": 300}, {"height": 200, "y": -50}, {"frames": range(200, 240)}, {"frames": range(40, 80)}],
)
def test_what_cannot_be_the_same_object_is_not_linked(other):
    rows = refine(table(walk(1, range(1, 41)), walk(2, **{"frames": range(50, 90), **other}))).rows
    assert set(rows[:, ID]) == {1, 2}
    assert len(rows) == 80


def test_jitter_is_smoothed():
    tracks = table(walk(1, range(1, 301)))
    straight = tracks.rows[:, :ID].copy()
    tracks.rows[:, :ID] += np.random.default_rng(0).normal(0, 2, straight.shape)
    assert (refine(tracks).rows[:, :ID] - straight).std() < 1


@pytest.mark.parametrize("seed", range(10))
def test_every_seen_row_survives_and_an_id_is_one_box_a_frame(seed):
    rng = np.random.default_rng(seed)
    walks = []
    for id_ in range(60):
        frames = rng.integers(1, 300) + np.flatnonzero(rng.random(rng.integers(1, 40)) < 0.7)
        walks.append(walk(id_, frames, rng.uniform(0, 60), speed=0, kind=id_ % 2, detection=id_))
    tracks = table(*walks)
    before = tracks.rows.copy()
    rows = refine(tracks).rows
    assert np.array_equal(tracks.rows, before)
    assert sorted(rows[rows[:, DETECTION] >= 0, ID + 1 :].tolist()) == sorted(before[:, ID + 1 :].tolist())
    assert len(np.unique(rows[:, [ID, FRAME]], axis=0)) == len(rows)
    assert len(np.unique(rows[:, [ID, CLASS]], axis=0)) == rows[:, ID].max() < len(set(before[:, ID]))
    assert (np.diff(rows[:, FRAME]) >= 0).all()


def test_no_tracks_stay_none():
    assert refine(table()).rows.shape == (0, FRAME + 1)


def test_tracks_without_a_clock_are_refused():
    with pytest.raises(MotError, match="--fps"):
        refine(table(walk(1, [1, 2]), fps=None))


def test_an_absurd_frame_rate_is_refused_before_memory_runs_out():
    with pytest.raises(MotError, match="check --fps"):
        refine(table(walk(1, [1, 90_000_000]), fps=1e8))


@pytest.mark.parametrize("tracker", ["stride", "bytetrack"])
def test_it_improves_real_tracks(shared, tracker):
    online = offline = Counts()
    for case in read_cases([shared / "data/mot17/val_half"], [], None, Context()):
        tracks = case.track(tracker, {})
        online, offline = online + case.scorer.hota(tracks.rows), offline + case.scorer.hota(refine(tracks).rows)
    assert offline.metrics()["HOTA"] > online.metrics()["HOTA"] + 0.7


@pytest.mark.parametrize(("way", "people"), [(-1, 2), (1, 1)])
def test_a_slow_walker_who_left_is_not_linked_to_one_who_comes_the_other_way(way, people):
    places = {frame: (1, frame - 50) for frame in range(1, 51)}
    places |= {frame: (2, frame - 50 if way > 0 else 62 - frame) for frame in range(62, 110)}
    rows = np.array([[x, 0, x + 40, 100, id_, 0.9, 0, 0, frame] for frame, (id_, x) in places.items()])
    assert refine(Table(rows, ("person",), 1, 110, fps=25)).rows[:, ID].max() == people
