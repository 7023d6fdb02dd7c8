"""What the graphs of a cascade are really called with, on a job's footage."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..contracts.compressor import Calls
from ..contracts.detector import Detector
from ..core.arrays import Tensor
from ..core.errors import MotError
from ..core.samples import Footage, Sample, spread
from ..core.threads import in_order
from ..engines.selection import REFERENCE, fastest_engines

MAX_VALUES = 2**25  # kept of each graph's inputs


def spread_over(data: Sequence[Footage], count: int) -> list[Sample]:
    """An equal share of each source's images to learn from, spread evenly over it."""
    sources = [footage.learn for footage in data if footage.learn]
    if not sources:
        raise MotError("there are no images to calibrate on; give --data")
    share = -(-count // len(sources))
    return [sample for samples in sources for sample in spread(samples, share)]


def record_calls(detector: Detector, samples: Sequence[Sample], seed: int) -> dict[str, Calls]:
    """By graph."""
    engines, random = fastest_engines(detector.model, REFERENCE)(), np.random.default_rng(seed)
    kept: dict[str, list[tuple[float, Tensor]]] = {name: [] for name in engines}
    counts = dict.fromkeys(engines, 0)
    for _, batches in in_order(lambda sample: detector.batches(engines, sample.image), samples):
        for name, tensors in batches.items():
            for tensor in tensors:
                counts[name] += len(tensor)
                kept[name] += [(random.random(), row.copy()) for row in tensor]
                kept[name].sort(key=lambda drawn: drawn[0])
                del kept[name][max(1, MAX_VALUES // prod(tensor.shape[1:])) :]
    if unused := [name for name, count in counts.items() if not count]:
        raise MotError(
            f"nothing in these frames reaches the model's {unused[0]}; "
            f"give --data with more of class {', '.join(detector.model.classes[:3])}"
        )
    return {name: Calls(np.stack([row for _, row in kept[name]]), counts[name] / len(samples)) for name in engines}
