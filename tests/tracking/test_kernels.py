import runpy

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from mot_cli.api import MotError
from mot_cli.api.tracking import (
    AXIS_COLUMNS,
    RATE,
    VARIANCE,
    assign,
    correct_axis,
    overlaps,
    predict_axis,
    start_axis,
    touching,
)
from mot_cli.core.arrays import DETECTION
from mot_cli.tracking.tracks import usable


def random_boxes(rng, count, field):
    corners = rng.uniform(-field, field, (count, 2))
    return np.hstack([corners, corners + 2 + rng.lognormal(3, 1, (count, 2))]).round()


def dense_iou(a, b):
    shared = (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)


@pytest.mark.parametrize(
    "counts", [(0, 5), (5, 0), (0, 300), (1, 1), (9, 33), (40, 64), (30, 65), (90, 256), (500, 700)]
)
@pytest.mark.parametrize("field", [10, 300, 5000])
def test_gating_finds_exactly_the_overlapping_pairs(counts, field):
    rng = np.random.default_rng(field)
    a, b = (random_boxes(rng, count, field) for count in counts)
    if min(counts) > 5:
        a[0] = b[0] = -1e9, -1e9, 1e9, 1e9
        a[1] = b[1] = 1e8, 1e8, 1e8 + 5, 1e8 + 5
        a[2, 0] = b[2, 3] = np.nan
    expected = np.nan_to_num(dense_iou(a, b))
    assert sorted(touching(a, b).tolist()) == np.argwhere(expected > 0).tolist()
    pairs, ious = overlaps(a, b, 0.2)
    assert sorted(pairs.tolist()) == np.argwhere(expected >= 0.2).tolist()
    assert ious == pytest.approx(expected[tuple(pairs.T)])


def test_a_pile_of_boxes_is_refused_before_it_fills_the_memory():
    pile = np.tile([0.0, 0, 10, 10], (20_000, 1))
    with pytest.raises(MotError, match="pairs of boxes overlap"):
        touching(pile, pile)


def test_assignment_is_optimal():
    rng = np.random.default_rng(0)
    for trial in range(600):
        shape = rng.integers(1, 25, 2)
        gains = rng.integers(-1, 4, shape).astype(float) if trial % 2 else rng.uniform(-0.2, 1, shape)
        gains *= rng.random(shape) < rng.random()
        pairs = np.ascontiguousarray(rng.permutation(np.argwhere(gains)))
        chosen = assign(pairs, gains[tuple(pairs.T)], *shape)
        rows = np.flatnonzero(chosen >= 0)
        assert len(set(chosen[rows])) == len(rows)
        assert (gains[rows, chosen[rows]] > 0).all()
        best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
        assert gains[rows, chosen[rows]].sum() == pytest.approx(best)


def test_one_giant_component_is_solved_without_a_dense_matrix():
    count = 10_000
    pairs = np.array([(row, (row + step) % count) for row in range(count) for step in range(3)])
    gains = np.random.default_rng(0).random(len(pairs)) + 0.01
    matrix = csr_matrix((gains, pairs.T))
    chosen = assign(pairs, gains, count, count)
    rows = np.flatnonzero(chosen >= 0)
    # For SciPy, each row gets a spare column, which stands for no match.
    spare = np.column_stack([np.arange(count), count + np.arange(count)])
    full = csr_matrix((np.r_[gains + 1, np.ones(count)], np.vstack([pairs, spare]).T))
    best = full[min_weight_full_bipartite_matching(full, maximize=True)].sum() - count
    assert matrix[rows, chosen[rows]].sum() == pytest.approx(best)


def test_a_pair_out_of_range_is_refused():
    with pytest.raises(IndexError):
        assign(np.array([[0, 3]]), np.ones(1), 1, 3)


def test_the_closed_form_filter_equals_the_matrix_one():
    rng = np.random.default_rng(0)
    track = np.zeros(AXIS_COLUMNS)
    start_axis(track, 0, 5.0, 2.0, 3.0)
    x, p = np.array([5.0, 0]), np.diag([2.0, 3])
    for time, noise, rate_noise, value, value_noise in rng.uniform(0.1, 3, (50, 5)):
        predict_axis(track, 0, time, noise, rate_noise)
        correct_axis(track, 0, value, value_noise)
        f = np.array([[1, time], [0, 1]])
        x, p = f @ x, f @ p @ f.T + time * np.diag([noise, rate_noise])
        gain = p[:, 0] / (p[0, 0] + value_noise)
        x, p = x + gain * (value - x[0]), p - np.outer(gain, p[0])
        assert track[[0, RATE]] == pytest.approx(x)
        assert track[VARIANCE:] == pytest.approx([p[0, 0], p[0, 1], p[1, 1]])


def test_a_kernel_sees_nan_even_if_a_fastmath_kernel_compiled_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))  # so that it is compiled, and not loaded
    (tmp_path / "pair.py").write_text(
        "from mot_cli.core.compiled import kernel\n"
        "@kernel\ndef is_number(x):\n    return x == x\n"
        "@kernel(fastmath=True)\ndef hasty(x):\n    return is_number(x)\n"
    )
    kernels = runpy.run_path(str(tmp_path / "pair.py"))
    assert kernels["hasty"](1.0)
    assert not kernels["is_number"](np.nan)


@pytest.mark.parametrize("count", [0, 1, 2, 40, 3000])
@pytest.mark.parametrize("edges", [1, 5, 10**6])
def test_usable_boxes_come_sorted_however_many_share_an_edge(count, edges):
    rng = np.random.default_rng(count)
    corners = rng.integers(0, [edges, 50], (count, 2))
    boxes = np.column_stack([corners, corners + rng.integers(1, 4, (count, 2)), rng.random(count)])
    boxes[::7, 0] = np.nan
    order = usable(boxes, 0.0)[:, DETECTION].astype(int)
    assert boxes[order].tolist() == sorted(boxes[np.isfinite(boxes[:, 0])].tolist())
