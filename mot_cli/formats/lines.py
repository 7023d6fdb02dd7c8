"""Label files with a few numbers a line, as programs, spreadsheets and people save them."""

import re
from pathlib import Path

from .delimited import FILLER
from .text import read_text


def filled_lines(file: Path) -> list[tuple[int, str]]:
    """Each line's number and text, less comments, empty rows and the empty cells that pad a row."""
    lines = enumerate((line.strip(FILLER) for line in read_text(file).split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def fields_of(line: str) -> list[str]:
    """A comma separates fields, unless something else does and it stands between digits: then it is a decimal mark."""
    line = line.replace('"', "")
    if re.search(r"\d[;|\s]+[-+.\d]", line) and "." not in line:
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    return re.split(r"\s*[,;|]\s*|\s+", line)


def is_title(line: str) -> bool:
    """Whether it is mostly words, as a title or a header is."""
    fields = fields_of(line)
    return sum(bool(re.fullmatch(r"[-+.\deE]*\d\.?", field)) for field in fields) <= len(fields) / 2
