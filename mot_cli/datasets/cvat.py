"""A CVAT data set: annotations.xml in the form for images, beside the folder images."""

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, FRAME, X1, X2, Y1, Y2
from ..core.errors import MotError
from ..core.samples import Sample
from ..core.table import Table, detection_rows
from ..formats.cvat_reader import read_cvat
from ..formats.cvat_writer import write_cvat
from ..media.location import images_in
from .labels import IGNORED, SCORED, Labels, as_boxes, image_set

ANNOTATIONS, IMAGES = "annotations.xml", "images"
DOUBTFUL = "doubtful "  # starts the label of an ignored box, which then has a colour of its own in CVAT
JPEG_QUALITY = 95


def find(path: Path, split: str) -> Labels | None:
    root = path.parent if path.name in (ANNOTATIONS, IMAGES) else path
    if not (file := root / ANNOTATIONS).is_file():
        return None
    if not (images := images_in(root / IMAGES, "**/*") or images_in(root)):
        raise MotError(f"{root}: has {ANNOTATIONS} but no images; export it from CVAT with Save images")
    columns = read_cvat(file, images)
    values, names = columns.values, [str(name).strip() for name in columns.values["class"]]
    columns.refuse(~np.isin(values["frame"], range(1, len(images) + 1)), values["frame"] - 1, "there is no image {}")
    classes = list(dict.fromkeys(name.removeprefix(DOUBTFUL) for name in (*columns.classes, *names)))
    rows: dict[int, list[list[float]]] = {number: [] for number in columns.labelled or range(1, len(images) + 1)}
    for at, name in enumerate(names):
        state = IGNORED if name.startswith(DOUBTFUL) or not values["score"][at] else SCORED
        corners = [values[key][at] for key in ("x1", "y1", "x2", "y2")]
        rows.setdefault(int(values["frame"][at]), []).append(
            [*corners, state, classes.index(name.removeprefix(DOUBTFUL))]
        )
    boxes = {image: as_boxes(rows[number], file) for number, image in enumerate(images, 1) if number in rows}
    return image_set("CVAT", file, classes, boxes)


def write_archive(samples: Iterable[tuple[str, Sample]], classes: Sequence[str], path: Path) -> Table:
    """Named images and their boxes, as the zip file that CVAT imports and exports. The names must be in order."""
    names, sizes, rows = [], [], [np.empty((0, FRAME + 1))]
    with zipfile.ZipFile(path, "w") as archive:
        for number, (name, sample) in enumerate(samples, 1):
            names.append(Path(f"{name}.jpg"))
            sizes.append(sample.size)
            jpeg = cv2.imencode(".jpg", sample.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            archive.writestr(f"{IMAGES}/{names[-1]}", jpeg.tobytes())
            for first, found in (0, sample.labels), (len(classes), sample.ignored):
                boxes = np.empty((0, BOX_COLUMNS)) if found is None else found.astype(float)
                boxes[:, :BOX_SCORE] = boxes[:, :BOX_SCORE].clip(0, sample.size * 2)  # CVAT keeps boxes inside
                boxes[:, BOX_CLASS] += first
                boxes = boxes[(boxes[:, X2] > boxes[:, X1]) & (boxes[:, Y2] > boxes[:, Y1])].round(2)
                rows.append(np.column_stack([detection_rows(boxes), np.full(len(boxes), number)]))
        table = Table(np.concatenate(rows), (*classes, *(DOUBTFUL + name for name in classes)), 1, len(names))
        with TemporaryDirectory() as folder:
            write_cvat(table, Path(folder, ANNOTATIONS), names, sizes)
            archive.write(Path(folder, ANNOTATIONS), ANNOTATIONS, zipfile.ZIP_DEFLATED)
    return table
