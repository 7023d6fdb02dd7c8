"""The sections on models: what each stage changed, and the channels that are left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ..core.model import Model
from ..core.records import Json
from ..steps import models
from ..workspace.cache import Result
from ..workspace.context import Context
from .charts import MUTED, Chart, Series, axis, counting_axis, trade_off
from .elements import Bars, Column, Row, Section, Sheet, is_number, numbers_in

MAX_CHANNEL_CHARTS = 8
ORIGINAL = "original"
_SIZES = {"MMACs": ("macs", 1e6), "parameters": ("parameters", 1), "kB": ("bytes", 1e3)}
_TRUER = ("AP50", "committee AP50")  # than agreement
_FIGURES = (
    Column("MMACs", ",.1f"),
    Column("parameters", ",.0f"),
    Column("kB", ",.0f"),
    Column("ms", ".2f"),
    Column("agreement", ".3f"),
    Column("committee AP50", ".3f"),
    Column("AP50", ".3f"),
)


@dataclass(frozen=True)
class History:
    """A model, and how it came about."""

    digest: str
    detector: str
    stages: Sequence[Mapping[str, Json]]
    """As `show` gives them."""
    original: Mapping[str, int] | None
    """The size of the model that was compressed."""
    channels: Sequence[tuple[str, int, int]]
    """Each layer's name, and its output channels before and after."""

    @property
    def name(self) -> str:
        steps = [stage["stage"] for stage in self.stages if "drop" in stage]
        return f"{' + '.join([self.detector, *steps])} ({models.short(self.digest)[:8]})"


def history_of(digest: str, context: Context) -> History:
    def compute() -> Result:
        model = models.load(digest, context)
        if model.original is None:
            return {"original": None, "channels": []}
        before, after = _widths(model.yardstick), _widths(model.as_float())
        channels = [(name, width, after[key][1]) for key, (name, width) in before.items() if key in after]
        return {"original": models.measures(model.original), "channels": channels}

    sizes = context.step("sizes", {"model": digest}, compute)
    detector, stages = models.load(digest, context).detector, models.history(digest, context)
    return History(digest, detector, stages, sizes["original"], sizes["channels"])


def stages(histories: Mapping[str, History]) -> Section:
    """`histories` are by the name to show. A stage that several models share has one row."""
    rows: dict[object, Row] = {}
    for name, history in sorted(histories.items(), key=lambda item: len(item[1].stages)):
        for row in _rows(history):
            rows.setdefault(row["digest"] or object(), row | {"model": name})
    columns = [Column("model", on_page=len(histories) > 1), Column("stage"), Column("input"), *_FIGURES]
    columns += [Column("judged on"), Column("seconds", ".1f", False), Column("engine", on_page=False)]
    text = (
        "Sizes are counted in the graph, and ms is the network alone on one core. Accuracy is on held-out frames; "
        "agreement is AP50 against the original model's confident boxes, and committee AP50 against model-labelled "
        "ones. Compression starts after the lossless rewrites, "
        "which cut unused classes and fit the input to the footage."
    )
    sheet = Sheet([*columns, Column("digest", on_page=False)], list(rows.values()), limit=100)
    section = Section("stages", "Before and after, by stage", text, sheet=sheet)
    if len(histories) == 1:
        steps = _steps(*histories.values())
        values = {each: [(name, row[each.name]) for name, row in steps if each.name in row] for each in _FIGURES}
        section.bars = [Bars(each, found) for each, found in values.items() if len(found) > 1]
    return section


def stage_trade_off(history: History) -> list[Chart]:
    """For a single pipe, whose stages are all that there is to compare."""
    steps = _steps(history)
    gain = next((name for name in _TRUER if all(name in row for _, row in steps)), "agreement")
    timed = [(name, row) for name, row in steps if "ms" in row and gain in row]
    if len(timed) < 2 or len({row["judged on"] for row in _rows(history) if row["compresses"]}) > 1:
        return []
    points, names = [(row["ms"], row[gain]) for _, row in timed], [name for name, _ in timed]
    baselines = [at for at, name in enumerate(names) if name == ORIGINAL]
    return [trade_off(f"{gain} on held-out frames", "ms for the network on one core", gain, points, names, baselines)]


