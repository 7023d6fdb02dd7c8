import time

import click

from ..core.errors import MotError, unknown
from ..core.records import advance
from ..core.terminal import columns, say
from ..steps import models
from ..workspace import upkeep
from ..workspace.cache import Cache
from ..workspace.context import Context
from . import piping, shared


@click.group("cache")
def command() -> None:
    """List, tag, verify and empty the cache. It is in MOT_CACHE_DIR, else in the platform's cache folder."""


@command.command("list")
def list_() -> None:
    """List the stored objects, most recently used first."""
    cache = Cache()
    found = upkeep.contents(cache)
    rows = [
        (
            models.short(stored.digest),
            stored.step,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.used)),
            ", ".join(stored.tags),
            f"{stored.size / 1e3:,.0f}",
        )
        for stored in found
    ]
    click.echo(columns(("digest", "made by", "last used", "tags", "kB"), rows, left=4))
    say(f"{len(found)} objects, {sum(stored.size for stored in found) / 1e6:,.1f} MB, in {cache.root}")


@command.command()
@click.argument("name")
@shared.model_option
@shared.stdin_option
@shared.with_context
def tag(context: Context, name: str, model: str | None, no_stdin: bool) -> None:
    """Name the piped model, or --model, so that `--model NAME` finds it and gc keeps it."""
    records = list(piping.incoming(no_stdin, model))
    digests = {models.require(model, record, context) for record in records}
    if len(digests) > 1:
        raise MotError(f"the piped records have {len(digests)} models, and a tag names one")
    (digest,) = digests
    models.load(digest, context)
    context.cache.tag(name, digest)
    say(f"cache: {name} is {models.short(digest)}")
    for record in records:
        piping.send(advance(record, model=digest))


@command.command()
@click.argument("name")
def untag(name: str) -> None:
    """Remove a tag. Its model stays until gc removes it."""
    cache = Cache()
    if name not in cache.tags():
        raise unknown("tag", name, cache.tags())
    (cache.root / "tags" / name).unlink()


@command.command()
def verify() -> None:
    """Check every object against its digest. A damaged one is removed, so that it gets rebuilt."""
    faults = upkeep.verify(Cache())
    if faults:
        raise MotError("; ".join(faults))
    say("cache: all is whole")


@command.command()
@click.option("--older-than", "days", type=click.FloatRange(0), default=30, show_default=True, metavar="DAYS")
def gc(days: float) -> None:
    """Remove what has not been used for DAYS. Tagged models stay, and so does what running commands use."""
    files, size = upkeep.collect(Cache(), days)
    say(f"cache: removed {files} files, {size / 1e6:,.1f} MB")
