"""Whether a model reaches a speed-up, by timings that other work on the machine may disturb."""

from mot_cli.api import Job, Model

MARGIN = 1.06  # on a speed-up, so that it holds when it is measured again
CLOSE = 1.3  # within this factor of the goal, one reading is not trusted


class Clock:
    def __init__(self, job: Job, goal: float) -> None:
        self.job, self.goal = job, goal
        self._before = job.latency(job.model)
        self._known: dict[tuple[bytes, ...], float] = {}

    def speedup(self, model: Model) -> float:
        """A machine's load comes and goes, so a reading that decides is compared with the original's next to it."""
        if (key := tuple(model.graphs.values())) not in self._known:
            after = self.job.latency(model)
            speedup = self._before / after
            if speedup > self.goal / CLOSE:
                self._before = self.job.latency(self.job.model)
                readings = [speedup, self._before / after]
                if min(readings) < self.goal * CLOSE:
                    readings.append(self._before / self.job.latency(model))
                speedup = sorted(readings)[(len(readings) - 1) // 2]
            self._known[key] = speedup
        return self._known[key]

    def met(self, model: Model) -> bool:
        return self.speedup(model) >= self.goal * MARGIN
