"""Results of `eval`: how they combine, enter a record and print."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

from ...core.records import Json
from ...core.terminal import columns

if TYPE_CHECKING:
    from ...metrics.sums import Counts

AP_NAMES = ("AP50", "AP50:95", "AP_easy", "AP_medium", "AP_hard")
_SHOWN = ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1", "IDSW", "FP", "FN", "MT", "ML", "Frag", *AP_NAMES)
_DECIMALS = 4


@dataclass(frozen=True)
class Score:
    name: str
    metrics: dict[str, Json]
    counts: dict[str, Json] | None = None
    """Counts as JSON, where tracks were scored."""
    parts: "dict[str, Sequence[Score]]" = field(default_factory=dict)
    """What it was combined from, under "classes", "sequences" or "data"."""
    pairs: dict[str, Json] | None = None
    """PairCounts as JSON, where pairs were scored."""

    def with_pairs(self, *counts: dict[str, Json] | None) -> "Score":
        """With the sum of some PairCounts, and its metrics."""
        if not any(counts):
            return self
        from ...metrics.sums import PairCounts

        total = sum(map(PairCounts.from_json, filter(None, counts)), PairCounts())
        return replace(self, metrics=self.metrics | {"pairs": total.metrics()}, pairs=total.to_json())

    def for_record(self) -> dict[str, Json]:
        own = {name: _rounded(value) for name, value in self.metrics.items()}
        return own | {kind: {part.name: part.for_record() for part in parts} for kind, parts in self.parts.items()}


def tracking_metrics(counts: "Counts", motmetrics: bool) -> dict[str, float]:
    metrics = counts.metrics()
    if motmetrics:  # it has no HOTA, and its MOTP is a distance from 0 to 1
        metrics = {name: value for name, value in metrics.items() if name not in ("HOTA", "DetA", "AssA", "LocA")}
        metrics["MOTP"] = 1 - metrics["MOTP"] / 100
    return metrics


def combine(name: str, kind: str, parts: Sequence[Score], motmetrics: bool = False) -> Score:
    """Tracking metrics come from the summed counts, as the benchmarks' do; AP is the parts' mean."""
    metrics: dict[str, Json] = {}
    counts = None
    if tracked := [part.counts for part in parts if part.counts]:
        from ...metrics.sums import Counts

        total = sum(map(Counts.from_json, tracked), Counts())
        metrics, counts = tracking_metrics(total, motmetrics), total.to_json()
    for key in AP_NAMES:
        if values := [part.metrics[key] for part in parts if key in part.metrics]:
            metrics[key] = fmean(values)
    return Score(name, metrics, counts, {kind: parts}).with_pairs(*(part.pairs for part in parts))


def table(scores: Sequence[Score]) -> str:
    rows = []
    for score in scores:
        rows += [(f"{score.name} {part.name}", part.metrics) for part in score.parts.get("classes", ())]
        rows.append((score.name, score.metrics))
    shown = [name for name in (*_SHOWN, "fps", "drift") if any(name in metrics for _, metrics in rows)]
    if len({metrics["rules"] for _, metrics in rows if "rules" in metrics}) > 1:
        shown.append("rules")
    return columns(["", *shown], ([title, *(_cell(key, metrics.get(key)) for key in shown)] for title, metrics in rows))


def pair_table(score: Score) -> list[str]:
    """Nothing if pairs were not scored."""
    if not (pairs := score.metrics.get("pairs")):
        return []
    rows = (
        [name, *(f"{v:.3f}" for v in (*pairs[name], pairs[f"{name}_AUC"]))] for name in ("precision", "recall", "F1")
    )
    return [columns(["pairs at IoU", *map(str, pairs["IoU"]), "AUC"], rows)]


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return round(value, _DECIMALS) if isinstance(value, float) else value


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if name == "fps" else f"{value:.3f}"
    return "" if value is None else str(value)
