"""Writes the zones that were drawn on the page into the text of `mot.toml`, and leaves the rest of it as it is."""

import codecs
import copy
import hashlib
import json
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Item, Table

from ..core import zones as zoning
from ..core.errors import MotError
from ..core.records import Json
from ..core.toml import parse_toml
from ..core.zones import Zones
from .settings import CameraSettings, inward

MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Edit:
    """All the zones that a camera is to have."""

    zones: Zones
    inward: Mapping[str, str]
    renamed: Mapping[str, str]
    """New names by old ones."""

    @classmethod
    def of(cls, body: Json) -> "Edit":
        renamed = body.get("renamed", {}) if isinstance(body, dict) else None
        if not isinstance(renamed, dict) or not all(isinstance(name, str) for name in renamed.values()):
            raise MotError("an edit has zones, and may have inward and renamed, which gives new names by old ones")
        zones = zoning.checked(body.get("zones"), "the edit")
        for name in zones:
            if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
                raise MotError(f"a zone's name is one line of 1 to {MAX_NAME_LENGTH} characters")
        renamed = {old: new for old, new in renamed.items() if new in zones and new != old}
        return cls(zones, inward(body.get("inward", {}), "the edit"), renamed)


def version_of(camera: CameraSettings) -> str:
    return hashlib.sha256(json.dumps([camera.zones, camera.inward], sort_keys=True).encode()).hexdigest()[:12]


def edited(data: bytes, path: Path, camera: CameraSettings, edit: Edit) -> bytes:
    """The file's new content. It is read back, and must say just what the same edit of its plain values says."""
    expected, text = copy.deepcopy(parse_toml(data, path)), data.decode("utf-8-sig")
    _apply(expected, camera, edit)
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n") + "\n" * (text[-1:] not in "\n"))
        _apply(document, camera, edit)
        new = document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        if _without_empty(parse_toml(new, path), camera) == _without_empty(expected, camera):
            return codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8) + new
    except (TOMLKitError, MotError):
        pass
    raise MotError(f"{path} is laid out in a way that cannot be edited safely; write these zones into it by hand")


def _apply(content: MutableMapping[str, Json], camera: CameraSettings, edit: Edit) -> None:
    for setting, wanted in (("zones", edit.zones), ("in", edit.inward)):
        comments = {}
        for name in list(_table(content, camera).get(setting, {})):
            if name not in wanted:
                value = _table(content, camera)[setting][name]
                comments[edit.renamed.get(name)] = value.trivia.comment if isinstance(value, Item) else ""
                del _table(content, camera)[setting][name]
        for name, value in wanted.items():
            if _table(content, camera).get(setting, {}).get(name) != value:
                _put(_table(content, camera), setting, name, value, comments.get(name, ""))
    # A camera whose table has no zones has those at the top of the file, or those that it came with.
    left = _table(content, camera).get("zones")
    if not edit.zones and camera.zones and not (isinstance(left, Table) and not left.is_super_table()):
        _table(content, camera)["zones"] = {} if type(content) is dict else tomlkit.inline_table()
    doors = {f"{camera.name}.{old}": f"{camera.name}.{new}" for old, new in edit.renamed.items()}
    for space in content.get("space", {}).values():
        for at, door in enumerate(list(space["doors"])):
            if door in doors:
                space["doors"][at] = doors[door]


def _table(content: MutableMapping[str, Json], camera: CameraSettings) -> Json:
    """It is looked up for each change, since tomlkit's view of a table that is in several pieces goes stale."""
    return content["camera"][camera.name] if camera.has_table else content


def _put(table: Json, setting: str, name: str, value: object, comment: str) -> None:
    if type(table) is dict:
        table.setdefault(setting, {})[name] = value
        return
    item = tomlkit.item(value)
    if comment and not isinstance(table.get(setting), InlineTable):
        item.trivia.comment_ws, item.trivia.comment = "  ", comment
    if setting in table:
        table[setting][name] = item
    elif hasattr(table, "append") and not isinstance(table, InlineTable):
        table.append(tomlkit.key([setting, name]), item)
    else:
        table[setting] = tomlkit.inline_table().append(name, item)


def _without_empty(content: dict[str, Json], camera: CameraSettings) -> dict[str, Json]:
    """Dotted keys leave no table behind when the last of them goes."""
    if not _table(content, camera).get("in"):
        _table(content, camera).pop("in", None)
    return content
