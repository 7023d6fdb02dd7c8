import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from onnx.parser import parse_model

from mot_cli.engines import openvino_networks as networks
from mot_cli.engines import selection as engines
from mot_cli.models.importing import import_onnx


@pytest.fixture(scope="module")
def model(yolox):
    return import_onnx(yolox, None)


def test_the_engines_are_timed_once(model, monkeypatch):
    first = engines.measured(model.graphs["main"])
    monkeypatch.setattr(engines, "_best_time", None)
    assert engines.measured(model.graphs["main"]) == first
    assert first[engines.engine_for(model)] == min(first.values())


@pytest.mark.parametrize(("gain", "chosen"), [(1, "openvino"), (0, "onnxruntime")])
def test_a_faster_engine_that_is_wrong_is_not_chosen(model, monkeypatch, gain, chosen):
    right = engines.OpenVino.__call__
    monkeypatch.setattr(engines, "engines_for", lambda *_: ["openvino", "onnxruntime"])
    monkeypatch.setattr(engines.OpenVino, "__call__", lambda *call: [gain * each for each in right(*call)])
    tensor = np.random.default_rng(0).uniform(0, 255, (1, 3, 416, 416)).astype(np.float32)
    assert engines.engine_for(replace(model, precision="int8"), tensor) == chosen


def test_a_compiled_network_is_kept_for_later_runs_unless_it_is_damaged(model, monkeypatch):
    import openvino

    def opened():
        networks._network.cache_clear()
        return engines.open_engine(model.graphs["main"], "openvino")

    tensor = np.random.default_rng(0).uniform(0, 255, (1, 3, 416, 416)).astype(np.float32)
    first = opened()
    expected = engines.flattened(first(tensor))
    assert (engines.flattened(first.another()(tensor)) == expected).all()
    with monkeypatch.context() as patched:
        patched.setattr(openvino.Core, "compile_model", None)
        assert (engines.flattened(opened()(tensor)) == expected).all()
    saved = first.network.place
    saved.write_bytes(saved.read_bytes()[:-1000] + bytes(1000))
    assert (engines.flattened(opened().another()(tensor)) == expected).all()


def test_a_convolution_of_signed_activations_runs(capfd):
    text = """<ir_version: 7, opset_import: ["": 13]> main (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y)
        <float step = {1}, int8 zero = {0}, int8[1, 1, 1, 1] kernel = {-100}> {
            levels = QuantizeLinear(x, step, zero)
            sums = QLinearConv(levels, step, zero, kernel, step, zero, step, zero)
            y = DequantizeLinear(sums, step, zero)
        }"""
    (found,) = engines.open_engine(parse_model(text).SerializeToString())(np.full((1, 1, 2, 2), -1, np.float32))
    assert (found == 100).all()
    assert capfd.readouterr() == ("", "")


def test_openvino_reports_no_usage():
    from openvino_telemetry import Telemetry

    assert Telemetry.opted_out_by_env()


def test_openvino_starts_without_its_converter_which_still_comes_when_it_is_used():
    code = (
        "import sys; from mot_cli.engines.openvino_core import openvino_core; openvino_core(); import openvino;"
        "print('openvino_telemetry' in sys.modules, openvino.convert_model.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False convert_model\n"
