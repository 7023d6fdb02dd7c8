"""The binder of `bind`, `track` and `deploy`: its settings, and its cached step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.classes import paired_classes
from ..core.model import Model
from ..core.options import Value
from ..core.records import Record, advance, speed_and_drift
from ..core.terminal import summarise
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry
from .box_files import rate_of
from .models import Classes, set_classes

if TYPE_CHECKING:
    from ..core.table import Table
    from ..tracking.binder import Binder

NO_BINDER = "none"


@dataclass(frozen=True)
class BinderChoice:
    """A binder and its options. It gives the cache key and the record's fields."""

    name: str
    options: Mapping[str, Value]

    @classmethod
    def of(cls, binder: str | None, record: Record | None, context: Context) -> "BinderChoice | None":
        """For a stage that binds only if a binder is set."""
        name = context.setting("binder", binder, record)
        return None if name in (None, NO_BINDER) else cls(name, context.values("binder", name, None, record))

    def create(self, fps: float, classes: Sequence[str]) -> "Binder":
        return registry.create_binder(self.name, fps, classes, **self.options)

    def paired(self, classes: Sequence[str]) -> tuple[int, int]:
        """The indices of the body and the part. It is an error if either is missing."""
        return paired_classes(classes, *(str(self.options.get(role) or "") for role in ("body", "part")))

    def classes_for(self, model: Model, given: Classes, record: Record | None, context: Context) -> tuple[str, ...]:
        """The classes that are set, or else just the model's body and part. Checked before any time is spent."""
        if not context.setting("classes", given, record):
            given = [model.classes[at] for at in self.paired(model.classes)]
        kept = set_classes(model, given, record, context)
        self.paired(kept)
        return kept

    def tracks(self, record: Record, context: Context) -> Result:
        """The cached step for a record's tracks, or for those that an earlier binder began from."""
        unbound, detections = record.get("unbound") or record["tracks"], record.get("detections")

        def compute() -> Result:
            import numpy as np

            from ..core.arrays import CLASS, ID
            from ..core.table import side_by_side
            from ..tracking.between import filled
            from ..tracking.replay import rebind

            opening = next(context.chunks(unbound))
            binder = self.create(rate_of(opening), opening.classes)
            ids: dict[int, set[float]] = {binder.body: set(), binder.part: set()}

            def bound() -> "Iterator[Table]":
                if opening.last < opening.first:
                    yield opening
                for part, found in side_by_side(
                    context.chunks(unbound), context.chunks(detections) if detections else ()
                ):
                    timed = part
                    if part.timestamps is None and part.first > opening.first:  # `rebind` would start its clock anew
                        timed = replace(
                            part, timestamps=(np.arange(part.first, part.last + 1) - opening.first) / binder.fps
                        )
                    rows = rebind(binder, timed, found).rows
                    for kind, seen in ids.items():
                        seen.update(rows[rows[:, CLASS] == kind, ID].tolist())
                    yield replace(part, rows=rows)

            tracks = context.put_chunks(filled(bound(), rounds="model" in record))
            (bodies, parts), (body, part) = ids.values(), (opening.classes[kind] for kind in ids)
            summary = f"{len(bodies & parts)} of {len(bodies)} {body} ids have a {part}"
            return {"tracks": tracks, "paired": list(ids), "summary": summary}

        plugin = fingerprint.plugin("binder", self.name, self.options)
        return context.step("bind", {"tracks": unbound, "detections": detections, "plugin": plugin}, compute)

    def note(self, record: Record) -> Record:
        """The record with this choice."""
        return advance(record, binder=self.name, options=carry(record, self.name, self.options))

    def note_tracks(self, record: Record, result: Result) -> Record:
        """Say what was done, and put it in the record. The tracker's own tracks stay, for another binder."""
        summarise(f"bind: {result['summary']}, by {self.name}")
        unbound, metrics = record.get("unbound", record["tracks"]), speed_and_drift(record) or None
        return advance(self.note(record), tracks=result["tracks"], unbound=unbound, metrics=metrics)
