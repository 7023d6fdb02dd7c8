import struct
import threading
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from recordings import frames, picture, write_video

from mot_cli.core.errors import MotError
from mot_cli.core.model import Preprocess
from mot_cli.core.preprocess import fit_image, place, to_tensor
from mot_cli.core.threads import in_order
from mot_cli.media.container import recorded_at
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.media.tensors import Feeder


def bt709(stream):
    stream.codec_context.colorspace = 1
    return {"dst_colorspace": "itu709"}


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"setup": bt709},
        {"layout": "yuv444p", "size": (97, 63)},
        {"codec": "mjpeg", "layout": "yuvj420p"},
        {"codec": "ffv1", "layout": "yuv420p10le"},
        {"codec": "ffv1", "layout": "bgra"},
        {"codec": "ffv1", "layout": "yuva420p"},
        {"codec": "ffv1", "layout": "yuv422p12le"},
        {"codec": "rawvideo", "layout": "yuyv422"},
    ],
    ids=["bt601", "bt709", "odd", "full range", "10-bit", "alpha", "planar alpha", "12-bit", "packed"],
)
@pytest.mark.parametrize(
    "steps",
    [Preprocess(64, 64, "bgr"), Preprocess(48, 64, "rgb", (120, 110, 100), (2, 3, 4), "centre", 0)],
    ids=["corner", "centre"],
)
def test_the_fast_path_gives_the_pictures_own_colours(form, steps):
    frame = frames(write_video("clip.mkv", 1, **form))[0]
    tensor, at = Feeder(steps)(frame)
    expected, placed = fit_image(picture(*form.get("size", (96, 64))), steps)
    assert at == placed
    assert np.abs((tensor - to_tensor(expected, steps)) * np.reshape(steps.std, (3, 1, 1))).mean() < 2.5


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phones_rotation_is_applied(degrees):
    path = write_video("clip.mp4", 2, setup=lambda stream: stream.set_display_rotation(degrees))
    upright, steps = np.rot90(picture(96, 64), degrees // 90), Preprocess(96, 96, "bgr")
    frame = frames(path)[0]
    assert open_source(locate(path)).size == upright.shape[1::-1]
    assert np.abs(frame.image().astype(int) - upright).mean() < 4
    assert np.abs(Feeder(steps)(frame)[0] - to_tensor(fit_image(upright.copy(), steps)[0], steps)).mean() < 4


@pytest.mark.parametrize("layout", ["gray", "gray10le"])
def test_grey_video_gives_three_equal_channels(layout):
    frame = frames(write_video("clip.mkv", 1, codec="ffv1", layout=layout))[0]
    grey = cv2.cvtColor(picture(96, 64), cv2.COLOR_BGR2GRAY)
    assert np.abs(Feeder(Preprocess(96, 64, "bgr"))(frame)[0] - grey).mean() < 2.5


def test_photos_with_16_bits_alpha_or_a_rotation_become_upright_8_bit_colour():
    image = picture(33, 21)
    cv2.imwrite("deep.png", image.astype(np.uint16) * 257)
    cv2.imwrite("alpha.png", cv2.cvtColor(image, cv2.COLOR_BGR2BGRA))
    for name in ("deep.png", "alpha.png"):
        np.testing.assert_array_equal(frames(name)[0].image(), image)
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)  # orientation 6: turn clockwise
    jpeg = cv2.imencode(".jpg", image)[1].tobytes()
    Path("phone.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    assert np.abs(frames("phone.jpg")[0].image().astype(int) - np.rot90(image, -1)).mean() < 6


def test_a_frame_past_the_size_limit_is_refused():
    cv2.imwrite("wide.png", np.zeros((2, 16_386), np.uint8))
    Path("huge.ppm").write_bytes(b"P6 40000 40000 255 " + bytes(99))
    for path in ("wide.png", "huge.ppm", write_video("wide.mkv", 1, (16_386, 2), "ffv1")):
        with pytest.raises(MotError, match="limit of 16384"):
            frames(path)


@pytest.mark.parametrize(
    ("name", "codec", "settings", "seeks"),
    [
        ("a.mp4", "libx264", {"g": "12"}, True),
        ("a.mkv", "libx264", {"x264-params": "keyint=12:scenecut=0:open-gop=1:b-adapt=0"}, True),
        ("a.mp4", "libx264", {"x264-params": "keyint=12:scenecut=0:intra-refresh=1"}, False),
        ("a.mkv", "libx265", {"x265-params": "keyint=12:scenecut=0:log-level=0:pools=none"}, True),
        ("a.ts", "libx264", {"g": "12"}, False),
        ("a.avi", "msmpeg4", {"g": "12"}, True),
    ],
    ids=["closed", "open", "gradual", "hevc", "transport", "avi"],
)
def test_a_range_has_the_frames_that_decoding_from_the_start_gives(name, codec, settings, seeks):
    times = np.cumsum(np.random.default_rng(0).integers(20, 200, 80)).tolist()
    path = write_video(name, 80, codec=codec, times=times, setup=lambda stream: stream.options.update(settings))
    whole, source = frames(path), open_source(locate(path))
    assert any(source._entry(first) for first in range(60, 80)) == seeks
    for first in range(31, 81):
        for got, expected in zip(source.frames((first, min(first + 2, 80))), whole[first - 1 : first + 2], strict=True):
            assert (got.number, got.timestamp) == (expected.number, expected.timestamp)
            np.testing.assert_array_equal(got.image(), expected.image())


def test_boxes_map_back_to_the_source():
    rng = np.random.default_rng(0)
    for fit in ("corner", "centre", "stretch"):
        at, boxes = place(*rng.integers(20, 2000, 2), Preprocess(416, 320, fit=fit)), rng.uniform(0, 500, (5, 6))
        np.testing.assert_allclose(at.to_source(at.to_input(boxes)), boxes)


def test_timestamps_are_the_videos_own_unless_a_rate_is_given():
    path = write_video("clip.mp4", 4, times=[0, 100, 350, 400])
    assert [frame.timestamp for frame in frames(path)] == pytest.approx([0, 0.1, 0.35, 0.4])
    assert [(frame.number, frame.timestamp) for frame in frames(path, (2, 3), fps=5)] == [(2, None), (3, None)]


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})],
)
def test_a_video_that_is_cut_off_is_refused(name, form):
    path = write_video(name, 90, **form)
    assert len(frames(path)) == 90
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MotError, match="cut off"):
        frames(path)


