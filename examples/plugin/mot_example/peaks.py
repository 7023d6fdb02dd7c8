"""A detector family: ONNX files with a `heat` map of logits for each class, and a `size` map in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mot_cli.api import MAIN, Model, Preprocess, hookimpl, option
from mot_cli.api.arrays import Boxes, Tensor
from mot_cli.api.detection import MIN_SCORE, Detector, suppress

if TYPE_CHECKING:
    import onnx

MAX_BOXES = 300


@dataclass(frozen=True)
class PeaksOptions:
    iou: float = option(0.3, "A box that overlaps a better one by more is dropped.", low=0, high=1)


class Peaks(Detector):
    """A heat map of centres and a map of sizes: RGB in 0-1."""

    Options = PeaksOptions
    options: PeaksOptions

    @classmethod
    def recognise(cls, graph: "onnx.ModelProto") -> Model | None:
        from mot_cli.api.graph import Graph  # bundles have no ONNX, so this is not at the top

        view = Graph(graph)
        if view.outputs != ["heat", "size"]:
            return None
        height, width = view.shapes[view.inputs[0]][2:]
        classes = view.metadata.get("classes", "person").split(",")
        steps = Preprocess(width, height, std=(255.0,) * 3, padding=0)
        return Model(
            "peaks", {MAIN: view.to_bytes()}, steps, tuple(classes), {"stride": width // view.shapes["heat"][3]}
        )

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model | None:
        from mot_cli.api.graph import resize_input, with_shapes

        width, height = (side + -side % model.head["stride"] for side in (width, height))

        def resized(graphs: dict[str, bytes]) -> dict[str, bytes]:
            views = {name: with_shapes(graph) for name, graph in graphs.items()}
            return {name: view.to_bytes() for name, view in views.items() if resize_input(view, width, height)}

        graphs, floats = resized(dict(model.graphs)), resized(dict(model.float_graphs))
        steps = replace(model.preprocess, width=width, height=height)
        return replace(model, graphs=graphs, float_graphs=floats, preprocess=steps) if graphs else None

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        scores, sizes = (1 + np.tanh(maps[0][0] / 2)) / 2, maps[1][0]
        kinds, rows, columns = np.nonzero(scores >= min_score)
        centres = (np.column_stack([columns, rows]) + 0.5) * self.model.head["stride"]
        halves = sizes[:, rows, columns].T / 2
        boxes = np.column_stack([centres - halves, centres + halves, scores[kinds, rows, columns], kinds])
        return suppress(boxes, self.options.iou, MAX_BOXES)


@hookimpl
def mot_detector() -> type[Detector]:
    return Peaks
