"""The flags that `mot track` and a bundle's `run` both have. Bundles have no click, so each builds its own parser."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Flag:
    spellings: tuple[str, ...]
    kind: type
    help: str
    metavar: str | None = None
    repeats: bool = False


RUN_FLAGS = {
    "frames": Flag(("--frames",), str, "Frames to use, from 1, both ends included.", "FIRST:LAST"),
    "fps": Flag(("--fps",), float, "Frame rate. [default: seqinfo.ini's, else the timestamps']"),
    "certificate": Flag(("--certificate",), Path, "Trust this certificate of a camera's, or of its authority."),
    "output": Flag(("-o", "--output"), Path, "A file of boxes, in the format that its extension names; - is stdout."),
    "video": Flag(("--video",), Path, "Write a video with ids, trails and the zones' counts (.mp4, .mkv or .mov)."),
    "blur": Flag(("--blur",), bool, "Hide heads and faces in the video, and in every picture made after it."),
    "counts": Flag(("--counts",), Path, "Count in the camera's zones, into this .csv file."),
    "events": Flag(("--events",), Path, "Write each crossing, entry and exit (.csv or .jsonl; - is stdout)."),
    "heatmap": Flag(("--heatmap",), Path, "Write a heat map (.png or .jpg)."),
    "zones": Flag(("--zone",), str, "In place of the camera's zones; may repeat.", "NAME=X,Y,X,Y...", repeats=True),
    "every": Flag(("--every",), float, "The time that a row of counts covers. [default: 60]", "SECONDS"),
}
"""By the keyword that each stands for."""
