"""Which detection is which track: candidates, the motion that all share, and the log odds of each pair."""

import math

from mot_cli.api.arrays import CLASS, ID, X1, X2, Y1, Y2, TrackRows
from mot_cli.api.tracking import AXIS_H, AXIS_W, HITS, STREAK, UNSEEN, Floats, Pairs, iou

from .course import came_in
from .motion import level_of, unit_of
from .state import (
    ACROSS,
    AXES,
    BLUR,
    DOWN,
    EXPECTED,
    FAR,
    GRADE,
    JITTER,
    QUALITY,
    SHAKE,
    SPREAD,
    TALL,
    WIDE,
    StrideOptions,
    helper,
    in_place,
    pair_at,
)

GATE_SIZES, FIRST_GATE_SIZES, GATE_DEVIATIONS, MAX_GATE_SIZES = 0.8, 1.5, 2.0, 10.0
MAX_HEIGHT_RATIO = 2.0

TAILS = 7.0, 7.0, 14.0, 7.0  # by axis: the squared surprise at which the cost turns from quadratic to logarithmic
USUAL_VARIANCE = 0.05**2  # a prediction this sharp is neither rewarded nor punished
QUALITY_CHANGE_ODDS = 2.0
NEWCOMER_SHARE = 0.2  # of its gain: an unconfirmed track mostly gets what confirmed ones leave
RETURN_ODDS, WEAK_RETURN_ODDS = 1.5, 4.0  # a lost track may come back further off, but only on a good box
LEAP_ODDS = 2.0  # the most that a leap can gain

MIN_RESIDUALS, RESIDUAL_GATE, RESIDUAL_SLACK = 3, 16.0, 0.25**2
FIRST_SHAKE, MIN_SHAKE, SHAKE_SECONDS, VARIANCE_KEPT = 0.1**2, 0.02**2, 0.5, 0.9
ROBUST_ROUNDS, ROBUST_TAIL = 2, 4.0
_ERROR, _VARIANCE = 0, 2  # a residual's columns, each across and down
_DISTANCE, _NEAREST = 0, 1  # what they hold while a track's detection is sought


@in_place
def reach_and_feet(tracks: Floats, sightings: Floats, reach: Floats, feet: Floats, max_unseen: float) -> None:
    """Write as boxes the area where each track's filter seeks its feet, and the point where each detection stands."""
    for t in range(len(tracks)):
        sizes = FIRST_GATE_SIZES if tracks[t, HITS] == 1 else GATE_SIZES
        for axis in (ACROSS, DOWN):
            unit = unit_of(tracks, t, axis)
            radius = min(sizes * unit + GATE_DEVIATIONS * math.sqrt(tracks[t, SPREAD + axis]), MAX_GATE_SIZES * unit)
            reach[t, X1 + axis] = tracks[t, EXPECTED + axis] - radius
            reach[t, X2 + axis] = tracks[t, EXPECTED + axis] + radius
        if tracks[t, UNSEEN] > max_unseen:
            reach[t, X1] = reach[t, X2] = reach[t, Y1] = reach[t, Y2] = -FAR
    for d in range(len(sightings)):
        feet[d, X1] = feet[d, X2] = sightings[d, ACROSS]
        feet[d, Y1] = feet[d, Y2] = sightings[d, DOWN]


@in_place
def keep_alike(tracks: Floats, detections: TrackRows, sightings: Floats, pairs: Pairs) -> int:
    """Move to the front the pairs that are of one class and of like height, and count them."""
    kept = 0
    for pair in range(len(pairs)):
        t, d = pair_at(pairs, pair)
        pairs[kept, 0], pairs[kept, 1] = t, d
        seen, expected = sightings[d, TALL], tracks[t, AXIS_H]
        similar = max(seen, expected) < MAX_HEIGHT_RATIO * min(seen, expected)
        kept += similar & (tracks[t, CLASS] == detections[d, CLASS])
    return kept


@in_place
def follow_crowd(
    tracks: Floats, sightings: Floats, pairs: Pairs, residuals: Floats, scene: Floats, elapsed: float
) -> None:
    """Shift all tracks by the error that their predictions share, which is mostly the camera's motion.

    The shift is a robust mean, drawn towards zero as far as the camera has lately been still. `residuals` is room for
    four values a track.
    """
    height = 0.0
    for t in range(len(tracks)):
        height += tracks[t, AXIS_H]
    to_pixels = (height / max(len(tracks), 1) * elapsed) ** 2
    shake_across, shake_down = scene[SHAKE + ACROSS] * to_pixels, scene[SHAKE + DOWN] * to_pixels
    count = _find_residuals(tracks, sightings, pairs, residuals, shake_across, shake_down)
    if count < MIN_RESIDUALS:
        return
    for axis in range(WIDE):
        shift = weight = 0.0
        for round_ in range(1 + ROBUST_ROUNDS):
            tail = (round_ > 0) / ROBUST_TAIL  # the first round is a plain mean
            total, weight = 0.0, (round_ > 0) / (scene[SHAKE + axis] * to_pixels + tail * shift * shift)
            for r in range(count):
                error = residuals[r, _ERROR + axis]
                trust = 1 / (residuals[r, _VARIANCE + axis] + tail * (error - shift) ** 2)
                total, weight = total + trust * error, weight + trust
            shift = total / weight
        shake = (shift * shift + VARIANCE_KEPT / weight) / to_pixels + MIN_SHAKE
        scene[SHAKE + axis] += (1 - math.exp(-elapsed / SHAKE_SECONDS)) * (shake - scene[SHAKE + axis])
        for t in range(len(tracks)):
            tracks[t, level_of(axis)] += shift
            tracks[t, EXPECTED + axis] += shift


