from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.bundling.expected import footage_frames, store_expected
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN
from mot_cli.core.preprocess import fit_image
from mot_cli.media.location import locate
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.runtime.bundle import EXPECTED, Bundle
from mot_cli.runtime.selftest import selftest
from mot_cli.workspace.context import Context

PLUGINS = {"detector": ("yolox", {}), "tracker": ("bytetrack", {})}
WALL = np.full((288, 384, 3), 140, np.uint8)


@pytest.fixture(scope="module")
def nano(yolox):
    return import_onnx(yolox, None)


@pytest.fixture(scope="module")
def street(pets):
    return cv2.VideoCapture(str(pets / "video.avi")).read()[1]


def folder_of(*images):
    Path("frames").mkdir()
    for number, image in enumerate(images, 1):
        cv2.imwrite(f"frames/{number:03}.png", image)
    return "frames"


@pytest.fixture
def bundle():
    """Made for a camera that saw nobody."""
    context = Context(sets="cpu.engine=onnxruntime")
    mot_cli.deploy(source=folder_of(WALL, WALL), target="cpu", output="bundle", context=context)
    return Bundle(Path("bundle"))


def with_outputs(bundle, change):
    engine = bundle.engines()[MAIN]
    bundle.engines = lambda: {MAIN: lambda tensor: [change(output) for output in engine(tensor)]}
    return bundle


def test_an_empty_scene_is_tested_on_rendered_people(bundle, capfd):
    selftest(bundle, [])
    assert "confident boxes differ" in (said := capfd.readouterr().err)
    assert " of 0 " not in said
    assert len(np.load(bundle.folder / EXPECTED)["tracks"]) > 20


@pytest.mark.parametrize("run_only", [False, True])
@pytest.mark.parametrize("value", [np.nan, -20])
def test_a_device_that_gives_nan_or_sees_nobody_fails(bundle, run_only, value):
    with_outputs(bundle, lambda output: np.full_like(output, value))
    bundle.model = replace(bundle.model, run_only=run_only)
    with pytest.raises(MotError, match="failed: detector"):
        selftest(bundle, [])


def test_a_graph_that_ends_in_boxes_is_judged_by_them_alone(bundle):
    with_outputs(bundle, lambda output: np.where(output < -5, 3 * output, output))
    with pytest.raises(MotError, match="failed: detector"):
        selftest(bundle, [])
    bundle.model = replace(bundle.model, run_only=True)
    selftest(bundle, [])


def test_only_a_pc_simulates_unasked(bundle, monkeypatch, capfd):
    monkeypatch.setattr(type(bundle.target), "can_simulate", True)
    monkeypatch.setattr(type(bundle.target), "present", lambda *_: False)
    monkeypatch.setattr("mot_cli.runtime.selftest.DEVICE_TREE", Path("compatible"))
    selftest(bundle, [])
    assert "in simulation" in capfd.readouterr().err
    Path("compatible").write_bytes(b"xlnx,zynqmp-smk-k26\0xlnx,zynqmp\0")
    with pytest.raises(MotError, match="failed: detector"):
        selftest(Bundle(bundle.folder), [])
    selftest(Bundle(bundle.folder), ["--simulate"])


def test_people_are_found_late_in_the_footage_and_their_heads_are_hidden(nano, street):
    model = rewritten(nano, ["person"], [])
    frames = footage_frames(locate(folder_of(*[WALL] * 40, *[street] * 6)), (1, None))
    expected = store_expected(model, PLUGINS, frames, Path(EXPECTED))
    assert (expected.real, expected.notes) == (3, [])
    stored, plain = np.load(EXPECTED), fit_image(frames[-1], model.preprocess)[0]
    changed = np.abs(stored["images"][0].astype(int) - plain).max(axis=2) > 10
    assert changed.mean() < 0.1
    for x1, y1, x2, y2 in stored["boxes0"][stored["boxes0"][:, 4] > 0.5, :4].astype(int):
        assert changed[max(y1 - 3, 0) : y1 + (y2 - y1) // 4, x1:x2].any()


def test_footage_whose_heads_the_model_cannot_hide_is_not_stored(nano, street):
    expected = store_expected(rewritten(nano, ["giraffe"], []), PLUGINS, [street], Path(EXPECTED))
    assert expected.real == 0
    assert "finds nobody" in expected.notes[0]
