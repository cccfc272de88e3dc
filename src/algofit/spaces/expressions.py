"""Parsing irace's R expressions and SMAC's forbidden clauses."""

import re
from collections.abc import Callable

from algofit.core.errors import InputError
from algofit.core.terms import OPERATIONS, Term, Value, make_name_term

_TOKEN = re.compile(
    r"""\s*("[^"]*"|'[^']*'|`[^`]*`"""
    r"""|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?L?(?![\w.])|[\w.]+"""
    r"|%\w+%|%/?%|[=!<>]=|&&|\|\||\S)"
)
_BINARY_PRECEDENCE = {
    **dict.fromkeys(["|", "||"], 1),
    **dict.fromkeys(["&", "&&"], 2),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "%"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": 10,
}
_UNARY_PRECEDENCE = {"!": 3, "-": 9, "+": 9}
_OPERATION_ALIASES = {
    **{"|": "or", "||": "or", "&": "and", "&&": "and", "%": "%%", "any": "or", "all": "and"},
    **{"is.na": "missing", "ceil": "ceiling", "as.integer": "trunc", "as.double": "as.numeric"},
}
_MAX_RANGE_LENGTH = 10_000

type _Parsed = Term | Value | list[Term | Value]


def parse_expression(
    text: str, resolve_identifier: Callable[[str], Term | Value] = make_name_term
) -> Term:
    """Return the term for the expression `text`. `resolve_identifier` maps its unquoted names."""
    parser = _Parser(text, resolve_identifier)
    try:
        parsed = parser.require_scalar(parser.parse_subexpression(0))
    except RecursionError:
        raise InputError("an expression is nested too deeply; simplify it") from None
    parser.expect_token("")
    return parsed if isinstance(parsed, Term) else Term("as.numeric", (parsed,))


class _Parser:
    """A precedence-climbing parser. An R vector is a list, valid only in ``%in%`` and calls."""

    def __init__(self, text: str, resolve_identifier: Callable[[str], Term | Value]) -> None:
        self._text, self._resolve_identifier = text.strip(), resolve_identifier
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def parse_subexpression(self, min_precedence: int) -> _Parsed:
        left = self._parse_operand()
        while _BINARY_PRECEDENCE.get(self._tokens[-1], 0) > min_precedence:
            operator = self._tokens.pop()
            precedence = _BINARY_PRECEDENCE[operator]
            is_right_associative = operator == "^"
            right = self.parse_subexpression(precedence - 1 if is_right_associative else precedence)
            if operator == "%in%":
                left = Term("in", (self.require_scalar(left), *_flatten_vectors([right])))
            elif operator == ":":
                left = self._expand_range(left, right)
            else:
                left = Term(
                    _OPERATION_ALIASES.get(operator, operator),
                    (self.require_scalar(left), self.require_scalar(right)),
                )
        return left

    def require_scalar(self, parsed: _Parsed) -> Term | Value:
        if not isinstance(parsed, list):
            return parsed
        if len(parsed) != 1:
            raise self._make_error("compare with several values by %in%")
        return parsed[0]

    def expect_token(self, token: str) -> None:
        if self._tokens[-1] != token:
            actual, expected = (repr(t) if t else "the end" for t in (self._tokens[-1], token))
            raise self._make_error(f"expected {expected}, not {actual}")
        self._tokens.pop()

    def _parse_operand(self) -> _Parsed:
        token = self._tokens.pop() if self._tokens[-1] else ""  # the end marker is never removed
        if token in _UNARY_PRECEDENCE:
            inner = self.require_scalar(self.parse_subexpression(_UNARY_PRECEDENCE[token]))
            if token == "!":
                return Term("!", (inner,))
            if isinstance(inner, float):
                return -inner if token == "-" else inner
            return Term(token, (0, inner))
        if token == "(":
            grouped = self.parse_subexpression(0)
            self.expect_token(")")
            return grouped
        if len(token) > 1 and token[0] in "\"'`":
            return self._resolve_identifier(token[1:-1]) if token[0] == "`" else token[1:-1]
        if re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?L?", token):
            return float(token.removesuffix("L"))
        if not re.fullmatch(r"[\w.]+", token):
            raise self._make_error(f"expected a value, not {repr(token) if token else 'the end'}")
        if self._tokens[-1] == "(":
            return self._parse_call(token)
        return token if token in ("TRUE", "FALSE") else self._resolve_identifier(token)

    def _parse_call(self, function: str) -> _Parsed:
        arguments = []
        while self._tokens.pop() != ")":
            arguments.append(self.parse_subexpression(0))
            if self._tokens[-1] != ",":
                self.expect_token(")")
                break
        if function == "c":
            return _flatten_vectors(arguments)
        if function not in OPERATIONS and function not in _OPERATION_ALIASES:
            raise self._make_error(f"{function}() is not supported, so write it with comparisons")
        return Term(_OPERATION_ALIASES.get(function, function), tuple(_flatten_vectors(arguments)))

    def _expand_range(self, first: _Parsed, last: _Parsed) -> list[Term | Value]:
        if not (isinstance(first, float) and isinstance(last, float)):
            raise self._make_error("a range needs two numbers")
        if not 0 <= last - first <= _MAX_RANGE_LENGTH:
            raise self._make_error("write such a range with <= and >=")
        return [first + step for step in range(int(last - first) + 1)]

    def _make_error(self, hint: str) -> InputError:
        return InputError(f"cannot read {self._text!r}; {hint}")


def _flatten_vectors(items: list[_Parsed]) -> list[Term | Value]:
    return [part for item in items for part in (item if isinstance(item, list) else [item])]
