"""The landscapes of all rounds on one segment, and their statistics for regret in hindsight."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.landscape import Floats, Landscape, compute_piece_ranges, evaluate_polynomials


@dataclass(frozen=True)
class LandscapeHistory:
    """One landscape per round, packed into a table.

    Attributes
    ----------
    table
        One row per edge: its position, its value, and the coefficients of the piece after it.
    counts
        The number of rows of each round.
    """

    table: Floats
    counts: NDArray[np.int64]

    @classmethod
    def from_landscapes(cls, landscapes: list[Landscape]) -> LandscapeHistory:
        """Pack `landscapes` into a table."""
        counts = np.array([len(f.edges) for f in landscapes], np.int64)
        width = max((f.pieces.shape[1] for f in landscapes), default=1)
        table = np.zeros((counts.sum(), 2 + width))
        if landscapes:
            table[:, 0] = np.concatenate([f.edges for f in landscapes])
            table[:, 1] = np.concatenate([f.at_edges for f in landscapes])
            pieces = np.concatenate([f.pad_coefficients(width) for f in landscapes])
            table[np.delete(np.arange(len(table)), counts.cumsum() - 1), 2:] = pieces
        return cls(table, counts)

    def to_landscapes(self) -> list[Landscape]:
        """Unpack the table into one landscape per round."""
        parts = np.split(self.table, self.counts.cumsum())[:-1]
        return [Landscape(part[:, 0], part[:-1, 2:], part[:, 1]) for part in parts]

    @property
    def _first_rows(self) -> NDArray[np.int64]:
        return np.append(0, self.counts.cumsum()[:-1])

    def evaluate_at(self, point: float) -> Floats:
        """Return each round's score at `point`."""
        edge_counts = np.add.reduceat(self.table[:, 0] <= point, self._first_rows, dtype=np.int64)
        rows = self.table[self._first_rows + edge_counts - 1]
        return np.where(
            rows[:, 0] == point, rows[:, 1], evaluate_polynomials(rows[:, 2:], np.array(point))
        )

    def compute_score_ranges(self) -> tuple[Floats, Floats]:
        """Return each round's minimum and maximum score."""
        minima, maxima = compute_piece_ranges(np.append(self.table[:, 0], 0), self.table[:, 2:])
        last_rows, at_edges = self.counts.cumsum() - 1, self.table[:, 1]
        minima[last_rows] = maxima[last_rows] = at_edges[last_rows]
        minima, maxima = np.minimum(minima, at_edges), np.maximum(maxima, at_edges)
        return np.minimum.reduceat(minima, self._first_rows), np.maximum.reduceat(
            maxima, self._first_rows
        )

    def compute_jump_distances(self, point: float) -> Floats:
        """Return the distance from `point` to each round's nearest discontinuity."""
        edges, at_edges, pieces = self.table[:, 0], self.table[:, 1], self.table[:, 2:]
        left = evaluate_polynomials(np.roll(pieces, 1, axis=0), edges)
        right = evaluate_polynomials(pieces, edges).copy()
        first_rows, last_rows = self._first_rows, self.counts.cumsum() - 1
        left[first_rows], right[last_rows] = at_edges[first_rows], at_edges[last_rows]
        is_continuous = np.isclose(left, at_edges, 1e-12, 0) & np.isclose(right, at_edges, 1e-12, 0)
        return np.minimum.reduceat(
            np.where(is_continuous, np.inf, np.abs(edges - point)), first_rows
        )

    def compute_max_slopes(self) -> Floats:
        """Return each round's maximum absolute slope within a piece."""
        if self.table.shape[1] == 3:
            return np.zeros(len(self.counts))
        slopes = self.table[:, 3:] * np.arange(1, self.table.shape[1] - 2)
        minima, maxima = compute_piece_ranges(np.append(self.table[:, 0], 0), slopes)
        return np.maximum.reduceat(np.maximum(-minima, maxima), self._first_rows)
