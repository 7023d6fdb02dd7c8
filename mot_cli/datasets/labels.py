"""Ground truth in the one form that training and scoring take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, MAX_BOXES_PER_FRAME, X1, X2, Y1, Y2, Boxes
from ..core.classes import plain_name
from ..core.errors import MotError
from ..formats.columns import ROWS_TO_JUDGE_BY, are_corners

# A label's score says how it counts. `average_precision` reads an ignored box's score in the same way.
SCORED, IGNORED, CROWD = 1.0, 0.5, 0.0

CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE = "xmin, ymin, xmax, ymax", "left, top, width, height", "cx, cy, w, h"
MAX_FRACTION = 2  # a box may reach past the image, but not by its whole size


@dataclass(frozen=True)
class Labels:
    kind: str
    """The format's name, for messages."""
    source: Path
    """The file or folder that names this split."""
    classes: tuple[str, ...]
    count: int
    images: list[Path] | None
    """None for a sequence, whose frames come from its video or image folder."""
    files: list[Path]
    """The files that the labels came from."""
    read: Callable[[int], Boxes]
    """Every box of an image, by its number from 1, with SCORED, IGNORED or CROWD as its score, and any IDENTITY."""

    def boxes(self, number: int, min_height: float = 0, identities: bool = False) -> tuple[Boxes, Boxes]:
        """The labels and the ignored boxes of a frame or image, by its number from 1. Lower labels are ignored.

        With `identities`, the labels keep their IDENTITY column if the data has one.
        """
        boxes = self.read(number)
        scored = boxes[:, BOX_SCORE] == SCORED
        heights = boxes[:, Y2] - boxes[:, Y1]
        sized, tall = (boxes[:, X2] > boxes[:, X1]) & (heights > 0), heights >= min_height
        width = None if identities else BOX_COLUMNS
        return boxes[scored & sized & tall, :width], boxes[~scored | (sized & ~tall), :BOX_COLUMNS]

    def for_model(self, classes: Sequence[str]) -> "Labels":
        """With a model's class indices, and without the classes that it lacks."""
        index = {plain_name(name): number for number, name in enumerate(classes)}
        renumbered = np.array([index.get(plain_name(name), -1) for name in self.classes])
        if not (renumbered >= 0).any():
            raise MotError(
                f"{self.source} labels {_some(self.classes)}, but the model finds {_some(classes)}; "
                "use data and a model that share a class"
            )

        def read(number: int) -> Boxes:
            boxes = self.read(number).copy()
            boxes[:, BOX_CLASS] = renumbered[boxes[:, BOX_CLASS].astype(int)]
            return boxes[boxes[:, BOX_CLASS] >= 0]

        return replace(self, classes=tuple(classes), read=read)


def as_boxes(rows: Sequence[Sequence[float]], where: object, columns: int = BOX_COLUMNS) -> Boxes:
    boxes = np.array(rows, float).reshape(-1, columns)
    if not np.isfinite(boxes).all():
        raise MotError(f"{where}: a box is not made of finite numbers")
    if len(boxes) > MAX_BOXES_PER_FRAME:
        raise MotError(f"{where}: {len(boxes):,} boxes in one image are past the limit of {MAX_BOXES_PER_FRAME:,}")
    return boxes


def check_convention(source: Path, boxes: Iterable[Boxes], written: str) -> None:
    """Refuse a data set whose numbers cannot mean what its format says: corners, or sizes from a corner or a centre."""
    rows = np.concatenate([np.empty((0, BOX_SCORE)), *(each[:, :BOX_SCORE] for each in boxes)])
    if len(rows) < ROWS_TO_JUDGE_BY:
        return
    origins, sizes = rows[:, [X1, Y1]], rows[:, [X2, Y2]] - rows[:, [X1, Y1]]
    if written != CENTRE_AND_SIZE and np.abs(rows).max() <= MAX_FRACTION:
        fault = "are fractions of the image, where pixels belong"
    elif written == CORNERS and (sizes < 0).any(axis=1).mean() > 0.5:
        fault = "mostly end before they start, so they seem to hold sizes"
    elif written != CORNERS and are_corners(origins + (written == CENTRE_AND_SIZE) * sizes / 2, sizes):
        fault = "look like corners, where width and height belong"
    else:
        return
    raise MotError(f"{source}: the boxes {fault}; write them as {written}")


def image_set(
    kind: str, source: Path, classes: Sequence[str], boxes: Mapping[Path, Boxes], files: Sequence[Path] = ()
) -> Labels:
    """Labels from each image's boxes."""
    images = list(boxes)
    if not images:
        raise MotError(f"{source} lists no images")
    if missing := [image for image in images if not image.is_file()]:
        raise MotError(f"{source}: {len(missing)} of its {len(images)} images are missing, such as {missing[0]}")
    read_from = [source, *files] if source.is_file() else list(files)
    return Labels(kind, source, tuple(classes), len(images), images, read_from, lambda n: boxes[images[n - 1]])


def choose_split(folder: Path, splits: Mapping[str, Path], wanted: str) -> Path | None:
    """The only split in a folder, or the one whose name starts as wanted: `val` takes val2017 and valid too."""
    fitting = [splits[wanted]] if wanted in splits else [p for name, p in splits.items() if name.startswith(wanted)]
    choices = fitting or list(splits.values())
    if len(choices) > 1:
        raise MotError(f"{folder} holds several splits; name one of {', '.join(map(str, choices[:6]))}")
    return choices[0] if choices else None


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (" and more" if len(names) > 5 else "") or "nothing"
