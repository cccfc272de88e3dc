"""Running a user's file as a module, and deciding which user modules a worker may import."""

import importlib.util
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.abc import SourceLoader
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

type Namespace = dict[str, Any]
"""The globals of a module."""

_script_namespaces: dict[int, Namespace] = {}
"""By ``id``, the modules that started a job while they were being run or imported."""

_sibling_versions: dict[str, tuple[str, int]] = {}
"""By name, the path and modification time of the modules that a :class:`SourceFile` imported."""


@dataclass(frozen=True)
class SourceFile(SourceLoader):
    """A Python file with its content, so that every worker runs the same version of it."""

    path: Path
    content: bytes

    def get_filename(self, fullname: str) -> str:
        return str(self.path)

    def get_data(self, path: str) -> bytes:
        return self.content if path == str(self.path) else Path(path).read_bytes()

    def run_module(self) -> ModuleType:
        """Run the file as ``import`` would, with its directory first on ``sys.path``."""
        name = self._choose_module_name()
        spec = importlib.util.spec_from_file_location(name, self.path, loader=self)  # type: ignore[arg-type]
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        _evict_stale_siblings(self.path.parent)
        known_names = {name, *sys.modules}
        sys.modules[name] = module
        try:
            with prepend_to_path(self.path.parent):
                self.exec_module(module)
        except BaseException:
            sys.modules.pop(name, None)
            raise
        finally:
            _record_siblings(self.path.parent, sys.modules.keys() - known_names)
        return module

    def _choose_module_name(self) -> str:
        """Return the file's stem, unless that would shadow another module."""
        stem = self.path.stem
        if stem in sys.modules:
            is_free = isinstance(getattr(sys.modules[stem], "__loader__", None), SourceFile)
        else:
            is_free = stem.isidentifier() and _find_origin(stem) in (None, str(self.path))
        return stem if is_free else f"_algofit_{stem.replace('.', '_')}"


@contextmanager
def prepend_to_path(directory: Path | None) -> Iterator[None]:
    """Put `directory`, if there is one, first on ``sys.path`` for the duration of the block."""
    if directory is None:
        yield
        return
    sys.path.insert(0, str(directory))
    try:
        yield
    finally:
        with suppress(ValueError):  # the user's code may have removed it
            sys.path.remove(str(directory))


@cache
def is_user_file(path: str | Path) -> bool:
    """Return whether `path` is outside the standard library, installed packages and algofit."""
    return not any(map(Path(path).resolve().is_relative_to, _get_library_directories()))


def is_user_namespace(namespace: Namespace) -> bool:
    """Return whether `namespace` belongs to a script, a notebook or a module of the user's."""
    if namespace.get("__name__") == "__main__":
        return True
    path = namespace.get("__file__")
    return is_user_file(path) if isinstance(path, str) else namespace.get("__spec__") is None


def record_running_scripts() -> None:
    """Record the modules whose top level is executing, as rerunning them would repeat the job."""
    # A script may start its job in another thread. No frame is kept, as that would be a cycle.
    _script_namespaces.update(
        (id(frame.f_globals), frame.f_globals)
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
        if frame.f_code.co_name == "<module>" and frame.f_globals is frame.f_locals
    )


def is_script(namespace: Namespace) -> bool:
    """Return whether running the module of `namespace` in a worker would repeat a job."""
    return namespace.get("__name__") == "__main__" or id(namespace) in _script_namespaces


def is_importable(namespace: Namespace) -> bool:
    """Return whether a worker obtains the module of `namespace` by importing its name."""
    name = str(namespace.get("__name__"))
    if is_script(namespace) or getattr(sys.modules.get(name), "__dict__", None) is not namespace:
        return False
    if parent_name := name.rpartition(".")[0]:
        return parent_name in sys.modules and is_importable(vars(sys.modules[parent_name]))
    spec = namespace.get("__spec__")
    return spec is not None and _find_origin(name) == (spec.origin or "")


def list_user_modules() -> list[ModuleType]:
    """Return the loaded modules that come from the user's files, except ``__main__``."""
    return [
        module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType
        and name == vars(module).get("__name__") != "__main__"
        and isinstance(path := vars(module).get("__file__"), str)
        and is_user_file(path)
    ]


@cache
def _get_library_directories() -> list[Path]:
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[2])]
    return [Path(path).resolve() for path in paths]


def _find_origin(name: str) -> str | None:
    """Return the file that importing the top-level `name` anew would run; "" for a namespace."""
    specs = (finder.find_spec(name, None) for finder in sys.meta_path)
    return next((spec.origin or "" for spec in specs if spec is not None), None)


def _get_file_version(path: str) -> tuple[str, int]:
    try:
        return path, Path(path).stat().st_mtime_ns
    except OSError:
        return path, 0


def _record_siblings(directory: Path, names: set[str]) -> None:
    for module in list_user_modules():
        if module.__name__ in names and Path(path := str(module.__file__)).is_relative_to(
            directory
        ):
            _sibling_versions[module.__name__] = _get_file_version(path)


def _evict_stale_siblings(directory: Path) -> None:
    """Unload the modules that earlier files imported, if one is edited or now shadowed."""
    importlib.invalidate_caches()

    def is_stale(name: str, version: tuple[str, int]) -> bool:
        spec = None if "." in name else PathFinder.find_spec(name, [str(directory)])
        return _get_file_version(spec.origin if spec and spec.origin else version[0]) != version

    if any(is_stale(name, version) for name, version in _sibling_versions.items()):
        for name in _sibling_versions:
            sys.modules.pop(name, None)
        _sibling_versions.clear()
