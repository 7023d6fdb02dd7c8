"""MPEG-TS counts its packets. FFmpeg tells of a break in the count within a frame, but not always between two."""

import numpy as np

_SYNC, _HAS_PAYLOAD = 0x47, 0x10
_LAYOUTS = ((188, 0), (192, 0), (192, 4), (204, 0))  # a packet's length, and the place of its sync byte
MAX_BYTES = 1 << 26


def is_unbroken(path: str, pid: int, start: int, end: int) -> bool:
    """Whether none of a track's packets is missing between two places in the file, at each of which one begins."""
    if not 0 < end - start < MAX_BYTES:
        return True
    data = np.fromfile(path, np.uint8, end - start + 8, offset=start)
    for length, sync in _LAYOUTS:
        if (end - start) % length == 0 and len(data) == end - start + 8 and (data[sync::length] == _SYNC).all():
            high, low, flags = (data[sync + at :: length].astype(int) for at in (1, 2, 3))
            counted = ((high & 0x1F) << 8 | low == pid) & (flags & _HAS_PAYLOAD > 0)
            return bool((np.diff(flags[counted]) % 16 == 1).all())
    return False
