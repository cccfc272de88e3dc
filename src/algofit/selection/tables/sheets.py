"""Runs and features from tables, in which a row is one value (long) or one instance (wide)."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.metric import Metric
from algofit.pieces.landscape import Floats
from algofit.readers.names import require_consistent_names
from algofit.readers.numbers import build_line_error
from algofit.readers.tables import Table, normalize_heading
from algofit.selection.tables.performance_data import (
    CRASHED,
    MEMOUT,
    MISSING,
    OK,
    TIMEOUT,
    Categories,
)

_STATUSES = {
    **dict.fromkeys(["ok", "solved", "success", "optimal", "sat", "unsat", "finished"], OK),
    **dict.fromkeys(["satisfiable", "unsatisfiable", "infeasible", "unbounded"], OK),
    **dict.fromkeys(["timeout", "timedout", "timelimit", "to", "tle", "inf", "unsolved"], TIMEOUT),
    **dict.fromkeys(["true", "yes"], OK),
    **dict.fromkeys(["unknown", "false", "no"], TIMEOUT),
    **dict.fromkeys(["crash", "crashed", "error", "fail", "failed"], CRASHED),
    **dict.fromkeys(["memout", "oom"], MEMOUT),
    **dict.fromkeys(["wrong", "other", "notapplicable", "abort", "aborted"], CRASHED),
    **dict.fromkeys(["", "na", "nan", "null", "none", "missing"], MISSING),
}
_MAX_MAGNITUDE = 1e100
_MAX_REPETITION_ROWS = 60
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Runs(NamedTuple):
    """A value and a status for each row and algorithm. ``instances`` names each row's instance."""

    instances: list[str]
    algorithms: tuple[str, ...]
    values: Floats
    statuses: NDArray[np.int8]
    source: str = ""

    def get_matrices(self, names: Sequence[str]) -> tuple[Floats, NDArray[np.int8]]:
        """Return the values and statuses. With no runs, both have shape ``(len(names), 0)``."""
        if self.instances:
            return self.values, self.statuses
        return np.empty((len(names), 0)), np.empty((len(names), 0), np.int8)


NO_RUNS = Runs([], (), np.empty((0, 0)), np.empty((0, 0), np.int8))


def create_table_metric(is_timed: bool, maximize: bool, name: str = "score") -> Metric:
    """Return PAR10 if `is_timed`, and otherwise the quality metric `name`."""
    if is_timed:
        return Metric("time", "minimize", "par10", "time")
    return Metric(name, "maximize" if maximize else "minimize", worst=None)


def parse_number_column(table: Table, column: str) -> Floats:
    """Return the numbers in `column`, with NaN for missing or infinite values."""
    numbers, cells = table.parse_numeric_column(column), table.cells[column]
    for row in np.flatnonzero(np.isnan(numbers)):
        if _STATUSES.get(normalize_heading(cells[row])) != MISSING:
            error_message = (
                f"column {column} has {cells[row][:40]!r}; write a number, or leave it empty"
            )
            raise build_line_error(table.path, table.lines[row], error_message)
    return np.where(np.abs(numbers) < _MAX_MAGNITUDE, numbers, np.nan)


def parse_feature(table: Table, column: str, categories: Categories) -> Floats:
    """Return the feature in `column` as numbers, with NaN for missing values."""
    cells = table.cells[column]
    if levels := dict(categories).get(column):
        codes = {"?": np.nan, "": np.nan} | {level: code for code, level in enumerate(levels)}
        for line, cell in zip(table.lines, cells, strict=True):
            if cell not in codes:
                hint = f"write one of {', '.join(levels):.200}, or ? if it is unknown"
                raise build_line_error(
                    table.path, line, f"feature {column} has {cell[:40]!r}; {hint}"
                )
        return np.array([codes[cell] for cell in cells], float)
    if all(cell.lower() in _BOOLEANS for cell in cells if cell):
        return np.array([_BOOLEANS.get(cell.lower(), np.nan) for cell in cells])
    return parse_number_column(table, column)


def is_failure_word(cell: str) -> bool:
    """Return whether `cell` unambiguously describes a run that failed."""
    word = normalize_heading(cell)
    is_ambiguous = word in ("false", "no", "to", "inf", "other", "unknown")
    return _STATUSES.get(word) in (TIMEOUT, CRASHED, MEMOUT) and not is_ambiguous


def average_by_instance(
    table: Table, column: str, values: np.ndarray, names: Sequence[str]
) -> Floats:
    """Return the mean row of `values` for each instance in `names`, ignoring NaN.

    `column` of `table` has the instance name of each row. The mean of no values is NaN.
    """
    indices = {name: index for index, name in enumerate(names)}
    rows = np.array([indices.get(name, len(names)) for name in table.cells[column]])
    sums, counts = np.zeros((2, len(names) + 1, *values.shape[1:]))
    np.add.at(sums, rows, np.nan_to_num(values))
    np.add.at(counts, rows, ~np.isnan(values))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)[
        [indices[name] for name in names]
    ]


