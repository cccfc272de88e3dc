"""The hashes of pickles by which format-1 fits of algofit 0.4.0 identify Python objects.

Those fits store nothing else about their training instances, so the pickles must be reproduced
byte for byte, including those that only Python 3.11 and NetworkX 3.6 wrote.
"""

import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from itertools import batched
from pathlib import PurePath
from typing import Any, ClassVar

import cloudpickle

from algofit.core.instances import hash_bytes

_BATCH_SIZE = 1000


def compute_pickle_digests(data: object) -> list[str]:
    """Return the hashes that algofit 0.4.0 may have stored for `data`.

    The first is for the current Python. Those for late and for early releases of Python 3.11
    follow, if they may differ from it.

    Raises whatever pickling `data` raises.
    """
    content = io.BytesIO()
    pickler = _CurrentPickler(content)
    pickler.dump(data)
    digests = [hash_bytes(content.getvalue())]
    if pickler.is_version_dependent:
        # A local function has version-specific bytecode, so its hash cannot match in any case.
        with suppress(pickle.PicklingError, RecursionError):
            digests += [
                _hash_pickle(pickler_class, data)
                for pickler_class in (_Python311Pickler, _EnumNamePickler)
            ]
    return digests


def _hash_pickle(pickler_class: Any, data: object) -> str:
    content = io.BytesIO()
    pickler_class(content, protocol=5).dump(data)
    return hash_bytes(content.getvalue())


def _get_persistent_id(pickler_class: type, value: object) -> str | None:
    """Return a substitute for a set or a class, whose own pickles differ between processes."""
    if isinstance(value, set | frozenset):
        return " ".join(sorted(_hash_pickle(pickler_class, item) for item in value))
    return value.__qualname__ if isinstance(value, type) else None


def _is_degree_view(value: object) -> bool:
    return type(value).__name__.endswith("DegreeView") and hasattr(value, "_graph")


def _is_version_dependent(value: object) -> bool:
    """Return whether Python 3.11 pickled `value` itself, not counting its parts, differently."""
    if type(value) is list:
        return len(value) > 1 and len(value) % _BATCH_SIZE == 1
    if type(value) is dict:
        return len(value) > 0 and len(value) % _BATCH_SIZE == 0
    if isinstance(value, set | frozenset):
        return any(isinstance(item, Enum | PurePath | tuple) for item in value)
    return isinstance(value, Enum | PurePath) or _is_degree_view(value)


class _CurrentPickler(cloudpickle.Pickler):  # type: ignore[misc]
    is_version_dependent = False

    def persistent_id(self, value: object) -> str | None:
        if type(value) in (int, float, str):  # fast path
            return None
        self.is_version_dependent |= _is_version_dependent(value)
        return _get_persistent_id(_CurrentPickler, value)


class _Python311Pickler(pickle._Pickler):
    """Writes what the C pickler of Python 3.11 wrote. Only the Python pickler can be adapted."""

    dispatch_table = cloudpickle.Pickler.dispatch_table
    write: Callable[[bytes], object]
    save: Callable[[object], None]
    memoize: Callable[[object], None]

    def persistent_id(self, value: object) -> str | None:
        return _get_persistent_id(type(self), value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, PurePath):
            return type(value), tuple(map(sys.intern, value.parts))
        if _is_degree_view(value):
            constructor, arguments, state, *_ = value.__reduce_ex__(5)
            return constructor, arguments, {"_graph": None} | state
        return NotImplemented

    def _save_list(self, items: list[object]) -> None:
        self.write(pickle.EMPTY_LIST)
        self.memoize(items)
        if len(items) == 1:
            self._save_batch(b"", items, pickle.APPEND)
            return
        for batch in batched(items, _BATCH_SIZE, strict=False):
            self._save_batch(pickle.MARK, list(batch), pickle.APPENDS)

    def _save_dict(self, mapping: dict[object, object]) -> None:
        self.write(pickle.EMPTY_DICT)
        self.memoize(mapping)
        items = [item for pair in mapping.items() for item in pair]
        if len(mapping) == 1:
            self._save_batch(b"", items, pickle.SETITEM)
        elif mapping:  # a full batch is always followed by another, which may be empty
            for start in range(0, len(items) + 1, 2 * _BATCH_SIZE):
                batch = items[start : start + 2 * _BATCH_SIZE]
                self._save_batch(pickle.MARK, batch, pickle.SETITEMS)

    def _save_batch(self, opening: bytes, items: list[object], closing: bytes) -> None:
        self.write(opening)
        for item in items:
            self.save(item)
        self.write(closing)

    dispatch: ClassVar[dict[type, Any]] = {
        **pickle._Pickler.dispatch,
        list: _save_list,
        dict: _save_dict,
    }


class _EnumNamePickler(_Python311Pickler):
    """Pickles the members of an enumeration by name, as the first releases of Python 3.11 did."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return getattr, (type(value), value.name)
        return super().reducer_override(value)
