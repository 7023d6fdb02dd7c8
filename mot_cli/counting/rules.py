"""The compiled rules by which a moving point crosses a line, and enters and leaves an area."""

import numpy as np
from numpy.typing import NDArray

from ..core.compiled import inlined, kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

LOST_SECONDS = 5.0  # a track that is unseen for longer has ended
REACH = 5  # in margins: a track that starts this near to where a visitor was lost is that visitor

# A point's columns. X and Y are in heights of the picture. MARGIN is how far past a line or an edge a crossing is sure.
X, Y, MARGIN, AT_EDGE = range(4)
# What a track remembers of a zone. SEEN is 0 until its first point.
SEEN, LAST_TIME, LAST_CLOCK = range(3)
LAST_MARGIN, SIDE, FARTHEST, ACROSS, ALONG, NET = range(3, 9)  # of a line
VISITING, ENTERED, LAST_INSIDE, LAST_X, LAST_Y, MEMORY = range(9, 15)  # of an area
# A zone's tally for one class. FORWARD is towards the right hand of someone who walks from its first point.
FORWARD, BACKWARD, ENTRIES, EXITS, DWELL, PRESENCE, LONGEST, PEAK, TALLY = range(9)
SUMS = slice(LONGEST)
MAXIMA = slice(LONGEST, TALLY)


@kernel
def follow(
    corners: Floats,
    points: Floats,
    slots: Indices,
    ends: Indices,
    times: Floats,
    weights: Floats,
    before: float,
    kinds: Indices,
    memory: Floats,
    tally: Floats,
    period: float,
) -> None:
    """Take one zone through some frames. `ends` are where each frame's points end, and `slots` their tracks.

    `weights` are the seconds that each frame stands for, and `before` those of all earlier frames.
    `kinds` and `memory` have a row for each track, and `tally` for each class.
    """
    present, start, clock = np.zeros(len(tally)), 0, before + np.cumsum(weights)
    for frame, end in enumerate(ends):
        now = times[frame]
        present[:] = 0
        for at in range(start, end):
            track, kind = memory[slots[at]], kinds[slots[at]]
            _lapse(track, tally[kind], now, period)
            if len(corners) == 2:
                _cross(corners, points[at], track, tally[kind])
            elif _inside(corners, points[at, X], points[at, Y]):
                present[kind] += 1
                if not track[SEEN] and not points[at, AT_EDGE]:
                    _take_over(track, points[at], kind, kinds, memory, now, period)
                if not track[VISITING]:
                    track[VISITING], track[ENTERED] = 1, now
                    tally[kind, ENTRIES] += 1
                elif track[LAST_INSIDE] == track[LAST_TIME]:  # they were there while hidden, too
                    tally[kind, PRESENCE] += clock[frame] - track[LAST_CLOCK] - weights[frame]
                track[LAST_INSIDE], track[LAST_X], track[LAST_Y] = now, points[at, X], points[at, Y]
            elif track[VISITING] and _well_outside(corners, points[at]):
                _leave(track, tally[kind], period)
            track[SEEN], track[LAST_TIME], track[LAST_CLOCK] = 1, now, clock[frame]
        for kind in range(len(tally)):
            tally[kind, PRESENCE] += present[kind] * weights[frame]
            tally[kind, PEAK] = max(tally[kind, PEAK], present[kind])
        start = end


@kernel
def lapse(kinds: Indices, memory: Floats, tally: Floats, now: float, period: float) -> None:
    """End the tracks that have been unseen for too long."""
    for slot in range(len(memory)):
        _lapse(memory[slot], tally[kinds[slot]], now, period)


