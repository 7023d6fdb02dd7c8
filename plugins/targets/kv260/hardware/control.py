"""The registers of a kernel that XRT manages by the protocol ap_ctrl_hs (UG1393, "Control Requirements")."""

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..abi import BUFFERS, SCALARS
from .axi import ADDRESS_BITS, LITE
from .parts import moves

STATUS, GLOBAL_ENABLE, ENABLE, PENDING = 0x00, 0x04, 0x08, 0x0C


class Control(wiring.Component):
    bus: In(LITE)
    interrupt: Out(1)
    start: Out(1)
    finished: In(1)
    """Each is high for one cycle."""
    program: Out(ADDRESS_BITS)
    weights: Out(ADDRESS_BITS)
    memory: Out(ADDRESS_BITS)
    first: Out(32)
    count: Out(32)

    def elaborate(self, platform: object) -> Module:
        m, bus = Module(), self.bus
        running, done, global_enable, enable, pending = Signal(), Signal(), Signal(), Signal(2), Signal(2)
        plain = {GLOBAL_ENABLE: global_enable, ENABLE: enable}
        for name, offset in (BUFFERS | SCALARS).items():
            value = getattr(self, name)
            plain |= {offset + 4 * half: value.word_select(half, 32) for half in range(len(value) // 32)}

        # A write's address and data may come in either order.
        address, addressed, written = Signal.like(bus.aw.payload.addr), Signal(), bus.w.payload
        m.d.comb += [bus.aw.ready.eq(~addressed & ~bus.b.valid), bus.w.ready.eq(addressed)]
        m.d.sync += self.start.eq(0)
        with m.If(moves(bus.aw)):
            m.d.sync += [address.eq(bus.aw.payload.addr), addressed.eq(1)]
        with m.If(moves(bus.b)):
            m.d.sync += bus.b.valid.eq(0)
        with m.If(moves(bus.w)):
            m.d.sync += [addressed.eq(0), bus.b.valid.eq(1)]
            with m.Switch(address[2:]):
                with m.Case(STATUS // 4), m.If(written.strb[0] & written.data[0] & ~running):
                    m.d.sync += [running.eq(1), self.start.eq(1)]
                with m.Case(PENDING // 4), m.If(written.strb[0]):
                    m.d.sync += pending.eq(pending ^ written.data)
                for offset, register in plain.items():
                    with m.Case(offset // 4):
                        for bit in range(0, len(register), 8):
                            with m.If(written.strb[bit // 8]):
                                m.d.sync += register[bit : bit + 8].eq(written.data[bit : bit + 8])

        m.d.comb += bus.ar.ready.eq(~bus.r.valid)
        with m.If(moves(bus.r)):
            m.d.sync += bus.r.valid.eq(0)
        with m.If(moves(bus.ar)):
            m.d.sync += [bus.r.valid.eq(1), bus.r.payload.data.eq(0)]
            with m.Switch(bus.ar.payload.addr[2:]):
                with m.Case(STATUS // 4):  # ap_start, ap_done, ap_idle, ap_ready
                    m.d.sync += [bus.r.payload.data.eq(Cat(running, done, ~running, done)), done.eq(0)]
                for offset, register in (plain | {PENDING: pending}).items():
                    with m.Case(offset // 4):
                        m.d.sync += bus.r.payload.data.eq(register)

        with m.If(self.finished):  # last, so that a read in the same cycle does not lose it
            m.d.sync += [running.eq(0), done.eq(1), pending.eq(pending | enable)]
        m.d.sync += self.interrupt.eq(global_enable & pending.any())
        return m
