from dataclasses import replace

import exports
import numpy as np
import onnx
import pytest
from exports import ANCHORS, Net, picture, run

from mot_cli import MotError
from mot_cli.contracts import registry
from mot_cli.core.model import MAIN, Model
from mot_cli.graph.cost import macs
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten

FAMILIES = {
    "yolox": exports.yolox,
    "yolov5": exports.yolov5,
    "yolov8": exports.yolov8,
    "ppyoloe": exports.ppyoloe,
    "picodet": exports.picodet,
    "picodet2": exports.picodet2,
    "ssd": exports.ssd,
}
LEAST = 0.05
EVERYTHING = {"iou": 1, "max_boxes": 20_000}
INPUT = '[input]\nchannels = "rgb"\nmean = 0\nstd = 255\nfit = "stretch"\n'


def detect(model, tensor=None, **options):
    family = registry.load("detector", model.detector)
    tensor = picture(model.preprocess.width, model.preprocess.height) if tensor is None else tensor
    return family(model, family.Options(**options or EVERYTHING)).decode(run(model.graphs[MAIN], tensor), LEAST)


def assert_same(found, expected):
    assert len(expected) > 20 and abs(len(found) - len(expected)) <= 1
    errors = np.abs((found[:, None] - expected) * [1, 1, 1, 1, 100, 1]).max(-1) if len(found) < 1500 else None
    if errors is None:
        np.testing.assert_allclose(np.sort(found, axis=0)[-1000:], np.sort(expected, axis=0)[-1000:], atol=0.02)
    else:
        assert np.sort(errors.min(0))[-2] < 0.02


def own_boxes(net, boxes, scores, folder):
    """What the graph's own decoding gives."""
    boxes, scores = (table[0] for table in run(net.save(folder / "whole.onnx", [boxes, scores]), picture()))
    rows, classes = np.nonzero(scores >= LEAST)
    return np.column_stack([boxes[rows], scores[rows, classes], classes])


def export(net, outputs, folder, **metadata):
    path = net.save(folder / "model.onnx", outputs, **metadata)
    needed, model = set(outputs), onnx.load(path)
    for index in reversed(range(len(model.graph.node))):
        if needed.isdisjoint(model.graph.node[index].output):
            del model.graph.node[index]
        else:
            needed.update(model.graph.node[index].input)
    onnx.save(model, path)
    return path


def imported(name, folder, **settings):
    net = Net()
    return import_onnx(export(net, FAMILIES[name](net, **settings)[0], folder), None)


def described(path, text):
    (path.parent / "model.toml").write_text(text)
    return import_onnx(path, str(path.parent / "model.toml"))


@pytest.mark.parametrize("suppression", [False, True])
@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize("name", FAMILIES)
def test_boxes_equal_the_graphs_own(name, classes, suppression, tmp_path, capsys):
    net = Net()
    outputs, boxes, scores = FAMILIES[name](net, classes)
    model = import_onnx(export(net, net.suppressed(boxes, scores) if suppression else outputs, tmp_path), None)
    assert (model.detector, len(model.classes)) == (name.rstrip("2"), classes)
    assert not capsys.readouterr().err
    graph = onnx.load_from_string(model.graphs[MAIN])
    onnx.checker.check_model(graph, full_check=True)
    ends = {node.op_type for node in graph.graph.node if node.output[0] in {o.name for o in graph.graph.output}}
    assert ends == {"Conv"} and len(graph.graph.input) == 1
    assert Model.from_bytes(model.to_bytes()) == model
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


@pytest.mark.parametrize(("name", "classes"), [("yolov8", 64), ("ppyoloe", 68), ("picodet", 32), ("yolov5", 7)])
def test_a_class_count_that_looks_like_a_box_is_not_one(name, classes, tmp_path):
    model = imported(name, tmp_path, classes=classes)
    assert (model.detector, len(model.classes), model.head["multiple"]) == (name, classes, 32)


