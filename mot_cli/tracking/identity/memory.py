"""Who has been seen, for one class of boxes."""

import math
from collections.abc import Mapping

import numpy as np

from ...core.arrays import DETECTION, ID, TrackRows
from ..overlap import Floats
from .joining import joined
from .likeness import Samples, Scale
from .pieces import CROSSING, LEAST_VISIBLE, Person, Piece, crowding

MEMORY_SECONDS = 120.0
MOST_PIECES, MOST_ABSENT = 400, 60
MOST_WEIGHT = 60.0  # of a person's looks, so that their mean follows a change of light
BATCH_SECONDS, LOOKS_A_SECOND = 0.3, 60.0  # crops are cheaper several at a time
LEAST_SECONDS = 0.1  # what a piece of one frame counts for
NAMED_VOTE, SETTLED_VOTE = 100.0, 1e9
FIRST_LOOKS_A_SCALE, LOOKS_A_SCALE = 5, 150


class Memory:
    """The open pieces, which may still change hands, and the people that earlier ones were added to."""

    def __init__(self, open_seconds: float) -> None:
        self.open_seconds = open_seconds
        """For how long after its end a piece may still go to another person."""
        self.latest: dict[float, Piece] = {}
        """By the tracker's id."""
        self.open: list[Piece] = []
        self.people: list[Person] = []
        self.samples = Samples()
        self.scale: Scale | None = None
        self._scaled_at = 0
        self._time = self._looked = -math.inf

    def follow(
        self, rows: TrackRows, time: float, size: tuple[int, int], known: Mapping[float, Person]
    ) -> tuple[list[Piece], dict[int, float]]:
        """Each row's piece, and the rows that are worth a look, each with the weight that it would have.

        `known` says who a track is that has no piece yet.
        """
        found, wanted, due = [], [], time - self._looked >= BATCH_SECONDS
        crowding(np.ascontiguousarray(rows, np.float64), crowded := np.empty((len(rows), 2)))
        for at, (row, (overlap, visible)) in enumerate(zip(rows.tolist(), crowded.tolist(), strict=True)):
            track, detected = row[ID], row[DETECTION] >= 0
            if (piece := self.latest.get(track)) is None:
                person = known[track].final() if track in known else Person()
                piece = self._begin(Piece(time, fresh=True, track=track, person=person, crossing=overlap > CROSSING))
            elif detected and (follower := piece.follower(time, overlap, missed=piece.end < self._time)):
                piece = self._begin(follower)
            if detected or time == piece.start:
                piece.extend(row, time, size)
            if due and detected and visible >= LEAST_VISIBLE and piece.wants_look(time):
                wanted.append((at, visible**2))
            found.append(piece)
        self._time = time
        if wanted:
            room = int(LOOKS_A_SECOND * min(time - self._looked, 0.5))
            wanted = sorted(wanted, key=lambda each: (found[each[0]].weight, found[each[0]].bond))[:room]
            self._looked = time
        return found, dict(wanted)

    def _begin(self, piece: Piece) -> Piece:
        self.latest[piece.track] = piece
        self.open.append(piece)
        return piece

    def learn(self, piece: Piece, vector: Floats, weight: float, time: float) -> None:
        piece.looked = time
        if vector.any():
            piece.add_look(vector, weight)
            self.samples.add(time, piece.track, vector)

    def solve(self, time: float) -> None:
        """Decide anew who the open pieces are, and settle the oldest."""
        if self.samples.added - self._scaled_at >= min(max(self._scaled_at / 2, FIRST_LOOKS_A_SCALE), LOOKS_A_SCALE):
            self.scale, self._scaled_at = self.samples.scale(self.scale), self.samples.added
        if self.scale and self.open:
            present = {piece.person for piece in self.open if piece.end == self._time}
            absent = len({*self.people, *(piece.person for piece in self.open)} - present)
            self._name(joined(self.people, self.open, self.scale, absent))
        self._settle(time)

    def _name(self, groups: list[list[Person | Piece]]) -> None:
        """A group stays the person that it has mostly been."""
        claims = []
        for number, group in enumerate(groups):
            votes: dict[Person, float] = {}
            for unit in group:
                if isinstance(unit, Person):
                    votes[unit] = SETTLED_VOTE + unit.seconds
                elif not unit.person.seconds:
                    vote = unit.end - unit.start + LEAST_SECONDS + NAMED_VOTE * (unit.person.name > 0)
                    votes[unit.person] = votes.get(unit.person, 0.0) + vote
            claims += [(vote, number, person) for person, vote in votes.items()]
        chosen: dict[int, Person] = {}
        taken = set()
        for _, number, person in sorted(claims, key=lambda claim: -claim[0]):
            if number not in chosen and person not in taken:
                chosen[number] = person
                taken.add(person)
        for number, group in enumerate(groups):
            person = chosen.get(number) or Person()
            for unit in group:
                if isinstance(unit, Piece):
                    unit.person = person
                elif unit is not person:
                    self._merge(person, unit)

    def _merge(self, person: Person, same: Person) -> None:
        self._absorb(person, same)
        person.met |= same.met
        for other in same.met:
            other.met.add(person)
        self._drop(same)
        same.became = person

    def _settle(self, time: float) -> None:
        self.open.sort(key=lambda piece: piece.end)
        old = sum(piece.end < time - self.open_seconds for piece in self.open)
        old = max(old, len(self.open) - MOST_PIECES)
        for piece in self.open[:old]:
            person = piece.person
            for other in self.people:
                if other.end >= piece.start and other is not person:
                    other.met.add(person)
                    person.met.add(other)
            if not person.seconds:
                self.people.append(person)
            self._absorb(person, piece)
            piece.settled, piece.looks, piece.before = True, None, None
        del self.open[:old]
        present = {piece.person for piece in self.open}
        absent = sorted((person for person in self.people if person not in present), key=lambda person: -person.end)
        for rank, person in enumerate(absent):
            if rank >= MOST_ABSENT or person.end < time - MEMORY_SECONDS:
                self._drop(person)
        self.samples.forget(time - MEMORY_SECONDS)
        self.latest = {track: piece for track, piece in self.latest.items() if piece.end >= time - MEMORY_SECONDS}

    def _absorb(self, person: Person, unit: Person | Piece) -> None:
        if unit.looks is not None:
            looks = unit.looks if person.looks is None else person.looks + unit.looks
            kept = min(1.0, MOST_WEIGHT / (person.weight + unit.weight))
            person.looks, person.weight = looks * kept, (person.weight + unit.weight) * kept
        person.seconds += unit.seconds if isinstance(unit, Person) else unit.end - unit.start + LEAST_SECONDS
        if unit.start < person.start:
            person.start, person.first, person.away_before = unit.start, unit.first, unit.away_before
        if unit.end > person.end:
            person.end, person.last, person.away_after = unit.end, unit.last, unit.away_after
            person.track, person.loose = unit.track, unit.loose

    def _drop(self, person: Person) -> None:
        self.people.remove(person)
        for other in person.met:
            other.met.discard(person)
        person.looks, person.weight, person.seconds, person.met = None, 0.0, 0.0, set()


POW = 2.0
