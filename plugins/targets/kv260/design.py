"""What a compiler hands to the bundle's writer: the programmable engine, or a cascade's streaming kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .kernels import Facts, Kernel


class Part(NamedTuple):
    """int8 values at a byte offset of a buffer. Of an expected part that is a masked array, masked values are free."""

    buffer: str
    offset: int
    data: NDArray[np.integer]


class Call(NamedTuple):
    """One launch, with the integer reference's result. The testbench and `selftest` replay these."""

    inputs: Sequence[Part]
    scalars: Sequence[int]
    expected: Sequence[Part]


@dataclass(frozen=True)
class Design:
    kernels: Mapping[Kernel, Sequence[Call]]
    files: Mapping[str, bytes]
    """By path under `hls`: each kernel's source, the headers, and `data/...`."""
    facts: Facts
    """JSON values for the design's host class."""
    notes: tuple[str, ...]
    """Lines for the summary."""
    page: tuple[str, str]
    """The name and Markdown of the page on its time and resources."""
