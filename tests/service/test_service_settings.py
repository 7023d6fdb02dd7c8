"""What mot.toml says to the service, and the page's edits of it."""

import itertools
import re
from datetime import time
from pathlib import Path

import pytest
from services import DOOR, HOSTILE, LINE, settings

from mot_cli import Context, MotError
from mot_cli.service.zone_edits import Edit, edited

SHOP = DOOR + '[space.shop]\ndoors = ["door.gate"]\n'
AREA = [[0.1, 0.1], [0.4, 0.1], [0.4, 0.4]]


def test_other_commands_read_a_file_with_the_services_tables():
    text = f'timezone = "Asia/Kathmandu"\n{SHOP}reset = "5:30"\n'
    text += '[mqtt]\nurl = "mqtts://me:p%40ss@127.0.0.1"\n[serve]\nkeep-days = 9\n'
    Path("mot.toml").write_text(text)
    assert Context(camera="door").setting("zones") == {"gate": [[0.5, 0], [0.5, 1]]}
    found = settings(text)
    assert (found.spaces["shop"].reset, found.serve.keep_days, str(found.timezone)) == (
        time(5, 30),
        9,
        "Asia/Kathmandu",
    )
    to = found.destinations["mqtt"].endpoint
    assert (to.port, to.password) == (8883, "p@ss") and "p@ss" not in repr(found)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[camera.door]\n", "needs a source"),
        (DOOR.replace("right", "down"), "crossed left or right"),
        (DOOR.replace("in.gate", "in.gaet"), "did you mean 'gate'"),
        (SHOP.replace('in.gate = "right"', ""), "which way is in"),
        (SHOP.replace("door.gate", "gate"), "unknown door"),
        (SHOP + 'reset = "25:00"', "time of day"),
        (SHOP + "limit = -1", "at least 0"),
        ('timezone = "../Mars"\n' + DOOR, "no time zone"),
        (DOOR + 'point = "head"', "unknown point"),
        (DOOR + "[serve]\nkeep = 3", "unknown setting"),
        (DOOR + '[serve]\ntoken = "s3cret"', "16 or more"),
        (DOOR + '[serve]\ntoken = ["s3cret"]', "is text"),
        (DOOR + '[mqtt]\nurl = "mqtt://me:12/s3cret@127.0.0.1"', "needs a url"),
        (DOOR + '[mqtt]\nurl = "mqtt://127.0.0.1"\ntopic = "a/#"', "cannot start a topic"),
        (DOOR + '[webhook.a]\nurl = "ftp://me:s3cret@127.0.0.1"', "needs a url"),
        (DOOR + '[webhook.a]\nurl = "http://127.0.0.1"\nkinds = ["crossing"]', "some of cross"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_with_it(text, said):
    with pytest.raises(MotError, match=said) as error:
        settings(text)
    assert "s3cret" not in str(error.value)


END = (
    '\n# The shop\n[space.shop]\ndoors = ["back.way"]  # one\n\n[camera.back]\nsource = "b"\n'
    + f'zones.way = {LINE}\nin.way = "left"\n'
)
LAYOUTS = [
    f'# Top\n[camera.door]  # front\nsource = "a"\nzones.gate = {LINE}  # by the mat\n'
    f'fps = 5\nzones.till = {AREA}\nin.gate = "left"\n',
    f'[camera.door]\nsource = "a"  # front\n\n[camera.door.zones]\n# by the mat\ngate = {LINE}\ntill = {AREA}\n',
    f'[camera.door]\nsource = "a"\nzones = {{ gate = {LINE}, till = {AREA} }}  # both\nin = {{ gate = "left" }}\n',
    f'[zones]  # for all\ngate = {LINE}\n[camera.door]\nsource = "a"\n\n# next\n',
    '[camera.door]\nsource = "a"',
    f'camera.door.source = "a"  # dotted\ncamera.door.zones.gate = {LINE}\n',
    f'[camera]\ndoor = {{ source = "a", zones = {{ gate = {LINE} }} }}  # inline\n',
]
TOPS = [
    f'source = "a"  # mine\n[zones]\ngate = {LINE}\n# [camera.door]\n',
    'source = "a"\n[serve]\nkeep_days = 3  # few\n',
]
EDITS = [
    Edit({"gate": [[0.2, 0.1], [0.3, 0.9]], "till": AREA, HOSTILE: [[0, 0.5], [1, 0.5]]}, {HOSTILE: "up"}, {}),
    Edit({"a.b": [[0.5, 0], [0.5, 1]]}, {"a.b": "right"}, {"gate": "a.b"}),
    Edit({}, {}, {}),
]


@pytest.mark.parametrize("text", [*(layout + END for layout in LAYOUTS), LAYOUTS[4], *TOPS])
def test_edits_in_any_order_give_their_zones_and_keep_the_rest(text):
    for edits in itertools.permutations(EDITS):
        data = text.encode()
        for edit in edits:
            camera, *others = settings(data.decode()).cameras.values()
            before, data = data.decode(), edited(data, Path("mot.toml"), camera, edit)
            after, *same = settings(data.decode()).cameras.values()
            assert (after.zones, after.inward, same) == (edit.zones, edit.inward, others)
            # Only a zone that goes may take its comment with it.
            lost = {comment for comment in re.findall("# [a-zA-Z[].*", before) if comment not in data.decode()}
            assert lost <= (set() if edit is EDITS[0] and "a.b" not in before else {"# by the mat"})


def test_a_line_that_is_renamed_stays_a_door_in_a_file_from_windows():
    text = SHOP.replace("1.0]]", "1.0]]  # mat").replace("\n", "\r\n")
    data = edited(text.encode("utf-8-sig"), Path("mot.toml"), settings(text).cameras["door"], EDITS[1])
    assert data.startswith(b"\xef\xbb\xbf") and b"# mat" in data and data.count(b"\n") == data.count(b"\r\n")
    assert settings(data.decode()).spaces["shop"].doors == (("door", "a.b"),)
