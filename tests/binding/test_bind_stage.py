import json
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import mot_cli
from mot_cli import MotError
from mot_cli.media.painter import Painter
from mot_cli.runtime.bundle import Bundle
from mot_cli.runtime.run import run
from mot_cli.runtime.selftest import selftest


@pytest.fixture
def crowd(shared):
    return shared / "data/head-body/MOT20-01-540p"


@pytest.fixture
def files(crowd):
    return [f"person={crowd}/det/det.txt", f"head={crowd}/det/det_head.txt"]


def test_binding_raises_body_idf1_by_two_points(shell, crowd, files):
    done = shell(
        f"mot track {crowd} --detections {files[0]} --detections {files[1]} "
        "| mot bind | mot export --class person -o bodies.txt | mot eval --pairs"
    )
    assert done.returncode == 0, done.stderr
    bound = mot_cli.evaluate(tracks="bodies.txt", gt=crowd)["metrics"]
    alone = mot_cli.evaluate(mot_cli.track(source=crowd, detections=files[0]))["metrics"]
    assert bound["IDF1"] >= alone["IDF1"] + 2
    assert bound["MOTA"] >= alone["MOTA"]
    record = json.loads(done.stdout)
    baseline = mot_cli.evaluate(mot_cli.bind(record, binder="ioa"), pairs=True)
    assert record["metrics"]["pairs"]["F1_AUC"] > baseline["metrics"]["pairs"]["F1_AUC"] + 0.025


def test_track_with_a_binder_is_track_then_bind(crowd, files):
    tracked = mot_cli.track(source=crowd, detections=files, frames="1:30")
    bound = mot_cli.track(source=crowd, detections=files, frames="1:30", binder="paper", video="pairs.mp4")
    assert bound == mot_cli.bind(tracked, binder="paper") == mot_cli.bind(mot_cli.bind(tracked), binder="paper")
    assert mot_cli.track(bound, binder="none") == tracked
    with av.open("pairs.mp4") as video:
        assert len(list(video.decode(video=0))) == 30


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".parquet", ".jsonl", ".xml"])
def test_files_hold_one_id_in_two_classes(crowd, files, suffix):
    bound = mot_cli.track(source=crowd, detections=files, frames="1:20", binder="tether", output=f"both{suffix}")
    read = mot_cli.evaluate(tracks=f"both{suffix}", gt=crowd, frames="1:20", pairs=crowd / "gt/pairs.csv")
    expected = mot_cli.evaluate(bound, pairs=True)["metrics"]["pairs"]["F1_AUC"]
    assert read["metrics"]["pairs"]["F1_AUC"] == pytest.approx(expected, abs=0.002) != 0


def test_tracks_from_two_files_may_reuse_ids(mot):
    Path("bodies.txt").write_text("".join(f"{n},1,0,0,40,120,1\n{n},2,200,0,40,120,1\n" for n in (1, 2)))
    Path("faces.txt").write_text("".join(f"{n},2,12,3,16,18,1\n{n},1,212,3,16,18,1\n" for n in (1, 2)))
    mot("bind", "--tracks", "person=bodies.txt", "--tracks", "face=faces.txt", "--fps", 25, "-o", "out.txt")
    rows = np.loadtxt("out.txt", delimiter=",")
    assert (len(rows), len({(id_, x // 100) for id_, x in rows[:, 1:3]})) == (8, 2)


def test_bad_requests_are_named(mot, walkers):
    assert "nothing to bind" in mot("bind", ok=False).stderr
    with pytest.raises(MotError, match="need a part class"):
        mot_cli.bind(mot_cli.track(detections=walkers, fps=25))
    with pytest.raises(MotError, match="these boxes have no ids"):
        mot_cli.bind(tracks=[f"person={walkers}", f"head={walkers}"], fps=25)
    with pytest.raises(MotError, match="tether"):
        mot_cli.track(detections=walkers, binder="teather")
    before = walkers.read_bytes()
    with pytest.raises(MotError):
        mot_cli.bind(tracks=[f"person={walkers}", f"head={walkers}"], output=walkers)
    assert walkers.read_bytes() == before


def test_a_pair_is_drawn_joined():
    rows = np.array([[20, 20, 80, 180, 1, 1, 0, 0], [40, 25, 60, 45, 1, 1, 1, 1]], float)
    for paired in ((0, 1), None):
        image = np.zeros((200, 100, 3), np.uint8)
        Painter(("person", "head"), 200, paired).draw(image, rows, 0)
        assert image[50:100, 50].any(axis=1).all() == bool(paired)


def test_two_models(shared, yolox):
    clip, faces = shared / "data/mot17/train/MOT17-09-FRCNN", shared / "models/ultraface_rfb_640.onnx"
    record = mot_cli.track(source=clip, model=yolox, part_model=faces, frames="1:8", binder="tether", output="t.txt")
    rows = np.loadtxt("t.txt", delimiter=",")
    assert set(rows[rows[:, 7] == -1, 1]) & set(rows[rows[:, 7] == 2, 1])
    with pytest.raises(MotError, match="a bundle holds one model"):
        mot_cli.deploy(record, target="cpu", output="bundle")


@pytest.mark.parametrize(("binder", "offline"), [("tether", False), ("paper", True)])
def test_a_bundle_binds_as_the_host_does(shared, capfd, binder, offline):
    clip = shared / "data/mot17/train/MOT17-09-FRCNN"
    record = mot_cli.track(source=clip, frames="81:100", binder=binder, offline=offline, output="host.txt")
    mot_cli.deploy(record, target="cpu", output="bundle")
    # The bundle's own copy is only imported: running it would compile every kernel again.
    bundle = Bundle(Path("bundle"))
    probe = f"import mot_cli.runtime.run, {bundle.manifest['binder']['module']}"
    libraries = f"import sys; sys.path[:0] = ['bundle/lib', {str(Path(np.__file__).parents[1])!r}]"
    subprocess.run([sys.executable, "-I", "-S", "-c", f"{libraries}; {probe}"], check=True)
    run(bundle, [str(clip), "--frames", "81:100", "-o", "board.txt"])
    selftest(bundle, [])
    assert "ok      binder" in capfd.readouterr().err
    board, host = (np.loadtxt(path, delimiter=",") for path in ("board.txt", "host.txt"))
    assert len(np.unique(host[:, :2], axis=0)) < len(host)
    np.testing.assert_allclose(board, host, atol=0.02)
