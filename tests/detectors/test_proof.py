"""Imports of trained models, which are proved on pictures."""

import exports
import numpy as np
import onnx
import pytest
from altered import IMAGENET, Wanted, altered

import mot_cli
from mot_cli import MotError
from mot_cli.core.model import Preprocess
from mot_cli.graph.edit import Graph
from mot_cli.graph.load import load_onnx
from mot_cli.metrics.ap import average_precision
from mot_cli.models import proof
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import chosen_classes
from mot_cli.models.predictions import detections
from mot_cli.models.recognition import is_trained
from mot_cli.models.trial import built_in_pictures
from mot_cli.steps import models
from mot_cli.workspace.context import Context

YUNET_STEPS = Preprocess(640, 640, "bgr", padding=0)


@pytest.fixture(scope="module")
def yunet(shared):
    return shared / "models/others/yunet_n_640_640.onnx"


@pytest.mark.parametrize(
    ("file", "family", "first", "steps"),
    [
        ("nanodet_m_416", "nanodet", "person", "416x416 BGR, minus (103.53, 116.28, 123.675)"),
        ("deimv2_femto", "finished", "person", "416x416 RGB, minus (0), over (255), stretched"),
        ("scrfd_500m", "scrfd", "face", "640x640 RGB, minus (127.5), over (128)"),
        ("yunet_n_640_640", "yunet", "face", "640x640 BGR, 0-255"),
    ],
)
def test_other_peoples_exports_import_with_no_flag(shared, file, family, first, steps):
    model = import_onnx(shared / f"models/others/{file}.onnx")
    assert (model.detector, model.classes[0], model.run_only) == (family, first, family == "finished")
    assert str(model.preprocess).startswith(steps)


def test_unnamed_classes_are_named_after_what_they_find(shared):
    model = import_onnx(shared / "models/others/yolov9n_wholebody25_nms.onnx")
    assert (model.detector, model.preprocess.width, model.preprocess.height) == ("yolov8", 640, 480)
    assert [model.classes.index(name) for name in ("person", "head", "face")] == [0, 7, 16]
    assert chosen_classes(model, ["class0", "class1"]) == ("person", "class1")


@pytest.mark.parametrize("seed", range(12))
def test_a_changed_input_is_found_or_refused(yunet, seed, tmp_path):
    """Off the usual list, the nearest usual input may do as well as the right one, and is then as good as right."""
    wanted = Wanted.drawn(np.random.default_rng(seed))
    try:
        model = import_onnx(altered(yunet, YUNET_STEPS, wanted, tmp_path / "changed.onnx"))
    except MotError as error:
        assert wanted.folded and not wanted.usual
        assert "unusual" in str(error) or "order" in str(error) or "RGB" in str(error) or "nobody" in str(error)
        return
    if not wanted.is_met(model.preprocess, YUNET_STEPS):
        assert wanted.folded and not wanted.usual
        assert face_precision(model, yunet) >= face_precision(import_onnx(yunet), yunet) - 0.02


def face_precision(model, yunet):
    import cv2

    from mot_cli.core.samples import Sample
    from mot_cli.datasets import labelled

    labels = labelled(yunet.parents[2] / "data/widerface", ["face"], "val")
    numbers = range(1, labels.count + 1, 3)
    found = detections(model, [Sample(cv2.imread(str(labels.images[number - 1]))) for number in numbers])
    return average_precision(found, *zip(*(labels.boxes(n, min_height=50) for n in numbers), strict=True))["AP50"]


def test_a_named_family_is_proved_too(yunet, tmp_path):
    wanted = Wanted((0, 1, 2), *IMAGENET, folded=True, usual=True)
    model = import_onnx(altered(yunet, YUNET_STEPS, wanted, tmp_path / "changed.onnx"), "yunet")
    assert wanted.is_met(model.preprocess, YUNET_STEPS)


def test_an_unusual_scale_is_refused_until_it_is_described(yunet, tmp_path):
    path = altered(yunet, YUNET_STEPS, Wanted((2, 1, 0), (0,) * 3, (9,) * 3, True, False), tmp_path / "changed.onnx")
    with pytest.raises(MotError, match=r"unusual.*--format FILE\.toml"):
        import_onnx(path)
    (tmp_path / "m.toml").write_text('family = "yunet"\n[input]\nstd = 9\n')
    assert import_onnx(path, str(tmp_path / "m.toml")).preprocess.std == (9, 9, 9)


def blinded(yunet, path, **metadata):
    """A trained model that finds something other than people: its scores are turned down."""
    graph = Graph(load_onnx(yunet))
    for node in graph.nodes:
        if node.op_type == "Conv" and len(graph.weights(node)[0]) == 1:
            kernel, bias = graph.weights(node)
            graph.set_weights(node, 0 * kernel, 0 * bias - 9)
    graph.metadata = metadata
    graph.drop_dead()
    path.write_bytes(graph.to_bytes())
    return path


def test_a_model_that_finds_nobody_is_refused_unless_it_names_other_things(yunet, tmp_path, capsys):
    for names in ({}, {"names": "['face']"}):
        with pytest.raises(MotError, match="read as yunet, it finds nobody"):
            import_onnx(blinded(yunet, tmp_path / "blind.onnx", **names))
    assert import_onnx(blinded(yunet, tmp_path / "plates.onnx", names="['plate']")).classes == ("plate",)
    assert "unproved" in capsys.readouterr().err


def test_footage_decides_where_the_pictures_cannot(yunet, shared, monkeypatch, capsys):
    empty = [type(sample)(0 * sample.image, sample.labels) for sample in built_in_pictures()]
    monkeypatch.setattr(proof, "built_in_pictures", lambda: empty)
    with pytest.raises(MotError, match=r"finds nobody.*--data CLIP"):
        mot_cli.import_model(yunet)
    monkeypatch.setattr(proof, "built_in_pictures", None)  # that verdict is cached
    record = mot_cli.import_model(yunet, data=shared / "data/mot15/train/TUD-Campus")
    assert models.load(record["model"], Context()).preprocess == YUNET_STEPS


def test_random_weights_are_told_from_trained_ones(yunet, tmp_path):
    net = exports.Net()
    assert not is_trained(onnx.load(net.save(tmp_path / "random.onnx", exports.yolov8(net)[0])))
    assert is_trained(onnx.load(yunet))
