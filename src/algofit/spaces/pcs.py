"""Parsing the PCS files of ParamILS, SMAC and AClib, in the old and the new syntax."""

import re

from algofit.core.errors import InputError
from algofit.core.space import Space, Value
from algofit.core.terms import Term, join_terms, make_name_term, to_number
from algofit.spaces.building import SpaceBuilder, add_line_number, make_choice, make_real
from algofit.spaces.expressions import parse_expression

_NAME = r"([^\s{}\[\]|,=<>!]+)"
_DEFAULT = r"\s*\[([^\]]*)\]"
_CHOICE = re.compile(rf"(?i){_NAME}\s*(categorical|ordinal)?\s*\{{(.*)\}}{_DEFAULT}\s*(?:i|l|il)?")
_RANGE = re.compile(rf"(?i){_NAME}\s*(real|integer)?\s*\[(.*),(.*?)\]{_DEFAULT}\s*(log|[il\s]*)")
_CONDITION = re.compile(rf"{_NAME}\s*\|(.*)")
_CLAUSE = re.compile(rf"(?i)\s*{_NAME}(?:\s+in\s*\{{(.*)\}}|\s*(==|!=|<|>)\s*(\S+))\s*")
_HEADINGS = ("conditionals:", "forbidden:")


def read_pcs(text: str) -> Space:
    """Return the space in `text`, the content of a PCS file."""
    builder, rules = SpaceBuilder(), []
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        line = raw_line.partition("#")[0].strip()
        with add_line_number(line_number):
            if line.startswith("{") or _CONDITION.fullmatch(line):
                rules.append((line_number, line))
            elif line and line.lower() not in _HEADINGS:
                _add_parameter(line, builder)
    for line_number, line in rules:
        with add_line_number(line_number):
            if match := _CONDITION.fullmatch(line):
                builder.add_condition(match[1], _parse_condition(match[2], builder))
            else:
                builder.add_forbidden_clause(_parse_forbidden_clause(line, builder))
    return builder.build_space()


def _add_parameter(line: str, builder: SpaceBuilder) -> None:
    if match := _CHOICE.fullmatch(line):
        name, kind, values, default = match.groups()
        builder.add_parameter(make_choice(name, _split_values(values), _split_values(default)[0]))
        if str(kind).lower() == "ordinal":
            builder.ordinal_values[name] = _split_values(values)
    elif match := _RANGE.fullmatch(line):
        name, kind, low, high, default, flags = match.groups()
        is_integer, log = (
            str(kind).lower() == "integer" or "i" in flags.lower(),
            "l" in flags.lower(),
        )
        builder.add_parameter(
            make_real(name, low.strip(), high.strip(), default, 0 if is_integer else None, log)
        )
    else:
        raise InputError("expected NAME {VALUES} [DEFAULT] or NAME [LOW, HIGH] [DEFAULT]")


def _split_values(text: str) -> list[Value]:
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip()) for value in text.split(",")]


def _parse_condition(text: str, builder: SpaceBuilder) -> Term:
    def parse_clause(part: str) -> Term:
        if not (match := _CLAUSE.fullmatch(part)):
            raise InputError(
                f"cannot read {part.strip()!r}; write NAME in {{VALUES}} or NAME == VALUE"
            )
        name, values, operator, value = match.groups()
        if operator in (None, "=="):
            return builder.make_membership(name, _split_values(value if operator else values))
        return builder.make_comparison(name, operator, _split_values(value)[0])

    return join_terms(
        "or",
        (
            join_terms("and", map(parse_clause, conjunction.split("&&")))
            for conjunction in text.split("||")
        ),
    )


def _parse_forbidden_clause(line: str, builder: SpaceBuilder) -> Term:
    if not line.endswith("}"):
        raise InputError("expected } at the end of the forbidden combination")
    pairs = [re.fullmatch(rf"\s*{_NAME}\s*=([^=]+)", part) for part in line[1:-1].split(",")]
    if all(pairs):
        return join_terms(
            "and",
            (builder.make_membership(pair[1], _split_values(pair[2])) for pair in pairs if pair),
        )

    def resolve_identifier(text: str) -> Term | Value:
        is_choice = any(text in p.choices for p in builder.parameters.values())
        return text if is_choice and text not in builder.parameters else make_name_term(text)

    return _convert_ordinal_comparisons(parse_expression(line[1:-1], resolve_identifier), builder)


def _convert_ordinal_comparisons(term: Term, builder: SpaceBuilder) -> Term:
    """Return `term` with each comparison of a non-numeric ordinal replaced by one of ranks."""
    operands = [
        _convert_ordinal_comparisons(o, builder) if isinstance(o, Term) else o
        for o in term.operands
    ]
    if term.operation in ("<", "<=", ">", ">="):
        for name in sorted(term.names & builder.ordinal_values.keys()):
            order = builder.ordinal_values[name]
            if make_name_term(name) in operands and None in map(to_number, order):
                return Term(term.operation, tuple(Term("rank", (o, *order)) for o in operands))
    return Term(term.operation, tuple(operands))
