import numpy as np
import pytest

from mot_cli.api.testing import TrackerChecks
from mot_cli.contracts import registry
from mot_cli.contracts.registry import DEFAULT_TRACKER, create_tracker
from mot_cli.testing.trackers import ids, person, run, seen


@pytest.mark.parametrize("name", registry.installed("tracker"))
class TestEveryTracker(TrackerChecks):
    pass


@pytest.mark.parametrize("direction", [(8, 0), (0, -8), (5.66, 5.66)])
def test_the_default_keeps_a_small_fast_head(direction):
    heads = [[person(*(900 + frame * np.array(direction)), 12, 12)] for frame in range(60)]
    outputs = run(create_tracker(DEFAULT_TRACKER), heads)
    assert ids(outputs) == {1}
    assert sum(len(seen(rows)) for rows in outputs) >= 55


def test_the_default_tracks_a_detector_whose_scores_sit_near_a_half():
    rng = np.random.default_rng(0)
    frames = [
        [person(200 * place + 2 * frame, score=rng.uniform(0.45, 0.55)) for place in range(3)] for frame in range(60)
    ]
    outputs = run(create_tracker(DEFAULT_TRACKER), frames)
    assert ids(outputs) == {1, 2, 3}
    assert sum(len(seen(rows)) for rows in outputs) >= 3 * 54
