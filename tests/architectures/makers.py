"""Checkpoints with random weights, laid out as the makers save them."""

import pickle
from collections import OrderedDict
from importlib import import_module

import numpy as np
import torch
from mot_plugins.detectors.architectures.blocks import Net

from mot_cli.core.model import Preprocess
from mot_cli.engines.selection import open_engine

IMAGE = np.random.default_rng(0).random((1, 3, 64, 96), np.float32)


def weights_and_maps(name, classes=2):
    """An architecture's parameters, and what its layers make of IMAGE before any rewrite."""
    design = import_module(f"mot_plugins.detectors.architectures.{name.partition('-')[0]}").DESIGNS[name]
    net = Net(Preprocess(96, 64), seed=1)
    net.graph.cut(design.build(net, classes, False))
    for key in net.parameters:
        if (value := net.graph.constants[key]).ndim == 1:
            net.graph.constants[key] = net.random.uniform(0.3, 0.7, value.shape).astype(np.float32)
    return {key: net.graph.constants[key] for key in net.parameters}, open_engine(net.graph.to_bytes())(IMAGE)


def save_torch(weights, path, prefix="", **settings):
    state = OrderedDict((prefix + key, torch.tensor(value)) for key, value in weights.items())
    state[prefix + "head.stems.0.bn.num_batches_tracked"] = torch.tensor(7)
    state._metadata = {"": {"version": 1}}
    torch.save({"start_epoch": 3, "model": state, "optimizer": {}, "best_ap": np.float64(0.3)}, path, **settings)
    return path


def save_paddle(weights, path, protocol=4):
    named = {key.replace("running_mean", "_mean").replace("running_var", "_variance"): v for key, v in weights.items()}
    path.write_bytes(pickle.dumps(named | {"StructuredToParameterName@@": {key: key for key in named}}, protocol))
    return path
