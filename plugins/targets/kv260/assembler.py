"""From a network in integers to the engine's layer table and weight blob."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from . import abi, listing
from . import network as net
from .abi import DEPTHWISE_TAPS, LANES, PIXELS, STAGING_WORDS, WINDOW, Operation, blocks
from .memory import allocate, words
from .network import Layer, Map, Network, Rescale, Unsupported, Window, refusal
from .schedule import Blob, Fields, Schedule

MAX_MEMORY_WORDS = 2**30 // LANES
MAX_REACH = 2**15  # of a stride, dilation or padding: keeps the engine's coordinates within their bits
STRIP_WORDS = 4096  # loaded at a time, where a layer allows it: the next strips then load while this one is computed
MAX_RESULTS, MAX_ROWS = 2**16, 2**12  # of one row of the table


@dataclass(frozen=True)
class Assembly:
    rows: list[Fields]
    """The layer table."""
    frame: range
    """The rows that compute a frame."""
    layers: list[range]
    """The part of `frame` that computes each layer."""
    checks: list[range]
    """For each layer, rows that compute it alone, from DDR to DDR, where `selftest` can see its result."""
    weights: bytes
    addresses: dict[Map, int]
    memory_words: int

    def program(self) -> bytes:
        return abi.pack(abi.ROW, {name: [row[name] for row in self.rows] for name in abi.ROW}, abi.ROW_WORDS).tobytes()


def assemble(network: Network, checks: bool = True) -> Assembly:
    blob, addresses = Blob(), allocate(network)
    whole = Schedule(blob, addresses, allocate(network, on_chip=True), {output.map for output in network.outputs})
    layers = [_add(whole, layer) for layer in network.layers]
    rows, alone = list(whole.rows), []
    for layer in network.layers if checks else ():
        _add(single := Schedule(blob, addresses, {}, set()), layer)
        alone.append(range(len(rows), len(rows) + len(single.rows)))
        rows += single.rows
    used = max(address + words(stored) for stored, address in addresses.items())
    return Assembly(rows, range(len(whole.rows)), layers, alone, bytes(blob.data), addresses, used)


def _add(schedule: Schedule, layer: Layer) -> range:
    first = len(schedule.rows)
    try:
        _LayerRows(schedule, layer).add()
    except Unsupported as reason:
        raise refusal(layer.node, reason) from None
    return range(first, len(schedule.rows))


class _LayerRows:
    """A row for each strip of the layer's output and each of its blocks."""

    def __init__(self, schedule: Schedule, layer: Layer) -> None:
        self.schedule, self.layer, self.source, self.output = schedule, layer, layer.inputs[0], layer.output
        self.blocks = range(blocks(self.output.channels))
        self.scales = _scales(layer.rescale)
        self.tables = None if layer.table is None else _by_lanes(layer.table, "edge").swapaxes(1, 2)
        self.staged = any(stored not in schedule.on_chip for stored in layer.inputs)

    def add(self) -> None:
        if max(self.source.width, self.output.width) > abi.MAX_WIDTH:
            raise Unsupported(f"its maps are wider than the limit of {abi.MAX_WIDTH} pixels")
        if any(
            self.schedule.in_ddr[each] + words(each) > MAX_MEMORY_WORDS for each in (*self.layer.inputs, self.output)
        ):
            raise Unsupported(f"the feature maps alive there take over {MAX_MEMORY_WORDS * LANES >> 20} MiB")
        match self.layer.operator:
            case net.Convolve(window, weights, groups) if groups == self.source.channels == len(weights):
                self._depthwise(window, weights)
            case net.Convolve() as operator:
                self._dense(operator)
            case net.MaxPool(window):
                self._max_pool(window)
            case net.AveragePool(window, counts_padding):
                self._check(window)
                self._listed(listing.averaging(window, counts_padding, self.source, self.output))
            case net.Resample(rows, columns):
                self._listed(listing.resampling(rows, columns))
            case net.GlobalPool(largest):
                self._global(Operation.MAX if largest else Operation.SUM)
            case net.Add((gain, other_gain)):
                self._pair({"operation": Operation.SUM, "gain": gain, "other_gain": other_gain})
            case net.Gather(picks):
                self._gather(picks)
            case _:
                self._pair({"operation": Operation.MULTIPLY})

    def _finish(self, fields: Fields, block: int, pixels: range) -> None:
        schedule, steps = self.schedule, self.layer.rescale
        fields = fields | {"scales": schedule.constant(Operation.LOAD_SCALES, self.scales[block])}
        if self.tables is not None:
            fields |= {"activate": 1, "table": schedule.constant(Operation.LOAD_TABLE, self.tables[block])}
        ends = {"zero": self.layer.zeros[0], "low": steps.low, "high": steps.high}
        schedule.compute(fields | ends | schedule.result(self.output, block, pixels))

    def _dense(self, operator: net.Convolve) -> None:
        """Each output block reads only the run of input blocks that holds its groups; other weights there are 0."""
        outputs, inputs, *kernel = operator.weights.shape
        starts = np.arange(outputs) // (outputs // operator.groups) * inputs
        runs, weights = [], []
        for first in range(0, outputs, LANES):
            own = starts[first : first + LANES].tolist()
            runs.append(run := range(own[0] // LANES, blocks(own[-1] + inputs)))
            spread = np.zeros((LANES, len(run) * LANES, *kernel), np.int8)
            for lane, start in enumerate(own):
                spread[lane, start - run.start * LANES :][:inputs] = operator.weights[first + lane]
            weights.append(spread.reshape(LANES, len(run), LANES, -1).transpose(1, 3, 0, 2))  # block, tap, lane, slot
        group = PIXELS if operator.window.stride[1] <= 2 else 1
        fields = {"operation": Operation.DENSE, "group": group, "tap_columns": kernel[1]}
        self._slide(operator.window, fields | {"tap_step": operator.window.dilation[1]}, runs, weights)

    def _depthwise(self, window: Window, weights: NDArray[np.int8]) -> None:
        (height, width), stride = window.kernel, window.stride[1]

        def taps(group: int) -> int:
            """Those of a kernel's row that lie within the window for every pixel of the group."""
            return min(DEPTHWISE_TAPS, WINDOW - (group - 1) * stride) if window.dilation[1] == 1 else 1

        def cycles(group: int) -> int:
            return -(-self.output.width // group) * max(height * -(-width // taps(group)), group)

        group = min(range(1, (PIXELS if stride <= 2 else 1) + 1), key=cycles)
        each, pieces = taps(group), -(-width // taps(group))
        cut = np.pad(weights[:, 0], [(0, 0), (0, 0), (0, pieces * each - width)]).reshape(len(weights), -1, each)
        slots = _by_lanes(np.pad(cut, [(0, 0), (0, 0), (0, LANES - each)])).swapaxes(1, 2)  # block, tap, lane, slot
        fields = {"operation": Operation.DEPTHWISE, "group": group, "tap_columns": pieces}
        self._slide(window, fields | {"tap_step": each * window.dilation[1]}, self._own_blocks(), list(slots))

    def _max_pool(self, window: Window) -> None:
        """A kernel's row is covered by equal pieces, which may overlap."""
        width, dilation = window.kernel[1], window.dilation[1]
        spans = range(1, min(width, WINDOW if dilation == 1 else 1) + 1)
        covers = [((width - span) // step + 1, span, step) for span in spans for step in range(1, span + 1)]
        pieces, span, step = min(cover for cover in covers if (width - cover[1]) % cover[2] == 0)
        fields = {"operation": Operation.MAX, "gain": 1, "group": 1, "span": span, "tap_columns": pieces}
        self._slide(window, fields | {"tap_step": step * dilation}, self._own_blocks(), None)

    def _own_blocks(self) -> list[range]:
        return [range(block, block + 1) for block in self.blocks]

    def _check(self, window: Window, depth: int = 1) -> None:
        if (taps := window.kernel[0] * window.kernel[1] * depth) > abi.MAX_TAPS:
            raise Unsupported(f"its kernel has {taps} taps of {LANES} channels, and the limit is {abi.MAX_TAPS}")
        if max(window.stride + window.dilation + window.before + window.after) >= MAX_REACH:
            raise Unsupported(f"its strides, dilations and padding must be below {MAX_REACH}")
        if min(window.span(0), self.source.height) * self.source.width * depth > STAGING_WORDS:
            raise Unsupported(f"the input under one output row is over the {STAGING_WORDS * LANES >> 10} KiB on chip")

    def _slide(
        self, window: Window, fields: Fields, runs: Sequence[range], weights: Sequence[NDArray[np.int8]] | None
    ) -> None:
        source, output, depth = self.source, self.output, max(map(len, runs))
        self._check(window, depth)
        (stride_y, stride_x), span = window.stride, window.span(0)
        count = min(MAX_RESULTS // output.width, MAX_ROWS)
        if self.staged:  # a strip is a few times the kernel's height, or its rows would be loaded many times
            room = min(max(STRIP_WORDS // (source.width * depth), 3 * span), STAGING_WORDS // (source.width * depth))
            count = min(count, max(room - span, 0) // stride_y + 1)
        steps = {"stride_y": stride_y, "row_step": stride_y * source.width, "dilation_y": window.dilation[0]}
        steps |= {"tap_rows": window.kernel[0], "tap_row_step": window.dilation[0] * source.width}
        steps |= {"left": -window.before[1], "group_step": fields["group"] * stride_x, "strided": int(stride_x == 2)}
        pointwise = window.kernel == window.stride == (1, 1) and source.shape[1:] == output.shape[1:]
        for rows in _pieces(output.height, count):
            top = rows.start * stride_y - window.before[0]
            seen = range(max(top, 0), min(top + (len(rows) - 1) * stride_y + span, source.height))
            pixels = range(seen.start * source.width, seen.stop * source.width)
            above = top - seen.start
            shape = {"rows": len(rows), "columns": output.width, "height": len(seen), "width": source.width}
            if pointwise:  # as one long row, no group is left partly empty at each row's end
                shape = {"columns": len(pixels), "width": len(pixels)}
            for block, run in enumerate(runs):
                start, block_step = self.schedule.operand(source, run, pixels)
                row = {
                    "source": start + above * source.width,
                    "top": above,
                    "blocks": len(run),
                    "block_step": block_step,
                }
                if weights is not None:
                    row |= {"weights": self.schedule.constant(Operation.LOAD_WEIGHTS, weights[block]), "span": WINDOW}
                self._finish(
                    fields | steps | shape | row, block, range(rows.start * output.width, rows.stop * output.width)
                )

    def _strips(self, pixels: int) -> Iterator[range]:
        return _pieces(pixels, STRIP_WORDS if self.staged else MAX_RESULTS)

    def _plane(self, stored: Map, block: int, pixels: range) -> int:
        return self.schedule.operand(stored, range(block, block + 1), pixels)[0]

    def _global(self, operation: Operation) -> None:
        for block, pixels in product(self.blocks, self._strips(self.source.pixels)):
            fields = {"operation": operation, "source": self._plane(self.source, block, pixels), "width": len(pixels)}
            fields |= {"tap_columns": -(-len(pixels) // WINDOW), "tap_step": WINDOW, "span": WINDOW, "gain": 1}
            fields |= {"resume": int(pixels.start > 0), "zero": self.layer.zeros[0]}
            if pixels.stop < self.source.pixels:
                self.schedule.compute(fields | {"hold": 1})
            else:
                self._finish(fields, block, range(1))

    def _pair(self, fields: Fields) -> None:
        other = self.layer.inputs[1]
        one_pixel, one_channel = other.pixels == 1, other.channels == 1
        fields |= {"paired": 1, "other_zero": self.layer.zeros[1], "one_pixel": one_pixel, "one_channel": one_channel}
        for pixels, block in product(self._strips(self.output.pixels), self.blocks):
            first = self._plane(self.source, block, pixels)
            second = self._plane(other, 0 if one_channel else block, range(1) if one_pixel else pixels)
            operands = {"source": first, "blocks": 2, "block_step": second if one_pixel else second - first}
            self._finish(fields | operands | _along(pixels, 1), block, pixels)

    def _gather(self, picks: Sequence[tuple[Map, int]]) -> None:
        """A convolution of two blocks with weights of 0 and 1. Further blocks join the partial result one by one."""
        routes: list[dict[tuple[Map, int], NDArray[np.int8]]] = [{} for _ in self.blocks]
        for index, (stored, channel) in enumerate(picks):
            weights = routes[index // LANES].setdefault((stored, channel // LANES), np.zeros((LANES, LANES), np.int8))
            weights[index % LANES, channel % LANES] = 1
        unchanged = _scales(Rescale.of(LANES, 1, 0))[0]
        for pixels, block in product(_pieces(self.output.pixels, STRIP_WORDS), self.blocks):
            waiting, partial = list(routes[block].items()), None
            while waiting:
                if partial is not None or len(waiting) > 2:
                    place = self.schedule.scratch((self.output, block, pixels), len(pixels))
                terms: list[tuple[int, NDArray[np.int8]]] = [] if partial is None else [(place, partial)]
                while waiting and len(terms) < 2:
                    (stored, source_block), weights = waiting.pop(0)
                    terms.append((self._plane(stored, source_block, pixels), weights))
                slot = self.schedule.constant(Operation.LOAD_WEIGHTS, np.stack([weights for _, weights in terms]))
                fields = {"operation": Operation.DENSE, "weights": slot, "span": WINDOW, **_along(pixels, PIXELS)}
                fields |= {"source": terms[0][0], "blocks": len(terms), "block_step": terms[-1][0] - terms[0][0]}
                if waiting:
                    partial = np.eye(LANES, dtype=np.int8)
                    fields |= {"scales": self.schedule.constant(Operation.LOAD_SCALES, unchanged), "words": len(pixels)}
                    self.schedule.compute(fields | {"low": abi.LOWEST, "high": abi.HIGHEST, "keep": 1, "place": place})
                else:
                    self._finish(fields, block, pixels)

    def _listed(self, taps: listing.Taps) -> None:
        for (seen, pixels, entries), block in product(listing.lists(taps, self.source.width), self.blocks):
            fields = {"operation": Operation.LISTED, "source": self._plane(self.source, block, seen), "width": 1}
            fields |= {"tap_columns": len(entries), "weights": self.schedule.constant(Operation.LOAD_WEIGHTS, entries)}
            self._finish(fields, block, pixels)


def _pieces(total: int, most: int) -> Iterator[range]:
    return (range(start, min(start + most, total)) for start in range(0, total, most))


def _along(pixels: range, group: int) -> Fields:
    return {"columns": len(pixels), "width": len(pixels), "group": group, "group_step": group}


def _scales(steps: Rescale) -> NDArray[np.uint8]:
    return _by_lanes(abi.pack(abi.SCALE, {name: getattr(steps, name) for name in abi.SCALE}))


def _by_lanes(array: NDArray[np.integer], fill: str = "constant") -> NDArray:
    """(channels, ...) as (blocks, LANES, ...)."""
    padded = np.pad(array, [(0, -len(array) % LANES), *[(0, 0)] * (array.ndim - 1)], fill)  # type: ignore[call-overload]
    return padded.reshape(-1, LANES, *array.shape[1:])
