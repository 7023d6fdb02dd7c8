import json

import numpy as np
import pytest
from common import write

from mot_cli.core.errors import MotError
from mot_cli.datasets import labelled
from mot_cli.formats.truth import read_truth
from mot_cli.training.data import find_data


def listed(labels, number=1):
    return [boxes.round(6).tolist() for boxes in labels.boxes(number)]


@pytest.mark.parametrize(
    ("path", "name", "images", "boxes"),
    [
        ("coco-person/val", "person", 112, 279),
        ("coco-person/annotations/person_val.json", "person", 112, 279),
        ("coco-crowd/images", "person", 1261, 6817 + 156),
        ("coco128-person", "person", 61, 254),
        ("coco128-person/images/train2017", "person", 61, 254),
        ("widerface", "face", 349, 2411),  # a further one has no size
        ("widerface/WIDER_val/images", "face", 197, 2706),
        ("scut-head/ImageSets/Main/val.txt", "head", 150, 3006),
        ("head-body/MOT20-01-540p/video.mp4", "head", 429, 21456),
    ],
)
def test_public_sets_have_their_published_counts(shared, path, name, images, boxes):
    labels = labelled(shared / "data" / path, [name])
    assert labels.count == images
    assert sum(len(part) for number in range(1, images + 1) for part in labels.boxes(number)) == boxes


def test_coco_in_its_makers_layout(tmp_path):
    annotations = [
        {"image_id": 7, "category_id": kind, "bbox": [1, 2, 3, 4], "iscrowd": crowd}
        for kind, crowd in [(1, 0), (1, 1), (3, 0)]
    ]
    categories = [{"id": 3, "name": "car"}, {"id": 1, "name": "person"}]
    content = {"images": [{"id": 7, "file_name": "a.jpg"}], "categories": categories, "annotations": annotations}
    files = {"annotations/instances_val2017.json": json.dumps(content), "annotations/person_keypoints_val2017.json": ""}
    write(tmp_path, files | {"val2017/a.jpg": None})
    for path in tmp_path, tmp_path / "val2017":
        assert listed(labelled(path, ["head", "person"])) == [[[1, 2, 4, 6, 1, 1]], [[1, 2, 4, 6, 0, 1]]]
    with pytest.raises(MotError, match="labels car, person, but the model finds face"):
        labelled(tmp_path, ["face"])
    (tmp_path / "val2017/a.jpg").unlink()
    with pytest.raises(MotError, match="1 of its 1 images are missing"):
        labelled(tmp_path, ["person"])


def test_voc_counts_pixels_from_1_and_ignores_difficult_objects(tmp_path):
    item = "<object><name>head</name><difficult>{}</difficult><bndbox>{}</bndbox></object>"
    box = "<xmin>1</xmin><ymin>11</ymin><xmax>10</xmax><ymax>20</ymax>"
    content = f"<annotation>{item.format(0, box)}{item.format(1, box)}</annotation>"
    write(tmp_path, {"Annotations/a.xml": content, "JPEGImages/a.png": None})
    assert listed(labelled(tmp_path, ["head"])) == [[[0, 10, 10, 20, 1, 0]], [[0, 10, 10, 20, 0.5, 0]]]


def test_wider_with_an_empty_image_and_an_invalid_face(tmp_path):
    content = "e/a.jpg\n0\n0 0 0 0 0 0 0 0 0 0\ne/b.jpg\n2\n1 2 3 4 0 0 0 0 0 0\n5 6 7 8 0 0 0 1 0 0\n"
    images = {"WIDER_val/images/e/a.jpg": None, "WIDER_val/images/e/b.jpg": None}
    write(tmp_path, {"wider_face_split/wider_face_val_bbx_gt.txt": content, **images})
    labels = labelled(tmp_path / "WIDER_val", ["face"])
    assert listed(labels) == [[], []]
    assert listed(labels, 2) == [[[1, 2, 4, 6, 1, 0]], [[5, 6, 12, 14, 0.5, 0]]]


