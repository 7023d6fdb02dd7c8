"""Detections or tracks that come from files, or from a record without a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..core.spans import ASSUMED_FPS, WHOLE, Span
from ..core.terminal import warn
from ..formats.sequence import files_read_for
from ..workspace.cache import Result
from ..workspace.context import Context
from .clips import Clip

if TYPE_CHECKING:
    from ..core.table import Table


def split_class(specs: Place | Sequence[Place]) -> list[tuple[str | None, Path]]:
    """The class and path of each `[CLASS=]FILE`. A file whose own name holds `=` is taken as it is."""
    found: list[tuple[str | None, Path]] = []
    for spec in map(str, specs if isinstance(specs, list | tuple) else [specs]):
        name, equals, rest = spec.partition("=")
        found.append((name, Path(rest)) if equals and name and not Path(spec).exists() else (None, Path(spec)))
    return found


def named_files(specs: Place | Sequence[Place], what: str = "detections") -> list[tuple[str | None, Path]]:
    found = split_class(specs)
    if missing := [path for _, path in found if not path.is_file()]:
        raise MotError(f"{missing[0]}: no such file of {what}")
    return found


def specs_of(files: Sequence[tuple[str | None, Path]]) -> list[str]:
    """As `[CLASS=]FILE`s that hold in any working folder."""
    return [f"{name}={path.absolute()}" if name else str(path.absolute()) for name, path in files]


def rate_for(clip: Clip | None, fps: float | None, context: Context) -> float | None:
    """The frame rate of boxes from a file. One that stands beside a source in mot.toml is only that source's."""
    return clip.rate if clip else context.setting("fps", fps, configured="source" not in context.config.settings)


def rate_of(table: "Table") -> float:
    if table.fps is None:
        warn(f"the frame rate is unknown, so {ASSUMED_FPS:g} is assumed; give --fps or the SOURCE")
    return table.fps or ASSUMED_FPS


def read_tracks(
    specs: Place | Sequence[Place],
    classes: str | Sequence[str] | None,
    clip: Clip | None,
    fps: float | None,
    context: Context,
) -> Record:
    """The record that files of tracks stand for."""
    files, wanted = named_files(specs, "tracks"), context.setting("classes", classes) if classes else None
    read = read_detections(files, wanted, clip, WHOLE, rate_for(clip, fps, context), context, tracked=True)
    return advance(None, **(clip.fields if clip else {}), frames=read["frames"], tracks=read["detections"])


def read_detections(
    files: Sequence[tuple[str | None, Path]] | str,
    classes: Sequence[str] | None,
    clip: Clip | None,
    span: Span,
    fps: float | None,
    context: Context,
    closed: bool | None = None,
    tracked: bool = False,
) -> Result:
    """The cached step that makes one table, with the source's length, size and clock, of files or a stored table.

    The last of its `frames` is None if nothing tells where the source ends. `closed` says if a stored table did.
    With `tracked`, the files' ids are kept.
    """

    named = not isinstance(files, str) and any(path.suffix.lower() == ".xml" for _, path in files)
    images = clip.location.images if clip and named else ()

    def compute() -> Result:
        from ..formats.boxes import check_one_box_an_id, holds_tracks, only_classes, read_boxes

        if isinstance(files, str):
            table = context.table(files)
        else:
            names = classes if len(files) == 1 else None
            tables = [read_boxes(path, [name] if name else names, images=images, ids=tracked) for name, path in files]
            for (_, path), each in zip(files, tables, strict=True):
                if tracked and not holds_tracks(each):
                    raise MotError(f"{path}: these boxes have no ids; track them first, with mot track --detections")
            table = joined(tables, tracked)
            if tracked and len(tables) > 1:
                check_one_box_an_id(table.rows, lambda _: " and ".join(str(path) for _, path in files))
        ended = table.fps is not None if closed is None else closed
        table, ended = _on_source(only_classes(table, classes) if classes else table, ended, clip, fps)
        table = _cut(table, ended, span)
        last = table.last if ended or span[1] else None
        return {"detections": context.cache.put(table.to_bytes()), "frames": [table.first, last]}

    sequence = clip and clip.location.sequence
    key = {
        "files": files
        if isinstance(files, str)
        else [(n, p.suffix, context.cache.content(files_read_for(p))) for n, p in files],
        "images": [image.name for image in images],
        "closed": closed,
        "tracked": tracked,
        "source": clip and clip.digest,
        "sequence": sequence and (sequence.length, sequence.size),
        "classes": classes,
        "frames": span,
        "fps": fps,
    }
    return context.step("read", key, compute)


def joined(tables: "Sequence[Table]", tracked: bool = False) -> "Table":
    """One table, without embeddings: two detectors' cannot be compared."""
    import numpy as np

    from ..core.arrays import CLASS, DETECTION, FRAME, ID

    names = list(dict.fromkeys(name for table in tables for name in table.classes))
    parts = [table.rows.copy() for table in tables]
    for rows, table in zip(parts, tables, strict=True):
        rows[:, CLASS] = np.array([names.index(name) for name in table.classes])[rows[:, CLASS].astype(int)]
    rows = np.concatenate(parts)
    rows = rows[np.argsort(rows[:, FRAME], kind="stable")]
    if not tracked:
        rows[:, ID] = -1
        rows[:, DETECTION] = np.arange(len(rows)) - np.searchsorted(rows[:, FRAME], rows[:, FRAME])
    first, last = min(table.first for table in tables), max(table.last for table in tables)
    times = next((each.timestamps for each in tables if (each.first, each.last) == (first, last)), None)
    return replace(
        tables[0], rows=rows, classes=tuple(names), first=first, last=last, timestamps=times, embeddings=None
    )


def _on_source(table: "Table", ended: bool, clip: Clip | None, fps: float | None) -> "tuple[Table, bool]":
    """`ended` is whether the table has a range of its own, chosen when it was made."""
    sequence = clip and clip.location.sequence
    length, size, rate = (sequence.length, sequence.size, fps) if sequence else (None, None, fps)
    if clip and clip.location.files and not (length and size and rate):
        from ..media.sources import open_source

        source = open_source(clip.location, fps)
        length, size, rate = length or source.count, size or source.size, source.fps
    if clip and length and table.last > length:
        raise MotError(f"the detections go on to frame {table.last}, and {clip.location.name} has {length} frames")
    if table.timestamps is not None and not fps:
        return replace(table, size=size or table.size), True
    last = table.last if ended else length or table.last
    table = replace(table, last=last, size=size or table.size, fps=rate or table.fps, timestamps=None)
    return table, ended or bool(length)


def _cut(table: "Table", ended: bool, span: Span) -> "Table":
    if table.last < table.first:
        raise MotError("the file holds no detections; to track nothing over a clip, name the clip too")
    if span[0] > table.last:
        raise MotError(f"--frames starts at {span[0]}, and the detections end at frame {table.last}")
    last = span[1] or table.last
    if ended and (last > table.last or 1 < span[0] < table.first):
        raise MotError(f"--frames {span[0]}:{last} is outside the detections' frames, {table.first}:{table.last}")
    return replace(table, last=max(last, table.last)).between(span[0], last)
