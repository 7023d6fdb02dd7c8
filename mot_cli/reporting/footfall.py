"""The sections for a manager: how many people came, when, and where they spent their time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from ..core.classes import BODIES, PARTS
from ..service.counts import COLUMNS, COUNTED, CROSSINGS, FIGURES, Count, Name, rows_of, total
from ..service.periods import local
from .charts import axis
from .count_files import UNDATED, Footfall, Series, values_of
from .elements import Card, Column, Period, PeriodChart, Section, Sheet, numbers_in, with_figures
from .runs import Run, parts_of

MAX_CARDS, MAX_CHARTS, MAX_LABELS, MAX_HEADLINES = 200, 48, 6, 8
WHOLE = 0.98  # of a period; with less observed, it is marked
Totals = Mapping[Name, Count]
_TEXT = (
    "Crossings, entries and exits are counted each time, so someone who comes twice counts twice. "
    "Nothing is estimated for time that was not observed."
)


def totals_of_runs(runs: Sequence[Run]) -> Totals:
    """By camera, or else by what tells a run from the others."""
    totals: defaultdict[Name, Count] = defaultdict(Count)
    counted = [run for run in runs if not run.is_earlier]
    # A camera's recordings add up, but two ways of counting one recording do not.
    footage = [(run.record.get("camera"), run.record.get("source"), run.labels.get("frames")) for run in counted]
    for run, own in zip(counted, footage, strict=True):
        facts = run.record.get("counted", {})
        seconds = numbers_in(facts).get("seconds", 0)
        place = (footage.count(own) == 1 and (own[0] or run.labels.get("source"))) or run.title
        for zone in parts_of(run.record, "counts"):
            for class_name, figures in parts_of(run.record["counts"], zone).items():
                doubted = numbers_in(figures).get("seconds_unreliable", 0)
                totals[Name(place, zone, class_name)].add(values_of(numbers_in(figures), seconds), seconds, doubted)
    return dict(totals)


def counts_of_runs(runs: Sequence[Run]) -> Section:
    rows = [
        {**numbers_in(figures), "run": run.title, "zone": zone, "class": name}
        for run in runs
        if not run.is_earlier
        for zone in parts_of(run.record, "counts")
        for name, figures in parts_of(run.record["counts"], zone).items()
    ]
    columns = with_figures([Column("run"), Column("zone"), Column("class")], [], rows)
    return _totals(totals_of_runs(runs), Sheet([Column(each.name, on_page=False) for each in columns], rows))


def sections(footfall: Footfall) -> list[Section]:
    whole, zone = footfall.whole, footfall.zone
    totals = {name: total(counts) for name, counts in whole.counts.items()}
    rows = [
        {"camera": name.camera, "zone": name.zone, "class": name.class_name, **count.figures()}
        | {"seconds_observed": round(count.seconds)}
        for name, count in totals.items()
    ]
    hidden = [Column(name, on_page=False) for name in COLUMNS]
    first, last = (local(time, zone) for time in footfall.extent)
    when = f"From {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} ({zone or last.tzname()}). "
    summary = _totals(totals, Sheet(hidden, rows), when * footfall.dated)
    if any(UNDATED in counts for counts in whole.counts.values()):
        summary.notes.append(
            "Rows without a time are in the totals, and not in the charts; mot count --start dates them."
        )

    by_period = Sheet(hidden, list(rows_of(whole.counts, whole.edges, zone)) if footfall.dated else [])
    text = "" if footfall.dated else "The times are hours and minutes from the start of a recording."
    form = "%d %b" if whole.by == "day" else "%H:%M" if first.date() == last.date() else "%a %H:%M"
    labels = [local(start, zone).strftime(form) for start in whole.edges[:-1]]
    lengths = [end - start for start, end in pairwise(whole.edges)]
    charts = [
        chart
        for name, counts in whole.counts.items()
        for chart in _charts(_title(name, totals), f"per {whole.by}", labels, lengths, counts)
    ]
    found = [summary, _charted(Section("periods", f"By {whole.by}", text, (), sheet=by_period), charts)]
    return [*found, _usual_day(footfall.hourly, footfall, totals)] if footfall.hourly else found


def title_of(names: Iterable[Name]) -> str:
    names = list(names)
    places = list(dict.fromkeys(name.zone for name in names if not name.camera and not name.class_name))
    places = places or list(dict.fromkeys(name.camera for name in names if name.camera))
    more = f" and {len(places) - 3} more" if len(places) > 3 else ""
    return f"Footfall: {', '.join(places[:3])}{more}" if places else "Footfall"


def headlines(totals: Totals, footfall: Footfall | None = None) -> list[tuple[str, str]]:
    """Of one class for each zone, since a body and its head are one person."""
    chosen: dict[tuple[str, str], Name] = {}
    for name in sorted(totals, key=lambda name: (name.class_name not in BODIES, name.class_name in PARTS)):
        chosen.setdefault((name.camera, name.zone), name)
    spaces = [name for name in chosen.values() if not name.class_name]
    zones = [name for name in chosen.values() if name.class_name]

    def summed(figures: Sequence[str]) -> float | None:
        found = [totals[name].values[figure] for name in zones for figure in figures if figure in totals[name].values]
        return sum(found) if found else None

    figures: list[tuple[str, float | None]] = []
    for name in spaces[:2]:
        values = totals[name].values
        figures += [
            (f"people into {name.zone}", values.get("in")),
            (f"most in {name.zone} at once", values.get("peak")),
        ]
    if not spaces:
        figures += [("people in", summed(["in"])), ("people out", summed(["out"]))]
        figures += [(f"{'other ' * (summed(['in']) is not None)}line crossings", summed(CROSSINGS[2:]))]
    figures += [("entries into areas", summed(["entries"])), ("exits from areas", summed(["exits"]))]
    found = [(name, f"{value:,.0f}") for name, value in figures if value is not None]
    if exits := summed(["exits"]):
        found.append(("mean stay in an area", duration((summed(["dwell"]) or 0) / exits)))
    if footfall and footfall.dated:
        whole, arrivals = footfall.whole, defaultdict[int, float](float)
        for name in spaces or zones:
            for at, count in whole.counts[name].items():
                arrivals[at] += sum(count.values.get(each, 0) for each in COUNTED if each not in ("out", "exits"))
        arrivals.pop(UNDATED, None)
        if len(arrivals) > 1 and any(arrivals.values()):
            busiest = local(whole.edges[max(arrivals, key=arrivals.__getitem__)], footfall.zone)
            found.append((f"busiest {whole.by}", busiest.strftime("%d %b" if whole.by == "day" else "%H:%M")))
    return found[:MAX_HEADLINES]


def duration(seconds: float) -> str:
    units = (("s", 1, 120), ("min", 60, 120), ("h", 3600, 72), ("days", 86_400, float("inf")))
    unit, size = next((unit, size) for unit, size, below in units if seconds / size < below)
    return f"{seconds / size:,.{int(seconds / size < 100)}f}".removesuffix(".0") + f" {unit}"


def _title(name: Name, totals: Totals) -> str:
    several = len({other.class_name for other in totals} - {""}) > 1
    return ": ".join(filter(None, name[:2])) + (f", {name.class_name}" if several and name.class_name else "")


def _totals(totals: Totals, sheet: Sheet, when: str = "") -> Section:
    section = Section("counts", "Totals", when + _TEXT, (), sheet=sheet)
    for name, count in list(totals.items())[:MAX_CARDS]:
        figures = count.figures()
        texts = {"occupancy_mean": "mean inside", "occupancy_max": "most inside"}
        stays = {"dwell_mean": "mean stay", "dwell_max": "longest stay"}
        shown = [
            (stays[each], duration(figures[each]))
            if each in stays
            else (texts.get(each, each), f"{figures[each]:,.1f}".removesuffix(".0"))
            for each in FIGURES
            if each in figures
        ]
        kind = "space" if not name.class_name else "area" if "entries" in figures else "line"
        note = f"{kind}; observed for {duration(count.seconds)}" if count.seconds else "not observed"
        note += f", {duration(count.unreliable)} of it by an unreliable model" * bool(count.unreliable)
        section.cards.append(Card(_title(name, totals), shown, note))
    if len(totals) > MAX_CARDS:
        section.notes.append(f"These are the first {MAX_CARDS} of {len(totals)} zones; the CSV file has all.")
    return section


def _usual_day(hourly: Series, footfall: Footfall, totals: Totals) -> Section:
    hours, charts = [local(start, footfall.zone).hour for start in hourly.edges[:-1]], []
    for name, counts in hourly.counts.items():
        usual: defaultdict[int, Count] = defaultdict(Count)
        for at in counts.keys() - {UNDATED}:
            usual[hours[at]].add(counts[at].values, counts[at].seconds)
        for count in usual.values():  # a few minutes say little of an hour, so less than one is not scaled up
            count.values |= {
                each: count.values[each] / max(1, count.seconds / 3600) for each in count.values.keys() & COUNTED
            }
        labels = [f"{hour:02}:00" for hour in range(24)]
        charts += _charts(_title(name, totals), "per hour", labels, [3600] * 24, usual, sums=False)[:1]
    text = f"The mean of each hour of the day, over the observed time of the last {round(len(hours) / 24)} days."
    return _charted(Section("usual-day", "A usual day", text, ()), charts)


def _charted(section: Section, charts: Sequence[PeriodChart]) -> Section:
    section.periods += charts[:MAX_CHARTS]
    if len(charts) > MAX_CHARTS:
        section.notes.append(f"{len(charts) - MAX_CHARTS} more charts are left out; the CSV file has their figures.")
    return section


def _charts(
    title: str,
    per: str,
    labels: Sequence[str],
    lengths: Sequence[float],
    counts: Mapping[int, Count],
    sums: bool = True,
) -> list[PeriodChart]:
    each_period = [counts.get(at) or Count() for at in range(len(labels))]
    figures = [
        count.figures() | {name: count.values[name] for name in count.values.keys() & COUNTED} for count in each_period
    ]
    present = [name for name in FIGURES[: len(COUNTED) + 2] if any(name in own for own in figures)]

    def periods(pair: Sequence[str]) -> Iterator[Period]:
        for at, (count, own) in enumerate(zip(each_period, figures, strict=True)):
            share = count.seconds / lengths[at]
            told = [f"{name.replace('_', ' ')} {round(own[name], 1):g}" for name in pair if name in own]
            told += [] if share >= WHOLE else [f"{share:.0%} observed" if share else "not observed"]
            label = "" if at % -(-len(labels) // MAX_LABELS) else labels[at]
            mark = "" if share >= WHOLE else "partly" if share else "unseen"
            yield Period(label, ", ".join([labels[at], *told]), [own.get(name, 0) for name in pair], mark)

    charts = []
    for pair in (present[at : at + 2] for at in range(0, len(present), 2)):
        values = {name: [own.get(name, 0) for own in figures] for name in pair}
        is_level = pair[0] == "occupancy_mean"
        key = ["mean", "most"] if is_level else [f"{name}: {sum(values[name]):,.0f}" if sums else name for name in pair]
        y = axis("people at a time" if is_level else f"people {per}", [0, 1, *map(max, values.values())], whole=True)
        charts.append(PeriodChart(title, y, key, list(periods(pair))))
    return charts
