"""A file of boxes as named columns: the step between each format's parser and a Table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import MAX_BOXES_PER_FRAME, X1, X2, Y1, Y2
from ..core.errors import MotError
from ..core.spans import MAX_FRAME_NUMBER
from ..core.terminal import warn

if TYPE_CHECKING:
    from ..core.records import Json

Column: TypeAlias = NDArray[Any]
"""Floats, or for classes perhaps text."""

MAX_ID = 2**53
MAX_COORDINATE = 1e9
ROWS_TO_JUDGE_BY = 10

# Earlier spellings win: MOTChallenge's own header has both bb_left and x, the latter a world coordinate.
SPELLINGS = {
    "frame": "frame frameid framenumber framenum frameno framenr frameindex frameidx",
    "id": "trackid trackerid objectid targetid personid identity id track",
    "x1": "x1 xmin bbleft bboxleft left xtl bboxx x",
    "y1": "y1 ymin bbtop bboxtop top ytl bboxy y",
    "x2": "x2 xmax right xbr",
    "y2": "y2 ymax bottom ybr",
    "cx": "cx xc xcenter centerx xcentre centrex",
    "cy": "cy yc ycenter centery ycentre centrey",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "score": "score conf confidence confidencescore probability prob flag consider notignored",
    "class": "classname class label category cls classid categoryid",
    "visibility": "visibility vis visibilityratio",
    "detection": "detection",
}
_LAYOUTS = ("x1", "y1", "x2", "y2"), ("x1", "y1", "width", "height"), ("cx", "cy", "width", "height")


@dataclass(frozen=True)
class Columns:
    path: Path
    values: dict[str, Column]
    """By the keys of SPELLINGS. All are floats but "class", which may be text."""
    place: Callable[[int], str]
    """Where a row stands in the file, such as "line 14"."""
    named: bool = True
    """False where the columns were taken in MOTChallenge's order, for want of a header."""
    width: int = 0
    """How many columns a file without a header has."""
    classes: tuple[str, ...] = ()
    """The class names that the file lists, whether or not a row has them."""
    labelled: Sequence[int] | None = None
    """The frames that were looked at, where the file says."""
    about: Mapping[str, "Json"] = field(default_factory=dict)
    """Fields of the Table that a Parquet file records, as unchecked JSON."""

    def get(self, name: str, default: float) -> Column:
        return self.values[name] if name in self.values else np.full(len(self.values["frame"]), float(default))

    def refuse(self, wrong: NDArray[np.bool_], values: Column, cause: str) -> None:
        """Raise for the first wrong row; its value goes in the braces of `cause`."""
        if wrong.any():
            row = int(wrong.argmax())
            raise MotError(f"{self.path} {self.place(row)}: {cause.format(f'{values[row]:.16g}')}")

    def corners(self) -> NDArray[np.float64]:
        layout = next(names for names in _LAYOUTS if self.values.keys() >= set(names))
        boxes = np.column_stack([self.values[name] for name in layout])
        with np.errstate(invalid="ignore", over="ignore"):
            if "cx" in layout:
                boxes[:, [X1, Y1]] -= boxes[:, [X2, Y2]] / 2
            if "width" in layout:
                boxes[:, [X2, Y2]] += boxes[:, [X1, Y1]]
        return boxes

    def select(self, rows: NDArray[np.intp]) -> "Columns":
        values = {name: column[rows] for name, column in self.values.items()}
        return replace(self, values=values, place=lambda row: self.place(int(rows[row])))


def recognise(header: Sequence[str]) -> dict[str, int]:
    """The position of each known column. Case, punctuation and a unit in brackets do not matter."""
    plain = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower()) for name in header]
    found = {}
    for name, spellings in SPELLINGS.items():
        if spelling := next((word for word in spellings.split() if word in plain), None):
            found[name] = plain.index(spelling)
    return found


