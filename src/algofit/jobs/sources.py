"""Reading instances from paths and objects, and the train-test split."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core import instances as grouping
from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.files import find_files
from algofit.core.instances import (
    Instance,
    SplitRule,
    attach_snapshots,
    compute_fingerprints,
    make_repeats_distinct,
)
from algofit.core.problem import Problem
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.progress import Progress
from algofit.core.snapshots import take_snapshots
from algofit.core.spill_file import SpillFile
from algofit.problems.anything import AnyFile
from algofit.storage.record import Record

type Sources = Any
"""A file, a directory, ``"@list.txt"``, an instance as an object, or an iterable of these."""

_MAX_LISTED_NAMES = 5


def read_instances(
    problem: Problem,
    sources: Sources,
    progress: Progress,
    check_budget: Callable[[], None] = lambda: None,
    label: str = "instance",
    allow_repeats: bool = False,
) -> list[Instance]:
    """Read the instances of `problem` from `sources`.

    `check_budget` is called before each file. An in-memory instance is named by `label` and its
    index. A file that is listed twice is read twice only if `allow_repeats`.
    """
    capabilities = get_problem_capabilities(problem)
    instances: list[Instance] = []
    paths: dict[Path, Path] = {}
    skipped_files: list[Path] = []
    spill_file = SpillFile()
    is_collection = (
        isinstance(sources, Iterable)
        and not isinstance(sources, str)
        and not hasattr(sources, "edges")
        and not capabilities.is_single_instance(sources)
    )
    source_list = list(sources) if is_collection else [sources]
    as_objects = capabilities.takes_text and _are_strings_instances(
        source_list, isinstance(sources, list)
    )
    for index, source in enumerate(source_list):
        if isinstance(source, Instance):
            instances.append(source)
        elif isinstance(source, os.PathLike) or (isinstance(source, str) and not as_objects):
            files, unrecognized_files = find_files(
                source if isinstance(source, str) else Path(source), capabilities.is_instance_file
            )
            skipped_files += unrecognized_files
            for path in files:
                if paths.setdefault(path.resolve(), path) is path or allow_repeats:
                    progress.stage(f"Reading instances: {len(instances)}")
                    check_budget()
                    if not capabilities.read_files:
                        instances += spill_file.spill_if_needed(_read_file(problem, path))
        else:
            instances.append(problem.adopt(source, f"{label} {index}"))
    if capabilities.read_files and paths:
        snapshots = take_snapshots(paths.values())
        instances += attach_snapshots(capabilities.read_files(list(paths.values())), snapshots)
    if capabilities.repeats_are_draws and not paths:
        instances = make_repeats_distinct(instances)
    # Two files can yield the same instances, such as a map and its scenario file.
    if len(paths) > 1 and not allow_repeats:
        instances = list({(i.name, i.digest): i for i in instances}.values())
    if skipped_files:
        more = (
            f" and {len(skipped_files) - _MAX_LISTED_NAMES} more"
            if len(skipped_files) > _MAX_LISTED_NAMES
            else ""
        )
        names = ", ".join(map(str, skipped_files[:_MAX_LISTED_NAMES]))
        progress.warn(f"Skipped as not {problem.formats}: {names}{more}.")
    if not instances:
        if not source_list:
            raise InputError(f"no instances were given; add a PATH with {problem.formats}")
        locations = ", ".join(map(str, source_list[:_MAX_LISTED_NAMES]))
        raise InputError(f"no instances in {locations}; give {problem.formats}")
    return instances


def read_scorable_instances(
    problem: Problem,
    sources: Sources,
    progress: Progress,
    check_budget: Callable[[], None] = lambda: None,
    label: str = "instance",
    allow_repeats: bool = False,
) -> list[Instance]:
    """Call :func:`read_instances`, and raise if an instance lacks a reference for scoring."""
    instances = read_instances(problem, sources, progress, check_budget, label, allow_repeats)
    if require_reference := get_problem_capabilities(problem).require_reference:
        for instance in instances:
            require_reference(instance)
    return instances


def _read_file(problem: Problem, path: Path) -> list[Instance]:
    """Return the instances in `path`, each with a snapshot that is no newer than its data."""
    if isinstance(problem, AnyFile):  # its instance is the snapshot, so the file is hashed once
        return problem.read(path)
    snapshots = take_snapshots([path])
    return attach_snapshots(problem.read(path), snapshots)


def _are_strings_instances(sources: list[Any], is_list: bool) -> bool:
    """Return whether the strings in `sources` are instance data rather than paths.

    A single string that is not in a list, as the command line passes it, is always a path.
    """
    texts = [source.removeprefix("@") for source in sources if isinstance(source, str)]
    return (is_list or len(texts) > 1) and not any(map(os.path.exists, texts))


def split_instances(
    problem: Problem,
    instances: list[Instance],
    test_instances: list[Instance],
    rule: SplitRule,
    pattern: str | None,
    seed: int,
    progress: Progress,
    start: Record | None = None,
) -> tuple[list[Instance], list[Instance], bool]:
    """Return the grouped training and held-out instances, and whether they are sampled tasks.

    `test_instances` are held out if there are any; otherwise `rule` selects the held-out groups.
    `pattern` is the regular expression that assigns groups. A group on which the fit `start` was
    trained is never held out.
    """
    if rule not in ("random", "last"):
        raise make_unknown_name_error("split", rule, ["random", "last"])
    progress.stage("Splitting the instances")
    pooled = get_problem_capabilities(problem).pooled
    rows = pooled.rows(instances, test_instances) if pooled else []
    instances, test_instances = rows or (instances, test_instances)
    grouped = grouping.assign_groups(instances + test_instances, pattern)
    trained_groups = find_trained_groups(start, grouped) if start else set()
    if not test_instances:
        train, held_out = grouping.split_instances(
            grouped, rule, np.random.default_rng(seed), trained_groups
        )
    else:
        held_out = [
            instance
            for instance in grouped[len(instances) :]
            if instance.group not in trained_groups
        ]
        if dropped_count := len(test_instances) - len(held_out):
            progress.warn(
                f"Excluded from `test` because `start` was trained on them: {dropped_count:,}."
            )
        held_out_groups = {instance.group for instance in held_out}
        train = [
            instance
            for instance in grouped[: len(instances)]
            if instance.group not in held_out_groups
        ]
        if not train:
            raise InputError(
                "every instance is also in `test` or its groups", "add training instances"
            )
        if overlap_count := len(instances) - len(train):
            progress.warn(
                f"Excluded from training for being in `test` or its groups: {overlap_count:,}."
            )
    if rows and pooled:
        train, held_out = pooled.tasks([train, held_out], seed)
    progress.note(f"Instances: {len(train):,} for training, {len(held_out):,} held out.")
    return train, held_out, bool(rows)


def find_trained_groups(record: Record, instances: Iterable[Instance]) -> set[str]:
    """Return the groups of `instances` on which the fit with `record` was trained."""
    trained_on = frozenset(record.trained_on)
    return {i.group for i in instances if compute_fingerprints(i, record.job.group) & trained_on}


def reserve_instances(train: list[Instance], seed: int) -> tuple[list[Instance], list[Instance]]:
    """Split `train` into instances for validating networks and instances reserved to train them.

    With too few groups nothing is reserved, and `train` serves both purposes.
    """
    if len(grouping.group_instances(train)) < 2 * grouping.MIN_HELD_OUT_GROUPS:
        return train, []
    return grouping.split_instances(train, "random", np.random.default_rng([seed, 4]))
