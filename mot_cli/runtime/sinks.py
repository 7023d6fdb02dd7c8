"""The files of a live run. One that fails or stalls costs its own rows or pictures, and never the run."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..core.errors import MotError, one_line
from ..core.files import STDOUT
from ..core.table import Basis, detection_rows, stack
from ..core.terminal import say, warn
from ..formats.rows import RowWriter
from ..media.frames import Picture, Size
from ..media.painter import RunningCounts, load_kernels
from ..media.privacy import check_hides, veiled
from .outputs import Outputs, unused
from .pipeline import Result

if TYPE_CHECKING:
    from ..counting.outputs import Counting

Write: TypeAlias = Callable[[Result], None]

PATIENCE_SECONDS = 2.0  # an output that takes nothing for this long has stalled
FIRST_PAUSE, LONGEST_PAUSE = 5.0, 600.0  # seconds until a file that has failed is begun anew
WAITING_ROWS, WAITING_PICTURES = 1000, 8  # in frames


class Sinks:
    """Opens what `outputs` asks for. Give `counting` to the pipeline, and each of its results to `write`."""

    def __init__(
        self,
        outputs: Outputs,
        classes: Sequence[str],
        fps: float,
        name: str,
        paired: tuple[int, int] | None,
        hurried: Callable[[], bool] = lambda: False,
    ) -> None:
        """`hurried` says whether the run has been told to stop, and so must not wait long for a file at its end."""
        self._hurried = hurried
        if outputs.blur:
            check_hides(classes)
        self.outputs, self.classes, self.fps, self.paired = outputs, tuple(classes), fps, paired
        self.files: list[str] = []
        self.counting: Counting | None = None
        self._rows = self._video = None
        self._size: Size = (0, 0)
        if request := outputs.counting:
            from ..counting.outputs import counting_for

            request = replace(request, heatmap=request.heatmap and self._claim(request.heatmap))
            self.counting = counting_for(request, classes, fps, name)
        if outputs.rows:
            self._rows = _Output(outputs.rows, self._claim, self._row_file, WAITING_ROWS)
        self._counts = RunningCounts(request.zones, classes) if request and request.zones and outputs.video else None
        if outputs.video:
            load_kernels()
            self._video = _Output(outputs.video, self._claim, self._video_file, WAITING_PICTURES)

    def check_wanted(self) -> None:
        """Raise stdout's error if the run has no other output, as when its reader was `head`."""
        if self._rows and self._rows.error and not (self._video or self.counting):
            raise self._rows.error

    def write(self, result: Result, lent: bool = False) -> None:
        """A result is `lent` if a program gets it too, which may change its arrays or fill its picture again."""
        frame = result.frame
        if lent and (self._rows or self._video):
            frame = Picture(frame.number, frame.timestamp, frame.image().copy(), frame.utc) if self._video else frame
            result = replace(result, frame=frame, tracks=result.tracks.copy(), detections=result.detections.copy())
        self._size = frame.size
        if self._rows:  # its queue is long, and must not hold pictures
            self._rows.put(replace(result, frame=frame.without_pixels()))
        if self.counting and self.counting.wants_view and result.detected and result.basis != Basis.UNRELIABLE:
            hidden = [detection_rows(result.detections)] if self.outputs.blur else []
            self.counting.add_view(veiled(frame.image(), self.classes, result.tracks, *hidden))
        if self._video:
            if self._counts:  # here, since the video may miss frames
                self._counts.add(result.events)
            self._video.put(result)

    def close(self) -> None:
        for output in filter(None, (self._rows, self._video)):
            output.close(self._hurried)
        self.check_wanted()

    def _claim(self, name: Path) -> Path:
        if name == STDOUT:
            return name
        path = unused(name).absolute()  # FFmpeg would take the start of 09:30.mp4 for a protocol
        self.files += [] if str(path) in self.files else [str(path)]
        return path

    @contextmanager
    def _row_file(self, path: Path) -> Iterator[Write]:
        with ExitStack() as opened:
            stream = sys.stdout if path == STDOUT else opened.enter_context(path.open("w", -1, "utf-8", newline=""))
            writer = RowWriter(stream, path.suffix, self.classes, timed=True)

            def write(result: Result) -> None:
                writer.write(stack([(result.frame.number, result.tracks)]), result.frame.utc)
                stream.flush()

            try:
                yield write
            except OSError:
                with suppress(OSError):
                    opened.close()
                if path.is_file():
                    _drop_half_row(path)
                raise

    @contextmanager
    def _video_file(self, path: Path) -> Iterator[Write]:
        from ..media.annotate import Recorder

        form = self.classes, self._size, self.fps, self.paired, self.outputs.blur
        recorder = Recorder(path, *form, live=True, counts=self._counts)

        def write(result: Result) -> None:
            blind = result.basis == Basis.UNRELIABLE or not result.detected
            recorder.add(result.frame, result.tracks, detection_rows(result.detections), blind, result.detected)

        with closing(recorder):
            yield write


