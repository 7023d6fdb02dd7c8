"""`deploy`: a bundle of the model, the tracker and the runtime, for one target."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..bundling import archive
from ..contracts import registry
from ..core.detection_settings import SHIPPED, DetectionSettings
from ..core.errors import MotError, unknown
from ..core.files import Input, ModelInput, Output, digest_file
from ..core.model import Model
from ..core.options import Value, declared
from ..core.records import Record, advance
from ..core.terminal import summarise, warn
from ..core.zones import FEET, Zones
from ..steps import models
from ..steps.appearance import AppearanceChoice
from ..steps.binder import BinderChoice
from ..steps.clips import Clip, recorded_clip
from ..steps.committee import last_labelled, learnt_labels
from ..steps.detector import DetectorChoice
from ..steps.stage import stage
from ..steps.training_data import data_for
from ..training.data import Data
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context, carry

if TYPE_CHECKING:
    pass

ALIKE = (
    "model",
    "classes",
    "tracker",
    "appearance",
    "binder",
    "options",
    "offline",
    "zones",
    "blur",
    "certificate",
    *SHIPPED,
)


@dataclass(frozen=True)
class _Order:
    """All that a bundle is made from, but for the data that the model learnt from."""

    detector: DetectorChoice
    plugins: Mapping[str, tuple[str, Mapping[str, Value]]]
    """Each one's name and options, by kind."""
    appearance: AppearanceChoice
    offline: bool
    blur: bool
    certificate: Path | None
    zones: Zones
    point: str
    camera: str | None
    clip: Clip | None
    live_size: Sequence[int] | None

    @property
    def key(self) -> dict[str, object]:
        return {
            **self.detector.key,
            "plugins": {kind: fingerprint.plugin(kind, *chosen) for kind, chosen in self.plugins.items()},
            "appearance": self.appearance.key,
            "offline": self.offline,
            "blur": self.blur,
            "certificate": self.certificate and digest_file(self.certificate),
            "zones": [list(self.zones.items()), self.camera, self.point],
            "footage": self.clip.key if self.clip else self.live_size,
            "machine": fingerprint.machine(),
        }


@stage
def deploy(
    record: Record | None = None,
    *,
    output: Output,
    target: str | None = None,
    model: ModelInput | None = None,
    classes: str | Sequence[str] | None = None,
    source: Input | None = None,
    tracker: str | None = None,
    appearance: Input | None = None,
    binder: str | None = None,
    blur: bool = False,
    certificate: Input | None = None,
    context: Context | None = None,
    **given: object,
) -> Record:
    """Write a bundle to the folder `output`; further keywords are `tiles`, `size`, `detect_rate` and the target's.

    The model takes the aspect of `source`, or of the record's, and `selftest` gets some of its frames.
    """
    context, record = context or Context(), record or {}
    target = check_request(context.setting("target", target, record), Path(output))
    clip = recorded_clip(source, record, context)
    digest = models.require(model, record, context, [clip] if clip and clip.digest else [])
    loaded = models.load(digest, context)
    if "part_model" in record and not model:
        raise MotError("a bundle holds one model, and the pipe ran two; use one that finds both bodies and parts")
    tracker = context.setting("tracker", tracker, record) or registry.DEFAULT_TRACKER
    binding = BinderChoice.of(binder, record, context)
    settings = DetectionSettings.read({name: context.setting(name, given.pop(name, None), record) for name in SHIPPED})
    kept = (binding or models).classes_for(loaded, classes, record, context)
    detector = DetectorChoice.of(digest, kept, settings, record, context)
    order = _Order(
        detector=detector,
        plugins={
            "detector": (detector.family, detector.options),
            "tracker": (tracker, context.values("tracker", tracker, record=record)),
            "target": (target, _target_values(target, given, record, context)),
            **({"binder": (binding.name, binding.options)} if binding else {}),
        },
        appearance=AppearanceChoice.of(appearance, record, context),
        offline=bool(record.get("offline")),
        blur=blur or bool(record.get("blur")),
        certificate=context.setting("certificate", certificate, record),
        zones=context.setting("zones", None, record) or {},
        point=context.setting("point", None, record) or FEET,
        camera=context.config.camera or record.get("camera"),
        clip=clip if clip and clip.digest else None,
        live_size=None if source else record.get("live", {}).get("size"),
    )
    key = order.key | {"data": [record.get(name) for name in ("data", "labels", "max_drop")]}
    result = context.step("deploy", key, partial(_build, order, record, context))
    archive.unpack(context.cache.get(result["bundle"]), Path(output))

    check = shlex.quote(str(Path(output, "selftest")))
    summarise("\n  ".join([f"deploy: {output} for {target}; check it with {check}", *result["notes"]]))
    if "motion" in record:
        warn("camera motion from a file belongs to one clip, and is not shipped; use --camera-motion frames for that")
    tracking = {"tracker": tracker, "appearance": order.appearance.field, "binder": binding and binding.name}
    if any(record.get(kind) != name for kind, name in tracking.items()):
        record = advance(record, tracks=None)
    options = carry(record, target, context.values("target", target, given, record))
    shipped = {"model": digest, "classes": list(kept), "target": target, "options": options, **tracking}
    return advance(record, **shipped, blur=order.blur or None, bundle=str(Path(output).absolute()))


