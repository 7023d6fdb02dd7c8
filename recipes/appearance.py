"""Trains the appearance model: MOT_TEST_DATA=... python recipes/appearance.py FOLDER

FOLDER gets the examples and appearance.onnx, which ships in mot_cli/tracking/identity/.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from appearance_data import VIEWS, write_examples
from appearance_walkers import MARGIN
from torch import Tensor, nn
from torch.nn import functional

HEIGHT, WIDTH, DIMENSIONS, TAUGHT_DIMENSIONS = 64, 32, 64, 128
STEPS, OUTFITS, PEOPLE, RATE = 5000, 64, 64, 6e-3
"""A step sees two views of each of OUTFITS drawn walkers, and PEOPLE of COCO's."""
TEMPERATURE, COPYING, RELATING = 0.1, 6.0, 40.0


class Embedder(nn.Module):
    """Takes crops as they are cut from a frame: blue, green and red from 0 to 255."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)):
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True)]
        self.body = nn.Sequential(*layers, nn.Conv2d(64, 128, 1, bias=False), nn.BatchNorm2d(128), nn.ReLU(True))
        self.head = nn.Sequential(
            nn.AvgPool2d((2, 4)),
            nn.Conv2d(128, DIMENSIONS, (4, 1), bias=False),
            nn.BatchNorm2d(DIMENSIONS, affine=False),
        )

    def forward(self, crops: Tensor) -> Tensor:
        # The root spreads out the dark colours, which most coats have.
        return self.head(self.body((crops + 4).sqrt() / 4 - 2.5)).flatten(1)


def disturbed(stored: np.ndarray) -> Tensor:
    """Examples with a detector's errors, a change of light, and a camera's blur and noise."""
    crops, count = torch.from_numpy(stored).permute(0, 3, 1, 2).float(), len(stored)
    place = torch.zeros(count, 2, 3)
    place[:, 0, 0] = (torch.randn(count) * 0.12).exp() * (torch.randint(2, (count,)) * 2 - 1)
    place[:, 1, 1] = (torch.randn(count) * 0.05).exp()
    place[:, :, 2] = torch.randn(count, 2) * torch.tensor([0.1, 0.04])
    grid = functional.affine_grid(place / (1 + 2 * MARGIN), [count, 3, HEIGHT, WIDTH], align_corners=False)
    crops = functional.grid_sample(crops, grid, padding_mode="border", align_corners=False)
    small = functional.avg_pool2d(crops[::3], 2)
    crops[::3] = functional.interpolate(small, scale_factor=2, mode="bilinear")
    gain = (torch.randn(count, 1, 1, 1) * 0.13 + torch.randn(count, 3, 1, 1) * 0.025).exp()
    noise = torch.randn(3, HEIGHT, WIDTH) * torch.rand(count, 1, 1, 1) * 4
    return (crops * gain + torch.randn(count, 1, 1, 1) * 3 + noise).clamp_(0, 255)


def train(file: Path) -> Embedder:
    torch.manual_seed(0)
    random, examples = np.random.default_rng(0), np.load(file)
    people, taught, walkers = examples["people"], torch.from_numpy(examples["taught"]), examples["walkers"]
    network, pupil = Embedder().to(memory_format=torch.channels_last), nn.Linear(DIMENSIONS, TAUGHT_DIMENSIONS)
    optimizer = torch.optim.AdamW([*network.parameters(), *pupil.parameters()], RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=STEPS, pct_start=0.1)
    partner, itself = torch.arange(2 * OUTFITS).roll(OUTFITS), torch.eye(2 * OUTFITS) * 1e4
    for step in range(STEPS):
        outfits, chosen = random.choice(len(walkers), OUTFITS, replace=False), random.choice(len(people), PEOPLE)
        views = [walkers[outfits, view] for view in random.permutation(VIEWS)[:2]]
        crops = disturbed(np.concatenate([*views, people[chosen]])).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            vectors = network(crops)
        drawn, real = functional.normalize(vectors.float()).split([2 * OUTFITS, PEOPLE])
        paired = functional.cross_entropy(drawn @ drawn.T / TEMPERATURE - itself, partner)
        wanted = taught[chosen]
        copied = 1 - functional.cosine_similarity(pupil(real), wanted).mean()
        related = functional.mse_loss(real @ real.T, wanted @ wanted.T)
        optimizer.zero_grad()
        (paired + COPYING * copied + RELATING * related).backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(
                f"step {step}: pairs {paired.item():.3f}, teachers {copied.item():.3f} {related.item():.4f}", flush=True
            )
    return network.eval()


def export(network: Embedder, file: Path) -> None:
    import onnx

    shapes = {"crops": {0: "crops"}, "vectors": {0: "crops"}}
    example = (torch.zeros(1, 3, HEIGHT, WIDTH),)
    names = {"input_names": ["crops"], "output_names": ["vectors"]}
    torch.onnx.export(network, example, file, dynamo=False, opset_version=13, dynamic_axes=shapes, **names)
    model = onnx.load(file)
    onnx.helper.set_model_props(model, {"pixels": "bgr"})
    onnx.save(model, file)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    if not (examples := folder / "examples.npz").exists():
        write_examples(Path(os.environ["MOT_TEST_DATA"]), examples, TAUGHT_DIMENSIONS)
    export(train(examples), folder / "appearance.onnx")
