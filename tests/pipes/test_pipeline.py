"""`mot_cli.Pipeline` and `read_boxes`, against the commands."""

import json
import re
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core.arrays import DETECTION, FRAME, ID
from mot_cli.core.errors import MotError
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source

README = Path(__file__).parents[2] / "README.md"
DOOR = {"door": [[0.5, 0], [0.5, 1]]}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures") / "scene"
    write_sequence(folder, 100)
    return [frame.image() for frame in open_source(locate(folder)).frames()][::2]


def as_folder(images):
    Path("frames").mkdir()
    for number, image in enumerate(images, 1):
        cv2.imwrite(f"frames/{number}.bmp", image)
    return "frames"


def rows_of(results):
    return np.concatenate([np.insert(each.tracks, FRAME, each.frame.number, axis=1) for each in results])


def test_the_readmes_example_gives_the_commands_tracks_and_counts(images, monkeypatch):
    with av.open("clip.mp4", "w") as container:  # as RGB and without loss, so that both decoders give the same pixels
        stream = container.add_stream("libx264rgb", 10, {"qp": "0", "preset": "ultrafast"})
        stream.height, stream.width, stream.pix_fmt = *images[0].shape[:2], "rgb24"
        for image in [*images, None]:
            container.mux(stream.encode(image if image is None else av.VideoFrame.from_ndarray(image, "bgr24")))
    mot_cli.export(model="starter", output="door.mot")
    results, update, names = [], mot_cli.Pipeline.update, {}
    monkeypatch.setattr(mot_cli.Pipeline, "update", lambda *given: results.append(update(*given)) or results[-1])
    exec(re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1], names)

    record = mot_cli.track(source="clip.mp4", model="door.mot", zones=DOOR, events="events.jsonl")
    # A file's rows wait for a corrected id, as events do. A program's go out at once.
    ours, theirs = (rows[rows[:, DETECTION] >= 0] for rows in (rows_of(results), mot_cli.read_boxes(record)))
    np.testing.assert_allclose(np.delete(ours, ID, 1), np.delete(theirs, ID, 1), atol=0.011)
    assert names["pipeline"].counts == record["counts"]
    assert sum(record["counts"]["door"]["person"].values()) > 0
    events = [event for each in results for event in each.events] + names["pipeline"].close()
    written = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    assert [(each.id, each.direction) for each in events] == [(each["id"], each["direction"]) for each in written]


@pytest.mark.parametrize(
    "keywords",
    [
        {"tracker": "bytetrack", "high_score": 0.4, "size": 256},
        {"classes": "person,head", "binder": "tether"},
        {"tracker": "botsort", "camera_motion": "frames", "tiles": 2},
    ],
)
def test_its_keywords_are_those_of_track(images, keywords):
    keywords = keywords | {"appearance": "none"}
    pipeline = mot_cli.Pipeline(fps=10, **keywords)
    ours = rows_of(map(pipeline.update, images[:12]))
    theirs = mot_cli.read_boxes(mot_cli.track(source=as_folder(images[:12]), fps=10, **keywords))
    assert len(ours) > 10
    np.testing.assert_allclose(ours, theirs, atol=0.011)


def test_results_go_to_supervision_and_back(images):
    supervision = pytest.importorskip("supervision")
    pipeline = mot_cli.Pipeline(fps=10)
    assert len(mot_cli.Pipeline(fps=10).update(np.zeros_like(images[0])).to_supervision()) == 0
    result = [pipeline.update(image) for image in images[:5]][-1]
    found = result.to_supervision()
    assert found.tracker_id.tolist() == result.tracks[:, ID].tolist() != []
    assert set(found["class_name"]) == {"person"}
    assert (supervision.BoxAnnotator().annotate(images[4].copy(), found) != images[4]).any()
    assert len(mot_cli.create_tracker().update(found)) > 0


def test_files_are_written_and_the_programs_pictures_are_left_alone(images):
    buffer = np.empty_like(images[0])
    with mot_cli.Pipeline(fps=10, zones=DOOR, output="t.csv", video="v.mp4", counts="c.csv") as pipeline:
        results = []
        for image in images[:10]:
            buffer[:] = image
            results.append(pipeline.update(buffer))
            results[-1].tracks[:, :ID] *= 2
    assert (buffer == images[9]).all()
    np.testing.assert_allclose(mot_cli.read_boxes("t.csv")[:, :ID] * 2, rows_of(results)[:, :ID])
    with av.open("v.mp4") as video:
        assert len(list(video.decode(video=0))) == 10
    assert "door" in Path("c.csv").read_text()
    with pytest.raises(MotError, match="closed"):
        pipeline.update(buffer)


