import csv
import json
from itertools import groupby, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.core.table import Table
from mot_cli.counting.counter import Counter
from mot_cli.counting.outputs import counting_for
from mot_cli.counting.recording import Recording
from mot_cli.counting.request import Request

SIZE = (1000, 1000)
DOOR = {"door": [[0.5, 0.2], [0.5, 0.8]]}
ROOM = {"room": [[0.4, 0.2], [0.8, 0.2], [0.8, 0.8], [0.4, 0.8]]}
NOON = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def person(x, y=500, identity=1, frame=0):
    return [x - 20, y - 100, x + 20, y, identity, 1, 0, 0, frame]


def totals(zones, *paths, fps=10):
    """Each path has an x, or (x, y), or None for each frame."""
    rows = [
        person(*np.atleast_1d(place), identity=identity, frame=frame)
        for identity, path in enumerate(paths, 1)
        for frame, place in enumerate(path, 1)
        if place is not None
    ]
    rows = np.array(sorted(rows, key=lambda row: row[-1]), float)
    table = Table(rows, ("person",), 1, max(map(len, paths)), SIZE, fps)
    counter = Counter(zones, table.classes, fps)
    counter.update_table(table)
    counter.finish()
    (found,) = counter.counts.values()
    return found["person"]


def recorded(request, table, start=None):
    counting = counting_for(request, table.classes, table.fps, Recording("clip", "ab", first=table.first, start=start))
    counting.update_table(table)
    counting.finish()


def sheet(path="counts.csv"):
    with Path(path).open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_directions_are_those_of_the_picture_whichever_end_comes_first():
    for corners in DOOR["door"], DOOR["door"][::-1]:
        assert totals({"door": corners}, range(400, 600, 10)) == {"left": 0, "right": 1}
        flat = [point[::-1] for point in corners]
        assert totals({"door": flat}, [(500, y) for y in range(600, 400, -10)]) == {"up": 1, "down": 0}


@pytest.mark.parametrize("seed", range(5))
def test_someone_who_lingers_on_a_line_or_an_edge_counts_once(seed):
    sway = np.random.default_rng(seed).uniform(-15, 15, 600)
    assert totals(DOOR, [*range(400, 500, 10), *(500 + sway), *range(500, 600, 10)]) == {"left": 0, "right": 1}
    assert totals(DOOR, [*range(400, 500, 10), *(500 + sway), *range(500, 400, -10)]) == {"left": 0, "right": 0}
    assert totals(ROOM, [*range(300, 400, 10), *(400 + sway), *range(400, 300, -10)])["entries"] == 1


def test_going_round_a_lines_end_is_no_crossing():
    assert totals(DOOR, [(x, 900) for x in range(400, 600, 10)]) == {"left": 0, "right": 0}


def test_vanishing_just_past_a_line_is_a_crossing():
    assert totals(DOOR, range(400, 510, 5)) == {"left": 0, "right": 1}


def test_a_visit_lasts_through_a_gap_and_a_new_id():
    whole = {"entries": 1, "exits": 1, "occupancy_mean": 1, "occupancy_max": 1, "dwell_mean": 6, "dwell_max": 6}
    assert totals(ROOM, [600] * 20 + [None] * 20 + [600] * 20) == whole
    assert totals(ROOM, [600] * 20, [None] * 40 + [610] * 20) == whole
    assert totals(ROOM, [450] * 20, [None] * 40 + [750] * 20)["entries"] == 2


