"""Each track's course: where it was last seen, its pace over the last seconds, and its usual size and score.

The filter trusts a box's every edge and forgets a speed within seconds. The course is a coarser second opinion, for
the tracks that the filter left without a detection: people who sit still, walk behind a pillar, or are cut short by a
desk. It also says who has walked out of the picture.
"""

import math

from mot_cli.api.arrays import CLASS, ID, SCORE, X1, X2, TrackRows
from mot_cli.api.tracking import FPS, MATCH, OWNER, RATE, STREAK, UNSEEN, Floats, Indices, Pairs

from .motion import level_of
from .state import (
    ACROSS,
    AGE,
    AXES,
    CROWDING,
    DOWN,
    EXPECTED,
    JITTER,
    LAST_CENTRE,
    LAST_SIZE,
    LIFETIME,
    OWN_SCORE,
    PACE,
    SPOT,
    SPREAD,
    STILL,
    USUAL_SIZE,
    VIEW_END,
    VIEW_START,
    WIDE,
    StrideOptions,
    helper,
    in_place,
)

# Distances are in the track's usual widths, and speeds in those a second.
MEMORY_SECONDS = 1.5
ABRUPT = 0.15  # of a size: a greater change between two sightings is an obstacle's doing, and says nothing of the pace
SPOT_RADIUS, STILL_SECONDS, REST_SPEED = 0.25, 0.8, 0.2
KNOWN_SECONDS = 0.7  # a track that has been followed this long is kept for longer than `max_lost`, by these factors:
WALKING_LIVES, RESTING_LIVES = 1.6, 4.0

COURSE_ODDS, CUT_ODDS, FAINT_ODDS, SPREAD_ODDS, COMPANY_ODDS = 6.5, 2.0, 4.0, 0.5, 2.0
CLAIM_ODDS = 2.0  # above these, a lost track takes a detection from an unconfirmed one
MAX_RIVALS = 30  # each track is someone else whose box it might be, but those beyond this many are too far away
MIN_OWN_SCORE, MAX_COVER, MAX_CUT_RATIO = 0.6, 0.2, 3.0
MAX_CROWDING, SPOT_SLACK, FEW_OFFERS = 0.4, 0.2, 32
PLACE_ERROR, SIZE_ERROR = (0.15, 0.07), (0.2, 0.1)  # across and down, as shares of the size
PACE_ERROR, HEADING_ERROR, DRIFT_SPEED, GROWTH = 0.15, 0.05, 0.05, 0.03  # what each second unseen adds to those
STOP_SECONDS = 0.6  # for this long, a walker is also sought where they were last seen
ACCELERATION = 3.0  # of someone who starts to walk between two slow frames
GATE_DEVIATIONS, MAX_GATE_SIZES, JUMP_DEVIATIONS = 2.0, 10.0, 4.0

MIN_OVERSHOOT, MIN_OUTWARD_SHARE, MIN_PROGRESS = 0.2, 0.4, 0.4


