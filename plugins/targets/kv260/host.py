"""The host of either design, on the board or on what stands in for it. It runs in bundles."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import MAIN
from mot_cli.api.detection import Engine

from . import calls, vitis
from .engine_host import KERNEL, EngineHost, check_program
from .kernels import DATA, Device, Facts, Kernel
from .simulation import Simulation
from .vectors import check_layers
from .xrt import Board


class Host:
    def __init__(self, folder: Path, facts: Facts, simulate: bool) -> None:
        self.folder, self.facts, self.simulate = folder, facts, simulate
        self.kernels = [Kernel.from_json(entry) for entry in facts["kernels"]]
        self.programmable = self.kernels[0].name == KERNEL
        if self.programmable:
            check_program(folder, facts)
        self.device = self._stand_in() if simulate else Board(folder, facts["app"])

    def _stand_in(self) -> Device:
        if not self.programmable:
            return Simulation(self.folder, self.kernels)
        from .emulator import Emulator

        return Emulator(self.folder)

    def engines(self) -> Mapping[str, Engine]:
        """With buffers of their own, so one thread prepares a frame while the FPGA works on another's."""
        units = {kernel.name: self.device.open(kernel) for kernel in self.kernels}
        if self.programmable:
            return {MAIN: EngineHost(units[KERNEL], self.facts)}
        from . import streaming_host

        return streaming_host.engines(units, self.facts)

    def replay(self) -> None:
        for kernel in self.kernels:
            calls.replay(self.device.open(kernel), kernel, self.folder)

    def check(self, tensors: Sequence[NDArray[np.float32]]) -> list[str]:
        engine = self.engines()[MAIN] if self.programmable else None
        compared = [check_layers(engine, self.folder, tensors)] if isinstance(engine, EngineHost) else []
        self.replay()
        compared.append(f"the stored launches of {', '.join(kernel.name for kernel in self.kernels)}")
        exact = f"{self.device.name} equals the integer reference bit for bit: {', and '.join(compared)}"
        work = self.folder / "build" / self.facts["app"]
        reports = [] if self.programmable else vitis.comparison(self.folder / DATA / "estimate.json", work)
        return [exact + (" (no board was used)" if self.simulate else ""), *reports]
