import io
import json
import os
import resource
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core import records
from mot_cli.core.errors import MotError
from mot_cli.core.model import Model, Preprocess
from mot_cli.core.toml import MAX_TOML_BYTES
from mot_cli.steps.stage import stage

KERNEL = """
import resource, sys
from mot_cli.core.compiled import kernel
@kernel
def twice(x):
    return 2 * x
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
print(twice(2))
"""


def pictures(numbers, stated):
    Path("seq/img1").mkdir(parents=True)
    for number in numbers:
        cv2.imwrite(f"seq/img1/{number:06d}.jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    Path("seq/seqinfo.ini").write_text(f"[Sequence]\nseqLength={stated}\n")


@pytest.mark.parametrize(("numbers", "whole"), [((1, 2, 3), 3), ((1, 2, 4, 5), 2)], ids=["cut off", "a gap"])
def test_a_sequence_that_lacks_pictures_is_not_taken_for_whole(numbers, whole):
    pictures(numbers, 5)
    with pytest.raises(MotError, match=f"has {len(numbers)} of the 5 pictures.* --frames 1:{whole}$"):
        mot_cli.detect(source="seq", engine="onnxruntime", output="boxes.txt")
    assert not Path("boxes.txt").exists()
    assert mot_cli.detect(source="seq", engine="onnxruntime", frames=(1, whole))["frames"] == [1, whole]


def test_a_picture_that_is_cut_off_is_named():
    pictures((1, 2), 2)
    os.truncate("seq/img1/000002.jpg", 2000)
    with pytest.raises(MotError, match=r"000002\.jpg: damaged"):
        mot_cli.detect(source="seq", engine="onnxruntime")


@pytest.mark.parametrize("stage", [mot_cli.prune, mot_cli.quantize, mot_cli.train, mot_cli.evaluate])
def test_an_empty_data_set_is_refused(stage):
    Path("empty/images").mkdir(parents=True)
    with pytest.raises(MotError, match=r"empty.*(no video or images|no ground truth)"):
        stage(model="starter", data="empty")


def test_no_flipped_bit_in_a_mot_file_gives_another_error_or_another_model():
    model = Model("starter", {"main": b"graph"}, Preprocess(64, 64), ("person",))
    data = model.to_bytes()
    for place in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[place // 8] ^= 1 << place % 8
        with suppress(MotError):
            assert Model.from_bytes(bytes(damaged)) == model


def test_a_mot_file_whose_description_does_not_fit_is_refused():
    mot_cli.export(model="starter", output="good.mot")
    with zipfile.ZipFile("good.mot") as good, zipfile.ZipFile("bad.mot", "w") as bad:
        bad.writestr("model.json", json.dumps(json.loads(good.read("model.json")) | {"head": {}}))
        bad.writestr("graphs/main.onnx", good.read("graphs/main.onnx"))
    with pytest.raises(MotError, match="does not fit starter"):
        mot_cli.import_model("bad.mot")


@pytest.mark.parametrize(
    "field", ['"frames": []', '"frames": ["1", 2]', '"classes": [1]', '"a": ' + "[" * 100_000], ids=len
)
def test_an_edited_record_is_refused(field):
    with pytest.raises(MotError, match="line 1"):
        list(records.parse(io.BytesIO(f'{{"version": 1, {field}}}'.encode()), "stdin"))


def test_a_model_in_the_place_of_tracks_is_refused():
    digest = mot_cli.export(model="starter", output="m.mot")["model"]
    with pytest.raises(MotError, match="another kind of object"):
        mot_cli.export({"version": 1, "tracks": digest}, output="tracks.txt")


def test_what_is_past_a_limit_is_refused(walkers):
    record = mot_cli.track(detections=walkers, fps=10)
    with pytest.raises(MotError, match="limit of 100,000,000"):
        mot_cli.track(detections=walkers, frames="1:100000001")
    with pytest.raises(MotError, match="limit of 16384 pixels"):
        mot_cli.count(record, size="1x999999999", heatmap="heat.png")
    with pytest.raises(MotError, match="--start"):
        mot_cli.count(record, size="9x9", zones="a=0,0,1,1", start="9999-12-31T23:59:59Z")
    Path("mot.toml").touch()
    os.truncate("mot.toml", MAX_TOML_BYTES + 1)
    with pytest.raises(MotError, match="the limit for a TOML file"):
        mot_cli.Context()


def test_kernels_run_on_a_full_disk_and_after_their_files_were_emptied():
    def run(room):
        settings = os.environ | {"NUMBA_CACHE_DIR": "kept"}
        done = subprocess.run([sys.executable, "own.py", str(room)], env=settings, capture_output=True, check=False)
        assert done.stdout == b"4\n", done.stderr.decode()

    Path("own.py").write_text(KERNEL)
    run(100)
    run(1 << 30)
    (index,) = Path("kept").rglob("own.twice.*")
    index.write_bytes(b"")
    run(1 << 30)
    assert index.stat().st_size


def test_a_full_disk_under_a_checkpoint_is_named():
    import torch

    from mot_cli.training.checkpoints import save

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save({"weights": torch.zeros(100_000)}, Path("checkpoint"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path().iterdir())


def test_a_full_gpu_is_one_line():
    import torch

    @stage
    def greedy(context=None):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(MotError, match="lower --batch"):
        greedy()
