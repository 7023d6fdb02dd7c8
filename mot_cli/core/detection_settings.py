"""The settings that say how a model looks at frames.

A field of `DetectionSettings` is a flag, a keyword, a variable, a key of mot.toml, a field of records and of bundles'
manifests, and a part of the cache key. So a new setting is declared here, and used where it acts.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TypedDict

from .options import Value, build, declared, option

MIN_SCORE = 0.01  # average precision counts boxes down to here
KEPT_SCORE = 0.1  # no tracker with its default options, and no count or blur, uses a weaker box


@dataclass(frozen=True)
class DetectionSettings:
    tiles: int = option(1, "Also look in N x N tiles, for tiny objects.", low=1, high=8)
    size: int | None = option(None, "The longer side of the model's input, where its graph allows.", low=32, high=8192)
    engine: str | None = option(None, "One of mot plugins' engines or, for its exports, paddle. [default: the fastest]")
    allow_drift: bool = option(False, "Keep a compressed model even where it disagrees with its original.")

    @classmethod
    def read(cls, fields: Mapping[str, object]) -> "DetectionSettings":
        """From a record or a manifest."""
        return build(cls, {name: fields[name] for name in SETTINGS if fields.get(name) is not None}, "settings")

    @property
    def fields(self) -> dict[str, Value]:
        """For a record or a manifest, with None for those at their defaults."""
        return {name: None if value == SETTINGS[name].default else value for name, value in asdict(self).items()}


class ShippedKeywords(TypedDict, total=False):
    """The same, as a record's fields and as an editor shows a function's keywords: those that go into a bundle."""

    tiles: int | None
    size: int | None


class DetectionKeywords(ShippedKeywords, total=False):
    """With those that belong to one machine or one run."""

    engine: str | None
    allow_drift: bool | None


SETTINGS = declared(DetectionSettings)
SHIPPED = tuple(ShippedKeywords.__annotations__)


def split_keywords(keywords: Mapping[str, object]) -> tuple[dict[str, object], dict[str, object]]:
    """The detection settings among a function's keywords that are set, and the rest, which are a plugin's."""
    ours = {name: value for name, value in keywords.items() if name in SETTINGS and value is not None}
    return ours, {name: value for name, value in keywords.items() if name not in SETTINGS}
