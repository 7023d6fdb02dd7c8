"""Each rule of the committee, on boxes and pictures whose truth is known."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mot_cli.compression.committee import background, choice, decision, in_time, movers, stature
from mot_cli.compression.committee.fusion import Vote, fuse, merged, trusted
from mot_cli.core.samples import Sample
from mot_cli.media.frames import Picture

SIZE = 320, 240
NONE = np.empty((0, 6))


@dataclass(eq=False)
class Seeing:
    """A member that sees objects from this height on."""

    least: float = 0

    def competence(self, boxes, size):
        return np.where(boxes[:, 3] - boxes[:, 1] >= self.least, 1.0, 0.02)


def person(x, y=60, score=0.6, height=60, kind=0):
    return [x, y, x + 0.4 * height, y + height, score, kind]


def boxes(*rows):
    return np.array(rows, float).reshape(-1, 6)


def wall(seed=0):
    noise = np.random.default_rng(seed).integers(120, 230, (30, 40, 3), np.uint8)
    return cv2.resize(noise, SIZE, interpolation=cv2.INTER_NEAREST)


def filmed(frames):
    samples = []
    for number, found in enumerate(frames, 1):
        image = wall()
        for x1, y1, x2, y2 in found[:, :4].astype(int):
            image[y1:y2, x1:x2] = 20
        samples.append(Sample(image, number=number))
    return samples


def test_votes_are_averaged_within_each_class_and_count_once():
    first = boxes(person(10, score=0.8), person(11, score=0.3), person(10, kind=1))
    fused = merged([first, boxes(person(13, score=0.4))])
    assert fused == pytest.approx(boxes(person(11), person(10, score=0.3, kind=1)), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_fusion_does_not_depend_on_the_order_of_the_votes(seed):
    random = np.random.default_rng(seed)
    sets = [boxes(*(person(*random.uniform(0, 90, 2), random.random()) for _ in range(30))) for _ in range(4)]
    assert merged(sets) == pytest.approx(merged(sets[::-1]), abs=1e-3)


def test_a_member_has_no_say_on_what_is_too_small_for_it():
    votes = [Vote(Seeing(), False, boxes(person(10, height=20), person(100))), Vote(Seeing(40), False, NONE)]
    assert fuse(votes, SIZE)[:, 4] == pytest.approx([0.59, 0.3], abs=0.01)


def test_a_blind_teacher_does_not_outvote_one_that_sees():
    good, blind = Seeing(), Seeing()
    votes = [[Vote(good, False, boxes(person(10, score=0.8))), Vote(blind, False, NONE)] for _ in range(20)]
    again = trusted(votes, [fuse(each, SIZE) for each in votes], 1)
    assert fuse(again[0], SIZE)[0, 4] > 0.7


def test_time_fills_a_gap_and_drops_a_flicker():
    frames = [boxes(person(10 + 6 * at)) for at in range(20)]
    frames[9] = frames[10] = NONE
    frames[5] = np.vstack([frames[5], person(250, score=0.6)])
    labels, _ = decision.decide(in_time.corrected(frames, 0.1))
    assert list(map(len, labels)) == [1] * 20
    assert [each[0, 0] for each in labels] == pytest.approx(10 + 6 * np.arange(20), abs=0.1)


def test_a_time_lapse_is_not_corrected_by_time():
    random = np.random.default_rng(0)
    walking = [boxes(person(3 * at), person(200 - 3 * at, 150)) for at in range(30)]
    lapse = [boxes(person(*random.uniform(0, 250, 2))) for _ in range(30)]
    assert in_time.is_continuous([walking], 0.1)
    assert not in_time.is_continuous([lapse], 0.1)
    assert not in_time.is_continuous([walking], 2)


def test_a_weak_box_is_learnt_in_a_crowd_and_doubtful_alone():
    crowd = [person(26 * column, 65 * row) for column in range(5) for row in range(3) if (column, row) != (2, 1)]
    weak = person(52, 65, 0.17)
    labels, ignored = decision.decide([boxes(*crowd, weak), boxes(weak)])
    assert [len(each) for each in (*labels, *ignored)] == [15, 0, 0, 1]


def test_legs_are_added_only_behind_a_nearer_person():
    def standing(x, y):
        return person(x, y, height=30 + 0.4 * y)

    frames = [boxes(standing(20 + at, 10 + 2 * at)) for at in range(50)]
    frames.append(boxes(standing(100, 80), [100, 50, 120, 78, 0.6, 0], [200, 50, 220, 78, 0.6, 0]))
    votes = [[Vote(Seeing(), False, each)] for each in frames]
    assert sorted(stature.with_legs(frames, votes, SIZE, 0)[-1][:, 3]) == pytest.approx([78, 100, 142], abs=0.5)


def test_what_never_moves_is_doubtful_if_lifelike_and_else_background():
    walkers = [boxes(person(5 + 8 * at, 10), person(280 - 8 * at, 90)) for at in range(30)]
    found = [np.vstack([each, person(40, 170, 0.7), person(200, 170, 0.27)]) for each in walkers]
    moving, doubtful = decision.without_still(found, filmed(found))
    assert all(np.array_equal(*pair) for pair in zip(moving, walkers, strict=True))
    assert all(each[:, 0].tolist() == [40] for each in doubtful)


def test_an_audience_that_keeps_still_keeps_its_labels():
    found = [boxes(person(40), person(100), person(160))] * 12
    assert [len(part[0]) for part in decision.without_still(found, filmed(found))] == [3, 0]


def test_the_empty_scene_lacks_even_someone_who_is_mostly_there():
    found = [boxes(person(100 if at < 16 else 200)) for at in range(20)]
    samples = filmed(found)
    assert background.is_fixed(samples, found)
    assert np.array_equal(background.usual_picture(samples, found), wall())
    panning = [Sample(np.roll(each.image, 3 * at, axis=1)) for at, each in enumerate(samples)]
    assert not background.is_fixed(panning, found)


@pytest.mark.parametrize(("close_look", "learnt"), [(0.6, True), (0.1, False)])
def test_an_unseen_mover_is_learnt_only_if_a_close_look_shows_a_person(monkeypatch, close_look, learnt):
    truth = [boxes(person(20 + 8 * at)) for at in range(15)]
    samples = filmed([np.vstack([each, person(250, 160)]) for each in truth])  # and something that was put down
    changes = background.Changes.against(wall(), samples, background.CHANGED_LEVEL)
    found = movers.find_movers(changes, [np.arange(15)], 0.1, 0)
    monkeypatch.setattr(movers, "_close_looks", lambda asked, *_: np.full(len(asked), close_look))
    labels, ignored = movers.with_movers(found, [NONE] * 15, [NONE] * 15, samples, [])
    kept, empty = (labels, ignored) if learnt else (ignored, labels)
    assert np.concatenate(kept)[:, :4] == pytest.approx(np.concatenate(truth)[:, :4], abs=1.5)
    assert not any(map(len, empty))


def test_a_long_recording_gets_bounded_work_where_people_are():
    def is_busy(number):
        return number // 20_000 % 10 == 3

    def some(numbers):
        looked.extend(numbers)
        return (Picture(number, None, np.zeros((6, 8, 3), np.uint8)) for number in numbers)

    looked = []
    day = SimpleNamespace(path=Path("day"), fps=25, size=SIZE, length=lambda span: 2_000_000, some=some)
    numbers, step = choice.runs_of_frames(day, (1, None), 960, 1000, lambda sample: float(is_busy(sample.number)), 1000)
    assert step == 5
    assert numbers == sorted(set(numbers))
    assert len(numbers) == choice.MAX_FRAMES
    assert len(looked) <= choice.SURVEYED + choice.MOST_SURVEYED
    assert 0.8 < np.mean(list(map(is_busy, numbers))) < 1
