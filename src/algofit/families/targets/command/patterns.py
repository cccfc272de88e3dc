"""Reading scores and answers from a program's output with the user's regular expressions."""

import re
from decimal import Decimal, DecimalException

from algofit.core.errors import InputError
from algofit.readers.number_formats import is_formatted_number

UNKNOWN = "UNKNOWN"

_FINITE = r"(?:\d+(?:\.\d+|\.(?=[eE][-+]?\d))?|\.\d+)(?:[eE][-+]?\d+|[dD][-+]\d+)?"
_SIGN = "[-+\N{MINUS SIGN}]"
_NON_FINITE = r"(?<![A-Za-z])(?i:nan|inf(?:inity)?)(?![A-Za-z])"
_MISSING = r"(?<![A-Za-z])(?i:none|null|n/?a)(?![A-Za-z])"
_NUMBER = re.compile(rf"{_SIGN}?(?:(?!(?<=[\w.])\.){_FINITE}|{_NON_FINITE})")
_SEPARATOR = "[,'_\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_COMMA_FIELDS = re.compile(r",\d+(?:[,.]\d+)*")
_CONTEXT_CHARACTERS = 400

_REGEX_TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\((?:\?P<\w+>|\?[aiLmsux-]*:|\?)?|.", re.DOTALL
)
_GLOBAL_FLAGS = re.compile(r"^(?:\(\?[aiLmsux]+\))+")

_STATUS_ALIASES = {
    alias: aliases[0]
    for aliases in (
        ("SAT", "SATISFIABLE"),
        ("UNSAT", "UNSATISFIABLE"),
        (UNKNOWN, "INDETERMINATE", "INDET"),
        ("OPTIMAL", "OPTIMUM", "OPTIMUM FOUND"),
        *zip(("FEASIBLE", "INFEASIBLE", "UNBOUNDED", "TRUE", "FALSE", "YES", "NO")),
    )
    for alias in aliases
}


class OutputPattern:
    r"""The regular expression `text` of the option `argument_name`.

    Attributes
    ----------
    regex
        `text`, with each numeric group widened to any value. Otherwise ``loss=([\d.]+)`` would
        skip a last line with ``loss=nan`` or ``loss=-1``, and match an earlier one.
    """

    def __init__(self, text: str, argument_name: str) -> None:
        self._text, self._argument_name = text, argument_name
        try:
            original = re.compile(text, re.MULTILINE)
            body = _GLOBAL_FLAGS.sub("", text)
            widened, self._context = _widen_groups(body if original.groups else f"({body})")
            self.regex = re.compile(widened, original.flags)
        except re.error as error:
            raise InputError(f"`{argument_name}` is not a regular expression: {error}") from None

    def parse_score(self, match: re.Match[str]) -> float | None:
        """Return the complete number that contains the capture of `match`, or None."""
        text, (start, end) = match.string, _get_capture_span(match)
        number = _find_number(text, start, end)
        if number and self._is_ambiguous(match, number):
            excerpt = text[max(number.start() - 12, 0) : number.end() + 12].strip()
            raise InputError(
                f"`{self._argument_name}` '{self._text}' matches in {excerpt!r}, where a separator "
                "may be part of the number",
                "print it as in 1234.5, or include a delimiter in the pattern",
            )
        if not number or number.start() > start or number.end() < end:
            return None
        return float(self._get_literal(number, start))

    def parse_answer(self, match: re.Match[str]) -> str:
        """Return the answer that `match` captures, in canonical form."""
        text, (start, end) = match.string, _get_capture_span(match)
        word_start, word_end = start, end
        while word_start > 0 and text[word_start - 1].isalpha():
            word_start -= 1
        while text[word_end : word_end + 1].isalpha():
            word_end += 1
        status = " ".join(text[word_start:word_end].upper().split()).removeprefix("S ")
        if status in _STATUS_ALIASES:
            return _STATUS_ALIASES[status]
        number = _find_number(text, start, end)
        is_rounded = re.search(r"\\d\{|\\d\\d", self._text)  # as in (\d+\.\d{2})
        if not number or number.start() > start or number.end() < end or is_rounded:
            return " ".join(text[start:end].split())
        if self._is_ambiguous(match, number):
            digit_groups = re.compile(rf"(?:(?:{_SEPARATOR}|[ .:])\d+)*").match(text, number.end())
            return number[0] + (digit_groups[0] if digit_groups else "")
        return _normalize_number(self._get_literal(number, start))

    def _get_literal(self, number: re.Match[str], capture_start: int) -> str:
        """Return `number` in Python's syntax, without a hyphen that is not its sign."""
        literal = number[0].lower().replace("\N{MINUS SIGN}", "-").replace("d", "e")
        previous = number.string[: number.start()][-1:]
        is_hyphen = previous.isalnum() or previous == "-" or "-(" in self._context
        return (
            literal.removeprefix("-") if number.start() < capture_start and is_hyphen else literal
        )

    def _is_ambiguous(self, match: re.Match[str], number: re.Match[str]) -> bool:
        """Return whether `number` adjoins more digits, across a separator that is not matched."""
        text, (start, end) = match.string, _get_capture_span(match)
        is_short_integer = re.fullmatch(rf"{_SIGN}?\d{{1,3}}", number[0])
        following = rf"(?:{_SEPARATOR}|[.:hm])\d|(?<=\b0)x[\da-fA-F]"  # also 1m30s and 0x1F
        if is_short_integer:
            following += r"| \d{3}(?!\d)"
        is_delimited = end <= number.end() < match.end()
        if fields := _COMMA_FIELDS.match(text, number.end()):  # 1.5,2.5 cannot be one number
            is_delimited |= not is_formatted_number(number[0] + fields[0])
        if re.compile(following).match(text, number.end()) and not is_delimited:
            return True
        preceding = re.fullmatch(rf"\d({_SEPARATOR}|\.)", text[: number.start()][-2:])
        return bool(preceding and (start < number.start() or preceding[1] not in self._context))


