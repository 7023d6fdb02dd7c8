"""The student: the starter, cut down to a rung of the ladder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mot_cli.api import MAIN, Job, Model, MotError
from mot_cli.api.detection import load_detector
from mot_cli.api.graph import Graph
from mot_cli.api.pruning import Channels, Cost, Survey, ready_to_refit, refit, trim_kernels, use_relu
from mot_cli.api.training import Teaching, adapted

from ..prune.strategies import sensitivity
from .ladder import Rung

FAMILY = "starter"
SURVEYED_IMAGES = 24
RIDGE = 0.01
RATIOS = np.linspace(0, 1, 101)
SMALL_KERNELS_BELOW = 0.5  # of the starter's cost


def starter(classes: Sequence[str]) -> Model:
    packaged = load_detector(FAMILY).packaged()
    assert packaged is not None
    model = Model.from_bytes(packaged.read_bytes())
    if len(classes) > len(model.classes):
        raise MotError(
            f"a student has room for {len(model.classes)} classes, not {len(classes)}; choose with --classes"
        )
    known = [name.casefold() if name.casefold() in model.classes else name for name in classes]
    return replace(adapted(model, known), classes=tuple(classes), lineage=())


class Cuts:
    """Narrower forms of a model that now costs `share` of the starter. It is surveyed at `rung`."""

    def __init__(self, model: Model, share: float, rung: Rung, teaching: Teaching, job: Job) -> None:
        self.family, self.share = load_detector(FAMILY), share
        self.model = self._sized(model, rung)
        self.channels = Channels(ready_to_refit(self.model.graphs[MAIN]))
        pictures = teaching.inputs(self.model, rung.crop, SURVEYED_IMAGES)
        self.survey = Survey(self.channels, self.family(self.model, self.family.Options()), pictures, job.seed)
        self.rankings = self.survey.rankings()
        self.plans = list(map(sensitivity(self.channels, self.rankings, job.accelerator), RATIOS))
        self.costs = Cost(self.channels, job.accelerator)(np.array(self.plans))

    def unrepaired(self, rung: Rung) -> Model:
        """As fast as it will be, to be timed."""
        return self._sized(self.model.with_graph(self._cut(rung)[0]), rung)

    def repaired(self, rung: Rung) -> Model:
        graph, kept = self._cut(rung)
        refitted = refit(graph, self.survey, kept, RIDGE).export().SerializeToString()
        return self._sized(self.model.with_graph(refitted), rung)

    def _cut(self, rung: Rung) -> tuple[bytes, list[np.ndarray]]:
        allowed = max(self.costs[0] * rung.share / self.share, self.costs.min())
        widths = self.plans[np.argmax(self.costs <= allowed)]
        kept = [ranking.best(width) for ranking, width in zip(self.rankings, widths, strict=True)]
        graph = self.channels.keep(kept)
        _drop_gates(graph)
        use_relu(graph)
        if rung.share < SMALL_KERNELS_BELOW:
            trim_kernels(graph)
        return graph.to_bytes(), kept

    def _sized(self, model: Model, rung: Rung) -> Model:
        sized = self.family.resize(model, *rung.size)
        assert sized is not None, "the starter takes any size"
        return replace(sized, preprocess=replace(sized.preprocess, fit="stretch")) if rung.stretched else sized


def _drop_gates(graph: Graph) -> None:
    """Squeeze and excitation pools the whole picture, so a training crop would differ from a frame. It is slow, too."""
    gated = {
        node.output[0]: node.input[0]
        for node in graph.nodes
        if node.op_type == "Mul" and tuple(graph.shapes[node.input[1]][2:]) == (1, 1)
    }
    for node in graph.nodes:
        node.input[:] = [gated.get(name, name) for name in node.input]
    graph.drop_dead()


def with_odds(model: Model, shifts: Sequence[float]) -> Model:
    """The model with each class's scores moved by so much in log odds."""
    graph = Graph(model.graphs[MAIN])
    producers = graph.producers()
    for name in graph.outputs[1::2]:  # the starter's maps are boxes and scores in turn
        kernel, bias = graph.weights(producers[name])
        graph.set_weights(producers[name], kernel, bias + np.tile(shifts, len(bias) // len(shifts)).astype(np.float32))
    return model.with_graph(graph.to_bytes())
