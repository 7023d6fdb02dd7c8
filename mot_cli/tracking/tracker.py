"""The base classes of trackers: input checks, the clock and camera motion are here, so a tracker is its algorithm."""

import math
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import ClassVar, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..contracts.plugin import Plugin
from ..core.arrays import BOX_CLASS, BOX_SCORE, MAX_BOXES_PER_FRAME, Image, TrackRows
from ..core.errors import MotError
from ..core.options import declared
from .camera import MotionEstimator, as_affine
from .overlap import Floats
from .tracks import ELAPSED, FPS, MOVED, SCENE_FIELDS, TRACK_COLUMNS, usable

_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)
_WIDTHS = BOX_CLASS, BOX_CLASS + 1
_STILL = np.eye(3)
_FORGOTTEN_AFTER = 60.0  # seconds
# Callers load a tracker's kernels with an empty frame or two. More than these show a scene that really was empty,
# whose first box may be a false alarm and must not be trusted at once, as those of a first frame are.
TRIAL_FRAMES = 3

Settings: TypeAlias = NDArray[np.void]
"""For a kernel: `settings[0]` has a plugin's numeric and boolean options as float attributes."""


class Detections(Protocol):
    """What a tracker reads of supervision's `Detections`. Without scores each box has 1, and without classes 0."""

    @property
    def xyxy(self) -> ArrayLike: ...
    @property
    def confidence(self) -> ArrayLike | None: ...
    @property
    def class_id(self) -> ArrayLike | None: ...


class Clocked(Plugin):
    """A plugin that takes frames in turn, and keeps their time."""

    def __init__(self, fps: float) -> None:
        if not isinstance(fps, float | Real) or not 0 < fps < math.inf:
            raise MotError(f"fps must be a number above 0, not {fps!r}")
        self.fps = float(fps)
        self.time: float | None = None
        """The last frame's time in seconds."""
        self._period = 1 / self.fps
        self._stamp = -math.inf

    def set_rate(self, fps: float) -> None:
        """For a source whose frame rate shows only in its timestamps."""
        self.fps, self._period = fps, 1 / fps

    def _read_clock(self, timestamp: float) -> tuple[float, float]:
        try:
            now = float(timestamp)
        except (TypeError, ValueError):
            now = math.nan
        if not math.isfinite(now):
            raise MotError(f"timestamp must be a number of seconds, not {timestamp!r}")
        if now < self._stamp:
            raise MotError(
                f"time ran backwards, from {self._stamp} s to {now} s; use a new tracker or binder for a new clip"
            )
        return now, self._period if self.time is None else max(now - self.time, 0.0)


