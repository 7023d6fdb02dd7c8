"""Passwords stay out of what is shown. Nothing here connects anywhere."""

from pathlib import Path

import pytest

import mot_cli
from mot_cli.core.address import file_stem, is_live, public, redacted
from mot_cli.core.errors import MotError

ADDRESS = "rtsp://admin:s3cret@127.0.0.1:9/door?key=s3cret"


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        (ADDRESS, "rtsp://127.0.0.1:9/door"),
        ("RTSP://admin:s3cret@s3cret@[::1]/a/b", "rtsp://[::1]/a/b"),
        ("rtsp://admin:s3cret/ s3cret#s3cret@cam/1", "rtsp://cam/1"),
        ("rtsp://admin:s3cret?s3cret@cam/1", "rtsp://..."),
        ("http://cam/video.cgi?user=a@b&pwd=s3cret", "http://..."),
        ("rtsp://cam/user=admin&password=s3cret&channel=2&stream=0.sdp", "rtsp://cam?channel=2"),
        ("rtsp://a:s3cret@nvr/cam/realmonitor?channel=3&subtype=0", "rtsp://nvr/cam/realmonitor?channel=3&subtype=0"),
        ("srt://cam:9000?passphrase=s3cret", "srt://cam:9000"),
    ],
)
def test_an_address_is_shown_without_its_secrets(address, shown):
    assert public(address) == public(Path(address)) == public(shown) == shown
    assert redacted(f"cannot open '{address}': refused") == f"cannot open '{shown}': refused"
    assert "s3cret" not in file_stem(address)


@pytest.mark.parametrize(
    ("address", "key"),
    [
        ("rtmp://host/live/{}", "mykey"),
        ("rtmps://host:443/app/{}", "garden"),
        ("rtsps://10.0.0.1:7441/{}?enableSrtp", "abcdefgh"),
        ("rtsp://host/{}", "5nPr7RCmueGTKMP7"),
        ("https://host/hls/{}/index.m3u8", "3f2504e0-4f89-11d3-9a0c-0305e82c3301"),
        ("https://host/{}.m3u8", "abcd-efgh-ijkl-mnop"),
        ("http://host:8080/key/{}/video.mjpg", "garden"),
        ("rtsp://host/{}", "SECRET"),
    ],
)
def test_a_key_in_the_path_is_hidden_and_still_tells_cameras_apart(address, key):
    one, other = address.format(key), address.format(key + "x")
    assert key not in public(one) + file_stem(one) + redacted(f"cannot open {one}: refused")
    assert public(public(one)) == public(one) != public(other)
    assert file_stem(one) != file_stem(other)


def test_a_keys_name_never_changes():
    assert public("rtmp://host/live/garden") == "rtmp://host/live/key-d17341"


@pytest.mark.parametrize(
    "path",
    ["Streaming/Channels/101", "h264Preview_01_main", "axis-media/media.amp", "front_door/index.m3u8", "live/ch00_0"],
)
def test_a_cameras_usual_path_is_shown(path):
    assert public(f"rtsp://host/{path}") == f"rtsp://host/{path}"


def test_srt_is_refused_at_once_where_pyav_lacks_it(monkeypatch):
    monkeypatch.setattr("mot_cli.media.connection._has_srt", lambda: False)
    with pytest.raises(MotError, match="has no SRT"):
        mot_cli.track(source="srt://127.0.0.1:9")


def test_other_text_is_left_alone():
    for text in (
        "det.txt line 14: see https://example.org/a.",
        "fetch https://example.org/Some-Makers/releases/download/0.1.1rc0/yolox_nano.pth by hand",
        "clip@2x.mp4: --frames 1:5",
        r"C:\a\b.mp4",
        "mean 'x'?",
    ):
        assert redacted(text) == text


def test_a_file_or_folder_named_like_a_camera_is_no_camera():
    assert all(map(is_live, (0, "1", "/dev/video2", ADDRESS)))
    Path("1").mkdir()
    assert not any(map(is_live, ("1", "clip.mp4", "C:/clip.mp4")))


@pytest.mark.parametrize(
    "words",
    [
        [ADDRESS],
        ["track", "--fps", ADDRESS],
        ["track", ADDRESS.replace("://", "//")],
        ["track", ADDRESS.replace("s3cret@", "s3cret/s3cret@")],
        ["track", "--model", ADDRESS, "--detections", ADDRESS],
        ["deploy", "-o", "b", ADDRESS, ADDRESS],
        ["prune", "--data", ADDRESS],
        ["detect", ADDRESS, ADDRESS.replace("door", "yard"), "--jobs", "2"],
        ["track", ADDRESS.replace("://", "//"), ADDRESS.partition("://")[2]],
    ],
    ids=["command", "value", "mistyped", "unescaped", "other options", "extra", "data", "batch", "mistyped batch"],
)
def test_no_error_repeats_a_password(mot, words):
    done = mot(*words, ok=False)
    assert "s3cret" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("stage", "arguments", "message"),
    [
        ("detect", {}, "only track takes a camera"),
        ("track", {"offline": True}, "--offline needs a recording"),
        ("track", {"corrupt": "noise=0.1"}, "--corrupt needs a recording"),
        ("track", {"output": "t.parquet"}, "written as they come"),
        ("track", {"video": ADDRESS + ".mp4"}, "not an address"),
        ("track", {"source": "ftp://127.0.0.1/a"}, "starts with one of"),
    ],
)
def test_what_makes_no_sense_on_a_stream_is_refused(stage, arguments, message):
    with pytest.raises(MotError, match=message):
        getattr(mot_cli, stage)(**{"source": ADDRESS} | arguments)
