"""All that one output channel of a block has to itself: its constants, multipliers, sums and activation table."""

from amaranth import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..abi import MAX_TAPS, PIXELS, SCALE_SLOTS, TABLE_SLOTS, TABLE_WORDS, WORD_BITS
from . import products, rescaler
from .parts import ENTRY, SCALE, SUM, VALUE, ram, staged, struct
from .products import COLUMN, SHARED, Products
from .reducer import GAIN, Reducer
from .rescaler import Rescaler

MODULE = "engine_lane"
RAM_LATENCY = 2
SUMMED = products.LATENCY + 1  # cycles from `column` until its terms are added to the sums
LATENCY = SUMMED + 2 + rescaler.LATENCY + RAM_LATENCY + 1  # until the first `code`
MODE = struct(
    {
        **dict.fromkeys(("convolves", "depthwise", "strided", "largest", "activate"), 1),
        **{"low": -8, "high": -8, "scales": 6, "table": 3},
    }
)


class Lane(wiring.Component):
    mode: In(MODE)
    """Steady throughout a row."""
    load_weights: In(1)
    load_scales: In(1)
    load_table: In(1)
    load_place: In(range(TABLE_SLOTS * TABLE_WORDS))
    load_word: In(WORD_BITS)
    load_code: In(8)
    weight_place: In(range(MAX_TAPS))
    entry: Out(ENTRY)
    """The word at `weight_place`, as the core reads a listed tap."""
    column: In(COLUMN)
    shared: In(SHARED)
    reduces: In(1)
    gain: In(GAIN)
    by_last: In(1)
    adds: In(1)
    fresh: In(1)
    """With `adds`, SUMMED cycles after the column: whether the sums start anew."""
    complete: In(1)
    """A cycle after a group's last addition."""
    code: Out(8)

    def elaborate(self, platform: object) -> Module:
        m, mode = Module(), self.mode
        m.submodules.products = multipliers = Products()
        m.submodules.reducer = reducer = Reducer()
        m.submodules.rescaler = scaler = Rescaler()

        def constants(name: str, style: str, depth: int, read: Value, word: Value) -> Value:
            write = getattr(self, f"load_{name}")
            return ram(m, name, style, depth, RAM_LATENCY, read=read, write=write, place=self.load_place, word=word)

        weights = constants("weights", "block", MAX_TAPS, self.weight_place, self.load_word)
        scale = constants("scales", "distributed", SCALE_SLOTS, mode.scales, self.load_word[: SCALE.size])
        m.d.comb += [self.entry.eq(weights), multipliers.weights.eq(weights), multipliers.shared.eq(self.shared)]
        m.d.comb += [multipliers.depthwise.eq(mode.depthwise), multipliers.strided.eq(mode.strided)]
        m.d.comb += [multipliers.column.eq(self.column), reducer.column.eq(self.column)]
        m.d.comb += [reducer.largest.eq(mode.largest), reducer.valid.eq(self.reduces)]
        m.d.comb += [reducer.gain.eq(self.gain), reducer.by_last.eq(self.by_last)]

        terms = [Mux(mode.convolves, multipliers.dots[0], reducer.term), *list(multipliers.dots)[1:]]
        leaving = [Signal(SUM, name="leaving", reset_less=True) for _ in range(PIXELS)]
        for pixel in range(PIXELS):
            term, total = staged(m, terms[pixel], "term"), Signal(SUM, reset_less=True)
            joined = total + term
            if pixel == 0:
                a, b = (value[: VALUE.width].as_signed() for value in (total, term))
                joined = Mux(mode.largest, Mux(a > b, a, b), joined)
            with m.If(self.adds):
                m.d.sync += total.eq(Mux(self.fresh, term, joined))
            m.d.sync += leaving[pixel].eq(Mux(self.complete, total, leaving[min(pixel + 1, PIXELS - 1)]))

        m.d.comb += [scaler.total.eq(leaving[0]), scaler.scale.eq(scale)]
        m.d.comb += [scaler.low.eq(mode.low), scaler.high.eq(mode.high)]
        index = Cat(scaler.code[:7], ~scaler.code[7], mode.table)  # the code plus 128
        activated = constants("table", "block", TABLE_SLOTS * TABLE_WORDS, index, self.load_code)
        m.d.sync += self.code.eq(Mux(mode.activate, activated, staged(m, scaler.code, "plain", RAM_LATENCY)))
        return m


def instance(m: Module, name: str) -> wiring.PureInterface:
    """The ports of one copy of the module."""
    lane = wiring.Signature(Lane.__annotations__).create(path=(name,))
    ports = {
        f"{'i' if member.flow == In else 'o'}_{port}": Value.cast(value)
        for (port,), member, value in lane.signature.flatten(lane)
    }
    m.submodules[name] = Instance(MODULE, i_clk=ClockSignal(), i_rst=ResetSignal(), **ports)
    return lane
