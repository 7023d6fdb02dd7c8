"""The page for a manager, from a store, a file of counts or a pipe."""

import csv
import re
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.service.counts import Name
from mot_cli.service.history import Stored
from mot_cli.service.store import DAY, Batch, Store, Stretch

START = 1_799_971_200  # 2027-01-15T00:00:00Z
SHEET = """utc,offset,seconds_observed,camera,source,zone,class,left,right,up,down,entries,exits,occupancy_mean,occupancy_max,dwell_mean,dwell_max
2027-01-15T08:00:00Z,0,60,<b>front,a#1,gate,person,,,2,5,,,,,,
2027-01-15T08:00:00Z,0,60,<b>front,a#1,gate,head,,,2,4,,,,,,
2027-01-15T08:00:00Z,0,60,<b>front,a#1,till,person,,,,,3,1,1.5,2,10.0,10
2027-01-15T08:02:00Z,120,30,<b>front,a#1,till,person,,,,,1,3,0.3,4,30.0,50
"""  # noqa: E501


def page():
    return Path("report.html").read_text("utf-8")


def headlines():
    return dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page().partition("<nav>")[0]))


def rows(name):
    with Path(f"report-{name}.csv").open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(
    "saved", [SHEET, "\ufeff" + SHEET.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n")]
)
def test_a_file_of_counts_gives_totals_in_the_names_of_the_settings(saved):
    Path("counts.csv").write_bytes(saved.encode())
    Path("mot.toml").write_text('timezone = "Asia/Tokyo"\n[camera."<b>front"]\nin.gate = "down"\n')
    mot_cli.report(files="counts.csv")
    expected = {"people in": "5", "people out": "2", "exits from areas": "4", "mean stay in an area": "25 s"}
    assert headlines().items() >= expected.items() and headlines()["busiest minute"] == "17:00"
    assert "<b>front" not in page() and "<h1>Footfall: &lt;b&gt;front" in page() and "17:01, not observed" in page()
    assert [rows("counts")[-1][name] for name in ("occupancy_mean", "occupancy_max", "dwell_max")] == [
        "1.1",
        "4",
        "50.0",
    ]


def test_counts_without_a_time_are_charted_from_the_start():
    Path("counts.csv").write_text(re.sub("2027.*?Z", "", SHEET))
    mot_cli.report(files="counts.csv")
    assert headlines()["line crossings"] == "7" and "00:02, entries 1, exits 3, 50% observed" in page()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,b\n1,2\n", "header of counts"),
        (SHEET.replace(",5,", ",five,"), "row 2: down"),
        (SHEET.replace("2027-", "x"), "utc is"),
    ],
)
def test_a_bad_file_of_counts_is_refused(text, said):
    Path("counts.csv").write_text(text)
    with pytest.raises(mot_cli.MotError, match=said):
        mot_cli.report(files="counts.csv")


def test_a_store_gives_days_a_usual_day_and_heat_maps():
    batch, gate = Batch(facts={"timezone": "Europe/Berlin"}), Name("door", "gate", "person")
    for day in 0, 1, 3:
        nine = START + day * DAY + 8 * 3600
        batch.observed[day] = Stretch(day, gate, "in out", nine, nine + 7200, True)
        batch.events += [Stored(nine + n, 0, *gate, n, "cross", "in", None, f"{day}-{n}") for n in range(2 + day)]
    batch.heat[START - 3600, "door"] = np.eye(64)
    batch.views["door"] = (
        {"gate": [[0, 0], [1, 1]]},
        cv2.imencode(".jpg", np.zeros((90, 160, 3), np.uint8))[1].tobytes(),
    )
    with closing(Store(Path("events.db"))) as store:
        store.write(batch)
        mot_cli.report(files=["events.db", "./events.db"])
    assert headlines() == {"people in": "10", "people out": "0", "busiest day": "18 Jan"}
    assert [row["in"] for row in rows("periods")] == ["2", "3", "", "5"]
    assert "09:00, in 3.3, out 0" in page() and page().count("<image") == 1
    mot_cli.report(files="events.db", since="2027-01-16", until="2027-01-16")
    assert headlines()["people in"] == "3" and "By hour" in page() and "<image" not in page()
    with pytest.raises(mot_cli.MotError, match="nothing was observed on these days"):
        mot_cli.report(files="events.db", since="2027-02-01")


def test_a_pipe_of_cameras_leads_with_its_totals():
    counts = {"till": {"person": {"entries": 3, "exits": 2, "dwell_mean": 90.0}}}
    mot_cli.report([{"version": 1, "camera": name, "counts": counts, "counted": {"seconds": 60}} for name in "abc"])
    assert headlines() == {"entries into areas": "9", "exits from areas": "6", "mean stay in an area": "90 s"}
    assert "<h1>Footfall: a, b, c" in page() and "b: till" in page()


def test_a_counted_recording_gets_a_heat_map(walkers):
    write_sequence(Path("scene"), 20)
    mot_cli.report(mot_cli.track(source="scene", detections=walkers, zones={"gate": [[0.06, 0], [0.06, 1]]}))
    assert "Where people were" in page() and page().count("<image") == 1 and "line crossings" in headlines()
