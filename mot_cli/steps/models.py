"""How a stage comes by its model: from a file, a tag or a digest, and fitted to its classes and footage."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import PREFIX, Place, digest_file, digest_of, expanded
from ..core.model import MAX_BYTES, Model
from ..core.options import Value
from ..core.records import Json, Record
from ..core.terminal import say
from ..models.containers import find_container, hub_tag, pull_hint
from ..models.lossless import chosen_classes, rewritten
from ..models.paddle.folder import find_folder
from ..runtime.target import BUNDLED_MODEL
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context
from .clips import Clip

if TYPE_CHECKING:
    from ..core.samples import Sample

STARTER, FACES = "starter", "mtcnn-lite"
Classes = str | Sequence[str] | None


def find(given: Place | None, record: Record | None, context: Context, footage: Sequence[Clip] = ()) -> str | None:
    """The digest of the model that the settings name, or None if they name none. See `from_file` for `footage`."""
    name = context.setting("model", given, record)
    if name is None or (name.startswith(PREFIX) and len(name) == len(PREFIX) + 64):
        return name
    path = expanded(name)
    if path.is_file() or (path / BUNDLED_MODEL).is_file():
        return from_file(path, None, context, footage)
    if digest := context.cache.find(hub_tag(name)):
        return digest
    if name in registry.installed("detector") and (packaged := registry.load("detector", name).packaged()):
        return from_file(packaged, None, context)
    if path.is_dir():
        return from_file(path, None, context, footage)
    if name in registry.installed("detector") and registry.load("detector", name).weights_url:
        raise MotError(f"{name}: its weights are not here yet; fetch them with: mot pull {name}")
    raise MotError(pull_hint(name) or f"{name}: no such model file, tag or digest")


def require(given: Place | None, record: Record | None, context: Context, footage: Sequence[Clip] = ()) -> str:
    """The model that the settings name, or else the starter; but a pipe that carries no model has none."""
    if digest := find(given, record, context, footage):
        return digest
    if record:
        raise MotError(f"the piped record has no model; give --model FILE or --model {STARTER}")
    say(f"Using the built-in {STARTER} model; --model chooses another.")
    return _packaged(STARTER, context)


def _packaged(name: str, context: Context) -> str:
    path = registry.load("detector", name).packaged()
    assert path is not None
    return from_file(path, None, context)


def load(digest: str, context: Context) -> Model:
    return Model.from_bytes(context.cache.get(digest), short(digest))


def set_classes(model: Model, given: Classes, record: Record | None, context: Context) -> tuple[str, ...]:
    """`chosen_classes`, by the settings. An error says where a class comes from, if the user did not just type it."""
    wanted = context.setting("classes", given, record)
    try:
        return chosen_classes(model, wanted)
    except MotError as error:
        if given:
            raise
        unconfigured = context.setting("classes", configured=False)
        origin = "the record" if "classes" in (record or {}) else "MOT_CLASSES" if unconfigured else context.config.path
        raise MotError(f"{origin}: {error} (give --classes for this model)") from None


def classes_for(model: Model, given: Classes, record: Record | None, context: Context) -> tuple[str, ...]:
    wanted = context.setting("classes", given, record)
    # One person would otherwise get three tracks.
    compressed = model.original and not (model.lineage and model.lineage[-1]["stage"] == "train")
    people_only = model.detector == STARTER and "person" in model.classes and not compressed
    classes = ("person",) if people_only and not wanted else set_classes(model, given, record, context)
    if not wanted and classes != model.classes:
        say(f"Keeping {', '.join(classes)} of the model's {len(model.classes)} classes; --classes chooses others.")
    return classes


def fitted(
    digest: str,
    classes: Sequence[str],
    size: tuple[int, int] | None,
    context: Context,
    values: Mapping[str, Value],
    side: int | None = None,
) -> Model:
    """The model after the lossless rewrites for these classes, frames of this size, and the detector's options."""
    model = load(digest, context)

    def compute() -> Result:
        ready = rewritten(model, classes, [size] if size else [], side)
        if values:
            family = registry.load("detector", model.detector)
            ready = family(ready, family.Options(**values)).suited()
        return {"model": context.cache.put(ready.to_bytes())}

    key: dict[str, object] = {"model": digest, "classes": classes, "size": size, "side": side}
    key["plugin"] = fingerprint.plugin("detector", model.detector, values)
    return load(context.step("rewrite", key, compute)["model"], context)


def history(digest: str, context: Context) -> list[dict[str, Json]]:
    """A model's stages, oldest first, each with the digest that it made and any timings that this cache noted."""
    lineage = load(digest, context).lineage
    digests = [*(entry.get("parent") for entry in lineage[1:]), digest]
    return [
        {**entry, "model": made, **(context.cache.notes(made) if made else {})}
        for entry, made in zip(lineage, digests, strict=False)
    ]


def measures(model: Model) -> dict[str, int]:
    """What a stage's entry in the lineage says of its model's size."""
    from ..graph.cost import macs, parameters

    graphs = model.graphs.values()
    return {"macs": sum(map(macs, graphs)), "parameters": sum(map(parameters, graphs)), "bytes": sum(map(len, graphs))}


