"""Hugging Face folders of a small DETR on ResNet-18, with seeded weights."""

import json

import numpy as np
from safetensors.numpy import save_file

IMAGE = np.random.default_rng(1).standard_normal((1, 3, 70, 101), np.float32)
CONFIG = {
    "model_type": "detr",
    "backbone": "resnet18",
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "num_queries": 5,
    "id2label": {"0": "N/A", "1": "person", "2": "N/A"},
}
BACKBONE = "model.backbone.conv_encoder.model."


def weights(widths=(64, 128, 256, 512)):
    random, found = np.random.default_rng(0), {}

    def layer(name, *shape, bias=True):
        found[f"{name}.weight"] = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        if bias:
            found[f"{name}.bias"] = random.standard_normal(shape[0], np.float32) / 10

    def norm(name, width, parts=("weight", "bias")):
        for part in parts:
            low, high = (0.5, 1) if part in ("weight", "running_var") else (-0.1, 0.1)
            found[f"{name}.{part}"] = random.uniform(low, high, width).astype(np.float32)

    def convolution(name, after, *shape):
        layer(BACKBONE + name, *shape, shape[-1], bias=False)
        norm(BACKBONE + after, shape[0], ("weight", "bias", "running_mean", "running_var"))

    convolution("conv1", "bn1", before := widths[0], 3, 7)
    for stage, width in enumerate(widths, 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            convolution(f"{block}.conv1", f"{block}.bn1", width, before, 3)
            convolution(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if width != before:
                convolution(f"{block}.downsample.0", f"{block}.downsample.1", width, before, 1)
            before = width
    layer("model.input_projection", 16, before, 1, 1)
    found["model.query_position_embeddings.weight"] = random.standard_normal((5, 16), np.float32) * 3
    for block in ("model.encoder.layers.0", "model.decoder.layers.0", "model.decoder.layers.1"):
        for attention in ("self_attn", "encoder_attn")[: 1 + ("decoder" in block)]:
            for part in ("q", "k", "v", "out"):
                layer(f"{block}.{attention}.{part}_proj", 16, 16)
            norm(f"{block}.{attention}_layer_norm", 16)
        layer(f"{block}.fc1", 16, 16), layer(f"{block}.fc2", 16, 16), norm(f"{block}.final_layer_norm", 16)
    norm("model.decoder.layernorm", 16)
    layer("class_labels_classifier", 4, 16)
    for index, width in enumerate((16, 16, 4)):
        layer(f"bbox_predictor.layers.{index}", width, 16)
    return found


def write_folder(folder, arrays=None, **config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"shortest_edge": 96, "longest_edge": 160}}))
    save_file(arrays or weights((4, 8, 12, 16)), folder / "model.safetensors", {"format": "pt"})
    return folder
