"""`pull`: published weights, from their makers or from the Hugging Face Hub."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from ..contracts import registry
from ..core.errors import MotError, unknown
from ..core.files import PREFIX, digest_file, write_bytes
from ..core.records import Record
from ..core.terminal import warn
from ..models import hugging_face
from ..models.checkpoint import is_checkpoint
from ..models.hub import PINNED, Repository, find_repository, hub_tag
from ..steps import models
from ..steps.stage import stage
from ..workspace.context import Context
from ..workspace.download import NotOfferedError, download
from .import_model import import_model

HUB = "https://huggingface.co"


@stage
def pull(
    name: str, *, mirror: str | None = None, classes: str | Sequence[str] | None = None, context: Context | None = None
) -> Record:
    """Fetch a published model once, import it, and tag it with its name: one that mot lists, or the Hub's OWNER/NAME.

    `mirror` is the address of a folder that holds the makers' files under their own names.
    """
    context = context or Context()
    addresses = {one: plugin.weights_url for one, plugin in registry.working("detector") if plugin.weights_url}
    repository = None if name in addresses else find_repository(name)
    if name not in addresses and repository is None:
        if "/" in name or Path(name).exists():
            raise MotError(f"{name}: not a Hugging Face name such as OWNER/NAME; for a file or folder, use mot import")
        raise unknown("published model", name, [*addresses, *PINNED])
    if mirror and not mirror.startswith(("http://", "https://")):
        raise MotError(f"--mirror takes an http or https address, not {mirror!r}; for a file, use mot import")
    tag, downloads = hub_tag(name), _Downloads(context)
    with FileLock(context.cache.root / "locks" / f"pull-{tag}"), _scratch_folder() as temporary:
        if repository:
            path = _hub_folder(repository, mirror, downloads, temporary / tag)
        else:
            url, _, digest = addresses[name].partition("#sha256=")
            file = url.rpartition("/")[2]
            path = downloads.get(f"{mirror.rstrip('/')}/{file}" if mirror else url, file, digest)
            if not is_checkpoint(path):
                path.unlink()
                raise MotError(f"what came for {file} is not a checkpoint; check whether the network wants a login")
        record = import_model(path, classes=classes, context=context)
        downloads.pin_new()  # only now that they have proved to be a model
    _tag(tag, record["model"], path, context)
    return record


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """It is gone by the time that an error is read, so errors do not name it."""
    with TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except MotError as error:
            raise MotError(str(error).replace(folder + os.sep, "")) from None


class _Downloads:
    """Files in the cache, each held to its known digest, or else to that of its first download."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.unpinned: dict[Path, str] = {}

    def get(self, url: str, file: str, known: str | None) -> Path:
        path, pin = (self.context.cache.root / folder / file for folder in ("downloads", "digests"))
        path.parent.mkdir(parents=True, exist_ok=True)
        wanted = PREFIX + known if known else pin.read_text() if pin.exists() else None
        if self.context.no_cache or not path.exists() or digest_file(path) != wanted:
            download(url, path)
            if wanted is None:
                self.unpinned[pin] = digest_file(path)
            elif (found := digest_file(path)) != wanted:
                path.unlink()
                if known:
                    raise MotError(
                        f"{url} is not the published file: its digest is {found[:19]}, not {wanted[:19]}; "
                        "check the mirror, and whether the network wants a login"
                    )
                raise MotError(
                    f"{url} is not the file that was first fetched ({wanted[:19]}); to accept it, delete {pin}"
                )
        os.utime(path)  # in use, for `gc`
        return path

    def pin_new(self) -> None:
        for pin, digest in self.unpinned.items():
            write_bytes(pin, digest.encode())
        if self.unpinned:
            listed = "; ".join(f"{pin.name} {digest}" for pin, digest in self.unpinned.items())
            warn(f"mot knows no digest to check this model by, so later downloads are held to this one: {listed}")


def _hub_folder(repository: Repository, mirror: str | None, downloads: _Downloads, folder: Path) -> Path:
    """Fill a folder with a repository's settings and one form of its weights. None of its code is fetched."""
    base = mirror or f"{os.environ.get('HF_ENDPOINT', HUB).rstrip('/')}/{repository.name}/resolve/{repository.revision}"

    def fetched(file: str) -> bool:
        if repository.digests and file not in repository.digests:
            return False
        try:
            stored = f"{repository.name}/{file}".replace("/", "--")
            path = downloads.get(f"{base.rstrip('/')}/{file}", stored, repository.digests.get(file))
        except NotOfferedError:
            if repository.digests:
                raise
            return False
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / file)
        return True

    if not fetched(hugging_face.CONFIG):
        raise MotError(
            f"{repository.name}: {base} offers no {hugging_face.CONFIG}; check the name, "
            "or if the model is private, get its folder with `hf download` and give that to mot import"
        )
    config = hugging_face.read_settings(folder / hugging_face.CONFIG)
    forms = [*(hugging_face.WEIGHTS if hugging_face.is_built_in(config) else ()), *hugging_face.EXPORTS]
    if (weights := next(filter(fetched, forms), None)) is None:
        if hugging_face.is_built_in(config):
            raise MotError(f"{repository.name}: it holds none of {', '.join(forms)}")
        raise hugging_face.not_built_in(config, repository.name)
    if weights in hugging_face.EXPORTS:
        fetched(f"{weights}_data")
    fetched(hugging_face.PREPROCESSOR)
    return folder


def _tag(name: str, digest: str, path: Path, context: Context) -> None:
    if (tagged := context.cache.tags().get(name)) not in (None, digest):
        with suppress(MotError):  # a model that is gone needs no tag
            if [entry.get("file") for entry in models.load(str(tagged), context).lineage] != [path.name]:
                warn(f"the tag {name} stays with your own model; this one is {models.short(digest)}")
                return
    context.cache.tag(name, digest)
