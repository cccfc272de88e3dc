"""Expression trees for conditions. A term that depends on an inactive parameter is None."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from algofit.core.values import Value as Value


@dataclass(frozen=True)
class Term:
    """An expression node: an operation and its operands.

    The operation is a key of :data:`OPERATIONS`, or ``name``, ``and``, ``or``, ``missing``,
    ``among`` or ``in``. The last two test whether the first operand equals any other: ``among``
    exactly, and ``in`` by :func:`are_equivalent`.
    """

    operation: str
    operands: tuple[Term | Value, ...]

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of the parameters that the term refers to."""
        if self.operation == "name":
            return frozenset([str(self.operands[0])])
        return frozenset().union(*(o.names for o in self.operands if isinstance(o, Term)))

    def is_satisfied(self, configuration: Mapping[str, Value]) -> bool:
        """Return whether the term is defined and true for `configuration`."""
        return bool(to_number(self.compute_value(configuration)))

    def compute_value(self, configuration: Mapping[str, Value]) -> Value | None:
        """Return the value for `configuration` in R's three-valued logic, with None for NA."""
        if self.operation == "name":
            return configuration.get(str(self.operands[0]))
        values = [
            o.compute_value(configuration) if isinstance(o, Term) else o for o in self.operands
        ]
        if self.operation in ("and", "or"):
            dominant_value = self.operation == "or"
            if any(
                value is not None and bool(to_number(value)) == dominant_value for value in values
            ):
                return dominant_value
            return None if None in values else not dominant_value
        if self.operation == "among":
            return values[0] in values[1:]
        if self.operation == "in":
            return values[0] is not None and any(
                are_equivalent(values[0], other) for other in values[1:]
            )
        if self.operation == "missing":
            return values[0] is None
        try:
            return None if None in values else OPERATIONS[self.operation](*values)
        except ArithmeticError, TypeError, ValueError:
            return None


def make_name_term(name: str) -> Term:
    """Return the term that evaluates to the value of the parameter `name`."""
    return Term("name", (name,))


def make_membership_term(name: str, values: Iterable[Value]) -> Term:
    """Return the condition that the parameter `name` has one of `values`."""
    return Term("among", (make_name_term(name), *values))


def join_terms(operation: str, terms: Iterable[Term]) -> Term:
    """Return `terms` joined by `operation`, which is ``and`` or ``or``."""
    operands = tuple(terms)
    return operands[0] if len(operands) == 1 else Term(operation, operands)


def are_equivalent(a: Any, b: Any) -> bool:
    """Return whether `a` and `b` are equal, directly or as numbers: in files, 1 is also "1"."""
    return bool(a == b or (to_number(a) is not None and to_number(a) == to_number(b)))


def to_number(value: Any) -> float | None:
    """Return `value` as a float, or None if it is not numeric."""
    try:
        return float({"TRUE": 1, "FALSE": 0}.get(value, value))
    except TypeError, ValueError:
        return None


def _wrap_numeric(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values: function(*map(to_number, values))


def _wrap_comparison(compare: Callable[[Any, Any], bool]) -> Callable[..., Value]:
    def compare_values(a: Value, b: Value) -> bool:
        numbers = to_number(a), to_number(b)
        return compare(str(a), str(b)) if None in numbers else compare(*numbers)

    return compare_values


_MATH_FUNCTION_NAMES = (
    "acos asin atan cbrt cos cosh exp floor log log10 log2 sin sinh sqrt tan tanh trunc"
)
_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
    "%%": operator.mod,
    "%/%": operator.floordiv,
    "!": operator.not_,
    "as.numeric": float,
    "min": min,
    "max": max,
    "abs": abs,
    "round": lambda x, digits=0: round(x, int(digits)),
    "ceiling": math.ceil,
    **{name: getattr(math, name) for name in _MATH_FUNCTION_NAMES.split()},
}
OPERATIONS: dict[str, Callable[..., Value]] = {
    "==": are_equivalent,
    "!=": lambda a, b: not are_equivalent(a, b),
    "<": _wrap_comparison(operator.lt),
    "<=": _wrap_comparison(operator.le),
    ">": _wrap_comparison(operator.gt),
    ">=": _wrap_comparison(operator.ge),
    "rank": lambda value, *order: [are_equivalent(value, other) for other in order].index(True),
    **{name: _wrap_numeric(function) for name, function in _ARITHMETIC.items()},
}
