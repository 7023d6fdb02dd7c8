import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

import mot_cli
from mot_cli.core.arrays import CLASS, FRAME, ID
from mot_cli.core.errors import MotError
from mot_cli.core.table import Table
from mot_cli.steps import timing
from mot_cli.workspace.cache import Cache


def table(record, field="tracks"):
    return Table.from_bytes(Cache().get(record[field]))


def sequence(folder, detections, length=25):
    (folder / "det").mkdir(parents=True)
    shutil.copy(detections, folder / "det/det.txt")
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=10\nseqLength={length}\n")
    return folder


def test_tracks_keep_the_sources_frame_numbers_and_the_video_its_frames(yolox, pets):
    record = mot_cli.track(source=pets, model=yolox, frames="11:25", output="tracks.txt", video="seen.mp4")
    rows = np.loadtxt("tracks.txt", delimiter=",")
    assert rows[:, 0].min() in (11, 12, 13)
    assert rows[:, 0].max() == 25
    assert 2 <= len(set(rows[:, 1])) <= 6
    assert (record["classes"], table(record).fps) == (["person"], 7)
    with av.open("seen.mp4") as video:
        times = [frame.time for frame in video.decode(video=0)]
    assert times == pytest.approx(np.arange(15) / 7, abs=1e-3)


def test_another_tracker_costs_no_inference_and_gives_what_a_fresh_run_gives(yolox, pets, monkeypatch):
    clip = {"source": pets / "video.avi", "model": yolox, "frames": "1:15"}
    fresh = mot_cli.track(**clip, tracker="ocsort")
    monkeypatch.setenv("MOT_CACHE_DIR", "other")
    mot_cli.track(**clip, tracker="bytetrack")
    monkeypatch.setattr("mot_cli.steps.detections._run", None)
    np.testing.assert_allclose(table(mot_cli.track(**clip, tracker="ocsort")).rows, fresh_rows(fresh), atol=0.01)


def fresh_rows(record):
    return Table.from_bytes(Cache(Path("cache")).get(record["tracks"])).rows


def test_the_engines_agree(yolox, pets):
    found = [
        table(mot_cli.detect(source=pets, model=yolox, frames="1:3", engine=engine), "detections").rows
        for engine in ("onnxruntime", "openvino")
    ]
    np.testing.assert_allclose(*found, atol=0.01)


def test_files_for_two_classes_are_tracked_together(walkers):
    tracks = table(mot_cli.track(detections=[f"person={walkers}", f"head={walkers}"], fps=10))
    assert tracks.classes == ("person", "head")
    assert [len(set(tracks.rows[tracks.rows[:, CLASS] == index, ID])) for index in (0, 1)] == [2, 2]


def test_a_sequence_without_pictures_uses_its_detections_and_its_length(tmp_path, walkers):
    tracks = table(mot_cli.track(source=sequence(tmp_path / "hall", walkers), frames="5:"))
    assert (tracks.first, tracks.last, tracks.fps) == (5, 25, 10)
    assert tracks.rows[:, FRAME].min() >= 5
    with pytest.raises(MotError, match=r"frame 20, and short has 10"):
        mot_cli.track(source=sequence(tmp_path / "short", walkers, 10))


def test_a_folder_of_sequences_is_a_batch(mot, tmp_path, walkers):
    for name in ("a", "b.1"):
        sequence(tmp_path / "set" / name, walkers)
    records = [json.loads(line) for line in mot("track", "set", "-o", "out").stdout.splitlines()]
    assert [(record["index"], record["count"]) for record in records] == [(1, 2), (2, 2)]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.txt", "b.1.txt"]
    sequence(tmp_path / "other/a", walkers)
    assert "both be written" in mot("track", "set", "other", "-o", "clash", ok=False).stderr
    assert not Path("clash").exists()


def test_a_trackers_options_travel_with_the_record(walkers):
    record = mot_cli.track(detections=walkers, fps=10, tracker="botsort", offline=True, camera_motion=None)
    assert (record["tracker"], record["offline"]) == ("botsort", True)
    assert mot_cli.track(record)["tracks"] == record["tracks"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "det.txt"}, "is an input"),
        ({"output": "tracks.xyz"}, "extension"),
        ({"video": "seen.mp4"}, "needs a SOURCE with pictures"),
        ({"tracker": "bytetrak"}, "did you mean 'bytetrack'"),
        ({"tracker": "bytetrack", "camera_motion": "frames"}, "does not follow the camera"),
        ({"tracker": "botsort", "camera_motion": "frames"}, "needs the frames"),
        ({"frames": "50:60"}, "end at frame 20"),
        ({"source": "rtsp://user:secret@127.0.0.1:9/live"}, "^--detections needs a recording[a-z ,;]*$"),
    ],
)
def test_a_bad_request_is_refused(walkers, arguments, message):
    before = walkers.read_text()
    with pytest.raises(MotError, match=message):
        mot_cli.track(detections=walkers, fps=10, **arguments)
    assert walkers.read_text() == before


