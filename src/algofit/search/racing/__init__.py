"""The black-box search: pilot runs, a race, the final selection, and validation of the winner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from algofit.certificate.comparison import Comparison
from algofit.core.process_settings import limit_native_threads
from algofit.core.space import Configuration
from algofit.runs.log import Stage
from algofit.runs.run import BASELINE, Changes, Request, Run, format_changes
from algofit.search.racing.ablation import estimate_effects
from algofit.search.racing.encoding import Array
from algofit.search.racing.final_selection import FinalSelection, repair_configuration
from algofit.search.racing.race import Race
from algofit.search.racing.regressions import Regression
from algofit.search.racing.run_history import RunHistory, run_pilot
from algofit.search.racing.validation import Deadlines, IncumbentValidator
from algofit.search.task import (
    SearchDetails,
    SearchResult,
    SearchTask,
    compute_training_scores,
    format_relative_score,
)

# Each fraction is relative to the search's time budget. The first two also apply to its run limit.
_RACE_FRACTION = 0.88
_MAX_VALIDATION_FRACTION = 0.2
_MAX_FULL_PASS_FRACTION = 0.45  # for a validation that covers every training instance
_BASELINE_FRACTION = 0.06  # for validation runs of a slower baseline
_FOLLOW_UP_FRACTION = 0.08  # allowed overrun while a suspected regression is examined
_UNUSED_FRACTION = 0.15  # if more remains unused, the result gives a stop reason

_MIN_CONFIGURATION_COUNT = 20  # if fewer were tried, a note recommends a larger budget
_BASELINE_TIME_EXPONENT = 0.7  # how closely the baseline's run time scales with the incumbent's
# Factor on the expected cost of validation, which leaves time for a repair.
_VALIDATION_MARGIN = 1.5
# Runs that remain for the race after runs are reserved for validation.
_MIN_RACE_RUN_COUNT = 20
_MAX_REPAIR_COUNT = 5
_UNEXPLAINED_FAILURE = "could not be compared with the baseline in time where runs failed or hung"


class RacingSearch:
    """Tunes any family from the outcomes of its runs alone.

    `get_follow_ups` receives each new incumbent, and returns the configurations to race next.
    """

    priority: ClassVar[int] = 0

    @classmethod
    def accepts_task(cls, task: SearchTask) -> bool:
        return True

    def __init__(
        self,
        task: SearchTask,
        get_follow_ups: Callable[[Configuration], Sequence[Configuration]] = lambda _: (),
    ) -> None:
        self._task, self._get_follow_ups = task, get_follow_ups
        self._race: Race | None = None
        self._promotion_times_s: dict[Changes, float] = {BASELINE: 0.0}
        self._previous_incumbent = BASELINE
        self._pair_time_s = 0.0
        self._validation_s = 0.0
        self._validator: IncumbentValidator | None = None
        self._stop_reason = ""
        self._earlier_run_count = 0
        self._notes: list[str] = []

    @property
    def incumbent_history(self) -> list[Changes]:
        """The incumbents so far, starting with the baseline."""
        return self._race.incumbent_history if self._race else [BASELINE]

    def get_deadline_s(self) -> float:
        """Return the search's deadline, given the current estimate of the test's duration."""
        return self._task.end_s(self._pair_time_s)

    def compute_mean_wall_s(self, changes: Changes) -> float:
        """Return the mean wall time of the race's runs of `changes`, or 0 if there are none."""
        runs = self._race.history[changes].values() if self._race else ()
        return sum(run.wall_s for run in runs) / max(len(runs), 1)

    def run_search(self) -> None:
        self.start_race(self._task.get_initial_configurations())
        self.finish_race("race")

    def start_race(
        self,
        presets: Sequence[Configuration],
        start: Changes = BASELINE,
        extended_task: SearchTask | None = None,
    ) -> None:
        """Set up a race that tries `presets` first, and that keeps the runs of any earlier race.

        `start` becomes the incumbent unless it is the baseline. `extended_task` replaces the task,
        if its space has grown.
        """
        self._task = task = extended_task or self._task
        incumbent_history = [*self.incumbent_history, *([start] if start else [])]
        history = self._race.history if self._race else run_pilot(task)
        self._promotion_times_s.setdefault(start, task.runner.dispatcher.clock())
        self._earlier_run_count = len(task.runner.runs)
        rng = np.random.default_rng([task.seed, 1])
        self._race = Race(task.space, history, presets, rng, incumbent_history)
        self._previous_incumbent = self._race.incumbent
        self._update_estimates(self._race)

    def run_race(self, stage: Stage, fraction: float) -> None:
        """Race until `fraction` of the time or run limit is used; 0 only replays the log."""
        runner = self._task.runner
        runner.progress.stage("Racing")
        max_runs = (
            fraction * self._get_racing_task().max_runs - self._earlier_run_count if fraction else 0
        )
        with limit_native_threads():  # leave the cores to the workers
            runner.run_search(
                stage,
                self,
                lambda: self._get_partial_deadline_s(fraction) if fraction else 0,
                max_runs,
            )

    def finish_race(self, stage: Stage) -> None:
        """Race to the end, select a winner, and validate it on the training set."""
        self.run_race(stage, _RACE_FRACTION)
        race, task = self._race, self._get_racing_task()
        assert race
        tried_count = len(race.history.rows) - 1
        if (
            tried_count < min(_MIN_CONFIGURATION_COUNT, race.encoding.width)
            and not race.is_exhausted
        ):
            self._notes.append(
                f"Configurations tried besides the baseline: {tried_count}. "
                "Raise --budget for more."
            )
        with limit_native_threads():
            rejected = FinalSelection(task, race, task.end_s(self._pair_time_s)).select_incumbent(
                self._get_partial_deadline_s(_RACE_FRACTION)
            )
            # If the incumbent is still the baseline, try to repair a candidate that was rejected
            # for its failures.
            is_repairable = rejected and race.history.has_more_failures(rejected, BASELINE)
            self._validate_candidate(race, race.incumbent or (rejected if is_repairable else None))
            FinalSelection(self._task, race, self.get_deadline_s()).ablate_incumbent()
        self._promotion_times_s.setdefault(race.incumbent, self._task.runner.dispatcher.clock())
        self._stop_reason = self._explain_stop(race)

    def ask(self) -> Request | None:
        assert self._race
        return self._race.ask()

    def tell(self, run: Run) -> None:
        assert self._race
        race, previous = self._race, self._previous_incumbent
        race.tell(run)
        self._previous_incumbent = race.incumbent
        if race.incumbent != previous:
            self._promotion_times_s[race.incumbent] = run.ended_at_s
            race.add_challengers(self._get_follow_ups(dict(race.incumbent)))
        if run.request.changes in (BASELINE, race.incumbent) or race.incumbent != previous:
            self._update_estimates(race)

    def rebuild_request(self, changes: Changes, seed: int, cap_s: float) -> Request:
        assert self._race
        return self._race.history.create_request_from_seed(changes, seed, cap_s)

    def get_result(self) -> SearchResult:
        race = self._race
        if not race:
            return SearchResult(BASELINE, SearchDetails("racing"))
        best = [
            changes for changes in race.incumbent_history if not race.history.is_faulty(changes)
        ][-1]
        unscale = math.exp if race.history.is_logarithmic else float
        train = self._compare_with_baseline(race, best)
        digests = {i.digest for i in [*self._task.instances, *self._task.reserved]}
        runs = [run for run in self._task.runner.runs if run.request.instance.digest in digests]
        effects = estimate_effects(race, best, runs)
        evaluated = {run.request.instance.digest for run in runs if run.request.changes == best}
        unevaluated_count = len(digests - evaluated) if best != BASELINE else 0
        coverage_note = (
            "Training instances on which the best configuration never ran: "
            f"{unevaluated_count:,} of {len(digests):,}. "
            "Raise --budget or --max-runs to validate it on all."
        )
        details = SearchDetails(
            "racing",
            starved=not any(runs for changes, runs in race.history.rows.items() if changes),
            importances={name: unscale(effect.loss) for name, effect in effects.items()},
            censored_parameters=frozenset(n for n in effects if effects[n].is_lower_bound),
            unevaluated_instance_count=unevaluated_count,
            stop_reason=self._stop_reason,
            history=self._build_score_history(race, train) if train else [],
        )
        return SearchResult(
            best,
            details,
            train=compute_training_scores(train) if train else None,
            pair_time_s=self._pair_time_s,
            notes=[*self._notes, *([coverage_note] if unevaluated_count else [])],
        )

    def _get_partial_deadline_s(self, fraction: float) -> float:
        return self._get_racing_task().get_partial_deadline_s(fraction, self._pair_time_s)

    def _get_racing_task(self) -> SearchTask:
        """Return the task without the time and the runs that are reserved for validation."""
        task, reserve_s = self._task, self._validation_s
        expected_count = _VALIDATION_MARGIN * 2 * (len(task.instances) + len(task.reserved))
        available_count = max(task.max_runs - _MIN_RACE_RUN_COUNT, 0)
        reserved_count = min(
            expected_count, _MAX_VALIDATION_FRACTION * task.max_runs, available_count
        )
        return replace(
            task,
            end_s=lambda pair_time_s: task.end_s(pair_time_s) - reserve_s,
            max_runs=task.max_runs - reserved_count,
        )

    def _get_duration_s(self) -> float:
        return max(self.get_deadline_s() - self._task.start_s, 0.0)

    def _validate_candidate(self, race: Race, candidate: Changes | None) -> None:
        """If `candidate` regresses on the training set, make a repaired variant the incumbent."""
        task, deadline_s = self._task, self.get_deadline_s()
        deadlines = Deadlines(deadline_s, deadline_s + _FOLLOW_UP_FRACTION * self._get_duration_s())
        regressions: list[Regression] = []
        for repair_count in range(_MAX_REPAIR_COUNT + 1):
            if not candidate:
                return
            task.runner.progress.stage("Validating on the training set")
            validator = self._validator = self._validator or IncumbentValidator(
                task, race.history, deadlines
            )
            if (new_regressions := validator.find_regressions(candidate)) == []:
                return
            # The baseline is also the result if the repair is interrupted.
            race.incumbent_history = [BASELINE]
            if new_regressions and repair_count < _MAX_REPAIR_COUNT:
                regressions = [*new_regressions, *regressions]
                check = partial(validator.check_repair, regressions=regressions)
                if repaired := repair_configuration(race, candidate, check):
                    race.incumbent_history.append(repaired)
            reverted = tuple(change for change in candidate if change not in race.incumbent)
            cause = new_regressions[0].description if new_regressions else _UNEXPLAINED_FAILURE
            self._notes.append(
                f"Validation reverted {format_changes(reverted)}: the configuration {cause}."
            )
            # To estimate the test's duration, assume that a repaired variant is no faster than the
            # baseline.
            self._pair_time_s = max(self._pair_time_s, 2 * self.compute_mean_wall_s(BASELINE))
            candidate = race.incumbent

    def _compare_with_baseline(self, race: Race, changes: Changes) -> Comparison | None:
        """Compare `changes` with the baseline on the validation runs, or else the race's runs."""
        history = race.history
        pairs = self._validator.get_sample(changes) if self._validator else []
        return _compare_completed(history, pairs) or _compare_race_runs(race, changes)

    def _explain_stop(self, race: Race) -> str:
        """Return why the search has ended with much of its time unused, if it has."""
        task = self._task
        is_time_used = task.runner.dispatcher.clock() >= task.get_partial_deadline_s(
            1 - _UNUSED_FRACTION, self._pair_time_s
        )
        if is_time_used:
            return ""
        if race.is_exhausted:
            return "no configuration was left to try on the training instances"
        if len(task.runner.runs) >= _RACE_FRACTION * self._get_racing_task().max_runs:
            # Without a time budget, that is the expected end.
            return "--max-runs allowed no more racing" if self.get_deadline_s() < math.inf else ""
        return "the final checks needed less time than was reserved for them"

    def _update_estimates(self, race: Race) -> None:
        """Update the progress display, and the time estimates for validation and for the test."""
        if comparison := _compare_race_runs(race, race.incumbent):
            self._task.runner.progress.best(
                format_relative_score(comparison.metric, *comparison.compute_aggregates())
            )
            pair_walls_s = [[run.wall_s for run in pair] for pair in comparison.runs]
            baseline_s, fitted_s = np.mean(pair_walls_s, axis=0)
            # The incumbent has run on more instances, so its times estimate their difficulty
            # better. Because those times are noisy, the baseline's are scaled with an exponent
            # below 1.
            walls_s = np.array([run.wall_s for run in race.history[race.incumbent].values()])
            predicted_s = baseline_s * (walls_s / fitted_s) ** _BASELINE_TIME_EXPONENT
            baselines_s = np.minimum(predicted_s, np.maximum(walls_s, race.history.time_limit_s))
            self._pair_time_s = float(np.mean(walls_s + baselines_s))
            self._validation_s = self._estimate_validation_s(walls_s, baselines_s)

    def _estimate_validation_s(self, incumbent_s: Array, baseline_s: Array) -> float:
        """Return the time to reserve for the incumbent's and the baseline's validation runs.

        `incumbent_s` and `baseline_s` are their wall times on the incumbent's instance-seed pairs.
        """
        task, duration_s = self._task, self._get_duration_s()
        instance_count, jobs = len(task.instances) + len(task.reserved), task.runner.dispatcher.jobs
        pass_s = (max(instance_count - len(incumbent_s), 0) / jobs + 1) * incumbent_s.mean()
        max_baseline_s = max(pass_s, _BASELINE_FRACTION * duration_s)
        baseline_pass_s = min((instance_count / jobs + 1) * baseline_s.mean(), max_baseline_s)
        is_affordable = pass_s <= _MAX_FULL_PASS_FRACTION * duration_s
        max_fraction = _MAX_FULL_PASS_FRACTION if is_affordable else _MAX_VALIDATION_FRACTION
        return float(min(_VALIDATION_MARGIN * pass_s + baseline_pass_s, max_fraction * duration_s))

    def _build_score_history(self, race: Race, train: Comparison) -> list[tuple[float, float]]:
        """Return the promotion time and the estimated training score of each incumbent.

        Scores are estimated from paired gains over the final incumbent, which has the most runs.
        """
        metric, last = race.history.metric, race.incumbent
        baseline, fitted = train.compute_aggregates()
        scaled_score, scores = float(metric.transform_scores(fitted)), [(0.0, baseline)]
        for changes in race.incumbent_history[1:]:
            if len(gains := race.history.compute_gains(changes, reference=last)):
                score = metric.invert_transform(scaled_score + metric.sign * float(gains.mean()))
                scores.append((self._promotion_times_s.get(changes, 0.0), score))
        return sorted(scores)


def _compare_race_runs(race: Race, changes: Changes) -> Comparison | None:
    """Compare `changes` with the baseline on their common, completed runs in `race`."""
    history = race.history
    pairs = [
        (history[BASELINE][key], history[changes][key])
        for key in history.list_common_instance_seeds(BASELINE, changes)
    ]
    return _compare_completed(history, pairs)


def _compare_completed(history: RunHistory, pairs: Sequence[tuple[Run, Run]]) -> Comparison | None:
    """Return the comparison on those `pairs` in which neither run is capped or unscored."""
    completed = [
        pair
        for pair in pairs
        if not any(run.outcome.status == "capped" or history.is_unscored(run) for run in pair)
    ]
    return Comparison(history.metric, history.time_limit_s, completed) if completed else None
