"""What `eval` notes in a record of how it scored: its flags, and any corruption of the frames."""

from collections.abc import Mapping

from ...core.corruption import Corruption, parse_corruption
from ...core.records import Json, Record, advance
from ...core.spans import WHOLE, Span

_RUN = ("model", "classes", "source", "frames", "tracker", "binder", "options")


def is_scored(record: Record) -> bool:
    """Whether it still has the metrics that its `scoring` describes."""
    return not record.get("metrics", {}).keys().isdisjoint(("AP50", "MOTA"))


def scoring_of(record: Record) -> dict[str, Json]:
    """The flags of the eval that gave its metrics."""
    return record.get("scoring", {}) if is_scored(record) else {}


def uncorrupted(scoring: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in scoring.items() if not name.startswith("corrupt")}


def corruption_of(record: Record) -> Corruption:
    """That under which its metrics were measured."""
    fields = scoring if "data" in (scoring := scoring_of(record)) else record
    return parse_corruption(fields.get("corrupt"), fields.get("corrupt_seed", 0))


def with_scoring(scored: Record, before: Record | None, flags: Mapping[str, object], span: Span) -> Record:
    """With the flags that were set as `scoring`.

    Figures that the same run had under another corruption stay, in `metrics["under"]`, so that a chain of evals
    makes a curve.
    """
    given = {name: value for name, value in flags.items() if value} | ({} if span == WHOLE else {"frames": list(span)})
    scored = advance(scored, scoring=given or None)
    earlier = (before or {}).get("metrics", {})
    if before and "bench" in earlier and before.get("model") == scored.get("model"):
        scored["metrics"]["bench"] = earlier["bench"]
    if before and is_scored(before) and _trial(before) == _trial(scored):
        figures = {name: value for name, value in earlier.items() if not isinstance(value, dict)}
        under = earlier.get("under", {}) | {str(corruption_of(before)): figures}
        under.pop(str(corruption_of(scored)), None)
        scored["metrics"] |= {"under": under} if under else {}
    return scored


def _trial(record: Record) -> list[object]:
    """All that makes two sets of figures comparable."""
    return [uncorrupted(record.get("scoring", {})), *map(record.get, _RUN)]
