"""What `everything.py` times: lines of sh, in which $N is 1 for the small job and 10 for the large one."""

from dataclasses import dataclass

FRAMES = 50  # of 1080p video, in the small job
CLIP = '"$VIDEO" --frames 1:$LAST'
YOLOX = '--model "$YOLOX" --classes person'
LEARN = f"{YOLOX} --data {CLIP}"
BOXES = '"$INPUTS/dance$N"'
ZONES = "--zone line=0.5,0,0.5,1 --zone area=0,0.5,1,0.5,1,1,0,1"
API = """python -c 'import mot_cli, os
video, model, last = (os.environ[name] for name in ("VIDEO", "YOLOX", "LAST"))
record = mot_cli.track(source=video, model=model, classes="person", frames="1:" + last, output="tracks.txt")
mot_cli.report(mot_cli.count(mot_cli.evaluate(record), zones=dict(line=[[0.5, 0], [0.5, 1]])))'"""

# The mirror has made-up weights, which the published digests would refuse.
UNPINNED = """mot() { python -c '
from mot_cli.cli import main
from mot_plugins.detectors.published import YoloxNano, YoloxS
for each in YoloxNano, YoloxS:
    each.weights_url = each.weights_url.partition("#")[0]
main()' "$@"; }"""

# What a case may need before its clock starts. Each leaves its record in `record`, and its results in the cache.
BEFORE = {
    "video": f"mot track {CLIP} --classes person,head --detect-rate all",
    "boxes": f"mot track {BOXES}",
    "heads": f"mot track {BOXES} --detections person={BOXES}/det/det.txt --detections head={BOXES}/det/heads.txt",
    "scores": f"mot track {CLIP} --classes person | mot eval",
    "model": 'mot import "$INPUTS/$WEIGHTS.pth" --classes person',
    "bundle": f'mot deploy --target cpu {YOLOX} --source "$VIDEO"',
    "int8": f'mot quantize {YOLOX} --data "$VIDEO" --frames 1:{FRAMES} --method ptq --images 4 --max-drop 1',
    "scene": "mot init .",
}


@dataclass(frozen=True)
class Case:
    """`job` is what grows tenfold, if anything does. A case that `streams` should not need more memory for that."""

    line: str
    job: str | None = None
    before: str | None = None
    streams: bool = False
    trains: bool = False
    repeats: bool = True
    """Whether a second run is timed, which finds the first one's results in the cache."""


CASES = {
    "help": Case("mot --help", repeats=False),
    "init": Case("mot init first", repeats=False),
    "first-run": Case('NUMBA_CACHE_DIR="$PWD/kernels" mot track --video seen.mp4 | mot eval', before="scene"),
    "plugins": Case("mot plugins", repeats=False),
    "doctor": Case("mot doctor", repeats=False),
    "import": Case('mot import "$INPUTS/$WEIGHTS.pth" --classes person', "weights"),
    "pull": Case(UNPINNED + '; mot pull $ARCHITECTURE --mirror "$MIRROR"', "weights"),
    "show": Case("mot show < record", "weights", "model"),
    "export-model": Case("mot export -o model.onnx < record", "weights", "model"),
    "train": Case(
        f"mot train --model starter --classes person --data {CLIP} --steps $((3 * N))", "frames, steps", trains=True
    ),
    "distill": Case(f"mot distill {LEARN} --speedup 8 --effort 0.02 --max-drop 1", "frames", trains=True),
    "prune": Case(f"mot prune {LEARN} --ratio 0.1 --strategy uniform --effort 0.02", "frames", trains=True),
    "quantize": Case(f"mot quantize {LEARN} --method ptq --images $((2 * N)) --max-drop 1", "frames"),
    "detect": Case(f"mot detect {CLIP} -o boxes.txt", "frames", streams=True),
    "track": Case(f"mot track {CLIP} {YOLOX} -o tracks.txt", "frames", streams=True),
    "track-video": Case("mot track --video seen.mp4 < record", "frames", "video", streams=True),
    "track-blur": Case("mot track --video seen.mp4 --blur < record", "frames", "video", streams=True),
    "track-boxes": Case(f"mot track {BOXES} -o tracks.txt", "boxes"),
    "bind": Case("mot bind < record", "boxes", "heads"),
    "eval": Case("mot eval < record", "boxes", "boxes"),
    "eval-model": Case(f"mot eval {LEARN}", "frames", streams=True),
    "count": Case(f"mot count {ZONES} -o counts.csv --heatmap heat.png < record", "boxes", "boxes"),
    "export": Case("mot export -o tracks.csv < record", "boxes", "boxes"),
    "report": Case("mot report < record", "frames", "scores"),
    "tune": Case('mot tune "$DANCE"/dancetrack00[01]4 --trials $((3 * N))', "trials"),
    "sweep": Case('mot sweep "$INPUTS/study$N.toml"', "frames"),
    "bench": Case(f'mot bench "$VIDEO" --frames 1:$((10 * N)) {YOLOX}', "frames", repeats=False),
    "deploy": Case("mot deploy --target cpu < record", "frames", "video", streams=True),
    "deploy-kv260": Case('mot deploy --target kv260 --source "$VIDEO" < record', before="int8"),
    "selftest": Case("bundle/selftest", before="bundle", repeats=False),
    "bundle": Case(f"bundle/run {CLIP} -o tracks.txt", "frames", "bundle", streams=True, repeats=False),
    "serve": Case(  # until its camera runs, and then to its end
        "mot serve --port 0 2> log & until grep -qs frames/s log; do kill -0 $! || break; sleep 0.02; done;"
        " kill $!; wait $!; status=$?; cat log >&2; exit $status",
        before="scene",
    ),
    "cache": Case(
        "mot cache tag kept < record && mot cache list && mot cache verify && mot cache untag kept && mot cache gc",
        "weights",
        "model",
        repeats=False,
    ),
    "pipe": Case(
        f"mot track {CLIP} --classes person | mot eval | mot count {ZONES} | mot report | mot deploy --target cpu",
        "frames",
    ),
    "python": Case(API, "frames"),
}
