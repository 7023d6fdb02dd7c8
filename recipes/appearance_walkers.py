"""Draws walkers for the appearance model: each outfit from several sides, before photos, and partly hidden by others.

A photo shows a person once. These show what stays the same when the pose, the side and the background change.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mot_cli.core.arrays import Image

WIDTH, HEIGHT = 80, 144
"""The canvas. The person's box fills it but for MARGIN of the box on each side."""
MARGIN = 0.1
Colour = tuple[float, ...]


@dataclass(frozen=True)
class Outfit:
    """Lengths are shares of the person's height."""

    top: Colour
    sleeves: Colour
    shirt: Colour
    trim: Colour
    legs: Colour
    shoes: Colour
    skin: Colour
    hair: Colour
    bag: Colour | None
    bands: tuple[tuple[float, float], ...]
    opening: float
    hem: float
    girth: float
    hair_length: float
    short_sleeves: bool
    short_legs: bool


def outfit(random: np.random.Generator, cloth: np.ndarray) -> Outfit:
    """`cloth` holds the colours of clothes in photos. Street clothes are darker and greyer than those."""

    def colour(dark: float) -> Colour:
        pixel = cloth[random.integers(len(cloth))].astype(float)
        if random.random() < dark:
            pixel = (
                (pixel + (pixel.mean() - pixel) * random.uniform(0, 0.7)) / (pixel.max() + 1) * random.uniform(10, 90)
            )
        return tuple(pixel)

    top, trim, style = colour(0.45), colour(0.2), random.random()
    jeans = tuple(np.array([1, random.uniform(0.7, 0.9), random.uniform(0.55, 0.75)]) * random.uniform(35, 160))
    bands = [(random.uniform(0.17, 0.45), random.uniform(0.02, 0.1))] if style < 0.2 else []
    if style > 0.92:
        bands = [(y, 0.015) for y in np.arange(0.19, 0.5, random.uniform(0.03, 0.07))]
    return Outfit(
        top=top,
        sleeves=trim if random.random() < 0.1 else top,
        shirt=colour(0.2),
        trim=trim,
        legs=jeans if random.random() < 0.35 else colour(0.6),
        shoes=colour(0.6),
        skin=tuple(np.array([0.62, 0.74, 1]) * random.uniform(80, 225)),
        hair=colour(0.3)
        if random.random() < 0.12
        else tuple(np.array([0.7, 0.82, 1]) * (12 + 130 * random.random() ** 3)),
        bag=colour(0.5) if random.random() < 0.2 else None,
        bands=tuple(bands),
        opening=random.uniform(0.01, 0.05) * (random.random() < 0.35),
        hem=random.uniform(0.48, 0.56) if random.random() < 0.85 else random.uniform(0.58, 0.72),
        girth=random.uniform(0.85, 1.2),
        hair_length=0.0 if random.random() < 0.75 else random.uniform(0.03, 0.12),
        short_sleeves=random.random() < 0.2,
        short_legs=random.random() < 0.12,
    )


def view(random: np.random.Generator, who: Outfit, others: list[Outfit], photos: list[Image]) -> Image:
    """One crop of a person, as a detector would cut it."""
    canvas, figures = _patch(random, photos), np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    box = np.array([WIDTH, HEIGHT]) / (1 + 2 * MARGIN)
    shown = 1.0 if random.random() < 0.75 else random.uniform(0.5, 1)  # the picture's edge cuts off the legs
    scale, top = np.array([box[0] / random.uniform(0.3, 0.44), box[1] / shown]), box[1] * MARGIN

    def passer(near: float, size: float, drop: float) -> None:
        place = np.array(
            [WIDTH / 2 + random.choice((-1, 1)) * random.uniform(near, 0.75) * box[0], top + drop * box[1]]
        )
        _draw(figures, random, others[random.integers(len(others))], place, scale * size)

    for _ in range(random.choice(3, p=(0.5, 0.35, 0.15))):
        passer(0.15, random.uniform(0.55, 1), random.uniform(-0.15, 0.08))
    _draw(figures, random, who, np.array([WIDTH / 2, top]), scale)
    if random.random() < 0.2:
        passer(0.45, random.uniform(1, 1.2), random.uniform(-0.05, 0.3))
    folds = cv2.cvtColor(_patch(random, photos), cv2.COLOR_BGR2GRAY).astype(np.float32)
    light = 1 + (folds - folds.mean()) * np.float32(random.uniform(0.05, 0.25) / (folds.std() + 8))
    shaded = cv2.multiply(figures[..., :3], cv2.merge([light] * 3), dtype=cv2.CV_8U)
    cv2.copyTo(shaded, figures[..., 3], canvas)
    if random.random() < 0.08:
        edge = int(HEIGHT * random.uniform(0.6, 0.85))
        canvas[edge:] = _patch(random, photos)[edge:]
    return canvas


