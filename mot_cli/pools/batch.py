"""`batch`: one stage on many sources, of which some may fail."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, tee
from pathlib import Path
from typing import TypeAlias

from ..core.address import is_live, public, redacted
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..workspace.context import Context
from .items import Item, items
from .outcome import Endless

Stage: TypeAlias = Callable[..., Record]
Outputs: TypeAlias = Mapping[str, Path]
"""The output arguments that were given."""

SUFFIXES = {
    "output": ".txt",
    "video": ".mp4",
    "counts": ".counts.csv",
    "events": ".events.csv",
    "heatmap": ".png",
    "crops": "",
}
"""Of each output argument, for a source's file in the folder that it names."""


@dataclass(frozen=True)
class _Run:
    item: Item
    call: Callable[[], Record]
    live: bool
    """Whether any source of its batch is."""

    @property
    def source(self) -> str | None:
        """As it may be shown."""
        if not (name := self.item.name) or os.path.exists(name):  # noqa: PTH110 (this never raises)
            return name
        return redacted(public(name))  # a mistyped address holds a password too


def batch(
    stage: Stage,
    sources: Place | Sequence[Place] = (),
    record: Record | None = None,
    *,
    cameras: str | Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    context: Context | None = None,
    **arguments: object,
) -> list[Record]:
    """Run `detect` or `track` on each source; further keywords are the stage's, and its outputs name folders.

    It gives one record for each source, in order. That of a source which failed has `error`.
    `cameras` are names in mot.toml, which take the place of `sources`; each runs with its own settings.
    `jobs` is a number of processes, and `scheduler` the address of a Dask cluster to use instead.
    """
    context = context or Context()
    names = list(map(str, [sources] if isinstance(sources, str | os.PathLike) else sources))
    own = [context.of_camera(name) for name in dict.fromkeys([cameras] if isinstance(cameras, str) else cameras)]
    found = list(items(record, names, own)) if names or own else []
    group = [replace(item, place={"index": number, "count": len(found)}) for number, item in enumerate(found, 1)]
    with context.cache.in_use():
        return list(run_items(stage, [group], arguments, jobs, scheduler, context))


def run_items(
    stage: Stage,
    groups: Iterable[Sequence[Item]],
    arguments: Mapping[str, object],
    jobs: int | None,
    scheduler: str | None,
    context: Context,
) -> Generator[Record, None, None]:
    """The items' records, in order. One that is no part of a batch raises its error."""
    if jobs is not None or scheduler:
        from . import check_request

        check_request(jobs, scheduler)
    outputs = {name: Path(str(arguments[name])) for name in SUFFIXES if arguments.get(name)}
    others = {name: value for name, value in arguments.items() if name not in SUFFIXES}
    runs = _runs(stage, groups, outputs, others, jobs, scheduler, context)
    for pooled, part in groupby(runs, lambda run: bool(run.item.place or scheduler)):
        if pooled:
            yield from _pooled(part, outputs, jobs, scheduler, context)
        else:
            yield from (run.call() for run in part)


def _runs(
    stage: Stage,
    groups: Iterable[Sequence[Item]],
    outputs: Outputs,
    arguments: Mapping[str, object],
    jobs: int | None,
    scheduler: str | None,
    context: Context,
) -> Iterator[_Run]:
    taken: set[Path] = set()
    for group in groups:
        if len(group) > 1 and arguments.get("detections"):
            raise MotError("--detections belongs to one source; a folder's sequences each use their det/det.txt")
        endless = [is_live(item.name or context.setting("source")) for item in group]
        live = any(endless)
        if live and scheduler:
            raise MotError("a live source never ends, so it cannot run on a cluster; leave out --scheduler")
        if live and (count := group[0].place.get("count", 1)) > (jobs or 1):
            raise MotError(f"a live source never ends, so all {count} must run at once; add --jobs {count}")
        # A list, so that all the names are settled, and a clash is refused, before any work is done.
        runs = [_Run(item, _call(stage, item, outputs, taken, arguments, context), live) for item in group]
        for run, is_camera in zip(runs, endless, strict=True):
            yield replace(run, call=Endless(run.source or "a camera", run.call)) if is_camera else run


def _call(
    stage: Stage, item: Item, outputs: Outputs, taken: set[Path], arguments: Mapping[str, object], context: Context
) -> Callable[[], Record]:
    if item.record and "error" in item.record:
        return item.record.copy
    own: dict[str, object] = {name: item.output(path, SUFFIXES[name], taken) for name, path in outputs.items()}
    if isinstance(item.source, Path) and "prefer_listed" in inspect.signature(stage).parameters:
        own["prefer_listed"] = True  # it was not named, but found in a folder of sequences
    return partial(stage, item.record, source=item.source, **{**own, **arguments, "context": item.camera or context})


def _pooled(
    runs: Iterator[_Run], outputs: Outputs, jobs: int | None, scheduler: str | None, context: Context
) -> Iterator[Record]:
    from . import open_pool

    first = next(runs)
    place = first.item.place
    written = [path if place or path.is_dir() else path.parent for path in outputs.values()]
    sent, answered = tee(chain([first], runs))
    with (
        open_pool(jobs and min(jobs, place.get("count", 1)), scheduler, context.cache, written) as pool,
        pool.passing_stops_on() if first.live and pool.workers else nullcontext(),
    ):
        for outcome in pool.each((run.source or "a record", run.call) for run in sent):
            run = next(answered)
            if outcome.value is not None:
                yield outcome.value | run.item.place
            elif run.item.place:
                yield advance(None, **run.item.place, source=run.source, error=outcome.error)
            else:
                raise MotError(outcome.error)
