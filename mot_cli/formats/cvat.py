"""CVAT's XML 1.1: tracks in its form for video, detections in its form for images. Its frames count from 0."""

from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE
from ..core.errors import MotError
from ..core.table import Table
from .columns import Columns
from .text import read_xml

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_READ = ("frame", "id", "x1", "y1", "x2", "y2", "score", "detection")
_ATTRIBUTES = {"score": "1", "detection": "-1"}  # with their defaults


def write_cvat(table: Table, path: Path) -> None:
    tracked = bool((table.rows[:, ID] >= 0).all())
    root = Element("annotations")
    _add(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    _add(task, size=table.last, mode="interpolation" if tracked else "annotation")
    _add(task, start_frame=0, stop_frame=table.last - 1)
    if table.size:
        _add(SubElement(task, "original_size"), width=table.size[0], height=table.size[1])
    labels = SubElement(task, "labels")
    for name in table.classes:
        attributes = SubElement(_add(SubElement(labels, "label"), name=name), "attributes")
        for key, default in _ATTRIBUTES.items():
            _add(SubElement(attributes, "attribute"), name=key, mutable=True, input_type="text", default_value=default)
    (_add_tracks if tracked else _add_images)(root, table)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def read_cvat(path: Path) -> Columns:
    root = read_xml(path)
    if root.tag != "annotations":
        raise MotError(f"{path} is not CVAT XML: it starts with <{root.tag}>, not <annotations>")
    rows, names, places = [], [], []
    for parent in [*root.findall("track"), *root.findall("image")]:
        for count, box in enumerate(parent.findall("box"), 1):
            if box.get("outside") == "1":
                continue
            places.append(f"{parent.tag} {parent.get('id')}, box {count}")
            extra = _ATTRIBUTES | {item.get("name", ""): item.text for item in box.findall("attribute") if item.text}
            try:
                frame, id_ = (
                    (box.attrib["frame"], parent.attrib["id"]) if parent.tag == "track" else (parent.attrib["id"], "-1")
                )
                fields = [id_, *(box.attrib[key] for key in _CORNERS), *(extra[key] for key in _ATTRIBUTES)]
                rows.append([float(frame) + 1, *map(float, fields)])
                names.append(box.get("label") or parent.attrib["label"])
            except (KeyError, ValueError) as error:
                raise MotError(f"{path} {places[-1]}: an attribute is missing or not a number: {error}") from None
    values = dict(zip(_READ, np.array(rows).reshape(-1, len(_READ)).T, strict=True))
    about = {"classes": [name.text for name in root.findall("meta/*/labels/label/name") if name.text]}
    return Columns(path, values | {"class": np.array(names, dtype=object)}, places.__getitem__, about=about)


def _add(parent: Element, /, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent


def _add_box(parent: Element, row: list[float], **attributes: str) -> None:
    corners = dict(zip(_CORNERS, map(str, row), strict=False))
    box = SubElement(parent, "box", {**attributes, "occluded": "0", **corners, "z_order": "0"})
    SubElement(box, "attribute", name="score").text = str(row[SCORE])
    SubElement(box, "attribute", name="detection").text = str(int(row[DETECTION]))


def _add_tracks(root: Element, table: Table) -> None:
    ordered = table.rows[np.lexsort((table.rows[:, FRAME], table.rows[:, CLASS], table.rows[:, ID]))].tolist()
    for (id_, kind), group in groupby(ordered, key=lambda row: (int(row[ID]), int(row[CLASS]))):
        track = SubElement(root, "track", id=str(id_), label=table.classes[kind], source="auto")
        rows = list(group)
        frames = {row[FRAME] for row in rows}
        for row in rows:
            number = int(row[FRAME])
            _add_box(track, row, frame=str(number - 1), outside="0", keyframe="1")
            if number + 1 not in frames and number < table.last:  # or CVAT would carry the box on
                _add_box(track, row, frame=str(number), outside="1", keyframe="1")


def _add_images(root: Element, table: Table) -> None:
    width, height = table.size or (0, 0)
    for index, rows in groupby(table.rows.tolist(), key=lambda row: int(row[FRAME]) - 1):
        name = f"frame_{index:06d}"
        image = SubElement(root, "image", id=str(index), name=name, width=str(width), height=str(height))
        for row in rows:
            _add_box(image, row, label=table.classes[int(row[CLASS])], source="auto")
