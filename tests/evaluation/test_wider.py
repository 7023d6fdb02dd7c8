"""WIDER FACE's protocol, against the same definition written out in loops."""

import shutil

import numpy as np
import pytest
from scipy.io import loadmat

from mot_cli import Context, MotError, detect, evaluate
from mot_cli.core.table import Table
from mot_cli.datasets import labelled, wider
from mot_cli.metrics.wider import level_precisions


def overlap(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]) + 1, min(a[3], b[3]) - max(a[1], b[1]) + 1
    both = max(width, 0) * max(height, 0)
    return both / ((a[2] - a[0] + 1) * (a[3] - a[1] + 1) + (b[2] - b[0] + 1) * (b[3] - b[1] + 1) - both)


def plain_ap(images):
    """Each image is its detections, its faces and the set of the faces that count."""
    scores = [box[4] for boxes, _, _ in images for box in boxes]
    low, high, verdicts = min(scores), max(scores), []
    for boxes, faces, counted in images:
        seen = set()
        for box in sorted(boxes, key=lambda box: -box[4]):
            ious = [overlap(box, face) for face in faces]
            face = ious.index(max(ious)) if ious and max(ious) >= 0.5 else None
            if face is None or face in counted:
                verdicts.append(((box[4] - low) / (high - low), face is not None and face not in seen))
                seen.add(face)
    total, curve = sum(len(counted) for _, _, counted in images), [(0, 0)]
    for step in range(1, 1001):
        kept = [right for score, right in verdicts if score >= 1 - step / 1000]
        curve.append((sum(kept) / total, sum(kept) / max(len(kept), 1)))
    return sum((curve[i][0] - curve[i - 1][0]) * max(p for _, p in curve[i:]) for i in range(1, len(curve)))


@pytest.mark.parametrize("seed", range(4))
def test_random_scenes_with_doubles_strays_and_empty_images(seed):
    random, found, truth = np.random.default_rng(seed), [], []
    for count in random.integers(0, 9, 25):
        origins = random.integers(0, 60, (count, 2))
        corners = np.hstack([origins, origins + random.integers(3, 30, (count, 2))]).astype(float)
        hardness = random.integers(0, 4, count)
        truth.append(wider.Faces(corners, {level: hardness <= at for at, level in enumerate(wider.LEVELS)}))
        near = np.repeat(corners, random.integers(0, 3, count), axis=0)
        boxes = np.vstack([near + random.uniform(-1.5, 1.5, near.shape), [[5, 5, 25, 25]]])
        found.append(np.column_stack([boxes, random.uniform(0.3, 0.9, len(boxes)), np.zeros(len(boxes))]))
    for height in 0, 12:
        ours = level_precisions(found, truth, height)
        for level in wider.LEVELS:
            counted = [each.levels[level] & (each.corners[:, 3] - each.corners[:, 1] >= height) for each in truth]
            images = zip(found, truth, counted, strict=True)
            plain = plain_ap([(a.tolist(), b.corners.tolist(), set(np.flatnonzero(c))) for a, b, c in images])
            assert 0.1 < ours[f"AP_{level}"] == pytest.approx(plain)
    assert level_precisions([boxes[:0] for boxes in found], truth) == {"AP_easy": 0, "AP_medium": 0, "AP_hard": 0}


def test_eval_picks_the_protocol_and_scores_only_the_images_that_are_there(shared, tmp_path):
    root, model = shared / "data/widerface", shared / "models/ultraface_rfb_640.onnx"
    settings = {"model": model, "frames": "1:12"}
    metrics = evaluate(data=root, **settings)["metrics"]

    images = labelled(root, ["face"], "val").images[:12]
    (tmp_path / "photos").mkdir()
    for number, image in enumerate(images):
        shutil.copy(image, tmp_path / f"photos/{number}.jpg")
    table = Table.from_bytes(Context().cache.get(detect(source="photos", **settings)["detections"]))
    for level in wider.LEVELS:
        content, listed = loadmat(root / f"eval_tools/ground_truth/wider_{level}_val.mat"), {}
        for event in range(len(content["file_list"])):
            for at, (name,) in enumerate(content["file_list"][event][0]):
                faces = [[x, y, x + w, y + h] for x, y, w, h in content["face_bbx_list"][event][0][at][0].tolist()]
                listed[name[0]] = faces, {int(n) - 1 for n in content["gt_list"][event][0][at][0].ravel()}
        plain = plain_ap([(table.as_detected(n).tolist(), *listed[image.stem]) for n, image in enumerate(images, 1)])
        assert 0.2 < metrics[f"AP_{level}"] == pytest.approx(plain, abs=1e-4)
    assert "AP_easy" not in evaluate(data=root / "WIDER_train", model=model, frames="1:2")["metrics"]


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_damaged_file_is_named(shared, tmp_path, kept):
    labels = labelled(shared / "data/widerface", ["face"], "val")
    files = wider.level_files(labels)
    (tmp_path / "cut.mat").write_bytes(files["easy"].read_bytes()[:kept])
    with pytest.raises(MotError, match=r"cut\.mat: damaged"):
        wider.read_faces(files | {"easy": tmp_path / "cut.mat"}, labels.images)
