"""No byte goes to a server whose certificate has not been checked. All servers are the tests' own, on loopback."""

import base64
import http.server
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from loopback import PASSWORD, USER, camera, free_port, http_server, server, write_clip

from mot_cli.core.errors import MotError
from mot_cli.media.connection import arrivals, request_for

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
LOGIN = f"{USER}:{PASSWORD}@"


def certify(file, name, authority=None):
    """Writes FILE.pem and FILE.key, and gives a server's context with them."""
    words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout {file}.key -out {file}.pem"
    words += f" -subj /CN={file} -addext subjectAltName={name}"
    words += (
        f" -CA {authority}.pem -CAkey {authority}.key"
        if authority
        else " -addext keyUsage=keyCertSign,digitalSignature"
    )
    subprocess.run(["openssl", *words.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{file}.pem", f"{file}.key")
    return context


@contextmanager
def listening(context):
    """Its port, and the first bytes that each client has sent."""
    heard = []

    def serve():
        with suppress(OSError):
            while client := listener.accept()[0]:
                with suppress(OSError), context.wrap_socket(client, server_side=True) as secured:
                    heard.extend(filter(None, [secured.recv(4096)]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], heard


def fault(address, certificate=None):
    with pytest.raises(MotError) as raised:
        list(arrivals(request_for(address, certificate)))
    assert PASSWORD not in str(raised.value)
    return str(raised.value)


def pictures(address, certificate=None, count=12):
    found = filter(None, arrivals(request_for(address, certificate)))
    return [frame for arrival in islice(found, count) for frame in arrival.decoder.decode(arrival.packet)]


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_nothing_is_sent_unless_the_certificate_and_the_name_are_right(scheme, monkeypatch):
    certify("authority", "DNS:authority.invalid")
    own, named = certify("own", "DNS:camera.invalid"), certify("named", "IP:127.0.0.1", "authority")
    misnamed = certify("misnamed", "DNS:camera.invalid", "authority")
    cases = [(own, None, False), (own, "own.pem", True), (own, "authority.pem", False), (named, None, False)]
    cases += [(named, "authority.pem", True), (misnamed, "authority.pem", False), (named, "own.pem", False)]
    for context, certificate, trusted in [*cases, (named, "system", True), (misnamed, "system", False)]:
        if certificate == "system":
            monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        with listening(context) as (port, heard):
            said = fault(f"{scheme}://{LOGIN}127.0.0.1:{port}/a/b", None if certificate == "system" else certificate)
        assert (bool(heard), "is not trusted" in said) == (trusted, not trusted)


@pytest.mark.parametrize("path", ["redirect", "segment.m3u8", "playlist.m3u8"])
def test_where_a_redirect_or_a_playlist_leads_is_checked_too(path):
    class Leads(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            there = f"https://{LOGIN}127.0.0.1:{port}/a"
            answers = {
                "/redirect": f"302 Found\r\nLocation: {there}\r\n\r\n",
                "/segment.m3u8": f"200 OK\r\n\r\n#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{there}.ts\n",
                "/playlist.m3u8": f"200 OK\r\n\r\n#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{there}.m3u8\n",
            }
            self.wfile.write(f"HTTP/1.0 {answers[self.path]}".encode())

    with listening(certify("own", "IP:127.0.0.1")) as (port, heard), http_server(Leads) as address:
        assert "is not trusted" in fault(f"{address}/{path}")
        assert not heard


@pytest.mark.parametrize("layout", [{}, {"hls_segment_type": "fmp4"}, {"hls_enc": "1"}], ids=["ts", "mp4", "aes"])
def test_hls_is_read_over_https_with_a_password(layout, tmp_path):
    clip = write_clip("clip.mp4", np.zeros((120, 48, 64, 3), np.uint8), (64, 48), fps=50)
    options = {"hls_time": "0.6", "hls_flags": "omit_endlist", **layout}
    with av.open(clip) as stored, av.open("live.m3u8", "w", options=options) as served:
        stream = served.add_stream_from_template(stored.streams.video[0])
        for packet in filter(lambda packet: packet.size, stored.demux()):
            packet.stream = stream
            served.mux(packet)

    class Guarded(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(LOGIN[:-1].encode()).decode():
                return super().do_GET()
            return self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')

    with http_server(Guarded, certify("own", "DNS:camera.invalid")) as address:
        address = address.replace("//", f"//{LOGIN}") + "/live.m3u8"
        assert {(frame.width, frame.height) for frame in pictures(address, "own.pem")} == {(64, 48)}
        assert "password was refused" in fault(address.replace("@", "x@"), "own.pem")


def test_https_does_not_lead_on_to_plain_http():
    class Leads(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 302 Found\r\nLocation: {address.replace('https', 'http')}\r\n\r\n".encode())

    with http_server(Leads, certify("own", "IP:127.0.0.1")) as address:
        assert "not encrypted" in fault(address, "own.pem")


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="the RTSP server mediamtx is not installed")
def test_a_real_server_is_read_over_rtsps_and_rtmps(tmp_path):
    certify("server", "DNS:camera.invalid")
    clip = write_clip("clip.mp4", np.zeros((10, 48, 64, 3), np.uint8), (64, 48), fps=25)
    port, rtsps, rtmps = free_port(), free_port(), free_port()
    settings = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{rtsps}"}
    settings |= {"rtmp": True, "rtmpEncryption": "strict", "rtmpsAddress": f"127.0.0.1:{rtmps}"}
    settings |= {"rtmpServerKey": "server.key", "rtmpServerCert": "server.pem"}
    settings |= {"rtspServerKey": "server.key", "rtspServerCert": "server.pem"}
    with server(tmp_path, port, **settings), camera(clip, port, speed=4):
        assert pictures(f"rtsps://{LOGIN}127.0.0.1:{rtsps}/door", "server.pem", 20)
        assert pictures(f"rtmps://127.0.0.1:{rtmps}/door?user={USER}&pass={PASSWORD}", "server.pem", 20)


@pytest.mark.parametrize(("content", "said"), [(None, "no such certificate file"), ("text", "holds no certificate")])
def test_a_bad_certificate_file_is_named(content, said):
    if content:
        Path("own.pem").write_text(content)
    with pytest.raises(MotError, match=f"own.pem: {said}"):
        request_for("rtsps://127.0.0.1/door", "own.pem")
