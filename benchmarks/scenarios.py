"""The six tuning scenarios on which algofit and other configurators are compared.

minisat    MiniSat 2.2 on SATLIB's uf225: 50 training and 50 held-out formulas
scip       SCIP without presets on generated independent sets of 250 vertices: 50 and 40
evolution  SciPy's differential evolution with 3,000 evaluations, by quality: 50 and 50 functions
valley     simulated: 12 mostly numerical parameters that interact
switches   simulated: 50 categorical parameters, of which few matter, some only in pairs
branches   simulated: four algorithms with conditional parameters, and discontinuities

A simulated scenario is resampled for each seed, and is evaluated without noise.
"""

import gzip
import math
import resource
import subprocess
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import algofit
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.registry import make_family
from algofit.core.space import Choice, Configuration, Real, Space

PAR10 = Metric("CPU time", "minimize", "par10", "time")
RUN_BUDGET = 300
"""The budget, in seconds, of a scenario whose default takes about one second per run."""


@dataclass(frozen=True)
class Scenario:
    """A configuration space, a target algorithm, instances, and a budget in target CPU seconds."""

    space: Space
    run: Callable[[Any, Configuration, int, float], Outcome]
    train: Sequence[Any]
    test: Sequence[Any]
    time_limit_s: float
    budget_s: float
    metric: Metric = PAR10
    compute_expected_score: Callable[[Configuration], float] | None = None

    def evaluate_held_out(self, configuration: Configuration) -> float:
        """Return the mean score of `configuration` on the held-out instances."""
        if self.compute_expected_score:
            return self.compute_expected_score(configuration)
        outcomes = (
            self.run(x, configuration, k + 1, self.time_limit_s) for k, x in enumerate(self.test)
        )
        return float(np.mean([self.metric.score(o, self.time_limit_s) for o in outcomes]))


def build_timed_outcome(seconds: float, limit_s: float) -> Outcome:
    """Return the outcome of a run that needs `seconds`, which is a timeout from `limit_s` on."""
    if seconds >= limit_s:
        return Outcome(limit_s, "timeout", limit_s)
    return Outcome(seconds, "ok", seconds)


def build_integer_parameter(name: str, low: int, high: int, default: int, **options: Any) -> Real:
    """Return an integer parameter that ranges from `low` to `high`."""
    return Real(name, low, high, default, decimals=0, **options)


def build_minisat_scenario(data: Path, directory: Path, _: int) -> Scenario:
    """Return the MiniSat scenario. Each test formula is solved under two variable permutations."""
    on, off, simplifying = ("on", "off"), ("off", "on"), {"pre": ("on",)}
    space = Space(
        Choice("luby", on),
        Choice("rnd-init", off),
        Real("rnd-freq", 0, 0.2, 0.0),
        Real("rinc", 1.1, 4, 2.0),
        build_integer_parameter("rfirst", 10, 10_000, 100, log=True),
        Real("var-decay", 0.7, 0.999, 0.95),
        Real("cla-decay", 0.9, 0.9999, 0.999),
        Real("gc-frac", 0.05, 0.8, 0.2),
        Choice("phase-saving", (2, 0, 1)),
        Choice("ccmin-mode", (2, 0, 1)),
        Choice("pre", on),
        Choice("elim", on, when=simplifying),
        Choice("asymm", off, when=simplifying),
    )

    def run(path: Path, configuration: Configuration, seed: int, limit_s: float) -> Outcome:
        flags = [
            {"on": f"-{name}", "off": f"-no-{name}"}.get(value, f"-{name}={value}")
            for name, value in configuration.items()
        ]
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command, used_s = ["minisat", "-verb=0", f"-rnd-seed={seed + 1}", *flags, path], 0.0
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            while child.poll() is None and used_s < limit_s:
                time.sleep(0.004)
                used_s = sum(child.cpu_times()[:2])
            if child.poll() is None:
                child.kill()
                return build_timed_outcome(limit_s, limit_s)
        assert child.returncode == 10, command
        return build_timed_outcome(
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s, limit_s
        )

    def write_permuted_copy(path: Path, copy: int) -> Path:
        if not (target := directory / f"{path.name}-{copy}.cnf").exists():
            lines = gzip.decompress(path.read_bytes()).decode().splitlines()
            clauses = np.loadtxt(lines, int, comments=("c", "p"))
            names = np.r_[0, 1 + np.random.default_rng(copy).permutation(225)]
            header = f"p cnf 225 {len(clauses)}"
            np.savetxt(
                target, np.sign(clauses) * names[abs(clauses)], "%d", header=header, comments=""
            )
        return target

    files = sorted((data / "uf225").iterdir())
    test = [write_permuted_copy(path, copy) for path in files[1::2] for copy in range(2)]
    return Scenario(space, run, files[::2], test, time_limit_s=3, budget_s=50)


