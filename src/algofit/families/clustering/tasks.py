"""Small clustering tasks, sampled from the rows of large tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.core.instances import Instance, hash_bytes
from algofit.pieces.landscape import Ints

DEFAULT_TASK_COUNT = 200

_DEFAULT_POINT_COUNT, _MAX_DEFAULT_CLASSES = 100, 10
_MIN_POINTS, _MAX_OPTION_VALUE = 4, 100_000
_MAX_ROW_FRACTION = 0.8  # of the rows available to a task, so that tasks differ
_HELD_OUT_FRACTION = 0.3


class _Row(NamedTuple):
    table: Instance
    number: int


class _Pool(NamedTuple):
    """A subset of one table's rows: their indices by class, and their digests by index."""

    table: Instance
    classes: list[Ints]
    digests: dict[int, str]


def split_into_rows(table: Instance) -> list[Instance]:
    """Return one instance per row of `table`. Rows with equal features have equal digests."""
    table_key = b"" if table.data.columns else table.digest.encode()
    return [
        Instance(
            f"{table.name}#{number + 1}", _Row(table, number), hash_bytes(table_key, row.tobytes())
        )
        for number, row in enumerate(table.data.table)
    ]


@dataclass(frozen=True)
class TaskSampler:
    """Samples `tasks` tasks of `points` points from `classes` classes. None means the default."""

    points: int | None
    classes: int | None
    tasks: int | None

    def __post_init__(self) -> None:
        for name, minimum in (("points", _MIN_POINTS), ("classes", 2), ("tasks", 0)):
            value = getattr(self, name)
            if value is not None and not minimum <= value <= _MAX_OPTION_VALUE:
                raise InputError(
                    f"`{name}={value}` is not allowed", f"use {minimum} to {_MAX_OPTION_VALUE:,}"
                )

    def should_sample(self, table_count: int) -> bool:
        """Return whether to sample tasks from `table_count` tables, instead of using them whole."""
        is_requested = any((self.points, self.classes, self.tasks))
        return self.tasks != 0 and (table_count == 1 or is_requested)

    def draw_tasks(self, splits: Sequence[list[Instance]], seed: int) -> list[list[Instance]]:
        """Return equal-sized tasks for each of `splits`: training rows, then any held-out rows."""
        pools = [self._build_pools(rows) for rows in splits]
        max_size = min(
            self._compute_max_task_size(pool) for split_pools in pools for pool in split_pools
        )
        if max_size < max(self.points or 0, _MIN_POINTS):
            hint = "lower `points`, or add rows" if max_size >= _MIN_POINTS else "add rows"
            raise InputError(
                f"after the split, the rows allow tasks of only {max_size} points; {hint}"
            )
        size = self.points or min(max_size, _DEFAULT_POINT_COUNT)
        count = self.tasks or DEFAULT_TASK_COUNT
        held_out_count = round(_HELD_OUT_FRACTION * count) if len(pools) > 1 and pools[1] else 0
        tasks, first = [], 1
        for split_pools, split_task_count in zip(
            pools, (count - held_out_count, held_out_count), strict=False
        ):
            numbers = range(first, first + split_task_count)
            tasks.append(
                [
                    self._sample_task(split_pools[n % len(split_pools)], size, n, seed)
                    for n in numbers
                ]
            )
            first += split_task_count
        return tasks

    def _build_pools(self, rows: list[Instance]) -> list[_Pool]:
        members = defaultdict[Instance, dict[int, str]](dict)
        for row in rows:
            members[row.data.table][row.data.number] = row.digest
        pools = []
        for table, digests in members.items():
            numbers, labels = np.array(list(digests)), table.data.labels
            row_labels = np.zeros_like(numbers) if labels is None else labels[numbers]
            order = np.argsort(row_labels, kind="stable")
            classes = np.split(numbers[order], np.flatnonzero(np.diff(row_labels[order])) + 1)
            if len(classes) < (self.classes or (1 if labels is None else 2)):
                cause = "too few labels" if labels is not None else "no labels"
                hint = "lower `classes`" if self.classes else "check `label` and `split`"
                raise InputError(f"{table.name}: its split rows have {cause}; {hint}")
            pools.append(_Pool(table, classes, digests))
        return pools

    def _get_class_count(self, pool: _Pool) -> int:
        return self.classes or min(len(pool.classes), _MAX_DEFAULT_CLASSES)

    def _compute_max_task_size(self, pool: _Pool) -> int:
        return int(
            _MAX_ROW_FRACTION * len(pool.digests) * self._get_class_count(pool) / len(pool.classes)
        )

    def _sample_task(self, pool: _Pool, size: int, number: int, seed: int) -> Instance:
        """Return task `number`: up to `size` uniformly drawn rows of randomly chosen classes."""
        rng = np.random.default_rng([seed, 7, number])
        chosen = rng.choice(len(pool.classes), self._get_class_count(pool), replace=False)
        rows = np.concatenate([pool.classes[label] for label in chosen])
        rows = rng.choice(rows, min(size, len(rows)), replace=False)
        points, name = pool.table.data.take_rows(rows), f"{pool.table.name}#task {number}"
        task_digest = hash_bytes(points.digest.encode(), str(number).encode())
        return Instance(name, points, task_digest, links=tuple(map(pool.digests.__getitem__, rows)))
