"""Reading confidential instances into independent groups, without diagnostics that reveal them."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from algofit.core.errors import InputError
from algofit.core.instances import Instance, assign_groups
from algofit.core.problem import Problem
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.process_settings import make_reference_counted
from algofit.core.progress import Progress
from algofit.jobs.monitors import InstanceMonitor
from algofit.jobs.sources import Sources, read_scorable_instances


@make_reference_counted
@contextmanager
def suppress_diagnostics() -> Iterator[None]:
    """Suppress Python's warnings and all records of the ``algofit`` logger."""
    logger = logging.getLogger("algofit")

    def reject_record(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(reject_record)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(reject_record)


def describe_privacy_unit(problem: Problem, pattern: str | None) -> str:
    """Return a description of one group of :func:`read_groups` for `problem` and `pattern`."""
    if pattern:
        return f"the instances whose names give one match of {pattern!r}"
    if get_problem_capabilities(problem).repeats_are_draws:
        return "one instance, with all its rows"
    return "one file, or one instance given as an object"


def read_groups(problem: Problem, sources: Sources, pattern: str | None) -> list[Instance]:
    """Read `sources`, and group each instance by its name or file only. Errors name no instance.

    Duplicates and links do not merge groups here, because one added instance could then change
    many groups.
    """
    capabilities = get_problem_capabilities(problem)
    try:
        instances = read_scorable_instances(problem, sources, Progress(), lambda: None)
        is_sampled = capabilities.pooled is not None and capabilities.pooled.rows(instances, [])
    except InputError:
        raise _create_read_error(problem, sources) from None
    if is_sampled:
        raise InputError(
            "`epsilon` cannot sample tasks, as one row would be in many",
            "give several tables, each of which is an instance, and no option that samples",
        )
    # Instances from one file may all depend on the entire file, as when ballots are split into
    # elections.
    by_file = not (pattern or capabilities.repeats_are_draws)
    unlinked = [
        replace(instance, digest=_get_source_name(instance) if by_file else str(index), links=())
        for index, instance in enumerate(instances)
    ]
    try:
        return assign_groups(unlinked, pattern)
    except InputError:
        hint = "give a regular expression that matches every name"
        raise InputError(f"`group={pattern!r}` does not group the instances", hint) from None


def check_unchanged(instances: list[Instance]) -> None:
    """Raise :class:`InputError`, naming no file, if a file of `instances` has changed."""
    monitor = InstanceMonitor()
    monitor.watch_instances(instances)
    try:
        monitor.check_all()
    except InputError:
        raise InputError(
            "an instance file changed or disappeared during the job, so nothing was drawn; repeat "
            "the command on a copy of the files that nothing modifies"
        ) from None


def _get_source_name(instance: Instance) -> str:
    """Return the path of the one file that `instance` was read from, or else its name."""
    return str(instance.files[0].path) if len(instance.files) == 1 else instance.name


def _create_read_error(problem: Problem, sources: Sources) -> InputError:
    """Return a read error that reveals no data; it may name a missing path from `sources`."""
    takes_text = get_problem_capabilities(problem).takes_text
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        is_path = isinstance(source, str | os.PathLike) and not takes_text
        if is_path and not Path(str(source).removeprefix("@")).exists():
            return InputError(f"{source}: no such file or directory; check the path")
    return InputError(
        f"the instances cannot all be read as {problem.formats}, with these options",
        "`epsilon` does not say why, but the same command without it does",
    )
