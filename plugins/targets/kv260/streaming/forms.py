"""The forms of a layer: each is a chain of processes, at one degree of parallelism."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..abi import HIGHEST, LOWEST, TABLE_WORDS
from ..estimate import Resources, total
from ..network import Add, Convolve, Gather, GlobalPool, Layer, Map, MaxPool, Multiply, Window
from . import costs
from .lowering import is_depthwise
from .processes import ALWAYS, Memory, Part, Port, Process, Token
from .scaling import Scaling

MAX_LANES = 32
MAX_PRODUCTS = 512  # a cycle, in one layer
MAX_TOKEN_BYTES = 512  # UG1399 limits a packed struct to 4,096 bits
PORT_BYTES = (4, 8, 16)  # the widths at which weights can be loaded
WINDOW_PIECES = (1, 2, 3, 4)  # a convolution may take each window over several cycles
FIRST, LAST, ALL = slice(1), slice(-1, None), slice(None)

Form: TypeAlias = list[Process]

Integer = TypeVar("Integer", bound=np.integer)


def stored_channels(stored: Map) -> int:
    """Rounded up to a multiple of 4, so that a pruned layer can still work on several at a time."""
    return stored.channels if stored.channels <= 2 else -(-stored.channels // 4) * 4


def forms(layer: Layer, image: Map, loadable: bool) -> Iterator[Form]:
    """A kernel has a port for the weights of one `loadable` layer at most."""
    source = layer.inputs[0]
    channels = source.channels if source is image else stored_channels(source)
    for lanes in [channels] if source is image else _divisors(channels):
        if isinstance(layer.operator, Convolve) and not is_depthwise(layer):
            chains = _convolutions(layer, layer.operator, channels, lanes, loadable)
        else:
            chains = iter([_channelwise(layer, channels // lanes, lanes)])
        for chain in chains:
            if all(process.writes[0].token.lanes <= MAX_TOKEN_BYTES for process in chain):
                yield [*chain, *_table(layer, chain[-1].writes[0].token.lanes if chain else lanes)]


def regrouping(values: int, taken: Token, given: Token) -> Form:
    """From one width of token to another."""
    if taken == given:
        return []
    narrow, wide = sorted((taken.lanes, given.lanes))
    ports = (
        Port(taken, (ALL, FIRST if taken.lanes == wide else ALL)),
        Port(given, (ALL, LAST if given.lanes == wide else ALL)),
    )
    loops = values // wide, wide // narrow
    return [_process("regroup", {"TOKENS": values // narrow}, loops, ports, costs.moving(wide * 8))]


def entrance(image: Map, codes: NDArray[np.int8], red_first: bool) -> Form:
    """From DDR to the network's input. `codes` is (channel, pixel value)."""
    words, word, pixel = image.pixels * 3 // 4, Port(Token(4)), Port(Token(3))
    settings, three_in_four = {"PIXELS": image.pixels, "RED_FIRST": red_first}, Port(word.token, (ALL, slice(3)))
    return [
        Process("fetch", {"WORDS": words}, (words,), (), (word,), costs.fetch()),
        Process("unpack", settings, (image.pixels // 4, 4), (three_in_four,), (pixel,), costs.moving(64)),
        _activation(np.roll(codes, -LOWEST, axis=1), image.pixels, pixel),  # the bytes are read as signed
    ]


def _divisors(channels: int) -> list[int]:
    """Powers of two only: then of any two widths, one divides the other."""
    return [1 << n for n in range(MAX_LANES.bit_length()) if channels % (1 << n) == 0]


def _padded(values: NDArray[Integer], *sizes: int) -> NDArray[Integer]:
    padded = np.zeros((*sizes, *values.shape[len(sizes) :]), values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def _rom(name: str, values: NDArray[np.integer], lanes: int, banked: bool = False) -> Memory:
    words = values.reshape(-1, lanes)
    return Memory(name, len(words), Token(lanes, values.itemsize * 8), words, banked)


def _process(
    template: str,
    settings: dict[str, int],
    loops: tuple[int, ...],
    ports: tuple[Port, ...],
    logic: Resources,
    buffer: Part | None = None,
    own: tuple[Memory, ...] = (),
    scale: Part | None = None,
) -> Process:
    """The last port is the one that it writes."""
    parts = tuple(part for part in (buffer, scale) if part)
    memories = (*(buffer.memories if buffer else ()), *own, *(scale.memories if scale else ()))
    logic = total([logic, *(part.logic for part in parts)])
    return Process(template, settings, loops, ports[:-1], ports[-1:], logic, memories, parts)


def _requantizer(layer: Layer, scaling: Scaling, lanes: int) -> Part:
    channels = stored_channels(layer.output)
    names = "GROUPS CHANNELS TOTAL_BITS MULTIPLIER_BITS OFFSET_SHIFT SHIFT LOW HIGH"
    values = channels // lanes, lanes, *scaling[2:], layer.rescale.low, layer.rescale.high
    constants = {"multipliers": scaling.multipliers, "offsets": scaling.offsets}
    roms = tuple(_rom(name, _padded(numbers, channels), lanes) for name, numbers in constants.items())
    settings = dict(zip(names.split(), values, strict=True))
    return Part("Scale", "Requantizer", settings, costs.requantizer(lanes, scaling), roms)


def _line_buffer(
    layer: Layer, window: Window, groups: int, lanes: int, given: Token
) -> tuple[tuple[int, ...], tuple[Port, Port], Part]:
    """The loops and ports of a process that has one, and the buffer."""
    size, outputs, (tall, wide), (top, left) = (
        layer.inputs[0].shape[1:],
        layer.output.shape[1:],
        window.kernel,
        window.before,
    )
    ends = tuple(
        slice(kernel - 1, kernel + (count - 1) * stride, stride)
        for kernel, stride, count in zip(window.kernel, window.stride, outputs, strict=True)
    )
    rows, columns = max(top + size[0], ends[0].stop), max(left + size[1], ends[1].stop)
    padding = LOWEST if isinstance(layer.operator, MaxPool) else layer.zeros[0]
    names = "ROWS COLUMNS GROUPS TOP LEFT HEIGHT WIDTH KERNEL_HEIGHT KERNEL_WIDTH STRIDE_Y STRIDE_X PADDING CHANNELS"
    values = rows, columns, groups, top, left, *size, tall, wide, *window.stride, padding, lanes
    lines = Memory("lines", columns * groups, Token(max((tall - 1) * lanes, 1)))
    logic = costs.line_buffer(tall * lanes * 8, (wide - 1) * groups + 1)
    part = Part("Buffer", "LineBuffer", dict(zip(names.split(), values, strict=True)), logic, (lines,))
    taken = Port(Token(lanes), (slice(top, top + size[0]), slice(left, left + size[1])))
    return (rows, columns, groups), (taken, Port(given, ends)), part


def _convolutions(layer: Layer, operator: Convolve, channels: int, lanes: int, loadable: bool) -> Iterator[Form]:
    window, outputs, groups = operator.window, stored_channels(layer.output), channels // lanes
    size, pixels, scaling = layer.inputs[0].shape[1:], layer.output.pixels, Scaling.of(layer)
    # The input of a pointwise or dense layer arrives as the very vectors that it needs.
    direct = not any(window.before + window.after) and (
        window.kernel == size or window.kernel == window.stride == (1, 1)
    )
    whole = Token(lanes if direct else lanes * prod(window.kernel))
    weights = _padded(operator.weights, outputs, channels).reshape(outputs, groups, lanes, *window.kernel)
    weights = weights.transpose((0, 3, 4, 1, 2) if direct else (0, 1, 4, 3, 2)).reshape(outputs, -1)
    for pe, pieces in product(_divisors(outputs), [1] if direct else WINDOW_PIECES):
        simd, folds = whole.lanes // pieces, outputs // pe
        if whole.lanes % pieces or pe * simd > MAX_PRODUCTS:
            continue
        terms, before = weights.shape[1] // simd, []
        if not direct:
            loops, ports, buffer = _line_buffer(layer, window, groups, lanes, whole)
            before.append(_process("windows", {}, loops, ports, costs.windows(whole.bits), buffer))
            before[0].pause = folds * pieces - 1
        rom = _rom("weights", weights.reshape(folds, pe, terms, simd).swapaxes(1, 2), pe * simd)
        rom.loadable = loadable and pe * simd in PORT_BYTES
        products = _process(
            "products",
            {"VECTORS": pixels, "FOLDS": folds, "TERMS": terms, "SIMD": simd, "PE": pe},
            (pixels, folds, terms),
            (Port(Token(simd), (ALL, FIRST)), Port(Token(pe), (ALL, ALL, LAST))),
            costs.products(simd, pe, scaling.total_bits),
            own=(Memory("held", terms, Token(simd)), rom),
            scale=_requantizer(layer, scaling, pe),
        )
        yield [*before, *regrouping(pixels * weights.shape[1], whole, Token(simd)), products]


def _channelwise(layer: Layer, groups: int, lanes: int) -> Form:
    pixels, codes = layer.inputs[0].pixels, Port(Token(lanes))
    if isinstance(layer.operator, Gather):
        return []
    if isinstance(layer.operator, MaxPool):
        window = layer.operator.window
        loops, ports, buffer = _line_buffer(layer, window, groups, lanes, codes.token)
        return [_process("max_pool", {}, loops, ports, costs.pool(prod(window.kernel), lanes), buffer)]
    scaling = Scaling.of(layer)
    scale, settings = _requantizer(layer, scaling, lanes), {"PIXELS": pixels, "GROUPS": groups}
    match layer.operator:
        case Convolve(window, weights):
            taps, average = prod(window.kernel), (weights == 1).all()
            kernels = np.ones((lanes, *window.kernel), np.int8) if average else _padded(weights, groups * lanes)
            rom = _rom("weights", kernels.reshape(-1, lanes, *window.kernel).transpose(0, 3, 2, 1), taps * lanes)
            loops, ports, buffer = _line_buffer(layer, window, groups, lanes, codes.token)
            logic = (costs.pool if average else costs.depthwise)(taps, lanes)
            return [_process("depthwise", {"KERNELS": rom.words}, loops, ports, logic, buffer, (rom,), scale)]
        case GlobalPool(largest):
            settings["LARGEST"] = largest
            logic, ports = (
                costs.global_pool(groups * lanes, lanes, scaling.total_bits),
                (codes, Port(codes.token, (LAST,))),
            )
            return [_process("global_pool", settings, (pixels, groups), ports, logic, scale=scale)]
    multiplies, one_pixel = isinstance(layer.operator, Multiply), layer.inputs[1].pixels < pixels
    gains = layer.operator.gains if isinstance(layer.operator, Add) else (1, 1)
    settings |= {"ONE_PIXEL": one_pixel, "PRODUCT": multiplies}
    settings.update(zip(("ZERO", "OTHER_ZERO", "GAIN", "OTHER_GAIN"), layer.zeros + gains, strict=True))
    other, held = (
        Port(codes.token, (FIRST,) if one_pixel else ALWAYS),
        Memory("held", groups if one_pixel else 1, codes.token),
    )
    logic = costs.combine(lanes, multiplies)
    return [_process("combine", settings, (pixels, groups), (codes, other, codes), logic, own=(held,), scale=scale)]


def _table(layer: Layer, lanes: int) -> Form:
    """The activation. A layer that only picks codes has its rescaling in there too."""
    table, steps, every_code = layer.table, layer.rescale, np.arange(LOWEST, HIGHEST + 1)
    if isinstance(layer.operator, MaxPool | Gather):
        codes = ((every_code[:, None] - layer.zeros[0]) * steps.multiplier + steps.offset) >> steps.shift
        codes = codes.clip(steps.low, steps.high).T
        if table is not None:
            table = np.take_along_axis(table, codes - LOWEST, axis=1)
        elif (codes != every_code).any():
            table = codes.astype(np.int8)
    if table is None:
        return []
    channels = stored_channels(layer.output)
    tables = table[[0] * lanes] if (table == table[0]).all() else _padded(table, channels)
    return [_activation(tables, layer.output.pixels * channels // lanes, Port(Token(lanes)))]


def _activation(tables: NDArray[np.int8], tokens: int, port: Port) -> Process:
    lanes = port.token.lanes
    rom = _rom("tables", tables.reshape(-1, lanes, TABLE_WORDS).swapaxes(1, 2), lanes, banked=True)
    settings = {"TOKENS": tokens, "TABLES": len(tables) // lanes}
    return Process("activate", settings, (tokens,), (port,), (port,), costs.moving(port.token.bits), (rom,))
