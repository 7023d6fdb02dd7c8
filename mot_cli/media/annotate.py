"""A video with each track's box, id and trail drawn on it."""

import colorsys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np

from ..core.arrays import CLASS, DETECTION, ID, Image, TrackRows
from ..core.errors import MotError
from ..core.table import Basis, Table
from ..core.threads import in_order
from .privacy import HOLD_SECONDS, Veil, check_hides
from .sources import Source
from .video_names import VIDEO_COMMENT

TRAIL_SECONDS = 2.0
GOLDEN_TURN = 0.618034  # steps of this size keep the hues of successive ids far apart
LIVE_KEY_SECONDS = 2
CLOCK = Fraction(1, 90_000)
# x264's fastest preset with its cheap tools put back: about as small and sharp as `superfast`, and much sooner.
X264 = {"preset": "ultrafast", "crf": "24", "x264-params": "cabac=1:deblock=0,0:8x8dct=1:subme=1"}
FONT = cv2.FONT_HERSHEY_SIMPLEX


class Painter:
    """Draws frames in order, and remembers the trails. `paired` are the class indices of bound bodies and parts."""

    def __init__(self, classes: tuple[str, ...], height: int, paired: Sequence[int] | None = None) -> None:
        self.classes = classes
        self.body, self.part = paired or (-1, -1)
        self.line = max(1, round(height / 400))
        self.text_size = max(0.4, height / 1300)
        self.trails: dict[tuple[int, int], deque[tuple[float, int, int]]] = {}

    def draw(self, image: Image, rows: TrackRows, seconds: float) -> None:
        bodies = {row[ID]: row for row in rows if row[CLASS] == self.body}
        for row in rows:
            x1, y1, x2, y2 = (round(value) for value in row[:ID].clip(-(2**15), 2**15))
            identity, kind = int(row[ID]), int(row[CLASS])
            colour = [round(255 * part) for part in colorsys.hsv_to_rgb(identity * GOLDEN_TURN % 1, 0.75, 1)]
            cv2.rectangle(image, (x1, y1), (x2, y2), colour, self.line + (row[DETECTION] >= 0).item())
            if kind == self.part and identity in bodies:  # the body has the pair's label and trail
                self._link(image, ((x1 + x2) // 2, y2), bodies[identity], colour)
                continue
            trail = self.trails.setdefault((kind, identity), deque())
            trail.append((seconds, (x1 + x2) // 2, y2))
            while trail[0][0] < seconds - TRAIL_SECONDS:
                trail.popleft()
            points = np.array([point[1:] for point in trail], np.int32)
            cv2.polylines(image, [points], False, colour, self.line, cv2.LINE_AA)
            name = f"{self.classes[kind]} " if len(self.classes) > 1 and kind != self.body else ""
            self._label(image, f"{name}{identity}", x1, y1, colour)
        self.trails = {key: trail for key, trail in self.trails.items() if trail[-1][0] >= seconds - TRAIL_SECONDS}

    def _link(self, image: Image, start: tuple[int, int], body: TrackRows, colour: list[int]) -> None:
        """A line from under a part to a dot in the middle of its body."""
        x, y = (round(value) for value in body[:ID].clip(-(2**15), 2**15).reshape(2, 2).mean(axis=0))
        cv2.line(image, start, (x, y), colour, self.line, cv2.LINE_AA)
        cv2.circle(image, (x, y), 3 * self.line, colour, cv2.FILLED, cv2.LINE_AA)

    def _label(self, image: Image, text: str, x: int, y: int, colour: list[int]) -> None:
        (width, height), _ = cv2.getTextSize(text, FONT, self.text_size, 1)
        x, y = max(x, 0), max(y, height + 4)
        cv2.rectangle(image, (x, y - height - 4), (x + width + 4, y), colour, cv2.FILLED)
        cv2.putText(image, text, (x + 2, y - 2), FONT, self.text_size, (0, 0, 0), 1, cv2.LINE_AA)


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
    ) -> None:
        self.size = size[0] + size[0] % 2, size[1] + size[1] % 2  # its chroma needs even sides
        self.painter = Painter(classes, size[1], paired)
        self.veil = Veil(classes) if blur else None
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
        self, image: Image, rows: TrackRows, seconds: float, hidden: TrackRows | None = None, blind: bool = False
    ) -> None:
        """Draws on `image`. `hidden` are more rows to blur: detections, which may not be tracks yet.

        `blind` says that the boxes are unreliable, so that blurring hides the whole picture.
        """
        if self.veil:
            if blind:
                self.veil.mark_all(seconds)
            for each in (rows,) if hidden is None else (rows, hidden):
                self.veil.mark(each, (image.shape[1], image.shape[0]), seconds)
            self.veil.cover(image, seconds)
        self.painter.draw(image, rows, seconds)
        self.start = seconds if self.start is None else self.start
        self.stamp = max(self.stamp + 1, round((seconds - self.start) / CLOCK))
        picture = av.VideoFrame.from_numpy_buffer(_i420(image, *self.size), "yuv420p")
        picture.pts, picture.time_base = self.stamp, CLOCK
        with self._writing():
            self.container.mux(self.stream.encode(picture))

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
) -> None:
    """At the source's pace. `blurred` are the detections whose heads are hidden, along with the tracks'.

    Each may be successive tables, of which only one is held at a time. Where frames are lost, the picture stands still.
    """

    def noted(table: Table) -> Table:
        blind.update((np.flatnonzero(table.bases() == Basis.UNRELIABLE) + table.first).tolist())
        return table

    blind: set[int] = set()
    classes, tables = _successive(tracks)
    detected, detections = _successive(blurred or ())
    if blurred is not None:
        check_hides(detected)
    coming = (each for table in detections for each in table.by_frame())
    ahead: deque[tuple[int, TrackRows]] = deque()
    lead = round(HOLD_SECONDS * source.fps)  # someone is in the picture for a moment before being detected
    with (
        closing(Recorder(path, classes, source.size, source.fps, paired, blurred is not None)) as recorder,
        closing(in_order(lambda pair: pair[0].image(), source.with_rows(map(noted, tables)))) as frames,
    ):
        for (frame, rows), image in frames:
            due = []  # each frame's detections are hidden when they come into reach, and again at their own time
            while (not ahead or ahead[-1][0] < frame.number + lead) and (following := next(coming, None)):
                if following[0] >= frame.number:
                    ahead.append(following)
                    due.append(following[1])
            while ahead and ahead[0][0] <= frame.number:
                due.append(ahead.popleft()[1])
            hidden = np.concatenate(due) if due else None
            seconds = frame.number / source.fps if frame.timestamp is None else frame.timestamp
            recorder.add(image, rows, seconds, hidden, frame.number in blind)
            blind.discard(frame.number)
            advance()


def _successive(given: Table | Iterable[Table]) -> tuple[tuple[str, ...], Iterator[Table]]:
    """The classes of one table or several, and the tables."""
    tables = iter([given] if isinstance(given, Table) else given)
    opening = next(tables, None)
    return (opening.classes, chain([opening], tables)) if opening else ((), tables)


def _i420(image: Image, width: int, height: int) -> Image:
    fitted = image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))
    return np.asarray(cv2.cvtColor(fitted, cv2.COLOR_BGR2YUV_I420), np.uint8)
