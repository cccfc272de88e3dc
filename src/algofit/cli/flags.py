"""The flags that commands share. Each has the name of its Python argument."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from algofit.core.errors import InputError, format_arguments_as_flags

COMMAND_FLAGS: set[str] = set()
"""The Python names of the flags of all commands. Building the application fills it."""

FAMILY_OPTIONS = Parameter(name="*", group="Options of the family", allow_leading_hyphen=True)

OptionalPaths = Annotated[
    str, Parameter(name="PATH", help="A file (optionally compressed), a directory or @list.txt.")
]
Paths = Annotated[OptionalPaths, Parameter(required=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """Flags of every command that runs instances.

    Parameters
    ----------
    baseline
        The solver's settings file for the baseline configuration.
    set
        NAME=VALUE: a parameter's baseline value. May be repeated.
    time_limit
        The CPU time limit per run, such as 30s.
    jobs
        The number of parallel runs. Default: one per physical core.
    cluster
        The address of a Dask scheduler, whose workers execute the runs.
    seed
        Seeds the split, the search and the solver. Default: 0.
    json
        Print JSON.
    show_output
        Forward the output of your Python function to stderr.
    """

    baseline: str | None = None
    set: list[str] | None = None
    time_limit: str | None = None
    jobs: int | None = None
    cluster: str | None = None
    seed: int = 0
    json: bool = False
    show_output: bool = False

    def to_arguments(self) -> dict[str, Any]:
        """Return the flags as keyword arguments for the Python API."""
        values = {n: value for n, value in vars(self).items() if n not in ("json", "show_output")}
        return values | {
            name: parse_assignments(name, values[name])
            for name in ("set", "fix")
            if values.get(name)
        }


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class JobFlags(RunFlags):
    """Flags of the commands that produce a certificate.

    Parameters
    ----------
    budget
        The wall time of the whole command, such as 10m.
    fix
        NAME=VALUE: a value that is never tuned. May be repeated.
    group
        A regular expression: instances whose names give the same match are one group.
    out
        The output directory. Repeating the command resumes from it.
    """

    budget: str | None = None
    fix: list[str] | None = None
    group: str | None = None
    out: str | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SearchFlags(JobFlags):
    """Flags of the commands that search.

    Parameters
    ----------
    test
        Instances to hold out. May be repeated. Default: 30% of the groups.
    split
        Hold out random groups, or the last by name.
    max_runs
        The maximum number of runs in the search, excluding the held-out test.
    objective
        How scores are aggregated. Default: as the family's metric specifies.
    """

    test: list[str] | None = None
    split: Literal["random", "last"] = "random"
    max_runs: int | None = None
    objective: Literal["mean", "geometric", "par10"] | None = None


@Parameter(show=False)
@dataclass(frozen=True)
class _NoOptions:
    pass


def find_options_class(argv: Sequence[str]) -> Any:
    """Return the dataclass whose fields are the options of the family or fit named in `argv`."""
    if len(argv) < 2 or argv[0] not in ("tune", "learn", "online", "run"):
        return _NoOptions
    from algofit.core.registry import (
        get_family_options,
        get_options_class,
        list_family_names,
        load_family_class,
    )

    candidates = argv[1:] if argv[1].startswith("-") else argv[1:2]
    if family_name := next((word for word in candidates if word in list_family_names()), None):
        options_type = get_options_class(load_family_class(family_name))
        return options_type if get_family_options(options_type()) else _NoOptions
    from algofit.runs.capabilities import get_capabilities

    with suppress(OSError, ValueError, LookupError, TypeError):  # the command reports it later
        stored_class = load_family_class(
            json.loads(Path(argv[1], "fit.json").read_bytes())["family"]
        )
        if get_capabilities(stored_class()).adjustable_options:
            return get_options_class(stored_class)
    return _NoOptions


def format_message(message: str) -> str:
    """Return an error, a note or a warning with its Python arguments written as flags."""
    return format_arguments_as_flags(message, _is_flag)


def _is_flag(name: str) -> bool:
    from algofit.core.registry import is_family_option

    return name in COMMAND_FLAGS or is_family_option(name)


def parse_assignments(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Parse the ``NAME=VALUE`` strings `texts` of the flag named `flag` into a dict."""
    values = {}
    for assignment in texts:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--{flag} {assignment} has no value; write --{flag} NAME=VALUE")
        values[name.strip()] = value.strip()
    return values
