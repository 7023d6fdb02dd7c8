import json
import shutil
from pathlib import Path

import pytest

from mot_cli.core import records
from mot_cli.core.errors import MotError

LATER_STAGES = {
    "quantize": "mot quantize",
    "track": "mot track clip.mp4 -o out.txt",
    "eval": "mot eval --gt det.txt",
    "export": "mot export -o out.txt",
    "deploy": "mot deploy --target cpu -o out",
}


def parse(*lines):
    return list(records.parse([line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines], "in"))


def test_a_new_model_outdates_what_came_of_the_old():
    record = {"version": 1, "model": "a", "classes": ["head"], "detections": "d", "tracks": "t", "metrics": {}}
    assert records.advance(record, model="b") == {"version": 1, "model": "b", "classes": ["head"]}
    assert records.advance(record, model="a") == record


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "--no-stdin"),
        ([b"\n"], "--no-stdin"),
        ([b'{"version": 1, "mod'], "line 1: not a mot record"),
        ([[1]], "not a mot record"),
        ([{"version": 2}], "version 2"),
        ([{"version": 1, "model": 3}], "'model' cannot be 3"),
        ([{"version": 1, "data": [3]}], "'data' cannot be"),
        ([{"version": 1, "index": 1, "count": 2}], "cut off after record 1 of 2"),
        ([{"version": 1, "index": 1, "count": 3}, {"version": 1, "index": 3, "count": 3}], "record 2 .* is missing"),
    ],
)
def test_broken_input_is_an_error(lines, message):
    with pytest.raises(MotError, match=message):
        parse(*lines)


def test_a_saved_record_may_have_a_bom_and_blank_lines():
    assert parse(b'\xef\xbb\xbf{"version": 1}\r\n', b"\r\n") == [{"version": 1}]


@pytest.mark.parametrize(
    "first", ["mot prune --model missing.onnx", "mot prnue", "sh -c 'kill -9 $$'"], ids=["fails", "mistyped", "killed"]
)
def test_after_a_failure_every_stage_fails_and_writes_nothing(first, shell, yolox, pets, walkers):
    # With these settings, a stage that fell back on the file would succeed.
    Path("mot.toml").write_text(f'model = "{yolox}"\ndata = "{pets}"\n')
    shutil.copy(pets / "video.avi", "clip.mp4")
    stages = [f"({line}; echo $? > {name}.status)" for name, line in LATER_STAGES.items()]
    done = shell(" | ".join([first, *stages]))
    assert {Path(f"{name}.status").read_text() for name in LATER_STAGES} == {"1\n"}
    assert done.stderr.count("--no-stdin") == len(LATER_STAGES)
    assert not done.stdout
    assert not list(Path().glob("out*"))


def test_a_stage_with_its_own_input_ignores_stdin(mot, walkers):
    assert "tracks" in json.loads(mot("track", "--detections", walkers, stdin="not a record").stdout)


def test_a_closed_stdout_ends_a_stage_quietly(shell, walkers):
    done = shell("mot track --detections det.txt --fps 10 | true")
    assert [line for line in done.stderr.splitlines() if not line.startswith(("track:", "Compiling"))] == []


def test_a_saved_record_works_until_its_source_or_objects_change(mot, yolox, pets):
    shutil.copy(pets / "video.avi", "clip.avi")
    record = mot("detect", "clip.avi", "--frames", "3:6", "--model", yolox).stdout
    tracked = json.loads(mot("track", stdin=record).stdout)
    assert (tracked["detections"], tracked["frames"]) == (json.loads(record)["detections"], [3, 6])
    mot("cache", "gc", "--older-than", "0")
    assert "not in the cache" in mot("track", stdin=record, ok=False).stderr
    with Path("clip.avi").open("r+b") as clip:
        clip.seek(1000)
        clip.write(b"other")
    assert "has changed" in mot("track", stdin=record, ok=False).stderr
