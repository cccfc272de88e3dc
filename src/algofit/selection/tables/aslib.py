"""Scenarios in the format of ASlib (Bischl et al. 2016)."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.pieces.landscape import Floats
from algofit.readers.columns import find_column
from algofit.readers.numbers import build_line_error, is_number
from algofit.readers.tables import Table
from algofit.selection.tables.arff import Arff, read_arff
from algofit.selection.tables.description import ScenarioDescription, read_description
from algofit.selection.tables.performance_data import (
    OK,
    TIMEOUT,
    Categories,
    Group,
    Layout,
    PerformanceData,
)
from algofit.selection.tables.sheets import (
    NO_RUNS,
    Runs,
    aggregate_runs,
    average_by_instance,
    create_table_metric,
    parse_feature,
    parse_number_column,
    parse_results,
)

FILES = (
    "description",
    "algorithm_runs",
    "feature_values",
    "feature_costs",
    "feature_runstatus",
    "cv",
)

_MAX_FOLD = 1_000_000
_INSTANCE, _REPETITION = "instance_id", "repetition"
_RESERVED_ATTRIBUTES = (_INSTANCE, _REPETITION, "algorithm", "runstatus", "fold")
_STEP_FAILURES = ("timeout", "memout", "crash", "other", "unknown")
_STEP_STATUSES = ("ok", "presolved", *_STEP_FAILURES)

_StepStatuses = dict[tuple[str, str], dict[str, str]]
"""The status of each feature step, by instance and repetition."""


def read_scenario(
    files: Mapping[str, Path], categories: Categories | None = None
) -> tuple[list[str], PerformanceData, Floats]:
    """Return the rows' instance names, the performance data, and the raw feature values.

    In the performance data, the placeholder values of failed steps are NaN. `files` has the
    scenario's paths by stem. For a test scenario, `categories` are those of the training table.
    """
    directory = next(iter(files.values())).parent
    for required in ("description", "feature_values"):
        if required not in files:
            raise InputError(f"{directory}: has no file {required}; give a complete ASlib scenario")
    description = read_description(files["description"])
    contents = {
        stem: read_arff(path, _INSTANCE, _RESERVED_ATTRIBUTES)
        for stem, path in files.items()
        if stem != "description"
    }
    tables = {stem: content.table for stem, content in contents.items()}
    features = tables["feature_values"]
    for table in tables.values():
        _require_same_instances(table, features)
        _require_unique_rows(table)

    run_table = tables.get("algorithm_runs")
    runs = _read_runs(run_table, description) if run_table else NO_RUNS
    names = runs.instances or list(dict.fromkeys(features.cells[_INSTANCE]))
    columns = _list_features(features, description)
    if categories is None:
        categories = _find_categories(contents["feature_values"], columns)
    values = np.column_stack([parse_feature(features, name, categories) for name in columns])
    statuses = _read_step_statuses(tables.get("feature_runstatus"), description)
    groups = tuple(
        Group(name, tuple(np.flatnonzero(np.isin(columns, provides)).tolist()), tuple(requires))
        for name, (provides, requires) in description.steps.items()
    )
    failed = _match_statuses(features, statuses, groups, _STEP_FAILURES)
    available, step_names = values.copy(), list(description.steps)
    for group in groups:
        required_steps = [step_names.index(name) for name in (group.name, *group.requires)]
        # A row that marks some values as missing has computed the others before the failure.
        is_partial = np.isnan(values[:, list(group.columns)]).any(axis=1)
        is_placeholder = failed[:, required_steps].any(axis=1) & ~is_partial
        available[np.ix_(is_placeholder, group.columns)] = np.nan
    presolved = _match_statuses(features, statuses, groups, ["presolved"])

    costs = np.zeros((len(names), len(groups)))
    if description.is_timed and (cost_table := tables.get("feature_costs")):
        costs = _read_costs(cost_table, statuses, description, names)
    metric = create_table_metric(description.is_timed, description.maximize, description.measure)
    layout = Layout(
        runs.algorithms,
        tuple(columns),
        groups,
        metric,
        description.time_limit_s,
        categories,
        ()
        if set(description.default_steps) == set(step_names)
        else tuple(description.default_steps),
    )
    folds = _read_folds(tables.get("cv"), names)
    performance = PerformanceData(
        layout,
        *runs.get_matrices(names),
        average_by_instance(features, _INSTANCE, available, names),
        costs,
        average_by_instance(features, _INSTANCE, presolved, names) == 1,
        folds[:, 0],
        folds[:, 1:] if folds.shape[1] > 1 else None,
        runs.source,
    )
    return names, performance, average_by_instance(features, _INSTANCE, values, names)


def _list_row_keys(table: Table) -> list[tuple[str, str]]:
    repetitions = table.cells.get(_REPETITION, ["1"] * len(table.lines))
    return list(zip(table.cells[_INSTANCE], repetitions, strict=True))


def _require_same_instances(table: Table, features: Table) -> None:
    for source, target in ((table, features), (features, table)):
        names = set(target.cells[_INSTANCE])
        for line, name in zip(source.lines, source.cells[_INSTANCE], strict=True):
            if name not in names:
                cause = f"instance {name!r} is missing from {target.path.name}"
                raise build_line_error(
                    source.path, line, f"{cause}; list it in every file, or in none"
                )


def _require_unique_rows(table: Table) -> None:
    algorithms, seen = table.cells.get("algorithm", [""] * len(table.lines)), set[object]()
    for line, key, algorithm in zip(table.lines, _list_row_keys(table), algorithms, strict=True):
        if (key, algorithm) in seen:
            cause = f"a second row for repetition {key[1]} of {key[0]!r}"
            raise build_line_error(
                table.path, line, f"{cause}; remove it, or number the repetitions"
            )
        seen.add((key, algorithm))


def _require_attributes(table: Table, names: Sequence[str]) -> None:
    for name in names:
        if name not in table.cells:
            raise InputError(f"{table.path}: has no attribute {name}; add it, as ASlib specifies")


def _read_runs(table: Table, description: ScenarioDescription) -> Runs:
    measure = find_column([*table.cells], [description.measure]) or description.measure
    _require_attributes(table, ["algorithm", measure])
    limit_s = np.nextafter(description.time_limit_s, np.inf) if description.is_timed else None
    values, statuses = parse_results(table, measure, "runstatus", limit_s)
    if not description.is_timed:  # the best quality within the cutoff is a result
        statuses[(statuses == TIMEOUT) & np.isfinite(values)] = OK
    instances = table.cells[_INSTANCE]
    return aggregate_runs(table.path, instances, table.get_names("algorithm"), values, statuses)


def _list_features(table: Table, description: ScenarioDescription) -> list[str]:
    columns = [name for name in table.cells if name not in (_INSTANCE, _REPETITION)]
    if not columns:
        raise InputError(f"{table.path}: has no attribute that is a feature; add some")
    provided = {name for step in description.steps.values() for name in step.provides}
    for name in columns:
        if name not in provided:
            hint = "list it under provides in description.txt"
            raise InputError(f"{table.path}: no feature step provides {name}; {hint}")
    return columns


def _find_categories(content: Arff, columns: Sequence[str]) -> Categories:
    """Return the values of each nominal attribute, unless they are all numbers."""
    nominal = (name for name in columns if name in content.nominal_attributes)
    levels = {name: sorted(set(content.table.cells[name]) - {"?"}) for name in nominal}
    return tuple(
        (name, tuple(values)) for name, values in levels.items() if not all(map(is_number, values))
    )


def _read_step_statuses(table: Table | None, description: ScenarioDescription) -> _StepStatuses:
    if not table:
        return {}
    _require_attributes(table, [*description.steps])
    statuses: _StepStatuses = {}
    for index, key in enumerate(_list_row_keys(table)):
        statuses[key] = {step: table.cells[step][index].lower() for step in description.steps}
        for step, status in statuses[key].items():
            if status not in _STEP_STATUSES:
                cause = f"step {step} has the status {status!r:.40}"
                hint = f"write one of {', '.join(_STEP_STATUSES)}"
                raise build_line_error(table.path, table.lines[index], f"{cause}; {hint}")
    return statuses


def _match_statuses(
    table: Table, statuses: _StepStatuses, groups: Sequence[Group], expected: Sequence[str]
) -> NDArray[np.bool_]:
    """Return, for each row of `table` and each step, whether its status is in `expected`."""
    rows = (statuses.get(key, {}) for key in _list_row_keys(table))
    return np.array([[row.get(group.name) in expected for group in groups] for row in rows])


def _read_costs(
    table: Table, statuses: _StepStatuses, description: ScenarioDescription, names: Sequence[str]
) -> Floats:
    """Return the seconds of each feature step on each instance, with bounds for unknown ones.

    A step costs nothing if it never started, because a step that it requires ended the
    computation. One that ended early for a recorded reason is charged its maximum known cost,
    and any other the feature cutoff.
    """
    _require_attributes(table, [*description.steps])
    keys, columns = _list_row_keys(table), []
    for name, step in description.steps.items():
        costs = parse_number_column(table, name)
        for index in np.flatnonzero(costs < 0):
            cause = f"step {name} has the cost {costs[index]:g}"
            raise build_line_error(
                table.path, table.lines[index], f"{cause}; write its seconds, or ?"
            )
        max_cost = None if np.isnan(costs).all() else np.nanmax(costs)
        for index in np.flatnonzero(np.isnan(costs)):
            row = statuses.get(keys[index], {})
            if any(row.get(required, "ok") != "ok" for required in step.requires):
                costs[index] = 0
            elif row.get(name, "ok") not in ("ok", "timeout") and max_cost is not None:
                costs[index] = max_cost
            elif description.feature_time_limit_s is not None:
                costs[index] = max(description.feature_time_limit_s, max_cost or 0)
            else:
                hint = "write its seconds, or give features_cutoff_time in description.txt"
                cause = f"the cost of step {name} is unknown"
                raise build_line_error(table.path, table.lines[index], f"{cause}; {hint}")
        columns.append(costs)
    return average_by_instance(table, _INSTANCE, np.column_stack(columns), names)


def _read_folds(table: Table | None, names: Sequence[str]) -> NDArray[np.int64]:
    """Return each instance's fold in each repetition of the cross-validation, or -1."""
    if not table:
        return np.full((len(names), 1), -1)
    _require_attributes(table, ["fold"])
    folds = parse_number_column(table, "fold")
    for index in np.flatnonzero(~((folds >= 0) & (folds <= _MAX_FOLD) & (folds == folds.round()))):
        cause = f"the fold is {table.cells['fold'][index]!r:.40}"
        raise build_line_error(table.path, table.lines[index], f"{cause}; number the folds from 1")
    fold_by_key = dict(zip(_list_row_keys(table), folds, strict=True))
    repetitions = sorted({key[1] for key in fold_by_key}, key=lambda text: (len(text), text))
    try:
        return np.array([[fold_by_key[name, r] for r in repetitions] for name in names], np.int64)
    except KeyError as error:
        name, repetition = error.args[0]
        cause = f"instance {name!r} has no fold in repetition {repetition}"
        raise InputError(f"{table.path}: {cause}; add it") from None