class Tracker(Clocked):
    """Gives detections ids, frame by frame. A subclass writes `step`."""

    uses_motion: ClassVar[bool] = False
    """Whether it follows the camera. With a true option `camera_motion`, motion is also estimated from frames."""

    def __init__(self, options: object, fps: float = 30) -> None:
        super().__init__(fps)
        self.options = options
        """A subclass gives them their type by annotating `options`."""
        self.motion: Floats | None = None
        """During `step`: the 2x3 affine from the last frame to this one, if known and `uses_motion`."""
        self.frame: Image | None = None
        """During `step`: the image, if given."""
        self.embeddings: Floats | None = None
        """During `step`: one vector for each box, by detection index, if given."""
        self._empty_for = 0.0
        self._skipped, self._skipped_motion = 0, _STILL
        self._trials_left = TRIAL_FRAMES + 1
        estimates = self.uses_motion and getattr(options, "camera_motion", False)
        self._estimator = MotionEstimator() if estimates else None

    @property
    def min_score(self) -> float:
        """The lowest detection score that it uses."""
        return 0.1

    @property
    def needs_pixels(self) -> bool:
        """Whether its options ask for each frame's image."""
        return self._estimator is not None

    @property
    def idle(self) -> bool:
        """Whether it holds no track, so that a run of empty frames may be passed as one long frame."""
        return self._empty_for > _FORGOTTEN_AFTER

    def step(self, detections: TrackRows, elapsed: float) -> TrackRows:
        """This frame's tracks, from its sound detections (id -1, else as tracks) and the seconds since the last."""
        raise NotImplementedError

    def skip(self, motion: ArrayLike | None = None) -> None:
        """Pass a frame that the detector has not looked at. Its time and its motion go to the next `update`."""
        self._skipped += 1
        if motion is not None:
            self._skipped_motion = np.vstack([as_affine(motion), _STILL[2]]) @ self._skipped_motion

    def update(
        self,
        boxes: ArrayLike | Detections,
        *,
        timestamp: float | None = None,
        frame: Image | None = None,
        embeddings: ArrayLike | None = None,
        motion: ArrayLike | None = None,
    ) -> TrackRows:
        """Track one frame. Call it for empty frames too.

        `boxes` is (N, 5) or (N, 6): x1, y1, x2, y2, score[, class], or supervision's `Detections`. Those that are
        not finite or have no area are skipped. `timestamp` is in seconds; without one, 1 / fps has passed. `frame` is
        the BGR image, `embeddings` has a row for each box, and `motion` is the 2x3 affine from the last frame's pixels
        to this one's.

        Returns rows of x1, y1, x2, y2, id, score, class, detection index (-1 if predicted).
        """
        try:
            # A copy, so that kernels meet one type only.
            array = boxes.astype(_FLOAT, "C") if type(boxes) is _ARRAY else _as_array(boxes)
        except (TypeError, ValueError) as error:
            raise MotError(f"boxes must be an (N, 5) or (N, 6) array of numbers: {error}") from None
        shape = array.shape
        if len(shape) != 2 or shape[1] not in _WIDTHS or shape[0] > MAX_BOXES_PER_FRAME:
            array = _no_boxes(array)
        if timestamp is None:
            elapsed = self._period * (self._skipped + 1)
            now = 0.0 if self.time is None else self.time + elapsed
        else:
            now, elapsed = self._read_clock(timestamp)
        if self._skipped:
            if self._skipped_motion is not _STILL:
                motion = (_STILL[:2] if motion is None else as_affine(motion)) @ self._skipped_motion
            self._skipped, self._skipped_motion = 0, _STILL
        if frame is not None or embeddings is not None or motion is not None:
            self._receive(array, frame, embeddings, motion)
        self.time = now
        if timestamp is not None:
            self._stamp = now
        try:
            if self._trials_left:
                self._trials_left = 0 if len(array) else self._trials_left - 1
                return (self._try_out if self._trials_left else self.advance)(array, self._period)
            return self.advance(array, elapsed)
        finally:
            self.motion = self.frame = self.embeddings = None

    def advance(self, boxes: Floats, elapsed: float) -> TrackRows:
        """What `update` calls with the boxes as they came, in float64: picks the usable ones for `step`."""
        self._empty_for = 0.0 if len(boxes) else self._empty_for + elapsed
        return self.step(usable(boxes, float(self.min_score)), elapsed)

    def _try_out(self, nobody: Floats, elapsed: float) -> TrackRows:
        """Run an empty frame that comes before the first box, and leave no trace of it."""
        return self.advance(nobody, elapsed)

    def _receive(
        self, boxes: Floats, frame: Image | None, embeddings: ArrayLike | None, motion: ArrayLike | None
    ) -> None:
        if frame is not None and not _is_image(frame):
            found = f"{frame.dtype} of shape {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
            raise MotError(f"frame must be a (height, width, 3) uint8 BGR image, not {found}")
        vectors = None if embeddings is None else as_embeddings(embeddings, len(boxes))
        affine = None if motion is None else as_affine(motion)
        if self._estimator is not None:
            if affine is not None:
                self._estimator.forget()
            elif frame is not None:
                affine = self._estimator.estimate(frame, usable(boxes, float(self.min_score)))
        self.frame, self.embeddings, self.motion = frame, vectors, affine if self.uses_motion else None


