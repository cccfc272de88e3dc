"""Selection of a search from the entry points."""

from importlib.metadata import EntryPoint, entry_points

import pytest

import algofit
from algofit.runs.run import BASELINE
from algofit.search import dispatch
from algofit.search.exact import ExactOrRacingSearch
from algofit.search.racing import RacingSearch
from algofit.search.task import SearchDetails, SearchResult


class BaselineSearch:
    priority = 200

    def __init__(self, task):
        pass

    @classmethod
    def accepts_task(cls, task):
        return "mode" in task.space

    def run_search(self):
        pass

    def get_result(self):
        return SearchResult(BASELINE, SearchDetails("racing"), notes=["Third-party search."])


@pytest.fixture
def installed_search(monkeypatch):
    group = "algofit.searches"
    points = [*entry_points(group=group), EntryPoint("toy", f"{__name__}:BaselineSearch", group)]
    monkeypatch.setattr(dispatch, "entry_points", lambda group: points)
    dispatch.load_search_classes.cache_clear()
    yield
    dispatch.load_search_classes.cache_clear()


def test_load_search_classes_orders_by_priority(installed_search):
    assert dispatch.load_search_classes() == [BaselineSearch, ExactOrRacingSearch, RacingSearch]


@pytest.mark.parametrize(("name", "expected"), [("mode", True), ("other", False)])
def test_tune_uses_installed_search_only_if_it_accepts_task(installed_search, name, expected):
    @algofit.family(space={name: [0, 1]})
    def compute_cost(instance, **parameters):
        return instance + parameters[name]

    fit = algofit.tune(compute_cost, list(range(1, 21)), max_runs=30, jobs=1)
    assert ("Third-party search." in fit.notes) == expected
