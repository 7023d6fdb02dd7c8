"""Runs the engine's layer table row by row, to the same bytes as the hardware but without its timing.

It stands in for the FPGA in `run --simulate`, where it must keep up with a video. It runs in bundles.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mot_cli.api.detection import inlined, kernel

from . import abi
from .abi import BELOW_ANY, DEPTHWISE_TAPS, LANES, LOWEST, PLACE_BITS, TABLE_WORDS, Operation
from .device import MappedUnit
from .kernels import Kernel

PLACES = 2**PLACE_BITS
Words = NDArray[np.int8]
Sums = NDArray[np.int32]
"""Each is (count, LANES)."""


class Emulator:
    name = "the emulator"

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def open(self, kernel: Kernel) -> MappedUnit:
        return _Unit(kernel, self.folder)


class _Unit(MappedUnit):
    def __init__(self, kernel: Kernel, folder: Path) -> None:
        super().__init__(kernel, {buffer.name: np.empty(buffer.size, np.int8) for buffer in kernel.buffers}, folder)
        self.rows = abi.unpack(abi.ROW, self.arrays["program"], abi.ROW_WORDS)

    def run(self, *scalars: int) -> None:
        first, count = scalars
        execute(self.rows[first : first + count], self.arrays["weights"], self.arrays["memory"])

    def flush(self, buffer: str, offset: int, size: int) -> None:
        """The emulator shares the host's cache."""

    invalidate = flush


def execute(rows: NDArray[np.void], blob: Words, memory: Words) -> None:
    tile, sums = np.zeros((PLACES, LANES), np.int8), np.zeros((PLACES, LANES), np.int32)
    sizes = abi.MAX_TAPS * LANES, abi.SCALE_SLOTS * LANES, abi.TABLE_SLOTS * TABLE_WORDS
    weights, scales, tables = (np.zeros((words, LANES), np.int8) for words in sizes)
    _execute(rows, blob.reshape(-1, LANES), memory.reshape(-1, LANES), tile, weights, scales, tables, sums)


@kernel
def _execute(
    rows: NDArray[np.void],
    blob: Words,
    memory: Words,
    tile: Words,
    weights: Words,
    scales: Words,
    tables: Words,
    sums: Sums,
) -> None:
    for row in rows:
        operation, words = row["operation"], row["words"]
        if operation == Operation.LOAD_MAP:
            _copy(memory, row["address"], tile, row["place"], words)
        elif operation < Operation.DENSE:
            wanted = weights if operation == Operation.LOAD_WEIGHTS else scales
            _copy(blob, row["address"], tables if operation == Operation.LOAD_TABLE else wanted, row["place"], words)
        else:
            own = weights[row["weights"] * LANES :]
            if operation == Operation.DENSE:
                _dense(row, tile, own, sums)
            elif operation == Operation.LISTED:
                _listed(row, tile, own, sums)
            else:
                _by_channel(row, tile, own, sums)
            codes = _rescale(row, sums[:words], scales[row["scales"] * LANES :], tables[row["table"] * TABLE_WORDS :])
            _copy(codes, 0, tile, row["place"], words * row["keep"])
            _copy(codes, 0, memory, row["address"], words * row["store"])


@kernel
def _copy(source: Words, start: int, target: Words, place: int, words: int) -> None:
    taken, given = source[start : start + words].reshape(-1), target[place : place + words].reshape(-1)
    for index in range(min(len(taken), len(given))):
        given[index] = taken[index]


@inlined
def _address(row: np.void, y: int, column: int, block: int, tap_row: int) -> int:
    """Of a tap of an output row; -1 in the padding."""
    if block and row["one_pixel"]:
        return row["block_step"]
    if not (0 <= row["top"] + y * row["stride_y"] + tap_row * row["dilation_y"] < row["height"]):
        return -1
    line = row["source"] + y * row["row_step"] + block * row["block_step"] + tap_row * row["tap_row_step"]
    return (line + column) & (PLACES - 1) if 0 <= column < row["width"] else -1


