"""Copying the host's state that affects a function's result to a worker.

That is the variables that the function reads, and process-wide settings. A worker that imports a
module gets the initial values of its globals, which the host may have changed since, as
``config.SCALE = 3`` does.
"""

import dis
import functools
import importlib
import inspect
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, Self

from algofit.core.errors import InputError
from algofit.runs.user_code.modules import Namespace, is_importable, is_user_namespace
from algofit.runs.user_code.pickler import dump_bytes

_MAX_SEARCHED_ITEMS = 1000  # a larger collection holds data, not functions
_MISSING = object()


class Variable(NamedTuple):
    """A global, a class attribute (``Class.name``), or a closure variable (no namespace).

    Attributes
    ----------
    is_assigned
        Whether the function that reads it also assigns it, as lazy initialization does.
    """

    namespace: Namespace | None
    name: str
    value: Any
    is_assigned: bool = False


@dataclass(frozen=True)
class VariableCopy:
    """The host's value of a module's variable. `content` is None if it cannot be pickled."""

    module_name: str
    name: str
    type_name: str
    content: bytes | None

    def assign_variable(self) -> None:
        """Assign this value to the variable, unless the import gave it the same value."""
        *path, attribute = self.name.split(".")
        owner = functools.reduce(getattr, path, importlib.import_module(self.module_name))
        current = vars(owner).get(attribute, _MISSING)
        if self.content is None:
            if type(current).__qualname__ != self.type_name:
                raise InputError(
                    f"{self.module_name}.{self.name} was set after the import to an object of "
                    f"type {self.type_name}, which cannot be sent to a worker process; create it "
                    "at the top level of its module, or inside the function"
                )
        elif current is _MISSING or try_dump(current) != self.content:
            value = pickle.loads(self.content)
            if type(value) is type(current) and isinstance(current, dict | list | set):
                current.clear()  # in place, as other objects may refer to it
                (current.extend if isinstance(current, list) else current.update)(value)
            else:
                setattr(owner, attribute, value)


def try_dump(value: Any) -> bytes | None:
    """Return the pickle of `value`, or None if it has none."""
    try:
        return dump_bytes(value)
    except Exception:  # an object's own __reduce__ may raise anything
        return None


def copy_variables(variables: Iterable[Variable]) -> list[VariableCopy]:
    """Return copies of those `variables` that hold data in a module that a worker imports."""
    variables = list(variables)
    assigned = {(id(v.namespace), v.name) for v in variables if v.is_assigned}
    copies = []
    for key, (namespace, name, value, _) in {
        (id(v.namespace), v.name): v for v in variables
    }.items():
        if namespace is None or _is_definition(value, namespace) or not is_importable(namespace):
            continue
        if (content := try_dump(value)) is not None or key not in assigned:
            type_name = type(value).__qualname__
            copies.append(VariableCopy(namespace["__name__"], name, type_name, content))
    return copies


def find_variables(root: Any) -> Iterator[Variable]:
    """Yield the variables of the user's code that `root` can reach."""
    pending, visited = [root], {}
    while pending:
        if id(value := pending.pop()) not in visited:
            visited[id(value)] = value
            variables = list(_list_direct_variables(value))
            yield from variables
            pending += [*(variable.value for variable in variables), *_list_parts(value)]


def is_wrapper(value: Any) -> bool:
    """Return whether `value` has ``__wrapped__``, without running a proxy's ``__getattr__``."""
    return not isinstance(value, type) and bool(inspect.getattr_static(value, "__wrapped__", None))


def _is_definition(value: Any, namespace: Namespace) -> bool:
    """Return whether `value` is code, which the import recreates."""
    is_defined_here = isinstance(value, FunctionType) and value.__globals__ is namespace
    return (
        isinstance(value, ModuleType)
        or is_wrapper(value)
        or (is_defined_here and "<" in value.__qualname__)
    )


def _list_parts(value: Any) -> list[Any]:
    """Return the objects that `value` may call."""
    parts: list[Any] = [type(value)]
    if is_wrapper(value):
        parts.append(value.__wrapped__)
    match value:
        case FunctionType():
            parts += [value.__defaults__, value.__kwdefaults__]
        case MethodType():
            parts += [value.__func__, value.__self__]
        case functools.partial():
            parts += [value.func, value.args, value.keywords]
        case property():
            parts.append(value.fget)
        case type() if _get_class_namespace(value) is not None:
            parts += [*value.__bases__, *vars(value).values()]
        case dict() | list() | tuple() if len(value) <= _MAX_SEARCHED_ITEMS:
            parts += filter(callable, value.values() if isinstance(value, dict) else value)
    return parts