def build_scip_scenario(_: Path, directory: Path, __: int) -> Scenario:
    """Return the SCIP scenario, which uses the configuration space of the `scip` family."""
    family = make_family("scip")
    if not (graphs := directory / "independent-set").exists():
        algofit.generate("independent-set", graphs, count=90, size=250, seed=7)
    files = [family.problem.read(path)[0].data for path in sorted(graphs.iterdir())]
    return Scenario(family.space, family.run, files[:50], files[50:], time_limit_s=5, budget_s=60)


def build_evolution_scenario(*_: object) -> Scenario:
    """Return the scenario of minimising shifted, rotated test functions in ten dimensions.

    The score is log10 of the error. Every run is charged one second.
    """
    from scipy.optimize import differential_evolution
    from scipy.stats import ortho_group

    strategies = ("best1", "rand1", "randtobest1", "currenttobest1", "best2", "rand2")
    space = Space(
        Choice("strategy", strategies),
        Choice("crossover", ("bin", "exp")),
        build_integer_parameter("popsize", 1, 30, 15, log=True),
        Real("mutation", 0.1, 1.2, 0.5),
        Choice("dither", ("on", "off")),
        Real("spread", 0.01, 0.75, 0.5, when={"dither": ("on",)}),
        Real("recombination", 0, 1, 0.7),
        Choice("init", ("latinhypercube", "halton", "random")),
    )
    test_functions = (
        lambda z: (10 ** np.linspace(0, 2, 10)[:, None] * z**2).sum(0),
        lambda z: (100 * ((z[:-1] + 1) ** 2 - z[1:] - 1) ** 2 + z[:-1] ** 2).sum(0),
        lambda z: (z**2 + 1 - np.cos(2 * np.pi * z)).sum(0),
        lambda z: (abs(z) ** np.linspace(2, 6, 10)[:, None]).sum(0) ** 0.5,
        lambda z: abs(z).sum(0),
    )

    def run(instance_index: int, configuration: Configuration, seed: int, _: float) -> Outcome:
        rng = np.random.default_rng(instance_index)
        shift, rotation = rng.uniform(-4, 4, (10, 1)), ortho_group.rvs(10, random_state=rng)
        min_mutation = configuration["mutation"]
        result = differential_evolution(
            lambda x: test_functions[instance_index % 5](rotation @ (x - shift)),
            [(-5, 5)] * 10,
            strategy=configuration["strategy"] + configuration["crossover"],
            maxiter=300 // configuration["popsize"] - 1,
            popsize=configuration["popsize"],
            mutation=(min_mutation, min_mutation + configuration["spread"])
            if "spread" in configuration
            else min_mutation,
            recombination=configuration["recombination"],
            init=configuration["init"],
            rng=np.random.default_rng([instance_index, seed]),
            tol=0,
            polish=False,
            updating="deferred",
            vectorized=True,
        )
        return Outcome(math.log10(result.fun + 1e-8), "ok", 1.0)

    metric = Metric("error", "minimize", worst=None)
    return Scenario(space, run, range(50), range(50, 100), math.inf, RUN_BUDGET, metric)


