"""The sections on machines: what `bench` and a bundle's `selftest` found, and what its target estimated."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..core.records import Record
from ..runtime.target import MANIFEST
from ..steps.models import short
from .elements import ESTIMATED, MEASURED, SIMULATED, SYNTHESIZED, Column, Section, Sheet, numbers_in, with_figures
from .runs import Run, parts_of, step_medians


def bench(runs: Sequence[Run]) -> Section:
    rows = [
        {"run": run.title, "engine": engine, **step_medians(result), "fps": result.get("fps")}
        | {"MB": result.get("memory_mb")}
        for run in runs
        if not run.is_earlier
        for engine, result in parts_of(run.record.get("metrics", {}), "bench").items()
    ]
    named = [Column("run", on_page=len(runs) > 1), Column("engine")]
    last = [Column("fps", ",.0f"), Column("MB", ",.0f")]
    text = "Median ms a frame, one step after another on one core. For fps, the steps overlap on all cores."
    return Section("bench", "Where the time goes", text, sheet=Sheet(with_figures(named, last, rows), rows))


def selftests(records: Sequence[Record]) -> list[Section]:
    outcomes = [record["selftest"] for record in records if "selftest" in record]
    rows, checks = [], []
    for outcome in outcomes:
        about = {name: str(outcome.get(name, "")) for name in ("target", "machine")}
        about["basis"] = SIMULATED if outcome.get("simulated") else MEASURED
        latency = numbers_in(outcome.get("latency_ms"))
        row = about | {"model": short(str(outcome.get("model", ""))), "precision": outcome.get("precision")}
        rows.append(row | {"status": _status(outcome.get("passed")), **latency, "total": sum(latency.values()) or None})
        checks += [
            about | {"check": check.get("name"), "status": _status(check.get("ok")), "found": check.get("text")}
            for check in outcome.get("checks", ())
        ]
    bases = list(dict.fromkeys(str(row["basis"]) for row in rows))
    named = list(map(Column, ("target", "machine", "basis", "model", "precision", "status")))
    text = "What each bundle's selftest found, with ms a frame."
    if SIMULATED in bases:
        text += " A simulated run used no device: its times are those of the simulation, and say nothing of the board."
    latencies = Sheet(with_figures(named, [Column("total", ".2f")], rows), rows)
    found = Sheet(list(map(Column, ("target", "basis", "check", "status", "found"))), checks)
    return [
        Section("selftests", "Bundles on their machines", text, bases, sheet=latencies),
        Section(
            "checks", "The bundles' checks", "Each compares a bundle's results with the host's.", bases, sheet=found
        ),
    ]


def estimates(records: Sequence[Record]) -> list[Section]:
    """From the `estimate`, `synthesized` and `estimate_ms` among the facts that a target left in its bundle."""
    parts, steps, notes = [], [], []
    bundles = list(dict.fromkeys(record["bundle"] for record in records if "bundle" in record))
    for bundle in bundles:
        try:
            facts = dict(json.loads(Path(bundle, MANIFEST).read_bytes())["facts"])
        except (OSError, ValueError, LookupError, TypeError):
            notes.append(f"The bundle {bundle} is gone or damaged, so any estimate in it is not shown.")
            continue
        about = {"basis": ESTIMATED, "bundle": bundle}
        for key, basis in (("estimate", ESTIMATED), ("synthesized", SYNTHESIZED)):
            kernels = parts_of(facts, key).items()
            parts += [about | {"basis": basis, "kernel": name, **numbers_in(each)} for name, each in kernels]
        steps += [about | {"step": name, "ms": ms} for name, ms in numbers_in(facts.get("estimate_ms")).items()]
    bases = list(dict.fromkeys(str(part["basis"]) for part in parts)) or [ESTIMATED]
    named = [Column("basis", on_page=False), Column("bundle", on_page=len(bundles) > 1)]
    resources = Sheet(
        with_figures([Column("basis", on_page=len(bases) > 1), named[1], Column("kernel")], [], parts, ",g"), parts
    )
    times = Sheet([*named, Column("step"), Column("ms", ".2f")], steps)
    text = "Nothing was run on a board. The bundle's PERFORMANCE.md or ESTIMATE.md has the details."
    alone = f"Each kernel alone, without the interconnect. {text}"
    return [
        Section("resources", "The board's resources", alone, bases, sheet=resources, notes=notes),
        Section("board-times", "A frame on the board", text, [ESTIMATED], sheet=times),
    ]


def _status(passed: object) -> str:
    return "passed" if passed is True else "failed"
