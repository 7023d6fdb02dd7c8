"""The source that a stage works on: from its arguments, its record or the settings."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.address import is_live
from ..core.corruption import Corrupt, Corruption, parse_corruption
from ..core.errors import MotError
from ..core.files import Place, digest_files
from ..core.records import Record
from ..core.spans import Frames, Span, parse_span
from ..media.location import Location, locate
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..media.sources import Source


@dataclass(frozen=True)
class Clip:
    """A source, and the range and frame rate to take it at."""

    location: Location
    span: Span
    fps: float | None
    """As the user gave it."""
    digest: str | None
    """Of its pixels; None for a sequence without any."""
    corruption: Corruption = field(default_factory=Corruption)
    one_size: bool = False
    """Whether a folder's pictures are the frames of one scene, as they are once they are tracked."""
    length: int | None = None
    """The bytes of a video that `digest` is of. One that is being recorded has more by now."""

    def open(self) -> "Source":
        """Its frames, with any corruption."""
        from ..media.sources import open_source

        source = open_source(self.location, self.rate, self.one_size)
        if not self.corruption:
            return source
        from ..media.corrupted import Corrupted

        return Corrupted(source, self.corruption)

    @property
    def varied(self) -> bool:
        """Whether its frames may differ in aspect, as a folder's photos do. The model then keeps its input."""
        return not (self.location.video or self.location.sequence or self.one_size)

    @property
    def rate(self) -> float | None:
        """The frame rate, unless the timestamps are to give it."""
        return self.fps or self.location.fps

    @property
    def key(self) -> dict[str, object]:
        key = {"source": self.digest, "frames": self.span, "fps": self.rate, "varied": self.varied}
        sequence = self.location.sequence  # its stated size is the one that boxes are given in
        return {**key, "stated_size": sequence.size if sequence else None, **self.corruption.fields}

    @property
    def fields(self) -> dict[str, object]:
        """For the record."""
        return {
            "source": str(self.location.path),
            "source_digest": self.digest,
            "source_bytes": self.length,
            "fps": self.fps,
        } | self.corruption.fields


def same_source(location: Location, name: str | None) -> bool:
    return name is not None and Path(name).resolve() == location.path.resolve()


def find_clip(
    source: Place | None,
    frames: Frames,
    fps: float | None,
    record: Record | None,
    context: Context,
    corrupt: Corrupt = None,
) -> Clip | None:
    """The range, frame rate and corruption in a record, or beside a source in mot.toml, hold for that source only."""
    name = context.setting("source", source, record)
    if name is None:
        return None
    location = locate(name)
    digest = context.cache.content(location.files) if location.files else None
    carried = record if record and same_source(location, record.get("source")) else {}
    if carried and carried.get("source_digest") != digest and not _has_grown(location, carried):
        raise MotError(f"{location.path} has changed since the record was made; rerun the stage that made it")
    if carried:
        location = replace(location, path=Path(carried["source"]))  # the same spelling, so that nothing is outdated
    configured = context.config.settings.get("source")
    ours = configured is None or same_source(location, configured)
    span = parse_span(frames or carried.get("frames") or (context.setting("frames") if ours and not source else None))
    if corrupt:
        corruption = parse_corruption(corrupt, context.seed)
    else:
        corruption = parse_corruption(carried.get("corrupt"), carried.get("corrupt_seed", 0))
    rate = context.setting("fps", fps, carried, configured=ours)
    length = context.cache.length(digest) if digest and location.video else None
    return Clip(location, span, rate, digest, corruption, "tracks" in carried, length)


def _has_grown(location: Location, record: Record) -> bool:
    """Whether it is a video that has only been added to, so that the record's frames are still the same."""
    length = record.get("source_bytes")
    return bool(location.video and length and digest_files(location.files, [length]) == record["source_digest"])


def live_source(source: Place | None, record: Record | None, context: Context) -> str | None:
    """The camera or the stream that the settings name, if they name one."""
    name = context.setting("source", source, record)
    return name if name is not None and is_live(name) else None


def recorded_clip(source: Place | None, record: Record | None, context: Context) -> Clip | None:
    """As `find_clip`, for a stage that can do without: None for a live source too."""
    return None if live_source(source, record, context) else find_clip(source, None, None, record, context)


def require_clip(
    source: Place | None,
    frames: Frames,
    fps: float | None,
    record: Record | None,
    context: Context,
    corrupt: Corrupt = None,
) -> Clip:
    if clip := find_clip(source, frames, fps, record, context, corrupt):
        return clip
    hint = context.config.camera_hint() or ", or set source in mot.toml"
    raise MotError(f"no source: name a video, an image folder or a sequence{hint}")
