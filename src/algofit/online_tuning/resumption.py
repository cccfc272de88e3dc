"""Continuing a stored online tuner: checking the arguments, and skipping replayed instances."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.registry import get_family_options, make_family
from algofit.core.space import Parameter, Space
from algofit.online_tuning.record import TunerOptions
from algofit.online_tuning.replays import (
    UNKNOWN_INSTANCE,
    compute_keys,
    find_legacy_rounds,
    find_new_indices,
)
from algofit.online_tuning.stream import Stream
from algofit.pieces.landscape import Landscape
from algofit.problems.anything import AnyObject
from algofit.problems.pickle_digests import compute_pickle_digests
from algofit.runs.capabilities import get_capabilities
from algofit.runs.user_family import UserCodeFamily

_ADJUSTABLE_OPTIONS = {"skip_answer_check"}  # these do not affect any score


def reject_changes(directory: Path, changes: Sequence[str]) -> None:
    """Raise :class:`InputError` if there are `changes` from the tuner stored in `directory`."""
    if changes:
        changed_names = ", ".join(dict.fromkeys(changes))
        raise InputError(
            f"{directory}: contains a tuner that differs in its {changed_names}; "
            "restore that, or name another output directory"
        )


def compute_code_version(family: Family) -> str | None:
    """Return a hash of the user's code in `family` that survives upgrades, or None without code."""
    if isinstance(family, UserCodeFamily):
        return family.version(is_portable=True)
    user_code = get_capabilities(family).user_code
    return user_code.version() if user_code else None


def check_code(directory: Path, plan: TunerOptions, family: Family) -> None:
    """Raise :class:`InputError` if the user's code in `family` has changed since `plan` was made.

    0.4.0 stored no hash, so its `plan` takes that of the first code that continues it.
    """
    if version := compute_code_version(family):
        reject_changes(directory, [] if plan.code_version in (None, version) else ["code"])
        plan.code_version = version


def redact_options(plan: TunerOptions, family: Family) -> None:
    """Remove from `plan` the secrets that 0.4.0 stored in the options of the user's code."""
    if plan.family and get_capabilities(family).user_code and family.name == plan.family:
        plan.options = get_family_options(make_family(plan.family, plan.options))


def find_option_changes(
    plan: TunerOptions, family: Any, options: Mapping[str, Any]
) -> Iterator[str]:
    """Yield the names of the `options` of `family` that differ from those given for `plan`."""
    stored = plan.options if plan.given_options is None else plan.given_options
    # 0.4.0 stored only the options as the first instance had completed them.
    is_completed = plan.given_options is None and get_capabilities(family).specialize_family
    for field in fields(family):
        if field.name in _ADJUSTABLE_OPTIONS or not field.metadata.get("option", True):
            continue
        values = (source.get(field.name, field.default) for source in (options, stored))
        actual, expected = (to_jsonable_python(value, fallback=repr) for value in values)
        if actual != expected and (actual or not is_completed):
            yield f"option {field.name}"


def find_space_changes(
    plan: TunerOptions, space: Space, declared: Space | None, arguments: Mapping[str, Any]
) -> Iterator[str]:
    """Yield the argument behind each difference between `space` and the space of `plan`.

    `declared` is the user's space, if any, before the `arguments` set, fix, range and baseline.
    """
    stored = plan.space.to_space()
    for name in dict.fromkeys(parameter.name for parameter in (*stored, *space)):
        old, new = (item[name] if name in item else None for item in (stored, space))
        if plan.given_options is None and old and new and old.choices and new.choices:
            # 0.4.0 stored values such as None and tuples as their text.
            old, new = (item.with_choices(tuple(map(str, item.choices))) for item in (old, new))
        source = "set" if name in arguments["set"] or not arguments["baseline"] else "baseline"
        if old is None or new is None:
            if _is_constant(old or new):
                yield f"{'fix' if name in arguments['fix'] else source} ({name})"
            elif declared is not None:
                yield f"space ({name})"
        elif _is_constant(old) != _is_constant(new):
            yield f"fix ({name})"
        elif _is_constant(new):
            if old.default != new.default:
                yield f"{'fix' if name in arguments['fix'] else source} ({name})"
        elif old.get_domain() != new.get_domain():
            is_narrowed = name in arguments["range"] or name in (plan.narrowed_names or ())
            if is_narrowed or (declared is None and new.is_numeric):
                yield f"range ({name})"
            elif declared is not None:
                argument = "space or range" if plan.narrowed_names is None else "space"
                yield f"{argument} ({name})"
        elif old.default != new.default:
            is_given = declared is None or name in arguments["set"]
            yield f"{source if is_given else 'space or set'} ({name})"
    if declared is not None and stored.forbidden != space.forbidden and not arguments["fix"]:
        yield "space (forbidden configurations)"


