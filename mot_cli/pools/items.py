"""The runs of a batch: one for each source or camera."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.address import file_stem, is_live
from ..core.errors import MotError
from ..core.files import STDOUT
from ..core.records import Record
from ..formats.sequence import sequence_folders
from ..media.video_names import VIDEO_SUFFIXES, check_is_drawn
from ..workspace.context import Context


@dataclass(frozen=True)
class Item:
    """One run of a batch, or the only run."""

    record: Record | None
    source: Path | str | None
    """Text if the user named it, and a Path if it was found in a folder of sequences."""
    place: Record
    """Its `index` and `count`; empty outside a batch."""
    camera: Context | None = None
    """In a batch of cameras, the settings of its own, which give the source."""

    @property
    def name(self) -> str | None:
        """Its source, password and all, unless only the command's settings give one."""
        if self.camera:
            return self.camera.setting("source")
        return str(self.source) if self.source else (self.record or {}).get("source")

    def output(self, given: Path | None, suffix: str, taken: set[Path]) -> Path | None:
        """In a batch, an output option names a folder, in which each source gets a file; without `suffix`, a folder."""
        if (path := given) is None:
            return None
        if self.place and path == STDOUT:
            raise MotError("with several sources an output is a folder, which gets one file for each, and not stdout")
        if self.place or (suffix and path.is_dir()):
            if path.suffix and not path.is_dir():
                raise MotError(f"{path}: with several sources an output is a folder, which gets one file for each")
            path /= self._stem() + suffix
            if suffix in VIDEO_SUFFIXES and not is_live(self.name):  # a live run replaces nothing
                check_is_drawn(path)
        if path in taken:
            raise MotError(f"two sources would both be written to {path}; rename one, or run them apart")
        taken.add(path)
        return path

    def _stem(self) -> str:
        if self.camera:
            return file_stem(self.camera.config.camera)
        name = self.name or "tracks"
        source = Path(os.path.abspath(name))  # noqa: PTH100
        return file_stem(name) if is_live(name) else source.name if source.is_dir() else source.stem


def items(record: Record | None, sources: Sequence[str], cameras: Sequence[Context] = ()) -> Iterator[Item]:
    """The runs of each source or camera, for one incoming record. A folder of sequences stands for each of them."""
    if cameras:
        _check_own_sources(cameras, sources, record)
    found: list[Path | str] = []
    for source in sources:
        folders = [] if is_live(source) else sequence_folders(Path(source))
        found += [source] if folders in ([], [Path(source)]) else folders
    place: Record = {"index": record["index"], "count": record["count"]} if record and "index" in record else {}
    if not cameras and (not found or (len(found) == 1 and Path(found[0]) == Path(sources[0]))):
        yield Item(record, found[0] if found else None, place)
        return
    before, batches = place.get("index", 1) - 1, place.get("count", 1)
    runs = [Item(record, each, {}) for each in found] + [Item(record, None, {}, camera) for camera in cameras]
    for number, run in enumerate(runs, 1):
        yield replace(run, place={"index": before * len(runs) + number, "count": batches * len(runs)})


def _check_own_sources(cameras: Sequence[Context], sources: Sequence[str], record: Record | None) -> None:
    for camera in cameras:
        own = camera.config.settings.get("source")
        if own is None:
            raise MotError(f"{camera.config.path}: [camera.{camera.config.camera}] has no source")
        if sources or "source" in (record or {}) or camera.setting("source") != own:
            raise MotError(
                "several cameras each take their source from mot.toml; leave out SOURCE, MOT_SOURCE or the record's"
            )
