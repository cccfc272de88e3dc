"""Hashes of the user's Python code and of everything that the code visibly depends on.

:func:`compute_source_digest` identifies a job's code. :func:`compute_portable_digest` also survives
upgrades of Python and of libraries.
"""

import ast
import dis
import inspect
import os
import random
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from algofit.core.hashing import Node, ValueHasher, get_function_state
from algofit.core.instances import hash_bytes
from algofit.runs.user_code.dependencies import Dependencies, get_library_version, serialize_tree
from algofit.runs.user_code.modules import Namespace, is_user_namespace

_VALUE_MODULES = ("datetime", "decimal", "fractions")


def compute_source_digest(*objects: object) -> str:
    """Return a hash of `objects`, such as functions or classes, and of their dependencies.

    It covers bytecode, defaults, closures, referenced globals, classes, the source of the user's
    modules and the versions of libraries. Of the main script it covers only what is referenced,
    so that the script can raise its own budget.
    """
    hasher = CodeHasher()
    value_digest = hasher.compute_digest(objects)
    dependencies = hasher.dependencies
    versions = {(name, get_library_version(name)) for name in dependencies.libraries}
    parts = [
        value_digest,
        *sorted(dependencies.file_digests.values()),
        *sorted(f"{name} {version}" for name, version in versions if version),
    ]
    return hash_bytes(*map(str.encode, parts))


class CodeHasher(ValueHasher):
    """A hasher that also traverses the code and globals of the user's functions and classes."""

    is_dict_ordered: ClassVar = True  # code may depend on the order

    def __init__(self) -> None:
        super().__init__()
        self.dependencies = Dependencies()

    def describe_object(self, value: Any) -> Node:
        if isinstance(value, _list_volatile_types()):
            return Node("volatile", [type(value)])
        if isinstance(value, property):
            return Node("property", [value.fget, value.fset, value.fdel])
        if isinstance(value, cached_property):
            return Node("cached property", [value.func])
        if isinstance(value, staticmethod | classmethod):
            return Node("method", [type(value), value.__func__])
        return super().describe_object(value)

    def label_type(self, value: object, category: str) -> str:
        self.add_class_module(type(value))
        return type(value).__qualname__

    def describe_state(self, value: Any) -> Node:
        is_user_object = self.add_class_module(type(value))
        if callable(value) and not is_user_object:
            with suppress(AttributeError):  # a library's decorator, such as functools.cache
                return Node("wrapper", [type(value), value.__wrapped__])
        node = super().describe_state(value)
        if node.label == "opaque" and not is_user_object:  # its attributes may be addresses
            return Node("opaque", [type(value)])
        return node

    def describe_definition(self, value: type | FunctionType | ModuleType) -> Node:
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, ModuleType):
            self.add_module(vars(value))
            return Node("module", [value.__name__])
        if not self.add_class_module(value):
            return Node("library class", [value.__module__, value.__qualname__])
        members = {name: item for name, item in vars(value).items() if _is_member(name, item)}
        return Node("class", [value.__qualname__, value.__bases__, members])

    def _describe_function(self, function: FunctionType) -> Node:
        namespace = function.__globals__
        state = get_function_state(function)
        if not self.add_module(namespace):
            module = sys.modules.get(function.__module__)
            is_public = module is not None and not self.add_module(vars(module))
            is_public = is_public and "<locals>" not in function.__qualname__
            # A library's decorator or factory holds the user's objects in its closure.
            names = [function.__module__, function.__qualname__]
            return Node("library function", names if is_public else [*names, *state[1:]])

        global_names, assigned_names, used_names = set[str](), set[str](), set[str]()
        directory = Path(function.__code__.co_filename).parent
        for code in _list_code_objects(function.__code__):
            used_names.update(code.co_names)
            imported = ""
            for instruction in dis.get_instructions(code):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    global_names.add(instruction.argval)
                elif instruction.opname == "STORE_GLOBAL":
                    assigned_names.add(instruction.argval)
                elif instruction.opname == "IMPORT_NAME":
                    imported = instruction.argval
                    self.dependencies.add_import(imported, directory)
                elif instruction.opname == "IMPORT_FROM":
                    self.dependencies.add_import(f"{imported}.{instruction.argval}", directory)
        # A global that the function assigns, such as a call counter, changes with every call.
        used_globals = _select_variables(namespace, global_names - assigned_names)
        attributes = _select_module_attributes([*used_globals.values(), *state[-1]], used_names)
        return Node("function", [*state, vars(function), used_globals, attributes])

    def add_class_module(self, cls: type) -> bool:
        module = sys.modules.get(cls.__module__)
        return self.add_module(vars(module) if module else {"__name__": cls.__module__})

    def add_module(self, namespace: Namespace) -> bool:
        """Record the module with the globals `namespace`, and return whether it is the user's."""
        name = str(namespace.get("__name__"))
        if not is_user_namespace(namespace):
            self.dependencies.libraries.add(name.partition(".")[0])
            return False
        if name == "__main__":  # importing a module may have side effects
            for value in list(namespace.values()):
                is_module = isinstance(value, ModuleType) and value.__name__ != name
                if is_module and is_user_namespace(vars(value)):
                    self.add_module(vars(value))
        elif file := namespace.get("__file__"):
            self.dependencies.add_file(Path(file))
        return True


