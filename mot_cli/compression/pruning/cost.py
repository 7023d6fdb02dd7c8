"""An estimate of a graph's time as its groups get narrower. It only orders choices; results are measured."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...contracts.accelerator import Accelerator
from ...graph.edit import attribute
from ..quantization.layout import POINTWISE
from .channels import Channels

LANES = 16  # floats in an AVX-512 register, and two of AVX2 or four of NEON; engines pad channels to whole registers
_PADDED_SHARE = 0.85
_STORE = 12  # writing and reading one value back takes as long as this many multiply-adds
_DEPTHWISE = 3  # times slower for each multiply-add, since nothing is reused
_FREE = {"Relu", "Clip", "Sigmoid", "HardSigmoid", "Reshape", "Flatten", "Identity"}  # fused, or no work at all


class Cost:
    """Each layer costs places x outputs x (`per_output` + `per_pair` x inputs), with channels linear in the widths.

    An accelerator stores results while it multiplies, so there the larger of the two terms counts.
    """

    def __init__(self, channels: Channels, accelerator: Accelerator | None = None) -> None:
        self.overlaps = accelerator is not None
        graph, sizes = channels.graph, np.array([1] + [len(group) for group in channels.groups])

        def counts(tensor: str) -> np.ndarray:
            """The pinned channels of a tensor, then its channels for each unit of each group."""
            owners = channels.group_of[channels.units(tensor)] + 1
            return np.bincount(owners, minlength=len(sizes)) / sizes

        store, depthwise = float(_STORE), float(_DEPTHWISE)
        if accelerator:
            store, depthwise = (accelerator.products / n for n in (accelerator.results, accelerator.depthwise_products))
        rows = []
        origin: dict[str, str] = {}
        for node in graph.nodes:
            made = node.output[0]
            if made not in channels.trace.layouts or (node.op_type in _FREE and not accelerator):
                continue
            given, own, per_pair = counts(node.input[0]), 0.0, 0.0
            if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
                kernel, groups = graph.shapes[node.input[1]], attribute(node, "group", 1)
                if groups == len(channels.units(node.input[0])) > 1:
                    own = depthwise * prod(kernel[2:])
                elif given.any():
                    per_pair = prod(kernel[2:]) / groups
                else:
                    own = prod(kernel[1:])
            elif accelerator and node.op_type in POINTWISE | _FREE:
                origins = {origin.get(name, name) for name in node.input if name and name not in graph.constants}
                if len(origins) == 1:  # part of an activation, which a table applies on the way out
                    origin[made] = origins.pop()
                    continue
            per_output = max(store, own) if accelerator else store + own
            places = prod(graph.shapes[made]) / len(channels.units(made))
            rows.append((given, counts(made), places * per_output, places * per_pair))
        self.inputs, self.outputs, self.per_output, self.per_pair = map(np.array, zip(*rows, strict=True))

    def __call__(self, widths: Sequence[int] | np.ndarray) -> np.ndarray:
        """For one list of the groups' widths, or for a stack of them."""
        rows = np.insert(np.asarray(widths, float), 0, 1, axis=-1)
        share = 1 if self.overlaps else _PADDED_SHARE
        inputs, outputs = (_padded(rows @ counts.T, share) for counts in (self.inputs, self.outputs))
        join = np.maximum if self.overlaps else np.add
        return np.asarray((outputs * join(self.per_output, self.per_pair * inputs)).sum(-1))


def _padded(counts: np.ndarray, share: float) -> np.ndarray:
    return share * np.ceil(counts / LANES - 1e-6) * LANES + (1 - share) * counts
