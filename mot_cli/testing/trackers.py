"""Faults that users of trackers report."""

import gc
import tracemalloc
from collections.abc import Iterable

import numpy as np
import pytest
from numpy.typing import ArrayLike

from ..contracts.registry import create_tracker
from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE, X1, X2, Y1, Y2, TrackRows
from ..core.table import Table, detection_rows, stack
from ..tracking.replay import replay
from ..tracking.tracker import Tracker
from .common import PluginChecks

NOBODY: list[list[float]] = []
LONG = 30  # seconds: no tracker waits this long


def person(
    x: float = 100, y: float = 100, width: float = 40, height: float = 100, score: float = 0.9, kind: float = 0
) -> list[float]:
    return [x, y, x + width, y + height, score, kind]


def run(tracker: Tracker, frames: Iterable[ArrayLike]) -> list[TrackRows]:
    return [tracker.update(boxes) for boxes in frames]


def ids(outputs: Iterable[TrackRows]) -> set[int]:
    return {int(id_) for rows in outputs for id_ in rows[:, ID]}


def seen(rows: TrackRows) -> TrackRows:
    return rows[rows[:, DETECTION] >= 0]


class TrackerChecks(PluginChecks):
    kind = "tracker"

    @pytest.mark.parametrize(("gap", "people"), [(5, 1), (30 * LONG, 2)])
    def test_empty_frames_age_tracks(self, name: str, gap: int, people: int) -> None:
        visit = [[person()]] * 20
        assert len(ids(run(create_tracker(name), visit + [NOBODY] * gap + visit))) == people

    @pytest.mark.parametrize(("gap", "people"), [(5, 1), (30 * LONG, 2), (90_000_000, 2)])
    def test_frames_missing_from_a_file_age_tracks(self, name: str, gap: int, people: int) -> None:
        numbers = [*range(1, 21), *range(21 + gap, 41 + gap)]
        rows = stack((number, detection_rows(np.array([person()]))) for number in numbers)
        tracks = replay(create_tracker(name), Table(rows, ("person",), 1, numbers[-1])).rows
        assert len(ids([tracks])) == people
        assert tracks[-1, FRAME] == numbers[-1]

    def test_trackers_do_not_share_ids(self, name: str) -> None:
        first, second = create_tracker(name), create_tracker(name)
        assert ids(run(first, [[person(), person(300)]] * 10)) == {1, 2}
        assert ids(run(second, [[person()]] * 10)) == {1}
        assert ids(run(first, [[person(), person(300), person(900)]] * 10)) == {1, 2, 3}

    def test_finished_tracks_are_freed(self, name: str) -> None:
        tracker = create_tracker(name, fps=5)

        def memory_after(visits: range) -> tuple[int, float]:
            for visit in visits:
                crowd = np.array([person(200 * place, 500 * (visit % 50)) for place in range(10)])
                last = run(tracker, [crowd] * 6)[-1]
            gc.collect()
            return tracemalloc.get_traced_memory()[0], last[:, ID].max()

        memory_after(range(10))
        tracemalloc.start()
        try:
            (early, _), (late, people) = memory_after(range(10, 50)), memory_after(range(50, 300))
        finally:
            tracemalloc.stop()
        assert people == 3_000
        assert late - early < 2_500 * 4  # less than one small number for each finished track

    @pytest.mark.parametrize("fps", [7, 30, 60])
    @pytest.mark.parametrize("declared", [True, False], ids=["fps given", "timestamps only"])
    @pytest.mark.parametrize(("gap", "people"), [(0.6, 1), (LONG, 2)])
    def test_lifetimes_are_seconds(self, name: str, fps: int, declared: bool, gap: float, people: int) -> None:
        """A walker, with jittered timestamps, a tenth of the frames dropped, and a gap in which no frame arrives."""
        rng = np.random.default_rng(fps)
        tracker = create_tracker(name, fps) if declared else create_tracker(name)
        visit = (np.arange(3 * fps) + rng.uniform(-0.3, 0.3, 3 * fps)) / fps
        visit = np.delete(visit, np.s_[4::10])
        outputs = []
        for time in [*visit, *(visit - visit[0] + visit[-1] + gap)]:
            outputs.append(tracker.update([person(100 + 30 * time)], timestamp=1.7e9 + time))
        assert len(ids(outputs)) == people
        assert sum(len(rows) for rows in outputs) > 0.8 * len(outputs)

    @pytest.mark.parametrize("fps", [7, 60])
    def test_half_a_second_of_empty_frames_is_survived_at_any_rate(self, name: str, fps: int) -> None:
        visit = [[person()]] * fps
        assert ids(run(create_tracker(name, fps), visit + [NOBODY] * int(0.6 * fps) + visit)) == {1}

    @pytest.mark.parametrize("by_timestamp", [False, True])
    def test_a_shrinking_box_and_a_gap_leave_sizes_positive(self, name: str, by_timestamp: bool) -> None:
        tracker = create_tracker(name)
        shrinking = [[person(500 - size / 4, 500 - size / 2, size / 2, size)] for size in range(300, 50, -10)]
        outputs = run(tracker, shrinking)
        if by_timestamp:
            outputs.append(tracker.update(shrinking[-1], timestamp=(tracker.time or 0.0) + 0.9))
        else:
            outputs += run(tracker, [NOBODY] * 27)
        outputs += run(tracker, shrinking[-1:] * 10)
        rows = np.vstack(outputs)
        assert np.isfinite(rows).all()
        assert (rows[:, X2] > rows[:, X1]).all() and (rows[:, Y2] > rows[:, Y1]).all()
        assert seen(outputs[-1])[0, :ID] == pytest.approx(shrinking[-1][0][:ID], abs=8)

    def test_broken_detections_change_nothing(self, name: str) -> None:
        broken = [
            person(height=0),
            person(width=-5),
            person(x=np.nan),
            person(height=np.inf),
            person(score=np.nan),
            person(kind=np.nan),
            person(width=1e300),
        ]
        walk = [person(100 + 2 * frame) for frame in range(20)]
        clean = np.vstack(run(create_tracker(name), [[box] for box in walk]))
        dirty = np.vstack(run(create_tracker(name), [[*broken, box] for box in walk]))
        assert len(clean) > 15
        assert np.array_equal(dirty[:, :DETECTION], clean[:, :DETECTION])
        assert (seen(dirty)[:, DETECTION] == len(broken)).all()

    def test_classes_do_not_swap_ids(self, name: str) -> None:
        """Two classes cross, and then each takes the other's place."""
        crossing = [[person(100 + frame, kind=0), person(130 - frame, kind=1)] for frame in range(20)]
        swapped = [[person(111, kind=0), person(119, kind=1)]] * 10
        rows = np.vstack(run(create_tracker(name), crossing + swapped))
        assert len(np.unique(rows[:, [ID, CLASS]], axis=0)) == len(ids([rows])) >= 2
        assert np.array_equal(seen(rows)[:, CLASS], seen(rows)[:, DETECTION])

    def test_a_track_does_not_take_another_class_in_its_place(self, name: str) -> None:
        outputs = run(create_tracker(name), [[person(kind=0)]] * 10 + [[person(kind=3)]] * 10)
        assert np.unique(np.vstack(outputs)[:, [ID, CLASS]], axis=0).tolist() == [[1, 0], [2, 3]]

    def test_a_row_names_its_detection_or_says_that_it_was_predicted(self, name: str) -> None:
        rng = np.random.default_rng(0)
        tracker = create_tracker(name)
        for frame in range(30):
            present = range(4 if 20 <= frame < 23 else 5)
            people = [person(200 * place + frame, score=0.8 + place / 50) for place in present]
            boxes = rng.permutation([*people, person(5000, score=0.001)])
            rows = tracker.update(boxes)
            sources = boxes[seen(rows)[:, DETECTION].astype(int)]
            assert seen(rows)[:, :ID] == pytest.approx(sources[:, :ID], abs=3)
            assert np.array_equal(seen(rows)[:, SCORE], sources[:, ID])
            assert set(rows[:, DETECTION]) <= {-1, *range(len(boxes))}
            if 5 < frame < 23:
                assert len(seen(rows)) == len(people)

    def test_the_order_of_the_boxes_changes_no_track(self, name: str) -> None:
        """A crowd on a coarse grid, so that many places, scores and costs are equal."""
        rng = np.random.default_rng(0)
        ordered, shuffled = create_tracker(name), create_tracker(name)
        places, total = rng.integers(0, 30, (40, 2)), 0
        for _ in range(60):
            places += rng.integers(-1, 2, places.shape)
            present = np.unique(places[rng.random(len(places)) < 0.9], axis=0)
            boxes = np.array([person(8 * x, 16 * y, score=rng.choice([0.5, 0.9, 0.9])) for x, y in present])
            order = rng.permutation(len(boxes))
            expected, rows = ordered.update(boxes), shuffled.update(boxes[order])
            rows[:, DETECTION] = np.append(order, -1)[rows[:, DETECTION].astype(int)]
            assert sorted(rows.tolist()) == sorted(expected.tolist())
            total += len(rows)
        assert total > 100

    def test_unconfirmed_tracks_are_never_counted(self, name: str) -> None:
        """One-frame false alarms are not reported, and use up no id."""
        alarms = [[person(), person(400 + 300 * frame, 900, score=0.75)] for frame in range(20)]
        outputs = run(create_tracker(name), [[person()]] * 10 + alarms + [[person(), person(300)]] * 10)
        assert ids(outputs) == {1, 2}
        assert all(len(rows) == 1 for rows in outputs[10:30])
