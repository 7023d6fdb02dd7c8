"""What HLS kernels should cost on the KV260, by stated rules: the part's budget, the rows of the table, the refusal."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from mot_cli.api import MotError

from . import synthesis
from .network import refusal

CAVEAT = "This is an estimate from counting rules: nothing was synthesized or run on a board."
CLOCK_HZ = 200_000_000
AXI_LATENCY = 64  # cycles before a burst's first word: what Vitis HLS assumes
LAUNCH_CYCLES = 20_000  # 100 us to set the arguments, start a kernel and see that it is done
UNITS = ("LUT", "FF", "BRAM36", "URAM", "DSP")
BRAM18_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))  # words x bits, UG953
URAM_WORDS, URAM_BITS = 4096, 72


class Resources(NamedTuple):
    lut: float = 0
    ff: float = 0
    bram: float = 0
    """In blocks of 36 Kbit."""
    uram: float = 0
    dsp: float = 0

    def times(self, count: float) -> "Resources":
        return Resources(*(amount * count for amount in self))

    def cells(self) -> list[str]:
        return [f"{amount:,g}" if unit == "BRAM36" else f"{ceil(amount):,}" for unit, amount in self.by_unit().items()]

    def by_unit(self) -> dict[str, float]:
        return dict(zip(UNITS, self, strict=True))


PART = Resources(*synthesis.PART.values())
USABLE = PART._replace(lut=PART.lut * 0.8, ff=PART.ff * 0.8, bram=136)  # fuller designs seldom route at speed
# The paper's placed system less its three kernels (Table 2) is 12,413 LUT and 17,855 FF.
INTERCONNECT = Resources(12_413, 17_855).times(1 / 3)
CONTROL_REGISTERS = Resources(500, 400)


class Row(NamedTuple):
    """A layer, or a piece of hardware that layers share. Times are in cycles, split as in Eq. 5."""

    name: str
    detail: str = ""
    resources: Resources = Resources()
    compute: int = 0
    memory: int = 0
    control: int = 0


def total(parts: Iterable[Resources]) -> Resources:
    return Resources(*map(sum, zip(*parts, strict=True)))


def milliseconds(cycles: float) -> float:
    return cycles * 1000 / CLOCK_HZ


def storage(words: int, bits: int, kind: str) -> Resources:
    """One memory with its output register. `kind` is as BIND_STORAGE names it: lutram, srl, bram or uram."""
    if kind == "uram":
        return Resources(lut=bits * (words > URAM_WORDS), uram=ceil(words / URAM_WORDS) * ceil(bits / URAM_BITS))
    if kind == "bram":
        halves, banks = min((ceil(words / d) * ceil(bits / w), ceil(words / d)) for d, w in BRAM18_SHAPES)
        return Resources(lut=bits * ceil((banks - 1) / 3), bram=halves / 2)
    # UG474: a LUT shifts 32 bits or stores 64, one in eight serves the write port, and four banks share a multiplexer.
    banks = ceil(words / (32 if kind == "srl" else 64))
    return Resources(lut=bits * (banks * 8 / 7 + banks // 4), ff=bits)


def axi_port(bits: int, burst: int = 16, outstanding: int = 16, directions: int = 1) -> Resources:
    """An `m_axi` adapter. UG1399: each direction buffers `outstanding` bursts."""
    buffers = storage(burst * outstanding, bits + bits // 8, "bram").times(directions)
    return total([Resources(1000 + 4 * bits, 1200 + 6 * bits), buffers])


def shell(ports: Iterable[Resources]) -> Row:
    """What every kernel has around its logic, and the cost of one launch."""
    resources = total([*ports, CONTROL_REGISTERS, INTERCONNECT])
    return Row("ports", "AXI adapters, registers, interconnect; one launch", resources, control=LAUNCH_CYCLES)


def excess(rows: Iterable[Row]) -> str | None:
    """The resource that these rows overdraw most, if any."""
    used = total(row.resources for row in rows)
    share, unit = max((amount / limit, unit) for amount, limit, unit in zip(used, USABLE, UNITS, strict=True))
    return unit if share > 1 else None


def misfit(rows: Sequence[Row], unit: str) -> MotError:
    """The refusal of a design that overdraws `unit`. It names the row that takes most."""
    amounts = [row.resources.by_unit()[unit] for row in rows]
    return refusal(
        rows[amounts.index(max(amounts))].name,
        f"by the estimate (nothing was synthesized) it takes {max(amounts):,.0f} {unit} and the whole design "
        f"{sum(amounts):,.0f}, where the board can give {USABLE.by_unit()[unit]:,.0f}",
    )


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        # Node names are the user's text.
        plain = ("".join(f"\\{c}" if c in "\\|<[`*&" else c for c in " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(plain)} |\n"

    return line(header) + "|" + "---|" * len(header) + "\n" + "".join(map(line, lines))


def layer_table(rows: Sequence[Row]) -> str:
    header = ("layer", "what", *UNITS, "compute, cycles", "memory, cycles", "control, cycles")
    lines = (
        [row.name, row.detail, *row.resources.cells(), *(f"{n:,}" for n in (row.compute, row.memory, row.control))]
        for row in rows
    )
    return markdown(header, lines)


def budget_table(kernels: Mapping[str, Sequence[Row]]) -> str:
    used = {name: total(row.resources for row in rows) for name, rows in kernels.items()}
    lines = {**used, "all (estimate)": total(used.values()), "the KV260 has": PART}
    return markdown(("kernel", *UNITS), ([name, *resources.cells()] for name, resources in lines.items()))


def summary(kernels: Mapping[str, Sequence[Row]]) -> str:
    """One line, for `mot deploy`."""
    used = total(row.resources for rows in kernels.values() for row in rows)
    amounts = ", ".join(f"{cell} {unit}" for cell, unit in zip(used.cells(), UNITS, strict=True))
    return f"estimate (nothing was synthesized) for the whole design, with the interconnect: {amounts}"


def facts(kernels: Mapping[str, Sequence[Row]]) -> dict[str, dict[str, float]]:
    """Each kernel without its share of the interconnect, which is what a Vitis HLS report covers."""
    alone = {name: total([*(row.resources for row in rows), INTERCONNECT.times(-1)]) for name, rows in kernels.items()}
    return {name: {unit: round(n * 2) / 2 for unit, n in used.by_unit().items()} for name, used in alone.items()}