@inlined
def _lapse(track: Floats, tally: Floats, now: float, period: float) -> None:
    if not track[SEEN] or abs(now - track[LAST_TIME]) <= max(LOST_SECONDS, 3 * period):
        return
    if track[VISITING]:
        _leave(track, tally, period)
    # Someone who vanishes just past a line, as into a doorway, has crossed it if they came from well before it.
    if track[NET] * track[SIDE] < 0 and track[FARTHEST] - track[ACROSS] * track[SIDE] >= 2 * track[LAST_MARGIN]:
        tally[BACKWARD if track[SIDE] > 0 else FORWARD] += 1
    for field in range(MEMORY):
        track[field] = 0


@inlined
def _take_over(
    track: Floats, point: Floats, kind: int, kinds: Indices, memory: Floats, now: float, period: float
) -> None:
    """Nobody appears out of thin air, so a new id need not cut a visit in two."""
    nearest, reach = -1, REACH * point[MARGIN]
    for slot in range(len(memory)):
        if (
            kinds[slot] == kind
            and memory[slot, VISITING]
            and 1.5 * period < now - memory[slot, LAST_TIME] <= LOST_SECONDS
        ):
            distance = np.hypot(memory[slot, LAST_X] - point[X], memory[slot, LAST_Y] - point[Y])
            if distance < reach:
                nearest, reach = slot, distance
    if nearest >= 0:
        for field in range(MEMORY):
            track[field], memory[nearest, field] = memory[nearest, field], 0


@inlined
def _leave(track: Floats, tally: Floats, period: float) -> None:
    dwell = max(track[LAST_INSIDE] - track[ENTERED], 0.0) + period
    track[VISITING] = 0
    tally[EXITS] += 1
    tally[DWELL] += dwell
    tally[LONGEST] = max(tally[LONGEST], dwell)


@inlined
def _cross(corners: Floats, point: Floats, track: Floats, tally: Floats) -> None:
    """NET sums the steps over the line, which cancel for someone who sways on it; a step round its end is none."""
    dx, dy = corners[1, X] - corners[0, X], corners[1, Y] - corners[0, Y]
    px, py = point[X] - corners[0, X], point[Y] - corners[0, Y]
    length = np.sqrt(dx * dx + dy * dy)
    across, along = (dx * py - dy * px) / length, (dx * px + dy * py) / length**2
    side = 1.0 if across >= 0 else -1.0
    if not track[SEEN]:
        track[SIDE] = side
    elif (across >= 0) != (track[ACROSS] >= 0):
        met = track[ALONG] + (along - track[ALONG]) * track[ACROSS] / (track[ACROSS] - across)
        if 0 <= met <= 1:
            track[NET] += side
    if abs(across) >= point[MARGIN]:
        if side != track[SIDE] and track[NET] * side > 0:
            tally[FORWARD if side > 0 else BACKWARD] += 1
        if side != track[SIDE]:
            track[FARTHEST] = 0
        track[SIDE], track[NET] = side, 0
    track[FARTHEST] = max(track[FARTHEST], across * track[SIDE])
    track[ACROSS], track[ALONG], track[LAST_MARGIN] = across, along, point[MARGIN]


@inlined
def _inside(corners: Floats, x: float, y: float) -> bool:
    """By the parity of the edges to the point's right."""
    inside = False
    for at in range(len(corners)):
        x0, y0, x1, y1 = corners[at - 1, X], corners[at - 1, Y], corners[at, X], corners[at, Y]
        if (y0 > y) != (y1 > y) and x < x0 + (x1 - x0) * (y - y0) / (y1 - y0):
            inside = not inside
    return inside


@inlined
def _well_outside(corners: Floats, point: Floats) -> bool:
    for at in range(len(corners)):
        dx, dy = corners[at, X] - corners[at - 1, X], corners[at, Y] - corners[at - 1, Y]
        px, py = point[X] - corners[at - 1, X], point[Y] - corners[at - 1, Y]
        along = min(max((dx * px + dy * py) / max(dx * dx + dy * dy, 1e-18), 0.0), 1.0)
        if np.hypot(px - along * dx, py - along * dy) < point[MARGIN]:
            return False
    return True
