"""The problem interface: the required protocol ``Problem``, and the optional protocols."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from algofit.core.instances import Instance
from algofit.core.outcome import Outcome


@dataclass(frozen=True)
class Generator:
    """A seeded source of instance files.

    Attributes
    ----------
    write
        Returns the text of one instance, given a size and a random generator.
    size
        The default size.
    counts
        The unit of the size, such as "vertices".
    sizes
        The allowed sizes.
    """

    write: Callable[[int, np.random.Generator], str]
    suffix: str
    size: int
    counts: str
    sizes: range


class Problem(Protocol):
    """An instance type with its readers, generators and solution checker."""

    @property
    def formats(self) -> str:
        """A description of the supported file formats."""

    @property
    def generators(self) -> Mapping[str, Generator]:
        """The generators, by the name that ``algofit generate`` takes."""

    def read(self, path: Path) -> list[Instance]:
        """Return the instances in the file at `path`, or raise :class:`InputError`."""

    def adopt(self, data: Any, name: str) -> Instance:
        """Return the Python object `data` as an instance `name`, or raise :class:`InputError`."""

    def check(self, data: Any, solution: Any) -> float:
        """Return the objective value of `solution` on `data`, or raise ValueError if infeasible."""


class FiltersFiles(Protocol):
    """A problem for which not every file in a directory is an instance."""

    def recognises(self, path: Path) -> bool:
        """Return whether `path`, which was found in a directory, is an instance file."""


class TakesText(Protocol):
    """A problem that accepts a string as an instance, if it is not the name of a file."""

    takes_text: ClassVar[bool]


class TakesArrays(Protocol):
    """A problem whose instances are iterable, and so resemble a list of instances."""

    def is_one(self, source: object) -> bool:
        """Return whether `source` is a single instance."""


class Pooled(Protocol):
    """A problem that splits tables by row, and then samples its instances (tasks) from the rows."""

    def rows(self, tables: Sequence[Instance], tested: Sequence[Instance]) -> list[list[Instance]]:
        """Return the rows of `tables` and `tested`, or [] if each table is itself an instance."""

    def tasks(self, pools: Sequence[list[Instance]], seed: int) -> list[list[Instance]]:
        """Return tasks sampled from each list of rows in `pools`, linked by their rows' digests."""


class Joined(Protocol):
    """A problem whose instances are spread over several files."""

    def read_together(self, paths: Sequence[Path]) -> list[Instance]:
        """Return the instances that the files at `paths` define jointly."""


class Drawn(Protocol):
    """A problem with instances so small that equal ones are independent draws, not duplicates."""

    repeats_are_draws: ClassVar[bool]


class Referenced(Protocol):
    """A problem whose instances need a reference solution to be scored, but not to be solved."""

    def require_score(self, instance: Instance) -> None:
        """Raise :class:`InputError` if `instance` has no reference solution."""


@runtime_checkable
class Shown(Protocol):
    """A solution with a printable form."""

    def lines(self) -> list[str]:
        """Return the solution as lines of text."""


class WritesSolutions(Protocol):
    """A problem whose solutions have a standard file format."""

    @property
    def solution_suffix(self) -> str:
        """The file name suffix of that format."""

    def solution_text(self, outcome: Outcome) -> str:
        """Return the content of the solution file for `outcome`, which may have no solution."""
