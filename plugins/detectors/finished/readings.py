"""The layouts that a graph's outputs may have, going by their shapes and values alone. Pictures choose among them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import prod

import numpy as np

from mot_cli.api.arrays import Tensor

from .layout import Columns, Layout, cells

STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (8, 16, 32, 64, 128))
BINS = (8, 16, 17)
MAX_COLUMNS = 2000
MAX_LIST_COLUMNS = 8
"""A table this narrow may have its box anywhere, as between a batch index, a label and a score."""
MIN_IDLE_CLASS_SCORE = 0.02
"""Where objectness says that there is nothing, class scores are never trained, and so stay above this."""


@dataclass(frozen=True)
class Table:
    """One way to see outputs as a table, with the rows of all the runs that were made."""

    columns: Columns
    values: Tensor

    def part(self, first: int, end: int) -> "Table":
        start = self.columns.first
        return Table(replace(self.columns, first=start + first, end=start + end), self.values[:, first:end])

    @property
    def whole(self) -> np.ndarray:
        """For each column, whether it holds whole numbers only."""
        return (self.values == self.values.round()).all(0)

    @property
    def chances(self) -> np.ndarray:
        """For each column, whether it lies from 0 to 1. Unused rows may be marked with -1."""
        return (((self.values >= 0) & (self.values <= 1.01)) | (self.values == -1)).all(0)


def layouts(runs: Sequence[Sequence[Tensor]], width: int, height: int, named: int) -> Iterator[Layout]:
    """`runs` are the outputs for several inputs of this size. The file has `named` so many classes, or 0."""
    grids = {
        sum(map(prod, cells(strides, width, height))) * anchors: (strides, anchors)
        for strides in STRIDES
        for anchors in (1, 2)
    }
    for rows, tables in _tables(runs, width, height).items():
        grid = grids.get(rows[0]) if len(set(rows)) == 1 else None
        for table in tables:
            others = [other for other in tables if other.columns.outputs != table.columns.outputs]
            count = len(table.columns)
            spans = [(first, first + 4) for first in range(count - 3 if count <= MAX_LIST_COLUMNS else 1)]
            spans += [(count - 4 * bins, count) for bins in BINS if grid and count >= 4 * bins]
            for first, end in spans:
                beside = [part for part in (table.part(0, first), table.part(end, count)) if len(part.columns)]
                box = table.part(first, end)
                for scored in _scorings(box, beside, others, bool(grid), named):
                    yield from _codings(scored, box, grid, width, height)


def _tables(runs: Sequence[Sequence[Tensor]], width: int, height: int) -> dict[tuple[int, ...], list[Table]]:
    """By their number of rows in each run. Outputs of one width, one for each level of a grid, are also joined."""
    views: list[Columns] = []
    by_form: defaultdict[tuple[int, bool], defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in range(len(runs[0])):
        arrays = [outputs[index] for outputs in runs]
        largest = max(arrays, key=lambda array: array.size)
        sides = [side for side in largest.shape if side != 1]
        if not largest.size or not largest.ndim or largest.dtype.kind not in "fiu":
            continue
        forms = {(largest.shape[-1], False)}
        if len(sides) < 2 or largest.shape[:2] == (1, 1):
            forms.add((1, False))
        if len(sides) > 1 and sides[0] < prod(sides[1:]):
            forms.add((sides[0], True))
        for count, transposed in sorted(forms):
            if count <= MAX_COLUMNS and not any(array.size % count for array in arrays):
                views.append(Columns((index,), count, transposed, 0, count))
                by_form[count, transposed][largest.size // count].append(index)
    for (count, transposed), by_rows in by_form.items():
        for strides in STRIDES:
            for anchors in (1, 2):
                levels = [by_rows[prod(grid) * anchors] for grid in cells(strides, width, height)]
                views += [Columns(outputs, count, transposed, 0, count) for outputs in zip(*levels, strict=False)]
    joined = [set(view.outputs) for view in views if len(view.outputs) > 1]
    found = defaultdict(list)
    for view in views:
        if not any(set(view.outputs) < outputs for outputs in joined):  # no level may be left out
            tables = [view.of(outputs) for outputs in runs]
            found[tuple(map(len, tables))].append(Table(view, np.concatenate(tables)))
    return found


def _scorings(box: Table, beside: list[Table], others: list[Table], grid: bool, named: int) -> Iterator[Layout]:
    """Each way to score the box, from the columns `beside` it in its table or from the `others` with its rows."""
    narrow = [table for table in others if len(table.columns) <= 2]
    singles = [
        table.part(column, column + 1)
        for table in beside + narrow
        for column in range(min(len(table.columns), MAX_LIST_COLUMNS - 4))
    ]
    whole = [single for single in singles if single.whole[0] and single.values.min() >= -1]
    chances = [single for single in singles if single.chances[0] and not single.whole[0]]
    # Quantized class scores that never leave 0 look like labels, so many columns of scores rule labels out.
    scores_only = any(len(table.columns) > 3 and table.chances[:4].all() for table in beside) or (grid and not narrow)
    if whole and chances and not scores_only:
        for score in chances:
            # A batch index is a whole number too, but stands further from the score.
            label = min(whole, key=lambda one: (one.columns.outputs != score.columns.outputs, _apart(one, score)))
            count = named or _label_count(int(label.values.max()))
            if 0 < count <= MAX_COLUMNS:
                yield Layout(box.columns, score.columns, tuple(range(count)), labels=label.columns)
        return
    gates = [table for table in others if len(table.columns) == 1 and table.chances[0]]
    for table in beside:
        if scored := _beside_box(box, table, named):
            yield scored
    for table in others:
        count = len(table.columns)
        if table.chances.all():
            plain = Layout(box.columns, table.columns, _without_background(table.values, 0.5))
            gate = next((gate for gate in gates if gate is not table), None)
            # Two single columns are YuNet's, whose score is their geometric mean.
            yield replace(plain, objectness=gate.columns, power=0.5 if count == 1 else 1) if gate else plain
        else:
            classes = tuple(range(named)) if named and named == count - 1 else _without_background(table.values, 0)
            yield Layout(box.columns, table.columns, classes, scoring="softmax" if len(classes) < count else "sigmoid")


def _apart(one: Table, other: Table) -> int:
    return abs(one.columns.first - other.columns.first)


def _label_count(highest: int) -> int:
    """Labels show only the classes that were seen. Many of them are taken for COCO's, with or without its gaps."""
    return 80 if 40 <= highest < 80 else 91 if 80 <= highest < 91 else highest + 1


