from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from mot_cli.core import options
from mot_cli.core.errors import MotError
from mot_cli.core.model import Model, Preprocess
from mot_cli.core.options import option
from mot_cli.core.spans import parse_span
from mot_cli.workspace import fingerprint
from mot_cli.workspace.context import Context


@dataclass(frozen=True)
class Sample:
    steps: int = option(3, "", low=1)
    rate: float | None = option(None, "", high=1)
    quick: bool = option(False, "")
    way: Literal["up", "down"] = option("up", "")
    table: Path | None = option(None, "")  # noqa: RUF009


def test_options_are_parsed_from_text():
    values = {"steps": "4", "rate": "0.5", "quick": "True", "way": "down", "table": "a.toml"}
    assert options.build(Sample, values, "sample") == Sample(4, 0.5, True, "down", Path("a.toml"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"steps": 1.5}, "whole number"),
        ({"steps": True}, "whole number"),
        ({"steps": 0}, "at least 1"),
        ({"rate": "nan"}, "a number"),
        ({"rate": 2}, "at most 1"),
        ({"quick": "maybe"}, "true or false"),
        ({"way": "dwon"}, "did you mean 'down'"),
        ({"step": 1}, "did you mean 'steps'"),
    ],
)
def test_a_bad_option_is_named(values, message):
    with pytest.raises(MotError, match=message):
        options.build(Sample, values, "sample")


def test_settings_come_from_flags_then_record_then_variables_then_file(monkeypatch):
    assert Context().setting("tracker") is None
    Path("mot.toml").write_text('tracker = "file"\n[camera.door]\ntracker = "camera"\n')
    assert Context().setting("tracker") == "file"
    assert Context(camera="door").setting("tracker") == "camera"
    monkeypatch.setenv("MOT_TRACKER", "variable")
    assert Context().setting("tracker") == "variable"
    assert Context().setting("tracker", None, {"tracker": "record"}) == "record"
    assert Context().setting("tracker", "flag", {"tracker": "record"}) == "flag"


def test_plugin_options_follow_the_same_order(monkeypatch):
    def engine(record=None, given=None, **settings):
        return Context(**settings).options("target", "cpu", given, record).engine

    Path("mot.toml").write_text('[cpu]\nengine = "openvino"\n')
    assert engine() == "openvino"
    monkeypatch.setenv("MOT_CPU_ENGINE", "onnxruntime")
    assert engine() == "onnxruntime"
    record = {"options": {"cpu": {"engine": "openvino"}}}
    assert engine(record) == "openvino"
    assert engine(record, sets=["cpu.engine=auto"]) == "auto"
    assert engine(record, {"engine": "onnxruntime"}, sets=["cpu.engine=auto"]) == "onnxruntime"


def test_paths_in_the_file_are_from_its_folder(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/é m.onnx").touch()
    text = '\ufeffmodel = "é m.onnx"\r\ndata = ["a.mp4"]\r\nclasses = "person, head"\r\n'
    (tmp_path / "site/mot.toml").write_bytes(text.encode())
    context = Context(config="site/mot.toml")
    assert Path(context.setting("model")) == Path("site/é m.onnx")
    assert context.setting("data") == [Path("site/a.mp4")]
    assert context.setting("classes") == ["person", "head"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "a"', "did you mean 'model'"),
        ("[bytetrak]", "did you mean 'bytetrack'"),
        ('[camera.door]\nsorce = "a"', "did you mean 'source'"),
        ("fps = -1", "at least"),
        ("model = a", "line 1"),
        ("[cpu]\nengin = 1", "did you mean 'engine'"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message):
    Path("mot.toml").write_text(text)
    with pytest.raises(MotError, match=f"mot.toml.*{message}"):
        Context().options("target", "cpu")


def test_frame_ranges():
    assert [parse_span(text) for text in ("1:397", "398:", ":5", None)] == [(1, 397), (398, None), (1, 5), (1, None)]
    for text in ("0:5", "9:3", "1-5", "7"):
        with pytest.raises(MotError, match="--frames"):
            parse_span(text)


def test_a_file_option_counts_by_its_content(tmp_path):
    keys = []
    for content in ("a", "b"):
        (tmp_path / "file").write_text(content)
        keys.append(fingerprint.plugin("target", "cpu", {"table": tmp_path / "file"}))
    assert keys[0] != keys[1]


def test_a_model_file_holds_the_whole_model():
    original = Model("yolox", {"main": b"float"}, Preprocess(64, 32), ("person",), {"strides": [8]})
    parts = {"precision": "int8", "float_graphs": {"main": b"float"}, "lineage": ({"stage": "quantize"},)}
    model = Model("yolox", {"main": b"int8"}, Preprocess(64, 32), ("person",), original=original, **parts)
    assert Model.from_bytes(model.to_bytes()) == model
    with pytest.raises(MotError, match="damaged"):
        Model.from_bytes(model.to_bytes()[:-30])
