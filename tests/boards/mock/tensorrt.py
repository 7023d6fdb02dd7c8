"""A strict stand-in for the release of TensorRT that MOCK_TENSORRT names, which computes with ONNX Runtime.

It follows python/src/infer/pyCore.cpp and parsers/pyOnnx.cpp in NVIDIA/TensorRT, branches release/8.0 to 10.3. What a
release lacks or deprecates is absent, and failures are return values, as they are there. Python 3.6 runs it.
"""

import ctypes
import enum
import os
import time
from pathlib import Path

import numpy as np
import onnxruntime

__version__ = os.environ["MOCK_TENSORRT"]
_RELEASE = tuple(map(int, __version__.split(".")[:2]))
_FAULT = os.environ.get("MOCK_FAULT")
_FAULT_FILE = os.environ.get("MOCK_FAULT_FILE", "")  # once it exists, it names a fault that gives no error
_cuda = ctypes.CDLL("libcudart.so.10.2")
_cuda.cudaMemcpy.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

BuilderFlag = enum.Enum("BuilderFlag", "FP16 INT8 TF32")
if _RELEASE < (10, 0):
    NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0})
if _RELEASE >= (8, 4):
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")


class Logger:
    ERROR = "error"

    def __init__(self, min_severity):
        print("TensorRT logs to stdout", flush=True)


def init_libnvinfer_plugins(logger, namespace):
    return isinstance(logger, Logger)


class _Network:
    graph = None

    def __init__(self, flags):
        self.explicit_batch = bool(flags & 1) or _RELEASE >= (10, 0)


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self.num_errors = network, 0

    def parse(self, model, path=None):
        self.num_errors = int(not self._network.explicit_batch or _FAULT == "parse")
        self._network.graph = None if self.num_errors else bytes(memoryview(model))
        return not self.num_errors

    def get_error(self, index):
        return "In node 3 (importFallback): UNSUPPORTED_NODE"


class _Config:
    __slots__ = ("_flags", "_workspace")

    def __init__(self):
        self._flags, self._workspace = {BuilderFlag.TF32}, 0

    def set_flag(self, flag):
        self._flags.add(BuilderFlag(flag))

    def clear_flag(self, flag):
        self._flags.discard(BuilderFlag(flag))

    if _RELEASE < (8, 4):
        max_workspace_size = property(fset=lambda self, size: setattr(self, "_workspace", size))
    else:

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = pool_size if pool is MemoryPoolType.WORKSPACE else 0


class Builder:
    platform_has_fast_int8 = _FAULT != "no int8"

    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def create_network(self, flags=0):
        return _Network(flags)

    def create_builder_config(self):
        return _Config()

    def build_serialized_network(self, network, config):
        quantized = b"QuantizeLinear" in network.graph
        if config._workspace <= 0 or quantized != (BuilderFlag.INT8 in config._flags) or _FAULT == "build":
            return None
        print("flags:", *sorted(flag.name for flag in config._flags), flush=True)
        return memoryview(__version__.encode() + network.graph + b"end")


class Runtime:
    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def deserialize_cuda_engine(self, serialized_engine):
        plan = bytes(memoryview(serialized_engine))
        whole = plan.startswith(__version__.encode()) and plan.endswith(b"end")
        return _Engine(plan[len(__version__) : -3]) if whole else None


class _Engine:
    def __init__(self, graph):
        self._slow = os.environ.get("MOCK_SLOW") == ("int8" if b"QuantizeLinear" in graph else "fp16")
        self._session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self._names = [each.name for each in self._session.get_inputs() + self._session.get_outputs()[::-1]]
        if _RELEASE < (8, 5):
            self.num_bindings, self.get_binding_name = len(self._names), self._names.__getitem__
        else:
            self.num_io_tensors, self.get_tensor_name = len(self._names), self._names.__getitem__

    def create_execution_context(self):
        return _Context(self._session, self._names, self._slow)


class _Context:
    def __init__(self, session, names, slow):
        self._session, self._names, self._slow = session, names, slow

    def execute_v2(self, bindings):
        assert len(bindings) == len(self._names) and all(type(address) is int for address in bindings)
        time.sleep(0.02 * self._slow)
        if _FAULT == "crash":
            os.abort()
        source = np.empty(self._session.get_inputs()[0].shape, np.float32)
        status = _cuda.cudaMemcpy(source.ctypes.data, bindings[0], source.nbytes, 2)
        silent = Path(_FAULT_FILE).read_text() if Path(_FAULT_FILE).is_file() else ""
        for index, result in enumerate(self._session.run(self._names[1:], {self._names[0]: source}), 1):
            if silent == "stale":
                continue
            result = result * {"": 1, "zeros": 0, "nan": np.nan, "wrong": -1}[silent]
            status |= _cuda.cudaMemcpy(bindings[index], result.ctypes.data, result.nbytes, 1)
        return not status and _FAULT != "run"
