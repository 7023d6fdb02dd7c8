"""The service over HTTP: its cameras, their faults, edits, pictures and who may ask."""

import csv
import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from common import until
from prometheus_client.parser import text_string_to_metric_families
from services import DOOR, LINE, crossing, loopback, running, white_boxes, write_walk

from mot_cli import MotError
from mot_cli.service import pictures
from mot_cli.service.recorder import Report

TOKEN = "0123456789abcdef"
HALL = "zones.hall = [[0.3, 0.1], [0.7, 0.1], [0.7, 0.9], [0.3, 0.9]]\n"


def test_events_counts_metrics_and_files_agree():
    with running(f'timezone = "Asia/Kathmandu"\n{DOOR}{HALL}[space.shop]\ndoors = ["door.gate"]\n') as (service, web):
        until(lambda: {event["kind"] for event in web("/api/events")} == {"cross", "enter", "exit"})
        assert web.ask("/healthz")[0] == 200 and web("/api/cameras")[0]["frames"] > 0
        service.cameras["door"].stop()
        service.cameras["door"].join(60)
        service.recorder.report(Report("=1+1", [crossing(0, camera="=1+1")]))
        service.recorder.settle()
        events, days = web("/api/events?after=0"), f"since={web('/api/events')[0]['local'][:10]}"
        rows = web(f"/api/counts?{days}&camera=door")
        kinds = [event["direction"] or event["kind"] for event in events[:-1]]
        for figure, kind in ("in", "in"), ("out", "out"), ("entries", "enter"), ("exits", "exit"):
            assert sum(row.get(figure, 0) for row in rows) == kinds.count(kind)
        assert kinds.count("enter") == kinds.count("exit") and all(
            row["local"].endswith(":00:00+05:45") for row in rows
        )
        assert 0 < max(row.get("occupancy_mean", 0) for row in rows) <= 1
        metrics = {
            family.name: family.samples for family in text_string_to_metric_families(web.ask("/metrics")[1].decode())
        }
        assert sum(sample.value for sample in metrics["mot_events"]) == len(events)
        assert metrics["mot_camera_up"][0].value == 0 and web.ask("/healthz")[0] == 503
        sheet = list(csv.DictReader(io.StringIO(web.ask(f"/api/events.csv?{days}")[1].decode("utf-8-sig"))))
        assert {row["key"] for row in sheet} == {event["key"] for event in events} and sheet[-1]["camera"] == "'=1+1"
        for wrong in "counts?by=week", "counts?since=1971-01-01", "counts?until=x", "events?limit=0", "events?after=-1":
            assert web.ask(f"/api/{wrong}")[0] == 400


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not on PATH")
def test_each_camera_has_its_own_faults_and_no_password_shows(tmp_path, capsys):
    port, small = loopback.free_port(), write_walk("small.mp4", (160, 90))
    text = f'{DOOR}[camera.late]\nsource = "{loopback.address(port)}"\nzones.gate = {LINE}\n'
    text += f'[camera.locked]\nsource = "{loopback.address(port, "wrong" + loopback.PASSWORD)}"\n'

    def crossings():
        return sum(event["camera"] == "late" for event in web("/api/events?limit=10000"))

    with loopback.server(tmp_path, port), running(text) as (_, web):
        until(lambda: web.states() == {"door": "up", "late": "connecting", "locked": "failed"})
        assert web.ask("/healthz")[0] == 503
        for clip in "walk.mp4", small:
            before = crossings()
            with loopback.camera(clip, port):
                until(lambda: web.states()["late"] == "up" and crossings() > before)  # noqa: B023
            until(lambda: web.states()["late"] == "connecting")
        shown = b"".join(web.ask(path)[1] for path in ("/api/status", "/healthz", "/metrics", "/api/events")).decode()
    assert "password was refused" in shown and loopback.PASSWORD not in shown + capsys.readouterr().err


def test_a_camera_whose_detector_raises_starts_again():
    broken = []

    def boxes_in(frame):
        return 1 / 0 if broken else white_boxes(frame)

    with running(DOOR, boxes_in) as (_, web):
        until(lambda: web.states()["door"] == "up")
        broken.append(True)
        until(lambda: "ZeroDivisionError" in str(web("/healthz")["failures"]))
        broken.clear()
        until(lambda: web.states()["door"] == "up")


