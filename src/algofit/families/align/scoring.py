"""A substitution matrix with gap costs, and the optimal alignment under it."""

from dataclasses import dataclass

import numpy as np

from algofit.families.align.lanes import CORRECT, Letters, align_pair
from algofit.families.align.matrices import SubstitutionMatrix
from algofit.families.align.sequences import SequencePair
from algofit.pieces.landscape import Floats, Ints

SIGNS = np.array([1, -1, -1, -1, -1, -1, 1])
"""The sign with which each count of an alignment enters its score."""

_TABLE_SCALE, _COST_SCALE = 1000, 10**9  # a matrix keeps three decimals, and a cost nine


@dataclass(frozen=True)
class Scoring:
    """Substitution scores and gap costs. A gap of length k costs ``open + k * extend``.

    Attributes
    ----------
    matrix
        If None, a match scores 1.
    costs
        Mismatch, gap opening, gap extension, end gap opening and end gap extension.
    """

    matrix: SubstitutionMatrix | None
    costs: tuple[float, ...]
    local: bool

    def encode_pair(self, pair: SequencePair) -> tuple[Letters, Letters, Floats]:
        """Return both sequences of `pair` as row indices of a score table, and that table."""
        if self.matrix:
            return (
                self.matrix.encode_sequence(pair.first),
                self.matrix.encode_sequence(pair.second),
                self.matrix.scores,
            )
        letters, codes = np.unique([*pair.first, *pair.second], return_inverse=True)
        first, second = np.split(codes.astype(np.int32), [len(pair.first)])
        return first, second, np.eye(len(letters))

    def align_pair(self, pair: SequencePair) -> tuple[Letters, float]:
        """Return each first-sequence letter's optimal partner or -1, and the alignment's score."""
        first, second, scores = self.encode_pair(pair)
        row = to_fixed_point([[1 / _TABLE_SCALE, *self.costs, 0]], _COST_SCALE)
        counts, matched = align_pair(
            first, second, pair.partners, to_fixed_point(scores, _TABLE_SCALE), row, self.local
        )
        return matched[0], float(row[0, :CORRECT] @ (SIGNS * counts[0])[:CORRECT] / _COST_SCALE)


def to_fixed_point(values: object, scale: int) -> Ints:
    """Return `values` times `scale`, rounded to int64."""
    return np.asarray(np.rint(np.asarray(values, float) * scale), np.int64)


def find_integer_scale(*arrays: object) -> int:
    """Return the first of 1, 2, 4, 5, 10 and 100 that makes `arrays` integral, or else 1000."""
    values = np.concatenate([np.ravel(array) for array in arrays])  # type: ignore[call-overload]
    scales = (
        scale
        for scale in (1, 2, 4, 5, 10, 100)
        if np.allclose(to_fixed_point(values, scale), values * scale, 0, 1e-7)
    )
    return next(scales, _TABLE_SCALE)
