"""Runs an export's own decoding on made-up head maps, to check a family's against it and to read its anchors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import onnx

from mot_cli.api.arrays import Tensor
from mot_cli.api.engines import open_session
from mot_cli.api.graph import Graph

from .head import STRIDE, WIDTH, Head

if TYPE_CHECKING:
    from .export import Export, Part

_PIXELS, _SHARE = 0.25, 5e-3  # tolerances, wide enough for constants that were stored as float16
_AGREEING = 0.995  # the coarsest level may hold little over 1% of the boxes


class Probe:
    def __init__(self, export: "Export") -> None:
        self.export = export
        random = np.random.default_rng(0)
        shapes = {part.tensor: export.graph.shapes[part.tensor] for level in export.levels for part in level}
        self.noise = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        self.size = np.array([export.width, export.height] * 2)
        tail = export.graph.downstream(shapes)
        self.sigmoids = [n.output[0] for n in tail if n.op_type == "Sigmoid" and n.output[0] in export.graph.shapes]

    def scored(self, tensor: str, among: Sequence[str] = ()) -> set[int]:
        """The channels of a head map whose sigmoid the tail computes, or has `among` these of its tensors."""
        logits = np.linspace(0.13, 2.9, self.noise[tensor].shape[1], dtype=np.float32)  # one for each channel
        maps = {name: np.full_like(values, -9) for name, values in self.noise.items()}
        maps[tensor][0] = logits[:, None, None]
        chances, found = 1 / (1 + np.exp(-logits)), set[int]()
        for results in self._run(list(among or self.sigmoids), [maps]):
            for values in results:
                seen, counts = np.unique(values[(values > 0.5) & (values < 1)], return_counts=True)
                seen = seen[counts >= maps[tensor][0, 0].size / 2]
                found.update(np.flatnonzero((abs(chances[:, None] - seen) < 2e-6).any(1)).tolist())
        return found

    def fit(self, head: Head, parts: Sequence["Part"]) -> Head | None:
        """`head`, with the tail's anchors and variances if it has anchors; None if the tail decodes in another way."""
        boxes = [box for box, _, _ in head.levels(parts)]
        raw = head.rows([self.noise[part.tensor][:, list(part.channels)] for part in boxes])[0]
        with np.errstate(all="ignore"):
            for resting, moved in self._readings(head, boxes, len(raw)):
                fitted = self._with_anchors(head, resting, moved, raw) if head.anchors else head
                ours = fitted.boxes(raw, self._priors(fitted))
                forms = ours, ours.clip(0, self.size), ours.clip(0, self.size - 1)
                if max(np.isclose(moved, form, _SHARE, _PIXELS).mean() for form in forms) > _AGREEING:
                    return fitted
        return None

    def _priors(self, head: Head) -> np.ndarray:
        return np.concatenate(head.priors(self.export.grids, self.export.width, self.export.height))

    def _readings(self, head: Head, boxes: Sequence["Part"], count: int) -> Iterator[np.ndarray]:
        """Each way to read one of the tail's tables as corners in pixels: for maps of zeros, and of noise."""
        orders = [np.arange(count)]
        if head.anchors:  # the rows may go cell by cell, where ours go anchor by anchor
            orders.append(
                np.concatenate([rows.reshape(cells, -1).T.ravel() for rows, cells in self._by_level(head, orders[0])])
            )
        # PaddleDetection's YOLOs have their levels from coarse to fine.
        sizes = [len(rows) for rows, _ in self._by_level(head, orders[0])]
        orders += [order + np.repeat(count - 2 * np.cumsum(sizes) + sizes, sizes) for order in orders]
        for table in self._tables(boxes, count):
            centre, size = table[..., :2], table[..., 2:]
            for corners in (table, np.concatenate([centre - size / 2, centre + size / 2], -1)):
                for order in orders:
                    yield corners[:, order]
                    yield corners[:, order] * self.size

    def _by_level(self, head: Head, rows: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Each level's share of a table's rows, and its number of cells."""
        for level, grid in enumerate(self.export.grids):
            count = len(head.anchor_sizes(level)) * prod(grid)
            yield rows[:count], prod(grid)
            rows = rows[count:]

    def _tables(self, boxes: Sequence["Part"], count: int) -> Iterator[np.ndarray]:
        """The first four columns of each tensor in the tail that has a row for each prior, last tensor first."""
        graph = self.export.graph
        tail = [name for node in graph.downstream(part.tensor for part in boxes) for name in node.output]
        sides = {name: [side for side in graph.shapes.get(name, ()) if side > 1] for name in tail[::-1]}
        tables = [name for name, shape in sides.items() if len(shape) == 2 and count in shape and min(shape) >= 4]
        resting = {name: 0 * values for name, values in self.noise.items()}
        for pair in zip(*self._run(tables, [resting, self.noise]), strict=True):
            table = np.stack([values.squeeze() for values in pair])
            yield (table if table.shape[1] == count else table.swapaxes(1, 2))[..., :4]

    def _run(self, tensors: list[str], inputs: Sequence[Mapping[str, Tensor]]) -> list[list[Tensor]]:
        """These tensors of the tail, for each set of head maps; nothing if the tail cannot be run alone."""
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, NotImplemented

        if not tensors:
            return []
        graph = Graph(self.export.source)
        graph.cut(tensors, list(self.noise))
        others = {  # such as Paddle's scale_factor
            name: np.ones(graph.shapes[name], onnx.helper.tensor_dtype_to_np_dtype(graph.type_of(name)))
            for name in graph.inputs
            if name not in self.noise
        }
        try:
            session = open_session(graph.to_bytes())
            return [session.run(None, others | {n: maps[n] for n in graph.inputs if n in maps}) for maps in inputs]
        except (Fail, InvalidArgument, InvalidGraph, NotImplemented):
            return []

    def _with_anchors(self, head: Head, resting: np.ndarray, moved: np.ndarray, raw: np.ndarray) -> Head:
        """Under every coding, maps of zeros decode to the priors themselves."""
        sizes = self._by_level(head, (resting[:, 2:] - resting[:, :2]).astype(np.float64))
        anchors = [np.median(rows.reshape(-1, cells, 2), axis=1).round(3).tolist() for rows, cells in sizes]
        head = replace(head, anchors=anchors)
        if head.coding != "offset":
            return head
        size = self._priors(head)[:, WIDTH:STRIDE]
        shift = (moved[:, :2] + moved[:, 2:] - resting[:, :2] - resting[:, 2:]) / 2 / size
        growth = np.log((moved[:, 2:] - moved[:, :2]) / size)
        variances = np.median(shift / raw[:, :2]), np.median(growth / raw[:, 2:])
        return replace(head, variances=[round(float(value), 4) for value in variances])
