"""Time corrects the labels: what a track's other frames show is filled in, and what flickers loses its score."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, X1, X2, Y2, Boxes
from ...tracking.assignment import assign
from ...tracking.overlap import Floats, Indices, overlaps
from .fusion import SURE, merged

MARGIN = 0.25  # of a box's sides, added all round so that a fast walker still overlaps their last box
LEAST_OVERLAP = 0.3
LONGEST_GAP = 1.0  # seconds
STARTS_A_TRACK = 0.06
LONGEST_PERIOD = 0.4  # seconds between frames
FEWEST_TO_TELL, FOLLOWED_SHARE = 20, 0.7  # of the sure boxes
VELOCITY_GAIN = 0.35
SCORE_SECONDS, PLACE_SECONDS, SIZE_SECONDS = 0.6, 0.12, 0.4  # the deviations of the windows that smooth a track
OWN_SHARE = 0.2  # of a box's score; the rest is its track's


def is_continuous(runs: Sequence[Sequence[Boxes]], period: float) -> bool:
    """Whether people can be followed from frame to frame. In a time-lapse they cannot, whatever rate it states."""
    followed, count = 0, 0
    for now, then in (pair for run in runs for pair in pairwise(run)):
        sure = now[now[:, BOX_SCORE] >= SURE]
        pairs = overlaps(_widened(sure), _widened(then[then[:, BOX_SCORE] >= SURE / 2]), 1.5 * LEAST_OVERLAP)[0]
        followed, count = followed + len(set(pairs[:, 0])), count + len(sure)
    return period <= LONGEST_PERIOD and (count < FEWEST_TO_TELL or followed >= FOLLOWED_SHARE * count)


def corrected(frames: Sequence[Boxes], period: float) -> list[Boxes]:
    """The boxes of successive frames, `period` seconds apart. Forwards and backwards each have half the say."""
    forwards = _along_tracks(frames, period)
    backwards = _along_tracks(frames[::-1], period)[::-1]
    return [merged(both) for both in zip(forwards, backwards, strict=True)]


def follow(frames: Sequence[Boxes], period: float) -> list[tuple[Indices, Boxes]]:
    """Each track's frames and boxes. Weak boxes are followed too, but strong ones have the first choice."""
    boxes: Floats = np.empty((0, BOX_COLUMNS))
    velocity: Floats = np.empty((0, 2))
    names: Indices = np.empty(0, np.int64)
    seen, hits = names.copy(), names.copy()
    owners, count = [], 0
    for now, found in enumerate(frames):
        alive = now - seen <= np.minimum(hits + 1, max(1, LONGEST_GAP / period))
        boxes, velocity, names, seen, hits = boxes[alive], velocity[alive], names[alive], seen[alive], hits[alive]
        expected = boxes[:, :BOX_SCORE] + np.tile(velocity * (now - seen)[:, None], 2)
        pairs, ious = overlaps(_widened(expected), _widened(found), LEAST_OVERLAP)
        old, new = pairs.T
        gains = (ious - LEAST_OVERLAP) * np.sqrt(boxes[old, BOX_SCORE] * found[new, BOX_SCORE])
        chosen = assign(pairs, gains * (boxes[old, BOX_CLASS] == found[new, BOX_CLASS]), len(boxes), len(found))
        old, new = np.flatnonzero(chosen >= 0), chosen[chosen >= 0]
        surprise = (centres(found[new]) - centres(expected[old])) / (now - seen[old])[:, None]
        velocity[old] += np.maximum(VELOCITY_GAIN, 1 / (hits[old] + 0.5))[:, None] * surprise
        scores = 0.7 * boxes[old, BOX_SCORE] + 0.3 * found[new, BOX_SCORE]
        boxes[old], seen[old] = found[new], now
        boxes[old, BOX_SCORE] = scores
        hits[old] += 1
        owner = np.full(len(found), -1)
        owner[new] = names[old]
        born = np.flatnonzero((owner < 0) & (found[:, BOX_SCORE] >= STARTS_A_TRACK))
        owner[born] = count + np.arange(len(born))
        count += len(born)
        boxes, velocity = np.concatenate([boxes, found[born]]), np.concatenate([velocity, np.zeros((len(born), 2))])
        names, seen = np.append(names, owner[born]), np.append(seen, np.full(len(born), now))
        hits = np.append(hits, np.ones(len(born), np.int64))
        owners.append(owner)
    rows, when = np.concatenate(frames), np.repeat(np.arange(len(frames)), list(map(len, frames)))
    return [(when[track], rows[track]) for track in _groups(np.concatenate(owners), count)]


def _along_tracks(frames: Sequence[Boxes], period: float) -> list[Boxes]:
    rows, places = [np.empty((0, BOX_COLUMNS))], [np.empty(0, np.int64)]
    for when, boxes in follow(frames, period):
        span = np.arange(when[0], when[-1] + 1)
        seconds, scores = (when - span[:, None]) * period, boxes[:, BOX_SCORE]
        sizes = boxes[:, X2 : Y2 + 1] - boxes[:, X1:X2]
        centre = _smoothed(when, span, centres(boxes), scores, PLACE_SECONDS / period)
        size = _smoothed(when, span, sizes, scores, SIZE_SECONDS / period)
        everywhen = _bell((np.arange(len(frames)) - span[:, None]) * period / SCORE_SECONDS).sum(1)
        score = (1 - OWN_SHARE) * (_bell(seconds / SCORE_SECONDS) @ scores) / everywhen
        score[when - when[0]] += OWN_SHARE * scores
        kind = np.full(len(span), boxes[0, BOX_CLASS])
        rows.append(np.column_stack([centre - size / 2, centre + size / 2, score, kind]))
        places.append(span)
    joined = np.concatenate(rows)
    return [joined[frame] for frame in _groups(np.concatenate(places), len(frames))]


def _smoothed(when: Indices, span: Indices, values: Boxes, scores: Boxes, deviation: float) -> Floats:
    """With the gaps filled. Each window is cut to be as long on both sides, so that no end of a track lags."""
    filled = np.column_stack([np.interp(span, when, column) for column in values.T])
    apart, reach = np.abs(span - span[:, None]), np.minimum(span - span[0], span[-1] - span)
    weights = _bell(apart / deviation) * (apart <= reach[:, None]) * np.interp(span, when, scores)
    return np.asarray(weights @ filled / weights.sum(1, keepdims=True))


def _groups(keys: Indices, count: int) -> list[Indices]:
    """For each key from 0, where it stands."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(count)))[1:]


def _bell(deviations: Floats) -> Floats:
    return np.exp(-0.5 * deviations**2)


def centres(boxes: Boxes) -> Floats:
    return np.asarray((boxes[:, X1:X2] + boxes[:, X2 : Y2 + 1]) / 2, float)


def _widened(boxes: Boxes) -> Floats:
    margin = MARGIN * (boxes[:, X2 : Y2 + 1] - boxes[:, X1:X2])
    return np.asarray(boxes[:, :BOX_SCORE] + np.hstack([-margin, margin]), float)