def _beside_box(box: Table, table: Table, named: int) -> Layout | None:
    """Scores in the box's own table. Keypoints and mask coefficients leave the range of 0 to 1, and are passed over."""
    spans = [
        (run[0], run[-1] + 1)
        for chance, columns in groupby(range(len(table.columns)), table.chances.__getitem__)
        if chance and (run := list(columns))
    ]
    if not spans or spans[0][0]:
        return None
    first, end = spans[0]
    gate = None
    if end == 1 and len(spans) == 2 and spans[1][1] == len(table.columns):  # landmarks between objectness and classes
        gate, (first, end) = table.part(0, 1), spans[1]
    elif end > 1 and end != named:
        idle = table.values[table.values[:, 0] <= np.median(table.values[:, 0])]
        if end == named + 1 or np.median(idle[:, 1:end].max(1)) > max(MIN_IDLE_CLASS_SCORE, 5 * np.median(idle[:, 0])):
            gate, first = table.part(0, 1), 1
    end = min(end, first + named) if named else end
    scores = table.part(first, end).columns
    return Layout(box.columns, scores, tuple(range(end - first)), objectness=gate.columns if gate else None)


def _without_background(values: Tensor, even: float) -> tuple[int, ...]:
    """The columns of scores, but for a first or last one that wins most rows with more than `even` odds."""
    count = values.shape[1]
    for column in (count - 1, 0) if count > 1 else ():
        if np.mean((values.argmax(1) == column) & (values[:, column] > even)) > 0.5:
            return tuple(other for other in range(count) if other != column)
    return tuple(range(count))


def _codings(
    scored: Layout, box: Table, grid: tuple[Sequence[int], int] | None, width: int, height: int
) -> Iterator[Layout]:
    if len(box.columns) == 4:
        used = np.abs(box.values[box.values.any(1)])
        # A graph that is told the picture's size is told a square of the longer side.
        spans = [1] if used.size and np.median(used) <= 2 else [0] if width == height else [0, max(width, height)]
        for span in spans:
            yield replace(scored, span=span, coding="centre")
            for order in ("xy", "yx", "sized"):
                yield replace(scored, span=span, order=order)
    if grid:
        scored = replace(scored, strides=grid[0], anchors=grid[1])
        for origin in (0.5, 0.0):
            yield replace(scored, coding="distance", origin=origin)
        if len(box.columns) == 4:
            yield replace(scored, coding="offset")
