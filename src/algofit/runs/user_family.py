"""The base class and helpers of the families that wrap user code."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, ClassVar, Self

from algofit.core.family import NOT_AN_OPTION
from algofit.core.instances import hash_bytes
from algofit.core.metric import Metric
from algofit.core.snapshots import read_metadata, take_snapshots
from algofit.core.space import Space
from algofit.runs.user_code.dependencies import Dependencies

_SCRIPT_SUFFIXES = (".bash", ".jar", ".jl", ".pl", ".py", ".r", ".rb", ".sh")
_INTERPRETER_NAMES = re.compile(
    r"(bash|env|java|julia|node|perl|pypy|python|Rscript|ruby|sh|uv)[\d.]*t?"
)
_PATH_SEPARATORS = re.compile(r"""[\s=,:;@'"<>|&()]+""")

PAR10_CPU_TIME = Metric("CPU time", "minimize", "par10", "time")


@dataclass(frozen=True)
class UserCodeFamily:
    """A family with a user-defined space, whose runs execute in killable child processes."""

    space: Space = field(
        default_factory=Space, kw_only=True, repr=False, compare=False, metadata=NOT_AN_OPTION
    )

    demo: ClassVar = None

    def with_space(self, space: Space) -> Self:
        return replace(self, space=space)

    def inspect(self, data: Any) -> None:
        pass

    def version(self, is_portable: bool = False) -> str:
        """Return a hash of the code. If `is_portable`, it excludes interpreters and libraries."""
        raise NotImplementedError


def make_quality_metric(maximize: bool, bounds: tuple[float, float] | None = None) -> Metric:
    """Return the metric for a user-defined score, which lies within `bounds` if they are given."""
    worst = bounds[0 if maximize else 1] if bounds else None
    return Metric("score", "maximize" if maximize else "minimize", worst=worst, bounds=bounds)


def compute_program_digest(
    words: Sequence[str], directory: Path = Path(), is_portable: bool = False
) -> str:
    """Return a hash of the program of the command line `words`, and of the script that it runs.

    Any other file may be an output of the command, so it is left to :func:`find_named_paths`.
    If `is_portable`, an interpreter is excluded, so that the hash survives its upgrade.
    """
    leading_arguments = takewhile(lambda word: "{" not in word, words[1:])
    scripts = [word for word in leading_arguments if word.lower().endswith(_SCRIPT_SUFFIXES)]
    paths = [_find_program(words[0], directory), *(directory / script for script in scripts[:1])]
    if is_portable and _INTERPRETER_NAMES.fullmatch(paths[0].name):
        del paths[0]
    snapshots = take_snapshots(path for path in paths if os.access(path, os.R_OK))
    return hash_bytes(*(hash_bytes(snapshot.content_hash).encode() for snapshot in snapshots))


def find_named_paths(words: Sequence[str], space: Space, directory: Path = Path()) -> list[Path]:
    """Return the paths that the command line `words`, run in `directory`, may read or write.

    They include the choices of `space` and the modules that Python scripts import. Most of them
    name no file.
    """
    choices = (value for parameter in space for value in parameter.choices)
    texts = [*words[1:], *(value for value in choices if isinstance(value, str))]
    names = (name for text in texts for name in _split_paths(text) if name)
    paths = [_find_program(words[0], directory), *(directory / name for name in names)]
    dependencies = Dependencies()
    for path in paths:
        if path.suffix == ".py" and read_metadata(path):
            dependencies.add_file(path)
    for option, module_name in pairwise(words):
        if option == "-m" and any("python" in word for word in words):
            dependencies.add_import(f"{module_name}.__main__", directory)
    modules = (Path(os.path.relpath(path)) for path in dependencies.file_digests)
    return [
        path
        for path in dict.fromkeys([*paths, *modules])
        if not path.is_relative_to("/proc")
        and not (path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm"))
        and (read_metadata(path) is None or os.access(path, os.R_OK))
    ]


def _find_program(name: str, directory: Path) -> Path:
    return directory / name if "/" in name else Path(shutil.which(name) or "")


def _split_paths(word: str) -> Iterator[str]:
    """Yield the parts of `word` that may be paths, as in ``--flag=FILE``, ``-fFILE`` or ``A,B``."""
    yield word
    yield word.partition("=")[2]
    for part in _PATH_SEPARATORS.split(word):
        yield part
        if re.match(r"-\w", part):
            yield part[2:]
