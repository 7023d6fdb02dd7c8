import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import BLOCKS, SIDE, Builder, network

from mot_cli.api.graph import attribute, macs, with_shapes
from mot_cli.api.pruning import Channels
from mot_cli.engines.selection import open_engine

IMAGE = np.random.default_rng(0).normal(size=(1, 3, SIDE, SIDE)).astype(np.float32)


def zeroed(source, channels, stays):
    """The whole graph, with zeros in the filters, biases and shifts of the channels that go. No reader is touched."""
    graph = with_shapes(source)
    for node in graph.nodes:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "BatchNormalization"):
            continue
        mask = stays[channels.units(node.output[0])].astype(np.float32)
        weight, bias = (graph.constants[name] for name in node.input[1:3])
        if node.op_type == "ConvTranspose":
            by_group = mask.reshape(attribute(node, "group"), -1)
            weight = weight * by_group.repeat(len(weight) // len(by_group), 0)[:, :, None, None]
        else:
            weight = (weight.T * mask).T
        graph.constants[node.input[1]], graph.constants[node.input[2]] = weight, bias * mask
    return graph.to_bytes()


def check_removal(source, seed):
    random, channels = np.random.default_rng(seed), Channels(source)
    kept = [np.sort(random.permutation(len(g))[: random.integers(1, max(2, len(g)))]) for g in channels.groups]
    pruned = channels.keep(kept)
    onnx.checker.check_model(pruned.to_model(), full_check=True)
    wanted = open_engine(zeroed(source, channels, channels.staying(kept)))(IMAGE)
    for ours, theirs in zip(open_engine(pruned.to_bytes())(IMAGE), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    assert macs(pruned.to_bytes()) < macs(source)
    return channels


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(0, 2**16))
def test_removing_zeroed_channels_changes_no_output(blocks, seed):
    assert not check_removal(network(blocks, seed), seed).trace.unknown


@pytest.mark.parametrize("block", BLOCKS)
def test_no_structure_pins_its_channels(block):
    channels = check_removal(network([block], 1), 1)
    pinned = {name for name in channels.trace.layouts if (channels.group_of[channels.units(name)] < 0).any()}
    assert pinned == set(channels.graph.outputs)


def test_an_unknown_operator_pins_its_channels_and_is_reported():
    build = Builder(0)
    before = build.conv("image")
    after = build.conv(build.add("LRN", before, size=3))
    channels = check_removal(build.finish(build.conv(after)), 0)
    assert [group.layers for group in channels.groups] == [(after,)]
    assert channels.trace.unknown == {"LRN": 1}


def test_layers_that_share_weights_can_lose_different_channels():
    build = Builder(0)
    weight, bias = build.graph.add_constant("w", build.values(4, 3, 1, 1)), build.values(4)
    heads = [build.conv(build.add("Conv", "image", weight, bias)) for _ in range(2)]
    pruned = Channels(build.finish(*heads)).keep([np.array([0]), np.array([1, 3])])
    first, second = (pruned.constants[node.input[1]] for node in pruned.nodes if node.input[0] == "image")
    np.testing.assert_array_equal(np.concatenate([first, second]), build.graph.constants["w"][[0, 1, 3]])
