"""What hindsight adds to any tracker's output: fragments are linked, gaps filled and paths smoothed."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import CLASS, DETECTION, FRAME, ID, X1, X2, Y1, Y2
from ..core.compiled import kernel
from ..core.errors import MotError
from ..core.table import Table
from .assignment import assign
from .overlap import Floats, Indices, Pairs, touching

MAX_GAP_SECONDS = 2.0  # for linking and for filling
SMOOTHING_SECONDS, SMOOTHING_REACH = 0.07, 3  # a Gaussian's deviation, and where it is cut off, in deviations
MAX_SMOOTHING_FRAMES = 64  # each way, however little time they span
MAX_FILLED_ROWS = 20_000_000

END_SECONDS = 0.7  # a fragment's place, speed and height at each end are fitted over this long
MIN_TIME_VARIANCE = 0.03**2  # a fit over less time than this gives a speed near zero
PLACE_ERROR, SPEED_ERROR, SIZE_ERROR = 0.1, 0.15, 0.12  # deviations in heights, heights a second, and log heights
DOWN_WEIGHT = 2.0  # people move less down the picture than across it
MAX_LINK_COST = 5.0
WALKING_SPEED = 0.15  # heights a second; two who walk in opposite ways are one who left and one who came

_TIME, _X, _Y, _SPEED_X, _SPEED_Y, _HEIGHT, _KIND = range(7)  # the columns that describe a fragment's end


def refine(tracks: Table) -> Table:
    """Better tracks, with ids renumbered from 1. Filled rows, with detection index -1, replace the predicted ones."""
    clock = _clock(tracks)
    rows = _by_track(tracks.rows[tracks.rows[:, DETECTION] >= 0])
    if len(rows):
        rows[:, ID] = _linked_ids(rows, clock(rows))
        rows = _by_track(rows)
        rows = _filled(rows, clock(rows))
        rows = _smoothed(rows, clock(rows))
    return replace(tracks, rows=rows[np.argsort(rows[:, FRAME], kind="stable")])


def _clock(tracks: Table) -> Callable[[Floats], Floats]:
    """A function from rows to their times in seconds."""
    stamps, fps = tracks.timestamps, tracks.fps
    if stamps is not None:
        return lambda rows: stamps[rows[:, FRAME].astype(np.int64) - tracks.first] - stamps[:1]
    if not fps:
        raise MotError("refining tracks needs their frame rate or timestamps; give --fps")
    return lambda rows: rows[:, FRAME] / fps


def _by_track(rows: Floats) -> Floats:
    return rows[np.lexsort((rows[:, FRAME], rows[:, ID]))]


def _linked_ids(rows: Floats, times: Floats) -> Indices:
    """Each row's id, once every fragment has taken that of the one it continues."""
    _, firsts, fragment = np.unique(rows[:, ID], return_index=True, return_inverse=True)
    lasts = np.append(firsts[1:], len(rows)) - 1
    tails, heads = _ends(rows, fragment, times, lasts), _ends(rows, fragment, times, firsts)
    pairs = _within_reach(tails, heads)
    successors = assign(pairs, MAX_LINK_COST - _cost(tails[pairs[:, 0]], heads[pairs[:, 1]]), len(tails), len(heads))
    chain = np.arange(len(firsts))
    linked = np.flatnonzero(successors >= 0)
    for each in linked[np.argsort(tails[linked, _TIME])].tolist():
        chain[successors[each]] = chain[each]
    return np.unique(chain, return_inverse=True)[1][fragment] + 1


def _ends(rows: Floats, fragment: Indices, times: Floats, end_rows: Indices) -> Floats:
    """Each fragment's state at one end, from a straight line through the boxes near it."""
    offsets = times - times[end_rows][fragment]
    near = np.abs(offsets) <= END_SECONDS
    boxes, fragment, offsets = rows[near], fragment[near], offsets[near]
    counts = np.bincount(fragment)

    def mean(values: Floats) -> Floats:
        return np.bincount(fragment, values) / counts

    middle = mean(offsets)
    offsets = offsets - middle[fragment]
    centres = (boxes[:, X1] + boxes[:, X2]) / 2, (boxes[:, Y1] + boxes[:, Y2]) / 2
    speeds = [mean(offsets * values) / (mean(offsets**2) + MIN_TIME_VARIANCE) for values in centres]
    places = [mean(values) - speed * middle for values, speed in zip(centres, speeds, strict=True)]
    heights = mean(boxes[:, Y2] - boxes[:, Y1])
    return np.column_stack([times[end_rows], *places, *speeds, heights, rows[end_rows, CLASS]])


