"""Runs inside the simulator: the engine against cocotbext-axi, which stalls every channel at random.

test_kv260_verilog.py starts it. BUNDLE names the folder of a compiled graph.
"""

import os
import random
from pathlib import Path
from xml.etree import ElementTree

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

SOURCES = Path(os.environ["BUNDLE"], "hls")
START, DONE, IDLE = 1, 2, 4
GLOBAL_ENABLE, ENABLE, PENDING = 4, 8, 12
BASES = 0x8_0000_0F90, 0x1_0000_0FF0, 0x7000_0FB0  # each a few words before a 4 KiB boundary
REQUEST = "addr", "len", "size", "burst"


def stalls(seed, longest=6):
    rng = random.Random(seed)
    while True:
        yield from [True] * rng.randrange(longest) + [False] * rng.randrange(1, 9)


class Board:
    def __init__(self, dut):
        self.dut, self.bursts = dut, []
        wiring = {"clock": dut.ap_clk, "reset": dut.ap_rst_n, "reset_active_level": False}
        self.control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), **wiring)
        self.rams = [AxiRam(AxiBus.from_prefix(dut, f"m_axi_gmem{n}"), **wiring, size=2**40) for n in range(3)]
        for seed, port in enumerate([self.control, *self.rams]):
            for index, name in enumerate(("aw", "w", "b", "ar", "r")):
                side = port.write_if if index < 3 else port.read_if
                side.log.setLevel("WARNING")
                if index >= 3 or seed in (0, 3):  # the other write channels are never used
                    getattr(side, f"{name}_channel").set_pause_generator(stalls(10 * seed + index))
        arguments = ElementTree.parse(SOURCES / "kernel.xml").iter("arg")
        self.arguments = [(int(each.get("offset"), 16), int(each.get("size"), 16)) for each in arguments]
        cocotb.start_soon(Clock(dut.ap_clk, 2).start())

    async def reset(self):
        self.dut.ap_rst_n.value = 0
        await ClockCycles(self.dut.ap_clk, 3)
        outputs = "gmem0_ar", "gmem1_ar", "gmem2_ar", "gmem2_aw", "gmem2_w"
        assert not any(getattr(self.dut, f"m_axi_{name}valid").value for name in outputs)
        self.dut.ap_rst_n.value = 1
        await ClockCycles(self.dut.ap_clk, 2)
        assert await self.control.read_dword(0) == IDLE

    async def watch(self):
        """What is offered stays until it is taken, and each burst is short and within its page."""
        channels = {**dict.fromkeys(("0_ar", "1_ar", "2_ar", "2_aw"), REQUEST), "2_w": ("data", "strb", "last")}
        pins = {
            name: [getattr(self.dut, f"m_axi_gmem{name}{pin}") for pin in ("valid", "ready", *fields)]
            for name, fields in channels.items()
        }
        waiting = {}
        while True:
            await RisingEdge(self.dut.ap_clk)
            for name, (valid, ready, *fields) in pins.items():
                offer = [int(pin.value) for pin in fields] if valid.value else None
                assert waiting.pop(name, offer) == offer, f"{name} took back its offer"
                if offer and not ready.value:
                    waiting[name] = offer
                elif offer and name != "2_w":
                    address, length, size, kind = offer
                    assert (size, kind, address % 16) == (4, 1, 0) and length < 16
                    assert address % 4096 + 16 * (length + 1) <= 4096
                    self.bursts.append((name, length + 1))

    async def replay(self, interrupted_after=None):
        """The stored launches, as testbench.h describes them."""
        with (SOURCES / "data/engine_calls.bin").open("rb") as values:
            for verb, *words in map(str.split, (SOURCES / "data/engine_calls.txt").read_text().splitlines()):
                if verb == "run":
                    for (offset, size), value in zip(self.arguments, [*BASES, *map(int, words)], strict=True):
                        await self.control.write(offset, value.to_bytes(size, "little"))
                    await self.control.write_dword(0, START)
                    if interrupted_after:
                        return await interrupted_after()
                    while not (status := await self.control.read_dword(0)) & DONE:
                        assert status == START
                        await ClockCycles(self.dut.ap_clk, 50)
                    assert await self.control.read_dword(0) == IDLE
                    continue
                ram, base = self.rams[int(words[0])], BASES[int(words[0])]
                if verb == "allocate":
                    leftovers = random.Random(0).randbytes(int(words[1]))
                    ram.write(base, leftovers if words[2] == "-" else (SOURCES / "data" / words[2]).read_bytes())
                    continue
                start, size = base + int(words[1]), int(words[2])
                if verb == "write":
                    ram.write(start, values.read(size))
                else:
                    wanted, used = (np.frombuffer(values.read(size), kind) for kind in (np.int8, bool))
                    np.testing.assert_array_equal(np.frombuffer(ram.read(start, size), np.int8)[used], wanted[used])


@cocotb.test(timeout_time=200_000, timeout_unit="step")
async def a_frame_is_exact_under_stalls_after_a_reset_in_mid_run(dut):
    board = Board(dut)
    await board.reset()

    async def a_write_is_under_way():
        await RisingEdge(dut.m_axi_gmem2_wvalid)
        await ClockCycles(dut.ap_clk, 5)

    await board.replay(interrupted_after=a_write_is_under_way)
    await board.reset()
    cocotb.start_soon(board.watch())
    await board.control.write_dword(GLOBAL_ENABLE, 1)
    await board.control.write_dword(ENABLE, 1)
    assert not dut.interrupt.value

    async def hold_the_writes():
        """For so long that the writer's buffer fills, and the core must pause."""
        channel = board.rams[2].write_if.w_channel
        channel.set_pause_generator(iter(lambda: True, None))
        await RisingEdge(dut.m_axi_gmem2_wvalid)
        await ClockCycles(dut.ap_clk, 1500)
        channel.set_pause_generator(stalls(99))

    cocotb.start_soon(hold_the_writes())
    await board.replay()
    assert {name for name, length in board.bursts if length == 16} == {"0_ar", "1_ar", "2_ar", "2_aw"}
    assert min(length for _, length in board.bursts) < 16

    assert dut.interrupt.value and await board.control.read_dword(PENDING) == 1
    await board.control.write_dword(PENDING, 1)
    await ClockCycles(dut.ap_clk, 2)
    assert not dut.interrupt.value
