"""Expressions in the parameter whose crossings have a closed form."""

import math
from itertools import zip_longest
from typing import NamedTuple

type Polynomial = tuple[float, ...]
"""The coefficients of 1, p, p squared and so on. The last is nonzero, except in a constant."""

_CANCELLATION_TOLERANCE = 1e-15  # coefficients with a smaller relative difference are equal

ONE: Polynomial = (1.0,)


class UnsupportedFormError(ArithmeticError):
    """The result is not a form, or its crossings are not those of a quadratic."""


class Form(NamedTuple):
    """``numerator(p) / denominator(p) * exp(rate * p)``, with polynomials of degree at most two."""

    numerator: Polynomial
    denominator: Polynomial = ONE
    rate: float = 0.0

    def evaluate_at(self, point: float) -> float:
        """Return the value at `point`."""
        return (
            evaluate_polynomial(self.numerator, point)
            / evaluate_polynomial(self.denominator, point)
            * math.exp(self.rate * point)
        )

    def add_form(self, other: Form) -> Form:
        """Return ``self + other``."""
        if not _are_equal(self.rate, other.rate):
            raise UnsupportedFormError
        if self.denominator == other.denominator:
            return self._replace(numerator=_add_polynomials(self.numerator, other.numerator))
        return _normalize_form(
            self._compute_sum_numerator(other),
            _multiply_polynomials(self.denominator, other.denominator),
            self.rate,
        )

    def multiply_form(self, other: Form) -> Form:
        """Return ``self * other``."""
        rate = 0.0 if _are_equal(self.rate, -other.rate) else self.rate + other.rate
        return _normalize_form(
            _multiply_polynomials(self.numerator, other.numerator),
            _multiply_polynomials(self.denominator, other.denominator),
            rate,
        )

    def to_negative(self) -> Form:
        """Return ``-self``."""
        return self._replace(numerator=tuple(-c for c in self.numerator))

    def to_reciprocal(self) -> Form:
        """Return ``1 / self``."""
        return _normalize_form(self.denominator, self.numerator, -self.rate)

    def find_crossings(self, other: Form) -> tuple[float, ...] | None:
        """Return the points at which this form equals `other`, or None if they are identical."""
        if _are_equal(self.rate, other.rate) or (0.0,) in (self.numerator, other.numerator):
            has_same_denominator = self.denominator == other.denominator
            other = other.to_negative()
            return _find_roots(
                _add_polynomials(self.numerator, other.numerator)
                if has_same_denominator
                else self._compute_sum_numerator(other)
            )
        if any(len(part) > 1 for part in (*self[:2], *other[:2])):
            raise UnsupportedFormError
        ratio = other.numerator[0] / self.numerator[0]
        return (math.log(ratio) / (self.rate - other.rate),) if ratio > 0 else ()

    def _compute_sum_numerator(self, other: Form) -> Polynomial:
        """Return the numerator of ``self + other`` over the product of their denominators."""
        return _add_polynomials(
            _multiply_polynomials(self.numerator, other.denominator),
            _multiply_polynomials(other.numerator, self.denominator),
        )


def evaluate_polynomial(polynomial: Polynomial, point: float) -> float:
    """Return the value of `polynomial` at `point`."""
    return sum(coefficient * point**power for power, coefficient in enumerate(polynomial))


def add_coefficients(a: float, b: float) -> float:
    """Return ``a + b``, or exactly 0 if they cancel up to rounding error."""
    return 0.0 if abs(a + b) <= _CANCELLATION_TOLERANCE * abs(a) else a + b


def _are_equal(a: float, b: float) -> bool:
    return not add_coefficients(a, -b)


def _normalize_form(numerator: Polynomial, denominator: Polynomial, rate: float) -> Form:
    if max(len(numerator), len(denominator)) > 3:
        raise UnsupportedFormError
    leading_coefficient = denominator[-1]
    return Form(
        tuple(c / leading_coefficient for c in numerator),
        tuple(c / leading_coefficient for c in denominator),
        rate,
    )


def _trim_zeros(coefficients: list[float]) -> Polynomial:
    while len(coefficients) > 1 and not coefficients[-1]:
        coefficients.pop()
    return tuple(coefficients)


def _add_polynomials(a: Polynomial, b: Polynomial) -> Polynomial:
    return _trim_zeros([add_coefficients(x, y) for x, y in zip_longest(a, b, fillvalue=0.0)])


def _multiply_polynomials(a: Polynomial, b: Polynomial) -> Polynomial:
    product = [0.0] * (len(a) + len(b) - 1)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            product[i + j] = add_coefficients(product[i + j], x * y)
    return _trim_zeros(product)


def _find_roots(polynomial: Polynomial) -> tuple[float, ...] | None:
    match polynomial:
        case (constant,):
            return () if constant else None
        case (constant, slope):
            return (-constant / slope,)
        case (c, b, a):
            discriminant = b * b - 4 * a * c
            if abs(discriminant) <= 1e-15 * b * b:
                return (-b / (2 * a),)
            if discriminant < 0:
                return ()
            larger = -(b + math.copysign(math.sqrt(discriminant), b)) / 2  # no cancellation
            return larger / a, c / larger
    raise UnsupportedFormError
