"""A model's graphs, lowered, written into a bundle and compared with their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

import numpy as np

from ..contracts import registry
from ..core.arrays import Tensor
from ..core.errors import MotError
from ..core.model import MAIN, Model
from ..core.preprocess import to_image
from ..engines.selection import MAX_ERROR, flattened, map_error, open_engine
from ..runtime.target import Build
from .dialect import Dialect, Precision, named
from .graphs import check_written, lower_graph
from .half import LARGEST, Peak, run_as_written, run_in_half

MAX_REWRITE_ERROR = 1e-3  # these are of `map_error`
MAX_HALF_ERROR = 0.03
MAX_HALF_DEVICE_ERROR = 0.1  # a device rounds inside its sums too
RESCALE = "fine-tune the model so that its values stay smaller, or deploy with `--target cpu`"
HEADROOM = 4  # for frames that excite the model more than those at hand


class GraphFile(TypedDict):
    """JSON values for `EngineProcess`: a graph's file, and the name and shape of each input and output."""

    file: str
    inputs: list[tuple[str, tuple[int, ...]]]
    outputs: list[tuple[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Lowered:
    graphs: dict[str, GraphFile]
    max_error: float
    """What `selftest` should allow the device."""
    notes: tuple[str, ...]


def lower(build: Build, dialect: Dialect, precision: Precision) -> Lowered:
    """Write each graph to the bundle's `graphs` folder, or raise a MotError that names the node at fault."""
    model = build.model
    model.check_changeable(f"lowered for {dialect.name}")
    if precision not in dialect.precisions or (precision == "int8") != (model.precision != "float"):
        raise MotError(f"{dialect.name} cannot run this {model.precision} model in {precision}")
    inputs, graphs, notes = _inputs(model, build.tensors), {}, []
    for name, source in model.graphs.items():
        file, title = f"graphs/{quote(name, safe='')}.onnx", "The graph" if name == MAIN else name
        try:
            graphs[name], lines = _lower(source, build.folder, file, inputs[name], dialect, precision)
        except MotError as error:
            raise MotError(f"{'the graph' if name == MAIN else name}: {error}") from None
        notes += [f"{title} {line}." for line in lines]
    allowed = {"fp32": MAX_ERROR["float"], "fp16": MAX_HALF_DEVICE_ERROR, "int8": MAX_ERROR["int8"]}[precision]
    return Lowered(graphs, allowed, tuple(notes))


def _lower(
    source: bytes, folder: Path, file: str, seen: Sequence[Tensor], dialect: Dialect, precision: Precision
) -> tuple[GraphFile, list[str]]:
    path = folder / file
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(lower_graph(source, dialect))
    written = path.read_bytes()
    graph = check_written(written, dialect)
    shape = graph.shapes[graph.inputs[0]]
    tensors = [_filled(tensor, shape) for tensor in seen]
    expected = [flattened(maps) for maps in run_as_written(source, tensors)]

    def error_of(results: Sequence[Sequence[Tensor]]) -> float:
        return float(np.max(list(map(map_error, results, expected))))

    quantized = precision == "int8"
    error = error_of(run_as_written(written, tensors))
    if not error <= (MAX_ERROR["int8"] if quantized else MAX_REWRITE_ERROR):
        raise MotError(f"once lowered, its outputs differ by {error:.2%}; deploy with `--target cpu`")
    lines = [f"is opset {graph.opset} for {dialect.name}, and differs from its source by {error:.3%}"]
    if precision != "fp32":  # what lies between INT8 layers runs in FP16
        way_out = "deploy with `--precision fp32`" if "fp32" in dialect.precisions else RESCALE
        results, peaks = run_in_half(written, tensors)
        peak = _peak(peaks, way_out)
        if not quantized:  # there, any change moves values to the next level, and that drowns FP16's own error
            if not (error := error_of(results)) <= MAX_HALF_ERROR:
                raise MotError(
                    f"in FP16 its outputs differ by {error:.1%}, and the largest values, up to {peak.value:.0f}, "
                    f"are at {named(peak.node)}; {way_out}"
                )
            lines[0] += f", in simulated FP16 by {error:.2%}"
        lines[0] += f"; its values reach {peak.value:.0f} of FP16's {LARGEST:.0f}"
        if peak.value * HEADROOM > LARGEST:
            lines.append(f"may overflow FP16 on other footage, at {named(peak.node)}")
    inputs, outputs = ([(name, graph.shapes[name]) for name in names] for names in (graph.inputs, graph.outputs))
    return GraphFile(file=file, inputs=inputs, outputs=outputs), lines


def _peak(found: Sequence[Peak], way_out: str) -> Peak:
    for peak in found:
        if not peak.value <= LARGEST:
            raise MotError(f"{named(peak.node)} reaches {peak.value:.3g}, past FP16's {LARGEST:.0f}; {way_out}")
    return max(found, key=lambda peak: peak.value)


def _inputs(model: Model, frames: Sequence[Tensor]) -> dict[str, list[Tensor]]:
    """What each graph is first given for each frame; the frames themselves, for a graph that they never reach."""
    if list(model.graphs) == [MAIN]:
        return {MAIN: list(frames)}
    family = registry.load("detector", model.detector)
    detector, engines = family(model, family.Options()), {name: open_engine(g) for name, g in model.graphs.items()}
    calls = [detector.batches(engines, to_image(frame, model.preprocess)) for frame in frames]
    return {name: [each[name][0] for each in calls if each[name]] or list(frames) for name in engines}


def _filled(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The tensor, resampled to this size, and cut or repeated to this batch."""
    rows, columns = (np.arange(shape[axis]) * tensor.shape[axis] // shape[axis] for axis in (2, 3))
    return np.resize(tensor[:, :, rows][..., columns], shape)
