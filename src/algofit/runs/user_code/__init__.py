"""Serializing a user's function so that it behaves in a worker as in the host process.

A worker imports the function's module, or runs its file, and so repeats the module's
initialization. A script or a notebook cannot be run again, as that would repeat its job, so its
functions are copied with the globals that they use.
"""

import importlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.runs.calls import describe_exception
from algofit.runs.user_code.host_state import (
    InterpreterState,
    VariableCopy,
    copy_variables,
    find_variables,
    is_wrapper,
    try_dump,
)
from algofit.runs.user_code.modules import (
    Namespace,
    SourceFile,
    is_importable,
    is_script,
    is_user_namespace,
    prepend_to_path,
    record_running_scripts,
)
from algofit.runs.user_code.pickler import Pickler, dump_bytes, list_script_modules, pickle_by_value


class _Definition(NamedTuple):
    """The global of a file that ``FILE.py:FUNCTION`` names."""

    file: SourceFile
    name: str
    namespace: Namespace


class UserFunction:
    """A picklable wrapper of a user's callable.

    Parameters
    ----------
    objects
        Objects that are pickled with `function`, so that it can compare them by identity.
    """

    def __init__(self, function: Callable[..., Any], objects: Mapping[Any, Any] | None = None):
        self.__wrapped__ = function
        self.__name__ = str(getattr(function, "__name__", "function"))
        self.objects = objects or {}
        self.definition: _Definition | None = None

    @cached_property
    def signature(self) -> inspect.Signature:
        """The function's signature."""
        return inspect.signature(self.__wrapped__)

    @property
    def directory(self) -> Path | None:
        """The directory of its ``FILE.py``, from which it may import while it runs."""
        return self.definition.file.path.parent if self.definition else None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function."""
        with prepend_to_path(self.directory):
            result = self.__wrapped__(*arguments, **keywords)
        return (
            self._iterate_with_path(result)
            if self.directory and inspect.isgenerator(result)
            else result
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dump_function(self),)

    def _iterate_with_path(self, generator: Iterator[Any]) -> Iterator[Any]:
        end = object()
        while True:
            with prepend_to_path(self.directory):
                item = next(generator, end)
            if item is end:
                return
            yield item


def load_definitions(location: str) -> Namespace:
    """Run the file of the `location` ``FILE.py:FUNCTION``, and return its globals."""
    file_name = location.rpartition(":")[0]
    path = Path(file_name).absolute()
    if not path.is_file():
        hint = "name a function as FILE.py:FUNCTION"
        raise InputError(f"{file_name or location}: no such file; {hint}")
    try:
        return vars(SourceFile(path, path.read_bytes()).run_module())
    except (Exception, SystemExit) as error:
        raise InputError(f"{file_name}: fails when run: {describe_exception(error)}") from None


def bind_definition(namespace: Namespace, name: str) -> UserFunction:
    """Return the global `name` of a file's `namespace`, such that a worker runs that file."""
    function = _to_user_function(namespace[name])
    function.definition = _Definition(namespace["__loader__"], name, namespace)
    return function


def load_user_function(location: str) -> UserFunction:
    """Return the function at the `location` ``FILE.py:FUNCTION``, by running that file."""
    file_name, _, name = location.rpartition(":")
    namespace = load_definitions(location)
    if not callable(namespace.get(name)):
        names = (key for key, value in namespace.items() if callable(value))
        raise make_unknown_name_error(f"function in {file_name}", name, names)
    return bind_definition(namespace, name)


class CallSerializer:
    """Pickles the calls of one job. Each user's function is captured at its first call."""

    def __init__(self) -> None:
        record_running_scripts()
        self._script_modules = list_script_modules()
        snapshots = cache(lambda function: pickle.dumps(_Snapshot.from_function(function)))

        class CallPickler(Pickler):
            def reducer_override(self, value: Any) -> Any:
                if isinstance(value, UserFunction):
                    return _restore_snapshot, (snapshots(value),)
                return super().reducer_override(value)

        self._make_pickler = CallPickler
        self.dump_function = lru_cache(1)(self.dump_value)
        """Like :meth:`dump_value`, but returns the same bytes object for a repeated function."""

    def dump_value(self, value: Any) -> bytes:
        """Return the pickle of a call's function or arguments."""
        with pickle_by_value(self._script_modules):
            return dump_bytes(value, self._make_pickler)


