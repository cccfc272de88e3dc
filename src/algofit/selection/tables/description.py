"""The ``description.txt`` of an ASlib scenario, per ``format.md`` in coseal/aslib-spec."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from algofit.core.errors import InputError
from algofit.core.files import MALFORMED_DATA_ERRORS, format_error_cause, read_text

_MAX_SECONDS = 1e100
_IMPLEMENTED_KEYS = (
    *("performance_measures", "performance_type", "maximize", "algorithm_cutoff_time"),
    *("features_cutoff_time", "feature_steps", "default_steps"),
)
# The ARFF files show the effect of each of these: as run statuses, repetitions or columns.
_IGNORED_KEYS = (
    *("scenario_id", "algorithm_cutoff_memory", "features_cutoff_memory", "metainfo_algorithms"),
    *("algorithms_deterministic", "algorithms_stochastic", "number_of_feature_steps"),
    *("features_deterministic", "features_stochastic"),
)


class Step(NamedTuple):
    """The features of a feature step, and all the steps that it requires, directly or not."""

    provides: list[str]
    requires: list[str]


@dataclass(frozen=True)
class ScenarioDescription:
    """The entries that affect selection, for the primary performance measure.

    Attributes
    ----------
    time_limit_s
        Infinite unless the measure is a runtime.
    feature_time_limit_s
        None if the scenario states none.
    steps
        The feature steps by name, in dependency order.
    """

    measure: str
    is_timed: bool
    maximize: bool
    time_limit_s: float
    feature_time_limit_s: float | None
    steps: dict[str, Step]
    default_steps: list[str]


def read_description(path: Path) -> ScenarioDescription:
    """Return the description in `path`, or raise :class:`InputError` that names a bad entry."""
    import yaml

    text = read_text(path)
    try:
        # BaseLoader keeps names such as 010 and "no" as they are written.
        return _parse_entries(yaml.load(text, yaml.BaseLoader))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: has no entry {error}; add it, as ASlib specifies") from None
    except (yaml.YAMLError, *MALFORMED_DATA_ERRORS) as error:
        cause = format_error_cause(error)
        raise InputError(f"{path}: is not ASlib's description ({cause}); repair it") from None


def _parse_entries(entries: Mapping[str, Any]) -> ScenarioDescription:
    _reject_unknown_keys(entries, (*_IMPLEMENTED_KEYS, *_IGNORED_KEYS))
    measures = _to_list(entries["performance_measures"])
    for key in ("performance_type", "maximize"):
        if (count := len(_to_list(entries[key]))) != len(measures):
            cause = f"{key} has {count} values, but performance_measures has {len(measures)}"
            raise InputError(f"{cause}; give one for each measure")
    is_timed = _parse_flag(entries, "performance_type", ["runtime"], ["solution_quality"])
    maximize = _parse_flag(entries, "maximize", ["true", "yes"], ["false", "no"])
    if is_timed and maximize:
        raise InputError("maximize is true for a runtime; set it to false")
    time_limit_s = _parse_seconds(entries, "algorithm_cutoff_time") if is_timed else math.inf
    if time_limit_s is None:
        raise InputError("a runtime needs algorithm_cutoff_time for PAR10; give it in seconds")
    steps = _parse_steps(entries["feature_steps"])
    default_steps = _to_list(entries.get("default_steps", ""))
    _reject_unknown_steps("default_steps", default_steps, steps)
    feature_time_limit_s = _parse_seconds(entries, "features_cutoff_time") if is_timed else None
    return ScenarioDescription(
        measures[0], is_timed, maximize, time_limit_s, feature_time_limit_s, steps, default_steps
    )


def _parse_steps(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Step]:
    requirements = {name: set(_to_list(step.get("requires", ""))) for name, step in entries.items()}
    for name, step in entries.items():
        _reject_unknown_keys(step, ("provides", "requires"))
        _reject_unknown_steps(f"requires of step {name}", sorted(requirements[name]), entries)
    for _ in entries:
        requirements = {
            name: required.union(*map(requirements.__getitem__, required))
            for name, required in requirements.items()
        }
    for name, required in requirements.items():
        if name in required:
            raise InputError(f"feature step {name} requires itself; remove the cycle")
    return {
        name: Step(_to_list(entries[name]["provides"]), sorted(requirements[name]))
        for name in sorted(entries, key=lambda name: len(requirements[name]))
    }


def _parse_flag(
    entries: Mapping[str, Any], key: str, true_words: list[str], false_words: list[str]
) -> bool:
    word = _to_list(entries[key])[0]
    if word.lower() not in true_words + false_words:
        raise InputError(f"{key} is {word!r}; write {true_words[0]} or {false_words[0]}")
    return word.lower() in true_words


def _parse_seconds(entries: Mapping[str, Any], key: str) -> float | None:
    words = _to_list(entries.get(key, ""))
    if words in ([], ["?"]):
        return None
    try:
        (seconds,) = map(float, words)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < _MAX_SECONDS:
        raise InputError(f"{key} is {entries[key]!r:.40}; give a positive number of seconds")
    return seconds


def _to_list(value: Any) -> list[str]:
    """Return a YAML list, scalar or null as a list of strings."""
    if value in ("", "null", "~"):
        return []
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


def _reject_unknown_keys(entries: Mapping[str, Any], keys: Sequence[str]) -> None:
    for key in sorted(entries.keys() - set(keys)):
        raise InputError(f"the entry {key} is not in the ASlib specification; remove or correct it")


def _reject_unknown_steps(key: str, names: Sequence[str], steps: Mapping[str, object]) -> None:
    for name in names:
        if name not in steps:
            raise InputError(f"{key} names {name}, which is not in feature_steps; correct it")
