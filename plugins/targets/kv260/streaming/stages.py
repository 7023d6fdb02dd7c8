"""One network of a cascade as its kernel's caller sees it: the arguments, and the reference's results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import Preprocess
from mot_cli.api.arrays import Image, to_tensor

from .. import reference
from ..design import Call, Part
from ..network import Network
from ..streaming_host import KEEP_ALL, PIXELS, RECORD, RECORDS


@dataclass(frozen=True)
class Stage:
    name: str
    network: Network
    steps: Preprocess
    batch: int
    """The most items in one launch."""
    load: int
    """The items of the frame that the kernel is sized for."""

    @cached_property
    def codes(self) -> NDArray[np.int8]:
        """For each channel of the network's input, the code of each pixel value."""
        greys = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, -1, 3)
        return self.network.input.grid.encode(to_tensor(greys, self.steps)[0, :, 0])

    def facts(self) -> dict[str, object]:
        """The arguments of `StageHost`."""
        steps, network = self.steps, self.network
        return {
            "batch": self.batch,
            "size": network.input.map.shape[1:],
            "cells": network.output_shapes[0][2:],
            "grids": [list(output.grid) for output in network.outputs],
            "steps": {"channels": steps.channels, "mean": steps.mean, "std": steps.std},
        }

    def records(self, images: Sequence[Image]) -> NDArray[np.void]:
        """Of every cell, by the integer reference."""
        network, cells = self.network, self.network.outputs[0].map.pixels
        records = np.zeros((len(images), cells), RECORD)
        records["cell"] = np.arange(records.size).reshape(records.shape)
        for image, own in zip(images, records, strict=True):
            maps = reference.run(network, network.input.grid.encode(to_tensor(image, self.steps)[0]))
            own["logits"], own["offsets"] = (maps[output.map].reshape(-1, cells).T for output in network.outputs)
        return records.ravel()

    def call(self, images: Sequence[Image], share: float = 1.0) -> Call:
        """A launch that keeps about this share of the cells."""
        records = self.records(images)
        leads = np.diff(records["logits"].astype(int))[:, 0]
        least = KEEP_ALL if share == 1 else int(np.quantile(leads, 1 - share))
        kept = records[leads >= least]
        header = np.zeros(1, RECORD)
        header["cell"] = len(kept)
        expected = np.frombuffer(header.tobytes() + kept.tobytes(), np.int8)
        return Call([Part(PIXELS, 0, np.stack(images))], (len(images), least), [Part(RECORDS, 0, expected)])
