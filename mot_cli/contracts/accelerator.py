"""What a target with a processor of its own tells compressors, so that they work for it and not for this machine."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Accelerator:
    """The rates, each for one cycle, only order a compressor's choices; `milliseconds` judges them."""

    milliseconds: Callable[[bytes], float]
    """For a frame of an INT8 graph. It must follow from the graph's shapes: the scales that it is given are rough."""
    products: int
    """Of a dense convolution."""
    depthwise_products: int
    results: int
    """The most values that any layer gives."""
