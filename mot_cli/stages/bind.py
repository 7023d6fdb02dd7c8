"""`bind`: one id for a person's body and head or face."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import Input, Output, OutputOrStdout
from ..core.records import Record, advance
from ..steps.binder import NO_BINDER, BinderChoice
from ..steps.box_files import read_tracks
from ..steps.clips import find_clip
from ..steps.stage import stage
from ..steps.table_output import check_table_output, write_table
from ..steps.video import check_video, draw_tracks, zones_to_draw
from ..workspace.context import Context
from .track import track


@stage
def bind(
    record: Record | None = None,
    *,
    source: Input | None = None,
    tracks: Input | Sequence[Input] | None = None,
    classes: str | Sequence[str] | None = None,
    fps: float | None = None,
    binder: str | None = None,
    output: OutputOrStdout | None = None,
    video: Output | None = None,
    blur: bool = False,
    context: Context | None = None,
    **given: object,
) -> Record:
    """Bind the record's tracks; further keywords are the binder's options.

    `tracks` are `[CLASS=]FILE`s, used in a record's place; `source`, `classes` and `fps` say what they do not.
    `output` gets the tracks in the format that its extension names, and `video` a picture of them, in which
    `blur` hides heads and faces.
    """
    context, record = context or Context(), {} if tracks else record or {}
    name = context.setting("binder", binder, record) or registry.DEFAULT_BINDER
    binding = BinderChoice(name, context.values("binder", name, given, record))
    if not tracks and "tracks" not in record:
        raise MotError("nothing to bind: pipe in mot track, or give --tracks person=FILE --tracks head=FILE")
    if not tracks and (source or classes or fps):
        raise MotError("SOURCE, --classes and --fps describe files of --tracks; in a pipe, give them to mot track")
    clip = find_clip(source, None, fps, record, context) if source or "source" in record else None
    clip = clip and replace(clip, one_size=True)
    check_table_output(output, clip, video)
    check_video(video, clip)
    zones = zones_to_draw(video, record, context)
    blur = blur or bool(record.get("blur"))
    if tracks:
        record = read_tracks(tracks, classes, clip, fps, context)
    elif blur and "skipped_frames" in record:  # only a face that is detected can be hidden
        record = track(record, blur=True, binder=NO_BINDER, context=context)

    result = binding.tracks(record, context)
    if video and clip:
        hidden = record.get("detections", record["tracks"]) if blur else None
        draw_tracks(
            result["tracks"], clip, Path(video), result["paired"], context, hidden, zones, record.get("detections")
        )
    write_table(result["tracks"], output, clip, context)
    return binding.note_tracks(advance(record, blur=True) if blur else record, result)
