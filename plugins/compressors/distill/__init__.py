"""A new, small model for one camera, taught by a committee."""

from dataclasses import dataclass

from mot_cli.api import Compressor, Job, Outcome, hookimpl, option


@dataclass(frozen=True)
class DistillOptions:
    speedup: float | None = option(None, "be this many times faster on one core or the target", low=0.01, high=10_000)
    effort: float = option(1.0, "scales the number of training steps", low=0.001, high=1000)


class Distill(Compressor):
    """Teaches a small new model to find this footage's people, faster and better than the model that you bring."""

    Options = DistillOptions

    @property
    def trains(self) -> bool:
        return True

    @property
    def uses_timings(self) -> bool:
        return True

    @property
    def makes_new_network(self) -> bool:
        return True

    def run(self, job: Job) -> Outcome:
        from .search import distill

        return distill(job, self.options)


@hookimpl
def mot_compressor() -> type[Compressor]:
    return Distill