@in_place
def remember(tracks: Floats, detections: TrackRows, scene: Floats, options: StrideOptions) -> None:
    """Add each matched detection to its track's course. UNSEEN must still be the time since the one before."""
    for t in range(len(tracks)):
        d, seconds = int(tracks[t, MATCH]), tracks[t, UNSEEN]
        if d < 0:
            continue
        age = tracks[t, AGE] = tracks[t, AGE] + seconds
        per_second = 1 / min(age, MEMORY_SECONDS + seconds) if age > 0 else 0.0
        share = seconds * per_second if age > 0 else 1.0
        strayed = 0.0
        for axis in range(WIDE):
            centre, size = _extent(detections, d, axis)
            miss = centre - tracks[t, LAST_CENTRE + axis] - tracks[t, PACE + axis] * seconds
            change = abs(size - tracks[t, LAST_SIZE + axis])
            slack = change / 2 if change > ABRUPT * size else 0.0
            tracks[t, PACE + axis] += per_second * (miss - max(-slack, min(slack, miss)))
            tracks[t, USUAL_SIZE + axis] += share * (size - tracks[t, USUAL_SIZE + axis])
            tracks[t, LAST_CENTRE + axis], tracks[t, LAST_SIZE + axis] = centre, size
            strayed += (centre - tracks[t, SPOT + axis]) ** 2
        tracks[t, OWN_SCORE] += share * (detections[d, SCORE] - tracks[t, OWN_SCORE])

        # The mean pace takes seconds to notice a stop, which staying on one spot shows sooner.
        stayed = strayed < (SPOT_RADIUS * tracks[t, USUAL_SIZE]) ** 2
        still = tracks[t, STILL] = (tracks[t, STILL] + seconds) * stayed
        for axis in range(WIDE):
            if not stayed:
                tracks[t, SPOT + axis] = tracks[t, LAST_CENTRE + axis]
            elif still >= STILL_SECONDS:
                tracks[t, PACE + axis] = 0.0
        lives = RESTING_LIVES if resting(tracks, t) else WALKING_LIVES
        known = (tracks[t, ID] > 0) & (age >= KNOWN_SECONDS)
        tracks[t, LIFETIME] = options.max_lost * (lives if known else 1.0) + 1 / scene[FPS]


@in_place
def gates_ahead(
    tracks: Floats, detections: TrackRows, sightings: Floats, gates: Floats, rows: Indices, options: StrideOptions
) -> int:
    """Write and count the gates to which their courses lead the confirmed tracks that found no detection.

    Most frames have few detections on offer and none near such a track, so a gate that has none is left out here.
    `rows` gets each gate's track, and needs room for all tracks and detections.
    """
    missing = 0
    for t in range(len(tracks)):
        rows[missing] = t
        missing += (tracks[t, MATCH] < 0) & (tracks[t, ID] > 0) & (tracks[t, UNSEEN] <= tracks[t, LIFETIME])
    end = missing  # the detections on offer follow the tracks
    for d in range(len(detections) if missing else 0):
        rows[end] = d
        end += _on_offer(tracks, detections, sightings, d, options)
    count = 0
    for index in range(missing if end > missing else 0):
        t = rows[count] = rows[index]
        for axis in range(WIDE):
            place, deviation = _ahead(tracks, t, axis)
            size = tracks[t, USUAL_SIZE + axis]
            radius = min(size / 2 + GATE_DEVIATIONS * deviation, MAX_GATE_SIZES * size)
            gates[count, X1 + axis], gates[count, X2 + axis] = place - radius, place + radius
        wanted, at = end - missing > FEW_OFFERS, missing
        while at < end and not wanted:
            d, at = rows[at], at + 1
            wanted = (sightings[d, CROWDING] <= MAX_COVER) | (tracks[t, STILL] >= STILL_SECONDS)
            for axis in range(WIDE):
                wanted &= detections[d, X1 + axis] < gates[count, X2 + axis]
                wanted &= detections[d, X2 + axis] > gates[count, X1 + axis]
        count += wanted
    return count


@in_place
def course_odds(
    tracks: Floats,
    sought: Indices,
    detections: TrackRows,
    sightings: Floats,
    pairs: Pairs,
    gains: Floats,
    scene: Floats,
    options: StrideOptions,
) -> None:
    """Write log odds for the pairs of a gate and a detection, which become pairs of a track and a detection.

    An unconfirmed track gives up its detection where the odds are good.
    """
    rivals = math.log(min(len(tracks), MAX_RIVALS))
    for pair in range(len(pairs)):
        pairs[pair, 0], gains[pair] = sought[pairs[pair, 0]], 0.0
    for pair in range(len(pairs)):
        t, d = pairs[pair, 0], pairs[pair, 1]
        gain = _fit(tracks, t, detections, d) - rivals if _on_offer(tracks, detections, sightings, d, options) else 0.0
        if gain > 0 and not came_in(tracks, t, detections, d, scene):
            gains[pair] = (
                gain
                if _on_its_spot(tracks, t, detections, d)
                else gain - _company_odds(tracks, detections, pairs, pair)
            )
            if gains[pair] > CLAIM_ODDS and detections[d, OWNER] >= 0:
                tracks[int(detections[d, OWNER]), MATCH] = -1
                detections[d, OWNER] = -1