def test_a_picture_of_another_size_keeps_the_first_ones_coordinates(images):
    pipeline = mot_cli.Pipeline(fps=10)
    first = pipeline.update(images[0], timestamp=1e9)
    later = pipeline.update(cv2.resize(images[0], None, fx=2, fy=2), timestamp=1e9 + 0.1)
    np.testing.assert_allclose(later.tracks[:, : ID + 1], first.tracks[:, : ID + 1], atol=5)


def test_bad_input_is_refused_and_costs_nothing(images):
    pipeline = mot_cli.Pipeline(fps=10)
    pipeline.update(images[0], timestamp=5)
    for bad in None, images[0][..., 0], images[0] / 255, images[0][:0]:
        with pytest.raises(MotError, match="uint8 array"):
            pipeline.update(bad)
    for timestamp, said in (4, "backwards"), (float("nan"), "number of seconds"), ("6", "number of seconds"):
        with pytest.raises(MotError, match=said):
            pipeline.update(images[1], timestamp=timestamp)
    assert pipeline.update(images[1]).frame.number == 2
    for keywords, said in ({"offline": True}, "needs a recording"), ({"tils": 2}, "tils"), ({"fps": 0}, "at least"):
        with pytest.raises(MotError, match=said):
            mot_cli.Pipeline(**keywords)


def test_read_boxes_gives_a_records_tracks_or_detections_and_a_files(walkers):
    record = mot_cli.track(detections=walkers, fps=10, output="t.csv")
    np.testing.assert_allclose(mot_cli.read_boxes(record), mot_cli.read_boxes("t.csv"))
    np.testing.assert_array_equal(mot_cli.read_boxes(record, "detections"), mot_cli.read_boxes(walkers))
    for bad in {"version": 1}, "missing.txt", [record]:
        with pytest.raises(MotError):
            mot_cli.read_boxes(bad)


def test_a_dash_is_stdout_and_never_a_file(mot, walkers):
    given = "track", "--detections", walkers, "--fps", 10
    mot(*given, "-o", "t.txt")
    assert mot(*given, "-o", "-").stdout == Path("t.txt").read_text()
    mot("deploy", "--target", "cpu", "-o", "-", ok=False)
    assert not Path("-").exists()


def test_a_bundle_that_counts_prints_no_boxes_and_counts_as_the_command_does(images, shell):
    record = mot_cli.track(source=as_folder(images), fps=10, zones=DOOR, counts="ours.csv", events="ours.jsonl")
    mot_cli.deploy(record, target="cpu", output="bundle")
    done = shell("bundle/run frames --fps 10 --counts theirs.csv --events theirs.jsonl")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert Path("theirs.csv").read_text() == Path("ours.csv").read_text()
    assert Path("theirs.jsonl").read_text() == Path("ours.jsonl").read_text() != ""


@pytest.mark.parametrize("fps", [0.3, 2, np.float32(10)])
def test_timestamps_alone_give_the_frame_rate(images, fps):
    zones = {"room": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    stated, stamped = mot_cli.Pipeline(fps=fps, zones=zones), mot_cli.Pipeline(zones=zones)
    for index, image in enumerate(images[:10]):
        stated.update(image)
        stamped.update(image, timestamp=index / fps)
    assert stamped.counts["room"]["person"] == pytest.approx(stated.counts["room"]["person"], rel=0.05)


def test_pictures_of_two_sizes_are_tracked_in_one_frame_of_coordinates(images):
    folder = as_folder([*images[:3], *(cv2.resize(image, None, fx=2, fy=2) for image in images[3:6])])
    found = mot_cli.detect(source=folder, fps=10, output="d.txt")
    assert mot_cli.track(found)["tracks"] == mot_cli.track(source=folder, fps=10)["tracks"]
    with pytest.raises(MotError, match="differ in size"):
        mot_cli.track(source=folder, detections="d.txt")
