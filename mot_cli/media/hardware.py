"""Decoding on a board's or a graphics card's own decoder, where PyAV's FFmpeg has one. It has never run on either."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from ..core.terminal import say, warn
from .frames import planes_of

OFF_VARIABLE = "MOT_SOFTWARE_DECODING"
# The end of each decoder's name in FFmpeg, and a file that shows its device. A Jetson's decoder is in NVIDIA's own
# build of FFmpeg as nvv4l2dec, and in jetson-ffmpeg's as nvmpi.
DEVICES = {
    "nvv4l2dec": "/etc/nv_tegra_release",
    "nvmpi": "/etc/nv_tegra_release",
    "cuvid": "/dev/nvidiactl",
}
CODECS = ("h264", "hevc")  # their standards fix every pixel, so two decoders can be compared
TRIAL_FRAMES, MAX_TRIAL_PACKETS = 10, 60
MAX_KEPT_PACKETS = 3000  # since a key frame


class Decoder(Protocol):
    def decode(self, packet: av.Packet | None = None) -> list[av.VideoFrame]:
        """The frames that a packet makes ready; for None, all that are left."""


def decoder_for(software: VideoCodecContext) -> Decoder:
    """A stream's own decoder or, if the machine seems to have a better one, the two together."""
    codec = software.codec.canonical_name
    for kind, device in DEVICES.items() if codec in CODECS and not os.environ.get(OFF_VARIABLE) else ():
        if (name := f"{codec}_{kind}") in av.codecs_available and Path(device).exists():
            with suppress(av.FFmpegError, ValueError):
                hardware = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
                hardware.extradata = software.extradata
                hardware.width, hardware.height = software.width, software.height
                hardware.open()
                return Checked(software, hardware, name)
    return software


class Checked:
    """The hardware takes over once it has given the processor's very frames. If it fails, that takes over again."""

    def __init__(self, software: VideoCodecContext, hardware: Decoder, name: str) -> None:
        self.software, self.hardware, self.name = software, cast(Decoder | None, hardware), name
        self.trusted = False
        self._ours: deque[av.VideoFrame] = deque()
        self._theirs: deque[av.VideoFrame] = deque()
        self._tried = self._agreed = 0
        self._owed = 0  # frames that the processor has given, and the hardware has yet to
        self._last: int | None = None  # the stamp of the last frame that was given
        self._kept: list[av.Packet] = []  # from the key frame before the last, as that one's frames may be held back
        self._key = 0

    def decode(self, packet: av.Packet | None = None) -> list[av.VideoFrame]:
        if self.hardware is None:
            return self._unseen(self.software.decode(packet))
        return (self._on_hardware if self.trusted else self._on_both)(self.hardware, packet)

    def _on_both(self, hardware: Decoder, packet: av.Packet | None) -> list[av.VideoFrame]:
        self._keep(packet)
        frames = self.software.decode(packet)
        self._ours += frames
        self._tried, agrees = self._tried + 1, True
        try:
            self._theirs += hardware.decode(packet)
        except av.FFmpegError:
            agrees = False
        while agrees and self._ours and self._theirs:
            agrees, self._agreed = _same(self._ours.popleft(), self._theirs.popleft()), self._agreed + 1
        if not agrees or self._tried > MAX_TRIAL_PACKETS:
            self.hardware, self._kept = None, []
            warn(f"{self.name} does not give the processor's frames, so the processor decodes")
        elif self._agreed >= TRIAL_FRAMES and packet is not None:
            self.trusted, self._owed, frames = True, len(self._ours), [*frames, *self._theirs]
            say(f"decoding on {self.name}; set {OFF_VARIABLE}=1 to use the processor")
        else:
            return self._noted(frames)
        self._ours.clear()
        self._theirs.clear()
        return self._noted(frames)

    def _on_hardware(self, hardware: Decoder, packet: av.Packet | None) -> list[av.VideoFrame]:
        self._keep(packet)
        try:
            frames = hardware.decode(packet)
        except av.FFmpegError:
            warn(f"{self.name} has failed, so the processor decodes from here on")
            kept, self.hardware, self._kept, frames = self._kept, None, [], []
            self.software.flush_buffers()
            for each in kept if packet else [*kept, None]:
                with suppress(av.FFmpegError):
                    frames += self._unseen(self.software.decode(each))
            return frames
        owed = min(self._owed, len(frames))
        self._owed -= owed
        return self._noted(frames[owed:])

    def _keep(self, packet: av.Packet | None) -> None:
        if packet is None:
            return
        if packet.is_keyframe or len(self._kept) - self._key >= MAX_KEPT_PACKETS:
            del self._kept[: self._key]
            self._key = len(self._kept)
        self._kept.append(packet)

    def _noted(self, frames: list[av.VideoFrame]) -> list[av.VideoFrame]:
        self._last = frames[-1].pts if frames else self._last
        return frames

    def _unseen(self, frames: list[av.VideoFrame]) -> list[av.VideoFrame]:
        """Without those that were given before the processor took over again."""
        while frames and self._last is not None and self.trusted:
            if frames[0].pts is None or frames[0].pts > self._last:
                self._last = None
            else:
                del frames[0]
        return frames


def _same(ours: av.VideoFrame, theirs: av.VideoFrame) -> bool:
    """Also in what says how they are timed, turned and coloured, which not every hardware decoder passes on."""
    facts = [(each.pts, each.dts is None, each.rotation, each.colorspace, each.color_range) for each in (ours, theirs)]
    one, other = planes_of(ours), planes_of(theirs)
    return facts[0] == facts[1] and 0 < len(one) == len(other) and all(map(np.array_equal, one, other))
