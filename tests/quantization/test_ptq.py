import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_jobs import BLOCKS, Builder, Cells, error, job_for, network, outputs

from mot_cli.api import MAIN, Int8Rules, Model, MotError
from mot_cli.api.quantization import execution, mixtures, ptq, requantize
from mot_cli.compression.quantization.calibrators import CALIBRATORS, Histogram
from mot_cli.compression.quantization.grid import BIAS_LEVELS, Grid
from mot_cli.compression.quantization.ptq import LOGIT_LIMIT
from mot_cli.graph.edit import Graph

ASYMMETRIC = Int8Rules(symmetric=False, mixed=True)


def zero_points(model):
    graph = Graph(model.graphs[MAIN])
    return [graph.constants[node.input[2]] for node in graph.nodes if node.op_type.endswith("uantizeLinear")]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=3), st.integers(0, 99), st.booleans())
def test_any_graph_keeps_its_outputs_on_both_engines(blocks, seed, symmetric):
    job = job_for(network(blocks, seed), Int8Rules(symmetric))
    result = ptq(job, images=8)
    model, wanted = result.model(), outputs(job.model, result.tensors)
    assert error(outputs(model.as_float(), result.tensors), wanted) < 1e-4
    assert error(outputs(model, result.tensors), wanted) < 0.08
    assert error(outputs(model, result.tensors, "openvino"), wanted) < 0.08


