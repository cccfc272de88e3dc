"""The runs of a race, by configuration and instance-seed pair."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import AlgofitError
from algofit.core.instances import Instance, group_instances
from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.runs.run import BASELINE, Changes, Request, Run
from algofit.search.task import SearchTask

_MAX_FIRST_SEED = 2**20
_MAX_SCORE = 1e300  # so that sums of scores stay finite
_MIN_REPEAT_COUNT = 3
# For the surrogate, a timeout is censored at this multiple of the time limit.
_TIMEOUT_FACTOR = 2.0
_COST_THRESHOLD_FACTOR = 3.0  # costs up to this multiple of the median count as equal
_PILOT_SIZES = (4, 6, 8)
_MAX_PILOT_FRACTION = 0.6


class RunTable(NamedTuple):
    """Runs as arrays, with one entry per run in all fields except `instance_seeds`.

    `configuration_index` indexes the requested configurations, and `seed_index` indexes
    `instance_seeds`, which holds the distinct instance-seed pairs.
    """

    instance_seeds: NDArray[np.intp]
    configuration_index: NDArray[np.intp]
    seed_index: NDArray[np.intp]
    loss: NDArray[np.float64]
    is_censored: NDArray[np.bool_]


class RunHistory:
    """The runs of each configuration on an infinite sequence of instance-seed pairs.

    The sequence cycles through the training groups in a random order, with a new seed for every
    pair. Throughout this package, an ``instance_seed`` is the index of a pair in that sequence.

    Attributes
    ----------
    rows
        The runs by configuration and then by pair.
    failing_instance_seeds
        The pairs on which any run has failed, in the order of their first failures.
    is_unscored
        Whether a run was censored without a quality score, for which none may be imputed.
    unscored_instance_seeds
        The pairs on which the baseline or an incumbent has such a run. The race excludes them.
    """

    def __init__(
        self,
        instances: list[Instance],
        metric: Metric,
        time_limit_s: float,
        rng: np.random.Generator,
        is_unscored: Callable[[Run], bool] = lambda _: False,
    ) -> None:
        self.is_unscored = is_unscored
        self.unscored_instance_seeds: set[int] = set()
        self.metric = metric
        self.time_limit_s = time_limit_s
        self.is_logarithmic = metric.kind == "time" or metric.aggregate == "geometric"
        self.rows: dict[Changes, dict[int, Run]] = {}
        self.instance_count = len(instances)
        self.failing_instance_seeds: list[int] = []
        self._score_range: tuple[float, ...] = ()
        self._repeat_count, self._is_stochastic = 0, False
        groups = group_instances(sorted(instances, key=lambda instance: instance.digest))
        self._groups = [
            [groups[g][i] for i in rng.permutation(len(groups[g]))]
            for g in rng.permutation(len(groups))
        ]
        self._first_seed = int(rng.integers(1, _MAX_FIRST_SEED))

    def __getitem__(self, changes: Changes) -> dict[int, Run]:
        return self.rows.get(changes, {})

    def create_request(
        self, changes: Changes, instance_seed: int, cap_s: float = math.inf
    ) -> Request:
        """Return the request to run `changes` on `instance_seed` for at most `cap_s` seconds."""
        cycle, position = divmod(instance_seed, len(self._groups))
        group = self._groups[position]
        return Request(changes, group[cycle % len(group)], self._first_seed + instance_seed, cap_s)

    def create_request_from_seed(self, changes: Changes, seed: int, cap_s: float) -> Request:
        """Return the request to run `changes` on the instance-seed pair whose seed is `seed`."""
        return self.create_request(changes, seed - self._first_seed, cap_s)

    def get_instance_seed(self, request: Request) -> int:
        """Return the index of the instance-seed pair of `request`."""
        return request.seed - self._first_seed

    def add_run(self, run: Run) -> None:
        """Store `run`, replacing any earlier run of its configuration on its instance-seed pair."""
        row = self.rows.setdefault(run.request.changes, {})
        instance_seed = self.get_instance_seed(run.request)
        row[instance_seed] = run
        if run.outcome.failed and instance_seed not in self.failing_instance_seeds:
            self.failing_instance_seeds.append(instance_seed)
        if run.request.changes == BASELINE and self.is_unscored(run):
            self.unscored_instance_seeds.add(instance_seed)
        previous_run = row.get(instance_seed - len(self._groups))
        if previous_run and previous_run.request.instance == run.request.instance:
            self._repeat_count += 1
            self._is_stochastic |= previous_run.outcome.score != run.outcome.score
        if not math.isnan(score := self.metric.score(run.outcome, self.time_limit_s)):
            self._score_range = min([score, *self._score_range]), max([score, *self._score_range])

    def get_scored_runs(self, changes: Changes) -> dict[int, Run]:
        """Return the runs of `changes` by pair, except those on :attr:`unscored_instance_seeds`."""
        row, excluded = self[changes], self.unscored_instance_seeds
        return {key: row[key] for key in row if key not in excluded} if excluded else row

    def count_distinct_instance_seeds(self) -> float:
        """Return the instance count if repeated runs show no randomness, and otherwise infinity."""
        return (
            self.instance_count
            if self._repeat_count >= _MIN_REPEAT_COUNT and not self._is_stochastic
            else math.inf
        )

    def get_score(self, run: Run) -> float:
        """Return the score of `run`, or the penalty if it is NaN, clipped to a finite range."""
        score = self.metric.score(run.outcome, self.time_limit_s)
        score = (
            self.metric.compute_penalty(*self._score_range or (0, 0))
            if math.isnan(score)
            else score
        )
        return max(-_MAX_SCORE, min(score, _MAX_SCORE))

    def compute_loss(self, run: Run) -> float:
        """Return the score of `run`, signed so that lower is better.

        Times are log-transformed, which makes their noise independent of their magnitude.
        """
        score = self.get_score(run)
        return -self.metric.sign * (
            math.log(score + GEOMETRIC_SHIFT) if self.is_logarithmic else score
        )

    def build_table(self, configurations: Sequence[Changes]) -> RunTable:
        """Return the scored runs of `configurations`. Unfinished runs are marked as censored."""
        is_time = self.metric.kind == "time"
        max_loss = (
            math.log(_TIMEOUT_FACTOR * self.time_limit_s + GEOMETRIC_SHIFT) if is_time else math.inf
        )
        censored_statuses = {"capped", "crashed", "wrong"}
        if is_time:
            censored_statuses.add("timeout")
        cells = [
            (
                index,
                key,
                min(self.compute_loss(run), max_loss),
                run.outcome.status in censored_statuses,
            )
            for index, changes in enumerate(configurations)
            for key, run in self.get_scored_runs(changes).items()
        ]
        configuration_index, instance_seeds, loss, is_censored = map(
            np.array, zip(*cells, strict=True)
        )
        instance_seeds, seed_index = np.unique(instance_seeds, return_inverse=True)
        return RunTable(instance_seeds, configuration_index, seed_index, loss, is_censored)

    def get_cost(self, run: Run) -> float:
        """Return the cost of `run`: its seconds under a time metric, and otherwise 1.

        Under a quality metric, timing therefore does not influence the search's decisions.
        """
        return run.outcome.seconds + GEOMETRIC_SHIFT if self.metric.kind == "time" else 1.0

    def compute_relative_costs(self, changes: Changes) -> dict[int, float]:
        """Return the cost of each run of `changes` relative to a threshold, by instance-seed pair.

        Costs below the threshold all give 1, so that selecting by cost does not favor the pairs
        on which noise made `changes` fast.
        """
        costs = {key: self.get_cost(run) for key, run in self[changes].items()}
        threshold = _COST_THRESHOLD_FACTOR * median(costs.values() or [1])
        return {key: max(cost / threshold, 1) for key, cost in costs.items()}

    def has_finished(self, changes: Changes, instance_seed: int) -> bool:
        """Return whether `changes` has a run on `instance_seed` that was not capped."""
        return (
            instance_seed in self[changes]
            and self[changes][instance_seed].outcome.status != "capped"
        )

    def find_exclusive_failures(self, changes: Changes, other: Changes) -> list[int]:
        """Return the pairs on which `changes` failed and `other` ran without failure."""
        other_runs = self[other]
        failed = (key for key, run in self[changes].items() if run.outcome.failed)
        return [key for key in failed if key in other_runs and not other_runs[key].outcome.failed]

    def is_faulty(self, changes: Changes) -> bool:
        """Return whether `changes` failed on a pair on which the baseline did not."""
        return bool(self.failing_instance_seeds and self.find_exclusive_failures(changes, BASELINE))

    def has_more_failures(self, changes: Changes, other: Changes) -> bool:
        """Return whether `changes` failed where `other` did not, or timed out more often.

        A timeout gives only a lower bound, so no gain elsewhere offsets an unsolved instance.
        """
        instance_seeds = self[changes].keys() & self[other].keys()
        timeout_count, other_timeout_count = (
            sum(self._is_unsolved(self[c][key]) for key in instance_seeds) for c in (changes, other)
        )
        return timeout_count > other_timeout_count or bool(
            self.find_exclusive_failures(changes, other)
        )

    def _is_unsolved(self, run: Run) -> bool:
        is_timeout = run.outcome.status == "timeout"
        return self.is_unscored(run) or (is_timeout and self.metric.kind == "time")

    def list_common_instance_seeds(self, a: Changes, b: Changes) -> list[int]:
        """Return the instance-seed pairs on which both `a` and `b` have a scored run."""
        row_a, row_b, is_unscored = self[a], self[b], self.is_unscored
        instance_seeds = (key for key in row_a if key in row_b)
        return [
            key
            for key in instance_seeds
            if not (is_unscored(row_a[key]) or is_unscored(row_b[key]))
        ]

    def compute_gains(self, changes: Changes, reference: Changes) -> NDArray[np.float64]:
        """Return the paired gains of `changes` over `reference`, in transformed scores."""
        common_seeds = self.list_common_instance_seeds(changes, reference)
        scores, reference_scores = (
            [self.get_score(self[c][key]) for key in common_seeds] for c in (changes, reference)
        )
        return self.metric.sign * (
            self.metric.transform_scores(scores) - self.metric.transform_scores(reference_scores)
        )


def run_pilot(task: SearchTask) -> RunHistory:
    """Return a history with a few baseline runs, adding more while exactly half time out."""
    runner = task.runner
    rng = np.random.default_rng([task.seed, 0])
    history = RunHistory(
        list(task.instances), runner.metric, runner.time_limit_s, rng, runner.is_unscored
    )
    runner.progress.stage("Timing the baseline")
    for size in _PILOT_SIZES:
        requests = [
            history.create_request(BASELINE, key) for key in range(int(min(size, task.max_runs)))
        ]
        for run in runner.batch(
            "pilot", requests, task.get_partial_deadline_s(_MAX_PILOT_FRACTION)
        ).values():
            history.add_run(run)
        if compute_timeout_fraction(history) != 0.5:
            break
    runs = list(history[BASELINE].values())
    if not runs:
        raise AlgofitError(
            "no run of the baseline ended in time", "raise `budget` or lower `time_limit`"
        )
    if all(run.outcome.failed for run in runs):
        name, message = runs[0].request.instance.name, runs[0].outcome.message
        raise AlgofitError(f"every run of the baseline failed, as on {name}: {message}")
    if not runner.metric.timed and all(run.outcome.score is None for run in runs):
        raise AlgofitError(
            "no run of the baseline gave a score in time", "raise `budget` or `time_limit`"
        )
    return history


def compute_timeout_fraction(history: RunHistory) -> float:
    """Return the fraction of the baseline's runs that timed out."""
    runs = history[BASELINE].values()
    return sum(run.outcome.status == "timeout" for run in runs) / max(len(runs), 1)
