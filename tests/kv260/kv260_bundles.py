"""The KV260's part of a bundle for a small random graph, and a board made of a mock of XRT."""

import ctypes
import json
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from kv260_graphs import random_net
from kv260_testbench import needs
from mot_plugins.targets.kv260 import Kv260, abi, emulator, xrt
from mot_plugins.targets.kv260.kernels import Kernel

from mot_cli.api import MAIN, Build, Model, NoOptions, Preprocess
from mot_cli.api.arrays import fit_image, to_tensor
from mot_cli.compression.quantization.calibration import calibrate, observe
from mot_cli.compression.quantization.layout import Layout
from mot_cli.compression.quantization.writer import Scheme, write
from mot_cli.contracts import registry
from mot_cli.models.importing import import_onnx

XRT_HEADERS = Path("/usr/include/xrt")


def target(simulate=True):
    made = Kv260(NoOptions())
    made.simulate = simulate
    return made


def model_of(graph, classes=("person",)):
    return Model("yolox", {MAIN: graph}, Preprocess(11, 13), classes, precision="int8")


def kernels_of(facts):
    return [Kernel.from_json(entry) for entry in facts["kernels"]]


class Bundle:
    def __init__(self, folder, seed=0):
        net, outputs = random_net(seed)
        self.folder, self.model, self.tensors = folder, model_of(net.graph(*outputs)), [net.tensor, -net.tensor]
        self.built = target().build(Build(self.model, folder, self.tensors))
        self.facts = json.loads(json.dumps(self.built.facts))

    def selftest(self, simulate=True):
        return target(simulate).selftest(self.folder, self.tensors, self.facts)

    def engines(self, simulate=True):
        return target(simulate).engines(self.folder, self.model, self.facts)

    def flip(self, path, offset):
        data = bytearray((self.folder / path).read_bytes())
        data[offset] ^= 1
        (self.folder / path).write_bytes(data)


@cache
def _scratch():
    return TemporaryDirectory()


def packaged():
    return Model.from_bytes(registry.load("detector", "starter").packaged().read_bytes(), "starter")


def detector(name, shared, size=None):
    """A real detector's INT8 graph, and a real frame for it."""
    model = packaged() if name == "starter" else import_onnx(shared / f"models/{name}.onnx")
    if size:
        model = registry.load("detector", model.detector).resize(model, *size)
    image = cv2.imread(str(shared / "data/mot15/train/TUD-Campus/img1/000001.jpg"))
    tensor = to_tensor(fit_image(image, model.preprocess)[0], model.preprocess)
    layout = Layout(model.graphs[MAIN])
    return write(layout, Scheme(calibrate(layout, observe(layout, tensor[None]), "minmax", False, {}), False)), tensor


def emulated_fpga(monkeypatch, facts):
    """The mock's library, whose function `engine` now runs the emulator on the mock's DDR."""
    (kernel,), library = kernels_of(facts), ctypes.CDLL(mock_xrt())

    @ctypes.CFUNCTYPE(None, *[ctypes.c_long] * 5)
    def launch(*arguments):
        program, weights, memory = (
            np.ctypeslib.as_array((ctypes.c_int8 * buffer.size).from_address(address))
            for buffer, address in zip(kernel.buffers, arguments, strict=False)
        )
        first, count = arguments[3:]
        emulator.execute(abi.unpack(abi.ROW, program, abi.ROW_WORDS)[first : first + count], weights, memory)

    monkeypatch.setattr(emulator, "launch_of_the_mock", launch, raising=False)  # keeps it alive
    ctypes.c_void_p.in_dll(library, "emulator").value = ctypes.cast(launch, ctypes.c_void_p).value
    return SimpleNamespace(library=library)


@cache
def mock_xrt():
    needs("gcc")
    if not XRT_HEADERS.is_dir():
        pytest.skip("needs XRT's headers (libxrt-dev)")
    library, source = Path(_scratch().name, "libmock_xrt.so"), Path(__file__).with_name("mock_xrt.c")
    subprocess.run(["gcc", "-O1", "-shared", "-fPIC", "-Werror", "-I", XRT_HEADERS, source, "-o", library], check=True)
    return str(library)


def plug_in(monkeypatch, root, facts, fpga):
    """A board as `make install load` leaves it, with the simulation `fpga` in place of the bitstream."""
    app = facts["app"]
    lines = [fpga.library._name, *(f"{k.name} {len(k.buffers)} {len(k.scalars)}" for k in kernels_of(facts))]
    for constant, name, text in (
        ("FIRMWARE", f"{app}/{app}.xclbin", "\n".join(lines)),
        ("DEVICE_TREE", "fpga-full/firmware-name", f"{app}.bit.bin\0"),
        ("DEVICES", "platform-axi:zyxclmm_drm-render", ""),
    ):
        (root / constant / name).parent.mkdir(parents=True)
        (root / constant / name).write_text(text)
        monkeypatch.setattr(xrt, constant, root / constant)
    monkeypatch.setattr(xrt, "LIBRARY", mock_xrt())
    monkeypatch.setenv("XRT_INI_PATH", "")  # so that what the host sets is undone
    monkeypatch.delenv("XRT_INI_PATH")
