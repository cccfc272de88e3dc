"""A contract check for families, for use in a plug-in's tests."""

import math
from dataclasses import is_dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Family, Native
from algofit.core.instances import Instance
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.progress import Progress
from algofit.core.space import Configuration
from algofit.jobs.arguments import count_usable_cores
from algofit.jobs.sources import read_instances
from algofit.pieces.sweep import Sweepable, sweep_parameter
from algofit.runs.answer_validator import AnswerValidator
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Workers, run_on_instances
from algofit.runs.run import Request, Run
from algofit.search.exact.sweep import list_cases, list_continuous_parameters
from algofit.search.racing.encoding import sample_configurations

_TIME_LIMIT_S = 30


def check_family(
    family: Family, instances: Any = None, *, settings: int = 6, seed: int = 0
) -> None:
    """Raise AssertionError if `family` violates the family contract.

    Runs must succeed, with solutions that the problem's checker accepts and consistent answers.
    Presets and exports must be valid in the space, and run scores must match the landscapes. The
    family and its problem must implement each optional protocol completely or not at all.

    Parameters
    ----------
    instances
        A few small instances. By default, two from the generator of the family's demo.
    settings
        The number of random configurations to run in addition to the default.
    """
    _assert_contract(
        is_dataclass(family) and bool(family.__doc__),
        "a family must be a dataclass with a docstring",
    )
    try:
        capabilities = get_capabilities(family)
        get_problem_capabilities(family.problem)
    except InputError as error:
        raise AssertionError(str(error)) from None
    rng, space = np.random.default_rng(seed), family.space
    sampled_changes = [(), *(sample_configurations(space, settings, rng) if space.free else ())]
    configurations = [
        space.build_configuration(changes)
        for changes in sampled_changes
        if space.find_forbidden_values(changes) is None
    ]
    for preset in capabilities.get_presets():
        for name, value in preset.items():
            _assert_contract(
                name in space and space[name].parse_value(value) == value,
                f"a preset has {name}={value}, which is not in the space",
            )
    with TemporaryDirectory() as directory:
        if instances is None:
            assert family.demo, "a family without a demo needs instances"
            generator = family.problem.generators[family.demo.kind]
            instances = [Path(directory, f"{index}{generator.suffix}") for index in range(2)]
            for path in instances:
                path.write_text(generator.write(family.demo.size, rng))
        loaded_instances = read_instances(family.problem, instances, Progress())
        _check_runs(family, loaded_instances, configurations)
        if capabilities.sweepable is not None:
            _check_landscapes(family, capabilities.sweepable, loaded_instances, rng)
        if capabilities.native is not None:
            _check_exports(family, capabilities.native, configurations, Path(directory))


def _check_runs(
    family: Family, instances: list[Instance], configurations: list[Configuration]
) -> None:
    validator, runs = AnswerValidator(), []
    for configuration in configurations:
        outcomes = run_on_instances(
            family, configuration, instances, _TIME_LIMIT_S, Workers(count_usable_cores()), 0
        )
        for instance, outcome in zip(instances, outcomes, strict=True):
            runs.append(
                Run(
                    Request(tuple(family.space.get_changes(configuration).items()), instance, 0),
                    outcome,
                )
            )
            validator.add_run(runs[-1])
    for run in runs:
        outcome, context = run.outcome, f"{run.request.instance.name} with {run.request.changes}"
        _assert_contract(not outcome.failed, f"{context}: {outcome.message}")
        if outcome.solution is not None:
            reported_score = outcome.answer.objective if outcome.answer else outcome.score
            verified_score = family.problem.check(run.request.instance.data, outcome.solution)
            is_consistent = reported_score is not None and math.isclose(
                reported_score, verified_score, rel_tol=1e-6
            )
            _assert_contract(
                is_consistent,
                f"{context}: the solution scores {verified_score}, not {reported_score}",
            )


def _check_landscapes(
    family: Family, sweepable: Sweepable, instances: list[Instance], rng: np.random.Generator
) -> None:
    combinations = list_cases(family.space) or [family.space.build_configuration()]
    for configuration, instance in product(combinations, instances):
        for parameter in list_continuous_parameters(family.space, configuration):
            landscape = sweep_parameter(sweepable, instance.data, configuration, parameter)
            random_points = rng.uniform(parameter.low, parameter.high, 30)
            for point in np.concatenate([rng.choice(landscape.edges, 30), random_points]).tolist():
                score = family.run(
                    instance.data, configuration | {parameter.name: point}, 0, math.inf
                ).score
                is_consistent = score is not None and math.isclose(score, float(landscape(point)))
                _assert_contract(
                    is_consistent,
                    f"{instance.name}: at {parameter.name}={point}, the run's score differs from "
                    "the landscape",
                )


def _check_exports(
    family: Family, native: Native, configurations: list[Configuration], directory: Path
) -> None:
    for configuration in configurations:
        for name, value in configuration.items():
            _assert_contract(
                native.parse(name, value) == value, f"the solver rejects {name}={value}"
            )
        for name, text in native.exports(configuration).items():
            (directory / name).write_text(text)
            reexported = native.exports(
                family.space.with_baseline(
                    native.read_settings(directory / name), {}
                ).build_configuration()
            )
            is_unchanged = sorted(reexported[name].splitlines()) == sorted(text.splitlines())
            _assert_contract(
                is_unchanged, f"{name} changes when it is read as a baseline and exported again"
            )
    for name, text in native.exports(configurations[0]).items():
        (directory / name).write_text(text)
        _assert_contract(
            not native.read_settings(directory / name),
            "the default configuration differs from the solver's defaults",
        )


def _assert_contract(condition: bool, error_message: str) -> None:
    if not condition:
        raise AssertionError(error_message)
