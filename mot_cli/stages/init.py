"""`init`: a folder in which the stages run without arguments."""

import tempfile
from pathlib import Path

from ..core.errors import MotError
from ..core.files import PARTIAL, Place, expanded
from ..workspace import config

SCENE = "scene"
SETTINGS = f"""\
# Settings for the mot commands that run in this folder. Flags, piped records and MOT_* variables come first.
# Paths are relative to this file.

# An ONNX or .mot file, a bundle, a tag or a digest. The starter is built in.
model = "starter"
classes = ["person"]  # the starter also has "head" and "face"

# What distill, prune, quantize and train learn from: videos, image folders, sequences or data sets.
data = ["{SCENE}"]
data_frames = "1:200"  # remove this line to use all of your own footage
# labels = true        # use the data's ground truth, and not the original model as a teacher
# max_drop = 0.03      # the accuracy that compression may cost

# What detect and track work on.
source = "{SCENE}"
# frames = "201:300"
# tiles = 2            # for tiny objects in large frames

# tracker = "stride"
# target = "cpu"       # for deploy; `mot plugins` lists the choices and their options

# A plugin's options go under its name.
# [prune]
# speedup = 1.5

# What count counts in, from 0 to 1 across and down the picture. Two points make a line, and more an area.
[zones]
middle = [[0.5, 0.0], [0.5, 1.0]]
near = [[0.0, 0.75], [1.0, 0.75], [1.0, 1.0], [0.0, 1.0]]

# `--camera door` takes these in place of the settings above.
# [camera.door]
# data = ["door.mp4"]
# source = "door.mp4"  # or an rtsp:// address, or a camera's number
# zones.entrance = [[0.2, 0.6], [0.8, 0.6]]  # or draw them on the page of `mot serve`
"""


def init(folder: Place = ".") -> Path:
    """Write a `mot.toml` and a rendered scene with ground truth into a folder. Nothing there is overwritten."""
    from ..datasets.scene.sequence import write_sequence

    folder = expanded(folder)
    for path in folder / config.NAME, folder / SCENE:
        if path.exists() or path.is_symlink():
            raise MotError(f"{path} exists, and is left as it is; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder.absolute()) as partial:
        write_sequence(Path(partial, SCENE))
        Path(partial, config.NAME).write_text(SETTINGS)
        Path(partial, config.NAME).chmod(0o600)  # cameras' passwords will go into it
        for name in SCENE, config.NAME:
            Path(partial, name).rename(folder / name)
    return folder
