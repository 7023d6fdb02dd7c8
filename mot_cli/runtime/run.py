"""A bundle's `run`: the tracks of a file, a camera or a stream."""

import argparse
import os
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from ..core import zones
from ..core.address import is_live, redacted
from ..core.errors import MotError
from ..core.files import digest_files, replacing
from ..core.spans import Span, parse_span
from ..core.table import Table, TableBuilder, stack
from ..core.terminal import say
from ..core.threads import in_order
from ..counting.session import EVERY_SECONDS, VIEWS, RecordedCounting, Request, recording_name
from ..engines.selection import REFERENCE, fastest_engines
from ..formats.overwrites import check_outputs
from ..formats.rows import RowWriter
from ..media.annotate import write_video
from ..media.connection import request_for
from ..media.container import recorded_at
from ..media.location import Location, locate
from ..media.privacy import MIN_SCORE, check_hides, still
from ..media.sources import Source, open_source
from ..media.stream import Stream
from .bundle import Bundle
from .chain import Chain
from .drift import SEEN, DriftCheck, DriftWatch
from .live import follow
from .outputs import Outputs
from .pipeline import FrameDetector
from .target import MANIFEST

SOURCE_VARIABLE = "MOT_SOURCE"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))


def run(bundle: Bundle, words: list[str]) -> None:
    given = _parse(words)
    location = None if is_live(given.source) else locate(given.source)
    own = [bundle.folder / name for name in (MANIFEST, *bundle.manifest["files"])]
    read = location.inputs if location else ()
    check_outputs([given.output, given.video, given.counts, given.heatmap], [*read, *own])
    outputs = Outputs(given.output, given.video, given.blur, _counting(bundle, given), stdout=True)
    span = parse_span(given.frames)
    if given.blur:
        check_hides(bundle.manifest["classes"])
    bundle.verify()
    bundle.simulate = given.simulate
    if location:
        _recorded(bundle, location, given.fps, span, outputs)
        return
    if bundle.manifest["offline"]:
        raise MotError("this bundle tracks --offline, which needs a source that ends; deploy an online one")
    with Stream(request_for(given.source), given.fps) as stream:
        chain = _chain(bundle, stream.fps)
        outcome = follow(stream, chain, outputs, span)
    _summarise(str(outcome), chain, outcome.notes)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser("run", description="Track objects in a video, an image folder, a sequence, a camera or a stream.")
    add = parser.add_argument
    add("source", metavar="SOURCE", nargs="?", help=f"(default: ${SOURCE_VARIABLE}, which keeps a password out of ps)")
    add("-o", "--output", type=Path, help="a .txt, .csv or .jsonl file (default: MOTChallenge text on stdout)")
    add("--frames", metavar="FIRST:LAST", help="frames to use, from 1, both ends included")
    add("--fps", type=float, help="frame rate (default: seqinfo.ini's, else the timestamps')")
    add("--video", type=Path, help="write a video with ids and trails (.mp4, .mkv or .mov)")
    add("--blur", action="store_true", help="hide heads and faces in the video")
    add("--counts", type=Path, help="count in the camera's zones, into a .csv file")
    add("--heatmap", type=Path, help="write a heat map (.png or .jpg)")
    add("--zone", action="append", default=[], metavar="NAME=X,Y,X,Y...", help="in place of the bundle's; may repeat")
    add("--every", type=float, default=EVERY_SECONDS, metavar="SECONDS", help="the time that a row of counts covers")
    add("--simulate", action="store_true", help="use the target's simulation in place of the device")
    given = parser.parse_args(words)
    given.source = given.source or os.environ.get(SOURCE_VARIABLE)
    if not given.source:
        parser.error(f"name a SOURCE, or set {SOURCE_VARIABLE}")
    if given.fps is not None and not given.fps > 0:
        parser.error("--fps must be above 0")
    return given


def _counting(bundle: Bundle, given: argparse.Namespace) -> Request | None:
    if not (given.counts or given.heatmap or given.zone):
        return None
    chosen = zones.parsed(given.zone) or bundle.manifest.get("zones", {})
    return Request(chosen, given.counts, given.heatmap, given.every, bundle.manifest.get("camera", ""))


def _chain(bundle: Bundle, fps: float) -> Chain:
    model, classes, tiles = bundle.model, bundle.manifest["classes"], bundle.manifest["tiles"]
    tracker, watch = bundle.tracker(fps), None
    lowest = min(tracker.min_score, SEEN, MIN_SCORE)
    detector = FrameDetector(bundle.detector(model), bundle.engines, classes, lowest, tiles)
    if original := model.original:
        engines = fastest_engines(original, REFERENCE)
        watch = DriftWatch(DriftCheck.against(FrameDetector(bundle.detector(original), engines, classes, SEEN, tiles)))
    return Chain(detector, tracker, bundle.binder(classes, fps), watch)


def _recorded(bundle: Bundle, location: Location, fps: float | None, span: Span, outputs: Outputs) -> None:
    """Rows are written as they come, unless the tracking is offline. They are kept only if something needs them."""
    source, offline = open_source(location, fps), bundle.manifest["offline"]
    whole = _chain(bundle, source.fps)
    chain, classes = replace(whole, binder=None) if offline else whole, whole.detector.classes
    found, tracked = (TableBuilder(classes, source.size, source.fps) for _ in range(2))
    count, start = 0, time.perf_counter()
    with ExitStack() as opened:
        writer = RowWriter(sys.stdout, ".txt", classes)
        if outputs.rows:
            file = opened.enter_context(replacing(outputs.rows)).open("w", encoding="utf-8", newline="")
            writer = RowWriter(opened.enter_context(file), outputs.rows.suffix, classes)
        for frame, boxes in opened.enter_context(closing(in_order(chain.detector, source.frames(span)))):
            rows, count = chain.step(frame, boxes), count + 1
            if not offline:
                writer.write(stack([(frame.number, rows)]))
            if offline or outputs.video or outputs.counting:
                tracked.add(frame.number, frame.timestamp, rows)
            if offline or outputs.blur:
                found.add_boxes(frame.number, frame.timestamp, boxes)
        summary, tracks = f"{count} frames at {count / (time.perf_counter() - start):.0f} frames/s", tracked.table()
        if offline:
            tracks = _refined(tracks, found.table(), whole)
            writer.write(tracks.rows)
    hidden = found.table() if outputs.blur else None
    if outputs.video:
        with replacing(outputs.video) as path:
            write_video(source, tracks, path, lambda: None, whole.paired, hidden)
    notes = _counted(outputs.counting, tracks, hidden, location, source) if outputs.counting else []
    _summarise(summary, chain, notes)


def _refined(tracks: Table, detections: Table, chain: Chain) -> Table:
    from ..tracking.offline import refine
    from ..tracking.replay import rebind

    return rebind(chain.binder, refine(tracks), detections) if chain.binder else refine(tracks)


def _counted(request: Request, tracks: Table, hidden: Table | None, location: Location, source: Source) -> list[str]:
    name = recording_name(location.name, digest_files(location.files))
    start = recorded_at(location.video) if location.video else None
    frames = source.spread(tracks.first, tracks.last, VIEWS) if request.heatmap else ()
    views = (still(frame, [tracks, hidden] if hidden else [tracks]) for frame in frames)
    return RecordedCounting(request, tracks, name, start, views).summary()


def _summarise(line: str, chain: Chain, notes: list[str]) -> None:
    drift = f"; against the original model: {chain.drift}" if chain.drift else ""
    say("\n  ".join([f"run: {line}{drift}", *notes]))
