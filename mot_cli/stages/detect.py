"""`detect`: a model's boxes on a source's frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.corruption import Corrupt
from ..core.detection_settings import DetectionKeywords
from ..core.files import Input, ModelInput, Output, OutputOrStdout
from ..core.records import Record, advance
from ..core.spans import Frames
from ..core.terminal import summarise
from ..steps import models
from ..steps.clips import require_clip
from ..steps.crops import check_crops, save_crops
from ..steps.detections import detect_clip
from ..steps.detector import DetectorChoice
from ..steps.stage import stage
from ..steps.table_output import check_table_output, write_table
from ..workspace.context import Context

if TYPE_CHECKING:
    from typing_extensions import Unpack


@stage
def detect(
    record: Record | None = None,
    *,
    source: Input | None = None,
    model: ModelInput | None = None,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    fps: float | None = None,
    corrupt: Corrupt = None,
    output: OutputOrStdout | None = None,
    crops: Output | None = None,
    blur: bool = False,
    context: Context | None = None,
    **settings: "Unpack[DetectionKeywords]",
) -> Record:
    """Detect objects, down to a score of 0.01. `output` gets them in the format that its extension names.

    `corrupt`, such as `"noise=0.1"`, damages the frames first. The folder `crops` gets each confident box's picture,
    in which `blur` hides heads and faces. The detection settings are `tiles`, `size`, `engine` and `allow_drift`.
    """
    context, blur = context or Context(), blur or bool(record and record.get("blur"))
    chosen = context.detection(settings, record)
    clip = replace(require_clip(source, frames, fps, record, context, corrupt), one_size=False)
    digest = models.require(model, record, context, [clip])
    check_table_output(output, clip)
    if crops:
        check_crops(Path(crops), clip)
    kept = models.classes_for(models.load(digest, context), classes, record, context)
    # A record that comes back with its weak boxes left out is from a stage that wants them.
    choice, every_box = DetectorChoice.of(digest, kept, chosen, record, context), "lowest_score" in (record or {})
    detected = detect_clip(choice, clip, record, context, every_box=every_box or bool(output))
    found = detected.record["detections"]
    write_table(found, output, clip, context)
    saved = f"; {save_crops(found, clip, Path(crops), context, blur)} crops" if crops else ""
    summarise(f"detect: {clip.location.name}, {detected.summary}{saved}")
    return advance(detected.record, metrics=detected.metrics, blur=blur or None)


def with_weak_boxes(record: Record, context: Context) -> Record:
    """Often only the boxes that a tracker uses are kept. Average precision and a file need all."""
    if "lowest_score" not in record:
        return record
    if "skipped_frames" in record:  # the same frames again, since weak boxes have no say in which those are
        choice = DetectorChoice.of(record["model"], record["classes"], context.detection({}, record), record, context)
        clip = require_clip(None, None, None, record, context)
        found = detect_clip(choice, clip, record, context, every_box=True, every_frame=False).record
    else:
        found = detect(record, context=context)
    skipped = found.get("skipped_frames")
    return advance(record, detections=found["detections"], skipped_frames=skipped, tracks=record.get("tracks"))
