"""The frames that a bundle stores for `selftest`, and what the host makes of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..contracts import registry
from ..core.arrays import Image
from ..core.model import MAIN, Model
from ..core.preprocess import fit_image, to_tensor
from ..core.table import detection_table
from ..engines.selection import REFERENCE, fastest_engines, flattened
from ..tracking.replay import rebind, replay

STORED_FRAMES, STORED_CANDIDATES = 3, 8
TEST_FPS = 25.0

Plugins = Mapping[str, tuple[str, Mapping[str, Any]]]


def write_expected(model: Model, plugins: Plugins, footage: Sequence[Image], path: Path) -> list[Image]:
    """Store the host's results for `selftest`. Returns the frames that are stored with them."""
    steps = model.preprocess
    noise = np.random.default_rng(0).integers(0, 256, (STORED_FRAMES, steps.height, steps.width, 3), np.uint8)
    images = [fit_image(image, steps)[0] for image in footage] or list(noise)
    family = registry.load("detector", model.detector)
    detector = family(model, family.Options(**plugins["detector"][1]))
    engines = fastest_engines(model, REFERENCE)()
    found = [detector.find(engines, image) for image in images]

    chosen = sorted(set(np.linspace(0, len(images) - 1, STORED_FRAMES).astype(int)))
    arrays: dict[str, Any] = {"images": np.stack([images[at] for at in chosen])}
    for index, at in enumerate(chosen):
        arrays[f"boxes{index}"] = found[at]
        if MAIN in engines:
            arrays[f"maps{index}"] = flattened(engines[MAIN](to_tensor(images[at], steps)))
            continue
        for graph, calls in detector.batches(engines, images[at]).items():
            if calls and f"input-{graph}" not in arrays:
                arrays[f"input-{graph}"] = calls[0][:STORED_CANDIDATES]
                arrays[f"output-{graph}"] = flattened(engines[graph](arrays[f"input-{graph}"]))
    detections = detection_table(found, model.classes, 1, TEST_FPS)
    name, values = plugins["tracker"]
    tracks = replay(registry.create_tracker(name, TEST_FPS, **values), detections)
    arrays["tracks"] = tracks.rows
    if "binder" in plugins:
        name, values = plugins["binder"]
        binder = registry.create_binder(name, TEST_FPS, model.classes, **values)
        arrays["bound"] = rebind(binder, tracks, detections).rows
    arrays["detections"] = np.frombuffer(detections.to_bytes(), np.uint8)
    path.parent.mkdir()
    np.savez_compressed(path, **arrays)
    return list(arrays["images"])
