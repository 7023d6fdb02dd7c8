"""Writes CVAT's XML 1.1: tracks in its form for video, detections in its form for images. Its frames count from 0."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE
from ..core.table import Table

CORNERS = ("xtl", "ytl", "xbr", "ybr")
ATTRIBUTES = {"score": "1", "detection": "-1"}  # with their defaults


def write_cvat(table: Table, path: Path, images: Sequence[Path] = (), sizes: Sequence[tuple[int, int]] = ()) -> None:
    """`images` are the source's, if it is a folder of them. CVAT then finds each by its name. `sizes` are theirs."""
    tracked = bool((table.rows[:, ID] >= 0).all())
    root = Element("annotations")
    _add(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    _add(task, size=table.last - table.first + 1, mode="interpolation" if tracked else "annotation")
    _add(task, start_frame=table.first - 1, stop_frame=table.last - 1)
    if table.size:
        _add(SubElement(task, "original_size"), width=table.size[0], height=table.size[1])
    labels = SubElement(task, "labels")
    for name in table.classes:
        attributes = SubElement(_add(SubElement(labels, "label"), name=name), "attributes")
        for key, default in ATTRIBUTES.items():
            _add(SubElement(attributes, "attribute"), name=key, mutable=True, input_type="text", default_value=default)
    if tracked:
        _add_tracks(root, table)
    else:
        _add_images(root, table, images, sizes)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _add(parent: Element, /, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent


def _add_box(parent: Element, row: list[float], **attributes: str) -> None:
    corners = dict(zip(CORNERS, map(str, row), strict=False))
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


def _add_images(root: Element, table: Table, images: Sequence[Path], sizes: Sequence[tuple[int, int]]) -> None:
    found = {index: list(rows) for index, rows in groupby(table.rows.tolist(), key=lambda row: int(row[FRAME]) - 1)}
    for index in range(table.first - 1, table.last) if images else found:  # an image that is listed was looked at
        name = images[index].name if images else f"frame_{index:06d}"
        width, height = sizes[index] if sizes else table.size or (0, 0)
        image = SubElement(root, "image", id=str(index), name=name, width=str(width), height=str(height))
        for row in found.get(index, ()):
            _add_box(image, row, label=table.classes[int(row[CLASS])], source="auto")
