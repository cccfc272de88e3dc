"""Imitation learning: tune the parameters, train networks on an expert, and race the results."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import cast

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Family, Weights
from algofit.core.instances import Instance
from algofit.core.progress import Progress
from algofit.core.space import Configuration, Space
from algofit.jobs.fit import Fit
from algofit.jobs.plan import SearchPlan
from algofit.networks.samples import Imitator, Sample, compute_accuracy
from algofit.runs.dispatch import Call, Dispatcher
from algofit.runs.run import BASELINE, Changes
from algofit.search.racing import RacingSearch
from algofit.search.racing.encoding import to_changes
from algofit.search.task import SearchResult, SearchTask
from algofit.storage.arrays import NETWORKS_FILE, pack_learned_state, read_learned_state
from algofit.storage.directory import write_files
from algofit.storage.learning import ImitationRound, Learning

_ROUND_COUNT = 2
_SAMPLES_PER_VALIDATION_SAMPLE = 7  # the last seventh of a round's samples is the validation set
_MIN_SAMPLES = 4
_SAMPLES_PER_RUN = 5  # limits the sample count under a `max_runs` budget
_NOMINAL_BUDGET_S = 1200.0  # the base of the time fractions when there is no time budget

_MAX_SAMPLE_BYTES = 2**31
_MAX_PASSES = 20
_MAX_SOLVE_FRACTION = 0.5  # of the collection time, so that no instance supplies all samples
_MIN_SOLVE_S = 0.2
_GRACE_S = 10.0


type ImitationTrainer = Callable[
    [Sequence[Sample], Sequence[Sample], Weights | None, np.random.Generator, Callable[[], bool]],
    Weights,
]
"""Takes training and validation samples, initial weights, a generator, and a time-left check."""


@dataclass(frozen=True)
class NetworkKind:
    """A network architecture, with its trainer and its budget allocation.

    Attributes
    ----------
    load_trainer
        Imports and returns the trainer, which may import PyTorch.
    tuning_fraction
        The fraction of the search's time and runs for tuning the parameters before training.
    collection_fraction, training_fraction
        The maximum fraction of the search's time for each of these stages, per round.
    samples_per_round
        The number of samples to collect in a round.
    """

    load_trainer: Callable[[], ImitationTrainer]
    tuning_fraction: float
    collection_fraction: float
    training_fraction: float
    samples_per_round: int


def create_imitation_plan(start: Fit | None, network_kind: NetworkKind) -> SearchPlan:
    """Return the plan that trains a `network_kind`, under the configuration of the fit `start`."""
    configuration = start.exported_configuration if start else None
    source = start and (start.folder or "an earlier fit")
    return SearchPlan(
        create_search=lambda task, context: ImitationSearch(
            task, network_kind, context.fixed, configuration, context.output_directory
        ),
        identity={"start": start and [start.job.identity, configuration]},
        reserves_instances=True,
        notes=[f"The configuration comes from {source}."] if start else [],
    )


class ImitationSearch:
    """Trains networks on the reserved instances of `task`, and races them on the others.

    The second round collects samples from runs of the first network (DAgger, Ross et al. 2011).

    Parameters
    ----------
    fixed
        The parameter values that are not tuned.
    start
        A configuration to use instead of tuning one.
    directory
        The output directory, in which the networks are saved for a resumed job.
    """

    def __init__(
        self,
        task: SearchTask,
        network_kind: NetworkKind,
        fixed: Configuration,
        start: Configuration | None,
        directory: Path | None,
    ) -> None:
        self._task = replace(
            task,
            end_s=lambda pair_time_s: task.end_s(pair_time_s + self._estimate_reference_time_s()),
        )
        self._baseline = {parameter.name: parameter.default for parameter in task.space}
        self._fixed, self._start, self._directory = fixed, start, directory
        self._network_kind = network_kind
        full_space = self._build_space(self._family.with_networks({"any": {}}))
        if not any("any" in p.choices for p in full_space.free):
            raise InputError("`fix` leaves no learned rule to choose", "leave that parameter free")
        self._racing = RacingSearch(self._task, self._propose_network_configurations)
        self._rounds: list[ImitationRound] = []

    @property
    def _family(self) -> Imitator:
        return cast(Imitator, self._task.runner.family)

    def run_search(self) -> None:
        racing, directory = self._racing, self._directory
        is_stored = directory is not None and (directory / NETWORKS_FILE).exists()
        racing.start_race(
            self._task.get_initial_configurations(),
            _project_configuration(self._task.space, self._start or {}),
        )
        racing.run_race(
            "race", 0 if is_stored or self._start else self._network_kind.tuning_fraction
        )
        tuned = dict(racing.incumbent_history[-1])
        if directory and is_stored:
            self._set_family(*read_learned_state(directory, self._family))
        else:
            self._train_networks(tuned)
        if not self._rounds:
            racing.finish_race("race")
            return
        if directory:
            write_files(directory, pack_learned_state(self._family, self._rounds))
        racing.start_race(self._propose_network_configurations(tuned), extended_task=self._task)
        racing.finish_race("choose")

    def get_result(self) -> SearchResult:
        result, space = self._racing.get_result(), self._task.space
        chosen = self._family.network_in(space.build_configuration(result.changes))
        reference = self._get_incumbent_without_network() if chosen else result.changes
        learning = Learning(
            model=self._family.model,
            rounds=self._rounds,
            chosen=chosen,
            start=space.build_configuration(reference),
            exported=space.build_configuration(reference),
        )
        return replace(
            result,
            details=replace(result.details, method="imitation", learning=learning),
            pair_time_s=result.pair_time_s + self._estimate_reference_time_s(),
            reference=reference if chosen else None,
            family=self._family,
            space=space,
        )

    def _propose_network_configurations(self, changes: Configuration) -> list[Configuration]:
        """Return variants of `changes` that use a network, the most promising first."""
        if not self._rounds or self._family.network_in(changes):
            return []
        newest, *older = (self._family.presets_with(round.name) for round in reversed(self._rounds))
        return [changes | preset for preset in [*newest, *(presets[0] for presets in older)]]

    def _get_incumbent_without_network(self) -> Changes:
        """Return the latest incumbent that uses no network."""
        incumbents = [
            c for c in self._racing.incumbent_history if not self._family.network_in(dict(c))
        ]
        return incumbents[-1]

    def _estimate_reference_time_s(self) -> float:
        """Return the time of the third run per test instance: the incumbent without a network."""
        reference = self._get_incumbent_without_network()
        return 0.0 if reference == BASELINE else self._racing.compute_mean_wall_s(reference)

    def _set_family(self, family: Family, rounds: list[ImitationRound]) -> None:
        """Switch the task to `family`, whose space includes the networks of `rounds`."""
        self._task, self._rounds = self._task.with_family(family, self._build_space(family)), rounds

    def _build_space(self, family: Family) -> Space:
        return family.space.with_baseline(self._baseline, self._fixed)

    def _train_networks(self, tuned: Configuration) -> None:
        task, runner, kind = self._task, self._task.runner, self._network_kind
        dispatcher, clock, progress = runner.dispatcher, runner.dispatcher.clock, runner.progress
        progress.stage("Compiling (on first use only)")
        list(
            dispatcher.stream_results(
                [(None, Call(self._family.warm_up, ()))], self._racing.get_deadline_s
            )
        )
        budget_s = (
            self._racing.get_deadline_s()
            if self._racing.get_deadline_s() < math.inf
            else _NOMINAL_BUDGET_S
        )
        target_count = int(min(kind.samples_per_round, _SAMPLES_PER_RUN * task.max_runs))
        rng = np.random.default_rng([task.seed, 3])
        samples = list[Sample]()
        validation_samples = list[Sample]()
        configuration = tuned
        weights = None
        networks: dict[str, Weights] = {}
        for number in range(1, _ROUND_COUNT + 1):
            if clock() >= self._racing.get_deadline_s():
                break
            new_samples = collect_samples(
                self._family,
                self._task.space.build_configuration(to_changes(self._task.space, configuration)),
                task.reserved or task.instances,
                target_count,
                min(clock() + kind.collection_fraction * budget_s, self._racing.get_deadline_s()),
                runner.time_limit_s,
                dispatcher,
                rng,
                progress,
            )
            if len(new_samples) < _MIN_SAMPLES:
                break
            training_count = len(new_samples) - math.ceil(
                len(new_samples) / _SAMPLES_PER_VALIDATION_SAMPLE
            )
            samples += new_samples[:training_count]
            validation_samples += new_samples[training_count:]
            progress.stage(f"Training on {len(samples):,} samples")
            has_time_left = self._create_time_check(
                min(clock() + kind.training_fraction * budget_s, self._racing.get_deadline_s())
            )
            weights = kind.load_trainer()(samples, validation_samples, weights, rng, has_time_left)
            round_accuracy = compute_accuracy(
                methodcaller("scores", weights), new_samples[training_count:]
            )
            name = f"round-{number}"
            networks = networks | {name: weights}
            family = self._family.with_networks(networks)
            self._set_family(
                family,
                [
                    *self._rounds,
                    ImitationRound(name=name, samples=len(new_samples), accuracy=round_accuracy),
                ],
            )
            configuration = tuned | family.presets_with(name)[0]

    def _create_time_check(self, deadline_s: float) -> Callable[[], bool]:
        dispatcher = self._task.runner.dispatcher

        def has_time_left() -> bool:
            dispatcher.on_tick()
            return dispatcher.clock() < deadline_s

        return has_time_left


def _project_configuration(space: Space, configuration: Configuration) -> Changes:
    """Return the categorical values of `configuration` that `space` allows, as changes."""
    free = {p.name: p.choices for p in space.free if p.choices}
    return to_changes(
        space, {n: value for n, value in configuration.items() if value in free.get(n, ())}
    )


def collect_samples(
    family: Imitator,
    configuration: Configuration,
    instances: Sequence[Instance],
    target_count: int,
    deadline_s: float,
    time_limit_s: float,
    dispatcher: Dispatcher,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Sample]:
    """Return samples from runs of `configuration`, until `target_count` or `deadline_s`."""
    clock, samples_by_run, byte_count = dispatcher.clock, dict[int, list[Sample]](), 0
    solve_s = min(_MAX_SOLVE_FRACTION * (deadline_s - clock()), time_limit_s)
    order, first_seed = rng.permutation(len(instances)), int(rng.integers(2**20))

    def generate_calls() -> Iterator[tuple[int, Call]]:
        for run_index in count():
            pass_index, position = divmod(run_index, len(instances))
            sample_count = sum(map(len, samples_by_run.values()))
            limit_s = min(solve_s, deadline_s - clock())
            is_stalled = pass_index >= _MAX_PASSES or (
                len(samples_by_run) >= len(instances) and not sample_count
            )
            if (
                sample_count >= target_count
                or byte_count > _MAX_SAMPLE_BYTES
                or is_stalled
                or (run_index and limit_s < _MIN_SOLVE_S)
            ):
                return
            limit_s = max(limit_s, _MIN_SOLVE_S)
            arguments = (
                instances[order[position]].data,
                configuration,
                first_seed + run_index,
                limit_s,
            )
            yield run_index, Call(family.demonstrate, arguments, 1.1 * limit_s + _GRACE_S)

    for run_index, call_result in dispatcher.stream_results(generate_calls(), lambda: math.inf):
        samples_by_run[run_index] = call_result.value if call_result.status == "returned" else []
        byte_count += sum(sample.nbytes for sample in samples_by_run[run_index])
        progress.stage(f"Collecting samples: {sum(map(len, samples_by_run.values())):,}")
        if call_result.status != "returned":
            name = instances[order[run_index % len(instances)]].name
            progress.warn(f"No samples from {name}: {call_result.message or 'the run timed out'}.")
    return [sample for run_index in sorted(samples_by_run) for sample in samples_by_run[run_index]]
