"""The host's side of a cascade's streaming kernels, on the board or in the C simulation. It runs in bundles."""

from collections.abc import Mapping, Sequence
from math import floor

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import MotError, Preprocess
from mot_cli.api.arrays import Tensor, to_image

from .abi import HIGHEST, LOWEST
from .kernels import Facts, Unit
from .network import Grid

PIXELS, RECORDS = "pixels", "records"
RECORD = np.dtype([("cell", "<u4"), ("logits", "i1", 2), ("offsets", "i1", 4), ("spare", "i1", 6)])
"""As `collect` in tokens.h writes it. The first of a launch holds only the number of the others, as its cell."""
KEEP_ALL, KEEP_NONE = LOWEST - HIGHEST, HIGHEST - LOWEST + 1


def engines(units: Mapping[str, Unit], facts: Facts) -> dict[str, "StageHost"]:
    return {name: StageHost(unit, **facts["stages"][name]) for name, unit in units.items()}


class StageHost:
    """The kernel normalises, quantizes and thresholds, which leaves the ARM a copy in and a few records out."""

    def __init__(
        self,
        unit: Unit,
        batch: int,
        size: Sequence[int],
        cells: Sequence[int],
        grids: Sequence[tuple[float, int]],
        steps: Facts,
    ) -> None:
        self.unit, self.batch, self.size, self.cells = unit, batch, tuple(size), tuple(cells)
        self.logits, self.offsets = (Grid(*grid) for grid in grids)
        self.steps = Preprocess(size[1], size[0], steps["channels"], tuple(steps["mean"]), tuple(steps["std"]))

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        """The kernel takes pixels, so the tensor is turned back into those that it was made of."""
        return self.on_pixels(np.stack([to_image(item[None], self.steps) for item in tensor]))

    def on_pixels(self, images: NDArray[np.uint8]) -> Sequence[Tensor]:
        launches = [self._launch(images[at : at + self.batch], KEEP_ALL) for at in range(0, len(images), self.batch)]
        records = np.concatenate(launches).view(RECORD).reshape(len(images), *self.cells)
        return [values.transpose(0, -1, *range(1, records.ndim)) for values in self._decoded(records)]

    def above(self, images: NDArray[np.uint8], margin: float) -> tuple[NDArray[np.int64], Tensor, Tensor]:
        """The cells whose second logit leads by `margin` (or by up to one step less), with logits and offsets."""
        least = floor(min(max(margin / self.logits.scale, KEEP_ALL), KEEP_NONE))
        records = self._launch(images, least).view(RECORD)
        return records["cell"].astype(np.int64), *self._decoded(records)

    def _launch(self, images: NDArray[np.uint8], least: int) -> NDArray[np.int8]:
        if images.shape[1:] != (*self.size, 3):
            raise MotError(f"the kernel was compiled for images of {[*self.size, 3]}, not {list(images.shape[1:])}")
        self.unit.write(PIXELS, 0, images)
        self.unit.run(len(images), least)
        kept = int(self.unit.read(RECORDS, 0, RECORD.itemsize).view(RECORD)["cell"][0])
        return self.unit.read(RECORDS, RECORD.itemsize, kept * RECORD.itemsize) if kept else np.empty(0, np.int8)

    def _decoded(self, records: NDArray[np.void]) -> tuple[Tensor, Tensor]:
        return self.logits.decode(records["logits"]), self.offsets.decode(records["offsets"])