@dataclass(frozen=True)
class SimulatedSolver:
    """A synthetic target whose log run time is `log_time_function` plus random effects.

    Each instance has its own difficulty and parameter sensitivities. Each run adds Student-t noise
    with the scale `noise`.
    """

    space: Space
    log_time_function: Callable[[Configuration], float]
    noise: float
    scenario_seed: int

    @cached_property
    def _default_log_time(self) -> float:
        return self.log_time_function(self.space.build_configuration())

    def _compute_median_log_time(self, instance_index: int, configuration: Configuration) -> float:
        rng = np.random.default_rng([self.scenario_seed, instance_index])
        difficulty, sensitivities = rng.normal(0, 0.7), rng.normal(0, 0.08, len(self.space.free))
        distances = [
            abs(normalize_value(p, configuration) - normalize_value(p, {})) for p in self.space.free
        ]
        return (
            self.log_time_function(configuration)
            - self._default_log_time
            + difficulty
            + sensitivities @ distances
            - 0.4
        )

    def run(
        self, instance_index: int, configuration: Configuration, seed: int, limit_s: float
    ) -> Outcome:
        """Simulate one run of `configuration`, deterministically for each instance and `seed`."""
        key = zlib.crc32(repr([configuration.get(p.name) for p in self.space]).encode())
        standard_noise = np.random.default_rng([instance_index, seed, key]).standard_t(8)
        log_time = self._compute_median_log_time(instance_index, configuration)
        return build_timed_outcome(math.exp(log_time + self.noise * standard_noise), limit_s)

    def compute_expected_score(self, configuration: Configuration) -> float:
        """Return the mean PAR10 over 100 held-out instances and a fixed sample of the noise."""
        median_log_times = np.array(
            [
                self._compute_median_log_time(instance_index, configuration)
                for instance_index in range(1000, 1100)
            ]
        )
        standard_noise = np.random.default_rng(0).standard_t(8, (400, 100))
        seconds = np.exp(median_log_times + self.noise * standard_noise)
        return float(np.where(seconds < 30, seconds, 300).mean())

    def build_scenario(self) -> Scenario:
        """Return the scenario of tuning this solver, whose default takes about one second."""
        return Scenario(
            self.space,
            self.run,
            range(100),
            (),
            30,
            RUN_BUDGET,
            compute_expected_score=self.compute_expected_score,
        )


def normalize_value(parameter: Choice | Real, configuration: Configuration) -> float:
    """Return the value of `parameter` in `configuration`, scaled to [0, 1]."""
    value = configuration.get(parameter.name, parameter.default)
    if isinstance(parameter, Choice):
        return parameter.values.index(value) / (len(parameter.values) - 1)
    return parameter.normalize_value(value)


def sample_numeric_parameters(
    prefix: str, count: int, rng: np.random.Generator, **options: Any
) -> list[Real]:
    """Return `count` numerical parameters of four types, with random defaults."""
    kinds = (
        Real("", 0, 1, 0),
        Real("", 1e-4, 10, 1, log=True),
        build_integer_parameter("", 1, 1000, 1, log=True),
        build_integer_parameter("", 0, 50, 0),
    )
    templates = [kinds[k % 4] for k in range(count)]
    return [
        replace(
            p, name=f"{prefix}{k}", default=p.interpolate_value(rng.uniform(0.1, 0.9)), **options
        )
        for k, p in enumerate(templates)
    ]


def build_convex_function(
    parameters: list[Real], depth: float, rng: np.random.Generator
) -> Callable:
    """Return a partly rotated convex function whose minimum is up to `depth` below the default."""
    count, start = len(parameters), np.array([normalize_value(p, {}) for p in parameters])
    best = np.clip(start + rng.normal(0, 0.35, count), 0, 1)
    axes = np.eye(count) + rng.normal(0, 0.5 / math.sqrt(count), (count, count))
    widths = rng.permutation(np.geomspace(0.4, 4, count))

    def compute_unscaled_value(point: np.ndarray) -> float:
        return float(np.sum(np.sqrt(0.2 + (widths * (axes @ (point - best))) ** 2) - 0.2**0.5))

    scale = depth / max(compute_unscaled_value(start), 0.5)
    return lambda configuration: (
        scale
        * compute_unscaled_value(np.array([normalize_value(p, configuration) for p in parameters]))
    )


