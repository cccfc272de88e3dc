"""Encoding of configurations as points, and of points as feature vectors for the surrogate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Configuration, Space
from algofit.runs.run import BASELINE, Changes

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]

# Frequencies of the cosine basis functions, in half periods over a real parameter's range.
_FREQUENCIES = np.array([3, 4, 5, 7])
# Scales of the linear, the quadratic and each cosine basis function.
_BASIS_SCALES = np.array([2.0, 4.0, *(1.3 / _FREQUENCIES**1.2)])


class Encoding:
    """Converts between the configurations of `space`, points and feature vectors.

    A point has one coordinate per free parameter: a choice's index, or a real's position in [0, 1].
    A vector has `width` columns: one per non-default value of a choice, and several smooth basis
    functions per real. An inactive parameter has its default, and the baseline's vector is zero.

    Attributes
    ----------
    origin
        The baseline's point.
    column_parameters, first_columns
        The parameter index of each column, and the first column of each parameter.
    column_groups
        For each column, the first column of the group with which it shares a prior variance.
    prior_signs
        The sign of each column's prior mean loss: -1 for a choice value that a preset uses, 1 for
        other choice values and for a real's quadratic term, and otherwise 0.
    branches
        A (parameter index, value index) pair for each value of each choice that has dependents.
    """

    def __init__(self, space: Space, presets: Sequence[Changes] = ()) -> None:
        self.space = space
        self.is_real = np.array([p.is_numeric for p in space.free])
        self.origin = np.array([p.encode_value(p.default) for p in space.free])
        counts = [len(_BASIS_SCALES) if p.is_numeric else len(p.choices) - 1 for p in space.free]
        self.column_parameters = np.repeat(np.arange(len(counts)), counts)
        self.first_columns = np.cumsum([0, *counts[:-1]])
        self.width = len(self.column_parameters)
        self._index = {parameter.name: k for k, parameter in enumerate(space.free)}
        self._points: dict[Changes, Array] = {}
        is_in_preset = self.compute_vectors(self.encode_points([BASELINE, *presets])).any(axis=0)
        is_real = self.is_real[self.column_parameters]
        first_columns = self.first_columns[self.column_parameters]
        columns = np.arange(self.width)
        self.column_groups = np.where(is_real, first_columns, columns)
        self.prior_signs = np.where(
            is_real, columns == first_columns + 1, np.where(is_in_preset, -1.0, 1.0)
        )
        self.branches = [
            (k, value)
            for k, parameter in enumerate(space.free)
            if parameter.name in space.parents
            for value in range(len(parameter.choices))
        ]
        self._is_parent = np.array([name in space.parents for name in self._index])
        self._inactive_masks: dict[tuple[bytes, int, float], NDArray[np.bool_]] = {}

    def encode_points(self, configurations: Sequence[Changes]) -> Array:
        """Return the points of `configurations`, with shape (configuration count, dimension)."""
        for changes in configurations:
            if changes not in self._points:
                point = self._points[changes] = self.origin.copy()
                for name, value in changes:
                    point[self._index[name]] = self.space[name].encode_value(value)
        return np.array([self._points[changes] for changes in configurations])

    def decode_point(self, point: Array, reference: Changes) -> Changes:
        """Return the configuration of `point`. Values shared with `reference` are not rounded."""
        values = dict(reference)
        for k in np.flatnonzero(point != self.encode_points([reference])[0]).tolist():
            parameter = self.space.free[k]
            at_origin = point[k] == self.origin[k]
            values[parameter.name] = (
                parameter.default if at_origin else parameter.decode_coordinate(point[k])
            )
        return tuple(self.space.get_changes(self.space.build_configuration(values)).items())

    def sample_point(self, center: Array, count: int, rng: np.random.Generator) -> Array:
        """Return `center` with uniform values for `count` random coordinates."""
        point, indices = center.copy(), rng.permutation(len(center))[:count]
        for index, uniform in zip(indices.tolist(), rng.random(count).tolist(), strict=True):
            point[index] = self.space.free[index].sample_coordinate(uniform)
        return point

    def compute_active_mask(self, changes: Changes) -> NDArray[np.bool_]:
        """Return a mask of the parameters that are active in the configuration `changes`."""
        configuration = self.space.build_configuration(changes)
        return np.array([name in configuration for name in self._index])

    def reset_inactive(self, points: Array, reference: Changes) -> Array:
        """Return `points` with defaults for the parameters that their moves deactivate.

        Each move of a parent parameter away from `reference` is considered separately.
        """
        center, points = self.encode_points([reference])[0], points.copy()
        rows, parents = np.nonzero((points != center) & self._is_parent)
        branch = center[self._is_parent].tobytes()
        for row, parent, value in zip(
            rows, parents.tolist(), points[rows, parents].tolist(), strict=True
        ):
            if (key := (branch, parent, value)) not in self._inactive_masks:
                moved = np.where(np.arange(len(center)) == parent, value, center)
                self._inactive_masks[key] = ~self.compute_active_mask(
                    self.decode_point(moved, reference)
                )
            np.copyto(points[row], self.origin, where=self._inactive_masks[key])
        return points

    def compute_vectors(self, points: Array) -> Array:
        """Return the feature vectors of `points`, with shape (point count, `width`)."""
        rows, parameter_indices = np.nonzero(points != self.origin)
        columns, values = self.compute_basis_values(
            parameter_indices, points[rows, parameter_indices]
        )
        cells = (self.width * rows[:, None] + columns).ravel()
        flat = np.bincount(cells, values.ravel(), len(points) * self.width)
        return flat.astype(float, copy=False).reshape(len(points), self.width)

    def compute_basis_values(
        self, parameter_indices: Indices, coordinates: Array
    ) -> tuple[Indices, Array]:
        """Return the column indices and the feature values for each of `coordinates`.

        ``coordinates[i]`` belongs to the parameter ``parameter_indices[i]``. Both results have the
        shape (coordinate count, basis function count).
        """
        is_real, steps = self.is_real[parameter_indices], np.arange(len(_BASIS_SCALES))
        positions = coordinates[is_real, None]
        origin = self.origin[parameter_indices[is_real], None]
        cosines = np.cos(np.pi * _FREQUENCIES * positions) - np.cos(np.pi * _FREQUENCIES * origin)
        values = np.zeros((len(parameter_indices), len(_BASIS_SCALES)))
        values[:, 0] = coordinates > 0
        values[is_real] = _BASIS_SCALES * np.hstack(
            [positions - origin, (positions - origin) ** 2, cosines]
        )
        choice_offsets = np.maximum(coordinates - 1, 0).astype(np.intp)
        offsets = np.where(is_real[:, None], steps, choice_offsets[:, None])
        return self.first_columns[parameter_indices, None] + offsets, values


def to_changes(space: Space, values: Configuration) -> Changes:
    """Return the differences of `values` from the defaults, for free, active parameters only."""
    free = {parameter.name for parameter in space.free}
    allowed = {name: value for name, value in values.items() if name in free}
    return tuple(space.get_changes(space.build_configuration(allowed)).items())


def sample_configurations(space: Space, count: int, rng: np.random.Generator) -> list[Changes]:
    """Return `count` configurations with uniform values, which may be forbidden."""
    encoding = Encoding(space)
    points = (encoding.sample_point(encoding.origin, len(space.free), rng) for _ in range(count))
    return [encoding.decode_point(point, BASELINE) for point in points]
