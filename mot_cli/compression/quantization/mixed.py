"""Mixed precision: the parts of a graph that suffer most from INT8 stay in float."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...engines.selection import open_engine
from .ptq import Quantization
from .writer import write

PARTS = 16
"""Runs of neighbouring operators, since each border between the precisions costs a conversion."""
FLOAT_PARTS = (1, 2, 4, 8)
PROBE_IMAGES = 4


def mixtures(start: Quantization, seed: int) -> Iterator[Quantization]:
    """Quantizations with more and more in float, up to half of the graph."""
    parts = sorted(_parts(start), key=lambda part: -_harm(start, part))
    for count in FLOAT_PARTS:
        if count < len(parts):
            scheme = replace(start.scheme, floating=frozenset().union(*parts[:count]))
            yield replace(start, scheme=scheme).corrected(seed)


def _parts(start: Quantization) -> list[frozenset[str]]:
    groups = start.layout.groups
    runs = np.array_split(np.arange(len(groups)), min(PARTS, len(groups)))
    return [frozenset(name for index in run for name in groups[index]) for run in runs]


def _harm(start: Quantization, part: frozenset[str]) -> float:
    """The error of the head maps, in their own levels, when only this part's activations are rounded."""
    layout, scheme = start.layout, start.scheme
    alone = replace(scheme, weights={}, floating=frozenset(layout.points) - part)
    exact, rough = open_engine(layout.graph.to_bytes()), open_engine(write(layout, alone))
    harm = 0.0
    for tensor in start.tensors[:: max(1, len(start.tensors) // PROBE_IMAGES)]:
        for name, wanted, found in zip(layout.outputs, exact(tensor), rough(tensor), strict=True):
            error = np.clip(found, *scheme.ranges[name]) - np.clip(wanted, *scheme.ranges[name])
            harm += float(np.square(error / scheme.grid(name).scale).mean())
    return harm