class _Output:
    """Writes on a thread of its own, since a named pipe or a network disk can block for ever."""

    def __init__(
        self,
        name: Path,
        claim: Callable[[Path], Path],
        begin: Callable[[Path], AbstractContextManager[Write]],
        room: int,
    ) -> None:
        self.name, self._claim, self._begin = name, claim, begin
        self.error: OSError | MotError | None = None
        """What has ended it, if it is stdout."""
        self._stalled = self._opened = False
        self._waiting: queue.Queue[Result | None] = queue.Queue(room)
        self._thread = threading.Thread(target=self._work, args=[claim(name)], daemon=True)
        self._thread.start()

    def put(self, result: Result) -> None:
        if not self._thread.is_alive():
            return
        try:
            self._waiting.put(result, timeout=0 if self._stalled else PATIENCE_SECONDS)
            self._stalled = False
        except queue.Full:
            if not self._stalled:
                warn(f"{self.name} takes nothing more, and misses frames until it does; the run goes on")
            self._stalled = True

    def close(self, hurried: Callable[[], bool]) -> None:
        """Waits until all is written. It gives up on a file that takes nothing if it is hurried, or has no reader."""
        left, ending = None, False
        while self._thread.is_alive():
            with suppress(queue.Full):
                if not ending:
                    self._waiting.put(None, timeout=PATIENCE_SECONDS)
                    ending = True
            self._thread.join(PATIENCE_SECONDS if ending else 0)
            stuck, left = left == self._waiting.qsize(), self._waiting.qsize()
            if stuck and self._thread.is_alive() and (hurried() or not self._opened):
                warn(f"{self.name} takes nothing more, so its last {left} frames are lost")
                return

    def _work(self, path: Path | None) -> None:
        pause, due, failing = FIRST_PAUSE, 0.0, False
        while result := self._waiting.get():
            if time.monotonic() < due:
                continue
            try:
                path = path or self._claim(self.name)
                with self._begin(path) as write:
                    self._opened = True
                    while result:
                        write(result)
                        if failing and time.monotonic() > due + FIRST_PAUSE:
                            say(f"{self.name}: is being written again")
                            pause, failing = FIRST_PAUSE, False
                        result = self._waiting.get()
                return
            except (OSError, MotError) as error:
                if path == STDOUT:
                    if not isinstance(error, BrokenPipeError):
                        warn(f"stdout takes no more rows: {one_line(error)}")
                    self.error = error
                    break
                if not failing:
                    warn(f"{self.name}: {one_line(error)}; the run goes on, and will try a new file")
                if not result:
                    break
                with suppress(OSError):
                    if path and path.is_file() and not path.stat().st_size:
                        path.unlink()
                path, failing, due, pause = None, True, time.monotonic() + pause, min(2 * pause, LONGEST_PAUSE)


def _drop_half_row(path: Path) -> None:
    """A number that is cut short would read as another."""
    with suppress(OSError), path.open("r+b") as stream:
        start = stream.seek(max(0, path.stat().st_size - (1 << 16)))
        stream.truncate(start + stream.read().rfind(b"\n") + 1)