class KernelTracker(Tracker):
    """A tracker whose frame is one compiled call over a table of tracks. A subclass sets `step_kernel`."""

    step_kernel: ClassVar[Callable[..., tuple[Floats, TrackRows]]]
    """`staticmethod` of a kernel `(tracks, boxes, motion, scene, settings) -> (tracks, rows)`.

    `boxes` are as they came: pass them to `usable`. `motion` is the identity unless `scene[MOVED]`. `settings[0]`
    has the numeric and boolean options as float attributes.
    """
    track_columns: ClassVar[int] = TRACK_COLUMNS
    scene_fields: ClassVar[int] = SCENE_FIELDS

    def __init__(self, options: object, fps: float = 30) -> None:
        super().__init__(options, fps)
        self.tracks = np.empty((0, self.track_columns))
        self.scene = np.zeros(self.scene_fields)
        self.scene[FPS] = self.fps
        self.settings = settings_of(options)
        self._still = np.eye(2, 3)

    @property
    def idle(self) -> bool:
        return not len(self.tracks)

    def advance(self, boxes: Floats, elapsed: float) -> TrackRows:
        self.tracks, rows = self.step_kernel(self.tracks, boxes, self.set_scene(elapsed), self.scene, self.settings)
        return rows

    def _try_out(self, nobody: Floats, elapsed: float) -> TrackRows:
        before = self.scene.copy()
        rows = self.advance(nobody, elapsed)
        self.scene[:] = before
        return rows

    def set_rate(self, fps: float) -> None:
        super().set_rate(fps)
        self.scene[FPS] = fps

    def set_scene(self, elapsed: float) -> Floats:
        """Write this frame's ELAPSED and MOVED, and return its motion."""
        self.scene[ELAPSED] = elapsed
        if self.motion is None:
            self.scene[MOVED] = 0.0
            return self._still
        self.scene[MOVED] = 1.0
        return self.motion


def settings_of(options: object) -> Settings:
    """The options in the form that a kernel takes."""
    kind: type = type(options)
    layout = _settings_layout(kind)
    return np.array([tuple(getattr(options, name) for name in layout.names or ())], layout)


@cache
def _settings_layout(options: type) -> np.dtype:
    """One object for each class, which Numba then recognises by identity."""
    names = [name for name, field in declared(options).items() if field.kind in (bool, int, float)]
    return np.dtype([(name, np.float64) for name in names], align=True)


def _as_array(boxes: ArrayLike | Detections) -> Floats:
    if not hasattr(boxes, "xyxy"):
        return np.array(boxes, _FLOAT, order="C")
    detections = cast(Detections, boxes)
    corners = np.asarray(detections.xyxy, np.float64)
    if corners.size and corners.shape[1:] != (BOX_SCORE,):
        raise ValueError(f"their xyxy has the shape {corners.shape}, not (N, 4)")
    scores = np.ones(len(corners)) if detections.confidence is None else detections.confidence
    classes = np.zeros(len(corners)) if detections.class_id is None else detections.class_id
    return np.column_stack([corners, scores, classes]).astype(_FLOAT, "C")


def _no_boxes(array: Floats) -> Floats:
    """An empty frame may have any shape. Other odd input is refused."""
    if array.ndim and not len(array):
        return np.empty((0, BOX_CLASS))
    if array.ndim != 2 or array.shape[1] not in _WIDTHS:
        raise MotError(f"boxes must be (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; their shape is {array.shape}")
    raise MotError(f"{len(array):,} boxes in one frame, and the limit is {MAX_BOXES_PER_FRAME:,}; drop the weakest")


def _is_image(frame: object) -> bool:
    return isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size > 0


def as_embeddings(embeddings: ArrayLike, count: int | None = None) -> Floats | None:
    """Checked, with one row for each of `count` boxes if that is known. None if there are none."""
    try:
        vectors = np.array(embeddings, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise MotError(f"embeddings must be an array of numbers: {error}") from None
    if not count and not vectors.size:
        return None
    if vectors.ndim != 2 or count not in (None, len(vectors)) or not vectors.size:
        boxes = "boxes" if count is None else f"{count} boxes"
        raise MotError(f"embeddings must have one row for each of the {boxes}; their shape is {vectors.shape}")
    return vectors
