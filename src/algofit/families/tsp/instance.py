"""Cities and the distances between them, as TSPLIB defines them (Reinelt, 1991)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import InputError
from algofit.core.instances import hash_bytes
from algofit.pieces.landscape import Floats

type EdgeWeightType = Literal["EUC_2D", "EUC_3D", "CEIL_2D", "ATT", "GEO", "EXPLICIT", "EUCLIDEAN"]
"""TSPLIB's edge weight types, plus ``EUCLIDEAN`` for unrounded distances."""

MAX_CITIES = 1_000_000
MAX_MATRIX_CITIES = 10_000
MAX_MAGNITUDE = 1e15
"""The maximum absolute value of a coordinate or a distance."""

EARTH_RADIUS_KM = 6378.388
_PI = 3.141592  # TSPLIB's value, on which the published optima depend
_SYMMETRY_TOLERANCE = 1e-6  # relative to the largest entry; admits float32 rounding errors


@dataclass(frozen=True, eq=False)
class Cities:
    """A validated TSP instance. Build it with :meth:`from_coordinates` or :meth:`from_distances`.

    Attributes
    ----------
    ids
        The city identifiers used in solutions. A city's *position* is its index in `ids`.
    coordinates
        Shape (n, 2) or (n, 3), as in the input; None if `weight_type` is ``EXPLICIT``.
    matrix
        Shape (n, n), symmetric with a zero diagonal; None unless `weight_type` is ``EXPLICIT``.
    display_points
        Shape (n, 2): coordinates for plotting, or None if there are none.
    """

    ids: Sequence[Hashable]
    weight_type: EdgeWeightType
    coordinates: Floats | None
    matrix: Floats | None
    display_points: Floats | None

    @classmethod
    def from_coordinates(
        cls,
        coordinates: ArrayLike,
        weight_type: EdgeWeightType = "EUCLIDEAN",
        ids: Sequence[Hashable] = (),
        name: str = "cities",
    ) -> Cities:
        """Return the instance with the given `coordinates`. `ids` defaults to the row indices."""
        points = _convert_to_floats(coordinates, name)
        if points.ndim != 2 or points.shape[1] not in (2, 3):
            hint = "give 2 or 3 coordinates per city, or a square matrix of distances"
            raise InputError(f"{name}: has shape {points.shape}; {hint}")
        display_points = (
            np.degrees(_convert_to_radians(points))[:, ::-1]
            if weight_type == "GEO"
            else points[:, :2]
        )
        return cls(_validate_ids(ids, len(points), name), weight_type, points, None, display_points)

    @classmethod
    def from_distances(
        cls,
        distances: ArrayLike,
        ids: Sequence[Hashable] = (),
        name: str = "cities",
        display_points: Floats | None = None,
    ) -> Cities:
        """Return the instance of the square matrix `distances`. `ids` defaults to the indices."""
        matrix = _convert_to_floats(distances, name)
        ids = _validate_ids(ids, len(matrix), name, explicit=True)
        if matrix.shape != (len(ids), len(ids)) or matrix.diagonal().any() or matrix.min() < 0:
            hint = "give a square matrix with a zero diagonal and non-negative entries"
            raise InputError(f"{name}: is not a distance matrix; {hint}")
        if not np.array_equal(matrix, matrix.T):
            skew = matrix - matrix.T
            if skew.max() > _SYMMETRY_TOLERANCE * matrix.max():
                a, b = (ids[city] for city in sorted(divmod(int(skew.argmax()), len(ids))))
                cause = f"the distance from {a} to {b} differs from that from {b} to {a}"
                raise InputError(f"{name}: {cause}; give a symmetric instance")
            matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
        return cls(ids, "EXPLICIT", None, matrix, display_points)

    @cached_property
    def points(self) -> Floats | None:
        """Shape (n, 2) or (n, 3): points whose Euclidean distances are the unrounded distances.

        For ``GEO`` they lie on a sphere, and the chord lengths are monotonic in the distances.
        """
        if self.coordinates is None:
            return None
        if self.weight_type != "GEO":
            return (
                self.coordinates / np.sqrt(10.0) if self.weight_type == "ATT" else self.coordinates
            )
        latitude, longitude = _convert_to_radians(self.coordinates).T
        axes = (
            np.cos(latitude) * np.cos(longitude),
            np.cos(latitude) * np.sin(longitude),
            np.sin(latitude),
        )
        return np.column_stack([EARTH_RADIUS_KM * axis for axis in axes])

    @cached_property
    def digest(self) -> str:
        """A hash that ignores the names of the cities."""
        numbers = np.asarray(self.coordinates if self.matrix is None else self.matrix)
        return hash_bytes(f"{self.weight_type} {numbers.shape}".encode(), numbers.tobytes())

    def compute_distances(self, a: ArrayLike, b: ArrayLike) -> Floats:
        """Return the distances between positions `a` and `b`, rounded as `weight_type` requires.

        `a` and `b` are broadcast against each other.
        """
        a, b = np.asarray(a, np.intp), np.asarray(b, np.intp)
        if self.coordinates is None:
            return np.asarray(np.asarray(self.matrix)[a, b])
        origins, destinations = self.coordinates[a], self.coordinates[b]
        if self.weight_type == "GEO":
            return np.where(
                a == b,
                0.0,
                _compute_geo_distances(
                    _convert_to_radians(origins), _convert_to_radians(destinations)
                ),
            )
        squares = np.square(origins - destinations).sum(axis=-1)
        lengths: Floats = np.sqrt(squares / 10.0 if self.weight_type == "ATT" else squares)
        if self.weight_type == "EUCLIDEAN":
            return lengths
        return (
            np.ceil(lengths) if self.weight_type in ("ATT", "CEIL_2D") else np.floor(lengths + 0.5)
        )

    def compute_tour_length(self, order: ArrayLike) -> float:
        """Return the length of the closed tour that visits the positions in `order`."""
        return float(self.compute_distances(order, np.roll(order, -1)).sum())

    def select_subset(self, positions: ArrayLike) -> Cities:
        """Return the subinstance of the cities at `positions`, in that order."""
        indices = np.asarray(positions, np.intp)
        return Cities(
            [self.ids[position] for position in indices.tolist()],
            self.weight_type,
            None if self.coordinates is None else self.coordinates[indices],
            None if self.matrix is None else self.matrix[np.ix_(indices, indices)],
            None if self.display_points is None else self.display_points[indices],
        )


