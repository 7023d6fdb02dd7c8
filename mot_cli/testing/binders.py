"""What holds for any binder."""

from collections.abc import Iterator

import numpy as np
import pytest

from ..contracts.registry import create_binder
from ..core.arrays import CLASS, DETECTION, ID, TrackRows
from ..tracking.overlap import Floats
from .common import PluginChecks

FPS = 25


def body(x: float, track: float, detection: int = 0) -> list[float]:
    return [x, 100, x + 40, 220, track, 0.9, 0, detection]


def head(x: float, track: float, detection: int = 0) -> list[float]:
    return [x + 12, 103, x + 28, 121, track, 0.8, 1, detection]


def random_frames(seed: int) -> Iterator[tuple[int, TrackRows, Floats]]:
    """Tracks that come, go, jump and are predicted, in three classes that reuse each other's ids."""
    random = np.random.default_rng(seed)
    places = random.uniform(0, 200, (3, 8))
    places[1] = places[0]
    for number in range(1, 120):
        places += random.normal(0, 1, 8)
        if random.random() < 0.1:
            random.shuffle(places[random.integers(2), :3])
        rows = np.array(
            [(head if kind else body)(places[kind, n], n + 8 * (number // 50)) for kind in range(3) for n in range(8)]
        )
        rows[16:, CLASS], rows[:, DETECTION] = 2, np.where(random.random(24) < 0.1, -1, np.arange(24))
        yield number, rows[random.random(24) < (0 if number % 30 < 3 else 0.85)], random.normal(size=(24, 4))


class BinderChecks(PluginChecks):
    kind = "binder"

    @pytest.mark.parametrize("seed", range(3))
    def test_no_id_is_there_twice_and_no_detection_is_lost_or_moved(self, name: str, seed: int) -> None:
        binder = create_binder(name, FPS, ["person", "head", "bag"])
        for _, rows, vectors in random_frames(seed):
            given = rows.copy()
            bound = binder.update(rows, embeddings=vectors)
            assert (rows == given).all()
            assert np.isfinite(bound).all()
            assert len(np.unique(bound[:, [ID, CLASS]], axis=0)) == len(bound)
            seen = [sorted(np.delete(each[each[:, DETECTION] >= 0], ID, axis=1).tolist()) for each in (rows, bound)]
            assert seen[0] == seen[1]
            assert (bound[bound[:, CLASS] == 2] == rows[rows[:, CLASS] == 2]).all()

    def test_the_order_of_the_rows_changes_no_id(self, name: str) -> None:
        random = np.random.default_rng(0)
        binders = [create_binder(name, FPS, ["person", "head", "bag"]) for _ in range(2)]
        for _, rows, vectors in random_frames(0):
            bound = binders[0].update(rows, embeddings=vectors)
            shuffled = binders[1].update(random.permutation(rows), embeddings=vectors)
            assert sorted(bound.tolist()) == sorted(shuffled.tolist())

    def test_unsound_boxes_and_embeddings_do_no_harm(self, name: str) -> None:
        binder = create_binder(name)
        rows = [body(0, 1, 0), head(0, 2, 1), body(np.nan, 3, 2), [5.0, 5, 5, 5, 4, 1, 1, 2]]
        for vectors in (np.ones((3, 2)), np.zeros((3, 2)), np.full((3, 2), np.inf), np.ones((3, 2))):
            ids = binder.update(rows, embeddings=vectors)[:, ID]
        assert ids.tolist() == [1, 1]
