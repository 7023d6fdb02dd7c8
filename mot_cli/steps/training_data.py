"""The data that a stage learns from: that of `--data`, of the record or of the settings."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Described, Record
from ..core.spans import Frames, Span, parse_span
from ..training.data import Data, find_data
from ..workspace.context import Context
from . import models
from .clips import Clip


def model_for(
    model: Place | None, data: Place | Sequence[Place] | None, frames: Frames, record: Record | None, context: Context
) -> str:
    """`models.require`, with the data to prove an import on. The data is listed only if the import fails without."""
    try:
        return models.require(model, record, context)
    except MotError as error:
        try:
            sources = [find_data(path, span, (), False) for path, span in places_for(data, frames, record, context)]
        except MotError:
            raise error from None
    clips = [Clip(each.location, each.span, None, context.cache.content(each.location.files)) for each in sources]
    return models.require(model, record, context, clips)


def data_for(
    given: Place | Sequence[Place] | None,
    frames: Frames,
    classes: Sequence[str],
    labels: bool,
    record: Record | None,
    context: Context,
) -> tuple[list[Data], list[Described]]:
    """The `--data` sources, and their description for the record. Piped data keeps its own frame ranges."""
    carried = [] if given else (record or {}).get("data", [])
    sources = [find_data(path, span, classes, labels) for path, span in places_for(given, frames, record, context)]
    described = [source.described(context.cache) for source in sources]
    for old, new in zip(carried, described, strict=False):
        if old["digest"] != new["digest"]:
            raise MotError(f"{old['path']} has changed since the record was made; rerun the stage that made it")
    return sources, described


def places_for(
    given: Place | Sequence[Place] | None, frames: Frames, record: Record | None, context: Context
) -> list[tuple[Path, Span]]:
    if not given and (carried := (record or {}).get("data")):
        return [(Path(item["path"]), parse_span(frames or item["frames"])) for item in carried]
    if paths := context.setting("data", given):
        return [(path, parse_span(frames or (None if given else context.setting("data_frames")))) for path in paths]
    raise MotError("no footage to learn from: give --data VIDEO_OR_FOLDER, or set data in mot.toml")


def by_name(described: Sequence[Described]) -> list[Described]:
    """For a lineage or a key, which must not depend on where the data lies."""
    return [{**item, "path": Path(item["path"]).name} for item in described]
