"""Resolution of user arguments into a family, a metric, a configuration space and workers."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import psutil

from algofit.core.errors import InputError, make_unknown_name_error, validate_integer
from algofit.core.family import Family, UsersCode
from algofit.core.metric import Aggregate, Metric
from algofit.core.registry import list_family_names, make_family
from algofit.core.space import Configuration, Space, Value
from algofit.runs.capabilities import get_capabilities
from algofit.runs.cluster import connect_to_cluster, count_cluster_threads
from algofit.runs.dispatch import Workers
from algofit.runs.run import format_changes
from algofit.storage.directory import RECORD_FILE

if TYPE_CHECKING:
    from algofit.storage.record import StoredSpace


def resolve_family(family: str | Family, options: Mapping[str, Any], space: Any = None) -> Family:
    """Return the validated family object for `family`.

    `family` is a registered name (with `options` as its fields), ``FILE.py:FUNCTION``, or a family
    object. `space` is allowed only for a family that runs user code.
    """
    if isinstance(family, str) and ":" in family:
        family = cast(UsersCode, make_family("function")).with_code(family)
    if isinstance(family, str):
        family = make_family(family, options)
        capabilities = get_capabilities(family)
        if capabilities.selecting:
            raise InputError(f"a {family.name} must be learned first; use: algofit select")
        if composite := capabilities.composite:  # code passed as an option is trusted
            family = cast(Family, composite.with_codes(composite.codes(unnamed=True)))
    elif not is_dataclass(family) or isinstance(family, type):
        hint = "give a name from 'algofit list', or mark a function with @algofit.family"
        raise InputError(f"{family!r} is not a family; {hint}")
    elif options:
        raise InputError(f"{next(iter(options))} is not an argument; set options on the family")
    if not (user_code := get_capabilities(family).user_code):
        if space is not None:
            raise InputError(f"{family.name} has a built-in space", "omit `space`, and use `fix`")
        return family
    if space is not None:
        from algofit.spaces import to_space

        user_code = user_code.with_space(to_space(space))
    user_code.check()
    return user_code


def is_fit_directory(argument: object) -> TypeGuard[str | os.PathLike[str]]:
    """Return whether `argument` names a fit's directory rather than a family."""
    if not isinstance(argument, str):
        return isinstance(argument, os.PathLike)
    if argument not in list_family_names():
        return ".py:" not in argument or Path(argument).exists()
    if (Path(argument) / RECORD_FILE).exists():
        raise InputError(
            f"{argument} is both a family and a fit's directory; write ./{argument} for the fit, "
            "or rename the directory to use the family"
        )
    return False


def to_code_list(code: object) -> list[object]:
    """Return the `code` argument, which is None, one item or a sequence, as a list."""
    if code is None:
        return []
    return list(code) if isinstance(code, list | tuple) else [code]


def serialize_user_space(family: Family) -> StoredSpace | None:
    """Return the space of `family` for ``fit.json``, or None if it is built in."""
    from algofit.storage.record import StoredSpace

    return StoredSpace.from_space(family.space) if get_capabilities(family).user_code else None


def resolve_metric(family: Family, objective: Aggregate | None) -> Metric:
    """Return the metric of `family`, with `objective` as its aggregate unless that is None."""
    metric = family.metric
    is_unbounded = metric.worst is None and metric.aggregate != "geometric"
    can_be_negative = is_unbounded or (metric.bounds or (0,))[0] < 0
    valid_objectives = [
        "mean",
        *([] if can_be_negative else ["geometric"]),
        *(["par10"] if metric.kind == "time" else []),
    ]
    if objective == "geometric" and can_be_negative:
        hint = "use mean, or declare the function's bounds= with a lower bound of 0 or more"
        raise InputError("`objective=geometric` requires non-negative scores", hint)
    if objective is not None and objective not in valid_objectives:
        raise make_unknown_name_error(f"objective for {metric.name}", objective, valid_objectives)
    return replace(metric, aggregate=objective or metric.aggregate)


def parse_values(family: Family, values: Mapping[str, Any] | None) -> Configuration:
    """Validate `values` and convert them to the types of the parameters of `family`."""
    native = get_capabilities(family).native
    parsed: Configuration = {}
    for name, value in (values or {}).items():
        if native:
            if not isinstance(value, str | Real):
                raise InputError(f"{name}={value!r} is not allowed; use a number or a string")
            parsed[name] = native.parse(name, cast(Value, value))
        elif name in family.space:
            parsed[name] = family.space[name].parse_value(value)
        else:
            raise make_unknown_name_error(
                f"{family.name} parameter", name, (p.name for p in family.space)
            )
    return _infer_parent_values(family, parsed) | parsed


def _infer_parent_values(family: Family, values: Configuration) -> Configuration:
    """Return the parent values that activate the conditional parameters in `values`.

    A parent is included only if exactly one value activates its child, and that is not the default.
    """
    space = Space() if get_capabilities(family).user_code else family.space
    conditions = (space[name].when for name in values if name in space)
    requirements = (
        requirement
        for when in conditions
        if isinstance(when, Mapping)
        for requirement in when.items()
    )
    return {
        parent: parent_values[0]
        for parent, parent_values in requirements
        if len(parent_values) == 1 and parent_values[0] != space[parent].default
    }


def resolve_space(
    family: Family,
    baseline: str | os.PathLike[str] | None,
    values: Mapping[str, Value] | None,
    fixed: Configuration,
    default_baseline: Configuration | None = None,
) -> Space:
    """Return the space of `family` with the baseline as its defaults, and with `fixed` applied.

    The baseline is the settings file `baseline`, or else `default_baseline`, updated with `values`.
    """
    baseline_values = default_baseline or {}
    if baseline is not None:
        if not (native := get_capabilities(family).native):
            raise InputError(f"{family.name} has no settings files", "give its baseline with `set`")
        baseline_values = native.read_settings(Path(baseline))
    return validate_defaults(
        family.space.with_baseline(baseline_values | parse_values(family, values), fixed)
    )


def validate_defaults(space: Space) -> Space:
    """Return `space`, or raise :class:`InputError` if its default configuration is forbidden."""
    if (forbidden_values := space.find_forbidden_values(())) is not None:
        raise InputError(
            f"the space forbids {format_changes(tuple(forbidden_values.items()))}",
            "change one with `set`",
        )
    return space


@contextmanager
def open_workers(jobs: int | None, cluster: Any) -> Iterator[Workers]:
    """Yield `jobs` workers; by default one per thread of `cluster`, or per local physical core."""
    if jobs is None and cluster is not None:
        with connect_to_cluster(cluster) as client:
            yield Workers(max(count_cluster_threads(client), 1), client, is_elastic=True)
    else:
        yield Workers(
            count_usable_cores() if jobs is None else validate_integer(1, jobs, "jobs"), cluster
        )


def count_usable_cores() -> int:
    """Return the number of physical cores, limited by the CPU affinity of this process."""
    logical_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    return min(logical_count or 1, psutil.cpu_count(logical=False) or logical_count or 1)
