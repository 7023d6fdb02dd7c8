import cv2
import numpy as np
import pytest

from mot_cli.media.frames import Picture
from mot_cli.runtime.tiles import in_tiles


def blobs(frame):
    """A detector that, like a real one, misses what is under a fiftieth of its picture's width."""
    image = frame.image()
    stats = cv2.connectedComponentsWithStats(np.ascontiguousarray(image[..., 0]))[2][1:]
    rows = [(x, y, x + w, y + h, 0.9, 0) for x, y, w, h, _ in stats if w >= image.shape[1] / 50]
    return np.array(rows, float).reshape(-1, 6)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_every_object_is_found_once_and_whole(count):
    small = [(x, y, x + 12, y + 12) for x in range(0, 989, 38) for y in (0, 131, 290, 588)]
    wanted = [*small, (100, 330, 900, 560)]
    image = np.zeros((600, 1000, 3), np.uint8)
    for x1, y1, x2, y2 in wanted:
        image[y1:y2, x1:x2] = 255
    frame = Picture(1, None, image)
    assert len(blobs(frame)) == 1
    assert sorted(map(tuple, in_tiles(blobs, frame, count)[:, :4])) == sorted(wanted)
