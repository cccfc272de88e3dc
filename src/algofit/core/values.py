"""Parameter values: their encoding in a configuration, and their form in JSON.

The search compares and hashes configurations, so these hold only Booleans, numbers and strings.
Any other value, and one that ``==`` would confuse with another choice, is held as a
:class:`BoxedValue`. It is decoded before it is passed to the user's function or shown to the user.
"""

import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Self

_COLLECTION_TYPES: dict[str, type] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_TEXT_TYPES: dict[str, type] = {
    "float": float,
    "complex": complex,
    "decimal": Decimal,
    "fraction": Fraction,
    "path": type(Path()),
}
_TAGS = {kind: tag for tag, kind in (_COLLECTION_TYPES | _TEXT_TYPES).items()}
_NUMPY_KINDS = "biufcU"


def to_json_data(value: Any) -> Any:
    """Return `value` as JSON data. A type that JSON lacks becomes ``{tag: content}``.

    Raises
    ------
    TypeError
        If `value` cannot be restored from data alone, as a function cannot.
    """
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if (tag := _TAGS.get(kind)) in _TEXT_TYPES:
        return {tag: str(value)}
    if tag is not None:
        items = [to_json_data(item) for item in value]
        return {tag: items if kind in (tuple, list) else sorted(items, key=json.dumps)}
    if kind is dict:
        return {"dict": [[to_json_data(key), to_json_data(item)] for key, item in value.items()]}
    if kind is bytes:
        return {"bytes": value.hex()}
    if _is_numpy_scalar(value) and value.dtype.kind in _NUMPY_KINDS:
        item, name = value.item(), "str" if value.dtype.kind == "U" else value.dtype.name
        if not _is_numpy_scalar(item):  # a long double has no Python equivalent
            return {"numpy": [name, to_json_data(item)]}
    raise TypeError(f"a value of type {kind.__name__} cannot be stored")


def from_json_data(data: Any) -> Any:
    """Invert :func:`to_json_data`, or raise ValueError."""
    try:
        match list(data.items()) if isinstance(data, dict) else data:
            case None | bool() | int() | float() | str():
                return data
            case [(tag, str(text))] if tag in _TEXT_TYPES:
                return _TEXT_TYPES[tag](text)
            case [(tag, list(items))] if tag in _COLLECTION_TYPES:
                return _COLLECTION_TYPES[tag](map(from_json_data, items))
            case [("dict", list(pairs))]:
                return {from_json_data(key): from_json_data(item) for key, item in pairs}
            case [("bytes", str(text))]:
                return bytes.fromhex(text)
            case [("numpy", [str(name), item])]:
                import numpy as np

                if np.dtype(name).kind in _NUMPY_KINDS:
                    return np.dtype(name).type(from_json_data(item))
    except (ArithmeticError, TypeError) as error:
        raise ValueError(f"{data!r:.60} is not a parameter value") from error
    raise ValueError(f"{data!r:.60} is not a parameter value")


def get_value_key(value: Any) -> str | None:
    """Return a string that identifies `value` and its type, or None if it cannot be stored."""
    if isinstance(value, BoxedValue):
        return value.key
    try:
        return json.dumps(to_json_data(value))
    except TypeError:
        return None


class BoxedValue(str):
    """A string that wraps a value, and equals only a box with the same value and type."""

    key: str

    def __new__(cls, value: Any) -> Self:
        box = super().__new__(cls, str(value))
        box.key = json.dumps(to_json_data(value))
        return box

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoxedValue) and self.key == other.key

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        # An online tuner's identity hashes this, and format 1 held the repr of such a value.
        value = decode_value(self)
        return repr(value if isinstance(value, int | float | str) else repr(value))

    def __reduce__(self) -> tuple[Any, ...]:
        return BoxedValue, (decode_value(self),)


def encode_value(value: Any) -> Value:
    """Return `value` encoded for a configuration, or raise TypeError if it cannot be stored."""
    if isinstance(value, BoxedValue):
        return value
    # The unboxed word None comes from a space file, and a function receives it as None.
    is_primitive = type(value) in (bool, int, float, str) and value == value and value != "None"
    return value if is_primitive else BoxedValue(value)


def get_object_label(choice: Any) -> Value:
    """Return the label that represents a `choice` that cannot be stored."""
    if isinstance(choice, int | float | str):  # a subclass, such as an IntEnum
        label: Value = json.loads(json.dumps(choice))
        return label
    return str(getattr(choice, "__name__", repr(choice)))


def encode_choice(choice: Any) -> Value:
    """Return `choice` encoded for a configuration, or its label if it cannot be stored."""
    return get_object_label(choice) if get_value_key(choice) is None else encode_value(choice)


def encode_choices(choices: Iterable[Any]) -> list[Value]:
    """Encode `choices`, boxing those that are equal but differ in type or sign, as 1 and 1.0 do."""
    encoded = list(map(encode_choice, choices))
    key_counts = Counter(dict(zip(map(get_value_key, encoded), encoded, strict=True)).values())
    return [BoxedValue(value) if key_counts[value] > 1 else value for value in encoded]


def decode_value(value: Any) -> Any:
    """Return a new copy of the value in a box, or an unboxed `value` itself."""
    return from_json_data(json.loads(value.key)) if isinstance(value, BoxedValue) else value


def decode_configuration(configuration: Mapping[str, Any]) -> dict[str, Any]:
    """Return `configuration` with its values decoded to the types that the user declared."""
    return {name: decode_value(value) for name, value in configuration.items()}


def is_same_configuration(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Return whether `first` and `second`, encoded or decoded, have equal values and types."""
    return first.keys() == second.keys() and all(
        get_value_key(first[name]) == get_value_key(second[name]) for name in first
    )


def unwrap_numpy_scalar(value: Any) -> Any:
    """Return the Python equivalent of a NumPy scalar, or any other `value` itself."""
    return value.item() if _is_numpy_scalar(value) else value


def _is_numpy_scalar(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic)


def _serialize_encoded(value: Any) -> Any:
    data = to_json_data(decode_value(unwrap_numpy_scalar(value)))
    # Such a box exists only because its choice also has an equal value of another type.
    needs_tag = isinstance(value, BoxedValue) and isinstance(data, int | float | str)
    return {"boxed": data} if needs_tag else data


def _validate_encoded(data: Any) -> Value:
    data = unwrap_numpy_scalar(data)
    if isinstance(data, bool | int | float | str):
        return data
    if isinstance(data, dict) and data.keys() == {"boxed"}:
        return BoxedValue(from_json_data(data["boxed"]))
    return encode_value(from_json_data(data))


class _EncodedSchema:
    """Pydantic metadata to serialize an encoded value. Workers need not import Pydantic."""

    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        serializer = core_schema.plain_serializer_function_ser_schema(_serialize_encoded)
        return core_schema.no_info_plain_validator_function(
            _validate_encoded, serialization=serializer
        )


class _DecodedSchema:
    """Pydantic metadata that decodes a value on validation, and defines its serialization."""

    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        validate: Callable[[Any], Any] = core_schema.no_info_plain_validator_function
        return core_schema.json_or_python_schema(
            validate(from_json_data),
            validate(decode_value),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda value: to_json_data(decode_value(value)), when_used="json"
            ),
        )


Value = Annotated[bool | int | float | str, _EncodedSchema()]
"""An encoded value, as a configuration holds it."""

DecodedValue = Annotated[Any, _DecodedSchema()]
"""A value as the user declared it, for the fields of a record that users read."""

DecodedConfiguration = dict[str, DecodedValue]
"""A configuration of decoded values. :meth:`Space.encode_values` converts it back."""
