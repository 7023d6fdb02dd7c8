"""A graph that is run as it is, and read by its outputs: DETRs, exports that end in NMS, and INT8 files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mot_cli.api import MAIN, Model, Preprocess, hookimpl
from mot_cli.api.arrays import Boxes, Tensor
from mot_cli.api.detection import KEEPS_ASPECT, MIN_SCORE, Detector

from ..dense.detector import CANDIDATES_PER_BOX, Suppression, class_indices, with_room_for_crowds
from .layout import Layout

if TYPE_CHECKING:
    import onnx

MULTIPLE = 32
DETR_BOXES = "pred_boxes"  # by this name, they are centres and sizes
MAX_QUERIES = 1000
"""A graph with no more rows than this predicts a set, as DETR does. Those are trained on stretched pictures."""


class Finished(Detector):
    """Any graph whose outputs are boxes and scores; it can track and teach, but not be compressed."""

    Options = Suppression
    bundle_modules = ("..dense",)
    tried_on_pictures = True

    def __init__(self, model: Model, options: Suppression) -> None:
        super().__init__(model, options)
        self.layout = Layout.from_json(model.head)

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        return with_room_for_crowds(partial(self._best, maps, min_score), self.options.max_boxes)

    def _best(self, maps: Sequence[Tensor], min_score: float, limit: int) -> Boxes:
        from mot_cli.api.detection import suppress

        steps = self.model.preprocess
        with np.errstate(all="ignore"):  # suppression drops what is not finite
            found = self.layout.candidates(maps, steps.width, steps.height, min_score, limit * CANDIDATES_PER_BOX)
        return suppress(found, self.options.iou, limit)

    @classmethod
    def as_it_is(cls, source: "onnx.ModelProto", size: tuple[int, int], described: Mapping[str, object]) -> Model:
        """The graph with the image as its only input, and the `described` fields of `Preprocess`.

        Its head is left for `readings` to fill, and so are its classes if the file does not name them.
        """
        from mot_cli.api.graph import is_quantized, stated_names, strip_normalisation

        from .inputs import image_only

        graph, resizable = image_only(source, size)
        height, width = graph.shapes[graph.inputs[0]][2:]
        shapes = [graph.shapes.get(name, ()) for name in graph.outputs]
        queries = max((side for shape in shapes for side in shape), default=0) <= MAX_QUERIES
        # Ultralytics pads for all its models but RT-DETR; others stretch for a model that gives a short list.
        pads = "RT" not in graph.metadata.get("description", "") if "stride" in graph.metadata else not queries
        steps = Preprocess(width, height, std=(255.0,) * 3, fit="centre" if pads else "stretch")
        stated = json.loads(graph.metadata.get("preprocess", "{}")) | dict(described)
        if stated.keys().isdisjoint({"channels", "mean", "std"}):
            steps = strip_normalisation(graph, steps, reorderings=False)
        stated |= {key: tuple(stated[key]) for key in ("mean", "std") if key in stated}
        steps = replace(steps, **stated | {"width": width, "height": height})
        quantized = is_quantized(source) or graph.metadata.get("precision") == "int8"
        head = {
            "resizable": resizable,
            KEEPS_ASPECT: graph.metadata.get(KEEPS_ASPECT) == "true",
            "outputs": graph.outputs,
        }
        names, graph.metadata = stated_names(graph.metadata), {}
        return Model(
            "finished", {MAIN: graph.to_bytes()}, steps, names, head, "int8" if quantized else "float", run_only=True
        )

    @classmethod
    def readings(cls, model: Model, runs: Sequence[Sequence[Tensor]]) -> list[Model]:
        from mot_cli.api.graph import usual_names

        from .readings import layouts

        found, outputs = [], model.head["outputs"]
        for layout in layouts(runs, model.preprocess.width, model.preprocess.height, len(model.classes)):
            count = len(layout.classes)
            if model.classes and count != len(model.classes):
                continue
            if DETR_BOXES in outputs and (outputs[layout.boxes.outputs[0]], layout.coding) != (DETR_BOXES, "centre"):
                continue
            head = replace(layout, resizable=model.head["resizable"], keeps_aspect=model.head[KEEPS_ASPECT]).to_json()
            found.append(replace(model, classes=model.classes or usual_names(count), head=head))
        return found

    @classmethod
    def keep_classes(cls, model: Model, classes: Sequence[str]) -> Model:
        kept = [model.head["classes"][index] for index in class_indices(model, classes)]
        return replace(model, classes=tuple(classes), head={**model.head, "classes": kept})

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model | None:
        width, height = (max(1, -(-side // MULTIPLE)) * MULTIPLE for side in (width, height))
        if (width, height) == (model.preprocess.width, model.preprocess.height):
            return model
        if not model.head["resizable"]:
            return None
        from mot_cli.api.engines import open_engine
        from mot_cli.api.graph import Graph

        graph = Graph(model.graphs[MAIN])
        graph.shapes[graph.inputs[0]] = shape = (1, 3, height, width)
        graph.infer_shapes()
        resized = replace(
            model.with_graph(graph.to_bytes()), preprocess=replace(model.preprocess, width=width, height=height)
        )
        try:  # many exports call their size free, and hold tables for one size all the same
            open_engine(resized.graphs[MAIN])(np.zeros(shape, np.float32))
        except Exception:  # the engines' own errors share no narrower base
            return None
        return resized


@hookimpl
def mot_detector() -> type[Finished]:
    return Finished
