"""AXI4 and AXI4-Lite as a master sees them, and the unit that cuts a transfer into bursts."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..abi import LANES, ROW_WORDS, WORD_BITS
from .parts import COUNT, moves

ADDRESS_BITS, CONTROL_ADDRESS_BITS = 64, 12
BYTE_BITS = 4  # of an address, below the word
BURST_WORDS = 16  # the longest that the Zynq's memory ports pass on whole


def _channel(**fields: int) -> stream.Signature:
    return stream.Signature(data.StructLayout(fields))


REQUEST = _channel(id=1, addr=ADDRESS_BITS, len=8, size=3, burst=2, lock=1, cache=4, prot=3, qos=4)
READS = wiring.Signature({"ar": Out(REQUEST), "r": In(_channel(id=1, data=WORD_BITS, resp=2, last=1))})
WRITES = wiring.Signature(
    {"aw": Out(REQUEST), "w": Out(_channel(data=WORD_BITS, strb=LANES, last=1)), "b": In(_channel(id=1, resp=2))}
)
LITE = wiring.Signature(
    {
        **dict.fromkeys(("aw", "ar"), Out(_channel(addr=CONTROL_ADDRESS_BITS))),
        "w": Out(_channel(data=32, strb=4)),
        "b": In(_channel(resp=2)),
        "r": In(_channel(data=32, resp=2)),
    }
)
SPAN = _channel(address=COUNT + ROW_WORDS, words=COUNT + ROW_WORDS)
"""Words of a buffer: at least one."""
BURST = _channel(address=ADDRESS_BITS - BYTE_BITS, words=BURST_WORDS.bit_length(), final=1)


class Bursts(wiring.Component):
    """No burst crosses a multiple of BURST_WORDS words, so none crosses 4 KiB."""

    base: In(ADDRESS_BITS)
    spans: In(SPAN)
    bursts: Out(BURST)

    def elaborate(self, platform: object) -> Module:
        m, span, burst = Module(), self.spans.payload, self.bursts.payload
        left = Signal.like(span.words)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.spans.ready.eq(1)
                m.d.sync += [burst.address.eq(self.base[BYTE_BITS:] + span.address), left.eq(span.words)]
                with m.If(self.spans.valid):
                    m.next = "measure"
            with m.State("measure"):
                room = (BURST_WORDS - burst.address % BURST_WORDS).as_unsigned()
                m.d.sync += [burst.words.eq(Mux(left <= room, left, room)), burst.final.eq(left <= room)]
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.bursts.valid.eq(1)
                with m.If(self.bursts.ready):
                    m.d.sync += [burst.address.eq(burst.address + burst.words), left.eq(left - burst.words)]
                    m.next = "measure"
                    with m.If(burst.final):
                        m.next = "idle"
        return m


def request(m: Module, channel: stream.Interface, bursts: stream.Interface) -> None:
    """Puts each burst that is taken on an address channel, which must be free by then."""
    fields = channel.payload
    # Whole words, incrementing, and of normal memory that is not cached, as Vitis HLS's kernels ask.
    m.d.comb += [fields.size.eq(BYTE_BITS), fields.burst.eq(1), fields.cache.eq(0b0011)]
    m.d.comb += [each.eq(0) for each in (fields.id, fields.lock, fields.prot, fields.qos)]
    with m.If(moves(bursts)):
        m.d.sync += fields.addr.eq(Cat(Const(0, BYTE_BITS), bursts.payload.address))
        m.d.sync += [fields.len.eq(bursts.payload.words - 1), channel.valid.eq(1)]
    with m.Elif(channel.ready):
        m.d.sync += channel.valid.eq(0)
