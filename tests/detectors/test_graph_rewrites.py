from dataclasses import replace

import numpy as np
import onnx
import pytest
from exports import HEIGHT, WIDTH, Net, ints, picture, run
from hypothesis import given, settings
from hypothesis import strategies as st

from mot_cli import Context, MotError, import_model
from mot_cli.api.detection import suppress
from mot_cli.api.graph import load_onnx, macs, parameters, resize_input, simplify, with_shapes
from mot_cli.core.model import MAIN, Model, Preprocess
from mot_cli.models.importing import import_onnx


def operators_after_simplifying(net, output, folder):
    path = net.save(folder / "model.onnx", [output])
    simple = simplify(load_onnx(path))
    np.testing.assert_allclose(run(simple.SerializeToString(), picture())[0], run(path, picture())[0], atol=1e-5)
    return [node.op_type for node in simple.graph.node]


@pytest.mark.parametrize("phases", [[(0, 0), (1, 0), (0, 1), (1, 1)], [(1, 1), (0, 0), (0, 1), (1, 0)]])
def test_focus_becomes_one_convolution(phases, tmp_path):
    net = Net()
    parts = [net.Slice("images", ints(*phase), ints(9999, 9999), ints(2, 3), ints(2, 2)) for phase in phases]
    output = net.conv(net.Concat(*parts, axis=1), 5, inputs=12, size=3)
    assert operators_after_simplifying(net, output, tmp_path) == ["Conv"]


@pytest.mark.parametrize("form", range(4))
def test_hard_swish_has_one_form(form, tmp_path):
    net = Net(opset=14)
    x = net.conv("images", 4, inputs=3, gain=4)
    gate = net.Clip(net.Add(x, 3), 0, 6)
    forms = (
        net.Div(net.Mul(x, gate), 6),
        net.Mul(net.Mul(gate, x), 1 / 6),
        net.Mul(x, net.Div(gate, 6)),
        net.HardSwish(x),
    )
    assert operators_after_simplifying(net, forms[form], tmp_path) == ["Conv", "HardSigmoid", "Mul"]


def test_biases_fold_and_batch_norm_stays(tmp_path):
    net = Net()
    x = net.Div(net.Add(net.Identity(net.conv("images", 2, inputs=3)), np.reshape([1.0, 2], (2, 1, 1))), 3)
    x = net.BatchNormalization(x, [1, 2], [0, 1], [1, 1], [2, 3])
    assert operators_after_simplifying(net, x, tmp_path) == ["Conv", "BatchNormalization"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_old_upsample_samples_the_same_places(mode, tmp_path):
    net = Net(opset=9)
    assert operators_after_simplifying(net, net.Upsample("images", [1, 1, 2, 2], mode=mode), tmp_path) == ["Resize"]


def test_half_precision_is_widened(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.onnx", [net.conv("images", 2, inputs=3)])
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
        )
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    np.testing.assert_allclose(
        run(simplify(model).SerializeToString(), picture())[0], run(path, picture())[0], atol=0.01
    )


def shuffle_and_attend(width, height, folder):
    net = Net()
    net.inputs[0] = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, height, width])
    grid = height // 8, width // 8
    x = net.Reshape(net.conv("images", 8, inputs=3, stride=8), ints(1, 2, 4, *grid))
    x = net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), ints(1, 8, *grid))
    heads = net.Reshape(x, ints(1, 2, 4, grid[0] * grid[1]))
    weights = net.Softmax(net.MatMul(net.Transpose(heads, perm=[0, 1, 3, 2]), heads))
    return net.save(folder / f"{width}.onnx", [net.Reshape(net.MatMul(heads, weights), ints(1, 8, *grid))])


def test_resizing_rewrites_shuffles_and_attention(tmp_path):
    graph = with_shapes(load_onnx(shuffle_and_attend(WIDTH, HEIGHT, tmp_path)))
    assert resize_input(graph, 32, 48)
    expected = run(shuffle_and_attend(32, 48, tmp_path), picture(32, 48))[0]
    np.testing.assert_allclose(run(graph.to_bytes(), picture(32, 48))[0], expected, atol=1e-5)