def positions(header: Sequence[str], where: str) -> dict[str, int]:
    """As `recognise`, for a header that must describe boxes."""
    found = recognise(header)
    if "frame" not in found or not any(found.keys() >= set(layout) for layout in _LAYOUTS):
        raise MotError(
            f"{where}: expected columns named frame and x1, y1, x2, y2 or left, top, width, height; "
            f"found {', '.join(header)[:200]!r}"
        )
    unread = [name for index, name in enumerate(header) if name.strip() and index not in found.values()]
    if unread and "score" not in found:
        warn(f"{where}: no column is named score, so every score is 1; not read: {', '.join(unread)[:200]!r}")
    return found


def checked(columns: Columns) -> Columns:
    """The rows that hold a box, sorted by frame. Raises if the numbers cannot mean what their columns say."""
    frames, ids = columns.values["frame"], columns.get("id", -1)
    if not columns.named and len(frames) and _are_yolo_labels(columns):
        raise MotError(
            f"{columns.path} looks like YOLO's labels of one image (class, cx, cy, w, h), which have no frame numbers; "
            "write one file with lines of frame, id, left, top, width, height, score in pixels"
        )
    columns.refuse(frames != np.floor(frames), frames, "the frame must be a whole number, not {}")
    columns.refuse(frames < 1, frames, "found frame {}, but frames count from 1; if yours count from 0, add 1 to each")
    columns.refuse(frames > MAX_FRAME_NUMBER, frames, f"frame {{}} is past the limit of {MAX_FRAME_NUMBER:,}")
    columns.refuse(
        (ids != np.floor(ids)) | (ids < -1) | (ids >= MAX_ID),
        ids,
        "the id must be a whole number below 2^53, or -1 for a detection, not {}",
    )
    boxes = columns.corners()
    usable = (np.abs(boxes) <= MAX_COORDINATE).all(axis=1) & np.isfinite(columns.get("score", 1))
    if not usable.all():
        where = f"{columns.path} {columns.place(int(usable.argmin()))}"
        if not usable.any():
            raise MotError(f"{where}: the box or score is not a finite number, here or in any other row")
        warn(f"{where}: the box or score is not a finite number; {(~usable).sum()} such rows are left out")
    _check_convention(columns, boxes[usable])
    numbers, counts = np.unique(frames, return_counts=True)
    if counts.max(initial=0) > MAX_BOXES_PER_FRAME:
        raise MotError(
            f"{columns.path}: frame {numbers[counts.argmax()]:.0f} has {counts.max():,} boxes, "
            f"past the limit of {MAX_BOXES_PER_FRAME:,}; drop those with low scores"
        )
    order = np.argsort(frames, kind="stable")
    return columns.select(order[usable[order]])


def _are_yolo_labels(columns: Columns) -> bool:
    return all(((columns.values[name] > 0) & (columns.values[name] < 1)).all() for name in ("id", "x1", "y1", "width"))


def are_corners(origins: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """A far corner read as a size always exceeds the near corner, and moves with it."""
    far, near = sizes[:, X1], origins[:, X1]
    return len(near) >= ROWS_TO_JUDGE_BY and bool((sizes > origins).all() and np.std(far - near) < np.std(near) / 2)


def _check_convention(columns: Columns, boxes: NDArray[np.float64]) -> None:
    if len(boxes) < ROWS_TO_JUDGE_BY:
        return
    origins, sizes = boxes[:, [X1, Y1]], boxes[:, [X2, Y2]] - boxes[:, [X1, Y1]]
    if 0 < sizes.max() <= 1 and origins.max() <= 1:
        raise MotError(f"{columns.path}: the boxes are fractions of the frame; multiply them by its size in pixels")
    if (sizes < 0).any(axis=1).mean() > 0.5:
        raise MotError(f"{columns.path}: most boxes end before they start; if x2, y2 are sizes, name them w, h")
    if not columns.named and are_corners(origins, sizes):
        raise MotError(
            f"{columns.path}: columns 5 and 6 look like corners, where width and height belong; say which they are "
            "with a first line of frame,id,x1,y1,x2,y2,score or frame,id,x,y,w,h,score"
        )