@pytest.mark.parametrize("name", FAMILIES)
def test_kept_classes_keep_their_scores(name, tmp_path):
    model = imported(name, tmp_path)
    kept = registry.load("detector", model.detector).keep_classes(model, ["class2", "class0"])
    everything = detect(model)
    expected = everything[everything[:, 5] != 1]
    expected[:, 5] = expected[:, 5] == 0
    assert_same(detect(kept), expected)
    assert macs(kept.graphs[MAIN]) < macs(model.graphs[MAIN]) or name == "ssd"


@pytest.mark.parametrize("name", FAMILIES)
def test_resizing_moves_no_box_away_from_the_edges(name, tmp_path):
    model = imported(name, tmp_path, classes=1)
    resize = registry.load("detector", model.detector).resize
    small, large = resize(model, 130, 129), resize(model, 192, 161)
    assert [(m.preprocess.width, m.preprocess.height) for m in (small, large)] == [(160, 160), (192, 192)]
    tensor = picture(192, 192)
    inner, outer = detect(small, tensor[..., :160, :160].copy()), detect(large, tensor)
    assert (np.abs(inner[:, None] - outer).max(-1).min(1) < 1e-3).mean() > 0.9


def test_free_axes_take_the_stated_size_and_names(tmp_path):
    net = Net(opset=19)
    net.inputs[0] = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])
    outputs, boxes, scores = exports.yolov8(net, classes=2)
    model = import_onnx(export(net, outputs, tmp_path, imgsz="[64, 96]", names="{1: 'head', 0: 'body'}"), None)
    assert (model.classes, str(model.preprocess)[:9]) == (("body", "head"), "96x64 RGB")
    assert onnx.load_from_string(model.graphs[MAIN]).opset_import[0].version == 13
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


def test_names_are_data(tmp_path):
    net = Net()
    model = import_onnx(export(net, exports.yolov8(net, 1)[0], tmp_path, names="[open('made', 'w').name]"), None)
    assert model.classes == ("person",) and not (tmp_path / "made").exists()


def test_a_graphs_own_normalisation_becomes_the_preprocessing(tmp_path):
    net = Net()
    image = net.Div(net.Sub("images", np.reshape([120.0, 110, 100], (1, 3, 1, 1))), 58)
    model = import_onnx(export(net, exports.yolox(net, image=image, gain=3)[0], tmp_path), None)
    assert (model.preprocess.mean, model.preprocess.std) == ((120, 110, 100), (58, 58, 58))
    assert onnx.load_from_string(model.graphs[MAIN]).graph.node[0].op_type == "Conv"


def test_a_yolox_that_stands_in_for_yolov8_gets_its_input(tmp_path):
    net = Net()
    _, boxes, scores = exports.yolox(net, gain=3)
    model = import_onnx(export(net, [exports.as_yolov8(net, boxes, scores)], tmp_path), None)
    assert (model.detector, model.preprocess.std[0]) == ("yolov8", 255)
    assert registry.load("detector", "yolov8").resize(model, 64, 64) is None
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


@pytest.mark.parametrize(
    ("build", "family", "settings"),
    [(exports.picodet, "picodet", {"joined": True}), (exports.yolox, "yolov5", {"decode": True, "gain": 3})],
)
def test_an_unclear_family_is_asked_for(build, family, settings, tmp_path):
    net = Net()
    outputs, boxes, scores = build(net, **settings)
    path = export(net, outputs, tmp_path)
    with pytest.raises(MotError, match=f"--format {family}"):
        import_onnx(path, None)
    assert_same(detect(import_onnx(path, family)), own_boxes(net, boxes, scores, tmp_path))


@pytest.mark.parametrize(("build", "settings"), [(exports.yolov5, {"version": 3}), (exports.yolov8, {"origin": 0})])
def test_a_look_alike_keeps_its_own_decoding(build, settings, tmp_path):
    net = Net()
    outputs, boxes, scores = build(net, **settings)
    assert_same(detect(import_onnx(export(net, outputs, tmp_path), None)), own_boxes(net, boxes, scores, tmp_path))


