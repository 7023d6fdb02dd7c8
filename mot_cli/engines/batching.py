"""Batches of any size, for hardware that runs one size only."""

from collections.abc import Sequence

import numpy as np

from ..contracts.detector import Engine
from ..core.arrays import Tensor


def in_chunks(engine: Engine, size: int) -> Engine:
    """An engine for any number of candidates, from one that takes exactly `size`. The last chunk is padded."""

    def call(tensor: Tensor) -> Sequence[Tensor]:
        chunks = []
        for start in range(0, len(tensor), size):
            chunk = tensor[start : start + size]
            count = len(chunk)
            if count < size:
                chunk = np.concatenate([chunk, np.zeros((size - count, *chunk.shape[1:]), chunk.dtype)])
            chunks.append([output[:count].copy() for output in engine(chunk)])
        return [np.concatenate(outputs) for outputs in zip(*chunks, strict=True)]

    return call
