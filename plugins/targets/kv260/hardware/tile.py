"""The memory for feature maps on the chip. Its banks take turns by address, so it gives WINDOW words at once."""

from amaranth import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import PLACE_BITS, TILE_WORDS, WINDOW, WORD_BITS
from .loader import WRITE
from .parts import ram, staged

BANK_BITS = (WINDOW - 1).bit_length()
RAM_LATENCY = 3  # a bank is three URAMs deep, and such a cascade needs registers (UG573)
LATENCY = RAM_LATENCY + 2


class Tile(wiring.Component):
    address: In(PLACE_BITS)
    words: Out(data.ArrayLayout(WORD_BITS, WINDOW))
    results: In(stream.Signature(WRITE, always_ready=True))
    loads: In(stream.Signature(WRITE))
    """A load waits only in a cycle in which a result goes to the same bank."""

    def elaborate(self, platform: object) -> Module:
        m, result, load = Module(), self.results.payload, self.loads.payload
        m.d.comb += self.loads.ready.eq(~self.results.valid | (result.place[:BANK_BITS] != load.place[:BANK_BITS]))
        first, banks = self.address[:BANK_BITS], []
        for bank in range(WINDOW):
            computed = self.results.valid & (result.place[:BANK_BITS] == bank)
            loaded = self.loads.valid & (load.place[:BANK_BITS] == bank)
            ports = {
                "read": staged(m, self.address[BANK_BITS:] + (first > bank), "read"),
                "write": staged(m, computed | loaded, "write", reset=True),
                "place": staged(m, Mux(computed, result.place, load.place)[BANK_BITS:], "place"),
                "word": staged(m, Mux(computed, result.word, load.word), "word"),
            }
            banks.append(ram(m, f"bank{bank}", "ultra", TILE_WORDS // WINDOW, RAM_LATENCY, **ports))
        turn = staged(m, first, "turn", RAM_LATENCY + 1)
        for bit in range(BANK_BITS):
            banks = [Mux(turn[bit], banks[(n + 2**bit) % WINDOW], banks[n]) for n in range(WINDOW)]
        m.d.comb += self.words.eq(Cat(staged(m, word, "turned") for word in banks))
        return m
