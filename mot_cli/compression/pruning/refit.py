"""Least-squares repair: layer by layer, each one is fitted to give what it gave before the graph changed."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ...training.network import Network, Step
from ...training.operators import OPERATORS, Attributes, padding
from .survey import Survey
from .trace import Ids

PLACES = 6000
MAX_UNKNOWNS = 2500  # of one filter; wider layers are left to training
KNEE_QUANTILES = (0.01, 0.1, 0.25, 0.5, 0.75)
USUAL_KNEES = (-0.5, 0.0, 0.3, 0.7)
HINGE_STRIDE = 5
LEAST_SLOPE = 0.02  # so that training can still revive a channel


@torch.no_grad()
def refit(graph: bytes, survey: Survey, kept: Sequence[Ids], ridge: float = 0.002) -> Network:
    """`graph` is the surveyed one with the indices `kept` of each group, and perhaps rewritten.

    `ridge` pulls towards the present weights, in units of each input's variance.
    """
    teacher, student = Network(survey.channels.graph.to_model()), Network(graph)
    steps = {step.outputs[0]: step for step in student.steps if step.outputs[0] in survey.convolved and step.inputs[2:]}
    relus = [
        {step.inputs[0]: step.outputs[0] for step in net.steps if step.operator == "Relu"} for net in (teacher, student)
    ]
    swapped = {name: result for name, result in relus[1].items() if name in steps and name not in relus[0]}
    places = {name: survey.places(name, PLACES) for name in steps}
    stays, seen = survey.channels.staying(kept), dict[str, Tensor]()
    for name in steps:
        channels = stays[survey.channels.units(name)].nonzero()[0]
        for tensor in {name, swapped.get(name, name)}:
            teacher.wrap(tensor, _recorder(seen, tensor, places[name], channels))
    teacher(survey.images)
    for name, step in steps.items():
        if name in swapped:
            slope, knee = _hinge(seen[name], seen[swapped[name]])
            seen[name] = slope * (seen[name] - knee)
            student.weights[step.inputs[1]].mul_(slope.reshape(-1, *[1] * (student.weights[step.inputs[1]].ndim - 1)))
        step.function = _fitted(step, places[name], seen[name], ridge)
    student(survey.images)
    return Network(student.export())


def _recorder(seen: dict[str, Tensor], name: str, places: Tensor, kept: Ids) -> Callable[[Tensor], Tensor]:
    def record(values: Tensor) -> Tensor:
        seen[name] = values.movedim(1, -1).reshape(-1, values.shape[1])[places][:, kept]
        return values

    return record


def _hinge(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """For each channel, the relu(slope * (before - knee)) nearest to `after`, but for a constant that readers absorb.

    Many channels live left of zero, where SiLU still varies and a plain ReLU would be dead.
    """
    before, after = before[::HINGE_STRIDE], after[::HINGE_STRIDE]
    knees = before.quantile(torch.tensor(KNEE_QUANTILES), 0)
    knees = torch.cat([knees, torch.tensor(USUAL_KNEES)[:, None].expand(-1, before.shape[1])]).repeat(2, 1)
    signs = torch.tensor([1.0, -1.0]).repeat_interleave(len(knees) // 2)
    hinges = (signs[:, None, None] * (before - knees[:, None])).relu_()
    hinges -= hinges.mean(1, keepdim=True)
    overlaps, energies = (hinges * after).sum(1).clamp(min=0), hinges.square().sum(1) + 1e-9
    best = (overlaps.square() / energies).argmax(0, keepdim=True)
    slopes = signs[:, None] * (overlaps / energies).clamp(min=LEAST_SLOPE)
    return slopes.gather(0, best)[0], knees.gather(0, best)[0]


def _fitted(step: Step, places: Tensor, target: Tensor, ridge: float) -> Callable[..., Tensor | Sequence[Tensor]]:
    def fit_and_run(at: Attributes, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor | Sequence[Tensor]:
        if weight[0].numel() <= MAX_UNKNOWNS:
            _solve(_patches(step, x, weight, places), target, weight, bias, len(places.unique()), ridge)
        return OPERATORS[step.operator](at, x, weight, bias)

    return fit_and_run


def _patches(step: Step, x: Tensor, weight: Tensor, places: Tensor) -> Tensor:
    """What the filters see at these places: (groups, places, a filter's size)."""
    if step.operator == "Gemm":
        return x[places][None]
    at = step.attributes
    top, left, bottom, right = padding(at, x, weight.shape[2:])
    windows = F.pad(x, (left, right, top, bottom)) if top + left + bottom + right else x
    sides = zip((2, 3), weight.shape[2:], at.get("strides", (1, 1)), at.get("dilations", (1, 1)), strict=True)
    for axis, size, stride, dilation in sides:
        windows = windows.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation]
    image, row, column = torch.unravel_index(places, (len(x), *windows.shape[2:4]))
    return windows[image, :, row, column].reshape(len(places), at.get("group", 1), -1).transpose(0, 1)


def _solve(patches: Tensor, target: Tensor, weight: Tensor, bias: Tensor, distinct: int, ridge: float) -> None:
    groups, count, unknowns = patches.shape
    filters = weight.view(groups, -1, unknowns)
    mean = patches.mean(1, keepdim=True)
    centred = (patches - mean).contiguous()
    wanted = target.reshape(count, groups, -1).transpose(0, 1)
    covariance = (centred.mT @ centred).double()
    variances = covariance.diagonal(dim1=1, dim2=2)
    # The fewer the samples, as after a global pooling, the more the present weights are trusted.
    variances += (ridge + (unknowns / distinct) ** 2) * (variances + 0.01 * variances.mean(1, keepdim=True)) + 1e-6
    change = torch.linalg.solve(covariance, (centred.mT @ (wanted - centred @ filters.mT)).double())
    filters += change.mT.float()
    bias.copy_((wanted.mean(1, keepdim=True) - mean @ filters.mT).flatten())
