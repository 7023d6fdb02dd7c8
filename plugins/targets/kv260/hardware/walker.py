"""Counts through a row's loops, and names one tap in each cycle."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..abi import COORDINATE_BITS, LANES, MAX_TAPS, PIXELS, PLACE_BITS, WINDOW
from .parts import ROW, staged

TAP = data.StructLayout(
    {
        "address": PLACE_BITS,
        "inside": WINDOW,  # for each word from the address on, whether it counts
        "other": 1,  # whether it belongs to the second operand
        "pixels": range(PIXELS + 1),  # the results that it completes
    }
)
LATENCY = 2  # from `step` to `tap`


class Walker(wiring.Component):
    row: In(ROW)
    start: In(1)
    pause: In(1)
    busy: Out(1)
    step: Out(1)
    index: Out(range(MAX_TAPS * LANES))
    """Of this step's tap within its group."""
    tap: Out(TAP)

    def elaborate(self, platform: object) -> Module:
        m, row = Module(), self.row
        # What is left of each loop, with the current turn.
        names = "rows", "columns", "blocks", "tap_rows", "tap_columns"
        rows, columns, blocks, tap_rows, tap_columns = (Signal.like(row[name], name=name) for name in names)
        line, block, tap_line = (Signal(PLACE_BITS, name=name) for name in ("line", "block", "tap_line"))
        y, x, tap_y, tap_x = (Signal(COORDINATE_BITS, name=name) for name in ("y", "x", "tap_y", "tap_x"))
        other = Signal()
        # From the innermost: whether it is at its last turn, how it starts, and how it goes on.
        loops = [
            (
                tap_columns == 1,
                [tap_columns.eq(row.tap_columns), tap_x.eq(0)],
                [tap_columns.eq(tap_columns - 1), tap_x.eq(tap_x + row.tap_step)],
            ),
            (
                tap_rows == 1,
                [tap_rows.eq(row.tap_rows), tap_y.eq(0), tap_line.eq(0)],
                [tap_rows.eq(tap_rows - 1), tap_y.eq(tap_y + row.dilation_y), tap_line.eq(tap_line + row.tap_row_step)],
            ),
            (
                blocks == 1,
                [blocks.eq(row.blocks), block.eq(0), other.eq(0), self.index.eq(0)],
                [blocks.eq(blocks - 1), block.eq(block + row.block_step), other.eq(row.paired)],
            ),
            (
                columns <= row.group,
                [columns.eq(row.columns), x.eq(row.left)],
                [columns.eq(columns - row.group), x.eq(x + row.group_step)],
            ),
            (
                rows == 1,
                [rows.eq(row.rows), y.eq(row.top), line.eq(row.source)],
                [rows.eq(rows - 1), y.eq(y + row.stride_y), line.eq(line + row.row_step)],
            ),
        ]
        ends = Cat(last for last, _, _ in loops)
        completes, pixels = ends[:3].all(), Mux(ends[3], columns[: len(row.group)], row.group)

        # A group's results leave the lanes one in a cycle, and the next group's must not overtake them.
        leaving = Signal(range(PIXELS))
        m.d.comb += self.step.eq(self.busy & ~self.pause & ~(completes & leaving.any()))
        m.d.sync += leaving.eq(Mux(self.step & completes, pixels - 1, leaving - leaving.any()))
        with m.If(self.step):
            m.d.sync += [self.index.eq(self.index + 1), self.busy.eq(~ends.all())]
        for depth, (last, begin, advance) in enumerate(loops):
            turns = self.step & ends[:depth].all()
            with m.If(self.start | (turns & last)):
                m.d.sync += begin
            with m.Elif(turns):
                m.d.sync += advance
        with m.If(self.start):
            m.d.sync += self.busy.eq(1)

        # A negative coordinate wraps around to a large one, so one comparison finds the padding on both sides.
        fixed = other & row.one_pixel
        start = staged(m, Mux(fixed, block, line + block + tap_line)[:PLACE_BITS], "start_of_line")
        column = staged(m, Mux(fixed, 0, x + tap_x)[:COORDINATE_BITS], "column")
        in_rows = staged(m, (y + tap_y)[:COORDINATE_BITS], "tap_row") < row.height
        inside = (in_rows & ((column + n)[:COORDINATE_BITS] < row.width) & (n < row.span) for n in range(WINDOW))
        m.d.sync += [
            self.tap.address.eq(start + column),
            self.tap.inside.eq(Cat(inside)),
            self.tap.other.eq(staged(m, other, "was_other")),
            self.tap.pixels.eq(staged(m, Mux(completes & ~row.hold, pixels, 0), "pixels")),
        ]
        return m
