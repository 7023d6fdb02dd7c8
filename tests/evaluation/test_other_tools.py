"""Tracks, ground truth and data sets as other tools write them: each is read rightly, or refused by name."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli import MotError
from mot_cli.core.arrays import CLASS, FRAME, ID, X1
from mot_cli.datasets import labelled
from mot_cli.formats.boxes import read_boxes

ZONE = {"zones": "z=0.5,0,0.5,1", "fps": 25, "size": "1280x720"}


def write(name, *texts):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(texts))
    return Path(name)


def walk(id_, tail, speed=10, frames=range(1, 41)):
    """Across the middle of the picture: to the right, or with a negative speed to the left."""
    return "".join(f"{n},{id_},{610 + speed * (n - 20)},{300 + speed},60,170,{tail}\n" for n in frames)


COMMANDS = {
    "count": lambda file: mot_cli.count(tracks=file, **ZONE),
    "eval": lambda file: mot_cli.evaluate(tracks=file, gt=write("truth.txt", walk(1, "1"))),
    "bind": lambda file: mot_cli.bind(tracks=[f"person={file}", f"head={write('heads.txt', walk(9, '1'))}"], fps=25),
    "export": lambda file: mot_cli.export(tracks=file, output="out.csv"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_unconfirmed_boxes_are_in_no_commands_tracks(command, capsys):
    flicker = "".join(f"{n},-1,{300 if n % 2 else 900},300,60,170,0.9\n" * 2 for n in range(1, 41))
    record = COMMANDS[command](write("t.txt", walk(1, "0.9"), flicker))
    rows = mot_cli.Context().table(record["tracks"]).rows
    assert rows[rows[:, CLASS] == 0, X1].tolist() == list(range(420, 820, 10))
    assert "t.txt line 41: a box with id -1" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (walk(1, "0.9") + walk(1, "0.9", -10, [7]), "t.txt line 41: id 1 appears twice in frame 7"),
        (walk(0, "0.9") + walk(0, "0.9", -10), "id 0 appears twice in frame 1"),
        (walk(1, "0.9,0,-1") + walk(2, "0.9,2,-1", -10), r"t.txt: column 8 holds class numbers \(0, 2\)"),
        ("0 0.5 0.5 0.1 0.3 0.9 1\n0 0.2 0.5 0.1 0.3 0.8 2\n", "looks like YOLO's labels"),
    ],
    ids=["twice", "all zero", "classes", "yolo"],
)
def test_every_command_refuses_the_same_tracks(command, content, message):
    with pytest.raises(MotError, match=message):
        COMMANDS[command](write("t.txt", content))


def test_two_files_may_share_ids_only_between_classes():
    files = write("a.txt", walk(1, "1")), write("b.txt", walk(1, "1", -10))
    assert mot_cli.count(tracks=[f"person={files[0]}", f"head={files[1]}"], **ZONE)["counts"]["z"].keys() >= {"head"}
    with pytest.raises(MotError, match=r"a.txt and b.txt: id 1 appears twice"):
        mot_cli.count(tracks=list(files), **ZONE)


def test_as_detections_every_box_is_kept_whatever_its_id():
    file = write("t.txt", walk(1, "0.9"), walk(1, "0.9", -10), walk(-1, "0.9", 5))
    assert len(mot_cli.Context().table(mot_cli.track(detections=file, fps=25)["detections"]).rows) == 120


@pytest.mark.parametrize(
    ("person", "car", "classes"),
    [
        pytest.param("0.9,0,-1", "0.9,2,-1", ["0"], id="COCO's numbers"),
        pytest.param("0.9,0,4", "0.9,2,17", ["0"], id="and the detection's index"),
        pytest.param("1,1,0.87", "1,3,0.66", ["1"], id="a flag, a class from 1 and the score"),
        pytest.param("0.9,0,-1,-1", "0.9,1,-1,-1", ["0"], id="ten columns"),
        pytest.param("0.9,1", "0.9,0", ["1"], id="eight columns"),
        pytest.param("0.9,-1,-1,-1", "0.9,2,-1,-1", ["person"], id="ours"),
        pytest.param("0.9,Pedestrian", "0.9,car", ["person"], id="names"),
        pytest.param("1,1,0.8", "0,3,1", None, id="a benchmark's ground truth"),
    ],
)
def test_a_class_column_keeps_cars_from_people(person, car, classes):
    table = read_boxes(write("t.txt", walk(1, person), walk(2, car, -10)), classes)
    assert table.rows[:, ID].tolist() == [1] * 40


@pytest.mark.parametrize("header", ["", "frame,id,x,y,w,h,score,cls\n"])
@pytest.mark.parametrize("classes", [["person"], ["car", "person"]])
def test_names_are_not_guessed_for_another_tools_numbers(header, classes):
    with pytest.raises(MotError, match="choose by number, as in --classes 0"):
        read_boxes(write("t.txt", header, walk(1, "0.9,0"), walk(2, "0.9,2", -10)), classes)


@pytest.mark.parametrize(
    ("tail", "name"), [("0,3", "person"), ("1,0.5", "person"), ("-1,-1,0", "person"), ("4,7,0", "person"), ("2,5", "2")]
)
def test_a_lone_class_is_a_person_only_if_it_is_the_first(tail, name):
    assert read_boxes(write("t.txt", walk(1, f"0.9,{tail}"))).classes == (name,)


@pytest.mark.parametrize(
    "labels", ["car\nperson\n", "Person\r\ncar\r\n\r\n", "\ufeffbag\ncar\ndog\ncat\nbus\npedestrian"]
)
def test_cvats_mot_export_goes_by_its_labels_file(labels):
    names = labels.lower().replace("pedestrian", "person").split()
    person, car = (f"1,{names.index(name) + 1},1.0" for name in ("person", "car"))
    truth = write("export/gt/gt.txt", walk(1, person), walk(2, car, -10))
    write("export/gt/labels.txt", labels)
    tracks = write("t.txt", walk(5, "0.9"))
    assert mot_cli.evaluate(tracks=tracks, gt="export")["metrics"]["HOTA"] == 100
    assert read_boxes(truth, ["car"]).rows[:, ID].tolist() == [2] * 40
    assert labelled("export", ["car", "person"]).boxes(1)[0][:, [0, 5]].tolist() == [[800, 0], [420, 1]]
    both = write("t.csv", "frame,id,x,y,w,h,score,class\n", walk(1, "1,person"), walk(2, "1,car", -10))
    assert mot_cli.evaluate(tracks=both, gt="export")["metrics"]["classes"]["car"]["HOTA"] == 100

    write("export/gt/labels.txt", "\n".join({"person": "car", "car": "person"}.get(name, name) for name in names))
    assert mot_cli.evaluate(tracks=tracks, gt="export")["metrics"]["HOTA"] < 10
    write("export/gt/labels.txt", "person\n")
    with pytest.raises(MotError, match=r"not among the 1 lines of the labels.txt"):
        read_boxes(truth)


def cvat(body, meta="", name="annotations.xml"):
    return write(name, f"<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>")


def box(left, attributes=""):
    return f'<box label="person" xtl="{left}" ytl="310" xbr="{left + 60}" ybr="480" {attributes}/>'


@pytest.mark.parametrize("kind", ["task", "job"])
@pytest.mark.parametrize(("start", "stop", "step"), [(0, 19, 1), (10, 29, 1), (4, 34, 5)])
def test_only_the_frames_of_cvats_task_are_scored(kind, start, stop, step):
    boxes = "".join(box(420 + 10 * n, f'frame="{n}" outside="0"') for n in range(start, stop + 1, step))
    meta = f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>"
    meta += f"<frame_filter>{f'step={step}' * (step > 1)}</frame_filter>"
    cvat(f'<track id="0" label="person">{boxes}</track>', f"<{kind}>{meta}</{kind}>", "export/annotations.xml")
    metrics = mot_cli.evaluate(tracks=write("t.txt", walk(1, "0.9")), gt="export")["metrics"]
    assert (metrics["HOTA"], metrics["FP"], metrics["TP"]) == (100, 0, (stop - start) // step + 1)


def folder_of(numbers):
    Path("frames").mkdir()
    for number in numbers:
        cv2.imwrite(f"frames/{number}.jpg", np.zeros((8, 8, 3), np.uint8))
    return [Path(f"frames/{number}.jpg") for number in numbers]


def as_cvat_lists(numbers, wanted=slice(None)):
    """Each image has a box whose left side is its name's number."""
    listed = list(enumerate(sorted(map(str, numbers))))[wanted]
    return cvat("".join(f'<image id="{at}" name="cam/{name}.jpg">{box(int(name))}</image>' for at, name in listed))


