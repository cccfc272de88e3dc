"""Parsing of the settings files of SCIP 8 to 10, and the priorities of algofit's plug-ins."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from algofit.core.errors import InputError
from algofit.core.space import Configuration, Value
from algofit.families.mip.scip.adapter import get_default_parameters
from algofit.families.mip.solver import parse_assignment, parse_settings_file
from algofit.problems.mip.diagnostics import quote_messages
from algofit.problems.mip.validation import capture_output, find_errors

_EMPHASIS = re.compile(r"\s*emphasis\s*:")
_DEFAULT_COMMENT = re.compile(r'# \[type: .*, default: "?(.*?)"?\]\s*')
_RENAMED_PARAMETERS = {"limits/objectivestop": "limits/primal"}
_LEADER_TYPES = "propagating/symmetry/sstleadervartype"
# SCIP 8 or 9 has these parameters. SCIP 10 skips them with a warning.
_REMOVED_PARAMETERS = re.compile(
    r"constraints/orbitope/(?:(?:sepa|prop|eager)freq|(?:prop|presol)timing|delay(?:sepa|prop)"
    r"|maxprerounds|checkpporbitope|sepafullorbitope|forceconscopy)"
    r"|propagating/symmetry/(?:onlybinarysymmetry|nautymaxncells|nautymaxnnodes)"
    r"|reading/gmsreader/(?:signpower|freeints)"
    r"|benders/default/numthreads|heuristics/scheduler/heurtimelimit|table/orbitalfixing/active"
)
# Optional components, which some builds of SCIP have but PySCIPOpt's build lacks.
_OPTIONAL_PREFIXES = (
    *("presolving/milp/", "reading/zplreader/", "exact/", "certificate/"),
    *("nlpi/worhp-ip/", "nlpi/worhp-sqp/", "nlpi/filtersqp/", "nlpi/conopt/"),
)

type PluginType = Literal["branching", "cutselection"]

PRIORITY = 200_000  # above SCIP's built-in plug-ins, and below a typical user plug-in
_MAX_PRIORITY = 2**29 - 1
_RESERVED_COUNT = 2  # for a rule, and for the sample collector above it


def read_settings_file(path: Path, parse_value: Callable[[str, Value], Value]) -> Configuration:
    """Return the values that the settings file `path` assigns, typed by `parse_value`.

    A changed parameter of a component that this build lacks keeps its text, for the export.
    """
    emphasis_lines: list[str] = []

    def parse_line(line: str, previous_line: str) -> Configuration:
        if _EMPHASIS.match(line):
            before = _expand_emphasis(emphasis_lines)
            emphasis_lines.append(line)
            after = _expand_emphasis(emphasis_lines)
            return {name: parse_value(name, v) for name, v in after.items() if v != before[name]}
        name, text = parse_assignment(line)
        name = _RENAMED_PARAMETERS.get(name, name)
        if name == _LEADER_TYPES and text.isdecimal() and 8 <= int(text) < 16:
            text = str(int(text) & 3 | 4)  # SCIP 10 moved continuous variables from bit 8 to bit 4
        if name not in get_default_parameters():
            default = _DEFAULT_COMMENT.fullmatch(previous_line)  # SCIP wrote the line
            if _REMOVED_PARAMETERS.fullmatch(name) or (default and default[1] == text):
                return {}
            if name == "exact/enable" and text.upper() == "TRUE":
                raise InputError("PySCIPOpt's SCIP has no exact solving mode; remove exact/enable")
            if default or name.startswith(_OPTIONAL_PREFIXES):
                return {name: f'"{text}"' if '"' in line.partition("#")[0] else text}
        return {name: parse_value(name, text)}

    return parse_settings_file(path, parse_line)


def _expand_emphasis(lines: list[str]) -> Configuration:
    """Return all of SCIP's parameters after it has read the ``emphasis:`` `lines`."""
    from pyscipopt import Model

    model = Model()
    with NamedTemporaryFile("w", suffix=".set") as file:
        file.write("".join(f"{line}\n" for line in lines))
        file.flush()
        with capture_output() as output:
            model.readParams(file.name)  # it prints a syntax error, but does not raise
    if errors := find_errors(output):
        raise InputError(f"SCIP rejects the emphasis: {quote_messages(errors)}; correct the line")
    return dict(model.getParams())


def cap_priorities(configuration: Configuration, plugin_type: PluginType) -> Configuration:
    """Return the `plugin_type` priorities in `configuration`, capped in an order-preserving way.

    The cap leaves `_RESERVED_COUNT` higher priorities free for algofit's plug-ins.
    """
    names = [name for name in configuration if re.fullmatch(rf"{plugin_type}/\w+/priority", name)]
    capped: Configuration = {}
    max_priority = _MAX_PRIORITY - _RESERVED_COUNT
    for name in sorted(names, key=lambda name: -int(configuration[name])):
        capped[name] = min(int(configuration[name]), max_priority)
        max_priority -= 1
    return capped


def compute_priority(configuration: Configuration, plugin_type: PluginType) -> int:
    """Return a priority above all that :func:`cap_priorities` returns for `configuration`."""
    return max(
        [PRIORITY, *(int(p) + 1 for p in cap_priorities(configuration, plugin_type).values())]
    )
