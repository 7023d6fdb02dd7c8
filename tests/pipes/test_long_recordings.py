"""Detections are stored in chunks as a run goes. The chunks here are 10 frames long, so that the clips can be short."""

import io
import os
import stat
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import mot_cli
from mot_cli.core.arrays import FRAME, SCORE
from mot_cli.core.chunks import ChunkWriter, read_chunks
from mot_cli.core.errors import MotError
from mot_cli.core.table import Basis, Table, TableBuilder
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.media.annotate import write_video
from mot_cli.media.location import locate
from mot_cli.media.sources import Video, open_source
from mot_cli.runtime.detection import FrameDetector
from mot_cli.workspace.cache import Cache
from mot_cli.workspace.context import Context

KILLED = """
import os, mot_cli, mot_cli.core.chunks as chunks, mot_cli.runtime.schedule as schedule
schedule.CHUNK_FRAMES = 10
chunks.CHUNK_FRAMES, add = 10, chunks.ChunkWriter.add_boxes
chunks.ChunkWriter.add_boxes = lambda self, n, *rest: os.kill(os.getpid(), 9) if n == 26 else add(self, n, *rest)
mot_cli.track(source="clip.ts", engine="onnxruntime")
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    write_sequence(folder / "scene", 40)
    source, data = open_source(locate(folder / "scene")), io.BytesIO()
    with av.open(data, "w", "mpegts") as container:
        stream = container.add_stream("libx264", 25, {"g": "8", "preset": "ultrafast"})
        stream.width, stream.height = source.size
        for frame in source.frames():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image(), "bgr24")))
        container.mux(stream.encode())
    return data.getvalue()


@pytest.fixture(autouse=True)
def clip(recording, monkeypatch):
    monkeypatch.setattr("mot_cli.core.chunks.CHUNK_FRAMES", 10)
    Path("clip.ts").write_bytes(recording)


@pytest.fixture
def looked_at(monkeypatch):
    numbers, call = [], FrameDetector.__call__
    monkeypatch.setattr(
        FrameDetector, "__call__", lambda self, frame: numbers.append(frame.number) or call(self, frame)
    )
    return numbers


@pytest.mark.parametrize("seed", range(8))
def test_chunks_give_back_what_was_put_in(seed):
    random, first = np.random.default_rng(seed), seed * 3 + 1
    writer, whole = ChunkWriter(Path("t"), ("a", "b"), (64, 48), 25), TableBuilder(("a", "b"), (64, 48), 25)
    for number in range(first, first + 45):
        boxes = random.normal(0, 10.0 ** (seed * 2), (random.integers(4) * (number // 10 != 2), 6 + seed % 2 * 4))
        boxes[:, 6:] = np.tanh(boxes[:, 6:])
        frame = number, number / 7 if seed % 3 else None, boxes.round(seed % 4 * 2), Basis(number // 35)
        writer.add_boxes(*frame)
        whole.add_boxes(*frame)
    writer.flush()
    assert all(chunk.last - chunk.first < 10 for chunk in read_chunks(io.BytesIO(Path("t").read_bytes())))
    for data in Path("t").read_bytes(), whole.table().to_bytes():
        np.testing.assert_equal(vars(Table.from_bytes(data)), vars(whole.table()))


@pytest.mark.parametrize(("torn", "first"), [(0, 21), (5, 11)])
def test_a_killed_run_goes_on_from_its_last_whole_chunk_to_the_same_tracks(torn, first, looked_at, monkeypatch):
    monkeypatch.setattr("mot_cli.runtime.schedule.CHUNK_FRAMES", 10)
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -9
    (left,) = (path for path in Path("cache/checkpoints").iterdir() if not path.suffix)
    os.truncate(left, left.stat().st_size - torn)
    resumed = mot_cli.track(source="clip.ts", engine="onnxruntime")
    assert sorted(looked_at)[:2] == [1, first]  # the first frame warms the engine up
    assert resumed["skipped_frames"] > 10
    assert not list(Path("cache/checkpoints").iterdir())
    fresh = mot_cli.track(source="clip.ts", engine="onnxruntime", context=Context(no_cache=True))
    assert all(resumed[name] == fresh[name] for name in ("detections", "tracks", "skipped_frames"))


def test_a_full_disk_is_noticed_at_the_first_frame(looked_at, monkeypatch):
    Path("full").symlink_to("/dev/full")
    monkeypatch.setattr(Cache, "work_file", lambda *_: Path("full"))
    with pytest.raises(MotError, match="No space left"):
        mot_cli.track(source="clip.ts")
    assert max(looked_at) < 20


def test_of_a_long_recording_only_what_is_used_is_kept_and_no_result_changes(monkeypatch):
    Path("gt.txt").write_text("".join(f"{n},1,100,100,40,100,1,-1,-1,-1\n" for n in range(1, 41)))
    deep = mot_cli.track(source="clip.ts")
    monkeypatch.setattr("mot_cli.steps.detections.SHORT_FRAMES", 10)
    kept = mot_cli.track(source="clip.ts")
    assert mot_cli.read_boxes(kept, "detections")[:, SCORE].min() >= kept["lowest_score"] == 0.1
    assert kept["tracks"] == deep["tracks"]
    assert (
        mot_cli.evaluate(kept, gt="gt.txt")["metrics"]["AP50"] == mot_cli.evaluate(deep, gt="gt.txt")["metrics"]["AP50"]
    )
    for keywords in {"min_score": 0.02}, {"tracker": "ocsort"}:
        assert mot_cli.track(kept, **keywords)["tracks"] == mot_cli.track(deep, **keywords)["tracks"]


def test_chunks_change_neither_offline_tracks_nor_pairs_nor_counts(monkeypatch):
    def results(**keywords):
        zones, context = {"room": [[0, 0], [1, 0], [1, 1], [0, 1]]}, Context(no_cache=True)
        record = mot_cli.track(source="clip.ts", fps=25, zones=zones, context=context, **keywords)
        return mot_cli.read_boxes(record), record["counts"]

    cases = {"offline": True}, {"classes": "person,head", "binder": "tether"}, {"part_model": "starter"}
    chunked = [results(**case) for case in cases]
    monkeypatch.setattr("mot_cli.core.chunks.CHUNK_FRAMES", 1000)
    np.testing.assert_equal([results(**case) for case in cases], chunked)


def test_a_recording_that_grows_during_a_run_is_not_cached_as_it_was_and_can_be_counted(recording, monkeypatch):
    def grow(path, *rest):
        Path("clip.ts").write_bytes(recording)
        return opened(path, *rest)

    opened, start = open_source, recording[: len(recording) // 376 * 188]
    Path("clip.ts").write_bytes(start)
    with monkeypatch.context() as patch:
        patch.setattr("mot_cli.media.sources.open_source", grow)
        record = mot_cli.track(source="clip.ts")
    assert record["frames"] == [1, 40]
    assert mot_cli.count(record, zones={"a": [[0.5, 0], [0.5, 1]]})["counted"]["seconds"] == pytest.approx(1.6)
    Path("clip.ts").write_bytes(start)
    assert mot_cli.read_boxes(mot_cli.track(source="clip.ts"))[:, FRAME].max() < 30
    Path("clip.ts").write_bytes(recording[188 * 3 :])
    with pytest.raises(MotError, match="has changed"):
        mot_cli.count(record, zones={"a": [[0.5, 0], [0.5, 1]]})


def test_other_users_cannot_read_the_cache_even_if_they_could_before():
    Path("cache/objects").mkdir(0o755, parents=True)
    mot_cli.detect(source="clip.ts", frames="1:1")
    for folder in "objects", "steps", "checkpoints":
        assert not Path("cache", folder).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_a_run_that_is_stopped_after_its_last_chunk_can_be_run_again(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Cache, "adopt", lambda *_: 1 / 0)
        mot_cli.track(source="clip.ts")
    assert mot_cli.track(source="clip.ts")["frames"] == [1, 40]


@pytest.mark.parametrize(("frames", "lost"), [("1:40", 7), ("1:20", 3), ("19:30", 6)])
def test_lost_frames_are_marked_wherever_they_fall(frames, lost, monkeypatch):
    whole = Video.frames
    monkeypatch.setattr(Video, "frames", lambda *given: (f for f in whole(*given) if not 18 <= f.number <= 24))
    keywords = {"tracker": "botsort", "camera_motion": "frames"}
    record = mot_cli.track(source="clip.ts", frames=frames, **keywords)
    assert record["metrics"]["frames_by"]["lost"] == lost
    assert "{}:{}".format(*record["frames"]) == frames
    assert mot_cli.track(record, context=Context(no_cache=True))["tracks"] == record["tracks"]


def test_detect_keeps_a_long_recordings_weak_boxes_only_for_a_file(monkeypatch):
    monkeypatch.setattr("mot_cli.steps.detections.SHORT_FRAMES", 5)
    record = mot_cli.detect(source="clip.ts", frames="1:10")
    assert mot_cli.read_boxes(record)[:, SCORE].min() >= 0.1
    mot_cli.export(record, output="exported.txt")
    mot_cli.detect(source="clip.ts", frames="1:10", output="direct.txt")
    assert Path("exported.txt").read_text() == Path("direct.txt").read_text()
    assert mot_cli.read_boxes("direct.txt")[:, SCORE].min() < 0.1


def test_blur_hides_all_of_a_frame_whose_boxes_are_unreliable():
    source, basis = open_source(locate("clip.ts")), np.repeat([Basis.COMPRESSED, Basis.UNRELIABLE], 2)
    table = Table(np.empty((0, FRAME + 1)), ("person",), 1, 4, source.size, 25, basis=basis.astype(np.uint8))
    write_video(source, table, Path("v.mp4"), lambda: None, blurred=table)
    with av.open("v.mp4") as video:
        edges = [np.abs(np.diff(f.to_ndarray(format="gray").astype(int))).max() for f in video.decode(video=0)]
    assert max(edges[2:]) < 20 < min(edges[:2])