def test_edits_apply_and_bad_ones_change_nothing(capsys):
    path = Path("mot.toml")
    with running("# Mine\n" + DOOR) as (service, web):
        version = until(lambda: web.states()["door"] == "up" and web("/api/cameras")[0]["version"])
        for text, said in (
            ("[camera", "not valid TOML"),
            ("", "empty"),
            (DOOR.replace("walk", "gone") + HALL, "no such video"),
            (DOOR + HALL + '[serve]\nstore = "other.db"', "takes a restart"),
        ):
            path.write_text(text)
            until(lambda: said in str(web("/healthz")["warnings"]))  # noqa: B023
            assert web("/api/cameras")[0]["version"] == version
            assert web.ask("/api/zones?camera=door", "PUT", {"zones": {}})[0] == 400 and path.read_text() == text
        path.write_text("# Mine\n" + DOOR + HALL + DOOR.replace("door", "back"))
        until(lambda: {("door", "hall"), ("back", "gate")} <= {(e["camera"], e["zone"]) for e in web("/api/events")})
        assert not web("/api/status")["settings_fault"] and capsys.readouterr().err.count("camera door: 320x180") == 1

        edit = {"zones": {"new": [[0.6, 0], [0.6, 1]]}}
        assert web.ask("/api/zones?camera=door", "PUT", edit | {"version": version})[0] == 409
        for wrong in (
            [],
            {"zones": {"": [[0, 0], [1, 1]]}},
            {"zones": {"a": [[0, 0], [2, 1]]}},
            edit | {"inward": {"new": "up"}},
        ):
            assert web.ask("/api/zones?camera=door", "PUT", wrong)[0] == 400
        assert web.ask("/api/zones?camera=door", "PUT", edit)[0] == 200 and path.read_text().startswith("# Mine\n")
        until(lambda: web("/api/cameras")[0]["today"]["new"]["person"]["right"])
        path.write_text(DOOR)
        until(lambda: list(service.cameras) == ["door"])


def test_pictures_are_made_only_when_asked_for_and_hide_faces(monkeypatch):
    made, encode = [], pictures._encoded
    monkeypatch.setattr(pictures, "_encoded", lambda image: made.append(image.shape[1]) or encode(image))

    def brightest_face():
        """Of a picture in which someone is in view, or else 0."""
        image = cv2.imdecode(
            np.frombuffer(web.ask("/api/picture?camera=door&width=320")[1], np.uint8), cv2.IMREAD_COLOR
        )
        legs = np.flatnonzero(image[110, :, 0] > 200)
        return len(legs) > 30 and np.abs(np.diff(image[56:64, legs[8] : legs[-8], 0].astype(int))).max() + 1

    with running(DOOR) as (_, web):
        until(lambda: web("/api/cameras")[0]["frames"] > 10)
        assert len(made) <= 1  # that of the heat map
        assert until(brightest_face) < 40
        Path("mot.toml").write_text(DOOR + "[serve]\nshow_faces = true\n")
        until(lambda: brightest_face() > 80)


def test_no_other_site_can_read_or_change_anything():
    with running(DOOR) as (_, web):
        assert web.ask("/api/cameras", Origin=web.url, Sec_Fetch_Site="same-origin")[0] == 200
        assert web.ask("/", Host="localhost:9", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200
        for headers in (
            {"Host": "other.invalid"},
            {"Host": "127.0.0.1.other.invalid"},
            {"Origin": "http://other.invalid"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "image"},
        ):
            for path in "/", "/api/picture?camera=door", "/api/events", "/metrics":
                assert web.ask(path, **headers)[0] == 403
            assert web.ask("/api/zones?camera=door", "PUT", {"zones": {}}, **headers)[0] == 403
        assert web.ask("/api/zones?camera=door", "PUT", {"zones": {}}, Content_Type="text/plain")[0] == 415
        assert [web.ask(path)[0] for path in ("/api/zones?camera=door", "/../settings.py")] == [405, 404]
        assert "frame-ancestors 'none'" in web.ask("/")[2]["Content-Security-Policy"]
    assert Path("mot.toml").read_text() == DOOR


def test_a_token_guards_everything():
    with running(f'{DOOR}[serve]\ntoken = "{TOKEN}"\n') as (_, web):
        for path in "/", "/healthz", "/metrics", "/api/cameras", "/api/picture?camera=door", "/api/counts.csv":
            for headers in {}, {"Authorization": f"Bearer {TOKEN[:-1]}"}, {"Cookie": "é"}:
                status, body, _ = web.ask(path, **headers)
                assert status == 401 and b"door" not in body
        cookie = web.ask("/api/session", "POST", Authorization=f"Bearer {TOKEN}")[2]["Set-Cookie"]
        assert TOKEN not in cookie and "HttpOnly; SameSite=Strict" in cookie
        web.headers = {"Cookie": f"a=b; {cookie.partition(';')[0]}", "Host": "box.invalid"}
        assert list(web.states()) == ["door"] and web.ask("/api/cameras", Origin="http://other.invalid")[0] == 403


def test_another_address_needs_a_token(monkeypatch):
    monkeypatch.setattr("mot_cli.service.service.is_loopback", lambda host: False)
    with pytest.raises(MotError, match="needs a token"), running(DOOR):
        pass
    with running(f'{DOOR}[serve]\ntoken = "{TOKEN}"\n') as (service, web):
        Path("mot.toml").write_text(DOOR)
        until(lambda: "needs a token" in str(service.status()["settings_fault"]))
        assert web.ask("/api/cameras")[0] == 401
