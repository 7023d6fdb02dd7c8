"""The tracker of a run: its settings, and its cached step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
from .appearance import AppearanceChoice
from .box_files import rate_of
from .clips import Clip

if TYPE_CHECKING:
    from ..runtime.identities import Identities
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
    appearance: AppearanceChoice = field(default_factory=AppearanceChoice)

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
        appearance: Place | None = None,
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
        offline = bool(record.get("offline") if offline is None else offline)
        return cls(name, options, motion, offline, AppearanceChoice.of(appearance, record, context))

    @property
    def min_score(self) -> float:
        """The score down to which detections are kept for it. The default tracker is not loaded to be asked."""
        usual = self.name == registry.DEFAULT_TRACKER and not self.options
        return KEPT_SCORE if usual else min(self.create(ASSUMED_FPS).min_score, KEPT_SCORE)

    def note(self, record: Record) -> Record:
        """The record with this choice."""
        options, motion = carry(record, self.name, self.options), self.motion and str(self.motion.absolute())
        chosen = {"tracker": self.name, "offline": self.offline or None, "appearance": self.appearance.field}
        return advance(record, **chosen, options=options, motion=motion)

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

            tracks = alongside or self._replayed(record["detections"], clip, rounds, context)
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
            "appearance": self.appearance.key,
            "rounds": rounds,
        }
        return context.step("track", key, compute)

    def _replayed(self, detections: str, clip: Clip | None, rounds: bool, context: Context) -> str:
        """The tracks of stored detections. Frames are decoded only if the tracker or identity looks at them."""
        from ..runtime.pipeline import Pipeline
        from ..runtime.stored import NO_DETECTION, tracks_of
        from ..tracking.between import filled
        from ..tracking.replay import replay

        opening, motions = next(context.chunks(detections)), self.motions()
        fps, pictured = rate_of(opening), clip if clip and clip.digest else None
        chunks, tracker = (replace(chunk, fps=fps) for chunk in context.chunks(detections)), self.create(fps)
        if not pictured and (tracker.needs_pixels or self.appearance.model):
            who = f"with these options {self.name}" if tracker.needs_pixels else "an --appearance model"
            raise MotError(f"{who} needs the frames: name a SOURCE with pictures")
        embedded = next((chunk.embeddings for chunk in context.chunks(detections) if len(chunk.rows)), None) is not None
        identity = self.appearance.create(opening.classes, self.offline) if pictured or embedded else None
        looks = bool(identity and identity.identity.embedded and (self.appearance.model or not embedded))
        if not (tracker.needs_pixels or looks or (identity and embedded)):
            tracks = (replay(tracker, chunk, motions) for chunk in chunks)
            return context.put_chunks(filled((each.rounded() if rounds else each for each in tracks), rounds))
        source = pictured.open() if pictured and (tracker.needs_pixels or looks) else None
        pipeline = Pipeline(
            NO_DETECTION, opening.classes, fps, tracker, motion=motions, rounds=rounds, identity=identity
        )
        with progress("track", source.length(pictured.span) if source and pictured else None) as step:
            digest = context.put_chunks(filled(tracks_of(chunks, source, pipeline, step), rounds))
        return resolved(digest, identity, context)


def resolved(tracks: str, identity: "Identities | None", context: Context) -> str:
    """Offline, identity says who is who only once the recording has ended."""
    if identity and identity.identity.offline:
        return context.put_chunks([identity.identity.resolved(context.table(tracks))])
    return tracks


def _motion_file(camera_motion: Place | None, clip: Clip | None) -> Path | None:
    if camera_motion in (None, "frames"):
        return None
    path = (clip.location.path if clip else Path()) / "gmc.txt" if camera_motion == "gmc" else Path(camera_motion or "")
    if not path.is_file():
        raise MotError(f"{path}: no such file; --camera-motion takes frames, gmc (the sequence's gmc.txt) or a file")
    return path
