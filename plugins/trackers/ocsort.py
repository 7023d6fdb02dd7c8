"""OC-SORT: Cao et al., "Observation-Centric SORT: Rethinking SORT for Robust Multi-Object Tracking", CVPR 2023."""

import math
from dataclasses import dataclass

import numpy as np

from mot_cli.api import hookimpl, option
from mot_cli.api.arrays import SCORE, TrackRows
from mot_cli.api.tracking import (
    AXIS_H,
    AXIS_W,
    AXIS_X,
    AXIS_Y,
    ELAPSED,
    FPS,
    FRAMES,
    HITS,
    MATCH,
    OWNER,
    RATE,
    SCENE_FIELDS,
    STREAK,
    TRACK_COLUMNS,
    UNSEEN,
    Floats,
    KernelTracker,
    Settings,
    Tracker,
    age,
    candidates,
    centre_and_size,
    confirm,
    correct_axis,
    inlined,
    keep_positive,
    kernel,
    match,
    observe,
    predict_axis,
    report,
    set_box,
    spawn,
    start_axis,
    usable,
)

# SORT's filter: centre, area and a constant aspect ratio. Variances are in pixels, for each frame.
AXIS_AREA, AXIS_ASPECT = AXIS_W, AXIS_H
FIRST_VARIANCE, FIRST_RATE_VARIANCE = 10.0, 1e4
NOISE, CENTRE_RATE_NOISE, AREA_RATE_NOISE = 1.0, 1e-2, 1e-4
CENTRE_MEASUREMENT_NOISE, SHAPE_MEASUREMENT_NOISE = 1.0, 10.0
MAX_VIRTUAL_STEPS = 300

# A track also keeps its last observation, the earlier one that directions start from, its direction as a unit
# vector, and a ring of its latest observations' times and centres.
LAST_X, LAST_Y, LAST_W, LAST_H, ORIGIN_X, ORIGIN_Y, HEADING_X, HEADING_Y, RING = range(TRACK_COLUMNS, TRACK_COLUMNS + 9)
RING_SIZE = 8
RING_TIME, RING_X, RING_Y, COLUMNS = range(RING, RING + 4 * RING_SIZE, RING_SIZE)
CLOCK = SCENE_FIELDS
ROUNDING = 1e-6


@dataclass(frozen=True)
class Options:
    min_score: float = option(0.6, "detections below this score are ignored", low=0, high=1, search=(0.2, 0.8))
    min_iou: float = option(0.3, "the least IoU of a match", low=0, high=1, search=(0.1, 0.5))
    momentum: float = option(
        0.2, "the weight of keeping direction (the paper's lambda)", low=0, high=1, search=(0, 0.5)
    )
    momentum_span: float = option(0.1, "seconds over which direction is taken", low=0, high=10, search=(0.03, 0.25))
    min_hits: int = option(3, "detections in a row that confirm a track", low=0, high=1000, search=(1, 4))
    max_lost: float = option(1.0, "seconds for which a lost track is kept", low=0, high=3600, search=(0.3, 3))


