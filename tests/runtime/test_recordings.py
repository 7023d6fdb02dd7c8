"""One coordinate frame, one clock and the true shape for a whole recording, whatever has happened to it."""

import random
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from recordings import frames, picture, write_video

from mot_cli.core.model import Preprocess
from mot_cli.core.preprocess import fit_image, to_tensor
from mot_cli.core.table import Table
from mot_cli.media.annotate import write_video as draw
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.media.tensors import Feeder
from mot_cli.media.timeline import Timeline

STEPS = Preprocess(64, 64, "bgr")
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}
FORMS = {
    "ts": ("a.ts", {}),
    "hevc ts": ("a.ts", {"codec": "libx265"}),
    "mp4": ("a.mp4", {}),
    "fragmented": ("a.mp4", FRAGMENTED),
    "mkv": ("a.mkv", {"cluster_time_limit": "900"}),
    "avi": ("a.avi", {"codec": "mpeg4"}),
    "jpeg avi": ("a.avi", {"codec": "mjpeg", "layout": "yuvj420p"}),
    "flv": ("a.flv", {}),
}


def keyed(stream):
    """A key frame in ten, with B-frames between them."""
    settings = "keyint=10:scenecut=0:b-adapt=0:bframes=2"
    stream.codec_context.gop_size = 10
    own = {"libx264": {"x264-params": settings}, "libx265": {"x265-params": f"{settings}:log-level=0:pools=none"}}
    stream.options.update(own.get(stream.codec_context.name, {}))


def clip(form, count=100, **settings):
    name, options = FORMS[form]
    return write_video(name, count, setup=keyed, **options, **settings)


def joined(name, *parts):
    Path(name).write_bytes(b"".join(part.read_bytes() for part in parts))
    return name


def assert_model_sees(frame, image):
    tensor, at = Feeder(STEPS)(frame)
    assert at.source == frame.size == frame.image().shape[1::-1]
    assert np.abs(tensor - to_tensor(fit_image(image, STEPS)[0], STEPS)).mean() < 4


def squeezed(aspect, degrees=0):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = aspect
        if degrees:
            stream.set_display_rotation(degrees)

    return setup


@pytest.mark.parametrize("suffix", [".ts", ".h264"])
def test_frames_keep_the_first_size_and_the_fast_path(suffix):
    parts = write_video(f"a{suffix}", 5), write_video(f"b{suffix}", 5, (64, 64))
    found = frames(joined(f"both{suffix}", *parts))
    assert [(frame.number, frame.size) for frame in found] == [(number, (96, 64)) for number in range(1, 11)]
    assert found[7].planes().arrays[0].shape == (64, 64)
    assert_model_sees(found[7], picture(96, 64, 2))


