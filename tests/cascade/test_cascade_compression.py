"""Pruning and quantizing a cascade that is not MTCNN, through the plugin contract alone."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mot_plugins.compressors.prune import Prune
from mot_plugins.compressors.quantize import Quantize

from mot_cli.api import Int8Rules, Job, Model, MotError, Preprocess, Verdict
from mot_cli.api.arrays import Footage, Sample
from mot_cli.api.detection import Cascade, run_on_pixels
from mot_cli.api.engines import fastest_engines, open_engine
from mot_cli.api.graph import macs
from mot_cli.api.pruning import Channels
from mot_cli.api.quantization import requantize
from mot_cli.compression.calls import record_calls

sys.path.append(str(Path(__file__).parents[1] / "pruning"))
from random_graphs import SIDE, Builder
from test_channel_removal import zeroed

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 3 * SIDE, 3 * SIDE, 3), np.uint8)


class Ninths(Cascade):
    """Looks at the whole image, then closely at its ninths, unless it is black."""

    def find(self, engines, image, min_score=0.01):
        run_on_pixels(engines["coarse"], image[None, ::3, ::3].copy(), self.model.preprocess)
        if image.any():
            ninths = image.reshape(3, SIDE, 3, SIDE, 3).swapaxes(1, 2).reshape(9, SIDE, SIDE, 3)
            run_on_pixels(engines["fine"], ninths, self.model.preprocess)
        return np.zeros((0, 6))


def graphs(flatten="Flatten"):
    coarse, fine = Builder(0), Builder(1)
    x = fine.add("Transpose", fine.add("Relu", fine.conv(fine.prelu(fine.conv("image", 12)), 8)), perm=[0, 3, 2, 1])
    x = fine.add("Flatten", x) if flatten == "Flatten" else fine.add("Reshape", x, np.array([-1, 8 * SIDE * SIDE]))
    fine.graph.batched = True
    return {
        "coarse": coarse.finish(coarse.conv(coarse.add("Relu", coarse.conv("image", 12)))),
        "fine": fine.finish(fine.linear(fine.add("Relu", fine.linear(x)))),
    }


@pytest.fixture(scope="module")
def job():
    model = Model("ninths", graphs(), Preprocess(SIDE, SIDE, mean=(127.5,) * 3, std=(64.0,) * 3), ("thing",))
    samples = [Sample(image) for image in IMAGES]
    calls = record_calls(Ninths(model, None), samples, 0)
    data = [Footage("noise", samples, [], False)]
    made = Job(model, model, Ninths, data, False, 0, None, None, calls=calls)
    return replace(made, judge=lambda model: Verdict(max(errors(made, model).values()), 0.1, {}))


def errors(job, model):
    """By graph, relative to the original's outputs."""
    found = {}
    for name, calls in job.calls.items():
        engines = (open_engine(each.graphs[name]) for each in (model, job.model))
        ours, theirs = (engine(calls.inputs[: None if engine.batched else 1])[0] for engine in engines)
        found[name] = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return found


def test_each_graph_gets_its_real_inputs(job):
    assert {name: (calls.per_frame, len(calls.inputs)) for name, calls in job.calls.items()} == {
        "coarse": (1, 24),
        "fine": (9, 216),
    }
    with pytest.raises(MotError, match="reaches the model's fine"):
        record_calls(Ninths(job.model, None), [Sample(0 * IMAGES[0])], 0)


@pytest.mark.parametrize("flatten", ["Flatten", "Reshape"])
def test_removing_zeroed_channels_changes_no_output_of_a_batch(job, flatten):
    source, batch = graphs(flatten)["fine"], job.calls["fine"].inputs[:5]
    channels = Channels(source)
    kept = [np.arange(1, len(group), 2) for group in channels.groups]
    pruned = channels.keep(kept).to_bytes()
    assert macs(pruned) < 0.4 * macs(source)
    wanted = open_engine(zeroed(source, channels, channels.staying(kept)))(batch)[0]
    np.testing.assert_allclose(open_engine(pruned)(batch)[0], wanted, atol=1e-5)


@pytest.mark.parametrize("method", ["ptq", "qat"])
def test_every_graph_is_quantized_and_still_takes_a_batch(job, method):
    model = Quantize(Quantize.Options(method=method, steps=3)).run(job).model
    assert model.precision == "int8" and all(b"QuantizeLinear" in graph for graph in model.graphs.values())
    assert all(0 < error < 0.06 for error in errors(job, model).values())
    assert max(errors(job, model.as_float()).values()) < 1e-4
    assert Ninths(model, None).find(fastest_engines(model, "openvino")(), IMAGES[0]).shape == (0, 6)


def test_every_graph_is_requantized_for_stricter_rules(job):
    loose = Quantize(Quantize.Options(method="ptq")).run(replace(job, int8=Int8Rules(symmetric=False))).model
    strict = requantize(loose, Int8Rules())
    assert [stored["symmetric"] for stored in strict.ranges.values()] == [True, True]
    assert max(errors(job, strict).values()) < 0.08


def test_every_graph_is_pruned_and_repaired(job):
    bare, repaired = (
        Prune(Prune.Options(ratio=0.3, strategy="uniform", recovery=recovery, effort=0.03)).run(job).model
        for recovery in ("none", "auto")
    )
    for name, graph in repaired.graphs.items():
        assert macs(graph) < 0.8 * macs(job.model.graphs[name])
        assert errors(job, repaired)[name] < 0.9 * errors(job, bare)[name]


def test_a_file_of_ratios_names_layers_with_their_graph(job):
    Path("ratios.toml").write_text('"fine/*" = 0.5')
    pruned = Prune(Prune.Options(ratios=Path("ratios.toml"), criterion="l1", recovery="none")).run(job).model
    assert pruned.graphs["coarse"] == job.model.graphs["coarse"]
    assert macs(pruned.graphs["fine"]) < 0.4 * macs(job.model.graphs["fine"])
