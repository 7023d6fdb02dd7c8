"""Writes the core's results to DDR, while the core goes on."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..abi import WORD_BITS
from .axi import ADDRESS_BITS, BURST_WORDS, SPAN, WRITES, Bursts, request
from .parts import COUNT, moves, queue

BUFFERED_WORDS = 512
RESERVE = 64  # for the results that are in the core's pipeline when it is told to pause
OUTSTANDING = 16


class Writer(wiring.Component):
    """It starts a burst only once it has all its words."""

    base: In(ADDRESS_BITS)
    clear: In(1)
    spans: In(SPAN)
    word: In(WORD_BITS)
    valid: In(1)
    crowded: Out(1)
    stored: Out(COUNT)
    """The spans that DDR has acknowledged."""
    idle: Out(1)
    bus: Out(WRITES)

    def elaborate(self, platform: object) -> Module:
        m, bus = Module(), self.bus
        m.submodules.cutter = cutter = Bursts()
        span_tail, span_head = queue(m, "waiting", SPAN.members["payload"].shape, 4)
        wiring.connect(m, wiring.flipped(self.spans), wiring.flipped(span_tail))
        wiring.connect(m, span_head, cutter.spans)
        word_tail, word_head = queue(m, "buffer", WORD_BITS, BUFFERED_WORDS)
        length_tail, length_head = queue(m, "lengths", BURST_WORDS.bit_length(), 4)
        final_tail, final_head = queue(m, "finals", 1, OUTSTANDING)
        m.d.comb += [cutter.base.eq(self.base), word_tail.payload.eq(self.word), word_tail.valid.eq(self.valid)]

        bursts, burst = cutter.bursts, cutter.bursts.payload
        held, unclaimed = (Signal(range(BUFFERED_WORDS + 1), name=name) for name in ("held", "unclaimed"))
        m.d.sync += [
            held.eq(held + self.valid - moves(word_head)),
            unclaimed.eq(unclaimed + self.valid - Mux(moves(bursts), burst.words, 0)),
            self.crowded.eq(held >= BUFFERED_WORDS - RESERVE),
        ]
        m.d.comb += bursts.ready.eq(~bus.aw.valid & (unclaimed >= burst.words) & length_tail.ready & final_tail.ready)
        m.d.comb += [length_tail.payload.eq(burst.words), length_tail.valid.eq(moves(bursts))]
        m.d.comb += [final_tail.payload.eq(burst.final), final_tail.valid.eq(moves(bursts))]
        request(m, bus.aw, bursts)

        # AXI forbids the data to wait until the address is taken.
        beat = Signal(BURST_WORDS.bit_length(), init=1)
        m.d.comb += [
            bus.w.valid.eq(length_head.valid & word_head.valid),
            bus.w.payload.data.eq(word_head.payload),
            bus.w.payload.strb.eq(-1),
            bus.w.payload.last.eq(beat == length_head.payload),
            word_head.ready.eq(moves(bus.w)),
            length_head.ready.eq(moves(bus.w) & bus.w.payload.last),
        ]
        with m.If(moves(bus.w)):
            m.d.sync += beat.eq(Mux(bus.w.payload.last, 1, beat + 1))

        begun = Signal(COUNT)
        m.d.comb += [bus.b.ready.eq(final_head.valid), final_head.ready.eq(bus.b.valid)]
        m.d.sync += [begun.eq(begun + moves(self.spans)), self.idle.eq(begun == self.stored)]
        m.d.sync += self.stored.eq(self.stored + (moves(bus.b) & final_head.payload))
        with m.If(self.clear):
            m.d.sync += [begun.eq(0), self.stored.eq(0)]
        return m