@in_place
def resume(tracks: Floats, sought: Indices, sightings: Floats) -> None:
    """Put the filters of those found where their boxes are. A jump would pass for an outlier, or a sudden speed."""
    for t in sought:
        for axis in range(AXES if tracks[t, MATCH] >= 0 else 0):
            error = sightings[int(tracks[t, MATCH]), axis] - tracks[t, EXPECTED + axis]
            if error * error > JUMP_DEVIATIONS**2 * (tracks[t, SPREAD + axis] + tracks[t, JITTER + axis]):
                tracks[t, level_of(axis)] += error
                tracks[t, EXPECTED + axis] += error
                tracks[t, level_of(axis) + RATE] = tracks[t, PACE + axis] if axis < WIDE else 0.0


@helper
def _on_its_spot(tracks: Floats, t: int, detections: TrackRows, d: int) -> bool:
    """Whether a box is just where someone stayed. It is then theirs, however close the neighbours sit."""
    same = tracks[t, STILL] >= STILL_SECONDS
    for axis in range(WIDE):
        centre, size = _extent(detections, d, axis)
        miss = abs(centre - tracks[t, LAST_CENTRE + axis]) + abs(size - tracks[t, LAST_SIZE + axis]) / 2
        same &= miss < SPOT_SLACK * size
    return same


@helper
def _company_odds(tracks: Floats, detections: TrackRows, pairs: Pairs, pair: int) -> float:
    """Log odds against a pair, for the other people in the track's gate. A box inside theirs is a part of them."""
    t, d = pairs[pair, 0], pairs[pair, 1]
    while pair and pairs[pair - 1, 0] == t:
        pair -= 1
    odds = 0.0
    while pair < len(pairs) and pairs[pair, 0] == t:
        other, pair = pairs[pair, 1], pair + 1
        if not claimed(tracks, detections, other):
            continue
        covered = 1.0
        for axis in range(WIDE):
            start, end = detections[d, X1 + axis], detections[d, X2 + axis]
            shared = min(end, detections[other, X2 + axis]) - max(start, detections[other, X1 + axis])
            covered *= max(shared, 0.0) / (end - start)
        odds += COURSE_ODDS if covered > MAX_COVER else COMPANY_ODDS
    return odds


@helper
def came_in(tracks: Floats, t: int, detections: TrackRows, d: int, scene: Floats) -> bool:
    """Whether a lost track's course has led out of the view, and the detection has not come along: it is a newcomer.

    The view is the span in which boxes have been seen. Its end may be a mere pillar, but whoever passes behind one
    comes out further on.
    """
    if tracks[t, STREAK] > 0 or resting(tracks, t):
        return False
    for axis in range(WIDE):
        pace, last = tracks[t, PACE + axis], tracks[t, LAST_CENTRE + axis]
        way, travel, half = math.copysign(1.0, pace), abs(pace) * tracks[t, UNSEEN], tracks[t, LAST_SIZE + axis] / 2
        overshoot = way * (last - scene[(VIEW_END if pace > 0 else VIEW_START) + axis]) + half + travel
        outward = abs(pace) > MIN_OUTWARD_SHARE * abs(tracks[t, PACE + 1 - axis])
        centre, size = _extent(detections, d, axis)
        progress = way * (centre - last) + half - size / 2  # of the edge at the back, which the view does not cut
        gone = overshoot > max(MIN_OVERSHOOT * tracks[t, USUAL_SIZE], travel / 2)
        if outward & gone & (progress < MIN_PROGRESS * travel):
            return True
    return False


