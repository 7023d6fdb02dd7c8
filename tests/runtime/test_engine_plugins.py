"""Engines from other packages, and the CUDA engine on a stand-in for ONNX Runtime's provider."""

import ctypes
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx.parser import parse_model

from mot_cli.api import MAIN, Model, MotError, Preprocess
from mot_cli.api import engines as api
from mot_cli.contracts import registry
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.engines import cuda, selection

GRAPH = parse_model(
    '<ir_version: 7, opset_import: ["": 13]> main (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) {y = Sqrt(x)}'
).SerializeToString()
MODEL = Model("any", {MAIN: GRAPH}, Preprocess(8, 8), ("person",))
PLUGIN = '''
from mot_cli.api import hookimpl
from mot_cli.api.engines import EnginePlugin, open_session


class Unoptimized(EnginePlugin):
    """Each node as it is written."""

    def __init__(self, graph):
        super().__init__(graph)
        self.session = open_session(graph, rewrites=False)
        self.input = self.session.get_inputs()[0]
        self.shape = tuple(self.input.shape)

    def __call__(self, tensor):
        return self.session.run(None, {self.input.name: tensor})


@hookimpl
def mot_engine():
    return Unoptimized
'''


def test_another_packages_engine_is_listed_and_detects(mot, tmp_path):
    Path("mot_unoptimized.py").write_text(PLUGIN)
    (info := Path("mot_unoptimized-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: mot-unoptimized\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mot.engines]\nunoptimized = mot_unoptimized\nbroken = mot_absent\n")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    listed = mot("plugins", "engines", env=env)
    assert "unoptimized (mot-unoptimized): Each node as it is written." in listed.stdout
    assert "'broken'" in listed.stderr

    write_sequence(Path("scene"), 2)
    found = mot("detect", "scene", "--engine", "unoptimized", env=env)
    assert "unoptimized" in found.stderr and json.loads(found.stdout)["detections"]
    assert "did you mean 'unoptimized'" in mot("detect", "scene", "--engine", "unoptimised", env=env, ok=False).stderr


@pytest.fixture
def gpu(monkeypatch):
    """Sessions that claim the provider as ONNX Runtime's do, and whose work takes no CPU time."""

    class Session(onnxruntime.InferenceSession):
        starts, gain, seconds, opened = True, 1, 0, 0

        def __init__(self, graph, settings, providers):
            super().__init__(graph, settings, providers=["CPUExecutionProvider"])
            self.on_gpu = providers[0][0] == cuda.PROVIDER and self.starts
            type(self).opened += providers[0][0] == cuda.PROVIDER
            if providers[0][0] == cuda.PROVIDER and not self.starts:
                print("*************** EP Error ***************\nEP Error CUDA failure 100: no device")

        def get_providers(self):
            return [cuda.PROVIDER] * self.on_gpu + super().get_providers()

        def run(self, *request):
            time.sleep(self.seconds * self.on_gpu)
            return [each * (self.gain if self.on_gpu else 1) for each in super().run(*request)]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(cuda.Cuda, "missing", lambda: None)
    selection._warn_once.cache_clear()
    return Session


@pytest.fixture
def slow_processor(monkeypatch):
    timed = selection._best_time
    monkeypatch.setattr(selection, "_best_time", lambda graph, name: timed(graph, name) + 1e6 * (name != "cuda"))


def test_a_faster_gpu_is_chosen_but_not_for_a_bundle(gpu, slow_processor):
    assert selection.engine_for(MODEL) == "cuda"
    assert api.engine_for(MODEL) in ("onnxruntime", "openvino")
    assert not selection.open_engine(GRAPH, "cuda").session._enable_fallback


def test_waiting_for_a_gpu_counts_as_its_time(gpu):
    gpu.seconds = 0.02
    assert selection.measured(GRAPH)["cuda"] >= 20


@pytest.mark.parametrize("tensor", [None, np.arange(192, dtype=np.float32).reshape(1, 3, 8, 8)])
def test_a_gpu_that_computes_wrongly_is_not_chosen(gpu, slow_processor, capsys, tensor):
    gpu.gain = 1.05
    assert selection.engine_for(MODEL, tensor) != "cuda"
    assert "cuda is faster, but computes this model wrongly" in capsys.readouterr().err


def test_a_provider_that_does_not_start_is_never_run_on_the_processor(gpu, slow_processor, capsys):
    gpu.starts = False
    with pytest.raises(MotError, match="CUDA failure 100"):
        selection.fastest_engines(MODEL, "cuda")
    assert selection.engine_for(MODEL) != "cuda"
    said = capsys.readouterr()
    assert "did not start" in said.err and not said.out
    gpu.starts = True  # its libraries have been installed since
    assert selection.engine_for(MODEL) == "cuda"
    gpu.starts = False  # its timing is known by now
    assert selection.engine_for(MODEL) != "cuda"


def test_a_gpu_that_lost_is_not_opened_again(gpu):
    gpu.seconds = 0.02
    selection.fastest_engines(MODEL)
    selection.fastest_engines(MODEL)
    assert gpu.opened == 1


def test_without_a_driver_cuda_says_what_is_missing(monkeypatch):
    def absent(name):
        raise OSError(name)

    monkeypatch.setattr(ctypes, "CDLL", absent)
    assert "cuda" not in selection.usable_engines()
    with pytest.raises(MotError, match=r"cuda engine cannot run here: .*(onnxruntime-gpu|driver)"):
        selection.open_engine(GRAPH, "cuda")


def test_the_built_in_engines_need_no_entry_points(monkeypatch):
    assert {name: registry.load("engine", name) for name in selection._BUILT_IN} == selection._BUILT_IN
    monkeypatch.setattr(registry, "installed", lambda kind: {})  # as in a bundle
    (root,) = selection.fastest_engines(MODEL)()[MAIN](np.full((1, 3, 8, 8), 4, np.float32))
    np.testing.assert_allclose(root, 2)
