"""A lane's path for all but convolutions: the sum or the largest of the window's values, times a wide gain."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .parts import ENTRY, SUM, VALUE, staged, tree
from .products import COLUMN, LATENCY

GAIN = ENTRY["gain"].shape
REDUCED = 3  # cycles from `column` to the value that is multiplied


class Reducer(wiring.Component):
    largest: In(1)
    column: In(COLUMN)
    valid: In(1)
    gain: In(GAIN)
    by_last: In(1)
    """Whether the last value takes the gain's place. These three come REDUCED cycles after the column."""
    term: Out(SUM)
    """As late as the products."""

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def join(a: Value, b: Value) -> Value:
            return Mux(self.largest, Mux(a > b, a, b), a + b)

        value, last = tree(m, list(self.column), join, "joined"), Signal(VALUE, reset_less=True)
        with m.If(self.valid):
            m.d.sync += last.eq(value)
        product = staged(m, value, "value") * staged(m, Mux(self.by_last, last, self.gain), "factor")
        m.d.comb += self.term.eq(staged(m, product, "product", LATENCY - REDUCED - 1))
        return m
