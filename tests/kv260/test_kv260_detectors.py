import numpy as np
import pytest
from kv260_bundles import detector, kernels_of
from kv260_graphs import run_onnx
from mot_plugins.targets.kv260 import abi, calls, engine, vectors, writer
from mot_plugins.targets.kv260.emulator import Emulator
from mot_plugins.targets.kv260.engine_host import EngineHost


def hurried(rows):
    """Each load as early as its waits allow, which no single timing of the hardware would show to be safe."""
    computes = rows["operation"] >= abi.Operation.DENSE
    until_stored = np.r_[0, np.flatnonzero(rows["store"][computes]) + 1]
    after = np.cumsum(computes) - 0.5
    for queue in (rows["operation"] == abi.Operation.LOAD_MAP, ~computes & (rows["operation"] > 0)):
        waits = np.maximum(rows["first_wait"][queue], until_stored[rows["second_wait"][queue]])
        after[queue] = np.maximum.accumulate(waits)
    return rows[np.argsort(after, kind="stable")]


@pytest.mark.parametrize("name", ["starter", "yolox_nano", "picodet_s_416_coco", "ultraface_rfb_640"])
def test_a_real_detector_is_bit_exact_on_a_real_frame(name, shared, tmp_path):
    graph, tensor = detector(name, shared)
    facts = writer.write(engine.design(graph, [tensor]), tmp_path).facts
    (kernel,) = kernels_of(facts)
    host = EngineHost(Emulator(tmp_path).open(kernel), facts)
    vectors.check_layers(host, tmp_path, [tensor])
    assert calls.replay(host.unit, kernel, tmp_path) == 1
    host.unit.rows = hurried(host.unit.rows[: facts["rows"]])
    assert calls.replay(host.unit, kernel, tmp_path) == 1
    ours, theirs = (np.concatenate([each.ravel() for each in maps]) for maps in (host(tensor), run_onnx(graph, tensor)))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98
