import tracemalloc

import motmetrics
import numpy as np
import pytest
import trackeval

from mot_cli.core.errors import MotError
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.truth import read_truth
from mot_cli.metrics.sums import Counts
from mot_cli.metrics.toolkit import score_with_motmetrics
from mot_cli.metrics.tracking import Scorer

SHARES = {name: name for name in ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1", "IDP", "IDR")}
COUNTS = {name: name for name in ("IDSW", "Frag", "MT", "PT", "ML", "IDTP", "IDFP", "IDFN")}
COUNTS |= {"TP": "CLR_TP", "FP": "CLR_FP", "FN": "CLR_FN"}
FRAMES = 25


@pytest.mark.parametrize(
    ("answers", "data"), [("MOT17-val_half/BoostTrack", "mot17/val_half"), ("MOT20-train/MPNTrack", "mot20/train")]
)
def test_known_answers(shared, answers, data):
    folder, total = shared / "data/known-answers" / answers, Counts()
    for file in folder.glob("data/*.txt"):
        total += Scorer(read_truth(shared / "data" / data / file.stem / "gt/gt.txt")).score(read_boxes(file).rows)
    names, values = (line.split() for line in (folder / "pedestrian_summary.txt").read_text().splitlines())
    known = dict(zip(names, map(float, values), strict=True))
    for ours, theirs in (SHARES | COUNTS).items():
        assert total.metrics()[ours] == pytest.approx(known[theirs], abs=0.00051), ours


def random_scene(folder, seed, classes, gaps=True):
    """A jostling crowd, and tracks with noise, misses, doubles, swaps and empty frames."""
    rng = np.random.default_rng(seed)
    people = rng.integers(1, 12)
    boxes = np.column_stack([rng.uniform(0, 90, (people, 2)), rng.uniform(20, 50, (people, 2))])
    kinds, flags = rng.choice([1] * len(classes) + classes, people), rng.random(people) < 0.85
    kinds[0], flags[0], names = 1, True, rng.permutation(3 * people)
    truth, tracks = [], []
    for frame in range(1, FRAMES + 1):
        boxes[:, :2] += rng.normal(0, 3, (people, 2))
        if rng.random() < 0.3:
            swapped = rng.choice(len(names), 2, replace=False)
            names[swapped] = names[swapped[::-1]]
        labelled, tracked = (rng.random(2) < 0.9) | (frame == 1)
        for n in range(people):
            if not gaps or (labelled and (frame == 1 or rng.random() < 0.9)):
                truth.append([frame, n, *boxes[n], flags[n], kinds[n], frame == 1 or rng.random() < 0.9])
            for name, chance in (names[n], 0.8), (names[n + people], 0.2):
                if tracked and (frame == 1 or rng.random() < chance):
                    tracks.append([frame, name, *(boxes[n] + rng.normal(0, 3, 4)), 1, -1, -1, -1])
    files = folder / "truth/s/gt/gt.txt", folder / "runs/r/data/s.txt"
    for file, rows in zip(files, (truth, tracks), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(file, np.array(rows, float), "%.10g", ",")
    return files


@pytest.mark.parametrize("rules", ["MOT15", "MOT17", "MOT20", "HT21"])
def test_agrees_with_trackeval(tmp_path, rules):
    heads = rules == "HT21"
    config = {"GT_FOLDER": str(tmp_path / "truth"), "TRACKERS_FOLDER": str(tmp_path / "runs"), "SKIP_SPLIT_FOL": True}
    config |= {"BENCHMARK": "HT" if heads else rules, "SEQ_INFO": {"s": FRAMES}, "PRINT_CONFIG": False}
    kind = trackeval.datasets.HeadTrackingChallenge if heads else trackeval.datasets.MotChallenge2DBox
    for seed in range(25):
        # TrackEval's head reader fails on a frame without ground truth.
        truth, tracks = random_scene(tmp_path, seed, [2, 3, 4] if heads else [2, 3, 6, 7, 8, 12], gaps=not heads)
        dataset = kind(config)
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("r", "s"), "pedestrian")
        known = {}
        for metric in trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity:
            known |= metric({"PRINT_CONFIG": False}).eval_sequence(data)
        scorer, rows = Scorer(read_truth(truth, rules)), read_boxes(tracks).rows
        expected = {ours: 100 * np.mean(known[theirs]) for ours, theirs in SHARES.items()}
        expected |= {ours: known[theirs] for ours, theirs in COUNTS.items()}
        measured = scorer.score(rows).metrics()
        assert {name: measured[name] for name in expected} == pytest.approx(expected), seed
        assert scorer.hota(rows).metrics()["HOTA"] == measured["HOTA"]


@pytest.mark.filterwarnings("ignore:Operation with tuple")
def test_agrees_with_motmetrics(tmp_path, monkeypatch):
    monkeypatch.setattr(np, "asfarray", lambda values: np.asarray(values, float), raising=False)  # gone in NumPy 2
    names = {"IDF1": "idf1", "MOTA": "mota", "IDSW": "num_switches", "FP": "num_false_positives", "FN": "num_misses"}
    names |= {"Frag": "num_fragmentations", "MT": "mostly_tracked"}
    for seed in range(10):
        truth, tracks = random_scene(tmp_path, seed, [1])
        loaded = motmetrics.io.loadtxt(truth, min_confidence=1), motmetrics.io.loadtxt(tracks)
        events = motmetrics.utils.compare_to_groundtruth(*loaded, "iou", distth=0.5)
        known = motmetrics.metrics.create().compute(events, metrics=list(names.values())).iloc[0]
        scorer, rows = Scorer(read_truth(truth, "MOT15")), read_boxes(tracks).rows
        measured = score_with_motmetrics(scorer, rows).metrics()
        for ours, theirs in names.items():
            assert measured[ours] == pytest.approx(known[theirs] * (100 if ours in SHARES else 1)), (seed, ours)
        assert scorer.score(rows).metrics()["IDF1"] == pytest.approx(100 * known["idf1"])


def scored(folder, truth, tracks, rules=None):
    (folder / "gt.txt").write_text(truth)
    (folder / "tracks.txt").write_text(tracks)
    return Scorer(read_truth(folder / "gt.txt", rules)).score(read_boxes(folder / "tracks.txt").rows).metrics()


@pytest.mark.parametrize(
    ("rules", "flag", "kind", "true_and_false"),
    [
        ("MOT17", 1, 1, (1, 0)),
        ("MOT17", 0, 1, (0, 1)),
        ("MOT17", 0, 7, (0, 0)),
        ("MOT17", 0, 6, (0, 1)),
        ("MOT20", 0, 6, (0, 0)),
        ("MOT15", 1, 7, (1, 0)),
        ("MOT15", 0, 7, (0, 1)),
        ("HT21", 1, 3, (0, 0)),
        ("DanceTrack", 1, 1, (1, 0)),
    ],
)
def test_flags_and_distractors_count_as_in_each_benchmark(tmp_path, rules, flag, kind, true_and_false):
    metrics = scored(tmp_path, f"1,0,5,5,20,40,{flag},{kind},1\n", "1,0,5,5,20,40,1\n", rules)
    assert (metrics["TP"], metrics["FP"]) == true_and_false


def test_empty_tracks_miss_everything(tmp_path):
    metrics = scored(tmp_path, "1,1,5,5,20,40,1\n2,1,5,5,20,40,1\n", "")
    assert [metrics[name] for name in ("HOTA", "MOTA", "IDF1", "FN", "ML")] == [0, 0, 0, 2, 1]


def test_an_id_is_one_box_a_frame(tmp_path):
    with pytest.raises(MotError, match="id 4 appears twice in frame 2 of the tracks"):
        scored(tmp_path, "1,1,5,5,20,40,1\n", "2,4,5,5,20,40,1\n2,4,50,5,20,40,1\n")


def test_memory_does_not_grow_with_the_square_of_the_ids(tmp_path):
    ids = 10_000  # each track spans two people, so all ids form one chain
    truth, tracks = ("".join(f"{n + 1},{(n + lag) // 2},5,5,20,40,1\n" for n in range(2 * ids)) for lag in (0, 1))
    scored(tmp_path, truth.split()[0], tracks.split()[0])  # loads the kernels
    tracemalloc.start()
    metrics = scored(tmp_path, truth, tracks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (metrics["IDF1"], metrics["IDSW"]) == (50, ids)
    assert peak < ids * ids / 2  # a byte for each couple of ids would be twice this