@pytest.mark.parametrize("block", ["concat", "shuffle", "linear_squeeze_excite"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_the_patterns_that_openvino_gets_wrong_are_avoided(block, symmetric):
    result = ptq(job_for(network([block], 9), Int8Rules(symmetric)), images=8)
    model = result.model()
    assert error(outputs(model, result.tensors, "openvino"), outputs(model, result.tensors)) < 0.02


def test_the_default_form_is_fully_int8_and_symmetric():
    model = ptq(job_for(network(["silu", "residual", "batch_norm", "concat", "squeeze_excite"], 0))).model()
    onnx.checker.check_model(model.graphs[MAIN], full_check=True)
    graph = Graph(model.graphs[MAIN])
    producers = graph.producers()
    layers = [node for node in graph.nodes if node.op_type in ("Conv", "Gemm")]
    assert model.precision == "int8"
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zero_points(model))
    assert {producers[name].op_type for name in graph.outputs} == {"DequantizeLinear"}
    assert {producers[name].op_type for node in layers for name in node.input[:2]} == {"DequantizeLinear"}
    for node in layers:
        levels, scales, _ = (graph.constants[name] for name in producers[node.input[1]].input)
        assert (levels.dtype, scales.shape, graph.constants[node.input[2]].dtype) == (
            np.int8,
            levels.shape[:1],
            np.float32,
        )
    assert {producers[node.input[0]].op_type for node in graph.nodes if node.op_type == "Relu"} <= {"Conv", "Gemm"}
    (gate,) = (node.output[0] for node in graph.nodes if node.op_type == "Sigmoid")
    assert [node.op_type for node in graph.consumers()[gate]] == ["Mul"]


def unequal_channels(activation):
    """One channel is a hundred times the others, and the next layer weighs them all alike."""
    build = Builder(0)
    sizes = np.array([30, *[0.3] * 7], np.float32)
    x = build.add("Conv", "image", build.values(8, 3, 1, 1) * sizes[:, None, None, None])
    x = build.add("Relu", x) if activation == "relu" else build.add("Mul", x, build.add("Sigmoid", x))
    return build.finish(build.add("Conv", x, build.values(8, 1, 3, 3) / sizes[:, None, None, None], group=8))


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_weak_channels_survive_beside_a_strong_one(activation):
    job = job_for(unequal_channels(activation))
    result = ptq(job, correction="none")
    assert error(outputs(result.model(), result.tensors), outputs(job.model, result.tensors)) < 0.05


def test_channels_survive_on_both_sides_of_a_gate_that_evens_them_out():
    build = Builder(0)
    sizes = np.array([30, *[0.3] * 7], np.float32)
    x = build.add("Relu", build.add("Conv", "image", build.values(8, 3, 1, 1) * sizes[:, None, None, None]))
    logits = np.array([-5, *[1] * 7], np.float32)
    means = build.add("Conv", build.add("GlobalAveragePool", x), build.values(8, 8, 1, 1) / 1000, logits)
    gated = build.add("Mul", x, build.add("Sigmoid", means))
    job = job_for(build.finish(build.add("Conv", gated, build.values(8, 1, 3, 3), group=8)))
    result = ptq(job, correction="none")
    wanted = outputs(job.model, result.tensors)
    np.testing.assert_allclose(outputs(result.source, result.tensors), wanted, atol=1e-4)
    assert error(outputs(result.model(), result.tensors), wanted) < 0.05


def test_each_correction_lowers_the_error():
    build = Builder(3)
    x = build.add("Add", build.conv("image", 16), np.float32(20)[None])  # a mean that rounded weights get wrong
    job = job_for(build.finish(build.conv(x, 16, 1)))
    results = [ptq(job, correction=correction) for correction in ("none", "bias", "weights")]
    errors = [error(outputs(one.model(), one.tensors), outputs(job.model, one.tensors)) for one in results]
    assert errors[0] > errors[1] > errors[2]


def test_a_dead_filter_keeps_its_bias_within_the_accumulator():
    build = Builder(0)
    weights = build.values(4, 3, 1, 1) * np.array([1, 1e-12, 0, 1], np.float32)[:, None, None, None]
    job = job_for(build.finish(build.add("Conv", "image", weights, np.ones(4, np.float32))))
    result = ptq(job)
    (layer,) = result.scheme.weights.values()
    assert np.abs(layer.bias / layer.scales / result.scheme.grid("image").scale).max() <= BIAS_LEVELS * 1.01
    assert error(outputs(result.model(), result.tensors), outputs(job.model, result.tensors)) < 0.02


@pytest.mark.parametrize("name", CALIBRATORS)
def test_only_minmax_keeps_an_outlier_and_none_cuts_the_bulk(name):
    values = np.random.default_rng(0).normal(size=(4, 1_000_000)).astype(np.float32)
    values[0, 0] = 60
    low, high = CALIBRATORS[name](Histogram.of(values), True)
    assert low < -2.5 < 2.5 < high
    assert (high == 60) == (name == "minmax")


@pytest.mark.parametrize("name", CALIBRATORS)
@pytest.mark.parametrize("value", [0.0, -3.0])
@pytest.mark.parametrize("symmetric", [True, False])
def test_a_constant_tensor_is_kept(name, value, symmetric):
    values = np.full((2, 5), value, np.float32)
    grid = Grid.spanning(CALIBRATORS[name](Histogram.of(values), symmetric), symmetric)
    assert grid.snap(values) == pytest.approx(values, abs=1e-5)


def test_background_logits_are_clipped_and_other_maps_are_not():
    class Logits(Cells):
        def decode(self, maps, min_score=0.01):
            return super().decode([1 / (1 + np.exp(-maps[0])), maps[1]])

    build = Builder(0)
    heads = [build.add("Conv", "image", build.values(1, 3, 1, 1), np.array([-20], np.float32)) for _ in range(2)]
    ranges = ptq(job_for(build.finish(*heads), detector=Logits)).scheme.ranges
    assert ranges[heads[0]] == (-LOGIT_LIMIT, LOGIT_LIMIT)
    assert ranges[heads[1]][0] < -20


def test_a_saved_mixed_model_is_requantized_for_stricter_rules():
    job = job_for(network(["residual", "silu", "concat"], 1), ASYMMETRIC)
    mixture = next(mixtures(ptq(job), seed=0))
    loose = Model.from_bytes(mixture.model().to_bytes())
    assert loose.precision == "mixed"
    assert any(zero.any() for zero in zero_points(loose))
    assert requantize(loose, ASYMMETRIC) is loose

    strict = requantize(loose, Int8Rules())
    assert strict.precision == "int8"
    assert not any(zero.any() for zero in zero_points(strict))
    assert strict.float_graphs == loose.float_graphs
    assert error(outputs(strict, mixture.tensors), outputs(job.model, mixture.tensors)) < 0.05
    with pytest.raises(MotError, match="mot quantize"):
        requantize(job.model, Int8Rules())


def test_mixed_precision_lowers_the_error_on_both_engines():
    job = job_for(network(["silu", "concat", "residual", "split"], 2), ASYMMETRIC)
    start = ptq(job)
    wanted, (*_, last) = outputs(job.model, start.tensors), mixtures(start, seed=0)
    for engine in ("onnxruntime", "openvino"):
        before, after = (error(outputs(one.model(), start.tensors, engine), wanted) for one in (start, last))
        assert after < before


def test_mixed_precision_corrects_no_more_than_was_asked():
    start = ptq(job_for(network(["silu", "concat"], 2), ASYMMETRIC), correction="none")
    assert not next(mixtures(start, seed=0)).scheme.weights


def test_the_same_job_gives_the_same_bytes():
    job = job_for(network(["silu", "shuffle"], 0))
    first, second = (ptq(job).model() for _ in range(2))
    assert first.to_bytes() == second.to_bytes()
    assert json.loads(json.dumps(first.ranges)) == first.ranges


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_the_engine_is_asked_what_runs_in_int8(engine):
    build = Builder(0)
    job = job_for(build.finish(build.conv(build.conv("image", 16), 16)), ASYMMETRIC)
    assert execution(job.model.graphs[MAIN], engine).layers == (0, 2)
    integer, total = execution(ptq(job).model().graphs[MAIN], engine).layers
    assert total == 2
    assert integer == 2 or engine == "openvino"  # which computes in float on a processor without VNNI


def test_a_model_that_overflows_or_has_no_data_is_refused():
    build = Builder(0)
    job = job_for(build.finish(build.add("Conv", "image", np.full((2, 3, 1, 1), np.nan, np.float32))))
    with pytest.raises(MotError, match="NaN or infinity"):
        ptq(job)
    with pytest.raises(MotError, match="give --data"):
        ptq(replace(job, data=[]))
