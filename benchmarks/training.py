"""A head detector trained on SCUT-HEAD, and its way through compression to tracks.

    MOT_TEST_DATA=... python benchmarks/training.py

It takes a quarter of an hour unless its steps are in the cache.
"""

import os
import sys
from pathlib import Path

import mot_cli
from mot_cli.engines.selection import latency
from mot_cli.steps import models

SHARED = Path(os.environ["MOT_TEST_DATA"])
DATA = SHARED / "data"
PETS, MOT17_09 = DATA / "mot15/train/PETS09-S2L1", DATA / "mot17/train/MOT17-09-FRCNN"
SCUT, WIDER, CROWD = DATA / "scut-head", DATA / "widerface", DATA / "head-body/MOT20-01-540p"
FIRST_HALF, SECOND_HALF = "1:214", "215:429"
HEADS = {"architecture": "starter", "pretrained": True, "size": 640, "zoom": 1.5, "steps": 3000, "freeze": 3}
FINE_TUNING = {"size": 960, "zoom": 1.5, "steps": 800, "rate": 0.005, "freeze": 3}
TIMINGS = 5


def table(header: list[str], rows: list[list[str]]) -> None:
    print("\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]) + "\n")


def verdict(target: str, met: bool) -> bool:
    print(f"{'pass' if met else 'FAIL'}: {target}")
    return met


def ap50(model: str | Path, data: Path, name: str, tiles: int = 1) -> float:
    return mot_cli.evaluate(model=model, data=data, classes=name, tiles=tiles)["metrics"]["AP50"]


def milliseconds(names: list[str | Path], kept: str, size: tuple[int, int]) -> list[float]:
    """After the lossless rewrites, on each model's faster engine. Taken in turn, so that load touches all alike."""
    context = mot_cli.Context()
    ready = [models.fitted(models.require(name, None, context), [kept], size, context, {}) for name in names]
    return list(map(min, zip(*([latency(model) for model in ready] for _ in range(TIMINGS)), strict=True)))


def heads() -> bool:
    trained = mot_cli.train(data=SCUT, **HEADS)
    scut = mot_cli.evaluate(trained, data=SCUT)["metrics"]
    print(f"SCUT-HEAD val: AP50 {scut['AP50']:.3f}, AP50:95 {scut['AP50:95']:.3f}\n")
    stages = {"trained on SCUT-HEAD": trained}
    stages["fine-tuned"] = mot_cli.train(trained, data=CROWD, frames=FIRST_HALF, **FINE_TUNING)
    stages["pruned"] = mot_cli.prune(stages["fine-tuned"])
    stages["pruned and quantized"] = mot_cli.quantize(stages["pruned"])
    context, rows = mot_cli.Context(), []
    times = milliseconds([record["model"] for record in stages.values()], "head", (960, 540))
    for (name, record), time in zip(stages.items(), times, strict=True):
        tracked = mot_cli.track(record, source=CROWD, frames=SECOND_HALF, allow_drift=True)
        scores = mot_cli.evaluate(tracked)["metrics"]
        cost = models.measures(models.fitted(record["model"], ["head"], (960, 540), context, {}))
        accuracy = [f"{scores[key]:.3f}" for key in ("AP50", "AP50:95")] + [
            f"{scores[key]:.1f}" for key in ("MOTA", "IDF1")
        ]
        rows.append([name, f"{cost['macs'] / 1e6:.0f}", f"{cost['bytes'] / 1e3:.0f}", f"{time:.2f}", *accuracy])
    table(["model", "MMACs", "kB", "ms", "AP50", "AP50:95", "MOTA", "IDF1"], rows)
    return verdict("head AP50 0.75 on SCUT-HEAD val", scut["AP50"] >= 0.75)


if __name__ == "__main__":
    sys.exit(not heads())