def test_cvats_images_are_matched_by_name():
    images = folder_of(range(1, 13))
    for source in images, ():
        rows = read_boxes(as_cvat_lists(range(1, 13)), images=source).rows
        assert rows[:, FRAME].tolist() == rows[:, X1].tolist() == list(range(1, 13))
    job = as_cvat_lists(range(1, 13), slice(2, 6))
    assert read_boxes(job, images=images).rows[:, FRAME].tolist() == [2, 3, 11, 12]
    with pytest.raises(MotError, match="name the folder of images"):
        read_boxes(job)
    with pytest.raises(MotError, match=r"labels the image 'cam/13.jpg', which is not in frames"):
        read_boxes(as_cvat_lists(range(1, 14)), images=images)


def test_a_folders_detections_are_scored_on_the_images_that_cvat_lists_and_exported_by_name():
    folder_of(range(1, 13))
    found = write("d.txt", *(f"{n},-1,{n},310,60,170,0.9\n" for n in range(1, 13)))
    record = mot_cli.track(source="frames", detections=found, fps=25)
    del record["tracks"]
    assert mot_cli.evaluate(record, gt=as_cvat_lists(range(1, 13), slice(2, 6)))["metrics"]["AP50:95"] == 1
    mot_cli.export(record, output="out.xml")
    written = ElementTree.parse("out.xml").findall("image")
    assert [each.get("name") for each in written] == [f"{number}.jpg" for number in range(1, 13)]


