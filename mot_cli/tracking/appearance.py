"""Appearance vectors of boxes, from any ONNX embedder."""

import math
from pathlib import Path

import numpy as np

from ..core.arrays import ID, Image, Tensor
from ..core.errors import MotError, one_line
from ..core.model import Preprocess
from ..core.preprocess import to_tensor
from .overlap import Floats

SCALINGS = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "0-1": ((0.0, 0.0, 0.0), (255.0, 255.0, 255.0)),
    "0-255": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}
"""Means and deviations of red, green and blue."""
_USUAL_HEIGHT, _USUAL_WIDTH = 256, 128  # for a model that leaves them open


def unit_rows(vectors: Floats) -> Floats:
    """Rows of length 1; zeros for those that are zero or not finite."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=np.isfinite(lengths) & (lengths > 0))


def with_templates(tracks: Floats, first: int, length: int) -> Floats:
    """A table of tracks with room for a vector of this length, from column `first` to its end."""
    if (before := tracks.shape[1] - first) not in (0, length):
        raise MotError(f"embeddings must keep one length: they had {before} values, and now have {length}")
    return tracks if before else np.pad(tracks, ((0, 0), (0, length)))


class Embedder:
    """A model whose input is a batch of RGB crops, channels first or last, and whose first output is their vectors."""

    def __init__(self, path: Path, scaling: str = "imagenet") -> None:
        from ..engines.selection import open_engine

        self.path = path
        try:
            self.engine = open_engine(path.read_bytes())
        except OSError as error:
            raise MotError(f"cannot read the embedder {path}: {error.strerror}") from None
        except MotError as error:
            raise MotError(f"the embedder {path}: {error}") from None
        shape = [size if isinstance(size, int) and size > 0 else None for size in self.engine.shape]
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise MotError(f"the embedder {path} must take (batch, 3, height, width), not {self.engine.shape}")
        self.channels_last = shape[1] != 3
        height, width = shape[1:3] if self.channels_last else shape[2:]
        self.batch = shape[0] or 1  # on one core, larger batches only spill out of the cache
        mean, std = SCALINGS[scaling]
        self.steps = Preprocess(
            width=width or _USUAL_WIDTH, height=height or _USUAL_HEIGHT, channels="rgb", mean=mean, std=std
        )

    def __call__(self, frame: Image, boxes: Floats) -> Floats:
        """One vector for each of one or more boxes; zeros for a box outside the frame."""
        return np.vstack([self._batch(frame, boxes[at : at + self.batch]) for at in range(0, len(boxes), self.batch)])

    def _batch(self, frame: Image, boxes: Floats) -> Floats:
        import cv2

        crops = np.zeros((self.batch, self.steps.height, self.steps.width, 3), np.uint8)
        inside = np.zeros((len(boxes), 1), bool)
        for index, (x1, y1, x2, y2) in enumerate(np.maximum(boxes[:, :ID], 0).tolist()):
            crop = frame[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
            if crop.size:
                crops[index], inside[index] = cv2.resize(crop, (self.steps.width, self.steps.height)), True
        return np.where(inside, self._run(to_tensor(crops, self.steps))[: len(boxes)], 0.0)

    def _run(self, tensor: Tensor) -> Floats:
        if self.channels_last:
            tensor = np.ascontiguousarray(tensor.transpose(0, 2, 3, 1))
        try:
            return np.array(self.engine(tensor)[0], np.float64).reshape(self.batch, -1)
        except Exception as error:  # the engine's own errors share no narrower base
            raise MotError(f"the embedder {self.path} failed on float32 crops: {one_line(error)}") from error
