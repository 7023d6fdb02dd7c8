"""A compressor, which becomes the command `mot shrink`."""

from dataclasses import dataclass

from mot_cli.api import Compressor, Job, MotError, Outcome, hookimpl, option

STEPS = 4


@dataclass(frozen=True)
class ShrinkOptions:
    smallest: float = option(0.5, "The smallest share of the input's sides to try.", low=0.1, high=0.95)


class Shrink(Compressor):
    """Takes the smallest input that stays within the accuracy budget."""

    Options = ShrinkOptions
    options: ShrinkOptions

    def run(self, job: Job) -> Outcome:
        steps, model = job.model.preprocess, job.model
        for step in range(STEPS):
            scale = self.options.smallest + (1 - self.options.smallest) * step / STEPS
            smaller = job.detector.resize(job.model, round(steps.width * scale), round(steps.height * scale))
            if smaller is None:
                raise MotError(f"a {job.model.detector} model's input cannot be resized")
            if job.judge(model := smaller).ok:
                break
        # The stage judges the result itself, and refuses one that is over the budget.
        return Outcome(model, {"scale": scale}, (f"The input is {scale:.0%} of its former size.",))


@hookimpl
def mot_compressor() -> type[Compressor]:
    return Shrink