def parse_long_runs(
    table: Table,
    instance: str,
    algorithm: str,
    value: str,
    status: str | None,
    limit_s: float | None = None,
) -> Runs:
    """Return the runs of a `table` with one row per run. Values are times if `limit_s` is given.

    `instance`, `algorithm`, `value` and `status` are column names.
    """
    values, statuses = parse_results(table, value, status, limit_s)
    if "" in (algorithms := table.get_names(algorithm)):
        raise build_line_error(
            table.path, table.lines[algorithms.index("")], "no algorithm; name it"
        )
    return aggregate_runs(table.path, table.cells[instance], algorithms, values, statuses)


def parse_wide_runs(
    table: Table, instance: str, algorithms: Sequence[str], limit_s: float | None
) -> Runs:
    """Return the runs of a `table` with one column for each of `algorithms`."""
    require_consistent_names(algorithms, "algorithm", table.path)
    values, statuses = zip(
        *(parse_results(table, name, None, limit_s) for name in algorithms), strict=True
    )
    names = [name for name in algorithms for _ in table.lines]
    instances = table.cells[instance] * len(algorithms)
    return aggregate_runs(
        table.path, instances, names, np.concatenate(values), np.concatenate(statuses)
    )


def parse_results(
    table: Table, column: str, status: str | None, limit_s: float | None
) -> tuple[Floats, NDArray[np.int8]]:
    """Return the numbers in `column`, and the statuses from its words and the `status` column."""
    values = table.parse_numeric_column(column)
    statuses, non_numeric = np.full(len(values), OK, np.int8), np.flatnonzero(~np.isfinite(values))
    statuses[non_numeric] = _parse_statuses(table, column, non_numeric)
    statuses[~np.isfinite(values) & (statuses == OK)] = MISSING
    if status in table.cells:
        declared = _parse_statuses(table, str(status), np.arange(len(values)))
        statuses = np.where((declared == OK) | (declared == MISSING), statuses, declared)
    if limit_s is not None:
        statuses[(statuses == OK) & (values >= limit_s)] = TIMEOUT
        for row in np.flatnonzero((statuses == OK) & (values < 0)):
            error_message = (
                f"column {column} has the time {values[row]:g}; write timeout or crashed"
            )
            raise build_line_error(table.path, table.lines[row], error_message)
    return values, statuses


def _parse_statuses(table: Table, column: str, rows: np.ndarray) -> NDArray[np.int8]:
    cells = [table.cells[column][row] for row in rows]
    status_by_cell = {
        cell: _STATUSES.get(normalize_heading(cell), TIMEOUT if cell[0] == ">" else None)
        for cell in set(cells) - {""}
    }
    for cell in (cell for cell, status in status_by_cell.items() if status is None):
        hint = "write ok, timeout or crashed for a status, and a number for a value"
        error_message = f"column {column} has {cell[:40]!r}; {hint}"
        raise build_line_error(table.path, table.lines[rows[cells.index(cell)]], error_message)
    return np.array([status_by_cell.get(cell, MISSING) for cell in cells], np.int8)


def aggregate_runs(
    path: Path,
    instances: list[str],
    algorithms: list[str],
    values: Floats,
    statuses: NDArray[np.int8],
) -> Runs:
    """Return the matrix of the runs in the file `path`, given as four parallel sequences.

    Repeated runs are averaged. If some repetitions of a run finish and others fail, no single
    value and status can represent them, so every instance gets a row for each repetition.
    """
    rows, columns = (
        {name: index for index, name in enumerate(dict.fromkeys(names))}
        for names in (instances, algorithms)
    )
    shape = len(rows), len(columns)
    if math.prod(shape) > 100 * len(values):
        raise InputError(f"{path}: over 99% of the runs are missing; check its columns")
    cells = np.ravel_multi_index(
        ([rows[i] for i in instances], [columns[a] for a in algorithms]), shape
    )
    cells, values, statuses = (array[statuses != MISSING] for array in (cells, values, statuses))
    values = np.where(statuses == OK, values, 0)
    counts, ok_counts, sums = (
        np.bincount(cells, weights, math.prod(shape)).reshape(shape)
        for weights in (None, statuses == OK, values)
    )
    order, starts = np.argsort(cells, kind="stable"), counts.cumsum().reshape(shape) - counts
    values, statuses = np.append(values[order], 0), np.append(statuses[order], np.int8(MISSING))
    if ((ok_counts == 0) | (ok_counts == counts)).all():
        statuses = statuses[np.where(counts > 0, starts, -1)]
        return Runs(list(rows), tuple(columns), sums / np.maximum(counts, 1), statuses, str(path))

    names, blocks = list[str](), []
    for name, row_counts, row_starts in zip(rows, counts, starts, strict=True):
        periods = np.maximum(row_counts, 1)
        row_count = min(math.lcm(*periods), max(_MAX_REPETITION_ROWS, periods.max()))
        names += [name] * row_count
        blocks.append(np.where(row_counts > 0, row_starts + np.c_[:row_count] % periods, -1))
    indices = np.concatenate(blocks)
    return Runs(names, tuple(columns), values[indices], statuses[indices], str(path))