def require_size(count: int, name: str, explicit: bool = False) -> None:
    """Raise :class:`InputError` if the city `count` is out of range. `explicit` means a matrix."""
    if not 0 < count <= MAX_CITIES:
        raise InputError(f"{name}: has {count:,} cities; give from 1 to {MAX_CITIES:,}")
    if explicit and count > MAX_MATRIX_CITIES:
        limit = f"a distance matrix may have at most {MAX_MATRIX_CITIES:,} cities, not {count:,}"
        raise InputError(f"{name}: {limit}; give coordinates")


def _validate_ids(
    ids: Sequence[Hashable], count: int, name: str, explicit: bool = False
) -> Sequence[Hashable]:
    require_size(count, name, explicit)
    if len(ids) and not len(ids) == len(set(ids)) == count:
        raise InputError(
            f"{name}: some of its {count:,} cities have the same name; use unique names"
        )
    return ids if len(ids) else range(count)


def _convert_to_floats(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.array(values, float, order="C", ndmin=1)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name}: has entries that are not numbers; replace them") from None
    if not -MAX_MAGNITUDE <= array.min(initial=0) <= array.max(initial=0) <= MAX_MAGNITUDE:
        raise InputError(
            f"{name}: has entries that are missing or over {MAX_MAGNITUDE:g}; replace them"
        )
    array += 0.0  # normalizes -0.0, which would change the digest
    return array


def _convert_to_radians(angles: Floats) -> Floats:
    """Convert `angles` from TSPLIB's DDD.MM format (degrees and minutes) to radians."""
    degrees = np.trunc(angles)
    return _PI * (degrees + 5.0 * (angles - degrees) / 3.0) / 180.0


def _compute_geo_distances(origins: Floats, destinations: Floats) -> Floats:
    q1 = np.cos(origins[..., 1] - destinations[..., 1])
    q2 = np.cos(origins[..., 0] - destinations[..., 0])
    q3 = np.cos(origins[..., 0] + destinations[..., 0])
    cosines = np.clip(0.5 * ((1.0 + q1) * q2 - (1.0 - q1) * q3), -1, 1)
    return np.asarray(np.floor(EARTH_RADIUS_KM * np.arccos(cosines) + 1.0))
