"""The default tracker on people who sit, hide, are cut short or leave, and on furniture."""

import numpy as np
import pytest
from people import Scene, cut

SCENES = 32


def failures(holds, scenes=None):
    return [seed for seed in range(scenes or SCENES) if not holds(Scene.drawn(seed))]


def one_person(ids, share=0.85):
    """Whether one id holds a share of the boxes, from the one that confirmed it."""
    return len(set(ids) - {0}) == 1 and np.mean(np.trim_zeros(ids, "f") > 0) >= share


@pytest.mark.parametrize("hidden", [0, 3, 8])
def test_someone_who_sits_down_with_a_lower_score_stays_tracked(hidden):
    def holds(scene):
        heading, seated, start = scene.heading(), scene.random.uniform(0.4, 0.7), scene.random.uniform(5.5, 8)

        def person(time):
            sat = np.clip(time - 3, 0, 1)
            place = heading * min(time, 3) + [0, 0.15 * sat * scene.height]
            box = scene.box(place, scene.score + sat * (seated - scene.score), 1 - 0.3 * sat)
            return None if start < time < start + hidden else box

        return one_person(scene.run(12 + hidden, person)[1])

    assert not failures(holds)


@pytest.mark.parametrize("hidden", [1, 3, 8])
def test_someone_in_a_row_of_seated_people_keeps_the_id_through_being_hidden(hidden):
    def holds(scene):
        spacing, seated = scene.width * scene.random.uniform(0.6, 1.3), scene.random.uniform(0.5, 0.9)
        row = [(seat * spacing, 0) for seat in range(-4, 5) if seat]

        def person(time):
            return None if 4 < time < 4 + hidden else scene.box(np.zeros(2), 0.9 if time < 1 else seated)

        return one_person(scene.run(7 + hidden, person, row)[1])

    assert not failures(holds)


def test_someone_who_walks_up_behind_a_counter_and_away_again_is_the_same_person():
    def holds(scene):
        hidden = scene.random.uniform(0.3, 0.6) * scene.height

        def person(time):
            down = min(0, scene.speed / 2 * (time - 4), scene.speed / 2 * (8 - time))
            return cut(scene.box(np.array([0, down])), 1, end=scene.height / 2 - hidden)

        return one_person(scene.run(11, person)[1])

    assert not failures(holds)


@pytest.mark.parametrize("walks", [False, True])
def test_someone_with_a_modest_score_is_tracked_after_others_have_scored_higher(walks):
    def holds(scene):
        scene.others, score, heading = 2, scene.random.uniform(0.47 if walks else 0.57, 0.7), scene.heading() * walks
        times, ids = scene.run(14, lambda time: scene.box(heading * time, score) if time > 3 else None)
        return one_person(ids[times > 3 + max(5, 14 / scene.fps)], 0.95)

    assert not failures(holds)


@pytest.mark.parametrize(
    ("scores", "present"), [((0.3, 0.45), 1), ((0.45, 0.55), 1), ((0.45, 0.65), 0.4), ((0.1, 0.6), 1)]
)
def test_a_weak_or_flickering_box_that_never_moved_is_nobody(scores, present):
    def holds(scene):
        def furniture(time):
            seen = time > 3 and scene.random.random() < present
            return scene.box(np.zeros(2), scene.random.uniform(*scores)) if seen else None

        scene.others = 2
        return not scene.run(40, furniture)[1].any()

    assert not failures(holds, SCENES // 3)


def test_a_sign_whose_score_creeps_up_with_the_light_stays_nobody():
    def holds(scene):
        scene.others = 2
        _, ids = scene.run(40, lambda time: scene.box(np.zeros(2), 0.5 if time < 15 else 0.56) if time > 3 else None)
        return not ids.any()

    assert not failures(holds, SCENES // 3)


def test_a_steady_walker_keeps_the_id_through_three_seconds_unseen():
    def holds(scene):
        heading, start = scene.heading(), scene.random.uniform(2, 4)
        return one_person(scene.run(9, lambda time: None if 0 < time - start < 3 else scene.box(heading * time))[1])

    assert not failures(holds)


def test_a_walker_keeps_the_id_behind_a_pillar_that_cuts_the_box_on_both_sides():
    def holds(scene):
        heading = scene.speed * np.array([scene.random.choice([-1, 1]), scene.random.uniform(-0.2, 0.2)])
        half, least = 1.5 * scene.speed, scene.random.uniform(0.3, 0.5)

        def person(time):
            box = scene.box(heading * (time - 5))
            return cut(box, 0, end=-half, least=least) if box[0] + box[2] < 0 else cut(box, 0, half, least=least)

        return one_person(scene.run(10, person)[1])

    assert not failures(holds)


@pytest.mark.parametrize("edge", [3, 0, 2], ids=["legs", "left", "right"])
@pytest.mark.parametrize("span", [(3, 5), (0, 3)], ids=["for a while", "at first"])
def test_a_box_that_is_cut_short_is_the_same_person(edge, span):
    def holds(scene):
        heading, share = scene.heading() * scene.random.choice([0, 1, 1]), scene.random.uniform(0.15, 0.6)

        scene.score = max(scene.score, 0.75)

        def person(time):
            hidden = share * (span[0] <= time < span[1])
            box = scene.box(heading * time, scene.score * (1 - hidden / 2))
            box[edge] += hidden * (box[edge ^ 2] - box[edge])
            return box

        return one_person(scene.run(10, person)[1], 0.8)

    assert not failures(holds)


def at_edge(scene, least):
    """Gives the box of someone whose centre is a distance beyond one of the picture's four edges."""
    axis, way = scene.random.integers(2), scene.random.choice([-1, 1])
    scene.others *= way > 0 or axis == 0  # they walk above the top edge
    edge = way * 10 * scene.width

    def box(beyond):
        whole = scene.box(np.roll([edge + way * beyond, 0], axis))
        return cut(whole, axis, *((-np.inf, edge) if way > 0 else (edge, np.inf)), least)

    return box, (scene.width, scene.height)[axis]


@pytest.mark.parametrize("least", [0.3, 0.6, 0.99])
def test_a_newcomer_at_the_edge_does_not_inherit_the_id_of_someone_who_left(least):
    def holds(scene):
        box, size = at_edge(scene, least)
        gap, last = scene.random.uniform(max(0.5, 2 / scene.fps), 2), (0.5 - least) * size

        def person(time):
            return None if 0 < time - 4 < gap else box(last - scene.speed * max(4 - time, time - 4 - gap))

        times, ids = scene.run(9, person)
        return one_person(ids[times <= 4], 0.6) and one_person(ids[times > 4], 0.6) and len(set(ids) - {0}) == 2

    assert not failures(holds)


@pytest.mark.parametrize("stays", [False, True])
def test_someone_who_is_missed_for_a_moment_at_the_edge_keeps_the_id(stays):
    def holds(scene):
        box, size = at_edge(scene, 0.3)
        start = 6 if stays else 4 - 0.3 * size / scene.speed

        def person(time):
            missed = 0 < time - start < (2 if stays else 0.3)
            return None if missed else box(scene.speed * (min(time - 4, 0) if stays else time - 4))

        return one_person(scene.run(10, person)[1], 0.7)

    assert not failures(holds)
