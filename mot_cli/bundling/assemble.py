"""Fills a folder with a whole bundle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..contracts import registry
from ..core.arrays import Image
from ..core.files import digest_file, digest_of
from ..core.model import MAIN, Model
from ..core.preprocess import fit_image, to_tensor
from ..core.table import detection_table
from ..core.version import __version__
from ..core.zones import Zones
from ..engines.selection import REFERENCE, fastest_engines, flattened
from ..runtime.bundle import EXPECTED
from ..runtime.target import BUNDLED_MODEL, MANIFEST, Build, Built, Target
from ..tracking.replay import rebind, replay
from . import library

FORMAT = 1
STORED_FRAMES, STORED_CANDIDATES = 3, 8
TEST_FPS = 25.0
UNIT = "mot@.service"


@dataclass(frozen=True)
class Contents:
    model: Model
    classes: Sequence[str]
    plugins: Mapping[str, tuple[str, Mapping[str, Any]]]
    """The name and options of the detector, the tracker, any binder and the target, by kind."""
    offline: bool
    images: Sequence[Image]
    """Successive frames of the user's footage; none if there is no footage."""
    tiles: int = 1
    zones: Zones = field(default_factory=dict)
    camera: str = ""


def assemble(contents: Contents, target: Target, folder: Path) -> Built:
    model = contents.model
    classes = {kind: registry.load(kind, name) for kind, (name, _) in contents.plugins.items()}
    stored = _write_expected(contents, folder / EXPECTED)
    built = target.build(Build(model, folder, [to_tensor(image, model.preprocess) for image in stored]))
    (folder / BUNDLED_MODEL).write_bytes(model.to_bytes())
    library.copy_code(classes.values(), folder)
    needs = [*built.requirements, *(need for each in classes.values() for need in each.bundle_requirements)]
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in library.requirements(needs)))

    manifest: dict[str, Any] = {"format": FORMAT, "mot": __version__, "model": digest_of(model.to_bytes())}
    for kind, (name, values) in contents.plugins.items():
        manifest[kind] = library.describe(kind, name, classes[kind], values, folder)
    manifest |= {"classes": contents.classes, "offline": contents.offline, "tiles": contents.tiles}
    manifest |= {"zones": contents.zones, "camera": contents.camera}
    manifest |= {"precision": built.precision or model.precision, "max_error": built.max_error}
    manifest |= {"facts": built.facts, "lineage": model.lineage}

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    for name, template in (("install", "install.sh"), ("run", "launch.sh"), ("selftest", "launch.sh")):
        (folder / name).write_text(templates.get_template(template).render(action=name, built=built))
        (folder / name).chmod(0o755)
    (folder / UNIT).write_text(templates.get_template(UNIT).render())
    values = {"manifest": manifest, "model": model, "target_text": built.readme}
    readme = templates.get_template("README.md").render(values, real_frames=len(stored) if contents.images else 0)
    (folder / "README.md").write_text(readme, "utf-8")

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest["files"] = {path.relative_to(folder).as_posix(): digest_file(path) for path in files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    return built


def _write_expected(contents: Contents, path: Path) -> list[Image]:
    """Store the host's results for `selftest`. Returns the frames that are stored with them."""
    model, steps = contents.model, contents.model.preprocess
    noise = np.random.default_rng(0).integers(0, 256, (STORED_FRAMES, steps.height, steps.width, 3), np.uint8)
    images = [fit_image(image, steps)[0] for image in contents.images] or list(noise)
    family = registry.load("detector", model.detector)
    detector = family(model, family.Options(**contents.plugins["detector"][1]))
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
    name, values = contents.plugins["tracker"]
    tracks = replay(registry.create_tracker(name, TEST_FPS, **values), detections)
    arrays["tracks"] = tracks.rows
    if "binder" in contents.plugins:
        name, values = contents.plugins["binder"]
        binder = registry.create_binder(name, TEST_FPS, model.classes, **values)
        arrays["bound"] = rebind(binder, tracks, detections).rows
    arrays["detections"] = np.frombuffer(detections.to_bytes(), np.uint8)
    path.parent.mkdir()
    np.savez_compressed(path, **arrays)
    return list(arrays["images"])
