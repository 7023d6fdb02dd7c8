"""The commands that make a record again, from what it and its model's lineage say."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ..compression.budget import BUDGET_OF_A_STUDENT, BUDGET_WITH_LABELS, BUDGET_WITHOUT
from ..contracts import registry
from ..core.corruption import CLEAN, parse_corruption
from ..core.detection_settings import SETTINGS
from ..core.errors import MotError
from ..core.files import digest_file
from ..core.options import declared
from ..core.records import Json, Record
from ..steps import models
from ..steps.evaluation.conditions import is_scored, scoring_of, uncorrupted
from ..workspace.context import Context
from .compression import History
from .elements import Column, Listing, Section, Sheet
from .paths import word_without_folders
from .runs import Run, parts_of

MAX_LISTINGS = 12
Words = list[str]


class Unknown(Exception):
    """A stage read something that the record does not lead to."""


class Origins:
    """How each model is come by: from a file if the pipe read it, else by the stages that made it."""

    def __init__(self, histories: Mapping[str, History], context: Context) -> None:
        self.histories, self.context = histories, context
        self.notes: dict[str, None] = {}
        self._digests: dict[Path, str] = {}
        self._imports: dict[str, str | None] = {}

    def of(self, record: Record) -> tuple[list[Words], str | None]:
        """The commands that pipe the record's model on, or else what to give as `--model`."""
        history, digest = self.histories.get(record["model"]), record["model"]
        commands: list[Words] = []
        for at in reversed(range(len(history.stages) if history else 0)):
            if history is None or self.name(digest, record):
                break
            try:
                commands.insert(0, self._stage(history, at, record))
            except (Unknown, MotError):
                break
            if not (digest := history.stages[at].get("parent", "")):
                return commands, None
        start = self.name_or_digest(digest, record)
        if commands:
            commands[0] += ["--model", start]
        return commands, None if commands else start

    def name_or_digest(self, digest: str, record: Record) -> str:
        if name := self.name(digest, record):
            return name
        self.notes[
            f"The record does not say where all the inputs of model {models.short(digest)} are, so it goes by its "
            "digest, which needs this cache. mot export -o model.mot moves it to another machine."
        ] = None
        return digest

    def name(self, digest: str, record: Record) -> str | None:
        """The file or the built-in name that is this very model."""
        files = {path: Path(path) for path in record.get("inputs", ()) if path.lower().endswith(".mot")}
        families = {models.STARTER, *(history.detector for history in self.histories.values())}
        for name in families & registry.installed("detector").keys():
            files |= {name: packaged} if (packaged := registry.load("detector", name).packaged()) else {}
        for name, path in files.items():
            if path not in self._digests and path.is_file():
                self._digests[path] = digest_file(path)
            if self._digests.get(path) == digest:
                return name
        return None

    def _imported(self, file: str) -> str | None:
        """What the file gives without `--format`."""
        if file not in self._imports:
            self._imports[file] = None
            with suppress(MotError):
                self._imports[file] = models.find(file, None, self.context)
        return self._imports[file]

    def _stage(self, history: History, at: int, record: Record) -> Words:
        stage = history.stages[at]
        name, options = stage["stage"], stage.get("options", {})
        if name == "import":
            file = _input(stage["file"], record)
            descriptions = [path for path in record["inputs"] if path.lower().endswith(".toml")]
            if len(descriptions) > 1:
                raise Unknown
            unclear = not descriptions and self._imported(file) != stage["model"]
            return [name, file, *_flags({"format": history.detector if unclear else descriptions})]
        if not stage["model"] or "data" not in stage or len({str(item["frames"]) for item in stage["data"]}) != 1:
            raise Unknown
        known: dict[str | None, str | None] = {item["digest"]: item["path"] for item in record.get("data", ())}
        known[record.get("source_digest")] = record.get("source")
        flags = {
            "classes": ",".join(models.load(stage["model"], self.context).classes),
            "data": [known.get(item["digest"]) or _input(item["path"], record) for item in stage["data"]],
            "frames": _span(stage["data"][0]["frames"]),
            "seed": stage.get("seed"),
        }
        if name == "train":
            if "held out" not in stage["accuracy"]:
                flags["val"] = _input(next(iter(stage["accuracy"])), record)
            if teacher := stage["facts"].get("teacher"):
                flags["teacher"] = self.name_or_digest(teacher, record)
            given = {key: value if isinstance(value, bool) else str(value) for key, value in options.items()}
            return [name, *([] if stage.get("parent") else [history.detector]), *_flags(flags | given)]
        if any(declared(registry.load("compressor", name).Options)[key].kind is Path for key in options):
            raise Unknown
        labels, carried = _used_labels(stage), any(map(_used_labels, history.stages[:at]))
        flags |= {"labels": labels, "no_labels": carried and not labels, "target": stage.get("target")}
        unbudgeted = not all(each.get("enforced", True) for each in history.stages[:at])
        usual = BUDGET_WITH_LABELS if labels or "committee" in stage else BUDGET_WITHOUT
        if "committee" in stage:
            flags["teacher"] = [self.name_or_digest(each, record) for each in stage["committee"]["teachers"]]
            usual = BUDGET_OF_A_STUDENT if name == "distill" else usual
        if stage["budget"] != usual or (unbudgeted and stage["enforced"]):
            flags["max_drop"] = str(stage["budget"])
        return [name, *_flags(flags), *_sets({name: options})]


