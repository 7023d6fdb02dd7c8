"""Reads the layer table, and hands each row to the queue of the unit that runs it."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import QUEUE_ROWS, ROW_WORDS, WORD_BITS, Operation
from .axi import ADDRESS_BITS, READS
from .parts import COUNT, ROW, TRANSFER, moves, queue
from .reader import Reader


class Fetcher(wiring.Component):
    """A row waits only for rows before it, so a full queue cannot lock the units up."""

    base: In(ADDRESS_BITS)
    start: In(1)
    first: In(COUNT)
    count: In(COUNT)
    maps: Out(stream.Signature(TRANSFER))
    constants: Out(stream.Signature(TRANSFER))
    work: Out(stream.Signature(ROW))
    bus: Out(READS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = Reader()
        wiring.connect(m, reader.bus, wiring.flipped(self.bus))
        m.d.comb += reader.base.eq(self.base)
        m.d.sync += [
            reader.spans.payload.address.eq(self.first * ROW_WORDS),
            reader.spans.payload.words.eq(self.count * ROW_WORDS),
            reader.spans.valid.eq(self.start & self.count.any()),
        ]

        gathered, words = Signal(ROW_WORDS * WORD_BITS, reset_less=True), Signal(range(ROW_WORDS + 1))
        m.d.comb += reader.words.ready.eq(words != ROW_WORDS)
        with m.If(moves(reader.words)):
            m.d.sync += [gathered.eq(Cat(gathered[WORD_BITS:], reader.words.payload)), words.eq(words + 1)]

        operation = ROW(gathered[: ROW.size]).operation
        loads_map, computes = operation == Operation.LOAD_MAP, operation >= Operation.DENSE
        for name, wanted in {"maps": loads_map, "constants": ~loads_map & ~computes, "work": computes}.items():
            port = getattr(self, name)
            tail, head = queue(m, f"{name}_queue", port.payload.shape(), QUEUE_ROWS)
            wiring.connect(m, head, wiring.flipped(port))
            m.d.comb += [tail.payload.eq(gathered), tail.valid.eq(wanted & (words == ROW_WORDS))]
            with m.If(moves(tail)):
                m.d.sync += words.eq(0)
        return m
