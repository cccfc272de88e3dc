"""A score as a piecewise function of one parameter, and weighted sums of such functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

_SUM_TOLERANCE = 1e-12  # smaller relative differences are summation errors
_CROSSING_TOLERANCE = 2e-14  # relative; about 100 units in the last place

_BLOCK_SIZE = 2**16  # edges per block, because allocating memory costs more than the arithmetic


class Resolution(NamedTuple):
    """The tolerance within which two computed breakpoints count as mathematically equal."""

    relative: float = 0.0
    absolute: float = 0.0

    @classmethod
    def from_interval(cls, low: float, high: float) -> Resolution:
        """Return the tolerance for breakpoints in [`low`, `high`] that are computed in floats."""
        return cls(
            _CROSSING_TOLERANCE,
            0.0 if low > 0 or high < 0 else _CROSSING_TOLERANCE * min(high - low, 1),
        )

    def __call__(self, points: Any) -> Any:
        """Return the absolute tolerance at each of `points`."""
        return self.relative * abs(points) + self.absolute


_EXACT = Resolution()


@dataclass(frozen=True)
class Landscape:
    """A function on a closed interval, made of polynomial pieces of degree at most two.

    Attributes
    ----------
    edges
        Shape (k + 1,), increasing: the ends of the interval and the breakpoints.
    pieces
        Shape (k, degree + 1): on each open piece, the coefficients of 1, p and p squared.
    at_edges
        Shape (k + 1,): the value at each edge, which may differ from both sides.
    complete
        False if the sweep stopped before the end of the requested interval.
    doubt
        The reason why it may be incorrect at some floats, or an empty string.
    """

    edges: Floats
    pieces: Floats
    at_edges: Floats
    complete: bool = True
    doubt: str = ""

    @classmethod
    def from_constant(cls, low: float, high: float, value: float) -> Landscape:
        """Return the landscape that equals `value` from `low` to `high`."""
        return cls(np.array([low, high], float), np.full((1, 1), value), np.full(2, value))

    @classmethod
    def from_pieces(cls, edges: Floats, pieces: Floats) -> Landscape:
        """Return the right-continuous landscape of `pieces`. The last edge takes the last piece."""
        return cls(
            edges, pieces, evaluate_polynomials(np.concatenate([pieces, pieces[-1:]]), edges)
        )

    def __len__(self) -> int:
        return len(self.pieces)

    def __call__(self, points: ArrayLike) -> Floats:
        """Return the values at `points`, which must lie in the interval."""
        points = np.asarray(points, float)
        edge = np.searchsorted(self.edges, points, side="right") - 1
        inside = evaluate_polynomials(self.pieces[np.minimum(edge, len(self) - 1)], points)
        return np.where(self.edges[edge] == points, self.at_edges[edge], inside)

    def concatenate_with(self, continuation: Landscape) -> Landscape:
        """Return this landscape followed by `continuation`, whose value holds at the joint edge."""
        width = max(self.pieces.shape[1], continuation.pieces.shape[1])
        return Landscape(
            np.concatenate([self.edges, continuation.edges[1:]]),
            np.concatenate([self.pad_coefficients(width), continuation.pad_coefficients(width)]),
            np.concatenate([self.at_edges[:-1], continuation.at_edges]),
            continuation.complete,
            self.doubt or continuation.doubt,
        )

    def pad_coefficients(self, width: int) -> Floats:
        """Return the pieces, padded with zeros to `width` coefficients each."""
        missing = width - self.pieces.shape[1]
        return np.pad(self.pieces, [(0, 0), (0, missing)]) if missing else self.pieces

    def truncate_at(self, high: float) -> Landscape:
        """Return the part up to `high`."""
        count = int(np.searchsorted(self.edges, high))
        edges = np.append(self.edges[:count], high)
        at_edges = np.append(self.at_edges[:count], self(high))
        return replace(self, edges=edges, pieces=self.pieces[:count], at_edges=at_edges)

    def restrict_to(self, low: float, high: float) -> Landscape:
        """Return the part from `low` to `high`."""
        first = int(np.searchsorted(self.edges, low, side="right"))
        edges = np.append(low, self.edges[first:])
        at_edges = np.append(self(low), self.at_edges[first:])
        rest = replace(self, edges=edges, pieces=self.pieces[first - 1 :], at_edges=at_edges)
        return rest.truncate_at(high)

    def get_piece(self, point: float) -> Landscape:
        """Return the piece that contains `point` or starts at it."""
        index = min(int(self.edges.searchsorted(point, side="right")), len(self)) - 1
        both = slice(index, index + 2)
        return Landscape(self.edges[both], self.pieces[index : index + 1], self.at_edges[both])

    def map_values(self, function: Callable[[Floats], Floats]) -> Landscape:
        """Return this landscape with `function` applied to its values. Pieces must be constant."""
        return replace(self, pieces=function(self.pieces), at_edges=function(self.at_edges))

    def exclude_point(self, point: float, sign: int) -> Landscape:
        """Return a copy in which the edge or piece at `point` has the value ``-sign * inf``."""
        pieces, at_edges = self.pieces.copy(), self.at_edges.copy()
        index = int(np.searchsorted(self.edges, point, side="right")) - 1
        (at_edges if self.edges[index] == point else pieces[:, 0])[index] = -sign * np.inf
        return replace(self, pieces=pieces, at_edges=at_edges)

    def merge_equal_pieces(self) -> Landscape:
        """Return the same function without the breakpoints at which the polynomial continues."""
        before, after, inner = self.pieces[:-1], self.pieces[1:], self.edges[1:-1]
        is_retained = np.ones(len(self.edges), bool)
        is_retained[1:-1] = (np.abs(after - before) > _SUM_TOLERANCE * np.abs(after)).any(axis=1)
        unchanged_indices = np.flatnonzero(~is_retained[1:-1])
        spikes = np.abs(
            self.at_edges[1:-1][unchanged_indices]
            - evaluate_polynomials(after[unchanged_indices], inner[unchanged_indices])
        )
        is_retained[1 + unchanged_indices] = spikes > _SUM_TOLERANCE * evaluate_polynomials(
            np.abs(after[unchanged_indices]), np.abs(inner[unchanged_indices])
        )
        if is_retained.all():
            return self
        edges = self.edges[is_retained]
        pieces = self.pieces[is_retained[:-1]]
        at_edges = self.at_edges[is_retained]
        return replace(self, edges=edges, pieces=pieces, at_edges=at_edges)

    def compute_envelope(self, bin_count: int) -> tuple[Floats, Floats, Floats]:
        """Return the edges of `bin_count` equal bins, and the minimum and maximum in each."""
        edges = np.linspace(self.edges[0], self.edges[-1], bin_count + 1)
        points = np.concatenate([edges, self.edges, (self.edges[:-1] + self.edges[1:]) / 2])
        points.sort(kind="stable")  # fastest on three sorted runs
        values, starts = self(points), np.searchsorted(points, edges[:-1])
        return edges, np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)

    def find_optimum(
        self, sign: int = 1, preferred: float | None = None, margin: Resolution | None = None
    ) -> tuple[float, float]:
        """Return the float that maximizes `sign` times the function, and the value there.

        Ties go to `preferred`, then to the midpoint of the widest piece, then to an edge. If a
        non-constant piece has its supremum at an edge, the point at the distance `margin` inside
        that edge is used, by default the adjacent float.
        """
        left, right = self.edges[:-1], self.edges[1:]

        def evaluate_interior(points: Floats) -> tuple[Floats, Floats]:
            is_inside = (left < points) & (points < right)
            return points, np.where(
                is_inside, sign * evaluate_polynomials(self.pieces, points), -np.inf
            )

        candidate_groups = [
            evaluate_interior((left + right) / 2),
            (self.edges, sign * self.at_edges),
        ]
        if self.pieces.shape[1] > 2:
            with np.errstate(divide="ignore", invalid="ignore"):
                vertex = -self.pieces[:, 1] / (2 * self.pieces[:, 2])
            candidate_groups.append(evaluate_interior(np.where(np.isfinite(vertex), vertex, left)))
        if self.pieces.shape[1] > 1:
            step = margin(self.edges) if margin else np.abs(np.spacing(self.edges))
            candidate_groups += [
                evaluate_interior(left + step[:-1]),
                evaluate_interior(right - step[1:]),
            ]
        threshold = max(values.max() for _, values in candidate_groups)
        threshold -= _SUM_TOLERANCE * abs(threshold)
        if preferred is not None and sign * self(preferred) >= threshold:
            return preferred, float(self(preferred))
        points, values = next(group for group in candidate_groups if group[1].max() >= threshold)
        best_indices = np.flatnonzero(values >= threshold)
        is_middle = points is candidate_groups[0][0]
        ranks = right[best_indices] - left[best_indices] if is_middle else values[best_indices]
        best_index = best_indices[ranks.argmax()]
        return float(points[best_index]), float(sign * values[best_index])


def evaluate_polynomials(pieces: Floats, points: Floats) -> Floats:
    """Return the value of each polynomial in `pieces` at the corresponding entry of `points`."""
    values = pieces[..., -1]
    for power in range(pieces.shape[-1] - 2, -1, -1):
        values = values * points + pieces[..., power]
    return values


def compute_piece_ranges(edges: Floats, pieces: Floats) -> tuple[Floats, Floats]:
    """Return the minimum and the maximum of each polynomial in `pieces` between its `edges`."""
    points = [edges[:-1], edges[1:]]
    if pieces.shape[1] > 2:
        with np.errstate(divide="ignore", invalid="ignore"):
            points.append(np.clip(np.nan_to_num(-pieces[:, 1] / (2 * pieces[:, 2])), *points))
    values = [evaluate_polynomials(pieces, positions) for positions in points]
    return np.min(values, axis=0), np.max(values, axis=0)


def sum_landscapes(
    landscapes: Sequence[Landscape], weights: ArrayLike, resolution: Resolution = _EXACT
) -> Landscape:
    """Return the sum of `landscapes` times `weights`, in O(n log n) time for n pieces in total.

    All must cover the same interval. Edges that are equal within `resolution` are merged.
    """
    width = max(landscape.pieces.shape[1] for landscape in landscapes)
    edges = np.concatenate([landscape.edges for landscape in landscapes])
    counts = np.array([len(landscape.edges) for landscape in landscapes])

    # Row k holds the piece that starts at edge k, and zeros for the last edge of a landscape.
    zero = np.zeros((1, width))
    coefficients = np.concatenate(
        [part for f in landscapes for part in (f.pad_coefficients(width), zero)]
    )
    spikes = np.concatenate([landscape.at_edges for landscape in landscapes])
    spikes -= evaluate_polynomials(coefficients, edges)
    spike_indices = np.flatnonzero(spikes)
    weights = np.asarray(weights, float)
    spike_positions = edges[spike_indices]
    spikes = spikes[spike_indices] * weights[counts.cumsum().searchsorted(spike_indices, "right")]
    coefficients *= np.repeat(weights, counts)[:, None]

    pieces = _accumulate_coefficients(coefficients, np.argsort(edges), counts)
    del coefficients
    edges.sort()
    low = edges[0]
    merge_limits = edges[:-1] + resolution(edges[1:]) if any(resolution) else edges[:-1]
    is_last = np.append(edges[1:] > merge_limits, True)
    edges, pieces = edges[is_last], pieces[is_last]
    pieces[-1] = 0
    at_edges = evaluate_polynomials(pieces, edges).copy()
    np.add.at(at_edges, edges.searchsorted(spike_positions), spikes)
    edges[0] = low
    inexact_reason = next((f.doubt for f in landscapes if f.doubt), "")
    complete = all(f.complete for f in landscapes)
    return Landscape(edges, pieces[:-1], at_edges, complete, inexact_reason).merge_equal_pieces()


def _accumulate_coefficients(
    coefficients: Floats, order: NDArray[np.intp], counts: NDArray[np.intp]
) -> Floats:
    """Return the sum of all landscapes' active `coefficients` at each edge, in the given `order`.

    `counts` holds each landscape's number of edges. Each coefficient is split into a coarse part,
    whose sums are exact, and a small residual. A huge score on one piece therefore causes no
    rounding error on later pieces.
    """
    starts = counts.cumsum() - counts
    max_range = (
        np.maximum.reduceat(coefficients, starts) - np.minimum.reduceat(coefficients, starts)
    ).sum(axis=0)
    rounding_offset = np.ldexp(1.5, np.frexp(max_range)[1] + 2)
    sums, carry = np.empty_like(coefficients), np.zeros((2, 1, coefficients.shape[1]))
    for start in range(0, len(order), _BLOCK_SIZE):
        block = order[start : start + _BLOCK_SIZE]
        pairs = coefficients.take(
            [block, block - 1], axis=0
        )  # a zero comes before each first piece
        coarse = (pairs + rounding_offset) - rounding_offset
        residual = pairs - coarse
        parts = carry + np.cumsum([coarse[0] - coarse[1], residual[0] - residual[1]], axis=1)
        sums[start : start + _BLOCK_SIZE], carry = parts[0] + parts[1], parts[:, -1:]
    return sums
