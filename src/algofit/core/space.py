"""The configuration space: parameters, their conditions, and forbidden clauses."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from algofit.core.errors import InputError
from algofit.core.parameters import Choice as Choice
from algofit.core.parameters import Parameter as Parameter
from algofit.core.parameters import Real as Real
from algofit.core.terms import Term, join_terms, make_membership_term, make_name_term
from algofit.core.values import BoxedValue, get_value_key, unwrap_numpy_scalar
from algofit.core.values import Value as Value

Configuration = dict[str, Value]
"""A value for each active parameter. Families apply the values in this order."""


class Space:
    """The parameters of a family, in the order in which they apply.

    Attributes
    ----------
    forbidden
        The forbidden clauses. A configuration that satisfies one is never run.
    """

    def __init__(self, *parameters: Parameter, forbidden: Iterable[Term] = ()) -> None:
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._conditions = {p.name: _build_condition(p) for p in parameters if p.when}
        self.forbidden = tuple(forbidden)
        self.free = [p for p in self if not p.is_constant]
        """The parameters that have more than one value."""
        self.parents = frozenset().union(*(term.names for term in self._conditions.values()))
        """The names of the parameters that conditions depend on."""
        dependencies = {p.name: self._get_dependencies(p) & self._parameters.keys() for p in self}
        try:
            order = [self[name] for name in TopologicalSorter(dependencies).static_order()]
        except CycleError as error:
            cycle = " and ".join(error.args[1][1:])
            raise InputError(
                f"the conditions of {cycle} form a cycle; remove one of them"
            ) from None
        self._dependent = [p for p in order if p.when or p.within]
        self._defaults = {parameter.name: parameter.default for parameter in self}
        self._boxes: dict[str, Mapping[Any, Value]] = {
            parameter.name: boxes
            for parameter in self
            if (boxes := {v.key: v for v in parameter.choices if isinstance(v, BoxedValue)})
        }

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def __getitem__(self, name: str) -> Parameter:
        return self._parameters[name]

    @property
    def reals(self) -> dict[str, Real]:
        """The parameters that range over an interval, by name. All of them are free."""
        return {p.name: p for p in self if isinstance(p, Real)}

    def encode_values(self, values: Mapping[str, Any]) -> Configuration:
        """Return `values`, which may be decoded like ``fit.parameters``, in encoded form."""
        return {
            name: self._boxes[name].get(get_value_key(value), value)
            if name in self._boxes
            else unwrap_numpy_scalar(value)
            for name, value in values.items()
        }

    def build_configuration(
        self, values: Mapping[str, Value] | Iterable[tuple[str, Value]] = ()
    ) -> Configuration:
        """Return the defaults overridden by `values`, without the inactive parameters."""
        active = self._defaults | self.encode_values(
            {n: v for n, v in dict(values).items() if n in self}
        )
        for parameter in self._dependent:  # in topological order
            name = parameter.name
            if parameter.when and not self._conditions[name].is_satisfied(active):
                del active[name]
            elif parameter.within:
                active[name] = parameter.clip_value(float(active[name]), active)
        return active

    def find_forbidden_values(
        self, values: Mapping[str, Value] | Iterable[tuple[str, Value]]
    ) -> Configuration | None:
        """Return the values in the first forbidden clause that `values` satisfy, if any."""
        configuration = self.build_configuration(values) if self.forbidden else {}
        for term in self.forbidden:
            if term.is_satisfied(configuration):
                return {name: value for name, value in configuration.items() if name in term.names}
        return None

    def get_changes(self, configuration: Mapping[str, Value]) -> Configuration:
        """Return the values in `configuration` that differ from the defaults."""
        return {
            n: value
            for n, value in self.encode_values(configuration).items()
            if value != self._defaults[n]
        }

    def with_baseline(self, baseline: Mapping[str, Value], fixed: Mapping[str, Value]) -> Space:
        """Return the space whose defaults are `baseline` and whose `fixed` values are constant.

        Names that are not in this space become constants. Those in `baseline` are applied first, so
        that a tuned parameter overrides them; those in `fixed` last, so that nothing does.
        """
        baseline, fixed = self.encode_values(baseline), self.encode_values(fixed)
        external = [Choice(name, (value,)) for name, value in baseline.items() if name not in self]
        fixed_parameters, forbidden = [], list(self.forbidden)
        for name, value in fixed.items():
            original = self._parameters.get(name)
            fixed_parameters.append(
                Choice(
                    name,
                    (value,),
                    when=original.when if original and isinstance(original.when, Term) else {},
                )
            )
            if original and original.within:
                low, high = original.within
                forbidden += [
                    Term("<", (make_name_term(name), low)),
                    Term(">", (make_name_term(name), high)),
                ]
        internal = [
            parameter.with_default(baseline.get(parameter.name, parameter.default))
            for parameter in self
            if not self._is_always_inactive(parameter, fixed)
        ]
        unfixed = (p for p in [*external, *internal] if p.name not in fixed)
        return Space(*unfixed, *fixed_parameters, forbidden=forbidden)

    def _get_dependencies(self, parameter: Parameter) -> frozenset[str]:
        terms = [self._conditions[parameter.name]] if parameter.when else []
        terms += parameter.within or ()
        return frozenset().union(*(term.names for term in terms))

    def _is_always_inactive(self, parameter: Parameter, fixed: Mapping[str, Value]) -> bool:
        condition = self._conditions.get(parameter.name)
        parts = condition.operands if condition and condition.operation == "and" else [condition]
        terms = (part for part in parts if isinstance(part, Term))
        return any(term.names <= fixed.keys() and not term.is_satisfied(fixed) for term in terms)


def _build_condition(parameter: Parameter) -> Term:
    when = parameter.when
    return (
        when
        if isinstance(when, Term)
        else join_terms("and", (make_membership_term(n, when[n]) for n in when))
    )
