"""The sections that compare runs: their figures, failures, trade-offs and robustness."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..core.corruption import KINDS
from ..steps.evaluation.results import AP_NAMES
from .charts import MUTED, TONES, Chart, Series, axis, trade_off, unbeaten
from .elements import Column, Section, Sheet
from .runs import LABELS, LATENCY, Run, figures_in, parts_of

MAX_CHARTS = 12
MAX_MUTED_CURVES = 60
FORMS = {
    **dict.fromkeys(AP_NAMES, ".3f"),
    **dict.fromkeys(("HOTA", "MOTA", "IDF1"), ".1f"),
    "IDSW": ",.0f",
    "pairs F1_AUC": ".3f",
    LATENCY: ".2f",
    "fps": ",.0f",
}
_COSTS = {LATENCY: "ms a frame on one core", "fps": "ms a frame, with decoding, on all cores"}


def results(runs: Sequence[Run], best: Mapping[int, Sequence[str]]) -> Section:
    """`best` has, by a run's index, the metrics in which it is a best trade-off."""
    rows = [
        {**run.labels, **run.metrics, "corruption": str(run.corruption) if run.corruption else None}
        | {"best for": ", ".join(best.get(index, ())) or None, "marked": index in best, "error": run.error}
        | {"drift": None if run.is_earlier else run.record.get("metrics", {}).get("drift")}
        | {f"{kind} digest": run.record.get(kind) for kind in ("detections", "tracks") if not run.is_earlier}
        | {"model digest": run.record.get("model")}
        for index, run in enumerate(runs)
    ]
    combined = (run.record.get("metrics", {}).get("combined") for run in runs if not run.is_earlier)
    rows += [{"source": "combined", **figures_in(each)} for each in combined if isinstance(each, dict)]
    for row in rows:
        row["status"] = "failed" if row.get("error") else None
    columns = [*map(Column, (*LABELS, "corruption", "status", "best for")), *_figure_columns(runs)]
    columns += [Column("drift"), Column("error", on_page=False)]
    columns += [Column(f"{kind} digest", on_page=False) for kind in ("model", "detections", "tracks")]
    text = "AP runs from 0 to 1. HOTA, MOTA and IDF1 are in percent, and IDSW counts id switches."
    if not any(run.metrics.keys() & {"AP50", "MOTA"} for run in runs):
        text = "Nothing here was scored against ground truth; mot eval, before mot report, does that."
    return Section("results", "Results", text, sheet=Sheet(columns, rows))


def parts(runs: Sequence[Run]) -> Section:
    rows = [
        {"run": run.title, "part": name, **figures_in(metrics)}
        for run in runs
        if not run.is_earlier
        for name, metrics in _parts(run.record.get("metrics", {}))
    ]
    columns = [Column("run", on_page=len(runs) > 1), Column("part"), *_figure_columns(runs)]
    text = "The parts that the results were combined from."
    return Section("parts", "By sequence and class", text, sheet=Sheet(columns, rows, limit=60))


def failures(runs: Sequence[Run]) -> Section:
    rows = [{"run": run.title, "error": run.error} for run in runs if run.error]
    text = f"{len(rows)} of {len(runs)} runs failed, and have no figures on this page."
    return Section("failed", "Failed runs", text, (), sheet=Sheet([Column("run"), Column("error")], rows, limit=30))