def commands(runs: Sequence[Run], histories: Mapping[str, History], reveal: bool, context: Context) -> Section:
    def command(words: Words) -> str:
        return shlex.join(["mot", *(words if reveal else map(word_without_folders, words))])

    origins, lines = Origins(histories, context), {}
    for run in (run for run in runs if not run.is_earlier):
        if study := run.record.get("sweep", {}).get("study"):
            lines[command(["sweep", str(study)])] = "Every cell"
        elif not run.error:
            try:
                pipe = list(_pipe(run.record, origins))
                lines.setdefault(" \\\n  | ".join(map(command, pipe)), run.title)
            except (Unknown, MotError):
                origins.notes[
                    f"No command for {run.title}: it was live, or its record does not lead to its inputs."
                ] = None
    text = (
        "For a POSIX shell, with the same mot.toml or none. The same machine gives the same digests, "
        "except from steps that rest on timings: prune --speedup, and the choice of engine."
    )
    if not reveal:
        text += " Files outside the working folder go by their names alone; mot report --reveal gives full paths."
    rows = [{"run": title, "command": line} for line, title in lines.items()]
    sheet = Sheet([Column("run", on_page=False), Column("command", on_page=False)], rows)
    section = Section("commands", "To reproduce this", text, (), sheet=sheet, notes=list(origins.notes)[:MAX_LISTINGS])
    section.listings = [Listing(row["run"] if len(rows) > 1 else "", row["command"]) for row in rows[:MAX_LISTINGS]]
    if len(rows) > MAX_LISTINGS:
        section.notes.append(f"The CSV file has {len(rows) - MAX_LISTINGS} more.")
    return section


def _pipe(record: Record, origins: Origins) -> Iterator[Words]:
    scoring = scoring_of(record)
    made, model = origins.of(record) if "model" in record else ([], None)
    earlier = list(parts_of(record.get("metrics", {}), "under"))
    if "live" in record:
        raise Unknown
    later: list[Words] = []
    if "detections" in record and "tracks" not in scoring:
        later.append(_run(record, origins, earlier[0] if earlier and "data" not in scoring else None))
    elif "tracks" in record and "tracks" not in scoring:
        raise Unknown
    if is_scored(record):
        later += _evals(record, scoring, earlier)
    if "bench" in record.get("metrics", {}) and record.keys() & {"source", "data"}:
        later.append(["bench"])
    if "bundle" in record:
        settings = {name: record.get(name) for name in ("target", "tracker", "binder")} | {"output": record["bundle"]}
        later.append(["deploy", *_flags(settings | _classes(record)), *_sets(record.get("options", {}))])
    if model and later:
        later[0] += ["--model", model]
    if not made and not later:
        raise Unknown
    return chain(made, later)


def _run(record: Record, origins: Origins, corrupt: str | None) -> Words:
    """`detect` or `track`."""
    flags = _classes(record) | {"frames": _span(record.get("frames")), "fps": record.get("fps")}
    if "model" in record:
        corrupt = corrupt or str(parse_corruption(record.get("corrupt")))
        flags |= {name: record.get(name) for name in SETTINGS}
        flags |= {} if corrupt == CLEAN else {"corrupt": corrupt, "seed": record.get("corrupt_seed")}
    elif "detection_files" in record:
        flags["detections"] = record["detection_files"]
        if "source" not in record:  # then only the stored table has the frame rate
            flags["fps"] = origins.context.table(record["detections"]).fps
    else:
        raise Unknown
    if "tracks" in record:
        flags |= {name: record.get(name) for name in ("tracker", "appearance", "binder", "offline")}
        flags["camera_motion"] = record.get("motion")
        flags["part_model"] = "part_model" in record and origins.name_or_digest(record["part_model"], record)
    words = ["track" if "tracks" in record else "detect", *filter(None, [record.get("source")])]
    options = {name: values for name, values in record.get("options", {}).items() if name != record.get("target")}
    return [*words, *_flags(flags), *_sets(options)]


def _evals(record: Record, scoring: Mapping[str, Json], earlier: Sequence[str]) -> Iterator[Words]:
    flags = uncorrupted(scoring)
    flags |= {"frames": _span(scoring.get("frames"))} | _classes(record if "data" in scoring else scoring)
    fields = scoring if "data" in scoring else record
    for at, corrupt in enumerate([*earlier, str(parse_corruption(fields.get("corrupt")))]):
        again = corrupt != CLEAN if "data" in scoring else at > 0
        yield ["eval", *_flags(flags | ({"corrupt": corrupt, "seed": fields.get("corrupt_seed")} if again else {}))]


def _used_labels(stage: Mapping[str, Json]) -> bool:
    return any("AP50" in scores for scores in stage.get("accuracy", {}).values())


def _flags(values: Mapping[str, object]) -> Words:
    """What is false or empty is left out."""
    words = []
    for name, value in values.items():
        for each in filter(None, value if isinstance(value, list) else [value]):
            words += ["--" + name.replace("_", "-"), *([] if each is True else [str(each)])]
    return words


def _sets(options: Mapping[str, Mapping[str, object]]) -> Words:
    pairs = ((f"{plugin}.{name}", value) for plugin, values in options.items() for name, value in values.items())
    return _flags({"set": [f"{name}={value}" for name, value in pairs if value is not None]})


def _classes(fields: Mapping[str, Json]) -> dict[str, object]:
    return {"classes": ",".join(map(str, fields.get("classes", ())))}


def _span(frames: Sequence[int | None] | None) -> str | None:
    return f"{frames[0]}:{frames[1] or ''}" if frames and list(frames) != [1, None] else None


def _input(name: str, record: Record) -> str:
    """A lineage has only the names of files, and the record has the paths of those that its pipe read."""
    paths = [path for path in record.get("inputs", ()) if Path(path).name == name]
    if len(paths) != 1:
        raise Unknown
    return paths[0]
