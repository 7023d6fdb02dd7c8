"""Hu and Kong's face-pedestrian matching. A part is the paper's face, and a body its pedestrian."""

from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np

from mot_cli.api import hookimpl, option
from mot_cli.api.arrays import Y1, Y2, TrackRows
from mot_cli.api.tracking import Binder, BinderOptions, Floats, Indices, Pairs, assign, touching

from . import equations
from .shared_ids import Identities, Identity, Matcher

T = TypeVar("T")


@dataclass(frozen=True)
class Options(BinderOptions):
    ioa: bool = option(True, "module IoA-IoU: add IoA to the IoU")
    features: bool = option(True, "module FPF: compare embeddings, if there are any, with the feature pools")
    distance: bool = option(True, "module CD: prefer the usual distance between the centres")
    thresholds: bool = option(True, "module DT: reject pairs by the dynamic thresholds")
    correction: bool = option(True, "module IDC: correct ids by the earlier pairs")
    base_threshold: float = option(0.1, "tau_base of Eq. 17", low=0, high=1)
    sigma: float = option(0.2, "sigma of Eq. 11, in heights of the body", low=0.001, high=100)
    delta: float = option(2.0, "delta of Eq. 21", low=0, high=1000)
    history: int = option(30, "the frames that a feature pool and a mean distance hold", low=1, high=1000)
    literal: bool = option(False, "take Eq. 19 in pixels and Eq. 21 without a floor, as printed")


class Paper(Matcher):
    """Hu and Kong's joint metric, dynamic thresholds and id correction."""

    options: Options
    Options = Options

    def match(
        self, parts: TrackRows, bodies: TrackRows, of_parts: list[Identity], of_bodies: list[Identity]
    ) -> Indices:
        options = self.options
        occlusion = occlusion_levels(of_bodies, equations.raw_occlusion(bodies))
        pairs = touching(parts, bodies)
        i, j = pairs.T
        ioa, iou = equations.ioa_and_iou(parts, bodies, pairs)
        part_vectors, body_vectors = self.vectors(parts), self.vectors(bodies)
        body_similarity = (self._pool_means(of_parts, body_vectors)[i] * body_vectors[j]).sum(axis=1)
        part_similarity = (self._pool_means(of_bodies, part_vectors)[j] * part_vectors[i]).sum(axis=1)
        distance = np.hypot(*(equations.centres(parts)[i] - equations.centres(bodies)[j]).T)
        sigma = options.sigma * (bodies[j, Y2] - bodies[j, Y1])
        steadiness = equations.steadiness(distance, self._usual_distances(of_parts, of_bodies, pairs), sigma)
        overlap = ioa * options.ioa + iou
        metric = equations.joint_metric(overlap, body_similarity, part_similarity, occlusion[j], steadiness)

        # Eq. 14 and 15. As printed, matching nothing costs least; the greatest sum of the metric is what is meant.
        valid = assign(pairs, metric, len(parts), len(bodies))[i] == j
        if options.thresholds:
            complexity = equations.complexity(equations.densities(bodies, options.literal), occlusion)
            least = equations.match_threshold(options.base_threshold, complexity) if options.ioa else 0.0
            most = equations.occlusion_threshold(options.delta, occlusion, options.literal)
            valid &= (metric >= least) & (occlusion[j] <= most)  # Eq. 16

        matches = pairs[valid].tolist()
        if options.correction:
            self._correct(matches, of_parts, of_bodies)
        for (p, b), apart in zip(matches, distance[valid].tolist(), strict=True):
            self._remember(of_parts[p], of_bodies[b], body_vectors[b], apart)
            self._remember(of_bodies[b], of_parts[p], part_vectors[p], apart)
        chosen = np.full(len(parts), -1)
        chosen[i[valid]] = j[valid]
        return chosen

    def _pool_means(self, identities: list[Identity], like: Floats) -> Floats:
        means = np.zeros((len(identities), like.shape[1]))
        for row, identity in enumerate(identities if like.size else ()):
            if identity.pool and len(identity.pool[-1]) == like.shape[1]:
                means[row] = np.mean(identity.pool, axis=0)
        return equations.unit(means)

    def _usual_distances(self, of_parts: list[Identity], of_bodies: list[Identity], pairs: Pairs) -> Floats:
        """The part's, or else the body's. A pair's own would favour every pair that has no history."""
        part, body = (
            np.array([fmean(each.distances) if each.distances else np.nan for each in side])[rows]
            for side, rows in zip((of_parts, of_bodies), pairs.T, strict=True)
        )
        return np.where(np.isnan(part), body, part)

    def _correct(self, matches: list[list[int]], of_parts: list[Identity], of_bodies: list[Identity]) -> None:
        for p, b in matches:
            of_bodies[b] = self._corrected(of_bodies[b], of_parts[p], self.bodies)  # face-dominated
            of_parts[p] = self._corrected(of_parts[p], of_bodies[b], self.parts)  # pedestrian-dominated

    def _corrected(self, current: Identity, matched: Identity, known: Identities) -> Identity:
        """The earlier partner of its match, if both maps agree on it and it is not in the frame, to be there twice."""
        earlier = matched.partner
        if earlier and earlier.partner is matched and earlier.seen < self.now:
            return known.hand_over(current, earlier)
        return current

    def _remember(self, identity: Identity, partner: Identity, vector: Floats, distance: float) -> None:
        identity.partner = partner
        if self.options.distance:
            _append(identity.distances, distance, self.options.history)
        if self.options.features and vector.any():
            if identity.pool and len(identity.pool[-1]) != len(vector):
                identity.pool.clear()
            _append(identity.pool, vector.copy(), self.options.history)


def occlusion_levels(bodies: list[Identity], raw: Floats) -> Floats:
    """A new body's window starts full of its first value."""
    for body, value in zip(bodies, raw.tolist(), strict=True):
        body.occlusions = body.occlusions or deque([value] * equations.WINDOW, equations.WINDOW)
        body.occlusions.append(value)
    return np.array([sum(body.occlusions) / equations.WINDOW for body in bodies])  # Eq. 13


def _append(values: deque[T], value: T, most: int) -> None:
    values.append(value)
    if len(values) > most:
        values.popleft()


@hookimpl
def mot_binder() -> type[Binder]:
    return Paper
