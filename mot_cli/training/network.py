"""An ONNX graph as a torch module whose weights can be trained and written back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as F

from ..core.errors import MotError
from ..engines.selection import open_engine
from ..graph.edit import STANDARD_DOMAINS, Graph
from .operators import OPERATORS

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "BatchNormalization")
"""The operators whose second and third inputs are trained. All other constants stay as they are."""
_PLANAR = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")  # their torch forms here are for 2-D maps alone


@dataclass
class Step:
    operator: str
    function: Callable[..., Tensor | Sequence[Tensor]]
    attributes: Mapping[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Network(torch.nn.Module):
    """Takes any batch, and any size that the graph's strides divide. Gives the graph's outputs, in order."""

    def __init__(self, graph: onnx.ModelProto | bytes) -> None:
        super().__init__()
        self.graph = onnx.load_from_string(graph) if isinstance(graph, bytes) else graph
        body = self.graph.graph
        self.constants = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in body.initializer}
        trained = dict.fromkeys(name for node in body.node if node.op_type in WEIGHTED for name in node.input[1:3])
        self.input = next(value.name for value in body.input if value.name not in self.constants)
        self.weights = {
            name: torch.nn.Parameter(self.constants.pop(name)) for name in trained if name in self.constants
        }
        """The trainable initializers, by their names in the graph."""
        self.outputs = [value.name for value in body.output]
        self.steps = _steps(self.graph)
        self.wrappers: dict[str, Callable[[Tensor], Tensor]] = {}
        self._owned = torch.nn.ModuleList([torch.nn.ParameterList(self.weights.values())])
        self._plan: list[tuple[Step, list[str]]] | None = None

    def wrap(self, name: str, wrapper: Callable[[Tensor], Tensor]) -> None:
        """Pass a tensor through `wrapper` once a call, before anything reads it.

        `name` is that of the input, an initializer or any node's output. A wrapper that is a module follows
        `train()` and `eval()`. `export` writes the weights as they are before their wrappers.
        """
        self.wrappers[name] = wrapper
        if isinstance(wrapper, torch.nn.Module):
            self._owned.append(wrapper)
        self._plan = None

    def learn_statistics(self) -> dict[str, Tensor]:
        """From now on, each BatchNorm that is trained goes by its batch. Gives the running statistics it keeps."""
        statistics: dict[str, Tensor] = {}
        for step in self.steps:
            if step.operator == "BatchNormalization" and self.weights[step.inputs[1]].requires_grad:
                step.attributes = {**step.attributes, "learning": True}
                statistics |= {name: self.constants[name] for name in step.inputs[3:]}
        return statistics

    def forward(self, images: Tensor) -> list[Tensor]:
        if self._plan is None:
            self._plan = _with_last_reads(_fuse_gates(self.steps, {*self.wrappers, *self.outputs}), self.outputs)
        if images.ndim == 4:
            images = images.contiguous(memory_format=torch.channels_last)
        values: dict[str, Tensor] = {self.input: images, **self.constants, **self.weights}
        values |= {name: wrapper(values[name]) for name, wrapper in self.wrappers.items() if name in values}
        for step, finished in self._plan:
            results = _run(step, values)
            for name, result in zip(step.outputs, results, strict=False):
                values[name] = self.wrappers[name](result) if name in self.wrappers else result
            for name in finished:
                del values[name]
        return [values[name] for name in self.outputs]

    def export(self, values: Mapping[str, Tensor] | None = None) -> onnx.ModelProto:
        """A copy of the graph, with the weights as they are now, or else with these values."""
        values = self.weights if values is None else values
        graph = onnx.ModelProto()
        graph.CopyFrom(self.graph)
        for tensor in graph.graph.initializer:
            if tensor.name in values:
                tensor.CopyFrom(numpy_helper.from_array(values[tensor.name].detach().cpu().numpy(), tensor.name))
        return graph


def _run(step: Step, values: Mapping[str, Tensor]) -> Sequence[Tensor]:
    try:
        results = step.function(step.attributes, *(values[name] if name else None for name in step.inputs))
    except NotImplementedError as reason:
        raise _untrainable(step.operator, step.outputs[0], str(reason)) from None
    return (results,) if isinstance(results, Tensor) else results


def _untrainable(operator: str, output: str, reason: str) -> MotError:
    return MotError(
        f"cannot train through the {operator} operator that makes {output!r}: {reason}; "
        "export the model without it, or do without training: `mot quantize --method ptq`, "
        "`mot prune --criterion l2 --strategy uniform --recovery none`"
    )


def _steps(graph: onnx.ModelProto) -> list[Step]:
    body = onnx.shape_inference.infer_shapes(graph).graph
    shapes = {
        value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim)
        for value in (*body.input, *body.value_info, *body.output)
    }
    opset = next(entry.version for entry in graph.opset_import if entry.domain in STANDARD_DOMAINS)
    steps = []
    for node in body.node:
        function = OPERATORS.get(node.op_type) if node.domain in STANDARD_DOMAINS else None
        if node.op_type in _PLANAR and len(shapes.get(node.input[0], ())) != 4:
            function = None
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in attributes.items()}
        attributes |= {"opset": opset, "outputs": len(node.output)}
        attributes |= {"shape_in": shapes.get(node.input[0]), "shape_out": shapes.get(node.output[0])}
        steps.append(
            Step(
                node.op_type,
                function or _opaque(graph, node, shapes),
                attributes,
                tuple(node.input),
                tuple(node.output),
            )
        )
    return steps


def _opaque(source: onnx.ModelProto, node: onnx.NodeProto, shapes: Mapping[str, Any]) -> Callable[..., Tensor]:
    """An unknown operator that keeps its input's shape runs on an engine, and gradients pass it unchanged."""
    graph, given = Graph(source), node.input[0]
    alone = len(node.output) == 1 and all(name in graph.constants for name in node.input[1:] if name)
    if not alone or not shapes.get(given) or shapes[given] != shapes.get(node.output[0]):
        raise _untrainable(node.op_type, node.output[0], "it has no torch form")
    graph.cut(node.output, [given])
    graph.shapes |= dict.fromkeys((given, node.output[0]), shapes[given])
    engine = open_engine(graph.to_bytes())

    def run(_: object, x: Tensor, *constants: Tensor) -> Tensor:
        if x.shape[1:] != shapes[given][1:]:
            raise NotImplementedError("it has no torch form, so it takes only the graph's own input size")
        parts = [torch.tensor(engine(part.numpy())[0]) for part in x.detach().float().contiguous().split(1)]
        return torch.cat(parts).to(x.dtype) + (x - x.detach())

    return run


