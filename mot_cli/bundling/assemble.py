"""Fills a folder with a whole bundle."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2

from ..contracts import registry
from ..core.arrays import Image
from ..core.detection_settings import SHIPPED, DetectionSettings
from ..core.errors import MotError
from ..core.files import digest_file, digest_of
from ..core.model import Model
from ..core.options import Value
from ..core.preprocess import to_tensor
from ..core.records import Json
from ..core.version import __version__
from ..core.zones import FEET, Zones
from ..engines.openvino_ir import holds_ir
from ..runtime.bundle import CERTIFICATE, EMBEDDER, EXPECTED
from ..runtime.target import BUNDLED_MODEL, MANIFEST, Build, Built, Target
from . import library
from .expected import store_expected

FORMAT = 1
UNIT = "mot@.service"


@dataclass(frozen=True)
class Contents:
    model: Model
    classes: Sequence[str]
    plugins: Mapping[str, tuple[str, Mapping[str, Value]]]
    """The name and options of the detector, the tracker, any binder and the target, by kind."""
    offline: bool
    images: Sequence[Image]
    """Frames of the user's footage; none if there is no footage."""
    settings: DetectionSettings = field(default_factory=DetectionSettings)
    zones: Zones = field(default_factory=dict)
    camera: str = ""
    blur: bool = False
    """Whether every picture that `run` makes hides heads and faces."""
    certificate: Path | None = None
    point: str = FEET
    appearance: bool | Path = True
    """Whether people are told apart by their looks, or the user's embedder for that."""


def assemble(contents: Contents, target: Target, folder: Path) -> Built:
    model = contents.model
    classes = {kind: registry.load(kind, name) for kind, (name, _) in contents.plugins.items()}
    plugins = dict(contents.plugins)
    if model.original and (family := model.original.detector) != model.detector:
        plugins["fallback"], classes["fallback"] = (family, {}), registry.load("detector", family)
    expected = store_expected(model, contents.plugins, contents.images, folder / EXPECTED)
    built = target.build(Build(model, folder, [to_tensor(image, model.preprocess) for image in expected.images]))
    (folder / BUNDLED_MODEL).write_bytes(model.to_bytes())
    if contents.certificate:
        (folder / CERTIFICATE).write_text(certificates_in(contents.certificate))
    if isinstance(contents.appearance, Path):
        (folder / EMBEDDER).write_bytes(contents.appearance.read_bytes())
    library.copy_code(classes.values(), folder)
    needs = [*built.requirements, *(need for each in classes.values() for need in each.bundle_requirements)]
    if model.original and any(map(holds_ir, model.original.graphs.values())):
        needs += ["openvino", "openvino-telemetry"]
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in library.requirements(needs)))

    manifest: dict[str, Json] = {"format": FORMAT, "mot": __version__, "model": digest_of(model.to_bytes())}
    for kind, (name, values) in plugins.items():
        manifest[kind] = library.describe(kind, name, classes[kind], values, folder)
    manifest |= {"classes": contents.classes, "offline": contents.offline, "blur": contents.blur}
    manifest |= {name: getattr(contents.settings, name) for name in SHIPPED}
    manifest |= {"zones": contents.zones, "camera": contents.camera, "point": contents.point}
    manifest |= {"appearance": bool(contents.appearance)}
    manifest |= {"precision": built.precision or model.precision, "max_error": built.max_error}
    manifest |= {"facts": built.facts, "lineage": model.lineage}

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    for name, template in {"install": "install.sh", **dict.fromkeys(("run", "selftest", "serve"), "launch.sh")}.items():
        (folder / name).write_text(templates.get_template(template).render(action=name, built=built))
        (folder / name).chmod(0o755)
    (folder / UNIT).write_text(templates.get_template(UNIT).render())
    fields = {"manifest": manifest, "model": model, "target_text": built.readme}
    readme = templates.get_template("README.md").render(fields, real_frames=expected.real)
    (folder / "README.md").write_text(readme, "utf-8")

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest["files"] = {path.relative_to(folder).as_posix(): digest_file(path) for path in files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    return replace(built, notes=(*expected.notes, *built.notes))


def certificates_in(path: Path) -> str:
    """Only those, since a camera's PEM file may hold its private key too."""
    text = path.read_text(errors="replace")
    if not (found := re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)):
        raise MotError(f"{path} holds no certificate in PEM form")
    return "\n".join(found) + "\n"
