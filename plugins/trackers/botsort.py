"""BoT-SORT: Aharon et al., "Robust Associations Multi-Pedestrian Tracking", 2022, Algorithm 1."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mot_cli.api import hookimpl, option, warn
from mot_cli.api.arrays import DETECTION, ID, SCORE, TrackRows
from mot_cli.api.tracking import (
    AXIS_H,
    AXIS_W,
    AXIS_X,
    AXIS_Y,
    ELAPSED,
    FPS,
    HITS,
    MATCH,
    MOVED,
    RATE,
    STREAK,
    TRACK_COLUMNS,
    Embedder,
    Floats,
    Indices,
    KernelTracker,
    Pairs,
    Settings,
    Tracker,
    age,
    candidates,
    centre_and_size,
    correct_axis,
    follow_camera,
    inlined,
    keep_positive,
    kernel,
    predict_axis,
    report,
    set_box,
    start_axis,
    unit_rows,
    usable,
    with_templates,
)

from . import bytetrack
from .bytetrack import (
    FIRST_POSITION_NOISE,
    FIRST_VELOCITY_NOISE,
    POSITION_NOISE,
    UNCONFIRMED_SIMILARITY,
    VELOCITY_NOISE,
    associate,
    settle,
)

NEAR_IOU = 0.5  # appearance counts only above this
TEMPLATE_MOMENTUM = 0.9
REFRESH_SECONDS = 0.3  # how often the embedder looks at a track that is not in doubt

# A track also keeps its HITS when its template last changed (0 if it has none), and then the template.
TEMPLATE_HITS, TEMPLATE = TRACK_COLUMNS, TRACK_COLUMNS + 1


@dataclass(frozen=True)
class BotSortOptions(bytetrack.Options):
    camera_motion: bool = option(False, "estimate the camera's motion from the frames")
    embedder: Path | None = option(None, "an ONNX model from RGB crops to appearance vectors")  # noqa: RUF009
    embedder_pixels: Literal["imagenet", "0-1", "0-255"] = option("imagenet", "the scaling that the embedder expects")
    max_distance: float = option(0.25, "the cosine distance under which two vectors look alike", low=0, high=2)


@kernel
def step(tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    """A frame on boxes alone. Appearance comes between the two halves."""
    tracks, detections, pairs, ious = propose(tracks, boxes, motion, scene, settings)
    return decide(tracks, detections, pairs, ious, np.empty(0, np.float64), scene, settings)


@kernel
def propose(
    tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings
) -> tuple[Floats, TrackRows, Pairs, Floats]:
    options = settings[0]
    detections = usable(boxes, options.low_score)
    tracks = age(tracks, scene, options.max_lost)
    for t in range(len(tracks)):
        _predict(tracks[t], scene[ELAPSED] * scene[FPS])
    if scene[MOVED]:
        follow_camera(tracks, motion)
    for t in range(len(tracks)):
        _show(tracks[t])
    pairs, ious = candidates(tracks, detections, min(options.min_similarity, UNCONFIRMED_SIMILARITY))
    return tracks, detections, pairs, ious


@kernel
def decide(
    tracks: Floats,
    detections: TrackRows,
    pairs: Pairs,
    ious: Floats,
    likeness: Floats,
    scene: Floats,
    settings: Settings,
) -> tuple[Floats, TrackRows]:
    options = settings[0]
    associate(tracks, detections, pairs, ious, likeness, options.high_score, options.min_similarity)
    for t in range(len(tracks)):
        if tracks[t, MATCH] >= 0:
            _correct(tracks[t], detections[int(tracks[t, MATCH])])
            _show(tracks[t])

    known = len(tracks)
    tracks = settle(tracks, detections, scene, max(options.birth_score, options.high_score))
    for t in range(known, len(tracks)):
        _start(tracks[t])
    return tracks, report(tracks, 0.0)


@inlined
def _start(track: Floats) -> None:
    """Section 3.1: the state is centre, width and height, with noise in proportion to the size."""
    x, y, width, height = centre_and_size(track)
    for axis, value, size in (
        (AXIS_X, x, width),
        (AXIS_Y, y, height),
        (AXIS_W, width, width),
        (AXIS_H, height, height),
    ):
        start_axis(track, axis, value, FIRST_POSITION_NOISE * size * size, FIRST_VELOCITY_NOISE * size * size)


@inlined
def _predict(track: Floats, frames: float) -> None:
    if track[STREAK] == 0:
        track[AXIS_W + RATE] = track[AXIS_H + RATE] = 0.0
    keep_positive(track, AXIS_W, frames)
    keep_positive(track, AXIS_H, frames)
    across, down = track[AXIS_W] * track[AXIS_W], track[AXIS_H] * track[AXIS_H]
    predict_axis(track, AXIS_X, frames, POSITION_NOISE * across, VELOCITY_NOISE * across)
    predict_axis(track, AXIS_Y, frames, POSITION_NOISE * down, VELOCITY_NOISE * down)
    predict_axis(track, AXIS_W, frames, POSITION_NOISE * across, VELOCITY_NOISE * across)
    predict_axis(track, AXIS_H, frames, POSITION_NOISE * down, VELOCITY_NOISE * down)


@inlined
def _correct(track: Floats, detection: Floats) -> None:
    x, y, width, height = centre_and_size(detection)
    across, down = track[AXIS_W] * track[AXIS_W], track[AXIS_H] * track[AXIS_H]
    correct_axis(track, AXIS_X, x, POSITION_NOISE * across)
    correct_axis(track, AXIS_Y, y, POSITION_NOISE * down)
    correct_axis(track, AXIS_W, width, POSITION_NOISE * across)
    correct_axis(track, AXIS_H, height, POSITION_NOISE * down)


@inlined
def _show(track: Floats) -> None:
    set_box(track, track[AXIS_X], track[AXIS_Y], track[AXIS_W], track[AXIS_H])


class BotSort(KernelTracker):
    """BoT-SORT: ByteTrack with a filter of width and height, camera-motion compensation and appearance."""

    Options = BotSortOptions
    options: BotSortOptions
    step_kernel = staticmethod(step)
    track_columns = TEMPLATE
    uses_motion = True
    bundle_modules = (".bytetrack",)
    bundle_requirements = ("onnxruntime",)

    def __init__(self, options: BotSortOptions, fps: float = 30) -> None:
        super().__init__(options, fps)
        self.embedder = None if options.embedder is None else Embedder(options.embedder, options.embedder_pixels)
        self._warned = False

    @property
    def min_score(self) -> float:
        return self.options.low_score

    @property
    def needs_pixels(self) -> bool:
        return super().needs_pixels or self.embedder is not None

    def advance(self, boxes: Floats, elapsed: float) -> TrackRows:
        if self.embeddings is None and (self.embedder is None or self.frame is None):
            if self.embedder is not None and len(boxes) and not self._warned:
                self._warned = True
                warn("botsort's embedder was given no image, so such frames are tracked on boxes alone")
            return super().advance(boxes, elapsed)
        self.tracks, detections, pairs, ious = propose(
            self.tracks, boxes, self.set_scene(elapsed), self.scene, self.settings
        )
        seen: dict[int, Floats] = {}
        likeness = self._likeness(detections, pairs, ious, seen)
        self.tracks, rows = decide(self.tracks, detections, pairs, ious, likeness, self.scene, self.settings)
        self._learn(detections, seen)
        return rows

    def _likeness(self, detections: TrackRows, pairs: Pairs, ious: Floats, seen: dict[int, Floats]) -> Floats:
        """Section 3.3's IoU-ReID fusion: one less the masked, halved cosine distance. `associate` takes the better."""
        t, d = pairs.T
        near = (ious > NEAR_IOU) & (detections[d, SCORE] >= self.options.high_score)
        if self.embeddings is None:  # in doubt: the track or the box has another partner as near
            near &= (np.bincount(t, near)[t] > 1) | (np.bincount(d, near)[d] > 1)
        near &= self.tracks[t, TEMPLATE_HITS] > 0
        likeness = np.zeros(len(pairs))
        if near.any():
            vectors = self._vectors(detections, d[near], seen)
            distance = 1 - np.einsum("ij,ij->i", vectors, self.tracks[t[near], TEMPLATE:])
            likeness[near] = np.where(distance < self.options.max_distance, 1 - distance / 2, 0.0)
        return likeness

    def _learn(self, detections: TrackRows, seen: dict[int, Floats]) -> None:
        """Section 3.3's moving average, over confident boxes.

        A vector also stands for the track's boxes that were not embedded, unless it was in doubt: such a crop often
        shows two people.
        """
        t = np.flatnonzero((self.tracks[:, MATCH] >= 0) & (self.tracks[:, SCORE] >= self.options.high_score))
        d, learnt = self.tracks[t, MATCH].astype(np.int64), self.tracks[t, TEMPLATE_HITS]
        since = self.tracks[t, HITS] - learnt
        if self.embeddings is None:
            due = (self.tracks[t, ID] > 0) & ((learnt == 0) | (since >= REFRESH_SECONDS * self.fps))
            in_doubt = np.isin(d, list(seen))
            wanted = due | in_doubt
            t, d, since = t[wanted], d[wanted], np.where(in_doubt, 1, since)[wanted]
        if len(t):
            vectors = self._vectors(detections, d, seen)
            sound = vectors.any(axis=1)
            t, kept = t[sound], TEMPLATE_MOMENTUM ** since[sound, None]
            self.tracks[t, TEMPLATE:] = unit_rows(kept * self.tracks[t, TEMPLATE:] + (1 - kept) * vectors[sound])
            self.tracks[t, TEMPLATE_HITS] = self.tracks[t, HITS]

    def _vectors(self, detections: TrackRows, wanted: Indices, seen: dict[int, Floats]) -> Floats:
        """Unit vectors for rows of `detections`. `seen` holds this frame's, so that no box is embedded twice."""
        if self.embeddings is not None:
            vectors = unit_rows(self.embeddings[detections[wanted, DETECTION].astype(np.int64)])
        else:
            assert self.embedder is not None and self.frame is not None
            if new := sorted(set(wanted.tolist()) - seen.keys()):
                seen.update(zip(new, unit_rows(self.embedder(self.frame, detections[new])), strict=True))
            vectors = np.array([seen[row] for row in wanted.tolist()])
        self.tracks = with_templates(self.tracks, TEMPLATE, vectors.shape[1])
        return vectors


@hookimpl
def mot_tracker() -> type[Tracker]:
    return BotSort
