"""The engine's Verilog, through the bundle's own `make sim` and `make synth`, and against cocotbext-axi."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from kv260_bundles import Bundle, detector
from kv260_graphs import CASES, Net, random_net
from kv260_testbench import make, needs
from mot_plugins.targets.kv260 import engine, synthesis, writer
from mot_plugins.targets.kv260.engine_host import WEIGHTS
from mot_plugins.targets.kv260.kernels import DATA

POLLING = 60  # cycles by which the formula may miss the start and the end of a tiny launch


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = Bundle(tmp_path_factory.mktemp("verilog") / "a bundle's $folder")
    script = made.folder / "lib/mot_plugins/targets/kv260/synthesis.py"
    script.parent.mkdir(parents=True)
    shutil.copy(synthesis.__file__, script)
    return made


@pytest.fixture(scope="module")
def simulate(bundle):
    """One build serves every graph."""
    needs("verilator", "g++")
    return lambda folder: make(bundle.folder, "sim", f"DATA={folder / DATA}")


def check(simulate, folder, graph, tensor):
    facts = writer.write(engine.design(graph, [tensor]), folder).facts
    done = simulate(folder)
    assert done.returncode == 0 and "PASS: 0 of" in done.stdout, done.stdout + done.stderr
    assert f"all {facts['layers']} layers" in done.stdout
    (cycles,) = map(int, re.findall(r"(\d+) cycles", done.stdout))
    assert abs(facts["cycles"] - cycles) <= max(0.1 * cycles, POLLING)


@pytest.mark.parametrize("name", CASES)
def test_an_operator_is_exact_and_takes_the_formulas_cycles(name, simulate, tmp_path):
    shape, build, _ = CASES[name]
    net = Net(6, *shape)
    check(simulate, tmp_path, net.graph(build(net)), net.tensor)


@pytest.mark.parametrize("seed", range(100, 112))
def test_a_random_graph_is_exact_and_takes_the_formulas_cycles(seed, simulate, tmp_path):
    net, outputs = random_net(seed)
    check(simulate, tmp_path, net.graph(*outputs), net.tensor)


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_largest_products_do_not_spill_into_the_pixel_that_shares_their_dsp(sign, simulate, tmp_path):
    net = Net(8, 64, 6, 12)
    net.nodes, net.tensor = [], np.float32(sign) * (net.tensor > -1)
    grid = np.float32(1 / 255), np.int8(-128 if sign > 0 else 127)
    x = net.raw("DequantizeLinear", net.raw("QuantizeLinear", "image", *grid), *grid)

    def conv(shape, group):
        levels = np.broadcast_to(np.resize(np.int8([-128, 127]), (shape[0], 1, 1, 1)), shape).copy()
        return net.op("Conv", x, net.raw("DequantizeLinear", levels, np.ones(shape[0]), axis=0), group=group)

    check(simulate, tmp_path, net.graph(conv((16, 64, 1, 1), 1), conv((64, 1, 5, 5), 64)), net.tensor)


def test_the_starter_is_exact_on_a_real_frame_and_takes_the_formulas_cycles(simulate, shared, tmp_path):
    check(simulate, tmp_path, *detector("starter", shared, size=(160, 128)))


def test_a_changed_weight_fails_the_simulation(simulate, tmp_path):
    changed = Bundle(tmp_path)
    assert simulate(tmp_path).returncode == 0
    changed.flip(WEIGHTS, 0)
    done = simulate(tmp_path)
    assert done.returncode and "FAIL: layer 0 differs" in done.stdout


def test_a_changed_line_of_the_verilog_fails_the_simulation(tmp_path):
    needs("verilator", "g++")
    source = Bundle(tmp_path).folder / "hls/engine_lane.v"
    text, count = re.subn(r"\+ (\$signed\(term\))", r"- \1", source.read_text(), count=1)
    assert count
    source.write_text(text)
    done = make(tmp_path, "sim", "CXXFLAGS=-O0")
    assert done.returncode and "FAIL: layer 0 differs" in done.stdout


def test_an_independent_axi_partner_finds_no_fault(tmp_path, monkeypatch):
    needs("verilator", "g++")
    runners = pytest.importorskip("cocotb_tools.runner")
    net = Net(7, 20, 24, 26)
    wide = net.silu(net.conv(net.x, 18))
    pooled = net.op("MaxPool", wide, kernel_shape=[3, 3], strides=[4, 4])
    writer.write(engine.design(net.graph(wide, net.excite(pooled)), [net.tensor]), tmp_path)
    # Only the pins are made visible, which halves the time to build.
    (tmp_path / "pins.vlt").write_text('`verilator_config\npublic_flat_rw -module "engine" -port "*"\n')
    monkeypatch.setenv("MAKEFLAGS", "CXX=g++ LINK=g++ AR=ar OPT_FAST=-O0 OPT_GLOBAL=-O0")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner, sources = runners.get_runner("verilator"), [tmp_path / "pins.vlt", *tmp_path.glob("hls/*.v")]
    flags = ["--no-public-flat-rw", "-Wno-lint", "-Wno-style", "-Wno-SYMRSVDWORD"]
    runner.build(sources=sources, hdl_toplevel="engine", build_args=flags, build_dir=tmp_path / "build")
    results = runner.test("kv260_axi_bench", "engine", extra_env={"BUNDLE": str(tmp_path)})
    assert runners.get_results(results) == (1, 0)


def test_yosys_gives_the_figures_that_bundles_state_and_they_fit_the_part(bundle):
    needs("yosys", "python3")
    assert "run make synth" in make(bundle.folder, "report").stdout
    done = make(bundle.folder, "synth")
    assert done.returncode == 0, done.stdout + done.stderr
    found = {name: float(figure.replace(",", "")) for name, figure in re.findall(r"(.+): (\S+) \(", done.stdout)}
    stated = json.loads(engine.SYNTHESIZED.read_bytes())
    assert found.pop("LUT levels") == pytest.approx(stated.pop("LUT levels"), abs=1)
    assert found == pytest.approx(stated, rel=0.1)  # releases of Yosys differ


def test_logic_levels_count_luts_on_one_path_between_registers(tmp_path):
    (tmp_path / "small.blif").write_text("""
        .subckt FDRE C=clock D=f Q=a
        .subckt LUT2 I0=a I1=a O=b
        .subckt INV I=b O=c
        .names c d
        1 1
        .subckt CARRY4 CI=a S[0]=a S[1]=d O[0]=low O[1]=high
        .subckt LUT1 I0=high O=f
        .subckt LUT1 I0=low O=g
        .subckt LUT1 I0=g O=h
        .subckt RAM64M8 ADDRA[0]=a DIA=f DOA=i
        .subckt RAMB18E2 DINADIN[0]=h
    """)
    wanted = {"LUT": 13, "FF": 1, "BRAM36": 0.5, "URAM": 0, "DSP": 0, "LUT levels": 3}
    assert synthesis.measure(tmp_path / "small.blif") == wanted


def test_the_pins_the_kernels_description_and_the_scripts_agree(bundle):
    folder, (kernel,) = bundle.folder / "hls", bundle.facts["kernels"]
    top = re.search(r"(?ms)^module engine\(.*?^endmodule", (folder / "engine.v").read_text())[0]
    pins = {name: (way, int(high or 0) + 1) for way, high, name in re.findall(r"(\w+put) (?:\[(\d+):0\] )?(\w+);", top)}
    assert [pins[name][0] for name in ("ap_clk", "ap_rst_n", "interrupt")] == ["input", "input", "output"]
    described, script = ElementTree.parse(folder / "kernel.xml"), (folder / "package.tcl").read_text()
    for port in described.iter("port"):
        name, master = port.get("name"), port.get("mode") == "master"
        sends, takes = ("output", "input") if master else ("input", "output")
        assert pins[f"{name}_wdata"] == (sends, int(port.get("dataWidth")))
        assert pins[f"{name}_rdata"] == (takes, int(port.get("dataWidth")))
        assert pins[f"{name}_araddr"] == pins[f"{name}_awaddr"] == (sends, 64 if master else 12)
        for channel, way in {"aw": sends, "w": sends, "b": takes, "ar": sends, "r": takes}.items():
            assert pins[f"{name}_{channel}valid"][0] == way != pins[f"{name}_{channel}ready"][0]
        assert not master or f"sp=engine_1.{name}:HP" in (folder / "link.cfg").read_text()
    arguments = list(described.iter("arg"))
    assert [each.get("name") for each in arguments] == [
        *(each["name"] for each in kernel["buffers"]),
        *kernel["scalars"],
    ]
    for index, each in enumerate(arguments):
        assert int(each.get("id")) == index and int(each.get("offset"), 16) >= 0x10
        assert f"{each.get('name')} {each.get('offset')} {8 * int(each.get('size'), 16)} " in script