def _fuse_gates(steps: list[Step], observed: set[str]) -> list[Step]:
    """x * sigmoid(x) and x * hardsigmoid(x) as one call each, which halves their memory traffic."""
    gates: dict[frozenset[str], tuple[str, Callable[[Tensor], Tensor]]] = {}
    for step in steps:
        at, pair = step.attributes, frozenset((step.inputs[0], step.outputs[0]))
        if step.outputs[0] in observed:
            continue
        if step.operator == "Sigmoid":
            gates[pair] = step.inputs[0], F.silu
        elif step.operator == "HardSigmoid" and abs(at.get("alpha", 0) - 1 / 6) + abs(at.get("beta", 0.5) - 0.5) < 1e-6:
            gates[pair] = step.inputs[0], F.hardswish
    fused = []
    for step in steps:
        if step.operator == "Mul" and frozenset(step.inputs) in gates:
            source, function = gates[frozenset(step.inputs)]
            step = replace(step, function=lambda _, x, function=function: function(x), inputs=(source,))
        fused.append(step)
    read = observed | {name for step in fused for name in step.inputs}
    return [step for step in fused if read.intersection(step.outputs)]


def _with_last_reads(steps: list[Step], kept: list[str]) -> list[tuple[Step, list[str]]]:
    """Each step, with the tensors that nothing reads after it."""
    last = {name: index for index, step in enumerate(steps) for name in step.inputs if name and name not in kept}
    plan: list[tuple[Step, list[str]]] = [(step, []) for step in steps]
    for name, index in last.items():
        plan[index][1].append(name)
    return plan
