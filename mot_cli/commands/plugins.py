import click

from ..contracts import registry
from ..core.errors import MotError
from ..core.options import declared
from ..core.terminal import columns


@click.command("plugins")
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice([f"{kind}s" for kind in registry.KINDS]))
def command(kinds: tuple[str, ...]) -> None:
    """List the installed plugins and their options. A broken one is named in a warning."""
    for kind in registry.KINDS:
        if kinds and f"{kind}s" not in kinds:
            continue
        click.secho(f"{kind}s" + ("" if registry.installed(kind) else ": none"), bold=True)
        for name, plugin in registry.working(kind):
            package = registry.installed(kind)[name].dist
            summary = (plugin.__doc__ or "").strip().partition("\n")[0]
            click.echo(f"  {name}" + (f" ({package.name})" if package else "") + f": {summary}")
            if kind == "engine" and (lack := _lack(name)):
                click.echo(f"    {lack}")
            fields = () if kind == "command" else declared(plugin.Options).values()
            rows = [
                (
                    f"    {field.name}",
                    field.default,
                    field.help + (f" [{'|'.join(field.choices)}]" * bool(field.choices)),
                )
                for field in fields
            ]
            if rows:
                click.echo(columns(("    option", "default", ""), rows, left=3))


def _lack(engine: str) -> str | None:
    """Why an engine cannot run here. Whether a device's libraries load shows only when it is given a graph."""
    from ..engines.selection import engine_plugin, open_engine

    try:
        if not engine_plugin(engine).on_processor:
            from onnx.parser import parse_model

            text = '<ir_version: 7, opset_import: ["": 13]> main (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y)'
            open_engine(parse_model(text + "{y = Relu(x)}").SerializeToString(), engine)
    except MotError as error:
        return str(error)
    return None
