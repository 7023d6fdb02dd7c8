"""`import`: a model from an ONNX file, checkpoints or a Paddle export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ..core.files import DataInput, ModelInput, Use
from ..core.records import Record, advance
from ..core.spans import WHOLE
from ..core.terminal import summarise
from ..steps.clips import Clip
from ..steps.models import from_file, load, set_classes, short
from ..steps.stage import stage
from ..workspace.context import Context


@stage
def import_model(
    file: ModelInput,
    *,
    format: Annotated[str, Use.INPUT] | None = None,
    classes: str | Sequence[str] | None = None,
    data: DataInput | Sequence[DataInput] | None = None,
    context: Context | None = None,
) -> Record:
    """Import an ONNX file, checkpoints or a Paddle export. `format` is a family's name or a TOML description.

    The import is proved on built-in pictures. Where those cannot decide, it is proved on the footage in `data`.
    """
    context = context or Context()
    footage = []
    for place in context.setting("data", data) if data else ():
        from ..training.data import find_data

        location = find_data(Path(place), WHOLE, (), False).location
        footage.append(Clip(location, WHOLE, None, context.cache.content(location.files)))
    digest = from_file(Path(file), format, context, footage)
    model = load(digest, context)
    wanted = context.setting("classes", classes)
    summarise(f"import: {short(digest)}, {len(model.classes)} classes: {', '.join(model.classes[:4])}")
    return advance(None, model=digest, classes=list(set_classes(model, classes, None, context)) if wanted else None)
