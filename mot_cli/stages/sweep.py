"""`sweep`: every cell of a study's grid, each step done once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

from ..contracts import registry
from ..core.extras import require_extra
from ..core.files import Input, expanded
from ..core.options import declared
from ..core.records import AXES, Json, Record, advance
from ..core.terminal import columns, progress, say
from ..pools import Pool, check_request, open_pool
from ..pools.outcome import Call, Outcome, attempt
from ..steps import models
from ..steps.clips import require_clip
from ..steps.costs import Costs
from ..steps.stage import stage
from ..steps.study import TRAIN, Step, Study, read_study
from ..workspace.context import Context, carry
from .compress import compress, create_compressor
from .detect import detect
from .evaluate import evaluate_batch
from .track import track
from .train import train

K = TypeVar("K", bound=Hashable)
_COLUMNS = (  # the title, the metric, its unit and its decimals
    ("AP50", "AP50", 1, 3),
    ("AP50:95", "AP50:95", 1, 3),
    ("HOTA", "HOTA", 1, 1),
    ("MOTA", "MOTA", 1, 1),
    ("IDF1", "IDF1", 1, 1),
    ("ms", "latency_ms", 1, 2),
    ("MMACs", "macs", 1e6, 0),
    ("kB", "bytes", 1e3, 0),
)


@dataclass(frozen=True)
class Recipe:
    """How a model is made."""

    start: str | None
    steps: tuple[Step, ...]
    label: str = field(compare=False)
    """Its detector's."""

    def first(self, count: int) -> "Recipe":
        return replace(self, steps=self.steps[:count])

    def __str__(self) -> str:
        return " | ".join([self.label, *(step.name for step in self.steps)])


@dataclass(frozen=True)
class Detection:
    recipe: Recipe
    corrupt: str
    source: Path

    def __str__(self) -> str:
        return f"{self.recipe} | detect {self.source.name}"


@dataclass(frozen=True)
class Cell:
    """Two cells that differ only in their labels are equal."""

    recipe: Recipe
    corrupt: str
    tracker: Step

    def __str__(self) -> str:
        return f"{self.recipe} | {self.tracker.name}"

    def detections(self, sources: Sequence[Path]) -> list[Detection]:
        return [Detection(self.recipe, self.corrupt, source) for source in sources]


@stage
def sweep(
    study: Input, *, jobs: int | None = None, scheduler: str | None = None, context: Context | None = None
) -> list[Record]:
    """One record for each cell of the study file's grid. That of a cell which failed has `error`.

    `jobs` is a number of processes, and `scheduler` the address of a Dask cluster to use instead.
    Only the file says what is run: mot.toml and the `MOT_*` settings do not count.
    """
    check_request(jobs, scheduler)
    context = context or Context()
    plan = read_study(expanded(study), context.bare(0))
    context, grid = context.bare(plan.seed), _grid(plan)
    cells = list(dict.fromkeys(grid.values()))
    for step in {step for cell in cells for step in cell.recipe.steps} if scheduler is None else ():
        if step.name == TRAIN:
            require_extra("train", "training")
        else:
            own = declared(registry.load("compressor", step.name).Options)
            create_compressor(step.name, {key: value for key, value in step.values.items() if key in own})
    with open_pool(jobs, scheduler, context.cache) as pool:
        made = _models([cell.recipe for cell in cells], plan, pool, context)
        scored = _scores(cells, made, plan, pool, context)

    # Only now, and here, is anything timed: nothing else of the sweep is running.
    costs = Costs(require_clip(plan.score.paths[0], plan.score.span, None, None, context), context)
    needs = {cell: [scored[cell]] for cell in cells}
    results = _round("cells to time", needs, lambda _, record: partial(_costed, record, costs), Pool())

    records: list[Record] = []
    for index, (labels, cell) in enumerate(grid.items(), 1):
        axes: dict[str, Json] = {"study": str(plan.path), **dict(zip(AXES, labels, strict=True))}
        axes |= {} if plan.compressors[axes["compressor"]] else {"baseline": True}
        record = results[cell].value or advance(None, error=results[cell].error)
        records.append(record | {"sweep": axes, "index": index, "count": len(grid)})
    return records


def as_text(records: Sequence[Record]) -> str:
    """A row for each cell, and then each reason for which some failed."""
    errors = list(dict.fromkeys(record["error"] for record in records if "error" in record))

    def row(record: Record) -> list[str]:
        labels = [record["sweep"][axis] for axis in AXES]
        if "error" in record:
            return [*labels, f"failed ({errors.index(record['error']) + 1})", *[""] * (len(_COLUMNS) - 1)]
        metrics = record["metrics"]
        return [*labels, *(f"{metrics[name] / unit:.{decimals}f}" for _, name, unit, decimals in _COLUMNS)]

    table = columns([*AXES, *(title for title, *_ in _COLUMNS)], map(row, records), len(AXES))
    return "\n".join([table, *(f"({number}) {error}" for number, error in enumerate(errors, 1))])


