"""What the scripts, the testbench and the host know of a kernel. It runs in bundles."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

SOURCES = Path("hls")
DATA = SOURCES / "data"

Facts: TypeAlias = Mapping[str, Any]
"""What a design tells its host through the manifest, as parsed JSON."""


@dataclass(frozen=True)
class Buffer:
    """A pointer argument: an `m_axi` port, and the DDR behind it."""

    name: str
    size: int
    """In bytes."""
    file: str | None = None
    """What it holds from the start: a file of that size in `hls/data`."""


@dataclass(frozen=True)
class Kernel:
    """`extern "C" void NAME(buffers..., int32_t scalars...)`, as `hls/NAME.cpp` or `hls/kernel.xml` has it."""

    name: str
    buffers: tuple[Buffer, ...]
    scalars: tuple[str, ...]

    @classmethod
    def from_json(cls, entry: Facts) -> "Kernel":
        return cls(entry["name"], tuple(Buffer(**each) for each in entry["buffers"]), tuple(entry["scalars"]))


class Unit(Protocol):
    """A kernel with buffers of its own, for one thread, on the board or on its stand-in. Offsets count bytes."""

    def write(self, buffer: str, offset: int, data: NDArray[np.integer]) -> None: ...

    def run(self, *scalars: int) -> None:
        """Returns when the kernel is done."""

    def read(self, buffer: str, offset: int, size: int) -> NDArray[np.int8]:
        """A copy."""


class Device(Protocol):
    name: str
    """How messages name it."""

    def open(self, kernel: Kernel) -> Unit: ...
