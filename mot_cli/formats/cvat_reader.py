"""Reads CVAT's XML 1.1, in its form for video and in its form for images. CVAT's frames count from 0."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np

from ..core.errors import MotError
from ..core.terminal import warn
from .columns import Columns
from .cvat_writer import ATTRIBUTES, CORNERS
from .sequence import natural_order
from .text import read_xml

_READ = ("frame", "id", "x1", "y1", "x2", "y2", "score", "detection")
_OUTLINES = ("box", "polygon", "ellipse", "mask")
_WITHOUT_OUTLINE = ("points", "polyline", "cuboid", "skeleton")
_TRUE = ("1", "true", "True")


def read_cvat(path: Path, images: Sequence[Path] = ()) -> Columns:
    """Each shape as the upright box around it. `images` are the source's in their order, if it is a folder of them.

    An occluded object is kept, since it is there. One that is `outside` has left the picture.
    """
    root = read_xml(path)
    if root.tag != "annotations":
        raise MotError(f"{path} is not CVAT XML: it starts with <{root.tag}>, not <annotations>")
    if len(tasks := root.findall("meta/project/tasks/task")) > 1:
        raise MotError(f"{path} is a CVAT project of {len(tasks)} tasks, each with its own frames; export one task")
    numbers, labelled = _frame_numbers(path, root, images)
    rows, names, places, skipped = [], [], [], Counter[str]()
    for parent in [*root.findall("track"), *root.findall("image")]:
        skipped.update(shape.tag for shape in parent if shape.tag in _WITHOUT_OUTLINE)
        for count, shape in enumerate((shape for shape in parent if shape.tag in _OUTLINES), 1):
            if shape.get("outside") in _TRUE:
                continue
            places.append(f"{parent.tag} {parent.get('id')}, {shape.tag} {count}")
            extra = ATTRIBUTES | {item.get("name", ""): item.text for item in shape.findall("attribute") if item.text}
            try:
                if parent.tag == "track":
                    frame, id_ = float(shape.attrib["frame"]), parent.attrib["id"]
                else:
                    frame, id_ = float(parent.attrib["id"]), extra.get("track_id", "-1")
                score = 0 if extra.get("ignored") in _TRUE else float(extra["score"])  # MOTChallenge's flag
                number = numbers[frame] if numbers else frame + 1
                rows.append([number, float(id_), *_box_around(shape), score, float(extra["detection"])])
                names.append(shape.get("label") or parent.attrib["label"])
            except (KeyError, ValueError) as error:
                raise MotError(f"{path} {places[-1]}: an attribute is missing or not a number: {error}") from None
    if skipped:
        message = f"{path} has shapes that outline no object: {', '.join(f'{n} {tag}' for tag, n in skipped.items())}"
        if not rows:
            raise MotError(f"{message}, and no others; label with rectangles, polygons, ellipses or masks")
        warn(f"{message}; they are left out")
    values = dict(zip(_READ, np.array(rows).reshape(-1, len(_READ)).T, strict=True))
    if isinstance(labelled, range) and not all(int(row[0]) in labelled for row in rows if math.isfinite(row[0])):
        raise MotError(
            f"{path} has boxes on frames that its start_frame, stop_frame and step leave out; export it again"
        )
    classes = tuple(name.text for name in root.findall("meta/*/labels/label/name") if name.text)
    values["class"] = np.array(names, dtype=object)
    return Columns(path, values, places.__getitem__, classes=classes, labelled=labelled)


def _box_around(shape: Element) -> list[float]:
    """CVAT gives a turned box or ellipse as it was before it turned about its centre, with the angle in degrees."""
    if shape.tag == "polygon":
        points = np.array([point.split(",") for point in shape.attrib["points"].split(";")], float).reshape(-1, 2)
        return [*points.min(0), *points.max(0)]
    if shape.tag == "mask":
        left, top, width, height = (float(shape.attrib[key]) for key in ("left", "top", "width", "height"))
        return [left, top, left + width, top + height]
    angle = math.radians(float(shape.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, across, down = (float(shape.attrib[key]) for key in ("cx", "cy", "rx", "ry"))
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    else:
        x1, y1, x2, y2 = corners = [float(shape.attrib[key]) for key in CORNERS]
        if not angle:
            return corners
        x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        across, down = across * cos + down * sin, across * sin + down * cos
    return [x - across, y - down, x + across, y + down]


def _frame_numbers(path: Path, root: Element, images: Sequence[Path]) -> tuple[dict[float, int], Sequence[int] | None]:
    """Our number for each of CVAT's, unless it is simply one more; and the frames that were labelled, if known.

    CVAT sorts a task's images as text, 10.jpg before 2.jpg, so its numbers need not be in the source's order.
    """
    task = next((each for each in root.iterfind("meta//*") if each.tag in ("task", "job")), Element("task"))
    try:
        start, stop = int(task.findtext("start_frame") or 0), task.findtext("stop_frame")
        step = int((task.findtext("frame_filter") or "").strip().removeprefix("step").strip("= ") or 1)
        stated = range(start + 1, int(stop) + 2, step) if stop else None
        listed = {int(each.attrib["id"]): each.get("name", "") for each in root.findall("image")}
    except (KeyError, ValueError) as error:
        raise MotError(f"{path}: a frame's number or the step is missing or not a whole number: {error}") from None
    names = {index: PurePosixPath(name.replace("\\", "/")) for index, name in sorted(listed.items())}

    numbers: dict[float, int] = {}
    if not names:
        if images and task.findtext("mode") == "annotation":  # tracks over images, which the file does not name
            as_text = sorted(range(len(images)), key=lambda index: str(images[index]))
            numbers = {index: position + 1 for index, position in enumerate(as_text)}
            return numbers, sorted(at for index, at in numbers.items() if not stated or int(index) + 1 in stated)
        return numbers, stated
    # CVAT names a video's frames by their numbers, and so does `write_cvat` where it knows no better.
    of_video = all(re.fullmatch(f"frame_0*{index}|", name.stem) for index, name in names.items())
    positions = {key: at for at, image in enumerate(images, 1) for key in (image.stem, image.name)}
    found = {index: positions.get(name.name) or positions.get(name.stem) for index, name in names.items()}
    if images and all(found.values()):
        numbers = {index: at for index, at in found.items() if at}
        if len(set(numbers.values())) < len(numbers):
            raise MotError(f"{path} has images of one name in several folders; export each folder as its own task")
    elif of_video:
        return numbers, stated
    elif images:
        missing = next(names[index] for index, at in found.items() if not at)
        raise MotError(f"{path} labels the image {str(missing)!r}, which is not in {images[0].parent}")
    else:
        in_order = sorted(names, key=lambda index: natural_order(names[index]))
        if in_order != list(names) and list(names) != list(range(len(names))):
            raise MotError(
                f"{path} lists only some of its task's images, in another order than a folder's; "
                "pipe in or name the folder of images, so that they are matched by name"
            )
        numbers = {index: place + 1 for index, place in zip(in_order, names, strict=True)}
    return numbers, sorted(numbers.values())
