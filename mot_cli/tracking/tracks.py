"""The table of live tracks, and their life cycle.

A frame goes: `usable` detections, `age` the table, predict, `candidates`, one `match` for each pass, correct and
`observe` the matched, `spawn` the new, `confirm` the trusted, `report`.
"""

import math
from typing import cast

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, CLASS, DETECTION, ID, SCORE, X1, X2, Y1, Y2, TrackRows
from ..core.compiled import inlined, kernel
from .assignment import assign
from .internal import internal
from .kalman import AXIS_COLUMNS, RATE, scale_axis
from .order import ROOM_PER_ROW, left_to_right
from .overlap import Floats, Pairs, overlaps

# A track's row begins as TrackRows does, with id 0 until it is confirmed. Then:
ROW_COLUMNS = DETECTION + 1
MATCH = ROW_COLUMNS  # its row of this frame's detections, or -1
UNSEEN = MATCH + 1  # seconds since its last detection
HITS = UNSEEN + 1  # detections in its life
STREAK = HITS + 1  # consecutive frames with a detection; before `observe`, 0 means that it was lost
# Four filters. As NumPy integers, since Numba compiles a callee anew for each plain constant that it is given.
AXIS_X, AXIS_Y, AXIS_W, AXIS_H = cast("list[int]", STREAK + 1 + AXIS_COLUMNS * np.arange(4, dtype=np.int64))
TRACK_COLUMNS = int(AXIS_H) + AXIS_COLUMNS  # a tracker's own columns start here

# A detection's row is TrackRows too, and where the id would be:
OWNER = ID  # the row of the track that took it, or -1

# The scene: what is true of the whole tracker.
SCENE_FIELDS = 5  # a tracker's own fields start here
ELAPSED, FPS, FRAMES, LAST_ID, MOVED = range(SCENE_FIELDS)
"""Seconds since the last frame; the nominal rate; frames so far, this one too; the last id; 1 if `motion` was given."""

MIN_SIZE, MAX_COORDINATE = 1e-6, 1e9
_ROUNDING = 1e-6  # seconds


@kernel
def usable(boxes: Floats, min_score: float) -> TrackRows:
    """The (N, 5) or (N, 6) boxes that are finite, have an area and score enough, each with its index.

    They come from left to right, in whatever order they were given.
    """
    picked = np.empty((1 + ROOM_PER_ROW) * len(boxes), np.int64)  # the row numbers, then room to sort them
    has_class, count = boxes.shape[1] > BOX_CLASS, 0
    for i in range(len(boxes)):
        x1, y1, x2, y2, score = boxes[i, X1], boxes[i, Y1], boxes[i, X2], boxes[i, Y2], boxes[i, BOX_SCORE]
        kind = boxes[i, BOX_CLASS] if has_class else 0.0
        finite = abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(score) + abs(kind) < MAX_COORDINATE
        picked[count] = i
        count += finite & (x2 - x1 >= MIN_SIZE) & (y2 - y1 >= MIN_SIZE) & (score >= min_score)
    left_to_right(boxes, picked[:count], picked[count:])
    detections = np.empty((count, ROW_COLUMNS), np.float64)
    for d in range(count):
        i = picked[d]
        for edge in range(ID):
            detections[d, edge] = boxes[i, edge]
        detections[d, OWNER], detections[d, SCORE], detections[d, DETECTION] = -1.0, boxes[i, BOX_SCORE], i
        detections[d, CLASS] = boxes[i, BOX_CLASS] if has_class else 0.0
    return detections


@kernel
def age(tracks: Floats, scene: Floats, max_lost: float) -> Floats:
    """Open a frame: the table without the dropped, and those missing for over `max_lost` seconds before it."""
    elapsed, limit = scene[ELAPSED], max_lost + 1 / scene[FPS] + _ROUNDING
    scene[FRAMES] += 1
    count, index = len(tracks), 0
    while index < count:
        if tracks[index, UNSEEN] + elapsed > limit:
            count -= 1
            for column in range(tracks.shape[1]):
                tracks[index, column] = tracks[count, column]
            continue
        if tracks[index, MATCH] < 0:
            tracks[index, STREAK] = 0
        tracks[index, UNSEEN] += elapsed
        tracks[index, MATCH] = tracks[index, DETECTION] = -1
        index += 1
    return tracks[:count]


@kernel
def candidates(tracks: Floats, detections: TrackRows, least: float) -> tuple[Pairs, Floats]:
    """The pairs of a track and a detection of its class whose IoU is `least` or more, and those IoUs."""
    pairs, ious = overlaps(tracks, detections, least)
    kept = 0
    for pair in range(len(pairs)):
        t, d = pairs[pair, 0], pairs[pair, 1]
        pairs[kept, 0], pairs[kept, 1], ious[kept] = t, d, ious[pair]
        kept += tracks[t, CLASS] == detections[d, CLASS]
    return pairs[:kept], ious[:kept]


