"""The detector of `detect`, `track` and `eval`: its settings, and its cached step."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import Place, digest_of
from ..core.model import MAIN, Model
from ..core.records import Record
from ..core.terminal import progress, warn
from ..formats.overwrites import check_outputs
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry
from . import models
from .clips import Clip

if TYPE_CHECKING:
    from ..core.arrays import Boxes
    from ..media.frames import Frame
    from ..media.sources import Source
    from ..runtime.pipeline import FrameDetector

    Listener = Callable[[Source], Callable[[Frame, Boxes], None]]


PADDLE = "paddle"


DRIFT_SAMPLES = 12  # spread over a short source


MAX_DRIFT_INTERVAL = 200  # frames


CLOSER = 6  # samples come this much more often while the models disagree


@dataclass(frozen=True)
class Detected:
    """`fields` are for the record, and `metrics` join its metrics."""

    fields: dict[str, Any]
    metrics: dict[str, Any]
    summary: str


def run_detector(
    digest: str,
    clip: Clip,
    classes: str | Sequence[str] | None,
    engine: str | None,
    allow_drift: bool,
    record: Record | None,
    context: Context,
    listener: "Listener | None" = None,
    tiles: int | None = None,
) -> Detected:
    """The cached detection step. If it has to run, `listener` gives a function that hears of each frame in turn."""
    model = models.load(digest, context)
    kept = models.classes_for(model, classes, record, context)
    engine = context.setting("engine", engine, record)
    tiles = context.setting("tiles", tiles, record) or 1
    values = context.values("detector", model.detector, record=record)
    allow_drift = allow_drift or bool(clip.corruption)  # failing on such frames is what is being measured

    def compute() -> Result:
        source = clip.open()
        ready = (
            model
            if engine == PADDLE
            else models.fitted(digest, kept, None if clip.varied else source.size, context, record)
        )
        return _detect(ready, kept, values, engine, tiles, clip, source, allow_drift, context, listener)

    key = {"model": digest, "classes": kept, "engine": engine, "tiles": tiles, **clip.key}
    key["machine"] = fingerprint.machine()
    result = context.step("detect", key | {"plugin": fingerprint.plugin("detector", model.detector, values)}, compute)
    metrics, summary = {"fps": result["fps"]}, result["summary"] + (" (from the cache)" if result["cached"] else "")
    summary += f" with {clip.corruption}" if clip.corruption else ""
    if drift := result["drift"]:
        metrics["drift"] = drift["status"]
        summary += f"; against the original model: {drift['status']}"
        if drift["status"] == "drifted":
            if not allow_drift:
                raise drifted(clip.location.name, drift["text"])
            warn(f"on {clip.location.name} the compressed model {drift['text']}")
    fields = {"model": digest, "classes": list(kept), **clip.fields, "frames": result["frames"]}
    fields |= {"detections": result["detections"], "options": carry(record, model.detector, values)}
    fields["engine"] = None if engine == PADDLE else engine  # it would not run what a later stage makes
    fields["part_model"] = fields["detection_files"] = None
    fields["tiles"] = tiles if tiles > 1 else None
    return Detected(fields, metrics, summary)


def frame_detector(
    model: Model, classes: Sequence[str], values: Mapping[str, Any], engine: str | None, tiles: int = 1
) -> "FrameDetector":
    from ..engines.selection import fastest_engines
    from ..runtime.pipeline import FrameDetector

    family = registry.load("detector", model.detector)
    return FrameDetector(family(model, family.Options(**values)), fastest_engines(model, engine), classes, tiles=tiles)


def check_table_output(output: Place | None, clip: Clip | None, *others: Place | None) -> None:
    """What `stage` cannot know: that these outputs are files, and which files lie within the source."""
    check_outputs([output, *others], clip.location.inputs if clip else ())
    if output:
        from ..formats.boxes import check_extension

        check_extension(Path(output))


def write_table(digest: str, output: Place | None, context: Context) -> None:
    if output:
        from ..formats.boxes import write_boxes

        write_boxes(context.table(digest), Path(output))


def _detect(
    model: Model,
    classes: tuple[str, ...],
    values: Mapping[str, Any],
    engine: str | None,
    tiles: int,
    clip: Clip,
    source: "Source",
    allow_drift: bool,
    context: Context,
    listener: "Listener | None",
) -> Result:
    from concurrent.futures import ThreadPoolExecutor

    from ..engines.selection import engine_for

    with ThreadPoolExecutor(1) as aside:  # the engines are timed while Numba loads
        timed = None if engine else aside.submit(engine_for, model)
        from ..core.table import TableBuilder
        from ..core.threads import in_order
        from ..media.tensors import Feeder
        from ..runtime.drift import MAX_DISPUTED, DriftCheck

        with closing(source.frames((1, 1))) as frames:
            opening = next(frames)
        tensor = Feeder(model.preprocess)(opening)[0]
        hear = listener(source) if listener else None
        if timed:
            timed.result()
    engine = engine or engine_for(model, tensor)
    detector = (
        _on_paddle(model, classes, values, tiles, context)
        if engine == PADDLE
        else frame_detector(model, classes, values, engine, tiles)
    )
    check = model.original and DriftCheck.against(frame_detector(model.original, classes, values, engine, tiles))
    detector(opening)  # loads the kernels, so that the figure below is of the steady state

    length = source.length(clip.span)
    interval, due = min(max(1, length // DRIFT_SAMPLES), MAX_DRIFT_INTERVAL), 0
    found = TableBuilder(classes, source.size, source.fps)
    start = time.perf_counter()
    with progress(clip.location.name, length) as step, closing(in_order(detector, source.frames(clip.span))) as stream:
        for frame, boxes in stream:
            number = frame.number
            found.add_boxes(number, frame.timestamp, boxes)
            if hear:
                hear(frame, boxes)
            if check and number >= due and (clip.corruption or not model.learnt_from(clip.digest, number, number)):
                doubtful = check.sample(frame, boxes).share > MAX_DISPUTED and not check.worst
                due = number + (max(1, interval // CLOSER) if doubtful else interval)
                if check.worst and not allow_drift:
                    raise drifted(clip.location.name, str(check.worst))
            step()
    seconds, table = time.perf_counter() - start, found.table()
    first, last = table.first, table.last
    pace = (last - first + 1) / seconds
    verdict = check.verdict if check and due else None
    size = f"{model.preprocess.width}x{model.preprocess.height}" + (f", {tiles}x{tiles} tiles" if tiles > 1 else "")
    return {
        "detections": context.cache.put(table.to_bytes()),
        "frames": [first, last],
        "fps": round(pace, 1),
        "drift": verdict and {"status": verdict.status, "text": str(verdict), **asdict(verdict)},
        "summary": f"frames {first}-{last} at {pace:.0f} frames/s ({engine}, {model.precision}, {size})",
    }


def _on_paddle(
    model: Model, classes: Sequence[str], values: Mapping[str, Any], tiles: int, context: Context
) -> "FrameDetector":
    """The import has left Paddle's own files in the cache, and a note of them beside the model."""
    from ..models.paddle.inference import Decoded, PaddleInference
    from ..runtime.pipeline import FrameDetector

    native = context.cache.notes(digest_of(model.to_bytes()))
    if "program" not in native or not context.cache.holds(native["parameters"]):
        raise MotError("--engine paddle runs only an unchanged Paddle export with its post-processing: --model FOLDER")
    program, parameters = context.cache.get(native["program"]), context.cache.path(native["parameters"])
    detector = Decoded(model, registry.load("detector", model.detector).Options(**values))
    return FrameDetector(detector, lambda: {MAIN: PaddleInference(program, parameters)}, classes, tiles=tiles)


def drifted(source: str, text: str) -> MotError:
    return MotError(
        f"the compressed model does not fit {source}: it {text}; "
        "compress it again with this footage in --data, or go on with --allow-drift"
    )
