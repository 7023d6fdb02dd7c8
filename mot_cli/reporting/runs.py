"""Records as the runs that a page compares."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from ..core.corruption import Corruption, parse_corruption
from ..core.detection_settings import SETTINGS
from ..core.records import Json, Record
from ..steps.evaluation.conditions import corruption_of, scoring_of, uncorrupted
from .elements import numbers_in

LABELS = ("study", "detector", "compressor", "model", "source", "frames", "classes", "tracker", "binder", "options")
LATENCY = "latency_ms"
_DETAILS = ("study", "frames", "classes", "options")  # worth a column only where runs differ in them


@dataclass(frozen=True)
class Run:
    record: Record
    labels: Mapping[str, str]
    corruption: Corruption
    metrics: Mapping[str, float]
    name: str = ""
    """What tells it from the other runs, corruption apart."""
    is_earlier: bool = False
    """Whether only its figures are left, under a later eval's."""

    @property
    def title(self) -> str:
        return f"{self.name}, {self.corruption}" if self.corruption else self.name

    @property
    def error(self) -> str | None:
        return self.record.get("error")

    @property
    def is_baseline(self) -> bool:
        return bool(self.record.get("sweep", {}).get("baseline"))

    @property
    def scoring(self) -> dict[str, Json]:
        return scoring_of(self.record)

    @property
    def trial(self) -> str:
        """Equal for runs that were scored on the same frames in the same way, and so can be compared."""
        if "sweep" in self.record:
            return str(self.record["sweep"].get("study"))
        flags = uncorrupted(self.scoring)
        where = None if "data" in flags else [self.record.get("source"), self.record.get("frames")]
        return json.dumps([where, self.record.get("classes"), flags], sort_keys=True)


def runs_of(records: Sequence[Record], model_names: Mapping[str, str]) -> list[Run]:
    runs = []
    for record in records:
        metrics = record.get("metrics", {})
        given = record.get("sweep", {}).get("corrupt")
        corruption = parse_corruption(given) if given else corruption_of(record)
        run = Run(record, _labels(record, model_names), corruption, figures_in(metrics))
        for levels, earlier in parts_of(metrics, "under").items():
            runs.append(replace(run, corruption=parse_corruption(levels), metrics=figures_in(earlier), is_earlier=True))
        runs.append(run)
    differing = [label for label in LABELS if len({run.labels[label] for run in runs if label in run.labels}) > 1]
    named = []
    for run in runs:
        labels = {name: text for name, text in run.labels.items() if name in differing or name not in _DETAILS}
        name = ", ".join(labels[label] for label in differing or labels if label in labels)
        named.append(replace(run, labels=labels, name=name or ", ".join(labels.values()) or "run"))
    return named


def parts_of(metrics: Mapping[str, object], kind: str) -> dict[str, dict[str, object]]:
    parts = metrics.get(kind)
    return {name: part for name, part in parts.items() if isinstance(part, dict)} if isinstance(parts, dict) else {}


def figures_in(metrics: Mapping[str, object]) -> dict[str, float]:
    """The plain numbers, with those of `eval --pairs` and `bench`."""
    pairs = numbers_in(metrics.get("pairs"))
    figures = numbers_in(metrics) | {f"pairs {name}": value for name, value in pairs.items()}
    medians = (step_medians(result) for result in parts_of(metrics, "bench").values())
    totals = [sum(ms for step, ms in steps.items() if step not in ("decode", "total")) for steps in medians]
    return ({LATENCY: min(totals)} if totals else {}) | figures


def step_medians(bench: Mapping[str, object]) -> dict[str, float]:
    """Of one engine."""
    return numbers_in({step: times.get("p50") for step, times in parts_of(bench, "ms").items()})


def _labels(record: Record, model_names: Mapping[str, str]) -> dict[str, str]:
    if cell := record.get("sweep"):
        labels = {name: cell.get(name) for name in LABELS} | {"study": PurePath(str(cell.get("study"))).name}
    else:
        scoring = scoring_of(record)
        sources = scoring.get("data") or [scoring.get("tracks") or record.get("source") or ""]
        options = record.get("options", {}).items()
        settings = [f"{plugin}.{name}={value}" for plugin, values in options for name, value in values.items()]
        settings += [f"{name}={record.get(name)}" for name in ("offline", *SETTINGS, "fps") if name in record]
        labels = {
            "model": model_names.get(record.get("model", "")),
            "source": ", ".join(PurePath(str(source)).name for source in sources),
            "frames": ":".join(str(end or "") for end in scoring.get("frames") or record.get("frames", ())),
            "classes": ",".join(map(str, record.get("classes", ()))),
            "tracker": None if "data" in scoring else record.get("tracker"),
            "binder": None if "data" in scoring else record.get("binder"),
            "options": " ".join(settings) or "defaults",
        }
    return {name: str(text) for name, text in labels.items() if text}
