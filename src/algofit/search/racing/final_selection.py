"""The end of a race: ablation and validation of the predicted best, and repair of regressions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from algofit.runs.run import BASELINE, Changes, Request
from algofit.search.racing.ablation import predict_importances, revert_change
from algofit.search.racing.encoding import Array, to_changes
from algofit.search.racing.race import Race
from algofit.search.task import SearchTask

# Cumulative fractions of the time and the runs for the ablation and the two validation steps.
_STEP_FRACTIONS = (0.35, 0.8, 1.0)
_FINAL_PENALTY_FACTOR = 1.7  # multiplies the race's penalty per changed parameter
_LOCAL_SEARCH_STEP_COUNT = 6
_ABLATION_CAP_FACTOR = 4.0  # cap of an ablation run, as a multiple of the candidate's time
_SUFFICIENT_Z_SCORE = 6.0  # an effect this significant needs no further ablation runs
_Z_THRESHOLD = 2.5  # standard errors by which a candidate may be worse than the incumbent
_MIN_PAIR_COUNT = 3
_MAX_ALTERNATIVE_COUNT = 3


class _StepLimit(NamedTuple):
    deadline_s: float
    max_runs: float


def _interpolate_limit(start: float, end: float, fraction: float) -> float:
    return end if math.isinf(end) else start + fraction * (end - start)


class FinalSelection:
    """Promotes the predicted best configuration, minus ineffective changes, if runs confirm it."""

    def __init__(self, task: SearchTask, race: Race, deadline_s: float) -> None:
        self._task, self._race, self._history = task, race, race.history
        self._final_limit = _StepLimit(deadline_s, task.max_runs)

    def select_incumbent(self, start_s: float) -> Changes | None:
        """Ablate the predicted best configuration, then validate up to two candidates.

        The steps divide the time from `start_s` to the deadline. Return the first candidate if
        runs reject it, and otherwise None.
        """
        race, runner = self._race, self._task.runner
        start_run_count, (deadline_s, max_runs) = len(runner.runs), self._final_limit
        ablation_limit, *validation_limits = (
            _StepLimit(
                _interpolate_limit(start_s, deadline_s, fraction),
                _interpolate_limit(start_run_count, max_runs, fraction),
            )
            for fraction in _STEP_FRACTIONS
        )
        if not self._history[race.incumbent]:
            return None
        runner.progress.stage("Running the ablation")
        self._run_ablation(self._find_predicted_best(), ablation_limit)
        runner.progress.stage("Checking the best configuration")
        rejected = None
        for limit in validation_limits:
            candidate = self._find_predicted_best()
            if candidate == rejected:
                candidate = self._prune_incumbent()
            if self._validate_candidate(candidate, limit):
                if candidate != race.incumbent:
                    race.incumbent_history.append(candidate)
                break
            rejected = rejected or candidate
        return rejected

    def ablate_incumbent(self) -> None:
        """Measure each change's effect by running the incumbent without it on a few instances."""
        if self._history[self._race.incumbent]:
            self._run_ablation(self._race.incumbent, self._final_limit, _MIN_PAIR_COUNT)
            self._race.sampler.update_model()

    def _prune_incumbent(self) -> Changes:
        """Return the incumbent without the changes that have no measurable effect."""
        race = self._race
        effects = predict_importances(race, race.incumbent)
        useful = {
            name: value for name, value in race.incumbent if effects[name][0] > 2 * effects[name][1]
        }
        pruned = to_changes(race.encoding.space, useful)
        return pruned if race.sampler.is_eligible(pruned) else race.incumbent

    def _find_predicted_best(self) -> Changes:
        sampler = self._race.sampler
        sampler.update_model()
        for _ in range(_LOCAL_SEARCH_STEP_COUNT):
            sampler.update_predicted_best(self._race.incumbent, _FINAL_PENALTY_FACTOR)
        return sampler.predicted_best

    def _run_ablation(
        self, candidate: Changes, limit: _StepLimit, instance_seed_count: int | None = None
    ) -> None:
        """Run `candidate` without each of its changes, cheapest instance-seed pairs first."""
        race, history = self._race, self._history
        relative_costs = history.compute_relative_costs(race.incumbent)
        instance_seeds = sorted(relative_costs, key=relative_costs.__getitem__)[
            :instance_seed_count
        ]
        caps_s = [math.inf] * len(instance_seeds)
        if history.metric.kind == "time":
            caps_s = (
                _ABLATION_CAP_FACTOR
                * race.instance_selector.predict_times_s(candidate, instance_seeds, race.incumbent)
            ).tolist()
        z_scores = {
            revert_change(race, candidate, name): loss / (std or 1)
            for name, (loss, std) in predict_importances(race, candidate).items()
        }
        ablated = sorted(filter(race.sampler.is_eligible, z_scores), key=z_scores.__getitem__)
        requests = [
            history.create_request(changes, key, cap_s)
            for rank, (key, cap_s) in enumerate(zip(instance_seeds, caps_s, strict=True))
            for changes in ablated
            if not history.has_finished(changes, key)
            and (rank < 2 or z_scores[changes] < _SUFFICIENT_Z_SCORE)
        ]
        self._run_requests(requests, limit)

    def _validate_candidate(self, candidate: Changes, limit: _StepLimit) -> bool:
        """Return whether runs within `limit` confirm `candidate` as the new incumbent.

        It runs on the incumbent's instance-seed pairs, and then both run on new pairs. These can
        expose failures, and are free of the selection bias that favors the incumbent.
        """
        race, history = self._race, self._history
        incumbent, incumbent_seeds = race.incumbent, list(history[race.incumbent])
        if candidate == BASELINE == incumbent:
            return True
        new_seeds = range(
            len(incumbent_seeds),
            int(min(3 * len(incumbent_seeds), history.count_distinct_instance_seeds())),
        )
        instance_seeds = dict.fromkeys(
            [*history.failing_instance_seeds, *history[BASELINE], *incumbent_seeds, *new_seeds]
        )
        runs = [(candidate, key) for key in instance_seeds] + [
            (incumbent, key) for key in (*incumbent_seeds, *new_seeds)
        ]
        pending = [run for run in dict.fromkeys(runs) if not history.has_finished(*run)]
        self._run_requests([history.create_request(*run) for run in pending], limit)
        for changes in dict.fromkeys([candidate, incumbent]):
            self._diagnose_failures(changes)
        if history.is_faulty(candidate) or race.incumbent != incumbent:
            return False
        if candidate == incumbent:
            return True
        if history.has_more_failures(candidate, incumbent):
            return False
        race.sampler.update_model()
        gains = history.compute_gains(candidate, reference=incumbent)
        return _is_no_worse(gains) and race.sampler.is_preferred(
            candidate, incumbent, _FINAL_PENALTY_FACTOR
        )

    def _diagnose_failures(self, changes: Changes) -> None:
        """Determine whether the instance or one of `changes` causes each failure."""
        race, history = self._race, self._history
        failed = [key for key, run in history[changes].items() if run.outcome.failed]
        pending = (key for key in failed if key not in history[BASELINE])
        self._run_requests(
            [history.create_request(BASELINE, key) for key in pending], self._final_limit
        )
        for instance_seed in history.find_exclusive_failures(changes, BASELINE)[:1]:
            ablated = (revert_change(race, changes, name) for name, _ in changes)
            others = [*race.incumbent_history[::-1], *filter(race.sampler.is_eligible, ablated)]
            self._run_requests(
                [
                    history.create_request(c, instance_seed)
                    for c in others
                    if instance_seed not in history[c]
                ],
                self._final_limit,
            )
            race.incumbent_history = [
                incumbent
                for incumbent in race.incumbent_history
                if not history.is_faulty(incumbent)
            ]

    def _run_requests(self, requests: list[Request], limit: _StepLimit) -> None:
        runner = self._task.runner
        allowed_count = int(min(max(limit.max_runs - len(runner.runs), 0), len(requests)))
        for run in runner.batch("trim", requests[:allowed_count], limit.deadline_s).values():
            self._history.add_run(run)


