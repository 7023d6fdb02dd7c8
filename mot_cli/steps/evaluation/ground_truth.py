"""Which ground truth goes with which tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import MotError
from ...core.files import Place
from ...core.terminal import warn
from ...formats import sequence as sequences
from ...formats.overwrites import TABLE_SUFFIXES
from ...media.location import locate
from ..box_files import split_class

if TYPE_CHECKING:
    from ...formats.truth import Truth

CVAT_FILE = "annotations.xml"


@dataclass(frozen=True)
class GroundTruth:
    """One sequence's."""

    name: str
    files: list[tuple[str | None, Path]]
    """Each with the class that the user gave it, if any."""
    length: int | None
    siblings: bool
    """Whether a sequence was named rather than a file, so that its gt_CLASS.txt files count too."""
    images: tuple[Path, ...] = ()
    """The source's, for a file that goes by their names."""

    @property
    def paths(self) -> list[Path]:
        given = [file for _, path in self.files for file in sequences.files_read_for(path)]
        return given + (sorted(given[0].parent.glob("gt_*.txt")) if self.siblings else [])


def ground_truths(specs: Place | Sequence[Place]) -> list[GroundTruth]:
    """From `[CLASS=]PATH`s, each a file, a sequence or a folder of sequences."""
    found: dict[Path, list[GroundTruth]] = {}
    named = split_class(specs)
    for kind, path in named:
        for folder, truth in _at(path, kind):
            found.setdefault(folder, []).append(truth)
    groups = list(found.values())
    kinds = [kind for kind, _ in named]
    if len(groups) <= len(named) == len(set(kinds)):  # one path a class: they describe one sequence, wherever they lie
        groups = [[truth for group in groups for truth in group]]
    merged = []
    for group in groups:
        files = [spec for truth in group for spec in truth.files]
        if len({kind for kind, _ in files}) < len(files):
            raise MotError(f"{group[0].name} has two ground truths for one class; name each with --gt CLASS=PATH")
        merged.append(GroundTruth(group[0].name, files, group[0].length, any(truth.siblings for truth in group)))
    return merged


def truth_for_source(source: str | None, given: list[GroundTruth], in_batch: bool) -> GroundTruth:
    """For tracks that came down the pipe: from `--gt`, or else the sequence's own."""
    own = sequences.sequence_around(Path(source)) if source else None
    if not given:
        if own and own.truth:
            return ground_truths(own.folder)[0]
        raise MotError(f"{source or 'the record'} has no ground truth of its own (gt/gt.txt); give --gt PATH")
    name = own.name if own else Path(source or "").stem
    truth = _named(name, given) if len(given) > 1 or in_batch else given[0]
    if own and truth.siblings and truth.name != name:
        warn(f"{name} is scored against the ground truth of {truth.name}")
    if source and Path(source).is_dir() and any(path.suffix.lower() == ".xml" for path in truth.paths):
        return replace(truth, images=locate(source).images)
    return truth


def pair_files(tracks: Path, given: list[GroundTruth]) -> list[tuple[Path, GroundTruth]]:
    """A file of tracks, or a folder's SEQUENCE.txt files, each with its ground truth."""
    if not tracks.exists():
        raise MotError(f"{tracks}: no such file or folder of tracks")
    if not given:
        raise MotError("--tracks needs --gt: a ground-truth file, a sequence or a folder of sequences")
    if not tracks.is_dir():
        return [(tracks, given[0] if len(given) == 1 else _named(tracks.stem, given))]
    folder = tracks / "data" if (tracks / "data").is_dir() else tracks  # TrackEval's layout
    pairs = []
    for truth in given:
        files = [file for suffix in TABLE_SUFFIXES if (file := folder / (truth.name + suffix)).is_file()]
        if not files:
            raise MotError(f"{folder} has no {truth.name}.txt; to score only some sequences, give each its own --gt")
        if len(files) > 1:
            warn(f"{folder} has {len(files)} files for {truth.name}; {files[0].name} is scored")
        pairs.append((files[0], truth))
    if unscored := sorted({file.stem for file in folder.glob("*.txt")} - {truth.name for truth in given}):
        warn(f"not scored, for want of ground truth: {', '.join(unscored)}")
    return pairs


def _named(name: str, given: list[GroundTruth]) -> GroundTruth:
    fitting = [truth for truth in given if truth.name == name]
    if len(fitting) != 1:
        names = ", ".join(truth.name for truth in given[:8])
        raise MotError(f"--gt must hold one sequence named {name!r}, and holds {names}")
    return fitting[0]


def _at(path: Path, kind: str | None) -> list[tuple[Path, GroundTruth]]:
    if not path.exists():
        raise MotError(f"{path}: no such ground-truth file or sequence")
    path = path.absolute()
    if path.name == "gt" and path.is_dir():
        path = path.parent
    if (path / CVAT_FILE).is_file() and not (path / "gt" / "gt.txt").is_file():
        return [(path, GroundTruth(path.name, [(kind, path / CVAT_FILE)], None, siblings=False))]
    around = sequences.sequence_around(path)
    if path.is_file() and not around:
        home = sequences.read_sequence(path.parent.parent) if path.parent.name == "gt" else None
        name, length = (home.name, home.length) if home else (path.stem, None)
        return [(home.folder if home else path, GroundTruth(name, [(kind, path)], length, siblings=False))]
    found = [
        (each.folder, GroundTruth(each.name, [(kind, each.truth)], each.length, siblings=True))
        for each in ([around] if around else sequences.find_sequences(path))
        if each.truth
    ]
    if not found:
        raise MotError(f"{path} has no gt/gt.txt, nor has any folder in it; give the ground-truth file itself")
    return found


def truths_in(
    truth: GroundTruth, classes: Sequence[str], span: tuple[int, int], rules: str | None, min_height: float
) -> "dict[str, Truth]":
    """By class, the ground truth as it is scored."""
    from ...datasets.measure import truths_for

    truths = truths_for(truth.files, truth.siblings, classes, rules, truth.images)
    return {name: each.between(*span).taller_than(min_height) for name, each in truths.items()}
