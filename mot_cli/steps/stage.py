"""What holds for every stage, whether a command or a program calls it."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ..core.address import is_live, public, split_address
from ..core.errors import MotError, one_line
from ..core.files import expanded
from ..formats.overwrites import check_outputs
from ..workspace.config import MODEL_SUFFIXES
from ..workspace.context import Context

P = ParamSpec("P")
R = TypeVar("R")

_READ = (
    "file",
    "files",
    "format",
    "model",
    "teacher",
    "data",
    "val",
    "source",
    "detections",
    "tracks",
    "gt",
    "camera_motion",
    "part_model",
    "pairs",
    "certificate",
)
_MODELS = ("file", "model", "teacher", "part_model")
_OF_THE_CONTEXT = set(inspect.signature(Context).parameters)
_WRITTEN = ("output", "video", "counts", "events", "heatmap", "crops")


def stage(function: Callable[P, R]) -> Callable[P, R]:
    """Keep `gc` off its objects, raise only MotError for a file's faults, and let no output replace an input.

    The files and folders that a pipe has read travel in the record's `inputs`, so that later stages spare them too.
    """
    signature = inspect.signature(function)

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
            context: Any = kwargs.get("context") or Context()
            kwargs["context"] = context
            inputs = sorted({*record.get("inputs", ()), *_files(arguments), *_files(context.config.settings)})
            _check_addresses(arguments, function.__name__ in ("detect", "track", "bind", "export"))
            outputs = filter(None, map(arguments.get, _WRITTEN))
            spared = [*inputs, *_option_files(record), "/dev/stdin"]  # a saved record may be redirected in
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


def _check_addresses(arguments: Mapping[str, Any], streams: bool) -> None:
    for spec in filter(is_live, _named(arguments, ("data", "val"))):
        if not spec.isdecimal():
            raise MotError(f"{public(spec)}: --data takes recordings, not a camera or a stream; record a clip first")
    for name in _WRITTEN:
        if str(arguments.get(name)) == "-" and name != "events" and not (name == "output" and streams):
            raise MotError(f"this command's --{name} cannot go to stdout; give it a name")
    # It would become folders, password and all.
    if spec := next(filter(split_address, _named(arguments, _WRITTEN)), ""):
        raise MotError(f"{public(spec)}: an output is a file or a folder, not an address")


def _files(values: Mapping[str, Any]) -> Iterator[str]:
    for name in _READ:
        for spec in filterfalse(is_live, _named(values, [name])):
            texts = str(expanded(spec)), spec.partition("=")[2]  # it may be CLASS=FILE
            for path in (Path(text).resolve() for text in filter(os.path.exists, texts)):
                if path.is_dir() and name in _MODELS:
                    yield from (str(file) for file in path.iterdir() if file.suffix in MODEL_SUFFIXES)
                elif path.is_file() or path.is_dir():
                    yield str(path)


def _option_files(record: Mapping[str, Any]) -> Iterator[str]:
    """Those that plugins have read, such as an embedder."""
    values = (value for options in record.get("options", {}).values() for value in options.values())
    return (value for value in values if isinstance(value, str) and os.path.isabs(value))  # noqa: PTH117


def _named(values: Mapping[str, Any], names: Iterable[str]) -> Iterator[str]:
    for value in filter(None, map(values.get, names)):
        yield from map(str, value if isinstance(value, list | tuple) else [value])
