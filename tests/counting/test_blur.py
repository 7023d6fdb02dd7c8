import base64
import re
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core.table import Basis, Table
from mot_cli.media.frames import ImageFile
from mot_cli.media.privacy import Veil, still
from mot_cli.steps.clips import require_clip
from mot_cli.steps.crops import save_crops


def detail(image, x1, y1, x2, y2):
    return np.abs(np.diff(image[y1:y2, x1:x2].astype(int), axis=1)).mean()


def noise():
    return np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)


def test_heads_and_the_tops_of_bodies_are_hidden_for_a_while_and_nothing_else():
    veil = Veil(("person", "face", "car"))
    boxes = [[20, 20, 60, 200, 1, 1, 0, 0], [150, 20, 180, 50, -1, 0.2, 1, 0], [250, 20, 300, 60, 2, 1, 2, 0]]
    veil.mark(np.array(boxes, float), (320, 240), 0.0)
    veil.cover(image := noise(), 0.2)
    assert max(detail(image, 20, 20, 60, 60), detail(image, 150, 20, 180, 50)) < 2
    assert (image[100:] == noise()[100:]).all()
    assert (image[:, 220:] == noise()[:, 220:]).all()
    veil.cover(image := noise(), 1.0)
    assert (image == noise()).all()


def test_a_head_is_hidden_before_its_first_detection_and_without_a_track(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(1, 7):
        cv2.imwrite(f"frames/{number}.png", noise())
    (tmp_path / "det.txt").write_text("4,-1,100,100,40,40,0.15\n")
    for blur in False, True:
        mot_cli.track(source="frames", detections="head=det.txt", fps=10, video="seen.mp4", blur=blur)
        with av.open("seen.mp4") as container:
            found = [detail(frame.to_ndarray(format="bgr24"), 100, 100, 140, 140) for frame in container.decode()]
        assert len(found) == 6
        assert max(found) < 5 if blur else min(found) > 20


def someone_sits(score=0.9):
    """Twelve frames, all the same, with a head at 100-140."""
    Path("frames").mkdir()
    for number in range(1, 13):
        cv2.imwrite(f"frames/{number}.png", noise())
    Path("det.txt").write_text("".join(f"{number},-1,100,100,32,40,{score}\n" for number in range(1, 13)))
    return {"source": "frames", "fps": 10}


@pytest.mark.parametrize("name", ["head", "Heads", "human_face", "VisibleFace", "person"])
def test_the_whole_of_a_head_is_hidden_whatever_its_class_is_called(name):
    veil = Veil([name])
    veil.mark(np.array([[100, 100, 132, 140, 1, 1, 0, 0]], float), (320, 240), 0.0)
    veil.cover(image := noise(), 0.0)
    assert detail(image, 100, 132, 132, 140) < 2


def test_blur_is_refused_where_nobody_is_detected():
    with pytest.raises(mot_cli.MotError, match="needs a class of people"):
        mot_cli.track(**someone_sits(), detections="car=det.txt", video="seen.mp4", blur=True)
    assert not Path("seen.mp4").exists()


@pytest.mark.parametrize(("score", "blur"), [(0.9, False), (0.15, True)])
def test_a_heat_map_shows_no_head(score, blur):
    record = mot_cli.track(**someone_sits(score), detections="head=det.txt", video="seen.mp4", blur=blur)
    mot_cli.count(record, heatmap="heat.png")
    picture = cv2.imread("heat.png")
    assert detail(picture, 100, 132, 108, 140) < 25 < detail(picture, 10, 10, 50, 50)


def test_a_report_shows_faces_only_on_request_and_never_after_blur():
    given = someone_sits()
    Path("gt.txt").write_text("".join(f"{number},1,100,100,32,40,1,1,1\n" for number in range(1, 13)))
    Path("tracks.txt").write_text("".join(f"{n},{1 + (n > 6)},100,100,32,40,1\n" for n in range(1, 13)))
    Path("bodies.txt").write_text("1,1,250,10,30,90,1\n")
    for blur, reveal, hidden in (False, False, True), (False, True, False), (True, True, True):
        record = mot_cli.bind(**given, tracks=["head=tracks.txt", "person=bodies.txt"], video="seen.mp4", blur=blur)
        mot_cli.report(mot_cli.evaluate(record, gt="head=gt.txt"), reveal=reveal)
        found = re.findall(r'data:image/jpeg;base64,([^"]+)', Path("report.html").read_text("utf-8"))
        pictures = [cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR) for text in found]
        assert [detail(picture, 60, 60, 140, 140) < 2 for picture in pictures] == [hidden, hidden]


@pytest.mark.parametrize(
    ("name", "score", "hidden"), [("person", 0.15, False), ("person", 0.3, True), ("face", 0.1, True)]
)
def test_only_a_large_body_needs_a_higher_score(name, score, hidden):
    veil = Veil([name])
    veil.mark(np.array([[0, 0, 300, 240, -1, score, 0, 0]], float), (320, 240), 0.0)
    veil.cover(image := noise(), 0.0)
    assert (detail(image, 100, 20, 200, 100) < 2) == hidden


def test_crops_follow_blur():
    context, given = mot_cli.Context(), someone_sits()
    record = mot_cli.track(**given, detections="head=det.txt")
    for blur in False, True:
        save_crops(record["detections"], require_clip(None, None, None, record, context), Path("crops"), context, blur)
        assert {detail(cv2.imread(str(path)), 0, 0, 32, 40) < 2 for path in Path("crops").glob("*.jpg")} == {blur}


@pytest.mark.parametrize(
    ("name", "number", "basis", "hidden"),
    [
        ("person", 1, Basis.COMPRESSED, False),
        ("person", 1, Basis.UNRELIABLE, True),
        ("person", 1, Basis.LOST, True),
        ("person", 2, Basis.ORIGINAL, True),
        ("car", 1, Basis.ORIGINAL, True),
    ],
)
def test_all_of_a_picture_is_hidden_where_nobody_was_looked_for(name, number, basis, hidden):
    cv2.imwrite("frame.png", noise())
    table = Table(np.empty((0, 9)), (name,), 1, 1, basis=np.array([basis], np.uint8))
    assert (detail(still(ImageFile(number, Path("frame.png")), [table], strict=True), 0, 0, 320, 240) < 2) == hidden
