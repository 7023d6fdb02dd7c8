"""A Kalman filter for each axis, whose noises are learnt from the scene as it runs.

An axis has a level, a rate that fades, and a sway that returns to zero. A detection is level + sway + jitter.
Deviations are in the box's own widths (across, wide) or heights (down, tall), and in seconds.
"""

import math

import numpy as np

from mot_cli.api.arrays import ID
from mot_cli.api.tracking import (
    AXIS_COLUMNS,
    AXIS_H,
    AXIS_W,
    AXIS_X,
    COVARIANCE,
    HITS,
    MATCH,
    RATE,
    RATE_VARIANCE,
    STREAK,
    UNSEEN,
    VARIANCE,
    Floats,
    follow_camera,
    keep_positive,
    set_box,
)

from .state import (
    ACROSS,
    AGILITY_SCALE,
    AXES,
    BLUR,
    DOWN,
    DRIFT,
    EXPECTED,
    JITTER,
    JITTER_SCALE,
    LAST_CENTRE,
    LAST_SURPRISE,
    MIN_ELAPSED,
    NOISE_SCALE,
    SAMPLES,
    SPOT,
    SPREAD,
    SWAY,
    SWAY_LEVEL_COVARIANCE,
    SWAY_RATE_COVARIANCE,
    SWAY_VARIANCE,
    TALL,
    WIDE,
    StrideOptions,
    helper,
    in_place,
)

# Variances before anything is learnt:   across, down, wide, tall
JITTER_NOISE = np.square([0.03, 0.0125, 0.03, 0.0175])
SWAY_NOISE = np.square([0.04, 0.025, 0.06, 0.025])
LEVEL_NOISE = np.square([0.04, 0.0175, 0.045, 0.0225])  # a second
RATE_NOISE = np.square([0.35, 0.04, 0.04, 0.025])  # a second
FIRST_RATE_NOISE = np.square([2.5, 0.2, 0.05, 0.05])
RATE_SECONDS = np.array([8.0, 2.5, 1.25, 1.25])  # in which a rate fades to 1 / e
SWAY_SECONDS = 0.2
SPEED_NOISE, CLOCK_NOISE = 0.05, 0.15**2  # what is fast changes speed more, and suffers more from a wrong timestamp

# Surprises, in deviations.
CLIPPED, OUTLIER, TURN = 2.0, 8**0.5, 6.0
SETTLED_HITS = 3

LEARNING_RATE, AGILITY_RATE, ALLOWED_DRIFT = 4.0, 1.5, 0.125
PRIOR_SAMPLES, MEMORY_SAMPLES, MEMORY_FRAMES = 100.0, 2000.0, 10.0
MIN_SCALE, MAX_SCALE, MAX_NOISE_SCALE = 1 / 30, 30.0, 100.0
MAX_SHRINK = 0.5  # of a size, by one correction or by sway


@helper
def level_of(axis: int) -> int:
    """The column of an axis's level. Its rate and their variances follow, as in the shared filter."""
    return AXIS_X + AXIS_COLUMNS * axis


@helper
def unit_of(tracks: Floats, t: int, axis: int) -> float:
    """The size in which an axis's deviations are counted."""
    return tracks[t, AXIS_H if axis & 1 else AXIS_W]


@in_place
def start(tracks: Floats, first: int, sightings: Floats, scene: Floats) -> None:
    """Begin the filters of the rows from `first` on."""
    for t in range(first, len(tracks)):
        d = int(tracks[t, MATCH])
        for axis in range(AXES):
            level, square = level_of(axis), sightings[d, WIDE + (axis & 1)] ** 2
            scale = square * scene[NOISE_SCALE + axis]
            sway, jitter = SWAY_NOISE[axis] * scale, JITTER_NOISE[axis] * scale * scene[JITTER_SCALE + axis]
            tracks[t, level] = tracks[t, EXPECTED + axis] = sightings[d, axis]
            tracks[t, level + VARIANCE] = sway + jitter * sightings[d, BLUR]
            tracks[t, level + RATE_VARIANCE] = FIRST_RATE_NOISE[axis] * square
            tracks[t, SWAY_VARIANCE + axis], tracks[t, SWAY_LEVEL_COVARIANCE + axis] = sway, -sway


