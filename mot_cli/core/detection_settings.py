"""The settings that say how a model looks at frames.

A field of `DetectionSettings` is a flag, a keyword, a variable, a key of mot.toml, a field of records and of bundles'
manifests, and a part of the cache key. So a new setting is declared here, and used where it acts.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TypedDict

from .options import Value, build, declared, option

MIN_SCORE = 0.01  # average precision counts boxes down to here
KEPT_SCORE = 0.1  # no tracker with its default options, and no count or blur, uses a weaker box
AUTO, ALL = "auto", "all"
MIN_RATE, MAX_RATE = 1, 100_000  # detections a second; with fewer, trackers forget people between two


def _rate(value: object) -> str:
    text = str(value).strip().lower()
    if text in (AUTO, ALL):
        return text
    with suppress(ValueError):
        if MIN_RATE <= (number := float(text.removesuffix("hz"))) <= MAX_RATE:
            return f"{number:g}"
    raise ValueError(f"{AUTO}, {ALL}, or a number of detections a second from {MIN_RATE} to {MAX_RATE:,}")


@dataclass(frozen=True)
class DetectionSettings:
    tiles: int = option(1, "Also look in N x N tiles, for tiny objects.", low=1, high=8)
    size: int | None = option(None, "The longer side of the model's input, where its graph allows.", low=32, high=8192)
    detect_rate: str = field(
        default=AUTO,
        metadata={
            "help": f"How often the detector runs; boxes are interpolated between. [default: {AUTO}]",
            "parse": _rate,
            "metavar": f"{AUTO}|{ALL}|HZ",
        },
    )
    engine: str | None = option(None, "One of mot plugins' engines or, for its exports, paddle. [default: the fastest]")
    allow_drift: bool = option(False, "Keep a compressed model even where it disagrees with its original.")

    @classmethod
    def read(cls, fields: Mapping[str, object]) -> "DetectionSettings":
        """From a record or a manifest."""
        return build(cls, {name: fields[name] for name in SETTINGS if fields.get(name) is not None}, "settings")

    def for_run(self, every_frame: bool, timed: bool = True) -> "DetectionSettings":
        """`auto` skips nothing of a source that is not `timed`, whose frames may be any time apart."""
        return replace(self, detect_rate=ALL) if every_frame or (self.detect_rate == AUTO and not timed) else self

    @property
    def fields(self) -> dict[str, Value]:
        """For a record or a manifest, with None for those at their defaults."""
        return {name: None if value == SETTINGS[name].default else value for name, value in asdict(self).items()}


class ShippedKeywords(TypedDict, total=False):
    """The same, as a record's fields and as an editor shows a function's keywords: those that shape the input."""

    tiles: int | None
    size: int | None


class DetectionKeywords(ShippedKeywords, total=False):
    """With those that belong to one machine or one run."""

    engine: str | None
    allow_drift: bool | None


class TrackingKeywords(DetectionKeywords, total=False):
    """With the one that only tracking has, since `detect` looks at every frame. It goes into a bundle too."""

    detect_rate: str | None


SETTINGS = declared(DetectionSettings)
OF_A_FRAME = tuple(DetectionKeywords.__annotations__)
OF_THE_INPUT = tuple(ShippedKeywords.__annotations__)
SHIPPED = (*OF_THE_INPUT, "detect_rate")


def split_keywords(keywords: Mapping[str, object]) -> tuple[dict[str, object], dict[str, object]]:
    """The detection settings among a function's keywords that are set, and the rest, which are a plugin's."""
    ours = {name: value for name, value in keywords.items() if name in SETTINGS and value is not None}
    return ours, {name: value for name, value in keywords.items() if name not in SETTINGS}