def _is_constant(parameter: Parameter | None) -> bool:
    return parameter is not None and parameter.is_constant


def find_new_instances(
    stream: Stream,
    family: Family,
    instances: Sequence[Instance],
    compute_landscapes: Callable[[Instance], list[Landscape] | None],
) -> list[tuple[Instance, int]]:
    """Return those of `instances` that `stream` has not processed, each with its key."""
    are_draws = get_problem_capabilities(family.problem).repeats_are_draws
    keys = compute_keys(instances, are_draws)
    if UNKNOWN_INSTANCE in stream.instance_keys:
        for digests in _list_legacy_digests(family, instances):
            for round_index, index in find_legacy_rounds(stream.stats, digests).items():
                stream.instance_keys[round_index] = keys[index]
    indices = find_new_indices(stream.instance_keys, instances, keys, are_draws)
    if indices and UNKNOWN_INSTANCE in stream.instance_keys:
        _match_landscapes(stream, [(instances[i], keys[i]) for i in indices], compute_landscapes)
        indices = find_new_indices(stream.instance_keys, instances, keys, are_draws)
    return [(instances[index], keys[index]) for index in indices]


def _list_legacy_digests(family: Family, instances: Sequence[Instance]) -> list[list[str]]:
    """Return each list of digests that 0.4.0 may have computed for `instances`."""
    if not isinstance(family.problem, AnyObject):
        return [[instance.digest for instance in instances]]
    variants = [
        [instance.digest] if instance.files else compute_pickle_digests(instance.data)
        for instance in instances
    ]
    variant_count = max(map(len, variants))
    return [
        [digests[min(k, len(digests) - 1)] for digests in variants] for k in range(variant_count)
    ]


def _match_landscapes(
    stream: Stream,
    candidates: Sequence[tuple[Instance, int]],
    compute_landscapes: Callable[[Instance], list[Landscape] | None],
) -> None:
    """Give each round that 0.4.0 audited the key of a candidate with the same landscapes."""
    unknown = [index for index, key in enumerate(stream.instance_keys) if key == UNKNOWN_INSTANCE]
    if not stream.landscape_history:
        raise InputError(
            f"algofit 0.4.0 stored {len(unknown):,} rounds of this tuner without identifying their "
            f"instances, so {candidates[0][0].name} may be among them; replay those instances "
            "once in their original order, or pass new ones to Tuner.run or on stdin"
        )
    rounds_by_landscapes: dict[object, list[int]] = {}
    for index in unknown:
        signature = _compute_signature(
            [landscapes[index] for landscapes in stream.landscape_history]
        )
        rounds_by_landscapes.setdefault(signature, []).append(index)
    for instance, key in candidates:
        if indices := rounds_by_landscapes.get(_compute_signature(compute_landscapes(instance))):
            stream.instance_keys[indices.pop(0)] = key


def _compute_signature(landscapes: list[Landscape] | None) -> object:
    return tuple(
        (*landscape.edges.tolist(), *landscape.at_edges.tolist()) for landscape in landscapes or ()
    )
