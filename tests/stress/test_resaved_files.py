"""Files that a spreadsheet or an editor has saved give the same result as clean ones."""

import csv
import io
import resource
from pathlib import Path

import pytest

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.counting import sheet
from mot_cli.metrics.pairs import read_links
from mot_cli.tracking.camera import read_gmc
from mot_cli.workspace import config

ZONES = {"Entrée; west": [[0.1, 0], [0.1, 1]], "01": [[0, 0], [1, 0], [1, 1], [0, 1]], "-a": [[0, 0.5], [1, 0.5]]}
FORMS = {
    "windows": {"start": "\ufeff", "lineterminator": "\r\n"},
    "semicolons": {"delimiter": ";", "mark": ","},
    "tabs": {"delimiter": "\t"},
    "quoted": {"quoting": csv.QUOTE_ALL},
    "title": {"start": "Door, second floor\n\n"},
    "sep line": {"start": "sep=;\r\n", "delimiter": ";", "lineterminator": "\r\n"},
    "empty rows": {"end": ",,,\n\n"},
}


def saved(text, start="", end="", mark=".", lineterminator="\n", **dialect):
    stream = io.StringIO()
    rows = csv.reader(io.StringIO(text))
    cells = ([cell.replace(".", mark) if cell.replace(".", "").isdecimal() else cell for cell in row] for row in rows)
    csv.writer(stream, lineterminator=lineterminator, **dialect).writerows(cells)
    return (start + stream.getvalue() + end).encode()


@pytest.fixture
def count(walkers):
    record = mot_cli.track(detections=walkers, fps=7)
    return lambda path, zones=ZONES: mot_cli.count(record, size="400x200", every=1, zones=zones, output=path)


@pytest.mark.parametrize("form", FORMS)
def test_counts_are_added_in_the_files_own_form_and_never_doubled(count, form):
    count("clean.csv")
    Path("counts.csv").write_bytes(saved(Path("clean.csv").read_text(), **FORMS[form]))
    for path in Path("clean.csv"), Path("counts.csv"):
        count(path)
        sheet.append(path, [{"source": "live.1", "zone": "a", "occupancy_mean": 1.5}])
    expected = saved(Path("clean.csv").read_text(), **FORMS[form] | {"quoting": csv.QUOTE_MINIMAL})
    assert lines(Path("counts.csv").read_bytes()) == lines(expected)


def lines(data):
    return sorted(data.replace(b'"', b"").splitlines(keepends=True))


def test_the_users_own_columns_and_a_spreadsheets_spelling_of_names_are_kept(count):
    count("counts.csv")
    rows = list(csv.reader(Path("counts.csv").read_text().replace(",01,", ",1,").replace("'-a", "-a").splitlines()))
    with Path("counts.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            ["my note", *(cell.upper() if row is rows[0] else cell for cell in row[::-1])] for row in rows
        )
    count("counts.csv", {name: ZONES[name] for name in ("01", "-a")})
    after = list(csv.DictReader(Path("counts.csv").read_text().splitlines()))
    assert len(after) == len(rows) - 1
    assert {(row["ZONE"], row["my note"]) for row in after} == {("Entrée; west", "my note"), ("01", ""), ("'-a", "")}


def test_counts_in_another_encoding_are_refused_and_kept(count):
    count("counts.csv")
    Path("counts.csv").write_bytes(before := Path("counts.csv").read_text().encode("cp1252"))
    with pytest.raises(MotError, match="save it as CSV UTF-8"):
        count("counts.csv")
    assert Path("counts.csv").read_bytes() == before


def test_a_full_disk_leaves_no_half_row():
    path, limits = Path("counts.csv"), resource.getrlimit(resource.RLIMIT_FSIZE)
    sheet.append(path, [{"left": 1}])
    before = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 9, limits[1]))
    try:
        with pytest.raises(MotError, match="too large"):
            sheet.append(path, [{"left": 1234}])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


@pytest.mark.parametrize("form", FORMS)
def test_pairs_and_camera_motion(form):
    Path("pairs.csv").write_bytes(saved("Head_ID,Body_ID\n1.0,2\n3,4\n", **FORMS[form]))
    assert read_links(Path("pairs.csv")).tolist() == [[2, 1], [4, 3]]
    Path("gmc.txt").write_bytes(saved("frame,a,b,x,c,d,y\n1,1,0,2.5,0,1,3\n", **FORMS[form]))
    assert read_gmc("gmc.txt")[2].tolist() == [[1, 0, 2.5], [0, 1, 3]]


def test_settings_and_studies_from_windows():
    Path("été 1").mkdir()
    path = Path("été 1/mot.toml")
    path.write_bytes('\ufeffsource = "à voir.mp4"\r\n\r\nseed = 1.0\r\n'.encode())
    assert config.read(path).settings == {"source": "été 1/à voir.mp4", "seed": 1}
    path.write_text("seed = 1", "utf-16")
    with pytest.raises(MotError, match="save it as UTF-8"):
        config.read_toml(path)
