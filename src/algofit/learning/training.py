"""The search that runs a trainer, validates its checkpoints at full size, and keeps the best."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from algofit.core.durations import format_duration
from algofit.core.errors import AlgofitError, InputError
from algofit.core.family import Weights
from algofit.core.instances import Instance
from algofit.core.spill_file import get_instance_data
from algofit.jobs.fit import Fit
from algofit.jobs.plan import SearchPlan
from algofit.networks.trainable import LEARNED, POLICY, Trainable
from algofit.runs.run import BASELINE
from algofit.search.task import (
    SearchDetails,
    SearchResult,
    SearchTask,
    TrainingScores,
    format_relative_score,
)
from algofit.storage.arrays import CHECKPOINT_FILE, read_arrays, write_arrays
from algofit.storage.learning import Explanation

_MAX_VALIDATION_INSTANCES = 400
_VALIDATION_TIME_FRACTION = 0.02  # of the time budget, for the first validation
_TARGET_VALIDATION_INSTANCES = 6  # below this count, the first validation gets three times as long
_MIN_VALIDATION_INTERVAL = 0.08  # as a fraction of the training budget
_TRAINING_TO_VALIDATION_RATIO = 8
_EXPLANATION_TIME_S = 4.0


@dataclass
class TrainingTask:
    """The instances, the budget and the callbacks of a trainer.

    Attributes
    ----------
    instance_data
        The training instances, at full size.
    get_elapsed_fraction
        Returns the used fraction of the training time, and refreshes the progress display.
    score_policy
        Returns the aggregate validation score of the given weights and value of ``policy``.
    run_count
        The number of training runs on small graphs. The trainer increments it.
    """

    instance_data: Sequence[Any]
    rng: np.random.Generator
    get_elapsed_fraction: Callable[[], float]
    max_runs: float
    score_policy: Callable[[Weights, str], float]
    run_count: int = 0

    def get_progress(self) -> float:
        """Return the used fraction of the time or of the runs, whichever is higher. Stop at 1."""
        return min(max(self.get_elapsed_fraction(), self.run_count / self.max_runs), 1.0)


class Trainer(Protocol):
    """A module that trains one kind of :class:`~algofit.networks.trainable.Trainable`."""

    def train_network(self, family: Any, task: TrainingTask) -> Iterator[Weights]:
        """Yield at least one checkpoint, starting from the weights of `family` if it has any.

        A subset of the checkpoints is validated, including the last. A later checkpoint replaces
        an earlier one unless it is worse by more than one standard error.
        """

    def explain_network(self, family: Any, task: TrainingTask) -> tuple[Weights, Explanation]:
        """Return the weights of `family` with any explanatory arrays added, and the explanation."""


def require_torch(subject: str) -> None:
    """Raise :class:`InputError`, saying that `subject` needs PyTorch, unless it is installed."""
    if not find_spec("torch"):
        raise InputError(f"{subject} needs PyTorch to train", "run: pip install 'algofit[neural]'")


def create_training_plan(
    family: Trainable, start: Fit | None, load_trainer: Callable[[], Trainer]
) -> SearchPlan:
    """Return the plan that trains the network of `family`, continuing from the fit `start`.

    `load_trainer` imports PyTorch, so it is called only when the search runs.
    """
    weights = cast(Trainable, start.get_unchecked_family()).weights if start else {}
    if start and not weights:
        raise InputError("`start` names a fit that has no network yet", "finish its job first")
    require_torch(family.name)
    try:
        family.with_arrays(weights)
    except InputError as error:
        raise InputError(f"`start`: {error.cause}", error.hint) from None
    return SearchPlan(
        create_search=lambda task, context: TrainingSearch(
            task, load_trainer, weights, context.output_directory
        ),
        identity={"start": start and start.job.identity, "code": family.version()},
        can_continue=False,
        notes=[f"Training continued from {start.folder or 'an earlier fit'}."] if start else [],
    )


class TrainingSearch:
    """Trains the network of the family in `task`.

    Parameters
    ----------
    start
        The initial weights, or an empty mapping.
    directory
        The output directory, in which the best checkpoint is saved for a resumed job.
    """

    def __init__(
        self,
        task: SearchTask,
        load_trainer: Callable[[], Trainer],
        start: Weights,
        directory: Path | None,
    ) -> None:
        self._task, self._start, self._directory = task, start, directory
        self._load_trainer = load_trainer
        self._family: Any = task.runner.family
        self._clock = task.runner.dispatcher.clock
        self._rng = np.random.default_rng([task.seed, 5])
        ordered = sorted(task.instances, key=lambda instance: instance.digest)
        self._instances = [ordered[k] for k in self._rng.permutation(len(ordered))]
        self._validation_instances: Sequence[Instance] = ()
        self._incumbent_scores: list[float] = []
        self._validation_time_s = self._run_time_s = self._total_scoring_time_s = 0.0
        self._result = SearchResult(BASELINE, SearchDetails("training"))

    def run_search(self) -> None:
        task, runner, family = self._task, self._task.runner, self._family
        runner.progress.stage("Loading PyTorch")
        from algofit.learning.layers import use_single_thread

        trainer = self._load_trainer()
        path = self._directory / CHECKPOINT_FILE if self._directory else None
        stored = read_arrays(path, dict) if path and path.exists() else {}
        instance_data, start_s = get_instance_data(self._instances), self._clock()

        def get_elapsed_fraction() -> float:
            runner.dispatcher.on_tick()
            return (self._clock() - start_s) / max(self._compute_deadline_s() - start_s, 1e-9)

        training_task = TrainingTask(
            instance_data, self._rng, get_elapsed_fraction, task.max_runs, self._score_policy
        )
        if initial_weights := stored or self._start:
            self._validate_weights(initial_weights)
        # Logged test runs belong to the stored weights, so those must not be trained further.
        if not (stored and any(entry.policy.is_held_out for entry in runner.log.entries)):
            with use_single_thread():
                self._run_trainer(trainer, family.with_arrays(initial_weights), training_task)
        runner.progress.stage("Explaining the trained network")
        weights, explanation = trainer.explain_network(self._result.family, training_task)
        notes = []
        if self._total_scoring_time_s > task.end_s(0) / 3:
            duration = format_duration(self._total_scoring_time_s)
            notes = [
                f"Validating at full size took {duration}. To train for longer, raise --budget."
            ]
        explained = family.with_arrays(weights)
        self._result = replace(self._result, family=explained, sections=[explanation], notes=notes)

    def get_result(self) -> SearchResult:
        return replace(self._result, pair_time_s=self._estimate_pair_time_s())

    def _run_trainer(
        self, trainer: Trainer, family: Trainable, training_task: TrainingTask
    ) -> None:
        unvalidated, next_validation = None, _MIN_VALIDATION_INTERVAL
        for weights in trainer.train_network(family, training_task):
            self._task.runner.progress.stage(
                f"Training, after {training_task.run_count:,} small graphs"
            )
            unvalidated = weights
            if training_task.get_progress() >= next_validation:
                self._validate_weights(weights)
                interval = (
                    _TRAINING_TO_VALIDATION_RATIO
                    * self._validation_time_s
                    / max(self._compute_deadline_s(), 1e-9)
                )
                unvalidated = None
                next_validation = training_task.get_progress() + max(
                    _MIN_VALIDATION_INTERVAL, interval
                )
        if unvalidated is not None:
            self._validate_weights(unvalidated)

    def _validate_weights(self, weights: Weights) -> None:
        """Make `weights` the incumbent, unless they score worse by more than a standard error."""
        runner, result, metric = self._task.runner, self._result, self._task.runner.metric
        scores = self._score_instances(weights, LEARNED)
        if result.train:
            gains = metric.sign * (
                metric.transform_scores(scores) - metric.transform_scores(self._incumbent_scores)
            )
            if gains.mean() + gains.std() / math.sqrt(len(gains)) < 0:
                return
        baseline_policy = str(self._task.space.build_configuration()[POLICY])
        baseline = (
            result.train.baseline if result.train else self._score_policy(weights, baseline_policy)
        )
        score, family = self._aggregate_scores(scores), self._family.with_arrays(weights)
        self._incumbent_scores = scores
        history = [*(result.details.history or [(0.0, baseline)]), (self._clock(), score)]
        self._result = SearchResult(
            ((POLICY, LEARNED),),
            SearchDetails("training", history=history),
            train=TrainingScores(len(scores), baseline, score),
            family=family,
            space=family.space.with_baseline(self._task.space.build_configuration(), {}),
            sections=[Explanation(training="Training was not finished.")],
        )
        runner.progress.best(format_relative_score(metric, baseline, score))
        if self._directory:
            write_arrays(self._directory / CHECKPOINT_FILE, weights)

    def _score_policy(self, weights: Weights, policy: str) -> float:
        return self._aggregate_scores(self._score_instances(weights, policy))

    def _aggregate_scores(self, scores: list[float]) -> float:
        metric = self._task.runner.metric
        return metric.combine(
            scores,
            metric.compute_weights([instance.group for instance in self._validation_instances]),
        )

    def _score_instances(self, weights: Weights, policy: str) -> list[float]:
        """Return the score on each validation instance. The first call fixes the validation set."""
        runner, family = self._task.runner, self._family.with_arrays(weights)
        configuration = self._task.space.build_configuration() | {POLICY: policy}
        start_s = self._clock()
        instances = self._validation_instances or self._instances[:_MAX_VALIDATION_INSTANCES]

        def is_within_budget(count: int) -> bool:
            fraction = _VALIDATION_TIME_FRACTION * (
                3 if count < _TARGET_VALIDATION_INSTANCES else 1
            )
            return (
                bool(self._validation_instances)
                or self._clock() - start_s < fraction * self._compute_deadline_s()
            )

        seeds = takewhile(lambda k: not k or is_within_budget(k), range(len(instances)))
        results = list(runner.dispatcher.stream_outcomes(family, configuration, instances, seeds))
        self._validation_instances, scores = instances[: len(results)], []
        for instance, (outcome, _) in zip(self._validation_instances, results, strict=True):
            if outcome.failed:
                raise AlgofitError(f"a run on {instance.name} failed: {outcome.message}")
            scores.append(runner.metric.score(outcome, math.inf))
        if policy == LEARNED:
            self._validation_time_s = self._clock() - start_s
            self._run_time_s = float(np.mean([wall_s for _, wall_s in results]))
        self._total_scoring_time_s += self._clock() - start_s
        return scores

    def _estimate_pair_time_s(self) -> float:
        """Return the expected test time per instance: a learned run and a shorter baseline run."""
        return 1.3 * self._run_time_s

    def _compute_deadline_s(self) -> float:
        """Return the training deadline, which leaves time for two validations and the test."""
        return (
            self._task.end_s(self._estimate_pair_time_s())
            - 2 * self._validation_time_s
            - _EXPLANATION_TIME_S
        )
