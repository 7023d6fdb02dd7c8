"""`eval`: tracks, detections or a model against ground truth."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol

from ..core.corruption import Corrupt, Corruption, parse_corruption
from ..core.detection_settings import OF_THE_INPUT, ShippedKeywords
from ..core.errors import MotError, unknown
from ..core.extras import require_extra
from ..core.files import DataInput, Input, ModelInput
from ..core.records import Record, advance, has_end, speed_and_drift
from ..core.spans import MAX_FRAME_NUMBER, Frames, Span, parse_span
from ..core.terminal import summarise, warn
from ..formats.sequence import files_read_for
from ..steps.box_files import specs_of, split_class
from ..steps.clips import find_clip
from ..steps.evaluation.bound_pairs import PairScoring
from ..steps.evaluation.conditions import with_scoring
from ..steps.evaluation.ground_truth import GroundTruth, ground_truths, pair_files, truth_for_source, truths_in
from ..steps.evaluation.results import Score, combine, pair_table, table, tracking_metrics
from ..steps.stage import stage
from ..workspace.cache import Result
from ..workspace.context import Context
from .detect import detect, with_weak_boxes
from .track import track

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
ENGINES = ("mot", "motmetrics")
COMBINED = "COMBINED"


@dataclass(frozen=True)
class _Request:
    classes: list[str] | None
    span: Span
    rules: str | None
    motmetrics: bool
    min_height: float
    pairs: str | bool


@stage
def evaluate_batch(
    records: Iterable[Record | None],
    *,
    gt: Input | Sequence[Input] | None = None,
    tracks: Input | None = None,
    model: ModelInput | None = None,
    data: DataInput | Sequence[DataInput] | None = None,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    rules: str | None = None,
    engine: str = "mot",
    min_height: float = 0,
    pairs: Input | bool = False,
    corrupt: Corrupt = None,
    context: Context | None = None,
    **given_settings: "Unpack[ShippedKeywords]",
) -> list[Record]:
    """Each record with `metrics` added. The last of several sequences also gets `metrics["combined"]`.

    `gt` are `[CLASS=]PATH`s; by default, the tracked sequence's own. `tracks` is a file or a folder, scored in a
    record's place. With `data`, the model's AP on it is measured instead. Objects under `min_height` are ignored.
    `pairs` also scores pairs of a body and a part; it may name the CSV file that says which true ids go together.
    `corrupt`, such as `"noise=0.1"`, damages the frames first; a record's run is made again on those.
    """
    context = context or Context()
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "motmetrics":
        require_extra("toolkits", "--engine motmetrics")
    if tracks and (model or data):
        raise MotError("give --tracks with --gt, or --model with --data, not both")
    if (model or data) and (gt or rules or engine != "mot"):
        raise MotError("a model is scored on --data, which holds its labels; --gt, --rules and --engine are for tracks")
    if (model or data) and pairs:
        raise MotError("--pairs scores bound tracks, not a model; pipe in mot bind, or give --tracks")
    settings = {name: value for name, value in given_settings.items() if value is not None}
    if strays := sorted(settings.keys() - set(OF_THE_INPUT)):
        raise unknown("keyword", strays[0], OF_THE_INPUT)
    if settings and not (model or data):
        flag = f"--{next(iter(settings))}"
        raise MotError(f"{flag} is for scoring a model on --data; to score tracks, give it to the stage that detects")
    if corrupt and tracks:
        raise MotError("--corrupt damages the frames that a model sees; pipe in mot track, or give --model and --data")
    corruption = parse_corruption(corrupt, context.seed)
    wanted = context.setting("classes", classes) if classes else None
    links = pairs if isinstance(pairs, bool) else str(pairs or "")
    request = _Request(wanted, parse_span(frames), rules, engine == "motmetrics", float(min_height), links)
    given = ground_truths(gt) if gt else []
    flags = {
        "gt": specs_of(split_class(gt or [])),
        "classes": wanted,
        "rules": rules,
        "engine": request.motmetrics and engine,
        "min_height": min_height,
        "pairs": links if isinstance(links, bool) else links and str(Path(links).absolute()),
    }
    if tracks:
        flags["tracks"] = str(Path(tracks).absolute())
        return [with_scoring(_score_files(Path(tracks), given, request, context), None, flags, request.span)]
    if model or data:
        from ..steps.evaluation.model_accuracy import score_model

        return [
            score_model(record, model, data, classes, request.span, min_height, settings, corruption, context)
            for record in records
        ]

    scored, scores, notes = [], [], []
    for record in records:
        if not record or not record.keys() & {"tracks", "detections"}:
            raise MotError("nothing to score: pipe in tracks or detections, give --tracks, or give a model --data")
        if "source" in record:
            find_clip(None, None, None, record, context)  # refuses a source that has changed
        truth = truth_for_source(record.get("source"), given, record.get("count", 1) > 1)
        run = _corrupted(record, corruption, context) if corrupt else record
        score, result = _score(with_weak_boxes(run, context), truth, request, context)
        run = advance(run, metrics=score.for_record() | speed_and_drift(run))
        scored.append(with_scoring(run, record, flags, request.span))
        if damage := parse_corruption(run.get("corrupt")):
            notes.append(f"eval: on frames with {damage}")
        scores.append(score)
        notes += result["notes"]
    if len(scores) == len({score.name for score in scores}) > 1:
        total = combine(COMBINED, "sequences", scores, request.motmetrics)
        scored[-1]["metrics"]["combined"] = replace(total, parts={}).for_record()
        scores = [*scores, total]
    _summarise(scores, notes)
    return scored


class _OfOneRecord(Protocol[P]):
    def __call__(self, record: Record | None = None, *args: P.args, **kwargs: P.kwargs) -> Record: ...


def _of_one_record(batch: Callable[Concatenate[Iterable[Record | None], P], list[Record]]) -> _OfOneRecord[P]:
    """In this form an editor still sees the keywords."""

    def evaluate(record: Record | None = None, *args: P.args, **kwargs: P.kwargs) -> Record:
        """Score one record's tracks and detections, or files, or a model. The keywords are `evaluate_batch`'s."""
        return batch([record], *args, **kwargs)[0]

    evaluate.__qualname__ = evaluate.__name__
    return evaluate


evaluate = _of_one_record(evaluate_batch)


def _score_files(tracks: Path, given: list[GroundTruth], request: _Request, context: Context) -> Record:
    results = [_score(file, truth, request, context) for file, truth in pair_files(tracks, given)]
    scores, notes = [score for score, _ in results], [note for _, result in results for note in result["notes"]]
    total = combine(COMBINED, "sequences", scores, request.motmetrics) if tracks.is_dir() else scores[0]
    _summarise([*scores, total] if len(scores) > 1 else scores, notes)
    read = {} if tracks.is_dir() else {kind: results[0][1].get(kind) for kind in ("tracks", "detections")}
    return advance(None, **read, metrics=total.for_record())


def _score(boxes: Record | Path, truth: GroundTruth, request: _Request, context: Context) -> tuple[Score, Result]:
    key = {
        "boxes": [boxes.suffix, context.cache.content(files_read_for(boxes))]
        if isinstance(boxes, Path)
        else _tables_in(boxes),
        "truth": context.cache.content(truth.paths),
        "names": [truth.name, *(str(path.resolve()) for path in truth.paths)],  # the rules go by them
        "sequence": [[kind for kind, _ in truth.files], truth.length, truth.siblings],
        "images": [image.name for image in truth.images],
        "ranged": isinstance(boxes, Path) or has_end(boxes),
        **asdict(request),
    }
    scoring = PairScoring.of(request.pairs, truth, boxes) if request.pairs else None
    key["pairs"] = scoring and [scoring.body, scoring.part, scoring.links and context.cache.content([scoring.links])]
    result = context.step("eval", key, lambda: _measure(boxes, truth, request, scoring, context))
    parts = [Score(name, each["metrics"], each["counts"]) for name, each in result["classes"].items()]
    if len(parts) == 1:
        return replace(parts[0], name=truth.name), result
    return combine(truth.name, "classes", parts, request.motmetrics).with_pairs(result.get("pairs")), result


def _tables_in(record: Record) -> dict[str, str]:
    return {kind: record[kind] for kind in ("tracks", "detections") if kind in record}


def _measure(
    boxes: Record | Path, truth: GroundTruth, request: _Request, scoring: PairScoring | None, context: Context
) -> Result:
    from ..core.arrays import FRAME
    from ..datasets.measure import count, precision_on, untracked_note
    from ..formats.boxes import holds_tracks, only_classes, read_boxes

    made: dict[str, object] = {}
    if isinstance(boxes, Path):
        kinds = [kind for kind, _ in truth.files if kind]
        read = read_boxes(boxes, request.classes or (kinds if len(kinds) == len(truth.files) else None))
        read = scoring.named(read, truth) if scoring else read
        kind = "tracks" if holds_tracks(read) else "detections"
        tables, made = {kind: read}, {kind: context.cache.put(read.to_bytes())}
    else:
        tables = {kind: context.table(digest) for kind, digest in _tables_in(boxes).items()}
    seen = next(iter(tables.values()))
    where = boxes if isinstance(boxes, Path) else truth.name
    if truth.length and seen.last > truth.length:
        raise MotError(f"{where}: the boxes go on to frame {seen.last}, and {truth.name} has {truth.length} frames")
    # A text file does not say which frames were looked at, so all are taken to have been.
    ranged = seen.fps is not None if isinstance(boxes, Path) else has_end(boxes)
    first = max(request.span[0], seen.first)
    last = min(request.span[1] or MAX_FRAME_NUMBER, seen.last if ranged else truth.length or MAX_FRAME_NUMBER)
    classes = only_classes(seen, request.classes).classes if request.classes else seen.classes
    rules = request.rules or ("MOT15" if request.motmetrics else None)  # the toolkit goes by the flag alone
    truths = truths_in(truth, classes, (first, last), rules, request.min_height)
    if not any(each.scored.any() for each in truths.values()):
        span = f"frames {first}-{last}" if last < MAX_FRAME_NUMBER else f"frames from {first} on"
        raise MotError(f"the ground truth of {truth.name} has no box to score in {span}")

    results, notes = {}, []
    for name, each in truths.items():
        part = {kind: only_classes(table, [name]).between(first, last) for kind, table in tables.items()}
        if each.labelled is not None:
            part = {kind: table.take(each.covers(table.rows[:, FRAME])) for kind, table in part.items()}
            notes.append(f"eval: {truth.name}, only the {len(each.labelled)} frames that its labelling task covers")
        metrics, counts = {}, None
        if "tracks" in part:
            try:
                counts = count(part["tracks"], each, request.motmetrics)
            except MotError as error:
                raise MotError(f"{where}: {error}") from None
            metrics = tracking_metrics(counts, request.motmetrics)
            notes += [] if ranged else untracked_note(part["tracks"], each, truth.name)
        if "detections" in part:
            metrics |= precision_on(part["detections"], each)
        results[name] = {"metrics": metrics | {"rules": each.rules.name}, "counts": counts and counts.to_json()}
        notes.append(f"eval: {name} by the rules of {each.rules.name}: {each.rules.summary}")
    if scoring:
        tracks = tables["tracks"].between(first, last) if "tracks" in tables else None
        for each in truths.values():
            tracks = tracks and tracks.take(each.covers(tracks.rows[:, FRAME]))
        made["pairs"], note = scoring.count(tracks, truths)
        notes.append(note)
    if request.motmetrics and not request.rules:
        notes.append("eval: motmetrics goes by the flag alone; --rules removes a benchmark's distractors first")
    if unscored := [name for name in classes if name not in truths]:
        notes.append(f"eval: not scored, for want of ground truth: {', '.join(unscored[:8])}")
    if last < MAX_FRAME_NUMBER and (first, last) != (1, truth.length):
        notes.append(f"eval: {truth.name}, frames {first}-{last}")
    return {"classes": results, "notes": notes, **made}


def _summarise(scores: Sequence[Score], notes: Sequence[str]) -> None:
    for score in scores:
        if score.metrics.get("TP") == 0 and score.metrics["FP"] and score.metrics["FN"]:
            warn(f"{score.name}: no track matches a true box; is the ground truth of this footage, at this size?")
    summarise("\n".join([*dict.fromkeys(notes), table(scores), *pair_table(scores[-1])]))


def _corrupted(record: Record, corruption: Corruption, context: Context) -> Record:
    """The record's run again, with its own settings, on damaged frames."""
    if not record.keys() >= {"model", "source_digest"}:
        raise MotError("--corrupt runs the model again, so the record needs a model and a SOURCE with pictures")
    return (track if "tracks" in record else detect)(record, corrupt=str(corruption), context=context)