@in_place
def _find_residuals(
    tracks: Floats, sightings: Floats, pairs: Pairs, residuals: Floats, shake_across: float, shake_down: float
) -> int:
    """For each confirmed track that the last frame saw, write the error to its likeliest detection and its variance."""
    for t in range(len(tracks)):
        residuals[t, _DISTANCE], residuals[t, _NEAREST] = RESIDUAL_GATE, -1
    for pair in range(len(pairs)):
        t, d = pair_at(pairs, pair)
        if (tracks[t, ID] == 0) | (tracks[t, STREAK] == 0):
            continue
        slack, distance = RESIDUAL_SLACK * tracks[t, AXIS_W] ** 2, 0.0
        rooms = slack + ROBUST_TAIL * shake_across, slack + ROBUST_TAIL * shake_down, 0.0, 0.0
        for axis in range(AXES):
            error, variance = _innovation(tracks, t, sightings, d, axis)
            distance += error * error / (variance + rooms[axis])
        least, nearest = residuals[t, _DISTANCE], int(residuals[t, _NEAREST])
        residuals[t, _NEAREST] = nearest + (distance < least) * (d - nearest)  # a branch is often mispredicted
        residuals[t, _DISTANCE] = min(least, distance)
    count = 0
    for t in range(len(tracks)):
        d = int(residuals[t, _NEAREST])
        if d >= 0:
            for axis in range(WIDE):
                error, variance = _innovation(tracks, t, sightings, d, axis)
                residuals[count, _ERROR + axis], residuals[count, _VARIANCE + axis] = error, variance
            count += 1
    return count


@in_place
def log_odds(
    tracks: Floats,
    detections: TrackRows,
    sightings: Floats,
    pairs: Pairs,
    gains: Floats,
    scene: Floats,
    options: StrideOptions,
) -> None:
    """Write how much likelier each pair is to be one object than two. Errors follow Student's t on each axis."""
    for pair in range(len(pairs)):
        t, d = pair_at(pairs, pair)
        tails = spread = 1.0
        for axis in range(AXES):
            error, variance = _innovation(tracks, t, sightings, d, axis)
            tails *= 1 + error * error / (TAILS[axis] * variance)
            spread *= variance
        spread /= (USUAL_VARIANCE * tracks[t, AXIS_W] * tracks[t, AXIS_H]) ** 4
        gains[pair] = spread * tails**5
    for pair in range(len(pairs)):  # on its own, since each call empties the registers
        gains[pair] = math.log(gains[pair])
    for pair in range(len(pairs)):
        t, d = pair_at(pairs, pair)
        quality = sightings[d, GRADE]
        gain = options.match_odds - gains[pair] / 2
        gain += options.overlap_odds * iou(tracks[t], detections[d])
        gain -= options.weak_odds * (1 - quality) + QUALITY_CHANGE_ODDS * abs(quality - tracks[t, QUALITY])
        if tracks[t, STREAK] == 0:
            gain += RETURN_ODDS - WEAK_RETURN_ODDS * (1 - quality)
            if gain > 0 and came_in(tracks, t, detections, d, scene):
                gain = 0.0
        elif tracks[t, HITS] == 1:
            gain = max(gain, _leap(tracks, t, sightings, d))
        gains[pair] = gain if tracks[t, ID] > 0 else gain * NEWCOMER_SHARE


@helper
def _leap(tracks: Floats, t: int, sightings: Floats, d: int) -> float:
    """A track seen once may be far faster than most, in any direction: a good box of its size is worth a try."""
    misfit = 0.0
    for axis in range(AXES):
        error = (sightings[d, axis] - tracks[t, EXPECTED + axis]) / unit_of(tracks, t, axis)
        misfit += (error / 2) ** 2 if axis < WIDE else 2 * abs(error)
    return LEAP_ODDS * (sightings[d, GRADE] - misfit)


@helper
def _innovation(tracks: Floats, t: int, sightings: Floats, d: int, axis: int) -> tuple[float, float]:
    variance = tracks[t, SPREAD + axis] + tracks[t, JITTER + axis] * sightings[d, BLUR]
    return sightings[d, axis] - tracks[t, EXPECTED + axis], variance
