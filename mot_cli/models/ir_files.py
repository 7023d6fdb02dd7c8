"""Reads an OpenVINO IR into a graph of one node, which `engines/openvino_ir.py` runs."""

import json
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError, one_line

if TYPE_CHECKING:
    import onnx
    import openvino

METADATA = "metadata.yaml"  # Ultralytics writes it beside the IR
MAX_METADATA_BYTES = 1 << 20
_WEIGHTED = ("Convolution", "GroupConvolution", "MatMul")


@dataclass(frozen=True)
class IrFiles:
    path: Path
    weights: Path

    @property
    def files(self) -> list[Path]:
        return [self.path, self.weights, *filter(Path.is_file, [self.path.with_name(METADATA)])]

    def read(self) -> "onnx.ModelProto":
        import numpy as np
        import openvino
        from onnx import TensorProto, helper, numpy_helper

        from ..engines.openvino_ir import DOMAIN, OPERATOR
        from ..graph.simplify import OPSET

        layers, weights = self.path.read_bytes(), self.weights.read_bytes()
        try:
            network = openvino.Core().read_model(layers, weights)
            metadata = _stated(network) | _metadata(self.path.with_name(METADATA))
            shapes = [_fixed(port.get_partial_shape(), metadata.get("imgsz")) for port in network.inputs]
            network.reshape({index: openvino.PartialShape(shape) for index, shape in enumerate(shapes)})
        except (RuntimeError, ValueError) as error:
            cause = str(error).strip().rpartition("\n")[2][:200]  # the lines before it name OpenVINO's sources
            raise MotError(
                f"{self.path}: OpenVINO cannot read it with {self.weights.name} ({cause}); export or copy both again"
            ) from None
        if network.get_sinks():
            raise MotError(f"{self.path}: it keeps a state from frame to frame, which a detector here cannot")

        def kind(port: "openvino.Output") -> int:
            return TensorProto.FLOAT if port.get_element_type().is_real() else TensorProto.INT64

        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT if len(shape) == 4 else kind(port), shape)
            for name, port, shape in zip(_names(network.inputs, "input"), network.inputs, shapes, strict=True)
        ]
        results = [
            [size.get_length() if size.is_static else -1 for size in port.partial_shape] for port in network.outputs
        ]
        outputs = [
            helper.make_tensor_value_info(name, kind(port), [None if size < 0 else size for size in shape])
            for name, port, shape in zip(_names(network.outputs, "output"), network.outputs, results, strict=True)
        ]
        files = [
            numpy_helper.from_array(np.frombuffer(data, np.uint8), name)
            for name, data in (("ir.xml", layers), ("ir.bin", weights))
        ]
        macs, parameters = _costs(network)
        node = helper.make_node(
            OPERATOR,
            [file.name for file in files] + [value.name for value in inputs],
            [value.name for value in outputs],
            domain=DOMAIN,
            shapes=json.dumps(results),
            macs=macs,
            parameters=parameters,
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)]
        graph = helper.make_graph([node], "main", inputs, outputs, files)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets[:1]))
        helper.set_model_props(model, metadata)
        return model


def find_ir(path: Path) -> IrFiles | None:
    """The IR, given its folder or either of its files; None if it is not one, or the folder holds an ONNX file too."""
    if path.is_dir():
        if any(path.glob("*.onnx")) or any(path.glob("*.mot")):
            return None
        found = list(filter(_is_ir, sorted(path.glob("[!.]*.[xX][mM][lL]"))))
        if len(found) > 1:
            raise MotError(f"{path}: holds {len(found)} OpenVINO models; name the .xml file of one")
    elif path.suffix.lower() == ".bin":
        found = list(filter(_is_ir, [path.with_suffix(".xml"), path.with_suffix(".XML")]))
    elif path.suffix.lower() == ".xml" and path.is_file():
        if not _is_ir(path):
            raise MotError(f"{path}: not an OpenVINO IR, which begins with <net>; give the model's own .xml file")
        found = [path]
    else:
        return None
    if not found:
        return None
    weights = [found[0].with_suffix(suffix) for suffix in (".bin", ".BIN")]
    if not any(map(Path.is_file, weights)):
        raise MotError(f"{found[0]}: its weights, {weights[0].name}, are not beside it; copy both files")
    return IrFiles(found[0], next(filter(Path.is_file, weights)))


def _is_ir(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"<net" in stream.read(4096)


def _stated(network: "openvino.Model") -> dict[str, str]:
    """What the network says of itself, under the keys that an ONNX export has."""
    stated = {}
    if network.has_rt_info(["model_info", "labels"]):
        labels = network.get_rt_info(["model_info", "labels"]).astype(str).split()
        stated["names"] = repr({index: label.replace("_", " ") for index, label in enumerate(labels)})
    if any(node.get_type_name() == "FakeQuantize" for node in network.get_ops()):
        stated["precision"] = "int8"
    return stated


def _metadata(path: Path) -> dict[str, str]:
    import yaml

    if not path.is_file():
        return {}
    try:
        if path.stat().st_size > MAX_METADATA_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_METADATA_BYTES >> 20} MiB")
        content = path.read_bytes()
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
            raise ValueError("it has aliases, which could expand without limit")
        if not isinstance(found := yaml.safe_load(content), dict):
            raise ValueError("it holds no keys")
    except (yaml.YAMLError, ValueError) as error:
        raise MotError(f"{path}: cannot be read ({one_line(error)}); export the model again") from None
    if isinstance(names := found.get("names"), list | dict):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        found["names"] = {index: str(name) for index, name in pairs}
    return {str(key): str(value) for key, value in found.items()}


def _fixed(shape: "openvino.PartialShape", stated: str | None) -> list[int]:
    """An input's shape with its free axes settled: a batch of one, of images of the stated size or the usual one."""
    from ..graph.simplify import DEFAULT_SIDE

    sides = json.loads(stated) if stated else DEFAULT_SIDE
    height, width = (sides[0], sides[-1]) if isinstance(sides, list) else (sides, sides)
    sizes = [size.get_length() if size.is_static else 0 for size in shape] if shape.rank.is_static else [0] * 4
    image = (1, height, width, 3) if sizes[3:] == [3] else (1, 3, height, width)
    return [size or free for size, free in zip(sizes, image if len(sizes) == 4 else [1] * len(sizes), strict=True)]


def _names(ports: "list[openvino.Output]", otherwise: str) -> list[str]:
    """A port may have several names, of which the numbers say least, or none."""
    names = [min(port.get_names(), key=lambda name: (name.isdigit(), name), default="") for port in ports]
    return [name if name and names.count(name) == 1 else f"{otherwise}{index}" for index, name in enumerate(names)]


def _costs(network: "openvino.Model") -> tuple[int, int]:
    """Multiply-accumulates and kernel weights, which nothing that reads ONNX could count later."""
    macs = parameters = 0
    for node in network.get_ops():
        if (kind := node.get_type_name()) in _WEIGHTED and all(
            port.get_partial_shape().is_static for port in node.inputs()
        ):
            data, kernel, result = (list(port.get_shape()) for port in (*node.inputs(), node.output(0)))
            if kind == "MatMul":
                macs += prod(result) * data[-2 if node.get_attributes()["transpose_a"] else -1]
                parameters += prod(kernel) * (len(kernel) == 2)
            else:
                macs += prod(result) * prod(kernel) // result[1]
                parameters += prod(kernel)
    return macs, parameters
