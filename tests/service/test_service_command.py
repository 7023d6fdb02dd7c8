"""`mot serve` and a bundle's `serve`, with a real model."""

import socket
from pathlib import Path

import pytest
from common import until
from services import command

import mot_cli
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.steps.detector import DetectorChoice


def test_a_bundle_serves_its_own_zones_and_those_of_other_cameras():
    write_sequence(Path("scene"), 25)
    text = 'detect_rate = 5\n[camera.door]\nsource = "scene"\n'
    Path("mot.toml").write_text(text + "zones.all = [[0, 0], [1, 0], [1, 1], [0, 1]]\n")
    mot_cli.deploy(source="scene", target="cpu", output="bundle", context=mot_cli.Context(camera="door"))
    Path("mot.toml").write_text(text + '[camera.yard]\nsource = "scene"\nzones.half = [[0, 0], [1, 0], [1, 1]]\n')
    with command("bundle/serve") as web:
        until(
            lambda: {(e["camera"], e["zone"]) for e in web("/api/events")} == {("door", "all"), ("yard", "half")}, 300
        )
        assert web.ask("/api/picture?camera=yard")[1].startswith(b"\xff\xd8") and b"<title>" in web.ask("/")[1]
    assert "no effect: detect_rate" in Path("log").read_text()


def test_cameras_share_engines_and_an_edit_keeps_them(monkeypatch):
    write_sequence(Path("scene"), 5)
    text, opened, really = '[camera.a]\nsource = "scene"\n[camera.b]\nsource = "scene"\n', [], DetectorChoice.open
    monkeypatch.setattr(DetectorChoice, "open", lambda *words: opened.append(words) or really(*words))

    def run(*words):
        from mot_cli.service.server import serving

        with serving(*words) as (service, _):
            Path("mot.toml").write_text(text + '[camera.c]\nsource = "scene"\n')
            until(lambda: len(service.cameras) == 3 and all(each.frames for each in service.cameras.values()), 300)
            Path("mot.toml").write_text(text + 'tracker = "strdie"\n')
            until(lambda: "did you mean 'stride'" in str(service.status()["settings_fault"]))

    monkeypatch.setattr("mot_cli.service.server.run", run)
    Path("mot.toml").write_text(text)
    mot_cli.serve(port=0, detect_rate=1)
    assert len(opened) == 1 and opened[0][0].settings.detect_rate == "1"


def test_a_port_that_is_taken_is_one_error_and_leaves_no_store():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(mot_cli.MotError, match="already in use"):
        mot_cli.serve(port=taken.getsockname()[1])
    assert not Path("events.db").exists()