@dataclass(frozen=True)
class _Snapshot:
    """A user's function with the state of the host that it depends on."""

    function: bytes
    directory: Path | None
    arguments: list[str]
    module_names: list[str]
    variables: list[VariableCopy]
    interpreter: InterpreterState

    @classmethod
    def from_function(cls, function: UserFunction) -> Self:
        content = _dump_function(function)
        variables, module_names = [], []
        if function.definition is None:  # the host cannot have changed the globals of a FILE.py
            variables = copy_variables(find_variables([function, *function.objects.values()]))
            module_names = _list_imported_modules(_get_namespace(function))
        state = InterpreterState.from_current_thread()
        return cls(content, function.directory, sys.argv, module_names, variables, state)

    def restore_function(self) -> UserFunction:
        sys.argv[:] = self.arguments
        if self.directory is not None:
            sys.path.insert(0, str(self.directory))
        for name in self.module_names:
            importlib.import_module(name)
        function: UserFunction = pickle.loads(self.function)
        for variable in self.variables:
            variable.assign_variable()
        self.interpreter.apply_settings()
        return function


@cache
def _restore_snapshot(content: bytes) -> UserFunction:
    """Restore a function once per worker, so that its caches persist between calls."""
    snapshot: _Snapshot = pickle.loads(content)
    return snapshot.restore_function()


class _FunctionPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, UserFunction):
            return super().reducer_override(value)
        if value.definition and not is_script(value.definition.namespace):
            return _load_from_file, (value.definition.file, value.definition.name)
        namespace = _get_namespace(value)
        if is_importable(namespace):
            for name, candidate in namespace.items():
                if is_wrapper(candidate) and getattr(candidate, "__wrapped__", None) is value:
                    return _load_from_module, (namespace["__name__"], name)
        return UserFunction, (value.__wrapped__, value.objects)


def _dump_function(function: UserFunction) -> bytes:
    with pickle_by_value(list_script_modules()):
        try:
            return dump_bytes(function, _FunctionPickler)
        except Exception as error:  # an object's own __reduce__ may raise anything
            raise InputError(
                f"{function.__name__} uses {_describe_unpicklable(function)}, which cannot be sent "
                f"to a worker process ({error}); create it inside the function, or define both at "
                "the top level of a module that does not start the job, and import the function"
            ) from None


def _describe_unpicklable(function: UserFunction) -> str:
    for namespace, name, value, _ in find_variables([function, *function.objects.values()]):
        is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType)
        is_copied = namespace is None or not is_importable(namespace)
        if is_copied and not (is_code or is_wrapper(value)) and try_dump(value) is None:
            return f"the variable {name} of type {type(value).__qualname__}"
    return "an object"


def _get_namespace(function: UserFunction) -> Namespace:
    module = sys.modules.get(getattr(function.__wrapped__, "__module__", None) or "")
    return vars(module) if module else {}


def _list_imported_modules(namespace: Namespace) -> list[str]:
    """Return the user's modules that a script has imported, perhaps only for their side effects."""
    if not is_script(namespace):
        return []
    modules = (value for value in namespace.values() if type(value) is ModuleType)
    return [m.__name__ for m in modules if is_user_namespace(vars(m)) and is_importable(vars(m))]


def _to_user_function(value: Any) -> UserFunction:
    """Return the :class:`UserFunction` inside the decorated function `value`, or wrap `value`."""
    inner = getattr(value, "__wrapped__", None)
    return inner if isinstance(inner, UserFunction) else UserFunction(value)


@cache
def _run_file(file: SourceFile) -> Namespace:
    return vars(file.run_module())


def _load_from_file(file: SourceFile, name: str) -> UserFunction:
    return bind_definition(_run_file(file), name)


def _load_from_module(module_name: str, name: str) -> UserFunction:
    return _to_user_function(getattr(importlib.import_module(module_name), name))
