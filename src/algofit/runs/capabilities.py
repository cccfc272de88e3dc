"""The optional capabilities of a family. No other module inspects its optional protocols."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from algofit.core import family as protocols
from algofit.core.family import Family, Structure
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.protocol_inspection import find_protocols
from algofit.core.space import Configuration, Space, Value
from algofit.networks.samples import Imitator
from algofit.networks.selector import Measuring, Selecting
from algofit.networks.trainable import SelfSupplied, Trainable
from algofit.pieces.optimum import Solvable
from algofit.pieces.sweep import Local, Sweepable, Traceable

_OPTIONAL_PROTOCOLS = (
    protocols.Adjustable,
    protocols.Anytime,
    protocols.Attachable,
    protocols.Clustering,
    protocols.ComparesOutput,
    protocols.Composite,
    protocols.Exporting,
    protocols.HasPresets,
    protocols.HasSolverOptions,
    protocols.Isolated,
    protocols.Learned,
    protocols.NamesFiles,
    protocols.Native,
    protocols.Ranged,
    protocols.Remarking,
    protocols.ReportsRuntime,
    protocols.Restricting,
    protocols.Scripted,
    protocols.Shaped,
    protocols.Stateful,
    protocols.Structured,
    protocols.Tabular,
    protocols.UsersCode,
    Imitator,
    Local,
    Measuring,
    Selecting,
    SelfSupplied,
    Solvable,
    Sweepable,
    Traceable,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Capabilities:
    """The optional parts of a family.

    A protocol with one member becomes a field with a neutral default, or None if it has none. Any
    other protocol becomes the family itself, typed as that protocol, or None.
    """

    fit_command: Literal["tune", "learn", "select"]
    """The public function that fits the family."""
    create_search_plan: Callable[..., Any] | None
    """``SearchProvider.create_search_plan``."""

    inspect_instance: Callable[[Any], None] | None
    """``Isolated.inspect``."""
    get_presets: Callable[[], Sequence[Configuration]]
    """``HasPresets.presets``."""
    get_anytime_family: Callable[[], Family | None]
    """``Anytime.by_progress``."""
    specialize_family: (
        Callable[[Sequence[Any], Mapping[str, Value]], tuple[Family, Configuration]] | None
    )
    """``Shaped.shaped``."""
    restrict_space: Callable[[Space, Sequence[Any]], Space]
    """``Restricting.restrict_space``."""
    get_structure: Callable[[Sequence[Any]], Structure | None]
    """``Structured.structure``."""
    get_ranges: Callable[[], dict[str, tuple[float, float]]] | None
    """``Ranged.ranges``."""
    get_remarks: Callable[[Configuration, Sequence[tuple[Any, Outcome]]], list[str]]
    """``Remarking.remarks``."""
    list_named_paths: Callable[[], list[Path]]
    """``NamesFiles.list_named_paths``."""
    attach_solver: Callable[[Any, Configuration], None] | None
    """``Attachable.attach``."""
    get_solver_options: Callable[[Configuration], dict[str, Value]] | None
    """``HasSolverOptions.get_solver_options``."""
    create_clusterer: Callable[[Configuration], Any] | None
    """``Clustering.clusterer``."""
    read_scenario: Callable[[], tuple[dict[str, Any], list[str]]] | None
    """``Scripted.script``."""
    generate_instances: Callable[[int], tuple[list[Instance], list[Instance]]] | None
    """``SelfSupplied.own_instances``."""
    adjustable_options: tuple[str, ...]
    """``Adjustable.adjustable``."""
    example_row: str | None
    """``Tabular.row``."""
    reports_runtime: bool
    """``ReportsRuntime.reports_runtime``."""
    compares_output: bool
    """``ComparesOutput.compares_output``."""

    native: protocols.Native | None
    exporting: protocols.Exporting | None
    user_code: protocols.UsersCode | None
    composite: protocols.Composite | None
    stateful: protocols.Stateful | None
    learned: protocols.Learned | None
    imitator: Imitator | None
    trainable: Trainable | None
    selecting: Selecting | None
    measuring: Measuring | None
    sweepable: Sweepable | None
    traceable: Traceable | None
    local: Local | None
    solvable: Solvable | None

    @property
    def is_isolated(self) -> bool:
        """Whether runs are made in child processes that can be killed."""
        return self.inspect_instance is not None

    @property
    def is_tabular(self) -> bool:
        """Whether runs are looked up in a table, and so take no time."""
        return self.example_row is not None


def get_capabilities(family: Family) -> Capabilities:
    """Return the capabilities of `family`. Its class is inspected only once.

    Raises
    ------
    InputError
        If `family` implements only part of an optional protocol.
    """
    implemented = find_protocols(family, "family", Family, _OPTIONAL_PROTOCOLS)

    def cast_if_implemented(protocol: type) -> Any:
        return family if protocol in implemented else None

    def get_member(protocol: type, name: str, default: Any = None) -> Any:
        return getattr(family, name) if protocol in implemented else default

    trainable = family if isinstance(family, Trainable) else None
    is_policy = trainable is not None or protocols.Learned in implemented
    return Capabilities(
        fit_command="learn" if is_policy else "select" if Selecting in implemented else "tune",
        create_search_plan=getattr(family, "create_search_plan", None),
        inspect_instance=get_member(protocols.Isolated, "inspect"),
        get_presets=lambda: get_member(protocols.HasPresets, "presets", ()),
        get_anytime_family=get_member(protocols.Anytime, "by_progress", lambda: None),
        specialize_family=get_member(protocols.Shaped, "shaped"),
        restrict_space=get_member(protocols.Restricting, "restrict_space", lambda space, _: space),
        get_structure=get_member(protocols.Structured, "structure", lambda _: None),
        get_ranges=get_member(protocols.Ranged, "ranges"),
        get_remarks=get_member(protocols.Remarking, "remarks", lambda *_: []),
        list_named_paths=get_member(protocols.NamesFiles, "list_named_paths", list),
        attach_solver=get_member(protocols.Attachable, "attach"),
        get_solver_options=get_member(protocols.HasSolverOptions, "get_solver_options"),
        create_clusterer=get_member(protocols.Clustering, "clusterer"),
        read_scenario=get_member(protocols.Scripted, "script"),
        generate_instances=get_member(SelfSupplied, "own_instances"),
        adjustable_options=get_member(protocols.Adjustable, "adjustable", ()),
        example_row=get_member(protocols.Tabular, "row"),
        reports_runtime=get_member(protocols.ReportsRuntime, "reports_runtime", False),
        compares_output=get_member(protocols.ComparesOutput, "compares_output", False),
        native=cast_if_implemented(protocols.Native),
        exporting=cast_if_implemented(protocols.Exporting),
        user_code=cast_if_implemented(protocols.UsersCode),
        composite=cast_if_implemented(protocols.Composite),
        stateful=cast_if_implemented(protocols.Stateful),
        learned=cast_if_implemented(protocols.Learned),
        imitator=cast_if_implemented(Imitator),
        trainable=trainable,
        selecting=cast_if_implemented(Selecting),
        measuring=cast_if_implemented(Measuring),
        sweepable=cast_if_implemented(Sweepable),
        traceable=cast_if_implemented(Traceable),
        local=None
        if trainable
        else cast_if_implemented(Local),  # Heuristic.piece has another meaning
        solvable=cast_if_implemented(Solvable),
    )
