"""Where people spent their time, on a picture of each camera."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..core.errors import MotError, one_line
from ..core.spans import ASSUMED_FPS
from ..core.zones import FEET, checked
from ..counting.counter import Counter
from ..counting.heat import heatmap, shrunk
from ..media.privacy import still
from ..service.history import Heat
from ..steps.clips import find_clip
from ..workspace.context import Context
from .elements import Moment, Section
from .runs import Run
from .stills import frames_of, picture

MAX_MAPS, MAX_RUNS, PIXELS = 64, 12, 640


def heat_maps(stored: Sequence[Heat], runs: Sequence[Run], hide: bool, context: Context) -> Section:
    text = "Red is where people spent the most time, and blue the least. Each map has its own scale."
    section = Section("heat", "Where people were", text, ())
    for each in stored[:MAX_MAPS]:
        if (view := cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_COLOR)) is not None:
            image = heatmap(each.seconds, each.zones, [np.asarray(view, np.uint8)], (view.shape[1], view.shape[0]))
            section.moments.append(Moment(each.camera, [picture(image, PIXELS, ())]))
    for run in [run for run in runs if {"counts", "tracks", "source_digest"} <= run.record.keys()][:MAX_RUNS]:
        name = run.record.get("camera") or run.labels.get("source", run.title)
        try:
            section.moments += _of_run(name, run, hide, context)
        except (MotError, OSError) as error:
            section.notes.append(f"No heat map of {name}: {one_line(error)}.")
    return section


def _of_run(name: str, run: Run, hide: bool, context: Context) -> list[Moment]:
    record, chunks = run.record, context.chunks(run.record["tracks"])
    opening, clip = next(chunks), find_clip(None, None, None, record, context)
    if not (clip and clip.digest and opening.size):
        return []
    counter = Counter({}, opening.classes, opening.fps or ASSUMED_FPS, point=record.get("point", FEET))
    counter.update_table(opening)
    for chunk in chunks:
        counter.update_table(chunk)
    tables = [opening, *([next(context.chunks(record["detections"]))] if "detections" in record else [])]
    frames = frames_of(clip, range(opening.first, opening.last + 1, max(1, (opening.last - opening.first) // 4)))
    views = [shrunk(still(frame, tables, True) if hide else frame.image(), opening.size) for frame in frames]
    image = heatmap(counter.heat_of_people, checked(record.get("zones", {}), "record"), views, opening.size)
    return [Moment(name, [picture(image, PIXELS, ())])]
