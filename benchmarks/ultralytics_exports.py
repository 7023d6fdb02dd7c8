"""Writes real exports of the Ultralytics families, each with the package's own boxes on one picture.

    PEER_PYTHON benchmarks/ultralytics_exports.py FOLDER TEST_DATA [NAME]...

It runs in an environment that has the package, which is AGPL and no dependency of mot's. The trained weights of
`yolov8n_int8.onnx` and `yolo11n_int8_ir` in the test data are loaded back into the package's models. The other
families keep random weights. `ultralytics_boxes.py` compares mot's boxes with the ones that are saved here.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "False", "YOLO_VERBOSE": "False"}
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}

import cv2
import numpy as np
import onnx
import torch

FORMS = {
    "": {},
    "_nms": {"nms": True},
    "_dynamic": {"dynamic": True},
    "_end2end": {"nms": False},  # the head that needs no suppression
    "_half": {"half": True},
    "_openvino_model": {"format": "openvino"},
    "_nms_openvino_model": {"format": "openvino", "nms": True},
    "_dynamic_half_openvino_model": {"format": "openvino", "dynamic": True, "half": True},
}
ONNX_FORMS = ["", "_nms", "_dynamic", "_half"]
MODELS = {
    "yolov8n": ONNX_FORMS,
    "yolo11n": list(FORMS),
    "yolov8n-pose": ["", "_nms"],
    "yolov8n-seg": ["", "_nms"],
    "yolov8n-worldv2": [""],
    "yolo26n": [*ONNX_FORMS, "_end2end", "_openvino_model"],
    "yolov10n": [*ONNX_FORMS, "_end2end"],
    "yolov5n": ONNX_FORMS,
    "yolo12n": ONNX_FORMS,
}
MIN_SCORE, IOU = 0.25, 0.6
Weights = dict[str, tuple[np.ndarray, np.ndarray]]  # a convolution's kernel and bias, by the name of its module


def supply_nms() -> None:
    """PyPI's torchvision cannot load its operators beside the CPU build of torch, and `nms=True` traces this one."""
    torch.library.define("torchvision::nms", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    torch.library.define("torchvision::qnms", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

    @torch.library.impl("torchvision::nms", "cpu")
    def nms(boxes: torch.Tensor, scores: torch.Tensor, iou: float) -> torch.Tensor:
        sized = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
        return torch.tensor(np.array(cv2.dnn.NMSBoxes(sized.tolist(), scores.tolist(), 0, iou), np.int64))

    import torchvision.extension

    torchvision.extension._has_ops = lambda: True


def from_onnx(path: Path) -> Weights:
    found = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    weights = {}
    for name in (key.removesuffix(".bias") for key in found if key.endswith(".bias")):
        levels, zero, scale = (found[f"{name}.weight_{part}"] for part in ("quantized", "zero_point", "scale"))
        weights[name] = (levels.astype(np.float32) - zero) * scale, found[f"{name}.bias"]
    return weights


def from_ir(path: Path) -> Weights:
    import openvino

    weights = {}
    for node in openvino.Core().read_model(path).get_ordered_ops():
        if node.get_type_name().endswith("Convolution") and "dfl" not in node.friendly_name:
            (after,) = (target.get_node() for target in node.output(0).get_target_inputs())
            values = openvino.Model([node.input_value(1), after.input_value(1)], [])
            kernel, bias = openvino.compile_model(values, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})({}).to_tuple()
            weights[node.friendly_name.removeprefix("__module.").partition("/")[0]] = kernel, bias.ravel()
    return weights


@torch.no_grad()
def load(network: torch.nn.Module, weights: Weights) -> None:
    """Each BatchNorm is left to add the bias. A head of one class takes the first, which is the person."""
    modules = dict(network.named_modules())
    for name, (kernel, bias) in weights.items():
        layer, norm = modules[name], modules.get(name.removesuffix("conv") + "bn")
        if name.endswith(".2") and "cv3" in name:
            kernel, bias = kernel[: layer.out_channels], bias[: layer.out_channels]
        layer.weight.copy_(torch.tensor(kernel).reshape(layer.weight.shape))
        (norm or layer).bias.copy_(torch.tensor(bias))
        if norm:
            norm.weight.fill_(1), norm.running_mean.zero_(), norm.running_var.fill_(1 - norm.eps)


@torch.no_grad()
def enliven(network: torch.nn.Module, image: np.ndarray) -> None:
    """Initial weights give the same output for every picture, until BatchNorm has a picture's statistics."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    network.train()(torch.tensor(image[None, ..., ::-1].transpose(0, 3, 1, 2) / 255, dtype=torch.float32))
    for name, module in network.eval().named_modules():
        if isinstance(module, torch.nn.Conv2d) and module.bias is not None and "cv3" in name:
            module.bias.fill_(-4)


def main(folder: Path, data: Path, names: list[str]) -> None:
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
    folder.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    try:
        import torchvision  # noqa: F401
    except RuntimeError:
        supply_nms()
    import yaml
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    others, video = data / "models/others", cv2.VideoCapture(str(data / "data/mot15/train/PETS09-S2L1/video.avi"))
    video.set(cv2.CAP_PROP_POS_FRAMES, 700)
    image = cv2.resize(video.read()[1], (640, 640))  # so that nobody scales or pads it
    cv2.imwrite(str(folder / "picture.png"), image)
    coco = yaml.safe_load((others / "yolo11n_int8_ir/metadata.yaml").read_text())["names"]
    v8, v11 = from_onnx(others / "yolov8n_int8.onnx"), from_ir(others / "yolo11n_int8_ir/yolo11n.xml")
    trained = {"yolov8n": v8, "yolov8n-pose": v8, "yolov8n-seg": v8, "yolo11n": v11}
    for name in names or MODELS:
        torch.manual_seed(0)
        model = YOLO(f"{name}.yaml")
        model.model.names = {0: "person"} if "pose" in name else coco
        if "pose" in name:  # its own class branches are narrower than the trained ones
            model.model.model[-1].cv3 = branches = YOLO("yolov8n.yaml").model.model[-1].cv3
            for branch in branches:
                branch[-1] = torch.nn.Conv2d(branch[-1].in_channels, 1, 1)
        if name in trained:
            load(model.model.eval(), trained[name])
        else:
            enliven(model.model, image)
        model.ckpt = model.ckpt or {}
        model.save(checkpoint := folder / f"{name}.pt")
        for form in MODELS[name]:
            work = folder / "work"
            work.mkdir(exist_ok=True)
            made = Path(YOLO(shutil.copy(checkpoint, work)).export(**{"format": "onnx"} | FORMS[form]))
            path = folder / f"{name}{form}{made.suffix}"
            shutil.rmtree(path, ignore_errors=True)
            made.replace(path)
            shutil.rmtree(work)
            least = MIN_SCORE if name in trained or "nms" in form else 0.01
            (result,) = YOLO(path, task=model.task).predict(image, conf=least, iou=IOU)
            np.save(folder / f"{name}{form}.npy", boxes := result.boxes.data.numpy())
            print(f"{path.name}: {len(boxes)} boxes, the best at {boxes[:, 4].max(initial=0):.2f}", flush=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:3]), sys.argv[3:])
