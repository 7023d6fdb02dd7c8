import cv2
import numpy as np
import pytest
from kv260_bundles import any_engine, kernels_of
from kv260_graphs import run_onnx
from mot_plugins.targets.kv260 import calls, engine, vectors, writer
from mot_plugins.targets.kv260.engine_host import EngineHost

from mot_cli.api import MAIN, Model
from mot_cli.api.arrays import fit_image, to_tensor
from mot_cli.compression.quantization.calibration import calibrate, observe
from mot_cli.compression.quantization.layout import Layout
from mot_cli.compression.quantization.writer import Scheme, write
from mot_cli.contracts import registry
from mot_cli.models.importing import import_onnx


def starter():
    return Model.from_bytes(registry.load("detector", "starter").packaged().read_bytes(), "starter")


@pytest.mark.parametrize("name", ["starter", "yolox_nano", "picodet_s_416_coco", "ultraface_rfb_640"])
def test_a_real_detector_is_bit_exact_on_a_real_frame(name, shared, tmp_path):
    model = starter() if name == "starter" else import_onnx(shared / f"models/{name}.onnx")
    image = cv2.imread(str(shared / "data/mot15/train/TUD-Campus/img1/000001.jpg"))
    tensor = to_tensor(fit_image(image, model.preprocess)[0], model.preprocess)
    layout = Layout(model.graphs[MAIN])
    graph = write(layout, Scheme(calibrate(layout, observe(layout, tensor[None]), "minmax", False, {}), False))

    facts = writer.write(engine.design(graph, [tensor]), tmp_path).facts
    (kernel,) = kernels_of(facts)
    host = EngineHost(any_engine(tmp_path, 2).open(kernel), facts)
    vectors.check_layers(host, tmp_path, [tensor])
    assert calls.replay(host.unit, kernel, tmp_path) == 1
    ours, theirs = (np.concatenate([each.ravel() for each in maps]) for maps in (host(tensor), run_onnx(graph, tensor)))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98
