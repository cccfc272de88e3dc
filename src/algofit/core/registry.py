"""Loading built-in and third-party families from their entry points."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, make_dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any, ClassVar

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.redaction import redact_command

if TYPE_CHECKING:
    from algofit.core.family import Family


@cache
def _find_entry_points() -> dict[str, EntryPoint]:
    return {entry_point.name: entry_point for entry_point in entry_points(group="algofit.families")}


def list_family_names() -> list[str]:
    """Return the names of the installed families, without importing them."""
    return sorted(_find_entry_points())


def load_family_class(name: str) -> Any:
    """Import and return the dataclass of the installed family `name`."""
    if name.endswith(".py"):
        raise InputError(f"{name} names no function; write {name}:FUNCTION")
    if name not in _find_entry_points():
        raise make_unknown_name_error("family", name, _find_entry_points())
    return _find_entry_points()[name].load()


def make_family(name: str, options: Mapping[str, Any] | None = None) -> Family:
    """Return the installed family `name`, constructed with the validated `options`."""
    from pydantic import TypeAdapter, ValidationError

    family_class = load_family_class(name)
    option_names = _list_option_names(family_class)
    for option in options or {}:
        if option not in option_names:
            raise make_unknown_name_error(f"{name} option", option, option_names)
    try:
        if options:
            validated = TypeAdapter(get_options_class(family_class)).validate_python(options)
            options = {option: getattr(validated, option) for option in options}
        family: Family = family_class(**options or {})
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(input_error := first.get("ctx", {}).get("error"), InputError):
            raise input_error from None
        raise InputError(f"{first['loc'][0]}={first['input']!r}: {first['msg'].lower()}") from None
    return family


@cache
def get_options_class(family_class: Any) -> Any:
    """Return `family_class` without its ``NOT_AN_OPTION`` fields.

    Pydantic and the command-line parser would otherwise take those fields for arguments.
    """
    class_variables = [
        (f.name, ClassVar, f.default if f.default_factory is MISSING else f.default_factory())
        for f in fields(family_class)
        if f.name not in _list_option_names(family_class)
    ]
    if not class_variables:
        return family_class
    namespace = {"__doc__": family_class.__doc__}
    return make_dataclass(
        family_class.__name__,
        class_variables,
        bases=(family_class,),
        namespace=namespace,
        frozen=True,
    )


def get_family_options(family: Any, *, redact: bool = True) -> dict[str, Any]:
    """Return the options from which :func:`make_family` rebuilds `family`.

    An option with the metadata ``omit_default`` is omitted while it has its default, so that adding
    it to a family does not change the keys of existing jobs. If `redact` is true, the options are
    safe to store: one with the metadata ``redact`` is a command line, and loses its credentials.
    """
    omitted = {
        field.name
        for field in fields(family)
        if field.metadata.get("omit_default") and getattr(family, field.name) == field.default
    }
    options = {
        name: getattr(family, name) for name in _list_option_names(family) if name not in omitted
    }
    for field in fields(family):
        if redact and field.metadata.get("redact") and options.get(field.name):
            options[field.name] = redact_command(options[field.name])
    return options


def is_family_option(name: str) -> bool:
    """Return whether an installed family has the option `name`. Imported ones are tried first."""
    for entry_point in sorted(
        _find_entry_points().values(), key=lambda p: p.module not in sys.modules
    ):
        with suppress(Exception):  # a broken plug-in must not hide the message being formatted
            if name in _list_option_names(entry_point.load()):
                return True
    return False


def _list_option_names(family: Any) -> list[str]:
    return [field.name for field in fields(family) if field.metadata.get("option", True)]
