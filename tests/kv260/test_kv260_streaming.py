import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from kv260_bundles import kernels_of
from kv260_graphs import Net, run_onnx
from kv260_stages import BATCH, check, images_for, random_stage, stage_of, traced, write
from kv260_testbench import AARCH64, SANITIZED, testbench
from mot_plugins.targets.kv260 import calls, estimate, streaming, streaming_host
from mot_plugins.targets.kv260.simulation import Simulation
from mot_plugins.targets.kv260.streaming import counters
from mot_plugins.targets.kv260.streaming.lowering import read_stage
from mot_plugins.targets.kv260.streaming.planner import plan
from mot_plugins.targets.kv260.streaming.source import sources

from mot_cli.api import MotError
from mot_cli.api.arrays import to_tensor

CYCLES = (200, 1500, 100_000, 600)  # from the widest forms to the narrowest


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    pipelines = [plan([random_stage(seed)[0]], cycles)[0] for seed, cycles in enumerate(CYCLES)]
    folder = tmp_path_factory.mktemp("streaming")
    facts = write(pipelines, folder)
    return pipelines, traced(pipelines, folder), facts


def test_random_kernels_are_bit_exact_and_keep_their_schedule(kernels):
    pipelines, simulation, _ = kernels
    for pipeline in pipelines:
        check(simulation, pipeline)
    assert {process.template for each in pipelines for process in each.processes} == {
        *("fetch", "unpack", "duplicate", "regroup", "collect", "windows", "depthwise", "max_pool"),
        *("products", "global_pool", "combine", "activate"),
    }


@pytest.mark.parametrize("toolchain", [SANITIZED, AARCH64], ids=lambda toolchain: toolchain.name)
def test_random_kernels_pass_their_testbenches(toolchain, kernels):
    testbench(kernels[1].folder, toolchain)


@pytest.mark.parametrize("seed", range(16))
def test_the_lowered_network_follows_onnx(seed):
    stage, graph = random_stage(seed)
    images = images_for(stage, 1)
    records, wanted = stage.records(images), run_onnx(graph, to_tensor(images, stage.steps))
    for field, output, theirs in zip(("logits", "offsets"), stage.network.outputs, wanted, strict=True):
        ours = output.grid.decode(records[field]).T.ravel()
        assert np.abs(ours - theirs.ravel()).mean() < output.grid.scale / 2


def test_an_se_bypass_holds_its_map_and_deadlocks_if_it_cannot(tmp_path):
    net = Net(0, 3, 8, 8)
    (pipeline,) = plan([stage_of(net, net.excite(net.conv(net.x, 8, (3, 3))))[0]])
    (scaling,) = (process for process in pipeline.processes if process.template == "combine")
    bypass = scaling.inputs[0]
    assert bypass.words >= scaling.iterations
    bypass.words = scaling.iterations // 2
    write([pipeline], tmp_path)
    simulation = traced([pipeline], tmp_path)
    calls.replay(simulation.open(pipeline.kernel), pipeline.kernel, tmp_path)
    assert counters.last_launch(simulation, pipeline)[0] is None


def test_the_host_takes_any_number_of_images_and_picks_cells_on_chip(kernels):
    pipelines, simulation, facts = kernels
    stage = pipelines[1].stage
    host = streaming_host.engines({stage.name: simulation.open(pipelines[1].kernel)}, facts)[stage.name]
    images = images_for(stage, 2 * BATCH + 1)
    logits, offsets = host.on_pixels(images)
    assert logits.shape == (len(images), *stage.network.output_shapes[0][1:])
    wanted = stage.network.outputs[1].grid.decode(stage.records(images)["offsets"])
    np.testing.assert_array_equal(np.moveaxis(offsets, 1, -1).reshape(-1, 4), wanted)
    np.testing.assert_array_equal(host(to_tensor(images, stage.steps))[0], logits)

    leads = (logits[0, 1] - logits[0, 0]).ravel()
    for margin in (-np.inf, *np.quantile(leads, [0.2, 0.8]).tolist(), float(leads.max()), np.inf):
        cells, _, found = host.above(images[:1], margin)
        assert set(np.flatnonzero(leads >= margin)) <= set(cells)
        assert (leads[cells] > margin - 1.01 * host.logits.scale).all()
        np.testing.assert_array_equal(found, offsets[0].reshape(4, -1).T[cells])
    with pytest.raises(MotError, match="compiled for images of"):
        host.on_pixels(images[:, 1:])


