"""The board's host against a mock of XRT, and the way from source to firmware."""

import ctypes
import gc
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kv260_bundles import Bundle, emulated_fpga, mock_xrt, plug_in, target
from kv260_stages import random_stage, write
from kv260_testbench import make, needs
from mot_plugins.targets.kv260 import vitis, xrt
from mot_plugins.targets.kv260.streaming.planner import plan

from mot_cli.api import MAIN, MotError


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path / "a bundle's $folder")


@pytest.fixture
def board(bundle, tmp_path, monkeypatch):
    plug_in(monkeypatch, tmp_path, bundle.facts, emulated_fpga(monkeypatch, bundle.facts))
    return bundle


def test_the_board_equals_the_reference_and_everything_is_closed(board):
    gc.collect()
    handles = ctypes.c_int.in_dll(ctypes.CDLL(mock_xrt()), "open_handles")
    before = handles.value
    assert target().present(board.folder, board.facts)
    assert board.selftest(simulate=False)[0].startswith("the board equals the integer reference bit for bit")
    assert "ert_polling=true" in Path(os.environ["XRT_INI_PATH"]).read_text()
    gc.collect()
    assert handles.value == before


def test_threads_on_the_board_do_not_disturb_each_other(board):
    opener = board.engines(simulate=False)

    def results(tensor):
        engine = opener()[MAIN]
        return {engine(tensor)[0].tobytes() for _ in range(20)}

    alone = list(map(results, board.tensors))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(results, board.tensors)) == alone
    assert len(alone[0] | alone[1]) == 2


@pytest.mark.parametrize("forgotten", ["flush", "invalidate"])
def test_the_mock_shows_a_forgotten_cache_operation_before_any_frame_is_tracked(board, monkeypatch, forgotten):
    sync = getattr(xrt._Unit, forgotten)
    # The program is spared, or the kernel would take DDR's leftovers for addresses.
    monkeypatch.setattr(xrt._Unit, forgotten, lambda unit, name, *span: name == "program" and sync(unit, name, *span))
    with pytest.raises(MotError, match="differs from the integer reference"):
        board.engines(simulate=False)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("xrtDeviceOpen", "group `render`"),
        ("xrtDeviceLoadXclbinFile", "load .*xclbin"),
        ("xrtPLKernelOpen", "open the kernel engine"),
        ("xrtBOAlloc", "contiguous memory"),
        ("xrtBOSync", "write program"),
        ("xrtRunWaitFor", "within 10 s"),
    ],
)
def test_a_failure_of_xrt_is_one_clear_error(board, monkeypatch, function, message):
    monkeypatch.setenv("MOCK_XRT_FAIL", function)
    with pytest.raises(MotError, match=f"{message}.*{function}"):
        board.engines(simulate=False)


def test_a_board_that_is_not_ready_says_what_to_do(board, monkeypatch):
    monkeypatch.setattr(xrt, "LIBRARY", "libnone.so")
    with pytest.raises(MotError, match="apt install xrt"):
        board.engines(simulate=False)
    (xrt.DEVICE_TREE / "fpga-full/firmware-name").write_text("kv260-smartcam.bit.bin\0")
    with pytest.raises(MotError, match=r"holds 'kv260-smartcam.bit.bin'.*install load"):
        board.engines(simulate=False)
    next(xrt.FIRMWARE.glob("*/*.xclbin")).unlink()
    with pytest.raises(MotError, match=r"xclbin is missing.*--simulate"):
        board.engines(simulate=False)


def test_the_overlay_compiles_and_applies_to_a_tree_with_the_krias_labels(bundle, tmp_path):
    needs("dtc", "fdtoverlay", "fdtget")
    done = make(bundle.folder, "overlay")
    assert (done.returncode, done.stderr) == (0, "")
    base = "/dts-v1/; / { fpga_full: fpga-full {}; amba: axi {}; gic: gic {}; zynqmp_clk: c {}; zynqmp_reset: r {}; };"
    subprocess.run(["dtc", "-@", "-o", tmp_path / "base.dtb"], input=base, text=True, check=True)
    (overlay,) = bundle.folder.rglob("*.dtbo")
    subprocess.run(["fdtoverlay", "-i", tmp_path / "base.dtb", "-o", tmp_path / "all.dtb", overlay], check=True)
    asked = ["/fpga-full", "firmware-name", "/axi/zyxclmm_drm", "compatible"]
    found = subprocess.check_output(["fdtget", tmp_path / "all.dtb", *asked], text=True)
    assert found.split() == [f"{bundle.facts['app']}.bit.bin", "xlnx,zocl"]


