"""Paddle Inference as an engine, for a program that ends in decoded boxes and scores."""

import ctypes
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from ...contracts.detector import MIN_SCORE, Detector
from ...core.arrays import Boxes, Tensor
from ...core.extras import require_extra

IMAGE = "image"
_LOADING = threading.Lock()  # Paddle keeps its programs' types in one shared table
_TAKEN_BY_PADDLE = (signal.SIGTERM, signal.SIGSEGV, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGBUS)
_SIGACTION_BYTES = 256  # more than the C structure takes on any system


def companions(width: int, height: int) -> dict[str, np.ndarray]:
    """PaddleDetection's other inputs, such that boxes stay in the input's pixels."""
    return {"im_shape": np.array([[height, width]], np.float32), "scale_factor": np.ones((1, 2), np.float32)}


def load_paddle() -> ModuleType:
    """Import Paddle, and give the program its signal handlers back.

    Paddle's own would answer SIGTERM with a stack dump, and `disable_signal_handler` leaves none at all. The C
    library is called because Python sets handlers only in the main thread, and engines are made in others.
    """
    require_extra("paddle", "a Paddle export")
    sigaction = ctypes.CDLL(None).sigaction
    with _LOADING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about tools for compiling extensions
        if loaded := sys.modules.get("paddle"):
            return loaded
        usual = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _TAKEN_BY_PADDLE}
        for number, action in usual.items():
            sigaction(number, None, action)
        try:
            import paddle
        finally:
            for number, action in usual.items():
                sigaction(number, action, None)
    return paddle


class PaddleInference:
    """For one thread."""

    def __init__(self, program: bytes, parameters: Path) -> None:
        inference = load_paddle().inference
        with _LOADING, tempfile.TemporaryDirectory(prefix="mot-paddle-") as folder:
            (path := Path(folder, "model.json")).write_bytes(program)  # it goes by the extension
            settings = inference.Config(str(path), str(parameters))
            settings.disable_glog_info()
            settings.disable_gpu()
            settings.disable_onednn()
            settings.set_cpu_math_library_num_threads(1)
            self.predictor = inference.create_predictor(settings)

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        given = {IMAGE: tensor, **companions(tensor.shape[3], tensor.shape[2])}
        for name in self.predictor.get_input_names():
            self.predictor.get_input_handle(name).copy_from_cpu(given[name])
        self.predictor.run()
        return [self.predictor.get_output_handle(name).copy_to_cpu() for name in self.predictor.get_output_names()]


def is_decoded(outputs: Sequence[Tensor]) -> bool:
    """Whether they are (1, priors, 4) corners and (1, classes, priors) scores."""
    return [values.ndim for values in outputs] == [3, 3] and outputs[0].shape[1:] == (outputs[1].shape[2], 4)


class Decoded(Detector):
    """Suppresses what the program has decoded, with the options of the imported model's family."""

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        from ...runtime.suppress import suppress

        corners, scores = (values[0] for values in maps)
        kind, prior = np.nonzero(scores >= min_score)
        boxes = np.column_stack([corners[prior], scores[kind, prior], kind])
        return suppress(boxes, self.options.iou, self.options.max_boxes)
