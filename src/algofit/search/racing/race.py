"""Racing: probing configurations for the surrogate, and running challengers against the incumbent.

Most runs are probes: one capped run of a new configuration. A challenger runs on the incumbent's
instance-seed pairs, and is eliminated as soon as it is worse by more than a margin. For a time
metric, that margin also caps each run (Hutter et al. 2009). A challenger that is better after all
pairs becomes the incumbent, which receives more pairs as the search proceeds. Races are
asynchronous: no run waits for another race to end.

Birattari et al. (2002, "A racing algorithm for configuring metaheuristics") race many candidates at
once and eliminate them by a Friedman test. Here a race has two, and a margin replaces the test.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from algofit.core.metric import GEOMETRIC_SHIFT
from algofit.core.space import Configuration, Space
from algofit.runs.run import BASELINE, Changes, Request, Run
from algofit.search.racing.encoding import Encoding, to_changes
from algofit.search.racing.instance_selector import InstanceSelector
from algofit.search.racing.run_history import RunHistory
from algofit.search.racing.thompson_sampler import ThompsonSampler

# The incumbent gets up to _INTENSIFICATION_FACTOR · √(run count) instance-seed pairs, as long as
# its runs cost less than _MAX_INCUMBENT_FRACTION of the total.
_INTENSIFICATION_FACTOR = 1.2
_MAX_INCUMBENT_FRACTION = 0.15
_MAX_INSTANCE_SEED_COUNT = 400  # limit once every configuration has been tried
# Above this fraction of the total cost, only a far faster predicted best is raced.
_MAX_RACING_FRACTION = 0.15
_INITIAL_MARGIN = 0.8  # a challenger's allowed initial deficit, in noise standard deviations
_MIN_GAIN = 0.4  # its required gain per instance-seed pair, in the same unit
_PRIORITY_MARGIN_FACTOR = 3.0  # widens the margin for presets and a new predicted best
_MIN_CAP_FACTOR, _MAX_CAP_FACTOR = 1.3, 10.0  # multiples of the incumbent's run time
# The surrogate is refitted when the run count grows by this fraction, or by this number of runs.
_REFIT_FRACTION, _MAX_REFIT_INTERVAL = 0.05, 400


@dataclass
class _Challenge:
    changes: Changes
    margin_factor: float
    earlier_seeds: frozenset[int]  # pairs run before this challenge, which the margin ignores
    running: set[int] = field(default_factory=set)


class Race:
    """An ask-and-tell search that races challengers against an incumbent.

    Attributes
    ----------
    incumbent_history
        The incumbents so far, starting with the baseline.
    is_exhausted
        Whether the last call of :meth:`ask` found no run left to request.
    """

    def __init__(
        self,
        space: Space,
        history: RunHistory,
        presets: Sequence[Configuration],
        rng: np.random.Generator,
        incumbent_history: Sequence[Changes] = (BASELINE,),
    ) -> None:
        self.history = history
        self.incumbent_history = list(incumbent_history)
        self.is_exhausted = False
        self._presets = list(dict.fromkeys(to_changes(space, preset) for preset in presets))
        self.encoding = Encoding(space, self._presets)
        self.sampler = ThompsonSampler(self.encoding, history, self.incumbent, rng)
        self.instance_selector = InstanceSelector(self.encoding, history, self.sampler, rng)
        self._queue = deque(self._presets)
        self._challenges: dict[Changes, _Challenge] = {}
        self._disputed: list[int] = []
        self._running: set[tuple[Changes, int]] = set()
        self._instance_seed_count = max(len(history[changes]) for changes in incumbent_history)
        self._retry_threshold = 3 * self._instance_seed_count
        costs = [history.get_cost(run) for row in history.rows.values() for run in row.values()]
        self._run_count = self._fitted_run_count = len(costs)
        self._total_cost, self._racing_cost = sum(costs), 0.0

    @property
    def incumbent(self) -> Changes:
        """The best configuration that has run on every instance-seed pair so far."""
        return self.incumbent_history[-1]

    def add_challengers(self, configurations: Sequence[Configuration]) -> None:
        """Queue `configurations` as the next challengers, with the wider margin of presets."""
        self._queue.extendleft(to_changes(self.encoding.space, s) for s in reversed(configurations))

    def ask(self) -> Request | None:
        request = (
            self._request_incumbent_run()
            or self._continue_challenge()
            or self._start_challenge()
            or self._request_probe()
        )
        # There may be nothing to compare with yet, or nothing left to try.
        max_count = min(self.history.count_distinct_instance_seeds(), _MAX_INSTANCE_SEED_COUNT)
        if not request and self._instance_seed_count < max_count:
            request = self._add_instance_seed()
        self.is_exhausted = request is None
        if request:
            self._running.add((request.changes, self.history.get_instance_seed(request)))
        return request

    def tell(self, run: Run) -> None:
        changes, instance_seed = run.request.changes, self.history.get_instance_seed(run.request)
        self.history.add_run(run)
        # The surrogate needs one scored run, which the pilot guarantees among the baseline's pairs.
        is_new_seed = instance_seed not in self.history[BASELINE]
        if changes == self.incumbent and is_new_seed and self.history.is_unscored(run):
            self.history.unscored_instance_seeds.add(instance_seed)
        self._running.discard((changes, instance_seed))
        self._run_count += 1
        self._total_cost += self.history.get_cost(run)
        if run.outcome.status == "wrong" and run.outcome.answer and run.outcome.answer.claim:
            self._disputed.append(instance_seed)
        if changes in self._challenges:
            self._racing_cost += self.history.get_cost(run)
            self._challenges[changes].running.discard(instance_seed)
        elif (
            self._is_hard_instance_solved(run, instance_seed)
            and not self._challenges
            and not self._queue
        ):
            self._queue.append(changes)
        if run.outcome.failed or changes == BASELINE:
            self._drop_faulty_incumbents()
        previous = self.incumbent
        for challenge in list(self._challenges.values()):
            self._evaluate_challenge(challenge)
        refit_interval = min(_REFIT_FRACTION * self._fitted_run_count, _MAX_REFIT_INTERVAL)
        if self._run_count - self._fitted_run_count > refit_interval or self.incumbent != previous:
            self._update_surrogate()

    def _drop_faulty_incumbents(self) -> None:
        """Fall back to the last incumbent without a fault, whose capped runs are then repeated."""
        history, previous = self.history, self.incumbent
        self.incumbent_history = [
            changes for changes in self.incumbent_history if not history.is_faulty(changes)
        ]
        if self.incumbent != previous:
            row = history[self.incumbent]
            for instance_seed in [key for key in row if key not in history.failing_instance_seeds]:
                if row[instance_seed].outcome.status == "capped":
                    del row[instance_seed]

    def _is_hard_instance_solved(self, run: Run, instance_seed: int) -> bool:
        """Return whether `run` solves a pair on which the incumbent timed out, as on most pairs."""
        incumbent_runs = self.history[self.incumbent]
        unsolved = [k for k in incumbent_runs if incumbent_runs[k].outcome.status == "timeout"]
        return (
            run.outcome.status == "ok"
            and instance_seed in unsolved
            and 2 * len(unsolved) > len(incumbent_runs)
        )

    def _update_surrogate(self) -> None:
        """Refit the surrogate, and queue its predicted best if that should beat the incumbent."""
        sampler, self._fitted_run_count = self.sampler, self._run_count
        sampler.update_model()
        sampler.update_predicted_best(self.incumbent)
        if self._challenges or self._queue:
            return
        (loss_difference,), (std,) = sampler.predict_loss_differences(
            [sampler.predicted_best], reference=self.incumbent
        )
        is_affordable = self._racing_cost <= _MAX_RACING_FRACTION * self._total_cost
        # Each new instance-seed pair costs one incumbent run, so a slow incumbent is replaced even
        # above the racing budget.
        is_far_faster = (
            self.history.metric.kind == "time" and loss_difference + 2 * std < -math.log(1.5)
        )
        if is_far_faster or (is_affordable and loss_difference + std < 0):
            self._queue.append(sampler.predicted_best)

    def _is_unstarted(self, changes: Changes, instance_seed: int) -> bool:
        """Return whether `changes` has no finished or active run on `instance_seed`."""
        return (
            instance_seed not in self.history[changes]
            and (changes, instance_seed) not in self._running
        )

    def _list_unstarted_seeds(self, changes: Changes) -> list[int]:
        started = {*self.history[changes], *(k for other, k in self._running if other == changes)}
        return [key for key in self.history.get_scored_runs(self.incumbent) if key not in started]

    def _request_incumbent_run(self) -> Request | None:
        row = self.history[self.incumbent]
        # A baseline run shows whether the configuration or the instance causes a failure.
        for instance_seed, run in row.items():
            if run.outcome.failed and self._is_unstarted(BASELINE, instance_seed):
                return self.history.create_request(BASELINE, instance_seed)
        while self._disputed:  # a baseline run also shows which of two answers is wrong
            if self._is_unstarted(BASELINE, instance_seed := self._disputed.pop()):
                return self.history.create_request(BASELINE, instance_seed)
        for instance_seed in range(self._instance_seed_count):
            if instance_seed not in row and self._is_unstarted(self.incumbent, instance_seed):
                return self.history.create_request(self.incumbent, instance_seed)
        target_count = min(
            _INTENSIFICATION_FACTOR * math.sqrt(self._run_count),
            self.history.count_distinct_instance_seeds(),
        )
        if self._instance_seed_count >= target_count:
            return None
        is_affordable = (
            sum(map(self.history.get_cost, row.values()))
            < _MAX_INCUMBENT_FRACTION * self._total_cost
        )
        return self._add_instance_seed() if is_affordable else None

    def _add_instance_seed(self) -> Request:
        self._instance_seed_count += 1
        if self._instance_seed_count >= self._retry_threshold:
            # The first pairs may be unrepresentative, so early losers are raced again.
            self._retry_threshold *= 2
            dropped_presets = [preset for preset in self._presets if len(self.history[preset]) <= 2]
            self._queue.extend(
                dict.fromkeys([BASELINE, *dropped_presets, *self.incumbent_history[-2:-1]])
            )
        return self.history.create_request(self.incumbent, self._instance_seed_count - 1)

    def _continue_challenge(self) -> Request | None:
        for challenge in self._challenges.values():
            run_count = len(self.history[challenge.changes]) - len(challenge.earlier_seeds)
            if len(challenge.running) <= run_count // 4 and (
                request := self._request_challenger_run(challenge)
            ):
                return request
        return None

    def _start_challenge(self) -> Request | None:
        while self._queue and self.history[self.incumbent]:
            changes = self._queue.popleft()
            if changes == self.incumbent or changes in self._challenges:
                continue
            if not self.sampler.is_eligible(changes):
                continue
            earlier_seeds = frozenset(self.history[changes])
            has_priority = not earlier_seeds or (
                len(earlier_seeds) == 1 and changes == self.sampler.predicted_best
            )
            challenge = _Challenge(
                changes, _PRIORITY_MARGIN_FACTOR if has_priority else 1.0, earlier_seeds
            )
            if self.history.has_more_failures(changes, self.incumbent):
                continue
            self._challenges[changes] = challenge
            if not self._list_unstarted_seeds(changes):
                self._evaluate_challenge(challenge)
            if changes in self._challenges and (request := self._request_challenger_run(challenge)):
                return request
        return None

    def _request_probe(self) -> Request | None:
        for attempt in range(20 if self.history[self.incumbent] else 0):
            changes = self.sampler.propose_configuration(is_random=attempt > 5)
            if changes in self._challenges or not self.sampler.is_eligible(changes):
                continue
            if instance_seeds := self._list_unstarted_seeds(changes):
                return self.instance_selector.create_probe(changes, instance_seeds, self.incumbent)
        return None

    def _request_challenger_run(self, challenge: _Challenge) -> Request | None:
        if not (instance_seeds := self._list_unstarted_seeds(challenge.changes)):
            return None
        instance_seed = self.instance_selector.select_instance_seed(
            challenge.changes, instance_seeds, self.incumbent
        )
        challenge.running.add(instance_seed)
        if self.history.metric.kind != "time":
            return self.history.create_request(challenge.changes, instance_seed)
        seconds = (
            self.history.get_score(self.history[self.incumbent][instance_seed]) + GEOMETRIC_SHIFT
        )
        ratio = math.exp(
            min(self._compute_slack(challenge, lookahead=1), math.log(_MAX_CAP_FACTOR))
        )
        return self.history.create_request(
            challenge.changes, instance_seed, seconds * max(ratio, _MIN_CAP_FACTOR)
        )

    def _compute_slack(self, challenge: _Challenge, lookahead: int = 0) -> float:
        """Return the additional loss that `challenge` can afford, `lookahead` runs from now.

        slack = lead + √2 · noise · (_INITIAL_MARGIN · t - _MIN_GAIN · n · r / t), where lead is the
        sum of the paired gains on n instance-seed pairs, r is the fraction of the race's cost that
        remains, and t is the challenge's `margin_factor`. A negative slack eliminates it.
        """
        history, noise = self.history, self.sampler.surrogate.noise * self.sampler.surrogate.unit
        challenger_runs, incumbent_runs = history[challenge.changes], history[self.incumbent]
        common_seeds = history.list_common_instance_seeds(challenge.changes, self.incumbent)
        instance_seeds = [key for key in common_seeds if key not in challenge.earlier_seeds]
        lead = sum(
            history.compute_loss(incumbent_runs[key]) - history.compute_loss(challenger_runs[key])
            for key in instance_seeds
        )
        # The required lead decreases with the remaining cost of the race.
        remaining_cost = sum(
            history.get_cost(run)
            for key, run in incumbent_runs.items()
            if key not in challenger_runs
        )
        total_cost = sum(map(history.get_cost, incumbent_runs.values()))
        fraction = remaining_cost / total_cost - lookahead / len(incumbent_runs)
        min_gain = (
            _MIN_GAIN
            * (len(instance_seeds) + lookahead)
            * max(fraction, 0)
            / challenge.margin_factor
        )
        return lead + math.sqrt(2) * noise * (_INITIAL_MARGIN * challenge.margin_factor - min_gain)

    def _evaluate_challenge(self, challenge: _Challenge) -> None:
        """Eliminate or promote the challenger of `challenge`, if its runs decide the race."""
        history, changes = self.history, challenge.changes
        challenger_runs, incumbent_runs = history[changes], history.get_scored_runs(self.incumbent)
        capped = [key for key, run in challenger_runs.items() if run.outcome.status == "capped"]
        is_rejected = not challenge.earlier_seeds >= {*capped} or self._compute_slack(challenge) < 0
        if (
            changes == self.incumbent
            or is_rejected
            or history.has_more_failures(changes, self.incumbent)
        ):
            del self._challenges[changes]
        elif not challenge.running and all(key in challenger_runs for key in incumbent_runs):
            gains = history.compute_gains(changes, reference=self.incumbent)
            gain = gains.mean() if len(gains) else -math.inf
            if gain > 0 and capped:  # capped scores are only lower bounds, so repeat those runs
                challenge.earlier_seeds -= {*capped}
                for instance_seed in capped:
                    del challenger_runs[instance_seed]
                return
            del self._challenges[changes]
            if gain > 0 or (gain == 0 and len(changes) < len(self.incumbent)):
                self.incumbent_history.append(changes)
