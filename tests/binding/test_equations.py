"""Each of the paper's equations, against values that were worked out apart from the code."""

from itertools import count, permutations

import numpy as np
import pytest
from mot_plugins.trackers.binders import equations
from mot_plugins.trackers.binders.paper import occlusion_levels
from mot_plugins.trackers.binders.shared_ids import Identities
from pytest import approx

from mot_cli import create_binder

BODY, HEAD = 0, 1


def array(*values):
    return np.array(values, float)


def row(box, id_, kind, detection=0):
    return [*box, id_, 0.9, kind, detection]


def test_ioa_and_iou():
    # 10 x 5 of a 10 x 10 face lies in a 40 x 100 body.
    ioa, iou = equations.ioa_and_iou(array([10, -5, 20, 5]), array([0, 0, 40, 100]), np.array([[0, 0]]))
    assert (ioa[0], iou[0]) == approx((50 / 100, 50 / 4050))


def test_cosine_similarity():
    a, b, zero, broken = equations.unit(array([3, 4], [8, 6], [0, 0], [np.nan, 1]))
    assert (a @ b, a @ zero, a @ broken) == approx((48 / 50, 0, 0))


def test_eq_8_and_9_joint_metric():
    # Weights 0.8, 0.15 and 0.05: (0.8 * 1.1 + 0.15 * 0.9 + 0.05 * 0.3) * 0.5 = 0.515, over 1.6 + 0.2.
    assert equations.joint_metric(*array([1.1], [0.9], [0.3], [0.5], [0.5])) == approx([0.515 / 1.8])
    assert equations.joint_metric(*array([2], [1], [1], [0.7], [1])) == approx([1])
    assert equations.joint_metric(*array([1.1], [0], [0], [0.5], [1])) == approx([0.55])


@pytest.mark.parametrize(
    ("occlusion", "body", "part", "expected"),
    [(0, 0.9, 0.3, (1, 0, 0)), (1, 0.6, 0.2, (2 / 3, 1 / 4, 1 / 12)), (0.5, -0.4, 0.2, (0.8, 0, 0.2))],
)
def test_eq_10_weights(occlusion, body, part, expected):
    assert np.ravel(equations.weights(*array([occlusion], [body], [part]))) == approx(expected)


def test_eq_11_steadiness():
    found = equations.steadiness(array(40, 50, 20, 70), array(40, 40, 40, np.nan), array(10, 10, 10, 10))
    assert found == approx([1, 0.6065307, 0.1353353, 1])


def test_eq_12_raw_occlusion():
    # The first two have IoU 1 / 2: the logistic function of 15 * 0.2, and for the third of -4.5.
    bodies = array([0, 0, 30, 100], [10, 0, 40, 100], [200, 0, 230, 100])
    assert equations.raw_occlusion(bodies) == approx([0.9525741, 0.9525741, 0.0109869], abs=1e-7)


def test_eq_13_window():
    bodies = Identities(count(1)).present(array(row([0, 0, 1, 1], 7, BODY)), 0)
    levels = [occlusion_levels(bodies, array(raw))[0] for raw in (0.5, 1, 1, 0, 0, 0, 0)]
    assert levels == approx([0.5, 0.6, 0.7, 0.6, 0.5, 0.4, 0.2])


