"""`track`: ids for the detections of a model, a file or the stage before."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..contracts.registry import DEFAULT_TRACKER
from ..core.corruption import Corrupt, parse_corruption
from ..core.detection_settings import split_keywords
from ..core.errors import MotError
from ..core.files import Input, ModelInput, Output, OutputOrStdout
from ..core.records import Record, advance
from ..core.spans import ASSUMED_FPS, Frames, parse_span
from ..core.terminal import summarise, warn
from ..formats.overwrites import check_outputs
from ..runtime.outputs import Outputs, check_one_on_stdout
from ..steps.binder import BinderChoice
from ..steps.box_source import Asked, find_boxes
from ..steps.clips import find_clip, live_source, same_source
from ..steps.counting import ZonesGiven, request_for
from ..steps.live import LiveChoice, check_live, track_live
from ..steps.stage import stage
from ..steps.table_output import check_table_output, write_table
from ..steps.tracker import TrackerChoice
from ..steps.video import check_video, draw_tracks, zones_to_draw
from ..workspace.context import Context
from .count import count


@stage
def track(
    record: Record | None = None,
    *,
    source: Input | int | None = None,
    model: ModelInput | None = None,
    part_model: ModelInput | None = None,
    detections: Input | Sequence[Input] | None = None,
    prefer_listed: bool = False,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    fps: float | None = None,
    tracker: str | None = None,
    appearance: Input | None = None,
    binder: str | None = None,
    camera_motion: Input | None = None,
    offline: bool | None = None,
    corrupt: Corrupt = None,
    certificate: Input | None = None,
    output: OutputOrStdout | None = None,
    video: Output | None = None,
    blur: bool = False,
    counts: Output | None = None,
    events: OutputOrStdout | None = None,
    heatmap: Output | None = None,
    zones: ZonesGiven = None,
    every: float | None = None,
    context: Context | None = None,
    **given: object,
) -> Record:
    """Track one source. Further keywords are `detect_rate`, the settings of `detect`, and the tracker's options.

    `detections` are `[CLASS=]FILE`s, used in a model's place. `camera_motion` is `frames`, `gmc` for the sequence's
    gmc.txt, or a file. `output` gets the tracks in the format that its extension names, and `video` a picture of them.
    `appearance` is `auto`, `none` or an ONNX embedder: what keeps a person's id by their looks.
    `part_model` finds the heads or faces, where `model` finds only bodies. `binder` does what `bind` does afterwards.
    If no model is set, the starter runs; with `prefer_listed`, only where there is no det/det.txt.
    `corrupt`, such as `"noise=0.1"`, damages the frames before the model sees them.
    `counts`, `events`, `heatmap`, `zones` and `every` do what `count` does. A `source` that is a stream's address or a
    camera is followed until SIGINT, SIGTERM or the end of `frames`; `certificate` is one of its own to trust.
    """
    context, record = context or Context(), record or {}
    source = str(source) if isinstance(source, int) else source
    if "live" in record and not source:
        raise MotError("the record of a live run holds no boxes, and no password; name the SOURCE again")
    settings, options = split_keywords(given)
    blur = blur or bool(record.get("blur"))
    asked = Asked(model, part_model, detections, prefer_listed, classes, frames, fps, corrupt, settings, blur)
    # The source in the settings is no part of detections that were named without one.
    sourceless = not source and (detections or "detections" in record) and "source" not in record
    live = None if sourceless else live_source(source, record, context)
    clip = None if sourceless or live else find_clip(source, frames, fps, record, context, corrupt)
    clip = clip and replace(clip, one_size=True)
    ours = "source" not in record or (clip is not None and same_source(clip.location, record["source"]))
    chosen = TrackerChoice.of(tracker, options, record, context, camera_motion, offline, clip, ours, appearance)
    binding = BinderChoice.of(binder, record, context)
    scene = {"camera": context.config.camera, "zones": context.setting("zones")} if context.config.camera else {}
    scene["point"] = context.setting("point", None, record if ours else None)
    counting = None
    if counts or events or heatmap or zones:
        counting = request_for(zones, counts, heatmap, every, record if ours else None, context, events)
        scene["zones"] = counting.zones or None
    drawn = counting or zones_to_draw(video, record if ours else None, context)
    rows, picture = (Path(path) if path else None for path in (output, video))

    if live:
        unsuited = {"--detections": detections, "--offline": chosen.offline, "--corrupt": parse_corruption(corrupt)}
        check_live(
            unsuited | {"--part-model": part_model or record.get("part_model"), "--camera-motion": chosen.motion}
        )
        outputs, span = Outputs(rows, picture, blur, drawn), parse_span(frames)
        check_outputs(outputs.files, ())
        choice = LiveChoice.of(model, classes, settings, chosen, binding, record, context)
        rate, trusted = context.setting("fps", fps, configured=False), context.setting("certificate", certificate)
        record = track_live(live, choice, span, rate, trusted, outputs, record, context)
        return advance(record, **scene, blur=blur or None)

    check_table_output(output, clip, video, counts, events, heatmap)
    check_one_on_stdout(rows, counting)
    check_outputs([output], [chosen.motion, chosen.appearance.model])
    check_video(video, clip)
    detected, clip = find_boxes(asked, clip, ours, chosen, binding, record, context)
    result = chosen.tracks(detected.record, clip, context, detected.tracks)
    record = advance(chosen.note(detected.record), tracks=result["tracks"], binder=None)
    record = advance(record, metrics=detected.metrics or None, blur=blur or None, **scene)
    where = f"{clip.location.name}, " if clip else ""
    assumed = clip and clip.location.images and not clip.rate
    rate = f" at an assumed {ASSUMED_FPS:g} frames/s (give --fps)" if assumed else ""
    summary = f"track: {where}{detected.summary}; {result['ids']} ids by {chosen.name}{rate}"
    bound = binding.tracks(record, context) if binding else result
    if picture and clip:
        hidden = record["detections"] if blur else None
        draw_tracks(bound["tracks"], clip, picture, bound.get("paired"), context, hidden, drawn, record["detections"])
    write_table(bound["tracks"], output, clip, context)
    summarise(summary)
    if not result["ids"] and chosen.name != DEFAULT_TRACKER:
        warn(f"{chosen.name} made no track; if the detector's scores are under its thresholds, try {DEFAULT_TRACKER}")
    record = binding.note_tracks(record, bound) if binding else record
    if not counting:
        return record
    return count(record, every=every, output=counts, events=events, heatmap=heatmap, context=context)