def test_yolo_splits_and_scaling(tmp_path):
    description = "train: ../train/images\nval: ../valid/images\nnames: [dog, person]\n"
    images = {"valid/images/a.jpg": None, "valid/images/b.jpg": None, "train/images/c.jpg": None}
    write(tmp_path, {"data.yaml": description, "valid/labels/a.txt": "1 0.5 0.5 0.1 0.2\n0 .1 .1 .1 .1", **images})
    labels = labelled(tmp_path, ["person"], "val")
    assert [listed(labels, n) for n in (1, 2)] == [[[[90, 40, 110, 60, 1, 0]], []], [[], []]]
    write(tmp_path, {"valid/labels/a.txt": "\n1 100 50 20 20\n"})
    with pytest.raises(MotError, match=r"a\.txt line 2: the box is in pixels"):
        labelled(tmp_path / "valid/images", ["person"])


def test_bare_footage_has_no_labels(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "clip.mp4": ""})
    assert [labelled(tmp_path / name, ["person"]) for name in (".", "images", "clip.mp4")] == [None] * 3


def test_a_sequence_gives_heads_and_bodies(shared):
    labels, _ = labelled(shared / "data/head-body/MOT20-01-540p", ["head", "face", "person"]).boxes(1)
    heights = [np.median(np.diff(labels[labels[:, 5] == kind][:, [1, 3]])) for kind in (0, 2)]
    assert set(labels[:, 5]) == {0, 2} and heights[0] < heights[1] / 3


@pytest.mark.parametrize(
    ("folder", "tails", "rules"),
    [
        ("MOT17-02", ["1,-1,-1,-1"], "MOT15"),
        ("PETS", ["1,-4.15,-7.3,0", "1,2,3,0"], "MOT15"),
        ("door", ["1"], "MOT15"),
        ("door", ["1,1,1", "0,7,1"], "MOT17"),
        ("MOT16-04", ["1,1,1"], "MOT16"),
        ("MOT20-01", ["1,1,1"], "MOT20"),
        ("door", ["1,1,1", "0,13,1"], "MOT20"),
        ("HT21-01", ["1,1,1"], "HT21"),
        ("door", ["1,1,1", "1,3,1"], "HT21"),
        ("dancetrack0004", ["1,1,1"], "DanceTrack"),
    ],
)
def test_rules_come_from_content_and_name(tmp_path, folder, tails, rules):
    write(tmp_path, {f"{folder}/gt/gt.txt": "".join(f"1,{n},5,5,9,9,{tail}\n" for n, tail in enumerate(tails))})
    assert read_truth(tmp_path / folder / "gt/gt.txt").rules.name == rules


def test_ground_truth_names_its_classes_in_any_case(tmp_path):
    rows = "".join(f"{n},1,5,5,9,9,{name}\n" for n, name in enumerate(["person", "Person", "pedestrian", "Head"], 1))
    write(tmp_path, {"truth.csv": "frame,id,x,y,w,h,class\n" + rows})
    assert [len(read_truth(tmp_path / "truth.csv", subject=name).rows) for name in (None, "head")] == [3, 1]


@pytest.mark.parametrize("mark", [",", ", ", ";", "\t"])
def test_yolo_labels_with_other_separators(tmp_path, mark):
    line = mark.join(["0", "0.5", "0.5", "0.1", "0.2"])
    write(tmp_path, {"data.yaml": "train: images\nnames: [person]\n", "labels/a.txt": line, "images/a.jpg": None})
    assert listed(labelled(tmp_path, ["person"])) == [[[90, 40, 110, 60, 1, 0]], []]


def test_yolo_without_val_is_not_scored_on_train(tmp_path):
    files = {"images/train/a.jpg": None, "images/test/b.jpg": None, "labels/test/b.txt": ""}
    write(tmp_path, {"data.yaml": "train: images/train\ntest: images/test\nnames: [person]\n", **files})
    assert [labelled(tmp_path, ["person"], split).source.name for split in ("train", "val")] == ["train", "test"]


def test_a_folder_of_images_serves_a_teacher_whatever_its_labels(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "labels/a.txt": "0 .5 .5 .1 .1"})
    assert len(find_data(tmp_path / "images", (1, None), ["person"], False).location.files) == 1
    with pytest.raises(MotError, match=r"no data\.yaml"):
        find_data(tmp_path / "images", (1, None), ["person"], True)
