"""Helpers of the space parsers: validated parameters, and errors with line numbers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.space import Choice, Parameter, Real, Space, Value
from algofit.core.terms import Term, join_terms, make_membership_term, make_name_term


class LineError(InputError):
    """An error whose message starts with a line number, so that only the path is missing."""


@contextmanager
def add_line_number(line_number: int) -> Iterator[None]:
    """Prefix the message of any :class:`InputError` in the block with `line_number`."""
    try:
        yield
    except InputError as error:
        raise LineError(f"line {line_number}: {error.cause}", error.hint) from None
    except RecursionError:
        raise LineError(f"line {line_number}: an expression is too long; split it") from None


def make_choice(name: str, values: Sequence[Value], default: Value | None = None) -> Choice:
    """Return a categorical parameter with `values`. Without a `default`, use the first."""
    if not values:
        raise InputError(f"{name} has no values; give at least one")
    parameter = Choice(name, tuple({(type(value), value): value for value in values}.values()))
    return parameter if default is None else parameter.with_default(parameter.parse_value(default))


def make_real(
    name: str, low: Value, high: Value, default: Value | None, decimals: int | None, log: bool
) -> Real:
    """Return a numeric parameter from `low` to `high`. Without a `default`, use the midpoint."""
    try:
        lower_bound, upper_bound = float(low), float(high)
    except TypeError, ValueError:
        lower_bound = upper_bound = math.nan
    if not -math.inf < lower_bound <= upper_bound < math.inf:
        raise InputError(
            f"{name} has the range {low} to {high}; give two finite bounds, the lower one first"
        )
    if log and lower_bound <= 0:
        raise InputError(f"{name} has a log scale from {low}; use a lower bound above 0")
    if decimals == 0 and not (lower_bound.is_integer() and upper_bound.is_integer()):
        raise InputError(f"{name} is an integer from {low} to {high}; give integer bounds")
    parameter = Real(name, lower_bound, upper_bound, lower_bound, log=log, decimals=decimals)
    return parameter.with_default(parameter.interpolate_value(0.5) if default is None else default)


class SpaceBuilder:
    """Collects the parameters, conditions and forbidden clauses of a space.

    Attributes
    ----------
    ordinal_values
        The values of each ordinal parameter, from low to high.
    """

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self.ordinal_values: dict[str, Sequence[Value]] = {}
        self._conditions: dict[str, list[Term]] = {}
        self._forbidden: list[Term] = []

    def __getitem__(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise make_unknown_name_error("parameter", name, self.parameters)
        return self.parameters[name]

    def add_parameter(self, parameter: Parameter) -> None:
        """Add `parameter`, or raise :class:`InputError` if its name is already declared."""
        if self.parameters.setdefault(parameter.name, parameter) is not parameter:
            raise InputError(f"{parameter.name} is declared twice; keep one")

    def make_membership(self, name: str, values: Iterable[Value]) -> Term:
        """Return the condition that the parameter `name` has one of `values`, which are parsed."""
        return make_membership_term(name, map(self[name].parse_value, values))

    def make_comparison(self, name: str, operation: str, value: Value) -> Term:
        """Return the comparison of the parameter `name` with `value`, by rank if it is ordinal."""
        if name in self.ordinal_values:
            return Term(
                operation,
                (
                    self.make_rank_term(name),
                    self.ordinal_values[name].index(self[name].parse_value(value)),
                ),
            )
        return Term(operation, (make_name_term(self[name].name), value))

    def make_rank_term(self, name: str) -> Term:
        """Return the term for the value of the parameter `name`, or its rank if it is ordinal."""
        value = make_name_term(self[name].name)
        return (
            Term("rank", (value, *self.ordinal_values[name]))
            if name in self.ordinal_values
            else value
        )

    def add_condition(self, name: str, condition: Term) -> None:
        """Make the parameter `name` active only if `condition` and its other conditions hold."""
        self._conditions.setdefault(self[name].name, []).append(self._validate_names(condition))

    def add_forbidden_clause(self, condition: Term) -> None:
        """Forbid the configurations that satisfy `condition`."""
        self._forbidden.append(self._validate_names(condition))

    def build_space(self) -> Space:
        """Return the finished space."""
        if not self.parameters:
            raise InputError("has no parameters; declare at least one")
        parameters = (
            replace(p, when=join_terms("and", self._conditions[name]))
            if name in self._conditions
            else p
            for name, p in self.parameters.items()
        )
        return Space(*parameters, forbidden=self._forbidden)

    def _validate_names(self, term: Term) -> Term:
        for name in sorted(term.names):
            self[name]  # raises InputError for an unknown parameter
        return term
