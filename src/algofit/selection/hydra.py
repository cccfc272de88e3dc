"""Hydra (Xu, Hoos and Leyton-Brown 2010): tune complementary configurations, one per round.

Let m(c, i) be the cost of configuration c on instance i, and P the current portfolio. A round tunes
c for Hydra's dynamic metric

    m_P(c, i) = min(m(c, i), b(i)),  where b(i) = min over p in P of m(p, i),

with max in place of min if higher is better. So a round gains only where P is weak. Here b is
``HydraRound.to_beat``, and the runner applies the outer min. Deviations from the paper:

- A failed run keeps its penalty, and is not replaced by b(i).
- Each of the first rounds uses one ISAC cluster. A selector can predict a gain there from the
  features, and runs on other instances do not dilute it.
- A round starts from the member that is best on its instances. Near a poor configuration, m_P
  would be constant.
- Early members are compromises, so once the portfolio is full, each member is tuned again on the
  instances on which it is the best.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import read_text
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration
from algofit.runs.run import BASELINE
from algofit.search.dispatch import create_search
from algofit.search.racing.encoding import to_changes
from algofit.search.task import Search, SearchDetails, SearchResult, SearchTask, TrainingScores
from algofit.storage.directory import write_files

_MEASUREMENT_FRACTION = 0.25  # of a round's budget, for running the current members
_REVISION_BUDGET_ROUNDS = 0.5  # the budget reserved for all revisions, in rounds
_OUTLIER_CAP_FACTOR = 5.0  # times the median time in a cluster

type OutcomeRow = dict[str, Outcome]
"""The outcomes on one instance, by member name."""

type MeasureFunction = Callable[
    [Mapping[str, Configuration], Sequence[Instance], float, float], dict[str, OutcomeRow]
]
"""Runs configurations on instances until a deadline, and returns the complete rows by digest.