def test_a_position_table_fixes_the_size(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.onnx", [net.Add("images", np.zeros((1, 1, HEIGHT, WIDTH)))])
    assert not resize_input(with_shapes(load_onnx(path)), 32, 32)


def test_cost_is_the_same_after_quantization(tmp_path):
    for quantized in (False, True):
        net = Net()
        kernel = np.ones((6, 1, 3, 3))
        kernel = net.DequantizeLinear(net.QuantizeLinear(kernel, 0.1), 0.1) if quantized else kernel
        x = net.Conv("images", kernel, np.ones(6), group=3, pads=[1] * 4)
        x = net.Gemm(net.Flatten(net.GlobalAveragePool(x)), np.ones((5, 6)), transB=1)
        graph = net.save(tmp_path / "model.onnx", [x]).read_bytes()
        assert (macs(graph), parameters(graph)) == (54 * WIDTH * HEIGHT + 30, 54 + 6 + 30)


def test_bad_files_are_refused(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.onnx", [net.conv("images", 2, inputs=3)])
    whole = path.read_bytes()
    for content in (b"", b"not a model", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(MotError, match="damaged, or not an ONNX file"):
            load_onnx(path)
    with path.open("wb") as stream:
        stream.truncate(2**31)
    with pytest.raises(MotError, match="limit of 2 GiB"):
        load_onnx(path)
    with pytest.raises(MotError, match="cannot read"):
        load_onnx(tmp_path / "absent.onnx")


def test_weight_files_are_read_only_from_the_models_folder(tmp_path):
    net = Net()
    model = onnx.load(net.save(tmp_path / "whole.onnx", [net.conv("images", 2, inputs=3)]))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert load_onnx(tmp_path / "model.onnx").graph.initializer[0].raw_data
    model.graph.initializer[0].external_data[0].value = "../weights"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(MotError, match="outside its folder"):
        load_onnx(tmp_path / "inner" / "model.onnx")


def test_a_mot_file_may_not_name_weight_files(tmp_path):
    net = Net()
    path = net.save(tmp_path / "whole.onnx", [net.conv("images", 2, inputs=3)])
    onnx.save(onnx.load(path), tmp_path / "a.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    head = {"coding": "centre", "strides": [8]}
    whole, apart = (
        Model("yolox", {MAIN: file.read_bytes()}, Preprocess(WIDTH, HEIGHT), ("person",), head)
        for file in (path, tmp_path / "a.onnx")
    )
    for model in apart, replace(whole, original=apart), replace(whole, float_graphs=apart.graphs):
        (tmp_path / "model.mot").write_bytes(model.to_bytes())
        with pytest.raises(MotError, match="takes weights from other files"):
            import_model("model.mot")
    (tmp_path / "model.mot").write_bytes(whole.to_bytes())
    assert Context().cache.get(import_model("model.mot")["model"]) == whole.to_bytes()
    with pytest.raises(MotError, match="--format cannot change it"):
        import_model("model.mot", format="picodet")


def test_a_cut_off_file_with_weight_files_is_refused(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.onnx", [net.conv("images", 2, inputs=3)])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(MotError, match="damaged, or not an ONNX file"):
        import_model(path)


def test_a_huge_computed_constant_is_refused(tmp_path):
    net = Net()
    path = net.save(
        tmp_path / "model.onnx", [net.Add("images", net.ReduceSum(net.ConstantOfShape(ints(10**6, 10**6))))]
    )
    with pytest.raises(MotError, match="which is the limit"):
        import_onnx(path, None)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.integers(0, 60), st.sampled_from([0.1, 0.45, 0.9]), st.integers(1, 70))
def test_suppression_equals_the_plain_algorithm(seed, count, iou, limit):
    random = np.random.default_rng(seed)
    corner = random.uniform(0, 40, (count, 2))
    columns = corner, corner + random.uniform(5, 30, (count, 2)), random.random(count), random.integers(0, 2, count)
    boxes = np.column_stack(columns).astype(np.float32)

    def overlap(a, b):
        common = np.prod(np.maximum(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]), 0))
        return common / (np.prod(a[2:4] - a[:2]) + np.prod(b[2:4] - b[:2]) - common)

    kept = []
    for box in sorted(boxes, key=lambda box: -box[4]):
        if all(box[5] != other[5] or overlap(box, other) <= iou for other in kept):
            kept.append(box)
    np.testing.assert_array_equal(suppress(boxes, iou, limit), np.reshape(kept[:limit], (-1, 6)))