@pytest.mark.parametrize("seed", range(3))
def test_live_and_recorded_counts_agree(seed):
    rng, frames = np.random.default_rng(seed), 400
    places = 500 + rng.normal(0, 12, (frames, 6, 2)).cumsum(axis=0)
    seen = np.repeat(rng.random((frames // 20, 6)) < 0.6, 20, axis=0)
    rows = np.array([person(*places[at, who], who + 1, at + 1) for at, who in np.argwhere(seen)])
    table = Table(rows, ("person",), 1, frames, SIZE, 5)
    recorded(Request(DOOR | ROOM, Path("recorded.csv"), every=7), table, NOON)
    live = counting_for(Request(DOOR | ROOM, Path("counts.csv"), every=7), ["person"], 5, "clip")
    for number, some in table.by_frame():
        live.update(some, None, SIZE, (number - 1) / 5, NOON + (number - 1) / 5)
    live.finish()
    assert sum(int(row["left"] or 0) + int(row["entries"] or 0) for row in sheet()) > 5
    own = dict.fromkeys(["offset", "source", "footage"])
    assert [row | own for row in sheet()] == [row | own for row in sheet("recorded.csv")]


def test_an_outage_is_not_nobody_and_a_restart_appends():
    def run(start):
        live = counting_for(Request(ROOM, Path("counts.csv"), every=10, camera="=hall"), ["person"], 10, "rtsp://hall")
        for seconds in [*np.arange(0, 5, 0.1), *np.arange(20, 30, 0.1)]:
            live.update(np.array([person(600)] * int(seconds < 5)).reshape(-1, 9), None, SIZE, seconds, start + seconds)
        live.finish()

    run(NOON)
    with Path("counts.csv").open("a") as stream:
        stream.write("2027-01-15T08:00:30Z,,1")
    run(NOON + 60)
    rows = sheet()
    assert [(row["utc"][11:], row["seconds_observed"], row["occupancy_mean"]) for row in rows[:3]] == [
        ("08:00:00Z", "5.0", "1.0"),
        ("08:00:10Z", "0.0", ""),
        ("08:00:20Z", "10.0", "0.0"),
    ]
    assert (len(rows), rows[4]["utc"], rows[4]["camera"]) == (7, "2027-01-15T08:01:00Z", "'=hall")


def test_pets_counts_equal_a_plain_computation_and_detected_ones_are_near(pets, yolox):
    lines = [0.2, 0.35, 0.5, 0.65, 0.8]
    zones = {str(x): [[x, 0], [x, 1]] for x in lines} | {"road": [[0.4, 0.3], [0.8, 0.3], [0.8, 0.6], [0.4, 0.6]]}
    counted = mot_cli.count(source=pets, tracks=pets / "gt/gt.txt", zones=zones)["counts"]

    _, ids, left, top, width, height = np.loadtxt(pets / "gt/gt.txt", delimiter=",", usecols=range(6), unpack=True)
    x, y = left + width / 2, top + height
    for line in lines:
        steps = []
        for person_id in np.unique(ids):
            offsets, margins = x[ids == person_id] - line * 768, 0.2 * height[ids == person_id]
            sides = np.sign([offsets[0], *offsets[abs(offsets) >= margins], offsets[-1]])
            steps += [after for _, after in pairwise(side for side, _ in groupby(sides))]
        assert counted[str(line)]["person"] == {"left": steps.count(-1), "right": steps.count(1)}
    inside = (abs(x / 768 - 0.6) < 0.2) & (abs(y / 576 - 0.45) < 0.15)
    assert counted["road"]["person"]["occupancy_mean"] == round(inside.sum() / 795, 3)

    def crossings(counts):
        return sum(sum(counts[str(line)]["person"].values()) for line in lines)

    detected = mot_cli.count(mot_cli.track(source=pets, model=yolox), zones=zones)["counts"]
    assert crossings(detected) == pytest.approx(crossings(counted), rel=0.1)
    assert detected["road"]["person"]["occupancy_mean"] == pytest.approx(inside.sum() / 795, rel=0.1)


def test_the_command_takes_a_cameras_zones_and_never_doubles_a_recording(mot, walkers):
    Path("mot.toml").write_text("[camera.door]\nzones.gate = [[0.1, 0], [0.1, 1]]\n")
    tracked = mot("track", "--detections", walkers, "--fps", 10).stdout
    words = "count", "--camera", "door", "--size", "400x200", "-o", "counts.csv", "--heatmap", "heat.png"
    for start in "2027-01-15T08:00:00Z", "2027-01-15T10:00:00+01:00":
        record = json.loads(mot(*words, "--start", start, stdin=tracked).stdout)
    assert list(record["counts"]["gate"].values()) == [{"left": 0, "right": 1}]
    assert [(row["utc"], row["camera"], row["right"]) for row in sheet()] == [("2027-01-15T09:00:00Z", "door", "1")]
    assert cv2.imread("heat.png").shape == (200, 400, 3)


def test_parts_of_a_recording_add_up_and_no_frame_is_counted_twice():
    def counted(first, last):
        table = Table(np.empty((0, 9)), ("person",), first, last, (100, 100), 10)
        recorded(Request(DOOR, Path("counts.csv")), table)
        return [float(row["seconds_observed"]) for row in sheet()]

    counted(1, 100)
    assert counted(101, 150) == [10, 5]
    assert counted(121, 200) == [10, 5, 5]
    assert counted(1, 200) == [20]
    assert counted(1, 50) == counted(120, 130) == [20]


def test_a_videos_own_time_is_used_and_other_recordings_stay():
    Path("tracks.txt").write_text("1,1,10,10,5,5,1\n")
    for hour in 8, 9:
        with av.open("clip.mp4", "w") as container:
            container.metadata["creation_time"] = f"2027-01-15T0{hour}:00:00Z"
            stream = container.add_stream("mpeg4", 10, width=32, height=32)
            container.mux([*stream.encode(av.VideoFrame(32, 32, "yuv420p")), *stream.encode()])
        mot_cli.count(source="clip.mp4", tracks="tracks.txt", zones=DOOR, output="counts.csv")
    assert [row["utc"] for row in sheet()] == ["2027-01-15T08:00:00Z", "2027-01-15T09:00:00Z"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"zones": None}, "no zones"),
        ({"zones": {"a": [[10, 20], [300, 20]]}}, "outside 0-1"),
        ({"zones": {"a": [[0.5, 0.5], [0.5, 0.5]]}}, "one place"),
        ({"zones": {"a": [[0, 0], [0.5, 0.5], [1, 1]]}}, "no area"),
        ({"zones": {"a": [0, 0, 1, 1]}}, "not a list of points"),
        ({"zones": ["a=0,0,1"]}, "NAME=X,Y"),
        ({"size": None}, "size is unknown"),
        ({"every": 0}, "--every"),
        ({"start": "2027-01-15 08:00"}, "with its zone"),
        ({"output": "notes.csv"}, "header of counts"),
        ({"tracks": "det.txt"}, "no ids"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(walkers, given, message):
    Path("notes.csv").write_text("mine\n")
    Path("tracks.txt").write_text("1,1,10,10,5,5,1\n")
    with pytest.raises(MotError, match=message):
        mot_cli.count(**{"tracks": "tracks.txt", "zones": DOOR, "size": "100x100", "fps": 10} | given)
    assert Path("notes.csv").read_text() == "mine\n"


def test_a_damaged_video_is_named_even_if_only_its_time_is_wanted(walkers):
    Path("seq").mkdir()
    Path("seq/seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=20\nimWidth=640\nimHeight=480\n")
    Path("seq/video.mp4").write_bytes(b"not a video")
    mot_cli.track(detections=walkers, fps=10, output="tracks.txt")
    with pytest.raises(MotError, match="damaged or not a video"):
        mot_cli.count(source="seq", tracks="tracks.txt", zones=DOOR)
