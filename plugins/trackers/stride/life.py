"""What a detection's score is worth, and when a track is born, believed and shown."""

import math

from mot_cli.api.arrays import DETECTION, ID, SCORE, X1, X2, Y1, Y2, TrackRows
from mot_cli.api.tracking import (
    AXIS_W,
    AXIS_X,
    FRAMES,
    HITS,
    MATCH,
    OWNER,
    UNSEEN,
    Floats,
    Pairs,
    confirm,
    drop,
    iou,
    kernel,
    observe,
)

from .association import LEAP_ODDS, NEWCOMER_SHARE
from .course import claimed, resting
from .state import (
    ACROSS,
    ALIVE,
    BLUR,
    CROWDING,
    DOWN,
    EVIDENCE,
    FOLLOWED,
    GAIN,
    GRADE,
    HOME,
    LIFETIME,
    OWN_SCORE,
    QUALITY,
    SCORES_SEEN,
    SPREAD,
    STEADY,
    STILL,
    TALL,
    USUAL_SCORE,
    VIEW_END,
    VIEW_START,
    WIDE,
    StrideOptions,
    helper,
    in_place,
    pair_at,
)

# The usual score has a floor, or a scene of nothing but clutter would pass for a timid detector.
FIRST_USUAL_SCORE, MIN_USUAL_SCORE = 0.55, 0.5
SCORE_STEP, PRIOR_SCORES, MEMORY_SCORES = 0.25, 10.0, 500.0

MAX_BIRTH_CROWDING, CROWDING_PENALTY = 0.6, 0.45
EVIDENCE_FPS = 25.0  # at this rate a frame counts once; frames further apart are more independent, and count more
MISS_PENALTY, MAX_DEFICIT = 0.3, 0.4

# A box with a fair score in nearly every frame is a person, whatever others score. Shop dummies and signs reach about
# 0.5, so one that does not move needs more.
FAIR_SCORE, FAIR_RESTING_SCORE, MAX_STEADY_CROWDING = 0.45, 0.55, 0.3
STEADY_SECONDS, MAX_STEADY_STEP, MAX_UNSTEADY_SECONDS = 2.0, 0.2, 4.0
GAP_SECONDS, GAP_FRAMES = 0.5, 5  # the longest gap of a box that flickers
# Among thousands of tries, a box that has long been too weak will pass once by chance. So it needs a clear rise.
FURNITURE_SECONDS, FURNITURE_MARGIN = 1.5, 0.05
MISS_SECONDS = 5.0  # a second without a box undoes this many with one

MIN_FOLLOWED_SECONDS, VIEW_MARGIN_WIDTHS = 0.25, 0.8


@in_place
def describe(detections: TrackRows, sightings: Floats, scene: Floats, options: StrideOptions) -> None:
    """Write each detection's sighting."""
    if scene[SCORES_SEEN] == 0:
        scene[USUAL_SCORE] = FIRST_USUAL_SCORE
        for d in range(len(detections)):
            scene[USUAL_SCORE] = max(scene[USUAL_SCORE], detections[d, SCORE])
    for d in range(len(detections)):
        left, top, right, bottom = detections[d, X1], detections[d, Y1], detections[d, X2], detections[d, Y2]
        quality = min(1.0, detections[d, SCORE] / scene[USUAL_SCORE])
        sightings[d, ACROSS], sightings[d, DOWN] = (left + right) / 2, bottom
        sightings[d, WIDE], sightings[d, TALL] = right - left, bottom - top
        sightings[d, GRADE], sightings[d, BLUR] = quality, (1 + options.weak_noise * (1 - quality)) ** 2
        sightings[d, CROWDING] = sightings[d, GAIN] = 0.0
        if detections[d, SCORE] >= options.birth_score:
            for axis in range(WIDE):
                scene[VIEW_START + axis] = min(scene[VIEW_START + axis], detections[d, X1 + axis])
                scene[VIEW_END + axis] = max(scene[VIEW_END + axis], detections[d, X2 + axis])


@in_place
def note_matches(tracks: Floats, detections: TrackRows, sightings: Floats, pairs: Pairs, gains: Floats) -> None:
    """Fill in GAIN and CROWDING for the detections that no confirmed track took. Their pairs move to the front."""
    kept = 0
    for pair in range(len(pairs)):
        t, d = pair_at(pairs, pair)
        pairs[kept, 0], pairs[kept, 1], gains[kept] = t, d, gains[pair]
        kept += not claimed(tracks, detections, d)
    for pair in range(kept):
        t, d = pair_at(pairs, pair)
        taken = int(tracks[t, MATCH])
        if taken == d:
            sightings[d, GAIN] = gains[pair]
        elif taken >= 0:
            better = (tracks[t, ID] > 0) | (detections[taken, SCORE] > detections[d, SCORE])
            sightings[d, CROWDING] = max(sightings[d, CROWDING], better * iou(detections[taken], detections[d]))


@in_place
def bar_births(detections: TrackRows, sightings: Floats, options: StrideOptions) -> bool:
    """Mark as taken the free detections that are too weak or too crowded to start a track. Returns if any is left."""
    left = False
    for d in range(len(detections)):
        weak = (sightings[d, GRADE] < options.birth_quality) & (detections[d, SCORE] < FAIR_SCORE)
        barred = weak | (sightings[d, CROWDING] > MAX_BIRTH_CROWDING)
        detections[d, OWNER] = max(detections[d, OWNER], barred - 1.0)
        left |= detections[d, OWNER] < 0
    return left


