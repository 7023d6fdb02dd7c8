"""Which JetPack each board takes, and which TensorRT each JetPack brings."""

import re
from typing import NamedTuple, TypeAlias

from mot_cli.api import MotError

Version: TypeAlias = tuple[int, ...]


class Board(NamedTuple):
    title: str
    jetpacks: tuple[int, ...]
    int8: bool


BOARDS = {
    "nano": Board("Jetson Nano", (4,), int8=False),
    "tx2": Board("Jetson TX2", (4,), int8=False),
    "xavier": Board("Jetson Xavier", (4, 5), int8=True),
    "orin": Board("Jetson Orin", (5, 6, 7), int8=True),
}
TENSORRT: dict[Version, Version] = {
    (4, 6): (8, 0),
    (4, 6, 1): (8, 2),
    (5,): (8, 4),
    (5, 1): (8, 5),
    (6,): (8, 6),
    (6, 1): (10, 3),
    (7,): (10, 16),  # an Orin's first is 7.2
}
"""By the first JetPack that has it."""


def tensorrt_of(board: Board, jetpack: str | None) -> Version:
    """A JetPack that is named in part, or not at all, stands for the oldest that fits: later ones read its graphs."""
    jetpack = jetpack or str(board.jetpacks[0])
    version = tuple(map(int, jetpack.split("."))) if re.fullmatch(r"\d{1,2}(\.\d{1,2}){0,2}", jetpack) else (0,)
    if version[0] not in board.jetpacks:
        majors = " or ".join(map(str, board.jetpacks)).replace(" or", ",", len(board.jetpacks) - 2)
        raise MotError(f"the {board.title} takes JetPack {majors}, not {jetpack!r}; check --board and --jetpack")
    known = [first for first in TENSORRT if first <= (min(TENSORRT) if version == (4,) else version)]
    if not known:
        raise MotError(f"JetPack {jetpack} has TensorRT 7 or older; flash the board with JetPack 4.6 or newer")
    return TENSORRT[max(known)]
