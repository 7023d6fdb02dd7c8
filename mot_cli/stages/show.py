"""`show`: a model's lineage, and what each stage cost."""

from collections.abc import Mapping
from typing import TypedDict

from ..core.files import ModelInput
from ..core.records import Json, Record
from ..core.terminal import columns
from ..steps import models
from ..steps.stage import stage
from ..workspace.context import Context


class Shown(TypedDict):
    model: str  # its digest
    detector: str
    precision: str
    classes: list[str]
    input: str
    stages: list[dict[str, Json]]
    metrics: dict[str, Json]  # the record's


@stage
def show(record: Record | None = None, *, model: ModelInput | None = None, context: Context | None = None) -> Shown:
    """A model's description, with its `stages` oldest first. Timings are there if this cache saw the stage run."""
    context = context or Context()
    digest = models.require(model, record, context)
    loaded = models.load(digest, context)
    return Shown(
        model=digest,
        detector=loaded.detector,
        precision=loaded.precision,
        classes=list(loaded.classes),
        input=str(loaded.preprocess),
        stages=models.history(digest, context),
        metrics={} if model else (record or {}).get("metrics", {}),
    )


def as_text(about: Shown) -> str:
    classes = about["classes"]
    lines = [
        f"model    {about['model']}",
        f"family   {about['detector']}, {about['precision']}",
        f"input    {about['input']}",
        f"classes  {', '.join(classes[:8])}" + (f" and {len(classes) - 8} more" if len(classes) > 8 else ""),
        "",
        columns(
            ("stage", "model", "MMACs", "parameters", "kB", "ms", "loss", "took, s"), map(_row, about["stages"]), 2
        ),
    ]
    for step in about["stages"]:
        details = {**step.get("options", {}), **step.get("facts", {})}
        said = [f"{name} {value}" for name, value in details.items() if not isinstance(value, dict | list)]
        said += [
            f"{item['path']} frames {item['frames'][0]}:{item['frames'][1] or ''}" for item in step.get("data", ())
        ]
        lines.append(f"{step['stage']}: {', '.join(said) or step.get('file', '')}")
    if about["metrics"]:
        scores = about["metrics"].items()
        lines.append(
            "metrics: " + ", ".join(f"{name} {value}" for name, value in scores if not isinstance(value, dict))
        )
    return "\n".join(lines)


def _row(step: Mapping[str, Json]) -> list[str]:
    def cell(name: str, form: str, unit: float = 1) -> str:
        return format(step[name] / unit, form) if name in step else "-"

    sizes = cell("macs", ".1f", 1e6), cell("parameters", ",.0f"), cell("bytes", ",.0f", 1e3)
    costs = cell("latency", ".2f"), cell("drop", ".3f"), cell("seconds", ".1f")
    return [step["stage"], models.short(step["model"] or "-"), *sizes, *costs]