@kernel(no_cpython_wrapper=True, _nrt=False)  # a dropped track's time is infinite, which rules out fastmath
def settle(
    tracks: Floats,
    known: int,
    detections: TrackRows,
    sightings: Floats,
    scene: Floats,
    elapsed: float,
    options: StrideOptions,
) -> None:
    """Record the matches of the `known` tracks, which are not new, weigh the unconfirmed, and drop those long lost."""
    for t in range(len(tracks)):
        d = int(tracks[t, MATCH])
        if d >= 0:
            if t < known:
                observe(tracks[t], detections[d])
                tracks[t, FOLLOWED] += elapsed
            tracks[t, QUALITY] = sightings[d, GRADE]
            if (tracks[t, ID] > 0) & (detections[d, SCORE] >= options.birth_score):
                _learn_score(scene, detections[d, SCORE])
        if tracks[t, ID] == 0:
            watched = _watch(tracks, t, sightings, elapsed)
            if d >= 0:
                _weigh(tracks[t], sightings[d], scene, elapsed, options)
            else:
                tracks[t, EVIDENCE] -= MISS_PENALTY
            if (tracks[t, ID] == 0) & (tracks[t, EVIDENCE] < -MAX_DEFICIT):
                tracks[t, EVIDENCE], tracks[t, ALIVE] = -MAX_DEFICIT, 0.0
                if not watched:
                    drop(tracks[t])
        if tracks[t, UNSEEN] > tracks[t, LIFETIME]:
            drop(tracks[t])


@helper
def _watch(tracks: Floats, t: int, sightings: Floats, elapsed: float) -> bool:
    """Count the time for which an unconfirmed track stands apart with a fair score. Returns whether to keep watching.

    A box that flickers on one spot is watched through its gaps, or it would get a new chance after each.
    """
    d, score, step = int(tracks[t, MATCH]), tracks[t, OWN_SCORE], min(elapsed, MAX_STEADY_STEP)
    if d < 0:
        tracks[t, STEADY] = max(tracks[t, STEADY] - MISS_SECONDS * step, -MAX_UNSTEADY_SECONDS)
        brief = tracks[t, UNSEEN] < max(GAP_SECONDS, GAP_FRAMES * elapsed)
        flickers = brief & (score >= FAIR_RESTING_SCORE) & (tracks[t, STILL] > 0)
        return flickers | (tracks[t, STEADY] > 0)
    apart = sightings[d, CROWDING] < MAX_STEADY_CROWDING
    at_rest = FAIR_RESTING_SCORE + (FURNITURE_MARGIN if tracks[t, STEADY] < -FURNITURE_SECONDS else 0.0)
    fair = apart & (score >= (at_rest if resting(tracks, t) else FAIR_SCORE))
    tracks[t, STEADY] = max(tracks[t, STEADY] + (step if fair else -step), -MAX_UNSTEADY_SECONDS)
    return apart & (score >= FAIR_SCORE)


@helper
def _weigh(track: Floats, sighting: Floats, scene: Floats, elapsed: float, options: StrideOptions) -> None:
    """Add a detection to an unconfirmed track's evidence, and confirm it if that is enough."""
    if track[HITS] == 1:
        track[HOME + ACROSS], track[HOME + DOWN] = sighting[ACROSS], sighting[DOWN]
    if (track[HITS] == 2) & (sighting[GAIN] <= LEAP_ODDS * NEWCOMER_SHARE):
        return  # a leap is a guess, which a third frame has to bear out
    worth = math.sqrt(elapsed * EVIDENCE_FPS)
    track[EVIDENCE] += worth * (sighting[GRADE] - options.birth_quality - CROWDING_PENALTY * sighting[CROWDING])
    # What neither moves nor scores well is furniture, unless it is steady.
    distance = abs(sighting[ACROSS] - track[HOME + ACROSS]) + abs(sighting[DOWN] - track[HOME + DOWN])
    furniture = (track[STEADY] < -FURNITURE_SECONDS) & (track[STILL] > FURNITURE_SECONDS)
    grade = track[OWN_SCORE] / scene[USUAL_SCORE] if furniture else sighting[GRADE]
    if (grade >= options.still_quality) | (distance > sighting[WIDE]):
        track[ALIVE] = 1.0
    proven = (track[EVIDENCE] > options.evidence) & (track[HITS] > 1)
    if (track[STEADY] >= STEADY_SECONDS) | ((track[ALIVE] > 0) & (proven | (scene[FRAMES] == 1))):
        confirm(track, scene)


@helper
def _learn_score(scene: Floats, score: float) -> None:
    """A running median: a step towards each score, which shrinks as more are seen."""
    scene[SCORES_SEEN] += 1
    step = SCORE_STEP / (min(scene[SCORES_SEEN], MEMORY_SCORES) + PRIOR_SCORES)
    scene[USUAL_SCORE] = max(MIN_USUAL_SCORE, scene[USUAL_SCORE] + math.copysign(step, score - scene[USUAL_SCORE]))


@kernel(no_cpython_wrapper=True, _nrt=False)
def show(tracks: Floats, rows: TrackRows, scene: Floats, options: StrideOptions) -> int:
    """Write and count the confirmed tracks that were seen, or whose place is still sure and well inside the view."""
    count = 0
    for t in range(len(tracks)):
        for column in range(DETECTION + 1):
            rows[count, column] = tracks[t, column]
        x, width = tracks[t, AXIS_X], tracks[t, AXIS_W]
        sure = tracks[t, SPREAD + ACROSS] < (options.coast_error * width) ** 2
        recent = (tracks[t, UNSEEN] < options.max_coast) & (tracks[t, FOLLOWED] >= MIN_FOLLOWED_SECONDS)
        inside = min(x - scene[VIEW_START], scene[VIEW_END] - x) > VIEW_MARGIN_WIDTHS * width
        count += (tracks[t, ID] > 0) & ((tracks[t, MATCH] >= 0) | (sure & recent & inside))
    return count
