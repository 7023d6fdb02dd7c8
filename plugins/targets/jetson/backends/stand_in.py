"""ONNX Runtime in TensorRT's place, for `--simulate`."""

from typing import Callable  # noqa: UP035

import numpy as np
import onnxruntime


class Device:
    def __init__(self, settings: dict) -> None:
        onnxruntime.disable_telemetry_events()
        self.description = f"ONNX Runtime {onnxruntime.__version__} in TensorRT's place"

    def load(self, path: str) -> Callable[[list], Callable[[], None]]:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the runtime needs the cores too
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # its own INT8 sums saturate without VNNI
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

        def lane(buffers: list) -> Callable[[], None]:
            source, *results = (np.frombuffer(each.memory, np.float32).reshape(each.shape) for each in buffers)

            def run() -> None:
                for index, found in enumerate(session.run(None, {buffers[0].name: source})):
                    results[index][...] = found

            return run

        return lane
