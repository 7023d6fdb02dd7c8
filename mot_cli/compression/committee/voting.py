"""Shares a fixed amount of work among the teachers, their sizes and the images."""

from collections.abc import Sequence

from ...core.arrays import BOX_SCORE, Boxes
from ...core.samples import Sample, spread
from ...core.terminal import progress
from ...core.threads import in_order
from .fusion import LIKELY, Vote, fuse_all
from .members import Looking, Member

FEWEST_LOOKS = 8  # that a teacher gets, however slow it is
TRIAL_IMAGES = 6
TRIAL_SHARE = 0.2  # of a teacher's work, at most, goes into finding out how large the objects are
USEFUL = 0.7  # of the competence of a teacher's best member


class Voting:
    """`teachers` holds each one's members, its own size first, and `allowances` the operations that each may spend."""

    def __init__(
        self, samples: Sequence[Sample], teachers: Sequence[Sequence[Member]], allowances: Sequence[float], name: str
    ) -> None:
        self.samples, self.teachers, self.left, self.name = samples, teachers, list(allowances), name
        self.votes: list[list[Vote]] = [[] for _ in samples]

    def run(self) -> list[list[Vote]]:
        """Each image's votes. After every useful size has had its turn, the doubtful half gets the mirror images."""
        firsts = [members[0] for members in self.teachers]
        for first in firsts:
            count = len(self.samples) if first in essential(firsts) else looks_for(first, self.left[first.teacher])
            self._ask(first, spread(range(len(self.samples)), count), 0)
        by_doubt = self._by_doubt(fuse_all(self.votes, self.samples))
        tried = spread(by_doubt[: max(TRIAL_IMAGES, len(by_doubt) // 2)], TRIAL_IMAGES)
        for members in self.teachers:
            most = TRIAL_SHARE * self.left[members[0].teacher] / len(tried)
            if larger := [member for member in members if members[0].operations < member.operations <= most]:
                self._ask(larger[-1], tried, 0)
        fused = fuse_all(self.votes, self.samples)
        by_doubt = self._by_doubt(fused)
        for members in self.teachers:
            useful = self._useful(members, [(fused[at], self.samples[at]) for at in tried])
            for turn, images in enumerate([by_doubt, by_doubt[: len(by_doubt) // 2]]):
                for member in useful:
                    affordable = int(max(0, self.left[member.teacher]) / member.operations)
                    self._ask(member, sorted(images[:affordable]), members.index(member) + turn)
        return self.votes

    def _ask(self, member: Member, images: Sequence[int], turn: int) -> None:
        """Neighbours in time are mirrored in turn, so that a single pass gives a track both views."""
        asked = [(at, bool((at + turn) % 2)) for at in images]
        asked = [(at, side) for at, side in asked if (member, side) not in [vote[:2] for vote in self.votes[at]]]
        if not asked:
            return
        looking = Looking(member)
        with progress(f"labelling {self.name}, teacher {member.teacher + 1} at {member}", len(asked)) as advance:
            for (at, mirrored), boxes in in_order(lambda each: looking(self.samples[each[0]], each[1]), asked):
                self.votes[at].append(Vote(member, mirrored, boxes))
                advance()
        self.left[member.teacher] -= member.operations * len(asked)

    @staticmethod
    def _by_doubt(fused: Sequence[Boxes]) -> list[int]:
        """The images, first those where another look can change most."""
        return sorted(range(len(fused)), key=lambda at: -doubt(fused[at]))

    @staticmethod
    def _useful(members: Sequence[Member], seen: Sequence[tuple[Boxes, Sample]]) -> list[Member]:
        """The members that suit the size of these objects, first those that see most for their cost."""
        likely = [(boxes[boxes[:, BOX_SCORE] >= LIKELY], sample.size) for boxes, sample in seen]
        worth = {member: sum(member.competence(*each).sum() for each in likely) for member in members}
        useful = [member for member in members if 0 < worth[member] >= USEFUL * max(worth.values())]
        return sorted(useful, key=lambda member: -worth[member] / member.operations**0.4)


def essential(members: Sequence[Member]) -> set[Member]:
    """For each class, the quickest that knows it. It sees every image, or its objects would be taught as background."""
    kinds = {kind for member in members for kind in member.classes if kind >= 0}
    return {min((each for each in members if kind in each.classes), key=lambda each: each.operations) for kind in kinds}


def looks_for(first: Member, allowance: float) -> int:
    """How many images a teacher can see at its own size."""
    return max(FEWEST_LOOKS, int(allowance * (1 - TRIAL_SHARE) / first.operations))


def doubt(boxes: Boxes) -> float:
    """How much there is to settle in an image: most for many boxes of middling scores."""
    scores = boxes[:, BOX_SCORE]
    return float((scores**2 * (1 - scores)).sum())
