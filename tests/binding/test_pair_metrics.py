import numpy as np
import pytest
from pytest import approx

from mot_cli import MotError
from mot_cli.formats.truth import RULES, Truth
from mot_cli.metrics.pairs import count_pairs, read_links
from mot_cli.metrics.sums import PairCounts


def rows(*boxes):
    """Each is (id, left, width) in frame 1; all are 10 high, so an IoU is one of lengths."""
    return np.array([[x, 0, x + width, 10, id_, 1, 0, 0, 1] for id_, x, width in boxes], float).reshape(-1, 9)


def truth(*boxes, unscored=()):
    scored = np.array([id_ not in unscored for id_, _, _ in boxes])
    return Truth(rows(*boxes), scored, ~scored, np.zeros_like(scored), RULES["MOT17"])


BODIES, HEADS = truth((1, 0, 100), (2, 200, 100)), truth((1, 0, 20), (2, 200, 20))


def test_eq_22_both_boxes_must_reach_the_threshold():
    # One pair has IoUs 0.7 and 1, the other 1 and 0.35.
    counts = count_pairs(rows((5, 0, 70), (6, 200, 100)), rows((5, 0, 20), (6, 200, 7)), BODIES, HEADS)
    assert (counts.truth, counts.found, counts.matches.tolist()) == (2, 2, [2, 2, 2, 1, 1, 1, 1, 0, 0])


def test_crossed_pairs_are_wrong_and_a_true_pair_matches_once():
    assert not count_pairs(BODIES.rows, rows((2, 0, 20), (1, 200, 20)), BODIES, HEADS).matches.any()
    twice = count_pairs(rows((1, 0, 100), (2, 0, 100)), rows((1, 0, 20), (2, 0, 20)), BODIES, HEADS)
    assert (twice.found, set(twice.matches)) == (2, {1})


def test_eq_23_area():
    # By trapezoids, the matches sum to 0.1 * (2 / 2 + 2 + 2 + 1 + 1 + 1 + 1) = 0.9.
    metrics = PairCounts(4, 2, np.array([2, 2, 2, 1, 1, 1, 1, 0, 0])).metrics()
    assert [metrics[f"{name}_AUC"] for name in ("precision", "recall", "F1")] == approx([0.45, 0.225, 0.3])
    assert count_pairs(BODIES.rows, HEADS.rows, BODIES, HEADS).metrics()["F1_AUC"] == approx(0.8)
    assert count_pairs(rows(), rows(), BODIES, HEADS).metrics()["F1"] == [0] * 9


def test_unknown_and_unscored_pairs_count_neither_way():
    heads, links = truth((7, 0, 20), (8, 200, 20)), np.array([[1.0, 7.0]])
    for counts in (
        count_pairs(BODIES.rows, HEADS.rows, BODIES, heads, links),
        count_pairs(BODIES.rows, HEADS.rows, BODIES, truth((1, 0, 20), (2, 200, 20), unscored=[2])),
    ):
        assert (counts.truth, counts.found, set(counts.matches)) == (1, 1, {1})
    assert count_pairs(BODIES.rows, rows((2, 0, 20)), BODIES, heads, links).found == 1  # a known head on another body


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"1,2\n", "line 1: expected a header"),
        (b"head_id,body_id\n1,x\n", "line 2: expected a whole number"),
        (b"head_id,body_id\n1\n", "line 2: expected a whole number"),
        (b"head_id,body_id\n1,2\n1,3\n", "line 3: part 1 belongs to body 2"),
        (b"\xff\xfe", "not UTF-8"),
    ],
)
def test_a_bad_file_of_links_is_named(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_bytes(text)
    with pytest.raises(MotError, match=message):
        read_links(tmp_path / "pairs.csv")
