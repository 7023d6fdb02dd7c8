"""The names of models on the Hugging Face Hub. Only `mot pull` goes to the network for one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

_REPOSITORY = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9][\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".bin", ".json", ".mot", ".onnx", ".pdparams", ".pt", ".pth", ".safetensors", ".toml", ".xml")


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str = "main"
    digests: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file at that revision."""


PINNED = {
    "detr-resnet-50": Repository(
        "facebook/detr-resnet-50",
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        {
            "config.json": "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
            "model.safetensors": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
            "preprocessor_config.json": "0673fea2a6d3cf92cdbab3c7426c0ecdf8a4729a2a4d5199033dcd66a2b8759b",
        },
    ),
}


def find_repository(name: str) -> Repository | None:
    """The repository that a name stands for; None if it is not OWNER/NAME, or looks like a path on this machine."""
    name = name.removeprefix("https://huggingface.co/")
    if pinned := next((one for short, one in PINNED.items() if name in (short, one.name)), None):
        return pinned
    if not _REPOSITORY.fullmatch(name) or name.lower().endswith(_FILE_SUFFIXES) or Path(name).parent.exists():
        return None
    return Repository(name)


def hub_tag(name: str) -> str:
    """The tag that `mot pull` gives the model of this name. A tag cannot hold a slash."""
    if (repository := find_repository(name)) is None:
        return name
    return next((short for short, one in PINNED.items() if one == repository), repository.name.replace("/", "--"))


def pull_hint(name: str) -> str | None:
    """The error for a name that is no file or tag, if `mot pull` might find it."""
    if (repository := find_repository(name)) is None:
        return None
    if repository.digests:
        return f"{name}: its weights are not here yet; fetch them with: mot pull {name}"
    return f"{name}: no such model file, tag or digest; if it is a Hugging Face model, fetch it with: mot pull {name}"
