"""Head detections and embeddings made from ground truth, for `binding.py`."""

from dataclasses import replace

import numpy as np

from mot_cli.core.arrays import CLASS, DETECTION, FRAME, ID, SCORE, X1, X2, Y1, Y2
from mot_cli.core.table import Table
from mot_cli.formats.truth import Truth
from mot_cli.tracking.assignment import assign
from mot_cli.tracking.overlap import Floats, overlaps

JITTER, SINGLE_MISSES, LONG_MISSES, LONG_MISS_FRAMES, CLUTTER = 0.06, 0.1, 0.11, (5, 30), 0.04
SCORES, CLUTTER_SCORES = (0.55, 0.98), (0.1, 0.6)
HEAD_HEIGHT, HEAD_ASPECT, BUILD, SWAY, SWAY_SECONDS = 1 / 7, 0.85, 0.1, 0.2, 1.0
EMBEDDING_LENGTH, EMBEDDING_NOISE = 32, 0.5


def detected(heads: Floats, seed: int) -> Floats:
    """True heads as a detector might give them: with jitter, single and longer misses, and clutter."""
    random = np.random.default_rng(seed)
    rows = heads[np.lexsort((heads[:, FRAME], heads[:, ID]))]
    kept = random.random(len(rows)) >= SINGLE_MISSES
    for start in np.flatnonzero(random.random(len(rows)) < LONG_MISSES / np.mean(LONG_MISS_FRAMES)):
        kept[start : start + random.integers(*LONG_MISS_FRAMES)] = False
    rows, clutter = rows[kept], rows[random.random(len(rows)) < CLUTTER]
    sizes = rows[:, [X2, Y2]] - rows[:, [X1, Y1]]
    centres = rows[:, [X1, Y1]] + sizes * random.normal(0.5, JITTER, sizes.shape)
    sizes *= random.normal(1, JITTER, sizes.shape)
    rows[:, :ID], rows[:, SCORE] = (
        np.hstack([centres - sizes / 2, centres + sizes / 2]),
        random.uniform(*SCORES, len(rows)),
    )
    places = random.uniform(heads[:, [X1, Y1]].min(axis=0), heads[:, [X1, Y1]].max(axis=0), (len(clutter), 2))
    clutter[:, :ID] += np.tile(places - clutter[:, [X1, Y1]], 2)
    clutter[:, SCORE] = random.uniform(*CLUTTER_SCORES, len(clutter))
    return np.vstack([rows, clutter])


def heads_on(bodies: Truth, size: tuple[int, int], fps: float, seed: int) -> Truth:
    """A swaying head for each true body, under its id. Nearer bodies and the frame's edges hide it."""
    random = np.random.default_rng(seed)
    people = bodies.rows[present := bodies.scored | bodies.distractor]
    person = np.unique(people[:, ID], return_inverse=True)[1]
    build, phase = random.normal(1, BUILD, person.max() + 1)[person], random.random((person.max() + 1, 2))[person]
    height = (people[:, Y2] - people[:, Y1]) * HEAD_HEIGHT * build
    turns = people[:, [FRAME]] / fps / SWAY_SECONDS * np.array([1 / 3, 1]) + phase
    sway = SWAY * height[:, None] * np.sin(2 * np.pi * turns) * np.array([1, 1 / 3])
    centres = np.column_stack([(people[:, X1] + people[:, X2]) / 2, people[:, Y1] + 0.6 * height]) + sway
    half = np.column_stack([height * HEAD_ASPECT, height]) / 2
    heads = np.hstack([centres - half, centres + half, people[:, ID:]])
    visible = ((centres > 0) & (centres < size)).all(axis=1)
    for frame in np.split(np.arange(len(people)), np.flatnonzero(np.diff(people[:, FRAME])) + 1):
        others, points = people[frame], centres[frame, None]
        covered = ((points > others[:, [X1, Y1]]) & (points < others[:, [X2, Y2]])).all(axis=2)
        visible[frame] &= ~(covered & (others[:, Y2] > others[:, [Y2]])).any(axis=1)
    scored = bodies.scored[present][visible]
    return Truth(heads[visible], scored, ~scored, np.zeros_like(scored), bodies.rules)


def with_heads(bodies: Table, heads: Floats) -> Table:
    """One table of the detections of both classes."""
    heads = heads.copy()
    heads[:, CLASS] = 1
    rows = np.vstack([bodies.rows, heads])
    rows = rows[np.argsort(rows[:, FRAME], kind="stable")]
    rows[:, ID], rows[:, DETECTION] = -1, np.arange(len(rows)) - np.searchsorted(rows[:, FRAME], rows[:, FRAME])
    return replace(bodies, rows=rows, classes=("person", "head"))


def with_embeddings(detections: Table, truths: tuple[Truth, Truth], seed: int) -> Table:
    """A random vector for each true body and each true head, plus noise on each box. The two are unrelated."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(len(detections.rows), EMBEDDING_LENGTH))
    for kind, truth in enumerate(truths):
        looks = random.normal(size=(int(truth.rows[:, ID].max()) + 1, EMBEDDING_LENGTH)) / EMBEDDING_NOISE
        for number in range(detections.first, detections.last + 1):
            start, stop = np.searchsorted(detections.rows[:, FRAME], [number, number + 1])
            own = start + np.flatnonzero(detections.rows[start:stop, CLASS] == kind)
            labelled = np.ascontiguousarray(truth.between(number, number).rows)
            chosen = assign(*overlaps(detections.rows[own], labelled, 0.5), len(own), len(labelled))
            vectors[own[chosen >= 0]] += looks[labelled[chosen[chosen >= 0], ID].astype(int)]
    return replace(detections, embeddings=(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16))
