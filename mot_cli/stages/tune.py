"""`tune`: search a tracker's options on some sequences, and score the result on others."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import Input, Place
from ..core.options import Option, declared
from ..core.records import Json, Record
from ..core.terminal import columns, progress, say, warn
from ..formats.sequence import find_sequences
from ..steps.box_files import read_detections
from ..steps.clips import Clip, require_clip
from ..steps.evaluation.ground_truth import ground_truths
from ..steps.stage import stage
from ..workspace import fingerprint
from ..workspace.context import Context

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ..core.table import Table
    from ..metrics.tracking import Scorer

TRIALS, MAX_TRIALS = 100, 10_000
FOLDS = 3  # one sequence in this many is held out
BEST_SHARE = 0.1  # of the trials, whose mean is the result
DIGITS = 3


@dataclass(frozen=True)
class Case:
    """A sequence's detections, and its ground truth over the same frames."""

    name: str
    group: str
    """The folder that it lies in. Each group counts equally, whatever its size."""
    detections: "Table"
    scorer: "Scorer"
    key: Mapping[str, object]

    def between(self, first: int, last: int) -> "Case":
        from ..metrics.tracking import Scorer

        part, scorer = self.detections.between(first, last), Scorer(self.scorer.truth.between(first, last))
        return replace(self, name=f"{self.name} {first}:{last}", detections=part, scorer=scorer)

    def track(
        self, tracker: str, values: Mapping[str, object], motion: "Mapping[int, ArrayLike] | None" = None
    ) -> "Table":
        from ..tracking.between import filled
        from ..tracking.replay import replay

        created = registry.create_tracker(tracker, self.detections.fps or 0, **values)
        return next(filled([replay(created, self.detections, motion)]))


@dataclass(frozen=True)
class Tuned:
    """The options that were found, and HOTA with the starting options (`before`) and with these (`after`)."""

    tracker: str
    options: dict[str, object]
    searched: list[str]
    held_out: list[str]
    searched_before: float
    searched_after: float
    held_out_before: float
    held_out_after: float

    def toml(self) -> str:
        """Lines for mot.toml."""
        table = self.tracker if re.fullmatch(r"[\w-]+", self.tracker, re.ASCII) else json.dumps(self.tracker)
        lines = [f"# HOTA on held-out data: {self.held_out_after:.2f}; before tuning: {self.held_out_before:.2f}"]
        lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in self.options.items())]
        return "\n".join(lines) + "\n"

    def summary(self) -> str:
        rows = [
            ("searched", len(self.searched), f"{self.searched_before:.2f}", f"{self.searched_after:.2f}"),
            ("held out", len(self.held_out), f"{self.held_out_before:.2f}", f"{self.held_out_after:.2f}"),
        ]
        return columns(("", "sequences", "HOTA before", "HOTA tuned"), rows)


@stage
def tune(
    records: Iterable[Record | None] = (),
    *,
    sources: Input | Sequence[Input] = (),
    tracker: str | None = None,
    trials: int = TRIALS,
    rules: str | None = None,
    context: Context | None = None,
    **fixed: object,
) -> Tuned:
    """Tune on sequences with gt/gt.txt: `sources` with their det/det.txt, or `records` from `detect`.

    Further keywords, and `--set`, fix options of the tracker. The search starts from the other settings in force.
    """
    context = context or Context()
    if not 1 <= trials <= MAX_TRIALS:
        raise MotError(f"--trials must be from 1 to {MAX_TRIALS:,}, not {trials}")
    upstream = [record for record in records if record]
    first = upstream[0] if upstream else None
    name = context.setting("tracker", tracker, first) or registry.DEFAULT_TRACKER
    values: dict[str, Json] = context.values("tracker", name, fixed, first)
    held = {key.replace("-", "_") for key in (*fixed, *context.sets.get(name, ()))}
    space = {key: field for key, field in search_space(name).items() if key not in held}
    if not space:
        raise MotError(f"{name} has no option left to search; a tracker declares them as option(..., search=(a, b))")
    if registry.create_tracker(name, **values).needs_pixels:
        raise MotError(f"with these options {name} needs the frames, and tuning is on boxes alone; turn them off")

    places = [sources] if isinstance(sources, str | PathLike) else sources
    searched, held_out = _split(read_cases(places, upstream, rules, context))

    def compute() -> dict[str, object]:
        found: dict[str, object] = dict(search(name, searched, space, values, trials, context.seed, from_current=True))
        scores = [mean_hota(name, each, cases) for cases in (searched, held_out) for each in (values, values | found)]
        names = [case.name for case in searched], [case.name for case in held_out]
        return {"tuned": asdict(Tuned(name, found, *names, *scores))}

    say(f"tune: {len(space)} options of {name}; holding out {', '.join(case.name for case in held_out)}")
    key = {
        "cases": [(case.name, case.group, case.key) for case in searched + held_out],
        "plugin": fingerprint.plugin("tracker", name, values),
        "search": [list(space), trials, context.seed],
    }
    tuned = Tuned(**context.step("tune", key, compute)["tuned"])
    if tuned.held_out_after <= tuned.held_out_before:
        warn("the search did not beat the starting options on held-out data; keep those, or label more sequences")
    kept = {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}
    return replace(tuned, options=kept | tuned.options)


def search_space(tracker: str) -> dict[str, Option]:
    return {key: field for key, field in declared(registry.load("tracker", tracker).Options).items() if field.search}