def test_an_unknown_class_is_refused(yolox, pets):
    with pytest.raises(MotError, match="did you mean 'person'"):
        mot_cli.detect(source=pets, model=yolox, classes="persno")


def test_bench_times_the_tiles_that_the_pipe_ran_with(yolox, pets, monkeypatch):
    calls = []
    monkeypatch.setattr("mot_cli.stages.bench._in_own_process", timing.measure)
    monkeypatch.setattr("mot_cli.runtime.detection.in_tiles", lambda run, frame, n: calls.append(n) or run(frame))
    mot_cli.bench({"version": 1, "tiles": 2}, source=pets, model=yolox, frames="1:2", engine="onnxruntime")
    assert calls == [2] * 5  # one to warm up, and each frame alone and overlapped


def test_bench_times_each_stage_on_each_engine(yolox, pets):
    results = mot_cli.bench(source=pets, model=yolox, frames="1:5")["metrics"]["bench"]
    assert set(results) == {"onnxruntime", "openvino"}
    for result in results.values():
        *stages, total = result["ms"].values()
        assert result["frames"] == 5
        assert sum(stage["mean"] for stage in stages) == pytest.approx(total["mean"])
        assert total["p50"] <= total["p90"] <= total["p99"]


def test_piped_detections_are_cut_and_never_swapped_for_others(tmp_path, walkers):
    (tmp_path / "other.txt").write_text("3,-1,500,500,40,100,0.9\n")
    hall = sequence(tmp_path / "hall", tmp_path / "other.txt")
    for first in (mot_cli.track(source=hall, detections=walkers), mot_cli.track(detections=walkers, fps=10)):
        found = table(mot_cli.track(first, source=tmp_path / "hall/det/..", frames="2:5"), "detections")
        assert (found.first, found.last, len(found.rows)) == (2, 5, 8)
    with pytest.raises(MotError, match="outside the detections' frames"):
        mot_cli.track(source=hall, frames="1:999")


def test_frames_after_a_files_last_row_are_scored_too(tmp_path, walkers):
    Path("gt.txt").write_text("".join(f"{n},1,{10 + 2 * n},50,40,100,1,-1,-1,-1\n" for n in range(1, 41)))
    record = mot_cli.track(detections=walkers, fps=10, output="tracks.txt")
    piped, saved = mot_cli.evaluate(record, gt="gt.txt"), mot_cli.evaluate(tracks="tracks.txt", gt="gt.txt")
    assert piped["metrics"]["MOTA"] == saved["metrics"]["MOTA"] < 50


def test_the_configured_sources_settings_stay_with_it(tmp_path, walkers):
    hall, yard = (sequence(tmp_path / name, walkers) for name in ("hall", "yard"))
    Path("mot.toml").write_text('source = "hall"\nframes = "1:3"\nfps = 2\n')
    tables = table(mot_cli.track()), table(mot_cli.track(source=yard)), table(mot_cli.track(detections=walkers))
    assert [(each.last, each.fps) for each in tables] == [(3, 2), (25, 10), (20, 30)]
    assert table(mot_cli.track(source=hall)).fps == 2


def test_a_flag_beats_the_file_downstream_even_at_its_default(walkers):
    Path("mot.toml").write_text("[bytetrack]\nhigh_score = 0.95\n")
    default = mot_cli.create_tracker("bytetrack").options.high_score
    record = mot_cli.track(detections=walkers, fps=10, tracker="bytetrack", high_score=default)
    assert len(table(mot_cli.track(record)).rows) == len(table(record).rows) > 0


def test_a_later_stage_spares_what_an_earlier_one_read(walkers):
    with pytest.raises(MotError, match="is an input"):
        mot_cli.export(mot_cli.track(detections=walkers, fps=10), output=walkers)


def test_two_records_cannot_share_one_output(mot, walkers):
    record = json.dumps(mot_cli.track(detections=walkers, fps=10)) + "\n"
    assert "both be written" in mot("export", "-o", "out.txt", stdin=2 * record, ok=False).stderr
    assert not Path("out.txt").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda: mot_cli.import_model("missing.onnx"),
        lambda: mot_cli.Context(config="missing.toml"),
        lambda: mot_cli.Context(sets="ocsort.nonsense=1"),
        lambda: mot_cli.track("clip.mp4"),
        lambda: mot_cli.track(detections="det.txt", frames=5),
        lambda: mot_cli.track(detections="det.txt", output="det.txt/out.txt"),
        lambda: mot_cli.show(model=""),
    ],
)
def test_the_functions_raise_mot_error(call, walkers):
    with pytest.raises(MotError):
        call()
