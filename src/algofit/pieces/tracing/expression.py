"""Floats that carry their symbolic expression in the parameter, and their arithmetic.

The value is computed with ordinary float operations, so a traced run takes the same branches as an
untraced one. The expression only determines the parameter values at which a branch changes.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

from algofit.pieces.tracing.forms import ONE, Form, UnsupportedFormError, add_coefficients
from algofit.pieces.tracing.trace import Trace

# The kinds of expression: a + b p, exp(a + b p), -exp(a + b p), and any `Form`, which is stored in
# a.
LINEAR, POSITIVE_EXP, NEGATIVE_EXP, GENERAL = 0, 1, -1, 2

_UNSUPPORTED_MESSAGE = "makes an expression that is not quadratic or log-linear in the parameter"
_MAX_EXPONENT = 700.0  # beyond it, floats lose precision and then overflow or underflow


def to_builtin_number(other: Any) -> float | None:
    """Return `other` as a built-in float or int, or None if it is not a real number."""
    if type(other) is float or type(other) is int:
        return other
    is_numpy_scalar = getattr(other, "shape", None) == () and other.dtype.kind in "biuf"
    return float(other) if is_numpy_scalar or isinstance(other, Real) else None


def _wrap_operation(operation: Callable[..., Any]) -> Callable[..., Any]:
    def apply_operation(*operands: Any) -> Any:
        result = operation(*operands)
        return Constant(result) if type(result) is float else result

    return apply_operation


class Constant(float):
    """A result such as ``0 * p`` or ``p - p``, with the methods that NumPy calls on objects."""

    __add__, __radd__, __sub__, __rsub__, __mul__, __rmul__, __truediv__, __neg__, exp, log = (
        _wrap_operation(operation)
        for operation in (
            *(float.__add__, float.__radd__, float.__sub__, float.__rsub__),
            *(float.__mul__, float.__rmul__, float.__truediv__, float.__neg__),
            *(math.exp, math.log),
        )
    )

    def rint(self) -> float:
        """Return the nearest integer, for ``numpy.rint``."""
        return Constant(round(self))


class Expression:
    """The parameter, or a value computed from it.

    Attributes
    ----------
    key
        A hash of the operations that produced it. Equal keys imply equal values at every float.
    error_scale
        The magnitude to which its rounding error is proportional. Cancellation does not reduce it.
    kind, a, b
        The kind of expression and its coefficients.
    """

    __slots__ = ("a", "b", "error_scale", "key", "kind", "trace", "value")

    def __init__(
        self, value: float, error_scale: float, key: int, trace: Trace, kind: int, a: Any, b: float
    ) -> None:
        self.value, self.error_scale, self.key = value, error_scale, key
        self.trace, self.kind = trace, kind
        self.a, self.b = a, b

    @classmethod
    def from_trace(cls, trace: Trace) -> Self:
        """Return the parameter itself, with the value ``trace.point``."""
        return cls(trace.point, abs(trace.point), 0, trace, LINEAR, 0.0, 1.0)

    def to_form(self) -> Form:
        """Return the expression as a :class:`Form`."""
        if self.kind == GENERAL:
            return self.a  # type: ignore[no-any-return]
        if self.kind == LINEAR:
            return Form((self.a, self.b) if self.b else (self.a,))
        return Form((self.kind * math.exp(self.a),), ONE, self.b)

    def is_identical(self, other: Self) -> bool:
        """Return whether `other` was produced by the same operations."""
        return self.key == other.key and self.value == other.value

    def record_crossings(self, other: Form) -> None:
        """Narrow the trace's interval at each point where this expression equals `other`."""
        try:
            crossings = self.to_form().find_crossings(other)
        except UnsupportedFormError:
            raise self.trace.record_abort(
                "compares expressions whose crossings have no closed form"
            ) from None
        if crossings is None:
            self.trace.record_tie()
        for crossing in crossings or ():
            self.trace.narrow_interval(crossing)

    def record_level_crossing(self, level: float) -> None:
        """Narrow the trace's interval at each point where this expression equals `level`."""
        if abs(self.value - level) <= Trace.TIE_TOLERANCE * self.error_scale:
            self.trace.record_tie()
        if self.kind == LINEAR and self.b:
            self.trace.narrow_interval((level - self.a) / self.b)
        elif math.isfinite(level):
            self.record_crossings(Form((float(level),)))

    def __add__(self, other: Any) -> Any:
        if type(other) is type(self):
            value, error_scale = self.value + other.value, self.error_scale + other.error_scale
            key = hash((1, self.key * other.key, self.key + other.key))  # commutative
            if self.kind == other.kind == LINEAR:
                a, b = add_coefficients(self.a, other.a), add_coefficients(self.b, other.b)
                return type(self)(value, error_scale, key, self.trace, LINEAR, a, b)
            return self._combine_forms(value, error_scale, key, Form.add_form, other.to_form())
        if (number := to_builtin_number(other)) is None:
            return NotImplemented
        if not number or not math.isfinite(number):
            return Constant(number) if number else self
        value = self.value + number
        error_scale = self.error_scale + abs(number)
        key = hash((2, self.key, number))
        if self.kind == LINEAR:
            return type(self)(
                value,
                error_scale,
                key,
                self.trace,
                LINEAR,
                add_coefficients(self.a, number),
                self.b,
            )
        return self._combine_forms(value, error_scale, key, Form.add_form, Form((number,)))

    def __sub__(self, other: Any) -> Any:
        if type(other) is type(self):
            return Constant(0) if self.is_identical(other) else self + -other
        return NotImplemented if (number := to_builtin_number(other)) is None else self + -number

    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __neg__(self) -> Any:
        return self._scale_by(-self.value, -self.key - 3, -1)

    def __mul__(self, other: Any) -> Any:
        if type(other) is type(self):
            error_scale = self.error_scale * abs(other.value) + other.error_scale * abs(self.value)
            key = hash((3, self.key * other.key, self.key + other.key))
            return self._combine_forms(
                self.value * other.value, error_scale, key, Form.multiply_form, other.to_form()
            )
        if (number := to_builtin_number(other)) is None:
            return NotImplemented
        return self._scale_by(self.value * number, hash((4, self.key, number)), number)

    def __truediv__(self, other: Any) -> Any:
        if type(other) is type(self):
            other.record_level_crossing(0)
            value, key = self.value / other.value, hash((5, self.key, other.key))
            if self.is_identical(other):
                return Constant(value)
            error_scale = (self.error_scale + other.error_scale * abs(value)) / abs(other.value)
            return self._combine_forms(
                value, error_scale, key, Form.multiply_form, other.to_form().to_reciprocal()
            )
        if (number := to_builtin_number(other)) is None:
            return NotImplemented
        return self._scale_by(self.value / number, hash((6, self.key, number)), 1 / number)

    def __rtruediv__(self, other: Any) -> Any:
        if (number := to_builtin_number(other)) is None:
            return NotImplemented
        value, key = number / self.value, hash((7, self.key, number))
        error_scale, kind = self.error_scale / self.value / self.value, self.kind
        if kind in (POSITIVE_EXP, NEGATIVE_EXP):
            inverse = type(self)(value, error_scale, key, self.trace, kind, -self.a, -self.b)
        else:
            self.record_level_crossing(0)
            inverse = type(self)(
                value, error_scale, key, self.trace, GENERAL, self.to_form().to_reciprocal(), 0.0
            )
        return inverse._scale_by(value, key, number)

    def __pow__(self, other: Any) -> Any:
        if type(other) is type(self):
            raise self.trace.record_abort(_UNSUPPORTED_MESSAGE)
        if (power := to_builtin_number(other)) is None:
            return NotImplemented
        if self.kind != POSITIVE_EXP and power not in (-2, -1, 0, 1, 2):
            raise self.trace.record_abort(_UNSUPPORTED_MESSAGE)
        value, key = self.value**power, hash((8, self.key, power))
        if power in (0, 1):
            return self if power else Constant(value)
        error_scale = abs(power * value * self.error_scale / self.value) if self.value else 0.0
        if self.kind == POSITIVE_EXP:
            return self._build_exponential(
                value, error_scale, key, POSITIVE_EXP, self.a * power, self.b * power
            )
        base = self if power == 2 else 1 / self
        return base._combine_forms(
            value,
            error_scale,
            key,
            Form.multiply_form,
            Form(ONE) if power == -1 else base.to_form(),
        )

    def __rpow__(self, other: Any) -> Any:
        if (base := to_builtin_number(other)) is None:
            return NotImplemented
        if base == 0:
            self.record_level_crossing(0)
        if base in (0, 1):
            return Constant(base**self.value)
        return self._build_power(base**self.value, hash((9, self.key, base)), base)

    def exp(self) -> Self:
        """Return e to this power, for ``numpy.exp``."""
        return self._build_power(math.exp(self.value), hash((10, self.key)), math.e)

    def log(self) -> Self:
        """Return the logarithm, for ``numpy.log``."""
        if self.kind != POSITIVE_EXP:
            raise self.trace.record_abort(_UNSUPPORTED_MESSAGE)
        value, key = math.log(self.value), hash((11, self.key))
        error_scale = abs(value) + self.error_scale / self.value
        return type(self)(value, error_scale, key, self.trace, LINEAR, self.a, self.b)

    __radd__, __rmul__ = __add__, __mul__

    def _scale_by(self, value: float, key: int, factor: float) -> Any:
        if factor == 1 and value == self.value:
            return self
        if not factor or not math.isfinite(factor):
            if factor:
                self.record_level_crossing(0)
            return Constant(value)
        kind, error_scale = self.kind, self.error_scale * abs(factor)
        if kind == LINEAR:
            return type(self)(
                value, error_scale, key, self.trace, LINEAR, self.a * factor, self.b * factor
            )
        if kind == GENERAL:
            return self._combine_forms(value, error_scale, key, Form.multiply_form, Form((factor,)))
        kind = kind if factor > 0 else -kind
        return self._build_exponential(
            value, error_scale, key, kind, self.a + math.log(abs(factor)), self.b
        )

    def _build_power(self, value: float, key: int, base: float) -> Self:
        if self.kind != LINEAR or not 0 < base < math.inf:
            raise self.trace.record_abort(_UNSUPPORTED_MESSAGE)
        rate = math.log(base)
        error_scale = value * (1 + self.error_scale * abs(rate))
        return self._build_exponential(
            value, error_scale, key, POSITIVE_EXP, self.a * rate, self.b * rate
        )

    def _build_exponential(
        self, value: float, error_scale: float, key: int, kind: int, a: float, b: float
    ) -> Self:
        trace = self.trace
        if abs(a + b * trace.low) > _MAX_EXPONENT or abs(a + b * trace.high) > _MAX_EXPONENT:
            if abs(a + b * trace.point) > _MAX_EXPONENT:
                raise trace.record_abort("makes a power that is too large or too small for a float")
            for exponent in (-_MAX_EXPONENT, _MAX_EXPONENT):
                trace.narrow_interval((exponent - a) / b)
        return type(self)(value, error_scale, key, trace, kind, a, b)

    def _combine_forms(
        self,
        value: float,
        error_scale: float,
        key: int,
        combine: Callable[[Form, Form], Form],
        other: Form,
    ) -> Self:
        try:
            form = combine(self.to_form(), other)
        except UnsupportedFormError:
            raise self.trace.record_abort(_UNSUPPORTED_MESSAGE) from None
        numerator, denominator, rate = form
        if denominator == ONE and not rate and len(numerator) < 3:
            return type(self)(value, error_scale, key, self.trace, LINEAR, *(*numerator, 0.0)[:2])
        if denominator == ONE and len(numerator) == 1 and numerator[0]:
            kind = POSITIVE_EXP if numerator[0] > 0 else NEGATIVE_EXP
            return self._build_exponential(
                value, error_scale, key, kind, math.log(abs(numerator[0])), rate
            )
        if abs(form.evaluate_at(self.trace.point) - value) > 1e-10 * error_scale:
            raise self.trace.record_abort(
                "makes an expression that loses precision; shift the parameter"
            )
        return type(self)(value, error_scale, key, self.trace, GENERAL, form, 0.0)