@in_place
def move_with_camera(tracks: Floats, motion: Floats) -> None:
    follow_camera(tracks, motion)
    for t in range(len(tracks)):
        for place in (LAST_CENTRE, SPOT):
            x, y = tracks[t, place + ACROSS], tracks[t, place + DOWN]
            for axis in range(WIDE):
                tracks[t, place + axis] = motion[axis, 0] * x + motion[axis, 1] * y + motion[axis, 2]
    for axis in range(AXES):
        zoom = math.sqrt(motion[0, axis & 1] ** 2 + motion[1, axis & 1] ** 2)
        for t in range(len(tracks)):
            tracks[t, SWAY + axis] *= zoom
            for column in (SWAY_VARIANCE, SWAY_LEVEL_COVARIANCE, SWAY_RATE_COVARIANCE):
                tracks[t, column + axis] *= zoom * zoom


@in_place
def predict(tracks: Floats, scene: Floats, elapsed: float) -> None:
    """x = Fx and P = FPF' + Q."""
    stay = math.exp(-elapsed / SWAY_SECONDS)
    for axis in range(AXES):
        level, scale = level_of(axis), scene[NOISE_SCALE + axis]
        keep = math.exp(-elapsed / RATE_SECONDS[axis])
        reach = RATE_SECONDS[axis] * (1 - keep)
        level_noise, sway_noise = LEVEL_NOISE[axis] * scale * elapsed, SWAY_NOISE[axis] * scale * (1 - stay * stay)
        rate_noise = RATE_NOISE[axis] * scale * scene[AGILITY_SCALE + axis]
        jitter = JITTER_NOISE[axis] * scale * scene[JITTER_SCALE + axis]
        for t in range(len(tracks)):
            if axis >= WIDE:
                keep_positive(tracks[t], level, reach)
            square, rate = unit_of(tracks, t, axis) ** 2, tracks[t, level + RATE]
            covariance, rate_variance = tracks[t, level + COVARIANCE], tracks[t, level + RATE_VARIANCE]
            sway_rate = tracks[t, SWAY_RATE_COVARIANCE + axis]
            push = (rate_noise * square + SPEED_NOISE * rate * rate) * elapsed
            value, sway = tracks[t, level] + reach * rate, tracks[t, SWAY + axis] * stay
            variance = tracks[t, level + VARIANCE] + reach * (2 * covariance + reach * rate_variance)
            variance += level_noise * square + (push / 3 + CLOCK_NOISE * rate * rate) * elapsed * elapsed
            sway_level = stay * (tracks[t, SWAY_LEVEL_COVARIANCE + axis] + reach * sway_rate)
            sway_variance = stay * stay * tracks[t, SWAY_VARIANCE + axis] + sway_noise * square

            tracks[t, level], tracks[t, level + RATE], tracks[t, SWAY + axis] = value, rate * keep, sway
            tracks[t, level + VARIANCE], tracks[t, SWAY_VARIANCE + axis] = variance, sway_variance
            tracks[t, level + COVARIANCE] = keep * (covariance + reach * rate_variance) + push * elapsed / 2
            tracks[t, level + RATE_VARIANCE] = keep * keep * rate_variance + push
            tracks[t, SWAY_LEVEL_COVARIANCE + axis] = sway_level
            tracks[t, SWAY_RATE_COVARIANCE + axis] = keep * stay * sway_rate
            tracks[t, EXPECTED + axis], tracks[t, JITTER + axis] = value + sway, jitter * square
            tracks[t, SPREAD + axis] = variance + 2 * sway_level + sway_variance


