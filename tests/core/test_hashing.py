import enum
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import algofit
from algofit.core.instances import assign_groups, compute_fingerprints
from algofit.problems.anything import AnyObject


@dataclass
class Job:
    size: int
    label: str = field(default="", compare=False)

    @cached_property
    def area(self):
        return self.size**2


class Color(enum.Enum):
    RED = 1


def access_attribute(value, name):
    getattr(value, name)
    return value


def make_cycle(value):
    items = [value]
    items.append(items)
    return items


def count_groups(*objects):
    instances = [AnyObject().adopt(value, str(index)) for index, value in enumerate(objects)]
    return len({instance.group for instance in assign_groups(instances, None)})


SHARED, MATRIX = [1, 2], np.arange(6).reshape(2, 3)
EQUAL_OBJECTS = {
    "dict order": [{"a": 1, "b": 2}, {"b": 2, "a": 1}, OrderedDict(b=2, a=1)],
    "dict subclass": [{"a": [1]}, defaultdict(list, a=[1])],
    "memoization": [[SHARED, SHARED], [[1, 2], [1, 2]]],
    "sets": [{0, 8, "a"}, frozenset(["a", 8, 0])],
    "numbers": [1, 1.0, True, np.int8(1), np.float32(1), Fraction(1), Decimal(1), 1 + 0j],
    "nested numbers": [{"a": (0.5, 0)}, {np.str_("a"): (Fraction(1, 2), -0.0)}],
    "arrays": [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4"), MATRIX.T.copy().T],
    "dataclasses": [Job(2), Job(2.0, "other"), access_attribute(Job(2), "area")],
    "tables": [
        pd.DataFrame(MATRIX, columns=list("abc")),
        pd.DataFrame({"a": [0, 3], "b": [1.0, 4.0], "c": [2, 5]}, index=[0, 1]),
    ],
    "graphs": [nx.path_graph(3), access_attribute(nx.Graph([(2, 1), (1, 0)]), "degree")],
    "sparse matrices": [sparse.csr_array(MATRIX), sparse.csc_array(MATRIX.astype(float))],
    "cycles": [make_cycle(1), make_cycle(1.0)],
    "knapsacks": [
        algofit.Knapsack([1, 2], [3, 4], 5),
        access_attribute(algofit.Knapsack([1.0, 2.0], [3, 4], 5), "digest"),
    ],
}


@pytest.mark.parametrize("name", EQUAL_OBJECTS)
def test_adopt_equal_objects_form_one_group(name):
    assert count_groups(*EQUAL_OBJECTS[name]) == 1


def test_adopt_unequal_objects_get_distinct_groups():
    objects = [group[0] for group in EQUAL_OBJECTS.values()]
    objects += ["1", b"1", None, "None", [1], (1,), {1}, {1: 1}, [[1], 2], [1, [2]], ["a", "b"]]
    objects += [
        ["ab"],
        {"a": 2, "b": 1},
        2**60,
        2**60 + 1,
        np.array([2**60]),
        np.array([2**60 + 1]),
    ]
    objects += [MATRIX.reshape(3, 2), np.empty((0, 2)), np.empty((2, 0)), Job(3), make_cycle(2)]
    objects += [nx.DiGraph([(0, 1), (1, 2)]), nx.Graph([(0, 1, {"weight": 2}), (1, 2, {})])]
    objects += [pd.DataFrame(MATRIX, columns=list("acb")), 0.1, Decimal("0.1"), sparse.eye(2)]
    objects += [nx.MultiGraph([(0, 1)]), nx.MultiGraph([(0, 1), (0, 1)]), lambda: 1, lambda: 2]
    assert count_groups(*objects) == len(objects)


def test_adopt_equal_objects_with_different_state_get_distinct_digests():
    objects = [Job(2, "a"), Job(2, "b"), 1, 1.0]
    assert len({AnyObject().adopt(value, "name").digest for value in objects}) == len(objects)


# The digests that algofit 0.4.0 computed on Python 3.11.2, NumPy 2.4.6 and NetworkX 3.6.1.
FORMAT_1_DIGESTS = [
    ({"size": 1, "tags": {"a", "b"}}, "91eb3d38118a77b25096"),
    (list(range(1001)), "eef76e7f5aeb68cc3c50"),
    (dict.fromkeys(range(2000), 0.5), "6d2697bc35b20b042855"),
    ((Path("data/a.txt"), 1), "e66942361bb56fc2d5f2"),
    (Color.RED, "6a5168a9f1aaa6114258"),
    (Job(2), "84c20f73024cc1df35d2"),
    (np.arange(6.0).reshape(2, 3), "98dcdba8f0b38f551f0b"),
    (pd.DataFrame({"a": [1, 2], "b": [0.5, 1.0]}), "3210f736066badf5d7e9"),
    (access_attribute(nx.path_graph(3), "degree"), "97fc7478d5e88e41912b"),
    (algofit.Graph.from_networkx(nx.path_graph(3)), "b11025364f6ed286dff5"),
    (algofit.WeightedGraph([0, 1, 2], [(0, 1), (1, 2)]), "9ea00a93c6346617632e"),
    (algofit.Knapsack([1, 2], [3, 4.5], 5), "8c000bf6b2ec3eaf290a"),
]


@pytest.mark.parametrize(
    ("value", "expected"), FORMAT_1_DIGESTS, ids=lambda value: type(value).__name__
)
def test_fingerprints_object_includes_format_1_digest(value, expected):
    assert expected in compute_fingerprints(AnyObject().adopt(value, "name"), None)
