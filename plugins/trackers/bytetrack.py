"""ByteTrack: Zhang et al., "Multi-Object Tracking by Associating Every Detection Box", ECCV 2022, Algorithm 1."""

from dataclasses import dataclass

import numpy as np

from mot_cli.api import hookimpl, option
from mot_cli.api.arrays import ID, SCORE, TrackRows
from mot_cli.api.tracking import (
    AXIS_H,
    AXIS_W,
    AXIS_X,
    AXIS_Y,
    ELAPSED,
    FPS,
    FRAMES,
    MATCH,
    RATE,
    STREAK,
    Floats,
    KernelTracker,
    Pairs,
    Settings,
    Tracker,
    age,
    candidates,
    centre_and_size,
    confirm,
    correct_axis,
    drop,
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

LOW_SCORE_IOU = 0.5
UNCONFIRMED_SIMILARITY = 0.3

# Deep SORT's filter: centre, aspect ratio and height. Its deviations are fractions of the height, for each frame.
AXIS_ASPECT = AXIS_W
POSITION_NOISE, VELOCITY_NOISE = (1 / 20) ** 2, (1 / 160) ** 2
ASPECT_NOISE, ASPECT_RATE_NOISE, ASPECT_MEASUREMENT_NOISE = 1e-2**2, 1e-5**2, 1e-1**2
FIRST_POSITION_NOISE, FIRST_VELOCITY_NOISE = 2**2 * POSITION_NOISE, 10**2 * VELOCITY_NOISE


@dataclass(frozen=True)
class Options:
    high_score: float = option(0.6, "detections from this score up are matched first", low=0, high=1, search=(0.2, 0.8))
    low_score: float = option(0.1, "detections below this score are ignored", low=0, high=1)
    birth_score: float = option(0.7, "the score that starts a track", low=0, high=1, search=(0.3, 0.9))
    min_similarity: float = option(0.2, "the least IoU x score in the first pass", low=0, high=1, search=(0.05, 0.4))
    max_lost: float = option(1.0, "seconds for which a lost track is kept", low=0, high=3600, search=(0.3, 3))


@kernel
def step(tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    options = settings[0]
    detections = usable(boxes, options.low_score)
    tracks = age(tracks, scene, options.max_lost)
    for t in range(len(tracks)):
        predict(tracks[t], scene[ELAPSED] * scene[FPS])

    pairs, ious = candidates(tracks, detections, min(options.min_similarity, UNCONFIRMED_SIMILARITY))
    associate(tracks, detections, pairs, ious, np.empty(0, np.float64), options.high_score, options.min_similarity)
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            correct(tracks[t], detections[int(tracks[t, MATCH])])

    known = len(tracks)
    tracks = settle(tracks, detections, scene, max(options.birth_score, options.high_score))
    for t in range(known, len(tracks)):
        start(tracks[t])
    return tracks, report(tracks, 0.0)


@kernel
def associate(
    tracks: Floats, detections: TrackRows, pairs: Pairs, ious: Floats, likeness: Floats, high: float, least: float
) -> None:
    """BYTE's passes. `likeness` is empty, or each pair's similarity by appearance, which counts where it is greater."""
    first, second, third = np.empty(len(pairs), np.float64), np.empty(len(pairs), np.float64), ious
    for pair in range(len(pairs)):
        t, score = pairs[pair, 0], detections[pairs[pair, 1], SCORE]
        similarity = max(ious[pair] * score, likeness[pair] if len(likeness) else 0.0)
        confirmed, followed, strong = tracks[t, ID] > 0, tracks[t, STREAK] > 0, score >= high
        first[pair] = (confirmed & strong) * (similarity - least)
        second[pair] = (confirmed & followed & (not strong)) * (ious[pair] - LOW_SCORE_IOU)
        third[pair] = ((not confirmed) & strong) * (similarity - UNCONFIRMED_SIMILARITY)
    match(tracks, detections, pairs, first)  # high scores, with followed and lost tracks
    match(tracks, detections, pairs, second)  # low scores, with the followed tracks that remain
    match(tracks, detections, pairs, third)  # the high scores that remain, with the last frame's new tracks


@kernel
def settle(tracks: Floats, detections: TrackRows, scene: Floats, birth_score: float) -> Floats:
    """A second detection in a row confirms a track. Free detections start tracks, trusted at once in frame 1."""
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            observe(tracks[t], detections[int(tracks[t, MATCH])])
            confirm(tracks[t], scene)
        elif tracks[t, ID] == 0:
            drop(tracks[t])
    tracks = spawn(tracks, detections, birth_score)
    if scene[FRAMES] == 1:
        for t in range(len(tracks)):
            confirm(tracks[t], scene)
    return tracks


@inlined
def start(track: Floats) -> None:
    x, y, width, height = centre_and_size(track)
    for axis, value in ((AXIS_X, x), (AXIS_Y, y), (AXIS_H, height)):
        start_axis(track, axis, value, FIRST_POSITION_NOISE * height * height, FIRST_VELOCITY_NOISE * height * height)
    start_axis(track, AXIS_ASPECT, width / height, ASPECT_NOISE, ASPECT_RATE_NOISE)


@inlined
def predict(track: Floats, frames: float) -> None:
    if track[STREAK] == 0:
        track[AXIS_H + RATE] = 0.0
    keep_positive(track, AXIS_H, frames)
    keep_positive(track, AXIS_ASPECT, frames)
    scale = track[AXIS_H] * track[AXIS_H]
    predict_axis(track, AXIS_X, frames, POSITION_NOISE * scale, VELOCITY_NOISE * scale)
    predict_axis(track, AXIS_Y, frames, POSITION_NOISE * scale, VELOCITY_NOISE * scale)
    predict_axis(track, AXIS_H, frames, POSITION_NOISE * scale, VELOCITY_NOISE * scale)
    predict_axis(track, AXIS_ASPECT, frames, ASPECT_NOISE, ASPECT_RATE_NOISE)
    set_box(track, track[AXIS_X], track[AXIS_Y], track[AXIS_ASPECT] * track[AXIS_H], track[AXIS_H])


@inlined
def correct(track: Floats, detection: Floats) -> None:
    x, y, width, height = centre_and_size(detection)
    noise = POSITION_NOISE * track[AXIS_H] * track[AXIS_H]
    correct_axis(track, AXIS_X, x, noise)
    correct_axis(track, AXIS_Y, y, noise)
    correct_axis(track, AXIS_H, height, noise)
    correct_axis(track, AXIS_ASPECT, width / height, ASPECT_MEASUREMENT_NOISE)
    set_box(track, track[AXIS_X], track[AXIS_Y], track[AXIS_ASPECT] * track[AXIS_H], track[AXIS_H])


class ByteTrack(KernelTracker):
    """ByteTrack: matches confident boxes first, then keeps tracks alive with the weak ones."""

    options: Options
    Options = Options
    step_kernel = staticmethod(step)

    @property
    def min_score(self) -> float:
        return self.options.low_score


@hookimpl
def mot_tracker() -> type[Tracker]:
    return ByteTrack
