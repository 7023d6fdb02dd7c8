"""What tests in several folders need."""

import time

import cv2
import numpy as np

from mot_cli.steps import models
from mot_cli.workspace.context import Context


def model_of(record):
    return models.load(record["model"], Context())


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def write(root, files):
    """Each file's text by its name; None makes a picture."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            cv2.imwrite(str(root / name), np.zeros((100, 200, 3), np.uint8))
        else:
            (root / name).write_text(content)
