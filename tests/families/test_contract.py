"""The family contract, checked for every registered family."""

from dataclasses import dataclass, replace

import pytest

from algofit.core.registry import list_family_names, make_family
from algofit.families.knapsack import GreedyKnapsack
from algofit.testing import check_family


@pytest.mark.parametrize("name", [name for name in list_family_names() if make_family(name).demo])
def test_registered_family_satisfies_contract(name):
    assert make_family(name).name == name
    check_family(make_family(name), settings=3)


def test_check_family_inconsistent_landscape_raises():
    @dataclass(frozen=True)
    class InflatedLandscape(GreedyKnapsack):
        def landscape(self, *arguments):
            correct = super().landscape(*arguments)
            return replace(correct, at_edges=correct.at_edges + 1)

    with pytest.raises(AssertionError, match="score differs from the landscape"):
        check_family(InflatedLandscape())
