import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from board_graphs import build_of, frames, using
from board_setups import FRAMES, assert_same_tracks, installed, old_python, run
from mot_plugins.targets import device
from mot_plugins.targets.jetson import Jetson, JetsonOptions
from mot_plugins.targets.jetson.boards import BOARDS, tensorrt_of

import mot_cli
from mot_cli.api import Model, MotError, Preprocess
from mot_cli.api.engines import open_engine
from mot_cli.api.graph import Graph

MOCK = Path(__file__).with_name("mock")
GRAPH = using(["Conv", "MaxPool", "Gemm"])


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    folder = tmp_path_factory.mktemp("cuda")
    run("g++", "-shared", "-fPIC", MOCK / "cudart.cpp", "-o", folder / "libcudart.so.10.2")
    return folder


@pytest.fixture
def board(cuda, monkeypatch):
    """The engine process finds a mock of TensorRT, under Python 3.6."""
    monkeypatch.setenv("MOT_ENGINE_PYTHON", old_python("python36"))
    for name, value in {"PYTHONPATH": MOCK, "LD_LIBRARY_PATH": cuda, "MOCK_TENSORRT": "8.2.1.9"}.items():
        monkeypatch.setenv(name, str(value))


def opened(folder, **options):
    target, build = Jetson(JetsonOptions(**options)), build_of(GRAPH, folder)
    return target.engines(folder, build.model, target.build(build).facts)


def assert_right(engine, tensor):
    for ours, theirs in zip(engine(tensor), open_engine(GRAPH.to_bytes())(tensor), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("release", ["8.0.1.6", "8.2.1.9", "8.4.1.5", "8.5.2.2", "8.6.2", "10.3.0", "10.16.0"])
def test_each_tensorrt_gets_the_calls_that_it_has(board, release, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("MOCK_TENSORRT", release)
    engine = opened(tmp_path)()["main"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda tensor: assert_right(engine, tensor), frames(9)))
    printed = capfd.readouterr()
    assert (printed.out, "flags: FP16 TF32" in printed.err) == ("", True)


def test_a_folder_with_accents_works_without_a_locale(board, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    (tmp_path / "entrée").mkdir()
    assert_right(opened(tmp_path / "entrée")()["main"], frames()[0])


def test_an_engine_is_built_again_only_if_it_cannot_serve(board, tmp_path, monkeypatch, capfd):
    def builds(**options):
        assert_right(opened(tmp_path, **options)()["main"], frames()[0])
        return "Building" in capfd.readouterr().err

    assert [builds(), builds()] == [True, False]
    (kept,) = (tmp_path / ".engines").iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    assert [builds(), builds(precision="fp32")] == [True, True]
    monkeypatch.setenv("MOCK_TENSORRT", "8.5.2.2")
    assert builds()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("MOCK_FAULT", "parse", "refuses main.onnx: In node 3"),
        ("MOCK_FAULT", "build", "could not build main.onnx"),
        ("MOCK_FAULT", "run", "failed to run"),
        ("MOCK_FAULT", "crash", r"the engine process died \(Aborted\)"),
        ("MOCK_TENSORRT", "7.1.3.0", "needs TensorRT 8.0 to 10"),
        ("PYTHONPATH", "", "No module named 'tensorrt'.*MOT_ENGINE_PYTHON"),
        ("MOT_ENGINE_PYTHON", "/no/python", "cannot start /no/python"),
    ],
)
def test_a_fault_on_the_board_is_one_error(board, variable, value, message, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv(variable, value)
    with pytest.raises(MotError, match=message):
        opened(tmp_path)()["main"](frames()[0])
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def fault(board, tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_FAULT_FILE", str(tmp_path / "fault"))
    return tmp_path / "fault"


@pytest.mark.parametrize("kind", ["zeros", "stale", "nan"])
def test_a_device_that_fails_in_silence_stops_the_run_at_that_frame_and_starts_no_other(fault, kind, tmp_path):
    engine, (*before, after) = opened(tmp_path)()["main"], frames(4)
    for tensor in before:
        assert_right(engine, tensor)
    fault.write_text(kind)
    with pytest.raises(MotError, match="no longer gives the output that it gave for a test picture"):
        engine(after)
    with pytest.raises(MotError, match="the same output for different pictures, or no numbers"):
        opened(tmp_path)


def test_plausible_but_wrong_outputs_are_found_by_the_next_regular_test(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(device, "CHECK_SECONDS", 0)
    engine, (first, second) = opened(tmp_path)()["main"], frames(2)
    assert_right(engine, first)
    fault.write_text("wrong")
    with pytest.raises(MotError, match="no longer gives"):
        engine(second)


def test_a_frozen_camera_and_a_blank_output_are_no_fault():
    calls = []

    def dim(tensor):
        calls.append(tensor)
        return [np.maximum(tensor - 20, 0)]

    engine = device.CheckedEngine(dim, (1, 3, 8, 8), Preprocess(8, 8), lanes=4)
    for _ in range(50):
        assert engine(np.full((1, 3, 8, 8), 50, np.float32))[0].all()
    assert len(calls) == 2 + 50
    for level in range(20):
        assert not engine(np.full((1, 3, 8, 8), level, np.float32))[0].any()


def test_the_engine_process_ends_with_the_runtime_and_no_sooner(board, tmp_path):
    engines = opened(tmp_path)
    process = engines()["main"].engine.func.__self__.process
    process.send_signal(signal.SIGINT)
    assert_right(engines()["main"], frames()[0])
    del engines
    assert process.poll() == 0

    engines = opened(tmp_path)
    engines()["main"].engine.func.__self__.process.kill()
    for tensor in frames():
        with pytest.raises(MotError, match="was killed, as happens when memory runs out"):
            engines()["main"](tensor)


@pytest.mark.parametrize(
    ("name", "jetpack", "tensorrt"),
    [
        *[("nano", None, (8, 0)), ("tx2", "4.6.4", (8, 2)), ("xavier", "5.0.2", (8, 4)), ("orin", "5.1.2", (8, 5))],
        *[("orin", "6", (8, 6)), ("orin", "6.2", (10, 3)), ("orin", "7.2", (10, 16))],
    ],
)
def test_a_jetpack_gives_its_tensorrt(name, jetpack, tensorrt):
    assert tensorrt_of(BOARDS[name], jetpack) == tensorrt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "nano", "jetpack": "5"}, "takes JetPack 4"),
        ({"board": "orin", "jetpack": "latest"}, "takes JetPack 5, 6 or 7"),
        ({"board": "tx2", "jetpack": "4.4"}, "TensorRT 7"),
        ({"board": "nano", "precision": "int8"}, "has no INT8"),
        ({"board": "orin", "precision": "int8"}, "not quantized"),
    ],
)
def test_what_a_board_cannot_do_is_refused(options, message):
    with pytest.raises(MotError, match=message):
        mot_cli.deploy(model="starter", target="jetson", output="bundle", **options)
    assert not Path("bundle").exists()


