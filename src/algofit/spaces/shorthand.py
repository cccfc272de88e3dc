"""Spaces written in Python.

A tuple is an interval. A list, a ``range`` or a one-dimensional array is a choice. Anything else
is fixed.
"""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from algofit.core.errors import InputError
from algofit.core.space import Parameter, Space, Value
from algofit.core.terms import Term, join_terms
from algofit.core.values import encode_choices, get_object_label, get_value_key
from algofit.spaces.building import SpaceBuilder, make_choice, make_real

type Combination = Mapping[str, Any]
"""A value or a list of values, by parameter name."""

_MAX_RANGE_CHOICES = 10_000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def from_shorthand(
    domains: Mapping[str, Any],
    when: Mapping[str, Combination] | None = None,
    forbidden: Iterable[Combination] = (),
) -> Space:
    """Return the space with `domains`, the conditions `when` and the `forbidden` combinations.

    ``(0.0, 3.0)`` is real, ``(1, 9)`` is an integer, and a third item ``"log"`` gives a log scale.
    A choice defaults to its first value, and a range to its midpoint.
    """
    builder = SpaceBuilder()

    def build_condition(combination: Combination) -> Term:
        terms = []
        for name, allowed in combination.items():
            values = allowed if isinstance(allowed, list | range) else [allowed]
            objects = index_objects({name: domains.get(name)})
            terms.append(
                builder.make_membership(
                    name, (find_label(objects, name, value) for value in values)
                )
            )
        return join_terms("and", terms)

    for name, domain in domains.items():
        builder.add_parameter(_make_parameter(name, domain))
    for name, combination in (when or {}).items():
        builder.add_condition(name, build_condition(combination))
    for combination in forbidden:
        builder.add_forbidden_clause(build_condition(combination))
    return builder.build_space()


def list_choices(domain: Any) -> list[Any]:
    """Return the choices that `domain` lists, which are none if it is an interval."""
    if isinstance(domain, tuple | range):
        return []
    is_array = len(getattr(domain, "shape", ())) == 1 and hasattr(domain, "dtype")
    return list(domain) if isinstance(domain, list) or is_array else [domain]


def index_objects(domains: Mapping[str, Any]) -> dict[tuple[str, Value], Any]:
    """Return the choices that a configuration holds only by label, keyed by (name, label).

    They include tuples and NumPy scalars, which a fit of format 1 may hold by label.
    """
    objects = {}
    for name, domain in domains.items():
        choices = list_choices(domain)
        primitives = [value for value in choices if type(value) in (bool, int, float, str)]
        for index, value in enumerate(choices):
            if (label := _get_stable_label(value, index)) not in primitives:
                objects[name, label] = value
        if "None" in primitives:
            objects[name, "None"] = "None"
    return objects


def find_label(objects: Mapping[tuple[str, Value], Any], name: str, value: Any) -> Any:
    """Return the label of `value` if it is an object that cannot be stored, or else `value`."""
    labels = (key[1] for key, other in objects.items() if key[0] == name and other is value)
    return next(labels, value) if get_value_key(value) is None else value


def _get_stable_label(value: Any, index: int) -> Value:
    """Return the label of a choice, with its `index` instead of any memory address."""
    label = get_object_label(value)
    return _ADDRESS.sub(f" at index {index}", label) if isinstance(label, str) else label


def _make_labeled_choice(name: str, choices: list[Any]) -> Parameter:
    values = encode_choices(
        _get_stable_label(value, index) if get_value_key(value) is None else value
        for index, value in enumerate(choices)
    )
    if len(set(values)) < len(values):
        raise InputError(f"{name} has two choices with the same name; give each a distinct name")
    return make_choice(name, values)


def _make_range_parameter(name: str, domain: range) -> Parameter:
    if domain and abs(domain.step) == 1:
        low, high = sorted((domain[0], domain[-1]))
        return make_real(name, low, high, None, 0, False)
    if domain[_MAX_RANGE_CHOICES:]:
        raise InputError(
            f"{name}={domain!r} has more than {_MAX_RANGE_CHOICES:,} values; tune an integer "
            f"(low, high), and multiply it by {domain.step} in the function"
        )
    return make_choice(name, domain)


def _make_parameter(name: str, domain: Any) -> Parameter:
    if isinstance(domain, range):
        return _make_range_parameter(name, domain)
    if not isinstance(domain, tuple):
        return _make_labeled_choice(name, list_choices(domain))
    if len(domain) < 2 or domain[2:] not in ((), ("log",)):
        raise InputError(
            f"{name}={domain!r} is not a range; write (low, high), or a list to choose from"
        )
    is_integer = all(isinstance(bound, Integral) for bound in domain[:2])
    return make_real(name, domain[0], domain[1], None, 0 if is_integer else None, len(domain) == 3)
