"""An OpenVINO IR inside an ONNX graph: one node, whose first two inputs are the bytes of its `.xml` and `.bin` files.

A model is then stored, cached and bundled like any other, and OpenVINO runs the network as its makers wrote it.
"""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import openvino

DOMAIN, OPERATOR = "mot.openvino", "Network"


def holds_ir(graph: bytes) -> bool:
    return b"\n%c%s\x10" % (len(DOMAIN), DOMAIN.encode()) in graph  # the domain's opset, as protobuf writes it


def read_with_ir(graph: bytes) -> "openvino.Model":
    """The graph with the network in that node's place."""
    from openvino.frontend import FrontEndManager
    from openvino.frontend.onnx import ConversionExtension

    # Left to choose a reader, OpenVINO would see the XML among the first bytes, and take the whole for an IR.
    reader = FrontEndManager().load_by_framework("onnx")
    reader.add_extension(ConversionExtension(OPERATOR, DOMAIN, _spliced))
    return reader.convert(reader.load(io.BytesIO(graph)))


def _spliced(node: "openvino.frontend.NodeContext") -> "list[openvino.Output]":
    import openvino
    from openvino import opset13 as ops

    layers, weights, *inputs = (node.get_input(index) for index in range(node.get_input_size()))
    network = openvino.Core().read_model(*(part.get_node().get_data().tobytes() for part in (layers, weights)))
    network.reshape({index: given.get_partial_shape() for index, given in enumerate(inputs)})
    for own, given in zip(network.inputs, inputs, strict=True):
        own.replace(ops.convert(given, own.get_element_type()).output(0))
    outputs = [result.input_value(0) for result in network.get_results()]
    return [ops.convert(each, "f32" if each.get_element_type().is_real() else "i64").output(0) for each in outputs]
