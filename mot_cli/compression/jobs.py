"""Puts together what a compressor is given."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..contracts import registry
from ..contracts.compressor import Int8Rules, Job
from ..core.model import MAIN, Model
from ..core.samples import Footage, Sample
from ..core.spans import WHOLE, Span
from ..engines.selection import latency
from ..media.sources import open_source
from ..models.lossless import rewritten
from ..training.data import Data, find_data
from ..training.footage import LABELLED_SIDE, load_footage
from .budget import HeldOutAccuracy
from .calls import record_calls, spread_over
from .committee.background import with_background
from .committee.stored import ModelLabels

RECORDED_FRAMES = 64  # of a cascade's calls


def make_job(
    model: Model,
    data: Sequence[Data | tuple[Path, Span | None]],
    labels: bool = False,
    max_drop: float | None = None,
    seed: int = 0,
    int8: Int8Rules | None = None,
    *,
    committee: Sequence[ModelLabels] = (),
    needs_labels: bool = False,
) -> Job:
    """The job of compressing a model, with all its classes, on some sources and their frame ranges.

    `committee` has each source's labels, which then choose the frames and judge the model.
    """
    model = model.as_float()
    sources = [
        item if isinstance(item, Data) else find_data(Path(item[0]), item[1] or WHOLE, model.classes, labels)
        for item in data
    ]
    names = [source.location.name for source in sources]
    names = [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
    if committee:
        parts = zip(committee, sources, names, strict=True)
        judged = [made.footage(open_source(source.location), name) for made, source, name in parts]
        footage = list(map(_without_labels, judged))
    else:
        side = LABELLED_SIDE if needs_labels else None
        judged = [load_footage(data, model.yardstick, name, side) for data, name in zip(sources, names, strict=True)]
        footage = judged = list(map(with_background, judged)) if needs_labels else judged
    if all(each.one_scene for each in footage):  # a general model keeps its input, for frames of any aspect
        sizes = {(sample.image.shape[1], sample.image.shape[0]) for each in footage for sample in each.learn}
        model = rewritten(model, model.classes, sorted(sizes))
    original = model.yardstick
    family = registry.load("detector", model.detector)
    judge = HeldOutAccuracy(original, judged, max_drop, bool(committee))
    calls = {}
    if set(model.graphs) != {MAIN}:
        calls = record_calls(family(model, family.Options()), spread_over(footage, RECORDED_FRAMES), seed)
    timed = partial(latency, inputs={name: each.per_frame for name, each in calls.items()})
    job = Job(replace(model, original=None), original, family, footage, labels, seed, judge, timed, int8, calls=calls)
    return replace(job, by_committee=judged) if committee else job


def _without_labels(footage: Footage) -> Footage:
    def bare(samples: list[Sample]) -> list[Sample]:
        return [replace(sample, labels=None, ignored=None) for sample in samples]

    return replace(footage, learn=bare(footage.learn), held_out=bare(footage.held_out))
