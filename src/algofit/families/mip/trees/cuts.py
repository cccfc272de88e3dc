"""Cuts from a weighted sum of a model's rows, in exact arithmetic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from heapq import merge
from typing import Any, NamedTuple

from algofit.core.errors import InputError

# A right-hand side closer than this to an integer gives an ill-conditioned mixed-integer cut.
_MIN_FRACTIONALITY = Fraction(1, 1000)
_TOLERANCE = Fraction(1, 10**6)  # the relative violation of a row that SCIP accepts


class Cut(NamedTuple):
    """The inequality ``sum(coefficients * x) <= bound``."""

    coefficients: tuple[float, ...]
    bound: float


@dataclass(frozen=True)
class ConstraintRows:
    """A model's linear constraints as ``A x <= b``, over non-negative variables.

    Attributes
    ----------
    rows
        The rows of ``[A | b]``. Each number is the exact value of its decimal representation. A
        ranged constraint contributes only its upper side.
    is_equality
        Whether each row is an equality.
    is_integer
        Whether each variable is integer.
    """

    rows: list[list[Fraction]]
    is_equality: list[bool]
    is_integer: list[bool]

    @classmethod
    def from_model(cls, model: Any, allows_continuous: bool) -> ConstraintRows:
        """Return the rows of `model`; raise :class:`InputError` if their cuts would be invalid."""
        variables = model.getVars()
        integers = [variable.vtype() in ("BINARY", "INTEGER") for variable in variables]
        for variable, is_integer in zip(variables, integers, strict=True):
            if variable.getLbOriginal() < 0:
                hint = "shift it so that its lower bound is 0"
                raise InputError(f"{variable.name} may be negative, so a cut is invalid; {hint}")
            if not (is_integer or allows_continuous):
                hint = "use `cut=gomory`"
                raise InputError(f"{variable.name} is continuous, so this cut is invalid; {hint}")
        column_indices = {variable.ptr(): index for index, variable in enumerate(variables)}
        constraints = [row for row in model.getConss() if row.isLinearType()]
        rows = [_read_inequality(model, row, column_indices) for row in constraints]
        equalities = [model.getLhs(row) == model.getRhs(row) for row in constraints]
        return cls(rows if allows_continuous else list(map(_relax_rhs, rows)), equalities, integers)

    def aggregate_rows(self, multipliers: Sequence[float]) -> list[Fraction]:
        """Return the sum of the first ``len(multipliers)`` rows, weighted by `multipliers`."""
        sums = [Fraction(0)] * (len(self.is_integer) + 1)
        for multiplier, row in zip(map(Fraction, multipliers), self.rows, strict=False):
            if multiplier:
                sums = [s + multiplier * a for s, a in zip(sums, row, strict=True)]
        return sums

    def compute_chvatal_gomory_cut(self, multipliers: Sequence[float]) -> Cut:
        """Return the cut ``floor(u A) x <= floor(u b)`` for the `multipliers` u."""
        *coefficients, bound = map(math.floor, self.aggregate_rows(multipliers))
        return Cut(tuple(coefficients), bound)

    def iterate_breakpoints(
        self, multipliers: Sequence[float], row_index: int, low: float, high: float
    ) -> Iterator[Fraction]:
        """Yield the values of multiplier `row_index` at which the Chvátal-Gomory cut changes.

        They lie in ``(low, high]`` and ascend. The other `multipliers` are held fixed.
        """

        def iterate_integer_crossings(start: Fraction, slope: Fraction) -> Iterator[Fraction]:
            start, slope = (start, slope) if slope > 0 else (-start, -slope)
            ends = (math.floor(start + slope * Fraction(end)) + 1 for end in (low, high))
            return ((integer - start) / slope for integer in range(*ends))

        other_sums = self.aggregate_rows(
            [0 if k == row_index else u for k, u in enumerate(multipliers)]
        )
        lines = set(zip(other_sums, self.rows[row_index], strict=True))
        return merge(*(iterate_integer_crossings(start, slope) for start, slope in lines if slope))

    def compute_mixed_integer_cut(self, multipliers: Sequence[float]) -> Cut | None:
        """Return the Gomory mixed-integer cut of the rows and slacks aggregated by `multipliers`.

        Its numbers are rounded to floats in the direction that weakens the cut. The result is None
        if the aggregated right-hand side is nearly integral.
        """
        *sums, rhs = self.aggregate_rows(multipliers)
        if not _MIN_FRACTIONALITY < (rhs_fraction := rhs % 1) < 1 - _MIN_FRACTIONALITY:
            return None

        def compute_coefficient(value: Fraction, is_integer: bool) -> Fraction:
            if is_integer:
                return min(value % 1 / rhs_fraction, (1 - value % 1) / (1 - rhs_fraction))
            return max(value / rhs_fraction, -value / (1 - rhs_fraction))

        # The cut is sum(coefficient * variable) >= 1, where a row's slack variable is b - A x.
        cut = [
            *(-compute_coefficient(*term) for term in zip(sums, self.is_integer, strict=True)),
            Fraction(-1),
        ]
        for multiplier, row, is_equality in zip(
            multipliers, self.rows, self.is_equality, strict=False
        ):
            terms = zip(row, [*self.is_integer, True], strict=True)
            is_integer_slack = all(
                a.denominator == 1 and (is_integer or not a) for a, is_integer in terms
            )
            slack_coefficient = (
                0 if is_equality else compute_coefficient(Fraction(multiplier), is_integer_slack)
            )
            cut = [c + slack_coefficient * a for c, a in zip(cut, row, strict=True)]
        rounded_down = (math.nextafter(c, -math.inf) if c else 0.0 for c in cut[:-1])
        return Cut(tuple(rounded_down), math.nextafter(cut[-1], math.inf))


def _read_inequality(model: Any, constraint: Any, column_indices: dict[int, int]) -> list[Fraction]:
    """Return `constraint` as the row ``[a | b]`` of ``a x <= b``.

    The row is zero if the constraint is not enforced, or has a variable outside `column_indices`.
    """
    low, high = model.getLhs(constraint), model.getRhs(constraint)
    sign, rhs = (-1, low) if model.isInfinity(high) else (1, high)
    sums = [Fraction(0)] * (len(column_indices) + 1)
    # A negated variable has no entry in `column_indices`.
    keys = [variable.ptr() for variable in model.getConsVars(constraint)]
    is_enforced = (
        constraint.isChecked() and not constraint.isModifiable() and not model.isInfinity(abs(rhs))
    )
    if is_enforced and all(key in column_indices for key in keys):
        terms = zip(
            map(column_indices.__getitem__, keys), model.getConsVals(constraint), strict=True
        )
        for index, value in [*terms, (-1, rhs)]:
            sums[index] += sign * Fraction(repr(value))
    return sums


def _relax_rhs(row: list[Fraction]) -> list[Fraction]:
    """Return `row` with its right-hand side raised to admit every integer point SCIP accepts.

    For example, SCIP accepts ``29 <= 0.29 * 100``, although the product is slightly below 29.
    """
    *coefficients, rhs = row
    scale = math.lcm(*(coefficient.denominator for coefficient in coefficients))
    relaxed_rhs = Fraction(
        math.floor((rhs + _TOLERANCE * max(rhs, -rhs, Fraction(1))) * scale), scale
    )
    return [*coefficients, max(rhs, relaxed_rhs)]
