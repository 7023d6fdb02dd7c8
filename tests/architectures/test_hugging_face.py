import json
import re
import threading
from ast import literal_eval
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from detr_folders import BACKBONE, IMAGE, weights, write_folder
from onnx.parser import parse_model

from mot_cli import Context, MotError
from mot_cli.engines.selection import open_engine
from mot_cli.graph.simplify import simplify
from mot_cli.models import hub
from mot_cli.models.containers import find_container
from mot_cli.stages.pull import pull
from mot_cli.steps import models

# The first query's first logits and the last query's box, as transformers 4.57 computes them for IMAGE.
PLAIN = [-1.43414, -0.09608, 0.12719, -0.84017, 0.42846, 0.54085, 0.53646, 0.39161]
DILATED = [-1.32863, 0.09935, -0.1014, -0.55221, 0.43894, 0.54808, 0.50774, 0.37031]
PUBLISHED = [-14.35483, -1.20422, -9.26216, -6.21288, 0.40103, 0.47737, 0.72869, 0.72032]
SMALL = weights((4, 8, 12, 16))


def computed(path):
    graph = simplify(find_container(path).read(), IMAGE.shape[:1:-1])
    logits, boxes = open_engine(graph.SerializeToString())(IMAGE)
    return [*logits[0, 0, :4], *boxes[0, -1]]


def stated(path):
    return {entry.key: entry.value for entry in find_container(path).read().metadata_props}


@pytest.mark.parametrize(("dilation", "expected"), [(False, PLAIN), (True, DILATED)])
def test_detr_computes_what_transformers_does(dilation, expected):
    np.testing.assert_allclose(computed(write_folder(Path("detr"), weights(), dilation=dilation)), expected, atol=1e-4)


def test_the_other_layout_of_the_backbones_names_and_narrow_numbers_are_read():
    def renamed(name):
        name = name.replace(f"{BACKBONE}conv1", f"{BACKBONE}embedder.embedder.convolution")
        name = name.replace(f"{BACKBONE}bn1", f"{BACKBONE}embedder.embedder.normalization")
        name = re.sub(r"layer(\d)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.", name)
        name = re.sub(r"\.conv(\d)", lambda found: f".layer.{int(found[1]) - 1}.convolution", name)
        name = re.sub(r"\.bn(\d)", lambda found: f".layer.{int(found[1]) - 1}.normalization", name)
        return name.replace("downsample.0", "shortcut.convolution").replace("downsample.1", "shortcut.normalization")

    narrow = {name: value.astype(ml_dtypes.bfloat16) for name, value in SMALL.items()}
    other = {renamed(name): value for name, value in narrow.items()}
    write_folder(Path("other"), other, backbone=None, backbone_config={"model_type": "resnet"})
    write_folder(Path("timm"), {name: value.astype(np.float32) for name, value in narrow.items()})
    assert computed(Path("other/model.safetensors")) == computed(Path("timm"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"size": 600, "max_size": 900}, (900, 600, "true", 123.675, 58.395)),
        ({"size": {"height": 320, "width": 480}, "do_normalize": False}, (480, 320, "false", 0, 255)),
        (
            {"size": {"max_height": 64, "max_width": 96}, "image_mean": 0.5, "image_std": [0.5] * 3},
            (96, 64, "true", 127.5, 127.5),
        ),
        ({"do_rescale": False, "do_normalize": False}, (1333, 800, "true", 0, 1)),
    ],
)
def test_the_image_processors_settings_become_the_preprocessing(settings, expected):
    (write_folder(Path("detr")) / "preprocessor_config.json").write_text(json.dumps(settings), "utf-8-sig")
    metadata = stated(Path("detr"))
    steps = json.loads(metadata["preprocess"])
    assert (steps["width"], steps["height"], metadata["keeps_aspect"], steps["mean"][0], steps["std"][0]) == expected
    assert steps["fit"] == "stretch"
    assert literal_eval(metadata["names"]) == {0: "N/A 0", 1: "person", 2: "N/A 2"}


