"""Stride, the default tracker: one assignment by likelihood, with noises and scores calibrated on the scene itself."""

import math

import numpy as np

from mot_cli.api import hookimpl
from mot_cli.api.arrays import BOX_CLASS, DETECTION, ID, TrackRows
from mot_cli.api.tracking import (
    ELAPSED,
    FPS,
    FRAMES,
    SCENE_FIELDS,
    Floats,
    Indices,
    KernelTracker,
    Tracker,
    age,
    kernel,
    match,
    settings_of,
    spawn,
    touching,
    usable,
)

from .association import FIRST_SHAKE, follow_crowd, keep_alike, log_odds, reach_and_feet
from .course import RESTING_LIVES, course_odds, gates_ahead, remember, resume
from .life import bar_births, describe, note_matches, settle, show
from .motion import correct, move_with_camera, predict, set_boxes, start
from .state import (
    FAR,
    KIND,
    MIN_ELAPSED,
    NOISE_SCALE,
    OPTIONS,
    SAMPLES,
    SHAKE,
    SIGHTING_COLUMNS,
    STRIDE_COLUMNS,
    USUAL_SCORE,
    VIEW_END,
    VIEW_START,
    StrideOptions,
)

_SETTINGS = settings_of(StrideOptions()).dtype


@kernel
def step(
    tracks: Floats, boxes: Floats, motion: Floats, scene: Floats, seconds: float, moved: bool
) -> tuple[Floats | None, TrackRows | None]:
    """One frame of the scene's class. If there is a box of another, it changes nothing and returns no rows.

    Handing arrays to and from Python takes a fifth of a small frame's time, and records take longest. So, unlike other
    trackers' kernels, it finds its options in the scene, and returns the table only if that has gained or lost tracks.
    """
    for row in range(len(boxes)):
        if (boxes[row, BOX_CLASS] if boxes.shape[1] > BOX_CLASS else 0.0) != scene[KIND]:
            return None, None
    before = len(tracks)
    scene[ELAPSED], elapsed = seconds, max(seconds, MIN_ELAPSED)
    options = scene[OPTIONS:].view(_SETTINGS)[0]
    detections = usable(boxes, options.min_score)
    sightings = np.empty((len(detections), SIGHTING_COLUMNS), np.float64)
    describe(detections, sightings, scene, options)
    tracks = age(tracks, scene, RESTING_LIVES * options.max_lost)
    if moved:
        move_with_camera(tracks, motion)
    predict(tracks, scene, elapsed)

    gates, feet = np.empty((len(tracks), ID), np.float64), np.empty((len(detections), ID), np.float64)
    reach_and_feet(tracks, sightings, gates, feet, options.max_lost + 1 / scene[FPS])
    pairs = touching(gates, feet)
    pairs = pairs[: keep_alike(tracks, detections, sightings, pairs)]
    if not moved:
        follow_crowd(tracks, sightings, pairs, gates, scene, elapsed)  # the gates are spent, and lend their room
    set_boxes(tracks)
    gains = np.empty(len(pairs), np.float64)
    log_odds(tracks, detections, sightings, pairs, gains, scene, options)
    match(tracks, detections, pairs, gains)
    note_matches(tracks, detections, sightings, pairs, gains)

    sought = np.empty(len(tracks) + len(detections), np.int64)
    count = gates_ahead(tracks, detections, sightings, gates, sought, options)
    if count:
        pairs = touching(gates[:count], detections)
        gains = np.empty(len(pairs), np.float64)
        course_odds(tracks, sought, detections, sightings, pairs, gains, scene, options)
        match(tracks, detections, pairs, gains)
        resume(tracks, sought[:count], sightings)

    correct(tracks, sightings, scene, elapsed, options)
    set_boxes(tracks)
    known = len(tracks)
    if bar_births(detections, sightings, options):
        tracks = spawn(tracks, detections, options.birth_score)
    remember(tracks, detections, scene, options)
    settle(tracks, known, detections, sightings, scene, elapsed, options)
    start(tracks, known, sightings, scene)
    rows = np.empty((len(tracks), DETECTION + 1), np.float64)
    return None if before == known == len(tracks) else tracks, rows[: show(tracks, rows, scene, options)]


class Stride(KernelTracker):
    """The default: matches by likelihood, and learns the detector's scores and the scene's motion as it runs."""

    Options = StrideOptions
    options: StrideOptions
    uses_motion = True
    step_kernel = staticmethod(step)  # type: ignore[assignment]  # only `advance` below calls it
    track_columns = STRIDE_COLUMNS
    scene_fields = OPTIONS + len(_SETTINGS.names or ())

    def __init__(self, options: StrideOptions, fps: float = 30) -> None:
        super().__init__(options, fps)
        self.scene[NOISE_SCALE:SAMPLES] = 1.0
        self.scene[SHAKE:USUAL_SCORE] = FIRST_SHAKE
        self.scene[VIEW_START:VIEW_END], self.scene[VIEW_END:OPTIONS] = FAR, -FAR
        self.scene[OPTIONS:] = self.settings.view(np.float64)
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
        moved = self.motion is not None
        motion = self._still if self.motion is None else self.motion
        if not self._alive:
            table, rows = step(self.tracks, boxes, motion, self.scene, elapsed, moved)
            if table is not None:
                self.tracks = table
            if rows is not None:
                return rows
        kinds = boxes[:, BOX_CLASS] if boxes.shape[1] > BOX_CLASS else np.zeros(len(boxes))
        present = {kind for kind in set(kinds.tolist()) if math.isfinite(kind)}
        frames, found = self.scene[FRAMES], []
        busy = present | self._alive | ({self._kind} if len(self.tracks) else set())
        for kind in sorted(busy or {self._kind}):
            self._turn_to(kind)
            self.scene[FRAMES] = frames
            (own,) = (kinds == kind).nonzero()
            table, rows = step(self.tracks, boxes[own], motion, self.scene, elapsed, moved)
            if table is not None:
                self.tracks = table
            assert rows is not None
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
