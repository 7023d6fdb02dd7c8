import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from mot_plugins.compressors.quantize import Quantize
from small_jobs import job_for, network

from mot_cli.api import Int8Rules, Verdict
from mot_cli.api.quantization import ptq, qat
from mot_cli.compression.jobs import make_job
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten


def python(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent), **variables}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("rules", "drops", "method", "precision"),
    [
        (None, [0.01], "ptq", "int8"),
        (None, [0.05, 0.02], "qat", "int8"),
        (None, [0.05, 0.06], "ptq", "int8"),
        (Int8Rules(mixed=True), [0.05, 0.04, 0.02], "mixed", "mixed"),
    ],
)
def test_auto_goes_on_only_while_over_budget_and_keeps_the_best(rules, drops, method, precision):
    left = list(drops)
    job = job_for(network(["silu"], 0), rules, judge=lambda model: Verdict(left.pop(0), 0.03, {}))
    outcome = Quantize(Quantize.Options(images=4, steps=2)).run(job)
    assert not left
    assert (outcome.facts["method"], outcome.model.precision) == (method, precision)
    assert "layers in INT8" in outcome.notes[-1]


def test_ptq_does_not_import_torch():
    code = """
import sys
from small_jobs import job_for, network
from mot_plugins.compressors.quantize import Quantize
Quantize(Quantize.Options(method="ptq", images=2)).run(job_for(network([], 0)))
print("torch" in sys.modules)
"""
    assert python(code) == "False\n"


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 has the saturating instruction")
def test_openvino_is_right_without_vnni():
    code = """
from small_jobs import error, job_for, network, outputs
from mot_cli.api.quantization import ptq
result = ptq(job_for(network(["silu", "concat"], 0)), images=4)
print(error(outputs(result.model(), result.tensors, "openvino"), outputs(result.model(), result.tensors)))
"""
    assert float(python(code, ONEDNN_MAX_CPU_ISA="AVX2")) < 0.01


def test_yolox_keeps_its_boxes_and_trains_on_labels(yolox, pets):
    job = make_job(rewritten(import_onnx(yolox), ["person"], []), [(pets, (1, 60))], labels=True)
    start = ptq(job, images=6)
    (scores,) = job.judge(start.model()).sources.values()
    assert scores["agreement"] > 0.95
    for taught in (job, replace(job, labels=False)):
        assert qat(taught, start, steps=1).model().graphs != start.model().graphs