REPORT = """<profile><PerformanceEstimates><SummaryOfTimingAnalysis><EstimatedClockPeriod>3.650</EstimatedClockPeriod>
</SummaryOfTimingAnalysis></PerformanceEstimates><AreaEstimates><Resources><BRAM_18K>9</BRAM_18K><DSP>171</DSP>
<FF>9744</FF><LUT>19834</LUT><URAM>2</URAM></Resources></AreaEstimates></profile>"""

ENDINGS = "bit.bin", "xclbin", "dtbo"
# Each notes its arguments, and makes the file that the real tool would.
TOOLS = {
    "vitis-run": 'test -f "$4" && touch $KERNEL.xo && r=hls/kv260/syn/report && mkdir -p $r && '
    'echo "$REPORT" > $r/${KERNEL}_csynth.xml',
    "vivado": 'test "$1 $2 $3" = "-mode batch -source" -a -f "$4" && touch engine.xo',
    "v++": 'while [ "$1" != --output ]; do shift; done; test -f "$3" && touch "$2"',
    "xclbinutil": 'test -f "$3" && touch "${5#BITSTREAM:RAW:}"',
    "bootgen": 'test -f "$4" -a -f system.bit && touch "$6"',
    "xmutil": 'test "$1" = loadapp',
}


@pytest.mark.parametrize("packager", ["vivado", "vitis-run"])
def test_the_makefile_leads_from_source_to_an_app_that_loads_at_boot(packager, bundle, tmp_path):
    needs("dtc", "python3")
    if hls := packager == "vitis-run":
        bundle.folder = tmp_path / "a cascade's $folder"
        bundle.facts = write(plan([random_stage(0)[0]], 1500), bundle.folder)
    app, script = bundle.facts["app"], bundle.folder / "lib/mot_plugins/targets/kv260/vitis.py"
    script.parent.mkdir(parents=True)
    script.write_bytes(Path(vitis.__file__).read_bytes())
    (tmp_path / "bin").mkdir()
    for name, body in TOOLS.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "$LOG"\n{body}\n')
        (tmp_path / "bin" / name).chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def made(*words):
        done = make(bundle.folder, *words, env=os.environ | {"PATH": path, "LOG": tmp_path / "log", "REPORT": REPORT})
        return done.returncode, done.stdout + done.stderr

    assert "nothing was synthesized" in made("report")[1]
    assert "PLATFORM=" in made("firmware")[1]
    if not shutil.which(packager):
        assert "source its settings64.sh" in make(bundle.folder, "xo").stderr
    assert "make firmware first" in made("install", f"DESTDIR={tmp_path}")[1]
    reported = "Vitis HLS reports 19,834 LUT, 9,744 FF, 4.5 BRAM36, 2 URAM, 171 DSP, a clock of 3.65 ns"
    assert (reported in made("xo")[1]) == hls
    assert made("firmware", "PLATFORM=my platform.xpfm") == (0, "")
    for source in (bundle.folder / "hls").iterdir():
        source.touch()  # as a copy to the board may
    at_boot = tmp_path / "etc/dfx-mgrd/default_firmware"
    at_boot.parent.mkdir(parents=True)
    at_boot.write_text("k26-starter-kits\n")
    assert made("install", "load", f"DESTDIR={tmp_path}")[0] == 0
    assert at_boot.read_text() == f"{app}\n"

    installed = tmp_path / xrt.FIRMWARE.relative_to("/") / app
    assert {each.name for each in installed.iterdir()} == {"shell.json", *(f"{app}.{x}" for x in ENDINGS)}
    assert json.loads((installed / "shell.json").read_text()) == {"shell_type": "XRT_FLAT", "num_slots": "1"}
    log = (tmp_path / "log").read_text().splitlines()
    assert [line.split()[0] for line in log] == [packager, "v++", "xclbinutil", "bootgen", "xmutil", "xmutil"]
    assert log[-1] == f"xmutil loadapp {app}"

    assert made("load", f"DESTDIR={tmp_path}")[0] == made("unload", f"DESTDIR={tmp_path}")[0] == 0
    assert [path.read_text() for path in at_boot.parent.iterdir()] == ["k26-starter-kits\n"]

    if hls:
        next(bundle.folder.rglob("*_csynth.xml")).write_text(REPORT[:90])
        assert "not a whole Vitis HLS report" in made("report")[1]
