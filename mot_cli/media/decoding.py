"""One pass through a video file, which reads on past damage."""

from collections.abc import Callable, Generator, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from ..core.errors import MotError
from ..core.terminal import warn
from .container import format_of, frame_rate, is_broadcast, is_raw, packets, stated_seconds
from .hardware import Decoder
from .seeking import LONGEST_PAUSE, Entry, packets_are_frames
from .thinning import Thinning
from .timeline import MAX_DISORDER, Timeline

SLACK_FRAMES = 3  # a whole file's last timestamp may fall this short of its stated length
LONGEST_BROADCAST_PAUSE = 60.0  # seconds
# Frames build on earlier ones. After a loss this long, they show people where they were and not where they are.
MIN_SMEARING_SECONDS = 0.5
MAX_SMEARED_SECONDS = 10.0  # a stream without key frames has refreshed its picture by then
MAX_TRAILER_SHARE = 0.1  # of a file, for the index and whatever else follows the last packet

_warn_once = lru_cache(warn)  # one command may read a file several times


class Decoding:
    """The frames from a key frame on, or from the start. `origin` is the stamp of frame 1, in the file's seconds.

    With `longest_gap`, as `Thinning` takes it, some frames are not decoded, and their picture is None.
    """

    def __init__(
        self,
        path: Path,
        container: InputContainer,
        stream: VideoStream,
        entry: Entry | None,
        origin: float | None,
        longest_gap: Callable[[int], int] | None = None,
    ) -> None:
        self.path, self.container, self.stream, self.entry = path, container, stream, entry
        self.period, self.tick = 1 / frame_rate(container, stream), float(stream.time_base or 0)
        self.avi, self.raw = format_of(container) == "avi", is_raw(container)
        longest_pause = LONGEST_BROADCAST_PAUSE if is_broadcast(container) else LONGEST_PAUSE
        self.timeline = Timeline(self.period, longest_pause, entry.number - 1 if entry else 0, origin)
        self.decoder: Decoder = stream.codec_context
        self._thinning = None
        if longest_gap and packets_are_frames(container, stream):
            self._thinning = Thinning(stream.codec_context, self.period, longest_gap)
        self._left_out = self._thinning.left_out if self._thinning else []
        self._spoilt: set[float | None] = set()
        self._packets, self._reached, self._end, self._size = 0, 0.0, 0, path.stat().st_size

    def frames(self) -> Generator[tuple[int, float, av.VideoFrame | None], None, None]:
        """The number, seconds and picture of each sound frame; then an error, if the file has been cut off."""
        timeline, shown, shown_at, smeared_until = self.timeline, self.timeline.number, 0.0, 0.0
        for (stamp, decoded), (following, _) in pairwise(chain(self._pictures(), [(None, None)])):
            key = decoded is not None and decoded.key_frame
            duration = getattr(decoded, "duration", 0) * self.tick if self.raw else None  # PyAV 14 has none
            if (placed := timeline.place(stamp, following, key, duration)) is None:
                continue
            number, seconds = placed
            if (decoded is not None and decoded.is_corrupt) or stamp in self._spoilt:
                self._spoilt.discard(stamp)
                continue
            if number > shown + 2 and seconds - shown_at > MIN_SMEARING_SECONDS and not key:
                if smeared_until <= shown_at:
                    smeared_until = seconds + MAX_SMEARED_SECONDS
                if seconds < smeared_until:
                    continue
            shown, shown_at, smeared_until = number, seconds, 0.0
            yield number, seconds, decoded
        if shown:
            self._check_end(shown)

    def _pictures(self) -> Iterator[tuple[float | None, av.VideoFrame | None]]:
        """What the decoder gives, with its stamps. An AVI stores only the times of decoding."""
        decoder, entry, left_out = self.decoder, self.entry, self._left_out
        for packet in chain(self._read(), [None]):
            try:
                pictures = decoder.decode(packet)
            except av.FFmpegError:
                self._undecodable()
                continue
            for decoded in pictures:
                if entry is None or decoded.pts is None or decoded.pts >= entry.stamp:
                    if decoded.is_corrupt and not self.raw:
                        self._undecodable()
                    ticks = decoded.dts if self.avi else decoded.pts
                    stamp = None if ticks is None else ticks * self.tick
                    while left_out and stamp is not None and left_out[0] < stamp:
                        yield left_out.pop(0), None
                    yield stamp, decoded
        yield from ((stamp, None) for stamp in left_out)

    def _undecodable(self) -> None:
        """Frames that were left out beside damage might have been lost with it, so they count as lost."""
        self.timeline.undecodable()
        self._left_out.clear()
        self._thinning = None

    def _read(self) -> Iterator[av.Packet]:
        """The packets to decode. The timeline is told of each, and of any damage around it."""
        timeline, tick, start = self.timeline, self.tick, self.stream.start_time or 0
        counted, before = (
            packets_are_frames(self.container, self.stream),
            self.entry.packets_before if self.entry else 0,
        )
        opening, last, last_dts, flagged = None, 0.0, None, False
        for packet, skipped in packets(self.container, self.stream):
            self._packets += 1
            self._end = max(self._end, (packet.pos or 0) + packet.size)
            ticks = packet.dts if self.avi or packet.pts is None else packet.pts
            reached = self._packets * self.period if ticks is None else (ticks - start + (packet.duration or 0)) * tick
            self._reached = max(self._reached, reached)
            if self._packets <= before:
                continue
            if ticks is not None:
                stamp = ticks * tick
                opening = stamp if opening is None else opening
                if counted and stamp >= opening and not packet.is_discard:
                    timeline.expect(stamp)
                restarts = packet.dts is not None and last_dts is not None and packet.dts < last_dts
                timeline.restarting |= restarts or stamp < last - MAX_DISORDER * self.period
                if self._spoilt and (restarts or stamp - last > timeline.longest_pause):
                    self._spoilt.clear()  # two recordings were joined here, which breaks the count of packets
                if flagged:  # MPEG-TS flags the packet before the damaged one, and not every decoder notices
                    self._spoilt.add(stamp)
                if skipped or flagged or packet.is_corrupt:
                    timeline.missing_bytes(last, stamp)
                last, last_dts, flagged = stamp, packet.dts, packet.is_corrupt
                if timeline.restarting or skipped or flagged:  # stamps and packets no longer tell a frame's place
                    self._thinning = None
                sound = stamp >= opening and not packet.is_discard
                if self._thinning and sound and self._thinning.leaves_out(packet, self._packets, stamp):
                    continue
            yield packet

    def _check_end(self, shown: int) -> None:
        stated, count = stated_seconds(self.container, self.stream), self._packets
        period = max(self.period, self._reached / count)  # an AVI whose rate varies states that of its clock
        if not 0 < self.stream.frames <= count and self._reached < stated - SLACK_FRAMES * period:
            raise MotError(
                f"{self.path}: cut off at {self._reached:.1f} of {stated:.1f} s; "
                f"for the part that is there, add --frames 1:{max(1, shown - SLACK_FRAMES)}"
            )
        lost = self.timeline.number + self.timeline.awaited - shown
        unread = not stated and len(self.container.streams) == 1 and self._end < (1 - MAX_TRAILER_SHARE) * self._size
        if lost > SLACK_FRAMES or unread:
            _warn_once(f"{self.path}: what follows frame {shown} is damaged or not yet written, and is left out")
        if leaps := self.timeline.leaps:
            more = f", and {len(leaps) - 1} more times" if leaps[1:] else ""
            _warn_once(
                f"{self.path}: its clock leaps by {leaps[0][1]:.0f} s at frame {leaps[0][0]}{more}; ours runs on"
            )
