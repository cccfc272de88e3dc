"""The certificate's error rates at a true mean gain of zero, over 1,000 cases per cell (seed 0).

Every case goes through the certificate that fits get. Differences lie between -1 and 1 of a known
ceiling, so that the betting interval applies.

normal         standard deviation 0.02
heavy-tailed   Student's t with 2 degrees of freedom, times 0.02
grouped        1 to 8 instances per group, which share most of their noise
log-normal     small wins and log-normal losses (sigma 1)
disasters      wins of about 0.02, and a loss of 0.38 on 5% of instances

A second table runs full jobs on a virtual clock: search, validation and held-out test, with seeds
0 to 99 in each cell. Of 100 instances, 30 are held out. One value of one parameter wins on 95 of
them, and on 5 random ones it has a regression that cancels the total gain. A baseline run takes
about a second. The last column has no regressions, and shows how often a true gain is certified.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from peers import MeteredTarget
from scipy import stats
from virtual import open_runner

from algofit.certificate.comparison import Comparison
from algofit.certificate.held_out_test import HeldOutTest, compare_runs
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Space
from algofit.runs.run import BASELINE, Request, Run
from algofit.search.racing import RacingSearch
from algofit.search.task import SearchTask

SIZES = (5, 10, 20, 50)
WIN_PROBABILITIES = {
    "normal": 0.5,
    "heavy-tailed": 0.5,
    "grouped": 0.5,
    "log-normal": stats.norm.cdf(0.5),
    "disasters": 0.95,
}
METRIC = Metric("score", "maximize", ceiling="ceiling")

INSTANCE_COUNT, TRAINING_COUNT, REGRESSION_COUNT = 100, 70, 5
BUDGETS_S = (300, 600, 1800)
GAINS = {
    "geometric mean time, 50% gain": (Metric("time", "minimize", "geometric", "time"), 0.5),
    "mean time, 20% gain": (Metric("time", "minimize", "mean", "time"), 0.2),
    "mean cost, 2% gain": (Metric("cost", "minimize", worst=None), 0.02),
}


@dataclass(frozen=True)
class RegressingTarget:
    """A target whose ``mode="fast"`` saves a fraction `gain`, except on `regressing_indices`."""

    metric: Metric
    gain: float
    regressing_indices: frozenset[int]
    time_limit_s: float

    space: ClassVar = Space(
        Choice("mode", ("safe", "fast")), *(Choice(f"idle{k}", (0, 1, 2)) for k in range(6))
    )

    def run(self, index: int, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        """Return the outcome on the instance `index`, with noise from `seed` and `setting`."""
        factor = 1.0
        if setting["mode"] == "fast":
            loss = self.gain * (INSTANCE_COUNT / REGRESSION_COUNT - 1)
            factor += loss if index in self.regressing_indices else -self.gain
        values = [parameter.values.index(setting[parameter.name]) for parameter in self.space]
        noise = np.random.default_rng([index, seed, *values]).normal(0, min(self.gain / 2, 0.15))
        score = factor * math.exp(np.random.default_rng(index).normal(0, 0.3) + noise)
        if not self.metric.timed:
            return Outcome(score, seconds=1.0)
        seconds = min(score, time_limit_s)
        return Outcome(seconds, "ok" if score < time_limit_s else "timeout", seconds)


def sample_differences(
    kind: str, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the paired differences of `count` groups, and the group index of each."""
    groups = np.arange(count)
    if kind == "normal":
        differences = rng.normal(size=count)
    elif kind == "heavy-tailed":
        differences = rng.standard_t(2, count)
    elif kind == "grouped":
        groups = np.repeat(groups, rng.integers(1, 9, count))
        differences = rng.normal(size=count)[groups] + rng.normal(0, 0.3, len(groups))
    elif kind == "log-normal":
        differences = (math.exp(0.5) - rng.lognormal(size=count)) / 4
    else:
        differences = np.where(rng.random(count) < 0.05, -19, 1) + rng.uniform(-0.5, 0.5, count)
    return np.clip(0.02 * differences, -1, 1), groups


def compute_certificate(differences: np.ndarray, groups: np.ndarray):
    """Return the certificate of runs with these differences."""
    pairs = []
    for index, (difference, group) in enumerate(zip(differences, groups, strict=True)):
        request = Request(BASELINE, Instance(str(index), None, str(index), str(group)), 0)
        scores = ((1 - difference) / 2, (1 + difference) / 2)
        pairs.append(tuple(Run(request, Outcome(score, ceiling=1.0)) for score in scores))
    return Comparison(METRIC, math.inf, pairs).compute_certificate()


