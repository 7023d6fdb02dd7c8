import numpy as np
import pytest
from kv260_bundles import kernels_of
from kv260_graphs import CASES, SMALL, Net, random_net, run_onnx
from mot_plugins.targets.kv260 import abi, engine, memory, reference, writer
from mot_plugins.targets.kv260.assembler import assemble
from mot_plugins.targets.kv260.emulator import Emulator
from mot_plugins.targets.kv260.engine_host import MEMORY, EngineHost
from mot_plugins.targets.kv260.folding import fold
from mot_plugins.targets.kv260.reader import read

from mot_cli.core.errors import MotError


def simulate(folder, graph, tensor):
    """The emulator's outputs, which equal the reference's."""
    facts = writer.write(engine.design(graph, []), folder).facts
    (kernel,), network = kernels_of(facts), read(graph)
    maps = reference.run(network, network.input.grid.encode(tensor[0]))
    host = EngineHost(Emulator(folder).open(kernel), facts)
    leftovers = np.random.default_rng(0).integers(-128, 128, kernel.buffers[-1].size, np.int8)
    host.unit.write(MEMORY, 0, leftovers)
    outputs = host(tensor)
    for found, output in zip(outputs, network.outputs, strict=True):
        np.testing.assert_array_equal(found.ravel(), output.grid.decode(maps[output.map]).ravel())
    return outputs


@pytest.mark.parametrize("name", CASES)
def test_operator_equals_the_reference_and_follows_onnx(name, tmp_path):
    shape, make, allowed = CASES[name]
    net = Net(1, *shape)
    graph = net.graph(output := make(net))
    (found,), (wanted,) = simulate(tmp_path, graph, net.tensor), run_onnx(graph, net.tensor)
    assert found.shape == wanted.shape
    steps = np.rint(np.abs(found - wanted) / net.scales[output])
    assert steps.max() <= allowed
    assert steps.mean() < 0.02
    assert len(np.unique(found)) > 1


@pytest.mark.parametrize("seed", range(25))
def test_random_graph_equals_the_reference_and_follows_onnx(seed, tmp_path):
    net, outputs = random_net(seed)
    graph = net.graph(*outputs)
    found, wanted = simulate(tmp_path, graph, net.tensor), run_onnx(graph, net.tensor)
    for name, ours, theirs in zip(outputs, found, wanted, strict=True):
        assert np.abs(ours - theirs).mean() < net.scales[name]  # later layers amplify a one-step difference


@pytest.mark.parametrize("seed", range(20))
def test_a_strided_first_convolution_is_folded_without_changing_a_bit(seed, tmp_path):
    rng = np.random.default_rng(seed)
    channels, strides = [(3, [2, 2]), (1, [4, 3]), (4, [1, 2]), (2, [3, 2])][seed % 4]
    net = Net(seed, channels, *rng.integers(7, 14, 2).tolist())
    kernel, pads = rng.integers(1, 8, 2).tolist(), rng.integers(0, 4, 4).tolist()
    graph = net.graph(net.conv(net.x, 18, kernel, strides=strides, pads=pads))
    assert fold(read(graph))[1] == tuple(strides)
    simulate(tmp_path, graph, net.tensor)


def test_the_cases_cover_every_operation_and_every_flag():
    rows = []
    for shape, make, _ in CASES.values():
        net = Net(1, *shape)
        rows += assemble(read(net.graph(make(net))), checks=False).rows
    assert {row["operation"] for row in rows} == set(abi.Operation)
    for name in abi.ROW:
        assert len({row[name] for row in rows}) > 1, name


def test_small_maps_stay_on_the_chip():
    net = Net(3, 16, 20, 20)
    network = read(net.graph(net.conv(net.excite(net.conv(net.x, 64, (3, 3))), 16)))
    rows = assemble(network, checks=False).rows
    assert sum(row["words"] for row in rows if row["operation"] == abi.Operation.LOAD_MAP) == 20 * 20
    assert sum(row["words"] for row in rows if row["store"]) == 18 * 18


