"""`track`: ids for the detections of a model, a file or the stage before."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.corruption import Corrupt
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..core.spans import Frames
from ..core.terminal import summarise
from ..formats.overwrites import check_outputs
from ..runtime.outputs import Outputs
from ..steps.binder import binding_for
from ..steps.box_source import Asked, find_boxes
from ..steps.clips import find_clip, live_source, same_source
from ..steps.detector import check_table_output, write_table
from ..steps.live import check_live, track_live
from ..steps.stage import stage
from ..steps.tracker import association_for
from ..steps.video import check_video, draw_tracks
from ..workspace.context import Context
from .count import ZonesGiven, count, request_for


@stage
def track(
    record: Record | None = None,
    *,
    source: Place | int | None = None,
    model: Place | None = None,
    part_model: Place | None = None,
    detections: Place | Sequence[Place] | None = None,
    prefer_listed: bool = False,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    fps: float | None = None,
    tiles: int | None = None,
    tracker: str | None = None,
    binder: str | None = None,
    camera_motion: Place | None = None,
    offline: bool | None = None,
    engine: str | None = None,
    allow_drift: bool = False,
    corrupt: Corrupt = None,
    output: Place | None = None,
    video: Place | None = None,
    blur: bool = False,
    counts: Place | None = None,
    heatmap: Place | None = None,
    zones: ZonesGiven = None,
    every: float | None = None,
    context: Context | None = None,
    **given: Any,
) -> Record:
    """Track one source; further keywords are the tracker's options.

    `detections` are `[CLASS=]FILE`s, used in a model's place. `camera_motion` is `frames`, `gmc` for the sequence's
    gmc.txt, or a file. `output` gets the tracks in the format that its extension names, and `video` a picture of them.
    `part_model` finds the heads or faces, where `model` finds only bodies. `binder` does what `bind` does afterwards.
    If no model is set, the starter runs; with `prefer_listed`, only where there is no det/det.txt.
    `corrupt`, such as `"noise=0.1"`, damages the frames before the model sees them.
    `counts`, `heatmap`, `zones` and `every` do what `count` does. A `source` that is a stream's address or a camera
    is followed until SIGINT, SIGTERM or the end of `frames`.
    """
    context, record = context or Context(), record or {}
    source = str(source) if isinstance(source, int) else source
    if "live" in record and not source:
        raise MotError("the record of a live run holds no boxes, and no password; name the SOURCE again")
    asked = Asked(
        model=model,
        part_model=part_model,
        detections=detections,
        prefer_listed=prefer_listed,
        classes=classes,
        frames=frames,
        fps=fps,
        tiles=tiles,
        engine=engine,
        allow_drift=allow_drift,
        corrupt=corrupt,
    )
    # The source in the settings is no part of detections that were named without one.
    sourceless = not source and (detections or "detections" in record) and "source" not in record
    live = None if sourceless else live_source(source, record, context)
    clip = None if sourceless or live else find_clip(source, frames, fps, record, context, corrupt)
    ours = "source" not in record or (clip is not None and same_source(clip.location, record["source"]))
    association = association_for(tracker, camera_motion, given, clip, ours, record, context)
    offline = bool(record.get("offline") if offline is None else offline)
    binding = binding_for(binder, record, context)
    scene = {"camera": context.config.camera, "zones": context.setting("zones")} if context.config.camera else {}
    counting = None
    if counts or heatmap or zones:
        counting = request_for(zones, counts, heatmap, every, record if ours else None, context)
        scene["zones"] = counting.zones or None

    if live:
        check_live(asked, association, offline, record)
        check_outputs([output, video, counts, heatmap], ())
        outputs = Outputs(Path(output) if output else None, Path(video) if video else None, blur, counting)
        record = track_live(record, live, asked, association, binding, outputs, context)
        return advance(association.note(record, offline), **scene)

    check_table_output(output, clip, video, counts, heatmap)
    check_outputs([output], [association.motion])
    check_video(video, clip, blur)
    detected, clip = find_boxes(asked, clip, ours, association, binding, record, context)
    result = association.tracks(detected.fields["detections"], clip, offline, context)
    bound = binding.tracks(result["tracks"], detected.fields["detections"], context) if binding else result
    if video and clip:
        hidden = detected.fields["detections"] if blur else None
        draw_tracks(bound["tracks"], clip, Path(video), bound.get("paired"), context, hidden)
    write_table(bound["tracks"], output, context)
    where = f"{clip.location.name}, " if clip else ""
    summarise(f"track: {where}{detected.summary}; {result['ids']} ids by {association.name}")
    record = association.note(advance(record, **detected.fields), offline)
    record = advance(record, tracks=result["tracks"], binder=None, metrics=detected.metrics or None, **scene)
    record = binding.note(record, bound) if binding else record
    record = advance(record, blur=True) if blur else record
    return count(record, every=every, output=counts, heatmap=heatmap, context=context) if counting else record
