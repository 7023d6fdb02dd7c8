"""Every operator that training has computes what ONNX Runtime does, and its gradient is the true one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper, shape_inference

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN
from mot_cli.engines.selection import open_engine
from mot_cli.graph.edit import Graph
from mot_cli.training.network import Network
from mot_cli.training.operators import OPERATORS

SHAPE = 1, 4, 6, 6
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype(np.float32)


def case(operator, *inputs, opset=20, **attributes):
    """Its inputs are "x", one of `helpers` (made from x), "" (left out), arrays, or lists of whole numbers."""
    return pytest.param(operator, inputs or ["x"], opset, attributes, id=operator)


UNARY = """Abs Celu Cos Elu Erf Exp Flatten Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity
LeakyRelu LogSoftmax Mish Neg Relu Selu Sigmoid Sin Softmax Softplus Softsign Tanh ThresholdedRelu"""
CASES = [
    *(case(name) for name in UNARY.split()),
    *(case(name, "positive") for name in ("Log", "Reciprocal", "Sqrt")),
    *(case(name, "x", "positive") for name in ("Add", "Div", "MatMul", "Mean", "Mul", "Sub", "Sum")),
    *(case(name, "x", floats(4, 1, 1)) for name in ("Max", "Min", "PRelu")),
    *(case(name, "x", [2, 3]) for name in OPERATORS if name.startswith("Reduce")),
    case("AveragePool", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    case("BatchNormalization", "x", *floats(4, 4)),
    case("Cast", to=TensorProto.FLOAT),
    case("Clip", "x", np.float32(-0.5), np.float32(1)),
    case("Concat", "x", "positive", axis=1),
    case("Conv", "x", floats(6, 2, 3, 3), floats(6), group=2, strides=[2, 2], auto_pad="SAME_UPPER"),
    case("Conv", "rows", floats(3, 4, 5), pads=[2, 1], strides=[2]),
    case("ConvTranspose", "x", floats(4, 3, 3, 3), floats(3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    *(case("DepthToSpace", blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("Gather", "x", [3, 0, 0, -1], axis=1),
    case("Gelu", approximate="tanh"),
    case("Gemm", "flat", floats(5, 144), floats(5), transB=1, alpha=0.5, beta=2.0),
    case("GroupNormalization", "x", floats(4), floats(4), num_groups=2, opset=21),
    case("InstanceNormalization", "x", floats(4), floats(4)),
    case("LRN", size=3, alpha=1.0),
    case("LayerNormalization", "x", floats(6), floats(6)),
    case("LayerNormalization", "x", floats(4, 6, 6), axis=1, epsilon=0.1),
    *(case("LpNormalization", axis=1, p=p) for p in (1, 2)),
    case("MaxPool", kernel_shape=[3, 3], pads=[0, 0, 1, 1], strides=[2, 2]),
    *(case("Pad", "x", [0, 0, 1, 2, 0, 0, 2, 0], mode=mode) for mode in ("constant", "reflect", "edge", "wrap")),
    case("Pow", "positive", "x"),
    case("Reshape", "x", [1, 2, 2, 36]),
    case("Resize", "x", "", "", [1, 4, 12, 12]),
    case("Resize", "x", "", "", [1, 4, 9, 9], mode="linear"),
    case("Slice", "x", [1], [6], [3], [2]),
    case("Softmax", axis=2, opset=11),
    case("SpaceToDepth", blocksize=2),
    case("Split", "x", [1, 3], axis=1),
    case("Squeeze", "deep", [2]),
    case("Transpose", perm=[0, 2, 3, 1]),
    case("Unsqueeze", "x", [1, -1]),
    case("Upsample", "x", np.array([1, 1, 2, 2], np.float32), opset=9),
]


def graph_of(operator, inputs, opset, attributes):
    constants = {f"c{at}": np.asarray(value) for at, value in enumerate(inputs) if not isinstance(value, str)}
    names = [value if isinstance(value, str) else f"c{at}" for at, value in enumerate(inputs)]
    helpers = {"positive": ("Softplus", ["x"]), "flat": ("Flatten", ["x"]), "deep": ("Unsqueeze", ["x", "c1"])}
    helpers["rows"] = "ReduceMean", ["x", "axis"]
    constants |= {"axis": np.array([2])} if "rows" in names else {}
    nodes = [
        helper.make_node(*helpers[name], [name], **{"keepdims": 0} if name == "rows" else {})
        for name in names
        if name in helpers
    ]
    outputs = ["y", "z"][: 1 + (operator == "Split")]
    body = helper.make_graph(
        [*nodes, helper.make_node(operator, names, outputs, **attributes)],
        operator,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return shape_inference.infer_shapes(model).SerializeToString()


def test_every_operator_has_a_case():
    assert {each.id for each in CASES} == OPERATORS.keys()


@pytest.mark.parametrize(("operator", "inputs", "opset", "attributes"), CASES)
def test_values_are_the_engines_and_gradients_are_finite_differences(operator, inputs, opset, attributes):
    torch.manual_seed(0)
    graph, images = graph_of(operator, inputs, opset, attributes), 2 * torch.randn(2, *SHAPE[1:])
    network, engine = Network(graph), open_engine(graph)
    for index, image in enumerate(images.numpy()):
        for ours, theirs in zip(network(images), engine(image[None]), strict=True):
            np.testing.assert_allclose(ours[index].detach(), theirs[0], rtol=1e-4, atol=1e-4)

    def outputs(x, *weights):
        network.weights = dict(zip(network.weights, weights, strict=True))
        return tuple(network(x))

    network.constants = {name: c.double() if c.is_floating_point() else c for name, c in network.constants.items()}
    leaves = [value.detach().double().requires_grad_() for value in (images, *network.weights.values())]
    assert torch.autograd.gradcheck(outputs, leaves, fast_mode=True)


@pytest.mark.parametrize(
    ("operator", "inputs", "opset", "attributes"),
    [
        case("Sinh"),  # it keeps its input's shape
        case("LpPool", kernel_shape=[2, 2]),
        case("Cast", to=TensorProto.FLOAT16),
        case("ReduceMean", "x", [0, 1]),
        case("Slice", "x", [5], [0], [3], [-1]),
        case("Clip", "x", "positive"),
    ],
)
def test_what_training_lacks_is_named(operator, inputs, opset, attributes):
    with pytest.raises(MotError, match=f"cannot train through the {operator} operator"):
        Network(graph_of(operator, inputs, opset, attributes))(torch.zeros(2, *SHAPE[1:]))


@pytest.mark.parametrize("fault", ["operator", "finished"])
@pytest.mark.parametrize(("stage", "options"), [("train", {}), ("prune", {}), ("quantize", {"method": "qat"})])
def test_a_model_that_cannot_learn_is_refused_before_its_footage_is_decoded(stage, options, fault):
    model = registry.load("detector", "starter").create(["person"])
    graph = Graph(model.graphs[MAIN])
    next(node for node in graph.nodes if node.op_type == "Relu").op_type = "Sinh"
    model = model.with_graph(graph.to_bytes()) if fault == "operator" else replace(model, run_only=True)
    Path("model.mot").write_bytes(model.to_bytes())
    Path("clip.mp4").write_text("Decoding this would be another error.")
    teacher = {"teacher": "starter"} if stage == "train" else {}
    with pytest.raises(MotError, match="mot distill --model MODEL"):
        getattr(mot_cli, stage)(model="model.mot", data="clip.mp4", **teacher, **options)
