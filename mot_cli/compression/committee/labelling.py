"""From a source and its teachers to labels."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...contracts import registry
from ...core.arrays import BOX_SCORE, Boxes, Image
from ...core.classes import BODIES, plain_name
from ...core.model import Model
from ...core.samples import Sample
from ...core.spans import Span
from ...media.sources import Source, open_source
from ...training.data import Data
from ...training.footage import LABELLED_SIDE, MAX_HELD_OUT, MIN_FRAMES, check_enough, is_one_scene, split
from . import choice, in_time, stature
from .background import CHANGED_LEVEL, Changes, is_fixed, usual_picture
from .decision import decide, without_still
from .fusion import LIKELY, SURE, Vote, fuse, fuse_all, trusted
from .members import Looking, Member, members_of
from .movers import find_movers, with_movers
from .stored import ModelLabels
from .voting import Voting, doubt, essential, looks_for

# For one source, in multiply-accumulates, of which a recent core does about 1e11 a second.
OPERATIONS = 5e12  # for the user's model and the starter
EXTRA_OPERATIONS = 2.5e12  # for all other teachers
SURVEY_OPERATIONS = 6e11


FEWEST_FRAMES = 64  # however slow the teachers are
COUNTED = 0.25  # weaker labels do not show that there is enough to judge by


def label(data: Data, name: str, classes: Sequence[str], own: Sequence[Model], extra: Sequence[Model]) -> ModelLabels:
    """`own` are the user's model and the starter, and `extra` the other teachers. Each knows some of the classes."""
    source, teachers = open_source(data.location), [*own, *extra]
    side = max(LABELLED_SIDE, min(2 * LABELLED_SIDE, max(own[0].preprocess.width, own[0].preprocess.height)))
    if registry.load("detector", own[0].detector).own_size:
        side = max(side, *source.size)
    first, last = data.span
    if max(first, last or 0) > source.count:
        deque(source.frames(data.span), 0)  # it says so, if the range is really past the end
    opening = list(choice.read(source, range(first, first + min(MIN_FRAMES, source.length(data.span))), side))
    check_enough(opening, name)
    one_scene = bool(data.location.video or data.location.sequence) or is_one_scene(opening)
    sizes = [opening[0].size] if one_scene else [(side, side)]
    members = [members_of(number, teacher, classes, sizes) for number, teacher in enumerate(teachers)]
    allowances = [OPERATIONS / len(own) for _ in own] + [EXTRA_OPERATIONS / len(extra) for _ in extra]
    firsts = [each[0] for each in members]
    # With slow teachers there are fewer frames, so that the user's model still sees half of them.
    looks = [looks_for(each, allowances[each.teacher]) for each in (firsts[0], *essential(firsts))]
    most, quick = max(FEWEST_FRAMES, min(2 * looks[0], *looks[1:])), _quickest(firsts)
    if one_scene:
        numbers, step = _runs_of_frames(source, data.span, side, most, quick)
    else:
        numbers, step = choice.unrelated_images(source, data.span, side, most), 1
    samples = list(choice.read(source, numbers, side))
    check_enough(samples, name)

    votes = Voting(samples, members, allowances, name).run()
    votes = trusted(votes, fuse_all(votes, samples), len(classes))
    seen = fuse_all(votes, samples)
    if one_scene:
        labels, ignored, background = _in_a_scene(seen, votes, samples, step, source.fps, classes, quick)
    else:
        (labels, ignored), background = decide(seen), None

    samples = [replace(sample, labels=boxes) for sample, boxes in zip(samples, labels, strict=True)]
    numbers = [sample.number for sample in samples]
    learn, held_out = split(samples, one_scene, source.fps, partial(_objects, step), name, classes)
    parts = [sample.number for sample in learn], [sample.number for sample in held_out]
    learnt, doubtful, faint = (dict(zip(numbers, part, strict=True)) for part in (labels, ignored, seen))
    return ModelLabels(tuple(classes), side, learnt, doubtful, faint, *parts, one_scene, background)


def _in_a_scene(
    found: list[Boxes],
    votes: list[list[Vote]],
    samples: list[Sample],
    step: int,
    fps: float,
    classes: Sequence[str],
    quick: list[Member],
) -> tuple[list[Boxes], list[Boxes], Image | None]:
    """The labels, the ignored boxes and the empty scene, with what the place, time and the background add."""
    size, period = samples[0].size, step / fps
    runs = np.split(np.arange(len(samples)), 1 + np.flatnonzero(np.diff([each.number for each in samples]) != step))
    body = next((kind for kind, name in enumerate(classes) if plain_name(name) in BODIES), -1)
    if upright := stature.are_upright(found, body) and all(sample.size == size for sample in samples):
        found = stature.with_legs(found, votes, size, body)
    if continuous := in_time.is_continuous([[found[at] for at in run] for run in runs], period):
        found = [boxes for run in runs for boxes in in_time.corrected([found[at] for at in run], period)]
    if upright:
        found = [stature.with_shoulders(boxes, size, body) for boxes in found]
    if not is_fixed(samples, [boxes[boxes[:, BOX_SCORE] >= LIKELY] for boxes in found]):
        return *decide(found), None

    found, still = without_still(found, samples)
    labels, ignored = decide(found)
    background = usual_picture(samples, [np.concatenate(both) for both in zip(labels, still, strict=True)])
    if body >= 0 and continuous:
        changes = Changes.against(background, samples, CHANGED_LEVEL)
        labels, ignored = with_movers(find_movers(changes, runs, period, body), labels, ignored, samples, quick)
    return labels, [np.concatenate(both) for both in zip(ignored, still, strict=True)], background


def _quickest(members: Sequence[Member]) -> list[Member]:
    """Those that can be asked about many frames: the quickest, and any other that fits in beside it."""
    ordered = sorted(members, key=lambda member: member.operations)
    totals = np.cumsum([member.operations for member in ordered])
    return ordered[: max(1, int(np.sum(totals * choice.SURVEYED <= SURVEY_OPERATIONS)))]


def _runs_of_frames(source: Source, span: Span, side: int, most: int, quick: Sequence[Member]) -> tuple[list[int], int]:
    def worth(sample: Sample) -> float:
        """It grows with the objects, and with the doubt about them."""
        boxes = fuse([Vote(each.member, False, each(sample, False)) for each in looking], sample.size)
        sure = np.count_nonzero(boxes[:, BOX_SCORE] >= SURE)
        return float(sure and np.sqrt(sure) + 2 * np.sqrt(doubt(boxes)))

    looking = list(map(Looking, quick))
    looks = int(1.5 * SURVEY_OPERATIONS / sum(member.operations for member in quick))
    return choice.runs_of_frames(source, span, side, most, worth, looks)


def _objects(step: int, samples: Sequence[Sample]) -> int:
    """The frames between the labelled ones count too, or a short clip of one person would be refused."""
    count = sum(np.count_nonzero(each.labels[:, BOX_SCORE] >= COUNTED) for each in samples if each.labels is not None)
    return int(count * min(step, MAX_HELD_OUT / len(samples)))