def _grid(study: Study) -> dict[tuple[str, ...], Cell]:
    """By their labels, in the order of AXES."""
    axes = product(study.detectors.items(), study.compressors.items(), study.corruptions, study.trackers.items())
    return {
        (name, method, corrupt, label): Cell(Recipe(detector.model, detector.steps + chain, name), corrupt, tracker)
        for (name, detector), (method, chain), corrupt, (label, tracker) in axes
    }


def _round(title: str, needs: Mapping[K, Sequence[Outcome]], call: Callable[..., Call], pool: Pool) -> dict[K, Outcome]:
    """Run `call(key, *values)` for each key. One that needs something which failed gets that error instead."""
    done = {key: failed for key in needs for failed in reversed(needs[key]) if failed.error is not None}
    ready = [key for key in needs if key not in done]
    say(f"sweep: {title}: {len(ready)}")
    calls = ((str(key), call(key, *(need.value for need in needs[key]))) for key in ready)
    with progress(title, len(ready)) as step:
        for key, outcome in zip(ready, pool.each(calls), strict=True):
            done[key] = outcome
            step()
    return done


def _models(recipes: Sequence[Recipe], study: Study, pool: Pool, context: Context) -> dict[Recipe, Outcome]:
    """Step by step, so that what several recipes begin with is made once."""
    starts = dict.fromkeys(recipe.first(0) for recipe in recipes)
    made = {start: attempt(partial(_start, start.start, study.classes, context)) for start in starts}

    def call(recipe: Recipe, record: Record) -> Call:
        return partial(_apply, recipe.steps[-1], record, study, context)

    for count in range(1, max(len(recipe.steps) for recipe in recipes) + 1):
        needs = {each.first(count): [made[each.first(count - 1)]] for each in recipes if len(each.steps) >= count}
        made |= _round(f"models at step {count}", needs, call, pool)
    return made


def _scores(
    cells: Sequence[Cell], made: Mapping[Recipe, Outcome], study: Study, pool: Pool, context: Context
) -> dict[Cell, Outcome]:
    from ..engines.openvino_ir import holds_ir

    sources = study.score.paths

    def detecting(run: Detection, record: Record) -> Call:
        # The faster engine is found by timing, and accuracy must not hang on a timing.
        graphs = models.load(record["model"], context).graphs.values()
        engine = "openvino" if any(map(holds_ir, graphs)) else "onnxruntime"
        given = partial(detect, record, frames=study.score.span, engine=engine, allow_drift=True, context=context)
        return partial(given, corrupt=run.corrupt, source=run.source)

    def tracking(cell: Cell, *records: Record) -> Call:
        return partial(_score, records, cell.tracker, study.gt, context)

    models_needed = {run: [made[run.recipe]] for cell in cells for run in cell.detections(sources)}
    found = _round("detection runs", models_needed, detecting, pool)
    boxes_needed = {cell: [found[run] for run in cell.detections(sources)] for cell in cells}
    return _round("cells to track and score", boxes_needed, tracking, pool)


def _start(model: str | None, classes: Sequence[str] | None, context: Context) -> Record:
    return advance(None, model=model and models.require(model, None, context), classes=classes)


def _apply(step: Step, record: Record, study: Study, context: Context) -> Record:
    data, frames = list(study.learn.paths), study.learn.span
    if step.name == TRAIN:
        return train(record, data=data, frames=frames, context=context, **step.values)
    values = {"labels": study.labels, **step.values}
    return compress(step.name, record, data=data, frames=frames, enforce=False, context=context, **values)


def _score(detected: Sequence[Record], tracker: Step, gt: Sequence[str], context: Context) -> Record:
    tracked = []
    for record in detected:
        # The options go in the record, where their names cannot clash with the stage's own arguments.
        record = advance(record, tracker=tracker.name, options=carry(record, tracker.name, tracker.values))
        tracked.append(track(record, context=context) | {"count": len(detected)})
    scored = evaluate_batch(tracked, gt=gt, context=context)
    for record in scored:
        record["metrics"].pop("fps", None)  # it was measured among other work
    if len(scored) == 1:
        return scored[0]
    combined = scored[-1]["metrics"].pop("combined")
    sequences = {Path(record["source"]).name: record["metrics"] for record in scored}
    return advance(scored[-1], source=None, metrics=combined | {"sequences": sequences})


def _costed(record: Record, costs: Costs) -> Record:
    return advance(record, metrics=record["metrics"] | costs.of(record))
