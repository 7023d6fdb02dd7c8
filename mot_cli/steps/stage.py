"""What holds for every stage, whether a command or a program calls it."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from pathlib import Path
from typing import ParamSpec, TypeVar, get_args, get_origin

from ..core.address import is_live, public, split_address
from ..core.errors import MotError, one_line
from ..core.files import Use, expanded
from ..formats.overwrites import check_outputs
from ..workspace.config import FILE_SETTINGS, MODEL_SUFFIXES
from ..workspace.context import Context

P = ParamSpec("P")
R = TypeVar("R")

_OF_THE_CONTEXT = set(inspect.signature(Context).parameters)
_WRITTEN = (Use.OUTPUT, Use.OUTPUT_OR_STDOUT)


def stage(function: Callable[P, R]) -> Callable[P, R]:
    """Keep `gc` off its objects, raise only MotError for a file's faults, and let no output replace an input.

    Its inputs and outputs are the parameters whose types say so: `Input`, `Output` and their like in `core.files`.
    The files and folders that a pipe has read travel in the record's `inputs`, so that later stages spare them too.
    """
    signature = inspect.signature(function)
    uses = _uses(function.__name__, signature)
    written = [name for name, use in uses.items() if use in _WRITTEN]

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if name := min((kwargs.keys() & _OF_THE_CONTEXT) - signature.parameters.keys(), default=""):
            raise MotError(f"{name} is a keyword of the context: give context=mot_cli.Context({name}=...)")
        arguments = signature.bind(*args, **kwargs).arguments
        record = arguments.get("record") or {}
        if isinstance(record, list) and isinstance(record[0], dict):
            raise MotError(f"{function.__name__} takes one record; call it for each of a batch's that has no error")
        if not isinstance(record, dict):
            raise MotError(f"the first argument is the record of an earlier stage; give {record!r} by its keyword")
        try:
            context = kwargs["context"] = arguments.get("context") or Context()
            configured = _files(context.config.settings, FILE_SETTINGS)
            inputs = sorted({*record.get("inputs", ()), *_files(arguments, uses), *configured})
            _check_addresses(arguments, uses)
            outputs = filter(None, map(arguments.get, written))
            # A saved record may be redirected in.
            spared = [*inputs, *_option_files(record.get("options", {})), "/dev/stdin"]
            check_outputs([output for output in outputs if not Path(output).is_dir()], spared)
            with context.cache.in_use():
                result = function(*args, **kwargs)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise MotError(one_line(error)) from error
        except RuntimeError as error:
            if type(error).__name__ != "OutOfMemoryError":  # torch's, which is not to be imported for this
                raise
            raise MotError("the GPU is out of memory; lower --batch, or stop what else is using it") from error
        for each in result if isinstance(result, list) else [result]:
            if isinstance(each, dict) and "version" in each and inputs:
                each["inputs"] = sorted({*each.get("inputs", ()), *inputs})
        return result

    return guarded


def _uses(function: str, signature: inspect.Signature) -> dict[str, Use]:
    """Of the parameters that name files. One that does not say its use would go unprotected, so it is refused."""
    uses = {}
    for name, parameter in signature.parameters.items():
        parts = list(_parts(parameter.annotation))
        if use := next((part for part in parts if isinstance(part, Use)), None):
            uses[name] = use
        elif os.PathLike in parts or Path in parts:
            raise TypeError(f"{function}: {name} names a file, so its type must be Input, Output or their like")
    return uses


def _parts(hint: object) -> Iterator[object]:
    yield get_origin(hint) or hint
    for argument in get_args(hint):
        yield from _parts(argument)


def _check_addresses(arguments: Mapping[str, object], uses: Mapping[str, Use]) -> None:
    for spec in filter(is_live, _named(arguments, (name for name in uses if uses[name] is Use.DATA))):
        if not spec.isdecimal():
            raise MotError(f"{public(spec)}: --data takes recordings, not a camera or a stream; record a clip first")
    for name, use in uses.items():
        if use is Use.OUTPUT and str(arguments.get(name)) == "-":
            raise MotError(f"this command's --{name} cannot go to stdout; give it a name")
    # It would become folders, password and all.
    if spec := next(filter(split_address, _named(arguments, (name for name in uses if uses[name] in _WRITTEN))), ""):
        raise MotError(f"{public(spec)}: an output is a file or a folder, not an address")


def _files(values: Mapping[str, object], uses: Mapping[str, Use]) -> Iterator[str]:
    for name in (name for name in uses if uses[name] not in _WRITTEN):
        for spec in filterfalse(is_live, _named(values, [name])):
            texts = str(expanded(spec)), spec.partition("=")[2]  # it may be CLASS=FILE
            for path in (Path(text).resolve() for text in filter(os.path.exists, texts)):
                if path.is_dir() and uses[name] is Use.MODEL:
                    yield from (str(file) for file in path.iterdir() if file.suffix in MODEL_SUFFIXES)
                elif path.is_file() or path.is_dir():
                    yield str(path)


def _option_files(by_plugin: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    """Those that plugins have read, such as an embedder."""
    values = (value for options in by_plugin.values() for value in options.values())
    return (value for value in values if isinstance(value, str) and os.path.isabs(value))  # noqa: PTH117


def _named(values: Mapping[str, object], names: Iterable[str]) -> Iterator[str]:
    for value in filter(None, map(values.get, names)):
        yield from map(str, value if isinstance(value, list | tuple) else [value])
