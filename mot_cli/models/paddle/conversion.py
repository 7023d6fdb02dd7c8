"""An exported folder as an ONNX graph, with what Paddle Inference makes of one image to hold the import against."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from ...contracts import registry
from ...contracts.detector import INPUT_KNOWN
from ...core.arrays import BOX_CLASS, BOX_SCORE, Tensor
from ...core.errors import MotError
from ...core.extras import require_extra
from ...core.model import MAIN, Model, Preprocess
from ...engines.selection import open_engine
from . import worker
from .folder import Folder, read_settings
from .inference import is_decoded

_PIXELS, _SHARE = 0.5, 0.01
_COMPARED, _AGREEING = 20, 0.5


@dataclass(frozen=True)
class Conversion:
    graph: onnx.ModelProto
    program: bytes
    """For `PaddleInference`."""
    steps: Preprocess
    labels: tuple[str, ...]
    sample: Tensor
    outputs: list[Tensor]

    @property
    def decodes(self) -> bool:
        return is_decoded(self.outputs)

    def agrees(self, model: Model) -> bool:
        """Whether most of the model's best boxes and scores are among Paddle's. True if the program decodes none."""
        if not self.decodes:
            return True
        corners, scores = (values[0] for values in self.outputs)
        family = registry.load("detector", model.detector)
        maps = open_engine(model.graphs[MAIN])(self.sample)
        found = family(model, family.Options()).decode(maps, float(np.nanmax(scores)) / 2)[:_COMPARED]
        if len(model.classes) != len(scores) or not len(found):
            return False
        placed = np.isclose(corners, found[:, None, :BOX_SCORE], _SHARE, _PIXELS).all(-1)
        scored = np.isclose(scores[found[:, BOX_CLASS].astype(int)], found[:, BOX_SCORE, None], _SHARE)
        return bool((placed & scored).any(1).mean() > _AGREEING)


def convert(folder: Folder) -> Conversion:
    require_extra("paddle", "a Paddle export")
    steps, labels = read_settings(folder.settings)
    with tempfile.TemporaryDirectory(prefix="mot-paddle-") as name:
        place = Path(name)
        command = [sys.executable, "-m", worker.__name__, *(str(path.absolute()) for path in folder.files)]
        done = subprocess.run(command, cwd=place, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if (place / worker.ERROR).exists():
            raise MotError((place / worker.ERROR).read_text("utf-8"))
        if done.returncode:
            raise MotError(f"Paddle crashed on {folder.program.name} (status {done.returncode}); export it again")
        graph = onnx.load_from_string((place / worker.GRAPH).read_bytes())
        program = (place / worker.PROGRAM).read_bytes()
        with np.load(place / worker.SAMPLE) as arrays:
            sample, *outputs = arrays.values()
    onnx.helper.set_model_props(graph, {INPUT_KNOWN: "", "names": repr(labels)})
    steps = replace(steps, width=sample.shape[3], height=sample.shape[2])
    return Conversion(graph, program, steps, labels, sample, outputs)
