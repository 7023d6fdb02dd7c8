"""Compiles a graph for the programmable engine."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from mot_cli.api.arrays import Tensor

from . import engine_cost, estimate, reference
from .abi import LANES, Operation
from .assembler import Assembly, assemble
from .design import Call, Design, Part
from .engine_host import KERNEL, MEMORY, PROGRAM, WEIGHTS, Port, to_words
from .folding import fold
from .kernels import SOURCES, Buffer, Kernel
from .network import Codes, Map, Operand
from .reader import read
from .vectors import LAYERS, checksum
from .writer import TEMPLATES, render


def design(graph: bytes, tensors: Sequence[Tensor]) -> Design:
    plain = read(graph)
    network, patch = fold(plain)
    assembly = assemble(network)
    pixels, rows = engine_cost.choose(network, assembly)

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
        calls.append(Call([fed], (0, len(plain.layers)), results))
    layers = [
        {
            "node": layer.node,
            "operation": Operation(row["operation"]).name,
            "shape": layer.output.shape,
            "port": _port(assembly, layer.output),
            "crc32": [frame[index] for frame in checksums],
        }
        for index, (layer, row) in enumerate(zip(network.layers, assembly.rows, strict=True))
    ]
    listing = "[\n" + ",\n".join(map(json.dumps, layers)) + "\n]\n"
    empty = bytes(LANES)  # XRT has no buffers of size 0
    data = {PROGRAM: assembly.program or empty, WEIGHTS: assembly.weights or empty, LAYERS: listing.encode()}
    buffers = [Buffer(path.stem, len(data[path]), path.name) for path in (PROGRAM, WEIGHTS)]
    kernel = Kernel(KERNEL, (*buffers, Buffer(MEMORY, assembly.memory_words * LANES)), ("first", "count"))
    cycles = engine_cost.cycles(rows)
    facts: dict[str, object] = {
        "layers": len(layers),
        "patch": list(patch),
        "weight_bytes": len(assembly.weights),
        "program_sha256": hashlib.sha256(data[PROGRAM]).hexdigest(),
        "input": end(network.input, (1, *plain.input.map.shape)),
        "outputs": list(map(end, network.outputs, network.output_shapes)),
        "cycles": cycles,
        "estimate": estimate.facts({KERNEL: rows}),
        "estimate_ms": {f"{KERNEL} in the FPGA": round(estimate.milliseconds(cycles), 2)},
    }
    notes = (
        f"{len(layers)} layers; {len(assembly.weights) / 1e6:.2f} MB of weights and tables, "
        f"{assembly.memory_words * LANES / 1e6:.2f} MB of DDR for feature maps",
        f"{estimate.summary({KERNEL: rows})}; {estimate.milliseconds(cycles):.1f} ms a frame in the FPGA",
    )
    files = sources(pixels) | {path.relative_to(SOURCES).as_posix(): content for path, content in data.items()}
    return Design({kernel: calls}, files, facts, notes, engine_cost.page(pixels, rows))


def sources(pixels: int) -> dict[str, bytes]:
    paths = (TEMPLATES / "hls/int8.h", *(TEMPLATES / "engine").glob("*.h"), TEMPLATES / "engine/engine.cpp")
    chosen = render("engine/parallelism.h", pixels=pixels).encode()
    return {path.name: path.read_bytes() for path in paths} | {"parallelism.h": chosen}


def _port(assembly: Assembly, stored: Map) -> Port:
    return Port(assembly.addresses[stored], stored.channels, stored.pixels)


def _expected(address: int, codes: Codes) -> Part:
    """Lanes past the last channel may hold anything."""
    return Part(MEMORY, address * LANES, np.ma.masked_array(to_words(codes), to_words(np.ones_like(codes)) == 0))
