"""Small videos, and their frames."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from mot_cli.media.location import locate
from mot_cli.media.sources import open_source


def picture(width, height, seed=0):
    """Smooth colours, which survive chroma subsampling."""
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8), (width, height))


def write_video(name, count=30, size=(96, 64), codec="libx264", layout="yuv420p", times=None, setup=None, **options):
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.width, stream.height, stream.pix_fmt = *size, layout
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        colours = setup(stream) if setup else None
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(picture(*size, index), "bgr24").reformat(format=layout, **colours or {})
            frame.pts, frame.time_base = (times[index], Fraction(1, 1000)) if times else (index, Fraction(1, 10))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(name)


def frames(path, span=(1, None), fps=None):
    return list(open_source(locate(path), fps).frames(span))
