"""The guard's logic, on drawn scenes and with detectors that know where the people are."""

import weakref
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from mot_cli.core.errors import MotError
from mot_cli.core.table import CHUNK_FRAMES, Basis
from mot_cli.media.frames import Frame
from mot_cli.runtime.guard import LOOK_EVERY, MAX_MESSAGES, Found, Guard

FPS = 10
ROOM = np.tile(np.linspace(60, 200, 160).astype(np.uint8)[:, None], (120, 1, 3))
NOBODY = np.empty((0, 6))
ORIGINAL, COMPRESSED, UNRELIABLE = Basis.ORIGINAL, Basis.COMPRESSED, Basis.UNRELIABLE


class Drawn(Frame):
    size = (160, 120)

    def __init__(self, number, scene):
        super().__init__(number, number / FPS)
        self.scene = scene

    def image(self):
        scene, image = self.scene, ROOM.copy()
        if self.number in scene.leaves:
            image[:30] = np.random.default_rng(self.number).integers(0, 256, (6, 160, 1)).repeat(5, 0)
        for x1, y1, x2, y2 in scene.people(self.number)[:, :4].astype(int):
            image[y1:y2, x1:x2] = 10
        return image // 2 + 120 if self.number in scene.glare else image


class Scene:
    """One person walks about during each visit. The compressed model misses them in the `blind` frames."""

    def __init__(self, length, visits=(), blind=(), glare=(), leaves=(), pace=2):
        self.length, self.visits, self.blind, self.glare, self.leaves = length, visits, blind, glare, leaves
        self.pace, self.originals = pace, 0

    def people(self, number):
        left = abs(self.pace * number % 280 - 140)
        return np.array([[left, 50, left + 20, 110, 0.9, 0]]) if any(number in each for each in self.visits) else NOBODY

    def compressed(self, frame):
        return NOBODY if frame.number in self.blind else self.people(frame.number)

    def original(self, frame):
        self.originals += 1
        return self.people(frame.number)

    def frames(self, first, last):
        return (Drawn(number, self) for number in range(first, last + 1))

    def run(self, file=True, ahead=0, first=1, **options):
        self.guard = Guard(self.compressed, self.original, FPS, 0.5, again=self.frames if file else None, **options)
        waiting, final = [], []
        for frame in self.frames(first, self.length):
            waiting.append(self.guard.detect(frame))
            if len(waiting) > ahead:
                final += self.guard.review(waiting.pop(0))
                assert file or len(final) == frame.number - ahead
        final += [each for found in waiting for each in self.guard.review(found)] + self.guard.finish()
        assert [found.frame.number for found in final] == list(range(first, self.length + 1))
        return final

    def missed(self, final):
        return [found.frame.number for found in final if len(found.boxes) != len(self.people(found.frame.number))]


def bases(final):
    return [basis for basis, _ in groupby(found.basis for found in final)]


def outline(final):
    return [(found.frame.number, found.basis, found.boxes.tolist()) for found in final]


def test_a_model_that_holds_is_rarely_checked_and_keeps_its_place(capsys):
    scene = Scene(2000, [range(100, 700), range(1200, 1500)])
    assert bases(scene.run()) == [COMPRESSED]
    assert scene.guard.status == "agrees"
    assert scene.originals < 30
    assert not capsys.readouterr().err


def test_an_empty_scene_is_not_judged():
    scene = Scene(300)
    assert bases(scene.run()) == [COMPRESSED]
    assert scene.guard.status == "not judged"


def test_one_short_visit_to_a_quiet_scene_is_judged_and_done_again():
    scene = Scene(500, [range(330, 350)], blind=range(501))
    assert not scene.missed(scene.run())
    assert scene.guard.status == "drifted"


def test_people_who_each_pass_within_a_second_are_judged_together():
    scene = Scene(900, [range(start, start + 9) for start in (300, 450, 600, 750)], blind=range(901))
    assert not scene.missed(scene.run())


def test_a_still_person_that_the_model_never_sees_is_found_from_the_first_frame():
    for length in (12, 300):
        scene = Scene(length, [range(301)], blind=range(301), pace=0)
        assert bases(scene.run()) == [ORIGINAL]


def test_a_change_of_light_is_looked_at_at_once_and_the_model_gets_its_place_back(capsys):
    scene = Scene(600, [range(601)], blind=range(220, 400), glare=range(220, 400), pace=0)
    final = scene.run(file=False)
    assert bases(final) == [COMPRESSED, ORIGINAL, COMPRESSED]
    assert scene.missed(final) == [220, 221]  # until the next sample
    said = capsys.readouterr().err
    assert said.count("takes over") == said.count("back in charge") == 1


@pytest.mark.parametrize(("takes_over", "basis"), [(True, ORIGINAL), (False, UNRELIABLE)])
def test_a_stream_does_not_wait_for_the_verdict(takes_over, basis, capsys):
    scene = Scene(60, [range(61)], blind=range(3))
    final = scene.run(file=False, takes_over=takes_over)
    assert bases(final) == [basis, COMPRESSED]
    assert scene.missed(final) == ([] if takes_over else [1, 2])
    assert scene.guard.status == "agrees"
    assert not capsys.readouterr().err


def test_an_empty_scene_does_not_win_the_model_its_place_back():
    scene = Scene(900, [range(50, 100), range(800, 850)], blind=range(901))
    assert scene.run(file=False)[799].basis == ORIGINAL


