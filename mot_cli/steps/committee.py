"""Labels by committee as a cached step, which the stages of a pipe share."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, TypedDict

from ..core.classes import plain_name
from ..core.errors import MotError
from ..core.files import Place
from ..core.model import Model
from ..core.records import Described, Json, Record
from ..core.terminal import warn
from ..training.data import Data
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context
from . import models
from .training_data import by_name, data_for

if TYPE_CHECKING:
    from ..compression.committee.stored import ModelLabels


class Committee(TypedDict):
    """As a stage's entry in the lineage has it."""

    teachers: list[str]  # the digests of those that `--teacher` named
    labels: list[str]  # a digest for each source


def compressions(model: Model) -> list[Mapping[str, Json]]:
    """The stages that have compressed the model since it was imported or trained, the last first."""
    return list(takewhile(lambda entry: "drop" in entry, reversed(model.lineage)))


def last_labelled(model: Model) -> Mapping[str, Json] | None:
    """The last of them that had labels by committee."""
    return next((entry for entry in compressions(model) if "committee" in entry), None)


def find_teachers(given: Sequence[Place], classes: Sequence[str], context: Context) -> list[str]:
    """The digests of these models, each of which must know one of the classes."""
    digests = [models.require(name, None, context) for name in given]
    for name, digest in zip(given, digests, strict=True):
        if not _knows(teacher := models.load(digest, context), classes):
            raise MotError(
                f"{name} finds {', '.join(teacher.classes[:5])}, so it cannot teach {', '.join(classes[:5])}; "
                "leave it out, or choose other --classes"
            )
    return list(dict.fromkeys(digests))


def committee_for(
    digest: str,
    teachers: Sequence[str],
    classes: Sequence[str],
    sources: Sequence[Data],
    described: Sequence[Described],
    context: Context,
) -> Committee:
    """The labels of these sources. Without `teachers`, those of an earlier stage go on, and so do its labels."""
    model = models.load(digest, context)
    if (earlier := last_labelled(model)) and (not teachers or list(teachers) == earlier["committee"]["teachers"]):
        made: Committee = earlier["committee"]
        held = earlier["data"] == by_name(described) and all(map(context.cache.holds, made["labels"]))
        if held and all(each.classes == tuple(classes) for each in load_labels(made, context)):
            return made
        teachers = [each for each in made["teachers"] if context.cache.holds(each)]
        if teachers != made["teachers"]:
            warn("a teacher of this model is not in the cache, so the labels are made without it; name it by --teacher")

    # The user's model teaches as it was brought, so that every stage of a pipe comes to the same key.
    brought = compressions(model)[-1]["parent"] if compressions(model) else digest
    if not context.cache.holds(brought):
        brought = context.cache.put((model.original or model).to_bytes())
    starter = models.require(models.STARTER, None, context)
    own = [each for each in dict.fromkeys([brought, starter]) if _knows(models.load(each, context), classes)]
    extra = [each for each in teachers if each not in own]
    labels = [_labels_of(*each, classes, own, extra, context) for each in zip(sources, described, strict=True)]
    return {"teachers": list(teachers), "labels": labels}


def learnt_labels(record: Record, context: Context) -> "list[tuple[Data, ModelLabels]]":
    """Each source of a record with the labels that its model had. If the cache has lost them, they are made again."""
    classes = models.load(record["model"], context).classes
    sources, described = data_for(None, None, classes, False, record, context)
    committee = committee_for(record["model"], (), classes, sources, described, context)
    return list(zip(sources, load_labels(committee, context), strict=True))


def load_labels(committee: Committee, context: Context) -> "list[ModelLabels]":
    from ..compression.committee.stored import ModelLabels

    return [ModelLabels.from_bytes(context.cache.get(digest)) for digest in committee["labels"]]


def _labels_of(
    source: Data, described: Described, classes: Sequence[str], own: list[str], extra: list[str], context: Context
) -> str:
    def compute() -> Result:
        from ..compression.committee.labelling import label

        made = label(source, source.location.name, classes, teachers[: len(own)], teachers[len(own) :])
        return {"labels": context.cache.put(made.to_bytes())}

    teachers = [models.load(digest, context) for digest in (*own, *extra)]
    key = {
        "teachers": [own, extra],
        "code": [fingerprint.code("detector", teacher.detector) for teacher in teachers],
        "classes": list(classes),
        "data": [described["digest"], described["frames"], source.location.fps],
    }
    return context.step("labels", key, compute)["labels"]


def _knows(teacher: Model, classes: Sequence[str]) -> bool:
    return not set(map(plain_name, teacher.classes)).isdisjoint(map(plain_name, classes))