def trade_offs(runs: Sequence[Run]) -> tuple[list[Chart], dict[int, list[str]]]:
    """The charts of accuracy against latency on clean frames, and the `best` of `results`."""
    trials: dict[str, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        if not run.corruption:
            trials[run.trial].append(index)
    charts, best = [], defaultdict(list)
    for trial in trials.values():
        for gain in _gains([runs[at] for at in trial]):
            scored = [at for at in trial if gain in runs[at].metrics]
            # The two kinds of timing are never mixed on one axis.
            timed = {cost: [at for at in scored if runs[at].metrics.get(cost, 0) > 0] for cost in _COSTS}
            cost = max(timed, key=lambda each: len(timed[each]))
            if len(chosen := [runs[at] for at in timed[cost]]) < 2:
                continue
            times = [run.metrics[cost] if cost == LATENCY else 1000 / run.metrics[cost] for run in chosen]
            points = [(ms, run.metrics[gain]) for ms, run in zip(times, chosen, strict=True)]
            for at in unbeaten(points):
                best[timed[cost][at]].append(gain)
            baselines = [at for at, run in enumerate(chosen) if run.is_baseline]
            title = f"{gain} against latency{_where(chosen[0], len(trials))}"
            charts.append(trade_off(title, _COSTS[cost], gain, points, [run.name for run in chosen], baselines))
    return charts[:MAX_CHARTS], dict(best)


def robustness(runs: Sequence[Run]) -> Section:
    """A curve for each run that was repeated at other levels of one kind of corruption."""
    trials: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        trials[run.trial].append(run)
    charts = [
        chart
        for trial in trials.values()
        for kind in KINDS
        for gain in _gains(trial)
        if (chart := _curves(trial, kind, gain, _where(trial[0], len(trials))))
    ]
    text = "Accuracy as the frames are damaged before the detector sees them. The damage is synthetic."
    section = Section("robustness", "Robustness", text, charts=charts[:MAX_CHARTS])
    if len(charts) > MAX_CHARTS:
        section.notes.append(f"{len(charts) - MAX_CHARTS} more charts are left out; the results have their figures.")
    return section


def _curves(runs: Sequence[Run], kind: str, gain: str, where: str) -> Chart | None:
    curves: dict[str, dict[float, float]] = defaultdict(dict)
    baselines = set()
    for run in runs:
        levels = dict(run.corruption.levels)
        if gain in run.metrics and levels.keys() <= {kind}:
            # AP is taken before tracking, so a sweep's trackers share one curve.
            shared = gain in AP_NAMES and "sweep" in run.record
            name = f"{run.labels.get('detector')}, {run.labels.get('compressor')}" if shared else run.name
            curves[name][levels.get(kind, 0)] = run.metrics[gain]
            baselines |= {name} if run.is_baseline else set()
    points = {name: sorted(curve.items()) for name, curve in curves.items() if len(curve) > 1}
    if not points:
        return None
    names = list(points)
    if len(names) > TONES:  # colour goes to those that hold up best, and to the best uncompressed one
        names.sort(key=lambda name: -sum(y for _, y in points[name]) / len(points[name]))
        first = next((name for name in names if name in baselines), names[0])
        names = [first, *(name for name in names if name != first)]
    rest = names[TONES:]
    rest = rest[:: -(-len(rest) // MAX_MUTED_CURVES) or 1]
    others = f"{len(rest)} of the other {len(names) - TONES}" if len(rest) < len(names) - TONES else "others"
    series = [Series(others, MUTED, points[name]) for name in rest]
    for tone, name in enumerate(names[:TONES]):
        tips = [f"{name}, {kind}={x:g}: {gain} {y:.3g}" for x, y in points[name]]
        series.append(Series(name, f"tone{tone}", points[name], tips))
    xs, ys = zip(*(point for each in series for point in each.points), strict=True)
    return Chart(f"{gain} under {kind}{where}", axis(f"{kind}: {KINDS[kind][1]}", xs), axis(gain, [0, *ys]), series)


def _gains(runs: Sequence[Run]) -> list[str]:
    """One metric of detection and one of tracking, of those that are there."""
    present = {name for run in runs for name in run.metrics}
    tracking = [name for name in ("HOTA", "MOTA") if name in present]
    return [*({"AP50"} & present), *tracking[:1]]


def _where(run: Run, trials: int) -> str:
    place = run.labels.get("study") or run.labels.get("source")
    return f" on {place}" if trials > 1 and place else ""


def _parts(metrics: Mapping[str, object]) -> Iterator[tuple[str, dict[str, object]]]:
    for kind in "sequences", "data", "classes":
        for name, part in parts_of(metrics, kind).items():
            yield name, part
            yield from ((f"{name}, {inner}", each) for inner, each in _parts(part))


def _figure_columns(runs: Sequence[Run]) -> list[Column]:
    others = dict.fromkeys(name for run in runs for name in run.metrics if name not in FORMS)
    return [*(Column(*each) for each in FORMS.items()), *(Column(name, on_page=False) for name in others)]
