"""An exported folder's files, and the preprocessing and class names in its `infer_cfg.yml`."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ...core.errors import MotError, one_line
from ...core.model import Preprocess
from ...core.records import Json

SETTINGS = ("infer_cfg.yml", "inference.yml")
PROGRAMS, PARAMETERS = (".json", ".pdmodel"), ".pdiparams"
MAX_SETTINGS_BYTES = 1 << 20


@dataclass(frozen=True)
class Folder:
    settings: Path
    program: Path
    parameters: Path

    @property
    def files(self) -> list[Path]:
        return [self.settings, self.program, self.parameters]


def find_folder(path: Path) -> Folder | None:
    """The export, given its folder or one of its files; None if it is not Paddle's."""
    if path.is_dir():
        folder, found = path, sorted(path.glob(f"*{PARAMETERS}"))
        if any(path.glob("*.onnx")) or not (found or any(path.glob("*.pdmodel")) or (path / SETTINGS[0]).exists()):
            return None
    elif path.name in SETTINGS:
        folder, found = path.parent, sorted(path.parent.glob(f"*{PARAMETERS}"))
    elif path.suffix in (".pdmodel", PARAMETERS) or (path.suffix == ".json" and path.with_suffix(PARAMETERS).exists()):
        folder, found = path.parent, list(filter(Path.exists, [path.with_suffix(PARAMETERS)]))
    else:
        return None
    if len(found) > 1:
        raise MotError(f"{folder}: holds {len(found)} Paddle models; name the {PARAMETERS} file of one")
    programs = [path] if path.suffix in PROGRAMS else [one.with_suffix(kind) for one in found for kind in PROGRAMS]
    choices = {
        f"a {PARAMETERS} file": found,
        "the program's .json or .pdmodel file": programs,
        SETTINGS[0]: [folder / name for name in SETTINGS],
    }
    files = []
    for what, candidates in choices.items():
        if (file := next(filter(Path.is_file, candidates), None)) is None:
            raise MotError(
                f"{folder}: lacks {what}; give the whole folder that PaddleDetection's export_model.py wrote"
            )
        files.append(file)
    return Folder(*files[::-1])


def read_settings(path: Path) -> tuple[Preprocess, tuple[str, ...]]:
    """The preprocessing and the class names."""
    import yaml

    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise MotError(f"{path.name} is larger than the limit of {MAX_SETTINGS_BYTES >> 20} MiB")
    try:
        settings = yaml.safe_load(path.read_bytes())
        steps = Preprocess(0, 0, fit="stretch")
        for step in settings["Preprocess"]:
            steps = _after(steps, step)
        if min(steps.width, steps.height, *steps.std) <= 0 or (len(steps.mean), len(steps.std)) != (3, 3):
            raise ValueError("it needs a Resize step, and three means and positive deviations")
        return steps, tuple(map(str, settings.get("label_list") or ()))
    except KeyError as error:
        raise MotError(f"{path.name} lacks the key {error}; export the model again") from None
    except (yaml.YAMLError, ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise MotError(f"{path.name} cannot be read ({one_line(error)}); export the model again") from None


def _after(steps: Preprocess, step: dict[str, Json]) -> Preprocess:
    """The preprocessing with one more of Paddle's steps. Those after the normalisation work on its scale."""

    def pixel(value: float) -> int:
        return min(
            max(round(sum(value * std + mean for mean, std in zip(steps.mean, steps.std, strict=True)) / 3), 0), 255
        )

    kind = step["type"]
    if kind in ("Resize", "LetterBoxResize"):
        fit: Literal["corner", "centre", "stretch"]
        fit = "centre" if kind == "LetterBoxResize" else "corner" if step.get("keep_ratio", True) else "stretch"
        return replace(_sized(steps, step["target_size"]), fit=fit, padding=128)
    if kind == "Pad":
        return replace(_sized(steps, step["size"]), padding=pixel(step.get("fill_value", [114])[0]))
    if kind == "PadStride":
        stride = max(int(step.get("stride", 0)), 1)
        size = [math.ceil(side / stride) * stride for side in (steps.height, steps.width)]
        return replace(_sized(steps, size), padding=pixel(0))
    if kind == "NormalizeImage":
        unit = 255 if step.get("is_scale", True) else 1
        plain = step.get("norm_type", "mean_std") != "mean_std"
        mean, std = ([0] * 3, [1] * 3) if plain else (step["mean"], step["std"])
        mean, std = (tuple(round(float(value) * unit, 4) for value in values) for values in (mean, std))
        return replace(steps, mean=mean, std=std)
    if kind != "Permute":
        raise MotError(f"its preprocessing has the step {kind!r}, which mot cannot apply")
    return steps


def _sized(steps: Preprocess, size: int | list[int]) -> Preprocess:
    height, width = size if isinstance(size, list) else (size, size)
    return replace(steps, width=int(width), height=int(height))
