"""`-o`: stored detections or tracks as a user's file."""

from pathlib import Path

from ..core.files import Place
from ..formats.overwrites import check_outputs
from ..workspace.context import Context
from .clips import Clip


def check_table_output(output: Place | None, clip: Clip | None, *others: Place | None) -> None:
    """What `stage` cannot know: that these outputs are files, and which files lie within the source."""
    check_outputs([output, *others], clip.location.inputs if clip else ())
    if output:
        from ..formats.boxes import check_extension

        check_extension(Path(output))


def write_table(digest: str, output: Place | None, clip: Clip | None, context: Context) -> None:
    if output:
        from ..formats.boxes import write_boxes

        write_boxes(context.chunks(digest), Path(output), clip.location.images if clip else ())
