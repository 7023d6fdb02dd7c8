"""The part of an import that needs Paddle. It has a process of its own, since a damaged program can crash Paddle."""

import sys
from pathlib import Path

import cv2
import numpy as np

from ...core.arrays import Tensor
from ...core.errors import MotError, one_line
from ...core.preprocess import to_tensor
from ...engines.selection import open_engine
from ...graph.simplify import MAX_SIDE
from .folder import Folder, read_settings
from .inference import IMAGE, PaddleInference, load_paddle
from .program import INPUTS, Program
from .translate import translate

PROGRAM, GRAPH, SAMPLE, ERROR = "program.json", "graph.onnx", "sample.npz", "error.txt"
"""What it writes into its working folder. The sample is an input, followed by Paddle Inference's outputs for it."""
_SHARE, _LEAST, _AGREEING = 0.01, 1e-3, 0.9
_BLUR = 16  # pixels; plain noise would drive a network far from where it was trained


def convert(folder: Folder) -> None:
    steps, _ = read_settings(folder.settings)
    program = Program(folder.program.read_bytes() if folder.program.suffix == ".json" else _upgraded(folder.program))
    images = [one for one in program.operations if one.kind in INPUTS and one.attributes["name"] == IMAGE]
    fixed = images[0].declared()[1][2:] if images else (0, 0)
    height, width = fixed if min(fixed) > 0 else (steps.height, steps.width)
    if max(width, height) > MAX_SIDE:
        raise MotError(f"its input of {width}x{height} is over the limit of {MAX_SIDE} pixels a side")
    graph = translate(program, program.parameters(folder.parameters), width, height).SerializeToString()

    blots = np.random.default_rng(0).integers(64, 192, (height // _BLUR + 1, width // _BLUR + 1, 1), np.uint8)
    tensor = to_tensor(np.asarray(cv2.resize(blots.repeat(3, 2), (width, height)), np.uint8), steps)
    theirs = PaddleInference(program.to_bytes(), folder.parameters)(tensor)
    for ours, values in zip(open_engine(graph)(tensor), theirs, strict=True):
        if not _alike(ours, values):
            raise MotError(
                "once converted, it differs from Paddle Inference; convert it with paddle2onnx, and import that"
            )
    Path(PROGRAM).write_bytes(program.to_bytes())
    Path(GRAPH).write_bytes(graph)
    np.savez(SAMPLE, tensor, *theirs)


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    """A wrong operation changes nearly all values; rounding changes a few, where an exponential magnifies it."""
    usable = np.isfinite(theirs)
    if ours.shape != theirs.shape or not usable.any():
        return False
    return bool(np.isclose(ours[usable], theirs[usable], _SHARE, _LEAST).mean() > _AGREEING)


def _upgraded(path: Path) -> bytes:
    """A program of Paddle 2 in the form of Paddle 3."""
    paddle = load_paddle()
    program = paddle.pir.translate_to_pir(paddle.base.core.ProgramDesc(path.read_bytes()))
    paddle.base.core.serialize_pir_program(program, PROGRAM)
    return Path(PROGRAM).read_bytes()


if __name__ == "__main__":
    export = Folder(*map(Path, sys.argv[1:]))
    try:
        convert(export)
    except MotError as error:
        Path(ERROR).write_text(str(error), "utf-8")
    except Exception as error:  # Paddle's errors share no narrower base
        cause = one_line(error).strip()[:200]
        Path(ERROR).write_text(f"{export.program.name} cannot be read ({cause}); export it again", "utf-8")
