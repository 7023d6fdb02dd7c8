"""Resources and the deepest logic of a netlist from Yosys. It runs in bundles, alone, for `make synth`."""

import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

PART = {"LUT": 117_120, "FF": 234_240, "BRAM36": 144, "URAM": 64, "DSP": 1_248}
LIMITS = PART | {"LUT": PART["LUT"] * 8 // 10, "LUT levels": 8}  # fuller or deeper designs seldom route at speed

# What each cell takes (UG574, UG573). An inverter counts as a LUT, though Vivado folds most into their neighbours.
LOGIC = ("INV", "LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6")
LUT_MEMORIES = {"SRL16E": 1, "SRLC32E": 1, "RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8}
LUT_MEMORIES |= {"RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8, "RAM64X8SW": 8}
WIRING = ("CARRY4", "CARRY8", "MUXF7", "MUXF8", "MUXF9")
CELLS: dict[str, tuple[str, float]] = {
    **dict.fromkeys(LOGIC, ("LUT", 1)),
    **{cell: ("LUT", luts) for cell, luts in LUT_MEMORIES.items()},
    **dict.fromkeys(WIRING, ("LUT", 0)),
    **dict.fromkeys(("FDRE", "FDSE"), ("FF", 1)),
    **{"RAMB18E2": ("BRAM36", 0.5), "RAMB36E2": ("BRAM36", 1), "URAM288": ("URAM", 1), "DSP48E2": ("DSP", 1)},
}


def measure(netlist: Path) -> dict[str, float]:
    """From a flat BLIF file. A path runs through LUTs, carry chains, multiplexers and the reading of a LUT memory."""
    used = dict.fromkeys(PART, 0.0)
    sources: dict[str, list[str]] = {}
    levels: dict[str, int] = Counter()
    with netlist.open() as file:
        for verb, *words in filter(None, map(str.split, file)):
            if verb == ".names" and len(words) == 2:  # two names of one wire
                sources[words[1]] = words[:1]
            if verb != ".subckt":
                continue
            cell, pins = words[0], dict(word.split("=", 1) for word in words[1:])
            unit, amount = CELLS[cell]
            used[unit] += amount
            if unit == "LUT":
                outputs = [pin for pin in pins if pin.startswith(("O", "CO", "DO", "Q", "DPO", "SPO"))]
                inputs = [pin for pin in pins if pin not in outputs]
                if cell in LUT_MEMORIES:  # its other pins are clocked
                    inputs = [pin for pin in inputs if pin.startswith(("A", "DPRA"))]
                for pin in outputs:
                    # A bit of a carry chain depends on no higher one.
                    own = [each for each in inputs if not cell.startswith("CARRY") or _bit(each) <= _bit(pin)]
                    sources[pins[pin]], levels[pins[pin]] = [pins[each] for each in own], int(amount > 0)
    for wire in TopologicalSorter(sources).static_order():
        levels[wire] += max((levels[source] for source in sources.get(wire, ())), default=0)
    return used | {"LUT levels": max(levels.values())}


def _bit(pin: str) -> int:
    return int(pin.partition("[")[2].rstrip("]") or 0)


if __name__ == "__main__":
    figures = measure(Path(sys.argv[1]))
    for name, figure in figures.items():
        sys.stdout.write(f"{name}: {figure:,g} (synthesized; the limit is {LIMITS[name]:,})\n")
    if over := [name for name, figure in figures.items() if figure > LIMITS[name]]:
        sys.exit(f"over the limit: {', '.join(over)}")
