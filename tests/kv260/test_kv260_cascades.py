"""The streaming kernels of the real cascades."""

from dataclasses import replace

import numpy as np
import pytest
from kv260_stages import check, traced, write
from kv260_testbench import AARCH64, testbench
from mot_plugins.detectors.mtcnn import Mtcnn, MtcnnLite
from mot_plugins.targets.kv260 import estimate, streaming
from mot_plugins.targets.kv260.streaming.planner import plan

from mot_cli.api import Model
from mot_cli.api.arrays import to_tensor
from mot_cli.compression.quantization.calibration import calibrate, observe
from mot_cli.compression.quantization.layout import Layout
from mot_cli.compression.quantization.prepare import prepare
from mot_cli.compression.quantization.writer import Scheme
from mot_cli.compression.quantization.writer import write as write_int8
from mot_cli.models.importing import import_checkpoint

PAPER = {"LUT": 91_292, "BRAM36": 126.5, "DSP": 502}
SMALL = 48, 36


def quantized(model):
    """For a small frame, which is quick to calibrate."""
    model, graphs = Mtcnn.resize(model, *SMALL), {}
    for name, graph in model.graphs.items():
        layout = Layout(prepare(graph))
        pixels = np.random.default_rng(0).integers(0, 256, (*layout.shape(layout.input)[2:], 3), np.uint8)
        seen = observe(layout, to_tensor(pixels, model.preprocess)[None])
        graphs[name] = write_int8(layout, Scheme(calibrate(layout, seen, "minmax", False, {}), False))
    return replace(model, graphs=graphs, precision="int8")


def planned(model, size):
    return plan(streaming.stages(Mtcnn.resize(model, *size)))


def used(pipelines):
    return estimate.total(row.resources for each in pipelines for row in each.rows()).by_unit()


@pytest.fixture(scope="module")
def lite():
    return quantized(Model.from_bytes(MtcnnLite.packaged().read_bytes(), "mtcnn-lite"))


def test_lite_at_640x480_is_bit_exact_and_estimated_below_the_papers_resources(lite, tmp_path):
    pipelines = planned(lite, (640, 480))
    for unit in PAPER:
        assert used(pipelines)[unit] < PAPER[unit]
    write(pipelines, tmp_path)
    simulation = traced(pipelines, tmp_path, "-O1")
    for pipeline in pipelines:
        check(simulation, pipeline)


def test_lite_is_bit_exact_on_aarch64(lite, tmp_path):
    write(planned(lite, SMALL), tmp_path)
    testbench(tmp_path, AARCH64)


@pytest.mark.parametrize("variant", ["no-se", "full-se"])
def test_lites_variants_fit_and_their_first_stage_is_bit_exact(variant, tmp_path):
    model = quantized(MtcnnLite.create_variant(variant, ["face"]))
    assert used(planned(model, (640, 480)))["LUT"] < PAPER["LUT"]
    first = planned(model, SMALL)[:1]
    write(first, tmp_path)
    check(traced(first, tmp_path), first[0])


def test_the_original_fits_with_its_dense_layer_in_uram_and_is_bit_exact(shared, tmp_path):
    folder = shared / "models/mtcnn"
    pipelines = planned(quantized(import_checkpoint(folder, parts=sorted(folder.glob("*.pt")))), (640, 480))
    assert [buffer.name for buffer in pipelines[-1].kernel.buffers] == ["pixels", "records", "weights"]
    write(pipelines[1:], tmp_path)  # its P-Net has no other kinds of layer
    simulation = traced(pipelines[1:], tmp_path)
    for pipeline in pipelines[1:]:
        check(simulation, pipeline)
