"""OpenVINO 2022.3: its MYRIAD device, or for `--simulate` its CPU."""

import importlib
import sys
from types import ModuleType
from typing import Callable  # noqa: UP035

import numpy as np


def openvino() -> ModuleType:
    """Its API, which later releases have moved. The host that made the bundle simulates with one of those."""
    modules: dict = sys.modules
    modules["openvino_telemetry"] = None  # old releases have no switch, and report nothing if this import fails
    package = importlib.import_module("openvino")
    return package if hasattr(package, "Core") else importlib.import_module("openvino.runtime")


class Device:
    def __init__(self, settings: dict) -> None:
        self.api = openvino()
        self.core, self.name = self.api.Core(), settings["device"]
        release = self.api.get_version().partition("-")[0]
        self.description = f"OpenVINO {release}'s {self.name} device"
        if not any(name.startswith(self.name) for name in self.core.available_devices):
            raise RuntimeError(
                f"OpenVINO {release} finds no {self.name} device; the stick needs Intel's 2022.3 archive, "
                "not the PyPI wheel, and its udev rules: see the bundle's README"
            )

    def load(self, path: str) -> Callable[[list], Callable[[], None]]:
        # Left alone, the CPU computes in bfloat16 where it can, which is far coarser than the stick.
        options = {"INFERENCE_PRECISION_HINT": "f32"} if self.name == "CPU" else {}
        compiled = self.core.compile_model(self.core.read_model(path), self.name, options)

        def lane(buffers: list) -> Callable[[], None]:
            source, *results = (np.frombuffer(each.memory, np.float32).reshape(each.shape) for each in buffers)
            request = compiled.create_infer_request()
            request.set_input_tensor(self.api.Tensor(source, shared_memory=True))

            def run() -> None:
                request.start_async()
                request.wait()  # which lets the other lanes' threads run
                for index, result in enumerate(results):
                    result[...] = request.get_output_tensor(index).data.reshape(result.shape)

            return run

        return lane
