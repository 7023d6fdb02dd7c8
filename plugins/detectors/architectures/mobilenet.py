"""MobileNetV3 (Howard et al., 2019), with the parameter names of timm, whose ImageNet weights it can start from."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mot_cli.api import MotError

from .blocks import Activation, Net

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
"""ImageNet's, in RGB."""
STEM = 16
Size = Literal["large", "small"]


class Block(NamedTuple):
    kernel: int
    expanded: int
    channels: int
    squeezed: int
    """0 without squeeze and excitation."""
    activation: Activation
    stride: int = 1


_RE: Activation = "relu"
_HS: Activation = "hardswish"
STAGES: dict[Size, Sequence[Sequence[Block]]] = {
    "large": (  # table 1
        [Block(3, 16, 16, 0, _RE)],
        [Block(3, 64, 24, 0, _RE, 2), Block(3, 72, 24, 0, _RE)],
        [Block(5, 72, 40, 24, _RE, 2), Block(5, 120, 40, 32, _RE), Block(5, 120, 40, 32, _RE)],
        [Block(3, 240, 80, 0, _HS, 2), Block(3, 200, 80, 0, _HS), Block(3, 184, 80, 0, _HS), Block(3, 184, 80, 0, _HS)],
        [Block(3, 480, 112, 120, _HS), Block(3, 672, 112, 168, _HS)],
        [Block(5, 672, 160, 168, _HS, 2), Block(5, 960, 160, 240, _HS), Block(5, 960, 160, 240, _HS)],
    ),
    "small": (  # table 2
        [Block(3, 16, 16, 8, _RE, 2)],
        [Block(3, 72, 24, 0, _RE, 2), Block(3, 88, 24, 0, _RE)],
        [Block(5, 96, 40, 24, _HS, 2), Block(5, 240, 40, 64, _HS), Block(5, 240, 40, 64, _HS)],
        [Block(5, 120, 48, 32, _HS), Block(5, 144, 48, 40, _HS)],
        [Block(5, 288, 96, 72, _HS, 2), Block(5, 576, 96, 144, _HS), Block(5, 576, 96, 144, _HS)],
    ),
}
REPOSITORIES = {"large": "timm/mobilenetv3_large_100.ra_in1k", "small": "timm/mobilenetv3_small_100.lamb_in1k"}
REVISIONS = {"large": "96f46a1c52932f27492dff66c72378eb99b443a7", "small": "76b303ec28c466e9df37f4745dfb7aef20ab87ae"}


def mobilenet(net: Net, size: Size, pretrained: bool, stages: int | None = None) -> list[str]:
    """Build it, or its first `stages`, as the first layers of `net`. Gives each stage's output."""
    x = net.activate(net.norm(net.conv(net.input, "conv_stem", STEM, 3, 2), "bn1"), _HS)
    outputs = []
    for stage, blocks in enumerate(STAGES[size][:stages]):
        for index, block in enumerate(blocks):
            x = _block(net, x, f"blocks.{stage}.{index}", block)
        outputs.append(x)
    if pretrained:
        net.load(imagenet_weights(size), REPOSITORIES[size])
    return outputs


def imagenet_weights(size: Size) -> dict[str, np.ndarray]:
    """Downloaded once, into Hugging Face's own cache."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        return dict(load_file(hf_hub_download(REPOSITORIES[size], "model.safetensors", revision=REVISIONS[size])))
    except Exception as error:  # the hub's, its HTTP client's and the reader's errors share no narrower base
        cause = str(error).partition("\n")[0]
        raise MotError(
            f"cannot fetch {REPOSITORIES[size]} from Hugging Face ({cause}); check the network, or drop --pretrained"
        ) from None


def _block(net: Net, x: str, name: str, block: Block) -> str:
    """An inverted residual. The first has nothing to expand."""
    y, norms = x, (f"{name}.bn{number}" for number in (1, 2, 3))
    expands = block.expanded != net.channels(x)
    if expands:
        y = net.activate(net.norm(net.conv(y, f"{name}.conv_pw", block.expanded), next(norms)), block.activation)
    y = net.conv(y, f"{name}.conv_dw", block.expanded, block.kernel, block.stride, groups=block.expanded)
    y = net.activate(net.norm(y, next(norms)), block.activation)
    if block.squeezed:
        y = net.squeeze_excite(y, f"{name}.se.conv_reduce", f"{name}.se.conv_expand", block.squeezed)
    y = net.norm(net.conv(y, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", block.channels), next(norms))
    return net.add(y, x) if block.stride == 1 and block.channels == net.channels(x) else y
