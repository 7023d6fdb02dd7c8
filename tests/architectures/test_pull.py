import base64
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from makers import save_torch, weights_and_maps

from mot_cli import Context, MotError
from mot_cli.contracts import registry
from mot_cli.stages.import_model import import_model
from mot_cli.stages.pull import pull
from mot_cli.steps import models
from mot_cli.workspace.upkeep import collect


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        if self.path == "/release/yolox_nano.pth":  # as GitHub sends its releases on to another address
            return self.answer(302, {"Location": "/store/file"})
        if self.path != "/store/file":
            return self.answer(404, {})
        server.ranges.append(asked)
        md5, size = hashlib.md5(server.data), len(server.data)
        headers = {"ETag": f'"{md5.hexdigest()}"'}
        if asked and server.resumes and self.headers["If-Range"] == headers["ETag"]:
            first = int(asked.removeprefix("bytes=").rstrip("-"))
            return self.answer(
                206, headers | {"Content-Range": f"bytes {first}-{size - 1}/{size}"}, server.data[first:]
            )
        return self.answer(200, headers | {"Content-MD5": base64.b64encode(md5.digest()).decode()}, server.data)

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.server.spoil(body))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    path = tmp_path_factory.mktemp("published") / "yolox_nano.pth"
    return [save_torch(weights_and_maps("yolox-nano", count)[0], path).read_bytes() for count in (80, 1)]


@pytest.fixture
def server(versions, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pin(monkeypatch, "")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.ranges, server.resumes, server.spoil = versions[0], [], True, bytes
        server.mirror = f"http://127.0.0.1:{server.server_port}/release"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def pin(monkeypatch, fragment):
    plugin = registry.load("detector", "yolox-nano")
    monkeypatch.setattr(plugin, "weights_url", plugin.weights_url.partition("#")[0] + fragment)


def pulled(server, **settings):
    context = Context(**settings)
    return models.load(pull("yolox-nano", mirror=server.mirror, context=context)["model"], context)


def break_off(server):
    server.spoil = lambda body: body[:1_500_000]
    with pytest.raises(MotError, match="run it again to go on"):
        pulled(server)
    server.spoil = bytes


def test_weights_are_fetched_once_and_then_go_by_name(server, capsys):
    with pytest.raises(MotError, match="mot pull yolox-nano"):
        models.find("yolox-nano", None, Context())
    record = pull("yolox-nano", mirror=server.mirror)
    assert hashlib.sha256(server.data).hexdigest() in capsys.readouterr().err
    assert models.find("yolox-nano", None, Context()) == record["model"]
    assert (pulled(server).detector, server.ranges) == ("yolox-nano", [None])


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on(server, resumes, capsys):
    server.resumes = resumes
    break_off(server)
    assert len(pulled(server).classes) == 80
    assert server.ranges == [None, "bytes=1500000-"]
    assert ("going on from" in capsys.readouterr().err) == resumes


def test_halves_of_two_versions_are_not_joined(server, versions):
    break_off(server)
    server.data = versions[1]
    assert pulled(server).classes == ("person",)


def test_later_downloads_are_held_to_the_first(server, versions):
    first = pulled(server)
    collect(Context().cache, -1)
    server.data = versions[1]
    with pytest.raises(MotError, match="is not the file that was first fetched"):
        pulled(server)
    server.data = versions[0]
    assert pulled(server) == first
    Path("cache/downloads/yolox_nano.pth").write_bytes(b"damaged")
    assert pulled(server) == first


def test_the_first_download_is_held_to_a_known_digest(server, mot, monkeypatch, capsys):
    refused = mot("pull", "yolox-nano", "--mirror", server.mirror, ok=False)  # these weights are not Megvii's
    assert "is not the published file" in refused.stderr and "sha256:cd28f55fbbc1" in refused.stderr
    assert not any(file for kept in ("downloads", "digests", "tags") for file in Path("cache", kept).glob("*"))
    pin(monkeypatch, f"#sha256={hashlib.sha256(server.data).hexdigest()}")
    assert pulled(server).detector == "yolox-nano"
    assert "knows no digest" not in capsys.readouterr().err


def test_damage_and_login_pages_are_not_recorded(server, versions):
    server.spoil = lambda body: body[::-1]
    with pytest.raises(MotError, match="arrived damaged"):
        pulled(server)
    server.spoil, server.data = bytes, b"<html>Please log in</html>"
    with pytest.raises(MotError, match="not a checkpoint"):
        pulled(server)
    server.data = versions[0]
    assert pulled(server).detector == "yolox-nano"


def test_a_users_own_tag_is_kept(server, versions, capsys):
    Path("mine.pth").write_bytes(versions[1])
    mine = import_model("mine.pth")["model"]
    Context().cache.tag("yolox-nano", mine)
    pulled(server)
    assert Context().cache.find("yolox-nano") == mine
    assert "stays with your own model" in capsys.readouterr().err


def test_wrong_names_and_addresses_are_explained(server):
    with pytest.raises(MotError, match="did you mean 'yolox-nano'"):
        pull("yolox_nano", mirror=server.mirror)
    with pytest.raises(MotError, match=r"yolox_s\.pth \(HTTP 404\)"):
        pull("yolox-s", mirror=server.mirror)
    with pytest.raises(MotError, match="http or https"):
        pull("yolox-s", mirror="weights")