@in_place
def correct(tracks: Floats, sightings: Floats, scene: Floats, elapsed: float, options: StrideOptions) -> None:
    """Correct the matched tracks, and learn from the surprises of those that are being followed steadily.

    In a filter that fits, surprises have a known size and say nothing about the next one (Mehra, 1970). Larger ones
    ask for more noise; ones that alternate, for more jitter; ones that keep their sign for long, for more agility.
    """
    fade = 1 - math.exp(-elapsed / SWAY_SECONDS)
    samples = 0.0
    for axis in range(AXES):
        samples = size = echo = drift = 0.0
        for t in range(len(tracks)):
            d = int(tracks[t, MATCH])
            if d < 0:
                continue
            last, earlier = tracks[t, LAST_SURPRISE + axis], tracks[t, DRIFT + axis]
            surprise = _correct_axis(tracks, t, axis, sightings[d, axis], sightings[d, BLUR])
            tracks[t, LAST_SURPRISE + axis], tracks[t, DRIFT + axis] = surprise, earlier + fade * (last - earlier)
            if (tracks[t, ID] > 0) & (tracks[t, STREAK] > 0) & (tracks[t, HITS] > SETTLED_HITS):
                samples += 1
                size, echo, drift = size + surprise * surprise, echo + surprise * last, drift + surprise * earlier
        memory = max(min(scene[SAMPLES] + samples, MEMORY_SAMPLES), MEMORY_FRAMES * samples)
        step = LEARNING_RATE / (memory + PRIOR_SAMPLES)
        drift = drift / math.sqrt(fade / 2) - ALLOWED_DRIFT * size
        _rescale(scene, NOISE_SCALE + axis, step * (size - options.surprise * samples), MAX_NOISE_SCALE)
        _rescale(scene, JITTER_SCALE + axis, step * (options.smoothing * size - echo), MAX_SCALE)
        _rescale(scene, AGILITY_SCALE + axis, step * AGILITY_RATE * drift, MAX_SCALE)
    scene[SAMPLES] += samples


@helper
def _correct_axis(tracks: Floats, t: int, axis: int, value: float, blur: float) -> float:
    """K = PH' / S, x = x + K(z - Hx) and P = P - KSK'. Returns the surprise, clipped."""
    level = level_of(axis)
    error, total = value - tracks[t, EXPECTED + axis], tracks[t, SPREAD + axis] + tracks[t, JITTER + axis] * blur
    surprise = error / math.sqrt(total)
    clipped = max(-CLIPPED, min(CLIPPED, surprise))
    if abs(surprise) > OUTLIER:
        excess = total * ((surprise / OUTLIER) ** 2 - 1)
        turned = (abs(surprise) > TURN) & (clipped * tracks[t, LAST_SURPRISE + axis] >= CLIPPED * CLIPPED)
        if (axis < WIDE) & (turned | (tracks[t, HITS] == 1)):  # the speed was wrong
            per_second = 1 / max(tracks[t, UNSEEN], MIN_ELAPSED)
            tracks[t, level + VARIANCE] += excess
            tracks[t, level + COVARIANCE] += excess * per_second
            tracks[t, level + RATE_VARIANCE] += excess * per_second * per_second
            total += excess
        else:  # the box was
            total += excess / 2

    inverse, sway_level = 1 / total, tracks[t, SWAY_LEVEL_COVARIANCE + axis]
    with_level = tracks[t, level + VARIANCE] + sway_level
    with_rate = tracks[t, level + COVARIANCE] + tracks[t, SWAY_RATE_COVARIANCE + axis]
    with_sway = sway_level + tracks[t, SWAY_VARIANCE + axis]
    step = with_level * inverse * error
    tracks[t, level] += step if axis < WIDE else max(step, -MAX_SHRINK * tracks[t, level])
    tracks[t, level + RATE] += with_rate * inverse * error
    tracks[t, SWAY + axis] += with_sway * inverse * error
    tracks[t, EXPECTED + axis] = tracks[t, level] + tracks[t, SWAY + axis]
    tracks[t, level + VARIANCE] -= with_level * inverse * with_level
    tracks[t, level + COVARIANCE] -= with_level * inverse * with_rate
    tracks[t, level + RATE_VARIANCE] -= with_rate * inverse * with_rate
    tracks[t, SWAY_LEVEL_COVARIANCE + axis] -= with_level * inverse * with_sway
    tracks[t, SWAY_RATE_COVARIANCE + axis] -= with_rate * inverse * with_sway
    tracks[t, SWAY_VARIANCE + axis] -= with_sway * inverse * with_sway
    return clipped


@helper
def _rescale(scene: Floats, field: int, log_step: float, most: float) -> None:
    scene[field] = max(MIN_SCALE, min(most, scene[field] * math.exp(log_step)))


@in_place
def set_boxes(tracks: Floats) -> None:
    """Write each row's box from its filters."""
    for t in range(len(tracks)):
        width = max(tracks[t, EXPECTED + WIDE], MAX_SHRINK * tracks[t, AXIS_W])
        height = max(tracks[t, EXPECTED + TALL], MAX_SHRINK * tracks[t, AXIS_H])
        set_box(tracks[t], tracks[t, EXPECTED + ACROSS], tracks[t, EXPECTED + DOWN] - height / 2, width, height)
