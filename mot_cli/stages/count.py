"""`count`: line crossings, occupancy, dwell time and a heat map."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core import zones as zoning
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..core.terminal import summarise
from ..formats.overwrites import check_outputs
from ..steps.box_files import rate_of, read_tracks
from ..steps.clips import Clip, find_clip
from ..steps.stage import stage
from ..steps.video import blurred_in
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..core.table import Table
    from ..counting.session import Request

ZonesGiven: TypeAlias = Mapping[str, Sequence[Sequence[float]]] | Sequence[str] | None


@stage
def count(
    record: Record | None = None,
    *,
    source: Place | None = None,
    tracks: Place | Sequence[Place] | None = None,
    classes: str | Sequence[str] | None = None,
    fps: float | None = None,
    size: str | None = None,
    zones: ZonesGiven = None,
    every: float | None = None,
    start: str | datetime | None = None,
    output: Place | None = None,
    heatmap: Place | None = None,
    context: Context | None = None,
) -> Record:
    """Count the record's tracks in the camera's zones. The totals go into the record's `counts`.

    `tracks` are `[CLASS=]FILE`s, used in a record's place; `source`, or else `fps` and `size`, say what they do not.
    `output` gets a row for each zone and class `every` so many seconds. `start` is when frame 1 was taken.
    """
    from ..counting.session import VIEWS, RecordedCounting, recording_name
    from ..formats.boxes import holds_tracks, only_classes
    from ..media.privacy import still

    context, record = context or Context(), {} if tracks else record or {}
    if not tracks and "tracks" not in record:
        raise MotError(
            "a live source is counted as it runs: give mot track --counts FILE"
            if "live" in record
            else "nothing to count: pipe in mot track, or give --tracks FILE"
        )
    if not tracks and (source or fps):
        raise MotError("SOURCE and --fps describe files of --tracks; in a pipe, give them to mot track")
    request = request_for(zones, output, heatmap, every, record, context)
    clip = find_clip(source, None, fps, record, context) if source or "source" in record else None
    check_outputs([output, heatmap], clip.location.inputs if clip else ())
    wanted = context.setting("classes", classes) if classes else None
    if tracks:
        record = read_tracks(tracks, classes, clip, fps, context)
    table = whole = context.table(record["tracks"])
    if len(table.rows) and not holds_tracks(table):
        raise MotError("these boxes have no ids; track them first, with mot track --detections FILE")
    table = _sized(only_classes(table, wanted) if wanted else table, size)

    began = _moment(start) if start else _recorded_at(clip)
    digest = clip.digest if clip and clip.digest else record["tracks"]
    name = recording_name(clip.location.name if clip else "tracks", digest)
    frames = clip.open().spread(table.first, table.last, VIEWS) if heatmap and clip and clip.digest else ()
    hidden = (blurred_in(record, context) if heatmap else []) or [whole]
    counting = RecordedCounting(request, table, name, began, (still(frame, hidden) for frame in frames))
    notes = ["The time of the recording is unknown, so utc is empty; give --start."] if output and not began else []
    title = f"count: {clip.location.name + ', ' if clip else ''}{counting.counter.total_observed:.1f} s observed"
    summarise("\n  ".join([title, *counting.summary(), *notes]))
    return advance(record, zones=request.zones or None, counts=counting.totals())


def request_for(
    zones: ZonesGiven,
    counts: Place | None,
    heatmap: Place | None,
    every: float | None,
    record: Record | None,
    context: Context,
) -> "Request":
    """With the zones that are given, else the record's, else the camera's."""
    from ..counting.session import EVERY_SECONDS, Request

    if zones and not isinstance(zones, Mapping):
        zones = zoning.parsed([zones] if isinstance(zones, str) else zones)
    found = context.setting("zones", zones or None, record) or {}
    if not found and (counts or not heatmap) and (hint := context.config.camera_hint()):
        raise MotError(f"no zones to count in: give --zone{hint}")
    return Request(
        found,
        Path(counts) if counts else None,
        Path(heatmap) if heatmap else None,
        EVERY_SECONDS if every is None else every,
        context.config.camera or (record or {}).get("camera", ""),
    )


def _sized(table: "Table", size: str | None) -> "Table":
    if size:
        if not (match := re.fullmatch(r"([1-9]\d{,9})[xX]([1-9]\d{,9})", size)):
            raise MotError(f"--size takes WIDTHxHEIGHT, such as 1920x1080, not {size!r}")
        from ..media.frames import check_size

        check_size(int(match[1]), int(match[2]), "--size")
        table = replace(table, size=(int(match[1]), int(match[2])))
    if table.size is None:
        raise MotError("zones are shares of the picture, whose size is unknown; give the SOURCE or --size WIDTHxHEIGHT")
    return replace(table, fps=rate_of(table))


def _moment(start: Any) -> float:
    try:
        moment = start if isinstance(start, datetime) else datetime.fromisoformat(re.sub("[Zz]$", "+00:00", start))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1900 < moment.year < 3000:
        raise MotError(f"--start takes a time with its zone, such as 2026-05-04T09:30:00Z or ...+02:00, not {start}")
    return moment.timestamp()


def _recorded_at(clip: Clip | None) -> float | None:
    from ..media.container import recorded_at

    return recorded_at(clip.location.video) if clip and clip.location.video else None
