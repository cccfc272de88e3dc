from dataclasses import dataclass
from typing import ClassVar

import pytest

from algofit import InputError
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.registry import list_family_names, make_family
from algofit.runs.capabilities import get_capabilities
from algofit.runs.user_family import UserCodeFamily
from algofit.testing import check_family


@dataclass(frozen=True)
class PartialFamily:
    """Implements ``Native``, except ``usage``."""

    name: ClassVar = "cutoff"

    def parse(self, name, value): ...
    def read_settings(self, path): ...
    def exports(self, setting): ...


class PartialProblem:
    def solution_text(self, outcome): ...


def test_get_capabilities_partial_protocol_names_missing_member():
    with pytest.raises(InputError, match=r"^family 'cutoff' defines exports\(\).* not usage\(\);"):
        get_capabilities(PartialFamily())


def test_get_problem_capabilities_partial_protocol_names_missing_member():
    with pytest.raises(InputError, match=r"defines solution_text\(\) but not solution_suffix;"):
        get_problem_capabilities(PartialProblem())


def test_get_capabilities_option_is_not_partial_protocol():
    @dataclass(frozen=True)
    class WithOption:
        files: int = 3

    assert get_capabilities(WithOption()).exporting is None


def test_get_capabilities_inherited_member_is_not_partial_protocol():
    @dataclass(frozen=True)
    class Subclass(UserCodeFamily):
        pass

    assert get_capabilities(Subclass()).user_code is None


@pytest.mark.parametrize("name", list_family_names())
def test_installed_family_has_no_partial_protocol(name):
    family = make_family(name)
    get_capabilities(family)
    get_problem_capabilities(family.problem)


def test_check_family_partial_protocol_fails():
    with pytest.raises(AssertionError, match=r"but not usage\(\)"):
        check_family(PartialFamily())


def test_check_family_partial_problem_fails():
    @dataclass(frozen=True)
    class WithPartialProblem:
        """Has a problem that implements half of ``WritesSolutions``."""

        problem: ClassVar = PartialProblem()

    with pytest.raises(AssertionError, match="but not solution_suffix"):
        check_family(WithPartialProblem())
