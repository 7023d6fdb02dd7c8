"""From a lane's sum to its code: clamp((sum * multiplier + offset) >> shift, low, high), in 64 bits."""

from amaranth import Module, Mux, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..abi import HIGHEST, LOWEST
from .parts import SCALE, SUM, staged

LOW_BITS = 17  # what a DSP's narrower input takes without a sign
LATENCY = 8


class Rescaler(wiring.Component):
    scale: In(SCALE)
    low: In(signed(8))
    high: In(signed(8))
    total: In(SUM)
    code: Out(signed(8))

    def elaborate(self, platform: object) -> Module:
        m, scale = Module(), self.scale

        def halves(value: Value) -> tuple[Value, Value]:
            return value[:LOW_BITS], value[LOW_BITS:].as_signed()

        partials = (a * b for a in halves(self.total) for b in halves(scale.multiplier))
        lowest, one, another, highest = (staged(m, partial, "partial") for partial in partials)
        middle = staged(m, one + another, "middle", 2)
        outer = staged(m, lowest + (highest << 2 * LOW_BITS), "outer")
        outer = staged(m, (outer + scale.offset)[:64], "with_offset")
        whole = staged(m, (outer + (middle << LOW_BITS))[:64].as_signed(), "whole")

        # Whole bytes first, then the bits. What is dropped above only matters if it is more than the sign.
        coarse = staged(m, (whole >> (scale.shift[3:] << 3)), "coarse")
        fine = staged(m, coarse[:16].as_signed() >> scale.shift[:3], "fine")
        negative = staged(m, coarse[-1], "negative")
        beyond = staged(m, _mixed(coarse[15:]), "beyond") | _mixed(fine[7:])
        code = staged(m, Mux(beyond, Mux(negative, LOWEST, HIGHEST), fine[:8].as_signed())[:8].as_signed(), "saturated")
        m.d.sync += self.code.eq(Mux(code > self.high, self.high, Mux(code < self.low, self.low, code)))
        return m


def _mixed(bits: Value) -> Value:
    return bits.any() & ~bits.all()
