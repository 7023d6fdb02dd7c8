import json
import os
import subprocess
import sys
import time

import pytest

from mot_cli.core.errors import MotError
from mot_cli.core.files import replacing
from mot_cli.formats.overwrites import check_outputs
from mot_cli.workspace import upkeep
from mot_cli.workspace.cache import Cache

SLOW_STEP = """
import sys, time
from mot_cli.workspace.cache import Cache
cache = Cache()
def compute():
    print("computing", flush=True)
    time.sleep(float(sys.argv[1]))
    return {"made": cache.put(b"slow")}
print(cache.step("slow", {}, compute)["made"])
"""


def start_slow_step(seconds):
    return subprocess.Popen([sys.executable, "-c", SLOW_STEP, str(seconds)], stdout=subprocess.PIPE, text=True)


def made(cache, content=b"content", key=1, fresh=False):
    return cache.step("make", {"key": key}, lambda: {"made": cache.put(content)}, fresh)


def age(cache, days):
    then = time.time() - days * upkeep.DAY
    for path in cache.listed("objects") + cache.listed("steps"):
        os.utime(path, (then, then))


def test_a_step_runs_once_for_each_key():
    cache = Cache()
    runs = made(cache), made(cache), made(cache, key=2), made(cache, fresh=True)
    assert [result["cached"] for result in runs] == [False, True, False, False]
    assert cache.get(runs[1]["made"]) == b"content"


@pytest.mark.parametrize("folder", ["objects", "steps"])
@pytest.mark.parametrize("harm", [lambda data: data[:-2] + b"0}", lambda data: b""], ids=["changed", "emptied"])
def test_damage_is_noticed_and_rebuilt(folder, harm):
    cache = Cache()
    made(cache)
    (path,) = cache.listed(folder)
    path.write_bytes(harm(path.read_bytes()))
    result = made(cache)
    assert not result["cached"]
    assert cache.get(result["made"]) == b"content"
    assert upkeep.verify(cache) == []


def test_a_damaged_or_missing_object_is_never_returned():
    cache = Cache()
    digest = cache.put(b"content")
    cache.path(digest).write_bytes(b"other")
    with pytest.raises(MotError, match="damaged"):
        cache.get(digest)
    assert len(upkeep.verify(cache)) == 1
    with pytest.raises(MotError, match="not in the cache"):
        cache.get(digest)
    with pytest.raises(MotError, match="not a digest"):
        cache.get("sha256:../../etc/passwd")


def test_a_failed_step_leaves_nothing():
    cache = Cache()

    def fail(path):
        path.write_bytes(b"half")
        raise MotError("no")

    with pytest.raises(MotError):
        cache.step("make", {}, lambda: {"made": cache.put_file(fail)})
    assert not cache.listed("steps")
    assert not list((cache.root / "objects").iterdir())


def test_concurrent_runs_of_a_step_do_it_once():
    outputs = [process.communicate()[0].split() for process in [start_slow_step(0.5) for _ in range(4)]]
    assert sum("computing" in words for words in outputs) == 1
    assert len({words[-1] for words in outputs}) == 1


def test_a_dead_process_frees_its_lock():
    process = start_slow_step(60)
    assert process.stdout.readline() == "computing\n"
    process.kill()
    process.communicate()
    assert start_slow_step(0).communicate(timeout=30)[0].startswith("computing\nsha256:")


def test_gc_keeps_what_is_tagged_or_recent():
    cache = Cache()
    old, tagged = cache.put(b"old"), cache.put(b"tagged")
    cache.tag("door", tagged)
    age(cache, 40)
    recent = cache.put(b"recent")
    assert upkeep.collect(cache, 30) == (1, 3)
    assert [cache.holds(digest) for digest in (old, tagged, recent)] == [False, True, True]
    assert cache.find("door") == cache.find(tagged[7:17]) == tagged


def test_gc_spares_what_a_running_command_uses():
    cache = Cache()
    read, unused = cache.put(b"read"), cache.put(b"unused")
    age(cache, 1)
    with cache.in_use():
        cache.get(read)
        new = cache.put(b"new")
        upkeep.collect(cache, 0)
        assert [cache.holds(digest) for digest in (read, new, unused)] == [True, True, False]
    upkeep.collect(cache, 0)
    assert not cache.listed("objects")


def test_a_large_file_is_hashed_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("mot_cli.workspace.cache.REMEMBER_FROM_BYTES", 0)
    monkeypatch.setattr("mot_cli.workspace.cache.SETTLED_SECONDS", -1)
    path = tmp_path / "clip"
    path.write_bytes(b"one")
    state, before = path.stat(), Cache().content([path])
    time.sleep(0.02)
    path.write_bytes(b"two")
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert Cache().content([path]) != before


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "out" / "tracks.txt"
    with replacing(path) as partial:
        partial.write_text("whole")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("tracks.txt", "whole")]


def test_an_output_cannot_be_an_input_under_another_name(tmp_path, walkers):
    (tmp_path / "link.txt").symlink_to(walkers)
    with pytest.raises(MotError, match="is an input"):
        check_outputs(["link.txt"], [walkers])


def test_the_cache_commands(mot, yolox):
    record = mot("import", yolox).stdout
    assert mot("cache", "tag", "nano", stdin=record).stdout == record
    assert "nano" in mot("cache", "list").stdout
    mot("cache", "gc", "--older-than", "0")
    assert json.loads(mot("show", "nano", "--json").stdout)["model"] == json.loads(record)["model"]
    mot("cache", "verify")
    mot("cache", "untag", "nano")
    assert "no such model" in mot("show", "nano", ok=False).stderr
