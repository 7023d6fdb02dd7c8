import pytest

import mot_cli
from mot_cli.engines import selection
from mot_cli.engines.openvino_networks import Bfloat16
from mot_cli.steps import detections


@pytest.mark.skipif(bool(Bfloat16.missing()), reason="the processor has no bfloat16")
def test_bfloat16_is_chosen_only_if_it_is_much_faster_and_finds_the_same_people(shared, monkeypatch):
    def engine(exact, rough):
        times = {"onnxruntime": exact, "openvino": 2 * exact}
        monkeypatch.setattr(
            selection, "measured", lambda _, among=None: times | ({selection.BFLOAT16: rough} if among else {})
        )
        source = shared / "data/mot15/train/PETS09-S2L1/video.avi"
        mot_cli.detect(source=source, frames="150:161", context=mot_cli.Context(no_cache=True))
        return chosen.pop().settings.engine

    chosen, choose = [], detections.with_best_precision
    monkeypatch.setattr(detections, "with_best_precision", lambda *given: chosen.append(choose(*given)) or chosen[-1])
    assert engine(20, 10) == selection.BFLOAT16
    assert engine(20, 18) is None
    assert engine(4, 2) is None
    run = Bfloat16.__call__
    monkeypatch.setattr(Bfloat16, "__call__", lambda self, tensor: run(self, tensor[..., ::-1].copy()))
    assert engine(20, 10) is None
