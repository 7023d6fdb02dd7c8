"""A range for every quantized tensor of a graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Tensor
from ...core.errors import MotError
from .calibrators import CALIBRATORS, Histogram
from .grid import HIGHEST, Grid, Range
from .layout import Layout, Step
from .walk import run_step, walk

KNOTS = 512
FLAT = 1 / (4 * HIGHEST)
"""An activation is flat where it changes by less than this share of its output's reach: a quarter of a level."""
NEARLY_EQUAL = 0.9, 1.5
"""Ratios of an activation's output scale to its input scale between which the input takes the output's."""


@dataclass(frozen=True)
class Seen:
    """The values of one tensor over the calibration images."""

    histogram: Histogram
    reach: Tensor
    """The largest magnitude in each channel."""

    @classmethod
    def of(cls, values: Tensor) -> "Seen":
        return cls(Histogram.of(values), np.maximum(-by_channel(values, np.min), by_channel(values, np.max)))


def observe(layout: Layout, tensors: Tensor) -> dict[str, Seen]:
    """By point. What only feeds an activation is cut off where that goes flat, as SiLU does below about -6."""
    seen = {layout.input: Seen.of(tensors)}
    for step, values in walk(layout, tensors):
        for name in step.outputs:
            if not np.isfinite(values[name]).all():
                raise MotError(
                    f"the float model gives NaN or infinity at {name!r}; check its weights and preprocessing"
                )
            if name not in layout.activations:
                seen[name] = Seen.of(values[name])
        if (source := step.inputs[0]) in layout.activations:
            seen[source] = Seen.of(
                _live_part(layout, step, values[source], FLAT * np.abs(values[step.outputs[0]]).max())
            )
    return seen


def calibrate(
    layout: Layout, seen: Mapping[str, Seen], calibrator: str, symmetric: bool, pinned: Mapping[str, Range]
) -> dict[str, Range]:
    """By point. A group with a `pinned` point takes that range."""
    ranges: dict[str, Range] = {}
    for group in layout.groups:
        histogram = Histogram.merged([seen[name].histogram for name in group])
        if fixed := [pinned[name] for name in group if name in pinned]:
            fixed += [seen[name].histogram.span for name in group if name not in pinned]
            span = min(low for low, _ in fixed), max(high for _, high in fixed)
        else:
            span = CALIBRATORS[calibrator](histogram, symmetric)
        ranges |= dict.fromkeys(group, span)
    for name, step in layout.activations.items():
        # Where the activation is nearly the identity, equal scales round once instead of twice.
        before, after = (Grid.spanning(ranges[point], symmetric).scale for point in (name, *step.outputs))
        if symmetric and NEARLY_EQUAL[0] < after / before < NEARLY_EQUAL[1] and name not in pinned:
            ranges[name] = -after * HIGHEST, after * HIGHEST
    return {name: ranges[name] for name in layout.points}


def by_channel(values: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    """Reduce over all but the channels. The first axis is that of the images, and the second the graph's batch."""
    channels = values.shape[2] if values.ndim > 2 else 1
    return reduce(values.reshape(len(values), -1, channels, max(1, int(np.prod(values.shape[3:])))), axis=(0, 1, 3))


def _live_part(layout: Layout, step: Step, values: Tensor, tolerance: float) -> Tensor:
    """The activation's input, clipped in each channel to where the output still changes."""
    shape = layout.shape(step.inputs[0])
    if len(shape) < 2 or shape[0] != 1:
        return values
    low, high = by_channel(values, np.min), by_channel(values, np.max)
    knots = np.linspace(low, high, KNOTS, axis=1, dtype=np.float32)
    pixels = int(np.prod(shape[2:]))
    images = -(-KNOTS // pixels)
    filled = np.pad(knots, ((0, 0), (0, images * pixels - KNOTS))).reshape(len(low), images, pixels).swapaxes(0, 1)
    result = run_step(layout, step, {step.inputs[0]: np.ascontiguousarray(filled).reshape(images, *shape)})
    table = result[step.outputs[0]].reshape(filled.shape).swapaxes(0, 1).reshape(len(low), -1)[:, :KNOTS]

    def edge(knots: Tensor, table: Tensor) -> Tensor:
        flat = np.logical_and.accumulate(np.abs(table - table[:, :1]) <= tolerance, axis=1).sum(axis=1)
        return knots[np.arange(len(knots)), flat - 1].reshape(-1, *[1] * (len(shape) - 2))

    return np.clip(values, np.minimum(edge(knots, table), 0), np.maximum(edge(knots[:, ::-1], table[:, ::-1]), 0))
