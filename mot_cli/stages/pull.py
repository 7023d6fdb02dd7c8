"""`pull`: published weights, from their makers."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ..contracts import registry
from ..core.errors import MotError, unknown
from ..core.files import digest_file, write_bytes
from ..core.records import Record
from ..core.terminal import say, warn
from ..models.checkpoint import is_checkpoint
from ..steps import models
from ..steps.stage import stage
from ..workspace.context import Context
from ..workspace.download import download
from .import_model import import_model


@stage
def pull(
    name: str, *, mirror: str | None = None, classes: str | Sequence[str] | None = None, context: Context | None = None
) -> Record:
    """Fetch an architecture's published weights once, import them, and tag the model with its name.

    `mirror` is the address of a folder that holds the makers' files under their own names.
    """
    context = context or Context()
    addresses = {one: plugin.weights_url for one, plugin in registry.working("detector") if plugin.weights_url}
    if name not in addresses:
        raise unknown("published model", name, addresses)
    if mirror and not mirror.startswith(("http://", "https://")):
        raise MotError(f"--mirror takes an http or https address, not {mirror!r}; for a file, use mot import")
    file = addresses[name].rpartition("/")[2]
    url = f"{mirror.rstrip('/')}/{file}" if mirror else addresses[name]
    path, pin = (context.cache.root / folder / file for folder in ("downloads", "digests"))
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(context.cache.root / "locks" / file):
        pinned = pin.read_text() if pin.exists() else None
        if context.no_cache or not path.exists() or digest_file(path) != pinned:
            download(url, path)
        os.utime(path)  # in use, for `gc`
        found = digest_file(path)
        if pinned not in (None, found):
            path.unlink()
            raise MotError(f"{url} is not the file that was first fetched ({pinned[:19]}); to accept it, delete {pin}")
        if not is_checkpoint(path):
            path.unlink()
            raise MotError(f"what came from {url} is not a checkpoint; check whether the network wants a login")
        record = import_model(path, classes=classes, context=context)
        if not pinned:  # only now that it has proved to be a model
            write_bytes(pin, found.encode())
            say(f"{file}: its makers publish no digest, so later downloads are held to this one's, {found}")
    _tag(name, record["model"], path, context)
    return record


def _tag(name: str, digest: str, path: Path, context: Context) -> None:
    if (tagged := context.cache.tags().get(name)) not in (None, digest):
        with suppress(MotError):  # a model that is gone needs no tag
            if [entry.get("file") for entry in models.load(str(tagged), context).lineage] != [path.name]:
                warn(f"the tag {name} stays with your own model; this one is {models.short(digest)}")
                return
    context.cache.tag(name, digest)
