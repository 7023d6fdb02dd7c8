"""Writes a design's part of a bundle: its kernels, and around them the scripts that both designs share."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import jinja2

from mot_cli.api import Built

from . import calls
from .design import Design
from .estimate import CLOCK_HZ
from .kernels import DATA, SOURCES

TEMPLATES = Path(__file__).parent / "templates"
SHARED = ("Makefile", "link.cfg", "bitstream.bif", "pl.dts", "shell.json", "xrt.ini", "testbench.h")


def write(design: Design, folder: Path) -> Built:
    (folder / DATA).mkdir(parents=True, exist_ok=True)
    for name, content in design.files.items():
        (folder / SOURCES / name).write_bytes(content)
    verilog = any(name.endswith(".v") for name in design.files)
    values = {"app": _app(design), "kernels": list(design.kernels), "clock_hz": CLOCK_HZ, "verilog": verilog}
    for name in SHARED if verilog else (*SHARED, "hls.tcl"):
        (folder / SOURCES / name).write_text(render(f"hls/{name}", **values))
    for kernel, launches in design.kernels.items():
        calls.store(launches, kernel, folder)
        if not verilog:
            (folder / SOURCES / f"{kernel.name}_test.cpp").write_text(render("hls/testbench.cpp", kernel=kernel))
    if not verilog:
        (folder / DATA / "estimate.json").write_text(json.dumps(design.facts["estimate"], indent=1) + "\n")
    name, page = design.page
    (folder / name).write_text(page, "utf-8")

    facts = {**design.facts, "app": values["app"], "kernels": [asdict(kernel) for kernel in design.kernels]}
    return Built(render("README.md", **values), design.notes, facts)


def render(template: str, **values: object) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    templates = jinja2.Environment(
        loader=loader, keep_trailing_newline=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template(template).render(values)


def _app(design: Design) -> str:
    """The firmware's name, from its source: a bundle never runs on a bitstream that was built from other source."""
    sources = sorted(item for item in design.files.items() if not item[0].startswith(f"{DATA.name}/"))
    return f"mot-{hashlib.sha256(repr(sources).encode()).hexdigest()[:12]}"
