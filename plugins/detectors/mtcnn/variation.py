"""Augmentation of whole batches on the training device. Faces and background get the same, so none of it is a cue."""

import torch
from torch import Tensor

from .labelled_images import ANGLE, HEIGHT, WIDTH, LabelledImages, Windows, X, Y, lattice, to_image

TURN, STRETCH, BEND = 0.2, 0.08, 0.08  # deviations: in radians, of the aspect's logarithm, in window sides
BLURRED, GREY, COVERED, NOISY = 0.12, 0.15, 0.25, 0.3  # shares of the crops
CUT_OFF, MAX_LOST = 0.03, 0.35  # on each axis: the share of the crops, and of the side
MAX_BLUR = 2.0  # levels of LabelledImages, at 48 pixels
GAMMA, GAIN, TINT, SATURATION, SHADE = 0.3, 0.25, 0.07, 0.35, 0.4  # deviations of logarithms
MAX_HAZE, MAX_NOISE = 0.4, 0.04
COVER = (0.2, 0.55)  # the range of an occluder's sides


class Chance:
    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self.device = generator, generator.device

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=self.generator)

    def rows(self, table: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
        if weights is None:
            return table[torch.randint(len(table), (count,), device=self.device, generator=self.generator)]
        return table[torch.multinomial(weights, count, True, generator=self.generator)]


def posed(windows: Windows, chance: Chance) -> Windows:
    """Squares on these windows' longer sides, then turned, stretched and mirrored."""
    count, posed = len(windows), windows.clone()
    posed[:, HEIGHT] = windows[:, WIDTH : HEIGHT + 1].amax(1)
    mirror = 1 - 2 * (chance.uniform(count) < 0.5)
    posed[:, WIDTH] = posed[:, HEIGHT] * (STRETCH * chance.normal(count)).exp() * mirror
    posed[:, ANGLE] += TURN * chance.normal(count)
    return posed


def shaken(windows: Windows, spread: Tensor | float, chance: Chance) -> Windows:
    """Moved and scaled, with a deviation of `spread` sides."""
    noise, moved = chance.normal(len(windows), 3) * spread, windows.clone()
    moved[:, X : Y + 1] = to_image(windows, 0.7 * noise[:, :2])
    moved[:, WIDTH : HEIGHT + 1] *= noise[:, 2:].exp()
    return moved


def plain_crops(labelled: LabelledImages, windows: Windows, side: int) -> Tensor:
    return labelled.cut(windows, lattice(side, windows.device), blur=0.2)


def varied_crops(labelled: LabelledImages, windows: Windows, side: int, chance: Chance) -> Tensor:
    count, points = len(windows), lattice(side, windows.device)

    def some(share: float) -> Tensor:
        return chance.uniform(count, 1, 1, 1) < share

    def factor(deviation: float, channels: int = 1) -> Tensor:
        return (deviation * chance.normal(count, 1, 1, channels)).exp()

    # The middle moves and the edges stay, much as when a head turns or nods.
    bulge = (1 - 4 * points.square()).prod(3, keepdim=True)
    bent = points + bulge * (BEND / 2 * chance.normal(count, 1, 1, 2) + BEND * chance.normal(count, 1, 1, 2) * points)
    # The host stretches what is left of a crop at a frame's edge.
    lost = chance.uniform(count, 1, 1, 2, low=-MAX_LOST, high=MAX_LOST) * (chance.uniform(count, 1, 1, 2) < CUT_OFF)
    bent = bent.mul_(1 - lost.abs()).add_(lost / 2)
    blur = chance.uniform(count, low=-0.3, high=0.6)
    blur += some(BLURRED).flatten() * chance.uniform(count, high=MAX_BLUR * side / 48)
    x = labelled.cut(windows, bent, blur).div_(255)

    reach = chance.uniform(count, 1, 1, 2, low=COVER[0], high=COVER[1]) / 2 * some(COVERED)
    covered = ((points - chance.uniform(count, 1, 1, 2, low=-0.5, high=0.5)).abs() < reach).all(3, keepdim=True)
    x = torch.where(covered, chance.rows(x, count).transpose(1, 2), x)

    x = x.mean(3, keepdim=True).lerp(x, factor(SATURATION) * ~some(GREY)).clamp_(min=0).pow_(factor(GAMMA))
    shade = (SHADE * chance.normal(count, 1, 1, 2) * points).sum(3, keepdim=True).exp_()
    x = x.mul_(shade).mul_(factor(GAIN) * factor(TINT, 3))
    x = x.lerp_(chance.uniform(count, 1, 1, 1), MAX_HAZE * chance.uniform(count, 1, 1, 1) ** 3)
    x = x.addcmul_(chance.normal(count, side, side, 1), chance.uniform(count, 1, 1, 1, high=MAX_NOISE) * some(NOISY))
    return x.clamp_(0, 1).mul_(255)
