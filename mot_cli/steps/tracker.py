"""The tracker of `track`: its settings, and its cached step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..core.spans import ASSUMED_FPS
from ..core.terminal import progress
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry
from .box_files import rate_of
from .clips import Clip

if TYPE_CHECKING:
    from ..core.arrays import Boxes, TrackRows
    from ..core.table import Table
    from ..media.frames import Frame
    from ..media.sources import Source


class Association:
    """A tracker and its settings. It tracks alongside the detector if that runs, and else from stored detections."""

    def __init__(self, name: str, values: Mapping[str, Any], motion: Path | None) -> None:
        self.name, self.values, self.motion = name, values, motion
        self._heard: list[tuple[int, TrackRows]] = []

    def listen(self, source: "Source") -> "Callable[[Frame, Boxes], None]":
        from ..runtime.pipeline import track_frame

        self.tracker(source.fps).update([])  # loads the kernels before the clock starts
        tracker, motions = self.tracker(source.fps), self._motions()

        def hear(frame: "Frame", boxes: "Boxes") -> None:
            self._heard.append((frame.number, track_frame(tracker, frame, boxes, motions.get(frame.number))))

        return hear

    def tracks(self, detections: str, clip: Clip | None, offline: bool, context: Context) -> Result:
        def compute() -> Result:
            import numpy as np

            from ..core.arrays import ID

            table = self._associate(context.table(detections), clip)
            if offline:
                from ..tracking.offline import refine

                table = refine(table)
            return {"tracks": context.cache.put(table.to_bytes()), "ids": len(np.unique(table.rows[:, ID]))}

        key = {
            "detections": detections,
            "source": clip and [clip.digest, clip.corruption.fields],
            "plugin": fingerprint.plugin("tracker", self.name, self.values),
            "motion": self.motion and context.cache.content([self.motion]),
            "offline": offline,
        }
        return context.step("track", key, compute)

    def note(self, record: Record, offline: bool) -> Record:
        """The record with these settings."""
        options, motion = carry(record, self.name, self.values), self.motion and str(self.motion.absolute())
        return advance(record, tracker=self.name, offline=offline or None, options=options, motion=motion)

    def _associate(self, table: "Table", clip: Clip | None) -> "Table":
        from ..core.table import stack
        from ..tracking.replay import replay

        table = replace(table, fps=rate_of(table))
        if not self._heard:
            tracker = self.tracker(table.fps)
            if not tracker.needs_pixels:
                return replay(tracker, table, self._motions())
            if not (clip and clip.digest):
                raise MotError(f"with these options {self.name} needs the frames: name a SOURCE with pictures")
            source = clip.open()
            hear = self.listen(source)
            with progress(clip.location.name, table.last - table.first + 1) as step:
                for frame in source.frames((table.first, table.last)):
                    hear(frame, table.as_detected(frame.number))
                    step()
        return replace(table, rows=stack(self._heard), embeddings=None)

    def tracker(self, fps: float | None) -> Any:
        return registry.create_tracker(self.name, fps or ASSUMED_FPS, **self.values)

    def _motions(self) -> Mapping[int, Any]:
        from ..tracking.camera import read_gmc

        return read_gmc(self.motion) if self.motion else {}


def association_for(
    tracker: str | None,
    camera_motion: Place | None,
    given: dict[str, Any],
    clip: Clip | None,
    ours: bool,
    record: Record,
    context: Context,
) -> Association:
    """`ours` is whether the record is of this source."""
    name = context.setting("tracker", tracker, record) or registry.DEFAULT_TRACKER
    if camera_motion and not registry.load("tracker", name).uses_motion:
        raise MotError(f"the {name} tracker does not follow the camera; leave out --camera-motion")
    if camera_motion == "frames":
        given = given | {"camera_motion": True}
    motion = _motion_file(camera_motion or (record.get("motion") if ours else None), clip)
    return Association(name, context.values("tracker", name, given, record), motion)


def _motion_file(camera_motion: Place | None, clip: Clip | None) -> Path | None:
    if camera_motion in (None, "frames"):
        return None
    path = (clip.location.path if clip else Path()) / "gmc.txt" if camera_motion == "gmc" else Path(camera_motion or "")
    if not path.is_file():
        raise MotError(f"{path}: no such file; --camera-motion takes frames, gmc (the sequence's gmc.txt) or a file")
    return path
