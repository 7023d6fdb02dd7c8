"""What `--corrupt` asks for: kinds of damage to frames, each at a level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .errors import MotError, unknown

Corrupt: TypeAlias = str | Sequence[str] | Mapping[str, float] | None
"""`KIND=LEVEL[,KIND=LEVEL]`, several of those, or levels by kind. `none` and a level of 0 leave the frames clean."""

CLEAN = "none"
# In the order in which a camera does them: lens, exposure, sensor, codec.
KINDS = {
    "blur": (100.0, "the Gaussian's standard deviation in pixels"),
    "darkness": (1.0, "the share of the brightness that is lost"),
    "noise": (1.0, "the standard deviation, on images in 0-1"),
    "compression": (1.0, "JPEG at quality 100 x (1 - level)"),
}


@dataclass(frozen=True)
class Corruption:
    """False if it leaves the frames clean."""

    levels: tuple[tuple[str, float], ...] = ()
    seed: int = 0

    def __bool__(self) -> bool:
        return bool(self.levels)

    def __str__(self) -> str:
        return ",".join(f"{kind}={level:g}" for kind, level in self.levels) or CLEAN

    @property
    def fields(self) -> dict[str, object]:
        """For a record or a cache key."""
        return {"corrupt": dict(self.levels) or None, "corrupt_seed": self.seed or None}


def parse_corruption(given: Corrupt, seed: int = 0) -> Corruption:
    if isinstance(given, Mapping):
        given = [f"{kind}={level}" for kind, level in given.items()]
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given or CLEAN)
    levels: dict[str, float] = {}
    for part in filter(None, map(str.strip, text.lower().split(","))):
        if part == CLEAN:
            continue
        kind, _, level = map(str.strip, part.partition("="))
        if kind not in KINDS:
            raise MotError(f"--corrupt: {unknown('kind', kind, KINDS)}")
        if kind in levels:
            raise MotError(f"--corrupt names {kind} twice; a run has one level of each, and mot sweep tries several")
        levels[kind] = _level(kind, level)
    ordered = tuple((kind, levels[kind]) for kind in KINDS if levels.get(kind))
    return Corruption(ordered, seed if levels.get("noise") else 0)


def _level(kind: str, text: str) -> float:
    highest, meaning = KINDS[kind]
    try:
        if 0 <= float(text) <= highest:
            return float(text)
    except ValueError:
        pass
    raise MotError(f"--corrupt {kind}=LEVEL takes {meaning}, from 0 to {highest:g}, not {text!r}")