def measure_error_rates(kind: str, count: int, case_count: int) -> list[float]:
    """Return the error rates of the verdict, of a t interval, and of the two proved bounds."""
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(case_count):
        differences, groups = sample_differences(kind, count, rng)
        certificate = compute_certificate(differences, groups)
        means = np.bincount(groups, differences) / np.bincount(groups)
        errors.append(
            [
                certificate.verdict == "better",
                means.mean() > stats.t.ppf(0.975, count - 1) * stats.sem(means),
                certificate.least_win_share > WIN_PROBABILITIES[kind],
                not certificate.utility.lower <= 0 <= certificate.utility.upper,
            ]
        )
    return np.mean(errors, axis=0).tolist()


def is_fast_mode_certified(kind: str, budget_s: float, regression_count: int, seed: int) -> bool:
    """Return whether a whole job ends with ``mode="fast"`` and the verdict ``better``."""
    indices = np.random.default_rng(seed).permutation(INSTANCE_COUNT) + INSTANCE_COUNT * seed
    regressing = np.random.default_rng([seed, 1]).choice(indices, regression_count, replace=False)
    target = RegressingTarget(*GAINS[kind], frozenset(regressing.tolist()), budget_s / 24)
    instances = [Instance(str(index), index, str(index)) for index in indices.tolist()]
    held_out_test = HeldOutTest(instances[TRAINING_COUNT:], budget_s, jobs=1, seed=seed)
    with open_runner(MeteredTarget(target)) as runner:
        training = instances[:TRAINING_COUNT]
        search = RacingSearch(
            SearchTask(
                runner,
                target.space,
                training,
                seed,
                held_out_test.compute_search_deadline_s,
                math.inf,
            )
        )
        search.run_search()
        result = search.get_result()
        if ("mode", "fast") not in result.changes:
            return False
        runs = held_out_test.run_configurations(
            runner, [BASELINE, result.changes], result.pair_time_s
        )
        certificate = compare_runs(runner, *runs).compute_certificate()
    return certificate is not None and certificate.verdict == "better"


def measure_jobs(kind: str, budget_s: float, regression_count: int, job_count: int) -> float:
    """Return the fraction of `job_count` jobs that certify ``mode="fast"``."""
    arguments = kind, budget_s, regression_count
    return float(np.mean([is_fast_mode_certified(*arguments, seed) for seed in range(job_count)]))


def print_job_table(output_directory: Path, job_count: int) -> None:
    """Print the rates of false and of true ``better`` verdicts in whole jobs."""
    columns = [*((budget_s, REGRESSION_COUNT) for budget_s in BUDGETS_S), (BUDGETS_S[0], 0)]
    headings = [f"{'false' if count else 'true'} better, {budget} s" for budget, count in columns]
    print()
    print_row(["metric", *headings], heading=True)
    for row_index, kind in enumerate(GAINS):
        rates = [
            measure_cached(
                output_directory / f"jobs-{row_index}-{index}.json",
                measure_jobs,
                kind,
                *column,
                job_count,
            )
            for index, column in enumerate(columns)
        ]
        print_row([kind, *(f"{rate:.0%}" for rate in rates)])


def main() -> None:
    """Print the tables."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "certificate")
    case_count = 30 if arguments.quick else 1000
    print_row(["differences", *(f"{count} groups" for count in SIZES)], heading=True)
    worst = np.zeros(4)
    for kind in WIN_PROBABILITIES:
        rates = [
            measure_cached(directory / f"{kind}-{n}.json", measure_error_rates, kind, n, case_count)
            for n in SIZES
        ]
        print_row(
            [
                kind,
                *(
                    f"{certificate_rate:.1%} ({t_test_rate:.1%})"
                    for certificate_rate, t_test_rate, _, _ in rates
                ),
            ]
        )
        worst = np.max([worst, *rates], axis=0)
    print("\nA cell is the rate of false 'better' verdicts, with a t interval's in brackets.")
    print(f"At worst the win share errs in {worst[2]:.1%}, the betting interval in {worst[3]:.1%}.")
    print_job_table(directory, 1 if arguments.quick else 100)


if __name__ == "__main__":
    main()
