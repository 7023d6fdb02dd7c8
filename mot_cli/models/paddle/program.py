"""A Paddle program in the JSON form of Paddle 3, and its parameters."""

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ...core.errors import MotError
from ...core.records import Json

PARAMETER, INPUTS = "p", ("data", "feed")
SUPPRESSIONS = ("multiclass_nms3", "matrix_nms")
_TYPES = {"f16": "<f2", "f32": "<f4", "f64": "<f8", "i32": "<i4", "i64": "<i8", "bool": "?"}
_TENSOR_HEADER = struct.Struct("<IQIi")  # version, levels of detail, version, the length of the description after it

Entry: TypeAlias = dict[str, Json]
"""An object of Paddle's JSON, whose values' types depend on the operation."""


@dataclass(frozen=True)
class Operation:
    """Values are numbered from 1; 0 stands for an input that is left out."""

    raw: Entry

    @property
    def kind(self) -> str:
        """Without its dialect's number, or the mark of working in place. The built-in dialect keeps its 0."""
        return str(self.raw["#"]).removeprefix("1.").removesuffix("_")

    @property
    def inputs(self) -> list[int]:
        return [value["%"] for value in self.raw.get("I", ())]

    @property
    def results(self) -> list[Entry]:
        return [self.raw["O"]] if self.kind == PARAMETER else self.raw["O"]

    @property
    def outputs(self) -> list[int]:
        return [value["%"] for value in self.results]

    @property
    def attributes(self) -> Entry:
        if self.kind == PARAMETER:
            return {"name": self.raw["A"][-1]}
        return {entry["N"]: _value(entry["AT"]) for entry in self.raw["A"]}

    def change(self, **values: float | bool) -> None:
        for entry in self.raw["A"]:
            if entry["N"] in values:
                entry["AT"]["D"] = values[entry["N"]]

    def declared(self) -> tuple[np.dtype, list[int]]:
        """The first result's type and shape."""
        kind, shape, *_ = self.results[0]["TT"]["D"]
        return np.dtype(_TYPES[kind["#"].removeprefix("0.t_")]), shape


class Program:
    """Cut before its suppression, if it has one: its outputs are then every prior's box, and every class's scores."""

    def __init__(self, text: bytes) -> None:
        self.document = json.loads(text)
        self._block = self.document["program"]["regions"][0]["blocks"][0]
        operations = [Operation(raw) for raw in self._block["ops"]]
        suppressions = [one for one in operations if one.kind in SUPPRESSIONS]
        if len(suppressions) > 1:
            raise MotError("it suppresses boxes more than once, so it is not a one-stage detector")
        fetches = [one for one in operations if one.kind == "fetch"]
        self.outputs = suppressions[0].inputs[:2] if suppressions else [one.inputs[0] for one in fetches]
        needed, kept = set(self.outputs), []
        for one in reversed(operations):
            if one.kind in (PARAMETER, *INPUTS) or not needed.isdisjoint(one.outputs):
                needed.update(filter(None, one.inputs))
                kept.append(one)
            if one.kind == "yolo_box":  # the pipeline has a threshold of its own, and does not clip
                one.change(conf_thresh=0.0, clip_bbox=False)
        self.operations = kept[::-1]

    def to_bytes(self) -> bytes:
        """What Paddle Inference is given: only operations that the outputs depend on, so none that writes a file."""
        self._block["ops"] = [*(one.raw for one in self.operations), *self._fetches()]
        return json.dumps(self.document).encode()

    def parameters(self, path: Path) -> dict[int, np.ndarray]:
        """By value. The file has no names: its tensors come in the order of theirs."""
        data, position, found = path.read_bytes(), 0, {}
        named = {one.attributes["name"]: one for one in self.operations if one.kind == PARAMETER}
        try:
            for name in sorted(named):
                dtype, shape = named[name].declared()
                position += _TENSOR_HEADER.size + _TENSOR_HEADER.unpack_from(data, position)[-1]
                values = np.frombuffer(data, dtype, math.prod(shape), position)
                found[named[name].outputs[0]], position = values.reshape(shape), position + values.nbytes
        except (struct.error, ValueError):
            position = -1
        if position != len(data):
            raise MotError(f"{path.name} is cut off, or belongs to another program; copy or export it again")
        return found

    def _fetches(self) -> Iterator[Entry]:
        results = {result["%"]: result for one in self.operations for result in one.results}
        for column, value in enumerate(self.outputs):
            attributes = {"name": {"#": "0.a_str", "D": f"output{column}"}, "col": {"#": "0.a_i32", "D": column}}
            yield {
                "#": "1.fetch",
                "A": [{"N": name, "AT": given} for name, given in attributes.items()],
                "I": [{"%": value}],
                "O": [results[value] | {"%": max(results) + 1 + column}],
                "OA": [],
            }


def _value(attribute: Entry) -> object:
    if attribute["#"] == "0.a_array":
        return [_value(part) for part in attribute["D"]]
    return float(attribute["VD"]) if "VD" in attribute else attribute.get("D")  # JSON has no infinity
