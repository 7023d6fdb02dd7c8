"""What a SOURCE names, found without opening any picture."""

from dataclasses import dataclass
from pathlib import Path

from ..core.address import is_live, public
from ..core.errors import MotError
from ..core.files import Place, expanded
from ..formats.overwrites import IMAGE_SUFFIXES
from ..formats.sequence import Sequence, natural_order, read_sequence, sequence_around


@dataclass(frozen=True)
class Location:
    """A video or a list of images; a sequence may have neither."""

    path: Path
    video: Path | None = None
    images: tuple[Path, ...] = ()
    sequence: Sequence | None = None

    @property
    def name(self) -> str:
        return self.sequence.name if self.sequence else self.path.name

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that hold its pixels."""
        return (self.video,) if self.video else self.images

    @property
    def inputs(self) -> tuple[Path | None, ...]:
        """What no output may replace or become part of."""
        sequence = self.sequence or sequence_around(self.path)
        pictures = self.images[0].parent if self.images and self.path.is_dir() else None
        return self.path, self.video, pictures, sequence.folder if sequence else None

    @property
    def fps(self) -> float | None:
        """A sequence's, also where its image folder is named. A video named by itself goes by its timestamps."""
        sequence = self.sequence or (None if self.video else sequence_around(self.path))
        return sequence.fps if sequence else None


def locate(source: Place) -> Location:
    if is_live(source):
        raise MotError(f"{public(source)}: only track takes a camera or a stream; record a clip and give its file")
    path = expanded(source).absolute()
    if not path.exists():
        raise MotError(f"{source}: no such video, image folder or sequence")
    sequence = read_sequence(path) if path.is_dir() else None
    pixels = sequence.pixels if sequence else path
    if pixels is None:
        return Location(path, sequence=sequence)
    if pixels.is_dir():
        if not (images := images_in(pixels)):
            raise MotError(f"{pixels}: holds no images ({', '.join(IMAGE_SUFFIXES)})")
        return Location(path, images=images, sequence=sequence)
    if not pixels.is_file():
        raise MotError(f"{source}: a pipe or a device cannot be read twice; save it and give its file")
    if pixels.suffix.lower() in IMAGE_SUFFIXES:
        return Location(path, images=(pixels,))
    return Location(path, video=pixels, sequence=sequence)


def images_in(folder: Path, pattern: str = "*") -> tuple[Path, ...]:
    """A folder's images, with 2.jpg before 10.jpg, and without hidden and stray files."""
    found = [path for path in folder.glob(pattern) if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    return tuple(sorted(sorted(found), key=natural_order))
