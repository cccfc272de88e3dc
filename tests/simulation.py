"""A simulated solver with known parameter effects, which reports run times without waiting."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from algofit.core.family import Demo
from algofit.core.instances import Instance, hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Choice, Space


class IntegerProblem:
    """Each instance is an integer, which seeds its difficulty."""

    formats = "numbers"
    generators: ClassVar = {}

    def adopt(self, data, name):
        return Instance(name, data, hash_bytes(str(data).encode()))


@dataclass(frozen=True)
class SimulatedFamily:
    """Thirty parameters: two large speedups, six small ones, and many slowdowns."""

    world: int = 0
    noise: float = 0.2
    # "crash" or "lie" (a wrong answer): what p0=1, the largest gain, does on 10% of instances.
    flaw: str = ""

    name: ClassVar = "simulated"
    problem: ClassVar = IntegerProblem()
    metric: ClassVar = Metric("CPU time", "minimize", "geometric", "time")
    space: ClassVar = Space(*(Choice(f"p{i}", (0, 1, 2)) for i in range(30)))
    demo: ClassVar = Demo("", 0, 0)

    @cached_property
    def effects(self):
        rng = np.random.default_rng(self.world)
        effects = rng.choice([0, 0, 0, 0.03, 0.1, 0.4], (30, 3))
        effects[:, 0] = 0
        effects[:8, 1] = -0.9, -0.4, -0.1, -0.08, -0.06, -0.05, -0.04, -0.03
        return effects

    def compute_log_time(self, configuration):
        return sum(self.effects[int(name[1:]), value] for name, value in configuration.items())

    def run(self, data, setting, seed, time_limit_s):
        difficulty = np.random.default_rng(data).normal(0, 0.6)
        noise_sample = np.random.default_rng([data, seed, *setting.values()]).standard_t(6)
        seconds = math.exp(difficulty + self.compute_log_time(setting) + self.noise * noise_sample)
        active_flaw = self.flaw if setting["p0"] == 1 and data % 10 == 0 else ""
        if active_flaw == "crash":
            raise RuntimeError("planted crash")
        if seconds > time_limit_s:
            return Outcome(time_limit_s, "timeout", time_limit_s)
        optimum = data + (active_flaw == "lie")
        return Outcome(seconds, "ok", seconds, answer=Answer("optimal", optimum, optimum))