@pytest.mark.parametrize("span", [(1, 31), (31, None), (900, 901)])
def test_a_range_past_the_end_is_refused(span):
    with pytest.raises(MotError, match="has 30 frames"):
        frames(write_video("clip.mp4"), span)


def test_an_image_folder_is_in_natural_order_without_stray_files():
    Path("shots").mkdir()
    for name, level in {"10.png": 3, "2.PNG": 2, "1.png": 1}.items():
        cv2.imwrite(f"shots/{name}", np.full((4, 4), level, np.uint8))
    for stray in ("Thumbs.db", "._1.png"):
        Path("shots", stray).write_text("stray")
    assert [frame.image()[0, 0].tolist() for frame in frames("shots")] == [[1] * 3, [2] * 3, [3] * 3]
    Path("shots/11.png").touch()
    with pytest.raises(MotError, match=r"11\.png: damaged"):
        frames("shots")[-1].image()


def test_the_pipeline_keeps_order_reads_little_ahead_and_ends_its_threads():
    read, threads = [], threading.active_count()

    def items():
        for number in range(10_000):
            read.append(number)
            yield number

    stream = in_order(lambda number: -number, items(), workers=3)
    assert [next(stream) for _ in range(50)] == [(number, -number) for number in range(50)]
    stream.close()
    assert len(read) < 80
    assert threading.active_count() == threads


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda number: 1 / number, range(-99, 99)))


def test_a_title_that_is_not_utf8_does_no_harm():
    with av.open("clip.mp4", "w") as container:
        container.metadata["title"] = "cafe"
        stream = container.add_stream("mpeg4", 10, width=32, height=32)
        container.mux([*stream.encode(av.VideoFrame(32, 32, "yuv420p")), *stream.encode()])
    Path("clip.mp4").write_bytes(Path("clip.mp4").read_bytes().replace(b"cafe", b"caf\xe9"))
    assert len(list(open_source(locate("clip.mp4")).frames())) == 1
    assert recorded_at(Path("clip.mp4")) is None
