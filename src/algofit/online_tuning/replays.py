"""Identifying, by content, the instances of a replay that a stream has already processed."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from algofit.core.instances import Instance, hash_bytes, make_repeats_distinct
from algofit.online_tuning.record import TunerStats

NO_INSTANCE, UNKNOWN_INSTANCE = 0, 1
"""The keys of a round that had no instance, and of one that 0.4.0 stored without a key."""

_MIN_REPEAT_COUNT = 5  # with at least this many repeated values, equality may be coincidental
_FALSE_MATCH_PROBABILITY = 1e-3


def compute_keys(instances: Sequence[Instance], are_draws: bool = False) -> list[int]:
    """Return a 64-bit hash of the content of each of `instances`.

    If `are_draws`, the reader has given each repeated draw its own digest, which is undone here.
    """
    digests = [instance.digest for instance in instances]
    for source in _split_by_source(instances) if are_draws else ():
        indices_by_data: dict[str, list[int]] = {}
        for index in source:
            indices_by_data.setdefault(repr(instances[index].data), []).append(index)
        for indices in indices_by_data.values():
            first = instances[indices[0]]
            for index, draw in zip(
                indices, make_repeats_distinct([first] * len(indices)), strict=True
            ):
                if draw.digest == digests[index]:
                    digests[index] = first.digest
    return [int(hash_bytes(text.encode())[:16], 16) for text in digests]


def find_new_indices(
    history: Sequence[int], instances: Sequence[Instance], keys: Sequence[int], are_draws: bool
) -> list[int]:
    """Return the indices of the `instances`, whose keys are `keys`, that `history` does not cover.

    This is a multiset difference: each past round accounts for one instance with its key.
    """
    is_matchable = np.ones(len(keys), bool)
    if are_draws:
        draws = _DrawHistory(history)
        for source in _split_by_source(instances):
            is_matchable[source] = draws.find_matchable([keys[index] for index in source])
    remaining, new_indices = Counter(history), []
    for index, key in enumerate(keys):
        if is_matchable[index] and remaining[key]:
            remaining[key] -= 1
        else:
            new_indices.append(index)
    return new_indices


class _DrawHistory:
    """Past draws, such as anonymous buyers' values, that a new draw can equal by chance."""

    def __init__(self, history: Sequence[int]) -> None:
        self._keys = [key for key in history if key > UNKNOWN_INSTANCE]
        self._counts = Counter(self._keys)
        self._sums = np.array([0, *self._keys], np.uint64).cumsum()  # modulo 2**64
        self._equal_pair_count = _count_equal_pairs(self._counts)
        self._windows: dict[int, set[int]] = {}

    def find_matchable(self, keys: list[int]) -> np.ndarray:
        """Return, for the `keys` of one file or list, where an equal past draw is the same draw.

        If values seldom repeat, that is everywhere. Otherwise it is so only if the source is a
        permutation of consecutive rounds, or within a sequence that is too long to recur by chance.
        """
        counts, size, past_size = Counter(keys), len(keys), len(self._keys)
        repeat_count = size - len(counts) + past_size - len(self._counts)
        if repeat_count < _MIN_REPEAT_COUNT or not past_size:
            return np.ones(size, bool)
        if np.array(keys, np.uint64).sum() in self._sums[size:] - self._sums[:-size]:
            return np.ones(size, bool)
        pair_count = math.comb(size, 2) + math.comb(past_size, 2)
        entropy = math.log(pair_count / (_count_equal_pairs(counts) + self._equal_pair_count))
        surprisal = math.log(size * past_size / _FALSE_MATCH_PROBABILITY)
        length = min(math.ceil(surprisal / entropy) if entropy else size, size, past_size)
        if length not in self._windows:
            self._windows[length] = set(_hash_windows(self._keys, length))
        is_matchable = np.zeros(size, bool)
        for start, window in enumerate(_hash_windows(keys, length)):
            is_matchable[start : start + length] |= window in self._windows[length]
        return is_matchable


def _count_equal_pairs(counts: Counter[int]) -> int:
    return sum(math.comb(count, 2) for count in counts.values())


def _hash_windows(keys: list[int], length: int) -> list[int]:
    return [hash(tuple(keys[start : start + length])) for start in range(len(keys) - length + 1)]


def _split_by_source(instances: Sequence[Instance]) -> list[list[int]]:
    """Return the indices of the rows of each file, which are named FILE#ROW, or of the objects."""
    groups = groupby(range(len(instances)), lambda index: instances[index].name.rpartition("#")[0])
    return [list(indices) for _, indices in groups]


def find_legacy_rounds(stats: TunerStats, digests: Sequence[str]) -> dict[int, int]:
    """Return the index in `digests` of each round that the hash chain of 0.4.0 identifies.

    That chain recognizes only all the instances of one or more replays, in their original order.
    """
    checkpoints = {0: ""} | stats.starts
    matches: dict[int, int] = {}
    offset = 0
    for start, chain in checkpoints.items():
        # After one replay is recognized, the next may follow it in `digests`.
        for first in {0, offset} if start not in matches else ():
            link = chain
            for count, name in enumerate(digests[first : first + max(checkpoints) - start], 1):
                link = extend_chain(link, name)
                if checkpoints.get(start + count) == link:
                    matches |= {start + step: first + step for step in range(count)}
                    offset = first + count
    return matches


def create_legacy_keys(stats: TunerStats) -> list[int]:
    """Return the keys of the rounds that 0.4.0 stored, and close the hash chain in `stats`."""
    stats.starts = stats.starts | {stats.rounds: stats.chain}
    keys, chain = list[int](), ""
    for end, expected in sorted(stats.starts.items()):
        count = end - len(keys)
        for _ in range(count):
            chain = extend_chain(chain, "")
        keys += [NO_INSTANCE if chain == expected else UNKNOWN_INSTANCE] * count
        chain = expected
    return keys


def extend_chain(chain: str, name: str) -> str:
    """Return the hash of a sequence of digests, given the `chain` of all but the last, `name`."""
    return hash_bytes(chain.encode(), name.encode())
