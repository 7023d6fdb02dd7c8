"""An estimate of a graph's time on a CPU as its groups get narrower. It only orders choices; results are measured."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...graph.edit import attribute
from .channels import Channels

LANES = 16  # floats in an AVX-512 register, and two of AVX2 or four of NEON; engines pad channels to whole registers
_PADDED_SHARE = 0.85
_STORE = 12  # writing and reading one value back takes as long as this many multiply-adds
_DEPTHWISE = 3  # times slower for each multiply-add, since nothing is reused
_FREE = {"Relu", "Clip", "Sigmoid", "HardSigmoid", "Reshape", "Flatten", "Identity"}  # fused, or no work at all


class Cost:
    """Each layer costs places x outputs x (`per_output` + `per_pair` x inputs), with channels linear in the widths."""

    def __init__(self, channels: Channels) -> None:
        graph, sizes = channels.graph, np.array([1] + [len(group) for group in channels.groups])

        def counts(tensor: str) -> np.ndarray:
            """The pinned channels of a tensor, then its channels for each unit of each group."""
            owners = channels.group_of[channels.units(tensor)] + 1
            return np.bincount(owners, minlength=len(sizes)) / sizes

        rows = []
        for node in graph.nodes:
            made = node.output[0]
            if made not in channels.trace.layouts or node.op_type in _FREE:
                continue
            given, per_output, per_pair = counts(node.input[0]), float(_STORE), 0.0
            if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
                kernel, groups = graph.shapes[node.input[1]], attribute(node, "group", 1)
                if groups == len(channels.units(node.input[0])) > 1:
                    per_output += _DEPTHWISE * prod(kernel[2:])
                elif given.any():
                    per_pair = prod(kernel[2:]) / groups
                else:
                    per_output += prod(kernel[1:])
            places = prod(graph.shapes[made]) / len(channels.units(made))
            rows.append((given, counts(made), places * per_output, places * per_pair))
        self.inputs, self.outputs, self.per_output, self.per_pair = map(np.array, zip(*rows, strict=True))

    def __call__(self, widths: Sequence[int] | np.ndarray) -> np.ndarray:
        """For one list of the groups' widths, or for a stack of them."""
        rows = np.insert(np.asarray(widths, float), 0, 1, axis=-1)
        inputs, outputs = (_padded(rows @ counts.T) for counts in (self.inputs, self.outputs))
        return np.asarray((outputs * (self.per_output + self.per_pair * inputs)).sum(-1))


def _padded(counts: np.ndarray) -> np.ndarray:
    return _PADDED_SHARE * np.ceil(counts / LANES - 1e-6) * LANES + (1 - _PADDED_SHARE) * counts
