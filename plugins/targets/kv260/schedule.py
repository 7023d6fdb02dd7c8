"""The growing layer table. It adds the loads that a row needs, and writes into each row what it must wait for."""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from . import abi
from .abi import LANES, Operation
from .network import Map

Fields = dict[str, int]

_DEFAULTS = dict.fromkeys(abi.ROW, 0)
_ONE_TAP = dict.fromkeys(("rows", "columns", "group", "blocks", "tap_rows", "tap_columns", "height", "span"), 1)


class Blob:
    """The constants in DDR, laid end to end. Equal ones are kept once."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._addresses: dict[bytes, int] = {}

    def place(self, data: bytes) -> int:
        if data not in self._addresses:
            self._addresses[data] = len(self.data) // LANES
            self.data += data
        return self._addresses[data]


class _Ring:
    """A memory on the chip that is filled in a circle, so loads run ahead of the rows that read the older parts."""

    def __init__(self, size: int) -> None:
        self.held: dict[Hashable, range] = {}
        self.readers = np.zeros(size, np.int64)  # for each place, the count of rows up to its last reader
        self.head = 0

    def claim(self, key: Hashable, size: int, reader: int) -> tuple[int, int | None]:
        """Where it lies. Unless it is there already, also how many rows must be computed before it is written."""
        wait = None
        if key not in self.held:
            for start in (self.head, 0, *(part.stop for part in self.held.values())):
                if start + size <= len(self.readers) and (wait := int(self.readers[start:][:size].max())) < reader:
                    break
            assert wait is not None and wait < reader, "one row's operands fill the memory"
            self.head = start + size
            self.held = {name: at for name, at in self.held.items() if at.stop <= start or at.start >= self.head}
            self.held[key] = range(start, self.head)
        part = self.held[key]
        self.readers[part.start : part.stop] = reader
        return part.start, wait


class Schedule:
    """One launch. It assumes nothing about what the chip holds at its start."""

    def __init__(self, blob: Blob, in_ddr: Mapping[Map, int], on_chip: Mapping[Map, int], outputs: set[Map]) -> None:
        self.blob, self.in_ddr, self.on_chip, self.outputs = blob, in_ddr, on_chip, outputs
        self.rows: list[Fields] = []
        self._staging = _Ring(abi.STAGING_WORDS)
        self._constants = {
            Operation.LOAD_WEIGHTS: (_Ring(abi.MAX_TAPS), LANES),
            Operation.LOAD_SCALES: (_Ring(abi.SCALE_SLOTS), LANES),
            Operation.LOAD_TABLE: (_Ring(abi.TABLE_SLOTS), abi.TABLE_WORDS),
        }
        self._computed = self._stored = self._map_loads = self._constant_loads = 0
        self._stores_until: dict[Map, int] = {}

    def constant(self, load: Operation, array: NDArray[np.integer]) -> int:
        """Where the next row finds these bytes in the lanes' memory."""
        (ring, unit), words = self._constants[load], array.nbytes // LANES
        address = self.blob.place(array.tobytes())
        slot, wait = ring.claim(address, -(-words // unit), self._computed + 1)
        if wait is not None:
            self._constant_loads += 1
            self._add(operation=load, first_wait=wait, address=address, words=words, place=slot * unit)
        return slot

    def operand(self, stored: Map, blocks: range, pixels: range) -> tuple[int, int]:
        """Where the next row finds these pixels of the first block in the tile, and the step to the next block."""
        first = blocks.start * stored.pixels + pixels.start
        if stored in self.on_chip:
            return self.on_chip[stored] + first, stored.pixels
        if not pixels:
            return 0, 0
        start, wait = self._staging.claim((stored, blocks, pixels), len(blocks) * len(pixels), self._computed + 1)
        start += abi.RESIDENT_WORDS
        if wait is not None:
            waits = {"first_wait": wait, "second_wait": self._stores_until.get(stored, 0)}
            for index in range(len(blocks)):
                self._map_loads += 1
                address, place = self.in_ddr[stored] + first + index * stored.pixels, start + index * len(pixels)
                self._add(operation=Operation.LOAD_MAP, address=address, words=len(pixels), place=place, **waits)
        return start, len(pixels)

    def scratch(self, key: Hashable, words: int) -> int:
        """Room in the tile for a partial result. It lasts while each row asks for it before its other operands."""
        return abi.RESIDENT_WORDS + self._staging.claim(key, words, self._computed + 1)[0]

    def result(self, stored: Map, block: int, pixels: range) -> Fields:
        """The fields that send a row's results to these pixels of a map."""
        first, kept = block * stored.pixels + pixels.start, stored in self.on_chip
        fields = {"keep": 1, "place": self.on_chip[stored] + first} if kept else {}
        if not kept or stored in self.outputs:
            self._stores_until[stored] = self._stored + 1
            fields |= {"store": 1, "address": self.in_ddr[stored] + first}
        return fields | {"words": len(pixels)}

    def compute(self, fields: Fields) -> None:
        steps = {name: fields.get(name, 0) % 2**abi.PLACE_BITS for name in ("source", "row_step", "block_step")}
        steps["tap_row_step"] = fields.get("tap_row_step", 0) % 2**abi.PLACE_BITS
        self._add(**_ONE_TAP | fields | steps, first_wait=self._map_loads, second_wait=self._constant_loads)
        self._computed += 1
        self._stored += fields.get("store", 0)

    def _add(self, **fields: int) -> None:
        self.rows.append(_DEFAULTS | fields)
