from pathlib import Path

import av
import numpy as np
import pytest
from recordings import write_video

import mot_cli
from mot_cli.media.canvas import Canvas
from mot_cli.media.location import locate
from mot_cli.media.painter import Painter, RunningCounts
from mot_cli.media.sources import open_source

ZONES = {"door": [[0.5, 0.1], [0.5, 0.95]], "hall": [[0.6, 0.3], [0.99, 0.3], [0.99, 0.99], [0.6, 0.99]]}


def walk(frames=30, **form):
    """Someone crosses the door, at x = 160, between frames 15 and 16, and enters the hall in frame 20."""
    Path("det.txt").write_text("".join(f"{n},-1,{16 + 8 * n},60,40,100,0.9,-1,-1,-1\n" for n in range(1, frames + 1)))
    return {"source": write_video("clip.mkv", frames, size=(320, 180), **form), "detections": "det.txt"}


def pictures(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="bgr24").astype(int) for frame in container.decode(video=0)]


def test_a_cameras_zones_are_drawn_and_each_count_changes_in_the_frame_of_its_event(monkeypatch):
    shown, draw = [], Painter.draw
    monkeypatch.setattr(Painter, "draw", lambda self, *given: shown.append(self.counts.captions) or draw(self, *given))
    Path("mot.toml").write_text("[zones]\n" + "".join(f"{name} = {corners}\n" for name, corners in ZONES.items()))
    record = mot_cli.track(**walk(), video="seen.mp4")
    assert [each["door"] for each in shown] == [["door: left 0, right 0"]] * 15 + [["door: left 0, right 1"]] * 15
    assert shown[18]["hall"] == ["hall: inside 0, entries 0"] and shown[20]["hall"] == ["hall: inside 1, entries 1"]
    assert mot_cli.count(record)["counts"]["door"]["person"] == {"left": 0, "right": 1}
    line = pictures("seen.mp4")[0][30:50, 157:164].mean(axis=(0, 2))
    assert line.max() - line.min() > 120

    shown.clear()
    mot_cli.track(source="clip.mkv", detections="det.txt", video="seen.mp4", zones={"gate": ZONES["door"]})
    assert shown[-1] == {"gate": ["gate: left 0, right 1"]}


@pytest.mark.parametrize("form", [{}, {"colorspace": 1}, {"codec": "mjpeg", "layout": "yuvj422p"}], ids=str)
def test_the_video_keeps_the_sources_colours(form):
    space = form.pop("colorspace", None)
    setup = {"setup": lambda stream: setattr(stream.codec_context, "colorspace", space)} if space else {}
    mot_cli.track(**walk(3, **form, **setup), video="seen.mp4")
    given = open_source(locate("clip.mkv")).first.image()
    assert np.abs(pictures("seen.mp4")[0] - given)[:, 100:].mean() < 3


def test_nothing_is_drawn_outside_the_picture():
    rng = np.random.default_rng(0)
    for width, height in (2, 2), (31, 17), (200, 120):
        memory = np.full((height + 2, width, 3), 7, np.uint8)
        painter = Painter(("person", "head"), 900, (0, 1), RunningCounts(ZONES, ("person", "head")))
        for number in range(40):
            corners = rng.normal((0, 0, width, height), 10.0 ** rng.integers(1, 9), (6, 4))
            rows = np.column_stack([corners, np.arange(6) // 2, np.ones(6), np.arange(6) % 2, np.zeros(6)])
            painter.draw(Canvas.on(memory[1:-1]), rows, number / 10)
        assert (memory[[0, -1]] == 7).all() and (memory[1:-1] != 7).any()
