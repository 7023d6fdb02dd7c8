import csv
import io
import weakref
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from mot_cli.core.arrays import CLASS, DETECTION, FRAME, ID, MAX_BOXES_PER_FRAME
from mot_cli.core.errors import MotError
from mot_cli.core.table import Table
from mot_cli.formats import text
from mot_cli.formats.boxes import read_boxes, write_boxes
from mot_cli.formats.motchallenge import write_rows
from mot_cli.formats.overwrites import TABLE_SUFFIXES
from mot_cli.formats.sequence import find_sequences, read_sequence, sequence_around

CLEAN = "1,1,10.5,20,30,40,0.9\n1,2,100,20,30,40,0.8\n3,1,12,20,30,40,0.7\n"
ROWS = [
    [10.5, 20, 40.5, 60, 1, 0.9, 0, 0, 1],
    [100, 20, 130, 60, 2, 0.8, 0, 1, 1],
    [12, 20, 42, 60, 1, 0.7, 0, 0, 3],
]
SAVED = {
    "clean": CLEAN,
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "comma and space": CLEAN.replace(",", ", "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,,\n \n"),
    "title": "Door camera, 2 March\n\n" + CLEAN,
    "comments": "# 1 2 3\n" + CLEAN + "# end\n",
    "header": "Frame,ID,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN.replace("\n", ",-1,-1,-1\n"),
    "commented header": "# frame id x y w h score\n" + CLEAN.replace(",", " "),
    "row numbers": "#,frame,id,x,y,w,h,score\n" + "".join(f"9,{line}\n" for line in CLEAN.split()),
    "class names": CLEAN.replace("\n", ",person\n", 2).replace("0.7", "0.7,Person"),
    "world coordinates": CLEAN.replace("\n", ",-4.2,7.1,0\n"),
    "unsorted, ids as floats": "3.0,1.0,12,20,30,40,7e-1\n1,1,10.5,20,30,40,0.9\n1,2,100,20,30,40,0.8",
    "corners": "score,Track ID,frame,x1,y1,x2,y2\n.9,1,1,10.5,20,40.5,60\n.8,2,1,100,20,130,60\n.7,1,3,12,20,42,60",
    "centres": "frame,id,cx,cy,w,h,conf\n1,1,25.5,40,30,40,.9\n1,2,115,40,30,40,.8\n3,1,27,40,30,40,.7",
}
CORNERS = "".join(f"{n},1,{50 * n},20,{50 * n + 30},90,1\n" for n in range(1, 20))


def saved(folder, content, name="détections 1.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("form", SAVED)
def test_ordinary_files_read_as_the_clean_one(tmp_path, form):
    table = read_boxes(saved(tmp_path, SAVED[form]))
    assert table.rows.tolist() == ROWS
    assert (table.classes, table.first, table.last) == (("person",), 1, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n4,1,5,5\n", "line 5: expected 7 or more columns, found 4"),
        ("4,1,5,5\n" + CLEAN, "line 1: expected 6 or more columns"),
        (CLEAN + "4,1,5,five,5,5,1\n", r"line 4: column 4 \(y1\) .* 'five'"),
        ("l,1,5,5,5,5,1\n" + CLEAN, r"line 1: column 1 \(frame\)"),
        (CLEAN.replace(",", "\t") + "4\t1\t1,234\t5\t5\t5\t1\n", "line 4: .* '1,234'"),
        ("0,1,5,5,5,5,1\n", "line 1: .*frames count from 1"),
        ("1.5,1,5,5,5,5,1\n", "whole number, not 1.5"),
        ("1e12,1,5,5,5,5,1\n", "past the limit"),
        ("1,1.5,5,5,5,5,1\n", "the id must be a whole number"),
        (CORNERS, "look like corners"),
        ("1,-1,.1,.1,.2,.2,1\n" * 10, "fractions of the frame"),
        ("frame,x1,y1,x2,y2\n" + "1,100,100,20,40\n" * 10, "end before they start"),
        ("frame,id,left,top\n1,1,5,5\n", "line 1: expected columns named"),
        ("Dear reader,\nthis is a letter.\n", "holds no boxes"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("1,-1,5,5,5,5,1\n" * (MAX_BOXES_PER_FRAME + 1), "frame 1 has 20,001 boxes"),
    ],
    ids=range(16),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(MotError, match=f"det.txt.*{message}"):
        read_boxes(saved(tmp_path, content, "det.txt"))


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".xml"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    with pytest.raises(MotError, match=f"cut{suffix}"):
        read_boxes(saved(tmp_path, '{"frame": 1, "x1"', "cut" + suffix))


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(MotError, match="larger than the limit"):
        read_boxes(saved(tmp_path, CLEAN))


def test_a_nan_row_is_left_out_with_a_warning(tmp_path, capsys):
    assert read_boxes(saved(tmp_path, CLEAN + "2,1,nan,5,5,5,1\n")).rows.tolist() == ROWS
    assert "line 4" in capsys.readouterr().err


def sample(tracked):
    rng = np.random.default_rng(0)
    origins = rng.uniform(0, 500, (12, 2))
    rows = np.column_stack([origins, origins + 20, np.zeros((12, 5))])
    rows[:, ID], rows[:, ID + 1] = np.tile([1, 2, 3], 4) if tracked else -1, rng.uniform(size=12)
    rows[:, CLASS], rows[:, DETECTION] = np.tile([0, 1, 2], 4), np.tile([0, 1, 2], 4)
    rows[:, FRAME] = np.repeat([2, 3, 6, 7], 3)
    return Table(rows, ("'q", '<é & "x", y>', "=1+1"), 1, 7)


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_what_is_exported_reads_back(tmp_path, suffix, tracked):
    table, path = sample(tracked), tmp_path / f"out{suffix}"
    write_boxes(table, path)
    back = read_boxes(path, table.classes if suffix == ".txt" else None)
    assert back.classes == table.classes
    np.testing.assert_allclose(back.rows, table.rows, rtol=0, atol=0.01 if suffix == ".txt" else 0)
    write_boxes(replace(table, rows=table.rows[:0]), path)
    assert read_boxes(path).rows.shape == (0, 9)


def test_parquet_keeps_the_range_and_the_clock(tmp_path):
    table = replace(sample(True), first=2, last=9, size=(640, 480), fps=7.5, timestamps=np.arange(8) / 7.5)
    write_boxes(table, tmp_path / "a.parquet")
    assert read_boxes(tmp_path / "a.parquet").to_bytes() == table.to_bytes()


def test_other_peoples_parquet_and_choosing_classes(tmp_path):
    columns = {"Frame": [2, 1], "left": [1, 2], "top": [1, 2], "w": [5, 5], "h": [6, 6], "label": ["car", "head"]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert read_boxes(tmp_path / "a.parquet", ["head"]).rows.tolist() == [[2, 2, 7, 8, -1, 1, 0, 0, 1]]
    with pytest.raises(MotError, match="did you mean 'head'"):
        read_boxes(tmp_path / "a.parquet", ["haed"])


def test_class_names_stay_text_in_a_spreadsheet(tmp_path):
    write_boxes(sample(True), tmp_path / "a.csv")
    rows = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines())
    assert {row["class"] for row in rows} == {"''q", '<é & "x", y>', "'=1+1"}


def test_cvat_frames_count_from_0_and_a_gap_ends_the_box(tmp_path):
    write_boxes(sample(True), tmp_path / "a.xml")
    boxes = ElementTree.parse(tmp_path / "a.xml").find("track")
    assert [box.get("frame") + box.get("outside") for box in boxes] == ["10", "20", "31", "50", "60"]


def test_motchallenge_text_has_ten_columns_and_ids_from_1(tmp_path):
    stream = io.StringIO()
    write_rows(stream, np.array(ROWS[:1]))
    assert stream.getvalue() == "1,1,10.50,20.00,30.00,40.00,0.9000,-1,-1,-1\n"
    write_boxes(read_boxes(saved(tmp_path, "1,0,5,5,5,5,1\n1,1,50,5,5,5,1\n")), tmp_path / "out.txt")
    assert read_boxes(tmp_path / "out.txt").rows[:, ID].tolist() == [1, 2]


def test_sequences(tmp_path):
    for name in "b", "a":
        (tmp_path / name).mkdir()
        saved(tmp_path / name, "\ufeff[Sequence]\r\nframeRate = 29.97\r\nseqLength=5\r\n", "seqinfo.ini")
    video = saved(tmp_path / "a", "", "video.mp4")
    first, second = find_sequences(tmp_path)
    assert (first.name, first.fps, first.length, first.size, first.pixels) == ("a", 29.97, 5, None, video)
    assert second.pixels is None and read_sequence(tmp_path) is None
    assert sequence_around(video) == first and sequence_around(tmp_path / "a" / "other.mp4") is None
    saved(tmp_path / "a", "[Sequence]\nframeRate=fast\n", "seqinfo.ini")
    with pytest.raises(MotError, match="frameRate must be a number"):
        read_sequence(tmp_path / "a")


def test_a_class_of_a_text_file_is_picked_by_its_number(tmp_path, capsys):
    (path := tmp_path / "tracks.txt").write_text("1,7,10,10,30,60,1,-1,-1,-1\n1,8,15,10,9,9,1,2,-1,-1\n")
    assert [read_boxes(path, names).rows[:, ID].tolist() for names in (["1"], ["2"], ["a", "b"])] == [[7], [8], [7, 8]]
    assert not capsys.readouterr().err
    assert read_boxes(path, ["head"]).rows[:, ID].tolist() == [7]
    assert "the first is taken for head" in capsys.readouterr().err


def long_table(frames=30):
    rows = np.array([[10, 20, 40 + n, 60, 1 + n % 3, 0.5, n % 2, 0, n] for n in range(12, frames + 1)], float)
    return Table(rows, ("person", "head"), 1, frames, (640, 480), 10.0, np.arange(frames) / 10)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_successive_tables_are_written_as_the_whole_one(tmp_path, suffix):
    whole = long_table()
    write_boxes(whole, tmp_path / f"whole{suffix}")
    chunks = (whole.between(first, first + 9) for first in (1, 11, 21))  # the first has no rows
    assert write_boxes(chunks, tmp_path / f"chunks{suffix}") == len(whole.rows)
    expected, found = (read_boxes(tmp_path / f"{name}{suffix}") for name in ("whole", "chunks"))
    assert found.to_bytes() == expected.to_bytes() and len(found.rows) == 19


@pytest.mark.parametrize("suffix", sorted(set(TABLE_SUFFIXES) - {".xml"}))
def test_written_tables_are_not_kept(tmp_path, suffix):
    alive = []

    def chunks():
        for first in range(12, 31):
            chunk = long_table().between(first, first)
            alive.append(weakref.ref(chunk))
            assert sum(each() is not None for each in alive) <= 3
            yield chunk

    assert write_boxes(chunks(), tmp_path / f"tracks{suffix}") == 19


def test_a_dash_is_stdout(mot, tmp_path):
    done = mot("export", "--tracks", saved(tmp_path, CLEAN), "-o", "-")
    assert read_boxes(saved(tmp_path, done.stdout)).rows.tolist() == ROWS
    assert not (tmp_path / "-").exists()
