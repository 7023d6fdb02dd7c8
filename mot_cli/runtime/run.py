"""A bundle's `run`: the tracks of a file, a camera or a stream."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from ..core import zones
from ..core.address import is_live, redacted
from ..core.chunks import ChunkWriter, read_chunks, write_chunks
from ..core.errors import MotError
from ..core.files import STDOUT, digest_files, replacing
from ..core.run_flags import RUN_FLAGS
from ..core.spans import Span, parse_span
from ..core.table import Table, stack
from ..core.terminal import say
from ..counting.intervals import EVERY_SECONDS
from ..counting.request import Request
from ..formats.overwrites import check_outputs
from ..formats.rows import RowWriter
from ..media.connection import request_for
from ..media.location import Location, locate
from ..media.privacy import check_hides
from ..media.sources import open_source
from ..media.stream import Stream
from .bundle import Bundle
from .live import follow
from .outputs import Outputs
from .pipeline import Pipeline, Result
from .recorded import notes_on, rate_notes, record
from .target import MANIFEST

SOURCE_VARIABLE = "MOT_SOURCE"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))


def run(bundle: Bundle, words: list[str]) -> None:
    given = _parse(words)
    location = None if is_live(given.source) else locate(given.source)
    counting = None
    if given.counts or given.events or given.heatmap or given.zones:
        chosen, camera = zones.parsed(given.zones) or bundle.manifest["zones"], bundle.manifest["camera"]
        every = EVERY_SECONDS if given.every is None else given.every
        counting = Request(chosen, given.counts, given.heatmap, every, camera, given.events, bundle.manifest["point"])
    blur = given.blur or bundle.manifest["blur"]
    outputs = Outputs(given.output or (None if counting else STDOUT), given.video, blur, counting)
    own = [bundle.folder / name for name in (MANIFEST, *bundle.manifest["files"])]
    check_outputs(outputs.files, [*(location.inputs if location else ()), *own, given.certificate])
    span = parse_span(given.frames)
    if blur:
        check_hides(bundle.manifest["classes"])
    bundle.verify()
    bundle.simulate = given.simulate
    if location:
        _recorded(bundle, location, given.fps, span, outputs)
        return
    if bundle.manifest["offline"]:
        raise MotError("this bundle tracks --offline, which needs a source that ends; deploy an online one")
    with Stream(request_for(given.source, given.certificate or bundle.certificate), given.fps) as stream:
        pipeline = bundle.pipeline(stream.fps, hides_faces=outputs.hides_faces)
        outcome = follow(stream, pipeline, outputs, span)
    _summarise(str(outcome), pipeline, [])


def _parse(words: list[str]) -> argparse.Namespace:
    description = (
        "Track objects in a video, an image folder, a sequence, a camera or a stream. "
        "The tracks go to stdout, unless -o names a file or the run counts."
    )
    parser = _Parser("run", description=description)
    add = parser.add_argument
    add("source", metavar="SOURCE", nargs="?", help=f"[default: ${SOURCE_VARIABLE}, which keeps a password out of ps]")
    for name, flag in RUN_FLAGS.items():
        declare = partial(add, *flag.spellings, dest=name, help=flag.help)
        if flag.kind is bool:
            declare(action="store_true")
        elif flag.repeats:
            declare(action="append", default=[], metavar=flag.metavar)
        else:
            declare(type=flag.kind, metavar=flag.metavar)
    add("--simulate", action="store_true", help="Use the target's simulation in place of the device.")
    given = parser.parse_args(words)
    given.source = given.source or os.environ.get(SOURCE_VARIABLE)
    if not given.source:
        parser.error(f"name a SOURCE, or set {SOURCE_VARIABLE}")
    if given.fps is not None and not given.fps > 0:
        parser.error("--fps must be above 0")
    return given


def _recorded(bundle: Bundle, location: Location, fps: float | None, span: Span, outputs: Outputs) -> None:
    """Rows are written as they come, unless the tracking is offline. What else needs them finds them on the disk."""
    source, offline = open_source(location, fps, one_size=True), bundle.manifest["offline"]
    pipeline = bundle.pipeline(source.fps, source, outputs.hides_faces, timed=not rate_notes(location, fps))
    binder, paired = pipeline.binder, pipeline.paired
    if offline:
        pipeline.binder = None

    def stored(name: str) -> Iterator[Table]:
        with (folder / name).open("rb") as stream:
            yield from read_chunks(stream)

    def write(result: Result) -> None:
        if writer and not offline:
            writer.write(stack([(result.frame.number, result.tracks)]))

    with TemporaryDirectory(prefix="mot-run-") as place, ExitStack() as opened:
        folder, writer = Path(place), None
        if outputs.rows:
            stream = sys.stdout
            if outputs.rows != STDOUT:
                path = opened.enter_context(replacing(outputs.rows))
                stream = opened.enter_context(path.open("w", encoding="utf-8", newline=""))
            writer = RowWriter(stream, outputs.rows.suffix, pipeline.classes)
        found, tracked = (
            ChunkWriter(folder / name, pipeline.classes, source.size, source.fps)
            if offline or outputs.video or outputs.counting
            else None
            for name in ("detections", "tracks")
        )
        start = time.perf_counter()
        frames = record(source, span, pipeline, found, tracked, write)
        summary = f"{sum(frames)} frames at {sum(frames) / (time.perf_counter() - start):.0f} frames/s"
        summary += f", {pipeline.schedule.looks} detected" if pipeline.schedule.looks < sum(frames) else ""
        notes = notes_on(frames, bundle.model.original is not None) + rate_notes(location, fps)
        if offline:
            from ..tracking.between import filled
            from ..tracking.offline import refine
            from ..tracking.replay import rebind

            tracks = Table.joined(stored("tracks"))
            tracks = refine(pipeline.identity.identity.resolved(tracks) if pipeline.identity else tracks).rounded()
            tracks = rebind(binder, tracks, Table.joined(stored("detections"))) if binder else tracks
            (tracks,) = filled([tracks])
            write_chunks([tracks], folder / "tracks")
            if writer:
                writer.write(tracks.rows)
        opened.close()
        sys.stdout.flush()  # so that a reader that has gone is noticed here, and not at the exit

        if outputs.counting:
            from ..counting.recording import Recording
            from ..counting.tables import count_tables
            from ..media.container import recorded_at

            began = recorded_at(location.video) if location.video else None
            recording = Recording(
                location.name, digest_files(location.files), location.video, location.files, span[0], began
            )
            tables = partial(stored, "tracks"), partial(stored, "detections")
            counted = count_tables(outputs.counting, recording, *tables, source=lambda: source, blur=outputs.blur)
            notes += counted.summary()
        if outputs.video:
            from ..counting.ahead import events_in
            from ..media.annotate import write_video

            zones, events = outputs.counting.zones if outputs.counting else None, []
            if outputs.counting and zones:
                events = events_in(outputs.counting, stored("tracks"), stored("detections"), source.size, source.fps)
            with replacing(outputs.video) as path:
                hidden = stored("detections") if outputs.blur else None
                write_video(source, stored("tracks"), path, lambda: None, paired, hidden, zones, events)
    _summarise(summary, pipeline, notes)


def _summarise(line: str, pipeline: Pipeline, notes: list[str]) -> None:
    drift = f"; against the original model: {pipeline.detection.status}" if pipeline.detection.status else ""
    say("\n  ".join([f"run: {line}{drift}", *notes, *(pipeline.counter.summary() if pipeline.counter else ())]))
