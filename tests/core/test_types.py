"""What is read from types, and the types that repeat a declaration for editors."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path

import pytest

from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.files import Input, Output, OutputOrStdout, Place
from mot_cli.core.options import declared
from mot_cli.core.records import Record, parse
from mot_cli.stages.compress import CompressKeywords, PruneKeywords, QuantizeKeywords, compress
from mot_cli.steps.stage import stage
from mot_cli.training.plan import Plan, PlanKeywords


@pytest.mark.parametrize("name", sorted(Record.__annotations__.keys() - {"version"}))
def test_every_field_of_a_piped_record_is_checked(name):
    with pytest.raises(MotError, match=f"'{name}' cannot be None"):
        list(parse([json.dumps({"version": 1, name: None}).encode()], "stdin"))


@pytest.mark.parametrize("hint", [Place, Place | None, Sequence[Place], Path])
def test_a_stage_must_say_what_it_does_with_a_file(hint):
    def draw(*, picture: hint, context=None): ...

    with pytest.raises(TypeError, match="draw: picture names a file"):
        stage(draw)


def test_a_new_output_is_protected_by_its_type():
    @stage
    def draw(*, plans: Input | Sequence[Input], picture: Output | None = None, log: OutputOrStdout = "-", context=None):
        return picture

    Path("plan.txt").write_text("kept")
    assert draw(plans="plan.txt", picture="new.png", log="-") == "new.png"
    for name in "picture", "log":
        with pytest.raises(MotError, match="is an input"):
            draw(plans=["plan.txt"], **{name: "plan.txt"})
    with pytest.raises(MotError, match="--picture cannot go to stdout"):
        draw(plans="plan.txt", picture="-")


def test_an_editor_sees_the_keywords_that_there_are():
    shared = CompressKeywords.__annotations__.keys()
    assert shared == inspect.signature(compress).parameters.keys() - {"name", "record", "given"}
    for name, keywords in ("prune", PruneKeywords), ("quantize", QuantizeKeywords):
        assert keywords.__annotations__.keys() - shared == declared(registry.load("compressor", name).Options).keys()
    assert PlanKeywords.__annotations__ == Plan.__annotations__