def channels(histories: Mapping[str, History]) -> Section:
    """Models that differ only in precision have the same channels, and one chart."""
    pruned: dict[str, tuple[str, History]] = {}
    for name, history in sorted(histories.items(), key=lambda item: len(item[1].stages)):
        if any(after < before for _, before, after in history.channels):
            pruned.setdefault(str(history.channels), (name, history))
    chosen = sorted(pruned.values(), key=lambda item: list(histories).index(item[0]))
    rows = [
        {"model": name, "number": number, "layer": layer, "channels before": before, "channels": after}
        for name, history in chosen
        for number, (layer, before, after) in enumerate(history.channels, 1)
    ]
    columns = [Column(name, on_page=False) for name in ("model", "number", "layer", "channels")]
    text = "Output channels of each convolution and dense layer, in running order."
    section = Section("channels", "Channels kept, by layer", text, sheet=Sheet(columns, rows))
    section.charts = [_channel_chart(name, history) for name, history in chosen[:MAX_CHANNEL_CHARTS]]
    if len(chosen) > MAX_CHANNEL_CHARTS:
        section.notes.append(f"The CSV file has {len(chosen) - MAX_CHANNEL_CHARTS} more models.")
    return section


def _channel_chart(name: str, history: History) -> Chart:
    _, before, after = zip(*history.channels, strict=True)
    series = [
        Series(ORIGINAL, MUTED, list(enumerate(before, 1)), shape="bars"),
        Series("kept", "tone0", list(enumerate(after, 1)), shape="bars"),
    ]
    title = f"{name}: {sum(after):,} of {sum(before):,} kept"
    return Chart(title, counting_axis("layer", len(before)), axis("channels", [0, *before], whole=True), series)


def _widths(model: Model) -> dict[tuple[str, str], tuple[str, int]]:
    """Layers go by the tensor that they write, whose name pruning and quantization keep."""
    from ..graph.edit import Graph, attribute

    found = {}
    for part, content in model.graphs.items():
        graph = Graph(content)
        for node in graph.nodes:
            if node.op_type in ("Conv", "Gemm") and node.input[1] in graph.constants:
                outputs = 1 if node.op_type == "Gemm" and not attribute(node, "transB") else 0
                name = f"{part}/" * (len(model.graphs) > 1) + (node.name or node.output[0])
                found[part, node.output[0]] = name, graph.constants[node.input[1]].shape[outputs]
    return found


def _rows(history: History) -> list[Row]:
    rows: list[Row] = []
    first = 1 + max((at for at, stage in enumerate(history.stages) if "drop" not in stage), default=-1)
    for at, stage in enumerate(history.stages):
        accuracy = stage.get("accuracy", {})
        scores = {
            name: fmean(values)
            for name in ("agreement", *_TRUER, *(f"original {name}" for name in _TRUER))
            if (values := [each[name] for each in accuracy.values() if name in each])
        }
        row = {"stage": stage["stage"], "input": stage.get("input", "").partition(" ")[0], "digest": stage["model"]}
        row |= {"judged on": ", ".join(accuracy), "seconds": stage.get("seconds"), "engine": stage.get("engine")}
        row |= _sizes(stage) | scores | {"ms": stage.get("latency"), "ms before": stage.get("latency_before")}
        before = _sizes(history.stages[at - 1]) if at and "drop" in stage else {}
        if at == first:
            before = _sizes(history.original) if history.original else before
            before |= {"agreement": 1.0} | {name: scores.get(f"original {name}") for name in _TRUER}
        elif at > first and stage.get("data") == history.stages[at - 1].get("data"):  # and so on the same frames
            before |= {name: rows[-1].get(name) for name in ("agreement", *_TRUER) if name in scores}
        row |= {f"{name} before": value for name, value in before.items()}
        rows.append({name: value for name, value in row.items() if value is not None or name == "digest"})
        rows[-1]["compresses"] = at >= first
    return rows


def _steps(history: History) -> list[tuple[str, dict[str, float]]]:
    """The figures of the original, then of each stage that compressed it."""
    rows = [row for row in _rows(history) if row["compresses"]]
    if not rows:
        return []
    original = {each.name: rows[0][each.before] for each in _FIGURES if each.before in rows[0]}
    return [(ORIGINAL, numbers_in(original)), *((str(row["stage"]), numbers_in(row)) for row in rows)]


def _sizes(measures: Mapping[str, object]) -> Row:
    return {name: value / unit for name, (key, unit) in _SIZES.items() if is_number(value := measures.get(key))}
