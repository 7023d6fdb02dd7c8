"""Class names: the export's own, else those of the data set that has so many."""

import ast
from collections.abc import Mapping

COCO = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie,suitcase,frisbee,"
    "skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,"
    "cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
_COCO_GAPS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)  # its own category numbers, to 90, leave these out
_MAX_TEXT = 200_000


def class_names(metadata: Mapping[str, str], count: int, single: str = "person") -> tuple[str, ...]:
    """`single` names the class of a model that has one and doesn't say which."""
    stated = stated_names(metadata)
    return stated if len(stated) == count else usual_names(count, single)


def usual_names(count: int, single: str = "person") -> tuple[str, ...]:
    names = COCO.split(",")
    if count > len(names):
        first = 91 - count  # some models leave out the number 0
        for gap in _COCO_GAPS:
            names.insert(gap, f"class{gap - first}")
        names = names[first:] if first in (0, 1) else []
    if count == len(names):
        return tuple(names)
    return (single,) if count == 1 else tuple(f"class{index}" for index in range(count))


def stated_names(metadata: Mapping[str, str]) -> tuple[str, ...]:
    """The names in a list or an index-to-name table, written as a literal. A repeated one gets its index."""
    try:
        names = ast.literal_eval(metadata.get("names", "")[:_MAX_TEXT])
        if isinstance(names, dict):
            names = [names[key] for key in sorted(names, key=int)]
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return ()
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.isprintable() for name in names):
        return ()
    firsts = {name: index for index, name in reversed(list(enumerate(names)))}
    return tuple(name if firsts[name] == index else f"{name}{index}" for index, name in enumerate(names))