def _widen_groups(pattern: str) -> tuple[str, str]:
    """Return `pattern` with its outermost numeric groups widened, and its uncaptured context."""
    tokens = _REGEX_TOKEN.findall(pattern)
    spans, depth, opening = [], 0, None
    for index, token in enumerate(tokens):
        if token.startswith("("):
            if opening is None and (token == "(" or token.startswith("(?P<")):
                opening = index, depth
            depth += 1
        elif token == ")":
            depth -= 1
            if opening and opening[1] == depth:
                spans.append((opening[0] + 1, index))
                opening = None
    captured = {index for span in spans for index in range(*span)}
    context = [token for index, token in enumerate(tokens) if index not in captured]
    # Without a label, only the group's format distinguishes the score from other numbers.
    has_label = any(token.isalpha() for token in context)
    for start, end in spans:
        body = "".join(tokens[start:end])
        if re.search(r"\\d|[01]-9", body):
            tokens[start - 1] += f"(?:(?<![\\w-]){_SIGN})??(?:"
            padded_value = rf"[ \t]*(?:{_SIGN}?(?:{_FINITE}|{_NON_FINITE})|{_MISSING})"
            other_values = f"|{padded_value}" if has_label else ""
            tokens[end] = f")|{_SIGN}?{_NON_FINITE}{other_values})"
    return "".join(tokens), "".join(context)


def _get_capture_span(match: re.Match[str]) -> tuple[int, int]:
    """Return the span of the first non-empty group of `match`, or of the match, stripped."""
    group = next((index for index, text in enumerate(match.groups(), 1) if text), 0)
    start = match.end(group) - len(match[group].lstrip())
    return start, start + len(match[group].strip().rstrip(".,"))


def _find_number(text: str, start: int, end: int) -> re.Match[str] | None:
    """Return the first number in `text` that overlaps the span from `start` to `end`."""
    numbers = _NUMBER.finditer(text, max(start - _CONTEXT_CHARACTERS, 0), end + _CONTEXT_CHARACTERS)
    return next((n for n in numbers if n.start() < end and n.end() > start), None)


def _normalize_number(literal: str) -> str:
    """Return the same text for all literals of one value, such as 42, 42.0 and 4.2e1."""
    try:
        value = Decimal(literal)
    except DecimalException:
        return literal
    if not value.is_finite() or abs(value.adjusted()) > _CONTEXT_CHARACTERS:
        return literal
    text = f"{value:f}" if value else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text
