import numpy as np
import pytest
from kv260_bundles import detector, kernels_of
from kv260_graphs import run_onnx
from mot_plugins.targets.kv260 import calls, engine, vectors, writer
from mot_plugins.targets.kv260.emulator import Emulator
from mot_plugins.targets.kv260.engine_host import EngineHost


@pytest.mark.parametrize("name", ["starter", "yolox_nano", "picodet_s_416_coco", "ultraface_rfb_640"])
def test_a_real_detector_is_bit_exact_on_a_real_frame(name, shared, tmp_path):
    graph, tensor = detector(name, shared)
    facts = writer.write(engine.design(graph, [tensor]), tmp_path).facts
    (kernel,) = kernels_of(facts)
    host = EngineHost(Emulator(tmp_path).open(kernel), facts)
    vectors.check_layers(host, tmp_path, [tensor])
    assert calls.replay(host.unit, kernel, tmp_path) == 1
    ours, theirs = (np.concatenate([each.ravel() for each in maps]) for maps in (host(tensor), run_onnx(graph, tensor)))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98
