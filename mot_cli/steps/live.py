"""`track` on a camera or a stream. Only the model's preparation is cached."""

from dataclasses import asdict

from ..contracts import registry
from ..core.corruption import parse_corruption
from ..core.errors import MotError
from ..core.records import Record, advance
from ..core.spans import parse_span
from ..core.terminal import summarise, warn
from ..runtime.outputs import Outputs
from ..workspace.context import Context, carry
from . import models
from .binder import Binding
from .box_source import Asked
from .detector import drifted, frame_detector
from .tracker import Association

_RECORDED = dict.fromkeys(("source_digest", "frames", "fps", "detections", "tracks", "unbound", "part_model", "motion"))


def check_live(asked: Asked, association: Association, offline: bool, record: Record) -> None:
    given = {
        "--detections": asked.detections,
        "--offline": offline,
        "--corrupt": parse_corruption(asked.corrupt),
        "--part-model": asked.part_model or record.get("part_model"),
        "--camera-motion": association.motion,
    }
    if flags := [flag for flag, value in given.items() if value]:
        raise MotError(f"{flags[0]} needs a recording, not a camera or a stream; leave it out, or record a clip")


def track_live(
    record: Record,
    source: str,
    asked: Asked,
    association: Association,
    binding: Binding | None,
    outputs: Outputs,
    context: Context,
) -> Record:
    from ..engines.selection import engine_for
    from ..media.connection import request_for
    from ..media.stream import Stream
    from ..media.tensors import Feeder
    from ..runtime.chain import Chain
    from ..runtime.drift import DriftCheck, DriftWatch
    from ..runtime.live import follow

    span, request = parse_span(asked.frames), request_for(source)
    digest = models.find(asked.model, record, context) or models.require(None, None, context)
    loaded = models.load(digest, context)
    kept = (binding or models).classes_for(loaded, asked.classes, record, context)
    engine, tiles = context.setting("engine", asked.engine, record), context.setting("tiles", asked.tiles, record) or 1
    values = context.values("detector", loaded.detector, record=record)
    with Stream(request, context.setting("fps", asked.fps, configured=False)) as stream:
        if not (outputs.rows or outputs.video or outputs.counting):
            warn("a live source's tracks are not kept, unless -o, --video or --counts names a file")
        ready = models.fitted(digest, kept, stream.size, context, record)
        runs_on = engine or engine_for(ready, Feeder(ready.preprocess)(stream.first)[0])
        watch = None
        if ready.original:
            check = DriftCheck.against(frame_detector(ready.original, kept, values, runs_on, tiles))
            watch = DriftWatch(check, None if asked.allow_drift else lambda found: drifted(stream.name, str(found)))
        binder = binding and registry.create_binder(binding.name, stream.fps, kept, **binding.values)
        detector = frame_detector(ready, kept, values, runs_on, tiles)
        chain = Chain(detector, association.tracker(stream.fps), binder, watch)
        outcome = follow(stream, chain, outputs, span)

    drift = f"; against the original model: {chain.drift}" if chain.drift else ""
    summarise("\n  ".join([f"track: {stream.name}, {outcome}{drift}", *outcome.notes]))
    metrics = {"fps": round(outcome.frames / max(outcome.seconds, 0.01), 1), "drift": chain.drift}
    fields: Record = {"model": digest, "classes": list(kept), "engine": engine, "tiles": tiles if tiles > 1 else None}
    record = advance(record, **fields, **_RECORDED, source=stream.name, options=carry(record, loaded.detector, values))
    return advance(
        record,
        live={name: value for name, value in asdict(outcome).items() if name not in ("counts", "notes")},
        counts=outcome.counts,
        metrics={name: value for name, value in metrics.items() if value is not None},
        binder=binding and binding.name,
        options=carry(record, binding.name, binding.values) if binding else record.get("options"),
    )
