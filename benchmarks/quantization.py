"""What INT8 costs in ground-truth accuracy, and how PTQ, QAT and a float fine-tune of the same length compare.

Run: MOT_TEST_DATA=... python benchmarks/quantization.py [auto] [training] [options]
`auto` checks the targets and is the default; the other two compare the methods and the options.
"""

import os
import sys
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
from markdown_rows import header, row
from mot_plugins.compressors.quantize import Quantize

from mot_cli.api import MAIN, Int8Rules, Job, Model
from mot_cli.api.quantization import execution, ptq, qat
from mot_cli.compression.jobs import make_job
from mot_cli.core.samples import Sample
from mot_cli.datasets import labelled
from mot_cli.engines.selection import latencies
from mot_cli.metrics.ap import average_precision
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.models.predictions import confident, detections

MAX_LOSS, MAX_PTQ_SECONDS = 0.01, 60
LAST_LEARNT, MIN_FACE = 397, 50
PETS, WIDER = "data/mot15/train/PETS09-S2L1", "data/widerface"
DETECTORS = {
    "YOLOX-Nano": ("yolox_nano", "person", PETS),
    "PicoDet-S": ("picodet_s_416_coco", "person", PETS),
    "UltraFace": ("ultraface_rfb_640", "face", WIDER),
}
VARIANTS = {
    "defaults": {},
    "`--calibrator minmax`": {"calibrator": "minmax"},
    "`--calibrator percentile`": {"calibrator": "percentile"},
    "`--calibrator entropy`": {"calibrator": "entropy"},
    "`--correction bias`": {"correction": "bias"},
    "`--correction none`": {"correction": "none"},
}


@dataclass
class Case:
    job: Job
    test: list[Sample]

    def __post_init__(self) -> None:
        self.original = detections(self.job.original, self.test)

    def scores(self, model: Model | None = None) -> list[float]:
        """AP50 and AP50:95 on the ground truth, and AP50:95 on the float model's confident boxes."""
        found = detections(model, self.test) if model else self.original
        truth = average_precision(found, [one.labels for one in self.test], [one.ignored for one in self.test])
        return [truth["AP50"], truth["AP50:95"], average_precision(found, confident(self.original))["AP50:95"]]


@cache
def case(name: str) -> Case:
    file, kind, folder = DETECTORS[name]
    root = Path(os.environ["MOT_TEST_DATA"])
    model = rewritten(import_onnx(root / f"models/{file}.onnx"), [kind], [])
    labels = labelled(root / folder, [kind], "val")
    if labels.images:
        test = [Sample(cv2.imread(str(path)), *labels.boxes(n, MIN_FACE)) for n, path in enumerate(labels.images, 1)]
        return Case(make_job(model, [(root / folder, None)]), test)
    video = cv2.VideoCapture(str(root / folder / "video.avi"))
    frames = ((number, video.read()[1]) for number in range(1, labels.count + 1))
    test = [Sample(image, *labels.boxes(number)) for number, image in frames if number > LAST_LEARNT]
    return Case(make_job(model, [(root / folder / "video.avi", (1, LAST_LEARNT))]), test)


def auto() -> bool:
    header("model", "float AP50", "INT8 AP50", "method", "seconds", "float ms", "INT8 ms", "layers in INT8", "target")
    met = []
    for name in DETECTORS:
        job, start = case(name).job, time.perf_counter()
        outcome = Quantize(Quantize.Options()).run(job)
        seconds, method = time.perf_counter() - start, outcome.facts["method"]
        before, after = case(name).scores()[0], case(name).scores(outcome.model)[0]
        times = [min(latencies(m.graphs[MAIN]).items(), key=lambda item: item[1]) for m in (job.model, outcome.model)]
        layers = "{} of {}".format(*execution(outcome.model.graphs[MAIN], times[1][0]).layers)
        met.append(before - after <= MAX_LOSS and (method != "ptq" or seconds < MAX_PTQ_SECONDS))
        speeds = (f"{milliseconds:.1f} ({engine})" for engine, milliseconds in times)
        row(name, before, after, method, f"{seconds:.0f}", *speeds, layers, "pass" if met[-1] else "FAIL")
    return all(met)


def training() -> bool:
    from mot_cli.api.training import Lessons, Network, recover
    from mot_cli.compression.quantization.qat import RATE

    header("model", "form", "AP50", "AP50:95", "likeness")
    steps = Quantize.Options().steps
    for name in DETECTORS:
        job, scores = case(name).job, case(name).scores
        start = ptq(job)
        row(name, "float", *scores())
        row(name, "PTQ", *scores(start.model()))
        row(name, "QAT", *scores(qat(job, start, steps).model()))
        # Without labels a float model is its own teacher and has nothing to learn, so the control needs them.
        if name == "YOLOX-Nano":
            root = Path(os.environ["MOT_TEST_DATA"])
            taught = make_job(job.model, [(root / PETS, (1, LAST_LEARNT))], labels=True)
            row(name, "QAT, with labels", *scores(qat(taught, start, steps).model()))
            network = Network(start.source.graphs[MAIN])
            recover(network, Lessons(taught, start.source), steps, RATE)
            tuned = start.source.with_graph(network.export().SerializeToString())
            row(name, "float fine-tune, with labels", *scores(tuned))
    return True


def options() -> bool:
    header("YOLOX-Nano, `--method ptq`", "AP50", "AP50:95", "likeness")
    yolox = case("YOLOX-Nano")
    for name, values in VARIANTS.items():
        row(name, *yolox.scores(ptq(yolox.job, **values).model()))
    row("`--target cpu`", *yolox.scores(ptq(replace(yolox.job, int8=Int8Rules(symmetric=False))).model()))
    return True


if __name__ == "__main__":
    parts = {"auto": auto, "training": training, "options": options}
    results = [parts[name]() for name in sys.argv[1:] or ["auto"]]
    sys.exit(not all(results))