def test_a_quantized_model_goes_as_fp16_to_a_nano_and_as_qdq_to_an_orin(board, mot, yolox, pets, monkeypatch):
    options = {"method": "ptq", "correction": "none", "images": 2, "max_drop": 1}
    record = json.dumps(mot_cli.quantize(model=yolox, data=pets / "video.avi", frames="1:60", **options))
    summary = mot("deploy", "--target", "jetson", "--board", "nano", "-o", "nano", stdin=record).stderr
    assert "no INT8, so the quantized model goes as FP16" in summary
    assert b"QuantizeLinear" not in Path("nano/graphs/main.onnx").read_bytes()

    mot("deploy", "--target", "jetson", "--board", "orin", "--jetpack", "6.2", "-o", "orin", stdin=record)
    graph = Graph(Path("orin/graphs/main.onnx").read_bytes())
    producers = graph.producers()
    for node in graph.nodes:
        before = [producers[name].op_type if name in producers else None for name in node.input]
        if node.op_type == "Conv":
            assert before == ["DequantizeLinear", "DequantizeLinear", None]
            assert graph.constants[node.input[2]].dtype == np.float32
        elif node.op_type == "Sigmoid":
            assert before == ["Conv"]  # so that TensorRT can fuse the two
        elif node.op_type == "DequantizeLinear":
            assert before[0] == "QuantizeLinear"
        elif node.op_type == "QuantizeLinear":
            zero = graph.constants[node.input[2]]
            assert zero.dtype == np.int8 and not zero.any() and (zero.size == 1 or node.input[0] in graph.constants)
            assert before[0] != "DequantizeLinear"

    facts, target = json.loads(Path("orin/manifest.json").read_text())["facts"], Jetson(JetsonOptions("orin"))
    model = Model.from_bytes(Path("orin/model.mot").read_bytes())
    monkeypatch.setenv("MOCK_FAULT", "no int8")
    with pytest.raises(MotError, match="this GPU has no INT8"):
        target.engines(Path("orin"), model, facts)
    monkeypatch.delenv("MOCK_FAULT")
    assert facts["rivals"] == {"graphs/main.onnx": "fp16/graphs/main.onnx"}
    assert b"QuantizeLinear" not in Path("orin/fp16/graphs/main.onnx").read_bytes()


@pytest.mark.parametrize(("slow", "chosen"), [("int8", "FP16"), ("fp16", "INT8")])
def test_the_board_keeps_to_the_precision_that_was_faster_at_first(board, slow, chosen, tmp_path, monkeypatch):
    target, build = Jetson(JetsonOptions("orin")), build_of(GRAPH, tmp_path)
    facts = {**target.build(build).facts, "precision": "int8", "rivals": {"graphs/main.onnx": "half.onnx"}}
    graph = onnx.load(shutil.copy(tmp_path / "graphs/main.onnx", tmp_path / "half.onnx"))
    graph.doc_string = "QuantizeLinear"  # by which the mock knows an INT8 graph
    onnx.save(graph, tmp_path / "graphs/main.onnx")
    for delayed in (slow, chosen.lower()):
        monkeypatch.setenv("MOCK_SLOW", delayed)
        assert_right(target.engines(tmp_path, build.model, facts)()["main"], frames()[0])
        assert f"in {chosen}, as the faster" in target.process.description


def test_from_an_empty_folder_it_gives_the_hosts_tracks_with_python_36_behind_it(yolox, pets, cuda, tmp_path):
    engine = {"MOT_ENGINE_PYTHON": old_python("python36")}
    tracked = mot_cli.track(source=pets / "video.avi", model=yolox, frames=FRAMES, output="host.txt")
    mot_cli.deploy(tracked, target="jetson", board="nano", output="made")
    bundle = installed("made", tmp_path)
    track = [bundle / "run", pets / "video.avi", "--frames", FRAMES]

    assert "--simulate" in run(*track, ok=False, **engine).stderr
    assert "TensorRT's place under Python 3.6" in run(bundle / "selftest", "--simulate", **engine).stderr
    run(*track, "--simulate", "-o", "simulated.txt", **engine)
    assert_same_tracks("simulated.txt", "host.txt")

    mock = {"PYTHONPATH": str(MOCK), "LD_LIBRARY_PATH": str(cuda), "MOCK_TENSORRT": "8.2.1.9"}
    Path("mocked.txt").write_text(run(*track, **engine, **mock).stdout)
    assert_same_tracks("mocked.txt", "host.txt")