def test_a_field_survives_packing_or_is_refused():
    rng = np.random.default_rng(0)
    for layout, words in ((abi.ROW, abi.ROW_WORDS), (abi.SCALE, 1), (abi.ENTRY, 1)):
        ends = {name: (0, 2**n - 1) if n > 0 else (-(2 ** (-n - 1)), 2 ** (-n - 1) - 1) for name, n in layout.items()}
        fields = {name: [low, high, int(rng.integers(low, high))] for name, (low, high) in ends.items()}
        records = abi.unpack(layout, abi.pack(layout, fields, words), words)
        assert {name: records[name].tolist() for name in layout} == fields
    with pytest.raises(OverflowError, match="gain"):
        abi.pack(abi.ENTRY, {"offset": 0, "gain": 2**23, "last": 0})


def test_activations_cost_no_layer_and_a_shuffle_unit_one_gather_for_each_half():
    net = Net(2, *SMALL)
    joined = net.op("Concat", net.x, net.silu(net.conv(net.x, 20)), axis=1)
    network = read(net.graph(*net.split(net.shuffle(joined), 20, 20)))
    assert [type(layer.operator).__name__ for layer in network.layers] == ["Convolve", "Gather", "Gather"]


def test_memory_does_not_grow_with_depth():
    net = Net(3, 16, 6, 6)
    x = net.x
    for _ in range(12):
        x = net.conv(x, 16)
    network = read(net.graph(x))
    assert assemble(network).memory_words == 2 * memory.words(network.input.map)


def test_a_dead_channel_keeps_its_bias(tmp_path):
    net = Net(4, *SMALL)
    weights = net.raw("DequantizeLinear", np.ones((2, 20, 1, 1), np.int8), [1e-30, 0.01], axis=0)
    output = net.op("Conv", net.x, weights, [0.4, 0.0])
    (found,) = simulate(tmp_path, net.graph(output), net.tensor)
    assert np.abs(found[0, 0] - 0.4).max() <= net.scales[output] / 2


REFUSALS = {
    "Softmax.*no such operator": (SMALL, lambda n: n.op("Softmax", n.x, axis=1)),
    "Conv.*not int8": (SMALL, lambda n: n.op("Conv", n.x, np.ones((2, 20, 1, 1)))),
    "Conv.*scale for each output": (SMALL, lambda n: n.op("Conv", n.x, n.weights(2, 20, 1, 1, axis=1))),
    "Conv.*1089 taps": ((1, 33, 33), lambda n: n.conv(n.x, 2, (33, 33))),
    "Conv.*512 KiB on chip": ((48, 3, 4000), lambda n: n.conv(n.x, 2, (3, 3))),
    "Conv.*wider than": ((1, 1, 4097), lambda n: n.conv(n.x, 2)),
    "AveragePool.*over the limit": ((1, 200, 200), lambda n: n.op("AveragePool", n.x, kernel_shape=[31, 31])),
    "Resize.*over the limit": (SMALL, lambda n: n.raw("Resize", n.x, "", "", [1, 20, 90_000, 90_000])),
    "Resize.*no such operator": (SMALL, lambda n: n.resize(n.x, 4, 4, mode="cubic")),
    "Sigmoid.*input is not quantized": (SMALL, lambda n: n.op("Sigmoid", n.raw_conv(n.x, 2))),
    "Sigmoid.* is not quantized": (SMALL, lambda n: n.raw("Sigmoid", n.x)),
    "Add.*one for each channel": (SMALL, lambda n: n.op("Add", n.x, np.ones((9, 7)))),
    "Transpose.*mixes the rows": (SMALL, lambda n: n.op("Transpose", n.x, perm=[0, 1, 3, 2])),
    "Reshape.*not a feature map": (SMALL, lambda n: n.op("Reshape", n.x, [1, 20, 63])),
    "Sqrt.*undefined": (SMALL, lambda n: n.raw("QuantizeLinear", n.raw("Sqrt", n.x), 0.1, np.int8(0))),
    "QuantizeLinear.*signed int8": (SMALL, lambda n: n.raw("QuantizeLinear", n.x, 0.1, np.uint8(0))),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_compiled_is_refused_by_its_node(message, tmp_path):
    shape, make = REFUSALS[message]
    net = Net(5, *shape)
    graph = net.graph(make(net))
    with pytest.raises(MotError, match=message) as caught:
        writer.write(engine.design(graph, [net.tensor]), tmp_path / "bundle")
    assert f"'{message.split('.')[0]}_here" in str(caught.value)
    assert not (tmp_path / "bundle").exists()
