"""From a network in integers to the engine's layer table and weight blob."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import network as net
from .abi import FIELDS, LANES, MAX_TAPS, NONE, STRIP_PIXELS, TABLE_WORDS, TILE_WORDS, Operation, blocks
from .memory import allocate, words
from .network import Layer, Map, Network, Unsupported, Window, refusal

OFFSET_LOW_BITS = 31
MAX_MEMORY_WORDS = 2**30 // LANES
MAX_REACH = 2**15  # of a stride, dilation or padding: keeps the engine's coordinates within 32 bits

Fields = dict[str, int]


@dataclass(frozen=True)
class Assembly:
    program: bytes
    weights: bytes
    rows: tuple[Fields, ...]
    """The layer table, which the program starts with."""
    addresses: dict[Map, int]
    memory_words: int


def assemble(network: Network) -> Assembly:
    assembler = _Assembler(network)
    rows = []
    for layer in network.layers:
        try:
            rows.append(assembler.row(layer))
        except Unsupported as reason:
            raise refusal(layer.node, reason) from None
    table = np.array([[row[name] for name in FIELDS] for row in rows], "<i4")
    used = max(address + words(stored) for stored, address in assembler.addresses.items())
    program = table.tobytes() + assembler.numbers.data
    return Assembly(program, bytes(assembler.weights.data), tuple(rows), assembler.addresses, used)


class _Section:
    """Arrays laid end to end. Equal ones are kept once."""

    def __init__(self, kind: str, unit_bytes: int, start: int = 0) -> None:
        self.kind, self.unit_bytes, self.start = kind, unit_bytes, start
        self.data = bytearray()
        self.addresses: dict[bytes, int] = {}

    def place(self, array: ArrayLike) -> int:
        data = np.asarray(array).astype(self.kind).tobytes()
        if data not in self.addresses:
            self.addresses[data] = self.start + len(self.data) // self.unit_bytes
            self.data += data
        return self.addresses[data]


class _Assembler:
    def __init__(self, network: Network) -> None:
        self.addresses = allocate(network)
        self.numbers = _Section("<i4", 4, start=len(network.layers) * len(FIELDS))
        self.weights = _Section("i1", LANES)

    def row(self, layer: Layer) -> Fields:
        source, output = layer.inputs[0], layer.output
        if max(source.width, output.width) > STRIP_PIXELS:
            raise Unsupported(f"its maps are wider than the limit of {STRIP_PIXELS} pixels")
        if any(self.addresses[stored] + words(stored) > MAX_MEMORY_WORDS for stored in (*layer.inputs, output)):
            raise Unsupported(f"the feature maps alive there take over {MAX_MEMORY_WORDS * LANES >> 20} MiB")
        fields = dict.fromkeys(FIELDS, 0) | {"in_zero": layer.zeros[0], "strip_rows": STRIP_PIXELS // output.width}
        for side, stored in (("in", source), ("out", output)):
            fields[f"{side}_address"], fields[f"{side}_blocks"] = self.addresses[stored], blocks(stored.channels)
            fields[f"{side}_height"], fields[f"{side}_width"] = stored.height, stored.width
        return fields | self._operator(layer) | self._finish(layer)

    def _operator(self, layer: Layer) -> Fields:
        source = layer.inputs[0]
        match layer.operator:
            case net.Convolve(window, weights, groups) if groups == source.channels == len(weights):
                kernels = _by_lanes(weights.reshape(groups, -1))
                return _window(layer, window, Operation.DEPTHWISE) | {"weights": self.weights.place(kernels)}
            case net.Convolve() as operator:
                return self._convolution(layer, operator)
            case net.MaxPool(window):
                return _window(layer, window, Operation.MAX_POOL)
            case net.AveragePool(window, counts_padding):
                top, left, bottom, right = window.before + window.after if counts_padding else (0, 0, 0, 0)
                fields = _window(layer, window, Operation.AVERAGE_POOL) | {"count_top": -top, "count_left": -left}
                return fields | {"count_bottom": source.height + bottom, "count_right": source.width + right}
            case net.GlobalPool(largest):
                return {"operation": Operation.GLOBAL_MAX if largest else Operation.GLOBAL_SUM}
            case net.Add((gain, other_gain)):
                return self._other(layer) | {"operation": Operation.ADD, "in_gain": gain, "other_gain": other_gain}
            case net.Resample(rows, columns):
                return {"operation": Operation.RESAMPLE, "details": self.numbers.place(np.concatenate([rows, columns]))}
            case net.Gather() as gather:
                return self._routes(gather)
            case _:
                return self._other(layer) | {"operation": Operation.MULTIPLY}

    def _convolution(self, layer: Layer, operator: net.Convolve) -> Fields:
        """Each output block reads only the run of input blocks that holds its groups; other weights there are 0."""
        outputs, inputs, *kernel = operator.weights.shape
        starts = np.arange(outputs) // (outputs // operator.groups) * inputs
        runs = [
            (part[0] // LANES, blocks(part[-1] + inputs)) for part in np.split(starts, range(LANES, outputs, LANES))
        ]
        count = int(max(end - first for first, end in runs))
        fields = _window(layer, operator.window, Operation.CONVOLVE, count)
        firsts = [min(first, blocks(layer.inputs[0].channels) - count) for first, _ in runs]
        spread = np.zeros((outputs, count * LANES, *kernel), np.int8)
        for channel, weights in enumerate(operator.weights):
            start = starts[channel] - firsts[channel // LANES] * LANES
            spread[channel, start : start + inputs] = weights
        taps = spread.reshape(outputs, count, LANES, -1).swapaxes(2, 3)  # output, block, position, input lane
        return fields | {"weights": self.weights.place(_by_lanes(taps)), "details": self.numbers.place(firsts)}

    def _other(self, layer: Layer) -> Fields:
        other = layer.inputs[1]
        shape = {"other_one_pixel": int(other.pixels == 1), "other_one_channel": int(other.channels == 1)}
        return {"other_address": self.addresses[other], "other_zero": layer.zeros[1], **shape}

    def _routes(self, gather: net.Gather) -> Fields:
        by_block: list[dict[int, list[int]]] = [{} for _ in range(blocks(len(gather.picks)))]
        for index, (source, channel) in enumerate(gather.picks):
            address = self.addresses[source] + channel // LANES * source.pixels
            by_block[index // LANES].setdefault(address, [NONE] * LANES)[index % LANES] = channel % LANES
        routes = np.full((len(by_block), max(map(len, by_block)), 1 + LANES), NONE)
        for block, found in enumerate(by_block):
            routes[block, : len(found)] = [[address, *lanes] for address, lanes in found.items()]
        return {"operation": Operation.GATHER, "routes": routes.shape[1], "details": self.numbers.place(routes)}

    def _finish(self, layer: Layer) -> Fields:
        steps = layer.rescale
        scales = np.stack([steps.multiplier, steps.shift, *np.divmod(steps.offset, 2**OFFSET_LOW_BITS)], axis=1)
        fields = {"scales": self.numbers.place(_by_lanes(scales)), "out_low": steps.low, "out_high": steps.high}
        if layer.table is None:
            return fields | {"table": NONE}
        shared = (layer.table == layer.table[0]).all()
        tables = np.tile(layer.table[0], (LANES, 1)) if shared else layer.table
        return fields | {"table": self.weights.place(_by_lanes(tables)), "table_step": 0 if shared else TABLE_WORDS}


def _by_lanes(array: NDArray[np.integer]) -> NDArray[np.integer]:
    """(channels, ...) as (blocks, ..., LANES), with zeros past the last channel."""
    padded = np.pad(array, [(0, -len(array) % LANES), *[(0, 0)] * (array.ndim - 1)])
    return np.moveaxis(padded.reshape(-1, LANES, *array.shape[1:]), 1, -1)


def _window(layer: Layer, window: Window, operation: Operation, group_blocks: int = 1) -> Fields:
    """The window's fields, and the tallest strip whose input rows fit the tile."""
    source = layer.inputs[0]
    if (taps := window.kernel[0] * window.kernel[1] * group_blocks) > MAX_TAPS:
        raise Unsupported(f"its kernel has {taps} taps of {LANES} channels, and the limit is {MAX_TAPS}")
    if max(window.stride + window.dilation + window.before + window.after) >= MAX_REACH:
        raise Unsupported(f"its strides, dilations and padding must be below {MAX_REACH}")
    row_words = source.width * (blocks(source.channels) if operation == Operation.CONVOLVE else 1)
    rows, room = STRIP_PIXELS // layer.output.width, TILE_WORDS // row_words
    if room < source.height:
        if room < window.span(0):
            raise Unsupported(f"the input under one output row is over the {TILE_WORDS * LANES >> 10} KiB on chip")
        rows = min(rows, (room - window.span(0)) // window.stride[0] + 1)
    names = "kernel_height", "kernel_width", "stride_y", "stride_x", "dilation_y", "dilation_x", "pad_top", "pad_left"
    fields = dict(zip(names, window.kernel + window.stride + window.dilation + window.before, strict=True))
    return fields | {"operation": operation, "group_blocks": group_blocks, "strip_rows": rows}
