"""A frame that is sought is the one that decoding from the start gives that number."""

from fractions import Fraction

import av
import numpy as np
import pytest

from mot_cli.media.sources import Video

WANTED = [1, 2, 9, 10, 11, 38, 71, 90]


def write(path, codec, options):
    noise = np.random.default_rng(0).integers(0, 256, (48, 160, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "10", **options})
        stream.width, stream.height, stream.pix_fmt = 64, 48, "yuv420p"
        for index in range(90):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(noise[:, index : index + 64]), "bgr24")
            frame.pts, frame.time_base = index + 7 * (index > 30 and path.suffix != ".avi"), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "codec", "options", "seeks"),
    [
        ("a.mp4", "libx264", {"bf": "3"}, True),
        ("a.mkv", "libx264", {"bf": "3", "x264-params": "open-gop=1"}, True),
        ("a.avi", "msmpeg4", {}, True),
        ("a.avi", "mpeg4", {}, False),
        ("a.avi", "libx264", {"bf": "3"}, False),
        ("a.ts", "libx264", {"bf": "3"}, False),
        ("a.h264", "libx264", {}, False),
    ],
)
def test_sought_frames_are_the_numbered_ones(tmp_path, name, codec, options, seeks):
    write(tmp_path / name, codec, options)
    video = Video(tmp_path / name, None)
    expected = [frame.image() for frame in video.frames() if frame.number in WANTED]
    if seeks:
        video.frames = None  # so that decoding from the start would fail
    found = list(video.some(WANTED))
    assert [frame.number for frame in found] == WANTED
    np.testing.assert_array_equal([frame.image() for frame in found], expected)