def test_a_wrong_or_unknown_format_is_refused(tmp_path):
    net = Net()
    path = export(net, exports.yolox(net)[0], tmp_path)
    with pytest.raises(MotError, match=r"not laid out as yolov5's.*--format yolox"):
        import_onnx(path, "yolov5")
    with pytest.raises(MotError, match="did you mean 'yolox'"):
        import_onnx(path, "yoloxx")


def test_missing_anchors_are_announced_or_described(tmp_path, capsys):
    net = Net()
    outputs, boxes, scores = exports.yolov5(net, decode=False)
    path = export(net, outputs, tmp_path)
    import_onnx(path, "yolov5")
    assert "COCO's are assumed" in " ".join(capsys.readouterr().err.split())
    levels = "".join(f"[[outputs]]\nanchors = {anchors}\n" for anchors in ANCHORS)
    model = described(path, f'family = "yolov5"\nclasses = ["a", "b", "c"]\n[input]\nchannels = "bgr"\n{levels}')
    assert (model.classes, model.preprocess.channels, capsys.readouterr().err) == (("a", "b", "c"), "bgr", "")
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


def test_described_maps(tmp_path):
    net = Net()
    outputs, boxes, scores = exports.yolov5(net, version=3, decode=False)
    levels = "".join(
        f'[[outputs]]\nbox = "{name}[0:4]"\nobjectness = "{name}[4]"\nclasses = "{name}[5:]"\nanchors = {anchors}\n'
        for name, anchors in zip(outputs, ANCHORS, strict=True)
    )
    model = described(export(net, outputs, tmp_path), f'{INPUT}[head]\ncoding = "yolov3"\n{levels}')
    assert (model.detector, model.head["multiple"], model.preprocess.fit) == ("described", 32, "stretch")
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


@pytest.mark.parametrize(
    ("build", "head", "level"),
    [
        (exports.ssd, 'coding = "corners"\nnormalised = true', 'box = "{1}"\nclasses = "{0}[1:]"'),
        (exports.ppyoloe, 'coding = "corners"', 'box = "{0}"\nclasses = "{1}"'),
        (exports.picodet, 'coding = "distance"\nstrides = [8, 16, 32]', 'box = "{1}"\nclasses = "{0}"'),
    ],
)
def test_described_tables(build, head, level, tmp_path):
    net = Net()
    outputs, boxes, scores = build(net)
    text = f'{INPUT}[head]\nscoring = "probability"\n{head}\n[[outputs]]\n{level.format(*outputs)}'
    assert_same(detect(described(export(net, outputs, tmp_path), text)), own_boxes(net, boxes, scores, tmp_path))


def test_described_labels(tmp_path):
    net = Net()
    _, boxes, scores = exports.yolov8(net)
    best, label = net.ReduceMax(scores, axes=[2]), net.Cast(net.ArgMax(scores, axis=2), to=onnx.TensorProto.FLOAT)
    table = net.Concat(boxes, best, label, axis=2)
    text = f'classes = ["a", "b", "c"]\n{INPUT}[head]\ncoding = "corners"\nscoring = "probability"\n[[outputs]]\n'
    path = export(net, [table], tmp_path)
    model = described(path, f'{text}box = "{table}[0:4]"\nclasses = "{table}[4]"\nlabel = "{table}[5]"')
    assert_same(detect(model), run(path, picture())[0][0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("family = ", "model.toml: not valid TOML"),
        ("", "give family"),
        ('famly = "yolox"', "did you mean 'family'"),
        ('family = "yolox"\nclasses = ["a"]', "has 3 classes"),
        ('family = "yolox"\nclasses = ["a", "a", 1]', "each given once"),
        ('family = "yolox"\n[input]\nstd = [1, 0, 1]', "input.std takes positive numbers"),
        ('family = "yolox"\n[input]\nmean = [1, 2]', "a list of 3"),
        ('family = "yolox"\n[input]\nwidth = 1000000\nheight = 1', "from 1 to 8192"),
        ('family = "yolox"\n[input]\nfit = "center"', "did you mean 'centre'"),
        ('[head]\ncoding = "offset"\n[[outputs]]\nbox = "x"\nclasses = "x"', "lacks channels, fit, mean, std"),
        (INPUT + '[head]\ncoding = "centre"\n[[outputs]]\nbox = "x"\nclasses = "x"', "no tensor 'x'"),
        (INPUT + '[head]\ncoding = "centre"\n[[outputs]]\nbox = "OUT[0:5]"\nclasses = "OUT[5:]"', "a box is 4"),
        (INPUT + '[head]\ncoding = "centre"\n[[outputs]]\nbox = "OUT[0:4]"\nclasses = "OUT[9]"', "outside the 8"),
        (
            INPUT + '[head]\ncoding = "offset"\nstrides = [4]\n[[outputs]]\nbox = "OUT[0:4]"\nclasses = "OUT[5:]"',
            "126 rows",
        ),
    ],
)
def test_a_bad_description_says_what_is_wrong(text, message, tmp_path):
    net = Net()
    outputs = exports.yolox(net)[0]
    with pytest.raises(MotError, match=message):
        described(export(net, outputs, tmp_path), text.replace("OUT", outputs[0]))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("fill", [np.nan, np.inf, -np.inf, 1e30, 0])