@pytest.mark.parametrize(
    ("name", "stored", "aspect", "degrees"),
    [("a.mp4", (48, 64), 2, 0), ("a.ts", (96, 32), Fraction(1, 2), 0), ("a.mp4", (48, 64), 2, 90)],
)
def test_pixels_that_are_not_square_are_stretched(name, stored, aspect, degrees):
    frame = frames(write_video(name, 2, stored, setup=squeezed(Fraction(aspect), degrees)))[0]
    true = np.rot90(picture(96, 64), degrees // 90).copy()
    assert frame.size == open_source(locate(name)).size == true.shape[1::-1]
    assert_model_sees(frame, true)


@pytest.mark.parametrize("layout", ["yuv420p", "gray"])
def test_a_sequence_labelled_in_stored_pixels_keeps_them_and_the_model_sees_the_true_shape(layout):
    Path("seq").mkdir()
    Path("seq/seqinfo.ini").write_text("[Sequence]\nimWidth=48\nimHeight=64\n")
    write_video("seq/video.mp4", 2, (48, 64), layout=layout, setup=squeezed(Fraction(2)))
    source = open_source(locate("seq"))
    at = Feeder(STEPS)(source.first)[1]
    assert (source.size, source.shape, at.source, (at.width, at.height)) == ((48, 64), (96, 64), (48, 64), (64, 43))


def test_photos_keep_their_own_sizes_unless_they_are_a_sequence_or_are_tracked():
    for folder in ("photos", "seq/img1"):
        Path(folder).mkdir(parents=True)
        for number, size in enumerate([(96, 64), (30, 40)]):
            cv2.imwrite(f"{folder}/{number}.png", picture(*size))
    assert [frame.size for frame in frames("photos")] == [(96, 64), (30, 40)]
    for found in (frames("seq"), list(open_source(locate("photos"), one_size=True).frames())):
        assert_model_sees(found[1], picture(96, 64))


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265"), ("a.avi", "libx264")])
def test_a_stream_without_times_of_showing_has_its_own_rate(name, codec):
    write_video(name, 20, codec=codec, setup=keyed)
    assert open_source(locate(name)).fps == 10
    assert [frame.timestamp for frame in frames(name)] == pytest.approx(np.arange(20) / 10)


@pytest.mark.parametrize("start", [0, 3600, 2**33 / 90_000 - 3], ids=["restart", "leap", "wrap"])
def test_joined_recordings_share_one_clock(start):
    times = [100 * index + 200 * (index > 20) for index in range(40)]
    later = [time + round(1000 * start) for time in times]
    parts = (write_video(name, 40, times=each, setup=keyed) for name, each in (("a.ts", times), ("b.ts", later)))
    found = frames(joined("both.ts", *parts))
    assert [frame.number for frame in found] == list(range(1, 81))
    expected = np.array([*times, *np.add(times, times[-1] + 100)]) / 1000
    assert [frame.timestamp for frame in found] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("stray", [500.0, 3.0, -500.0])
def test_one_stray_timestamp_moves_no_other(stray):
    timeline, stamps = Timeline(0.1, 60), [0.0, 0.1, 0.2, stray, 0.4, 0.5]
    placed = [timeline.place(*pair, False, None) for pair in zip(stamps, [*stamps[1:], None], strict=True)]
    np.testing.assert_allclose(placed, [(number + 1, number / 10) for number in range(6)])


@pytest.mark.parametrize("form", ["ts", "mp4", "mkv"])
def test_a_pause_is_no_loss(form):
    times = [100 * index + 30_000 * (index > 14) for index in range(30)]
    found = frames(clip(form, 30, times=times))
    assert [frame.number for frame in found] == list(range(1, 31))
    assert [frame.timestamp for frame in found] == pytest.approx(np.array(times) / 1000)


@pytest.mark.parametrize(
    ("form", "harm"),
    # Once bytes are removed from an MP4, its index points beside every later frame, and no player shows them.
    [*product(FORMS, ["zeros", "noise"]), *((form, "removed") for form in FORMS if FORMS[form][0] != "a.mp4")],
)
def test_frames_after_damage_keep_their_numbers_and_times(form, harm):
    path = clip(form)
    whole, data = frames(path), path.read_bytes()
    start, size = (int(len(data) * share) // 188 * 188 for share in (0.4, 0.12))
    filling = {"zeros": bytes(size), "noise": random.Random(0).randbytes(size), "removed": b""}[harm]
    path.write_bytes(data[:start] + filling + data[start + size :])
    found = {frame.number: frame for frame in frames(path)}
    assert 5 <= 100 - len(found) <= 35
    assert max(found) == 100
    assert [frame.timestamp for frame in found.values()] == pytest.approx([(number - 1) / 10 for number in found])
    source = open_source(locate(path))
    for frame in (found[10], found[85], *source.frames((88, 90)), *source.some([95])):
        np.testing.assert_array_equal(frame.image(), whole[frame.number - 1].image())


def test_a_frame_that_a_transport_stream_has_lost_whole_is_no_pause():
    path = clip("ts", 30, size=(16, 16))
    with av.open(path) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    path.write_bytes(path.read_bytes()[: places[13]] + path.read_bytes()[places[14] :])
    found = frames(path)
    assert 27 <= len(found) < found[-1].number == 30
    assert [frame.timestamp for frame in found] == pytest.approx([(frame.number - 1) / 10 for frame in found])


def test_damage_at_the_start_costs_only_the_first_frames():
    path = clip("mp4")
    whole, data = frames(path), path.read_bytes()
    start = data.index(b"mdat") + 4
    path.write_bytes(data[:start] + bytes(1500) + data[start + 1500 :])
    first = open_source(locate(path)).first
    assert 1 < first.number <= 21
    assert first.timestamp == pytest.approx((first.number - 1) / 10)
    np.testing.assert_array_equal(first.image(), whole[first.number - 1].image())


@pytest.mark.parametrize(("name", "options"), [("a.ts", {}), ("a.mkv", {"live": "1"}), ("a.mp4", FRAGMENTED)])
def test_a_recording_that_is_being_written_is_read_as_far_as_it_goes(name, options):
    path = write_video(name, 100, setup=keyed, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    found = frames(path)
    assert 65 < len(found) < 80
    assert [frame.number for frame in found[:65]] == list(range(1, 66))


def test_a_video_is_drawn_from_chunks_and_stands_still_where_frames_are_lost():
    path = clip("mp4", 60)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(1000) + data[len(data) // 2 + 1000 :])
    source = open_source(locate(path))
    table = Table(np.array([[10, 10, 40, 60, 1, 0.9, 0, 0, number] for number in range(1, 61)]), ("person",), 1, 60)

    def chunks(length):
        return (table.between(first, first + length - 1) for first in range(1, 61, length))

    draw(source, table, Path("whole.mp4"), lambda: None, blurred=table)
    draw(source, chunks(7), Path("chunks.mp4"), lambda: None, blurred=chunks(11))
    assert Path("whole.mp4").read_bytes() == Path("chunks.mp4").read_bytes()
    with av.open("chunks.mp4") as container:
        times = [frame.time for frame in container.decode()]
    assert len(times) < 60
    assert times == pytest.approx([frame.timestamp for frame in source.frames()])
