import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_samples import HOSTILE, SELFTEST, cells, failed, rows

import mot_cli
from mot_cli import MotError, report
from mot_cli.reporting.charts import axis, trade_off, unbeaten


def sections(name="report.html"):
    return re.findall(r'<section id="([^"]+)"', Path(name).read_text(encoding="utf-8"))


def test_a_sweep_gives_trade_offs_curves_and_its_command():
    records = cells()
    assert report(records) == records
    assert sections() == ["trade-offs", "robustness", "results", "commands"]
    best = {row["compressor"]: row["best for"] for row in rows("report-results.csv") if not row["corruption"]}
    assert best == {"none": "AP50, HOTA", "half": "AP50, HOTA", "poor": ""}
    assert {(row["basis"], row["MOTA"]) for row in rows("report-results.csv")} == {("measured", "-5.0")}
    assert [row["command"] for row in rows("report-commands.csv")] == ["mot sweep 'my study.toml'"]
    assert "starter, half, noise=0.2: AP50 0.587" in Path("report.html").read_text(encoding="utf-8")
    assert callable(mot_cli.report)


def test_a_beaten_model_is_named_under_a_small_chart():
    chart = trade_off("", "ms", "AP50", [(2, 0.8), (1, 0.7), (3, 0.6)], ["original", "pruned", "quantized"])
    assert [text.partition(":")[0] for text in chart.key] == ["pruned", "original", "quantized"]
    assert [list(series.labels) for series in chart.series] == [["3"], [], ["1", "2"]]


def test_a_failed_cell_is_shown_passed_on_and_fails_the_pipe(mot):
    records = cells()
    records[4] = failed(records[4], "out of memory")
    done = mot("report", stdin="".join(json.dumps(record) + "\n" for record in records), ok=False)
    assert list(map(json.loads, done.stdout.splitlines())) == records
    assert [(row["run"], row["error"]) for row in rows("report-failed.csv")] == [("half, noise=0.1", "out of memory")]
    assert [row["status"] for row in rows("report-results.csv")].count("failed") == 1


def test_500_cells_stay_small():
    report(cells([f"ratio {n}" for n in range(25)], ("a", "b", "c", "d"), (0, 0.05, 0.1, 0.2, 0.3)))
    assert len(rows("report-results.csv")) == 500
    assert Path("report.html").stat().st_size < 300_000


def test_runs_on_other_frames_are_not_compared():
    def run(source, tracker, fps):
        return {"version": 1, "source": source, "tracker": tracker, "metrics": {"MOTA": 50.0, "HOTA": 50.0, "fps": fps}}

    report([run("/a.mp4", "one", 10), run("/b.mp4", "one", 20)])
    assert "trade-offs" not in sections()
    report([run("/a.mp4", "one", 10), run("/a.mp4", "two", 20), run("/b.mp4", "one", 90)])
    assert [row["best for"] for row in rows("report-results.csv")] == ["", "HOTA", ""]


def test_saved_selftests_say_what_was_simulated(tmp_path):
    board = SELFTEST | {"simulated": False, "passed": False}
    lines = [json.dumps({"version": 1, "selftest": each}) for each in (SELFTEST, board)]
    (tmp_path / "saved é.json").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert len(report(files="saved é.json", output="out/board.html")) == 2
    assert sections("out/board.html") == ["selftests", "checks"]
    found = [(row["basis"], row["status"], row["total"]) for row in rows("out/board-selftests.csv")]
    assert found == [("simulated", "passed", "4.0"), ("measured", "failed", "4.0")]


def test_a_bundles_estimate_is_called_one(tmp_path):
    facts = {"estimate": {"pnet": {"LUT": 12000, "BRAM36": 7.5}}, "estimate_ms": {"pnet": 9.5}}
    (tmp_path / "bundle").mkdir()
    (tmp_path / "bundle/manifest.json").write_text(json.dumps({"facts": facts}))
    report({"version": 1, "target": "kv260", "bundle": "bundle"})
    assert [(row["basis"], row["BRAM36"]) for row in rows("report-resources.csv")] == [("estimated", "7.5")]
    assert [(row["basis"], row["ms"]) for row in rows("report-board-times.csv")] == [("estimated", "9.5")]
    assert Path("report.html").read_text(encoding="utf-8").count("Nothing was run on a board") == 2


