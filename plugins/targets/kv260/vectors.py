"""The engine's result after each layer, against the integer reference's checksums. It runs in bundles."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import MotError

from .engine_host import EngineHost, Port
from .kernels import DATA

LAYERS = DATA / "layers.json"


def checksum(codes: NDArray[np.int8]) -> int:
    return zlib.crc32(codes.tobytes())


def check_layers(host: EngineHost, folder: Path, tensors: Sequence[NDArray[np.float32]]) -> str:
    """Every layer is compared, since a small change to a weight can be rounded away before the outputs."""
    layers = json.loads((folder / LAYERS).read_bytes())
    for frame, tensor in enumerate(tensors):
        host.feed(tensor)
        for index, layer in enumerate(layers):
            host.unit.run(*layer["rows"])
            if checksum(host.read(Port(*layer["port"]))) != layer["crc32"][frame]:
                raise MotError(
                    f"the engine differs from the integer reference at layer {index} ({layer['node']}) on frame "
                    f"{frame + 1}: the bundle has been changed, or the kernel was built wrongly; deploy again"
                )
    return f"all {len(layers)} layers of {len(tensors)} frames"
