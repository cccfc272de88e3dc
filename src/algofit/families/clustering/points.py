"""A clustering instance, as validated arrays that kernels can use without checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.instances import hash_bytes
from algofit.pieces.landscape import Floats, Ints
from algofit.readers.names import require_consistent_names

_MAX_MAGNITUDE = 1e100
_RELATIVE_TOLERANCE = 1e-6  # of the largest distance


@dataclass(frozen=True, eq=False)
class Points:
    """Feature rows or a distance matrix.

    Attributes
    ----------
    labels
        The true classes, numbered from 0 in order of appearance, if they are known.
    columns
        The feature names; empty for a distance matrix.
    unused
        The names of the source table's other columns.
    is_sample, all_classes
        Whether the rows were sampled from a larger table, and that table's class count.
    """

    table: Floats
    labels: Ints | None
    columns: tuple[str, ...]
    unused: tuple[str, ...] = ()
    is_sample: bool = False
    all_classes: int | None = None

    @classmethod
    def from_table(
        cls,
        table: Any,
        labels: Any,
        name: str,
        columns: Sequence[str] = (),
        all_columns: Sequence[str] = (),
    ) -> Points:
        """Validate `table`. If square and symmetric with a zero diagonal, it holds distances.

        `columns` names the columns of `table`, and `all_columns` those of its source. `name` is
        used in error messages.
        """
        try:
            array = np.ascontiguousarray(table, float) + 0.0  # adding 0.0 turns -0.0 into 0.0
        except TypeError, ValueError:
            hint = "pass a dense array or a path, or name columns of text with `ignore`"
            raise InputError(f"{name} is not a table of numbers; {hint}") from None
        if array.ndim != 2 or len(array) < 2 or not array.size:
            raise InputError(f"{name} has the shape {array.shape}; give two rows or more")
        columns = columns or make_column_names(array.shape[1])
        if not (is_finite := np.abs(array) < _MAX_MAGNITUDE).all():
            row, column = np.argwhere(~is_finite)[0]
            location = f"row {row + 1}, column {columns[column]}"
            raise InputError(f"{name}: {location} is not finite; fill it in")
        codes = None if labels is None else _encode_labels(np.asarray(labels), len(array), name)
        unused = tuple(sorted({*all_columns} - {*columns}))
        tolerance = _RELATIVE_TOLERANCE * abs(array.max())
        if len(array) != array.shape[1] or np.abs(array.diagonal()).max() > tolerance:
            return cls(array, codes, tuple(columns), unused)
        if array.min() < -tolerance or not np.allclose(array, array.T, rtol=1e-5, atol=tolerance):
            hint = "make it symmetric, with no negative entry"
            raise InputError(f"{name} looks like a matrix of distances; {hint}")
        np.fill_diagonal(array, 0)
        return cls(np.abs(array + array.T) / 2, codes, (), unused)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def class_count(self) -> int | None:
        """The number of distinct labels, or None without labels."""
        return None if self.labels is None else int(self.labels.max()) + 1

    @cached_property
    def digest(self) -> str:
        """A hash that ignores the labels and the order of feature rows."""
        rows = self.table[np.lexsort(self.table.T)] if self.columns else self.table
        return hash_bytes(rows.tobytes())

    def take_rows(self, rows: Ints) -> Points:
        """Return the points at the indices `rows`, marked as a sample."""
        table = self.table[rows] if self.columns else self.table[np.ix_(rows, rows)]
        labels = None if self.labels is None else encode_by_appearance(self.labels[rows])
        return replace(
            self, table=table, labels=labels, is_sample=True, all_classes=self.class_count
        )

    def compute_error(self, clusters: Ints) -> float:
        """Return the fraction of points mislabelled under the best matching of `clusters`."""
        return float(self.compute_errors(clusters[None])[0])

    def compute_errors(self, clusterings: Ints) -> NDArray[np.float64]:
        """Return :meth:`compute_error` for each row of `clusterings`."""
        from scipy.optimize import linear_sum_assignment

        assert self.labels is not None
        class_count, correct_counts = int(self.labels.max()) + 1, []
        sizes = ((clusterings.max(axis=1) + 1) * class_count).tolist()
        for cells, size in zip(clusterings * class_count + self.labels, sizes, strict=True):
            counts = np.bincount(cells, None, size).reshape(-1, class_count)
            correct_counts.append(
                sum(counts[linear_sum_assignment(counts, maximize=True)].tolist())
            )
        return np.asarray(1 - np.array(correct_counts) / len(self))


def _encode_labels(labels: NDArray[Any], row_count: int, name: str) -> Ints:
    if labels.shape not in ((row_count,), (row_count, 1)):
        raise InputError(f"{name} has {row_count} rows; give as many labels")
    texts = labels.astype(str).ravel()
    if (is_missing := np.isin(texts, ("", "nan", "<NA>"))).any():
        row = is_missing.argmax()
        raise InputError(f"{name}: row {row + 1} has no label; give one, or remove the row")
    require_consistent_names(texts.tolist(), "label", name)
    return encode_by_appearance(texts)


def make_column_names(count: int) -> list[str]:
    """Return the names "1" to `count` for unnamed columns."""
    return [str(number + 1) for number in range(count)]


def encode_by_appearance(names: NDArray[Any]) -> Ints:
    """Return an integer code for each of `names`, from 0 in order of first appearance."""
    _, first_indices, codes = np.unique(names, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[codes]
