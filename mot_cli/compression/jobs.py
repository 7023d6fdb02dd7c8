"""Puts together what a compressor is given."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..contracts import registry
from ..contracts.compressor import Int8Rules, Job
from ..core.model import MAIN, Model
from ..core.spans import WHOLE, Span
from ..engines.selection import latency
from ..models.lossless import rewritten
from ..training.data import Data, find_data
from ..training.footage import load_footage
from .budget import HeldOutAccuracy
from .calls import record_calls, spread_over

RECORDED_FRAMES = 64  # of a cascade's calls


def make_job(
    model: Model,
    data: Sequence[Data | tuple[Path, Span | None]],
    labels: bool = False,
    max_drop: float | None = None,
    seed: int = 0,
    int8: Int8Rules | None = None,
) -> Job:
    """The job of compressing a model, with all its classes, on some sources and their frame ranges."""
    model = model.as_float()
    sources = [
        item if isinstance(item, Data) else find_data(Path(item[0]), item[1] or WHOLE, model.classes, labels)
        for item in data
    ]
    names = [source.location.name for source in sources]
    names = [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
    footage = [load_footage(source, model.original or model, name) for source, name in zip(sources, names, strict=True)]
    if all(each.one_scene for each in footage):  # a general model keeps its input, for frames of any aspect
        sizes = {(sample.image.shape[1], sample.image.shape[0]) for each in footage for sample in each.learn}
        model = rewritten(model, model.classes, sorted(sizes))
    original = model.original or model
    family = registry.load("detector", model.detector)
    judge = HeldOutAccuracy(original, footage, max_drop)
    calls = {}
    if set(model.graphs) != {MAIN}:
        calls = record_calls(family(model, family.Options()), spread_over(footage, RECORDED_FRAMES), seed)
    timed = partial(latency, inputs={name: each.per_frame for name, each in calls.items()})
    return Job(replace(model, original=None), original, family, footage, labels, seed, judge, timed, int8, calls=calls)
