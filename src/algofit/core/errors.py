"""algofit's exception classes.

A message is one line: the cause, then a hint after a semicolon. It names a Python argument in
backticks, as in ``raise `budget``` or ```jobs=0` is not allowed``, and the command line shows that
argument as a flag.
"""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from numbers import Integral

_ARGUMENT_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")


class AlgofitError(Exception):
    """A job failed.

    Attributes
    ----------
    cause
        The description of the failure.
    hint
        The suggested fix, or an empty string. A plug-in may pass the entire message as
        `cause`; the text after the first semicolon of its first line is then the hint.
    """

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(f"{cause}; {hint}" if hint else cause)
        if not hint and "; " in cause.partition("\n")[0]:
            cause, _, hint = cause.partition("; ")
        self.cause, self.hint = cause, hint

    @property
    def argument(self) -> str | None:
        """The first Python argument that the message names, if any."""
        match = _ARGUMENT_PATTERN.search(str(self))
        return match[1] if match else None


class InputError(AlgofitError, ValueError):
    """A file or an argument is invalid."""


def format_arguments_as_flags(message: str, is_flag: Callable[[str], bool] = bool) -> str:
    """Return `message` with each argument whose name passes `is_flag` written as a flag."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if not is_flag(name):
            return match[0]
        flag = f"--{name.replace('_', '-')}"
        if value in ("True", "False"):
            return flag if value == "True" else f"--no-{flag[2:]}"
        return flag if value is None else f"{flag} {value}"

    return _ARGUMENT_PATTERN.sub(format_flag, message)


def validate_integer(minimum: int, value: int, argument_name: str) -> int:
    """Return `value`, or raise :class:`InputError` unless it is an integer >= `minimum`."""
    if not isinstance(value, Integral) or value < minimum:
        hint = f"use an integer of at least {minimum}"
        raise InputError(f"`{argument_name}={value!r}` is not allowed", hint)
    return int(value)


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `known_names`. `kind` is its category."""
    names = sorted(known_names)
    name_list, close_matches = ", ".join(names), get_close_matches(name, names, n=3)
    if len(names) <= 8 or len(name_list) <= (200 if close_matches else 500):
        hint = f"use one of {name_list}" if names else "there are none"
    elif close_matches:
        hint = f"did you mean {' or '.join(close_matches)}?"
    else:
        hint = "check its spelling"
    return InputError(f"unknown {kind} {name!r}", hint)
