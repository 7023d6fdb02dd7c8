import cv2
import numpy as np
import pytest

from mot_cli.core.model import Preprocess
from mot_cli.media.frames import Missing, Planes
from mot_cli.media.tensors import Feeder


class Grey(Missing):
    """Its rows are padded with white, which must never show."""

    def __init__(self, luma):
        super().__init__(1, None, luma.shape[::-1])
        self.padded = np.pad(luma, ((0, 1), (0, 9)), constant_values=255)

    def planes(self):
        return Planes([self.padded[:-1, :-9], *np.full((2, 1, 1), 128, np.uint8)], (0.299, 0.114), True)


@pytest.mark.parametrize("seed", range(4))
def test_planes_of_any_size_are_scaled_as_opencv_scales_them(seed):
    rng, feeder = np.random.default_rng(seed), Feeder(Preprocess(96, 64, "bgr", fit="stretch"))
    for shape in [(1, 1), (64, 96), (128, 192), *rng.integers(1, 400, (10, 2))]:
        luma = rng.integers(0, 200, shape, np.uint8)
        assert np.abs(feeder(Grey(luma))[0][0] - cv2.resize(luma.astype(np.float32), (96, 64))).max() < 1


def test_pixels_that_are_not_square_stay_sharp_where_they_are_enlarged():
    luma = np.random.default_rng(0).integers(60, 190, (128, 80), np.uint8)
    frame = Grey(luma)
    frame.shape = 192, 128
    tensor, _ = Feeder(Preprocess(96, 64, "bgr"))(frame)
    assert np.abs(tensor[0, 0] - cv2.resize(luma, (96, 64), interpolation=cv2.INTER_CUBIC)).max() < 1
