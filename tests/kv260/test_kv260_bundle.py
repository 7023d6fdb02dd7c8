import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from kv260_bundles import Bundle, model_of, target
from kv260_graphs import random_net
from mot_plugins.targets.kv260 import Kv260
from mot_plugins.targets.kv260.engine_host import PROGRAM, WEIGHTS
from mot_plugins.targets.kv260.kernels import DATA

from mot_cli.api import MAIN, Build, MotError

TARGET = target()


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path / "a bundle's $folder")


def sources(folder):
    return {path.name: path.read_bytes() for path in (folder / "hls").iterdir() if path.is_file()}


def test_two_models_give_the_same_source_and_names_never_enter_it(tmp_path):
    bundle = Bundle(tmp_path / "one")
    net, outputs = random_net(1)
    graph = onnx.load_from_string(net.graph(*outputs))
    for node in graph.graph.node:
        node.name += '"*/\n#error $(name) [name]'
    TARGET.build(Build(model_of(graph.SerializeToString(), ('a"b',)), tmp_path / "other", [net.tensor]))
    assert sources(tmp_path / "other") == sources(bundle.folder)
    assert "engine.v" in sources(bundle.folder)
    assert (tmp_path / "other" / PROGRAM).read_bytes() != (bundle.folder / PROGRAM).read_bytes()


def test_selftest_passes_then_fails_once_a_weight_is_changed_by_one(bundle):
    assert "bit for bit" in bundle.selftest()[0]
    bundle.flip(WEIGHTS, 0)
    with pytest.raises(MotError, match=r"differs from the integer reference at layer 0 \(Conv node"):
        bundle.selftest()


def test_selftest_names_a_changed_file(bundle):
    for name in ("engine_calls.bin", "program.bin"):
        bundle.flip(DATA / name, 0)
        with pytest.raises(MotError, match=name):
            bundle.selftest()


def test_threads_do_not_disturb_each_other(bundle):
    opener = bundle.engines()

    def results(tensor):
        engine = opener()[MAIN]
        return {engine(tensor)[0].tobytes() for _ in range(20)}

    alone = list(map(results, bundle.tensors))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(results, bundle.tensors)) == alone
    assert len(alone[0] | alone[1]) == 2
    with pytest.raises(MotError, match="compiled for an input of"):
        opener()[MAIN](np.zeros((1, 3, 4, 4), np.float32))


def test_the_emulator_needs_no_program(bundle, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert bundle.selftest()[0].startswith("the emulator equals")


def test_only_a_wholly_int8_model_is_chosen(bundle):
    assert TARGET.choose(bundle.model, None) is bundle.model
    for change, message in (
        ({"precision": "float"}, "add `mot quantize`"),
        ({"precision": "mixed"}, "keeps some in float"),
        ({"graphs": {"a": b"", "b": b""}}, "one graph"),
    ):
        with pytest.raises(MotError, match=message):
            TARGET.choose(replace(bundle.model, **change), None)


def test_the_bundle_says_what_is_unproven(bundle):
    assert "Nothing in this bundle has been placed, routed or run on a board" in bundle.built.readme
    assert "nothing was placed, routed or run on a board" in bundle.built.notes[-1]
    assert "by formula" in bundle.built.notes[-2] and "synthesized by Yosys" in bundle.built.notes[-2]
    assert "Nothing was placed, routed or run on a board" in (bundle.folder / "PERFORMANCE.md").read_text()


def test_the_bundles_modules_import_nothing_else_of_the_plugin_and_no_heavy_library():
    code = f"import sys, {', '.join(Kv260.bundle_modules)}; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert not loaded & {"onnx", "onnxruntime", "torch", "scipy"}
    assert {name for name in loaded if ".kv260." in name} == set(Kv260.bundle_modules)
