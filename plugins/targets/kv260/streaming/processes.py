"""The parts of a streaming kernel, as the headers in `templates/streaming` define them."""

from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..estimate import INTERCONNECT, Resources, axi_port, storage, total

REGISTERS = "registers"
READ_BURST, READS = 64, 4
WRITE_BURST, WRITES = 2, 16
"""The ports' longest bursts, and how many may be under way."""
ALWAYS: tuple[slice, ...] = ()


class Token(NamedTuple):
    lanes: int
    lane_bits: int = 8
    """Wider than a code only in a ROM."""

    @property
    def bits(self) -> int:
        return self.lanes * self.lane_bits

    @property
    def type(self) -> str:
        return f"Codes<{self.lanes}>"


@dataclass(eq=False)
class Memory:
    """An array of a process, or the storage of a FIFO."""

    name: str
    words: int
    token: Token
    values: NDArray[np.integer] | None = None
    """(words, lanes), for a ROM."""
    banked: bool = False
    """Whether each lane has its own address."""
    loadable: bool = False
    """Whether this ROM may lie in URAM, which no bitstream can fill: each launch then loads it from DDR."""
    fifo: bool = False
    kind: str = ""
    """One of `kinds`, once the planner has chosen."""

    @property
    def kinds(self) -> tuple[str, ...]:
        if self.fifo:
            return "srl", "bram", "uram"
        if self.words <= 4:  # too few for a read to follow its write through a RAM at one iteration a cycle
            return (REGISTERS,)
        return ("lutram", "bram", "uram") if self.values is None or self.loadable else ("lutram", "bram")

    @property
    def loaded(self) -> bool:
        return self.loadable and self.kind == "uram"

    def resources(self, kind: str) -> Resources:
        bits = self.token.bits
        if kind == REGISTERS:
            return Resources(lut=bits * (self.words > 1), ff=bits * (self.words if self.values is None else 1))
        if self.loadable and kind == "uram":
            return total(
                [storage(self.words, bits, kind), axi_port(bits, READ_BURST, READS), INTERCONNECT.times(1 / 2)]
            )
        banks = self.token.lanes if self.banked else 1
        return storage(self.words, bits // banks, kind).times(banks)


class Port(NamedTuple):
    token: Token
    when: tuple[slice, ...] = ALWAYS
    """The iterations that use it: a slice of each of the process's first loops."""


class Part(NamedTuple):
    """A class that a process is made with: its line buffer or its requantizer."""

    alias: str
    template: str
    settings: dict[str, int]
    logic: Resources
    memories: tuple[Memory, ...]


@dataclass(eq=False)
class Process:
    template: str
    settings: dict[str, int]
    """The template's arguments after its parts, in order."""
    loops: tuple[int, ...]
    """The nest, outermost first, that its flat loop walks for one item."""
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    logic: Resources
    memories: tuple[Memory, ...] = ()
    parts: tuple[Part, ...] = ()
    pause: int = 0
    """Cycles that the next process needs for each token, beyond the first."""
    layer: int | None = None
    inputs: list[Memory] = field(default_factory=list)
    outputs: list[Memory] = field(default_factory=list)

    @property
    def iterations(self) -> int:
        return prod(self.loops)

    def ranges(self, port: Port) -> list[range]:
        slices = (*port.when, *[slice(None)] * (len(self.loops) - len(port.when)))
        return [range(length)[part] for length, part in zip(self.loops, slices, strict=True)]

    @property
    def cycles(self) -> int:
        """For one item, if it waits for the next process after every token."""
        return self.iterations + (self.pause and self.pause * prod(map(len, self.ranges(self.writes[0]))))
