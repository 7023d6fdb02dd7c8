"""JDE: Wang et al., "Towards Real-Time Multi-Object Tracking", ECCV 2020, with the passes and values of FairMOT."""

import math
from dataclasses import dataclass

import numpy as np

from mot_cli.api import hookimpl, option
from mot_cli.api.arrays import CLASS, DETECTION, ID, TrackRows
from mot_cli.api.tracking import (
    AXIS_H,
    AXIS_X,
    AXIS_Y,
    ELAPSED,
    FPS,
    MATCH,
    STREAK,
    TRACK_COLUMNS,
    VARIANCE,
    Floats,
    KernelTracker,
    Settings,
    Tracker,
    age,
    candidates,
    centre_and_size,
    inlined,
    kernel,
    match,
    report,
    set_box,
    touching,
    unit_rows,
    usable,
    with_templates,
)

from .bytetrack import ASPECT_MEASUREMENT_NOISE, AXIS_ASPECT, POSITION_NOISE, correct, predict, settle, start

APPEARANCE_WEIGHT = 0.98
GATE = 9.4877  # the squared Mahalanobis distance within which 95% of a track's boxes fall: chi-squared, 4 degrees
FOLLOWED_IOU, UNCONFIRMED_IOU = 0.5, 0.3
BLIND_IOU = 0.2  # without embeddings, overlap has to do the first pass's work too
TEMPLATE_MOMENTUM = 0.9
TEMPLATE = TRACK_COLUMNS  # a track's embedding runs from here to the end of its row


@dataclass(frozen=True)
class Options:
    min_score: float = option(0.4, "detections below this score are ignored", low=0, high=1, search=(0.2, 0.8))
    max_cost: float = option(0.4, "the greatest cost of a match by appearance and motion", low=0, high=2)
    max_lost: float = option(1.0, "seconds for which a lost track is kept", low=0, high=3600, search=(0.3, 3))


@kernel
def step(tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    """A frame on boxes alone."""
    tracks, detections = _open(tracks, boxes, scene, settings)
    return _close(tracks, detections, scene, True)


@kernel
def step_with_embeddings(
    tracks: Floats, boxes: Floats, vectors: Floats, scene: Floats, settings: Settings
) -> tuple[Floats, TrackRows]:
    """`vectors` has a unit row for each box."""
    tracks, detections = _open(tracks, boxes, scene, settings)
    _match_by_appearance(tracks, detections, vectors, settings[0].max_cost)
    tracks, rows = _close(tracks, detections, scene, False)
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            _learn(tracks[t], vectors[int(tracks[t, DETECTION])])
    return tracks, rows


@kernel
def _open(tracks: Floats, boxes: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    tracks = age(tracks, scene, settings[0].max_lost)
    for t in range(len(tracks)):
        predict(tracks[t], scene[ELAPSED] * scene[FPS])
    return tracks, usable(boxes, settings[0].min_score)


@kernel
def _match_by_appearance(tracks: Floats, detections: TrackRows, vectors: Floats, max_cost: float) -> None:
    """Confirmed tracks, lost ones too, with the boxes of their class inside their gates."""
    gates = np.empty((len(tracks), ID), np.float64)
    for t in range(len(tracks)):
        track, noise = tracks[t], POSITION_NOISE * tracks[t, AXIS_H] ** 2
        across, down = GATE * (track[AXIS_X + VARIANCE] + noise), GATE * (track[AXIS_Y + VARIANCE] + noise)
        set_box(gates[t], track[AXIS_X], track[AXIS_Y], 2 * math.sqrt(across), 2 * math.sqrt(down))
    pairs = touching(gates, detections)
    gains = np.zeros(len(pairs), np.float64)
    for pair in range(len(pairs)):
        track, detection = tracks[pairs[pair, 0]], detections[pairs[pair, 1]]
        motion = _mahalanobis(track, detection)
        if track[ID] > 0 and track[CLASS] == detection[CLASS] and motion <= GATE:
            appearance = 1 - _cosine(track, vectors[int(detection[DETECTION])])
            gains[pair] = max_cost - (APPEARANCE_WEIGHT * appearance + (1 - APPEARANCE_WEIGHT) * motion)
    match(tracks, detections, pairs, gains)


@kernel
def _close(tracks: Floats, detections: TrackRows, scene: Floats, blind: bool) -> tuple[Floats, TrackRows]:
    """The passes by overlap, and the life cycle."""
    least = BLIND_IOU if blind else FOLLOWED_IOU
    pairs, ious = candidates(tracks, detections, min(least, UNCONFIRMED_IOU))
    second, third = np.empty(len(pairs), np.float64), ious
    for pair in range(len(pairs)):
        confirmed, followed = tracks[pairs[pair, 0], ID] > 0, tracks[pairs[pair, 0], STREAK] > 0
        second[pair] = (confirmed & (followed | blind)) * (ious[pair] - least)
        third[pair] = (not confirmed) * (ious[pair] - UNCONFIRMED_IOU)
    match(tracks, detections, pairs, second)
    match(tracks, detections, pairs, third)
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            correct(tracks[t], detections[int(tracks[t, MATCH])])

    known = len(tracks)
    tracks = settle(tracks, detections, scene, 0.0)
    for t in range(known, len(tracks)):
        start(tracks[t])
    return tracks, report(tracks, 0.0)


@inlined
def _mahalanobis(track: Floats, detection: Floats) -> float:
    """Squared. The filter's four axes are independent, so it is a sum."""
    x, y, width, height = centre_and_size(detection)
    noise = POSITION_NOISE * track[AXIS_H] ** 2
    total = (width / height - track[AXIS_ASPECT]) ** 2 / (track[AXIS_ASPECT + VARIANCE] + ASPECT_MEASUREMENT_NOISE)
    for axis, value in ((AXIS_X, x), (AXIS_Y, y), (AXIS_H, height)):
        total += (value - track[axis]) ** 2 / (track[axis + VARIANCE] + noise)
    return total


@inlined
def _cosine(track: Floats, vector: Floats) -> float:
    total = 0.0
    for index in range(len(vector)):
        total += track[TEMPLATE + index] * vector[index]
    return total


@inlined
def _learn(track: Floats, vector: Floats) -> None:
    """A moving average of unit length. A new track's is zero, and so becomes its first vector."""
    template, square = track[TEMPLATE:], 0.0
    for index in range(len(vector)):
        template[index] = TEMPLATE_MOMENTUM * template[index] + (1 - TEMPLATE_MOMENTUM) * vector[index]
        square += template[index] ** 2
    scale = 1 / math.sqrt(square) if square else 0.0
    for index in range(len(vector)):
        template[index] *= scale


class Jde(KernelTracker):
    """JDE: matches by a detector's embeddings within a motion gate, then by overlap, one class at a time."""

    options: Options
    Options = Options
    step_kernel = staticmethod(step)
    bundle_modules = (".bytetrack",)

    @property
    def min_score(self) -> float:
        return self.options.min_score

    def advance(self, boxes: Floats, elapsed: float) -> TrackRows:
        if self.embeddings is None:
            return super().advance(boxes, elapsed)
        vectors = unit_rows(self.embeddings)
        tracks = with_templates(self.tracks, TEMPLATE, vectors.shape[1])
        self.set_scene(elapsed)
        self.tracks, rows = step_with_embeddings(tracks, boxes, vectors, self.scene, self.settings)
        return rows


@hookimpl
def mot_tracker() -> type[Tracker]:
    return Jde
