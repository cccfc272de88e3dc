"""The budget of a job and the time limit per run, with their defaults."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from algofit.core.durations import Clock, Duration, format_duration, parse_duration
from algofit.core.errors import AlgofitError, validate_integer
from algofit.core.family import Family
from algofit.core.metric import Metric
from algofit.jobs.arguments import open_workers
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Workers

IGNORED_TIME_LIMIT_WARNING = "{} cannot stop a run, so `time_limit` is ignored."

_DEFAULT_BUDGET_S = 600.0
# By metric kind: how many runs that reach the time limit must fit in the budget, over all workers.
_FULL_LENGTH_RUN_COUNTS = {"time": 24, "quality": 24, "integral": 200}
_MIN_RUNS_PER_WORKER = 12
_MAX_READING_FRACTION = 0.7


def supports_time_limit(family: Family, metric: Metric) -> bool:
    """Return whether a time limit can stop the runs of `family` under `metric`."""
    return metric.timed or get_capabilities(family).is_isolated


@dataclass(frozen=True)
class Budget:
    """The resource limits of a job. `budget_s` and `max_runs` are infinite if unlimited."""

    budget_s: float
    max_runs: float
    workers: Workers
    user_time_limit_s: float | None

    @classmethod
    def from_arguments(
        cls,
        budget: Duration | None,
        max_runs: int | None,
        time_limit: Duration | None,
        workers: Workers,
    ) -> Budget:
        """Parse the arguments. Without `budget` and `max_runs`, use the default budget."""
        limit_s = None if time_limit is None else parse_duration(time_limit, "time_limit")
        if budget is not None:
            budget_s = parse_duration(budget, "budget")
        elif max_runs is None:
            runs_per_worker = max(
                _FULL_LENGTH_RUN_COUNTS["time"] / workers.jobs, _MIN_RUNS_PER_WORKER
            )
            budget_s = max(_DEFAULT_BUDGET_S, runs_per_worker * (limit_s or 0))
        else:
            budget_s = math.inf
        run_limit = math.inf if max_runs is None else validate_integer(1, max_runs, "max_runs")
        return cls(budget_s, run_limit, workers, limit_s)

    @property
    def jobs(self) -> int:
        """The number of parallel runs."""
        return self.workers.jobs

    def compute_time_limit_s(self, metric: Metric, is_stoppable: bool) -> float:
        """Return the time limit per run: the user's, or one derived from the budget.

        It is lower for an integral `metric`, where every run reaches it. For a quality metric it is
        infinite, unless runs can be stopped (`is_stoppable`) and the budget is finite.
        """
        if self.user_time_limit_s is not None:
            return self.user_time_limit_s
        if not metric.timed and not (is_stoppable and self.budget_s < math.inf):
            return math.inf
        budget_s = self.budget_s if self.budget_s < math.inf else _DEFAULT_BUDGET_S
        runs_per_worker = max(
            _FULL_LENGTH_RUN_COUNTS[metric.kind] / self.jobs, _MIN_RUNS_PER_WORKER
        )
        return max(float(f"{budget_s / runs_per_worker:.2g}"), 0.5)

    def create_reading_check(self, clock: Clock) -> Callable[[], None]:
        """Return a function that raises once reading instances has used most of the budget."""

        def check_elapsed_time() -> None:
            if clock() > max(_MAX_READING_FRACTION * self.budget_s, 1):
                raise AlgofitError(
                    "reading the instances takes most of the budget", "raise `budget`"
                )

        return check_elapsed_time

    def describe_limits(self, time_limit_s: float) -> str:
        """Return a sentence with the budget, `time_limit_s` and the number of parallel runs."""
        parts = [
            f"Budget {format_duration(self.budget_s)}"
            if self.budget_s < math.inf
            else "No time budget",
            *(
                [f"at most {self.max_runs:,} runs in the search"]
                if self.max_runs < math.inf
                else []
            ),
            *([f"{format_duration(time_limit_s)} per run"] if time_limit_s < math.inf else []),
            f"{self.jobs} in parallel",
        ]
        return ", ".join(parts) + "."


@contextmanager
def open_budget(
    budget: Duration | None,
    max_runs: int | None,
    time_limit: Duration | None,
    jobs: int | None,
    cluster: object,
    *,
    is_unlimited: bool = False,
) -> Iterator[Budget]:
    """Open the workers and yield their budget, which has no deadline if `is_unlimited`."""
    with open_workers(jobs, cluster) as workers:
        job_budget = Budget.from_arguments(budget, max_runs, time_limit, workers)
        yield replace(job_budget, budget_s=math.inf) if is_unlimited else job_budget