@kernel(_nrt=False)
def match(tracks: Floats, detections: TrackRows, pairs: Pairs, gains: Floats) -> None:
    """One pass: set MATCH and OWNER by the best assignment of those still free. The others' gains are zeroed."""
    possible = False
    for pair in range(len(pairs)):
        free = (tracks[pairs[pair, 0], MATCH] < 0) & (detections[pairs[pair, 1], OWNER] < 0)
        gains[pair] = gains[pair] if free else 0.0
        possible |= gains[pair] > 0
    if possible:
        _take_best(tracks, detections, pairs, gains)


@internal
def _take_best(tracks: Floats, detections: TrackRows, pairs: Pairs, gains: Floats) -> None:
    chosen = assign(pairs, gains, len(tracks), len(detections))
    for t in range(len(tracks)):
        if chosen[t] >= 0:
            tracks[t, MATCH], detections[chosen[t], OWNER] = chosen[t], t


@inlined
def observe(track: Floats, detection: Floats) -> None:
    """Note that a track was seen. Its filters and box are the tracker's to correct."""
    track[SCORE], track[CLASS], track[DETECTION] = detection[SCORE], detection[CLASS], detection[DETECTION]
    track[UNSEEN] = 0.0
    track[HITS] += 1
    track[STREAK] += 1


@kernel
def spawn(tracks: Floats, detections: TrackRows, min_score: float) -> Floats:
    """The table with an unconfirmed track added at its end for each free detection that scores enough.

    A new track has its detection's box, is matched to it and has observed it. Its other columns are zero.
    """
    count, width = tracks.shape
    births = 0
    for d in range(len(detections)):
        births += (detections[d, OWNER] < 0) & (detections[d, SCORE] >= min_score)
    if not births:
        return tracks
    grown = np.empty((count + births, width), np.float64)
    for t in range(count):
        for column in range(width):
            grown[t, column] = tracks[t, column]
    for d in range(len(detections)):
        if detections[d, OWNER] < 0 and detections[d, SCORE] >= min_score:
            for column in range(width):
                grown[count, column] = detections[d, column] if column < ID else 0.0
            observe(grown[count], detections[d])
            grown[count, MATCH], detections[d, OWNER] = d, count
            count += 1
    return grown


@inlined
def confirm(track: Floats, scene: Floats) -> None:
    """Give a track the next id, if it has none. Only then is it reported, so ids count people."""
    if track[ID] == 0:
        scene[LAST_ID] += 1
        track[ID] = scene[LAST_ID]


@inlined
def drop(track: Floats) -> None:
    """End a track; the next `age` frees its row."""
    track[UNSEEN] = np.inf


@kernel
def report(tracks: Floats, coast: float) -> TrackRows:
    """The confirmed tracks that were seen in this frame, or predicted for less than `coast` seconds."""
    rows = np.empty((len(tracks), ROW_COLUMNS), np.float64)
    count = 0
    for t in range(len(tracks)):
        for column in range(ROW_COLUMNS):
            rows[count, column] = tracks[t, column]
        count += (tracks[t, ID] > 0) & ((tracks[t, DETECTION] >= 0) | (tracks[t, UNSEEN] < coast))
    return rows[:count]


@inlined
def centre_and_size(box: Floats) -> tuple[float, float, float, float]:
    """A row's box as x, y, width and height."""
    return (box[X1] + box[X2]) / 2, (box[Y1] + box[Y2]) / 2, box[X2] - box[X1], box[Y2] - box[Y1]


@inlined
def set_box(track: Floats, x: float, y: float, width: float, height: float) -> None:
    """Write a row's box from its centre and size. The size is kept above zero."""
    half_width, half_height = max(width, MIN_SIZE) / 2, max(height, MIN_SIZE) / 2
    track[X1], track[Y1], track[X2], track[Y2] = x - half_width, y - half_height, x + half_width, y + half_height


@inlined
def follow_camera(tracks: Floats, motion: Floats) -> None:
    """Move filters of centre, width and height by a 2x3 affine. Rotation's coupling of the variances is left out."""
    xx, xy, yx, yy = motion[0, 0], motion[0, 1], motion[1, 0], motion[1, 1]
    zoom_x, zoom_y = math.sqrt(xx * xx + yx * yx), math.sqrt(xy * xy + yy * yy)
    for t in range(len(tracks)):
        track = tracks[t]
        x, y, rate_x, rate_y = track[AXIS_X], track[AXIS_Y], track[AXIS_X + RATE], track[AXIS_Y + RATE]
        for axis, zoom in ((AXIS_X, zoom_x), (AXIS_Y, zoom_y), (AXIS_W, zoom_x), (AXIS_H, zoom_y)):
            scale_axis(track, axis, zoom)
        track[AXIS_X], track[AXIS_Y] = xx * x + xy * y + motion[0, 2], yx * x + yy * y + motion[1, 2]
        track[AXIS_X + RATE], track[AXIS_Y + RATE] = xx * rate_x + xy * rate_y, yx * rate_x + yy * rate_y
