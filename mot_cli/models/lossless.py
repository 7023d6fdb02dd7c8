"""The lossless rewrites: unused classes are cut from the graph, and the input takes the footage's aspect."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ..contracts import registry
from ..core.errors import MotError, unknown
from ..core.model import KEEPS_ASPECT, Model

PEOPLE = ("person", "head", "face")
MIN_SIDE, MAX_SIDE = 32, 8192
MIN_FILL = 0.8  # of the long side; rounding the input to a stride leaves more than this filled


def chosen_classes(model: Model, wanted: Sequence[str] | None) -> tuple[str, ...]:
    """The model's names for the wanted classes. By default its classes of people, or all if it has none."""
    names = {name.casefold(): name for name in model.classes}
    if not wanted:
        people = tuple(name for name in model.classes if name.casefold() in PEOPLE)
        return people if people and model.original is None else model.classes
    if model.original is None:
        # A class that the import has named after what it finds still answers to its number.
        names = {f"class{index}": name for index, name in enumerate(model.classes)} | names
    for name in wanted:
        if name.casefold() not in names:
            raise unknown("class", name, model.classes)
    return tuple(dict.fromkeys(names[name.casefold()] for name in wanted))


def rewritten(model: Model, classes: Sequence[str], sizes: Sequence[tuple[int, int]], side: int | None = None) -> Model:
    """The model for these classes, and for frames of these sizes. A graph that mot quantized keeps all its classes.

    `side` is the longer side that the input is to have. It is rounded up as far as the graph needs.
    """
    if side is not None and not MIN_SIDE <= side <= MAX_SIDE:
        raise MotError(f"--size must be from {MIN_SIDE} to {MAX_SIDE} pixels, not {side}")
    # A taught model's input says nothing of the size that its original needs.
    original = model.original and _rewritten(model.original, classes, sizes, None if model.taught else side, True)
    student = model.student and _rewritten(model.student, classes, sizes, side, True)
    return replace(_rewritten(model, classes, sizes, side, original is not None), original=original, student=student)


def _rewritten(
    model: Model, classes: Sequence[str], sizes: Sequence[tuple[int, int]], side: int | None, reshaped: bool
) -> Model:
    from ..core.preprocess import place

    family, steps = registry.load("detector", model.detector), model.preprocess
    if tuple(classes) != model.classes and (model.precision == "float" or model.run_only):
        model = family.keep_classes(model, classes)
    if family.own_size:
        if side:
            raise MotError(f"the {model.detector} detector takes each frame at its own size; leave out --size")
        # The frames need not fit, so a folder of many sizes takes its middle one.
        return (sizes and family.resize(model, *sorted(sizes, key=prod)[len(sizes) // 2])) or model
    longer = max(steps.width, steps.height)
    wanted = side or longer
    if sizes and (steps.fit != "stretch" or model.head.get(KEEPS_ASPECT)):
        steps = replace(steps, fit="corner")
        places = [place(*size, steps) for size in sizes]
        # An input that has taken one aspect would shrink frames of another, so its long side is what counts then.
        if side or (reshaped and any(max(at.width, at.height) < MIN_FILL * longer for at in places)):
            places = [place(*size, replace(steps, width=wanted, height=wanted)) for size in sizes]
        width, height = max(at.width for at in places), max(at.height for at in places)
    elif wanted == longer:
        return model
    else:
        width, height = (round(length * wanted / longer) for length in (steps.width, steps.height))
    resized = family.resize(model, width, height)
    if resized is None and wanted != longer:
        raise MotError(
            f"this model's graph holds only for an input of {steps.width}x{steps.height}; "
            f"leave out --size, or export the model again at {wanted} pixels"
        )
    return resized or model
