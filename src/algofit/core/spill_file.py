"""Spilling instance data to a temporary file when it takes too much memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import IO, Any

import psutil

from algofit.core.instances import Instance

MEMORY_ALLOWANCE_BYTES = 200 * 2**20
"""How much reading may increase the resident memory before instance data is spilled."""

_MIN_SPILLED_BYTES = 1000  # spilling a smaller instance saves too little memory


@dataclass(frozen=True, slots=True)
class _SpilledInstance(Instance):
    """An instance whose ``data`` attribute is unset, and is read from disk on each access."""

    data: Any = field(init=False, repr=False, compare=False)
    fetch: Callable[[], Any] = field(kw_only=True, repr=False, compare=False)

    def __getattr__(self, name: str) -> Any:
        if name != "data":
            raise AttributeError(name)
        return self.fetch()


class SpillFile:
    """Stores the data of the instances that are read after the memory allowance is exceeded.

    The file is anonymous, so no other process can read it. It is deleted when the last spilled
    instance is garbage-collected.
    """

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._max_resident_bytes = self._process.memory_info().rss + MEMORY_ALLOWANCE_BYTES
        self._is_over_limit = False

    def spill_if_needed(self, instances: list[Instance]) -> list[Instance]:
        """Return the `instances` of one file, spilled if the allowance is exceeded and it helps."""
        was_over_limit = self._is_over_limit
        self._is_over_limit = (
            was_over_limit or self._process.memory_info().rss >= self._max_resident_bytes
        )
        try:
            if was_over_limit and _should_spill(instances):
                return list(map(self._spill_instance, instances))
        except OSError, pickle.PicklingError, AttributeError, TypeError:
            pass  # the disk is full or the data cannot be pickled, so it stays in memory
        return instances

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _spill_instance(self, instance: Instance) -> Instance:
        content, start = _serialize_data(instance.data), self._file.tell()
        if self._file.write(content) < len(content):
            return instance
        return _SpilledInstance(
            instance.name,
            digest=instance.digest,
            group=instance.group,
            size=instance.size,
            links=instance.links,
            files=instance.files,
            fetch=partial(self._read_data, start, len(content)),
        )

    def _read_data(self, start: int, length: int) -> Any:
        return pickle.loads(os.pread(self._file.fileno(), length, start))


def _serialize_data(data: Any) -> bytes:
    return pickle.dumps(data, pickle.HIGHEST_PROTOCOL)


def _should_spill(instances: list[Instance]) -> bool:
    """Return whether `instances` are large and mostly unshared, unlike queries on one map."""
    sample = [instance.data for instance in instances[:2]]
    unshared_bytes = len(_serialize_data(sample)) - len(_serialize_data(sample[1:]))
    return unshared_bytes >= max(_MIN_SPILLED_BYTES, len(_serialize_data(sample[:1])) / 2)


class LazySequence[Item](Sequence[Item]):
    """The values of `function` on `items`, computed on each access and not cached."""

    def __init__(self, function: Callable[[Any], Item], items: Sequence[Any]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return map(self._function, self._items)

    def __getitem__(self, index: Any) -> Any:
        selected = self._items[index]
        return (
            LazySequence(self._function, selected)
            if isinstance(index, slice)
            else self._function(selected)
        )


def get_instance_data(instances: Sequence[Instance]) -> Sequence[Any]:
    """Return the data of `instances` as a lazy sequence, so that spilled data stays on disk."""
    return LazySequence(attrgetter("data"), instances)
