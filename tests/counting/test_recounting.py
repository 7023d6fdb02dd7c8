"""The same footage is never counted twice in a file, and nothing that was counted is lost."""

import json
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from walks import DOOR, ROOM, sheet, summed, table_of

import mot_cli
from mot_cli.core.files import digest_files
from mot_cli.counting.outputs import counting_for
from mot_cli.counting.recording import Recording
from mot_cli.counting.request import Request

# Ten people cross, one every 20 frames, each in their 10th frame.
CROWD = table_of(*([None] * start + [*range(410, 600, 10)] + [None] for start in range(0, 200, 20)))
OLD_SHEET = """utc,offset,seconds_observed,camera,source,zone,class,left,right,up,down,entries,exits,\
occupancy_mean,occupancy_max,dwell_mean,dwell_max
,0.000,2.5,,other.mp4#0123456789ab:1-25,door,person,3,4,,,,,,,,
,0.000,20.0,,old name.ts#DIGEST:1-200,door,person,0,10,,,,,,,,
2027-01-15T08:00:00Z,,60.0,hall,rtsp://hall,room,person,,,,,2,2,0.25,1,7.5,9.1
"""


def film(name, frames=200, differs_from=None, **metadata):
    """Black for a start, like many a recording, and then noise."""
    with av.open(name, "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream("mpeg4" if name.endswith(("mp4", "avi")) else "libx264", 10, width=32, height=32)
        for number in range(frames):
            seed = number + 1000 * (differs_from is not None and number >= differs_from)
            image = np.random.default_rng(seed).integers(0, 255, (32, 32, 3), np.uint8) * (number > 4)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return Path(name)


def count(video, first=1, last=200, start=None, zones=DOOR, **given):
    recording = Recording(video.name, digest_files([video]), video, [video], first, start, **given)
    request = Request(zones, Path("counts.csv"), every=7, events=Path("events.jsonl"))
    counting = counting_for(request, ["person"], 10, recording)
    counting.update_table(CROWD.between(first, last))
    counting.finish()
    crossings = [line for line in Path("events.jsonl").read_text().splitlines() if '"cross"' in line]
    return summed("right"), summed("seconds_observed"), len(crossings)


def cut(video, share, name):
    data = video.read_bytes()
    Path(name).write_bytes(data[: int(share * len(data))])
    return Path(name)


@pytest.mark.parametrize("suffix", [".ts", ".mkv", ".avi", ".h264"])
@pytest.mark.parametrize("start", [None, 1_800_000_003.0])
def test_a_recording_that_has_grown_or_was_renamed_is_counted_once(suffix, start):
    whole = film("whole" + suffix)
    assert count(cut(whole, 0.55, "cam" + suffix), last=80, start=start) == (4, 8, 4)
    early = {json.loads(line)["key"] for line in Path("events.jsonl").read_text().splitlines()}
    assert count(cut(whole, 1, "cam" + suffix), start=start) == (10, 20, 10)
    assert all(key in Path("events.jsonl").read_text() for key in early)
    Path("counts.csv").write_text(Path("counts.csv").read_text().replace("person", "Person"))
    assert count(whole) == (10, 20, 10)
    assert len(sheet()) == 3
    assert count(cut(whole, 0.55, "copy" + suffix), last=80)[:2] == (10, 20)


@pytest.mark.parametrize("other", [{"differs_from": 0}, {"differs_from": 190}, {"differs_from": 30, "frames": 100}])
def test_two_recordings_of_one_name_both_count_though_they_begin_alike(other):
    count(film("cam.avi"))
    frames = other.get("frames", 200)
    assert count(film("cam.avi", **other), last=frames)[:2] == (10 + frames / 20, 20 + frames / 10)


def test_a_videos_own_time_is_used_and_tells_recordings_apart():
    Path("tracks.txt").write_text("1,1,10,10,5,5,1\n")
    for hour in 8, 9:
        film("clip.mp4", 3, creation_time=f"2027-01-15T0{hour}:00:00Z")
        mot_cli.count(source="clip.mp4", tracks="tracks.txt", zones=DOOR, output="counts.csv")
    assert [row["utc"] for row in sheet()] == ["2027-01-15T08:00:00Z", "2027-01-15T09:00:00Z"]


@pytest.mark.parametrize(
    "parts",
    [
        [(1, 200), (1, 50)],
        [(1, 200), (61, 120), (181, 200)],
        [(1, 100), (101, 200)],
        [(1, 120), (61, 200)],
        [(81, 200), (1, 140)],
        [(1, 60), (141, 200), (41, 160)],
        [(41, 60), (1, 200), (1, 200)],
    ],
)
def test_parts_of_a_recording_add_up_to_the_whole_in_any_order(parts):
    video = film("cam.avi", 200)
    assert [count(video, *part) for part in parts][-1] == (10, 20, 10)


def test_a_trial_on_a_part_adds_no_visit_and_other_zones_and_damaged_frames_are_apart():
    video = film("cam.avi")
    count(video, zones=ROOM)
    before = Path("counts.csv").read_text(), Path("events.jsonl").read_text()
    count(video, 1, 50, zones=ROOM)
    count(video, 95, 130, zones=ROOM)
    assert (Path("counts.csv").read_text(), Path("events.jsonl").read_text()) == before
    assert count(video, 1, 40) == (2, 24, 2)
    assert count(video, variant="noise=0.5") == (12, 44, 12)
    assert sheet()[-1]["source"].startswith("cam.avi (noise=0.5)#")


def test_growing_folders_of_pictures_and_files_of_tracks_are_counted_once():
    Path("pictures").mkdir()
    for frames in 12, 20:
        for number in range(frames):
            cv2.imwrite(f"pictures/{number}.png", np.full((100, 100, 3), number, np.uint8))
        Path("t.txt").write_text("".join(f"{n + 1},1,{5 * n},40,4,10,1\n" for n in range(frames)))
        shutil.copy("t.txt", f"t{frames}.txt")
        mot_cli.count(source="pictures", tracks="t.txt", fps=10, zones=DOOR, output="pictures.csv")
        mot_cli.count(tracks=f"t{frames}.txt", size="100x100", fps=10, zones=DOOR, output="tracks.csv")
    for path in "pictures.csv", "tracks.csv":
        assert (summed("right", path), summed("seconds_observed", path)) == (1, 2)


@pytest.mark.parametrize(("delimiter", "mark", "ending"), [(",", ".", "\n"), (";", ",", "\r\n"), ("\t", ".", "\n")])
@pytest.mark.parametrize("live", [False, True])
def test_a_sheet_of_release_0_2_keeps_all_that_it_has_and_gains_columns(delimiter, mark, ending, live):
    video = film("cam.avi", 20)
    old = OLD_SHEET.replace("DIGEST", digest_files([video])[7:19]).splitlines()
    notes = ["Model", f'"two{ending}lines"', "mine", f"x{delimiter}a cell without a heading"]
    cells = ([cell.replace(".", mark) if cell[:1].isdigit() else cell for cell in line.split(",")] for line in old)
    lines = [delimiter.join([*row, note]) for row, note in zip(cells, notes, strict=True)]
    Path("counts.csv").write_bytes(ending.join(["\ufeffVisitors of the hall", "", *lines, "", "The end"]).encode())
    if live:
        counting = counting_for(Request(DOOR, Path("counts.csv"), every=7), ["person"], 10, "rtsp://hall")
    else:
        recording = Recording("cam.avi", digest_files([video]), video)
        counting = counting_for(Request(DOOR, Path("counts.csv"), every=7), ["person"], 10, recording)
    counting.update_table(CROWD)
    counting.finish()

    text = Path("counts.csv").read_bytes().decode()
    header = delimiter.join([lines[0], "", "counted_by", "reliability", "footage"])
    assert text.startswith(ending.join(["\ufeffVisitors of the hall", "", header, lines[1] + 4 * delimiter, ""]))
    assert ending.join([lines[3] + 3 * delimiter, "", "The end", ""]) in text
    assert (lines[2] in text) == live
    new = dict(zip(header.split(delimiter), text.splitlines()[-1].split(delimiter), strict=True))
    assert (new["seconds_observed"], new["right"], new["Model"], new["counted_by"]) == (
        f"6{mark}0",
        "3",
        "",
        "original",
    )
