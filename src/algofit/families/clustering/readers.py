"""Points from CSV tables, NumPy files and data frames."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_numpy
from algofit.families.clustering.points import Points, make_column_names
from algofit.readers.columns import find_column, read_columns
from algofit.readers.numbers import build_line_error
from algofit.readers.tables import Table, normalize_heading

SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".npy", ".npz")

_LABEL_COLUMNS = ("label", "labels", "class", "target")
_ID_COLUMN = re.compile(r"(?i:|#|index|unnamed: ?0|(.*[\W_])?id)|.*[a-z]I[Dd]")
_TABLE_ARRAY_NAMES = ("x", "data", "features", "distances")


def read_points(
    path: Path, label: str | None, ignore: Sequence[str], width: int | None = None
) -> Points:
    """Read the points in `path`, with labels if it has the `label` column.

    If `label` is a column number, a table with `width - 1` columns is taken to lack that column.
    """
    if get_format_suffix(path) in (".npy", ".npz"):
        return adopt_points(_read_arrays(path, label), str(path), label, ignore, width)
    table = read_columns(path, [*([label] if label else _LABEL_COLUMNS), *ignore])
    columns = _restore_column_numbers(list(table.cells), label, width)
    table = replace(table, cells=dict(zip(columns, table.cells.values(), strict=True)))
    label_column, names = _split_columns(columns, label, ignore, str(path))
    labels = None if label_column is None else table.get_names(label_column)
    if labels and not all(labels):
        raise build_line_error(path, table.lines[labels.index("")], "the label is empty; give one")
    features = np.column_stack([_parse_feature(table, name) for name in names])
    return Points.from_table(features, labels, str(path), names, columns)


def adopt_points(
    data: Any, name: str, label: str | None, ignore: Sequence[str], width: int | None = None
) -> Points:
    """Return the points in `data`: an array, a data frame, or a tuple of either and its labels."""
    table, labels = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    if hasattr(table, "columns"):
        columns, cells = list(map(str, table.columns)), table.to_numpy()
    elif getattr(table, "ndim", 0) == 2 and not hasattr(table, "tocsr"):
        columns = _restore_column_numbers(make_column_names(table.shape[1]), label, width)
        cells = np.asarray(table)
    else:
        return Points.from_table(table, labels, name)
    label_column, names = _split_columns(columns, label, ignore, name)
    if labels is None and label_column is not None:
        labels = cells[:, columns.index(label_column)]
    return Points.from_table(cells[:, np.isin(columns, names)], labels, name, names, columns)


def _restore_column_numbers(columns: list[str], label: str | None, width: int | None) -> list[str]:
    """Return `columns`, renumbered as in training if the numbered `label` column is absent."""
    training_columns = make_column_names(width or 0)
    if label in training_columns and columns == training_columns[:-1]:
        return [number for number in training_columns if number != label]
    return columns


def _split_columns(
    columns: list[str], label: str | None, ignore: Sequence[str], name: str
) -> tuple[str | None, list[str]]:
    """Return the label column or None, and the feature columns."""
    label_column = find_column(columns, [label] if label else _LABEL_COLUMNS)
    excluded = {*_LABEL_COLUMNS, *map(normalize_heading, ignore)}
    names = [
        c
        for c in columns
        if not (c == label_column or normalize_heading(c) in excluded or _ID_COLUMN.fullmatch(c))
    ]
    if not names:
        raise InputError(f"{name}: has no column of features; add some")
    return label_column, names


def _parse_feature(table: Table, name: str) -> np.ndarray:
    numbers = table.parse_numeric_column(name)
    if not (is_finite := np.isfinite(numbers)).all():
        row = int(is_finite.argmin())
        hint = "write a number" if is_finite.any() else "name the column with `label` or `ignore`"
        message = f"column {name} has {table.cells[name][row][:40]!r}; {hint}"
        raise build_line_error(table.path, table.lines[row], message)
    return numbers


def _read_arrays(path: Path, label: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the table in the NumPy file `path`, and its label array or None."""
    arrays = {normalize_heading(key or "x"): array for key, array in read_numpy(path).items()}
    table = next((arrays[key] for key in _TABLE_ARRAY_NAMES if key in arrays), None)
    if table is None:
        raise InputError(f"{path}: has no array named X, features or distances; rename one")
    keys = (normalize_heading(label or "y"), "y", *_LABEL_COLUMNS)
    return table, next((arrays[key] for key in keys if key in arrays), None)