def short(digest: str) -> str:
    return digest.removeprefix(PREFIX)[:12]


def from_file(path: Path, format: str | None, context: Context, footage: Sequence[Clip] = ()) -> str:
    """Import a file or a folder. `footage` is looked at only if the built-in pictures cannot prove the import."""
    parts: list[Path] = []
    container = None
    if folder := find_folder(path):
        path = folder.parameters
    elif not (path / BUNDLED_MODEL).is_file() and (container := find_container(path)):
        path = container.path
    elif path.is_dir():
        files = [path / BUNDLED_MODEL] if (path / BUNDLED_MODEL).is_file() else sorted(path.glob("*.onnx"))
        parts = [] if files else _checkpoints(path)
        if len(files) != 1 and not parts:
            raise MotError(
                f"{path}: a model's folder is a bundle, a Paddle, OpenVINO or Hugging Face export, "
                f"or a cascade's .pt files, or holds one .onnx file, not {len(files)}"
            )
        path = path.resolve() if parts else files[0]
    if sum(file.stat().st_size for file in (container.files if container else parts or [path])) > MAX_BYTES:
        raise MotError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB")
    if path.suffix.lower() == ".mot" and not parts:
        if format:
            raise MotError(f"{path} is imported already, and --format cannot change it; import its source again")
        return _from_archive(path, context)

    def compute(frames: "Sequence[Sample]" = ()) -> Result:
        from ..models.checkpoint import is_checkpoint
        from ..models.importing import import_checkpoint, import_graph, import_onnx, import_paddle
        from ..models.proof import Unproven

        start = time.perf_counter()
        native = {}
        try:
            if folder:
                model, program = import_paddle(folder, format)
                if program:
                    native = {"program": context.cache.put(program), "parameters": context.cache.put(path.read_bytes())}
            elif container:
                model = import_graph(container.read(), path, format, frames)
            elif parts or is_checkpoint(path):
                model = import_checkpoint(path, format, parts, frames)
            else:
                model = import_onnx(path, format, frames)
        except Unproven as error:  # kept, so that a model that needs footage is not tried on the pictures at every run
            return {"unproven": str(error).removeprefix(f"{path}: ")}
        entry = {"stage": "import", "file": path.name, "input": str(model.preprocess), **measures(model)}
        digest = context.cache.put(replace(model, lineage=(json.loads(json.dumps(entry)),)).to_bytes())
        context.cache.note(digest, {"seconds": time.perf_counter() - start, **native})
        say(f"{path.name}: {model.detector}, with input {model.preprocess}")
        return {"model": digest, **native}

    def on_footage() -> Result:
        from .proof_frames import proof_frames

        frames = proof_frames(footage, *(load(_packaged(name, context), context) for name in (STARTER, FACES)))
        return compute(frames) if frames else {"unproven": "the built-in models find nobody there to try it on"}

    description = expanded(format) if format and format not in registry.installed("detector") else None
    files = folder.files if folder else container.files if container else parts or [path, *_external_data(path)]
    key = {
        "name": [file.name for file in (path, *parts)],
        "content": context.cache.content(files),
        "format": digest_file(description) if description and description.is_file() else format,
        "code": [fingerprint.code("detector", name) for name in registry.installed("detector")],
    }
    result = context.step("import", key, compute)
    if "model" in result:
        return result["model"]
    reason, remedy = result["unproven"], "try it on footage with people: mot import FILE --data CLIP"
    if footage := [clip for clip in footage if clip.digest]:
        result = context.step("import", key | {"footage": [clip.key for clip in footage]}, on_footage)
        if "model" in result:
            return result["model"]
        reason += f"; on {footage[0].location.name} " + ("too" if result["unproven"] == reason else result["unproven"])
        remedy = "try other footage with people: mot import FILE --data CLIP"
    raise MotError(f"{path}: {reason}; {remedy}, or state its input in a description (see docs/models.md)")


def _checkpoints(folder: Path) -> list[Path]:
    """A cascade's networks, each in a file of its own. Hidden files are what another system left beside them."""
    visible = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in (".pt", ".pth"))


def _from_archive(path: Path, context: Context) -> str:
    data = path.read_bytes()

    def compute() -> Result:
        from ..graph.load import check_whole

        check_whole(Model.from_bytes(data, str(path)), path)
        return {"model": context.cache.put(data)}

    return context.step("import", {"archive": digest_of(data)}, compute)["model"]


def _external_data(path: Path) -> list[Path]:
    """The files that may hold an ONNX file's weights. Parsing it would be exact, but slow on a cache hit."""
    with path.open("rb") as stream:
        content = stream.read()
    if b"\n\x08location\x12" not in content:  # the key of an external_data entry, as protobuf writes it
        return []
    import onnx
    from google.protobuf.message import DecodeError

    from ..graph.load import weight_files

    try:
        return sorted(weight_files(onnx.load_from_string(content), path))
    except DecodeError:  # the import says what is wrong with it
        return []
