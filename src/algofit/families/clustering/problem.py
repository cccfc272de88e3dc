"""The clustering problem: reading, sampling, generating and validating instances."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.formatting import format_truncated_list
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.families.clustering.points import Points
from algofit.families.clustering.readers import SUFFIXES, adopt_points, read_points
from algofit.families.clustering.tasks import TaskSampler, split_into_rows
from algofit.pieces.landscape import Ints

_SIZES = range(8, 1_000_001)
_MIN_ROWS_FOR_INDEX_CHECK, _MAX_SHOWN_LABELS = 10, 40


class Labels(list[int]):
    """The cluster of each point, numbered from 0 in order of appearance."""

    def lines(self) -> list[str]:
        """Return one line that shows the first labels."""
        return [f"  clusters: {format_truncated_list(self, _MAX_SHOWN_LABELS, ' ')}"]


def generate_rings_and_disks(size: int, rng: np.random.Generator) -> str:
    """Return a CSV of two concentric rings and two touching disks (Balcan, Dick and Lang)."""
    labels, angles = np.arange(size) % 4, rng.uniform(0, 2 * np.pi, size)
    radii = np.where(labels < 2, 0.4 + 0.4 * labels, 0.4 * np.sqrt(rng.random(size)))
    centres = np.array([[0, 0], [0, 0], [1.5, 0.4], [1.5, -0.4]])[labels]
    return _format_csv(centres + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], labels)


def generate_blobs(size: int, rng: np.random.Generator) -> str:
    """Return a CSV of `size` points in nine Gaussian clusters on a grid."""
    labels = np.arange(size) % 9
    return _format_csv(5 * np.c_[labels // 3, labels % 3] + rng.normal(size=(size, 2)), labels)


def _format_csv(points: np.ndarray, labels: Ints) -> str:
    rows = (f"{x:.6f},{y:.6f},{label}" for (x, y), label in zip(points, labels, strict=True))
    return "\n".join(["x,y,label", *rows, ""])


@dataclass(frozen=True)
class ClusteringProblem:
    """Partition points into a given number of clusters.

    Attributes
    ----------
    label, ignore, width
        The label column, other non-feature columns, and the training tables' column count.
    has_explicit_columns
        Whether the user named the feature columns.
    needs_labels
        Whether scoring requires labels. None: only if another instance has labels.
    score
        Returns the score of a clustering of the points, or None if it cannot be computed.
    """

    label: str | None
    ignore: Sequence[str]
    width: int | None
    has_explicit_columns: bool
    needs_labels: bool | None
    sampler: TaskSampler
    score: Callable[[Points, Ints], float | None]

    formats: ClassVar = "CSV or NumPy tables of features or distances"
    solution_suffix: ClassVar = ".labels.csv"
    generators: ClassVar[Mapping[str, Generator]] = {
        "rings": Generator(generate_rings_and_disks, ".csv", 400, "points", _SIZES),
        "blobs": Generator(generate_blobs, ".csv", 180, "points", _SIZES),
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in SUFFIXES and not path.name.endswith(self.solution_suffix)

    def read(self, path: Path) -> list[Instance]:
        return [
            self._build_instance(read_points(path, self.label, self.ignore, self.width), str(path))
        ]

    def is_one(self, source: object) -> bool:
        if isinstance(source, tuple) and len(source) == 2:
            is_column = getattr(source[1], "shape", ())[1:] == (1,)
            return self.is_one(source[0]) and (is_column or not self.is_one(source[1]))
        return getattr(source, "ndim", 0) == 2 or hasattr(source, "columns")

    def adopt(self, data: Any, name: str) -> Instance:
        return self._build_instance(
            adopt_points(data, name, self.label, self.ignore, self.width), name
        )

    def _build_instance(self, points: Points, name: str) -> Instance:
        """Wrap `points`, rejecting a row-number feature, which leaks a sorted table's labels."""
        if (
            len(points) >= _MIN_ROWS_FOR_INDEX_CHECK
            and len(points.columns) > 1
            and not self.has_explicit_columns
        ):
            is_row_number = (np.diff(points.table, axis=0) == 1).all(axis=0)
            if is_row_number.any():
                column = points.columns[is_row_number.argmax()]
                hint = "name it with `ignore`, or the features with `columns`"
                raise InputError(f"{name}: column {column} is a row number; {hint}")
        return Instance(name, points, points.digest)

    def require_score(self, instance: Instance) -> None:
        if self.needs_labels and instance.data.labels is None:
            missing = f"no column is named {self.label}" if self.label else "has no labels"
            raise InputError(f"{instance.name}: {missing}", "name their column with `label`")

    def rows(self, tables: Sequence[Instance], tested: Sequence[Instance]) -> list[list[Instance]]:
        if self.needs_labels is None and any(t.data.class_count for t in (*tables, *tested)):
            for table in (*tables, *tested):
                replace(self, needs_labels=True).require_score(table)
        if not self.sampler.should_sample(len(tables)):
            return []
        return [
            [row for table in split for row in split_into_rows(table)] for split in (tables, tested)
        ]

    def tasks(self, pools: Sequence[list[Instance]], seed: int) -> list[list[Instance]]:
        return self.sampler.draw_tasks(pools, seed)

    def check(self, data: Points, solution: Sequence[int]) -> float:
        if len(solution) != len(data) or min(solution) < 0:
            raise ValueError("not every point has a cluster")
        return self.score(data, np.array(solution)) or 0.0

    def solution_text(self, outcome: Outcome) -> str:
        return "\n".join(["cluster", *map(str, outcome.solution or ()), ""])