def test_counts_have_a_row_for_each_zone_and_class():
    report({"version": 1, "counts": {"door": {"person": {"in": 3, "out": 2}}, "hall": {"head": {"most": 7}}}})
    found = [list(row.values())[2:] for row in rows("report-counts.csv")]
    assert found == [["door", "person", "3", "2", ""], ["hall", "head", "", "", "7"]]


def test_a_model_that_is_gone_costs_only_its_sections():
    report({"version": 1, "model": "sha256:" + "1" * 64, "metrics": {"AP50": 0.5, "HOTA": float("nan")}})
    assert sections() == ["results", "commands", "missing"]


def test_no_password_comes_out(tmp_path):
    address = "rtsp://admin:s3cret@camera.invalid/live?token=s3cret"
    live = {"version": 1, "source": address, "tracker": "stride", "live": {"frames": 9}, "metrics": {"fps": 25.0}}
    passed = report([live, {"version": 1, "source": address, "error": f"{address} does not answer"}])
    outputs = [json.dumps(passed), *(path.read_text(encoding="utf-8") for path in tmp_path.glob("report*"))]
    assert all("camera.invalid" in text and "s3cret" not in text for text in outputs)


def test_names_stay_text_in_a_spreadsheet():
    report(cells([HOSTILE, " +1", "@a\udcff"], noise=[0]))
    assert [row["compressor"] for row in rows("report-results.csv")] == [f"'{HOSTILE}", "' +1", "'@a?"]


@pytest.mark.parametrize(("name", "output"), [("run-results.csv", "run.html"), ("report.html", None)])
def test_only_a_reports_own_files_are_replaced_unasked(tmp_path, name, output):
    for _ in range(2):
        report(cells(), output=output)
    (tmp_path / name).write_text("frame,id\n")
    with pytest.raises(MotError, match=f"{name} is not from mot report"):
        report(cells(), output=output)
    assert (tmp_path / name).read_text() == "frame,id\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("frame,id\n", "line 1: not a mot record"),
        (json.dumps(cells()[0]), "cut off after record 1 of 9"),
        ('{"version": 1, "selftest": {"checks": [1]}}', "'selftest' cannot be"),
        ('{"version": 1, "scoring": {"data": 3}}', "'scoring' cannot be"),
    ],
)
def test_a_bad_file_writes_nothing(tmp_path, content, message):
    (tmp_path / "saved.json").write_text(content)
    with pytest.raises(MotError, match=message):
        report(files=["saved.json"])
    assert not list(tmp_path.glob("report*"))


def test_the_page_is_never_an_input_or_another_kind_of_file(tmp_path):
    (tmp_path / "saved.html").write_text('{"version": 1}')
    with pytest.raises(MotError, match="is an input"):
        report(files="saved.html", output="saved.html")
    with pytest.raises(MotError, match=r"ends in \.html"):
        report(cells(), output="tracks.txt")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=12))
def test_the_best_trade_offs_are_those_that_nothing_beats(points):
    beaten = [any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points) for a in points]
    assert sorted(unbeaten(points)) == np.flatnonzero(np.logical_not(beaten)).tolist()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 10_000), min_size=1, max_size=4), st.booleans())
def test_an_axis_holds_its_values(values, may_log):
    found = axis("", values, may_log)
    assert 2 <= len(found.ticks) <= 13 and all(0 <= found.place(value) <= 100 for value in values)


@pytest.mark.parametrize("reveal", [False, True])
def test_folders_are_shown_only_on_request(reveal, tmp_path):
    folder = "/home/a client/2026-05-04T09:30 (copy)"
    good, bad = cells(["none", f"{folder}/small.mot"], noise=[0])
    records = [good, failed(bad, f"{folder}/door.mp4: cut off; see '{folder}/b.txt' and {tmp_path}/clips/c.txt")]
    records += [{"version": 1, "bundle": f"{folder}/bundle", "target": "cpu"}]
    assert mot_cli.report(records, reveal=reveal) == records
    written = "".join(path.read_text("utf-8") for path in Path().glob("report*"))
    assert [text in written for text in ("a client", "(copy)", "/studies", str(tmp_path))] == [reveal] * 4
    assert reveal or rows("report-failed.csv")[0]["error"] == "door.mp4: cut off; see 'b.txt' and clips/c.txt"
