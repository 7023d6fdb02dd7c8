"""A page is made to be passed on, and full paths tell of users, customers and machines. This takes the folders out."""

import re
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

# A folder's name may hold spaces and colons. It does not end in what would come before the start of another path.
_IN_TEXT = re.compile(r"""(?<![^\s'"(=,\[])/(?:(?:[^/\n:]|:(?! ))*[^/\s:'"(=,\[]/)+""")
_IN_WORD = re.compile(r"(?<![^=])/.*/", re.DOTALL)
_NO_PATHS = ("jpeg", "layer", "listings", "command")  # the last two are shell text, made of words without folders


def without_folders(value: T) -> T:
    """A page, or any part of one, in whose texts each file goes by its name or by its path from the working folder."""
    clean: object = value
    if isinstance(value, str):
        clean = _IN_TEXT.sub(_from_here, value) if "/" in value else value
    elif isinstance(value, list | tuple):
        clean = type(value)(map(without_folders, value))
    elif isinstance(value, dict):
        clean = {name: each if name in _NO_PATHS else without_folders(each) for name, each in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        clean = replace(value, **without_folders({field.name: getattr(value, field.name) for field in fields(value)}))
    return cast(T, clean)


def word_without_folders(word: str) -> str:
    """The same for one word of a command, which is a path, or NAME=PATH, or holds none."""
    shorter = _IN_WORD.sub(_from_here, word, count=1)
    return f"./{shorter}" if word.startswith("/") and shorter.startswith(("-", "~")) else shorter


def _from_here(match: re.Match[str]) -> str:
    folder, here = Path(match[0]), Path.cwd()
    within = here in folder.parents and here not in (Path(here.root), *Path.home().parents)
    return f"{folder.relative_to(here)}/" if within else ""
