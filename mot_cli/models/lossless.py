"""The lossless rewrites: unused classes are cut from the graph, and the input takes the footage's aspect."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ..contracts import registry
from ..core.errors import unknown
from ..core.model import Model

PEOPLE = ("person", "head", "face")
MIN_FILL = 0.8  # of the long side; rounding the input to a stride leaves more than this filled


def chosen_classes(model: Model, wanted: Sequence[str] | None) -> tuple[str, ...]:
    """The model's names for the wanted classes. By default its classes of people, or all if it has none."""
    names = {name.casefold(): name for name in model.classes}
    if not wanted:
        people = tuple(name for name in model.classes if name.casefold() in PEOPLE)
        return people if people and model.original is None else model.classes
    for name in wanted:
        if name.casefold() not in names:
            raise unknown("class", name, model.classes)
    return tuple(dict.fromkeys(names[name.casefold()] for name in wanted))


def rewritten(model: Model, classes: Sequence[str], sizes: Sequence[tuple[int, int]]) -> Model:
    """The model for these classes, and for frames of these sizes. A quantized graph keeps all its classes."""
    original = model.original and _rewritten(model.original, classes, sizes, True)
    return replace(_rewritten(model, classes, sizes, original is not None), original=original)


def _rewritten(model: Model, classes: Sequence[str], sizes: Sequence[tuple[int, int]], reshaped: bool) -> Model:
    from ..core.preprocess import place

    family, steps = registry.load("detector", model.detector), model.preprocess
    if tuple(classes) != model.classes and model.precision == "float":
        model = family.keep_classes(model, classes)
    if sizes and family.own_size:
        # The frames need not fit, so a folder of many sizes takes its middle one.
        return family.resize(model, *sorted(sizes, key=prod)[len(sizes) // 2]) or model
    if not sizes or steps.fit == "stretch":
        return model
    places, side = [place(*size, steps) for size in sizes], max(steps.width, steps.height)
    # An input that has taken one aspect would shrink frames of another, so its long side is what counts then.
    if reshaped and any(max(at.width, at.height) < MIN_FILL * side for at in places):
        places = [place(*size, replace(steps, width=side, height=side)) for size in sizes]
    return family.resize(model, max(at.width for at in places), max(at.height for at in places)) or model
