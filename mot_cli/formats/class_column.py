"""What a file's column of classes means: names, this project's numbers, another tool's, or nothing."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..core.errors import MotError
from ..core.terminal import warn
from .columns import Columns
from .sequence import label_names_file
from .text import read_text

DEFAULT_CLASS = "person"
MAX_CLASSES = 10_000
FULL_WIDTH = 10  # MOTChallenge's results end in three columns for world coordinates
_BENCHMARK_LABELS = ("pedestrian", "person on vehicle")  # how a labels.txt of MOT17's own classes starts


def with_label_names(columns: Columns) -> Columns:
    """CVAT's MOT export numbers its classes from 1, by the lines of a labels.txt beside the gt.txt."""
    file, numbers = label_names_file(columns.path), columns.get("class", -1)
    if file is None or numbers.dtype == object or (numbers == -1).all():
        return columns
    names = tuple(name for line in read_text(file).split("\n") if (name := line.strip()))
    if tuple(map(_folded, names[:2])) == _BENCHMARK_LABELS:  # the benchmark's rules go by these numbers
        return columns
    unlisted = ~np.isin(numbers, range(1, len(names) + 1))
    columns.refuse(unlisted, numbers, f"class {{}} is not among the {len(names)} lines of the labels.txt beside it")
    labels = np.array(names, dtype=object)[numbers.astype(int) - 1]
    return replace(columns, values=columns.values | {"class": labels}, classes=names)


def class_indices(columns: Columns, given: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """The file's class names, and each row's index among them; -1 for a row that is no object.

    `given` names the classes where the file does not, unless they are numbers: those stay the file's own.
    """
    labels = columns.get("class", -1)
    if labels.dtype == object:
        return _by_name(columns, labels, given)
    by_number = bool(given) and all(name.removeprefix("-").isdecimal() for name in given)
    names, distinct, one_class = tuple(given) or (DEFAULT_CLASS,), np.unique(labels), np.zeros(len(labels))
    if not columns.named:
        further = columns.get("visibility", 0)
        is_fraction = bool(((further >= 0) & (further <= 1)).all())
        unused = bool((further == -1).all())
        if not np.isin(distinct, range(-1, MAX_CLASSES)).all() or (
            columns.width >= FULL_WIDTH and not (unused or is_fraction)
        ):
            return names, one_class  # they are world coordinates
        if columns.width >= FULL_WIDTH and unused and not np.isin(distinct, [0, 1]).any():
            return _as_written_here(columns, np.maximum(labels - 1, 0), tuple(given), by_number)
        flags = columns.get("score", 1)
        is_benchmark = is_fraction and np.isin(flags, [0, 1]).all() and 1 in distinct and not flags[labels != 1].any()
        if is_benchmark and not by_number:  # ground truth, in which all but class 1 are vehicles, posts and the like
            return names, np.where(labels == 1, 0.0, -1.0)

    numbers = tuple(f"{value:g}" for value in distinct)
    if len(distinct) <= 1:
        # A lone -1, 0 or 1 is how tools say "the first class" or "not given".
        is_first = distinct.max(initial=-1) <= 1
        if distinct.max(initial=-1) == -1 or (not by_number and (is_first or len(given) == 1)):
            return names, one_class
    elif len(numbers) > MAX_CLASSES:
        raise MotError(f"{columns.path} has {len(numbers):,} classes, past the limit of {MAX_CLASSES:,}")
    if not by_number and (given or (len(distinct) > 1 and not columns.named)):
        raise MotError(
            f"{columns.path}: {'the class column' if columns.named else 'column 8'} holds class numbers "
            f"({', '.join(numbers[:8])}), and tools differ on which is a {names[0]}; choose by number, as in "
            f"--classes {numbers[0]}, or write the names in that column"
        )
    return numbers, np.searchsorted(distinct, labels).astype(float)


def _as_written_here(
    columns: Columns, kinds: NDArray[np.float64], names: tuple[str, ...], by_number: bool
) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """For a text file as `write_rows` fills it. Names go to its classes in order, and the rest keep their numbers."""
    count = int(kinds.max(initial=0)) + 1
    if by_number and count > 1:
        names = ()
    elif not names:
        names = (DEFAULT_CLASS,)
    elif len(names) < count:
        warn(
            f"{columns.path} numbers its {count} classes, and the first is taken for {names[0]}; "
            "to choose another, give its number, or keep the names in a .csv file"
        )
    return (*names, *(str(number + 1) for number in range(len(names), count))), kinds


def _by_name(
    columns: Columns, labels: NDArray[np.object_], given: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    index = {name: number for number, name in enumerate(dict.fromkeys(columns.classes))}
    names, spelt = list(index), {_folded(name): number for name, number in index.items()}
    for label in [label for label, _ in Counter(labels).most_common() if label not in index]:
        if not label:
            raise MotError(f"{columns.path} {columns.place(list(labels).index(label))}: the class is empty")
        index[label] = spelt.setdefault(_folded(label), len(names))  # "Person" among "person" is the same class
        if index[label] == len(names):
            names.append(label)
    if len(names) > MAX_CLASSES:
        raise MotError(f"{columns.path} has {len(names):,} classes, past the limit of {MAX_CLASSES:,}")
    return tuple(names or given) or (DEFAULT_CLASS,), np.array([index[label] for label in labels], dtype=float)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
