"""Pickling for workers: cloudpickle, extended to caches, locks and live module globals."""

import functools
import importlib
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import cloudpickle

from algofit.runs.user_code.modules import is_importable, is_user_namespace, list_user_modules

_CACHE_TYPE = type(functools.cache(len))
_LOCK_FACTORIES = {type(factory()): factory for factory in (threading.Lock, threading.RLock)}
_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")

_registry_lock = threading.RLock()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a cache as empty and a lock as released, which is valid in any new process."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in _LOCK_FACTORIES:
            return _LOCK_FACTORIES[kind], ()
        if kind is threading.local:
            return threading.local, (), vars(value), None, None, _set_attributes
        if kind is _CACHE_TYPE and not _has_importable_name(value):
            return _make_cache, (value.__wrapped__, value.cache_parameters())
        if (
            kind is FunctionType
            and is_user_namespace(value.__globals__)
            and not _has_importable_name(value)
            and is_importable(value.__globals__)
        ):
            return _reduce_local_function(value)
        return super().reducer_override(value)


def dump_bytes(value: Any, make_pickler: Callable[[io.BytesIO], Pickler] = Pickler) -> bytes:
    """Return the pickle of `value`."""
    with io.BytesIO() as file:
        make_pickler(file).dump(value)
        return file.getvalue()


def list_script_modules() -> list[Any]:
    """Return the user's modules that a worker cannot import, or must not."""
    return [module for module in list_user_modules() if not is_importable(vars(module))]


@contextmanager
def pickle_by_value(modules: list[Any]) -> Iterator[None]:
    """Pickle the functions and classes of `modules` by value, as those of ``__main__`` are."""
    with _registry_lock, ExitStack() as stack:
        for module in modules:
            name = module.__name__
            if name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _has_importable_name(function: Any) -> bool:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    if module is None or (is_user_namespace(vars(module)) and not is_importable(vars(module))):
        return False
    try:
        return functools.reduce(getattr, function.__qualname__.split("."), module) is function
    except AttributeError:
        return False


def _make_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _reduce_local_function(function: FunctionType) -> tuple[Any, ...]:
    """Pickle the code and closure of `function`, but take its globals from the imported module."""
    attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
    cell_contents = {}
    for index, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # the cell is empty
            cell_contents[index] = cell.cell_contents
    arguments = function.__code__, function.__globals__["__name__"]
    # The state comes second, as it may refer to the function itself.
    return _make_function, arguments, (attributes, cell_contents), None, None, _fill_function


def _make_function(code: CodeType, module_name: str) -> FunctionType:
    closure = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module_name)), closure=closure)


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    attributes, cell_contents = state
    _set_attributes(function, attributes)
    for index, content in cell_contents.items():
        (function.__closure__ or ())[index].cell_contents = content
