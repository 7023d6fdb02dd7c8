"""Head and face boxes for COCO's people, from their keypoints and a face detector's boxes."""

import numpy as np

from mot_cli.core.arrays import BOX_SCORE, X1, X2, Y1, Y2, Boxes

NOSE, EYES, EARS, SHOULDERS, HIPS = [0], [1, 2], [3, 4], [5, 6], [11, 12]
VISIBLE = 2
# A head's height over each distance, for an adult. Foreshortening only shrinks one, so the largest estimate holds.
BY_EYES, BY_EARS, BY_PROFILE, BY_SHOULDERS, BY_TORSO = 3.6, 1.55, 1.8, 0.62, 0.44
FACE_IN_HEAD = 0.72  # by height


def head_of(person: np.ndarray, keypoints: np.ndarray) -> np.ndarray | None:
    """`keypoints` has COCO's 17 rows of x, y and visibility."""
    nose, eyes, ears, shoulders, hips = (_marked(keypoints, part) for part in (NOSE, EYES, EARS, SHOULDERS, HIPS))
    front, level = np.concatenate([nose, eyes]), np.concatenate([eyes, ears])
    heights = [BY_EYES * _span(eyes), BY_EARS * _span(ears), BY_SHOULDERS * _span(shoulders)]
    if len(ears) == 1 and len(front):
        heights.append(BY_PROFILE * _span(np.concatenate([ears, front])))
    if len(shoulders) and len(hips):
        heights.append(BY_TORSO * _span(np.array([shoulders.mean(0), hips.mean(0)])))
    if not (height := max(heights)):
        return None
    if len(level):
        x, y = level.mean(0)
        if len(ears) and len(front):
            x = ears[:, 0].mean() + (0.15 if len(ears) == 2 else 0.3) * (front[:, 0].mean() - ears[:, 0].mean())
        top = person[Y1] if 0.25 * height < y - person[Y1] < 0.8 * height else y - 0.5 * height
        bottom = y + 0.5 * height
    elif len(shoulders) == 2 and 0.9 * height < shoulders[:, 1].mean() - person[Y1] < 1.7 * height:  # seen from behind
        x, top = shoulders[:, 0].mean(), person[Y1]
        bottom = top + (height + 0.78 * (shoulders[:, 1].mean() - top)) / 2
    else:
        return None
    half = (bottom - top) * (0.45 if len(ears) == 1 else 0.41)
    return np.array([x - half, top, x + half, bottom])


def face_of(head: np.ndarray, keypoints: np.ndarray) -> np.ndarray | None:
    """From the hairline to the chin, if the nose and an eye can be seen."""
    nose, eyes = (_marked(keypoints, part, VISIBLE) for part in (NOSE, EYES))
    if not len(nose) or not len(eyes):
        return None
    height = FACE_IN_HEAD * (head[Y2] - head[Y1])
    x, y, half = 0.6 * eyes[:, 0].mean() + 0.2 * (head[X1] + head[X2]), eyes[:, 1].mean(), 0.39 * height
    return np.array([x - half, y - 0.39 * height, x + half, y + 0.61 * height])


def turned_away(keypoints: np.ndarray) -> bool:
    return not len(_marked(keypoints, NOSE + EYES, VISIBLE))


def head_around(face: np.ndarray) -> np.ndarray:
    width, height = face[X2] - face[X1], face[Y2] - face[Y1]
    return face + np.array([-0.2 * width, -0.3 * height, 0.2 * width, 0.03 * height])


def detected_face(faces: Boxes, person: np.ndarray, keypoints: np.ndarray) -> int | None:
    """Which of a detector's faces is this person's: the one around the nose, or else one at the top of the box."""
    nose, (left, top, right, bottom) = _marked(keypoints, NOSE), faces[:, :BOX_SCORE].T
    if len(nose):
        fits = (left < nose[0, 0]) & (nose[0, 0] < right) & (top < nose[0, 1]) & (nose[0, 1] < bottom)
    else:
        within = (left >= person[X1] - 2) & (right <= person[X2] + 2) & (top >= person[Y1] - 2)
        fits = within & (top - person[Y1] < 0.6 * (bottom - top)) & ~keypoints.any()
    return int(fits.argmax()) if fits.any() else None


def where_a_head_may_be(person: np.ndarray) -> np.ndarray:
    return np.array([*person[:Y2], min(person[Y2], person[Y1] + 0.9 * (person[X2] - person[X1]))])


def _marked(keypoints: np.ndarray, part: list[int], least: int = 1) -> np.ndarray:
    return keypoints[part][keypoints[part, 2] >= least, :2]


def _span(points: np.ndarray) -> float:
    return float(np.linalg.norm(points[:, None] - points, axis=-1).max(initial=0))
