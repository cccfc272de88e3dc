"""How a job creates its search, and how a family supplies its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from algofit.core.instances import Instance
from algofit.core.space import Configuration
from algofit.jobs.fit import Fit
from algofit.search.task import Search, SearchTask


@dataclass(frozen=True)
class SearchContext:
    """What a search may need from its job, besides the task.

    Attributes
    ----------
    output_directory
        Where to write checkpoints, or None.
    fixed
        The parameter values that the user fixed.
    held_out
        The held-out instances, which must not influence the search's candidate.
    """

    output_directory: Path | None
    fixed: Configuration
    held_out: Sequence[Instance]


@dataclass(frozen=True, kw_only=True)
class SearchPlan:
    """A search factory, and the properties of its search that the job needs in advance.

    Attributes
    ----------
    create_search
        Returns the search, once the instances are split and the output directory is open.
    identity
        The search's part of the job key, as JSON values.
    can_continue
        Whether a larger budget continues a completed job.
    reserves_instances
        Whether some training instances go into ``SearchTask.reserved``.
    notes
        Shown when the job starts, and stored in the fit.
    """

    create_search: Callable[[SearchTask, SearchContext], Search]
    identity: Mapping[str, object] = field(default_factory=dict)
    can_continue: bool = True
    reserves_instances: bool = False
    notes: Sequence[str] = ()


class SearchProvider(Protocol):
    """A family that is fitted by its own search instead of a built-in one."""

    def create_search_plan(self, start: Fit | None) -> SearchPlan:
        """Return the plan of a job that builds on the fit `start`, if there is one.

        It is called before any instance is read, and raises :class:`InputError` if an option is
        invalid, a dependency is missing or `start` cannot be used.
        """
