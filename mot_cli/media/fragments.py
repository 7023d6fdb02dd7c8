"""A fragmented MP4 is a chain of boxes, and FFmpeg stops at a broken link. It is given a view that is mended."""

import io
import os
import struct
from pathlib import Path

_HEADER = struct.Struct(">I4s")  # a box's length and kind
_KINDS = {b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"free", b"skip", b"sidx", b"ssix", b"prft", b"emsg", b"mfra"}
_KINDS |= {b"uuid", b"meta"}
_FRAGMENT = b"moof\0\0\0\x10mfhd"  # what follows the four bytes of a fragment's length
_BLOCK = 1 << 20


def broken_links(path: Path) -> dict[int, int]:
    """Where each broken link is, and where the next fragment after it begins."""
    found: dict[int, int] = {}
    with path.open("rb", buffering=0) as file:
        place, fragmented = 0, False
        while len(header := os.pread(file.fileno(), 2 * _HEADER.size, place)) == 2 * _HEADER.size:
            length, kind = _HEADER.unpack_from(header)
            length = int.from_bytes(header[_HEADER.size :], "big") if length == 1 else length
            if kind not in _KINDS or length < _HEADER.size:
                following = _next_fragment(file, place + _HEADER.size) if fragmented else 0
                if not 0 < following - place < 2**32:
                    break
                found[place], length = following, following - place
            place, fragmented = min(place + length, 2**62), fragmented or kind == b"moof"
    return found


def _next_fragment(file: io.FileIO, place: int) -> int:
    """Where the first fragment from this place on begins; 0 if there is none."""
    while block := os.pread(file.fileno(), _BLOCK + len(_FRAGMENT), place + 4):
        if (at := block.find(_FRAGMENT)) >= 0:
            return place + at
        place += _BLOCK
    return 0


class Mended(io.FileIO):
    """The file, with a box of padding over each broken stretch. All other bytes keep their places."""

    def __init__(self, path: Path, links: dict[int, int]) -> None:
        super().__init__(str(path))
        self._headers = {start: _HEADER.pack(end - start, b"free") for start, end in links.items()}

    def read(self, size: int | None = -1, /) -> bytes:
        start, data = self.tell(), bytearray(super().read(size))
        for place, header in self._headers.items():
            for at in range(max(place, start), min(place + len(header), start + len(data))):
                data[at - start] = header[at - place]
        return bytes(data)