def test_garbage_gives_few_and_finite_boxes(name, fill, tmp_path):
    model = imported(name, tmp_path)
    maps = run(model.graphs[MAIN], picture())
    random = np.random.default_rng(0)
    maps = [np.where(random.random(values.shape) < 0.3, fill, values) for values in maps]
    family = registry.load("detector", model.detector)
    boxes = family(model, family.Options(max_boxes=7)).decode(maps, 0)
    assert len(boxes) <= 7 and np.isfinite(boxes).all() and (np.diff(boxes[:, 4]) <= 0).all()
    assert (boxes[:, 2:4] > boxes[:, :2]).all()


def test_the_limit_keeps_the_best(tmp_path):
    model = imported("yolov8", tmp_path)
    np.testing.assert_array_equal(detect(model, iou=1, max_boxes=5), detect(model)[:5])


def test_maps_of_another_model_are_refused(tmp_path):
    model = imported("yolov8", tmp_path)
    with pytest.raises(ValueError, match="not this model's"):
        detect(replace(model, head={**model.head, "bins": 17}))


@pytest.mark.parametrize(
    ("file", "family", "first", "steps"),
    [
        ("yolox_nano", "yolox", "person", "416x416 BGR, 0-255, padded with 114 right and below"),
        ("picodet_s_416_coco", "picodet", "person", "416x416 RGB, minus (123.675, 116.28, 103.53), over (58.395"),
        ("ultraface_rfb_640", "ssd", "face", "640x480 RGB, minus (127), over (128), stretched"),
    ],
)
def test_published_models_import_by_their_graphs(shared, file, family, first, steps, tmp_path):
    (tmp_path / "yolov8n.onnx").write_bytes((shared / "models" / f"{file}.onnx").read_bytes())
    model = import_onnx(tmp_path / "yolov8n.onnx", None)
    assert (model.detector, model.classes[0]) == (family, first) and str(model.preprocess).startswith(steps)
    smaller = registry.load("detector", family).resize(model, 250, 150)
    assert run(smaller.graphs[MAIN], picture(256, 160))[0].shape[2:] == (20, 32)


def test_ultraface_decodes_as_its_graph_does(shared):
    path = shared / "models" / "ultraface_rfb_640.onnx"
    scores, boxes = (table[0] for table in run(path, picture(640, 480)))
    expected = np.column_stack([boxes * [640, 480, 640, 480], scores[:, 1]])
    found = detect(import_onnx(path, None))[:100, :5]
    assert len(found) == 100 and np.abs((found[:, None] - expected) * [1, 1, 1, 1, 100]).max(-1).min(1).max() < 0.02


def test_an_embedder_is_not_a_detector(shared):
    with pytest.raises(MotError, match=r"not recognised as a detector \(its outputs: output \[1, 512\]\)"):
        import_onnx(shared / "models" / "osnet_x0_25_msmt17.onnx", None)


