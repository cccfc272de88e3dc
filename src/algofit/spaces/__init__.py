"""Parsing spaces from PCS, irace and ConfigSpace files or Python shorthand, without ``eval``."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.core.space import Space
from algofit.core.values import get_value_key
from algofit.spaces.building import LineError
from algofit.spaces.configspace import from_serialized, read_json, read_yaml
from algofit.spaces.irace import read_irace
from algofit.spaces.pcs import read_pcs
from algofit.spaces.shorthand import from_shorthand, list_choices

_IRACE_LINE = re.compile(r"""(?im)^[ \t]*[\w.]+\s+("[^"\n]*"|'[^'\n]*')\s+[cior]\b""")


def read_space(path: Path) -> Space:
    """Return the space in the file at `path`. Its suffix, or else its content, sets the format."""
    text = read_text(path)
    by_suffix = {".json": read_json, ".yaml": read_yaml, ".yml": read_yaml}
    read = by_suffix.get(
        get_format_suffix(path), read_irace if _IRACE_LINE.search(text) else read_pcs
    )
    try:
        return read(text)
    except InputError as error:
        separator = ", " if isinstance(error, LineError) else ": "
        raise InputError(f"{path}{separator}{error.cause}", error.hint) from None


def to_space(source: Any) -> Space:
    """Return the space for `source`: a path, a shorthand dictionary or a ``ConfigurationSpace``."""
    if isinstance(source, Space):
        return source
    if isinstance(source, str | os.PathLike):
        return read_space(Path(source))
    if hasattr(source, "to_serialized_dict"):
        return from_serialized(source.to_serialized_dict())
    if isinstance(source, Mapping):
        choices = (choice for domain in source.values() for choice in list_choices(domain))
        if any(get_value_key(choice) is None for choice in choices):
            raise InputError("space has objects as choices; give those in @algofit.family")
        return from_shorthand(source)
    raise InputError(f"space is a {type(source).__name__}; give a file or a dictionary")
