import sys
from pathlib import Path

import pytest
import torch

from mot_cli.core import terminal
from mot_cli.core.terminal import countdown, progress
from mot_cli.training import halves
from mot_cli.training.halves import Halves, few_threads
from mot_cli.training.network import Network

sys.path.append(str(Path(__file__).parents[1] / "pruning"))
from random_graphs import SIDE, network


@pytest.mark.parametrize("size", [8, 9])
def test_two_halves_give_the_gradient_of_the_whole_batch(size):
    graph = network(["silu", "residual"], 0)
    images = torch.randn(size, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))

    def loss(maps):
        return maps[0].std()  # it ties the images together

    whole, halved = Network(graph), Network(graph)
    loss(whole(images)).backward()
    worker = Halves(halved, lambda net, inputs: net(inputs))
    worker.backward(images, loss)
    worker.close()
    for name, weight in whole.weights.items():
        torch.testing.assert_close(halved.weights[name].grad, weight.grad, rtol=1e-3, atol=1e-5)


def test_on_two_cores_torch_gets_one_thread_and_has_its_own_back_afterwards(monkeypatch):
    monkeypatch.setattr(halves, "cores", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with few_threads() as outer, few_threads() as inner:
            assert (outer, inner, torch.get_num_threads()) == (2, 2, 1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_countdown_gives_the_time_left_of_the_whole_run(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now[0])
    with countdown("prune", 10) as run:
        with run.part("trying", 4), progress("training", 2) as advance:
            now[0] = 40
            advance()
        run.left = 1
        with run.part("judging", 0.5):
            now[0] = 90
    assert capsys.readouterr().err == "prune: training, about 3 min left\nprune: judging, about 10 s left\n"
