import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algofit.core.errors import InputError
from algofit.core.instances import Instance, assign_groups, split_instances


def make_instances(*pairs):
    return [Instance(name, None, content) for name, content in pairs]


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 200)), min_size=1, max_size=60),
    st.integers(0, 9),
)
def test_split_instances_keeps_duplicates_and_groups_together(pairs, seed):
    sample = make_instances(
        *((f"site{site}_{n}", str(content)) for n, (site, content) in enumerate(pairs))
    )
    train, test = split_instances(
        assign_groups(sample, r"site\d+"), "random", np.random.default_rng(seed)
    )
    assert sorted(i.name for i in train + test) == sorted(i.name for i in sample)
    assert not {i.digest for i in train} & {i.digest for i in test}
    assert not {i.name.split("_")[0] for i in train} & {i.name.split("_")[0] for i in test}
    assert not test or len({i.group for i in test}) >= 5


def test_split_instances_last_rule_uses_natural_name_order():
    sample = assign_groups(
        make_instances(*((f"day{n}.lp", str(n)) for n in range(12, 0, -1))), None
    )
    test = split_instances(sample, "last", np.random.default_rng(0))[1]
    assert {i.name for i in test} == {f"day{n}.lp" for n in range(8, 13)}


def test_split_instances_random_rule_ignores_names():
    def get_held_out_digests(prefix):
        sample = assign_groups(
            make_instances(*((f"{prefix}{n % 7}{n}", str(n)) for n in range(30))), None
        )
        ordered = sample[::-1] if prefix else sample
        _, held_out = split_instances(ordered, "random", np.random.default_rng(1))
        return {instance.digest for instance in held_out}

    assert get_held_out_digests("") == get_held_out_digests("moved/")


@pytest.mark.parametrize(
    ("pattern", "expected_message"), [("(", "not a regular"), ("z", "does not match a")]
)
def test_assign_groups_invalid_pattern_raises_input_error(pattern, expected_message):
    with pytest.raises(InputError, match=expected_message):
        assign_groups(make_instances(("a", "1")), pattern)
