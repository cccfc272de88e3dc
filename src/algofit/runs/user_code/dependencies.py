"""Finding the modules that the user's Python code imports, without importing any of them."""

import ast
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from algofit.core.instances import hash_bytes
from algofit.runs.user_code.modules import is_user_file


@dataclass
class Dependencies:
    """The transitive imports of the user's code.

    Attributes
    ----------
    file_digests
        A hash of each of the user's modules, which ignores comments and formatting.
    libraries
        The top-level names of the installed packages that those modules import.
    """

    file_digests: dict[Path, str] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)

    def add_file(self, path: Path) -> None:
        """Add the module at `path` and all that it imports, inside functions too."""
        path = path.absolute()
        if path in self.file_digests:
            return
        try:
            content = path.read_bytes()
        except OSError:  # a notebook cell, or a member of an archive
            return
        try:
            tree = ast.parse(content)
            self.file_digests[path] = hash_bytes(serialize_tree(tree).encode())
        except SyntaxError, ValueError, RecursionError:  # such as an extension module
            self.file_digests[path] = hash_bytes(content)
            return
        for level, name in _list_imports(tree):
            if level == 0:
                self.add_import(name, path.parent)
            elif level <= len(path.parents):
                self._add_submodules(name.split("."), [str(path.parents[level - 1])])

    def add_import(self, name: str, directory: Path) -> None:
        """Add the module that ``import name`` loads in a script in `directory`."""
        top_level, *submodules = name.split(".")
        if top_level == "__main__":
            return
        self._add_submodules([top_level, *submodules], [str(directory)])
        with suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(top_level):
                locations = self._add_spec(spec)
                self._add_submodules(submodules, locations)

    def _add_submodules(self, names: Iterable[str], locations: list[str]) -> None:
        for name in names:
            if not (locations and (spec := PathFinder.find_spec(name, locations))):
                return
            locations = self._add_spec(spec)

    def _add_spec(self, spec: ModuleSpec) -> list[str]:
        """Add a module, and return the directories of its submodules if it is user code."""
        locations = list(spec.submodule_search_locations or ())
        paths = [spec.origin] if spec.has_location and spec.origin else locations
        if not any(map(is_user_file, paths)):
            self.libraries.add(spec.name)
            return []
        if spec.origin:
            self.add_file(Path(spec.origin))
        return locations


def serialize_tree(tree: object) -> str:
    """Return a text for a syntax `tree`, or a list of them, that is the same in every Python.

    ``ast.dump`` also shows the fields that a new version adds, even if the code does not use them.
    """
    if isinstance(tree, list):
        return f"[{','.join(map(serialize_tree, tree))}]"
    if isinstance(tree, ast.Constant):
        return ascii(tree.value)
    if isinstance(tree, ast.AST):
        fields = (
            f"{name}={serialize_tree(value)}" for name, value in ast.iter_fields(tree) if value
        )
        return f"{type(tree).__name__}({','.join(fields)})"
    return ascii(tree)


def get_library_version(module_name: str) -> str:
    """Return the installed version of the package of `module_name`, or "" if it has none.

    algofit's own version is left out, so that an upgrade does not stop a job from resuming.
    """
    top_level = module_name.partition(".")[0]
    if top_level in sys.stdlib_module_names or top_level == "algofit":
        return ""
    return _read_version(top_level)


@cache
def _read_version(top_level: str) -> str:
    with suppress(importlib.metadata.PackageNotFoundError, ValueError):
        return importlib.metadata.version(top_level)
    distributions = _read_distributions().get(top_level, ())
    return " ".join(sorted(map(importlib.metadata.version, distributions)))


_read_distributions = cache(importlib.metadata.packages_distributions)


def _list_imports(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Yield the relative level and the dotted name of each module that `tree` may import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield from ((node.level, prefix + alias.name) for alias in node.names)
