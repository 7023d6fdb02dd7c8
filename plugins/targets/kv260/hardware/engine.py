"""The top level: the units joined, behind pins with the names that Vitis expects of an RTL kernel."""

from amaranth import ClockDomain, Elaboratable, Module, Signal
from amaranth.lib import wiring

from .axi import WRITES
from .control import Control
from .core import Core
from .fetcher import Fetcher
from .loader import Loader
from .parts import COUNT, staged
from .writer import Writer


class Engine(Elaboratable):
    def __init__(self) -> None:
        self.m = m = Module()
        clock, reset_n, interrupt = Signal(name="ap_clk"), Signal(name="ap_rst_n"), Signal(name="interrupt")
        self.pins = [clock, reset_n, interrupt]
        m.domains.sync = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(clock), domain.rst.eq(~reset_n)]

        m.submodules.control = control = Control()
        m.submodules.fetcher = fetcher = Fetcher()
        m.submodules.constants = constants = Loader()
        m.submodules.maps = maps = Loader()
        m.submodules.core = core = Core()
        m.submodules.writer = writer = Writer()
        m.d.comb += [fetcher.base.eq(control.program), constants.base.eq(control.weights)]
        m.d.comb += [maps.base.eq(control.memory), writer.base.eq(control.memory)]
        m.d.comb += [fetcher.start.eq(control.start), fetcher.first.eq(control.first), fetcher.count.eq(control.count)]
        m.d.comb += [unit.clear.eq(control.start) for unit in (constants, maps, core, writer)]
        for loader, rows, writes in ((maps, fetcher.maps, core.maps), (constants, fetcher.constants, core.constants)):
            wiring.connect(m, rows, loader.rows)
            wiring.connect(m, loader.writes, writes)
            m.d.comb += [loader.computed.eq(core.computed), loader.stored.eq(writer.stored)]
        wiring.connect(m, fetcher.work, core.rows)
        wiring.connect(m, core.stores, writer.spans)
        m.d.comb += [core.maps_loaded.eq(maps.loaded), core.constants_loaded.eq(constants.loaded)]
        m.d.comb += [writer.word.eq(core.word), writer.valid.eq(core.valid), core.pause.eq(writer.crowded)]

        # The counts are those of the last launch until two cycles after the start.
        running, finished = Signal(), staged(m, maps.loaded + constants.loaded + core.computed, "rows_finished")
        m.d.sync += control.finished.eq(0)
        with m.If(staged(m, control.start, "started", reset=True)):
            m.d.sync += running.eq(1)
        with m.Elif(running & (finished == control.count[:COUNT]) & writer.idle):
            m.d.sync += [running.eq(0), control.finished.eq(1)]

        m.d.comb += interrupt.eq(control.interrupt)
        self._expose("s_axi_control", control.bus)
        # Vitis wants all five channels of a port, so two ports have write channels that stay idle.
        for index, (reads, writes) in enumerate([(fetcher.bus, None), (constants.bus, None), (maps.bus, writer.bus)]):
            self._expose(f"m_axi_gmem{index}", reads)
            self._expose(f"m_axi_gmem{index}", writes or WRITES.create())

    def elaborate(self, platform: object) -> Module:
        return self.m

    def _expose(self, port: str, bus: wiring.PureInterface) -> None:
        for (channel, part), member, value in bus.signature.flatten(bus):
            fields = {name: value[name] for name, _ in value.shape()} if part == "payload" else {part: value}
            for name, inner in fields.items():
                self.pins.append(pin := Signal(len(inner), name=f"{port}_{channel}{name}"))
                self.m.d.comb += pin.eq(inner) if member.flow == wiring.Out else inner.eq(pin)