def _is_no_worse(gains: Array) -> bool:
    """Return whether the mean of `gains` is not significantly negative.

    With too few gains for a test, each must be nonnegative.
    """
    if len(gains) < _MIN_PAIR_COUNT:
        return len(gains) > 0 and bool((gains >= 0).all())
    gains = gains / (abs(gains).max() or 1)
    return bool(gains.mean() + _Z_THRESHOLD * gains.std(ddof=1) / math.sqrt(len(gains)) >= 0)


def repair_configuration(
    race: Race, rejected: Changes, passes_check: Callable[[Changes], bool]
) -> Changes:
    """Return the best variant of `rejected` that `passes_check`, or else the baseline.

    The useful changes are added to the baseline in blocks, the most important first, and a block
    that fails is bisected, as in QuickXplain (Junker 2004). That takes a logarithmic number of
    checks for each harmful change, and every intermediate result has passed.
    """
    space, sampler = race.encoding.space, race.sampler

    def is_acceptable(changes: Changes) -> bool:
        return changes == BASELINE or (sampler.is_eligible(changes) and passes_check(changes))

    def add_block(retained: Changes, block: Changes) -> Changes:
        if is_acceptable(to_changes(space, dict(retained + block))):
            return retained + block
        if len(block) <= 1:
            return retained
        middle = len(block) // 2
        return add_block(add_block(retained, block[:middle]), block[middle:])

    effects = predict_importances(race, rejected)
    useful = [change for change in rejected if effects[change[0]][0] > 0]
    useful.sort(key=lambda change: -effects[change[0]][0])
    repaired = to_changes(space, dict(add_block(BASELINE, tuple(useful))))
    repaired = next(filter(is_acceptable, _list_alternatives(race, rejected, repaired)), repaired)
    return repaired if sampler.is_preferred(repaired, BASELINE, _FINAL_PENALTY_FACTOR) else BASELINE


def _list_alternatives(race: Race, rejected: Changes, repaired: Changes) -> list[Changes]:
    """Return promising variants of `repaired` with other tried values of reverted parameters."""
    space, sampler = race.encoding.space, race.sampler
    reverted_names = dict(rejected).keys() - dict(repaired).keys()
    tried_values = dict.fromkeys(
        change
        for changes in sampler.surrogate.configurations
        for change in changes
        if change[0] in reverted_names and change not in rejected
    )
    variants = [to_changes(space, dict([*repaired, change])) for change in tried_values]
    if not variants:
        return []
    losses, stds = sampler.predict_loss_differences(variants, reference=repaired)
    indices = np.argsort(losses, kind="stable")
    return [variants[k] for k in indices if losses[k] + stds[k] < 0][:_MAX_ALTERNATIVE_COUNT]
