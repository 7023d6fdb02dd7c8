"""Jobs on the small random networks of the pruning tests."""

import sys
from pathlib import Path

import numpy as np

from mot_cli.contracts.compressor import Job
from mot_cli.contracts.detector import Detector
from mot_cli.core.model import MAIN, Model, Preprocess
from mot_cli.core.samples import Footage, Sample
from mot_cli.engines.selection import open_engine

sys.path.append(str(Path(__file__).parents[1] / "pruning"))
from random_graphs import BLOCKS, SIDE, Builder, network

__all__ = ["BLOCKS", "SIDE", "Builder", "Cells", "error", "job_for", "network", "outputs"]


class Cells(Detector):
    """Every value of every map is a box's score, so no map may be clipped."""

    def decode(self, maps, min_score=0.01):
        boxes = np.zeros((sum(level.size for level in maps), 6))
        boxes[:, 4] = np.concatenate([level.ravel() for level in maps])
        return boxes


def job_for(graph, rules=None, judge=None, detector=Cells):
    model = Model("cells", {MAIN: graph}, Preprocess(SIDE, SIDE, mean=(127.5,) * 3, std=(64.0,) * 3), ("cell",))
    images = np.random.default_rng(0).integers(0, 256, (32, SIDE, SIDE, 3), np.uint8)
    footage = Footage("noise", [Sample(image) for image in images], [], False)
    return Job(model, model, detector, [footage], False, 0, judge, None, rules)


def outputs(model, tensors, engine="onnxruntime"):
    run = open_engine(model.graphs[MAIN], engine)
    return np.stack([np.concatenate([level.ravel() for level in run(tensor)]) for tensor in tensors])


def error(found, wanted):
    """Relative, in the root of the mean square."""
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
