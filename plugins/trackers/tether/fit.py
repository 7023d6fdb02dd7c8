"""How well a part fits a body, by what is learnt of the scene and of each person."""

import math

import numpy as np

from mot_cli.api.arrays import DETECTION, ID, X1, X2, Y1, Y2
from mot_cli.api.tracking import Floats, Indices, assign, centre_and_size, inlined, kernel, set_box, touching

from .state import (
    BODY,
    BOND,
    GENERAL,
    HEIGHT,
    MEAN,
    MEASURES,
    OFFSET_X,
    OFFSET_Y,
    PART,
    ROW,
    SAMPLES,
    VARIANCE,
    WIDTH,
    TetherOptions,
)

# In the order of `_measures`. The first values are wide enough for heads and faces, on whole and cut-off bodies.
FIRST_MEANS = 0.0, 0.7, -1.1, 0.0, 0.0, 0.0, 0.0
FIRST_VARIANCES = np.square([0.2, 0.45, 0.5, 0.15, 0.3, 0.2, 0.15])
MIN_VARIANCES = np.square([0.1, 0.25, 0.25, 0.08, 0.2, 0.12, 0.08])
PRIOR_SAMPLES, MEMORY_SAMPLES, CLIPPED = 100.0, 5000.0, 3.0**2

TAILS = 4.0  # Student's degrees of freedom
PERSONAL_SHARE = 1 / 3  # any more, and a wrong pair that has been learnt holds itself together
COUPLE_ODDS = 1.0  # for staying as they are
OUTSIDE_ODDS = 4.0  # against a part that lies wholly outside the body
FIRM_BOND_SECONDS = 0.3
SHAPE_SECONDS = 0.3  # over which a person's offset and sizes are averaged
COASTING_SHARE = 2 / 3  # a head sways on its body, so its tracker's own guess, while there is one, is the better


@inlined
def seen(members: Floats, person: int, side: int) -> bool:
    """Whether a detection stands behind the member in this frame."""
    return members[person, side, DETECTION] >= 0


@inlined
def firm(people: Floats, person: int) -> bool:
    return people[person, BOND] >= FIRM_BOND_SECONDS


@kernel(fastmath=True)
def best_parts(people: Floats, members: Floats, scene: Floats, options: TetherOptions) -> Indices:
    """For each person, whose part goes with their body in the best assignment of all that are seen, or -1."""
    boxes, owners = np.empty((2, len(people), ID), np.float64), np.empty((2, len(people)), np.int64)
    counts = np.zeros(2, np.int64)
    for person in range(len(people)):
        for side in (BODY, PART):
            for edge in range(ID):
                boxes[side, counts[side], edge] = members[person, side, edge]
            owners[side, counts[side]] = person
            counts[side] += seen(members, person, side)
    pairs = touching(boxes[BODY, : counts[BODY]], boxes[PART, : counts[PART]])
    gains = np.empty(len(pairs), np.float64)
    for pair in range(len(pairs)):
        b, p = owners[BODY, pairs[pair, 0]], owners[PART, pairs[pair, 1]]
        pairs[pair, 0], pairs[pair, 1] = b, p
        measures = _measures(people, members, b, p)
        general = personal = 1.0
        for index in range(MEASURES):
            tail = 1 + (measures[index] - scene[MEAN + index]) ** 2 / (TAILS * scene[VARIANCE + index])
            general, personal = (general * tail, personal) if index < GENERAL else (general, personal * tail)
        misfit = math.log(general)
        if firm(people, p):
            misfit += PERSONAL_SHARE * (math.log(personal) - misfit)
        gains[pair] = options.pair_odds - (TAILS + 1) / 2 * misfit + COUPLE_ODDS * (b == p)
        gains[pair] -= OUTSIDE_ODDS * _outside(members[p, PART], members[b, BODY])
    return assign(pairs, gains, len(people), len(people))


@inlined
def _measures(people: Floats, members: Floats, b: int, p: int) -> tuple[float, ...]:
    """Of person b's body and person p's part. The last four are what that body differs by from the one p has had."""
    x, _, width, height = centre_and_size(members[b, BODY])
    part_x, part_y, part_width, part_height = centre_and_size(members[p, PART])
    across, down = part_x - x, part_y - members[b, BODY, Y1]
    return (
        across / width,
        down / part_height,
        math.log(part_width / width),
        (across - people[p, OFFSET_X]) / width,
        (down - people[p, OFFSET_Y]) / part_height,
        _change(people[p, WIDTH], width),
        _change(people[p, HEIGHT], height),
    )


@inlined
def _outside(part: Floats, body: Floats) -> float:
    """The share of a part that lies outside a body that it touches."""
    across, down = min(part[X2], body[X2]) - max(part[X1], body[X1]), min(part[Y2], body[Y2]) - max(part[Y1], body[Y1])
    return 1 - across * down / ((part[X2] - part[X1]) * (part[Y2] - part[Y1]))


@inlined
def _change(old: float, new: float) -> float:
    """About the logarithm of their ratio, and cheaper."""
    return 2 * (new - old) / (new + old)


@inlined
def learn_pair(people: Floats, members: Floats, person: int, scene: Floats, elapsed: float) -> None:
    """From a person whose members were both seen, and fit each other best."""
    if firm(people, person):
        scene[SAMPLES] = min(scene[SAMPLES] + 1, MEMORY_SAMPLES)
        step, measures = 1 / (scene[SAMPLES] + PRIOR_SAMPLES), _measures(people, members, person, person)
        for index in range(MEASURES):
            error, variance = measures[index] - scene[MEAN + index], scene[VARIANCE + index]
            scene[MEAN + index] += step * error * (index < GENERAL)
            variance += step * (min(error * error, CLIPPED * variance) - variance)
            scene[VARIANCE + index] = max(variance, MIN_VARIANCES[index])
    step = elapsed / (min(people[person, BOND], SHAPE_SECONDS) + elapsed)
    people[person, BOND] += elapsed
    body, part = members[person, BODY], members[person, PART]
    across, down = (part[X1] + part[X2] - body[X1] - body[X2]) / 2, (part[Y1] + part[Y2]) / 2 - body[Y1]
    people[person, OFFSET_X] += step * (across - people[person, OFFSET_X])
    people[person, OFFSET_Y] += step * (down - people[person, OFFSET_Y])
    people[person, WIDTH] += step * (body[X2] - body[X1] - people[person, WIDTH])
    people[person, HEIGHT] += step * (body[Y2] - body[Y1] - people[person, HEIGHT])


@inlined
def carry(people: Floats, members: Floats, person: int, side: int) -> None:
    """Put a hidden member's box where the other member says that it is."""
    body, part = members[person, BODY], members[person, PART]
    part_x, part_y, part_width, part_height = centre_and_size(part)
    if side == BODY:
        width, height = people[person, WIDTH], people[person, HEIGHT]
        set_box(body, part_x - people[person, OFFSET_X], part_y - people[person, OFFSET_Y] + height / 2, width, height)
    else:
        x, y = (body[X1] + body[X2]) / 2 + people[person, OFFSET_X], body[Y1] + people[person, OFFSET_Y]
        share = COASTING_SHARE * (part[ROW] >= 0)
        set_box(part, x + share * (part_x - x), y + share * (part_y - y), part_width, part_height)
