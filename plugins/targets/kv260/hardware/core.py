"""Runs the rows that compute, one at a time. Its pipeline empties between two, so a row's settings are steady in it."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import LANES, PIXELS, WORD_BITS, Operation
from . import lane, tile, walker
from .axi import SPAN
from .loader import WRITE
from .parts import COUNT, ENTRY, ROW, moves, staged
from .reducer import REDUCED
from .window import Window

LANE_BITS = (LANES - 1).bit_length()
# Cycles after the walker's step.
LISTED = 2 + lane.RAM_LATENCY  # a listed tap has been read
ADDRESSED = LISTED + 1
WORDS = ADDRESSED + tile.LATENCY
COLUMNS = WORDS + 1
ADDED = COLUMNS + lane.SUMMED
CODES = COLUMNS + lane.LATENCY
DRAIN = CODES + PIXELS


class Core(wiring.Component):
    clear: In(1)
    rows: In(stream.Signature(ROW))
    maps_loaded: In(COUNT)
    constants_loaded: In(COUNT)
    computed: Out(COUNT)
    maps: In(stream.Signature(WRITE))
    constants: In(stream.Signature(WRITE))
    stores: Out(SPAN)
    word: Out(WORD_BITS)
    valid: Out(1)
    pause: In(1)

    def elaborate(self, platform: object) -> Module:
        m, row = Module(), Signal(ROW, reset_less=True)
        m.submodules.walker = steps = walker.Walker()
        m.submodules.tile = memory = tile.Tile()
        m.submodules.window = window = Window()
        lanes = [lane.instance(m, f"lane{index}") for index in range(LANES)]
        wiring.connect(m, wiring.flipped(self.maps), memory.loads)
        m.d.comb += [steps.row.eq(row), steps.pause.eq(self.pause), window.row.eq(row)]
        self._sequence(m, row, steps)
        self._load(m, lanes)

        def runs(operation: Operation) -> Value:
            return staged(m, row.operation == operation, operation.name.lower())

        # A listed tap is read from the weights' memory before the tile; a weight is wanted only after it.
        listed, index = runs(Operation.LISTED), steps.index
        wanted = Mux(listed, index[LANE_BITS:], staged(m, index, "index", COLUMNS - lane.RAM_LATENCY))
        weight_place = staged(m, row.weights + wanted, "weight_place")
        holder = staged(m, index[:LANE_BITS], "holder", LISTED - 1)
        entry = ENTRY(staged(m, Array(each.entry.as_value() for each in lanes)[holder], "entry"))
        tap = walker.TAP(staged(m, steps.tap.as_value(), "tap", LISTED - walker.LATENCY))

        def at(cycle: int, value: Value, name: str, reset: bool = False) -> Value:
            return staged(m, value, name, cycle - LISTED, reset=reset)

        valid = staged(m, steps.step, "stepped", LISTED, reset=True)
        m.d.comb += [
            memory.address.eq(at(ADDRESSED, Mux(listed, row.source + entry.offset, tap.address), "address")),
            window.words.eq(memory.words),
            window.inside.eq(at(WORDS, tap.inside, "counts")),
            window.other.eq(at(WORDS, tap.other, "other")),
        ]
        gain = at(COLUMNS + REDUCED, Mux(listed, entry.gain, Mux(tap.other, row.other_gain, row.gain)), "gain")
        by_last = at(COLUMNS + REDUCED, tap.other & runs(Operation.MULTIPLY), "by_last")
        reduces, adds = at(COLUMNS + REDUCED, valid, "reduces", True), at(ADDED, valid, "adds", True)
        pixels = at(ADDED, Mux(valid, Mux(listed, entry.last, tap.pixels), 0), "pixels", True)
        fresh, complete = Signal(), staged(m, pixels.any(), "complete")
        with m.If(steps.start):
            m.d.sync += fresh.eq(~row.resume)
        with m.Elif(adds):
            m.d.sync += fresh.eq(pixels.any())

        mode = Signal(lane.MODE, reset_less=True)
        m.d.sync += [mode[name].eq(row[name]) for name in ("strided", "activate", "low", "high", "scales", "table")]
        m.d.sync += [mode.depthwise.eq(row.operation == Operation.DEPTHWISE), mode.largest.eq(runs(Operation.MAX))]
        m.d.sync += mode.convolves.eq(row.operation <= Operation.DEPTHWISE)
        for each, column in zip(lanes, window.columns, strict=True):
            m.d.comb += [each.mode.eq(mode), each.weight_place.eq(weight_place), each.column.eq(column)]
            m.d.comb += [each.shared.eq(window.shared), each.reduces.eq(reduces), each.gain.eq(gain)]
            m.d.comb += [each.by_last.eq(by_last), each.adds.eq(adds), each.fresh.eq(fresh), each.complete.eq(complete)]

        leaving, result = Signal(range(PIXELS + 1)), memory.results.payload
        m.d.sync += leaving.eq(Mux(pixels.any(), pixels, leaving - leaving.any()))
        arrives = staged(m, leaving.any(), "arrives", CODES - ADDED - 1, reset=True)
        m.d.sync += result.place.eq(Mux(steps.start, row.place, result.place + arrives))
        m.d.comb += [self.word.eq(Cat(each.code for each in lanes)), self.valid.eq(arrives & row.store)]
        m.d.comb += [result.word.eq(self.word), memory.results.valid.eq(arrives & row.keep)]
        return m

    def _sequence(self, m: Module, row: Signal, steps: walker.Walker) -> None:
        draining = Signal(range(DRAIN + 1))
        m.d.comb += [self.stores.payload.address.eq(row.address), self.stores.payload.words.eq(row.words)]
        with m.FSM():
            with m.State("take"):
                m.d.comb += self.rows.ready.eq(1)
                m.d.sync += row.eq(self.rows.payload)
                with m.If(self.rows.valid):
                    m.next = "wait"
            with m.State("wait"):  # noqa: SIM117
                with m.If((self.maps_loaded >= row.first_wait) & (self.constants_loaded >= row.second_wait)):
                    m.next = "start"
            with m.State("start"):
                m.d.comb += self.stores.valid.eq(row.store)
                with m.If(~row.store | self.stores.ready):
                    m.d.comb += steps.start.eq(1)
                    m.next = "run"
            with m.State("run"):
                m.d.sync += draining.eq(Mux(steps.busy, 0, draining + 1))
                with m.If(~steps.busy & (draining == DRAIN)):
                    m.d.sync += self.computed.eq(self.computed + 1)
                    m.next = "take"
        with m.If(self.clear):
            m.d.sync += self.computed.eq(0)

    def _load(self, m: Module, lanes: list[wiring.PureInterface]) -> None:
        """Words of weights and scales go to the lanes in turn. A table's word has a code for every lane."""
        write = self.constants.payload
        m.d.comb += self.constants.ready.eq(1)
        table = write.operation == Operation.LOAD_TABLE
        place = staged(m, Mux(table, write.place, write.place[LANE_BITS:]), "load_place")
        word, to_all = staged(m, write.word, "load_word"), staged(m, moves(self.constants) & table, "load_table")
        for index, each in enumerate(lanes):
            its_turn = moves(self.constants) & (write.place[:LANE_BITS] == index)
            m.d.sync += each.load_weights.eq(its_turn & (write.operation == Operation.LOAD_WEIGHTS))
            m.d.sync += each.load_scales.eq(its_turn & (write.operation == Operation.LOAD_SCALES))
            m.d.comb += [each.load_table.eq(to_all), each.load_place.eq(place), each.load_word.eq(word)]
            m.d.comb += each.load_code.eq(word.word_select(index, 8))
