"""Selection of the search for a task, among the entry points of ``algofit.searches``."""

from functools import cache
from importlib.metadata import entry_points

from algofit.core.errors import AlgofitError
from algofit.runs.capabilities import get_capabilities
from algofit.search.exact.custom import CustomSearch
from algofit.search.task import RegisteredSearch, Search, SearchTask


def create_search(task: SearchTask) -> Search:
    """Return the family's custom search, or else the first registered one that accepts `task`."""
    if solvable := get_capabilities(task.runner.family).solvable:
        return CustomSearch(task, solvable)
    for search_class in load_search_classes():
        if search_class.accepts_task(task):
            return search_class(task)
    raise AlgofitError("no installed search accepts the task", "reinstall algofit")


@cache
def load_search_classes() -> list[type[RegisteredSearch]]:
    """Return the installed searches by descending priority, and then by name."""
    points = sorted(entry_points(group="algofit.searches"), key=lambda point: point.name)
    return sorted((point.load() for point in points), key=lambda search: -search.priority)