def _patch(random: np.random.Generator, photos: list[Image]) -> Image:
    photo = photos[random.integers(len(photos))]
    height = int(min(photo.shape[:2]) * random.uniform(0.15, 0.8))
    y, x = random.integers(photo.shape[0] - height), random.integers(photo.shape[1] - height // 2)
    return cv2.resize(photo[y : y + height, x : x + height // 2], (WIDTH, HEIGHT))


def _draw(canvas: Image, random: np.random.Generator, who: Outfit, crown: np.ndarray, scale: np.ndarray) -> None:
    """Paints a person in mid-stride, turned any way. The fourth channel says where."""
    turn, stride, lean = random.uniform(0, 2 * np.pi), random.uniform(-1, 1), random.normal(0, 0.04)
    front, side = float(np.cos(turn)), float(np.sin(turn))
    half, swing = who.girth * (0.075 + 0.035 * abs(front)), stride * side
    (left, top), (across, down) = crown.tolist(), scale.tolist()

    def shape(colour: Colour, *points: tuple[float, float]) -> None:
        corners = [(left + (x + lean * (y - 0.5)) * across, top + y * down) for x, y in points]
        cv2.fillConvexPoly(canvas, np.array(corners, np.int32), (*colour, 255))

    def limb(colour: Colour, x1: float, y1: float, x2: float, y2: float, radius: float, taper: float = 0.8) -> None:
        shape(colour, (x1 - radius, y1), (x1 + radius, y1), (x2 + radius * taper, y2), (x2 - radius * taper, y2))

    def oval(colour: Colour, x: float, y: float, wide: float, high: float) -> None:
        centre = (int(left + (x + lean * (y - 0.5)) * across), int(top + y * down))
        cv2.ellipse(canvas, centre, (int(wide * across), int(high * down)), 0, 0, 360, (*colour, 255), -1)

    def arm(sign: int) -> None:
        x, bend = sign * (half + 0.01) * front, random.random() ** 3
        elbow = x * 1.15 - sign * swing * 0.04
        hand = (elbow - sign * swing * 0.05 + bend * (0.1 * side - x), 0.5 - 0.2 * bend)
        limb(who.sleeves, x * 0.9, 0.19, elbow, 0.35, 0.033 * who.girth)
        limb(who.skin if who.short_sleeves else who.sleeves, elbow, 0.34, *hand, 0.027 * who.girth)
        if random.random() < 0.7:
            oval(who.skin, hand[0], hand[1] + 0.02, 0.018, 0.022)

    for sign in (-1, 1):
        hip, sole = sign * 0.05 * front, 0.97 - max(0.0, sign * stride * front) * 0.07
        knee, foot = hip + sign * swing * 0.07 + 0.015 * side, hip + sign * swing * 0.14
        limb(who.legs, hip, 0.48, knee, 0.73, 0.055 * who.girth, 0.75)
        limb(who.skin if who.short_legs else who.legs, knee, 0.72, foot, sole, 0.04 * who.girth, 0.75)
        oval(who.shoes, foot + 0.02 * side, sole, 0.03 + 0.025 * abs(side), 0.025)
    arm(-1)
    if who.bag and front > 0:
        oval(who.bag, -0.11 * side, 0.32, 0.07, 0.12)
    waist = half * 0.95
    shape(who.top, (-0.04, 0.14), (0.04, 0.14), (half, 0.19), (waist, who.hem), (-waist, who.hem), (-half, 0.19))
    for y, thickness in who.bands:
        limb(who.trim, 0, y, 0, y + thickness, waist, 1)
    if who.opening and front > 0.1:
        limb(who.shirt, side * half * 0.8, 0.16, side * half * 0.8, min(who.hem, 0.52), who.opening * front)
    if who.bag and front <= 0:
        oval(who.bag, -0.11 * side, 0.32, 0.08, 0.12)
    arm(1)
    limb(who.skin, 0, 0.11, 0, 0.155, 0.027, 1)
    oval(who.hair, 0, 0.06, 0.052, 0.06)
    if who.hair_length and front < 0.3:
        limb(who.hair, -0.02 * side, 0.07, -0.04 * side, 0.12 + who.hair_length, 0.05)
    if front > -0.6:
        oval(who.skin, 0.025 * side, 0.085, 0.026 + 0.017 * front, 0.045)
