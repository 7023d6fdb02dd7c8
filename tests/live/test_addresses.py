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


def test_other_text_is_left_alone():
    for text in (
        "det.txt line 14: see https://example.org/a.",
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
