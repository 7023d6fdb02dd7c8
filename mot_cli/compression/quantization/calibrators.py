"""Ways to choose a tensor's range from the values that it took."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Tensor
from .grid import Grid, Range

BINS = 4096
PERCENTILE = 99.999
SHRINKS = np.geomspace(1, 1 / 16, 41).tolist()
"""The shares of the observed range that a search tries, widest first so that it wins a tie."""


@dataclass(frozen=True)
class Histogram:
    """The occupied bins only, in rising order. The first and last values are the exact extremes."""

    values: Tensor
    counts: Tensor

    @classmethod
    def of(cls, tensor: Tensor) -> "Histogram":
        low, high = float(tensor.min()), float(tensor.max())
        width = max(high - low, abs(high) * 1e-2, 1e-6) / (BINS - 1)
        edges = [low - width / 2, low + width * (BINS - 0.5)]
        counts = cv2.calcHist([tensor.reshape(len(tensor), -1)], [0], None, [BINS], edges).ravel()
        values = np.minimum(low + width * np.arange(BINS), high).astype(np.float32)
        return cls(values[counts > 0], counts[counts > 0].astype(np.float32))

    @classmethod
    def merged(cls, parts: "Sequence[Histogram]") -> "Histogram":
        values = np.concatenate([part.values for part in parts])
        order = values.argsort(kind="stable")
        return cls(values[order], np.concatenate([part.counts for part in parts])[order])

    @property
    def span(self) -> Range:
        return float(self.values[0]), float(self.values[-1])


def minmax(seen: Histogram, symmetric: bool) -> Range:
    """Clip nothing that was seen."""
    return seen.span


def percentile(seen: Histogram, symmetric: bool) -> Range:
    """Clip a fixed share of the values at each end."""
    share = np.cumsum(seen.counts, dtype=np.float64) / seen.counts.sum(dtype=np.float64)
    ends = np.searchsorted(share, [1 - PERCENTILE / 100, PERCENTILE / 100])
    low, high = seen.values[np.minimum(ends, len(share) - 1)].tolist()
    return low, high


def mse(seen: Histogram, symmetric: bool) -> Range:
    """Balance the squared errors of rounding and of clipping."""
    return search(seen, symmetric, lambda grid: float(seen.counts @ np.square(grid.snap(seen.values) - seen.values)))


def entropy(seen: Histogram, symmetric: bool) -> Range:
    """Keep the distribution's shape: the least Kullback-Leibler divergence from it, clipped, to its 256 levels."""
    # A ReLU's zeros, or a flat background, would otherwise decide alone.
    counts = np.minimum(seen.counts, np.sort(seen.counts)[-2:][0]).astype(np.float64)

    def divergence(grid: Grid) -> float:
        snapped = grid.snap(seen.values)
        inside = np.flatnonzero(np.abs(snapped - seen.values) <= grid.scale / 2)
        if len(inside) < 2:
            return np.inf
        kept = counts[inside]
        level = np.unique(snapped[inside], return_inverse=True)[1]
        coarse = (np.bincount(level, kept) / np.bincount(level))[level]
        kept[0] += counts[: inside[0]].sum()
        kept[-1] += counts[inside[-1] + 1 :].sum()
        kept, coarse = kept / kept.sum(), coarse / coarse.sum()
        return float(kept @ np.log(kept / coarse))

    return search(seen, symmetric, divergence)


def search(seen: Histogram, symmetric: bool, cost: Callable[[Grid], float]) -> Range:
    """The cheapest of the ranges within the observed one."""

    def best(spans: list[Range]) -> Range:
        return min(spans, key=lambda span: cost(Grid.spanning(span, symmetric)))

    low, high = seen.span
    if symmetric:
        reach = max(-low, high)
        return best([(max(low, -reach * share), min(high, reach * share)) for share in SHRINKS])
    low = best([(low * share, high) for share in SHRINKS])[0]
    return best([(low, high * share) for share in SHRINKS])


CALIBRATORS = {"minmax": minmax, "percentile": percentile, "mse": mse, "entropy": entropy}
