"""The frames that a bundle stores for `selftest`, and what the host makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..contracts import registry
from ..contracts.detector import Detector, Engine
from ..core.arrays import BOX_SCORE, Boxes, Image
from ..core.model import MAIN, Model
from ..core.preprocess import fit_image, to_tensor
from ..core.spans import Span
from ..core.table import detection_rows, detection_table
from ..engines.selection import REFERENCE, fastest_engines, flattened
from ..media.location import Location
from ..media.privacy import finds_people, veiled
from ..media.sources import open_source
from ..models.trial import built_in_pictures
from ..runtime.drift import sure_score
from ..tracking.replay import rebind, replay

SEARCHED_FRAMES, STORED_FRAMES, STORED_CANDIDATES = 24, 3, 8
TEST_FPS, FRAMES_A_PICTURE = 25.0, 8

Plugins = Mapping[str, tuple[str, Mapping[str, object]]]


@dataclass(frozen=True)
class Expected:
    images: list[Image]
    """The stored pictures, at the size of the model's input."""
    real: int
    """How many of them are frames of the user's footage. The others are rendered."""
    notes: list[str]
    """Lines for the summary."""


def footage_frames(location: Location, span: Span) -> list[Image]:
    """Frames from all over the footage, since a quiet scene has people in few of them."""
    source = open_source(location)
    spread = source.spread(span[0], span[0] + source.length(span) - 1, SEARCHED_FRAMES)
    return [frame.image() for frame in spread] or [source.first.image()]


def store_expected(model: Model, plugins: Plugins, footage: Sequence[Image], path: Path) -> Expected:
    """Store pictures in which the model finds people, since empty ones prove little, and the host's results on them."""
    detector, engines = _opened(model, plugins)
    sure = sure_score(detector)

    def with_people(images: Sequence[Image]) -> list[Image]:
        counts = [np.count_nonzero(detector.find(engines, image)[:, BOX_SCORE] >= sure) for image in images]
        return [images[at] for at in np.argsort(np.negative(counts), kind="stable")[:STORED_FRAMES] if counts[at]]

    images = []
    if finds_people(model.classes):  # otherwise nothing could hide the heads
        finders = [(detector, engines), *([_opened(model.original, plugins)] if model.original else [])]
        images = with_people([_hidden(image, model, finders) for image in footage])
    real, notes = len(images), []
    if real < STORED_FRAMES:
        rendered = [fit_image(sample.image, model.preprocess)[0] for sample in built_in_pictures()]
        images = (images + with_people(rendered))[:STORED_FRAMES]
    if not images:
        images = rendered[:STORED_FRAMES]
        notes = [
            "The model finds nobody in selftest's pictures, so it has no boxes to compare; give --source with people."
        ]

    found = [detector.find(engines, image) for image in images]
    arrays: dict[str, NDArray[np.generic]] = {"images": np.stack(images)}
    for index, image in enumerate(images):
        arrays[f"boxes{index}"] = found[index]
        if model.run_only:  # its rows may come in any order, so only its boxes are compared
            continue
        if MAIN in engines:
            arrays[f"maps{index}"] = flattened(engines[MAIN](to_tensor(image, model.preprocess)))
            continue
        for graph, calls in detector.batches(engines, image).items():
            if calls and f"input-{graph}" not in arrays:
                arrays[f"input-{graph}"] = batch = calls[0][:STORED_CANDIDATES]
                arrays[f"output-{graph}"] = flattened(engines[graph](batch))

    # The pictures do not follow one another, so the tracker gets each one's boxes moving a pixel a frame.
    moving = [_shifted(boxes, step) for boxes in found for step in range(FRAMES_A_PICTURE)]
    detections = detection_table(moving, model.classes, 1, TEST_FPS)
    name, values = plugins["tracker"]
    tracks = replay(registry.create_tracker(name, TEST_FPS, **values), detections)
    arrays["tracks"] = tracks.rows
    if "binder" in plugins:
        name, values = plugins["binder"]
        binder = registry.create_binder(name, TEST_FPS, model.classes, **values)
        arrays["bound"] = rebind(binder, tracks, detections).rows
    arrays["detections"] = np.frombuffer(detections.to_bytes(), np.uint8)
    path.parent.mkdir()
    np.savez_compressed(path, **arrays)  # type: ignore[arg-type]
    return Expected(images, real, notes)


def _opened(model: Model, plugins: Plugins) -> tuple[Detector, Mapping[str, Engine]]:
    family, (name, values) = registry.load("detector", model.detector), plugins["detector"]
    return family(model, family.Options(**values if name == model.detector else {})), fastest_engines(
        model, REFERENCE
    )()


def _hidden(image: Image, model: Model, finders: Sequence[tuple[Detector, Mapping[str, Engine]]]) -> Image:
    """The picture at the input's size, without the heads that a compressed model or its original finds in it."""
    hidden = image
    for detector, engines in finders:
        hidden = veiled(hidden, detector.model.classes, detection_rows(detector.find(engines, image)))
    return fit_image(hidden, model.preprocess)[0]


def _shifted(boxes: Boxes, pixels: int) -> Boxes:
    moved = boxes.copy()
    moved[:, :BOX_SCORE] += (pixels, 0, pixels, 0)
    return moved
