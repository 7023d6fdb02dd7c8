"""An ONNX graph as a torch module whose weights can be trained and written back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as F

from ..core.advice import TEACH_INSTEAD
from ..core.errors import MotError
from ..core.model import Model
from ..graph.edit import STANDARD_DOMAINS
from .operators import OPERATORS, READ_IN_PYTHON, Attributes

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "BatchNormalization")
"""The operators whose second and third inputs are trained. All other constants stay as they are."""
_PLANAR = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
"""Their torch forms here are for 2-D maps alone, but Conv takes a row too."""


@dataclass
class Step:
    operator: str
    function: Callable[..., Tensor | Sequence[Tensor]]
    attributes: Attributes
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
        self.device = torch.device("cpu")
        self._plan: list[tuple[Step, list[str]]] | None = None

    def move_to(self, device: torch.device) -> "Network":
        """Move the weights, the constants and any wrappers that are modules. Do so before making an optimizer.

        Constants that an operator reads into Python, such as axes, stay on the CPU, where that costs no wait.
        """
        if device == self.device:
            return self
        computed = {
            name for step in self.steps for name in step.inputs[: 1 if step.operator in READ_IN_PYTHON else None]
        }
        settings = {name for step in self.steps for name in step.inputs} - computed
        self.constants = {
            name: value if name in settings else value.to(device) for name, value in self.constants.items()
        }
        self.weights = {
            name: torch.nn.Parameter(weight.detach().to(device), weight.requires_grad)
            for name, weight in self.weights.items()
        }
        self._owned[0] = torch.nn.ParameterList(self.weights.values())
        for wrapper in self._owned[1:]:
            wrapper.to(device)
        self.device = device
        return self

    def freeze(self, count: int) -> "Network":
        """Leave all that comes before the convolution after the first `count` as it is."""
        convolutions = [index for index, step in enumerate(self.steps) if step.operator == "Conv"]
        if count >= len(convolutions):
            raise MotError(f"--freeze {count} leaves nothing to train: the model has {len(convolutions)} convolutions")
        for step in self.steps[: convolutions[count]]:
            for name in self.weights.keys() & set(step.inputs):
                self.weights[name].requires_grad_(False)
        return self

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


def check_trainable(model: Model) -> None:
    """Refuse a model that has an operator which training lacks. It takes one pass over two blank images."""
    for graph in model.as_float().graphs.values():
        network = Network(graph)
        given = next(value for value in network.graph.graph.input if value.name == network.input)
        with torch.no_grad():
            network(torch.zeros(2, *(side.dim_value for side in given.type.tensor_type.shape.dim[1:])))


def _run(step: Step, values: Mapping[str, Tensor]) -> Sequence[Tensor]:
    try:
        results = step.function(step.attributes, *(values[name] if name else None for name in step.inputs))
    except NotImplementedError as reason:
        raise _untrainable(step.operator, step.outputs[0], str(reason)) from None
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, IndexError) as error:  # as from a graph whose shapes hold for one image only
        raise _untrainable(step.operator, step.outputs[0], str(error).partition("\n")[0]) from error
    return (results,) if isinstance(results, Tensor) else results


def _untrainable(operator: str, output: str, reason: str) -> MotError:
    return MotError(
        f"cannot train through the {operator} operator that makes {output!r}: {reason}; "
        "the model can only be compressed by `mot quantize --method ptq` or `mot prune --criterion l2 --strategy "
        f"uniform --recovery none`. As it cannot be trained, {TEACH_INSTEAD}"
    )


def _steps(graph: onnx.ModelProto) -> list[Step]:
    body = onnx.shape_inference.infer_shapes(graph).graph
    shapes = {
        value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim)
        for value in (*body.input, *body.value_info, *body.output)
    }
    opset = next(entry.version for entry in graph.opset_import if entry.domain in STANDARD_DOMAINS)
    read = {name for node in body.node for name in node.input if name} | {value.name for value in body.output}
    made = {name for node in body.node for name in node.output if name}
    steps = []
    for node in body.node:
        function = OPERATORS.get(node.op_type) if node.domain in STANDARD_DOMAINS else None
        if function is None:
            raise _untrainable(node.op_type, node.output[0], "its gradient is unknown")
        axes = len(shapes.get(node.input[0], ()))
        if node.op_type in _PLANAR and axes != 4 and (node.op_type, axes) != ("Conv", 3):
            raise _untrainable(node.op_type, node.output[0], "its input is not a 2-D map")
        if node.op_type in READ_IN_PYTHON and made.intersection(node.input[1:]):
            raise _untrainable(node.op_type, node.output[0], "its settings are computed")
        if node.op_type != "Split" and read.intersection(node.output[1:]):
            raise _untrainable(node.op_type, node.output[0], "a further output of it is used")
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in attributes.items()}
        attributes |= {"opset": opset, "outputs": len(node.output)}
        attributes |= {"shape_in": shapes.get(node.input[0]), "shape_out": shapes.get(node.output[0])}
        steps.append(Step(node.op_type, function, attributes, tuple(node.input), tuple(node.output)))
    return steps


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