@helper
def _fit(tracks: Floats, t: int, detections: TrackRows, d: int) -> float:
    """Log odds for a box on the track's course, whose width or height, but not both, an obstacle may have changed."""
    strong = detections[d, SCORE] >= MIN_OWN_SCORE * tracks[t, OWN_SCORE]
    if tracks[t, CLASS] != detections[d, CLASS] or not (strong or tracks[t, STREAK] > 0 or resting(tracks, t)):
        return 0.0
    odds, worst = COURSE_ODDS - FAINT_ODDS * max(1 - detections[d, SCORE] / tracks[t, OWN_SCORE], 0.0), 0.0
    for axis in range(WIDE):
        centre, size = _extent(detections, d, axis)
        place, deviation = _ahead(tracks, t, axis)
        usual, last = tracks[t, USUAL_SIZE + axis], tracks[t, LAST_SIZE + axis]
        ratio = min(max(size, usual) / min(size, usual), max(size, last) / min(size, last))
        if ratio > MAX_CUT_RATIO:
            return 0.0
        shift = abs(size - last) / 2  # of the centre, if one edge has stayed
        miss = abs(abs(centre - place) - shift)
        if tracks[t, UNSEEN] < STOP_SECONDS:
            miss = min(miss, abs(abs(centre - tracks[t, LAST_CENTRE + axis]) - shift))
        misfit = (math.log(ratio) / (SIZE_ERROR[axis] + GROWTH * tracks[t, UNSEEN])) ** 2 / 2
        odds -= misfit + (miss / deviation) ** 2 / 2 + SPREAD_ODDS * math.log(deviation / (PLACE_ERROR[axis] * usual))
        worst = max(worst, misfit)
    return odds + strong * max(worst - CUT_ODDS, 0.0)


@helper
def _ahead(tracks: Floats, t: int, axis: int) -> tuple[float, float]:
    """Where the course puts the box's centre now, across or down, and the deviation of that."""
    pace = 0.0 if resting(tracks, t) else tracks[t, PACE + axis]
    speed = abs(tracks[t, PACE + ACROSS]) + abs(tracks[t, PACE + DOWN])
    spreading = PACE_ERROR * abs(pace) + HEADING_ERROR * speed + DRIFT_SPEED * tracks[t, USUAL_SIZE]
    if tracks[t, STREAK] > 0:
        spreading += ACCELERATION / 2 * tracks[t, USUAL_SIZE] * min(tracks[t, UNSEEN], STOP_SECONDS)
    deviation = PLACE_ERROR[axis] * tracks[t, USUAL_SIZE + axis] + spreading * tracks[t, UNSEEN]
    return tracks[t, LAST_CENTRE + axis] + pace * tracks[t, UNSEEN], deviation


@helper
def resting(tracks: Floats, t: int) -> bool:
    return tracks[t, PACE + ACROSS] ** 2 + tracks[t, PACE + DOWN] ** 2 < (REST_SPEED * tracks[t, USUAL_SIZE]) ** 2


@helper
def _extent(detections: TrackRows, d: int, axis: int) -> tuple[float, float]:
    """A box's centre and size, across or down."""
    start, end = detections[d, X1 + axis], detections[d, X2 + axis]
    return (start + end) / 2, end - start


@helper
def claimed(tracks: Floats, detections: TrackRows, d: int) -> bool:
    """Whether a confirmed track has the detection. There must be a track."""
    owner = int(detections[d, OWNER])
    return (owner >= 0) & (tracks[max(owner, 0), ID] > 0)


@helper
def _on_offer(tracks: Floats, detections: TrackRows, sightings: Floats, d: int, options: StrideOptions) -> bool:
    """Whether a lost track may have a detection: it stands apart, and has not been someone else's for long."""
    owner = max(int(detections[d, OWNER]), 0)
    held = (detections[d, OWNER] >= 0) & ((tracks[owner, ID] > 0) | (tracks[owner, AGE] > KNOWN_SECONDS))
    return (not held) & (sightings[d, CROWDING] <= MAX_CROWDING) & (detections[d, SCORE] >= options.birth_score)
