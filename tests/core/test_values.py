"""A parameter value keeps its type and value from the space to the function and the stored fit."""

import math
import pickle
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

import algofit
from algofit.core.space import Choice, Configuration, Space
from algofit.core.values import DecodedConfiguration, decode_value
from algofit.spaces import to_space
from algofit.storage.record import StoredSpace

scalars = st.one_of(
    st.sampled_from([None, "None", 1, 1.0, True, "1", 0, 0.0, -0.0, False, "(2, 2)", (2, 2)]),
    st.integers(),
    st.floats(),
    st.text(max_size=4),
    st.binary(max_size=2),
    st.floats(width=32).map(np.float32),
    st.floats().map(np.float64),
    st.integers(0, 2).map(np.int64),
    st.booleans().map(np.bool_),
    st.decimals(places=2, allow_nan=False, allow_infinity=False),
)
values = st.recursive(
    scalars,
    lambda items: (
        st.lists(items, max_size=2)
        | st.lists(items, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from(["tuple", "boxed", 1]), items, max_size=2)
    ),
    max_leaves=3,
)


def round_trip(annotation, value):
    adapter = TypeAdapter(annotation)
    return adapter.validate_json(adapter.dump_json(adapter.validate_python(value)))


# The oracle is repr, which differs between all these types and values.
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(values, min_size=1, max_size=5, unique_by=repr))
@example([1, 1.0, True, "1", np.int64(1), np.float64(1), Decimal(1)])
@example([None, "None", math.inf, -math.inf, math.nan, "inf", (2, 2), "(2, 2)", [2, 2]])
def test_choice_any_values_keep_type_and_value(choices):
    received = []

    @algofit.family(x=choices)
    def record_value(instance, x):
        received.append(x)
        return 0

    stored = StoredSpace.model_validate_json(
        StoredSpace.from_space(record_value.space).model_dump_json()
    )
    family = record_value.with_space(stored.to_space())
    assert len(set(family.space["x"].values)) == len(choices)
    for expected, encoded in zip(choices, family.space["x"].values, strict=True):
        configuration = {"x": encoded}
        assert {"x": family.space["x"].parse_value(expected)} == configuration
        assert (
            round_trip(Configuration, configuration)
            == pickle.loads(pickle.dumps(configuration))
            == configuration
        )
        parameters = round_trip(DecodedConfiguration, configuration)
        assert repr(parameters["x"]) == repr(expected)
        assert family.space.build_configuration(parameters) == configuration
        family.run(0, parameters, 0, math.inf)
        assert repr(received.pop()) == repr(expected)


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        (range(1, 8, 3), [1, 4, 7]),
        (range(9, 0, -4), [9, 5, 1]),
        (np.array([0.5, 2], np.float32), [np.float32(0.5), np.float32(2)]),
    ],
)
def test_space_stepped_domain_lists_its_values(domain, expected):
    assert repr(list(map(decode_value, to_space({"k": domain})["k"].values))) == repr(expected)


def test_space_unit_range_is_integer_interval_without_stop():
    parameter = to_space({"k": range(2, 10)})["k"]
    assert (parameter.low, parameter.high, parameter.decimals) == (2, 9, 0)


@pytest.mark.parametrize(
    ("text", "expected"), [("1.0", "1.0"), ("true", "True"), ("(2,2)", "(2, 2)")]
)
def test_choice_command_line_text_names_value(text, expected):
    assert (
        repr(decode_value(to_space({"x": [1, 1.0, True, (2, 2)]})["x"].parse_value(text)))
        == expected
    )


def test_space_primitive_values_keep_format_1_repr_and_json():
    space = to_space({"x": [1, 2.5, "a"]})
    assert (
        repr(space["x"]) == "Choice(name='x', values=(1, 2.5, 'a'), about='', when={}, switch=None)"
    )
    assert repr(to_space({"x": [None, (2, 2)]})["x"].values) == "('None', '(2, 2)')"
    assert '"values":[1,2.5,"a"]' in StoredSpace.from_space(space).model_dump_json()


def test_function_format_1_labels_keep_their_meaning():
    choices, received = [None, (2, 2), np.int64(3), abs], []
    decorated = algofit.family(x=choices)(lambda instance, x: received.append(x))
    labels = ("None", "(2, 2)", "np.int64(3)", "abs")
    family = decorated.with_space(Space(Choice("x", labels)))
    for label in labels:
        family.run(0, {"x": label}, 0, math.inf)
    assert repr(received) == repr(choices)
    assert tuple(map(family.space["x"].parse_value, choices)) == labels


@pytest.mark.parametrize(
    "data", ['{"numpy":["object",1]}', '{"eval":"1"}', '{"decimal":"x"}', "[1]"]
)
def test_configuration_corrupt_value_is_rejected(data):
    with pytest.raises(ValueError, match="not a parameter value"):
        TypeAdapter(Configuration).validate_json(f'{{"x":{data}}}')
