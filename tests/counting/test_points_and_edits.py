"""The counted point, and zones that change while a counter runs."""

from pathlib import Path

import pytest
from walks import DOOR, ROOM, table_of, wanderers

import mot_cli
from mot_cli.counting.counter import Counter


@pytest.mark.parametrize(("point", "expected"), [("feet", 0), ("centre", 1)])
def test_the_point_of_a_camera_is_the_one_that_counts(point, expected):
    """The box's lower edge is past the line all along, and its centre crosses it."""
    Path("mot.toml").write_text(f'[camera.top]\npoint = "{point}"\nzones.gate = [[0, 0.5], [1, 0.5]]\n')
    Path("tracks.txt").write_text("".join(f"{n},1,400,{330 + 5 * n},200,200,1\n" for n in range(1, 40)))
    record = mot_cli.count(tracks="tracks.txt", fps=10, size="1000x1000", context=mot_cli.Context(camera="top"))
    assert record["counts"]["gate"]["person"] == {"down": expected, "up": 0}


@pytest.mark.parametrize("seed", range(4))
def test_a_zone_counts_the_same_whatever_happens_to_the_others(seed):
    table, steady, edited = wanderers(seed), Counter(ROOM, ["person"], 5), Counter(DOOR | ROOM, ["person"], 5)
    steady.update_table(table)
    for part, zones in enumerate([ROOM, {"other": DOOR["door"]} | ROOM, ROOM | DOOR, ROOM]):
        edited.update_table(table.between(100 * part + 1, 100 * part + 100))
        edited.set_zones(zones)
    assert edited.counts == steady.counts and steady.counts["room"]["person"]["entries"]


def test_a_new_line_counts_those_already_in_view_and_a_removed_area_ends_its_visits():
    table, counter = table_of(range(420, 700, 10)), Counter(ROOM, ["person"], 10)
    assert [event.kind for event in counter.update_table(table.between(1, 4))] == ["enter"]
    assert [event.kind for event in counter.set_zones(DOOR)] == ["exit"]
    events = counter.update_table(table.between(5, 28)) + counter.finish()
    assert [event.direction for event in events] == ["right"]