def test_a_shorter_time_buys_parallelism():
    stage = random_stage(2)[0]
    slow, fast = (plan([stage], cycles)[0] for cycles in (100_000, 300))
    assert fast.interval < slow.interval
    assert estimate.total(r.resources for r in fast.rows()).dsp > estimate.total(r.resources for r in slow.rows()).dsp


def test_names_stay_out_of_the_source_and_stay_text_in_the_estimate():
    stage, graph = random_stage(0)
    model = onnx.load_from_string(graph)
    for node in model.graph.node:
        node.name += '"*/\n#error | <b>{{ 1 + 1 }}'
    renamed = plan([replace(stage, network=read_stage(stage.name, model.SerializeToString()))])
    assert sources(renamed[0]) == sources(plan([stage])[0])
    page = streaming.assemble(renamed, {stage.name: []}).page[1]
    assert r"\| \<b>{{ 1 + 1 }}" in page
    assert "nothing was synthesized" in page


def test_a_design_that_cannot_fit_is_refused_by_its_largest_layer():
    net = Net(0, 3, 4, 4)
    x = net.conv(net.conv(net.conv(net.x, 1024), 1000), 1024)
    with pytest.raises(MotError, match=r"Conv node 'Conv_here\d+' of net: by the estimate \(nothing was synthesized\)"):
        plan([stage_of(net, x)[0]])


REFUSALS = {
    "Conv.*dilated": lambda n, x: n.conv(x, 4, (2, 2), dilations=[2, 2]),
    "Concat.*neither join": lambda n, x: n.op("Concat", x, n.conv(x, 4), axis=1),
    "AveragePool.*same number": lambda n, x: n.op("AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    "Mul.*one channel": lambda n, x: n.op("Mul", x, n.conv(x, 1)),
    "MaxPool.*only a convolution": lambda n, x: n.op("MaxPool", n.x, kernel_shape=[2, 2]),
    "Conv.*too large for a stream": lambda n, x: n.conv(x, 4, (23, 23), pads=[11] * 4),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_stream_is_refused_by_its_node(message):
    net = Net(0, 3, 8, 8)
    with pytest.raises(MotError, match=message):
        plan([stage_of(net, REFUSALS[message](net, net.conv(net.x, 4)))[0]])


def test_a_graph_without_a_cascades_heads_is_refused():
    net = Net(0, 3, 8, 8)
    with pytest.raises(MotError, match="2 logits and 4 box offsets"):
        read_stage("rnet", net.graph(net.conv(net.x, 6)))


def test_the_c_simulation_is_built_once_from_the_source_as_it_is_now(tmp_path, monkeypatch):
    def built():
        return Simulation(tmp_path, kernels, ["-O0"]).library._name

    kernels = kernels_of(write(plan([random_stage(0)[0]], 1500), tmp_path))
    assert built() == built() and len(list((tmp_path / "build").iterdir())) == 1
    shutil.rmtree(tmp_path / "build")
    (tmp_path / "build").touch()
    with (tmp_path / "hls/int8.h").open("a") as header:
        header.write("// changed\n")
    assert not built().startswith(str(tmp_path))
    (tmp_path / "hls/int8.h").write_text("not C++")
    with pytest.raises(MotError, match=r"g\+\+ cannot build .*int8.h:1"):
        built()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MotError, match=r"needs g\+\+"):
        built()