def check_request(target: str | None, output: Path) -> str:
    if target is None:
        raise MotError(f"no target: give --target, one of {', '.join(registry.installed('target'))}")
    if target not in registry.installed("target"):
        raise unknown("target", target, registry.installed("target"))
    archive.owned_files(output)
    return target


def check_alike(records: Sequence[Record | None]) -> None:
    """A bundle has one model and one tracker, so a batch's records must agree on them."""
    for name in ALIKE:
        if any((record or {}).get(name) != (records[0] or {}).get(name) for record in records):
            raise MotError(f"the piped records differ in their {name}, and a bundle holds one; deploy them apart")


def _target_values(target: str, given: Mapping[str, object], record: Record, context: Context) -> dict[str, Value]:
    """A target that has a choice of engines takes the pipe's, unless its own option is set."""
    values, engine = context.values("target", target, given, record), context.setting("engine", None, record)
    if engine and "engine" in declared(registry.load("target", target).Options):
        return context.values("target", target, {"engine": engine} | values, record)
    return values


def _build(order: _Order, record: Record, context: Context) -> Result:
    from ..bundling.assemble import Contents, assemble
    from ..bundling.expected import footage_frames
    from ..engines.selection import latency
    from ..media.privacy import check_hides

    if order.blur:
        check_hides(order.detector.classes)

    order.appearance.create(order.detector.classes)  # an embedder that does not run is refused here

    def learnt_from() -> list[Data]:
        labels = bool(context.setting("labels", None, record))
        return data_for(None, None, order.detector.classes, labels, record, context)[0] if record.get("data") else []

    clip = order.clip
    footage = [(clip.location, clip.span)] if clip else [(data.location, data.span) for data in learnt_from()]
    images = footage_frames(*footage[0]) if footage else []
    size = clip.open().shape if clip and not clip.varied else order.live_size
    ready = order.detector.fitted((size[0], size[1]) if size else None, context)
    name, values = order.plugins["target"]
    plugin = registry.load("target", name)
    hardware = plugin(plugin.Options(**values))
    chosen = hardware.choose(ready, latency)
    notes = [] if chosen.graphs == ready.graphs else _measured_again(ready, chosen, learnt_from(), record, context)
    contents = Contents(
        chosen,
        order.detector.classes,
        order.plugins,
        order.offline,
        images,
        order.detector.settings,
        order.zones,
        order.camera or "",
        order.blur,
        order.certificate,
        appearance=order.appearance.model or order.appearance.used,
        point=order.point,
    )
    with TemporaryDirectory() as folder:
        built = assemble(contents, hardware, Path(folder))
        packed = context.cache.put(archive.pack(Path(folder)))
    parts = [f"{order.plugins[kind][0]} {kind}" for kind in ("tracker", "binder") if kind in order.plugins]
    title = ", ".join([f"{built.precision or chosen.precision} model", *parts])
    return {"bundle": packed, "notes": [title, *notes, *built.notes]}


def _measured_again(ready: Model, chosen: Model, data: list[Data], record: Record, context: Context) -> list[str]:
    """The earlier stages measured another form of the model than the one that is shipped."""
    change = f"This is not the {ready.precision} graph that the earlier stages measured"
    if not data:
        return [f"{change}, and the record names no data to measure it on."]
    from ..compression.jobs import make_job

    # By the measure that those stages used: a model may be as good as its original and still disagree with it.
    by_committee = last_labelled(ready) and "model" in record and not any(each.labels for each in data)
    committee = [made for _, made in learnt_labels(record, context)] if by_committee else []
    if any(made.classes != ready.classes for made in committee):
        committee = []
    max_drop = context.setting("max_drop", None, record)
    verdict = make_job(ready, data, max_drop=max_drop, committee=committee).judge(chosen)
    if not verdict.ok and ready.held_to_budget:
        raise MotError(f"in the form that the target needs, the model loses {verdict.drop:.3f}, past its budget")
    return [f"{change}: its loss on held-out frames is {verdict.drop:.3f}, budget {verdict.budget:g}."]
