"""Command lines with placeholders for an instance and a configuration. No shell is involved."""

import re
import shlex
from collections.abc import Mapping

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.redaction import redact_text
from algofit.core.space import Configuration, Space, Value
from algofit.core.values import decode_value

PARAMETERS_PLACEHOLDER = "{parameters}"

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w@][^\s{}]*)\}")
_RUN_PLACEHOLDERS = ("instance", "seed", "time_limit")
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|[12]?>>?(&[12])?|<")


class CommandTemplate:
    """The validated command line `command`, with placeholders for the parameters of `space`.

    Parameters
    ----------
    format
        The template for each parameter in ``{parameters}``. By default it is the parameter's irace
        switch, or ``--name=value``.
    """

    def __init__(self, command: str, format: str | None, space: Space) -> None:
        self.words, self._space = split_command_line(command, "`command`"), space
        self._format = None if format is None else split_command_line(format, "`format`")
        if format is not None and "{value}" not in format:
            raise InputError(
                f"`format` {format!r} has no {{value}}", "write it like '-{name}={value}'"
            )
        placeholders = {
            name
            for word in self.words
            if word != PARAMETERS_PLACEHOLDER
            for name in _PLACEHOLDER.findall(word)
        }
        for name in sorted(placeholders - {*_RUN_PLACEHOLDERS}):
            if name == "parameters":
                raise InputError(
                    f"`command` has {PARAMETERS_PLACEHOLDER} inside a word", "put spaces around it"
                )
            if name not in space:
                raise make_unknown_name_error(
                    "placeholder in `command`", name, [*_RUN_PLACEHOLDERS, *(p.name for p in space)]
                )
        self._named_parameters = placeholders - {*_RUN_PLACEHOLDERS}
        if operator := next(filter(_SHELL_OPERATOR.fullmatch, self.words), None):
            raise InputError(
                f"`command` has {operator}, but no shell runs it", "move the command into a script"
            )
        if "instance" not in placeholders:
            raise InputError("`command` has no {instance}", "add it where the instance path goes")
        if PARAMETERS_PLACEHOLDER not in self.words and (
            missing := [p.name for p in space if p.name not in placeholders]
        ):
            raise InputError(
                f"`command` has no placeholder for {missing[0]}",
                f"add {PARAMETERS_PLACEHOLDER} or {{{missing[0]}}}",
            )

    def build_arguments(
        self, configuration: Configuration, run_values: Mapping[str, Value]
    ) -> list[str]:
        """Return the argument list for `configuration` and the placeholders in `run_values`.

        A run placeholder that `run_values` lacks is not substituted. A word that names an inactive
        parameter is omitted. If that word is only a placeholder, so is the flag before it.
        """
        active = self._space.build_configuration(configuration)
        values = {name: f"{{{name}}}" for name in _RUN_PLACEHOLDERS} | dict(run_values)
        values = active | values
        arguments: list[str] = []
        for previous_word, word in zip(["", *self.words], self.words, strict=False):
            if word == PARAMETERS_PLACEHOLDER:
                unnamed = {
                    name: value
                    for name, value in active.items()
                    if name not in self._named_parameters
                }
                arguments += format_arguments(unnamed, self._space, self._format)
            elif values.keys() >= set(_PLACEHOLDER.findall(word)):
                arguments.append(
                    _PLACEHOLDER.sub(lambda match: format_argument_value(values[match[1]]), word)
                )
            elif _PLACEHOLDER.fullmatch(word) and re.fullmatch(r"-[^={]+", previous_word):
                arguments.pop()
        return arguments


def format_arguments(
    configuration: Configuration, space: Space, format: list[str] | None = None
) -> list[str]:
    """Return `configuration` as command-line arguments, each parameter following `format`."""
    arguments: list[str] = []
    for name, value in configuration.items():
        switch = space[name].switch
        if format is None and switch is not None:
            arguments += (switch + format_argument_value(value)).split()
            continue
        for word in format or ["--{name}={value}"]:
            parts = word.split("{value}")
            arguments.append(
                format_argument_value(value).join(part.replace("{name}", name) for part in parts)
            )
    return [argument for argument in arguments if argument]


def format_argument_value(value: Value) -> str:
    """Return `value` as text, with no exponent, and no decimal point if it is an integer."""
    if isinstance(decoded := decode_value(value), float):
        from numpy import format_float_positional

        return format_float_positional(decoded, trim="-")
    return str(value)


def split_command_line(text: str, source_name: str) -> list[str]:
    """Split `text` into words by shell quoting rules. Errors refer to it as `source_name`."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(
            f"{source_name} {redact_text(text)!r} cannot be split ({error}); check its quotes"
        ) from None
    if not words:
        raise InputError(f"{source_name} is empty; give one")
    return words
