"""Post-training quantization of a model, and quantizing one again for other rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

import numpy as np

from ...contracts.compressor import Int8Rules, Job
from ...core.arrays import Tensor
from ...core.errors import MotError
from ...core.model import MAIN, Model
from ...core.preprocess import fit_image, to_tensor
from ...engines.selection import open_engine
from ..calls import spread_over
from .calibration import calibrate, observe
from .equalize import equalize
from .fitting import fit_weights
from .grid import Range
from .layout import Layout
from .prepare import prepare
from .writer import Scheme, read_weights, write

MAX_TENSOR_VALUES = 2**26
"""For one tensor over all calibration images. A large model gets fewer images."""
MIN_IMAGES = 4
CANDIDATES_AN_IMAGE = 32
"""What stands for one image, in a graph that takes candidates."""
LOGIT_LIMIT = 6.0
"""Beyond it, a score is within 0.0025 of 0 or 1."""

Correction = Literal["none", "bias", "weights"]


@dataclass(frozen=True)
class Quantization:
    """A float model with one way to quantize a graph of it."""

    source: Model
    layout: Layout
    scheme: Scheme
    tensors: Tensor
    """(images, 1, channels, height, width): what it was calibrated on."""
    pinned: Mapping[str, Range]
    """The ranges that follow from what a tensor means, not from the values seen."""
    correction: Correction
    graph: str = MAIN
    """Which of the model's graphs."""

    def corrected(self, seed: int) -> "Quantization":
        """With weights and biases that make up for the scheme's rounding, as far as `correction` asks."""
        if self.correction == "none":
            return self
        scheme = fit_weights(self.layout, self.scheme, self.tensors, seed, compensate=self.correction == "weights")
        return replace(self, scheme=scheme)

    def model(self) -> Model:
        """For a model of one graph; see `assembled`."""
        return assembled([self])


def assembled(parts: Sequence[Quantization]) -> Model:
    """The quantized model, given a quantization of each of its graphs."""
    source = replace(parts[0].source, graphs={part.graph: part.source.graphs[part.graph] for part in parts})
    return _quantized(source, {part.graph: (part.layout, part.scheme) for part in parts})


def ptq(
    job: Job, calibrator: str = "mse", correction: Correction = "weights", images: int = 32, graph: str = MAIN
) -> Quantization:
    """Of one of the model's graphs."""
    layout = Layout(prepare(job.model.graphs[graph]))
    affordable = MAX_TENSOR_VALUES // max(prod(layout.shape(name)) for name in layout.points)
    count = min(images * (CANDIDATES_AN_IMAGE if layout.graph.batched else 1), max(affordable, MIN_IMAGES))
    tensors = job.calls[graph].inputs[:count, None] if job.calls else calibration_tensors(job, count)
    symmetric = (job.int8 or Int8Rules()).symmetric
    layout = Layout(equalize(layout, observe(layout, tensors)))
    seen = observe(layout, tensors)
    pinned = {layout.input: _input_range(job.model)} | _output_ranges(job, graph, layout, tensors)
    scheme = Scheme(calibrate(layout, seen, calibrator, symmetric, pinned), symmetric)
    source = job.model.with_graph(layout.graph.to_bytes(), graph)
    return Quantization(source, layout, scheme, tensors, pinned, correction, graph).corrected(job.seed)


def requantize(model: Model, rules: Int8Rules) -> Model:
    """A quantized model in a form that these rules accept: itself, if they already do. It needs no data.

    The integer weights are kept. Measure the result: the activations' grids may be coarser than before.
    """
    if model.precision == "float":
        raise MotError("the model is not quantized; add `mot quantize` before this stage")
    symmetric = all(stored["symmetric"] for stored in model.ranges.values())
    if (symmetric or not rules.symmetric) and (model.precision == "int8" or rules.mixed):
        return model
    schemes = {}
    for graph, stored in model.ranges.items():
        layout = Layout(model.float_graphs[graph])
        scheme = Scheme(
            {name: (low, high) for name, (low, high) in stored["points"].items()},
            stored["symmetric"] or rules.symmetric,
            read_weights(layout, model.graphs[graph]),
            frozenset(stored["floating"] if rules.mixed else ()),
        )
        schemes[graph] = layout, scheme
    return _quantized(model.as_float(), schemes)


def calibration_tensors(job: Job, count: int) -> Tensor:
    steps = job.model.preprocess
    images = [fit_image(sample.image, steps)[0] for sample in spread_over(job.data, count)]
    return to_tensor(np.stack(images), steps)[:, None]


def _quantized(source: Model, schemes: Mapping[str, tuple[Layout, Scheme]]) -> Model:
    graphs, ranges = {}, {}
    for graph, (layout, scheme) in schemes.items():
        points = {name: list(span) for name, span in scheme.ranges.items()}
        graphs[graph] = write(layout, scheme)
        ranges[graph] = {"symmetric": scheme.symmetric, "floating": sorted(scheme.floating), "points": points}
    mixed = any(scheme.floating for _, scheme in schemes.values())
    return replace(
        source, graphs=graphs, precision="mixed" if mixed else "int8", float_graphs=source.graphs, ranges=ranges
    )


def _input_range(model: Model) -> Range:
    """Black to white, so that a model calibrated at night still sees by day."""
    ends = to_tensor(np.array([[[0] * 3, [255] * 3]], np.uint8), model.preprocess)
    return float(ends.min()), float(ends.max())


def _output_ranges(job: Job, graph: str, layout: Layout, tensors: Tensor) -> dict[str, Range]:
    """A head map's rare extremes are its detections, so none is clipped, but for the far side of background logits.

    The detector's own decoding tells which maps have such a side: raising it leaves all boxes as they were.
    """
    engine, detector = open_engine(job.model.graphs[graph]), job.detector(job.model, job.detector.Options())
    frames = [[level.copy() for level in engine(tensor)] for tensor in tensors]

    def same(maps: Sequence[Tensor], index: int) -> bool:
        raised = [np.maximum(level, -LOGIT_LIMIT) if place == index else level for place, level in enumerate(maps)]
        before, after = detector.decode(maps), detector.decode(raised)
        return before.shape == after.shape and np.allclose(before, after, atol=0.01)

    ranges = {}
    for index, name in enumerate(layout.outputs):
        low, high = (float(end(np.stack([maps[index] for maps in frames]))) for end in (np.min, np.max))
        if graph == MAIN and low < -LOGIT_LIMIT and all(same(maps, index) for maps in frames):
            low = -LOGIT_LIMIT
        reach = max(-low, high)  # both ways, so that a level that saw no object can still report one
        ranges[name] = -reach, reach
    return ranges