def search(
    tracker: str,
    cases: Sequence[Case],
    space: Mapping[str, Option],
    values: Mapping[str, object],
    trials: int,
    seed: int,
    from_current: bool,
) -> Mapping[str, float]:
    """Values for the options in `space`, by Optuna's TPE. Without `from_current` it knows only their ranges."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    ranges = {key: field.search for key, field in space.items() if field.search}
    current = {key: values.get(key, field.default) for key, field in space.items()}
    if from_current:
        numbers = {key: value for key, value in current.items() if isinstance(value, int | float)}
        study.enqueue_trial({key: value for key, value in numbers.items() if ranges[key][0] <= value <= ranges[key][1]})

    def score(found: Mapping[str, object]) -> float:
        return mean_hota(tracker, {**values, **found}, cases)

    results = []
    with progress("tune", trials) as step:
        for _ in range(trials):
            trial = study.ask()
            found = {key: _rounded(space[key], trial.suggest_float(key, *ends)) for key, ends in ranges.items()}
            results.append((score(found), found))
            study.tell(trial, results[-1][0])
            step()

    # HOTA is noisy, so the best trial is partly luck. The middle of the best few holds up better on new data.
    best = sorted(results, key=lambda result: -result[0])[: max(1, round(BEST_SHARE * trials))]
    middle = {key: _rounded(field, fmean(found[key] for _, found in best)) for key, field in space.items()}
    return middle if score(middle) >= results[0][0] else best[0][1]


def mean_hota(tracker: str, values: Mapping[str, object], cases: Iterable[Case]) -> float:
    """The mean over the groups of each one's combined HOTA."""
    from ..metrics.sums import Counts

    groups: dict[str, Counts] = defaultdict(Counts)
    for case in cases:
        groups[case.group] += case.scorer.hota(case.track(tracker, values).rows)
    return fmean(counts.metrics()["HOTA"] for counts in groups.values())


def read_cases(sources: Sequence[Place], records: Sequence[Record], rules: str | None, context: Context) -> list[Case]:
    cases = []
    for record in records:
        if "detections" not in record or not record.get("source"):
            raise MotError("the record has no detections of a sequence; pipe `mot detect SEQUENCES` into `mot tune`")
        cases.append(_case(require_clip(None, None, None, record, context), record["detections"], rules, context))
    for source in sources:
        if not (sequences := find_sequences(Path(source))):
            raise MotError(f"{source} is not a sequence with det/det.txt and gt/gt.txt, nor a folder of them")
        for sequence in sequences:
            if not sequence.detections:
                raise MotError(f"{sequence.folder} has no det/det.txt; pipe `mot detect` into `mot tune`")
            clip = require_clip(sequence.folder, None, None, None, context)
            read = read_detections([(None, sequence.detections)], None, clip, clip.span, clip.rate, context)
            cases.append(_case(clip, read["detections"], rules, context))
    if not cases:
        raise MotError("nothing to tune on: name sequences with det/det.txt and gt/gt.txt, or pipe `mot detect` in")
    if len({(case.group, case.name) for case in cases}) < len(cases):
        raise MotError("a sequence is given twice, so it could be both searched and held out; give each once")
    return cases


def _case(clip: Clip, detections: str, rules: str | None, context: Context) -> Case:
    from ..datasets.measure import truths_for
    from ..formats.boxes import only_classes
    from ..metrics.tracking import Scorer

    sequence = clip.location.sequence
    if not (sequence and sequence.truth):
        raise MotError(f"{clip.location.path} has no gt/gt.txt, and tuning needs ground truth")
    table = context.table(detections)
    if not table.fps:
        raise MotError(f"{sequence.folder}: the frame rate is unknown; give frameRate in its seqinfo.ini")
    labelled = ground_truths(sequence.folder)[0]
    truths = truths_for(labelled.files, labelled.siblings, table.classes, rules)
    name = list(truths)[-1]  # the class of gt.txt, if it was detected
    table, truth = only_classes(table, [name]), truths[name].between(table.first, table.last)
    key = {
        "detections": detections,
        "class": name,
        "truth": context.cache.content(labelled.paths),
        "rules": truth.rules.name,
    }
    return Case(sequence.name, str(sequence.folder.resolve().parent), table, Scorer(truth), key)


def _split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to search on and to hold out. Of a lone sequence, the last frames are held out.

    Sequences with the same ground truth are one scene, and stay on one side: MOT17 has each with three detectors.
    """
    scenes = list(dict.fromkeys(case.key["truth"] for case in cases))
    if len(scenes) == 1:
        first, last = min(case.detections.first for case in cases), max(case.detections.last for case in cases)
        cut = last - (last - first + 1) // FOLDS
        searched, held_out = ([case.between(*span) for case in cases] for span in ((first, cut), (cut + 1, last)))
    else:
        held_out = [case for case in cases if case.key["truth"] in scenes[1::FOLDS]]
        searched = [case for case in cases if case.key["truth"] not in scenes[1::FOLDS]]
    for part in (searched, held_out):
        if not any(case.scorer.truth.scored.any() for case in part):
            raise MotError(f"no ground truth to score in {', '.join(case.name for case in part)}; label more frames")
    return searched, held_out


def _rounded(field: Option, value: float) -> float:
    """A value of the option's type that is short to write and lies in its range."""
    low, high = field.search or (value, value)
    return field.kind(min(max(float(f"{value:.{DIGITS}g}") if field.kind is float else round(value), low), high))
