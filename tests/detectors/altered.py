"""A trained model, changed so that it wants another order of colours, scale or normalisation."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from mot_cli.graph.edit import Graph
from mot_cli.graph.load import load_onnx
from mot_cli.graph.simplify import simplify

IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
USUAL = [((0,) * 3, (1,) * 3), ((0,) * 3, (255,) * 3), ((127.5,) * 3, (127.5,) * 3), IMAGENET, (IMAGENET[0], (1,) * 3)]


@dataclass(frozen=True)
class Wanted:
    """The input that the changed model needs: these of red, green and blue, minus `mean`, over `std`."""

    colours: tuple
    mean: tuple
    std: tuple
    folded: bool
    usual: bool

    @classmethod
    def drawn(cls, random):
        colours = [(0, 1, 2), (2, 1, 0)][random.integers(2)]
        mean, std = (np.take(values, colours) * 1.0 for values in USUAL[random.integers(len(USUAL))])
        kind = random.choice(["usual", "usual", "scale", "mean", "each colour", "order"])
        if kind == "scale":
            std = std * np.exp(random.uniform(-3, 3))
        elif kind == "mean":
            mean = mean + random.uniform(-160, 160)
        elif kind == "each colour":
            mean, std = random.uniform(0, 160, 3), std * np.exp(random.uniform(-0.5, 0.5, 3))
        elif kind == "order":
            colours = tuple(random.permutation(3).tolist())
        return cls(colours, tuple(mean.tolist()), tuple(std.tolist()), bool(random.random() < 0.7), kind == "usual")

    def is_met(self, steps, original):
        """Whether an import's steps are the right ones. Layers before the first convolution are gone by then."""
        colours = (0, 1, 2) if steps.channels == "rgb" else (2, 1, 0)
        goal = self if self.folded else original
        ordered = colours == self.colours if self.folded else steps.channels == original.channels
        return ordered and np.allclose(steps.mean, goal.mean, atol=1) and np.allclose(steps.std, goal.std, rtol=0.01)


def altered(source, steps, wanted, path):
    """`steps` is the preprocessing that the model in `source` was trained with."""
    graph = Graph(simplify(load_onnx(source)))
    image = graph.inputs[0]
    order = [wanted.colours.index(colour) for colour in ((0, 1, 2) if steps.channels == "rgb" else (2, 1, 0))]
    scale = np.take(wanted.std, order) / steps.std
    shift = (np.take(wanted.mean, order) - steps.mean) / steps.std
    (first,) = graph.consumers()[image]
    if wanted.folded:
        kernel, bias = graph.weights(first)
        graph.set_weights(
            first, (kernel * scale[:, None, None])[:, np.argsort(order)], bias + kernel.sum((2, 3)) @ shift
        )
    else:
        scale, shift = (graph.add_constant("by", np.float32(values).reshape(1, 3, 1, 1)) for values in (scale, shift))
        first.input[0] = "shifted"
        graph.nodes[:0] = [
            helper.make_node("Gather", [image, graph.add_constant("order", np.array(order))], ["picked"], axis=1),
            helper.make_node("Mul", ["picked", scale], ["scaled"]),
            helper.make_node("Add", ["scaled", shift], ["shifted"]),
        ]
    graph.drop_dead()
    path.write_bytes(graph.to_bytes())
    return path
