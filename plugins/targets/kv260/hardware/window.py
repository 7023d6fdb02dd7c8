"""Turns the tile's words into the lanes' operands: takes the zero point off, and fills the padding in."""

from amaranth import Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..abi import BELOW_ANY, LANES, WINDOW, WORD_BITS, Operation
from .parts import ROW, VALUE, staged
from .products import COLUMN, SHARED, pairs


class Window(wiring.Component):
    row: In(ROW)
    words: In(data.ArrayLayout(WORD_BITS, WINDOW))
    inside: In(WINDOW)
    other: In(1)
    columns: Out(data.ArrayLayout(COLUMN, LANES))
    """For each lane, its own channel of every word, a cycle later."""
    shared: Out(SHARED)
    """For all lanes, every channel of the group's pixels, two cycles later."""

    def elaborate(self, platform: object) -> Module:
        m, row = Module(), self.row
        zero = Mux(self.other, row.other_zero, row.zero)
        padding = staged(m, Mux(row.operation == Operation.MAX, BELOW_ANY, 0), "padding")
        for lane in range(LANES):
            codes = [self.words[n].word_select(lane, 8) for n in range(WINDOW)]
            codes[0] = Mux(self.other & row.one_channel, self.words[0][:8], codes[0])
            values = [Mux(self.inside[n], code.as_signed() - zero, padding) for n, code in enumerate(codes)]
            column = [staged(m, value[: VALUE.width].as_signed(), "value") for value in values]
            m.d.comb += [self.columns[lane][n].eq(value) for n, value in enumerate(column)]
            m.d.comb += [self.shared[lane][n].eq(pair) for n, pair in enumerate(pairs(m, column, 0, row.strided))]
        return m
