"""`read_boxes`: tracks or detections as an array."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .core.errors import MotError, one_line
from .core.files import Place
from .core.records import Record
from .formats import boxes
from .workspace.context import Context


def read_boxes(origin: Record | Place, kind: Literal["tracks", "detections"] | None = None) -> NDArray[np.float64]:
    """The boxes of a record or a file, by frame. Of a record these are its tracks, if it has any, unless `kind` says.

    A row is a tracker's with the frame added: x1, y1, x2, y2, id, score, class index, detection index, frame.
    A detection's id is -1.

        rows = mot_cli.read_boxes(mot_cli.track(source="door.mp4"))
        first_frame = rows[rows[:, 8] == 1]
    """
    if isinstance(origin, str | os.PathLike):
        try:
            return boxes.read_boxes(Path(origin)).rows
        except OSError as error:
            raise MotError(one_line(error)) from error
    if not isinstance(origin, dict):
        raise MotError(f"read_boxes takes one record or a file's name, not {type(origin).__name__}")
    kind = kind or ("tracks" if "tracks" in origin else "detections")
    if kind not in ("tracks", "detections") or kind not in origin:
        raise MotError(f"the record has no {kind}; it must come from track, bind or detect on a recording")
    return Context().table(origin[kind]).rows
