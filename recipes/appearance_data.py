"""The appearance model's examples: COCO's people with the teachers' vectors, and drawn walkers."""

from collections.abc import Iterator
from pathlib import Path

import appearance_walkers as walkers
import cv2
import numpy as np

from mot_cli.core.arrays import BOX_SCORE, Image
from mot_cli.datasets import labelled
from mot_cli.datasets.labels import CROWD
from mot_cli.engines.openvino_core import openvino_core
from mot_cli.media.frames import read_image

SETS = ("coco-crowd", "coco-person", "coco128-person")
STORED = (40, 72)
"""The width and height at which an example is kept, with its margin."""
TEACHER_SIZE, LEAST_HEIGHT, LEAST_ASPECT = (128, 256), 44, 1.5
DYES, OUTFITS, VIEWS = 5, 20_000, 4


def write_examples(shared: Path, file: Path, dimensions: int) -> None:
    random = np.random.default_rng(0)
    photos, people = zip(*_photos(shared / "data"), strict=True)
    crops = [crop for some in people for crop in some]
    teachers = [_Teacher(shared / "models" / name) for name in _Teacher.FILES]
    stored, vectors = [], []
    for crop in crops:
        for dye in range(DYES):
            dyed = _dyed(random, crop) if dye else crop
            stored.append(cv2.resize(dyed, STORED, interpolation=cv2.INTER_AREA))
            vectors.append([teacher(_without_margin(dyed)) for teacher in teachers])
    chests = [crop[int(len(crop) * y), crop.shape[1] // 2] for crop in crops for y in (0.35, 0.45, 0.65)]
    cloth = np.array(chests)
    outfits = [walkers.outfit(random, cloth) for _ in range(OUTFITS)]
    drawn = np.empty((OUTFITS, VIEWS, *STORED[::-1], 3), np.uint8)
    for index, view in np.ndindex(OUTFITS, VIEWS):
        canvas = walkers.view(random, outfits[index], outfits, list(photos))
        drawn[index, view] = cv2.resize(canvas, STORED, interpolation=cv2.INTER_AREA)
    np.savez(file, people=np.array(stored), taught=_merged(vectors, dimensions), walkers=drawn)


def _photos(data: Path) -> Iterator[tuple[Image, list[Image]]]:
    """Each photo, with its upright people cut out with a margin."""
    for name in SETS:
        labels = labelled(data / name, ["person"], "train")
        assert labels and labels.images
        for number, file in enumerate(labels.images, 1):
            image, crops = read_image(file), []
            for box in labels.read(number):
                centre, size = (box[:2] + box[2:4]) / 2, box[2:4] - box[:2]
                if box[BOX_SCORE] != CROWD and size[1] >= max(LEAST_HEIGHT, LEAST_ASPECT * size[0]):
                    width, height = np.ceil(size * (1 + 2 * walkers.MARGIN)).astype(int).tolist()
                    crops.append(cv2.getRectSubPix(image, (width, height), tuple(centre.tolist())))
            if min(image.shape[:2]) > LEAST_HEIGHT:
                yield image, crops


def _without_margin(crop: Image) -> Image:
    y, x = (round(side * walkers.MARGIN / (1 + 2 * walkers.MARGIN)) for side in crop.shape[:2])
    return crop[y : len(crop) - y, x : crop.shape[1] - x]


def _dyed(random: np.random.Generator, crop: Image) -> Image:
    """The person in other clothes: the top and the legs each get a hue, a saturation and a brightness."""
    y, x = np.linspace(0, 1, len(crop))[:, None], np.linspace(-1, 1, crop.shape[1])
    waist, result = random.uniform(0.48, 0.6), crop.astype(np.float32)
    for upper, lower in ((0.2, waist), (waist, 0.92)):
        inside = np.clip(np.minimum(y - upper, lower - y) * 25 + 0.5, 0, 1) * np.clip((0.85 - abs(x)) * 4, 0, 1)
        grey = crop.mean(2, keepdims=True)
        cloth = grey + (crop[..., random.permutation(3)] - grey) * random.uniform(0, 1.2)
        cloth *= np.exp(random.normal(-0.4, 0.5) + random.normal(0, 0.1, 3))
        result += inside[..., None] * (cloth - result)
    return np.clip(result, 0, 255).astype(np.uint8)


class _Teacher:
    FILES = ("osnet_x0_25_msmt17.onnx", "person-reidentification-retail-0288.onnx")

    def __init__(self, file: Path) -> None:
        model = openvino_core().read_model(file)
        self.channels_last = model.inputs[0].partial_shape[3] == 3
        model.reshape([1, *TEACHER_SIZE[::-1], 3] if self.channels_last else [1, 3, *TEACHER_SIZE[::-1]])
        self.request = openvino_core().compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()

    def __call__(self, crop: Image) -> np.ndarray:
        pixels = cv2.resize(crop, TEACHER_SIZE).astype(np.float32)
        if not self.channels_last:
            pixels = ((pixels[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
        vector = self.request.infer([np.ascontiguousarray(pixels[None], np.float32)])[0][0]
        return vector / np.linalg.norm(vector)


def _merged(vectors: list[list[np.ndarray]], dimensions: int) -> np.ndarray:
    """The teachers' vectors as one: each centred and given the same weight, then their main directions."""
    centred = [np.array(one) - np.mean(one, 0) for one in zip(*vectors, strict=True)]
    joined = np.hstack([one / np.linalg.norm(one, axis=1, keepdims=True) for one in centred])
    main = joined @ np.linalg.eigh(joined.T @ joined)[1][:, -dimensions:]
    return (main / np.linalg.norm(main, axis=1, keepdims=True)).astype(np.float32)
