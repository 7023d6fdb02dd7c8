"""Class names: their synonyms, which is the body, and which the part that goes with it."""

from collections.abc import Sequence

from .errors import MotError, unknown

BODIES = ("person", "pedestrian", "people", "body")
PARTS = ("head", "face")
_SYNONYMS = {"pedestrian": "person", "people": "person"}


def paired_classes(classes: Sequence[str], body: str | None = None, part: str | None = None) -> tuple[int, int]:
    """The indices of the two classes: those that are named, or else the first with a usual name."""
    if isinstance(classes, str):
        raise MotError(f"classes must be a list of names, in the order of their indices, not {classes!r}")
    folded, found = [str(name).strip().lower() for name in classes], []
    for role, name, usual in (("body", body, BODIES), ("part", part, PARTS)):
        if name and name not in classes:
            raise unknown(f"{role} class", name, classes)
        fitting = [list(classes).index(name)] if name else [folded.index(each) for each in usual if each in folded]
        if not fitting:
            raise MotError(
                f"pairs need a {role} class ({' or '.join(usual[:2])}), and the classes are {', '.join(classes[:8])}; "
                f"add one, as in --detections {usual[0]}=FILE, or name it by the binder's option {role}"
            )
        found.append(fitting[0])
    if found[0] == found[1]:
        raise MotError(f"{classes[found[0]]} cannot be both the body and the part")
    return found[0], found[1]


def plain_name(name: str) -> str:
    name = name.strip().lower()
    return _SYNONYMS.get(name, name)
