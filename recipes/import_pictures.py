"""Render the pictures on which an import is proved, with their exact boxes.

People are lit relief surfaces, since face detectors hardly respond to the flat figures of the sample scene. Skin and
hair keep their natural colours, so that a model does worse when red and blue are swapped.

Run: python recipes/import_pictures.py mot_cli/models/pictures
"""

import json
import math
import sys
from pathlib import Path

import cv2
import numpy as np

from mot_cli.datasets.scene.street import Street

SIDE, FINER = 640, 2  # drawn larger, and then reduced
SKINS = ((150, 175, 228), (125, 158, 212), (105, 140, 196), (140, 165, 222), (78, 108, 160))  # blue, green, red
HAIRS = ((22, 22, 28), (28, 38, 58), (38, 62, 98), (70, 120, 160), (18, 18, 20))
TOPS = ((130, 70, 35), (45, 45, 170), (215, 215, 215), (50, 50, 50), (170, 130, 90), (60, 95, 60), (90, 55, 35))
TROUSERS = ((110, 72, 45), (85, 55, 35), (38, 36, 36), (135, 98, 68), (105, 135, 155))


def noise(random, shape, cell):
    coarse = random.normal(0, 1, (math.ceil(shape[0] / cell[0]) + 2, math.ceil(shape[1] / cell[1]) + 2))
    return cv2.resize(coarse.astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def smooth(values, width):
    return np.clip(values / width + 0.5, 0, 1)


class Person:
    """A surface seen from the front. Lengths are shares of the height, with y down from the top of the head."""

    def __init__(self, random, middle, top, height):
        self.random, self.middle, self.top, self.height = random, middle, top, height
        side = SIDE * FINER
        rows = slice(max(0, int(top - 0.03 * height)), min(side, int(top + 1.03 * height)))
        columns = slice(max(0, int(middle - 0.28 * height)), min(side, int(middle + 0.28 * height)))
        self.window = rows, columns
        y, x = np.mgrid[rows, columns].astype(np.float32)
        self.x, self.y = (x - middle) / height, (y - top) / height
        self.depth, self.paint = np.full(x.shape, -1, np.float32), np.zeros((*x.shape, 3), np.float32)
        self.skin, self.hair = (np.array(each[random.integers(len(each))], np.float32) for each in (SKINS, HAIRS))
        self.body()
        self.head()

    def grain(self, across, down):
        return noise(self.random, self.x.shape, (max(1, down * self.height), max(1, across * self.height)))

    def add(self, inside, depth, paint):
        nearer = inside & (depth > self.depth)
        self.depth[nearer] = depth[nearer]
        self.paint[nearer] = np.broadcast_to(paint, self.paint.shape)[nearer]

    def limb(self, start, end, first, last, paint, forward=0.0, folds=0.0, flat=1.0):
        across, down = end[0] - start[0], end[1] - start[1]
        x, y = self.x - start[0], self.y - start[1]
        along = np.clip((x * across + y * down) / (across**2 + down**2), 0, 1)
        room = (first + (last - first) * along + folds / 2) ** 2 - (x - along * across) ** 2 - (y - along * down) ** 2
        self.add(room > 0, np.sqrt(room.clip(0)) * flat + forward + folds, paint)

    def body(self):
        random = self.random
        folds = 0.0016 * self.grain(0.05, 0.018) + 0.0008 * self.grain(0.012, 0.04)
        weave = 1 + 0.04 * self.grain(0.004, 0.004)[..., None] + 0.05 * self.grain(0.05, 0.05)[..., None]
        top, trousers = (weave * each[random.integers(len(each))] for each in (TOPS, TROUSERS))
        sleeves, step = random.random() < 0.35, random.uniform(-1, 1)
        for side in (-1, 1):
            lift = 0.03 * max(0, side * step)
            knee = side * random.uniform(0.045, 0.07), 0.72 - lift / 2
            ankle = side * random.uniform(0.035, 0.09), 0.945 - lift
            self.limb((side * 0.046, 0.52), knee, 0.052, 0.036, trousers, folds=folds)
            self.limb(knee, ankle, 0.036, 0.026, trousers, folds=folds)
            self.limb(ankle, (ankle[0] + side * 0.018, ankle[1] + 0.032), 0.02, 0.023, (34, 34, 38), 0.012)
            shoulder, elbow = (side * 0.103, 0.205), (side * random.uniform(0.125, 0.15), 0.35)
            wrist = side * random.uniform(0.1, 0.165), random.uniform(0.46, 0.49)
            self.limb(shoulder, elbow, 0.027, 0.023, self.skin, 0.02)
            self.limb(elbow, wrist, 0.024, 0.015, self.skin, 0.03)
            self.limb(wrist, (wrist[0], wrist[1] + 0.035), 0.015, 0.019, self.skin, 0.035)
            for finger in np.linspace(-0.013, 0.013, 4):
                tip = wrist[0] + finger - side * 0.008, wrist[1] + 0.082 - abs(finger)
                self.limb((wrist[0] + finger, wrist[1] + 0.04), tip, 0.0055, 0.0045, self.skin, 0.04)
            cuff = elbow if sleeves else np.add(shoulder, elbow) / 2
            self.limb(shoulder, cuff, 0.033, 0.029, top, 0.024, folds)
            if sleeves:
                self.limb(elbow, np.add(wrist, (0, -0.015)), 0.029, 0.021, top, 0.034, folds)
            self.limb((side * 0.02, 0.175), shoulder, 0.024, 0.03, top, 0.018, folds)
        half = np.interp(self.y, [0.165, 0.2, 0.28, 0.42, 0.52], [0.04, 0.105, 0.1, 0.088, 0.1]) + folds
        room = (1 - (self.x / half) ** 2) * smooth(self.y - 0.185, 0.06)
        neckline = (self.x / 0.03) ** 2 + ((self.y - 0.155) / 0.035) ** 2 < 1
        chest = np.where(neckline[..., None], self.skin * 0.9, top)
        self.add((room > 0) & (self.y < 0.52 + 3 * folds), 0.02 + 0.045 * np.sqrt(room.clip(0)) + folds, chest)
        shadow = 0.55 + 0.4 * smooth(self.y - 0.15, 0.035)[..., None]
        self.limb((0, 0.11), (0, 0.168), 0.025, 0.028, self.skin * shadow, 0.022)

    def head(self):
        """Here lengths are in half widths of the head, from the point between the eyes."""
        random, unit = self.random, 0.045
        lean, turn = random.uniform(-0.12, 0.12), random.uniform(-0.2, 0.2)
        x, y = self.x / unit, (self.y - 0.07) / unit
        x, y = x * math.cos(lean) + y * math.sin(lean), y * math.cos(lean) - x * math.sin(lean)
        jaw = 1 - 0.16 * (y / 1.5).clip(0) ** 2
        room = 1 - (x / jaw) ** 2 - np.abs(y / 1.5) ** 2.4
        dome = np.sqrt(room.clip(0))
        u = x - turn * dome

        def spot(across, down, wide, high):
            return np.exp(-(((np.abs(u) - across) / wide) ** 2) - ((y - down) / high) ** 2)

        relief = 0.2 * spot(0, 0.25, 0.13, 0.35) + 0.24 * spot(0, 0.5, 0.16, 0.14) + 0.1 * spot(0.17, 0.57, 0.09, 0.08)
        relief += 0.07 * spot(0.4, -0.25, 0.35, 0.12) - 0.13 * spot(0.38, -0.02, 0.27, 0.15)
        relief += 0.09 * spot(0.5, 0.45, 0.28, 0.28) + 0.1 * spot(0, 0.9, 0.36, 0.15) + 0.14 * spot(0, 1.3, 0.3, 0.17)
        paint = self.skin * (1 + 0.02 * self.grain(0.002, 0.002) + 0.025 * self.grain(0.015, 0.015))[..., None]

        def tint(share, colour):
            paint[:] += share.clip(0, 1)[..., None] * (colour - paint)

        tint(0.5 * spot(0.5, 0.45, 0.3, 0.25), self.skin * (0.88, 0.84, 1))
        tint(0.8 * spot(0.38, -0.02, 0.3, 0.17), self.skin * (0.58, 0.58, 0.66))
        tint(0.6 * spot(0, 0.67, 0.2, 0.06) + 0.5 * spot(0, 1.1, 0.22, 0.05), self.skin * 0.6)
        tint(1.2 * spot(0.11, 0.615, 0.06, 0.035), self.skin * (0.2, 0.2, 0.3))
        aside = np.abs(u) - 0.41
        lids = 0.075 * (1 - (aside / 0.2) ** 2)
        eye = smooth(lids - np.abs(y), 0.02)
        tint(eye, np.array((185, 190, 200)))
        tint(eye * smooth(0.095 - np.hypot(aside, y + 0.01), 0.02), np.array((28, 36, 52)))
        tint(np.exp(-(((y + lids) / 0.028) ** 2)) * (np.abs(aside) < 0.22), np.array((20, 22, 30)))
        brow = np.exp(-(((y + 0.27 - 0.7 * (aside - 0.05) ** 2) / 0.055) ** 2)) * smooth(0.27 - np.abs(aside), 0.12)
        tint(0.9 * brow, self.hair * 0.8)
        mouth = y - 0.92 + random.uniform(0, 0.6) * u**2
        tint(smooth(0.1 * (1 - (u / 0.36) ** 2) - np.abs(mouth - 0.015), 0.05), self.skin * (0.72, 0.6, 0.86))
        tint(np.exp(-((mouth / 0.022) ** 2)) * smooth(0.37 - np.abs(u), 0.08), self.skin * (0.22, 0.2, 0.34))
        for side in (-1, 1):
            ear = 1 - ((x - side * 0.99) / 0.15) ** 2 - ((y - 0.2) / 0.34) ** 2
            self.add(ear > 0, 0.06 + 0.1 * unit * np.sqrt(ear.clip(0)), self.skin * (0.8, 0.78, 0.88))
        self.add(room > 0, 0.062 + unit * (0.9 * dome + relief), paint)

        strands = self.grain(0.0016, 0.02)
        hair = self.hair * (1 + 0.22 * strands + 0.15 * self.grain(0.008, 0.03))[..., None]
        cap = 1 - (x / 1.14) ** 2 - ((y + 0.3) / 1.32) ** 2 + 0.03 * strands
        hairline = -0.92 + 0.95 * np.abs(u) ** 5 + random.uniform(-0.2, 0.2) * u + 0.03 * strands
        self.add((cap > 0) & (y < np.minimum(hairline, 0)), 0.07 + unit * np.sqrt(cap.clip(0)), hair)
        if random.random() < 0.4:
            fall = 1 - (x / 1.25) ** 2 - np.abs((y - 0.6) / 1.8) ** 4 + 0.06 * strands
            self.add((fall > 0) & ((np.abs(x) > 0.6) | (y < 0)), 0.052 + 0.01 * np.sqrt(fall.clip(0)), hair)

    def draw(self, image, light):
        inside = self.depth > -1
        depth = np.where(inside, self.depth, 0) * self.height
        down, across = (slope.clip(-3, 3) for slope in np.gradient(cv2.GaussianBlur(depth, (0, 0), 0.8)))
        facing = (light[2] - across * light[0] - down * light[1]) / np.sqrt(across**2 + down**2 + 1)
        hollow = (cv2.GaussianBlur(depth, (0, 0), 0.012 * self.height) - depth).clip(0) / (0.012 * self.height)
        lit = (0.42 + 0.66 * facing.clip(0)) * (1 - 0.5 * hollow.clip(0, 1))
        cover = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.7)[..., None] * inside[..., None]
        image[self.window] += cover * (self.paint * lit[..., None] - image[self.window])

    def boxes(self):
        across, down = self.x[self.depth > -1], self.y[self.depth > -1]
        parts = {
            "person": (across.min(), down.min(), across.max(), down.max()),
            "head": (-0.058, -0.008, 0.058, 0.14),
            "face": (-0.042, 0.028, 0.042, 0.134),
        }
        origin = [self.middle, self.top] * 2
        return {part: ((np.array(box) * self.height + origin) / FINER).round(1).tolist() for part, box in parts.items()}