@cache
def _list_volatile_types() -> tuple[type, ...]:
    """Return the types whose state differs between processes although the code is unchanged.

    It is not a constant, because ``np.random`` is imported on first use and workers do not need it.
    """
    return (
        type(os.environ),
        random.Random,
        np.random.Generator,
        np.random.RandomState,
        np.random.BitGenerator,
        weakref.WeakKeyDictionary,
        weakref.WeakValueDictionary,
        weakref.WeakSet,
    )


def _list_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of the functions and classes that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_code_objects(constant)


def _select_variables(namespace: Namespace, names: set[str]) -> dict[str, Any]:
    """Return the variables with these `names`, except the interpreter's, such as ``__file__``."""
    return {name: namespace[name] for name in sorted(names & namespace.keys()) if name[:2] != "__"}


def _select_module_attributes(values: list[Any], names: set[str]) -> list[dict[str, Any]]:
    """Return the current attributes of the user's modules among `values`, which others may set."""
    attributes: dict[ModuleType, dict[str, Any]] = {}
    while values:
        module = values.pop()
        if not isinstance(module, ModuleType) or module in attributes:
            continue
        is_namespace_package = "__path__" in vars(module) and not vars(module).get("__file__")
        if is_namespace_package or is_user_namespace(vars(module)):
            attributes[module] = _select_variables(vars(module), names)
            values += attributes[module].values()
    return list(attributes.values())


def _is_member(name: str, value: object) -> bool:
    """Return whether a class attribute is the user's, and not bookkeeping of the interpreter."""
    if name.startswith(("_abc_", "__annotate")):
        return False
    return not name.startswith("__") or isinstance(value, FunctionType | staticmethod | classmethod)


def compute_portable_digest(*objects: object) -> str:
    """Return a hash of `objects`, such as functions, that is stable across upgrades.

    Unlike :func:`compute_source_digest`, it covers syntax trees, not bytecode, and omits versions
    of libraries and the internal state of their objects. Stored online tuners contain it, so its
    value must not change between releases.
    """
    hasher = _PortableHasher()
    parts = [hasher.compute_digest(objects), *sorted(hasher.dependencies.file_digests.values())]
    return hash_bytes(*map(str.encode, parts))


class _PortableHasher(CodeHasher):
    def describe_object(self, value: Any) -> Node:
        if isinstance(value, CodeType) and (trees := _find_syntax_trees(value)):
            return Node("source", trees)
        return super().describe_object(value)

    def describe_state(self, value: Any) -> Node:
        match value:
            case dict():
                return Node("mapping", value.items())
            case list() | tuple():
                return Node("sequence", value)
            case range():
                return Node("range", [value.start, value.stop, value.step])
            case partial():
                return Node("partial", [value.func, value.args, value.keywords])
            case MethodType():
                return Node("method", [value.__func__, value.__self__])
        kind = type(value)
        if kind.__module__ in _VALUE_MODULES:
            return Node("text", [str(value)])
        if kind is SimpleNamespace or kind.__module__ == "argparse":
            return Node("namespace", [vars(value)])
        if self.add_class_module(kind):
            return super().describe_state(value)
        return Node("library object", _list_wrapped(value))

    def describe_definition(self, value: type | FunctionType | ModuleType) -> Node:
        if isinstance(value, type):
            if not self.add_class_module(value):
                return Node("library class", [value.__name__])
            bases = [base for base in value.__bases__ if self.add_class_module(base)]
            members = {
                name: item for name, item in vars(value).items() if self._is_user_member(name, item)
            }
            return Node("class", [value.__qualname__, bases, members])
        if isinstance(value, FunctionType) and not self.add_module(value.__globals__):
            return Node("library object", _list_wrapped(value))
        return super().describe_definition(value)

    def _is_user_member(self, name: str, member: object) -> bool:
        """Return whether the user wrote a class attribute, unlike those that decorators add."""
        if name.startswith(("_abc_", "_is_", "__annotate")):
            return False
        is_method = isinstance(member, FunctionType | staticmethod | classmethod)
        if is_method and isinstance(function := inspect.unwrap(member), FunctionType):  # type: ignore[arg-type]
            is_generated = name.startswith("_") and not _find_syntax_trees(function.__code__)
            return self.add_module(function.__globals__) and not is_generated
        return not (name.startswith("_") and name.endswith("_"))


def _list_wrapped(value: Any) -> list[Any]:
    """Return the function inside a library's decorator, such as ``functools.cache``, if any."""
    with suppress(AttributeError):
        return [value.__wrapped__] if callable(value) else []
    return []


def _find_syntax_trees(code: CodeType) -> list[str]:
    """Return the functions that start on the first line of `code`, or none if it has no source."""
    try:
        functions = _index_functions("".join(inspect.findsource(code)[0]))
    except OSError, SyntaxError:
        return []
    return functions.get(code.co_firstlineno, [])


@cache
def _index_functions(source: str) -> dict[int, list[str]]:
    """Return the serialized arguments and bodies of the functions in `source`, by first line."""
    functions: dict[int, list[str]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first_node = (*getattr(node, "decorator_list", ()), node)[0]
            text = serialize_tree([node.args, node.body])
            functions.setdefault(first_node.lineno, []).append(text)
    return functions
