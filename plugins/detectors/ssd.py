"""SSD (Liu et al., 2016) as UltraFace has it: offsets from priors, and a softmax with the background first."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps, Suppression, overlap_option
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export, Part

ULTRAFACE_SIDES = ((10, 16, 24), (32, 48), (64, 96), (128, 192, 256))
PREPROCESS: Steps = {"mean": (127.0,) * 3, "std": (128.0,) * 3, "fit": "stretch"}


@dataclass(frozen=True)
class SsdSuppression(Suppression):
    iou: float = overlap_option(0.45)  # the paper's; a cell's several priors leave duplicates at more


class Ssd(DenseDetector):
    """SSD-style scores and boxes (UltraFace): RGB, (x - 127) / 128, stretched."""

    Options = SsdSuppression

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        return _from_head(export) or _from_tables(export, named)


def _from_head(export: "Export") -> Model | None:
    if export.maps_per_level() != 2:
        return None
    parts: list[Part] = []
    counts, widths = [], set()
    for level in export.levels:
        box, classes = sorted(level, key=lambda part: "Softmax" in export.first_operators(part))
        anchors = len(box) // 4
        if len(box) % 4 or len(classes) % anchors or export.first_operators(classes) != {"Softmax"}:
            return None
        width = len(classes) // anchors
        parts += [box, classes.columns([*range(1, width), 0], anchors)]
        counts.append(anchors)
        widths.add(width)
    if len(widths) > 1 or min(widths) < 2:
        return None
    head = Head("offset", export.strides, spread=True, variances=(0.1, 0.2), scoring="softmax")
    fitted = None
    if export.decodes:
        head = replace(head, anchors=[[(1, 1)] * count for count in counts])
        fitted = export.probe.fit(head, parts) or export.probe.fit(replace(head, spread=False), parts)
    elif counts == [len(sides) for sides in ULTRAFACE_SIDES] and widths == {2}:
        sizes = [[(min(side, export.width), min(side, export.height)) for side in sides] for sides in ULTRAFACE_SIDES]
        fitted = replace(head, anchors=sizes)
    return export.model("ssd", fitted, parts, PREPROCESS, "face") if fitted else None


def _from_tables(export: "Export", named: bool) -> Model | None:
    from .dense.tables import Table, output_tables, table_model

    tables = output_tables(export)
    if len(tables) == 2 and (export.decodes or not export.levels):
        for boxes, scores in (list(tables)[::-1], list(tables)):
            rows, width = tables[scores]
            softmax = scores in export.producers and export.producers[scores].op_type == "Softmax"
            if tables[boxes] == (rows, 4) and rows > width > 1 and (named or softmax):
                columns = [Table(boxes, range(4)), Table(scores, range(1, width))]
                return table_model(export, "ssd", "corners", columns, PREPROCESS, normalised=True, single="face")
    return None


@hookimpl
def mot_detector() -> type[Ssd]:
    return Ssd
