"""Stride, the default tracker: one assignment by likelihood, with noises and scores calibrated on the scene itself."""

import math

import numpy as np

from mot_cli.api import hookimpl
from mot_cli.api.arrays import BOX_CLASS, DETECTION, TrackRows
from mot_cli.api.tracking import (
    ELAPSED,
    FPS,
    FRAMES,
    MOVED,
    SCENE_FIELDS,
    Floats,
    Indices,
    KernelTracker,
    Settings,
    Tracker,
    age,
    kernel,
    match,
    spawn,
    touching,
    usable,
)

from .association import FIRST_SHAKE, alike, follow_crowd, log_odds, reach_and_feet
from .course import RESTING_LIVES, course_odds, gates_ahead, remember, resume
from .life import bar_births, describe, note_matches, settle, shown
from .motion import correct, move_with_camera, predict, set_boxes, start
from .state import (
    FAR,
    KIND,
    MIN_ELAPSED,
    NOISE_SCALE,
    SAMPLES,
    SHAKE,
    STRIDE_COLUMNS,
    STRIDE_FIELDS,
    USUAL_SCORE,
    VIEW_END,
    VIEW_START,
    StrideOptions,
)


@kernel
def step(tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, settings: Settings) -> tuple[Floats, TrackRows]:
    """One frame of the scene's class. If there is a box of another, it changes nothing and returns `tracks` twice."""
    for row in range(len(boxes)):
        if (boxes[row, BOX_CLASS] if boxes.shape[1] > BOX_CLASS else 0.0) != scene[KIND]:
            return tracks, tracks
    options, elapsed = settings[0], max(scene[ELAPSED], MIN_ELAPSED)
    detections = usable(boxes, options.min_score)
    sightings = describe(detections, scene, options)
    tracks = age(tracks, scene, RESTING_LIVES * options.max_lost)
    if scene[MOVED]:
        move_with_camera(tracks, motion)
    predict(tracks, scene, elapsed)

    reach, feet = reach_and_feet(tracks, sightings, options.max_lost + 1 / scene[FPS])
    pairs = alike(tracks, detections, sightings, touching(reach, feet))
    if not scene[MOVED]:
        follow_crowd(tracks, sightings, pairs, scene, elapsed)
    set_boxes(tracks)
    gains = log_odds(tracks, detections, sightings, pairs, scene, options)
    match(tracks, detections, pairs, gains)
    note_matches(tracks, detections, sightings, pairs, gains)

    gates, sought = gates_ahead(tracks, detections, sightings, options)
    if len(sought):
        pairs = touching(gates, detections)
        match(tracks, detections, pairs, course_odds(tracks, sought, detections, sightings, pairs, scene, options))
        resume(tracks, sought, sightings)

    correct(tracks, sightings, scene, elapsed, options)
    set_boxes(tracks)
    known = len(tracks)
    bar_births(detections, sightings, options)
    tracks = spawn(tracks, detections, options.birth_score)
    remember(tracks, detections, scene, options)
    settle(tracks, known, detections, sightings, scene, elapsed, options)
    start(tracks, known, sightings, scene)
    return tracks, shown(tracks, scene, options)


class Stride(KernelTracker):
    """The default: matches by likelihood, and learns the detector's scores and the scene's motion as it runs."""

    Options = StrideOptions
    options: StrideOptions
    uses_motion = True
    step_kernel = staticmethod(step)
    track_columns = STRIDE_COLUMNS
    scene_fields = STRIDE_FIELDS

    def __init__(self, options: StrideOptions, fps: float = 30) -> None:
        super().__init__(options, fps)
        self.scene[NOISE_SCALE:SAMPLES] = 1.0
        self.scene[SHAKE:USUAL_SCORE] = FIRST_SHAKE
        self.scene[VIEW_START:VIEW_END], self.scene[VIEW_END:] = FAR, -FAR
        self._unlearnt = self.scene.copy()
        self._kind = 0.0
        """The class that `tracks` and `scene` belong to."""
        self._aside: dict[float, tuple[Floats, Floats]] = {}
        """Those of the other classes. Each learns alone, since heads and bodies differ in scores and noises."""
        self._alive: set[float] = set()
        """The classes aside that have tracks."""

    @property
    def min_score(self) -> float:
        return self.options.min_score

    @property
    def idle(self) -> bool:
        return not (len(self.tracks) or self._alive)

    def advance(self, boxes: Floats, elapsed: float) -> TrackRows:
        motion = self.set_scene(elapsed)
        if not self._alive:
            self.tracks, rows = step(self.tracks, boxes, motion, self.scene, self.settings)
            if rows.shape[1] != STRIDE_COLUMNS:
                return rows
        kinds = boxes[:, BOX_CLASS] if boxes.shape[1] > BOX_CLASS else np.zeros(len(boxes))
        present = {kind for kind in set(kinds.tolist()) if math.isfinite(kind)}
        frames, found = self.scene[FRAMES], []
        busy = present | self._alive | ({self._kind} if len(self.tracks) else set())
        for kind in sorted(busy or {self._kind}):
            self._turn_to(kind)
            self.scene[FRAMES] = frames
            (own,) = (kinds == kind).nonzero()
            self.tracks, rows = step(self.tracks, boxes[own], motion, self.scene, self.settings)
            found.append(_reindexed(rows, own))
        return np.concatenate(found)

    def _turn_to(self, kind: float) -> None:
        """Set the class at hand aside, and take up another. The clock and the last id go along."""
        shared = self.scene[:SCENE_FIELDS]
        self._aside[self._kind] = self.tracks, self.scene
        if len(self.tracks):
            self._alive.add(self._kind)
        self._alive.discard(kind)
        self._kind = kind
        fresh = kind not in self._aside
        self.tracks, self.scene = (self.tracks[:0].copy(), self._unlearnt.copy()) if fresh else self._aside.pop(kind)
        self.scene[:SCENE_FIELDS], self.scene[KIND] = shared, kind


@kernel
def _reindexed(rows: TrackRows, indices: Indices) -> TrackRows:
    """With detection indices that count all of the frame's boxes again."""
    for row in range(len(rows)):
        if rows[row, DETECTION] >= 0:
            rows[row, DETECTION] = indices[int(rows[row, DETECTION])]
    return rows


@hookimpl
def mot_tracker() -> type[Tracker]:
    return Stride
