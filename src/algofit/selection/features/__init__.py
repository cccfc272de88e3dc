"""Built-in features of integer programs, CNF formulas and graphs.

Stored selectors refer to features by name, so a changed definition needs a new name.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from algofit.core.errors import make_unknown_name_error
from algofit.core.files import get_format_suffix
from algofit.problems.graph import Graph, WeightedGraph
from algofit.problems.graph.arcs import is_networkx_graph
from algofit.problems.graph.readers import SUFFIXES as GRAPH_SUFFIXES
from algofit.problems.mip.files import SUFFIXES as PROGRAM_SUFFIXES
from algofit.problems.mip.files import ProgramFile

__all__ = ["GROUPS", "compute_features", "detect_instance_kind"]

GROUPS: Mapping[str, tuple[str, ...]] = {
    "mip": ("size", "degrees", "coefficients"),
    "cnf": ("size", "degrees", "probing"),
    "graph": ("size", "degrees", "triangles", "distances"),
}
"""The feature groups of each instance kind, cheapest first. The first one's cost includes parsing.

The module named after a kind defines ``read_instance``, and ``compute_GROUP_features`` per group.
"""

_GENERIC_SUFFIXES = ("", ".txt", ".csv", ".tsv")  # these do not imply that a file is a graph
_KIND_BY_SUFFIX = {
    **{extension: "graph" for extension in GRAPH_SUFFIXES if extension not in _GENERIC_SUFFIXES},
    **dict.fromkeys(PROGRAM_SUFFIXES, "mip"),
    ".cnf": "cnf",
}


def detect_instance_kind(data: Any) -> str | None:
    """Return the key in ``GROUPS`` for the instance `data`, or None if it has no built-in features.

    A path is classified by its suffix, except that a ``.dimacs`` file is classified by its header.
    """
    if isinstance(data, ProgramFile):
        return "mip"
    if isinstance(data, Graph | WeightedGraph) or is_networkx_graph(data):
        return "graph"
    # Unlike Path.is_file, this does not raise for a string that is too long for a file name.
    if not isinstance(data, os.PathLike | str) or not os.path.isfile(data):  # noqa: PTH113
        return None
    extension = get_format_suffix(Path(data))
    if extension == ".dimacs" and _import_kind_module("cnf").has_cnf_header(Path(data)):
        return "cnf"
    return _KIND_BY_SUFFIX.get(extension)


def compute_features(
    kind: str, data: Any, groups: Collection[str]
) -> Iterator[tuple[str, dict[str, float]]]:
    """Return an iterator over the names and features of `groups`, in the order of ``GROUPS``.

    This call imports the libraries, and each iteration computes one group, so that the caller can
    time the groups. The first iteration also parses `data`. An undefined feature is NaN.

    Raises
    ------
    InputError
        If `kind` or a group is unknown, or in the first iteration if the file is invalid.
    """
    if kind not in GROUPS:
        raise make_unknown_name_error("kind of features", kind, GROUPS)
    for group in groups:
        if group not in GROUPS[kind]:
            raise make_unknown_name_error("feature group", group, GROUPS[kind])
    return _iterate_groups(
        _import_kind_module(kind), data, [group for group in GROUPS[kind] if group in groups]
    )


def _import_kind_module(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind}")


def _iterate_groups(
    module: ModuleType, data: Any, groups: list[str]
) -> Iterator[tuple[str, dict[str, float]]]:
    instance = module.read_instance(data) if groups else None
    for group in groups:
        features = getattr(module, f"compute_{group}_features")(instance)
        yield group, {name: float(value) for name, value in features.items()}
