"""The number that a traced function receives: its comparisons, rounding and conversions."""

import math
import operator
from collections.abc import Callable
from numbers import Number
from typing import Any, NoReturn, Self

from algofit.pieces.tracing.expression import GENERAL, Constant, Expression, to_builtin_number
from algofit.pieces.tracing.trace import Trace


def _make_comparison(predicate: Callable[[float, float], bool]) -> Callable[[Traced, Any], Any]:
    tolerance = Trace.TIE_TOLERANCE

    def compare_values(self: Traced, other: Any) -> Any:
        if type(other) is Traced:
            left_value, right_value = self.value, other.value
            if abs(left_value - right_value) <= tolerance * (self.error_scale + other.error_scale):
                if self.is_identical(other):
                    return predicate(left_value, right_value)
                self.trace.record_tie()
            if self.kind != other.kind or self.kind == GENERAL:
                self.record_crossings(other.to_form())
            elif slope := self.b - other.b:
                crossing, trace = (other.a - self.a) / slope, self.trace
                if trace.low < crossing < trace.high:
                    trace.narrow_interval(crossing)
            return predicate(left_value, right_value)
        if (number := to_builtin_number(other)) is None:
            if isinstance(other, Number):
                raise self.trace.record_abort(
                    f"compares the parameter with a {type(other).__name__}"
                )
            return NotImplemented
        self.record_level_crossing(number)
        return predicate(self.value, number)

    return compare_values


def _make_unsupported_method(description: str) -> Callable[..., NoReturn]:
    def raise_unsupported(self: Traced, *_: object) -> NoReturn:
        raise self.trace.record_abort(description)

    return raise_unsupported


class Traced(Expression):
    """An expression that records in its trace each comparison and rounding that depends on it."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """``float``, so that ``isinstance`` checks take the same branch as in an untraced run."""
        return float

    __lt__, __le__, __eq__, __ne__, __ge__, __gt__ = map(
        _make_comparison,
        (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt),
    )

    def __bool__(self) -> bool:
        self.record_level_crossing(0)
        return self.value != 0

    def __abs__(self) -> Any:
        self.record_level_crossing(0)
        return -self if self.value < 0 else self

    def __floor__(self) -> Any:
        return self._record_step(math.floor(self.value), 0, 1)

    def __ceil__(self) -> Any:
        return self._record_step(math.ceil(self.value), -1, 0)

    def __trunc__(self) -> Any:
        return math.ceil(self) if self < 0 else math.floor(self)

    def __round__(self, digits: int | None = None) -> Any:
        half = 0.5 * 10.0 ** -(digits or 0)
        return self._record_step(round(self.value, digits), -half, half)

    def rint(self) -> float:
        """Return the nearest integer, for ``numpy.rint``."""
        return Constant(round(self))

    def __floordiv__(self, other: Any) -> Any:
        ratio = self.__truediv__(other)
        return ratio if ratio is NotImplemented else Constant(math.floor(ratio))

    def __rfloordiv__(self, other: Any) -> Any:
        ratio = self.__rtruediv__(other)
        return ratio if ratio is NotImplemented else Constant(math.floor(ratio))

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __pos__(self, *_: object) -> Self:
        return self

    __int__, __copy__, __deepcopy__, conjugate = __trunc__, __pos__, __pos__, __pos__
    __float__ = _make_unsupported_method(
        "turns the parameter into a float, as float(), math and C code do"
    )
    __hash__ = _make_unsupported_method("hashes the parameter, as sets, dictionaries and caches do")
    __repr__ = __format__ = _make_unsupported_method("turns the parameter into text")
    __reduce_ex__ = _make_unsupported_method("pickles the parameter")

    def _record_step(self, step: Any, below: float, above: float) -> Any:
        """Return `step`, the value of a step function from ``step + below`` to ``step + above``."""
        self.record_level_crossing(step + below)
        self.record_level_crossing(step + above)
        return step
