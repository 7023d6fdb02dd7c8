"""`detect`: a model's boxes on a source's frames."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.corruption import Corrupt
from ..core.files import Place
from ..core.records import Record, advance
from ..core.spans import Frames
from ..core.terminal import summarise
from ..steps import models
from ..steps.clips import require_clip
from ..steps.crops import check_crops, save_crops
from ..steps.detector import check_table_output, run_detector, write_table
from ..steps.stage import stage
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..core.arrays import Boxes
    from ..media.frames import Frame
    from ..media.sources import Source

    Listener = Callable[[Source], Callable[[Frame, Boxes], None]]


@stage
def detect(
    record: Record | None = None,
    *,
    source: Place | None = None,
    model: Place | None = None,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    fps: float | None = None,
    tiles: int | None = None,
    engine: str | None = None,
    allow_drift: bool = False,
    corrupt: Corrupt = None,
    output: Place | None = None,
    crops: Place | None = None,
    context: Context | None = None,
) -> Record:
    """Detect objects, down to a score of 0.01. `output` gets them in the format that its extension names.

    `corrupt`, such as `"noise=0.1"`, damages the frames first. The folder `crops` gets each confident box's picture.
    """
    context = context or Context()
    clip = require_clip(source, frames, fps, record, context, corrupt)
    digest = models.require(model, record, context)
    check_table_output(output, clip)
    if crops:
        check_crops(Path(crops), clip)
    detected = run_detector(digest, clip, classes, engine, allow_drift, record, context, tiles=tiles)
    write_table(detected.fields["detections"], output, context)
    saved = f"; {save_crops(detected.fields['detections'], clip, Path(crops), context)} crops" if crops else ""
    summarise(f"detect: {clip.location.name}, {detected.summary}{saved}")
    return advance(record, **detected.fields, metrics=detected.metrics)