def _list_direct_variables(value: Any) -> Iterator[Variable]:
    if isinstance(value, FunctionType) and is_user_namespace(value.__globals__):
        yield from _list_function_variables(value)
    elif isinstance(value, type) and (namespace := _get_class_namespace(value)) is not None:
        is_global = namespace.get(value.__qualname__) is value
        for name, attribute in vars(value).items():
            if is_global and not name.startswith("_") and not hasattr(type(attribute), "__get__"):
                yield Variable(namespace, f"{value.__qualname__}.{name}", attribute)


def _list_function_variables(function: FunctionType) -> Iterator[Variable]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            yield Variable(None, name, cell.cell_contents)
    instructions = list(_list_instructions(function.__code__))

    def list_names(*operations: str) -> list[str]:
        return list(dict.fromkeys(i.argval for i in instructions if i.opname in operations))

    namespace, assigned = function.__globals__, list_names("STORE_GLOBAL")
    candidates = [sys.modules.get(name) for name in list_names("IMPORT_NAME")]
    for name in list_names("LOAD_GLOBAL", "LOAD_NAME"):
        if name in namespace:
            candidates.append(namespace[name])
            yield Variable(namespace, name, namespace[name], name in assigned)
    attributes, visited = list_names("LOAD_ATTR", "IMPORT_FROM"), set()
    for module in candidates:  # the loop appends the submodules that it reaches
        if type(module) is ModuleType and module not in visited and is_user_namespace(vars(module)):
            visited.add(module)
            for name in filter(vars(module).__contains__, attributes):
                candidates.append(vars(module)[name])
                yield Variable(vars(module), name, vars(module)[name])


def _list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_instructions(constant)


def _get_class_namespace(kind: type) -> Namespace | None:
    """Return the globals of the module that defines `kind`, if that is the user's."""
    module = sys.modules.get(getattr(kind, "__module__", ""))
    return vars(module) if module is not None and is_user_namespace(vars(module)) else None


class _Accessor(NamedTuple):
    """How to read and write one setting of a module, and its value in a new process."""

    module_name: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    default: Any = None


_ACCESSORS = (
    _Accessor("sys", lambda m: m.getrecursionlimit(), lambda m, v: m.setrecursionlimit(v)),
    _Accessor(
        "sys", lambda m: m.get_int_max_str_digits(), lambda m, v: m.set_int_max_str_digits(v)
    ),
    _Accessor("decimal", lambda m: m.getcontext(), lambda m, v: m.setcontext(v)),
    _Accessor("locale", lambda m: m.setlocale(m.LC_ALL), lambda m, v: m.setlocale(m.LC_ALL, v)),
    _Accessor("csv", lambda m: m.field_size_limit(), lambda m, v: m.field_size_limit(v), 131_072),
    _Accessor(
        "numpy",
        lambda m: m.geterr(),
        lambda m, v: m.seterr(**v),
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
    ),
    _Accessor("mpmath", lambda m: m.mp.prec, lambda m, v: setattr(m.mp, "prec", v), 53),
    _Accessor(
        "torch",
        lambda m: str(m.get_default_dtype()).removeprefix("torch."),
        lambda m, v: m.set_default_dtype(getattr(m, v)),
        "float32",
    ),
)


class _WarningFilter(NamedTuple):
    """An entry of ``warnings.filters``. Its category is named, so that no library is imported."""

    action: Any
    message: str
    category_module: str
    category_name: str
    module: str
    line_number: int


@dataclass(frozen=True)
class InterpreterState:
    """The settings of a process.

    Attributes
    ----------
    values
        By index in ``_ACCESSORS``, the settings that may differ from those of a new process.
    """

    values: dict[int, Any]
    warning_filters: list[_WarningFilter]

    @classmethod
    def from_current_thread(cls) -> Self:
        """Return the settings of the current thread."""
        values = {
            index: value
            for index, accessor in enumerate(_ACCESSORS)
            if (module := sys.modules.get(accessor.module_name))
            and (value := accessor.read(module)) != accessor.default
        }
        filters = [
            _WarningFilter(
                action,
                _get_pattern(text),
                kind.__module__,
                kind.__name__,
                _get_pattern(module),
                line,
            )
            for action, text, kinds, module, line in warnings.filters
            for kind in (kinds if isinstance(kinds, tuple) else [kinds])
        ]
        return cls(values, filters)

    def apply_settings(self) -> None:
        """Apply these settings to the current thread."""
        for index, value in self.values.items():
            accessor = _ACCESSORS[index]
            accessor.write(importlib.import_module(accessor.module_name), value)
        warnings.resetwarnings()
        for action, message, module_name, name, module, line in self.warning_filters:
            if category := getattr(sys.modules.get(module_name), name, None):
                warnings.filterwarnings(action, message, category, module, line, append=True)


def _get_pattern(matcher: re.Pattern[str] | str | None) -> str:
    """Return the regular expression for a field of a filter, in which a string matches exactly."""
    if isinstance(matcher, str):
        return re.escape(matcher) + "$"
    return matcher.pattern if matcher else ""
