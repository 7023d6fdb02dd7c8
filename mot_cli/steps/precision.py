"""Whether a recording is detected in bfloat16: only if that is much faster, and as good on the recording itself."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.errors import MotError
from ..core.model import MAIN, Model
from ..core.spans import Span
from .detector import DetectorChoice, frame_detector

if TYPE_CHECKING:
    from ..media.sources import Source

# A model that is quicker than this gains a tenth at most, and the trial would take longer than it saves.
LEAST_MILLISECONDS = 10.0
MOST_TIME = 0.75  # of the fastest exact engine's
TRIAL_FRAMES, LEAST_BOXES = 16, 30


def with_best_precision(choice: DetectorChoice, model: Model, source: "Source", span: Span) -> DetectorChoice:
    """The choice, with the engine for bfloat16 if that wins. A compressed model has spent its budget already."""
    from ..engines.openvino_networks import Bfloat16
    from ..engines.selection import BFLOAT16, engine_for, measured

    plain = model.precision == "float" and model.original is None and list(model.graphs) == [MAIN]
    if choice.settings.engine or not plain or Bfloat16.missing():
        return choice
    graph = model.graphs[MAIN]
    exact = min(measured(graph).values())
    if exact < LEAST_MILLISECONDS:
        return choice
    from ..compression.budget import BUDGET_WITHOUT
    from ..metrics.ap import average_precision
    from ..models.predictions import confident

    try:
        if measured(graph, ["openvino", BFLOAT16]).get(BFLOAT16, exact) > MOST_TIME * exact:
            return choice
        usual, rough = (
            frame_detector(model, choice.classes, choice.options, name) for name in (engine_for(model), BFLOAT16)
        )
        frames = source.spread(span[0], max(span[1] or source.count, span[0]), TRIAL_FRAMES)
        pairs = [(usual(frame), rough(frame)) for frame in frames]
    except MotError:  # the run itself will say what is wrong with the model or the recording
        return choice
    sure = confident([boxes for boxes, _ in pairs], registry.load("detector", model.detector).confident)
    if sum(map(len, sure)) < LEAST_BOXES:
        return choice
    if 1 - average_precision([boxes for _, boxes in pairs], sure)["AP50"] > BUDGET_WITHOUT:
        return choice
    return replace(choice, settings=replace(choice.settings, engine=BFLOAT16))
