"""A lane's multipliers: LANES products for each of PIXELS pixels, in every cycle.

Two pixels share a weight, so one DSP multiplies both: (a * 2**18 + b) * w holds a * w and b * w side by side (AMD's
WP486). Values have 9 bits here, so four such products can be added before the two halves must be parted.
"""

from collections.abc import Sequence
from operator import add

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..abi import DEPTHWISE_TAPS, LANES, PIXELS, WINDOW, WORD_BITS
from .parts import VALUE, staged, tree

HALF, TOGETHER = 18, 4
COLUMN = data.ArrayLayout(VALUE, WINDOW)
SHARED = data.ArrayLayout(data.ArrayLayout(2 * VALUE.width, PIXELS // 2), LANES)
DOT = signed(HALF + 2)
LATENCY = 7  # from `column` to `dots`


def pairs(m: Module, column: Sequence[Value], tap: int, strided: Value) -> list[Value]:
    """What the group's pixels see at a tap, in twos, a cycle later. A negative lower value borrows from the upper."""
    seen = [Mux(strided, column[(2 * pixel + tap) % WINDOW], column[pixel + tap]) for pixel in range(PIXELS)]
    twos = zip(seen[::2], seen[1::2], strict=True)
    return [staged(m, Cat(lower, (upper - lower[-1])[: VALUE.width]), "pair") for lower, upper in twos]


class Products(wiring.Component):
    depthwise: In(1)
    strided: In(1)
    column: In(COLUMN)
    shared: In(SHARED)
    weights: In(WORD_BITS)
    """These two come a cycle after the column."""
    dots: Out(data.ArrayLayout(DOT, PIXELS))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        products: list[list[Value]] = [[] for _ in range(PIXELS // 2)]
        for slot in range(LANES):
            operands = list(self.shared[slot])
            if slot < DEPTHWISE_TAPS:  # in a depthwise layer, the other slots have the weight 0
                own = pairs(m, list(self.column), slot, self.strided)
                operands = [Mux(self.depthwise, *both) for both in zip(own, operands, strict=True)]
            weight = staged(m, self.weights.word_select(slot, 8).as_signed(), "weight")
            for found, operand in zip(products, operands, strict=True):
                pair = staged(m, operand, "operand")
                lower, upper = pair[: VALUE.width], pair[VALUE.width :]
                wide = Cat(lower, lower[-1].replicate(HALF - VALUE.width), upper).as_signed()
                found.append(staged(m, wide * weight, "product"))

        for index, found in enumerate(products):
            sums = [tree(m, found[start : start + TOGETHER], add, "both") for start in range(0, LANES, TOGETHER)]
            lowers = [both[:HALF].as_signed() for both in sums]
            uppers = [(both[HALF : 2 * HALF] + both[HALF - 1])[:HALF].as_signed() for both in sums]
            m.d.comb += self.dots[2 * index].eq(tree(m, lowers, add, "lower"))
            m.d.comb += self.dots[2 * index + 1].eq(tree(m, uppers, add, "upper"))
        return m
