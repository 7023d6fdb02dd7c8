"""A video with the tracks and the zones drawn on it."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import av
import numpy as np

from ..core.arrays import TrackRows
from ..core.errors import MotError
from ..core.table import Basis, Table
from ..core.threads import in_order
from ..core.zones import Zones
from .canvas import BT601, Canvas
from .frames import Frame
from .painter import Counted, Painter, RunningCounts
from .privacy import HOLD_SECONDS, Veil, check_hides
from .sources import Images, Source
from .video_names import VIDEO_COMMENT

LIVE_KEY_SECONDS = 2
CLOCK = Fraction(1, 90_000)
# x264's fastest preset with its cheap tools put back: about as small and sharp as `superfast`, and much sooner.
X264 = {"preset": "ultrafast", "crf": "24", "x264-params": "cabac=1:deblock=0,0:8x8dct=1:subme=1"}
# FFmpeg's AVColorSpace for each share of red in luma, and its AVCOL_RANGE_MPEG.
COLOUR_SPACES, LIMITED_RANGE = {0.299: 6, 0.2126: 1, 0.2627: 9}, 1
EVENT_SLACK = 0.001  # seconds; events are dated to this


class Recorder:
    """H.264, frame by frame. A `live` file plays even if it is never closed. Frames of another size are fitted."""

    def __init__(
        self,
        path: Path,
        classes: tuple[str, ...],
        size: tuple[int, int],
        fps: float,
        paired: Sequence[int] | None = None,
        blur: bool = False,
        live: bool = False,
        counts: RunningCounts | None = None,
    ) -> None:
        self.size = size[0] + size[0] % 2, size[1] + size[1] % 2  # its chroma needs even sides
        self.painter_for = partial(Painter, classes, size[1], paired, counts)
        self.painter: Painter | None = None
        self.veil = Veil(classes) if blur else None
        self.fps = fps
        self.start: float | None = None
        self.stamp, self.ended = -1, False
        settings = X264 | {"bf": "0" if live else "3"}
        layout = {}
        if live:
            settings |= {"tune": "zerolatency", "g": str(max(1, round(LIVE_KEY_SECONDS * fps)))}
            layout = {"flush_packets": "1", "movflags": "frag_keyframe+empty_moov+default_base_moof"}
        with self._writing():
            # PyAV would hold the interpreter's lock while it waits for a named pipe's reader, and so stop every thread.
            self.container = av.open(path.open("wb", buffering=0) if path.is_fifo() else str(path), "w", options=layout)
            self.container.metadata["comment"] = VIDEO_COMMENT
            self.stream = self.container.add_stream("libx264", Fraction(fps).limit_denominator(1001), settings)
        codec = self.stream.codec_context
        (codec.width, codec.height), codec.pix_fmt = self.size, "yuv420p"
        codec.time_base = CLOCK
        self.stream.codec_context.thread_type = "SLICE" if live else "FRAME"  # frames encode while the next are drawn

    def add(
        self, frame: Frame, rows: TrackRows, hidden: TrackRows | None = None, blind: bool = False, detected: bool = True
    ) -> None:
        """`hidden` are more rows to blur: detections, which may not be tracks yet.

        `blind` says that the boxes are unreliable, so that blurring hides the whole picture.
        """
        if self.painter is None:  # the video keeps the source's way of coding colours, and says which that is
            luma = planes.luma if (planes := frame.planes()) else BT601
            self.painter = self.painter_for(luma)
            codec = self.stream.codec_context
            codec.colorspace, codec.color_range = COLOUR_SPACES[luma[0]], LIMITED_RANGE
        canvas, seconds = Canvas.of(frame, self.size), self.time_of(frame)
        if self.veil:
            if blind:
                self.veil.mark_all(seconds)
            for each in (rows,) if hidden is None else (rows, hidden):
                self.veil.mark(each, frame.size, seconds)
            for plane in canvas.planes():
                self.veil.cover(plane, seconds)
        self.painter.draw(canvas, rows, seconds, detected)
        self.start = seconds if self.start is None else self.start
        self.stamp = max(self.stamp + 1, round((seconds - self.start) / CLOCK))
        picture = av.VideoFrame.from_numpy_buffer(canvas.pixels.reshape(-1, canvas.width), "yuv420p")
        picture.pts, picture.time_base = self.stamp, CLOCK
        with self._writing():
            self.container.mux(self.stream.encode(picture))

    def time_of(self, frame: Frame) -> float:
        return (frame.number - 1) / self.fps if frame.timestamp is None else frame.timestamp

    def close(self) -> None:
        """After an error it only lets go of the file, and raises no second one."""
        if self.ended:
            with suppress(av.FFmpegError):
                self.container.close()
            return
        with self._writing(), self.container:
            self.container.mux(self.stream.encode())
        self.ended = True

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            self.ended = True
            raise MotError(f"the video could not be written: {error.strerror}") from None


def write_video(
    source: Source,
    tracks: Table | Iterable[Table],
    path: Path,
    advance: Callable[[], None],
    paired: Sequence[int] | None = None,
    blurred: Table | Iterable[Table] | None = None,
    zones: Zones | None = None,
    events: Sequence[Counted] = (),
) -> None:
    """At the source's pace. `blurred` are the detections whose heads are hidden, along with the tracks'.

    Each may be successive tables, of which only one is held at a time. Where frames are lost, the picture stands still.
    The counts of the `zones` follow the `events`, which are in the order of their times.
    """

    def noted(table: Table) -> Table:
        blind.update((np.flatnonzero((table.bases() == Basis.UNRELIABLE) | table.skips()) + table.first).tolist())
        if table.skipped is not None:
            skipped.update((np.flatnonzero(table.skipped) + table.first).tolist())
        return table

    blind: set[int] = set()
    skipped: set[int] = set()
    classes, tables = _successive(tracks)
    detected, detections = _successive(blurred or ())
    if blurred is not None:
        check_hides(detected)
    coming = (each for table in detections for each in table.by_frame())
    ahead: deque[tuple[int, TrackRows]] = deque()
    lead = round(HOLD_SECONDS * source.fps)  # someone is in the picture for a moment before being detected
    counts, waiting = RunningCounts(zones, classes) if zones else None, deque(events)
    frames = source.with_rows(map(noted, tables))
    if isinstance(source, Images):  # each picture is read by the first thread that asks for it
        frames = _read_ahead(frames)
    recorder = Recorder(path, classes, source.size, source.fps, paired, blurred is not None, counts=counts)
    with closing(recorder), closing(frames):
        for frame, rows in frames:
            while counts and waiting and waiting[0].offset <= recorder.time_of(frame) + EVENT_SLACK:
                counts.add([waiting.popleft()])
            due = []  # each frame's detections are hidden when they come into reach, and again at their own time
            while (not ahead or ahead[-1][0] < frame.number + lead) and (following := next(coming, None)):
                if following[0] >= frame.number:
                    ahead.append(following)
                    due.append(following[1])
            while ahead and ahead[0][0] <= frame.number:
                due.append(ahead.popleft()[1])
            hidden = np.concatenate(due) if due else None
            recorder.add(frame, rows, hidden, frame.number in blind, frame.number not in skipped)
            blind.discard(frame.number)
            skipped.discard(frame.number)
            advance()


def _read_ahead(frames: Iterable[tuple[Frame, TrackRows]]) -> Generator[tuple[Frame, TrackRows], None, None]:
    with closing(in_order(lambda pair: pair[0].image(), frames)) as read:
        yield from (pair for pair, _ in read)


def _successive(given: Table | Iterable[Table]) -> tuple[tuple[str, ...], Iterator[Table]]:
    """The classes of one table or several, and the tables."""
    tables = iter([given] if isinstance(given, Table) else given)
    opening = next(tables, None)
    return (opening.classes, chain([opening], tables)) if opening else ((), tables)
