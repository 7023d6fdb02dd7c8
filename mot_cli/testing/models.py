"""What holds for any detector and any compressor."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from ..contracts import registry
from ..contracts.detector import MIN_SCORE
from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, Boxes, Image
from ..core.files import Place
from ..core.model import Model
from ..engines.selection import REFERENCE, fastest_engines
from ..media.location import locate
from ..media.sources import open_source
from ..stages.compress import compress
from ..steps import models
from ..workspace.context import Context
from .common import PluginChecks
from .targets import check_bundle

FRAMES = 4


def load(model: Place) -> Model:
    context = Context()
    return models.load(models.require(model, None, context), context)


def boxes_in(model: Model, footage: Path, min_score: float = MIN_SCORE, threads: int = 1) -> list[Boxes]:
    family = registry.load("detector", model.detector)
    detector, engines = family(model, family.Options()), fastest_engines(model, REFERENCE)

    def find(image: Image) -> Boxes:
        return detector.find(engines(), image, min_score)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(find, [frame.image() for frame in open_source(locate(footage)).frames((1, FRAMES))]))


class DetectorChecks(PluginChecks):
    """Override the `model` fixture with a model of the family."""

    kind = "detector"

    def test_its_boxes_are_sound_and_best_first(self, name: str, model: Place, footage: Path) -> None:
        loaded = load(model)
        assert loaded.detector == name, "the model fixture gives another family's model"
        found = boxes_in(loaded, footage)
        assert any(map(len, found)), "the model finds nothing in the footage fixture"
        for boxes in found:
            assert boxes.shape[1] >= BOX_COLUMNS
            assert np.isfinite(boxes).all()
            assert (boxes[:, 2:BOX_SCORE] > boxes[:, :2]).all()
            assert (np.diff([1, *boxes[:, BOX_SCORE], MIN_SCORE - 1e-6]) <= 0).all()
            assert set(boxes[:, BOX_CLASS]) <= set(range(len(loaded.classes)))

    def test_a_higher_threshold_only_drops_boxes(self, name: str, model: Place, footage: Path) -> None:
        for low, high in zip(boxes_in(load(model), footage), boxes_in(load(model), footage, 0.5), strict=True):
            np.testing.assert_allclose(high, low[low[:, BOX_SCORE] >= 0.5], atol=1e-3)

    def test_threads_and_a_saved_file_give_the_same_boxes(self, name: str, model: Place, footage: Path) -> None:
        saved = Model.from_bytes(load(model).to_bytes())
        np.testing.assert_equal(boxes_in(saved, footage, threads=FRAMES), boxes_in(load(model), footage))

    def test_a_resized_model_holds_the_size_and_runs(self, name: str, model: Place, footage: Path) -> None:
        loaded = load(model)
        width, height = loaded.preprocess.width + 37, loaded.preprocess.height + 5
        if (resized := registry.load("detector", name).resize(loaded, width, height)) is None:
            pytest.skip("its input is fixed")
        assert resized.preprocess.width >= width
        assert resized.preprocess.height >= height
        assert any(map(len, boxes_in(resized, footage)))

    def test_it_works_in_a_bundle(self, name: str, model: Place, footage: Path) -> None:
        check_bundle(model, footage, "cpu", {})


class CompressorChecks(PluginChecks):
    """Choose `options` that make it quick, and that do not rely on timings."""

    kind = "compressor"

    def test_it_gives_another_model_that_runs_and_the_same_one_again(
        self, name: str, model: Place, footage: Path
    ) -> None:
        run = partial(compress, name, model=model, data=footage, enforce=False, **self.options)
        digest = run()["model"]
        made = load(digest)
        assert made.original
        assert made.graphs != made.original.graphs
        assert made.classes == made.original.classes
        assert all(np.isfinite(boxes).all() for boxes in boxes_in(made, footage))
        assert run(context=Context(no_cache=True))["model"] == digest, "seed all that is random from job.seed"
