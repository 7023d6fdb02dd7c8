"""The model that training starts from."""

from collections.abc import Sequence
from dataclasses import replace

from ..contracts import registry
from ..core.errors import MotError
from ..core.model import MAIN, Model
from .plan import Plan


def fresh(name: str, classes: Sequence[str], plan: Plan, seed: int) -> Model:
    if plan.variant:
        return registry.load("detector", name).create_variant(plan.variant, classes, seed)
    if (model := registry.load("detector", name).create(classes, seed, plan.pretrained)) is None:
        plugins = registry.working("detector")
        own = [other for other, plugin in plugins if plugin.create.__qualname__ != "Detector.create"]
        raise MotError(
            f"{name} models can be fine-tuned with --model FILE, but not made; choose from: {', '.join(own)}"
        )
    return model


def adapted(model: Model, classes: Sequence[str]) -> Model:
    """The model with only these classes. One that it lacks starts from one that is not wanted."""
    if set(model.graphs) != {MAIN} and not registry.load("detector", model.detector).course():
        raise MotError(f"the {model.detector} model has several graphs, and its plugin has no way to train them")
    spare = [name for name in model.classes if name not in classes]
    if len(classes) > len(model.classes):
        raise MotError(
            f"the model has room for {len(model.classes)} classes, not {len(classes)}; train an architecture instead"
        )
    taken = tuple(name if name in model.classes else spare.pop(0) for name in classes)
    if taken != model.classes:
        model = registry.load("detector", model.detector).keep_classes(model, taken)
    return replace(model, classes=tuple(classes))


def sized(model: Model, side: int | None) -> Model:
    if side is None:
        return model
    scale = side / max(model.preprocess.width, model.preprocess.height)
    size = (round(length * scale) for length in (model.preprocess.width, model.preprocess.height))
    if (resized := registry.load("detector", model.detector).resize(model, *size)) is None:
        raise MotError("this model's input is fixed; leave out --size")
    return resized
