"""Running a graph one step at a time over all calibration images, to look at or change what lies between."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from ...core.arrays import Tensor
from ...engines.onnx_session import open_session
from .layout import Layout, Step


def run_step(
    layout: Layout, step: Step, values: Mapping[str, Tensor], changed: Mapping[str, Tensor] | None = None
) -> dict[str, Tensor]:
    """A step's outputs. Values have a leading axis of images; `changed` replaces constants."""
    graph = layout.assemble(step.nodes, step.inputs, step.outputs, layout.constants | dict(changed or {}))
    session = open_session(graph)
    count = len(values[step.inputs[0]])
    results = {name: np.empty((count, *layout.shape(name)), np.float32) for name in step.outputs}
    for image in range(count):
        found = session.run(step.outputs, {name: values[name][image] for name in step.inputs})
        for name, result in zip(step.outputs, found, strict=True):
            results[name][image] = result
    return results


def walk(layout: Layout, tensors: Tensor) -> Iterator[tuple[Step, dict[str, Tensor]]]:
    """Each step, with the float values of its inputs, its outputs and all that later steps still need."""
    values = {layout.input: tensors}
    uses = Counter(name for step in layout.steps for name in step.inputs)
    for step in layout.steps:
        values |= run_step(layout, step, values)
        yield step, values
        uses.subtract(step.inputs)
        values = {name: value for name, value in values.items() if uses[name]}
