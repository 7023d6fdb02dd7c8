"""`import`: a model from an ONNX file, checkpoints or a Paddle export."""

from collections.abc import Sequence
from pathlib import Path

from ..core.files import Place
from ..core.records import Record, advance
from ..core.terminal import summarise
from ..steps.models import from_file, load, set_classes, short
from ..steps.stage import stage
from ..workspace.context import Context


@stage
def import_model(
    file: Place,
    *,
    format: str | None = None,
    classes: str | Sequence[str] | None = None,
    context: Context | None = None,
) -> Record:
    """Import an ONNX file, checkpoints or a Paddle export. `format` is a family's name or a TOML description."""
    context = context or Context()
    digest = from_file(Path(file), format, context)
    model = load(digest, context)
    wanted = context.setting("classes", classes)
    summarise(f"import: {short(digest)}, {len(model.classes)} classes: {', '.join(model.classes[:4])}")
    return advance(None, model=digest, classes=list(set_classes(model, classes, None, context)) if wanted else None)
