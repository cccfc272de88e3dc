"""Instances, their groups, and the split into training and held-out groups."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.snapshots import FileSnapshot

SplitRule = Literal["random", "last"]

MIN_HELD_OUT_GROUPS = 5
"""The minimum number of held-out groups for a certificate."""

_HELD_OUT_FRACTION = 0.3
_MIN_TRAINING_GROUPS = 3


@dataclass(frozen=True, slots=True)
class Instance:
    """A problem instance with its metadata.

    Attributes
    ----------
    data
        The object that is passed to ``Family.run``.
    digest
        A hash of the content, equal for duplicates.
    group
        Instances with the same group are not independent. By default it is the digest.
    size
        The number of bytes that a run must read. The reading time is outside the time limit.
    links
        Hashes of its sources. Instances with a common source are in the same group.
    files
        Snapshots of the files that it was read from, which must not change during a job.
    definitions
        The classes and functions that ``data`` refers to, if it is the user's own object.
    """

    name: str
    data: Any = field(repr=False, compare=False)
    digest: str
    group: str = ""
    size: int = 0
    links: tuple[str, ...] = field(default=(), repr=False, compare=False)
    files: tuple[FileSnapshot, ...] = field(default=(), repr=False, compare=False)
    definitions: tuple[object, ...] = field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.name.isascii():  # JSON cannot hold the bytes of a file name that is not UTF-8
            encoded = self.name.encode(errors="surrogateescape")
            object.__setattr__(self, "name", encoded.decode(errors="backslashreplace"))
        if not self.group:
            object.__setattr__(self, "group", self.digest)


def hash_bytes(*parts: bytes) -> str:
    """Return a hash of `parts`, as 20 hexadecimal digits."""
    hasher = hashlib.blake2b(digest_size=10)
    for part in parts:
        hasher.update(len(part).to_bytes(8, "little"))
        hasher.update(part)
    return hasher.hexdigest()


def attach_snapshots(
    instances: Iterable[Instance], files: tuple[FileSnapshot, ...]
) -> list[Instance]:
    """Return `instances`, each with the snapshots of the `files` that it was read from."""
    return [replace(instance, files=files) for instance in instances]


def make_repeats_distinct(instances: Iterable[Instance]) -> list[Instance]:
    """Return `instances` with a distinct digest for each repeat, so repeats are independent."""
    counts: dict[str, int] = {}
    distinct_instances = []
    for instance in instances:
        count = counts[instance.digest] = counts.get(instance.digest, -1) + 1
        repeat_digest = hash_bytes(f"{instance.digest} {count}".encode()) if count else None
        distinct_instances.append(
            replace(instance, digest=repeat_digest, group=repeat_digest)
            if repeat_digest
            else instance
        )
    return distinct_instances


def assign_groups(instances: Sequence[Instance], pattern: str | None) -> list[Instance]:
    """Return `instances` with their groups set.

    Instances are in the same group if they have the same digest, a common link, or names with the
    same match of the regular expression `pattern`. The groups are merged by union-find.
    """
    parents: dict[str, str] = {}

    def find_root(key: str) -> str:
        while parents.setdefault(key, key) != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    if pattern:
        for instance in instances:
            if not (label := _match_group_label(instance.name, pattern)):
                hint = "give a pattern that matches every instance name, or '' for no groups"
                raise InputError(f"`group={pattern!r}` does not match {instance.name}", hint)
            parents[find_root(instance.digest)] = find_root(label)
    for instance in instances:
        for link in instance.links:
            parents[find_root(link)] = find_root(instance.digest)
    groups = (find_root(i.digest) if parents else i.digest for i in instances)
    pairs = zip(instances, groups, strict=True)
    return [i if i.group == group else replace(i, group=group) for i, group in pairs]


def compute_fingerprints(instance: Instance, pattern: str | None) -> set[str]:
    """Return the hashes by which a later job recognizes `instance` or its group under `pattern`."""
    label = _match_group_label(instance.name, pattern) if pattern else None
    fingerprints = {instance.digest, *instance.links}
    if label:
        fingerprints.add(hash_bytes(label.encode()))
    return fingerprints


def _match_group_label(name: str, pattern: str) -> str | None:
    try:
        match = re.search(pattern, name.rpartition("/")[2]) or re.search(pattern, name)
    except re.error as error:
        raise InputError(f"`group={pattern!r}` is not a regular expression: {error}") from None
    return "group " + ("/".join(match.groups("")) or match.group()) if match else None


def group_instances(instances: Iterable[Instance]) -> list[list[Instance]]:
    """Return `instances` partitioned by group, in order of first appearance."""
    groups: dict[str, list[Instance]] = {}
    for instance in instances:
        groups.setdefault(instance.group, []).append(instance)
    return list(groups.values())


def compute_group_weights(groups: Sequence[str]) -> NDArray[np.float64]:
    """Return 1 / group size for each label in `groups`, so that all groups have equal weight."""
    if len(set(groups)) == len(groups):
        return np.ones(len(groups))
    sizes = Counter(groups)
    return np.array([1 / sizes[group] for group in groups])


def split_instances(
    instances: Sequence[Instance],
    rule: SplitRule,
    rng: np.random.Generator,
    used_groups: Collection[str] = (),
) -> tuple[list[Instance], list[Instance]]:
    """Split `instances` by group, and return the training set and the held-out set.

    `rule` holds out random groups, or the last ones in name order. `used_groups`, on which an
    earlier search has trained, are never held out. With too few groups, nothing is held out.
    """
    if rule == "random":
        min_digests: dict[str, str] = {}
        for instance in instances:
            if instance.digest < min_digests.setdefault(instance.group, instance.digest):
                min_digests[instance.group] = instance.digest
        order = np.argsort(np.array(list(min_digests.values()), bytes))[
            rng.permutation(len(min_digests))
        ]
        groups = np.array(list(min_digests), object)[order].tolist()
    else:
        by_name = sorted(
            instances, key=lambda instance: make_natural_sort_key(instance.name), reverse=True
        )
        groups = list(dict.fromkeys(instance.group for instance in by_name))[::-1]
    unused_groups = (
        [group for group in groups if group not in used_groups] if used_groups else groups
    )
    count = min(
        max(MIN_HELD_OUT_GROUPS, round(_HELD_OUT_FRACTION * len(groups))), len(unused_groups)
    )
    held_out = set(
        unused_groups[len(unused_groups) - count :]
        if len(groups) - count >= _MIN_TRAINING_GROUPS
        else ()
    )
    train: list[Instance] = []
    test: list[Instance] = []
    for instance in instances:
        if instance.group in held_out:
            test.append(instance)
        else:
            train.append(instance)
    return train, test


def make_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key for `name` under which ``day9`` precedes ``day10``."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
