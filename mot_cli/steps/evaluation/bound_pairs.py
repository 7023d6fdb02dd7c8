"""`eval --pairs`: which classes are scored as pairs, and which true ids go together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.classes import PARTS, paired_classes
from ...core.errors import MotError
from ...core.records import Json, Record
from .ground_truth import GroundTruth

if TYPE_CHECKING:
    from ...core.table import Table
    from ...formats.truth import Truth

LINKS = "pairs.csv"


@dataclass(frozen=True)
class PairScoring:
    links: Path | None
    body: str | None
    part: str | None

    @classmethod
    def of(cls, asked: str | bool, truth: GroundTruth, boxes: Record | Path) -> "PairScoring":
        """`asked` names the file of links; if it is just True, that is any pairs.csv beside the ground truth."""
        if isinstance(asked, str) and not Path(asked).is_file():
            raise MotError(f"{asked}: no such file of pairs")
        beside = (file for _, path in truth.files if (file := path.with_name(LINKS)).is_file())
        values: Mapping[str, Json] = (
            {} if isinstance(boxes, Path) else boxes.get("options", {}).get(boxes.get("binder", ""), {})
        )
        return cls(
            Path(asked) if isinstance(asked, str) else next(beside, None), values.get("body"), values.get("part")
        )

    def named(self, tracks: "Table", truth: GroundTruth) -> "Table":
        """A text file only numbers its second class, which is taken for the part that the sequence labels."""
        labelled = [name for name in PARTS if any(path.name == f"gt_{name}.txt" for path in truth.paths)]
        return (
            replace(tracks, classes=(tracks.classes[0], labelled[0]))
            if labelled and tracks.classes[1:] == ("2",)
            else tracks
        )

    def count(self, tracks: "Table | None", truths: "Mapping[str, Truth]") -> tuple[dict[str, Json], str]:
        """PairCounts as JSON, and a note on how they were made."""
        from ...core.arrays import CLASS
        from ...metrics.pairs import count_pairs, read_links

        if tracks is None:
            raise MotError("--pairs scores bound tracks, and these are detections; run mot track and mot bind first")
        kinds = paired_classes(tracks.classes, self.body, self.part)
        body, part = (tracks.classes[kind] for kind in kinds)
        if missing := [name for name in (body, part) if name not in truths]:
            raise MotError(f"--pairs needs ground truth for {missing[0]} too; give --gt {missing[0]}=FILE")
        bodies, parts = (tracks.rows[tracks.rows[:, CLASS] == kind] for kind in kinds)
        counts = count_pairs(bodies, parts, truths[body], truths[part], read_links(self.links) if self.links else None)
        how = f"those in {self.links.name}" if self.links else f"those with one id, for want of a {LINKS}"
        if not counts.truth:
            raise MotError(f"the ground truth has no pair of a {body} and a {part}: true pairs are {how}")
        unbound = "" if counts.found else "; the tracks have none, so run mot bind first"
        return counts.to_json(), f"eval: true pairs of a {body} and a {part} are {how}{unbound}"
