"""Finding the optional protocols that a family or a problem implements."""

from collections.abc import Iterable
from inspect import getattr_static, isroutine
from typing import Any, get_protocol_members
from weakref import WeakKeyDictionary

from algofit.core.errors import InputError

_PROTOCOLS_BY_CLASS = WeakKeyDictionary[type, frozenset[type]]()


def find_protocols(
    plugin: Any, role: str, required_protocol: type, optional_protocols: Iterable[type]
) -> frozenset[type]:
    """Return the `optional_protocols` that `plugin`, whose `role` names it in errors, implements.

    Raises
    ------
    InputError
        If `plugin` defines only some members of a protocol. A member does not count if it is an
        option, belongs to a complete protocol, or is inherited from one of algofit's classes.
    """
    plugin_class = type(plugin)
    if plugin_class in _PROTOCOLS_BY_CLASS:
        return _PROTOCOLS_BY_CLASS[plugin_class]
    required_names = get_protocol_members(required_protocol)
    member_names = {p: get_protocol_members(p) - required_names for p in optional_protocols}
    defined_names = {name for name in dir(plugin) if getattr_static(plugin, name, None) is not None}
    implemented = frozenset(p for p, names in member_names.items() if names <= defined_names)

    algofit_bases = (c for c in plugin_class.__mro__[1:] if c.__module__.startswith("algofit."))
    unexplained_names = defined_names.difference(
        getattr(plugin, "__dataclass_fields__", ()),
        *(member_names[protocol] for protocol in implemented),
        *map(vars, algofit_bases),
    )
    for protocol, names in sorted(member_names.items(), key=lambda item: len(item[1])):
        if partial_names := names & unexplained_names:
            defined, missing = (
                _format_members(protocol, part) for part in (partial_names, names - defined_names)
            )
            raise InputError(
                f"{role} {getattr(plugin, 'name', plugin_class.__name__)!r} defines {defined} but "
                f"not {missing}; implement all of {protocol.__name__}, or rename {defined}"
            )
    _PROTOCOLS_BY_CLASS[plugin_class] = implemented
    return implemented


def _format_members(protocol: type, names: Iterable[str]) -> str:
    return ", ".join(
        f"{name}()" if isroutine(getattr(protocol, name, None)) else name for name in sorted(names)
    )