@kernel
def _dense(row: np.void, tile: Words, weights: Words, sums: Sums) -> None:
    taps, stride = row["blocks"] * row["tap_rows"] * row["tap_columns"], row["group_step"] // row["group"]
    # With each lane's weights in one run, and a pixel's values in another, the sums compile to vector instructions.
    kernels, values = np.empty((LANES, taps * LANES), np.int16), np.empty(taps * LANES, np.int16)
    for tap, lane, slot in np.ndindex(taps, LANES, LANES):
        kernels[lane, tap * LANES + slot] = weights[tap * LANES + lane, slot]
    for y, x in np.ndindex(row["rows"], row["columns"]):
        at = 0
        for block in range(row["blocks"]):
            for tap_row in range(row["tap_rows"]):
                for tap in range(row["tap_columns"]):
                    address = _address(row, y, row["left"] + x * stride + tap * row["tap_step"], block, tap_row)
                    for slot in range(LANES):
                        values[at + slot] = tile[address, slot] - row["zero"] if address >= 0 else 0
                    at += LANES
        for lane in range(LANES):
            total = np.int32(0)
            for index in range(len(values)):
                total = np.int32(total + np.int32(kernels[lane, index]) * np.int32(values[index]))
            sums[y * row["columns"] + x, lane] = total


@kernel
def _by_channel(row: np.void, tile: Words, weights: Words, sums: Sums) -> None:
    operation, stride = row["operation"], row["group_step"] // row["group"]
    span = DEPTHWISE_TAPS if operation == Operation.DEPTHWISE else row["span"]
    if not row["resume"]:
        sums[: row["rows"] * row["columns"]] = BELOW_ANY if operation == Operation.MAX else 0
    gains, taps = np.empty(LANES, np.int32), np.ndindex(row["blocks"], row["tap_rows"], row["tap_columns"], span)
    for index, (block, tap_row, tap, word) in enumerate(taps):
        other = block > 0
        gains[:] = row["other_gain"] if other else row["gain"]
        if operation == Operation.DEPTHWISE:
            for lane in range(LANES):
                gains[lane] = weights[index // span * LANES + lane, word]
            if not gains.any():
                continue
        zero, step = row["other_zero"] if other else row["zero"], 0 if other and row["one_channel"] else 1
        for y, x in np.ndindex(row["rows"], row["columns"]):
            address = _address(row, y, row["left"] + x * stride + tap * row["tap_step"] + word, block, tap_row)
            if address < 0:
                continue
            at = y * row["columns"] + x
            if operation == Operation.MAX:
                for lane in range(LANES):
                    sums[at, lane] = max(sums[at, lane], tile[address, lane] - zero)
            elif operation == Operation.MULTIPLY:
                for lane in range(LANES):
                    sums[at, lane] = (tile[address, lane * step] - zero) * (sums[at, lane] if other else 1)
            else:
                for lane in range(LANES):
                    sums[at, lane] += (tile[address, lane * step] - zero) * gains[lane]


@inlined
def _field(word: Words, start: int, bits: int) -> int:
    """A signed field of 64 bits at most, which starts at a byte unless it has 56 at most."""
    value = np.int64(0)
    for byte in range(8):
        value |= (np.int64(word[min(start // 8 + byte, LANES - 1)]) & 0xFF) << 8 * byte
    return int(value >> start % 8 << 64 - bits >> 64 - bits)


def _fields(layout: abi.Layout) -> list[tuple[int, int]]:
    sizes = [abs(bits) for bits in layout.values()]
    return [(sum(sizes[:index]), size) for index, size in enumerate(sizes)]


_PLACE, _GAIN, _LAST = _fields(abi.ENTRY)
_MULTIPLIER, _OFFSET, _SHIFT = _fields(abi.SCALE)


@kernel
def _listed(row: np.void, tile: Words, entries: Words, sums: Sums) -> None:
    at, sums[: row["words"]] = 0, 0
    for entry in entries[: row["tap_columns"]]:
        address = (row["source"] + _field(entry, _PLACE[0], _PLACE[1])) & (PLACES - 1)
        gain = _field(entry, _GAIN[0], _GAIN[1])
        for lane in range(LANES):
            sums[at, lane] += (tile[address, lane] - row["zero"]) * gain
        at += _field(entry, _LAST[0], _LAST[1]) & 1


@kernel
def _rescale(row: np.void, sums: Sums, scales: Words, table: Words) -> Words:
    codes, low, high = np.empty(sums.shape, np.int8), row["low"], row["high"]
    for lane in range(LANES):
        scale = scales[lane]
        multiplier, offset = _field(scale, _MULTIPLIER[0], _MULTIPLIER[1]), _field(scale, _OFFSET[0], _OFFSET[1])
        shift = _field(scale, _SHIFT[0], _SHIFT[1]) & 63
        for at in range(len(sums)):
            code = min(max((sums[at, lane] * multiplier + offset) >> shift, low), high)
            codes[at, lane] = table[code - LOWEST, lane] if row["activate"] else code
    return codes
