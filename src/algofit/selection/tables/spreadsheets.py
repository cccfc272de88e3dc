"""A user's tables of runs and of features: CSV files, or data frames of pandas or Polars."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core.errors import InputError
from algofit.core.progress import Progress
from algofit.pieces.landscape import Floats
from algofit.readers.columns import find_column, read_columns
from algofit.readers.names import require_consistent_names
from algofit.readers.number_formats import is_formatted_number
from algofit.readers.numbers import build_line_error
from algofit.readers.tables import Table, normalize_heading
from algofit.selection.tables.performance_data import Categories, Group, Layout, PerformanceData
from algofit.selection.tables.sheets import (
    NO_RUNS,
    Runs,
    average_by_instance,
    create_table_metric,
    is_failure_word,
    parse_feature,
    parse_long_runs,
    parse_number_column,
    parse_wide_runs,
)

_INSTANCE = ("instance", "instance id", "instance name", "problem", "file", "name", "id")
_INDEX = ("", "unnamed 0")  # as pandas writes an unnamed index, and reads it back
_ALGORITHM = ("algorithm", "solver", "algo", "configuration", "config")
_REPETITION = ("repetition", "seed", "run", "trial", "fold", "index")
_TIME = ("time", "runtime", "seconds", "cpu time", "wall time", "time s", "runtime s", "par10")
_QUALITY = ("score", "quality", "objective", "value", "cost", "performance", "accuracy", "error")
_STATUS = ("status", "run status", "result", "solved", "outcome", "state")
_STATUS_FLAGS = ("timeout", "timed out", "crashed", "failed", "success", "exit code", "return code")
_OTHER_TIME_UNIT = re.compile(
    r"(?i)(?<![a-z])([mnuµ]s|m(illi)?sec\w*|millis|minutes|hours)(?![a-z])"
)
_COST = ("feature time", "feature cost", "feature seconds")


def read_sheet(path: Path) -> Table:
    """Return the table in the CSV file `path`, whose first row must be a header."""
    table = read_columns(path, [*_INSTANCE, *_ALGORITHM])
    is_numbered = all(map(str.isdigit, table.cells)) and "0" not in table.cells
    has_known_name = find_column([*table.cells], _INSTANCE + _ALGORITHM + _INDEX) is not None
    if is_numbered or (not has_known_name and any(map(is_failure_word, table.cells))):
        error_message = "no header precedes this row; name every column, and one of them instance"
        raise build_line_error(path, table.lines[0], error_message)
    return table


def has_runs(table: Table, algorithms: Sequence[str]) -> bool:
    """Return whether `table` has an algorithm column, or a column for each of `algorithms`."""
    return find_column([*table.cells], _ALGORITHM) is not None or table.cells.keys() >= set(
        algorithms
    )


def read_sheets(
    runs: Table | None,
    features: Table,
    limit_s: float | None,
    maximize: bool,
    algorithms: Sequence[str] = (),
    categories: Categories = (),
) -> tuple[list[str], PerformanceData]:
    """Return the instance names and the performance data. Values are times if `limit_s` is set."""
    parsed_runs = _parse_runs(runs, limit_s, algorithms) if runs else NO_RUNS
    names = _match_instances(features, parsed_runs)
    columns, values = _parse_features(features, names, parsed_runs.algorithms, categories)
    is_cost = np.isin(list(map(normalize_heading, columns)), list(map(normalize_heading, _COST)))
    feature_names = tuple(
        name for name, is_cost_column in zip(columns, is_cost, strict=True) if not is_cost_column
    )
    if not feature_names:
        raise InputError(f"{features.path}: has no column of features; add some")
    costs = values[:, is_cost].sum(axis=1, keepdims=True)
    if runs and limit_s is not None:
        for row in np.flatnonzero(~(costs >= 0)):
            cause = f"{columns[is_cost.argmax()]} is missing or negative for {names[row]!r}"
            raise InputError(f"{features.path}: {cause}; write the feature time in seconds")
    metric = create_table_metric(limit_s is not None, maximize)
    groups = (Group("all", tuple(range(len(feature_names)))),)
    return names, PerformanceData(
        Layout(
            parsed_runs.algorithms, feature_names, groups, metric, limit_s or np.inf, categories
        ),
        *parsed_runs.get_matrices(names),
        values[:, ~is_cost],
        np.nan_to_num(costs),
        np.zeros((len(names), 1), bool),
        np.full(len(names), -1),
        source=parsed_runs.source,
    )


def has_only_time_column(table: Table) -> bool:
    """Return whether `table` is in long format, with a time column and no quality column."""
    is_long = find_column([*table.cells], _ALGORITHM) is not None
    return (
        is_long
        and find_column([*table.cells], _TIME) is not None
        and not find_column([*table.cells], _QUALITY)
    )


def _match_instances(features: Table, runs: Runs) -> list[str]:
    """Return the instance name of each row. Raise if `features` and `runs` disagree on names."""
    feature_instances = dict.fromkeys(features.get_names(_find_instance_column(features)))
    names = runs.instances or list(feature_instances)
    require_consistent_names([*names, *feature_instances], "instance", features.path)
    run_instances = set(names)
    without_features = [name for name in names if name not in feature_instances]
    without_runs = [name for name in feature_instances if name not in run_instances]
    if without_features and without_runs:
        is_disjoint = len(without_runs) == len(feature_instances)
        cause = "shares no instance name with the runs" if is_disjoint else "names other instances"
        example = f"it has {without_runs[0]!r}, and the runs have {without_features[0]!r}"
        hint = "use one name for each instance, or remove the rows that have no runs"
        raise InputError(f"{features.path}: {cause}: {example}; {hint}")
    if without_runs:
        count = len(without_runs)
        Progress().warn(f"{features.path}: instances without any run are left out: {count:,}.")
    return names


def _find_instance_column(table: Table) -> str:
    """Return the column of instance names: by its header, or else the index or the first column."""
    column = find_column([*table.cells], _INSTANCE)
    if column is None:
        index = find_column([*table.cells], _INDEX)
        labels = {
            normalize_heading(name) for name in (*_INDEX, *_ALGORITHM, *_REPETITION, "feature")
        }
        column = next(
            (name for name in table.cells if normalize_heading(name) not in labels), index
        )
        if column is None:
            raise InputError(f"{table.path}: no column names the instances; add one, instance")
        has_numbers = any(map(is_formatted_number, table.cells[column]))
        if index is not None and (has_numbers or not table.cells[index][0].isdigit()):
            column = index
    if "" in table.cells[column]:
        line = table.lines[table.cells[column].index("")]
        raise build_line_error(table.path, line, "the instance is empty; name it")
    return column


def _parse_runs(table: Table, limit_s: float | None, algorithms: Sequence[str]) -> Runs:
    instance, algorithm = _find_instance_column(table), find_column([*table.cells], _ALGORITHM)
    if algorithm is None:
        labels = {normalize_heading(name) for name in (instance, *_INSTANCE, *_INDEX, *_REPETITION)}
        algorithms = algorithms or [n for n in table.cells if normalize_heading(n) not in labels]
        if not algorithms:
            raise InputError(f"{table.path}: has no column of runs; add one for each algorithm")
        return parse_wide_runs(table, instance, algorithms, limit_s)
    status = find_column([*table.cells], _STATUS)
    labels = {normalize_heading(name) for name in (*_INDEX, *_REPETITION)}
    others = [
        name
        for name in table.cells
        if name not in (instance, algorithm, status) and normalize_heading(name) not in labels
    ]
    value = (
        others[0]
        if len(others) == 1
        else find_column([*table.cells], _TIME if limit_s else _QUALITY + _TIME)
    )
    if value is None:
        raise InputError(f"{table.path}: no column has the runs' values; name one time or score")
    if limit_s is not None and _OTHER_TIME_UNIT.search(value):
        raise InputError(f"{table.path}: column {value} is not in seconds; convert and rename it")
    _reject_ignored_columns(table, [name for name in others if name != value], algorithm, status)
    return parse_long_runs(table, instance, algorithm, value, status, limit_s)


def _reject_ignored_columns(
    table: Table, ignored: Sequence[str], algorithm: str, status: str | None
) -> None:
    """Raise :class:`InputError` if one of the `ignored` columns changes what the runs mean."""
    for name in ignored:
        cells, algorithms = table.cells[name], table.cells[algorithm]
        is_flag = find_column([name], _STATUS_FLAGS) is not None and len(set(cells)) > 1
        if status is None and (is_flag or any(map(is_failure_word, set(cells)))):
            hint = "add a column named status, with ok, timeout or crashed"
            raise InputError(f"{table.path}: column {name} seems to mark failed runs; {hint}")
        variant_count = len(set(zip(algorithms, cells, strict=True)))
        if find_column([name], _ALGORITHM) and variant_count > len(set(algorithms)):
            cause = f"columns {algorithm} and {name} both name the algorithm"
            raise InputError(f"{table.path}: {cause}; join them into one column")


def _parse_features(
    table: Table, names: list[str], excluded_columns: Sequence[str], categories: Categories
) -> tuple[list[str], Floats]:
    """Return the feature names, except `excluded_columns`, and the values for instances `names`."""
    instance = _find_instance_column(table)
    feature = find_column([*table.cells], ["feature", "feature name"])
    value = find_column([*table.cells], ["value"])
    if feature and value:
        labels, numbers = np.array(table.get_names(feature)), parse_number_column(table, value)
        columns, rows = list(dict.fromkeys(table.cells[feature])), np.array(table.cells[instance])
        parts = (
            (
                Table(table.path, [], {instance: rows[labels == name].tolist()}),
                numbers[labels == name],
            )
            for name in columns
        )
        return columns, np.column_stack(
            [average_by_instance(part, instance, v, names) for part, v in parts]
        )
    columns = [name for name in table.cells if name not in (instance, "", *excluded_columns)]
    values = (
        np.array([parse_feature(table, name, categories) for name in columns])
        .reshape(-1, len(table.lines))
        .T
    )
    return columns, average_by_instance(table, instance, values, names)


def is_frame(source: object) -> bool:
    """Return whether `source` is a data frame."""
    return all(hasattr(source, name) for name in ("columns", "dtypes", "to_numpy"))


def convert_frame(frame: Any, label: str) -> Table:
    """Return `frame` as the table of its CSV export, with `label` in place of a path."""
    columns = [(name, frame[name]) for name in frame.columns]
    if hasattr(frame, "index"):
        names = ["" if name is None else name for name in frame.index.names]
        levels = [(name, frame.index.get_level_values(k)) for k, name in enumerate(names)]
        columns[:0] = [(name, level) for name, level in levels if name not in frame.columns]
    cells: dict[str, list[str]] = {}
    for name, column in columns:
        if isinstance(name, tuple) or str(name).strip() in cells or len(column.shape) > 1:
            hint = "give every column and index level one name of its own"
            raise InputError(f"{label}: the column name {name!r} is nested or repeated; {hint}")
        cells[str(name).strip()] = list(map(_format_cell, column.to_list()))
    if not len(frame) or not len(frame.columns):
        raise InputError(f"{label}: is empty; add rows and columns")
    filled = {name: column for name, column in cells.items() if any(column)}
    return Table(Path(label), list(range(2, len(frame) + 2)), filled)


def _format_cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        # Unlike 1.500, an exponent cannot be mistaken for a thousands separator.
        return str(int(value)) if value.is_integer() else np.format_float_scientific(value)
    if hasattr(value, "total_seconds"):
        return _format_cell(value.total_seconds())
    return "" if value is None or str(value) == "<NA>" else str(value).strip()
