"""Leaves out the packets of frames that no other frame builds on, where the detector would not look at them."""

import math
from bisect import insort
from collections.abc import Callable

import av
from av.video.codeccontext import VideoCodecContext

_H264_SLICES, _H264_REFERENCE = (1, 2, 3, 4, 5), 0x60  # nal_unit_type and nal_ref_idc: ITU-T H.264, 7.4.1
_H264_NOTES = (6, 9, 12)  # SEI, delimiter and filler
_HEVC_UNREFERENCED, _HEVC_NOTES = (0, 2, 4, 6, 8), (35, 38, 39, 40)  # ITU-T H.265, table 7-1
_HEVC_LAYERS_AT, _H264_LENGTH_AT = 21, 4  # in the decoder configuration record: ISO/IEC 14496-15
REMEMBERED = 32  # packets


class Thinning:
    """For H.264 and HEVC as MP4 and Matroska store them. It is given each packet, in the order of decoding.

    `longest_gap` says, for a packet's number from 1, how many frames apart the decoded frames may be there.
    """

    def __init__(self, decoder: VideoCodecContext, period: float, longest_gap: Callable[[int], int]) -> None:
        self.period, self.longest_gap = period, longest_gap
        self.left_out: list[float] = []
        """The stamps, in order, that the reader has not yet taken."""
        self._kept: list[float] = []
        name, record = decoder.codec.canonical_name, decoder.extradata or b""
        self._hevc, self._length_bytes, self._top_layer = name == "hevc", 0, 0
        at = _HEVC_LAYERS_AT if self._hevc else _H264_LENGTH_AT
        if name in ("h264", "hevc") and len(record) > at and record[0] == 1:
            self._length_bytes, self._top_layer = (record[at] & 3) + 1, record[at] >> 3 & 7

    def leaves_out(self, packet: av.Packet, number: int, stamp: float) -> bool:
        if self._is_unreferenced(packet):
            last = max([kept for kept in self._kept if kept < stamp], default=-math.inf)
            if stamp - last < (self.longest_gap(number) - 0.5) * self.period:
                insort(self.left_out, stamp)
                return True
        self._kept.append(stamp)
        del self._kept[:-REMEMBERED]
        return False

    def _is_unreferenced(self, packet: av.Packet) -> bool:
        """Whether it holds a picture that none refers to, and nothing else that the decoder must see."""
        if not self._length_bytes:
            return False
        data, at, found = memoryview(packet), 0, False
        while (start := at + self._length_bytes) + 1 < len(data):
            if self._hevc:  # a higher temporal layer may still refer to a picture that its own does not
                kind = data[start] >> 1 & 63
                unreferenced = kind in _HEVC_UNREFERENCED and data[start + 1] & 7 == self._top_layer
            else:
                kind = data[start] & 31
                unreferenced = kind in _H264_SLICES and not data[start] & _H264_REFERENCE
            if not (unreferenced or kind in (_HEVC_NOTES if self._hevc else _H264_NOTES)):
                return False
            at, found = start + int.from_bytes(data[at:start], "big"), found or unreferenced
        return found and at == len(data)
