import numpy as np
import pytest

from mot_cli import create_tracker
from mot_cli.core.arrays import DETECTION, ID
from mot_cli.core.errors import MotError

RED, BLUE = [3.0, 0, 0], [0, 0.2, 0]


def person(x, kind=0):
    return [x, 100, x + 40, 200, 0.9, kind]


def ids_after(history, boxes, embeddings, gap=0):
    """By box, or 0. `history` is the boxes and embeddings of each of ten frames before."""
    tracker = create_tracker("jde")
    for _ in range(10):
        tracker.update(history[0], embeddings=history[1])
    for _ in range(gap):
        tracker.update([])
    found = dict(tracker.update(boxes, embeddings=embeddings)[:, [DETECTION, ID]].tolist())
    return [found.get(index, 0) for index in range(len(boxes))]


def test_embeddings_decide_where_overlap_would_swap():
    pair = [person(100), person(112)]
    assert ids_after((pair, [RED, BLUE]), pair, [BLUE, RED]) == [2, 1]
    assert ids_after((pair, None), pair, None) == [1, 2]


def test_a_lost_track_returns_by_its_looks_inside_its_gate_and_class():
    history = [person(100)], [RED]
    assert ids_after(history, [person(145)], [RED], gap=20) == [1]  # no overlap is left
    assert ids_after(history, [person(100)], [BLUE], gap=20) == [0]
    assert ids_after(history, [person(400)], [RED], gap=20) == [0]
    assert ids_after(history, [person(100, kind=1)], [RED], gap=20) == [0]


@pytest.mark.parametrize("vector", [BLUE, [0, 0, 0], [np.nan, 1, 1]])
def test_a_followed_track_falls_back_on_overlap(vector):
    assert ids_after(([person(100)], [RED]), [person(102)], [vector]) == [1]


def test_the_template_is_a_moving_average_of_the_matched_boxes():
    tracker = create_tracker("jde")
    for vector in RED, BLUE:
        tracker.update([[0, 0, 9, 9, 0.01, 0], person(100)], embeddings=[[1, 1, 1], vector])
    assert tracker.tracks[0, -3:] == pytest.approx(np.array([0.9, 0.1, 0]) / 0.82**0.5)
    with pytest.raises(MotError, match="had 3 values, and now have 2"):
        tracker.update([person(100)], embeddings=[[1, 0]])
