import json
from pathlib import Path

import av
import numpy as np
import pytest

import mot_cli
from mot_cli.core.corruption import parse_corruption
from mot_cli.core.errors import MotError
from mot_cli.media.corrupted import corrupt_image

GREY = np.full((300, 400, 3), 128, np.uint8)


def noise(seed=0, number=1):
    return (corrupt_image(GREY, parse_corruption("noise=0.1", seed), number) - 128.0).ravel() / 255


def test_noise_is_gaussian_and_independent_across_pixels_frames_and_seeds():
    values = noise()
    assert (values.mean(), values.std()) == pytest.approx((0, 0.1), abs=0.001)
    assert np.mean((values / 0.1) ** 4) == pytest.approx(3, abs=0.05)
    others = [noise(seed=1), noise(number=2), *(np.roll(values, lag) for lag in (1, 2, 3, 64, 1200, 1 << 16))]
    assert max(abs(np.corrcoef(values, other)[0, 1]) for other in others) < 0.008
    np.testing.assert_array_equal(values, noise())


def test_noise_clips_and_does_not_wrap():
    white = corrupt_image(np.full_like(GREY, 255), parse_corruption("noise=0.1"), 1)
    assert white.min() > 128
    assert np.mean(white == 255) == pytest.approx(0.5, abs=0.02)


def test_blur_darkness_and_compression_have_their_stated_levels():
    line = np.zeros((9, 41, 3), np.uint8)
    line[:, 20] = 255
    spread = corrupt_image(line, parse_corruption("blur=2"), 1)[4, :, 0]
    assert np.sqrt(np.average((np.arange(41) - 20) ** 2, weights=spread)) == pytest.approx(2, abs=0.1)
    assert (corrupt_image(GREY, parse_corruption("darkness=0.75"), 1) == 32).all()
    image = np.repeat(np.random.default_rng(0).integers(0, 256, (32, 32, 1), np.uint8), 3, 2)
    light, heavy = (corrupt_image(image, parse_corruption({"compression": level}), 1) for level in (0.1, 0.9))
    assert 0 < np.abs(light - 1.0 * image).mean() < np.abs(heavy - 1.0 * image).mean() / 4


def test_spellings_of_one_corruption_are_equal():
    assert parse_corruption(" Noise = 0.1,blur=2") == parse_corruption(["blur=2.0", "noise=.1", "darkness=0"])
    assert parse_corruption("noise=0", 5) == parse_corruption("none") == parse_corruption(None)


@pytest.mark.parametrize("text", ["noise", "noise=25", "noise=nan", "blur=-1", "nosie=0.1", "noise=0.1,noise=0.2"])
def test_a_bad_corruption_is_refused(text):
    with pytest.raises(MotError, match="--corrupt"):
        parse_corruption(text)


def test_corruption_travels_and_is_independent_of_the_range(pets, yolox):
    def run(frames, seed=3, **arguments):
        settings = {"engine": "onnxruntime", "context": mot_cli.Context(seed=seed), "output": "d.jsonl"}
        record = mot_cli.detect(source=pets, model=yolox, frames=frames, **settings, **arguments)
        return record, [row for row in map(json.loads, Path("d.jsonl").read_text().splitlines()) if row["frame"] == 4]

    noisy, last = run("1:4", corrupt="noise=0.4")
    assert run("4:4", corrupt="noise=0.4")[1] == last != run("4:4", seed=4, corrupt="noise=0.4")[1]
    clean = run("1:4")[0]
    assert "corrupt" not in clean
    scored = mot_cli.evaluate(mot_cli.track(noisy, video="v.mp4"))
    assert (scored["corrupt"], scored["corrupt_seed"]) == ({"noise": 0.4}, 3)
    assert scored["metrics"]["AP50"] < mot_cli.evaluate(clean)["metrics"]["AP50"]
    assert mot_cli.track(noisy, corrupt="none")["detections"] == clean["detections"]
    with av.open("v.mp4") as video:
        assert np.abs(np.diff(next(video.decode(video=0)).to_ndarray(format="gray").astype(int))).mean() > 25


def test_detections_from_a_file_cannot_be_corrupted(walkers):
    with pytest.raises(MotError, match="needs a model"):
        mot_cli.track(detections=walkers, corrupt="noise=0.1")
