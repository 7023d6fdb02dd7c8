"""`--target kv260` on a compressor."""

import math
from dataclasses import replace

import numpy as np
import pytest
from kv260_bundles import detector, packaged, target
from mot_plugins.targets.kv260 import engine

from mot_cli.api import MAIN, Job, MotError
from mot_cli.api.graph import Graph
from mot_cli.api.pruning import Channels, Cost, ready_to_refit
from mot_cli.compression.accelerated import accelerated, gain_there
from mot_cli.contracts import registry

SIZE = 192, 160


@pytest.fixture(scope="module")
def job():
    family = registry.load("detector", "starter")
    model = family.resize(packaged(), *SIZE)
    return Job(model, model, family, [], False, 0, None, lambda model: -1)


def test_a_float_model_is_timed_as_its_int8_form_would_be(job, shared):
    graph, _ = detector("starter", shared, SIZE)
    assert accelerated(job, "kv260", False).latency(job.model) == pytest.approx(engine.milliseconds(graph), rel=0.03)
    assert accelerated(job, "cpu", False) is accelerated(job, None, False) is job


def test_the_cost_that_orders_widths_follows_the_engines_cycles(job):
    aimed, channels = accelerated(job, "kv260", False), Channels(ready_to_refit(job.model.graphs[MAIN]))
    sizes, cost = [len(group) for group in channels.groups], Cost(channels, target().accelerator(job.model))
    halves = [-(-size // 2) for size in sizes]
    narrow = job.model.with_graph(channels.keep([np.arange(width) for width in halves]).to_bytes())
    share = aimed.latency(narrow) / aimed.latency(job.model)
    assert share < 0.8 and cost(halves) / cost(sizes) == pytest.approx(share, rel=0.2)
    assert f"takes {aimed.latency(narrow):.2f} ms, and took" in gain_there(aimed, narrow, "kv260")[0]


def test_a_model_that_the_engine_refuses_may_still_teach_a_student(job):
    graph = Graph(job.model.graphs[MAIN])
    graph.outputs[0] = graph.append("Softmax", graph.outputs[:1], "odd", axis=1)
    odd = replace(job, model=job.model.with_graph(graph.to_bytes()))
    assert accelerated(odd, "kv260", True).latency(odd.model) == math.inf
    with pytest.raises(MotError, match="cannot run Softmax"):
        accelerated(odd, "kv260", False).latency(odd.model)
