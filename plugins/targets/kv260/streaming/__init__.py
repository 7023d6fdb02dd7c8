"""A cascade as three streaming kernels: a chain of dataflow processes for each network, with its weights on chip."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from mot_cli.api import Model
from mot_cli.api.arrays import Image, Tensor, to_image

from .. import estimate
from ..design import Call, Design
from ..writer import render
from .lowering import read_stage
from .pipeline import Pipeline
from .planner import plan
from .source import headers, sources
from .stages import Stage

MAX_CANDIDATES = 512
ITEMS = {"pnet": (1, 1), "rnet": (MAX_CANDIDATES, 192), "onet": (MAX_CANDIDATES, 48)}
"""Each kernel's batch, and its load on a busy frame."""
STORED_CROPS, STORED_SHARE = 6, 0.05  # of the launches that `selftest` replays
UNPROVEN = "nothing was synthesized or run on a board"
PASSING_SHARE = 0.05  # of P-Net's windows, on a busy frame


def design(model: Model, tensors: Sequence[Tensor]) -> Design:
    frames = [to_image(tensor, model.preprocess) for tensor in tensors]
    pipelines = plan(stages(model))
    return assemble(pipelines, {each.stage.name: _calls(each.stage, frames) for each in pipelines})


def stages(model: Model) -> list[Stage]:
    return [
        Stage(name, read_stage(name, model.graphs[name]), model.preprocess, *items) for name, items in ITEMS.items()
    ]


def assemble(pipelines: Sequence[Pipeline], calls: Mapping[str, Sequence[Call]]) -> Design:
    files, rows, times = headers(), {}, []
    for pipeline in pipelines:
        files.update(sources(pipeline))
        rows[pipeline.stage.name] = pipeline.rows()
        times.append(_busy_frame(pipeline))
    spent = {time.name: estimate.milliseconds(time.compute + time.memory + time.control) for time in times}
    facts = {
        "stages": {each.stage.name: each.stage.facts() for each in pipelines},
        "estimate": estimate.facts(rows),
        "estimate_ms": {f"{time.name} in the FPGA, {time.detail}": round(spent[time.name], 2) for time in times},
    }
    frame = sum(spent.values())
    load = ", ".join(f"{time.detail} for {time.name}" for time in times)
    note = f"{estimate.summary(rows)}; {frame:.1f} ms in the FPGA for a busy frame ({load}), without the ARM's work"
    page = render("streaming/ESTIMATE.md", estimate=estimate, rows=rows, times=times)
    notes = note, "`selftest` here and `run --simulate` use the C simulation (g++): " + UNPROVEN
    kernels = {each.kernel: calls[each.stage.name] for each in pipelines}
    return Design(kernels, files, facts, notes, ("ESTIMATE.md", page))


def _busy_frame(pipeline: Pipeline) -> estimate.Row:
    """One launch, as in Eq. 5."""
    load, cells = pipeline.stage.load, pipeline.processes[-1].iterations
    compute = pipeline.latency + (load - 1) * pipeline.interval
    memory = pipeline.ddr_cycles(load * max(int(cells * PASSING_SHARE), 1))
    items = f"{load} crops" if pipeline.stage.batch > 1 else "1 mosaic"
    return estimate.Row(pipeline.stage.name, items, compute=compute, memory=memory, control=estimate.LAUNCH_CYCLES)


def _calls(stage: Stage, frames: Sequence[Image]) -> list[Call]:
    """Pieces of the real frames. They are cut at fixed places, so that no host engine bears on the bundle."""
    _, height, width = stage.network.input.map.shape
    strips = np.array_split(np.concatenate(frames[:2], axis=1), min(stage.batch, STORED_CROPS), axis=1)
    images = [cv2.resize(strip, (width, height), interpolation=cv2.INTER_AREA) for strip in strips]
    return [stage.call(list(np.array(images, np.uint8)), STORED_SHARE if stage.batch == 1 else 1)]
