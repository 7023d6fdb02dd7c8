"""Writes DETR (Carion et al., 2020) as an ONNX graph, from its parameters under the names that Hugging Face gives them.

No node holds the input's size, so the same graph serves for any.
"""

import math
import re
from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..graph.edit import Graph
from ..graph.simplify import OPSET
from .hugging_face import Settings

EPSILON = 1e-5  # of BatchNorm and LayerNorm
TEMPERATURE = 10_000
_OTHER_NAMES = (  # the backbone of transformers takes the names of timm's, and later releases' layers the first ones'
    (r"^detr\.", ""),
    (r"^model\.", ""),
    (r"^backbone\.(conv_encoder\.)?model\.", ""),
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.convolution", lambda found: f".conv{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.normalization", lambda found: f".bn{int(found[1]) + 1}"),
    (r"\.shortcut\.convolution", ".downsample.0"),
    (r"\.shortcut\.normalization", ".downsample.1"),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.mlp\.fc", ".fc"),
)


def detr_graph(config: Settings, parameters: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """From `pixel_values` to `logits`, of which the last is the background's, and `pred_boxes`: centres and sizes."""
    net = _Layers({_usual_name(name): value for name, value in parameters.items()})
    features = net.convolution(_resnet(net, "pixel_values", config), "input_projection")
    memory, places = net.tokens(features), net.tokens(_sine_positions(net, features))

    heads = int(config.get("encoder_attention_heads", 8))
    for layer in net.numbered("encoder.layers", "fc1"):
        placed = net.node("Add", memory, places)
        memory = net.added(
            memory, net.attention(placed, placed, memory, f"{layer}.self_attn", heads), f"{layer}.self_attn"
        )
        memory = net.feed_forward(memory, layer)

    heads, keys = int(config.get("decoder_attention_heads", 8)), net.node("Add", memory, places)
    queries = net.graph.add_constant("queries", net.weights["query_position_embeddings.weight"][None])
    found = net.graph.add_constant("start", np.zeros_like(net.graph.constants[queries]))
    for layer in net.numbered("decoder.layers", "fc1"):
        placed = net.node("Add", found, queries)
        found = net.added(
            found, net.attention(placed, placed, found, f"{layer}.self_attn", heads), f"{layer}.self_attn"
        )
        seen = net.attention(net.node("Add", found, queries), keys, memory, f"{layer}.encoder_attn", heads)
        found = net.feed_forward(net.added(found, seen, f"{layer}.encoder_attn"), layer)
    found = boxes = net.layer_norm(found, "decoder.layernorm")

    *hidden, last = net.numbered("bbox_predictor.layers", "")
    for layer in hidden:
        boxes = net.node("Relu", net.linear(boxes, layer))
    ends = {
        "logits": net.linear(found, "class_labels_classifier"),
        "pred_boxes": net.node("Sigmoid", net.linear(boxes, last)),
    }
    producers, rows = net.graph.producers(), net.graph.constants[queries].shape[1]
    for name, columns in (("logits", len(net.weights["class_labels_classifier.bias"])), ("pred_boxes", 4)):
        producers[ends[name]].output[0] = name
        net.graph.shapes[name] = (1, rows, columns)
    net.graph.outputs = list(ends)
    model = net.graph.to_model()
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, (1, 3, "height", "width"))
    )
    return model


