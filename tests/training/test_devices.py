"""Training on another device than the CPU. A simulated one stands in for a GPU, and any real one is tried too."""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mot_cli.api import MAIN
from mot_cli.api.quantization import ptq, qat
from mot_cli.api.training import Lessons, Network, recover
from mot_cli.compression.quantization import qat as qat_module
from mot_cli.contracts import registry
from mot_cli.core.samples import Sample
from mot_cli.training import loop, recovery
from mot_cli.training.plan import Plan
from mot_cli.training.single_graph import train_graph

sys.path.append(str(Path(__file__).parents[1] / "quantization"))
from small_jobs import BLOCKS, error, job_for, network, outputs

ELSEWHERE = torch.device("meta")  # any name but the CPU's will do, and this one needs no driver
aten = torch.ops.aten


class Remote(torch.Tensor):
    """Says that it is on the other device, and keeps its values on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=ELSEWHERE, **layout)
        tensor.held = values
        return tensor

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return SimulatedDevice().__torch_dispatch__(operator, types, args, kwargs)


class SimulatedDevice(TorchDispatchMode):
    """As CUDA does, it refuses an operator whose tensors are on two devices, unless those on the CPU are scalars."""

    convolutions = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves([args, kwargs]) if isinstance(each, torch.Tensor)]
        remote = any(isinstance(each, Remote) for each in tensors)
        if remote and operator != aten.copy_.default:
            assert all(isinstance(each, Remote) or not each.ndim for each in tensors), f"{operator} mixes devices"
        self.convolutions += remote and operator == aten.convolution.default
        if kwargs.get("device"):
            remote, kwargs["device"] = kwargs["device"] == ELSEWHERE, loop.CPU
        held, kwargs = tree_map_only(Remote, lambda each: each.held, (args, kwargs))
        results = operator(*held, **kwargs)
        if operator._schema.is_mutable:
            return None if results is None else args[0]
        return tree_map_only(torch.Tensor, Remote, results) if remote else results


NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=NO_GPU)])
def on_both(request, monkeypatch):
    """Runs a function with the CPU as the best device, and then with the other one. Gives both results."""
    monkeypatch.setattr(loop, "_half_precision", lambda _: nullcontext())
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def run(function, device):
        for module in (recovery, qat_module):
            monkeypatch.setattr(module, "best_device", lambda: device)
        with SimulatedDevice() if device == ELSEWHERE else nullcontext() as simulated:
            result = function(device)
        assert not simulated or simulated.convolutions
        return result

    other = ELSEWHERE if request.param == "simulated" else torch.device("cuda")
    return lambda function: (run(function, loop.CPU), run(function, other))


def test_recovery_gives_the_same_losses_and_brings_the_network_back(on_both):
    job = job_for(network(BLOCKS, 0))

    def recovered(_):
        student = Network(network(BLOCKS, 0))
        with torch.no_grad():
            next(iter(student.weights.values()))[:2] *= -1
        losses = recover(student, Lessons(job, job.model), 3, 0.01)
        assert all(each.is_cpu for each in (*student.parameters(), *student.constants.values()))
        return losses

    np.testing.assert_allclose(*on_both(recovered), rtol=0.02)


def test_quantization_aware_training_gives_the_same_model(on_both):
    job = job_for(network(["silu", "residual", "shuffle"], 0))
    start = ptq(job, images=4)
    here, there = on_both(lambda _: qat(job, start, 2))
    assert here.scheme.ranges != start.scheme.ranges
    assert error(outputs(there.model(), start.tensors), outputs(here.model(), start.tensors)) < 0.05


def test_mot_train_gives_the_same_model(on_both, tmp_path):
    family = registry.load("detector", "starter")
    model = family.resize(family.create(["person"]), 64, 64)
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    sample = Sample(image, np.array([[10.0, 10, 40, 50, 1, 0]]), np.zeros((0, 6)))
    plan, tensors = Plan(steps=1, batch=2, rate=1e-4), np.ones((1, 1, 3, 64, 64), np.float32)

    def trained(device):
        return train_graph(model, lambda _: sample, lambda _: {}, plan, 0, tmp_path / "checkpoint", device)[0]

    here, there = on_both(trained)
    assert there.graphs[MAIN] != model.graphs[MAIN]
    assert error(outputs(there, tensors), outputs(here, tensors)) < 0.02


def test_a_network_with_a_plugins_wrappers_stays_where_it_is(monkeypatch):
    monkeypatch.setattr(recovery, "best_device", lambda: ELSEWHERE)
    job, gains = job_for(network([], 0)), torch.full((3, 1, 1), 2.0)
    student = Network(job.model.graphs[MAIN])
    student.wrap(student.input, lambda images: images * gains)
    assert recover(student, Lessons(job, job.model), 1, 0.01)[0] > 0
