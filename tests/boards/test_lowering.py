from dataclasses import replace

import numpy as np
import onnx
import pytest
from board_graphs import SHAPE, build_of, floats, frames, single, start, whole
from hypothesis import given, settings
from hypothesis import strategies as st
from mot_plugins.targets.jetson.boards import BOARDS
from mot_plugins.targets.jetson.dialect import dialect
from mot_plugins.targets.ncs2.dialect import MYRIAD

from mot_cli.api import MotError
from mot_cli.api.engines import open_engine
from mot_cli.api.lowering import lower
from mot_cli.lowering import spelling
from mot_cli.lowering.graphs import lower_graph
from mot_cli.lowering.half import run_in_half

NANO, ORIN = dialect(BOARDS["nano"], (8, 0)), dialect(BOARDS["orin"], (10, 3))


def assert_lowered_alike(graph, target):
    written = lower_graph(graph.to_bytes(), target)
    model = onnx.load_from_string(written)
    assert (model.opset_import[0].version, model.ir_version) == (13, 7)
    assert {node.op_type for node in model.graph.node} <= target.operators
    for tensor in frames():
        ours, theirs = (open_engine(each)(tensor)[0] for each in (written, graph.to_bytes()))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("target", [NANO, ORIN, MYRIAD], ids=lambda target: target.name)
@pytest.mark.parametrize(
    "graph",
    [
        single("Abs"),
        single("Gelu", opset=20),
        single("Gelu", opset=20, approximate="tanh"),
        single("HardSwish", opset=14),
        single("Mish", opset=18),
        single("Reciprocal"),
        single("Swish", opset=24, alpha=1.5),
        single("ReduceMean", whole(-1, -2), opset=18),
        single("ReduceMean", whole(1), opset=18, keepdims=0),
        single("ReduceSum", whole(2), opset=18),
    ],
    ids=lambda graph: graph.nodes[0].op_type,
)
def test_later_operators_are_written_in_opset_13(graph, target):
    assert_lowered_alike(graph, target)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0.05, 3), st.sampled_from([1, -1]), st.floats(-1, 1))
def test_any_hard_sigmoid_is_spelt_out_for_the_stick(slope, sign, offset):
    assert_lowered_alike(single("HardSigmoid", alpha=slope * sign, beta=offset), MYRIAD)


@pytest.mark.parametrize(
    ("graph", "target", "reason"),
    [
        (single("Round"), NANO, "is an operator that TensorRT 8.0 lacks"),
        (single("Sin"), MYRIAD, "is an operator that the MYRIAD compiler lacks"),
        (single("Resize", "", np.float32([1, 1, 2, 2]), mode="cubic"), MYRIAD, "has cubic sampling"),
        (single("Pad", whole(0, 0, 1, 1, 0, 0, 1, 1), mode="reflect"), NANO, "has padding other than with zeros"),
        (single("Gather", whole(-1), axis=1), NANO, "has negative indices"),
        (single("MaxPool", kernel_shape=[2, 2], dilations=[2, 2]), ORIN, "has dilation"),
        (single("Pad", whole(1, 1), "", whole(2), opset=18), MYRIAD, "needs opset 18"),
        (single("NonZero"), replace(ORIN, operators=frozenset({"NonZero"})), "gives a shape that depends on the frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_node_and_a_way_out(graph, target, reason, tmp_path):
    graph.shapes.setdefault("odd", (4, 1))
    with pytest.raises(MotError, match=rf"node 'odd' \({graph.nodes[0].op_type}\) {reason}.*--target cpu"):
        lower(build_of(graph, tmp_path), target, "fp16")


def test_a_later_tensorrt_takes_what_an_earlier_one_refuses(tmp_path):
    graph = single("LayerNormalization", floats(16), opset=17)
    assert "opset 17" in lower(build_of(graph, tmp_path), ORIN, "fp16").notes[0]


def test_overflow_inside_the_graph_is_found_though_the_output_hides_it(tmp_path):
    graph = start()
    graph.outputs = [graph.append("Sigmoid", [graph.append("Mul", ["x", np.array(3e4, np.float32)], "large")], "y")]
    with pytest.raises(MotError, match=r"node 'large' \(Mul\) reaches .* past FP16.*--precision fp32"):
        lower(build_of(graph, tmp_path), NANO, "fp16")
    assert lower(build_of(graph, tmp_path), NANO, "fp32").graphs["main"]["outputs"] == [("y", SHAPE)]
    calmer = [tensor / 8 for tensor in frames()]
    assert "may overflow FP16" in lower(build_of(graph, tmp_path, calmer), NANO, "fp16").notes[1]


def test_a_graph_that_needs_more_digits_than_fp16_has_is_refused(tmp_path):
    graph, offset = start(), np.array(5000, np.float32)
    graph.outputs = [graph.append("Sub", [graph.append("Add", ["x", offset], "raised"), offset], "y")]
    with pytest.raises(MotError, match=r"in FP16 its outputs differ .* node 'raised'"):
        lower(build_of(graph, tmp_path), MYRIAD, "fp16")


def test_simulated_fp16_is_numpys():
    (tensor,), scales = frames(1), floats(8, 1, 1)
    ((found,),), _ = run_in_half(single("Mul", scales).to_bytes(), [tensor])
    np.testing.assert_array_equal(found, tensor.astype(np.float16) * scales.astype(np.float16))


def test_a_wrong_rewrite_is_caught(tmp_path, monkeypatch):
    monkeypatch.setitem(spelling.SPELLINGS, "HardSwish", lambda put, x: put("Relu", x))
    with pytest.raises(MotError, match="once lowered, its outputs differ"):
        lower(build_of(single("HardSwish", opset=14), tmp_path), NANO, "fp32")
