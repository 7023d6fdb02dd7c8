"""The binder of `bind`, `track` and `deploy`: its settings, and its cached step."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..contracts import registry
from ..core.classes import paired_classes
from ..core.model import Model
from ..core.records import Record, advance, speed_and_drift
from ..core.terminal import summarise
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry
from .box_files import rate_of
from .models import set_classes

NO_BINDER = "none"


class Binding:
    """A binder and its settings."""

    def __init__(self, name: str, values: Mapping[str, Any]) -> None:
        self.name, self.values = name, values
        self.key = fingerprint.plugin("binder", name, values)

    def paired(self, classes: Sequence[str]) -> tuple[int, int]:
        """The indices of the body and the part. It is an error if either is missing."""
        return paired_classes(classes, self.values.get("body"), self.values.get("part"))

    def classes_for(self, model: Model, given: Any, record: Record | None, context: Context) -> tuple[str, ...]:
        """The classes that are set, or else just the model's body and part. Checked before any time is spent."""
        if not context.setting("classes", given, record):
            given = [model.classes[at] for at in self.paired(model.classes)]
        kept = set_classes(model, given, record, context)
        self.paired(kept)
        return kept

    def tracks(self, unbound: str, detections: str | None, context: Context) -> Result:
        def compute() -> Result:
            import numpy as np

            from ..core.arrays import CLASS, ID
            from ..tracking.replay import rebind

            table = context.table(unbound)
            binder = registry.create_binder(self.name, rate_of(table), table.classes, **self.values)
            table = rebind(binder, table, context.table(detections) if detections else None)
            paired = [binder.body, binder.part]
            bodies, parts = [np.unique(table.rows[table.rows[:, CLASS] == kind, ID]) for kind in paired]
            body, part = (table.classes[kind] for kind in paired)
            summary = f"{len(np.intersect1d(bodies, parts))} of {len(bodies)} {body} ids have a {part}"
            return {"tracks": context.cache.put(table.to_bytes()), "paired": paired, "summary": summary}

        key = {"tracks": unbound, "detections": detections, "plugin": self.key}
        return context.step("bind", key, compute)

    def note(self, record: Record, result: Result) -> Record:
        """Say what was done, and put it in the record. The tracker's own tracks stay, for another binder."""
        summarise(f"bind: {result['summary']}, by {self.name}")
        fields = {"binder": self.name, "options": carry(record, self.name, self.values)}
        fields["unbound"] = record.get("unbound", record["tracks"])
        return advance(record, tracks=result["tracks"], **fields, metrics=speed_and_drift(record) or None)


def binding_for(binder: str | None, record: Record | None, context: Context) -> Binding | None:
    """For a stage that binds only if a binder is set."""
    name = context.setting("binder", binder, record)
    return None if name in (None, NO_BINDER) else Binding(name, context.values("binder", name, None, record))