def picture(seed, places):
    """`places` holds each person's middle, top and height, as shares of the picture's side, from far to near."""
    random, side = np.random.default_rng(seed), SIDE * FINER
    image = Street(seed, (side, side), 0, 1, 0.5).background.astype(np.float32)
    light = np.array([random.uniform(-0.5, 0.5), -0.45, 0.8])
    people = []
    for middle, top, height in np.array(places) * side:
        shadow = np.zeros((side, side), np.float32)
        cv2.ellipse(shadow, ((middle, top + 0.98 * height), (0.4 * height, 0.07 * height), 0), (0.45,), -1)
        image *= 1 - cv2.blur(shadow, (15, 15))[..., None]
        person = Person(random, middle, top, height)
        person.draw(image, light / np.linalg.norm(light))
        people.append(person.boxes())
    image = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return (image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8), people


NEAR = [(0.37, 0.05, 0.62), (0.63, 0.08, 0.58), (0.13, 0.2, 0.76), (0.87, 0.2, 0.78), (0.5, 0.6, 1.3)]
FAR = [(0.1 + 0.16 * n, 0.24 + 0.03 * (n % 2), 0.24) for n in range(6)] + [
    (0.12 + 0.19 * n, 0.57, 0.36) for n in range(5)
]
CLOSE = [(0.2, 0.04, 0.9), (0.5, 0.03, 1.0), (0.8, 0.05, 0.9), (0.25, 0.55, 1.7), (0.75, 0.52, 1.9)]