def build_valley_scenario(_: Path, __: Path, scenario_seed: int) -> Scenario:
    """Return a scenario with eight interacting numerical and four categorical parameters."""
    rng = np.random.default_rng([scenario_seed, 1])
    reals = sample_numeric_parameters("x", 8, rng)
    choices = [Choice(f"c{k}", (0, 1, 2)) for k in range(4)]
    convex_function = build_convex_function(reals, 1.3, rng)
    effects = rng.normal(0.1, 0.25, (4, 3)) * [0, 1, 1]

    def compute_log_time(configuration: Configuration) -> float:
        return convex_function(configuration) + sum(
            effects[k, configuration[f"c{k}"]] for k in range(4)
        )

    return SimulatedSolver(
        Space(*reals, *choices), compute_log_time, 0.5, scenario_seed
    ).build_scenario()


def build_switches_scenario(_: Path, __: Path, scenario_seed: int) -> Scenario:
    """Return a scenario with 50 categorical parameters. 10% of changes help, and 40% hurt."""
    rng = np.random.default_rng([scenario_seed, 2])
    choices = [Choice(f"c{k}", tuple(range(rng.integers(2, 5)))) for k in range(50)]
    signs = rng.choice([-1, 0, 1], (50, 4), p=[0.1, 0.5, 0.4])
    effects = signs * rng.exponential(0.17, (50, 4)) * [0, 1, 1, 1]
    pairs = [(*rng.choice(50, 2, replace=False), rng.normal(0, 0.3)) for _ in range(15)]

    def compute_log_time(configuration: Configuration) -> float:
        values = [configuration[choice.name] for choice in choices]
        interaction_effect = sum(effect for a, b, effect in pairs if values[a] and values[b])
        return effects[range(50), values].sum() + interaction_effect

    return SimulatedSolver(Space(*choices), compute_log_time, 0.3, scenario_seed).build_scenario()


def build_branches_scenario(_: Path, __: Path, scenario_seed: int) -> Scenario:
    """Return a scenario in which an algorithm with slower defaults may be faster once tuned."""
    rng = np.random.default_rng([scenario_seed, 3])
    algorithm_parameters = [
        sample_numeric_parameters(f"a{k}x", 4, rng, when={"algorithm": (k,)}) for k in range(4)
    ]
    shared = sample_numeric_parameters("x", 4, rng)
    choices = [Choice(f"c{k}", (0, 1, 2)) for k in range(6)]
    convex_functions = [
        build_convex_function(reals, rng.uniform(0.5, 1.5), rng) for reals in algorithm_parameters
    ]
    offsets = np.r_[0, rng.normal(0.2, 0.4, 3)] - [
        convex_function({}) for convex_function in convex_functions
    ]
    shared_function = build_convex_function(shared, 0.5, rng)
    effects = rng.normal(0.05, 0.15, (4, 6, 3)) * [0, 1, 1]
    penalized_bounds = [
        (p, rng.choice([0, 1])) for p in (shared[0], *(reals[1] for reals in algorithm_parameters))
    ]

    def compute_log_time(configuration: Configuration) -> float:
        k = configuration["algorithm"]
        is_penalized = any(
            abs(normalize_value(p, configuration) - bound) < 0.08 for p, bound in penalized_bounds
        )
        choice_effect = sum(effects[k, c, configuration[f"c{c}"]] for c in range(6))
        return (
            offsets[k]
            + convex_functions[k](configuration)
            + shared_function(configuration)
            + choice_effect
            + 4 * is_penalized
        )

    space = Space(
        Choice("algorithm", (0, 1, 2, 3)), *chain(*algorithm_parameters), *shared, *choices
    )
    return SimulatedSolver(space, compute_log_time, 0.4, scenario_seed).build_scenario()


REAL_SCENARIOS = {
    "minisat": build_minisat_scenario,
    "scip": build_scip_scenario,
    "evolution": build_evolution_scenario,
}
SIMULATED_SCENARIOS = {
    "valley": build_valley_scenario,
    "switches": build_switches_scenario,
    "branches": build_branches_scenario,
}
