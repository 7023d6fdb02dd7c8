"""Compiles a graph for the programmable engine."""

import hashlib
import json
from collections.abc import Mapping, Sequence

import numpy as np

from mot_cli.api.arrays import Tensor

from . import cycles, estimate, reference
from .abi import BUFFERS, LANES, SCALARS, Operation
from .assembler import Assembly, assemble
from .design import Call, Design, Part
from .engine_host import KERNEL, MEMORY, PROGRAM, WEIGHTS, Port, to_words
from .folding import fold
from .kernels import DATA, SOURCES, Buffer, Kernel
from .network import Codes, Map, Network, Operand
from .reader import read
from .synthesis import LIMITS, PART
from .vectors import LAYERS, checksum
from .verilog import verilog
from .writer import TEMPLATES, render

PAGE = "PERFORMANCE.md"
SYNTHESIZED = TEMPLATES / "engine/synthesized.json"
"""What `make synth` gives. A test keeps it true."""


def milliseconds(graph: bytes) -> float:
    """For a frame in the FPGA, by the formula."""
    return estimate.milliseconds(cycles.cycles(assemble(fold(read(graph))[0], checks=False).rows))


def design(graph: bytes, tensors: Sequence[Tensor]) -> Design:
    plain = read(graph)
    network, patch = fold(plain)
    assembly = assemble(network)

    def end(operand: Operand, shape: Sequence[int]) -> dict[str, object]:
        return {"port": list(_port(assembly, operand.map)), "grid": list(operand.grid), "shape": list(shape)}

    calls, checksums, grid = [], [], plain.input.grid
    for tensor in tensors:
        # The reference runs the graph as it was read, so the folding is checked too.
        maps = reference.run(plain, grid.encode(tensor[0]))
        checksums.append([checksum(maps[layer.output]) for layer in plain.layers])
        image = to_words(maps[plain.input.map], patch, grid.zero)
        fed = Part(MEMORY, assembly.addresses[network.input.map] * LANES, image)
        results = [_expected(assembly.addresses[output.map], maps[output.map]) for output in plain.outputs]
        calls.append(Call([fed], (0, len(assembly.frame)), results))
    layers, lines = [], ""
    for index, (layer, rows) in enumerate(zip(network.layers, assembly.checks, strict=True)):
        launch, port, sums = (rows.start, len(rows)), _port(assembly, layer.output), [each[index] for each in checksums]
        layers.append({"node": layer.node, "shape": layer.output.shape, "rows": launch, "port": port, "crc32": sums})
        lines += " ".join(map(str, (*launch, *port, *sums[:1]))) + "\n"
    listing = "[\n" + ",\n".join(map(json.dumps, layers)) + "\n]\n"
    empty = bytes(LANES * 4)  # XRT has no buffers of size 0
    data = {PROGRAM: assembly.program() or empty, WEIGHTS: assembly.weights or empty, LAYERS: listing.encode()}
    data[DATA / "engine_layers.txt"] = lines.encode()
    buffers = [Buffer(path.stem, len(data[path]), path.name) for path in (PROGRAM, WEIGHTS)]
    kernel = Kernel(KERNEL, (*buffers, Buffer(MEMORY, assembly.memory_words * LANES)), tuple(SCALARS))
    total, used = cycles.cycles(assembly.rows[: len(assembly.frame)]), json.loads(SYNTHESIZED.read_bytes())
    facts: dict[str, object] = {
        "layers": len(layers),
        "rows": len(assembly.frame),
        "patch": list(patch),
        "weight_bytes": len(assembly.weights),
        "program_sha256": hashlib.sha256(data[PROGRAM]).hexdigest(),
        "input": end(network.input, (1, *plain.input.map.shape)),
        "outputs": list(map(end, network.outputs, network.output_shapes)),
        "cycles": total,
        "synthesized": {KERNEL: {unit: used[unit] for unit in PART}},
        "estimate_ms": {f"{KERNEL} in the FPGA": round(estimate.milliseconds(total), 2)},
    }
    notes = (
        f"{len(layers)} layers; {len(assembly.weights) / 1e6:.2f} MB of weights and tables, "
        f"{assembly.memory_words * LANES / 1e6:.2f} MB of DDR for feature maps",
        f"{estimate.milliseconds(total):.2f} ms a frame in the FPGA by formula, which `make -C hls sim` checks; "
        f"synthesized by Yosys: {', '.join(f'{used[unit]:,g} {unit}' for unit in PART)}",
        "`selftest` here and `run --simulate` use an emulator: nothing was placed, routed or run on a board",
    )
    files = sources() | {path.relative_to(SOURCES).as_posix(): content for path, content in data.items()}
    return Design({kernel: calls}, files, facts, notes, (PAGE, _page(network, assembly, used)))


def sources() -> dict[str, bytes]:
    """They are the same for every model."""
    values = {"buffers": BUFFERS, "scalars": SCALARS, "clock_hz": estimate.CLOCK_HZ}
    names = "engine_ram.v", "engine_test.cpp", "kernel.xml", "package.tcl", "synth.ys"
    texts = verilog() | {name: render(f"engine/{name}", **values) for name in names}
    return {name: text.encode() for name, text in texts.items()}


def _page(network: Network, assembly: Assembly, used: Mapping[str, float]) -> str:
    ends, lines = [0, *cycles.finishes(assembly.rows[: len(assembly.frame)])], []
    for layer, span in zip(network.layers, assembly.layers, strict=True):
        rows = assembly.rows[span.start : span.stop]
        busy = sum(cycles.taps(row) for row in rows if row["operation"] >= Operation.DENSE)
        moved = sum(row["words"] for row in rows if row["store"] or row["operation"] < Operation.DENSE)
        figures = ends[span.stop] - ends[span.start], busy, moved * LANES
        what = f"{type(layer.operator).__name__} to {'x'.join(map(str, layer.output.shape))}"
        lines.append([layer.node, what, *(f"{figure:,}" for figure in figures)])
    limits = [[unit, f"{figure:,g}", f"{LIMITS[unit]:,}"] for unit, figure in used.items()]
    return render(f"engine/{PAGE}", estimate=estimate, cycles=ends[-1], layers=lines, limits=limits)


def _port(assembly: Assembly, stored: Map) -> Port:
    return Port(assembly.addresses[stored], stored.channels, stored.pixels)


def _expected(address: int, codes: Codes) -> Part:
    """Lanes past the last channel may hold anything."""
    return Part(MEMORY, address * LANES, np.ma.masked_array(to_words(codes), to_words(np.ones_like(codes)) == 0))
