"""Graphs that are read by their outputs alone. One trained network is given each ending that exporters write."""

import cv2
import numpy as np
import onnx
import pytest
from exports import Net, ints

import mot_cli
from mot_cli import MotError
from mot_cli.contracts import registry
from mot_cli.core.model import Model
from mot_cli.graph.edit import Graph
from mot_cli.graph.load import load_onnx
from mot_cli.graph.simplify import simplify
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.models.predictions import confident, detections
from mot_cli.models.trial import built_in_pictures
from mot_cli.testing.targets import check_bundle

WIDTH, HEIGHT, QUERIES = 320, 256, 100
SIZE = [WIDTH, HEIGHT] * 2
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


@pytest.fixture(scope="module")
def faces(shared):
    return import_onnx(shared / "models/others/yunet_n_640_640.onnx")


class Ending(Net):
    """YuNet, decoded: (1, N, 4) `boxes` as corners in pixels, and (1, N, 3) `scores` whose second class is the face."""

    def __init__(self, model):
        super().__init__()
        graph = registry.load("detector", "yunet").resize(model, WIDTH, HEIGHT).graphs["main"]
        graph = onnx.load_from_string(graph).graph
        self.nodes, self.constants, self.inputs = list(graph.node), list(graph.initializer), list(graph.input)
        maps = [output.name for output in graph.output]
        raw, gate, kind = (
            self.Transpose(self.Concat(*(self.flat(x, width) for x in maps[role::3]), axis=2), perm=[0, 2, 1])
            for role, width in enumerate((4, 1, 1))
        )
        cells = np.array([(x, y, s) for s in (8, 16, 32) for y in range(HEIGHT // s) for x in range(WIDTH // s)], float)
        centre = self.Mul(self.Add(self.cut(raw, 0, 2, 2), cells[:, :2]), cells[:, 2:])
        self.boxes = self.corners(centre, self.Mul(self.Exp(self.cut(raw, 2, 4, 2)), cells[:, 2:]), 2)
        self.best = self.Sqrt(self.Mul(self.Sigmoid(gate), self.Sigmoid(kind)))
        self.scores = self.Mul(self.best, [0.01, 1, 0.02])

    def top(self):
        """(1, QUERIES, ...) boxes and scores, as a DETR has them."""
        rows = self.TopK(self.Reshape(self.best, ints(-1)), ints(QUERIES), outputs=2)[1]
        return self.Gather(self.boxes, rows, axis=1), self.Gather(self.scores, rows, axis=1)

    def kept(self):
        """After NMS, with any number of rows: (N, 4) boxes, and (N, 1) scores, labels and batch indices."""
        chosen = self.NonMaxSuppression(
            self.boxes, self.Transpose(self.scores, perm=[0, 2, 1]), ints(50), [0.45], [0.2]
        )
        batch, label, row = self.Split(chosen, axis=1, outputs=3)
        scores = self.GatherND(self.scores, self.Concat(batch, row, label, axis=1))
        boxes = self.GatherND(self.boxes, self.Concat(batch, row, axis=1))
        return boxes, self.Unsqueeze(scores, ints(1)), self.Cast(label, to=FLOAT), self.Cast(batch, to=FLOAT)

    def centres(self, boxes):
        first, last = self.cut(boxes, 0, 2, -1), self.cut(boxes, 2, 4, -1)
        return self.Concat(self.Div(self.Add(first, last), 2), self.Sub(last, first), axis=-1)

    def logits(self, scores):
        scores = self.Clip(scores, 1e-6, 1 - 1e-6)
        return self.Log(self.Div(scores, self.Sub(1, scores)))


def detr(net):
    boxes, scores = net.top()
    rest = net.Sub(1.04, net.ReduceSum(scores, ints(2)))
    return [net.Add(net.Log(net.Add(net.Concat(scores, rest, axis=2), 1e-7)), 8), net.Div(net.centres(boxes), SIZE)]


def rf_detr(net):
    boxes, scores = net.top()
    return [net.Div(net.centres(boxes), SIZE), net.logits(scores)]


def ultralytics_rt_detr(net):
    boxes, scores = net.top()
    return [net.Concat(net.Div(net.centres(boxes), SIZE), scores, axis=2)]


def d_fine(net):
    net.inputs.append(onnx.helper.make_tensor_value_info("orig_target_sizes", INT64, ["n", 2]))
    boxes, scores = net.top()
    size = net.Cast(net.Tile("orig_target_sizes", ints(1, 2)), to=FLOAT)
    labels, best = net.ArgMax(scores, axis=2, keepdims=0), net.ReduceMax(scores, axes=[2], keepdims=0)
    return [labels, net.Mul(net.Div(boxes, SIZE), size), best]


def yolov7_nms(net):
    boxes, scores, labels, batch = net.kept()
    return [net.Concat(batch, boxes, labels, scores, axis=1)]


def paddle_nms(net):
    net.inputs.append(onnx.helper.make_tensor_value_info("scale_factor", FLOAT, ["n", 2]))
    boxes, scores, labels, _ = net.kept()
    table = net.Concat(labels, scores, net.Div(boxes, net.Tile("scale_factor", ints(1, 2))), axis=1)
    return [table, net.cut(net.Shape(table), 0, 1, 0)]


def open_model_zoo(net):
    boxes, scores, labels, batch = net.kept()
    return [net.Unsqueeze(net.Concat(batch, labels, scores, net.Div(boxes, SIZE), axis=1), ints(0, 1))]


def tensorflow(net):
    boxes, scores, labels, _ = net.kept()
    boxes = net.Gather(net.Div(boxes, SIZE), ints(1, 0, 3, 2), axis=1)
    return [net.Unsqueeze(boxes, ints(0)), net.Transpose(labels), net.Transpose(scores)]


def yolov5_face(net):
    landmarks = net.Tile(net.cut(net.boxes, 0, 2, 2), ints(1, 1, 5))
    kinds = net.Add(net.Mul(net.scores, 0), [0.01, 0.999, 0.02])
    return [net.Concat(net.centres(net.boxes), net.best, landmarks, kinds, axis=2)]


def yolov5(net):
    return [net.Concat(net.centres(net.boxes), net.best, net.Add(net.Mul(net.scores, 0), [0.01, 0.999, 0.02]), axis=2)]


ENDINGS = [detr, rf_detr, ultralytics_rt_detr, d_fine, yolov7_nms, paddle_nms, open_model_zoo, tensorflow]


def saved(model, ending, folder, **metadata):
    net = Ending(model)
    return net.save(folder / "model.onnx", ending(net), **metadata)


def assert_same_faces(model, faces, pixels=0.1):
    expected = registry.load("detector", "yunet").resize(faces, model.preprocess.width, model.preprocess.height)
    expected = type(faces)(**vars(expected) | {"preprocess": model.preprocess})
    picture = built_in_pictures()[2:3]
    (ours,), (theirs,) = (confident(detections(rewritten(m, ["face"], []), picture), 0.7) for m in (model, expected))
    assert len(theirs) >= 3
    assert np.abs(theirs[:, None, :4] - ours[:, :4]).max(-1).min(1).max() < pixels
    assert abs(ours[0, 4] - theirs[0, 4]) < 0.06


@pytest.mark.parametrize("ending", [*ENDINGS, yolov5_face, yolov5])
def test_each_ending_gives_the_networks_boxes(ending, faces, tmp_path):
    model = import_onnx(saved(faces, ending, tmp_path), "finished")
    assert model.run_only and model.classes.index("face") == 1
    assert str(model.preprocess).startswith("320x256 BGR, 0-255")
    assert Model.from_bytes(model.to_bytes()) == model
    assert_same_faces(model, faces)


def test_stated_names_are_believed(faces, tmp_path):
    names = "['cat', 'visitor', 'dog', 'hat']"
    assert import_onnx(saved(faces, yolov7_nms, tmp_path, names=names), "finished").classes[1::2] == ("visitor", "hat")
    with pytest.raises(MotError, match="finds nobody"):
        import_onnx(saved(faces, rf_detr, tmp_path, names="['face', 'cat', 'dog']"), "finished")


def test_boxes_for_another_size_are_refused(faces, tmp_path):
    def ending(net):
        boxes, scores = net.top()
        return [net.Mul(boxes, [1, 0.75] * 2), scores]

    with pytest.raises(MotError, match=r"beside the people|finds nobody"):
        import_onnx(saved(faces, ending, tmp_path), "finished")


def test_a_free_input_follows_the_footage_and_a_fixed_one_stays(faces, tmp_path):
    fixed = import_onnx(saved(faces, rf_detr, tmp_path), "finished")
    with pytest.raises(MotError, match="holds only for an input of 320x256"):
        rewritten(fixed, ["face"], [], side=640)
    net = Net()
    net.inputs[0] = onnx.helper.make_tensor_value_info("images", FLOAT, [1, 3, "height", "width"])
    pooled = net.Reshape(net.conv(net.GlobalAveragePool("images"), 70, inputs=3), ints(1, 10, 7))
    logits, boxes = net.Split(pooled, ints(3, 4), axis=2, outputs=2)
    net.nodes += [
        onnx.helper.make_node("Identity", [logits], ["logits"]),
        onnx.helper.make_node("Sigmoid", [boxes], ["pred_boxes"]),
    ]
    stated = {
        "names": "['cat', 'dog']",
        "preprocess": '{"std": [255, 255, 255], "fit": "stretch"}',
        "keeps_aspect": "true",
    }
    free = import_onnx(net.save(tmp_path / "free.onnx", ["logits", "pred_boxes"], **stated))
    assert (free.head["scoring"], free.head["coding"]) == ("softmax", "centre")
    assert str(rewritten(free, ["dog"], [(1920, 1080)], side=512).preprocess).startswith("512x288")


def test_a_description_gives_input_and_names(faces, tmp_path):
    text = 'family = "finished"\nclasses = ["a", "face", "c"]\n[input]\nchannels = "bgr"\nstd = 1\nfit = "corner"\n'
    (tmp_path / "m.toml").write_text(text)
    model = import_onnx(saved(faces, d_fine, tmp_path), str(tmp_path / "m.toml"))
    assert (model.classes, model.preprocess.fit) == (("a", "face", "c"), "corner")
    assert_same_faces(model, faces)


def test_a_graph_that_takes_text_is_refused_clearly(faces, tmp_path):
    def ending(net):
        net.inputs.append(onnx.helper.make_tensor_value_info("txt_feats", FLOAT, [1, 3, 512]))
        return [net.boxes, net.Mul(net.scores, net.ReduceMean("txt_feats", axes=[2], keepdims=0))]

    with pytest.raises(MotError, match=r"takes its classes as text.*classes fixed"):
        import_onnx(saved(faces, ending, tmp_path), "finished")


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_int8_files_run_as_they_are(form, shared, faces, tmp_path):
    from onnxruntime import quantization

    from mot_cli.core.preprocess import fit_image, to_tensor

    source, path = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    graph = Graph(simplify(load_onnx(shared / "models/others/yunet_n_640_640.onnx")))
    source.write_bytes(graph.to_bytes())
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        images = (fit_image(sample.image, faces.preprocess)[0] for sample in built_in_pictures()[:2])
        feeds = ({graph.inputs[0]: to_tensor(image, faces.preprocess)} for image in images)
        reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
        quantization.quantize_static(source, path, reader, quantization.QuantFormat[form], per_channel=True)
    model = import_onnx(path)
    assert (model.detector, model.precision, model.classes, model.preprocess.channels) == (
        "finished",
        "int8",
        ("face",),
        "bgr",
    )
    assert model.as_float() is model
    assert_same_faces(model, faces, pixels=12)


def test_it_runs_in_a_bundle_but_is_not_lowered(faces, tmp_path):
    path, frames = saved(faces, yolov7_nms, tmp_path), tmp_path / "frames"
    record = mot_cli.import_model(path, format="finished", classes="face")
    with pytest.raises(MotError, match=r"cannot be lowered.*mot distill"):
        mot_cli.deploy(record, target="jetson", output=tmp_path / "board")
    frames.mkdir()
    for number in range(1, 9):
        cv2.imwrite(str(frames / f"{number}.png"), np.roll(built_in_pictures()[0].image, number, axis=1))
    check_bundle(record["model"], frames, "cpu", {})