@pytest.mark.parametrize("seed", range(10))
def test_eq_14_and_15_assignment(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 25, (8, 2))
    boxes = np.hstack([corners, corners + random.uniform(8, 30, (8, 2))]).tolist()

    def metric(part, body):
        shared = np.prod([max(0, min(part[k + 2], body[k + 2]) - max(part[k], body[k])) for k in (0, 1)])
        areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (part, body)]
        return (shared / areas[0] + shared / (sum(areas) - shared)) / 2

    rows = create_binder("paper", thresholds=False).update([row(box, n, n // 4) for n, box in enumerate(boxes)])
    found = sum(metric(part, body) for part in rows[4:] for body in rows[:4] if part[4] == body[4])
    assert found == approx(max(sum(map(metric, boxes[4:], order)) for order in permutations(boxes[:4])))


def test_eq_16_both_thresholds_must_hold():
    def paired(rows, **options):
        ids = create_binder("paper", **options).update(rows)[:, 4]
        return ids[-1] == ids[0]

    # The metric is (0.5 + 50 / 4050) / 2 = 0.2562, and the threshold 0.8010 of its base.
    alone = [row([0, 0, 40, 100], 1, BODY), row([10, -5, 20, 5], 2, HEAD)]
    assert (paired(alone, base_threshold=0.319), paired(alone, base_threshold=0.321)) == (True, False)
    # Occlusions are 0.953, 0.953 and 0.011, whose mean is 0.639.
    crowd = [row([x, 0, x + 30, 100], x, BODY) for x in (0, 10, 200)] + [row([0, 0, 10, 10], 5, HEAD)]
    assert (paired(crowd, delta=1.5), paired(crowd, delta=1.48)) == (True, False)
    assert paired(crowd, delta=1.48, thresholds=False)


def test_eq_17_match_threshold():
    found = [equations.match_threshold(0.5, complexity) for complexity in (0.6, 0.8, 0.2)]
    assert found == approx([0.5, 0.5761594, 0.4035972])  # tanh 1 = 0.761594, tanh 2 = 0.964028


def test_eq_18_complexity():
    assert equations.complexity(array(1, 0, 2), array(0.2, 0.4, 0.6)) == approx((1.1 + 0.2 + 2.3) / 3)


def test_eq_19_and_20_density():
    # The radius is 0.5 * (100 + 20) / 2 = 30. The last body is 25 across and 25 down from the third: too far.
    bodies = np.array([[x, y, x + 20, y + 100] for x, y in ((0, 0), (30, 0), (50, 0), (75, 25))], float)
    assert equations.densities(bodies, literal=True) == approx(array(1, 2, 1, 0) / 2827.433)
    assert equations.densities(bodies) == approx(array(1, 2, 1, 0) / 0.7853982)
    assert equations.densities(bodies * 7) == approx(equations.densities(bodies))


def test_eq_21_occlusion_threshold():
    assert equations.occlusion_threshold(2, array(0.1, 0.3, 0.8)) == approx(0.8)
    assert equations.occlusion_threshold(0.9, array(0.011, 0.011), literal=True) == approx(0.0099)
    assert equations.occlusion_threshold(0.9, array(0.011, 0.011)) == 0.5


def test_either_member_corrects_the_others_id():
    body, head = [0, 0, 40, 100], [10, 0, 30, 20]
    frames = [[row(body, b, BODY), row(head, h, HEAD)] for b, h in ((1, 2), (3, 2), (3, 4))] + [[row(head, 4, HEAD)]]
    ids = {}
    for correction in (True, False):
        binder = create_binder("paper", correction=correction)
        ids[correction] = [binder.update(rows)[0, 4] for rows in frames]
    assert ids == {True: [1, 1, 1, 2], False: [1, 3, 3, 4]}


def test_correction_never_puts_an_id_on_two_bodies():
    binder, bodies = create_binder("paper"), [row([0, 0, 40, 100], 1, BODY), row([100, 0, 140, 100], 2, BODY)]
    binder.update([*bodies, row([10, 0, 30, 20], 3, HEAD)])
    assert binder.update([*bodies, row([110, 0, 130, 20], 3, HEAD)])[:, 4].tolist() == [1, 2, 2]


@pytest.mark.parametrize(("features", "chosen"), [(True, 1), (False, 0)])
def test_the_pools_settle_a_close_call(features, chosen):
    binder = create_binder("paper", features=features, distance=False, thresholds=False)
    body, head, looks = [0, 0, 40, 100], row([10, 0, 30, 20], 9, HEAD, 1), np.eye(3)
    binder.update([row(body, 1, BODY), head], embeddings=looks)
    for _ in range(5):  # a new track of that body, and a rival that overlaps the head better
        rows = binder.update([row([0, 0, 38, 100], 3, BODY, 2), row(body, 2, BODY), head], embeddings=looks)
        assert rows[2, 4] == rows[chosen, 4]


@pytest.mark.parametrize(("distance", "chosen"), [(True, 1), (False, 0)])
def test_the_usual_distance_settles_a_close_call(distance, chosen):
    binder = create_binder("paper", distance=distance)
    pair = [row([0, 0, 40, 100], 1, BODY), row([10, 0, 30, 20], 9, HEAD)]
    binder.update(pair)
    rows = binder.update([row([0, -30, 40, 50], 2, BODY), *pair])
    assert rows[2, 4] == rows[chosen, 4]
