"""The host's side of the programmable engine, the same on the board and in the emulator. It runs in bundles."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import MotError

from .abi import LANES, blocks
from .kernels import DATA, Facts, Unit
from .network import Codes, Grid

KERNEL, MEMORY = "engine", "memory"
PROGRAM, WEIGHTS = DATA / "program.bin", DATA / "weights.bin"


class Port(NamedTuple):
    """Where a feature map lies in the engine's memory."""

    address: int
    channels: int
    pixels: int


class EngineHost:
    def __init__(self, unit: Unit, facts: Facts) -> None:
        self.unit, self.rows, self.patch = unit, facts["rows"], facts["patch"]
        self.input, *self.outputs = (
            (Port(*end["port"]), Grid(*end["grid"]), tuple(end["shape"])) for end in (facts["input"], *facts["outputs"])
        )

    def __call__(self, tensor: NDArray[np.float32]) -> Sequence[NDArray[np.float32]]:
        self.feed(tensor)
        self.unit.run(0, self.rows)
        return [grid.decode(self.read(port)).reshape(shape) for port, grid, shape in self.outputs]

    def feed(self, tensor: NDArray[np.float32]) -> None:
        port, grid, shape = self.input
        if tensor.shape != shape:
            raise MotError(f"the engine was compiled for an input of {list(shape)}, not {list(tensor.shape)}")
        self.unit.write(MEMORY, port.address * LANES, to_words(grid.encode(tensor[0]), self.patch, grid.zero))

    def read(self, port: Port) -> NDArray[np.int8]:
        """(channels, pixels)."""
        words = self.unit.read(MEMORY, port.address * LANES, blocks(port.channels) * port.pixels * LANES)
        return words.reshape(-1, port.pixels, LANES).swapaxes(1, 2).reshape(-1, port.pixels)[: port.channels]


def to_words(codes: Codes, patch: Sequence[int] = (1, 1), zero: int = 0) -> NDArray[np.int8]:
    """(blocks, rows, columns, LANES), with each patch as one pixel whose channels run over channel, row, column."""
    (channels, height, width), (tall, wide) = codes.shape, patch
    words = np.full((blocks(channels * tall * wide), -(-height // tall), -(-width // wide), LANES), zero, np.int8)
    for lane, (channel, y, x) in enumerate(np.ndindex(channels, tall, wide)):
        plane = codes[channel, y::tall, x::wide]
        words[lane // LANES, : plane.shape[0], : plane.shape[1], lane % LANES] = plane
    return words


def check_program(folder: Path, facts: Facts) -> None:
    """The kernel trusts the program's addresses, and on the board nothing guards the rest of DDR from it."""
    if hashlib.sha256((folder / PROGRAM).read_bytes()).hexdigest() != facts["program_sha256"]:
        raise MotError(f"{folder / PROGRAM}: not the program that was compiled; deploy again")
