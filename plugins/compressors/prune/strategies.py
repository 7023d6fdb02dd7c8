"""How many channels each group keeps. A strategy is a function from a ratio to the groups' widths."""

import math
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mot_cli.api import MAIN, Accelerator, MotError
from mot_cli.api.files import read_toml
from mot_cli.api.pruning import LANES, Channels, Cost, Ranking

Strategy: TypeAlias = Callable[[float], list[int]]

FRIENDLY_RATIOS = np.array([0, 0.25, 0.5, 0.75, 0.875])
NEAR_POWER = 0.2  # in octaves: a width this near a power of two becomes it


def uniform(channels: Channels) -> Strategy:
    """One ratio for all layers; the paper calls this global."""
    return lambda ratio: [_left(len(group), ratio) for group in channels.groups]


def layerwise(channels: Channels) -> Strategy:
    """The paper's rule: shallow, narrow layers lose little and deep, wide ones most. `ratio` is the layers' mean."""
    sizes = np.array([len(channels.units(group.layers[0])) for group in channels.groups])
    depths = np.array([group.depth for group in channels.groups])
    redundancy = depths + np.log2(sizes / sizes.min()) / max(1, np.log2(sizes.max() / sizes.min()))

    def widths(ratio: float) -> list[int]:
        wanted = ratio * redundancy / redundancy.mean()
        ratios = FRIENDLY_RATIOS[np.abs(wanted[:, None] - FRIENDLY_RATIOS).argmin(1)]
        left = [_left(len(group), own) for group, own in zip(channels.groups, ratios, strict=True)]
        return [_near_power(width, len(group)) for width, group in zip(left, channels.groups, strict=True)]

    return widths


def sensitivity(channels: Channels, rankings: Sequence[Ranking], accelerator: Accelerator | None = None) -> Strategy:
    """Time and again, take a register's worth of channels from the group where that costs least for the time it saves.

    `ratio` is the share of all prunable channels.
    """
    cost, sizes = Cost(channels, accelerator), np.array([len(group) for group in channels.groups])
    lost = [np.concatenate([[0], ranking.damage.cumsum()])[::-1] for ranking in rankings]  # by the width that is left
    plans = [sizes]
    while len(open_groups := np.flatnonzero((now := plans[-1]) > LANES)):
        choices = np.tile(now, (len(open_groups), 1))
        narrower = (now[open_groups] - 1) // LANES * LANES
        choices[np.arange(len(open_groups)), open_groups] = narrower
        damage = [
            lost[group][width] - lost[group][now[group]] for group, width in zip(open_groups, narrower, strict=True)
        ]
        plans.append(choices[np.argmin(damage / np.maximum(cost(now) - cost(choices), 1))].copy())
    removed = 1 - np.sum(plans, 1) / sizes.sum()
    return lambda ratio: plans[np.abs(removed - ratio).argmin()].tolist()


def from_file(graphs: Mapping[str, Channels], path: Path) -> list[int]:
    """Widths by a TOML table of `"layer or pattern" = ratio`. A later line overrides an earlier one.

    In a model of several graphs, a layer is called `graph/layer`.
    """
    table = read_toml(path)
    names: dict[str, str] = {}
    groups = []
    for graph, channels in graphs.items():
        prefix = "" if graph == MAIN else f"{graph}/"
        names |= {prefix + node.output[0]: prefix + node.name for node in channels.graph.nodes}
        groups += [(len(group), [prefix + layer for layer in group.layers]) for group in channels.groups]
    layers = list(dict.fromkeys(layer for _, own in groups for layer in own))
    ratios: dict[str, float] = {}
    for pattern, ratio in table.items():
        if isinstance(ratio, bool) or not isinstance(ratio, int | float) or not 0 <= ratio < 1:
            raise MotError(f'{path}: {pattern!r} needs a ratio from 0 to under 1; write lines like "conv.1" = 0.5')
        matched = [
            layer
            for number, layer in enumerate(layers, 1)
            if _in_range(number, pattern)
            or pattern == layer
            or any(fnmatchcase(n, pattern) for n in (layer, names[layer]))
        ]
        if not matched:
            known = ", ".join(f"#{number} {layer}" for number, layer in enumerate(layers, 1))
            raise MotError(f"{path}: {pattern!r} matches no layer that can be pruned; they are: {known}")
        ratios |= dict.fromkeys(matched, ratio)
    # Layers that are tied together share a width, and take the most careful ratio given to any of them.
    return [_left(size, min((ratios[layer] for layer in own if layer in ratios), default=0)) for size, own in groups]


def _in_range(number: int, pattern: str) -> bool:
    """Whether the pattern is `#7` or `#5-9`, and holds the number."""
    ends = pattern.removeprefix("#").split("-")
    return pattern.startswith("#") and all(map(str.isdecimal, ends)) and int(ends[0]) <= number <= int(ends[-1])


def _left(size: int, ratio: float) -> int:
    return max(1, round((1 - ratio) * size))  # Eq. 3.5


def _near_power(width: int, size: int) -> int:
    power = 2 ** round(math.log2(width))
    return power if max(width, power) < size and abs(math.log2(width / power)) < NEAR_POWER else width
