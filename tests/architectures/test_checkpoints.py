import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from makers import IMAGE, save_paddle, save_torch, weights_and_maps
from mot_plugins.detectors.architectures.yolox import DESIGNS

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN
from mot_cli.engines.selection import open_engine
from mot_cli.models.checkpoint import read_checkpoint
from mot_cli.models.importing import import_checkpoint


@pytest.fixture(scope="module")
def nano():
    return weights_and_maps("yolox-nano")


def assert_gives(model, maps):
    graph = registry.load("detector", model.detector).resize(model, 96, 64).graphs[MAIN]
    for ours, theirs in zip(open_engine(graph)(IMAGE), maps, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_yolox_checkpoint_gives_its_architecture_and_classes(nano, tmp_path, zipped):
    path = save_torch(nano[0], tmp_path / "any.name", "module." * zipped, _use_new_zipfile_serialization=zipped)
    model = import_checkpoint(path)
    assert (model.detector, model.classes, model.preprocess.channels) == ("yolox-nano", ("class0", "class1"), "bgr")
    assert_gives(model, nano[1])


@pytest.mark.parametrize(
    ("name", "detector", "protocol"), [("picodet-s", "picodet-s", 2), ("picodet-xs", "picodet", 4)]
)
def test_a_paddle_checkpoint_does_too(name, detector, protocol, tmp_path):
    weights, maps = weights_and_maps(name, 80)
    weights["head.distribution_project.project"] = np.arange(8, dtype=np.float32)
    model = import_checkpoint(save_paddle(weights, tmp_path / "model.pdparams", protocol))
    assert (model.detector, model.classes[:2]) == (detector, ("person", "bicycle"))
    assert_gives(model, maps)


def test_yolov3s_joint_outputs_are_taken_apart_by_anchor(tmp_path):
    weights, maps = weights_and_maps("yolov3-mobilenetv3")
    for name in [f"yolo_head.yolo_output.{level}.%s{part}" for level in range(3) for part in ("weight", "bias")]:
        roles = [np.split(weights.pop(name % f"{role}."), 3) for role in ("box", "objectness", "classes")]
        weights[name % ""] = np.concatenate([role[anchor] for anchor in range(3) for role in roles])
    assert_gives(import_checkpoint(save_paddle(weights, tmp_path / "model.pdparams")), maps)


def test_ppyoloe_plus_is_told_by_its_branch_weights(tmp_path):
    weights, maps = weights_and_maps("ppyoloe-s")
    assert import_checkpoint(save_paddle(weights, tmp_path / "first.pdparams")).preprocess.mean[0] == 123.675
    block = "backbone.stages.0.blocks.0.conv2"
    weights |= {f"{block}.conv2.bn.{part}": weights[f"{block}.conv2.bn.{part}"] / 4 for part in ("weight", "bias")}
    plus = import_checkpoint(save_paddle(weights | {f"{block}.alpha": np.float32([4])}, tmp_path / "plus.pdparams"))
    assert (plus.preprocess.mean[0], plus.preprocess.std[0]) == (0, 255)
    assert_gives(plus, maps)


def test_paddles_yolox_is_renamed_to_megviis():
    names = {
        "backbone.stem.conv.conv.weight": "backbone.backbone.stem.conv.conv.weight",
        "backbone.layers1.stage1.conv_layer.dw_conv.bn.bias": "backbone.backbone.dark2.0.dconv.bn.bias",
        "backbone.layers8.stage4.spp_layer.conv1.bn.bias": "backbone.backbone.dark5.1.conv1.bn.bias",
        "backbone.layers9.stage4.csp_layer.bottlenecks.0.conv1.bn.bias": "backbone.backbone.dark5.2.m.0.conv1.bn.bias",
        "neck.fpn_blocks.1.conv3.bn.bias": "backbone.C3_p3.conv3.bn.bias",
        "head.conv_cls.2.1.pw_conv.bn.bias": "head.cls_convs.2.1.pconv.bn.bias",
        "head.conv_reg.1.2.bias": "head.reg_preds.1.bias",
    }
    renamed = DESIGNS["yolox-nano"].renamed(dict.fromkeys(names, np.arange(5)))
    assert renamed.pop("head.obj_preds.1.bias").tolist() == [4]
    assert list(renamed) == list(names.values())


def test_a_description_names_the_classes_and_corrects_the_input(nano, tmp_path, capsys):
    path = save_torch(nano[0], tmp_path / "model.pth")
    import_checkpoint(path)
    assert "normalised input" in capsys.readouterr().err
    text = 'family = "yolox"\nclasses = ["person", "head"]\n[input]\nwidth = 320\nheight = 192\nstd = 57\n'
    Path("model.toml").write_text(text)
    model = import_checkpoint(path, "model.toml")
    assert (model.classes, model.preprocess.height, model.preprocess.std[0]) == (("person", "head"), 192, 57)
    assert not capsys.readouterr().err
    with pytest.raises(MotError, match="it is yolox-nano, and not picodet"):
        import_checkpoint(path, "picodet")


def test_model_takes_a_checkpoint_without_loading_torch(nano, tmp_path):
    save_torch(nano[0], tmp_path / "model.pth")
    code = "from mot_cli import Context; from mot_cli.steps.models import find; import sys; "
    code += "print(find('model.pth', None, Context()), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [mot_cli.import_model("model.pth")["model"], "False"]


def test_views_and_halves_are_read_as_torch_reads_them(tmp_path):
    whole = torch.arange(24.0).reshape(2, 3, 4)
    state = {"turned": whole.permute(2, 0, 1), "part": whole[1, 1:], "half": whole.half(), "one": whole[1, 2, 3]}
    torch.save(state | {"trained": torch.nn.Parameter(whole)}, tmp_path / "a.pth")
    found = read_checkpoint(tmp_path / "a.pth")
    for name, tensor in (state | {"trained": whole}).items():
        np.testing.assert_array_equal(found[name], tensor.float().numpy(), strict=True)


class Active:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("save", [torch.save, lambda content, path: path.write_bytes(pickle.dumps(content))])
@pytest.mark.parametrize("content", [Active(), torch.nn.ReLU()])
def test_a_checkpoint_that_holds_code_is_refused(save, content, tmp_path):
    save({"model": {"weight": np.ones(3)}, "extra": content}, tmp_path / "model.pth")
    with pytest.raises(MotError, match=r"model\.pth: it holds code .*(mkdir|ReLU).*never run.*state_dict"):
        mot_cli.import_model("model.pth")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head.stems.1.conv.weight": None}, "read as yolox-nano: lacks the parameter head.stems.1.conv.weight"),
        ({"head.stems.1.bn.bias": np.ones(3)}, r"head.stems.1.bn.bias has the shape \(3,\)"),
        ({"head.stems.1.bn.bias": np.full(64, np.nan)}, "head.stems.1.bn.bias holds NaN"),
        ({"head.attention.weight": np.ones(3)}, "further layers, such as head.attention.weight"),
        ({"head.cls_preds.0.bias": None}, "has no class scores"),
        ({"backbone.backbone.stem.conv.conv.weight": None}, "no architecture that is built in"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused(nano, change, message, tmp_path):
    weights = {name: value for name, value in (nano[0] | change).items() if value is not None}
    with pytest.raises(MotError, match=message):
        import_checkpoint(save_paddle(weights, tmp_path / "model.pdparams"))


def test_cut_off_and_foreign_files_are_refused(tmp_path):
    weights, path = {"weight": np.ones((20, 20), np.float32)}, tmp_path / "model.pth"
    old = {"_use_new_zipfile_serialization": False}
    for save in (save_paddle, save_torch, lambda *given: save_torch(*given, **old)):
        data = save(weights, path).read_bytes()
        for length in range(2, len(data) - 12, 37):
            path.write_bytes(data[:length])
            with pytest.raises(MotError, match=r"model\.pth: "):
                import_checkpoint(path)
    path.write_bytes(pickle.dumps([1, 2]))
    with pytest.raises(MotError, match="holds no weights"):
        import_checkpoint(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.onnx", "")
    with pytest.raises(MotError, match="unpack it"):
        import_checkpoint(path)


@pytest.mark.parametrize(
    ("classes", "command"),
    [
        (["ultralytics.nn.tasks\nDetectionModel"], "yolo export model='my best.pt' format=onnx"),
        (["models.yolo\nDetectionModel", "models.common\nC3"], "my best.pt' --include onnx"),
        (["models.yolo\nModel", "models.common\nMP"], "my best.pt' --grid"),
    ],
)
def test_a_checkpoint_that_needs_its_makers_code_gets_their_export_command(classes, command):
    with zipfile.ZipFile("my best.pt", "w") as archive:
        archive.writestr("best/data.pkl", b"\x80\x02" + "".join(f"c{name}\n" for name in classes).encode() + b".")
    with pytest.raises(MotError, match=f"give my best.onnx.*{command}$"):
        import_checkpoint(Path("my best.pt"))
