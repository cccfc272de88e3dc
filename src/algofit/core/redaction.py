"""Removing credentials from command lines and messages before they are stored."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

REDACTED = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"pass(?:word|wd|phrase|code)|secret|token(?![a-z])|credential|authorization|bearer"
    r"|(?:api|access|private|licen[cs]e)[-_]?key|[-_]pwd$|(?-i:^[Pp]wd|_PASS)$",
    re.IGNORECASE,
)
# These names also have other meanings, as in `sort --key 2`, so only long values are secrets.
_AMBIGUOUS_NAME = re.compile(
    r"(?:^|[-_.])(?:key|auth|pass|pw|pat|cookie|sig|signature|licen[cs]e)(?:[-_]?\d+)?$",
    re.IGNORECASE,
)
_NON_SECRET_NAME = re.compile(
    r"^-*(?:no|max|min|num)[-_]"
    r"|[-_](?:file|path|dir|stdin|url|name|id|type|count|limit|length|size|budget|bits|rate)$"
    r"|(?:^|[-_])(?:sort|order|group|join|primary|foreign|partition|cache|metric|label)[-_]key$"
    r"|(?:^|[-_])(?:[be]os|pad|unk|sep|cls|mask|stop|start|end)[-_]token$",
    re.IGNORECASE,
)
_NON_SECRET_VALUE = re.compile(
    rf"true|false|none|null|-?\d{{0,3}}\.\d+|.*\{{\w[^\s{{}}\"]*\}}.*|{re.escape(REDACTED)}",
    re.IGNORECASE | re.DOTALL,
)
_MIN_LENGTH, _MIN_AMBIGUOUS_LENGTH = 4, 8

_VALUE = r"""(?=(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'&;]+)))"""
_NAMED_VALUES = (
    re.compile(rf"""(?<![\w.-])([\w.-]++)(?:=|["']\s*[:=]\s*){_VALUE}"""),
    re.compile(rf"(?<![\w-])(--?[\w-]++) +(?!-){_VALUE}"),
)
_HEADER = re.compile(r"([\w-]+): *(.+)")
_CREDENTIALS = tuple(
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]*:([^\s/]+)@",
        r"://([\w-]{16,})@",
        r"(?i)\b(?:authorization|x-[\w-]*(?:key|token))[\"']?: *[\"']?(?:[a-z]+ )?([^\s\"']+)",
        r"\bBearer ([\w.~+/=-]{8,})",
        r"(?<![\w-])(?:-u|--user|--proxy-user)[ =][\"']?[^\s:]*[^\s:\d]\d*:([^\s\"']+)",
        r"\bsshpass -p ?([^\s\"']+)",
        r"\b(?:mysql|mariadb)\w*(?: \S+){0,20}? -p([^\s\"']+)",
        r"\b((?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[abps]-|AKIA|eyJ)[\w.-]{16,})",
    )
)


def find_secrets(arguments: Sequence[str] = ()) -> set[str]:
    """Return the credentials in the command-line `arguments` and in the environment."""
    named_values = [*os.environ.items()]
    named_values += [
        (flag, value)
        for flag, value in pairwise(arguments)
        if re.fullmatch(r"--?[\w-]+", flag) and not value.startswith("--")
    ]
    for argument in arguments:
        if match := re.fullmatch(r"([\w.-]+)=(.+)", argument) or _HEADER.fullmatch(argument):
            named_values.append((match[1], match[2]))
    secrets = {value for name, value in named_values if _is_secret(name, value)}
    for text in (*arguments, shlex.join(arguments), *os.environ.values()):
        secrets.update(_find_inline_secrets(text))
    return secrets


def redact_text(text: str, arguments: Sequence[str] = ()) -> str:
    """Return the message `text` without credentials.

    These are the ones that it labels as such, and those of the environment and of `arguments`.
    Redact a text before truncating it, because a truncated credential is not recognized.
    """
    return replace_secrets(text, {*find_secrets(arguments), *_find_inline_secrets(text)})


def redact_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the command-line `arguments` without credentials."""
    secrets = find_secrets(arguments)
    redacted = []
    for previous, argument in pairwise(["", *arguments]):
        name, _, value = argument.partition("=")
        if previous.startswith("-") and argument in secrets and _is_secret(previous, argument):
            redacted.append(REDACTED)
        elif value in secrets and _is_secret(name, value):
            redacted.append(f"{name}={REDACTED}")
        else:
            redacted.append(replace_secrets(argument, secrets))
    return redacted


def redact_command(command: str) -> str:
    """Return the command line `command` without credentials; unchanged if it has none."""
    try:
        arguments = shlex.split(command)
    except ValueError:
        return redact_text(command)
    redacted = redact_arguments(arguments)
    if redacted == arguments:
        return command
    return " ".join(
        word if re.fullmatch(r"[^\s\"'\\]+", word) else shlex.quote(word) for word in redacted
    )


def hash_secrets(arguments: Sequence[str]) -> bytes:
    """Return a hash of the credentials in `arguments` that is too slow for guessing passwords."""
    redacted = redact_arguments(arguments)
    if redacted == list(arguments):
        return b""
    return hashlib.scrypt(
        ascii(arguments).encode(), salt=ascii(redacted).encode(), n=2**14, r=8, p=1
    )


def replace_secrets(text: str, secrets: Iterable[str]) -> str:
    """Return `text` with `secrets` replaced, except those too short to match reliably."""
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
        if len(secret) >= _MIN_AMBIGUOUS_LENGTH:
            text = text.replace(secret, REDACTED)
        elif len(secret) >= _MIN_LENGTH and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", REDACTED, text)
    return text


def _find_inline_secrets(text: str) -> Iterator[str]:
    for pattern in _NAMED_VALUES:
        for name, *alternatives in pattern.findall(text):
            if _is_secret(name, value := "".join(alternatives)):
                yield value
    for pattern in _CREDENTIALS:
        yield from (v for v in pattern.findall(text) if not _NON_SECRET_VALUE.fullmatch(v))


def _is_secret(name: str, value: str) -> bool:
    is_secret_name = _SECRET_NAME.search(name) or (
        _AMBIGUOUS_NAME.search(name) and len(value) >= _MIN_AMBIGUOUS_LENGTH
    )
    return bool(
        is_secret_name
        and value
        and not _NON_SECRET_NAME.search(name)
        and not _NON_SECRET_VALUE.fullmatch(value)
        and not (re.search("[./]", value) and os.path.isfile(value))  # noqa: PTH113
    )