def test_leaves_cost_few_looks_and_hide_nobody():
    scene = Scene(1000, leaves=range(1001))
    scene.run()
    assert scene.originals < 20
    scene = Scene(700, [range(520, 545)], blind=range(701), leaves=range(701))
    assert not scene.missed(scene.run())


def test_single_disputes_change_nothing():
    scene = Scene(1500, [range(1501)], blind={number for number in range(1501) if number % 50 < 5})
    assert bases(scene.run()) == [COMPRESSED]


def test_a_scene_that_changes_all_day_says_little(capsys):
    bad = {number for number in range(6000) if number % 1000 < 200}
    Scene(6000, [range(6001)], blind=bad, glare=bad).run()
    assert capsys.readouterr().err.count("\n") == MAX_MESSAGES


@pytest.mark.parametrize("blind", [range(0), range(700, 1300), range(990, 1100), range(999, 1200), range(800, 956)])
@pytest.mark.parametrize("takes_over", [True, False])
def test_a_file_gives_the_same_boxes_however_far_workers_run_ahead_and_after_a_restart(blind, takes_over):
    scene = Scene(1400, [range(600, 1401)], blind=blind, glare=blind)
    whole = scene.run(takes_over=takes_over)
    assert outline(scene.run(ahead=7, keep_pixels=True, takes_over=takes_over)) == outline(whole)
    resumed = scene.run(first=CHUNK_FRAMES + 1, basis=whole[CHUNK_FRAMES - 1].basis, takes_over=takes_over)
    assert outline(resumed) == outline(whole[CHUNK_FRAMES:])


@pytest.mark.parametrize("keep_pixels", [True, False])
def test_held_frames_give_up_their_pictures_and_get_them_back(keep_pixels, monkeypatch):
    monkeypatch.setattr("mot_cli.runtime.guard.MAX_HELD_PIXELS", 10 * 160 * 120)
    scene, alive = Scene(LOOK_EVERY - 10, [range(LOOK_EVERY)]), weakref.WeakSet()
    guard = Guard(scene.compressed, scene.original, FPS, 0.5, again=scene.frames, keep_pixels=keep_pixels)
    for frame in scene.frames(1, scene.length):
        alive.add(frame)
        assert not guard.review(guard.detect(frame))
    assert len(alive) < 20
    for found, frame in zip(guard.finish(), scene.frames(1, scene.length), strict=True):
        assert found.frame.timestamp == frame.timestamp
        assert np.array_equal(found.frame.image(), frame.image())


def test_lost_frames_keep_their_place_and_a_chunk_ends_without_its_last_frame():
    scene = Scene(1001, [range(1002)])
    guard = Guard(scene.compressed, scene.original, FPS, 0.5, again=scene.frames)
    frames = [*scene.frames(995, 998), Drawn(1001, scene)]
    found = [Found(frame, NOBODY, Basis.LOST) if frame.number == 996 else guard.detect(frame) for frame in frames]
    final = [each for one in found for each in guard.review(one)]
    assert [each.basis for each in final] == [COMPRESSED, Basis.LOST, COMPRESSED, COMPRESSED]


def test_a_guard_that_only_judges_marks_the_doubtful_stretch():
    scene = Scene(400, [range(401)], blind=range(250, 401))
    final = scene.run(takes_over=False)
    assert bases(final) == [COMPRESSED, UNRELIABLE]
    assert scene.missed(final) == list(range(250, 401))
    assert final[249].basis == UNRELIABLE


@pytest.mark.parametrize(("seconds", "basis"), [(0.05, ORIGINAL), (0.5, UNRELIABLE)])
def test_on_a_camera_an_original_that_is_too_slow_only_judges(seconds, basis, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("mot_cli.runtime.guard.time", SimpleNamespace(perf_counter=lambda: clock.now))

    class Timed(Scene):
        def compressed(self, frame):
            clock.now += 1 / FPS
            return super().compressed(frame)

        def original(self, frame):
            clock.now += seconds if self.originals else 5  # the first call loads the engine
            return super().original(frame)

    scene = Timed(600, [range(601)], blind=range(200, 601))
    assert bases(scene.run(file=False, paced=True)) == [COMPRESSED, basis]
    assert basis == ORIGINAL or scene.originals * seconds < 0.3 * clock.now


def failing(model, numbers):
    def detect(frame):
        if frame.number in numbers:
            raise MotError("its output is not finite")
        return model(frame)

    return detect


def test_the_original_takes_over_from_a_model_that_fails(capsys):
    scene = Scene(400, [range(401)])
    scene.compressed = failing(scene.compressed, range(151, 200))
    final = scene.run(ahead=3)
    assert bases(final) == [COMPRESSED, ORIGINAL, COMPRESSED]
    assert not scene.missed(final)
    assert "not finite" in capsys.readouterr().err
    with pytest.raises(MotError, match="not finite"):
        scene.run(takes_over=False)


def test_an_original_that_cannot_run_leaves_the_frames_unreliable(capsys):
    scene = Scene(200, [range(201)])
    scene.original = failing(scene.original, range(201))
    assert bases(scene.run()) == [UNRELIABLE]
    assert "unreliable" in capsys.readouterr().err
    scene.compressed = failing(scene.compressed, [150])
    with pytest.raises(MotError, match="not finite"):
        scene.run()
