import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN, Preprocess
from mot_cli.core.table import Table
from mot_cli.graph.cost import macs
from mot_cli.models.paddle import folder as folders
from mot_cli.steps import models

RESIZE = {"type": "Resize", "target_size": [96, 128], "keep_ratio": False, "interp": 2}
NORMALISE = {"type": "NormalizeImage", "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.25], "is_scale": True}
SETTINGS = {"arch": "YOLO", "Preprocess": [RESIZE, NORMALISE, {"type": "Permute"}], "label_list": ["head", "person"]}


def picture(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8), (128, 96))


def frames(count):
    Path("frames").mkdir()
    for seed in range(count):
        cv2.imwrite(f"frames/{seed:03}.png", picture(seed))
    return "frames"


def exported(folder, family, new_format):
    if find_spec("paddle") is None:
        pytest.skip("the paddle extra is not installed")
    image = (picture(0)[..., ::-1] / 255 - NORMALISE["mean"]) / NORMALISE["std"]
    np.save(folder / "image.npy", np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32))
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump(SETTINGS))
    command = [sys.executable, Path(__file__).with_name("paddle_detector.py"), folder, family]
    subprocess.run(command, env=os.environ | {"FLAGS_enable_pir_api": str(int(new_format))}, check=True)
    assert (folder / ("model.json" if new_format else "model.pdmodel")).exists()
    return folder


@pytest.fixture(scope="module")
def ppyoloe(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("ppyoloe"), "ppyoloe", new_format=True)


@pytest.fixture(scope="module")
def yolov3(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("yolov3"), "yolov3", new_format=False)


def load(record):
    return models.load(record["model"], mot_cli.Context())


def assert_same_boxes(record, folder):
    ours = Table.from_bytes(mot_cli.Context().cache.get(record["detections"])).as_detected(1)
    theirs = np.load(folder / "boxes.npy")  # class, score, corners
    theirs = theirs[np.argsort(-theirs[:, 1])]
    assert len(theirs) == 30
    np.testing.assert_allclose(ours[:30, :4], theirs[:, 2:], atol=0.01)
    np.testing.assert_allclose(ours[:30, 4:], theirs[:, 1::-1], atol=1e-4)


def test_an_export_of_paddle_2_gives_paddles_boxes(yolov3):
    record = mot_cli.detect(model=yolov3, source=frames(1), engine="onnxruntime")
    assert load(record).detector == "yolov3"
    assert_same_boxes(record, yolov3)


def test_an_export_gives_paddles_boxes_then_prunes_and_deploys(ppyoloe, mot):
    record, source = mot_cli.import_model(ppyoloe), frames(20)
    assert (load(record).detector, load(record).classes) == ("ppyoloe", ("head", "person"))
    assert_same_boxes(mot_cli.detect(record, source=source, frames="1:1", engine="onnxruntime"), ppyoloe)
    on_paddle = mot("detect", source, "--model", ppyoloe, "--engine", "paddle")
    assert "(paddle, float" in on_paddle.stderr
    assert_same_boxes(json.loads(on_paddle.stdout), ppyoloe)

    pruned = mot_cli.prune(record, data=source, ratio=0.5, strategy="uniform", effort=0.01)
    assert macs(load(pruned).graphs[MAIN]) < 0.7 * macs(load(record).graphs[MAIN])
    with pytest.raises(MotError, match="only an unchanged Paddle export"):
        mot_cli.detect(pruned, source=source, engine="paddle")
    mot_cli.deploy(pruned, target="cpu", output="bundle")
    subprocess.run(["bundle/selftest"], check=True)


def test_a_program_keeps_its_handler_of_sigterm_when_paddle_runs(ppyoloe):
    program = f"""
import signal, mot_cli
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
mot_cli.detect(model={str(ppyoloe)!r}, source={frames(3)!r}, engine="paddle")
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n"), done.stderr


def test_a_head_of_no_family_keeps_its_own_decoding(ppyoloe, capsys):
    folder = shutil.copytree(ppyoloe, Path("changed"))
    program = folder / "model.json"
    program.write_text(program.read_text().replace('"1.sigmoid"', '"1.relu"'))
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump(SETTINGS | {"label_list": ["one", "two", "three"]}))
    model = load(mot_cli.import_model(program))
    assert (model.detector, model.classes) == ("described", ("class0", "class1"))
    assert "label_list does not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("model.pdiparams", lambda data: data[:-4], "model.pdiparams is cut off"),
        ("model.json", lambda data: data[:-40], "model.json cannot be read"),
        ("model.json", lambda data: data.replace(b"1.softmax", b"1.py_func"), "cannot convert its py_func operation"),
        ("infer_cfg.yml", lambda data: data.replace(b"Permute", b"WarpAffine"), "step 'WarpAffine'"),
        ("infer_cfg.yml", lambda data: b"!!python/object/apply:os.getcwd []", "infer_cfg.yml cannot be read"),
    ],
)
def test_a_damaged_export_is_refused(ppyoloe, name, spoil, message):
    path = shutil.copytree(ppyoloe, Path("spoilt")) / name
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(MotError, match=f"spoilt: .*{message}"):
        mot_cli.import_model("spoilt")


def test_without_the_extra_the_error_gives_the_install_line(monkeypatch):
    monkeypatch.setattr("mot_cli.core.extras.find_spec", lambda name: None)
    Path("export").mkdir()
    for name, lacking in (("model.pdmodel", "a .pdiparams file"), ("model.pdiparams", "infer_cfg.yml")):
        Path("export", name).touch()
        with pytest.raises(MotError, match=f"export: lacks {lacking}"):
            mot_cli.import_model("export")
    Path("export/infer_cfg.yml").touch()
    with pytest.raises(MotError, match=r'pip install "\.\[paddle\]"'):
        mot_cli.import_model("export")


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        ([RESIZE, NORMALISE | {"norm_type": "none"}], Preprocess(128, 96, std=(255,) * 3, fit="stretch", padding=128)),
        (
            [RESIZE | {"keep_ratio": True}, {"type": "Pad", "size": [96, 160], "fill_value": [114.0] * 3}],
            Preprocess(160, 96),
        ),
        (
            [RESIZE | {"keep_ratio": True}, NORMALISE, {"type": "PadStride", "stride": 64}],
            Preprocess(128, 128, mean=(127.5, 102, 76.5), std=(51, 51, 63.75), padding=102),
        ),
    ],
)
def test_the_preprocessing_is_read_from_the_settings(steps, wanted):
    Path("infer_cfg.yml").write_text(yaml.safe_dump({"Preprocess": steps}))
    assert folders.read_settings(Path("infer_cfg.yml")) == (wanted, ())
