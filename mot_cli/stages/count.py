"""`count`: line crossings, occupancy, dwell time and a heat map."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import Input, Output, OutputOrStdout
from ..core.records import Record, advance
from ..core.terminal import summarise, warn
from ..formats.overwrites import check_outputs
from ..steps import models
from ..steps.box_files import rate_of, read_tracks, split_class
from ..steps.clips import Clip, find_clip
from ..steps.counting import ZonesGiven, request_for
from ..steps.stage import stage
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..core.table import Table
    from ..counting.recording import Recording


@stage
def count(
    record: Record | None = None,
    *,
    source: Input | None = None,
    tracks: Input | Sequence[Input] | None = None,
    classes: str | Sequence[str] | None = None,
    fps: float | None = None,
    size: str | None = None,
    zones: ZonesGiven = None,
    every: float | None = None,
    start: str | datetime | None = None,
    output: Output | None = None,
    heatmap: Output | None = None,
    events: OutputOrStdout | None = None,
    context: Context | None = None,
) -> Record:
    """Count the record's tracks in the camera's zones. The totals go into the record's `counts`.

    `tracks` are `[CLASS=]FILE`s, used in a record's place; `source`, or else `fps` and `size`, say what they do not.
    `output` gets a row for each zone and class `every` so many seconds, and `events` one for each crossing, entry
    and exit. `start` is when frame 1 was taken.
    """
    from ..counting.tables import count_tables
    from ..formats.boxes import only_classes

    context, record = context or Context(), {} if tracks else record or {}
    if not tracks and "tracks" not in record:
        raise MotError(
            "a live source is counted as it runs: give mot track --counts FILE"
            if "live" in record
            else "nothing to count: pipe in mot track, or give --tracks FILE"
        )
    if not tracks and (source or fps):
        raise MotError("SOURCE and --fps describe files of --tracks; in a pipe, give them to mot track")
    request = request_for(zones, output, heatmap, every, record, context, events)
    clip = find_clip(source, None, fps, record, context) if source or "source" in record else None
    box_files = [path for _, path in split_class(tracks or record.get("detection_files", []))]
    check_outputs([output, heatmap, request.events_file], [*(clip.location.inputs if clip else ()), *box_files])
    wanted = context.setting("classes", classes) if classes else None
    if tracks:
        record = read_tracks(tracks, classes, clip, fps, context)

    chunks = context.chunks(record["tracks"])
    opening = next(chunks)
    begun = [chain([opening], chunks)]  # the first reading goes on from here; only a heat map needs another
    picture, rate = _size(opening, size), rate_of(opening)
    if clip and clip.location.images and not clip.rate:
        warn(f"pictures have no frame rate, so {rate:g} is assumed for all times; give --fps")
    recording = _recording(clip, box_files, record, opening.first, start)
    basis = _unstated_basis(record, context)

    def counted(table: "Table") -> "Table":
        table = replace(only_classes(table, wanted) if wanted else table, size=picture, fps=rate)
        return replace(table, basis=table.bases() + basis) if basis and table.basis is None else table

    counting = count_tables(
        request,
        recording,
        lambda: begun.pop() if begun else context.chunks(record["tracks"]),
        lambda: context.chunks(record["detections"]) if "detections" in record else (),
        source=clip.open if clip and clip.digest else None,
        blur=bool(record.get("blur")),
        counted=counted,
    )

    notes = []
    if not counting.added:
        notes.append(f"{output} already has these frames, from a longer run, and keeps those rows.")
    elif (output or events) and recording.start is None:
        notes.append("The time of the recording is unknown, so utc is empty; give --start.")
    title = f"count: {clip.location.name + ', ' if clip else ''}{counting.counted['seconds']:.1f} s observed"
    summarise("\n  ".join([title, *counting.summary(), *notes]))
    return advance(record, zones=request.zones or None, counts=counting.counts, counted=dict(counting.counted))


def _unstated_basis(record: Record, context: Context) -> int:
    """What the frames rest on where the tracks do not say, as those that release 0.2.0 stored do not."""
    from ..core.table import Basis

    metrics = record.get("metrics", {})
    if "model" not in record or "frames_by" in metrics or not context.cache.holds(record["model"]):
        return Basis.ORIGINAL.value
    if models.load(record["model"], context).original is None:
        return Basis.ORIGINAL.value
    return (Basis.UNRELIABLE if metrics.get("drift") == "drifted" else Basis.COMPRESSED).value


def _recording(
    clip: Clip | None, box_files: Sequence[Path], record: Record, first: int, start: str | datetime | None
) -> "Recording":
    from ..counting.recording import Recording
    from ..media.container import recorded_at

    video, files = (clip.location.video, clip.location.files) if clip else (None, ())
    began = _moment(start) if start else recorded_at(video) if video else None
    digest = clip.digest if clip and clip.digest else record["tracks"]
    name = clip.location.name if clip else "tracks"
    variant = str(clip.corruption) if clip and clip.corruption else ""
    return Recording(name, digest, video, files, first, began, [path for path in box_files if path.is_file()], variant)


def _size(table: "Table", size: str | None) -> tuple[int, int]:
    if size:
        if not (match := re.fullmatch(r"([1-9]\d{,9})[xX]([1-9]\d{,9})", size)):
            raise MotError(f"--size takes WIDTHxHEIGHT, such as 1920x1080, not {size!r}")
        from ..media.frames import check_size

        check_size(int(match[1]), int(match[2]), "--size")
        return int(match[1]), int(match[2])
    if table.size is None:
        raise MotError("zones are shares of the picture, whose size is unknown; give the SOURCE or --size WIDTHxHEIGHT")
    return table.size


def _moment(start: str | datetime) -> float:
    try:
        moment = start if isinstance(start, datetime) else datetime.fromisoformat(re.sub("[Zz]$", "+00:00", start))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1900 < moment.year < 3000:
        raise MotError(f"--start takes a time with its zone, such as 2026-05-04T09:30:00Z or ...+02:00, not {start}")
    return moment.timestamp()