def _within_reach(tails: Floats, heads: Floats) -> Pairs:
    """The pairs of an end and a later start of its class that it could get to, found one span of time at a time."""
    places, arrivals = tails[:, [_X, _Y]], tails[:, [_X, _Y]] + MAX_GAP_SECONDS * tails[:, [_SPEED_X, _SPEED_Y]]
    margin = tails[:, [_HEIGHT]] * math.sqrt(MAX_LINK_COST) * math.hypot(PLACE_ERROR, SPEED_ERROR * MAX_GAP_SECONDS)
    reach = np.hstack([np.minimum(places, arrivals) - margin, np.maximum(places, arrivals) + margin])
    starts = heads[:, [_X, _Y, _X, _Y]]

    ending, starting = np.argsort(tails[:, _TIME]), np.argsort(heads[:, _TIME])
    tail_spans, head_spans = tails[ending, _TIME] // MAX_GAP_SECONDS, heads[starting, _TIME] // MAX_GAP_SECONDS
    found = []
    for span in np.unique(tail_spans):
        before = ending[slice(*np.searchsorted(tail_spans, [span, span + 1]))]
        after = starting[slice(*np.searchsorted(head_spans, [span, span + 2]))]
        near = touching(np.ascontiguousarray(reach[before]), np.ascontiguousarray(starts[after]))
        before, after = before[near[:, 0]], after[near[:, 1]]
        gap = heads[after, _TIME] - tails[before, _TIME]
        possible = (gap > 0) & (gap <= MAX_GAP_SECONDS) & (tails[before, _KIND] == heads[after, _KIND])
        found.append(np.column_stack([before[possible], after[possible]]))
    return np.concatenate(found)


def _cost(tails: Floats, heads: Floats) -> Floats:
    """The squared deviations by which each end, carried over the gap, misses the other; and a price for a long gap."""
    gap = heads[:, _TIME] - tails[:, _TIME]
    misses = sum(
        (weight * (heads[:, place] - tails[:, place] - end[:, speed] * gap)) ** 2
        for end in (tails, heads)
        for place, speed, weight in ((_X, _SPEED_X, 1.0), (_Y, _SPEED_Y, DOWN_WEIGHT))
    )
    variance = PLACE_ERROR**2 + (SPEED_ERROR * gap) ** 2
    distance = misses / (2 * variance * tails[:, _HEIGHT] * heads[:, _HEIGHT])
    growth = np.log(heads[:, _HEIGHT] / tails[:, _HEIGHT]) / SIZE_ERROR
    along = tails[:, _SPEED_X] * heads[:, _SPEED_X] + tails[:, _SPEED_Y] * heads[:, _SPEED_Y]
    opposed = along < -((WALKING_SPEED * tails[:, _HEIGHT]) ** 2)
    return distance + growth**2 + np.log(variance / PLACE_ERROR**2) + MAX_LINK_COST * opposed


def _filled(rows: Floats, times: Floats) -> Floats:
    """With a row, on the straight line between its neighbours, for each frame of each short gap."""
    bridged = (np.diff(rows[:, ID]) == 0) & (np.diff(times) <= MAX_GAP_SECONDS)
    steps = np.append(np.where(bridged, np.diff(rows[:, FRAME]), 1), 1).astype(np.int64)
    if steps.sum() - len(rows) > MAX_FILLED_ROWS:
        raise MotError(f"filling the gaps would add over {MAX_FILLED_ROWS:,} rows; check --fps, or track in parts")
    source = np.repeat(np.arange(len(rows)), steps)
    offsets = np.arange(len(source)) - (np.cumsum(steps) - steps)[source]
    filled, added = rows[source], np.flatnonzero(offsets)
    before = source[added]
    filled[added, :ID] += (offsets[added] / steps[before])[:, None] * (rows[before + 1, :ID] - rows[before, :ID])
    filled[added, FRAME] += offsets[added]
    filled[added, DETECTION] = -1
    return filled


@kernel
def _smoothed(rows: Floats, times: Floats) -> Floats:
    """Each box as a mean of those around it in time. Neighbours count in pairs, so a steady walk stays as it is."""
    smooth = rows.copy()
    for row in range(len(rows)):
        total = 1.0
        for step in range(1, min(row + 1, len(rows) - row)):
            before, after = row - step, row + step
            deviations = (times[after] - times[before]) / (2 * SMOOTHING_SECONDS)
            unbroken = rows[before, ID] == rows[after, ID] and rows[after, FRAME] - rows[before, FRAME] == 2 * step
            if not unbroken or deviations > SMOOTHING_REACH or step > MAX_SMOOTHING_FRAMES:
                break
            weight = math.exp(-deviations * deviations / 2)
            total += 2 * weight
            for edge in range(ID):
                smooth[row, edge] += weight * (rows[before, edge] + rows[after, edge])
        for edge in range(ID):
            smooth[row, edge] /= total
    return smooth
