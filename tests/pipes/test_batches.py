import json
import os
import signal
import socket
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import mot_cli
from mot_cli import pools
from mot_cli.core.machine import cores
from mot_cli.pools import open_pool
from mot_cli.workspace import fingerprint
from mot_cli.workspace.cache import Cache


@pytest.fixture
def site(tmp_path, walkers):
    """Three sequences, of which the second cannot be read."""
    for name in "abc":
        for part in ("det", "gt"):
            (tmp_path / "site" / name / part).mkdir(parents=True)
        (tmp_path / "site" / name / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=20\n")
        (tmp_path / "site" / name / "det/det.txt").write_text(walkers.read_text())
        truth = "".join(f"{n},1,{10 + 2 * n},50,40,100,1,1,1\n" for n in range(1, 21))
        (tmp_path / "site" / name / "gt/gt.txt").write_text(truth)
    (tmp_path / "site/b/seqinfo.ini").write_text("[Sequence]\nframeRate=fast\n")
    return Path("site")


@pytest.fixture
def closed_port():
    """An address of the test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_bad_source_stops_no_other_and_fails_every_later_stage(mot, site):
    done = mot("track", site, "--jobs", 2, "-o", "out", ok=False)
    assert [(record["index"], "error" in record) for record in parsed(done.stdout)] == [
        (1, False),
        (2, True),
        (3, False),
    ]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.txt", "c.txt"]
    assert "1 of 3 failed; the first is site/b" in done.stderr.splitlines()[-1]
    assert done.stderr.index("track: a") < done.stderr.index("track: c")
    for words in (["track", "--tracker", "bytetrack"], ["eval"], ["export", "-o", "later"]):
        done = mot(*words, stdin=done.stdout, ok=False)
        assert [("tracks" in record, record["index"]) for record in parsed(done.stdout)] == [(1, 1), (0, 2), (1, 3)]
        assert "frameRate" in done.stderr.splitlines()[-1]
    assert sorted(path.name for path in Path("later").iterdir()) == ["a.txt", "c.txt"]
    assert parsed(done.stdout)[2]["metrics"]["combined"]["FP"] == 2 * parsed(done.stdout)[0]["metrics"]["FP"] > 0


def test_a_batch_that_failed_whole_gives_its_reason_downstream(mot):
    done = mot("detect", "x.mp4", "y.mp4", ok=False)
    assert "2 of 2 failed; the first is x.mp4" in mot("deploy", "--target", "cpu", stdin=done.stdout, ok=False).stderr


def test_processes_give_the_same_records_as_one(site, monkeypatch, tmp_path):
    alone = mot_cli.batch(mot_cli.track, site, tracker="ocsort")
    monkeypatch.setenv("MOT_CACHE_DIR", str(tmp_path / "other"))
    assert mot_cli.batch(mot_cli.track, site, tracker="ocsort", jobs=2) == alone
    assert ["tracks" in record for record in alone] == [True, False, True]


def test_a_named_sequence_is_detected_in_and_one_in_a_folder_has_its_listed_boxes(shared):
    sequence = shared / "data/mot15/train/TUD-Campus"
    Path("all").mkdir()
    Path("all/listed").symlink_to(sequence)
    records = mot_cli.batch(mot_cli.track, [sequence, "all"], frames="1:2")
    assert [("model" in record, "tracks" in record) for record in records] == [(True, True), (False, True)]


@pytest.mark.parametrize(
    ("sources", "arguments", "message"),
    [
        (["site/a", "site/c", "other/a.mp4"], {"output": "out"}, "both be written to out/a.txt"),
        (["site/a"], {"jobs": 0}, "--jobs must be"),
        (["site/a"], {"jobs": 2, "scheduler": "tcp://{own}"}, "not both"),
        (["site/a", "rtsp://{own}/door"], {}, "add --jobs 2"),
    ],
)
def test_a_batch_is_refused_before_any_work(site, closed_port, sources, arguments, message):
    sources = [source.format(own=closed_port) for source in sources]
    arguments = {
        name: value.format(own=closed_port) if name == "scheduler" else value for name, value in arguments.items()
    }
    with pytest.raises(mot_cli.MotError, match=message):
        mot_cli.batch(mot_cli.track, sources, **arguments)
    assert not Cache().listed("objects") and not Path("out").exists()


def test_a_missing_scheduler_is_one_error(site, closed_port, monkeypatch):
    pytest.importorskip("distributed", reason="the cluster extra is not installed")
    monkeypatch.setattr("mot_cli.pools.cluster.CONNECT_SECONDS", 0.2)
    with pytest.raises(mot_cli.MotError, match="no Dask scheduler answers"):
        mot_cli.batch(mot_cli.track, site, scheduler=closed_port)


def test_a_crash_costs_one_call():
    calls = [
        partial(signal.raise_signal, signal.SIGKILL),
        partial(int, "x"),
        partial(print, "noise"),
        partial(int, "7"),
    ]
    with open_pool(2, None, Cache()) as pool:
        killed, wrong, printed, right = pool.each(("call", call) for call in calls)
    assert "killed" in killed.error and wrong.error.startswith("ValueError")
    assert (printed.error, right.value) == (None, 7)


def test_processes_share_the_cores_and_the_cache_keys(monkeypatch):
    monkeypatch.setattr(pools, "cores", lambda: 7)
    with open_pool(2, None, Cache()) as pool:
        assert [worker.cores for worker in pool.workers] == [3, 4]
        share, machine = pool.each([("share", cores), ("machine", fingerprint.machine)])
    assert share.value in (3, 4) and machine.value == fingerprint.machine()


def test_leaving_a_pool_ends_its_calls():
    with open_pool(2, None, Cache()) as pool:
        calls = [os.getpid, *[partial(time.sleep, 3600)] * 3]
        with closing(pool.each(("call", call) for call in calls)) as outcomes:
            process = next(outcomes).value
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
