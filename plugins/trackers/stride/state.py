"""Stride's options, and its own columns of the table of tracks and fields of the scene."""

from dataclasses import dataclass

import numpy as np

from mot_cli.api import option
from mot_cli.api.tracking import SCENE_FIELDS, TRACK_COLUMNS, Pairs, kernel

# The parts of `step`. Only kernels call them, and they compile sooner without an entry for Python. They fill arrays
# that `step` makes, since a kernel that makes or returns one counts references to all of its arguments, which is slow.
# A `helper` is copied into the loop that uses it.
in_place = kernel(no_cpython_wrapper=True, fastmath=True, _nrt=False)
helper = kernel(no_cpython_wrapper=True, fastmath=True, _nrt=False, forceinline=True)


@helper
def pair_at(pairs: Pairs, pair: int) -> tuple[int, int]:
    """A pair's track and detection. The mask tells the compiler that they do not count from the end."""
    return pairs[pair, 0] & 0x7FFFFFFF, pairs[pair, 1] & 0x7FFFFFFF


@dataclass(frozen=True)
class StrideOptions:
    min_score: float = option(0.1, "detections below this score are ignored", low=0, high=1)
    birth_score: float = option(0.35, "detections below this score never start a track", low=0, high=1)
    birth_quality: float = option(
        0.6, "the share of the detector's usual score that speaks for a new track", low=0, high=1, search=(0.4, 0.8)
    )
    evidence: float = option(0.5, "the evidence that confirms a track", low=0, high=100, search=(0.1, 1.2))
    still_quality: float = option(
        0.8, "the share that a box must reach if it does not move", low=0, high=1, search=(0.6, 0.95)
    )
    max_lost: float = option(
        2.5,
        "seconds for which a lost track is kept; x 1.6 for a known walker, x 4 at rest",
        low=0,
        high=3600,
        search=(0.5, 4),
    )
    max_coast: float = option(0.7, "seconds for which a hidden track may be shown", low=0, high=3600, search=(0, 1.5))
    coast_error: float = option(
        0.16, "it is shown while its expected error is under this, in widths", low=0, high=100, search=(0.05, 0.3)
    )
    match_odds: float = option(10.0, "log odds for a match; more accepts worse", low=0, high=100, search=(6, 14))
    overlap_odds: float = option(3.0, "log odds added for a full overlap", low=0, high=100, search=(0, 6))
    weak_odds: float = option(14.0, "log odds taken off for a score of zero", low=0, high=100, search=(4, 20))
    weak_noise: float = option(4.0, "how much noisier a box of score zero is", low=0, high=100, search=(0, 8))
    surprise: float = option(
        0.5, "the mean squared surprise that the noise is fitted to", low=0.05, high=2, search=(0.3, 1)
    )
    smoothing: float = option(0.4, "more gives smoother boxes that follow later", low=0, high=0.9, search=(0, 0.6))
    camera_motion: bool = option(False, "also estimate the camera's motion from the frames")


# A box is followed on four axes: its centre's x, its bottom edge, its width and its height.
AXES = 4
ACROSS, DOWN, WIDE, TALL = range(AXES)

# The quantities below that have one value for each axis take AXES adjacent columns.
(
    SWAY,  # the passing part of the value: gait, pose and the detector's lasting errors
    SWAY_VARIANCE,
    SWAY_LEVEL_COVARIANCE,
    SWAY_RATE_COVARIANCE,
    EXPECTED,  # level plus sway: where the next box should be
    SPREAD,  # the variance of that
    JITTER,  # the variance that a box of full quality adds to it
    LAST_SURPRISE,  # the last innovation, in deviations
    DRIFT,  # the running mean of those before it
    QUALITY,  # of its last detection
) = (int(column) for column in TRACK_COLUMNS + AXES * np.arange(10))
EVIDENCE = QUALITY + 1  # for an unconfirmed track
FOLLOWED = EVIDENCE + 1  # seconds for which it has been seen
HOME = FOLLOWED + 1  # where it was first seen, across and down
ALIVE = HOME + 2  # 1 once it has scored well or left home
STEADY = ALIVE + 1  # seconds for which an unconfirmed track has had a fair score, less those for which it has not
# The course. These five have a column across and one down.
LAST_CENTRE, LAST_SIZE, USUAL_SIZE, PACE, SPOT = range(STEADY + 1, STEADY + 11, 2)
STILL = SPOT + 2  # seconds for which it has stayed at that spot
AGE = STILL + 1  # seconds from its first detection to its last
OWN_SCORE = AGE + 1  # the running mean of its scores
LIFETIME = OWN_SCORE + 1  # seconds for which it may go unseen
STRIDE_COLUMNS = LIFETIME + 1

# A row of `sightings` describes one detection: its value on each axis, then these.
SIGHTING_COLUMNS = AXES + 4
GRADE = AXES  # its quality: the score as a share of the detector's usual score, 1 at most
BLUR = GRADE + 1  # the factor on JITTER for that quality
CROWDING = BLUR + 1  # its greatest IoU with a detection that a better track took
GAIN = CROWDING + 1  # the log odds of its match

# What is learnt about the scene. The first three are factors on variances, one for each axis.
NOISE_SCALE, JITTER_SCALE, AGILITY_SCALE = (SCENE_FIELDS + AXES * index for index in range(3))
SAMPLES = AGILITY_SCALE + AXES  # the matches that they were learnt from
SHAKE = SAMPLES + 1  # the variance of the common motion in (heights / s)^2, across and down
USUAL_SCORE = SHAKE + 2  # the running median of confirmed tracks' scores
SCORES_SEEN = USUAL_SCORE + 1
VIEW_START, VIEW_END = SCORES_SEEN + 1, SCORES_SEEN + 3  # how far detections have reached, across and down
KIND = VIEW_END + 2  # the class that all of this was learnt from
OPTIONS = KIND + 1  # a field for each option, to the end

FAR = 1e30  # pixels; beyond any box
MIN_ELAPSED = 1e-3  # seconds; frames may share a timestamp
