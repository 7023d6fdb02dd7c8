"""A plugin's options: one dataclass, from which flags, config keys, validation, help and cache keys come."""

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from .errors import MotError, unknown

T = TypeVar("T")
Value: TypeAlias = bool | int | float | str | Path | None
"""What an option may be."""
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


def option(
    default: Value,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    search: tuple[float, float] | None = None,
) -> Any:
    """Declare a field of an options dataclass.

    Its type is bool, int, float, str, Path or a Literal of strings, alone or `| None`. `low` and `high` are the
    valid range, ends included; `search` is the range that `mot tune` explores. A Path enters the cache key by its
    file's content, and is copied into bundles.
    """
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, "search": search})


@dataclass(frozen=True)
class NoOptions:
    """The options of a plugin that has none."""


@dataclass(frozen=True)
class Option:
    """One declared field."""

    name: str
    kind: type
    choices: tuple[str, ...]
    default: object
    help: str = ""
    low: float | None = None
    high: float | None = None
    search: tuple[float, float] | None = None
    parse: Callable[[object], Value] | None = None
    """For a value that its type alone does not describe. It raises a ValueError that says what is wanted."""
    metavar: str | None = None

    def convert(self, value: object, owner: str) -> Value:
        """Check a value from TOML or Python, or parse one from a flag or variable."""
        if value is None and self.default is None:
            return None
        where = f"{owner}: {self.name}"
        if self.parse:
            try:
                return self.parse(value)
            except ValueError as wanted:
                raise MotError(f"{where} must be {wanted}, not {value!r}") from None
        try:
            result = self._parse(value)
        except (ValueError, TypeError, KeyError, OverflowError):
            raise MotError(f"{where} must be {_WANTED[self.kind]}, not {value!r}") from None
        if self.choices and result not in self.choices:
            raise MotError(f"{owner}: {unknown(self.name, result, self.choices)}")
        if self.low is not None and result < self.low:
            raise MotError(f"{where} must be at least {self.low:g}, not {value}")
        if self.high is not None and result > self.high:
            raise MotError(f"{where} must be at most {self.high:g}, not {value}")
        return result

    def _parse(self, value: Any) -> Any:
        if self.kind is bool:
            return _BOOLEANS[str(value).lower()]
        if self.kind in (int, float):
            number = float(value)
            if isinstance(value, bool) or not math.isfinite(number) or self.kind(number) != number:
                raise ValueError
            return self.kind(number)
        if not isinstance(value, str | Path):
            raise TypeError
        return self.kind(value)


def declared(options: type) -> dict[str, Option]:
    """The fields of an options dataclass, by name."""
    hints = typing.get_type_hints(options)
    found = {}
    for field in dataclasses.fields(options):
        kind = hints[field.name]
        if typing.get_origin(kind) in (typing.Union, types.UnionType):
            (kind,) = set(typing.get_args(kind)) - {type(None)}
        choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
        found[field.name] = Option(field.name, str if choices else kind, choices, field.default, **field.metadata)
    return found


def checked(options: type, values: Mapping[str, object], owner: str) -> dict[str, Value]:
    """Some of a plugin's options, each converted; `owner` is the plugin's name, for messages."""
    known = declared(options)
    converted = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in known:
            raise unknown(f"{owner} option", key, known)
        converted[name] = known[name].convert(value, owner)
    return converted


def build(options: type[T], values: Mapping[str, object], owner: str) -> T:
    """An options dataclass filled from `values`."""
    return options(**checked(options, values, owner))


def plain(values: Mapping[str, Value]) -> dict[str, Value]:
    """Checked options as JSON values that `build` takes back from any working folder."""
    return {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in values.items()}