def test_an_input_of_bytes_with_channels_last(tmp_path):
    net = Net()
    outputs = exports.yolox(net, image=net.Cast(net.Transpose("images", perm=[0, 3, 1, 2]), to=onnx.TensorProto.FLOAT))[
        0
    ]
    net.inputs[0] = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, [1, 64, 96, 3])
    model = import_onnx(export(net, outputs, tmp_path), None)
    assert_same(detect(model), detect(imported("yolox", tmp_path)))


def test_a_broken_plugin_is_named_and_passed_over(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry.load("detector", "ssd"), "recognise", lambda graph: 1 / 0)
    assert imported("yolox", tmp_path).detector == "yolox"
    assert "'ssd'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "sizes", "expected"),
    [("yolov8", [], (192, 128)), ("yolov8", [(1920, 540)], (192, 64)), ("picodet", [(1920, 540)], (192, 128))],
)
def test_a_side_scales_the_input(name, sizes, expected, tmp_path):
    model = imported(name, tmp_path)
    steps = rewritten(model, model.classes, sizes, side=192).preprocess
    assert (steps.width, steps.height) == expected


def test_a_side_is_refused_for_a_fixed_graph(tmp_path):
    net = Net()
    model = import_onnx(export(net, exports.yolov8(net, origin=0)[0], tmp_path), None)
    assert rewritten(model, model.classes, [(640, 480)], side=96) == model
    with pytest.raises(MotError, match="holds only for an input of 96x64"):
        rewritten(model, model.classes, [(640, 480)], side=192)
    with pytest.raises(MotError, match="--size must be from 32"):
        rewritten(model, model.classes, [], side=0)


def test_the_default_limit_does_not_cut_a_crowd(tmp_path):
    model = rewritten(imported("yolov8", tmp_path), ["class0", "class1", "class2"], [], side=192)
    everything, default = detect(model), detect(model, iou=1)
    assert len(default) > 300
    np.testing.assert_array_equal(default, everything[everything[:, 4] >= 0.25])


def test_keypoints_and_masks_are_left_out(tmp_path):
    net = Net()
    (table,), boxes, scores = exports.yolov8(net)
    maps = net.features()
    extra = net.Concat(*(net.flat(net.conv(x, 6), 6) for x in maps), axis=2)
    visible = net.Concat(net.Mul(net.cut(extra, 0, 4, 1), 2), net.Sigmoid(net.cut(extra, 4, 6, 1)), axis=1)
    prototypes = net.conv(net.Resize(maps[0], "", [1, 1, 2, 2]), 6)
    outputs = [net.Concat(table, visible, axis=1), net.Mul(prototypes, net.Sigmoid(prototypes))]
    model = import_onnx(export(net, outputs, tmp_path))
    assert (model.detector, len(model.classes), model.head["multiple"]) == ("yolov8", 3, 32)
    assert_same(detect(model), own_boxes(net, boxes, scores, tmp_path))


def test_landmarks_between_objectness_and_classes_are_no_classes(tmp_path):
    net = Net()
    (table,), boxes, scores = exports.yolov5(net, classes=11)
    face = net.Concat(net.cut(table, 0, 5, 2), net.Mul(net.cut(table, 5, 15, 2), 8), net.cut(table, 15, 16, 2), axis=2)
    model = import_onnx(export(net, [face], tmp_path))
    assert (model.detector, len(model.classes)) == ("yolov5", 1)
    assert_same(detect(model), own_boxes(net, boxes, net.cut(scores, 10, 11, 2), tmp_path))


def test_nodes_out_of_order_are_sorted(tmp_path):
    net = Net()
    path = export(net, exports.yolov8(net)[0], tmp_path)
    expected, graph = detect(import_onnx(path)), onnx.load(path)
    graph.graph.node.append(graph.graph.node[0])
    del graph.graph.node[0]
    onnx.save(graph, path)
    assert_same(detect(import_onnx(path)), expected)
