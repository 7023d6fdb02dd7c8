"""A `--data` source: which files it is, and which of its frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import digest_of, expanded
from ..core.records import Described
from ..core.spans import Span
from ..formats.sequence import read_sequence
from ..media.location import Location, images_in, locate
from ..workspace.cache import Cache

if TYPE_CHECKING:
    from ..datasets import Labels

_ANNOTATION_SUFFIXES = (".json", ".txt", ".yaml", ".yml", ".xml")


@dataclass(frozen=True)
class Data:
    location: Location
    span: Span
    labels: "Labels | None" = None

    def described(self, cache: Cache) -> Described:
        """As a record carries it."""
        return {
            "path": str(self.location.path),
            "frames": list(self.span),
            "digest": cache.content(self.location.files),
        }

    def labels_digest(self) -> str | None:
        if self.labels is None:
            return None
        numbers = range(1, self.labels.count + 1)
        arrays = (array for number in numbers for array in self.labels.boxes(number, identities=True))
        return digest_of(b"".join(b"%d %b" % (len(array), array.tobytes()) for array in arrays))


def find_data(path: Path, span: Span, classes: Sequence[str], with_labels: bool, split: str = "train") -> Data:
    """A video, a sequence, a labelled data set or a folder of images, at any depth."""
    path = expanded(path).absolute()
    if not path.exists():
        raise MotError(f"{path}: no such video, folder or data set")
    footage = path.suffix.lower() not in _ANNOTATION_SUFFIXES if path.is_file() else bool(read_sequence(path))
    labels = None
    if with_labels or not footage:
        from ..datasets import labelled

        try:
            labels = labelled(path, classes if with_labels else (), split)  # any set's images will do for a teacher
        except MotError:
            # Without labels, their faults matter only where they must say which images are meant.
            if with_labels or not images_in(path, "*"):
                raise
    if with_labels and labels is None:
        raise MotError(f"{path}: no ground truth found for --labels; without it, the original model is the teacher")
    if labels and labels.images is not None:
        location = Location(path, images=tuple(labels.images))
    else:
        location = locate(path) if footage else Location(path, images=images_in(path, "**/*"))
    if not location.files:
        raise MotError(f"{path}: holds no video or images")
    return Data(location, span, labels if with_labels else None)
