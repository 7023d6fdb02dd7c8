"""A model: named ONNX graphs, cut at the raw head maps where they have any, and their description."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from .advice import TEACH_INSTEAD
from .detection_settings import MIN_SCORE as MIN_SCORE
from .errors import MotError

if TYPE_CHECKING:
    from .records import Json

FORMAT = 1
MAIN = "main"
CANDIDATES = "candidates"
"""The name of a graph's first dimension, if it takes a batch of any size."""
KEEPS_ASPECT = "keeps_aspect"
"""A key of `Model.head`: the model must not be padded, yet wants the frame's aspect, and so its input follows that."""
MAX_BYTES = 2**31  # protobuf's own limit for one graph
_INNER = ("original", "student")


@dataclass(frozen=True)
class Preprocess:
    """How a frame becomes the input: fitted to width x height, then (pixel - mean) / std on the 0-255 scale."""

    width: int
    height: int
    channels: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    fit: Literal["corner", "centre", "stretch"] = "corner"
    """`corner` and `centre` keep the aspect and pad: right and below, or all round."""
    padding: int = 114

    def __str__(self) -> str:
        fit = {"corner": f"padded with {self.padding} right and below", "stretch": "stretched"}.get(
            self.fit, f"centred and padded with {self.padding}"
        )
        mean, std = (", ".join(f"{v:g}" for v in dict.fromkeys(values)) for values in (self.mean, self.std))
        scale = "0-255" if (mean, std) == ("0", "1") else f"minus ({mean}), over ({std})"
        return f"{self.width}x{self.height} {self.channels.upper()}, {scale}, {fit}"


@dataclass(frozen=True)
class Model:
    """Never changed in place: derive another with `dataclasses.replace` or `with_graph`."""

    detector: str
    """The name of the detector plugin that decodes it."""
    graphs: Mapping[str, bytes]
    """Serialized ONNX with static shapes, and a batch of 1 or CANDIDATES. A detector of one graph calls it MAIN."""
    preprocess: Preprocess
    classes: tuple[str, ...]
    head: Mapping[str, "Json"] = field(default_factory=dict)
    """JSON values that only the detector plugin reads."""
    precision: Literal["float", "int8", "mixed"] = "float"
    float_graphs: Mapping[str, bytes] = field(default_factory=dict)
    """For a quantized model, the float graphs that it was made from."""
    ranges: Mapping[str, "Json"] = field(default_factory=dict)
    """For a quantized model, JSON values by graph: what it takes to quantize `float_graphs` again."""
    lineage: tuple[Mapping[str, "Json"], ...] = ()
    """One JSON object for each stage that made it, oldest first."""
    original: "Model | None" = None
    """The fallback: the model that the user brought, after the lossless rewrites. It takes over if this one drifts."""
    taught: bool = False
    """Whether it learnt from labels rather than by imitating its original. It may then be of another family, and
    rightly see people whom the original misses."""
    student: "Model | None" = None
    """For a taught model that has been compressed since, the taught one as it was. See `yardstick`."""
    run_only: bool = False
    """Whether its graph can only be run, and not pruned, quantized, trained or lowered. See `check_changeable`."""

    def check_changeable(self, change: str) -> None:
        """Refuse a graph that can only be run. `change` ends the sentence "it cannot be ...", as "pruned" does."""
        if self.run_only:
            kind = "gives finished boxes" if self.precision == "float" else "is quantized already"
            raise MotError(
                f"this model's graph {kind} and runs only as it is, so it cannot be {change}; {TEACH_INSTEAD}"
            )

    @property
    def yardstick(self) -> "Model":
        """The float model of its own family that a further compression imitates, and counts its loss against."""
        earlier = self.student if self.taught else self.original
        return earlier or replace(self.as_float(), original=None, taught=False)

    @property
    def held_to_budget(self) -> bool:
        """False after a stage that only reported its loss, and so may have spent the budget already."""
        return all(entry.get("enforced", True) for entry in self.lineage)

    def learnt_from(self, source: str | None, first: int, last: int) -> bool:
        """Whether a stage was given any of these frames of the source with this digest."""
        spans = (item["frames"] for entry in self.lineage for item in entry.get("data", ()) if item["digest"] == source)
        return any(start <= last and first <= (end or last) for start, end in spans)

    def with_graph(self, graph: bytes, name: str = MAIN) -> "Model":
        return replace(self, graphs={**self.graphs, name: graph})

    def as_float(self) -> "Model":
        """The float form of a quantized model; a float model is returned as it is, and so is one without that form."""
        if self.precision == "float" or self.run_only:
            return self
        return replace(self, graphs=self.float_graphs, precision="float", float_graphs={}, ranges={})

    def to_bytes(self) -> bytes:
        """A `.mot` file: a zip archive whose bytes depend on the content alone."""
        description = {"format": FORMAT, "preprocess": asdict(self.preprocess)}
        for name in ("detector", "classes", "head", "precision", "ranges", "lineage"):
            description[name] = getattr(self, name)
        # These are left out unless set, so that other models keep their digests.
        description |= {name: True for name in ("run_only", "taught") if getattr(self, name)}
        members = {"model.json": json.dumps(description, indent=1).encode()}
        members |= {f"graphs/{name}.onnx": graph for name, graph in self.graphs.items()}
        members |= {f"float/{name}.onnx": graph for name, graph in self.float_graphs.items()}
        members |= {f"{name}.mot": inner.to_bytes() for name in _INNER if (inner := getattr(self, name))}
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, where: str = "the model") -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                # Cut off, the file would open as the archive nested in it: the original model.
                if archive.getinfo("model.json").header_offset:
                    raise zipfile.BadZipFile("cut off")
                # One wrong length in the directory hides the members after it, and no checksum covers that.
                if len(archive.infolist()) != struct.unpack_from("<H", data, data.rfind(b"PK\5\6") + 10)[0]:
                    raise zipfile.BadZipFile("members are missing")
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise MotError(f"{where}: larger than the limit of {MAX_BYTES >> 30} GiB")
                members = {name: archive.read(name) for name in archive.namelist()}
            return cls._from_members(members, where)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise MotError(f"{where}: damaged, or not a .mot file ({error})") from None

    @classmethod
    def _from_members(cls, members: Mapping[str, bytes], where: str) -> "Model":
        def graphs(folder: str) -> dict[str, bytes]:
            names = [name for name in members if name.startswith(folder)]
            return {name.removeprefix(folder).removesuffix(".onnx"): members[name] for name in names}

        fields = json.loads(members["model.json"])
        if (version := fields.pop("format")) != FORMAT:
            raise MotError(f"{where}: has format {version}, and this release reads {FORMAT}; upgrade mot")
        steps = fields["preprocess"]
        fields["preprocess"] = Preprocess(**steps | {"mean": tuple(steps["mean"]), "std": tuple(steps["std"])})
        fields["classes"], fields["lineage"] = tuple(fields["classes"]), tuple(fields["lineage"])
        fields |= {name: cls.from_bytes(members[f"{name}.mot"], where) for name in _INNER if f"{name}.mot" in members}
        return cls(graphs=graphs("graphs/"), float_graphs=graphs("float/"), **fields)
