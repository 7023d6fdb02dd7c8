"""Runs the rows that bring words from DDR onto the chip. One loader serves the maps, and one the constants."""

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import PLACE_BITS, WORD_BITS
from .axi import ADDRESS_BITS, READS
from .parts import COUNT, TRANSFER, moves, queue
from .reader import Reader

WRITE = data.StructLayout({"operation": TRANSFER["operation"].shape, "place": PLACE_BITS, "word": WORD_BITS})
UNDER_WAY = 16  # rows whose words have been asked for


class Loader(wiring.Component):
    base: In(ADDRESS_BITS)
    clear: In(1)
    rows: In(stream.Signature(TRANSFER))
    computed: In(COUNT)
    stored: In(COUNT)
    loaded: Out(COUNT)
    writes: Out(stream.Signature(WRITE))
    bus: Out(READS)

    def elaborate(self, platform: object) -> Module:
        m, row = Module(), self.rows.payload
        m.submodules.reader = reader = Reader()
        wiring.connect(m, reader.bus, wiring.flipped(self.bus))
        tail, head = queue(m, "under_way", TRANSFER, UNDER_WAY)

        allowed = Signal()
        waited = (self.computed >= row.first_wait) & (self.stored >= row.second_wait)
        m.d.sync += allowed.eq(self.rows.valid & ~self.rows.ready & waited)
        m.d.comb += [
            reader.base.eq(self.base),
            reader.spans.payload.address.eq(row.address),
            reader.spans.payload.words.eq(row.words),
            reader.spans.valid.eq(allowed & tail.ready),
            self.rows.ready.eq(moves(reader.spans)),
            tail.payload.eq(row),
            tail.valid.eq(self.rows.ready),
        ]

        write, left, busy = self.writes.payload, Signal.like(row.words), Signal()
        m.d.comb += [write.word.eq(reader.words.payload), self.writes.valid.eq(busy & reader.words.valid)]
        m.d.comb += [reader.words.ready.eq(busy & self.writes.ready), head.ready.eq(~busy)]
        with m.If(~busy):
            m.d.sync += [write.operation.eq(head.payload.operation), write.place.eq(head.payload.place)]
            m.d.sync += [left.eq(head.payload.words), busy.eq(head.valid)]
        with m.Elif(moves(self.writes)):
            m.d.sync += [write.place.eq(write.place + 1), left.eq(left - 1)]
            with m.If(left == 1):
                m.d.sync += [busy.eq(0), self.loaded.eq(self.loaded + 1)]
        with m.If(self.clear):
            m.d.sync += self.loaded.eq(0)
        return m
