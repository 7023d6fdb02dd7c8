"""Data sets' label files as people save them, and with the wrong kind of box."""

import json

import cv2
import numpy as np
import pytest

from mot_cli import MotError
from mot_cli.core.arrays import MAX_BOXES_PER_FRAME
from mot_cli.datasets import labelled

YOLO = "0 0.5 0.5 0.1 0.2\n1 0.25 0.75 0.1 0.1\n"
WIDER = "e/é 1.jpg\n2\n90 40 20 20 0 0 0 0 0 0\n40 70 20 10 0 0 0 0 0 0\n"
BOXES = [[90, 40, 110, 60], [40, 70, 60, 80]]
SAVED = {
    "clean": lambda text, mark: text,
    "commas": lambda text, mark: mark(","),
    "comma and space": lambda text, mark: mark(", "),
    "tabs": lambda text, mark: mark("\t"),
    "semicolons and decimal commas": lambda text, mark: mark(";").replace("0.", "0,"),
    "windows": lambda text, mark: "\ufeff" + text.replace("\n", "\r\n"),
    "blank and padded rows": lambda text, mark: "\n" + mark(",").replace("\n", ",,\n,,,,\n \n"),
    "title": lambda text, mark: "Door camera, 2 March\n\n" + text,
    "comments": lambda text, mark: "# 1 2 3\n" + text + "# end",
    "header": lambda text, mark: "Class,x_center,y_center,width,height\n" + mark(","),
    "whole numbers as 1.0": lambda text, mark: text.replace("\n1 ", "\n1.0 ").replace("90 ", "90.0 "),
}


def data_set(root, layout, content):
    image, files = {
        "YOLO": ("images/é 1.jpg", {"labels/é 1.txt": content, "data.yaml": "val: images\nnames: [face, person]"}),
        "JDE": ("images/é 1.jpg", {"labels_with_ids/é 1.txt": content}),
        "WIDER": ("WIDER_val/images/e/é 1.jpg", {"wider_face_split/wider_face_val_bbx_gt.txt": content}),
        "COCO": ("val/é 1.jpg", {"annotations/instances_val.json": content}),
        "VOC": ("JPEGImages/é 1.jpg", {"Annotations/é 1.xml": content}),
    }[layout]
    jpeg = cv2.imencode(".jpg", np.zeros((100, 200, 3), np.uint8))[1].tobytes()
    for name, data in ({name: text.encode() for name, text in files.items()} | {image: jpeg}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return labelled(root, ["face", "person"], "val")


def written(layout, rows):
    if layout == "COCO":
        annotations = [{"image_id": 1, "category_id": 1, "bbox": row} for row in rows]
        index = {"images": [{"id": 1, "file_name": "é 1.jpg"}], "categories": [{"id": 1, "name": "face"}]}
        return json.dumps(index | {"annotations": annotations})
    if layout == "VOC":
        box = "<object><name>face</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        return "<annotation>" + "".join(box.format(*row) + "</object>" for row in rows) + "</annotation>"
    lines = "".join("0 " * (layout == "YOLO") + " ".join(map(str, row)) + "\n" for row in rows)
    return lines if layout == "YOLO" else f"e/é 1.jpg\n{len(rows)}\n{lines}"


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(("layout", "text"), [("YOLO", YOLO), ("WIDER", WIDER)], ids=["YOLO", "WIDER"])
def test_ordinary_files_read_as_the_clean_one(tmp_path, layout, text, form):
    content = SAVED[form](text, lambda mark: text.replace(" ", mark).replace(f"é{mark}", "é "))
    np.testing.assert_allclose(data_set(tmp_path, layout, content).boxes(1)[0][:, :4], BOXES)


def test_the_classes_of_jde_are_told_whatever_the_separator(tmp_path):
    boxes = data_set(tmp_path, "JDE", "0;7;0,5;0,5;0,1;0,2\n1;8.0;0.25;0.75;0.1;0.1\n").boxes(1, identities=True)[0]
    np.testing.assert_allclose(boxes, [[*BOXES[0], 1, 0, 7], [*BOXES[1], 1, 1, 8]])


@pytest.mark.parametrize(
    "content",
    [
        "class x1 y1 x2 y2\n" + YOLO,
        "class left top w h\n" + YOLO,
        "cx cy w h class\n" + YOLO,
        "person 0.5 0.5 0.1 0.2\n" + YOLO,
        "0,,0.5,0.5,0.1,0.2\n",
        "Dear reader,\nthis is a letter.\n",
    ],
    ids=range(6),
)
def test_a_line_that_is_no_title_is_not_skipped(tmp_path, content):
    with pytest.raises(MotError, match="line 1: expected class"):
        data_set(tmp_path, "YOLO", content)


@pytest.mark.parametrize(
    ("layout", "size", "scale", "message"),
    [
        ("COCO", False, 1, "look like corners"),
        ("WIDER", False, 1, "look like corners"),
        ("YOLO", False, 1 / 200, "look like corners"),
        ("COCO", True, 1 / 200, "fractions of the image"),
        ("VOC", False, 1 / 200, "fractions of the image"),
        ("VOC", True, 1, "seem to hold sizes"),
    ],
)
def test_the_wrong_kind_of_box_is_told(tmp_path, layout, size, scale, message):
    rows = np.array([[x, 40, 9 + x * (not size), 9 + 40 * (not size)] for x in range(20, 140, 10)]) * scale
    with pytest.raises(MotError, match=message):
        data_set(tmp_path, layout, written(layout, rows.tolist()))


def test_too_many_boxes_in_an_image_are_refused(tmp_path):
    with pytest.raises(MotError, match="past the limit of 20,000"):
        data_set(tmp_path, "COCO", written("COCO", [[5, 5, 5, 5]] * (MAX_BOXES_PER_FRAME + 1)))
