"""What only Vitis would notice: g++ ignores a misspelt pragma, and a stand-in for v++ never reads link.cfg."""

import re
from collections import Counter

import pytest
from kv260_stages import random_stage, write
from mot_plugins.targets.kv260.streaming.planner import plan

NAME, CONSTANT, BURST = r"[a-z][\w.]*", r"\d+|[A-Z_]+", "2|4|8|16|32|64|128|256"
ARRAY = {"variable": NAME, "type": "complete|cyclic|block", "dim": r"\d", "factor": CONSTANT}
# Those of UG1399's pragmas and options that the kernels may use.
PRAGMAS = {
    "AGGREGATE": {"variable": NAME},
    "ARRAY_PARTITION": ARRAY,
    "ARRAY_RESHAPE": ARRAY,
    "BIND_STORAGE": {
        "variable": NAME,
        "type": "fifo|ram_1p|ram_s2p|ram_t2p|rom_1p",
        "impl": "bram|lutram|srl|uram",
        "latency": "[123]",
    },
    "DATAFLOW": {},
    "DEPENDENCE": {
        "variable": NAME,
        "type": "inter|intra",
        "direction": "RAW|WAR|WAW",
        "distance": CONSTANT,
        "dependent": "true|false",
    },
    "EXPRESSION_BALANCE": {"off": ""},
    "INLINE": {"off": ""},
    "INTERFACE": {
        "mode": "m_axi|s_axilite|ap_ctrl_hs",
        "port": NAME,
        "offset": "slave",
        "bundle": r"gmem\d",
        "depth": CONSTANT,
        **{f"max_{way}_burst_length": BURST for way in ("read", "write")},
        **{f"num_{way}_outstanding": "1|2|4|8|16|32" for way in ("read", "write")},
    },
    "LOOP_TRIPCOUNT": {"min": CONSTANT, "max": CONSTANT},
    "PIPELINE": {"II": r"\d", "style": "flp"},
    "STABLE": {"variable": NAME},
    "UNROLL": {},
}


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    return folder / "hls", write([plan([random_stage(seed)[0]], 1500)[0] for seed in range(2)], folder)["kernels"]


def test_every_pragma_has_options_that_vitis_knows(design):
    sources = [path.read_text() for pattern in ("*.h", "*.cpp") for path in design[0].glob(pattern)]
    lines = set(re.findall(r"#\s*pragma (.*)", "".join(sources)))
    assert lines
    for line in lines:
        tool, pragma, *options = line.split()
        assert tool == "HLS"
        for option, _, value in (each.partition("=") for each in options):
            assert re.fullmatch(PRAGMAS[pragma][option], value), line
        assert pragma in PRAGMAS


def test_each_port_is_linked_and_each_kernel_has_the_clock_it_was_synthesized_for(design):
    folder, kernels = design
    link = (folder / "link.cfg").read_text()
    (period,) = re.findall(r"create_clock -period (\d+) ", (folder / "hls.tcl").read_text())
    for kernel in kernels:
        name, buffers = kernel["name"], [buffer["name"] for buffer in kernel["buffers"]]
        source = (folder / f"{name}.cpp").read_text()
        bundles = dict(re.findall(r"mode=m_axi port=(\w+) offset=slave bundle=(\w+)", source))
        assert list(bundles) == buffers
        assert re.findall(rf"(?m)^sp={name}_1\.m_axi_(\w+):HP[0-3]$", link) == list(bundles.values())
        assert f"\nfreqHz={10**9 // int(period)}:{name}_1.ap_clk\n" in link
        # XRT takes the arguments by position, and all from one register file.
        (signature,) = re.findall(rf'extern "C" void {name}\((.*)\) {{', source)
        assert re.findall(r"(\w+)(?:,|$)", signature) == [*buffers, *kernel["scalars"]]
        assert set(re.findall(r"(?m)mode=s_axilite port=(\w+)$", source)) == {*buffers, *kernel["scalars"], "return"}


def test_a_dataflow_region_is_canonical(design):
    """Only streams and calls; a stream joins two processes, and a port belongs to one."""
    folder, kernels = design
    for kernel in kernels:
        region = (folder / f"{kernel['name']}.cpp").read_text().partition("#pragma HLS DATAFLOW")[2]
        streams = re.findall(r"(?m)^    hls::stream<Codes<\d+>, \d+> (\w+);$", region)
        calls = re.findall(r"(?m)^    \w+\(([\w, ]+)\);$", region)
        assert len(streams) + len(calls) == len(re.findall(r"(?m)^    [^/]", region))
        uses = Counter(name for call in calls for name in call.split(", ") if name not in kernel["scalars"])
        assert uses == dict.fromkeys(streams, 2) | {buffer["name"]: 1 for buffer in kernel["buffers"]}