def test_tracks_over_cvats_images_are_in_its_order_as_text():
    boxes = "".join(box(int(name), f'frame="{at}"') for at, name in enumerate(sorted(map(str, range(1, 13)))))
    file = cvat(f'<track id="0" label="person">{boxes}</track>', "<task><mode>annotation</mode></task>")
    rows = read_boxes(file, images=folder_of(range(1, 13))).rows
    assert rows[:, FRAME].tolist() == rows[:, X1].tolist()


@pytest.mark.parametrize(
    ("shape", "corners"),
    [
        ('box xtl="0" ytl="40" xbr="100" ybr="60" rotation="90"', [40, 0, 60, 100]),
        ('box xtl="0" ytl="40" xbr="100" ybr="60" rotation="330"', [1.70, 16.34, 98.30, 83.66]),
        ('box xtl="0" ytl="40" xbr="100" ybr="60" occluded="1" outside="0"', [0, 40, 100, 60]),
        ('box xtl="0" ytl="40" xbr="100" ybr="60" outside="1"', []),
        ('polygon points="10,20;50,5.5;30,70"', [10, 5.5, 50, 70]),
        ('ellipse cx="50" cy="50" rx="30" ry="10" rotation="90"', [40, 20, 60, 80]),
        ('mask rle="0, 12" left="5" top="6" width="3" height="4"', [5, 6, 8, 10]),
    ],
)
def test_cvats_shapes_become_the_boxes_around_them(shape, corners):
    file = cvat(f'<track id="0" label="person"><{shape} frame="0"/></track>')
    np.testing.assert_allclose(read_boxes(file).rows[:, :4].ravel(), corners, atol=0.01)


@pytest.mark.parametrize(
    ("body", "meta", "message"),
    [
        ("", "<project><tasks><task/><task/></tasks></project>", "project of 2 tasks"),
        ('<image id="0" name="a.jpg"><points label="person" points="1,2"/></image>', "", "outline no object"),
        ("", "<task><frame_filter>step=x</frame_filter></task>", "not a whole number"),
    ],
)
def test_what_cvat_cannot_say_in_boxes_is_refused(body, meta, message):
    with pytest.raises(MotError, match=message):
        read_boxes(cvat(body, meta))


def yolo_set(description, label="0 0.5 0.5 0.5 0.25\n", suffix=".txt"):
    for split, text in ("train", ""), ("held", label):
        write(f"set/labels/{split}/a{suffix}", text)
        Path(f"set/images/{split}").mkdir(parents=True)
        cv2.imwrite(f"set/images/{split}/a.jpg", np.zeros((80, 40, 3), np.uint8))
    write("set/list.txt", "data/images/held/a.jpg\n")
    return write("set/data.yaml", "train: images/train\n", description)


NAMED = "val: images/held\nnames: [person]\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["validation: images/held\nnames: [person]\n"],
        ["val:\nvalid: images/held\nnames: {0: person}\n"],
        ["val: null\ntest: list.txt\nnames: [person]\n"],
        ["val: images/held\nnc: 1\n"],
        [NAMED, "0 0.25 0.375 0.75 0.5 0.5 0.625\n"],
        [NAMED, "0 0.25 0.5 0.5 0.375 0.75 0.5 0.5 0.625\n"],
        [NAMED + "kpt_shape: [2, 2]\n", "0 0.5 0.5 0.5 0.25 0.1 0.1 0.9 0.9\n"],
        [NAMED + "kpt_shape: [1, 3]\n", "0 0.5 0.5 0.5 0.25 0.1 0.1 2\n"],
        [NAMED, "0 0.5 0.5 0.5 0.25\n" * 2],
        [NAMED, "0 0.5 0.5 0.5 0.25\n", ".TXT"],
    ],
    ids=["validation", "valid", "list", "nc", "polygon", "turned", "pose", "visible pose", "repeated", "TXT"],
)
def test_a_yolo_set_gives_its_held_out_box(arguments):
    assert labelled(yolo_set(*arguments), ["person"], "val").boxes(1)[0].tolist() == [[10, 30, 30, 50, 1, 0]]


def test_several_yolo_classes_without_names_go_by_their_numbers():
    file = yolo_set("val: images/held\nnc: 3\n", "2 0.5 0.5 0.5 0.25\n")
    assert len(labelled(file, ["class_2"], "val").boxes(1)[0]) == 1
    with pytest.raises(MotError, match="labels class_0, class_1, class_2, but the model finds person"):
        labelled(file, ["person"], "val")