def _usual_name(name: str) -> str:
    for pattern, replacement in _OTHER_NAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _resnet(net: "_Layers", image: str, config: Settings) -> str:
    """The last stage's feature map. With `dilation`, that stage keeps the size of the one before it."""
    own = config.get("backbone_config") or {}
    from_timm = own.get("model_type") != "resnet"
    dilated = from_timm and (config.get("dilation") or own.get("output_stride") == 16)
    x = net.node("Relu", net.convolution(image, "conv1", "bn1", stride=2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        halves = (stage > 1 or own.get("downsample_in_first_stage")) and not (dilated and stage == 4)
        for index, block in enumerate(net.numbered(f"layer{stage}", "conv1")):
            stride = 2 if halves and index == 0 else 1
            dilation = 2 if dilated and stage == 4 and index > 0 else 1
            depth = 3 if f"{block}.conv3.weight" in net.weights else 2
            strided = 2 if depth == 3 and not own.get("downsample_in_bottleneck") else 1
            y = x
            for step in range(1, depth + 1):
                names = f"{block}.conv{step}", f"{block}.bn{step}"
                # Of a block with two 3x3 convolutions, the second is already past the stride that was left out.
                spread = 2 if dilated and stage == 4 and step > strided else dilation
                y = net.convolution(y, *names, stride=stride if step == strided else 1, dilation=spread)
                y = net.node("Relu", y) if step < depth else y
            if f"{block}.downsample.0.weight" in net.weights:
                x = net.convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=stride)
            x = net.node("Relu", net.node("Add", x, y))
    return x


def _sine_positions(net: "_Layers", features: str) -> str:
    """A map like `features`: sines and cosines of each cell's row, then of its column, as shares of a full turn."""
    half = net.width // 2
    rates = (2 * math.pi / TEMPERATURE ** (np.arange(half) // 2 * 2 / half)).astype(np.float32).reshape(1, half, 1, 1)
    phases = (np.arange(half) % 2 * math.pi / 2).astype(np.float32).reshape(rates.shape)  # a cosine is a later sine
    ones = net.node(
        "Conv", features, np.zeros((1, net.width, 1, 1), np.float32), np.ones(1, np.float32), kernel_shape=[1, 1]
    )
    waves = []
    for axis in (2, 3):
        steps = net.node("CumSum", ones, np.array(axis, np.int64))
        shares = net.node("Div", steps, net.node("ReduceMax", steps, axes=[axis]))
        waves.append(net.node("Sin", net.node("Add", net.node("Mul", shares, rates), phases)))
    return net.node("Concat", *waves, axis=1)


class _Layers:
    """Appends layers to a graph. Each takes the name of its input and of its parameters, and gives its output's."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights, self.width = weights, len(weights["input_projection.weight"])
        image = helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, None)
        empty = helper.make_graph([], "main", [image], [])
        self.graph = Graph(helper.make_model(empty, opset_imports=[helper.make_opsetid("", OPSET)]))

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: int | list[int]) -> str:
        return self.graph.append(operator, inputs, f"{operator}{len(self.graph.nodes)}", **attributes)

    def numbered(self, group: str, part: str) -> list[str]:
        """The names of a group's layers, each of which has this part."""
        suffix = f".{part}.weight" if part else ".weight"
        if not (
            names := list(takewhile(lambda name: name + suffix in self.weights, (f"{group}.{n}" for n in count())))
        ):
            raise KeyError(f"{group}.0{suffix}")
        return names

    def convolution(self, x: str, name: str, norm: str = "", stride: int = 1, dilation: int = 1) -> str:
        """With its BatchNorm folded in, since DETR keeps that frozen."""
        kernel = self.weights[f"{name}.weight"]
        if norm:
            gain = self.weights[f"{norm}.weight"] / np.sqrt(self.weights[f"{norm}.running_var"] + np.float32(EPSILON))
            kernel, bias = (
                kernel * gain[:, None, None, None],
                self.weights[f"{norm}.bias"] - self.weights[f"{norm}.running_mean"] * gain,
            )
        else:
            bias = self.weights[f"{name}.bias"]
        side = kernel.shape[-1]
        dilation = dilation if side > 1 else 1
        window = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "dilations": [dilation] * 2}
        return self.node("Conv", x, kernel, bias, pads=[side // 2 * dilation] * 4, **window)

    def tokens(self, x: str) -> str:
        """From a map to one row for each cell."""
        return self.node("Transpose", self.node("Reshape", x, np.array([1, self.width, -1], np.int64)), perm=[0, 2, 1])

    def linear(self, x: str, name: str, gain: float = 1) -> str:
        weight, bias = (self.weights[f"{name}.{part}"] * np.float32(gain) for part in ("weight", "bias"))
        return self.node("Add", self.node("MatMul", x, np.ascontiguousarray(weight.T)), bias)

    def layer_norm(self, x: str, name: str) -> str:
        centred = self.node("Sub", x, self.node("ReduceMean", x, axes=[2]))
        variance = self.node("ReduceMean", self.node("Pow", centred, np.array(2, np.float32)), axes=[2])
        normal = self.node("Div", centred, self.node("Sqrt", self.node("Add", variance, np.array(EPSILON, np.float32))))
        return self.node("Add", self.node("Mul", normal, self.weights[f"{name}.weight"]), self.weights[f"{name}.bias"])

    def attention(self, queries: str, keys: str, values: str, name: str, heads: int) -> str:
        if heads < 1 or self.width % heads:
            raise ValueError(f"{self.width} channels do not divide among {heads} heads")
        each = self.width // heads

        def split(x: str, part: str, order: list[int], gain: float = 1) -> str:
            rows = self.node(
                "Reshape", self.linear(x, f"{name}.{part}", gain), np.array([1, -1, heads, each], np.int64)
            )
            return self.node("Transpose", rows, perm=order)

        scores = self.node(
            "MatMul", split(queries, "q_proj", [0, 2, 1, 3], each**-0.5), split(keys, "k_proj", [0, 2, 3, 1])
        )
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=3), split(values, "v_proj", [0, 2, 1, 3]))
        rows = self.node(
            "Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([1, -1, self.width], np.int64)
        )
        return self.linear(rows, f"{name}.out_proj")

    def added(self, x: str, change: str, name: str) -> str:
        """A residual connection, and the normalisation after it."""
        return self.layer_norm(self.node("Add", x, change), f"{name}_layer_norm")

    def feed_forward(self, x: str, layer: str) -> str:
        change = self.linear(self.node("Relu", self.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self.added(x, change, f"{layer}.final")
