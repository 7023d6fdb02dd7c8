"""No output takes the place of what a pipe has read, whichever stage read it and however it was named."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.core.files import replacing
from mot_cli.core.model import Model
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.workspace.cache import Cache

ZONE = "a=0,0,1,1"


@pytest.fixture
def sequence(walkers):
    for folder in "img1", "gt", "det":
        Path("seq", folder).mkdir(parents=True)
    for number in range(1, 21):
        cv2.imwrite(f"seq/img1/{number}.png", np.zeros((8, 8, 3), np.uint8))
    for name in "det/det.txt", "gmc.txt":
        shutil.copy(walkers, f"seq/{name}")
    for name in "gt.txt", "gt_head.txt", "pairs.csv":
        Path("seq/gt", name).write_text("1,1,1,1,5,5,1,1,1\n")
    return {"source": "seq", "detections": walkers, "fps": 10}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] != "cache"}


@pytest.mark.parametrize("source", ["seq", "seq/img1", "link"])
@pytest.mark.parametrize(
    ("option", "name"),
    [("output", name) for name in ("gt/gt.txt", "gt/gt_head.txt", "gt/pairs.csv", "det/det.txt", "gmc.txt")]
    + [("heatmap", "img1/1.png"), ("heatmap", "img1/new.png")],
)
def test_no_part_of_a_sequence_is_replaced_and_no_frame_added(sequence, source, option, name):
    Path("link").symlink_to("seq")
    before, given = contents(), sequence | {"source": source}
    with pytest.raises(MotError, match="is an input"):
        mot_cli.track(**given, **{"output": "tracks.txt"} | {option: f"seq/{name}"})
    later = mot_cli.export if option == "output" else mot_cli.count
    with pytest.raises(MotError, match="is an input"):
        later(mot_cli.track(**given), **{option: f"seq/{name}"})
    assert contents() == before


def test_results_may_be_kept_in_a_sequences_folder_and_made_again(sequence):
    outputs = {"output": "seq/tracks.txt", "heatmap": "seq/heat.png", "counts": "seq/out/counts.csv"}
    for _ in range(2):
        mot_cli.track(**sequence, **outputs, zones=ZONE)
    assert all(Path(name).is_file() for name in outputs.values())


def test_ground_truth_that_eval_found_in_a_folder_is_spared(sequence, walkers):
    record = mot_cli.evaluate(mot_cli.track(detections=walkers, fps=10), gt="seq")
    with pytest.raises(MotError, match="is an input"):
        mot_cli.export(record, output="seq/gt/gt.txt")


def test_a_model_in_a_folder_and_a_plugins_file_are_spared():
    mot_cli.export(model="starter", output="kept/model.mot")
    Path("embedder.onnx").write_bytes(b"mine")
    record = mot_cli.import_model("kept") | {"options": {"botsort": {"embedder": str(Path("embedder.onnx").resolve())}}}
    for name in "kept/model.mot", "embedder.onnx":
        with pytest.raises(MotError, match="is an input"):
            mot_cli.export(record, output=name)


def test_a_saved_record_is_spared(walkers, shell):
    Path("run.jsonl").write_text(saved := json.dumps(mot_cli.track(detections=walkers, fps=10)))
    assert "is an input" in shell("mot export -o run.jsonl < run.jsonl").stderr
    with pytest.raises(MotError, match="is an input"):
        mot_cli.export(mot_cli.report(files="run.jsonl")[0], output="run.jsonl")
    assert Path("run.jsonl").read_text() == saved


def test_a_folder_of_videos_loses_no_footage(sequence):
    def draw():
        return mot_cli.batch(mot_cli.track, "seq", detections="det.txt", video="clips")

    assert "error" not in draw()[0] | draw()[0]
    write_sequence(Path("scene"), frames=1)
    footage = Path("scene/video.mp4").replace("clips/seq.mp4").read_bytes()
    with pytest.raises(MotError, match="may be footage"):
        draw()
    assert Path("clips/seq.mp4").read_bytes() == footage


def test_a_private_file_stays_private():
    Path("counts.csv").touch(0o600)
    with replacing("counts.csv") as partial:
        partial.write_text("new")
    assert Path("counts.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["Entrée d'été 09:30 [%d]", "~copy", "=1+1", os.fsdecode(b"caf\xe9")], ids=ascii)
def test_any_file_name_works_and_stays_text(sequence, name):
    Path("seq").rename(name)
    outputs = {"output": f"{name}.parquet", "video": f"{name}.mp4", "counts": "counts.csv"}
    record = mot_cli.track(**sequence | {"source": name}, **outputs, zones=ZONE)
    assert mot_cli.evaluate(tracks=f"{name}.parquet", gt=name)["metrics"]["FP"] > 0
    mot_cli.report(record, output=f"{name}.html")
    assert Path(f"{name}.mp4").stat().st_size
    assert ",=" not in Path("counts.csv").read_text()


def test_class_zone_and_camera_names_enter_no_script_of_a_bundle():
    name = '$(odd) `name` "; [x] %n'
    starter = Model.from_bytes(Cache().get(mot_cli.export(model="starter", output="m.mot")["model"]))
    digest = Cache().put(replace(starter, classes=(name, *starter.classes[1:])).to_bytes())
    record = {"version": 1, "model": digest, "classes": [name], "zones": {name: [[0, 0], [1, 1]]}, "camera": name}
    mot_cli.deploy(record, target="cpu", engine="onnxruntime", output="bundle")
    holding = {path.name for path in Path("bundle").rglob("*") if path.is_file() and b"$(odd)" in path.read_bytes()}
    assert holding == {"README.md", "manifest.json", "model.mot"}
