"""Reads spans of a buffer in DDR, as a stream of words."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import WORD_BITS
from .axi import ADDRESS_BITS, BURST_WORDS, READS, SPAN, Bursts, request
from .parts import moves, queue

BUFFERED_WORDS = 256


class Reader(wiring.Component):
    """It asks only for words that it has room for, so it never holds up an interconnect that other ports share."""

    base: In(ADDRESS_BITS)
    spans: In(SPAN)
    words: Out(stream.Signature(WORD_BITS))
    bus: Out(READS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.cutter = cutter = Bursts()
        wiring.connect(m, wiring.flipped(self.spans), cutter.spans)
        tail, head = queue(m, "buffer", WORD_BITS, BUFFERED_WORDS)
        wiring.connect(m, head, wiring.flipped(self.words))
        m.d.comb += [tail.payload.eq(self.bus.r.payload.data), tail.valid.eq(self.bus.r.valid), self.bus.r.ready.eq(1)]

        owed, bursts = Signal(range(BUFFERED_WORDS + 1)), cutter.bursts
        m.d.sync += owed.eq(owed + Mux(moves(bursts), bursts.payload.words, 0) - moves(head))
        m.d.comb += cutter.base.eq(self.base)
        m.d.comb += bursts.ready.eq(~self.bus.ar.valid & (owed <= BUFFERED_WORDS - BURST_WORDS))
        request(m, self.bus.ar, bursts)
        return m