The last argument is the cap on each run, as a multiple of the median time of the earlier runs.
"""

PLAN_FILE = "portfolio.json"


class HydraRound(BaseModel):
    """The search for one portfolio member. Instances are identified by their digests.

    Attributes
    ----------
    start
        The initial configuration.
    to_beat
        b(i): the best score of the other members, for each instance on which one has a score.
    revises
        The name of the member that this round's result replaces, if any.
    runs
        The number of runs used, including those that measured the other members.
    method, found
        The search method and the resulting configuration, set when the round ends. `found` is None
        if the portfolio already contains that configuration.
    train, notes
        Copied from the search result. `train` compares that result with `start`.
    """

    model_config = ConfigDict(ser_json_inf_nan="constants")

    instances: list[str]
    start: Configuration
    to_beat: dict[str, float] = {}
    revises: str | None = None
    begun_s: float
    runs: int = 0
    is_over: bool = False
    method: str = "racing"
    found: Configuration | None = None
    train: TrainingScores | None = None
    notes: list[str] = []


class HydraPlan(BaseModel):
    """The instance clusters and the rounds so far, as stored in the output directory.

    A round's instances depend on the clock, so a resumed job cannot derive them from the run log.
    """

    clusters: list[list[str]]
    rounds: list[HydraRound] = []
    is_over: bool = False

    @property
    def configurations(self) -> dict[str, Configuration]:
        """The portfolio, by member name. Names key the run log, so a replaced one is not reused."""
        round_results = [
            (round.found, round.revises) for round in self.rounds if round.found is not None
        ]
        replaced_names = {name for _, name in round_results}
        members = {
            format_member_name(number): configuration
            for number, (configuration, _) in enumerate(round_results, 1)
        }
        return {
            name: configuration
            for name, configuration in members.items()
            if name not in replaced_names
        }

    @classmethod
    def read_from(cls, directory: Path | None) -> Self | None:
        """Return the plan that is stored in `directory`, or None if there is none."""
        if not (directory and (path := directory / PLAN_FILE).exists()):
            return None
        try:
            return cls.model_validate_json(read_text(path))
        except ValidationError:
            hint = "restore it, or choose another directory"
            raise InputError(f"{path}: damaged; {hint}") from None

    def write_to(self, directory: Path | None) -> None:
        """Save the plan in `directory`, unless that is None."""
        if directory:
            write_files(directory, {PLAN_FILE: self.model_dump_json()})


def format_member_name(number: int) -> str:
    """Return the stored name of the member that was found as the `number`-th, counting from 1."""
    return f"setting {number}"


class Hydra:
    """Finds up to `size` configurations within the budget of `task`, resuming from `directory`."""

    def __init__(
        self,
        task: SearchTask,
        size: int,
        measure_configurations: MeasureFunction,
        directory: Path | None,
    ) -> None:
        self._task = task
        self._size = size
        self._measure_configurations = measure_configurations
        self._directory = directory
        self._clock, self._metric = task.runner.dispatcher.clock, task.runner.metric
        self._instances = {instance.digest: instance for instance in task.instances}
        self._plan = HydraPlan(clusters=[])
        self._search: Search | None = None

    @property
    def configurations(self) -> dict[str, Configuration]:
        """The current portfolio, by member name."""
        return self._plan.configurations

    def get_notes(self) -> list[str]:
        """Return the notes of the finished rounds, such as the changes that validation reverted."""
        return [
            f"Round {number}: {note}"
            for number, round in enumerate(self._plan.rounds, 1)
            for note in round.notes
        ]

    def get_first_result(self) -> SearchResult:
        """Return the result of the first round, or its incumbent if it has not finished."""
        rounds = self._plan.rounds
        if rounds and rounds[0].found is not None:
            changes = to_changes(self._task.space, rounds[0].found)
            return SearchResult(changes, SearchDetails(rounds[0].method), train=rounds[0].train)
        return (
            self._search.get_result()
            if self._search
            else SearchResult(BASELINE, SearchDetails("racing"))
        )

    def run_rounds(self, compute_clusters: Callable[[], list[list[str]]]) -> None:
        """Run all rounds. `compute_clusters` returns lists of digests, unless a plan is stored."""
        plan = HydraPlan.read_from(self._directory) or HydraPlan(clusters=compute_clusters())
        self._plan = plan
        while not plan.is_over:
            if plan.rounds and not plan.rounds[-1].is_over:
                self._run_round(plan.rounds[-1])
            elif next_round := self._plan_next_round():
                plan.rounds.append(next_round)
            else:
                plan.is_over = True
            plan.write_to(self._directory)

    def _plan_next_round(self) -> HydraRound | None:
        """Return the next round, or None if the search is finished.

        There is one round per cluster, then rounds on all instances while they find new members,
        and then one revision per member.
        """
        clusters = self._plan.clusters
        rounds = self._plan.rounds
        all_digests = sorted(self._instances)
        if not rounds:
            first = next(iter(clusters), all_digests)
            default = self._task.space.build_configuration()
            return HydraRound(instances=first, start=default, begun_s=self._clock())
        if self._clock() >= self._task.end_s(0) or self._compute_run_budget() < 1:
            return None
        if len(self.configurations) == self._size:
            revision_count = sum(round.revises is not None for round in rounds)
            if revision_count >= self._size:
                return None
            return self._plan_revision_round(format_member_name(revision_count + 1))
        if len(rounds) < len(clusters):
            return self._plan_cluster_round(clusters[len(rounds)])
        is_stalled = len(rounds) > len(clusters) and rounds[-1].found is None
        return None if is_stalled else self._plan_addition_round(all_digests)

    def _plan_cluster_round(self, cluster: list[str]) -> HydraRound:
        """Return a round on all of `cluster`, including instances that could not be measured.

        One outlier run can exhaust a round's budget, yet barely changes a geometric mean of times.
        Under that metric, runs are therefore capped at a multiple of the median time.
        """
        is_capped = (self._metric.kind, self._metric.aggregate) == ("time", "geometric")
        round = self._plan_addition_round(cluster, _OUTLIER_CAP_FACTOR if is_capped else math.inf)
        round.instances = cluster
        if is_capped and (best_scores := round.to_beat):
            max_time_s = min(
                _OUTLIER_CAP_FACTOR * median(best_scores.values()), self._task.runner.time_limit_s
            )
            round.to_beat = {
                digest: min(best_scores.get(digest, max_time_s), max_time_s) for digest in cluster
            }
        return round

    def _plan_addition_round(self, digests: list[str], cap_factor: float = math.inf) -> HydraRound:
        """Return a round that adds a member, on those of `digests` that can be measured in time."""
        start_s, rows = self._clock(), self._measure_portfolio(digests, cap_factor)
        totals = {
            name: sum(self._compute_utility(row[name]) for row in rows.values())
            for name in self.configurations
        }
        return HydraRound(
            instances=list(rows),
            start=self.configurations[max(totals, key=totals.__getitem__)],
            to_beat=self._compute_best_scores(rows),
            begun_s=start_s,
            runs=sum(map(len, rows.values())),
        )

    def _plan_revision_round(self, name: str) -> HydraRound:
        """Return a round that retunes the member `name` on the instances on which it is the best.

        The round has no instances if fewer than half of the training set could be measured.
        """
        start_s, rows = self._clock(), self._measure_portfolio(sorted(self._instances))
        other_outcomes = {
            digest: {other: outcome for other, outcome in row.items() if other != name}
            for digest, row in rows.items()
            if self._compute_utility(row[name]) == max(map(self._compute_utility, row.values()))
        }
        return HydraRound(
            instances=list(other_outcomes) if 2 * len(rows) >= len(self._instances) else [],
            start=self.configurations[name],
            to_beat=self._compute_best_scores(other_outcomes),
            revises=name,
            begun_s=start_s,
            runs=sum(map(len, rows.values())),
        )

    def _measure_portfolio(
        self, digests: list[str], cap_factor: float = math.inf
    ) -> dict[str, OutcomeRow]:
        """Return the members' outcomes on as many of `digests` as the round's budget allows."""
        self._task.runner.progress.stage("Running the current portfolio")
        max_count = _MEASUREMENT_FRACTION * self._compute_run_budget() / len(self.configurations)
        order = np.random.default_rng([self._task.seed, 11]).permutation(digests)
        instances = [self._instances[digest] for digest in order[: int(min(max_count, len(order)))]]
        deadline_s = self._compute_deadline_s(self._clock(), _MEASUREMENT_FRACTION)
        return self._measure_configurations(self.configurations, instances, deadline_s, cap_factor)

    def _compute_utility(self, outcome: Outcome) -> float:
        """Return the score of `outcome` on the aggregation scale, with higher being better."""
        score = self._metric.score(outcome, self._task.runner.time_limit_s)
        return (
            -math.inf
            if math.isnan(score)
            else self._metric.sign * float(self._metric.transform_scores(score))
        )

    def _compute_best_scores(self, rows: Mapping[str, OutcomeRow]) -> dict[str, float]:
        """Return b(i), the best score in each of `rows`, omitting rows that have only penalties."""
        scored = ("ok",) if self._metric.kind == "time" else ("ok", "timeout")
        best = {
            digest: max(row.values(), key=self._compute_utility) for digest, row in rows.items()
        }
        return {
            digest: outcome.score
            for digest, outcome in best.items()
            if outcome.status in scored and outcome.score is not None
        }

    def _run_round(self, round: HydraRound) -> None:
        """Run the search of `round`, the latest round, and record its result there."""
        task = self._create_round_task(round)
        earlier = self.configurations.values()
        configuration = None
        if task.instances:
            label = (
                f"{round.revises} again" if round.revises else format_member_name(len(earlier) + 1)
            )
            task.runner.progress.note(f"Tuning {label}, on {len(task.instances):,} instances.")
            try:
                self._search = create_search(task)
                self._search.run_search()
                result = self._search.get_result()
                round.method = result.details.method
                configuration = task.space.build_configuration(result.changes)
                round.train, round.notes = result.train, result.notes
            except AlgofitError as error:
                if not earlier or isinstance(error, InputError):
                    raise
                task.runner.progress.warn(f"The round found no configuration: {error}.")
        round.runs += len(task.runner.runs)
        round.found = None if configuration in earlier else configuration
        round.is_over = True

    def _create_round_task(self, round: HydraRound) -> SearchTask:
        """Return the search task of `round`, the latest round, with ``round.start`` as baseline."""
        task = self._task
        number = len(self._plan.rounds)
        deadline_s = self._compute_deadline_s(round.begun_s)
        space = task.space.with_baseline(round.start, {})
        presets = (
            task.space.build_configuration(to_changes(task.space, preset))
            for preset in task.get_initial_configurations()
        )
        return SearchTask(
            replace(
                task.runner,
                build_configuration=space.build_configuration,
                round=number,
                reference_scores=round.to_beat,
            ),
            space,
            [self._instances[digest] for digest in round.instances],
            task.seed,
            lambda _: deadline_s,
            max(self._compute_run_budget() - round.runs, 1),
            start_s=round.begun_s,
            presets=[*self.configurations.values(), task.space.build_configuration(), *presets],
        )

    def _compute_round_fraction(self) -> float:
        """Return the fraction of the remaining budget for the current or next round."""
        return 1 / max(self._size - len(self.configurations) + _REVISION_BUDGET_ROUNDS, 1)

    def _compute_deadline_s(self, start_s: float, fraction: float = 1.0) -> float:
        """Return when a round that starts at `start_s` has used `fraction` of its time."""
        return replace(self._task, start_s=start_s).get_partial_deadline_s(
            fraction * self._compute_round_fraction()
        )

    def _compute_run_budget(self) -> float:
        """Return the maximum number of runs for the current or next round."""
        used = sum(round.runs for round in self._plan.rounds if round.is_over)
        return self._compute_round_fraction() * (self._task.max_runs - used)
