"""Column selection and pairwise distances of points."""

import re
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np

from algofit.core.errors import InputError
from algofit.families.clustering.points import Points
from algofit.pieces.kernel import kernel
from algofit.pieces.landscape import Floats

Distance = Literal["euclidean", "standardized", "cosine", "correlation", "manhattan"]

MAX_POINTS = 25_000
"""The maximum number of points in a distance matrix."""

_CONSTANT_TOLERANCE = 4 * np.finfo(float).eps
_BLOCK_SIZE = 256  # points whose features stay in the cache


def select_columns(points: Points, columns: str | None) -> np.ndarray:
    """Return the mask of `columns`: comma-separated names, ``*`` patterns or ranges like 3-8."""
    names = [name.casefold() for name in points.columns]
    mask = np.full(len(names), not columns)
    # If the names are numbers, ranges refer to them: positions in the original table.
    is_unnamed = all(map(str.isdecimal, names))
    numbers = np.array(names, float) if is_unnamed else np.arange(1, len(names) + 1)
    for pattern in map(str.strip, columns.casefold().split(",")) if columns else ():
        matches = np.array([name == pattern or fnmatchcase(name, pattern) for name in names], bool)
        if not matches.any() and (span := re.fullmatch(r"(\d+)(?:-(\d+))?", pattern)):
            first, last = float(span[1]), float(span[2] or span[1])
            matches = (
                (first <= numbers) & (numbers <= last) & (first in numbers and last in numbers)
            )
        if not matches.any():
            hint = "a distance matrix has no feature columns, so omit the option"
            if names:
                hint = f"use names such as {points.columns[0]}, or a range such as 2-3"
            raise InputError(f"no feature matches {pattern!r}; {hint}")
        mask |= matches
    return mask


def compute_coordinates(points: Points, distance: Distance, mask: np.ndarray) -> Floats | None:
    """Return coordinates whose Euclidean distances represent `distance` on the `mask` columns.

    Return None for Manhattan distance, or if `points` is a distance matrix.
    """
    if not points.columns or distance == "manhattan":
        return None
    table = np.ascontiguousarray(points.table[:, mask])
    if distance == "standardized":
        table = np.where(_is_constant(table, axis=0), 0.0, table - table[0])
        return _divide_by_scales(table, table.std(axis=0))
    if distance == "correlation":
        table = np.where(
            _is_constant(table, axis=1), 0.0, table - table.mean(axis=1, keepdims=True)
        )
    if distance == "euclidean":
        return table
    return _divide_by_scales(table, np.linalg.norm(table, axis=1, keepdims=True))


def compute_distance_matrix(
    points: Points, distance: Distance, mask: np.ndarray, squared: bool = True
) -> Floats:
    """Return a new matrix of `distance` on the `mask` columns of `points`, squared if `squared`."""
    if len(points) > MAX_POINTS:
        hint = "cluster a sample, or use lloyd with centres=mean"
        raise InputError(f"{len(points):,} points are over the limit of {MAX_POINTS:,}; {hint}")
    if not points.columns:
        return points.table ** (2 if squared else 1)
    table = compute_coordinates(points, distance, mask)
    matrix = np.zeros((len(points), len(points)))
    features = points.table[:, mask] if table is None else table
    _fill_distances(matrix, np.ascontiguousarray(features.T), table is None, squared)
    return matrix


def _is_constant(table: Floats, axis: int) -> np.ndarray:
    """Return where `table` varies along `axis` by rounding only, which scaling would amplify."""
    tolerance = _CONSTANT_TOLERANCE * np.abs(table).max(axis=axis, keepdims=True)
    return np.asarray(np.ptp(table, axis=axis, keepdims=True) <= tolerance)


def _divide_by_scales(table: Floats, scales: Floats) -> Floats:
    return table / np.where(scales > 0, scales, 1)


@kernel
def _fill_distances(matrix: Floats, columns: Floats, absolute: bool, squared: bool) -> None:
    for start in range(0, len(matrix), _BLOCK_SIZE):
        block = np.ascontiguousarray(columns[:, start : start + _BLOCK_SIZE])
        sums = np.empty(block.shape[1])
        for point in range(len(matrix)):
            sums[:] = 0
            for column in range(len(columns)):
                value = columns[column, point]
                for other in range(len(sums)):
                    difference = value - block[column, other]
                    sums[other] += abs(difference) if absolute else difference * difference
            row = matrix[point, start:]
            for other, total in enumerate(sums):
                row[other] = total if absolute != squared else total**2 if squared else total**0.5
