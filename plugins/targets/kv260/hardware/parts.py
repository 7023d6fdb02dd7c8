"""Small pieces that every unit is built from."""

from collections.abc import Callable, Sequence

from amaranth import ClockSignal, Instance, Module, Shape, Signal, Value, signed, unsigned
from amaranth.lib import data, fifo, stream, wiring

from .. import abi


def struct(layout: abi.Layout) -> data.StructLayout:
    return data.StructLayout({name: unsigned(bits) if bits > 0 else signed(-bits) for name, bits in layout.items()})


ROW, TRANSFER, SCALE, ENTRY = map(struct, (abi.ROW, abi.TRANSFER, abi.SCALE, abi.ENTRY))
COUNT = abi.ROW["first_wait"]
VALUE = signed(9)  # a code less its zero point
SUM = signed(32)


def staged(m: Module, value: Value, name: str, cycles: int = 1, *, reset: bool = False) -> Value:
    """The value, so many cycles later. Only what says that data is valid needs a reset."""
    for _ in range(cycles):
        register = Signal(value.shape(), name=name, reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value


def tree(m: Module, values: Sequence[Value], join: Callable[[Value, Value], Value], name: str) -> Value:
    """Joins a power of two of values in pairs, with a cycle for each level."""
    while len(values) > 1:
        values = [staged(m, join(a, b), name) for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def queue(m: Module, name: str, shape: data.Layout | int, depth: int) -> tuple[stream.Interface, stream.Interface]:
    """The two ends of a FIFO."""
    m.submodules[name] = made = fifo.SyncFIFOBuffered(width=Shape.cast(shape).width, depth=depth)
    tail, head = (stream.Signature(shape).create(path=(name, end)) for end in ("tail", "head"))
    m.d.comb += [made.w_data.eq(tail.payload), made.w_en.eq(tail.valid), tail.ready.eq(made.w_rdy)]
    m.d.comb += [head.payload.eq(made.r_data), head.valid.eq(made.r_rdy), made.r_en.eq(head.ready)]
    return tail, head


def moves(port: stream.Interface | wiring.FlippedInterface) -> Value:
    return port.valid & port.ready


def ram(
    m: Module, name: str, style: str, depth: int, latency: int, *, read: Value, write: Value, place: Value, word: Value
) -> Signal:
    """The word at `read`, after `latency` cycles. The module is `templates/engine/engine_ram.v`."""
    result, bits = Signal(len(word), name=name), (depth - 1).bit_length()
    sizes = {"p_WIDTH": len(word), "p_DEPTH": depth, "p_ADDRESS_BITS": bits, "p_LATENCY": latency, "p_STYLE": style}
    ports = {"i_write": write, "i_write_address": place[:bits], "i_write_data": word, "i_read_address": read[:bits]}
    m.submodules[f"{name}_ram"] = Instance("engine_ram", i_clk=ClockSignal(), o_read_data=result, **sizes, **ports)
    return result