def plain(image, people, random):
    return image


def covered(image, people, random):
    for x, y, radius, grey in random.integers((0, 0, 10, 60), (SIDE, SIDE, 28, 190), (70, 4)).tolist():
        cv2.circle(image, (x, y), radius, (grey,) * 3, -1, cv2.LINE_AA)
    return image


def blurred(image, people, random):
    return cv2.GaussianBlur(image, (0, 0), 5)


def upside_down(image, people, random):
    for boxes in people:
        boxes.update(
            {part: [x1, round(SIDE - y2, 1), x2, round(SIDE - y1, 1)] for part, (x1, y1, x2, y2) in boxes.items()}
        )
    return image[::-1]


# In clear pictures a model is sure of its people whatever their colour. It leans on colour where shape is hard to see.
PICTURES = [(NEAR, plain), (FAR, plain), (CLOSE, covered), (NEAR, blurred), (CLOSE, upside_down), (NEAR, covered)]
PICTURES += [(CLOSE, blurred), (CLOSE, covered)]


def main(folder):
    folder.mkdir(exist_ok=True)
    boxes = {}
    for seed, (places, change) in enumerate(PICTURES):
        image, people = picture(seed, places)
        image = change(image, people, np.random.default_rng(seed))
        cv2.imwrite(str(folder / f"{seed}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 80])
        boxes[f"{seed}.jpg"] = people
    (folder / "boxes.json").write_text(json.dumps(boxes) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
