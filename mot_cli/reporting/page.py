"""Which sections some records give, and those as HTML and CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from .. import service
from ..core.errors import MotError
from ..core.records import Record
from ..core.version import __version__
from ..formats.cells import as_cell
from ..formats.delimited import write_csv
from ..service.counts import total
from ..steps.models import short
from ..workspace.context import Context
from . import compression, devices, footfall, results
from .commands import commands
from .compression import History, history_of
from .count_files import Footfall
from .elements import MEASURED, Column, Section, is_number
from .labels import model_labels
from .paths import without_folders
from .runs import Run, runs_of

_HEADLINES = ("AP50", "HOTA", "MOTA", "IDF1", "IDSW", "latency_ms", "fps")


@dataclass(frozen=True)
class Page:
    title: str
    headlines: Sequence[tuple[str, str]]
    """Each figure's name and text."""
    sections: Sequence[Section]
    hides_faces: bool

    def html(self, files: Mapping[str, Path]) -> bytes:
        """`files` are the sections' CSV files."""
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(
                [Path(__file__).with_name("templates"), Path(service.__file__).with_name("page")]
            ),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        text = templates.get_template("page.html").render(page=self, files=files, version=__version__)
        return text.encode(errors="replace")  # a file's name need not be valid Unicode


def page_of(records: Sequence[Record], context: Context, reveal: bool = False, counted: Footfall | None = None) -> Page:
    """For records, for files of counts, or for both."""
    hides_faces = not reveal or any(record.get("blur") for record in records)
    histories, gone = _histories(records, context)
    names = {digest: short(digest) for digest in gone} | {digest: each.name for digest, each in histories.items()}
    runs = runs_of([record for record in records if "selftest" not in record], names)
    good = [run for run in runs if not run.error]
    charts, best = results.trade_offs(runs)
    # Where the page has room for only some runs, the clean ones come first, and of those the best trade-offs.
    order = sorted(range(len(runs)), key=lambda at: (bool(runs[at].corruption), at not in best, runs[at].is_baseline))
    ranked = [runs[at] for at in order if not runs[at].error and not runs[at].is_earlier]
    named = _named(ranked, histories)
    if not charts and len(named) == 1:
        charts = compression.stage_trade_off(*named.values())
    text = "On clean frames. A best trade-off is one that nothing else beats in both speed and accuracy."
    # Files of counts stand for the records' own, which they may hold too.
    totals = (
        {name: total(own) for name, own in counted.whole.counts.items()} if counted else footfall.totals_of_runs(good)
    )
    people = footfall.sections(counted) if counted else [footfall.counts_of_runs(good)]
    if totals:
        from .heat_maps import heat_maps  # it loads the decoder and the counter

        people.append(heat_maps(counted.heat if counted else (), ranked, hides_faces, context))
    scored = any(run.metrics.keys() & {"AP50", "MOTA"} for run in runs)
    people_first = bool(counted or (totals and not scored))
    sections = [
        results.failures(runs),
        *(people if people_first else ()),
        Section("trade-offs", "Accuracy against latency", text, charts=charts),
        results.robustness(good),
        results.results(runs, best),
        results.parts(good),
        *(() if people_first else people),
        compression.stages(named),
        compression.channels(named),
        model_labels([run.record for run in ranked if run.record.get("model") in histories], hides_faces, context),
        *_moments(ranked, histories, hides_faces, context),
        devices.bench(good),
        *devices.estimates(records),
        *devices.selftests(records),
        *([commands(runs, histories, reveal, context)] if records else ()),
        Section("missing", "Not shown", "", (), notes=[f"No stages or channels: {why}." for why in gone.values()][:10]),
    ]
    title, headlines = _title(runs), _headlines(runs)
    if people_first:
        failed = [each for each in headlines if each[0] == "failed"]
        title, headlines = footfall.title_of(totals), [*failed, *footfall.headlines(totals, counted)]
    page = Page(title, headlines, list(filter(None, sections)), hides_faces)
    return page if reveal else without_folders(page)


def write_sheet(section: Section, path: Path) -> None:
    def cell(value: object) -> object:
        return value if value is None or is_number(value) else as_cell(str(value))

    assert section.sheet
    header = section.sheet.header
    rows = ({"basis": None if row.get("error") or not section.bases else MEASURED, **row} for row in section.sheet.rows)
    write_csv(path, list(map(as_cell, header)), ([cell(row.get(name)) for name in header] for row in rows))


def _histories(records: Sequence[Record], context: Context) -> tuple[dict[str, History], dict[str, str]]:
    """By digest; and why the others could not be read."""
    found, gone = {}, {}
    for digest in dict.fromkeys(record["model"] for record in records if "model" in record):
        try:
            context.cache.path(digest)  # a record names its model by digest, never by a file
            found[digest] = history_of(digest, context)
        except MotError as error:
            gone[digest] = str(error)
    return found, gone


def _named(runs: Sequence[Run], histories: Mapping[str, History]) -> dict[str, History]:
    """Each model once, by the study's name for it if it has one."""
    named: dict[str, tuple[str, History]] = {}
    for run in runs:
        if history := histories.get(run.record.get("model", "")):
            labels = [run.labels[name] for name in ("detector", "compressor") if name in run.labels]
            named.setdefault(history.digest, (", ".join(labels) or history.name, history))
    taken = [name for name, _ in named.values()]
    return {name if taken.count(name) == 1 else f"{name}: {each.name}": each for name, each in named.values()}


def _moments(runs: Sequence[Run], histories: Mapping[str, History], hide: bool, context: Context) -> list[Section]:
    if not (boxed := [run for run in runs if run.record.keys() & {"tracks", "detections"}]):
        return []
    from .moments import disagreements, switches  # they load the decoder and the engines

    compressed = {digest for digest, history in histories.items() if history.original}
    return [
        switches(boxed, hide, context),
        disagreements([run for run in boxed if run.record.get("model") in compressed], hide, context),
    ]


def _title(runs: Sequence[Run]) -> str:
    if studies := dict.fromkeys(Path(str(run.trial)).name for run in runs if "sweep" in run.record):
        return ", ".join(studies)
    sources = list(dict.fromkeys(run.labels.get("source") or run.labels.get("model") or "A run" for run in runs))
    return ", ".join(sources[:3]) + (f" and {len(sources) - 3} more" if len(sources) > 3 else "") or "Bundles"


def _headlines(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """One run's main figures, on clean frames if it has those; else how many runs there are."""
    if len({id(run.record) for run in runs}) > 1:
        failed = sum(1 for run in runs if run.error)
        counts = {
            "runs": len(runs),
            "failed": failed,
            "models": len({run.record.get("model") for run in runs} - {None}),
        }
        return [(name, f"{count:,}") for name, count in counts.items() if count]
    for run in sorted(runs, key=lambda run: bool(run.corruption))[:1]:
        under = f" with {run.corruption}" if run.corruption else ""
        shown = [Column(name, results.FORMS[name]) for name in _HEADLINES if name in run.metrics]
        return [(f"{each.name}{under}, {MEASURED}", each.text(run.metrics[each.name])) for each in shown]
    return []
