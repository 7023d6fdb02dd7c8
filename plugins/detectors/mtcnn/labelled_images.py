"""Labelled images on the training device, from which windows are cut and labelled many at a time."""

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np
import torch
from torch import Tensor

from mot_cli.api.arrays import BOX_SCORE, Boxes, Sample

Windows: TypeAlias = Tensor
"""(n, 6): the image's index, the centre and the sides in pixels, and a turn in radians. A negative WIDTH mirrors."""
IMAGE, X, Y, WIDTH, HEIGHT, ANGLE = range(6)
LEVELS = 7  # each half the size of the one before
WITHIN = 0.5  # a window with more than this share inside an ignored box is no negative


class LabelledImages:
    def __init__(self, samples: Sequence[Sample], device: torch.device) -> None:
        sizes = np.array([[_halved(sample.image.shape, level) for level in range(LEVELS)] for sample in samples])
        areas = sizes.prod(2)
        starts = areas.cumsum().reshape(areas.shape) - areas
        self.pixels = torch.empty(int(areas.sum()), dtype=torch.int32, device=device)  # four bytes make one read
        for sample, its_sizes, its_starts in zip(samples, sizes.tolist(), starts.tolist(), strict=True):
            levels = [cv2.cvtColor(sample.image, cv2.COLOR_BGR2RGBA)]
            for size in its_sizes[1:]:
                levels.append(cv2.resize(levels[-1], size, interpolation=cv2.INTER_AREA))
            packed = torch.from_numpy(np.concatenate([level.view(np.int32).ravel() for level in levels]))
            self.pixels[its_starts[0] : its_starts[0] + len(packed)] = packed
        self.sizes, self.starts = torch.tensor(sizes, device=device), torch.tensor(starts, device=device)
        self.faces = _Boxes([sample.labels for sample in samples], device)
        self.ignored = _Boxes([sample.ignored for sample in samples], device)

    def cut(self, windows: Windows, points: Tensor, blur: Tensor | float) -> Tensor:
        """(n, side, side, 3) RGB on the 0-255 scale. `points` are (n or 1, side, side, 2), from -0.5 to 0.5.

        `blur` is in levels.
        """
        image, step = windows[:, IMAGE].long(), windows[:, HEIGHT] / points.shape[1]
        level = (step.log2() + blur).clamp(0, LEVELS - 1).long()
        size = self.sizes[image, level][:, None, None]
        at = to_image(windows[:, None, None], points) * (size / self.sizes[image, 0][:, None, None]) - 0.5
        at = at.clamp_(min=0).minimum(size - 1)
        first = at.int()
        share, inner = at - first, first < size - 1
        index = self.starts[image, level][:, None, None] + first[..., 1] * size[..., 0] + first[..., 0]

        def row(left: Tensor) -> Tensor:
            a, b = (self.pixels.take(place)[..., None].view(torch.uint8) for place in (left, left + inner[..., 0]))
            return a[..., :3].float().lerp_(b[..., :3].float(), share[..., :1])

        return row(index).lerp_(row(index + inner[..., 1] * size[..., 0]), share[..., 1:])

    def label(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """Each window's best IoU with a face, and that face's corners less its own, in window sides."""
        owner, centres, sides = self.faces.seen_from(windows)
        overlap = _overlaps(centres, _squared(sides))[0]
        best = windows.new_zeros(len(windows)).scatter_reduce_(0, owner, overlap, "amax")
        offsets = torch.cat([centres - sides / 2 + 0.5, centres + sides / 2 - 0.5], 1)
        order = torch.arange(1, len(owner) + 1, device=owner.device) * (overlap == best[owner])
        chosen = owner.new_zeros(len(windows)).scatter_reduce_(0, owner, order, "amax")
        return best, torch.cat([offsets.new_zeros(1, 4), offsets])[chosen]

    def is_background(self, windows: Windows, below: float) -> Tensor:
        """Whether a window is centred in its image, and clear of every face and ignored box."""
        owner, centres, sides = self.ignored.seen_from(windows)
        doubtful = (_overlaps(centres, sides)[1] > WITHIN) | (_overlaps(centres, _squared(sides))[0] >= below)
        doubts = windows.new_zeros(len(windows)).index_add_(0, owner, doubtful.float())
        centre, margin = windows[:, X : Y + 1], windows[:, HEIGHT, None] / 4
        inside = ((centre > margin) & (centre < self.sizes[windows[:, IMAGE].long(), 0] - margin)).all(1)
        return inside & (doubts == 0) & (self.label(windows)[0] < below)


class _Boxes:
    """Every image's boxes in one table of upright windows."""

    def __init__(self, each: Sequence[Boxes | None], device: torch.device) -> None:
        lists = [np.empty((0, BOX_SCORE)) if boxes is None else boxes[:, :BOX_SCORE] for boxes in each]
        counts = [len(boxes) for boxes in lists]
        low, high = np.split(np.concatenate(lists), 2, axis=1)
        table = np.column_stack([np.repeat(range(len(each)), counts), (low + high) / 2, high - low, 0 * low[:, 0]])
        self.windows = torch.tensor(table, dtype=torch.float32, device=device)
        self.counts = torch.tensor(counts, device=device)

    def seen_from(self, windows: Windows) -> tuple[Tensor, Tensor, Tensor]:
        """For each pair of a window and a box of its image: the window's index, and the box's centre and sides."""
        image = windows[:, IMAGE].long()
        owner = torch.repeat_interleave(self.counts[image])
        last = self.counts.cumsum(0)[image] - self.counts[image].cumsum(0)
        boxes, window = self.windows[torch.arange(len(owner), device=owner.device) + last[owner]], windows[owner]
        sides = window[:, WIDTH : HEIGHT + 1]
        centres = _turned(boxes[:, X : Y + 1] - window[:, X : Y + 1], -window[:, ANGLE]) / sides
        return owner, centres, boxes[:, WIDTH : HEIGHT + 1] / sides.abs()


def to_image(windows: Windows, points: Tensor) -> Tensor:
    """Points of a window, which spans -0.5 to 0.5, in its image's pixels."""
    return windows[..., X : Y + 1] + _turned(points * windows[..., WIDTH : HEIGHT + 1], windows[..., ANGLE])


def lattice(side: int, device: torch.device) -> Tensor:
    """The centres of a crop's pixels."""
    steps = (torch.arange(side, device=device) + 0.5) / side - 0.5
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)[None]


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(points.contiguous()) * torch.polar(torch.ones_like(angle), angle))


def _squared(sides: Tensor) -> Tensor:
    """The cascade's windows are square, and none would reach the IoU of a positive with a narrow face's own box."""
    return sides.amax(1, keepdim=True).expand(-1, 2)


def _overlaps(centres: Tensor, sides: Tensor) -> tuple[Tensor, Tensor]:
    """IoU with the window, and the share of the window that is covered."""
    common = ((centres + sides / 2).clamp(max=0.5) - (centres - sides / 2).clamp(min=-0.5)).clamp(min=0).prod(1)
    return common / (1 + sides.prod(1) - common), common


def _halved(shape: Sequence[int], times: int) -> tuple[int, int]:
    return max(1, shape[1] >> times), max(1, shape[0] >> times)
