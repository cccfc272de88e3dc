"""Normalization of names in user data, and detection of inconsistent spellings."""

import re
import unicodedata
from collections.abc import Iterable

from algofit.core.errors import InputError

_INSIGNIFICANT_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, white space or Unicode form.

    This is Unicode's compatibility caseless match (definition D146), without invisible format
    characters such as the zero-width space, and without white space except between two digits.
    """
    if name.isascii():
        folded = name.lower()
    else:
        decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFD", name).casefold())
        composed = unicodedata.normalize("NFKC", decomposed.casefold())
        folded = "".join(char for char in composed if unicodedata.category(char) != "Cf")
    spaced = " ".join(folded.split())
    return _INSIGNIFICANT_SPACE.sub("", spaced) if " " in spaced else spaced


def parse_identifier(text: str) -> int | str:
    """Return `text` as an integer if the conversion round-trips, so ``007`` stays a string."""
    return int(text) if _CANONICAL_INTEGER.fullmatch(text) else text


def find_name_conflict(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two different `names` that have the same :func:`normalize_name` key."""
    names_by_key: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if (earlier := names_by_key.setdefault(normalize_name(name), name)) != name:
            return earlier, name
    return None


def describe_name_conflict(kind: str, first: str, second: str) -> str:
    """Return the error text for two spellings of one `kind` of name, such as "item"."""
    looks_equal = unicodedata.normalize("NFKC", first) == unicodedata.normalize("NFKC", second)
    quote = ascii if looks_equal else repr
    return (
        f"the {kind} names {quote(first)} and {quote(second)} differ only in case, white space or "
        "Unicode form; use one spelling, or clearly different names"
    )


def require_consistent_names(names: Iterable[str], kind: str, source: object) -> None:
    """Raise :class:`InputError`, prefixed with `source`, if two `names` normalize to one key."""
    if conflict := find_name_conflict(names):
        raise InputError(f"{source}: {describe_name_conflict(kind, *conflict)}")
