"""Where `track` gets its boxes: from the stage before, from files, or from one model or two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.corruption import Corrupt, Corruption, parse_corruption
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance, has_end, speed_and_drift
from ..core.spans import Frames, parse_span
from ..workspace.context import Context
from . import models
from .binder import BinderChoice
from .box_files import named_files, rate_for, read_detections, specs_of
from .clips import Clip
from .detections import Detected, detect_clip
from .detector import DetectorChoice
from .tracker import TrackerChoice
from .two_models import detect_with_two

SIZE_SAMPLES = 8
UPSTREAM = "detections from upstream"


@dataclass(frozen=True)
class Asked:
    """Those of `track`'s arguments that choose the boxes."""

    model: Place | None
    part_model: Place | None
    detections: Place | Sequence[Place] | None
    prefer_listed: bool
    classes: str | Sequence[str] | None
    frames: Frames
    fps: float | None
    corrupt: Corrupt
    settings: Mapping[str, object]
    blur: bool = False
    """Only a face that is detected can be hidden, so this makes the detector look at every frame."""

    def __post_init__(self) -> None:
        if (self.model or self.part_model) and self.detections:
            raise MotError(f"give --{'model' if self.model else 'part-model'} or --detections, not both")

    @property
    def alters(self) -> bool:
        """Whether the detections from upstream will not do as they are."""
        return bool(self.classes or self.frames or self.fps or any(self.settings.values()) or self.corrupt)


def find_boxes(
    asked: Asked,
    clip: Clip | None,
    ours: bool,
    tracker: TrackerChoice,
    binding: BinderChoice | None,
    record: Record,
    context: Context,
) -> tuple[Detected, Clip | None]:
    """The detections, and the clip as it was when they were found. `ours` is whether the record is of this source."""
    files = named_files(asked.detections) if asked.detections else []
    piped = ours and "detections" in record and not (files or asked.model or asked.part_model)
    digest = None if files else _model(asked, clip, piped, record, context)
    if asked.corrupt and parse_corruption(asked.corrupt) and not (digest and clip and clip.digest):
        raise MotError("--corrupt damages the frames that a model sees, so it needs a model and a SOURCE with pictures")

    other_options = context.sets.keys() - {tracker.name, binding and binding.name}
    # Pictures of many sizes share no coordinates, and the boxes kept for one tracker may be too few for another.
    unfit = "mixed_sizes" in record or ("lowest_score" in record and tracker.min_score < record["lowest_score"])
    unfit |= asked.blur and "skipped_frames" in record
    if piped and not (asked.alters or other_options or unfit or (clip and "source" not in record)):
        return Detected(record, UPSTREAM, metrics=speed_and_drift(record)), clip
    if piped and "model" not in record:
        return _read(record["detections"], asked, clip, record, context, has_end(record)), clip
    if digest and clip and (clip.digest or asked.model or "model" in record):
        return _detect(digest, asked, clip, tracker, binding, record, context), clip
    if asked.part_model:
        raise MotError("--part-model needs a SOURCE with pictures, and a model for the bodies")
    if clip and files:
        _check_one_size(clip)
    clip = clip and replace(clip, corruption=Corruption())  # a file's boxes were not found under the record's
    return _read(files or _listed(clip, context), asked, clip, record, context), clip


def _model(asked: Asked, clip: Clip | None, piped: bool, record: Record, context: Context) -> str | None:
    """The one that is set; else the starter, if there are pictures and no other boxes."""
    if (
        (digest := models.find(asked.model, record, context, [clip] if clip and clip.digest else []))
        or piped
        or not (clip and clip.digest)
    ):
        return digest
    sequence = clip.location.sequence
    if asked.prefer_listed and sequence and sequence.detections and not asked.corrupt:
        return None
    return models.require(None, None, context)


def _detect(
    digest: str,
    asked: Asked,
    clip: Clip,
    tracker: TrackerChoice,
    binding: BinderChoice | None,
    record: Record,
    context: Context,
) -> Detected:
    settings = context.detection(asked.settings, record)
    if second := asked.part_model or record.get("part_model"):
        return detect_with_two(digest, second, clip, asked.classes, settings, binding, record, context, asked.blur)
    classes = (binding or models).classes_for(models.load(digest, context), asked.classes, record, context)
    choice = DetectorChoice.of(digest, classes, settings, record, context)
    return detect_clip(choice, clip, record, context, tracker, every_frame=asked.blur)


def _check_one_size(clip: Clip) -> None:
    """A file's boxes are in each picture's own pixels, and a tracker needs one frame of coordinates."""
    if clip.location.images and not clip.location.sequence:
        source = replace(clip, one_size=False).open()
        numbers = sorted({1 + step * (source.count - 1) // SIZE_SAMPLES for step in range(SIZE_SAMPLES + 1)})
        if any(frame.size != source.size for frame in source.some(numbers)):
            raise MotError(
                f"the pictures of {clip.location.name} differ in size, so a file's boxes do not fit together; "
                "give --model in place of --detections"
            )


def _listed(clip: Clip | None, context: Context) -> list[tuple[str | None, Path]]:
    """The sequence's own detections."""
    if clip is None:
        hint = context.config.camera_hint()
        raise MotError(f"no source: name a video, an image folder or a sequence, or give --detections FILE{hint}")
    if clip.location.sequence and clip.location.sequence.detections:
        return [(None, clip.location.sequence.detections)]
    raise MotError(f"{clip.location.path}: the sequence has neither pictures nor det/det.txt")


def _read(
    files: Sequence[tuple[str | None, Path]] | str,
    asked: Asked,
    clip: Clip | None,
    record: Record,
    context: Context,
    closed: bool | None = None,
) -> Detected:
    """`files` and `closed` are as `read_detections` takes them."""
    wanted = context.setting("classes", asked.classes) if asked.classes else None
    span = clip.span if clip else parse_span(asked.frames)
    result = read_detections(files, wanted, clip, span, rate_for(clip, asked.fps, context), context, closed)
    fields = {"model": None, "part_model": None, "classes": wanted, **(clip.fields if clip else {"source": None})}
    names = UPSTREAM
    if not isinstance(files, str):
        fields["detection_files"], names = specs_of(files), ", ".join(path.name for _, path in files)
    first, last = result["frames"]
    summary = f"frames {first}-{last or 'end'} of {names}"
    return Detected(advance(record, **fields, frames=result["frames"], detections=result["detections"]), summary)
