"""Frames that are left undecoded, and hardware decoders, for which a second software one stands in."""

from collections import deque
from pathlib import Path

import av
import numpy as np
import pytest
from recordings import picture

from mot_cli.media import hardware
from mot_cli.media.frames import Missing
from mot_cli.media.sources import Video

B_FRAMES = {
    "libx264": {"x264-params": "bframes=3:b-adapt=0:keyint=40:scenecut=0"},
    "libx265": {"x265-params": "bframes=3:b-adapt=0:keyint=40:log-level=none:pools=none:frame-threads=1"},
}


def write(name, codec="libx264", count=100):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 25, B_FRAMES[codec])
        stream.width, stream.height = 96, 64
        for index in range(count):
            image = np.roll(picture(96, 64), index, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return Video(Path(name), None)


def outline(frames):
    return [(each.number, each.timestamp, isinstance(each, Missing) or each.image().tobytes()) for each in frames]


@pytest.mark.parametrize("codec", B_FRAMES)
@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_unreferenced_frames_are_left_out_and_the_others_are_unchanged(name, codec):
    video = write(name, codec)
    whole = outline(video.frames())
    for gap, span in (1, (1, None)), (2, (1, None)), (4, (1, None)), (2, (55, 90)):
        thinned, wanted = outline(video.frames(span, lambda _, gap=gap: gap)), whole[span[0] - 1 : span[1]]
        assert [each[:2] for each in thinned] == [each[:2] for each in wanted]
        decoded = [each for each in thinned if each[2] is not True]
        assert set(decoded) <= set(wanted)
        assert max(np.diff([each[0] for each in decoded])) <= gap
        assert len(decoded) == len(wanted) if gap == 1 else len(decoded) < 0.7 * len(wanted)


@pytest.mark.parametrize("seed", range(6))
def test_damage_leaves_frames_their_numbers_when_some_are_left_out(seed):
    whole = {each.number: each.timestamp for each in write("v.mkv").frames()}
    data = bytearray(Path("v.mkv").read_bytes())
    at = int(len(data) * np.random.default_rng(seed).uniform(0.3, 0.7))
    data[at : at + 200] = bytes(200)
    Path("v.mkv").write_bytes(data)
    video = Video(Path("v.mkv"), None)
    plain, thinned = ({each.number: each.timestamp for each in video.frames(gaps=gaps)} for gaps in (None, lambda _: 2))
    assert thinned.items() <= whole.items()
    assert len(thinned.keys() ^ plain.keys()) <= 6


class Device:
    """Gives NV12, some frames late."""

    def __init__(self, software, fails_at=None, late=3, wrong=False):
        self.codec = av.CodecContext.create("h264", "r")
        self.codec.extradata, self.fails_at, self.late, self.wrong = software.extradata, fails_at, late, wrong
        self.held, self.packets = deque(), 0

    def decode(self, packet=None):
        self.packets += 1
        if self.packets == self.fails_at:
            raise av.error.InvalidDataError(1, "lost")
        for frame in self.codec.decode(packet):
            self.held.append(frame.reformat(format="gray" if self.wrong else "nv12"))
        return [self.held.popleft() for _ in range(len(self.held) - self.late * bool(packet))]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({}, "decoding on"),
        ({"late": 0}, "decoding on"),
        ({"wrong": True}, "does not give"),
        ({"late": 200}, "does not give"),
        ({"fails_at": 3}, "does not give"),
        *(({"fails_at": at}, "has failed") for at in (19, 42, 70, 101)),
    ],
)
def test_a_hardware_decoder_changes_no_frame_whatever_it_does(fault, said, monkeypatch, capsys):
    def planes():
        return [(each.number, [plane.tobytes() for plane in each.planes().arrays]) for each in video.frames()]

    video = write("v.mp4")
    whole = planes()
    monkeypatch.setattr(
        "mot_cli.media.sources.decoder_for", lambda own: hardware.Checked(own, Device(own, **fault), "device")
    )
    assert planes() == whole
    assert said in capsys.readouterr().err


def test_a_decoder_whose_device_does_not_open_is_passed_over(monkeypatch):
    monkeypatch.setattr(hardware, "DEVICES", {"cuvid": "."})
    assert len(list(write("v.mp4", count=20).frames())) == 20
