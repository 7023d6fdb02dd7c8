"""Which of a source's frames are labelled: all of a short clip, and of a long one the runs that teach most."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from math import ceil, prod

import av
import cv2
import numpy as np

from ...core.arrays import Image
from ...core.errors import MotError
from ...core.samples import Sample, spread
from ...core.spans import Span
from ...core.terminal import progress
from ...core.threads import in_order
from ...media.container import opened, packets
from ...media.frames import Frame
from ...media.seeking import packets_are_frames
from ...media.sources import Source, Video
from ...tracking.overlap import Floats

MAX_FRAMES, MAX_IMAGES = 400, 600
MAX_PIXELS = 200_000_000  # of all that is held at once
FEWEST_FRAMES = 100  # a clip is not thinned to fewer
SLOWEST, FASTEST = 5, 12.5  # frames a second: people can still be followed, and neighbours still differ
RUN = 8  # frames
SURVEYED, MOST_SURVEYED = 150, 450  # places in a long source; more where most are empty
EMPTY_SHARE = 0.1  # of the runs, for the scene without people
THUMBNAIL, CHANGED_LEVEL, CHANGED_SHARE = (64, 48), 25, 0.01


def read(source: Source, numbers: Sequence[int], side: int) -> Iterable[Sample]:
    """These frames, with at most `side` pixels on their longer side."""

    def frames() -> Iterator[Frame]:
        reached = 0
        try:
            for frame in source.some(numbers):
                reached = frame.number
                yield frame
        except MotError:  # a container may state more frames than it has; any other fault comes up again here
            rest = {number for number in numbers if number > reached}
            yield from (frame for frame in source.frames((reached or 1, None)) if frame.number in rest)

    def shrunk(frame: Frame) -> Image:
        image = frame.image()
        if (scale := side / max(image.shape[:2])) >= 1:
            return image
        size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
        return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)

    return (Sample(image, number=frame.number) for frame, image in in_order(shrunk, frames()))


def unrelated_images(source: Source, span: Span, side: int, most: int) -> list[int]:
    return spread(range(span[0], span[0] + source.length(span)), min(most, MAX_IMAGES, _room(source, side)))


def runs_of_frames(
    source: Source, span: Span, side: int, most: int, worth: Callable[[Sample], float], looks: int
) -> tuple[list[int], int]:
    """The frames' numbers, and the step between neighbours. `worth` is asked about `looks` frames at most."""
    length, most = source.length(span), min(most, MAX_FRAMES, _room(source, side))
    finest = max(1, min(ceil(source.fps / FASTEST), length // FEWEST_FRAMES))
    step = int(np.clip(ceil(length / most), finest, max(finest, source.fps // SLOWEST)))
    if ceil(length / step) <= most:
        return list(range(span[0], span[0] + length, step)), step

    starts, wanted = _starts(source, span, RUN * step), max(1, most // RUN)
    surveyed: dict[int, tuple[float, Image]] = {}
    for count in SURVEYED, MOST_SURVEYED:
        new = [number for number in spread(starts, max(wanted, min(count, looks))) if number not in surveyed]
        with progress(f"looking through {source.path.name}", len(new)) as advance:
            for sample, value in in_order(worth, read(source, new, side)) if new else ():
                small = cv2.resize(sample.image, THUMBNAIL, interpolation=cv2.INTER_AREA)
                surveyed[sample.number] = value, np.asarray(small, np.uint8)
                advance()
        numbers = sorted(surveyed)
        values = np.array([surveyed[number][0] for number in numbers]) + _changes([surveyed[n][1] for n in numbers])
        if np.count_nonzero(values) >= wanted:
            break
    chosen = [numbers[at] for at in _drawn(values, wanted)]
    return [number for start in chosen for number in range(start, start + RUN * step, step)], step


def _room(source: Source, side: int) -> int:
    return max(RUN, int(MAX_PIXELS / (prod(source.size) * min(1, side / max(source.size)) ** 2)))


def _starts(source: Source, span: Span, length: int) -> Sequence[int]:
    """Where runs may begin. With enough key frames it is at those, since nothing before them has to be decoded."""
    every = range(span[0], span[0] + source.length(span) - length + 1, length)
    starts: list[int] = []
    if isinstance(source, Video) and len(every) > SURVEYED:
        with opened(source.path) as (container, stream), suppress(av.FFmpegError):
            if packets_are_frames(container, stream):
                stamps = sorted((packet.pts or 0, packet.is_keyframe) for packet, _ in packets(container, stream))
                for number, (_, is_key) in enumerate(stamps, 1):
                    if is_key and (starts[-1] + length if starts else every[0]) <= number <= every[-1]:
                        starts.append(number)
    return starts if len(starts) >= SURVEYED // 2 else every


def _changes(thumbnails: Sequence[Image]) -> Floats:
    """A little worth for a frame that is unlike the usual one: it has another light, or people whom no teacher saw."""
    if not thumbnails:
        return np.empty(0)
    stack = np.array(thumbnails, np.float32)
    changed = (np.abs(stack - np.median(stack, axis=0)).max(3) > CHANGED_LEVEL).mean((1, 2))
    return np.asarray(0.3 * (changed > CHANGED_SHARE))


def _drawn(values: Floats, count: int) -> list[int]:
    """So many places, spread over time, each with a chance in proportion to its value."""
    if len(values) <= count:
        return list(range(len(values)))
    empty = values == 0
    chances = np.where(empty, (EMPTY_SHARE * values.sum() or 1) / max(1, empty.sum()), values)
    for _ in range(count):  # no place can be drawn twice, so what it has over 1 goes to the others
        sure = chances * count >= chances.sum()
        chances = np.where(sure, 1, chances * (count - sure.sum()) / (chances[~sure].sum() or 1))
    return sorted(set(np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) * chances.sum() / count).tolist()))
