"""Makes head maps out of tables with a row for each box, for a graph whose head convolutions can't be told apart.

The graph keeps its own tail, so it is tied to its input size and dropping classes saves no time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx

from mot_cli.api import Model, MotError
from mot_cli.api.graph import Graph, attribute, class_names

from .detector import Steps
from .export import Export
from .head import Coding, Head

USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64))


@dataclass(frozen=True)
class Table:
    """Some columns of a (1, rows, columns) tensor, or of a (1, columns, rows) one if it is `transposed`."""

    tensor: str
    columns: Sequence[int]
    transposed: bool = False

    def rows(self, graph: Graph) -> int:
        return graph.shapes[self.tensor][2 if self.transposed else 1]

    def to_map(self, graph: Graph, hint: str, first: int = 0, grid: Sequence[int] = ()) -> str:
        """A map of `grid` cells, from the rows from `first` on; by default all rows, as one column of cells."""
        table = self.tensor if self.transposed else graph.append("Transpose", [self.tensor], hint, perm=[0, 2, 1])
        grid = grid or (self.rows(graph), 1)
        bounds = (first, first + prod(grid), 2)
        table = graph.append("Slice", [table, *(np.array([bound], np.int64) for bound in bounds)], hint)
        table = graph.append("Gather", [table, np.array(self.columns, np.int64)], hint, axis=1)
        return graph.append("Reshape", [table, np.array([1, len(self.columns), *grid], np.int64)], hint)


def grids(export: Export, strides: Sequence[int]) -> list[tuple[int, int]]:
    return [(-(-export.height // stride), -(-export.width // stride)) for stride in strides]


def usual_strides(export: Export, rows: float) -> Sequence[int]:
    """The strides that give this many cells, if the usual ones do."""
    return next((strides for strides in USUAL_STRIDES if sum(map(prod, grids(export, strides))) == rows), ())


def output_tables(export: Export) -> dict[str, tuple[int, ...]]:
    """The two sides of each of a detection model's outputs, if all of them are tables of fixed size."""
    shapes = {name: export.graph.shapes.get(name, ()) for name in export.graph.outputs}
    detects = export.image and export.graph.metadata.get("task", "detect") == "detect"
    return (
        {name: shape[1:] for name, shape in shapes.items()} if detects and {*map(len, shapes.values())} == {3} else {}
    )


def before_suppression(export: Export) -> tuple[Coding, list[Table]] | None:
    """The coding, boxes and scores that the graph's one NonMaxSuppression node is given."""
    nodes = [node for node in export.graph.nodes if node.op_type == "NonMaxSuppression"]
    if not export.image or len(nodes) != 1 or any(name not in export.graph.shapes for name in nodes[0].input[:2]):
        return None
    boxes, scores = nodes[0].input[:2]
    coding: Coding = "centre" if attribute(nodes[0], "center_point_box") else "corners"
    return coding, [Table(boxes, range(4)), Table(scores, range(export.graph.shapes[scores][1]), transposed=True)]


def end_at(export: Export, graph: Graph, head: Head, maps: list[str], normalised: bool) -> None:
    """Cut the graph at these maps, with boxes in the input's pixels and the image as the only input."""
    if normalised:
        size = np.array([export.width, export.height] * 2, np.float32).reshape(1, 4, 1, 1)
        boxes = [box for box, _, _ in head.levels(maps)]
        maps = [graph.append("Mul", [name, size], "box") if name in boxes else name for name in maps]
    graph.cut(maps)
    if "scale_factor" in graph.inputs:  # Paddle's way back to the image's pixels, which is the pipeline's job here
        graph.inputs.remove("scale_factor")
        kind = onnx.helper.tensor_dtype_to_np_dtype(graph.type_of("scale_factor"))
        graph.constants["scale_factor"] = np.ones(graph.shapes["scale_factor"], kind)


def table_maps(export: Export, graph: Graph, head: Head, tables: Sequence[Table]) -> list[str]:
    """`head`'s maps. Decoded boxes make one level; otherwise the rows are the levels' cells, fine to coarse."""
    if head.decoded:
        return [table.to_map(graph, "table") for table in tables]
    maps, first = [], 0
    for grid in grids(export, head.strides):
        maps += [table.to_map(graph, "table", first, grid) for table in tables]
        first += prod(grid)
    if first != (rows := tables[0].rows(graph)):
        raise MotError(f"{tables[0].tensor!r} has {rows} rows, and strides {list(head.strides)} give {first} cells")
    return maps


def table_model(
    export: Export,
    detector: str,
    coding: Coding,
    tables: Sequence[Table],
    preprocess: Steps,
    *,
    strides: Sequence[int] = (1,),
    normalised: bool = False,
    single: str = "person",
) -> Model:
    """A model from tables of boxes, objectness if there are three, and class probabilities."""
    graph = Graph(export.source)
    head = Head(coding, strides, origin=0, scoring="probability", objectness=len(tables) == 3)
    end_at(export, graph, head, table_maps(export, graph, head, tables), normalised)
    return export.finish(
        graph, detector, head, class_names(graph.metadata, len(tables[-1].columns), single), preprocess
    )
