"""Structured channel pruning, with recovery."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mot_cli.api import MAIN, Compressor, Job, Model, MotError, Outcome, hookimpl, option


@dataclass(frozen=True)
class PruneOptions:
    speedup: float | None = option(None, "be this many times faster on one core or the target", low=1.01, high=100)
    ratio: float | None = option(None, "remove this share of the channels, whatever the loss", low=0, high=0.99)
    ratios: Path | None = option(None, 'a TOML file of "layer" = ratio lines, in place of --ratio')  # noqa: RUF009
    criterion: Literal["activation", "l1", "l2", "fpgm"] = option("activation", "which of a layer's channels go first")
    strategy: Literal["sensitivity", "uniform", "layerwise"] = option("sensitivity", "how many go from each layer")
    recovery: Literal["auto", "finetune", "none"] = option(
        "auto", "auto refits and trains; finetune is the paper's 20 epochs on labels"
    )
    effort: float = option(1.0, "scales the number of training steps", low=0, high=1000)


class Prune(Compressor):
    """Removes channels and recovers the accuracy: to a speed-up, by a ratio, or as far as the budget allows."""

    Options = PruneOptions

    def __init__(self, options: PruneOptions) -> None:
        super().__init__(options)
        goals = [f"--{name}" for name in ("speedup", "ratio", "ratios") if getattr(options, name) is not None]
        if len(goals) > 1:
            raise MotError(f"{' and '.join(goals)} each say how far to prune; give only one")
        if options.ratios and options.strategy == "uniform":
            raise MotError("--ratios gives each layer its own ratio; leave out --strategy uniform")

    @property
    def trains(self) -> bool:
        return True

    @property
    def needs_labels(self) -> bool:
        """A search that went by agreement would refuse models that find as many people as the original does."""
        return self.enforces_budget and self.options.recovery == "auto"

    @property
    def uses_timings(self) -> bool:
        return self.options.speedup is not None

    @property
    def enforces_budget(self) -> bool:
        return self.options.ratio is None and self.options.ratios is None

    def check(self, model: Model) -> None:
        from mot_cli.api.training import check_trainable

        options = self.options
        if options.recovery == "finetune" and list(model.graphs) != [MAIN]:
            raise MotError("--recovery finetune is for a single graph; use --recovery auto, or follow with `mot train`")
        surveyed = options.criterion == "activation" or (options.strategy == "sensitivity" and not options.ratios)
        if surveyed or options.recovery != "none":
            check_trainable(model)

    def run(self, job: Job) -> Outcome:
        if self.options.recovery == "finetune" and not job.labels:
            raise MotError("--recovery finetune learns from ground truth; add --labels, or use --recovery auto")
        from .search import prune

        return prune(job, self.options)


@hookimpl
def mot_compressor() -> type[Compressor]:
    return Prune