@kernel
def step(tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    options = settings[0]
    detections = usable(boxes, options.min_score)
    tracks = age(tracks, scene, options.max_lost)
    scene[CLOCK] += scene[ELAPSED]

    # Step 1: match the predictions by IoU and observation-centric momentum (OCM).
    for t in range(len(tracks)):
        _predict(tracks[t], tracks[t, UNSEEN] * scene[FPS])
        _choose_origin(tracks[t], scene[CLOCK] - options.momentum_span - ROUNDING)
    pairs, gains = candidates(tracks, detections, options.min_iou)
    for pair in range(len(pairs)):
        gains[pair] += options.momentum * _consistency(tracks[pairs[pair, 0]], detections[pairs[pair, 1]])
    match(tracks, detections, pairs, gains)

    # Step 2: observation-centric recovery (OCR) matches what remains by the last observations.
    for t in range(len(tracks)):
        set_box(tracks[t], tracks[t, LAST_X], tracks[t, LAST_Y], tracks[t, LAST_W], tracks[t, LAST_H])
    _recover(tracks, detections, options.min_iou)

    # Steps 3 and 4: update the matched, with observation-centric re-update (ORU) over any gap; start the new.
    known = len(tracks)
    tracks = spawn(tracks, detections, options.min_score)
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            track, detection = tracks[t], detections[int(tracks[t, MATCH])]
            if t < known:
                _re_update(track, detection, track[UNSEEN] * scene[FPS])
                observe(track, detection)
            else:
                _start(track)
            _remember(track, detection, scene[CLOCK])
            if track[STREAK] >= options.min_hits or scene[FRAMES] == 1:
                confirm(track, scene)
    return tracks, report(tracks, 0.0)


@inlined
def _start(track: Floats) -> None:
    x, y, width, height = centre_and_size(track)
    for axis, value in ((AXIS_X, x), (AXIS_Y, y), (AXIS_AREA, width * height)):
        start_axis(track, axis, value, FIRST_VARIANCE, FIRST_RATE_VARIANCE)
    start_axis(track, AXIS_ASPECT, width / height, FIRST_VARIANCE, 0.0)
    track[ORIGIN_X], track[ORIGIN_Y] = x, y


@inlined
def _predict(track: Floats, frames: float) -> None:
    """Only the box moves. The filter stays at the last observation, which is where ORU would rewind it to."""
    area = track[AXIS_AREA] + frames * track[AXIS_AREA + RATE]
    width = math.sqrt((area if area > 0 else track[AXIS_AREA]) * track[AXIS_ASPECT])
    x, y = track[AXIS_X] + frames * track[AXIS_X + RATE], track[AXIS_Y] + frames * track[AXIS_Y + RATE]
    set_box(track, x, y, width, width / track[AXIS_ASPECT])


@inlined
def _choose_origin(track: Floats, since: float) -> None:
    """The oldest observation made since a time, or else the last."""
    hits = int(track[HITS])
    hit = hits - 1
    while hit > max(hits - RING_SIZE, 0) and track[RING_TIME + (hit - 1) % RING_SIZE] >= since:
        hit -= 1
    track[ORIGIN_X], track[ORIGIN_Y] = track[RING_X + hit % RING_SIZE], track[RING_Y + hit % RING_SIZE]


@inlined
def _direction(track: Floats, detection: Floats) -> tuple[float, float]:
    x, y, _, _ = centre_and_size(detection)
    across, down = x - track[ORIGIN_X], y - track[ORIGIN_Y]
    scale = 1 / (math.sqrt(across * across + down * down) + ROUNDING)
    return across * scale, down * scale


@inlined
def _consistency(track: Floats, detection: Floats) -> float:
    """From 1/2 straight ahead to -1/2 straight behind, linear in the angle, times the score. 0 with no direction."""
    across, down = _direction(track, detection)
    cosine = min(max(across * track[HEADING_X] + down * track[HEADING_Y], -1.0), 1.0)
    return math.asin(cosine) / math.pi * detection[SCORE]


@kernel
def _recover(tracks: Floats, detections: TrackRows, min_iou: float) -> None:
    free, rows = np.empty(detections.shape, np.float64), np.empty(len(detections), np.int64)
    count = 0
    for d in range(len(detections)):
        if detections[d, OWNER] < 0:
            for column in range(detections.shape[1]):
                free[count, column] = detections[d, column]
            rows[count] = d
            count += 1
    if count:
        pairs, ious = candidates(tracks, free[:count], min_iou)
        for pair in range(len(pairs)):
            pairs[pair, 1] = rows[pairs[pair, 1]]
        match(tracks, detections, pairs, ious)


@inlined
def _re_update(track: Floats, detection: Floats, frames: float) -> None:
    """Predict and correct along the straight line from the last observation to this one: one step, with no gap."""
    x, y, width, height = centre_and_size(detection)
    steps = int(min(max(frames + 0.5, 1.0), MAX_VIRTUAL_STEPS))
    time = frames / steps
    for remaining in range(steps - 1, -1, -1):
        back = remaining / steps
        virtual_width = width + back * (track[LAST_W] - width)
        virtual_height = height + back * (track[LAST_H] - height)
        keep_positive(track, AXIS_AREA, time)
        predict_axis(track, AXIS_X, time, NOISE, CENTRE_RATE_NOISE)
        predict_axis(track, AXIS_Y, time, NOISE, CENTRE_RATE_NOISE)
        predict_axis(track, AXIS_AREA, time, NOISE, AREA_RATE_NOISE)
        predict_axis(track, AXIS_ASPECT, time, NOISE, 0.0)
        correct_axis(track, AXIS_X, x + back * (track[LAST_X] - x), CENTRE_MEASUREMENT_NOISE)
        correct_axis(track, AXIS_Y, y + back * (track[LAST_Y] - y), CENTRE_MEASUREMENT_NOISE)
        correct_axis(track, AXIS_AREA, virtual_width * virtual_height, SHAPE_MEASUREMENT_NOISE)
        correct_axis(track, AXIS_ASPECT, virtual_width / virtual_height, SHAPE_MEASUREMENT_NOISE)


@inlined
def _remember(track: Floats, detection: Floats, now: float) -> None:
    """The observation, not the filter's estimate, is also the box that is reported."""
    x, y, width, height = centre_and_size(detection)
    track[HEADING_X], track[HEADING_Y] = _direction(track, detection)
    track[LAST_X], track[LAST_Y], track[LAST_W], track[LAST_H] = x, y, width, height
    slot = (int(track[HITS]) - 1) % RING_SIZE
    track[RING_TIME + slot], track[RING_X + slot], track[RING_Y + slot] = now, x, y
    set_box(track, x, y, width, height)


class OcSort(KernelTracker):
    """OC-SORT: trusts observations over predictions, for turns and occlusions."""

    options: Options
    Options = Options
    step_kernel = staticmethod(step)
    track_columns = COLUMNS
    scene_fields = CLOCK + 1

    @property
    def min_score(self) -> float:
        return self.options.min_score


@hookimpl
def mot_tracker() -> type[Tracker]:
    return OcSort
