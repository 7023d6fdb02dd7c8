"""The tracker of a run: its settings, and its cached step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.detection_settings import KEPT_SCORE
from ..core.errors import MotError
from ..core.files import Place
from ..core.options import Value
from ..core.records import Record, advance
from ..core.spans import ASSUMED_FPS
from ..core.terminal import progress
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry
from .box_files import rate_of
from .clips import Clip

if TYPE_CHECKING:
    from ..core.table import Table
    from ..tracking.overlap import Floats
    from ..tracking.tracker import Tracker


@dataclass(frozen=True)
class TrackerChoice:
    """All that decides the tracks of some detections. It gives the cache key and the record's fields."""

    name: str
    options: Mapping[str, Value]
    motion: Path | None = None
    """A file of the camera's motion."""
    offline: bool = False

    @classmethod
    def of(
        cls,
        tracker: str | None,
        given: Mapping[str, object],
        record: Record | None,
        context: Context,
        camera_motion: Place | None = None,
        offline: bool | None = None,
        clip: Clip | None = None,
        ours: bool = False,
    ) -> "TrackerChoice":
        """`ours` is whether the record is of this source, and so whether its file of motion holds."""
        record = record or {}
        name = context.setting("tracker", tracker, record) or registry.DEFAULT_TRACKER
        if camera_motion and not registry.load("tracker", name).uses_motion:
            raise MotError(f"the {name} tracker does not follow the camera; leave out --camera-motion")
        if camera_motion == "frames":
            given = {**given, "camera_motion": True}
        motion = _motion_file(camera_motion or (record.get("motion") if ours else None), clip)
        options = context.values("tracker", name, given, record)
        return cls(name, options, motion, bool(record.get("offline") if offline is None else offline))

    @property
    def min_score(self) -> float:
        """The score down to which detections are kept for it. The default tracker is not loaded to be asked."""
        usual = self.name == registry.DEFAULT_TRACKER and not self.options
        return KEPT_SCORE if usual else min(self.create(ASSUMED_FPS).min_score, KEPT_SCORE)

    def note(self, record: Record) -> Record:
        """The record with this choice."""
        options, motion = carry(record, self.name, self.options), self.motion and str(self.motion.absolute())
        return advance(record, tracker=self.name, offline=self.offline or None, options=options, motion=motion)

    def create(self, fps: float) -> "Tracker":
        return registry.create_tracker(self.name, fps, **self.options)

    def motions(self) -> "Mapping[int, Floats]":
        from ..tracking.camera import read_gmc

        return read_gmc(self.motion) if self.motion else {}

    def tracks(self, record: Record, clip: Clip | None, context: Context, alongside: str | None = None) -> Result:
        """The cached step for a record's detections. `alongside` are its tracks, if it has run with the detector."""
        rounds = "model" in record

        def compute() -> Result:
            from ..core.arrays import ID
            from ..tracking.between import filled
            from ..tracking.offline import refine

            replayed = filled(self._replayed(record["detections"], clip, rounds, context), rounds)
            tracks = alongside or context.put_chunks(replayed)
            if self.offline:
                refined = refine(context.table(tracks))
                tracks = context.put_chunks(filled([refined.rounded() if rounds else refined], rounds))
            ids: set[float] = set()
            for chunk in context.chunks(tracks):
                ids.update(chunk.rows[:, ID].tolist())
            return {"tracks": tracks, "ids": len(ids)}

        key = {
            "detections": record["detections"],
            "source": clip and [clip.digest, clip.corruption.fields],
            "plugin": fingerprint.plugin("tracker", self.name, self.options),
            "motion": self.motion and context.cache.content([self.motion]),
            "offline": self.offline,
            "rounds": rounds,
        }
        return context.step("track", key, compute)

    def _replayed(self, detections: str, clip: Clip | None, rounds: bool, context: Context) -> "Iterator[Table]":
        from ..tracking.replay import replay

        tracker, motions, fps = None, self.motions(), 0.0
        for chunk in context.chunks(detections):
            fps = fps or rate_of(chunk)
            tracker, chunk = tracker or self.create(fps), replace(chunk, fps=fps)
            if not tracker.needs_pixels:
                tracks = replay(tracker, chunk, motions)
            elif clip and clip.digest:
                tracks = _with_pixels(tracker, chunk, clip, motions)
            else:
                raise MotError(f"with these options {self.name} needs the frames: name a SOURCE with pictures")
            yield tracks.rounded() if rounds else tracks


def _with_pixels(tracker: "Tracker", found: "Table", clip: Clip, motions: "Mapping[int, Floats]") -> "Table":
    """The pipeline, with stored detections in the detector's place."""
    import numpy as np

    from ..core.table import Basis, stack
    from ..media.frames import Frame, Missing
    from ..runtime.pipeline import Pipeline, Unguarded

    def frames() -> Iterator[Frame]:
        seen = np.flatnonzero(found.bases() != Basis.LOST) + found.first
        pictures = source.frames((int(seen[0]), int(seen[-1]))) if len(seen) else iter(())
        for index, basis in enumerate(found.bases()):
            time = None if found.timestamps is None else float(found.timestamps[index])
            yield Missing(found.first + index, time, source.size) if basis == Basis.LOST else next(pictures)

    source, rows = clip.open(), []
    stored = Unguarded(lambda frame: found.as_detected(frame.number))
    pipeline = Pipeline(stored, found.classes, source.fps, tracker, motion=motions, rounds=False)
    skipped, pipeline.filler = found.skips(), None
    with progress(clip.location.name, found.last - found.first + 1) as step:
        for frame, skips in zip(frames(), skipped, strict=True):
            results = pipeline.skip(frame) if skips else pipeline.take(stored.detect(frame))
            rows += [(result.frame.number, result.tracks) for result in results]
            step()
    rows += [(result.frame.number, result.tracks) for result in pipeline.finish()]
    return replace(found, rows=stack(rows), embeddings=None)


def _motion_file(camera_motion: Place | None, clip: Clip | None) -> Path | None:
    if camera_motion in (None, "frames"):
        return None
    path = (clip.location.path if clip else Path()) / "gmc.txt" if camera_motion == "gmc" else Path(camera_motion or "")
    if not path.is_file():
        raise MotError(f"{path}: no such file; --camera-motion takes frames, gmc (the sequence's gmc.txt) or a file")
    return path
