"""A job whose candidates are timed as a target's accelerator would run them."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..contracts import registry
from ..contracts.compressor import Job
from ..core.errors import MotError
from ..core.model import MAIN, Model
from .quantization.calibration import calibrate, observe
from .quantization.layout import Layout
from .quantization.prepare import prepare
from .quantization.writer import Scheme, write


def accelerated(job: Job, target: str | None, new_network: bool) -> Job:
    """Where a new network is made, the target need not be able to run the old one, which then counts as endless."""
    accelerator = registry.load("target", target).accelerator(job.model) if target else None
    if accelerator is None:
        return job

    @lru_cache(maxsize=8)
    def milliseconds(graph: bytes, quantized: bool) -> float:
        if not quantized:
            layout = Layout(prepare(graph))
            noise = np.random.default_rng(0).normal(size=(1, *layout.shape(layout.input))).astype(np.float32)
            graph = write(layout, Scheme(calibrate(layout, observe(layout, noise), "minmax", False, {}), False))
        return accelerator.milliseconds(graph)

    def latency(model: Model) -> float:
        try:
            return milliseconds(model.graphs[MAIN], model.precision != "float")
        except MotError:
            if new_network and model is job.model:
                return math.inf
            raise

    return replace(job, latency=latency, accelerator=accelerator)


def gain_there(job: Job, after: Model, target: str | None) -> list[str]:
    """A line for the summary. Quantizing gets none, since both times would be those of INT8."""
    if job.accelerator is None or after.precision != "float":
        return []
    try:
        was, now = job.latency(job.model), job.latency(after)
    except MotError as error:
        return [f"  {error}"]
    before = f", and took {was:.2f}" if math.isfinite(was) else ""
    return [f"  On the {target}, in INT8 and by formula, a frame takes {now:.2f} ms{before}."]
