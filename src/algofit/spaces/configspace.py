"""Parsing ConfigSpace's JSON and YAML. Priors and weights are ignored: the search has its own."""

import json
import math
from typing import Any

from algofit.core.errors import InputError
from algofit.core.files import MALFORMED_DATA_ERRORS, format_error_cause
from algofit.core.space import Choice, Real, Space, Value
from algofit.core.terms import Term, join_terms, make_name_term
from algofit.core.values import encode_choice, encode_choices, unwrap_numpy_scalar
from algofit.spaces.building import LineError, SpaceBuilder, make_choice, make_real

_NORMAL_RANGE_SIGMAS = 4  # an unbounded normal parameter is searched within mu +- this many sigma
_MAX_QUANTIZED_VALUES = 1000
_COMPARISON_OPERATORS = {"NEQ": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "=="}
_LEGACY_RELATIONS = {"LESS": "LT", "EQUALS": "EQ", "GREATER": "GT"}


def read_json(text: str) -> Space:
    """Return the space in the text of a JSON file."""
    try:
        serialized = json.loads(text)
    except json.JSONDecodeError as error:
        raise LineError(
            f"line {error.lineno}: not JSON ({error.msg}); export it from ConfigSpace again"
        ) from None
    except MALFORMED_DATA_ERRORS as error:
        raise InputError(
            f"not JSON ({format_error_cause(error)}); export it from ConfigSpace again"
        ) from None
    return from_serialized(serialized)


def read_yaml(text: str) -> Space:
    """Return the space in the text of a YAML file."""
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {})
    loader.add_constructor("tag:yaml.org,2002:python/tuple", loader.construct_sequence)
    try:
        serialized = yaml.load(text, loader)
    except (yaml.YAMLError, *MALFORMED_DATA_ERRORS) as error:
        raise InputError(
            f"invalid YAML ({format_error_cause(error)}); export it from ConfigSpace again"
        ) from None
    return from_serialized(serialized)


def from_serialized(serialized: Any) -> Space:
    """Return the space for `serialized`, a result of ``ConfigurationSpace.to_serialized_dict``."""
    builder = SpaceBuilder()
    try:
        for item in serialized["hyperparameters"]:
            _add_parameter(item, builder)
        for item in serialized.get("conditions") or ():
            builder.add_condition(item["child"], _parse_clause(item, builder))
        for item in serialized.get("forbiddens") or ():
            builder.add_forbidden_clause(_parse_clause(item, builder))
    except InputError:
        raise
    except MALFORMED_DATA_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else format_error_cause(error)
        raise InputError(
            f"not in ConfigSpace's format ({cause}); export it from ConfigSpace again"
        ) from None
    return builder.build_space()


def _add_parameter(item: dict[str, Any], builder: SpaceBuilder) -> None:
    name, kind = item["name"], item["type"]
    if not isinstance(name, str):
        raise InputError(f"a parameter is named {name!r}; give a name in quotes")
    default = item.get("default_value", item.get("default"))
    if kind.endswith(("_float", "_int")):
        decimals = 0 if kind.endswith("_int") else None
        if kind.startswith("normal") and item.get("lower") is None and not item.get("log"):
            half_width = _NORMAL_RANGE_SIGMAS * item["sigma"]
            item = item | {
                "lower": math.floor(item["mu"] - half_width),
                "upper": math.ceil(item["mu"] + half_width),
            }
        parameter = make_real(
            name, item["lower"], item["upper"], default, decimals, bool(item.get("log"))
        )
        step = item.get("q")
        builder.add_parameter(
            _quantize_range(parameter, step) if step and (decimals, step) != (0, 1) else parameter
        )
        return
    values_key = {"categorical": "choices", "ordinal": "sequence"}.get(kind)
    choices = list(map(unwrap_numpy_scalar, item[values_key] if values_key else [item["value"]]))
    values = encode_choices(choices)
    has_default = default is not None or ("default_value" in item and None in choices)
    builder.add_parameter(
        make_choice(name, values, _encode_choice_value(default) if has_default else None)
    )
    if kind == "ordinal":
        builder.ordinal_values[name] = values


def _quantize_range(parameter: Real, step: float) -> Choice:
    """Return the values of `parameter` at multiples of `step` above its lower bound."""
    count = math.floor((parameter.high - parameter.low) / step + 1e-9) + 1
    if not 0 < count <= _MAX_QUANTIZED_VALUES:
        raise InputError(f"{parameter.name} has q={step}, which gives {count} values; remove q")
    values = (parameter.low + index * step for index in range(count))
    rounded = [round(v) if parameter.decimals == 0 else float(f"{v:.12g}") for v in values]
    return make_choice(
        parameter.name, rounded, min(rounded, key=lambda v: abs(v - parameter.default))
    )


def _parse_clause(item: dict[str, Any], builder: SpaceBuilder) -> Term:
    kind = item["type"].removeprefix("CLAUSE_")
    if kind in ("AND", "OR"):
        parts = item.get("conditions") or item["clauses"]
        return join_terms(kind.lower(), (_parse_clause(part, builder) for part in parts))
    if kind.startswith("RELATION"):
        operator = _COMPARISON_OPERATORS[
            kind.partition("_")[2] or _LEGACY_RELATIONS[item["lambda"]]
        ]
        return Term(operator, (make_name_term(item["left"]), make_name_term(item["right"])))
    name = item.get("parent") or item["name"]
    if kind in ("IN", "EQ", "EQUALS"):
        return builder.make_membership(
            name, map(_encode_choice_value, item["values"] if kind == "IN" else [item["value"]])
        )
    return builder.make_comparison(
        name, _COMPARISON_OPERATORS[kind], _encode_choice_value(item["value"])
    )


def _encode_choice_value(value: Any) -> Value:
    """Return the choice `value`, which may be a NumPy scalar, encoded for a configuration."""
    return encode_choice(unwrap_numpy_scalar(value))
