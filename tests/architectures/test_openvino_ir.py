import json
import subprocess
from ast import literal_eval
from pathlib import Path

import numpy as np
import openvino
import pytest
from openvino import opset13 as ops

from mot_cli import MotError
from mot_cli.engines.selection import measured, open_engine
from mot_cli.models.containers import find_container

KERNEL = np.random.default_rng(0).standard_normal((5, 3, 3, 3)).astype(np.float32)


def write_ir(shape=(1, 3, 8, 8), kind=np.float32, name="model"):
    """A convolution, and the places of its positive results, whose number depends on the image."""
    image = ops.parameter(list(shape), kind, name="image")
    maps = ops.convolution(ops.convert(image, np.float32), KERNEL, [1, 1], [0, 0], [0, 0], [1, 1])
    network = openvino.Model([maps, ops.non_zero(ops.relu(maps), "i32")], [image])
    network.set_rt_info("person traffic_light", ["model_info", "labels"])
    Path("ir").mkdir(exist_ok=True)
    openvino.save_model(network, f"ir/{name}.xml", compress_to_fp16=False)
    return openvino.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


@pytest.mark.parametrize(("shape", "kind"), [((1, 3, 6, 10), np.float32), ((-1, 3, -1, -1), np.uint8)])
def test_an_ir_computes_what_openvino_does_on_every_thread(shape, kind):
    compiled = write_ir(shape, kind)
    Path("ir/metadata.yaml").write_text("imgsz:\n- 6\n- 10\n")
    image = np.random.default_rng(0).integers(0, 256, (1, 3, 6, 10))
    engine = open_engine(find_container(Path("ir")).read().SerializeToString())
    for each in (engine, engine.another()):
        for ours, theirs in zip(each(image.astype(np.float32)), compiled(image.astype(kind)).to_tuple(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_it_is_found_by_any_of_its_names_and_states_its_classes():
    write_ir()
    (found,) = {find_container(Path(name)) for name in ("ir", "ir/model.xml", "ir/model.bin")}

    def names():
        return literal_eval(next(entry.value for entry in found.read().metadata_props if entry.key == "names"))

    assert names() == {0: "person", 1: "traffic light"}
    Path("ir/metadata.yaml").write_text("names:\r\n  0: tête\r\n  1: 7\r\n", "utf-8-sig")
    assert names() == {0: "tête", 1: "7"}
    assert Path("ir/metadata.yaml") in found.files


def test_only_openvino_runs_it():
    write_ir()
    graph = find_container(Path("ir")).read().SerializeToString()
    assert list(measured(graph)) == ["openvino"]
    with pytest.raises(MotError, match="only the openvino engine runs"):
        open_engine(graph, "onnxruntime")


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("model.bin", None, "model.bin, are not beside it"),
        ("model.bin", lambda data: data[:100], "OpenVINO cannot read it with model.bin"),
        ("model.xml", lambda data: data[:500], "OpenVINO cannot read it"),
        ("model.xml", lambda data: data.replace(b'"ReLU"', b'"Custom"'), "Custom"),
        ("model.xml", lambda data: b"<annotations/>", "not an OpenVINO IR"),
        ("metadata.yaml", lambda data: b"names: [", "metadata.yaml: cannot be read"),
        ("metadata.yaml", lambda data: b"a: &a [1]\nnames: *a", "aliases"),
    ],
)
def test_a_faulty_ir_is_explained(file, change, cause):
    write_ir()
    (path := Path("ir", file)).touch()
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(MotError, match=cause):
        find_container(Path("ir/model.xml")).read()


def test_a_folder_of_two_asks_which():
    write_ir(), write_ir(name="other")
    with pytest.raises(MotError, match="holds 2 OpenVINO models"):
        find_container(Path("ir"))


def test_a_real_ir_is_stored_and_runs_in_a_bundle(shared, pets, mot):
    record = mot("import", shared / "models/others/yolo11n_int8_ir").stdout
    mot("export", "-o", "ir.mot", stdin=record)
    tracked = mot("track", pets, "--model", "ir.mot", "--frames", "700:703").stdout
    assert json.loads(mot("eval", stdin=tracked).stdout)["metrics"]["AP50"] > 0.8
    mot("deploy", "--target", "cpu", "-o", "bundle", stdin=tracked)
    done = subprocess.run(["bundle/selftest"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
