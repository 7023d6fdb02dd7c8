import numpy as np
import pytest
from common import write

from mot_cli.core.errors import MotError
from mot_cli.datasets import labelled


def test_faces_and_people_with_ids(tmp_path):
    lines = "0 7 0.5 0.2 0.1 0.2\n1 7 0.5 0.5 0.2 0.8\n"
    write(tmp_path, {"images/train/a/1.jpg": None, "labels_with_ids/train/a/1.txt": lines, "images/test/b/1.jpg": None})
    for path in tmp_path, tmp_path / "images/train/a":
        labels, _ = labelled(path, ["person", "head", "face"]).boxes(1)
        np.testing.assert_allclose(labels, [[90, 10, 110, 30, 1, 2], [80, 10, 120, 90, 1, 0]])
    assert labelled(tmp_path, ["person"], "val").source.name == "test"
    write(tmp_path, {"labels_with_ids/train/a/1.txt": "1 0.5 0.5 0.2 0.8\n"})
    with pytest.raises(MotError, match="line 1: expected class, id, cx"):
        labelled(tmp_path, ["person"])


def test_cchead_labels_heads_in_both_of_its_forms(tmp_path):
    root, info = tmp_path / "cchead", "[Sequence]\nname=90T_25fps;\nimDir=img;\nframeRate=25;\nseqLength=1;\n"
    sequence = {"img/0.jpg": None, "gt/gt.txt": "1,1,90,10,20,20,1,1,1\n", "seqinfo.ini": info}
    write(root / "images/train/90T_25fps", sequence)
    write(root, {"labels_with_ids/train/90T_25fps/img/0.txt": "0 186 0.5 0.2 0.1 0.2\n"})
    for path in root, root / "images/train/90T_25fps":
        np.testing.assert_allclose(labelled(path, ["person", "head"]).boxes(1)[0], [[90, 10, 110, 30, 1, 1]])
