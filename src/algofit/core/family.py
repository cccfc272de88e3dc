"""The family interface: the required protocol ``Family``, and the optional protocols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Problem
from algofit.core.space import Configuration, Space, Value

Weights = Mapping[str, NDArray[Any]]
"""The arrays of one network, by name."""

NOT_AN_OPTION = {"option": False}
"""Field metadata that excludes a family's field from its flags and its stored options."""


@dataclass(frozen=True)
class Demo:
    """The generated instances and the budget of ``algofit demo``."""

    kind: str
    size: int
    count: int
    budget_s: float = 60


class Family(Protocol):
    """An algorithm with free parameters: a frozen dataclass whose fields are its options."""

    @property
    def name(self) -> str:
        """The name of its entry point in the group ``algofit.families``."""

    @property
    def problem(self) -> Problem:
        """The problem whose instances the algorithm solves."""

    @property
    def metric(self) -> Metric:
        """The metric that scores its outcomes."""

    @property
    def space(self) -> Space:
        """The configuration space, whose defaults are the baseline."""

    @property
    def demo(self) -> Demo | None:
        """The job that ``algofit demo`` runs, or None if the family needs the user's input."""

    def run(self, data: Any, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        """Run the configuration `setting` on the instance `data`. `time_limit_s` may be inf."""


class Isolated(Protocol):
    """A family whose runs can hang or crash, so they execute in killable child processes."""

    def inspect(self, data: Any) -> None:
        """Raise :class:`InputError` if `data` cannot be run. Called once, in a child process."""


class HasPresets(Protocol):
    """A family with a few predefined configurations that racing evaluates first."""

    @property
    def presets(self) -> Sequence[Configuration]:
        """The presets, most promising first. Each holds only its non-default values."""


class Anytime(Protocol):
    """A family whose unfinished runs can be scored by their progress."""

    def by_progress(self) -> Family | None:
        """Return the family with a progress metric, or None if the user has chosen the metric."""


class Shaped(Protocol):
    """A family whose parameters depend on its instances, such as a price for each item."""

    def shaped(
        self, datas: Sequence[Any], given: Mapping[str, Value]
    ) -> tuple[Family, Configuration]:
        """Return the family specialized to the training instances `datas`, and baseline values.

        `given` holds the values that the user has set, not yet validated.
        """


class Restricting(Protocol):
    """A family with parameters that must not be tuned on some instances."""

    def restrict_space(self, space: Space, instance_data: Sequence[Any]) -> Space:
        """Return `space` with those parameters fixed at their defaults.

        `instance_data` holds the training instances, and is empty if they are not known yet.
        """


@dataclass(frozen=True)
class Structure:
    """The piecewise structure of any landscape: the arguments of :func:`algofit.pseudo_dimension`.

    ``assumes`` is a clause that states the assumption about future instances, or is empty.
    """

    boundaries: int
    boundary_dimension: int = 1
    piece_dimension: int = 0
    assumes: str = ""


class Structured(Protocol):
    """A family with a known bound on the number of boundaries in its landscapes."""

    def structure(self, datas: Sequence[Any]) -> Structure | None:
        """Return the worst-case structure for instances as large as `datas`, if it is known."""


class Ranged(Protocol):
    """A family whose options restrict parameter ranges, for online and private tuning.

    Those searches cannot derive the ranges from the instances, as they do not see all of them.
    """

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Return the lower and upper bound to search, by name, for the restricted parameters."""


class Remarking(Protocol):
    """A family that adds information about a configuration to the summary."""

    def remarks(self, setting: Configuration, held_out: Sequence[tuple[Any, Outcome]]) -> list[str]:
        """Return summary sentences about `setting`, given `held_out` (data, outcome) pairs."""


class Native(Protocol):
    """A family that wraps a program with its own parameters and settings file format."""

    def parse(self, name: str, value: Value) -> Value:
        """Return `value` typed for the program's parameter `name`, or raise :class:`InputError`.

        `name` need not be in the family's space.
        """

    def read_settings(self, path: Path) -> Configuration:
        """Return the parameter values that the settings file at `path` sets."""

    def exports(self, setting: Configuration) -> dict[str, str]:
        """Return the files that apply `setting` to the unmodified program, as text by file name."""

    def usage(self, folder: str) -> dict[str, str]:
        """Return snippets that load the exports from the directory `folder`, by interface name."""


class Exporting(Protocol):
    """A family whose configurations can be exported to other programs."""

    def files(self, setting: Configuration) -> dict[str, str]:
        """Return the exported files for `setting`, as text by file name."""

    def calls(
        self, setting: Configuration, whole: Configuration | None, folder: str
    ) -> dict[str, str]:
        """Return the invocation of each program with `setting`, by program name.

        `whole` is the best integer configuration, if any, and `folder` holds the exported files.
        """


class Attachable(Protocol):
    """A family that wraps a solver which users also call from their own Python code."""

    def attach(self, solver: Any, setting: Configuration) -> None:
        """Apply `setting` to the user's `solver` object, or raise :class:`InputError`."""


class HasSolverOptions(Protocol):
    """A family that wraps a solver whose options can be set from Python."""

    def get_solver_options(self, setting: Configuration) -> dict[str, Value]:
        """Return the solver's own options for `setting`, by the solver's names."""


class Clustering(Protocol):
    """A family that scikit-learn can use as a clusterer."""

    def clusterer(self, setting: Configuration) -> Any:
        """Return the scikit-learn estimator for `setting`."""


class Adjustable(Protocol):
    """A family with options that describe the input, and so may change when a fit is run."""

    adjustable: ClassVar[tuple[str, ...]]


class Learned(Family, Protocol):
    """A family whose configurations may refer to networks trained by ``algofit learn``."""

    @property
    def networks(self) -> Mapping[str, Weights]:
        """The weights of its networks, by network name."""

    def with_networks(self, networks: Mapping[str, Weights]) -> Self:
        """Return the family with `networks`, whose names become choices in its space."""

    def network_in(self, setting: Configuration) -> str | None:
        """Return the name of the network that `setting`, which may be partial, uses, if any."""


class Stateful(Protocol):
    """A family with learned state besides its configuration, which a fit stores as arrays."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the learned arrays by name; empty if the family is untrained."""

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the family with the state in `arrays`, or raise ValueError or LookupError."""


class Tabular(Protocol):
    """A family whose runs are looked up in a table, and so take no time.

    ``row`` is an example instance in Python syntax.
    """

    row: ClassVar[str]


class Composite(Family, Protocol):
    """A family whose components may be user code. See :class:`UsersCode`."""

    def codes(self, unnamed: bool = False) -> list[str]:
        """Return each such component's ``code``; if `unnamed`, only those not yet supplied."""

    def with_codes(self, codes: Sequence[object]) -> Self:
        """Return the family with `codes` bound to the components that they belong to."""


class UsersCode(Family, Protocol):
    """A family that wraps user code, with a user-defined space.

    A fit stores only the code's name and the space, so it runs only when the user supplies the code
    again.
    """

    @property
    def code(self) -> str:
        """The text that identifies the code, such as a command line or ``FILE.py:FUNCTION``."""

    def version(self) -> str:
        """Return a hash of the code, so that a job does not resume after an edit."""

    def with_code(self, code: object) -> Family:
        """Return the family that wraps `code`, with the same space."""

    def with_space(self, space: Space) -> Self:
        """Return the family with `space` as its space."""

    def check(self) -> None:
        """Raise :class:`InputError` unless the family can run."""

    def call(self, setting: Configuration) -> str:
        """Return the invocation of the code with `setting`, as text."""


class NamesFiles(Protocol):
    """A family whose command line names files other than the instance."""

    def list_named_paths(self) -> list[Path]:
        """Return every path that the command line may refer to, whether or not it exists."""


class ReportsRuntime(Protocol):
    """A family whose target may measure its own time and enforce its own limit."""

    @property
    def reports_runtime(self) -> bool:
        """Whether the target reports its runtime, so its overhead is neither limited nor scored."""


class ComparesOutput(Protocol):
    """A family whose runs may be validated by comparison with the baseline's output."""

    @property
    def compares_output(self) -> bool:
        """Whether each run's output is compared with the baseline's."""


class Scripted(Protocol):
    """A family defined by a scenario file, which also sets the job's arguments."""

    def script(self) -> tuple[dict[str, Any], list[str]]:
        """Return the ``tune`` arguments in the scenario, and the names of its ignored options."""
