"""Reading, editing and costing ONNX graphs."""

from ..graph.cost import macs, parameters
from ..graph.edit import Graph, Shape, attribute, reads, set_attributes, with_shapes
from ..graph.load import load_onnx
from ..graph.names import class_names, stated_names, usual_names
from ..graph.normalisation import strip_normalisation
from ..graph.rewrite import channel_affine, fold_affine, fold_focus, is_plain_convolution, merge_branches, resize_input
from ..graph.simplify import is_quantized, lower_opset, simplify, with_plain_inputs

__all__ = [
    "Graph",
    "Shape",
    "attribute",
    "channel_affine",
    "class_names",
    "fold_affine",
    "fold_focus",
    "is_plain_convolution",
    "is_quantized",
    "load_onnx",
    "lower_opset",
    "macs",
    "merge_branches",
    "parameters",
    "reads",
    "resize_input",
    "set_attributes",
    "simplify",
    "stated_names",
    "strip_normalisation",
    "usual_names",
    "with_plain_inputs",
    "with_shapes",
]
