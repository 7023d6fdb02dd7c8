"""The original MTCNN through the stages."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from common import model_of
from mot_plugins.detectors.mtcnn import Mtcnn

import mot_cli
from mot_cli.api.testing import DetectorChecks
from mot_cli.core.errors import MotError
from mot_cli.core.model import Model
from mot_cli.datasets import labelled
from mot_cli.engines.selection import fastest_engines
from mot_cli.metrics.ap import average_precision
from mot_cli.runtime.bundle import Bundle
from mot_cli.runtime.run import run
from mot_cli.runtime.selftest import selftest
from mot_cli.steps import models
from mot_cli.workspace.context import Context

SIZE, FRAMES = (240, 168), 40


@pytest.fixture
def mtcnn(shared):
    return shared / "models/mtcnn"


@pytest.fixture(scope="module")
def photos(shared):
    """Each image of the validation set, with its faces of 50 pixels or more and those to ignore."""
    labels = labelled(shared / "data/widerface", ["face"], "val")
    return [(path, *labels.boxes(number, 50)) for number, path in enumerate(labels.images, 1)]


@pytest.fixture(scope="module")
def clip(photos, tmp_path_factory):
    """A slow pan over a wall of portraits."""
    portraits = []
    for path, faces, _ in [photo for photo in photos if len(photo[1]) == 1][:15]:
        x1, y1, x2, y2 = faces[0, :4]
        around = cv2.getRectSubPix(cv2.imread(str(path)), [int(1.6 * (y2 - y1))] * 2, ((x1 + x2) / 2, (y1 + y2) / 2))
        portraits.append(cv2.resize(around, (56, 56), interpolation=cv2.INTER_AREA))
    wall = np.vstack([np.hstack(portraits[row::3]) for row in range(3)])
    path = tmp_path_factory.mktemp("cascade") / "pan.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, SIZE)
    for shift in range(FRAMES):
        writer.write(wall[:, shift : shift + SIZE[0]])
    writer.release()
    return path


class TestMtcnn(DetectorChecks):
    plugin = "mtcnn"

    @pytest.fixture
    def model(self, mtcnn):
        return mtcnn

    @pytest.fixture
    def footage(self, clip):
        return clip


def test_the_published_weights_find_faces_in_photos_of_any_size(mtcnn, photos):
    model = model_of(mot_cli.import_model(mtcnn))
    assert model.lineage[0]["parameters"] == 495_850 - 2570  # less the landmarks' layer
    detector, engines = Mtcnn(model, Mtcnn.Options()), fastest_engines(model, "openvino")()
    paths, faces, ignored = zip(*photos[::12], strict=True)
    found = [detector.find(engines, cv2.imread(str(path))) for path in paths]
    assert average_precision(found, faces, ignored)["AP50"] > 0.75


@pytest.mark.parametrize(("spoil", "said"), [("missing", r"lacks rnet\.pt"), ("cut", "damaged"), ("swapped", "rnet")])
def test_a_folder_that_is_not_whole_is_refused(mtcnn, spoil, said):
    Path("faces").mkdir()
    for name in ("pnet.pt", "onet.pt"):
        shutil.copyfile(mtcnn / name, Path("faces", name))
    if spoil != "missing":
        data = (mtcnn / "rnet.pt").read_bytes()[:999] if spoil == "cut" else (mtcnn / "pnet.pt").read_bytes()
        Path("faces/rnet.pt").write_bytes(data)
    with pytest.raises(MotError, match=said):
        mot_cli.import_model("faces")


def test_one_of_its_files_alone_is_refused_with_the_remedy(mtcnn):
    with pytest.raises(MotError, match="give the folder"):
        mot_cli.import_model(mtcnn / "pnet.pt")


def test_a_larger_least_face_shrinks_the_sheet(mtcnn):
    digest = mot_cli.import_model(mtcnn)["model"]
    options = {}, {"min_face": 40}
    usual, coarse = (
        np.prod(models.fitted(digest, ["face"], (1280, 720), Context(), each).head["sheet"]) for each in options
    )
    assert coarse < 0.3 * usual


def test_it_is_pruned_quantized_checked_for_drift_and_bundled(mtcnn, clip):
    record = mot_cli.prune(model=mtcnn, data=clip, frames="1:28", ratio=0.1, effort=0)
    record = mot_cli.quantize(record, method="ptq", images=2)
    stages = mot_cli.show(record)["stages"]
    assert [stage["stage"] for stage in stages] == ["import", "prune", "quantize"]
    assert stages[1]["parameters"] < stages[0]["parameters"] and stages[2]["drop"] < 0.3

    mot_cli.export(record, output="faces.mot")
    assert Model.from_bytes(Path("faces.mot").read_bytes()) == model_of(record)
    with pytest.raises(MotError, match=r"export it as \.mot"):
        mot_cli.export(record, output="faces.onnx")

    record = mot_cli.track(record, source=clip, frames=f"1:{FRAMES}", engine="onnxruntime", output="host.txt")
    assert record["metrics"]["drift"] == "agrees"
    mot_cli.deploy(record, target="cpu", output="bundle", context=Context(sets="cpu.engine=onnxruntime"))
    bundle = Bundle(Path("bundle"))
    selftest(bundle, [])
    run(bundle, [str(clip), "-o", "board.txt"])
    board, host = (np.loadtxt(path, delimiter=",") for path in ("board.txt", "host.txt"))
    assert len(host) > 3 * len(set(host[:, 1])) > 3
    np.testing.assert_allclose(board, host, atol=0.02)


def test_its_faces_are_bound_to_another_models_bodies(shared, yolox, mtcnn):
    source, context = shared / "data/mot17/train/MOT17-09-FRCNN", Context(sets="mtcnn.min_face=30")
    given = {"model": yolox, "part_model": mtcnn, "binder": "tether", "context": context}
    mot_cli.track(source=source, frames="1:5", output="t.txt", **given)
    rows = np.loadtxt("t.txt", delimiter=",")
    assert set(rows[rows[:, 7] == -1, 1]) & set(rows[rows[:, 7] == 2, 1])


def test_bench_times_it(mtcnn, clip):
    record = mot_cli.bench(source=clip, model=mtcnn, frames="1:3", engine="onnxruntime")
    times = record["metrics"]["bench"]["onnxruntime"]
    assert times["frames"] == 3 and {"inference", "boxes"} < set(times["ms"])
