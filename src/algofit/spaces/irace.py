"""Parsing irace's parameter files, which define command-line switches but no defaults."""

import math
import re
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from algofit.core.errors import InputError
from algofit.core.space import Space, Value
from algofit.core.terms import Term, make_name_term, to_number
from algofit.spaces.building import LineError, SpaceBuilder, add_line_number, make_choice, make_real
from algofit.spaces.expressions import parse_expression

_QUOTED = r""""[^"]*"|'[^']*'"""
_PARAMETER = re.compile(
    rf"([\w.]+)\s+({_QUOTED})\s+([cior])(,\s*log)?\s*\(((?:{_QUOTED}|[^)\"'])*)\)\s*(?:\|(.*))?",
    re.IGNORECASE,
)
DEFAULT_DIGITS = 4
_MAX_BOUND_DEPENDENCIES = 8  # limits the extreme combinations at which a bound is evaluated


def read_irace(text: str, digits: int = DEFAULT_DIGITS) -> Space:
    """Return the space in `text`, the content of a parameter file.

    A choice defaults to its first value, and a range to its midpoint. Real values have at most
    `digits` decimals, unless the section ``[global]`` sets another number.
    """
    sections: dict[str, list[tuple[int, str]]] = {"": [], "[forbidden]": [], "[global]": []}
    section = ""
    for line_number, line in enumerate(map(strip_comment, text.splitlines()), 1):
        if line and line.lower() in sections:
            section = line.lower()
        elif line:
            sections[section].append((line_number, line))

    for line_number, line in sections["[global]"]:
        if not (match := re.fullmatch(r"digits\s*=\s*([1-9]\d?)", line.lower())):
            raise LineError(f"line {line_number}: expected digits = NUMBER")
        digits = int(match[1])

    builder, declared = SpaceBuilder(), {}
    for line_number, line in sections[""]:
        if not (match := _PARAMETER.fullmatch(line)):
            raise LineError(f'line {line_number}: expected NAME "SWITCH" TYPE (VALUES) | CONDITION')
        with add_line_number(line_number):
            if match[1] in declared:
                raise InputError(f"{match[1]} is declared twice; keep one")
        declared[match[1]] = line_number, match
    for line_number, match in map(declared.__getitem__, _sort_by_dependency(declared)):
        with add_line_number(line_number):
            _add_parameter(match, digits, builder)
    builder.parameters = {name: builder[name] for name in declared}
    for name, (line_number, match) in declared.items():
        with add_line_number(line_number):
            if match[6] is not None:
                builder.add_condition(name, parse_expression(match[6]))
    for line_number, line in sections["[forbidden]"]:
        with add_line_number(line_number):
            builder.add_forbidden_clause(parse_expression(line))
    return builder.build_space()


def strip_comment(line: str) -> str:
    """Return the R source `line` without its comment."""
    return re.sub(rf"({_QUOTED})|#.*", lambda match: match[1] or "", line).strip()


def _split_values(text: str) -> list[str]:
    tokens = re.findall(rf"{_QUOTED}|[^,\s][^,]*", text)
    return [value[1:-1] if value[0] in "\"'" else value.strip() for value in tokens]


def _sort_by_dependency(declared: dict[str, tuple[int, re.Match[str]]]) -> list[str]:
    """Return the `declared` names, each after the parameters on which its range depends."""
    dependencies = {}
    for name, (line_number, match) in declared.items():
        with add_line_number(line_number):
            bounds = (
                map(parse_expression, _split_values(match[5]))
                if _has_dependent_range(match)
                else ()
            )
            dependencies[name] = sorted(
                {n for bound in bounds for n in bound.names} & declared.keys()
            )
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        raise InputError(
            f"the range of {error.args[1][0]} depends on itself; give numbers"
        ) from None


def _has_dependent_range(match: re.Match[str]) -> bool:
    return match[3].lower() in "ir" and None in map(to_number, _split_values(match[5]))


def _add_parameter(match: re.Match[str], digits: int, builder: SpaceBuilder) -> None:
    name, switch, kind, log, values = (
        match[1],
        match[2][1:-1],
        match[3].lower(),
        match[4],
        _split_values(match[5]),
    )
    if kind in "co":
        builder.add_parameter(replace(make_choice(name, values), switch=switch))
        return
    if len(values) != 2:
        raise InputError(f"{name} needs two bounds; write (LOW, HIGH)")
    within = None
    low: Value = values[0]
    high: Value = values[1]
    if _has_dependent_range(match):
        within = parse_expression(values[0]), parse_expression(values[1])
        low, high = (
            min(_evaluate_at_extremes(within[0], builder)),
            max(_evaluate_at_extremes(within[1], builder)),
        )
        if kind == "i":
            low, high = round(low), round(high)
    parameter = make_real(name, low, high, None, 0 if kind == "i" else digits, bool(log))
    builder.add_parameter(replace(parameter, switch=switch, within=within))
    if within:
        builder.add_condition(name, Term("!", (Term("missing", (Term("+", within),)),)))
        is_active = Term("!", (Term("missing", (make_name_term(name),)),))
        builder.add_forbidden_clause(Term("and", (is_active, Term(">", within))))


def _evaluate_at_extremes(bound: Term, builder: SpaceBuilder) -> list[float]:
    """Return the values of `bound` at the extremes of the parameters that it refers to."""
    inputs = [builder[name] for name in sorted(bound.names)]
    extremes = [p.extremes for p in inputs[:_MAX_BOUND_DEPENDENCIES]]
    corners = (dict(zip((p.name for p in inputs), c, strict=False)) for c in product(*extremes))
    values = [to_number(bound.compute_value(corner)) for corner in corners]
    numbers = [value for value in values if value is not None]
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError("a bound is not a number; give one, or arithmetic on numeric parameters")
    return numbers