def test_an_export_of_any_architecture_is_read_without_its_mask():
    folder = write_folder(Path("it's mine"), model_type="rt_detr")
    with pytest.raises(MotError, match=r"not 'rt_detr'.*optimum-cli export onnx .* 'it'\"'\"'s mine' exported"):
        find_container(folder)
    text = """<ir_version: 7, opset_import: ["": 13]>
        main (float[1, 3, 32, 48] pixel_values, int64[n, h, w] pixel_mask) => (int64 least) {
            least = ReduceMin<keepdims = 0>(pixel_mask)
        }"""
    (folder / "onnx").mkdir()
    onnx.save(parse_model(text), folder / "onnx/model.onnx")
    assert find_container(folder).files[0].name == find_container(folder / "onnx/model.onnx").files[0].name
    assert stated(folder)["imgsz"] == "[32, 48]"
    graph = find_container(folder).read().SerializeToString()
    assert open_engine(graph)(np.zeros((1, 3, 32, 48), np.float32)) == [1]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "with Git LFS"),
        ("model.safetensors", None, "lacks model.safetensors"),
        ("config.json", None, "whole folder"),
        ("config.json", '{"model_type": "detr", ', "config.json: cannot be read"),
        ("config.json", '{"model_type": "detr", "encoder_attention_heads": 3}', "among 3 heads"),
        ("config.json", '{"model_type": "detr", "backbone": "resnext50_32x4d"}', "this form of DETR"),
        ("config.json", '{"model_type": "detr", "id2label": ["person"]}', "config.json: cannot be read"),
        ("config.json", '{"model_type": "detr", "id2label": {"1": "person"}}', "no name for class 0"),
        ("preprocessor_config.json", '{"image_mean": [NaN, 0, 0]}', "image_mean must be one number or three"),
        ("preprocessor_config.json", '{"image_std": [1, 0, 1]}', "positive deviations"),
    ],
)
def test_a_faulty_folder_is_explained(file, content, cause):
    path = write_folder(Path("detr")) / file
    path.write_text(content) if content else path.unlink()
    with pytest.raises(MotError, match=cause):
        find_container(path.parent).read()


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """The paths that were asked of a hub on loopback, which serves the folder `hub`."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

        def log_error(self, *_):
            pass

    Path("hub/acme/people/resolve").mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "hub")) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield asked
        server.shutdown()


def test_a_repository_is_fetched_only_by_pull_and_then_goes_by_its_name(requests):
    write_folder(Path("hub/acme/people/resolve/main"), auto_map={"AutoModel": "code.Model"})
    with pytest.raises(MotError, match="mot pull acme/people"):
        models.find("acme/people", None, Context())
    for path in ("acme/people.onnx", "hub/people", "./people", "a/b/c"):
        with pytest.raises(MotError, match="use mot import"):
            pull(path)
    assert requests == []
    digest = pull("acme/people")["model"]
    assert models.find("acme/people", None, Context()) == digest == pull("acme/people")["model"]
    assert [Path(path).name for path in requests] == ["config.json", "model.safetensors", "preprocessor_config.json"]
    assert "person" in models.load(digest, Context()).classes


def test_a_repository_that_cannot_be_used_is_explained_before_its_weights_are_fetched(requests):
    with pytest.raises(MotError, match="check the name"):
        pull("acme/nobody")
    write_folder(Path("hub/acme/people/resolve/main"), model_type="yolos")
    with pytest.raises(MotError, match="optimum-cli export onnx --task object-detection --model acme/people"):
        pull("acme/people")
    assert not any(path.endswith("safetensors") for path in requests)


def test_a_pinned_repository_takes_no_other_files(requests):
    pinned = hub.PINNED["detr-resnet-50"]
    (place := Path("hub", pinned.name, "resolve")).mkdir(parents=True)
    write_folder(place / pinned.revision)
    with pytest.raises(MotError, match="is not the published file"):
        pull("facebook/detr-resnet-50")


def test_the_published_detr_is_pulled_and_computes_what_transformers_does(shared):
    try:
        digest = pull("detr-resnet-50")["model"]
    except MotError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip(f"the Hub cannot be reached: {error}")
    assert models.find("facebook/detr-resnet-50", None, Context()) == digest
    assert models.load(digest, Context()).classes[1] == "person"
    (folder := Path("detr")).mkdir()
    for file in Path("cache/downloads").iterdir():
        file.rename(folder / file.name.rpartition("--")[2])
    np.testing.assert_allclose(computed(folder), PUBLISHED, atol=1e-3)
