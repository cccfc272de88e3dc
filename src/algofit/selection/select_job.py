"""The family, the instances and the search plan of ``algofit.select``, from its arguments."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from algofit.core.durations import Duration, parse_duration
from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance, attach_snapshots, hash_bytes
from algofit.core.progress import Progress
from algofit.core.snapshots import take_snapshots
from algofit.jobs.arguments import is_fit_directory, resolve_family, to_code_list
from algofit.jobs.fit import Fit, load
from algofit.jobs.plan import SearchContext, SearchPlan
from algofit.jobs.sources import Sources, read_instances
from algofit.networks.selector import BASELINE, SELECTOR, SINGLE_BEST, Selecting
from algofit.readers.tables import Table
from algofit.report.usage import list_code_references
from algofit.runs.capabilities import get_capabilities
from algofit.search.task import Search, SearchTask
from algofit.selection.members import Member, map_stored_names
from algofit.selection.portfolio import Portfolio
from algofit.selection.table_selector import TableSelector
from algofit.selection.tables import RunsProblem
from algofit.selection.tables.problem import summarize_rows
from algofit.selection.tables.spreadsheets import (
    convert_frame,
    has_only_time_column,
    is_frame,
    read_sheet,
    read_sheets,
)

type Algorithm = Fit | Family | str | os.PathLike[str]


def create_selection_plan(family: Selecting, *, cv: bool, pools_copies: bool) -> SearchPlan:
    """Return the plan that learns the selector of `family`, and cross-validates it if `cv`."""
    names = family.algorithms
    if len(names) < 2 or {BASELINE, SELECTOR, SINGLE_BEST}.intersection(names):
        hint = "give two or more, none of them named baseline, selector or single best"
        raise InputError(f"the algorithms are: {', '.join(names) or 'none'}", hint)

    def create_search(task: SearchTask, context: SearchContext) -> Search:
        from algofit.selection.search import SelectionSearch

        held_out = list(context.held_out) if cv else None
        return SelectionSearch(task, family, held_out, pools_copies=pools_copies)

    return SearchPlan(
        create_search=create_search,
        identity={"algorithms or their runs": [family.identity(), cv]},
        can_continue=get_capabilities(family).measuring is not None,
    )


def create_portfolio(
    algorithms: Sequence[Algorithm] | Mapping[str, Algorithm], code: object, features: Any
) -> Portfolio:
    """Return the family that selects among `algorithms`, whose fits may run the user's `code`."""
    return Portfolio().with_members(_create_members(algorithms, to_code_list(code)), None, features)


def create_table_selector(
    rows: list[Instance], test: Sources | None, progress: Progress
) -> tuple[TableSelector, list[Instance] | None]:
    """Return the family that selects for `rows`, and the rows of the tables `test`, if given."""
    performance, known_rows = rows[0].data.evidence, summarize_rows(rows)
    layout, digests, test_rows = performance.layout, [performance.compute_digest()], None
    if test is not None:
        problem = RunsProblem(layout, layout.features, known_rows)
        test_rows = _read_test_tables(problem, test, progress)
        test_performance = test_rows[0].data.evidence
        digests.append(test_performance.compute_digest())
        if test_performance.layout != layout:  # equal arrays may have other column names
            digests.append(hash_bytes(repr(test_performance.layout).encode()))
    return TableSelector(layout, digests=tuple(digests), known_rows=known_rows), test_rows


def read_rows(
    sources: Sources,
    runs: Any,
    features: Any,
    time_limit: Duration | None,
    maximize: bool,
    minimize: bool,
    progress: Progress,
) -> list[Instance]:
    """Return the rows of the ASlib scenario `sources`, or of the tables `runs` and `features`."""
    limit_s = None if time_limit is None else parse_duration(time_limit, "time_limit")
    if runs is None and features is None:
        if limit_s or maximize or minimize:
            hint = "omit `time_limit`, `maximize` and `minimize`"
            raise InputError("a scenario defines its metric and cutoff", hint)
        if isinstance(sources, tuple) and not sources:
            raise InputError("give an ASlib directory, `runs` and `features`, or `algorithm` twice")
        if is_frame(sources):
            raise InputError("instances is a data frame; pass two, as runs= and features=")
        return read_instances(RunsProblem(), sources, progress)
    if runs is None or features is None or callable(features) or is_frame(sources) or sources:
        raise InputError("`runs` and `features` must both be tables, given without a PATH")
    snapshots = take_snapshots(
        [Path(s) for s in (runs, features) if isinstance(s, str | os.PathLike)]
    )
    table = _read_table(runs, "runs")
    if bool(limit_s) + maximize + minimize != 1:
        hint = "give their cutoff as `time_limit`"
        if maximize or minimize or not has_only_time_column(table):
            hint += " if they are seconds, or else just one of `maximize` and `minimize`"
        raise InputError(f"{table.path}: the metric of the runs is ambiguous", hint)
    names, performance = read_sheets(table, _read_table(features, "features"), limit_s, maximize)
    return attach_snapshots(RunsProblem().build_instances(names, performance), snapshots)


def _read_table(source: object, parameter: str) -> Table:
    """Return the table of `source`, a path or a data frame that was passed as `parameter`."""
    if is_frame(source):
        return convert_frame(source, f"{parameter} (data frame)")
    if not isinstance(source, str | os.PathLike):
        hint = "pass the path of a CSV file, or a data frame"
        raise InputError(f"{parameter} is a {type(source).__name__}; {hint}")
    return read_sheet(Path(source))


def _read_test_tables(problem: RunsProblem, test: Sources, progress: Progress) -> list[Instance]:
    sources = test if isinstance(test, list | tuple) else [test]
    if any(map(is_frame, sources)):
        return problem.read_tables([_read_table(source, "test") for source in sources])
    return read_instances(problem, test, progress)


def _create_members(
    algorithms: Sequence[Algorithm] | Mapping[str, Algorithm], codes: list[object]
) -> list[Member]:
    members = list[Member]()
    listed = [algorithms] if isinstance(algorithms, str | os.PathLike) else algorithms
    for label, algorithm in (
        listed.items() if isinstance(listed, Mapping) else [("", entry) for entry in listed]
    ):
        if is_fit_directory(algorithm):
            algorithm = load(algorithm)
        if isinstance(algorithm, Fit):
            family = algorithm.get_unchecked_family()
            code_by_name = map_stored_names(codes, list_code_references(family))
            if (user_code := get_capabilities(family).user_code) and user_code.code in code_by_name:
                family = user_code.with_code(code_by_name[user_code.code])
            else:
                family = algorithm.algorithm
            name = algorithm.folder.resolve().name if algorithm.folder else algorithm.family
            member = Member(
                label or name,
                family,
                family.space.encode_values(algorithm.parameters),
            )
        else:
            family = resolve_family(cast(str | Family, algorithm), {})
            user_code = get_capabilities(family).user_code
            name = user_code.code.rpartition(":")[2] if user_code else family.name
            member = Member(label or name, family, family.space.build_configuration())
        if get_capabilities(member.family).selecting:
            raise InputError(f"{member.name} is a selector itself; name its algorithms")
        duplicate_count = sum(entry.name.partition("#")[0] == member.name for entry in members)
        members.append(
            replace(member, name=f"{member.name}#{duplicate_count + 1}")
            if duplicate_count
            else member
        )
    return members
