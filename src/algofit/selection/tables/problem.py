"""The problem whose instances are the rows of a performance table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_base_name, get_format_suffix
from algofit.core.instances import Instance, hash_bytes
from algofit.core.problem import Generator
from algofit.pieces.landscape import Floats
from algofit.readers.tables import Table
from algofit.selection.tables import aslib
from algofit.selection.tables.duplicates import RowSummaries, find_copies
from algofit.selection.tables.performance_data import MISSING, Layout, PerformanceData
from algofit.selection.tables.spreadsheets import has_runs, is_frame, read_sheet, read_sheets

_SHEET_SUFFIXES = (".csv", ".tsv", ".txt")


class Row(NamedTuple):
    """One instance: the row at index `number` of a table."""

    evidence: PerformanceData
    number: int


def summarize_rows(instances: Sequence[Instance]) -> RowSummaries:
    """Return the summaries of `instances`, which are all the rows of one table, in order."""
    return _summarize_rows(
        [instance.name for instance in instances],
        [instance.digest for instance in instances],
        instances[0].data.evidence,
    )


def _summarize_rows(
    names: Sequence[str], digests: Sequence[str], performance: PerformanceData
) -> RowSummaries:
    """Return one summary for each instance, with the mean scores of its rows."""
    _, first_rows, labels = np.unique(names, return_index=True, return_inverse=True)
    sums = np.zeros((len(first_rows), len(performance.layout.algorithms)))
    if sums.size:
        np.add.at(sums, labels, np.minimum(performance.scores, performance.layout.time_limit_s))
    means = sums / np.bincount(labels)[:, None]
    return RowSummaries(
        [digests[row] for row in first_rows], performance.features[first_rows], means
    )


def _compute_digests(names: Sequence[str], features: Floats, columns: Sequence[str]) -> list[str]:
    """Return the hash of each row's name and features, whatever the order of the `columns`."""
    values = np.nan_to_num(features[:, np.argsort(columns)], nan=np.pi) + 0.0
    return [
        hash_bytes(name.encode(), row.tobytes()) for name, row in zip(names, values, strict=True)
    ]


def is_scenario_file(path: Path) -> bool:
    """Return whether `path` has the name of a file of an ASlib scenario."""
    return get_base_name(path).lower() in aslib.FILES and get_format_suffix(path) in (
        ".arff",
        ".txt",
    )


@dataclass(frozen=True)
class RunsProblem:
    """Choose an algorithm from an instance's features.

    Attributes
    ----------
    layout, known_rows
        The layout and the rows of the selector's training table. New rows are linked to their
        copies in `known_rows`.
    required_features
        The features that the selector uses.
    """

    layout: Layout | None = None
    required_features: Sequence[str] = ()
    known_rows: RowSummaries | None = field(default=None, repr=False, compare=False)

    formats: ClassVar = "an ASlib scenario, or CSV tables of features and runs"
    generators: ClassVar[Mapping[str, Generator]] = {}

    def recognises(self, path: Path) -> bool:
        return (
            get_format_suffix(path) in (".arff", *_SHEET_SUFFIXES)
            and get_base_name(path).lower() != "citation"
        )

    def read(self, path: Path) -> list[Instance]:
        return self.read_together([path])

    def read_together(self, paths: Sequence[Path]) -> list[Instance]:
        if files := [path for path in paths if is_scenario_file(path)]:
            if len({path.parent for path in files}) > 1:
                raise InputError("these are several ASlib scenarios; pass the directory of one")
            by_stem = {get_base_name(path).lower(): path for path in files}
            categories = self.layout.categories if self.layout else None
            scenario = aslib.read_scenario(by_stem, categories)
            self._require_features(scenario[1], paths[0])
            return self.build_instances(*scenario)
        if not self.layout:
            raise InputError(
                f"{paths[0]}: is not an ASlib scenario", "pass tables as `runs` and `features`"
            )
        return self.read_tables(list(map(read_sheet, paths)))

    def read_tables(self, tables: Sequence[Table]) -> list[Instance]:
        """Return the rows of a table of features and an optional table of runs, in any order."""
        layout = self.layout
        assert layout
        runs = [table for table in tables if has_runs(table, layout.algorithms)]
        features = [
            table for table in tables if not any(table is run_table for run_table in runs)
        ] or runs
        if len(runs) > 1 or len(features) > 1:
            raise InputError("give one table of features, and optionally one of runs")
        names, performance = read_sheets(
            runs[0] if runs else None,
            features[0],
            layout.time_limit_s if layout.is_timed else None,
            layout.metric.sign > 0,
            layout.algorithms,
            layout.categories,
        )
        self._require_features(performance, features[0].path)
        return self.build_instances(names, performance)

    def build_instances(
        self,
        names: Sequence[str],
        performance: PerformanceData,
        recorded_features: Floats | None = None,
    ) -> list[Instance]:
        """Return an instance for each row of `performance`, linked to its repetitions and copies.

        A row's digest hashes its name and its `recorded_features` (default: the table's features).
        """
        features = performance.features if recorded_features is None else recorded_features
        columns = performance.layout.features
        digests = _compute_digests(names, features, columns)
        links = self._link_copies(_summarize_rows(names, digests, performance), performance.layout)
        if self.layout and set(self.layout.features) < set(columns):  # columns have been added
            indices = [columns.index(name) for name in self.layout.features]
            aliases = _compute_digests(names, features[:, indices], self.layout.features)
            links |= {
                key: (*links.get(key, ()), alias)
                for key, alias in zip(digests, aliases, strict=True)
            }
        instances, repetitions = [], Counter[str]()
        for index, (name, key) in enumerate(zip(names, digests, strict=True)):
            row, repetition = Row(performance, index), repetitions[key]
            if repetition:
                row_digest = hash_bytes(f"{key} repetition {repetition}".encode())
                instances.append(Instance(name, row, row_digest, links=(key,)))
            else:
                instances.append(Instance(name, row, key, links=links.get(key, ())))
            repetitions[key] += 1
        return instances

    def is_one(self, source: object) -> bool:
        return hasattr(source, "keys") or is_frame(source)

    def adopt(self, data: Any, name: str) -> Instance:
        assert self.layout
        if is_frame(data):
            raise InputError(f"{name} is a data frame; pass one of its rows, or save it as CSV")
        try:
            features = np.array(
                [[self._encode_feature(data[key], key) for key in self.required_features]], float
            )
        except (LookupError, TypeError, ValueError) as error:
            hint = "pass a dictionary with a number or a known category for each feature"
            raise InputError(f"{name} cannot be used ({error!r}); {hint}") from None
        layout = Layout((), tuple(self.required_features), (), self.layout.metric)
        empty, zero = np.empty((1, 0)), np.zeros((1, 0))
        performance = PerformanceData(
            layout, empty, empty.astype("i1"), features, zero, zero > 0, np.array([-1])
        )
        (row_digest,) = _compute_digests([name], features, self.required_features)
        return Instance(name, Row(performance, 0), row_digest)

    def require_score(self, instance: Instance) -> None:
        performance, layout = instance.data.evidence, instance.data.evidence.layout
        expected = self.layout or layout
        for name in expected.algorithms:
            if name not in layout.algorithms:
                raise InputError(f"{instance.name}: has no run of {name}; add a table of runs")
            statuses = performance.statuses[:, layout.algorithms.index(name)]
            if statuses[instance.data.number] == MISSING:
                raise InputError(
                    f"{performance.source}: runs of {name} are missing, for {instance.name!r} and "
                    f"{(statuses == MISSING).sum() - 1:,} other instances; add them, write timeout "
                    "or crashed for those that failed, or remove these instances"
                )
        if (layout.is_timed, layout.metric.sign) != (expected.is_timed, expected.metric.sign):
            hint = "give a scenario with the same performance_type and maximize"
            raise InputError(
                f"{performance.source}: has another metric than the training runs; {hint}"
            )
        if layout.time_limit_s < expected.time_limit_s:
            cause = f"has the cutoff {layout.time_limit_s:g} s"
            hint = f"give runs with at least that of training, {expected.time_limit_s:g} s"
            raise InputError(f"{performance.source}: {cause}; {hint}")

    def check(self, data: Row, solution: Any) -> float:
        raise ValueError("a selection can be scored only from the table")

    def _require_features(self, performance: PerformanceData, path: Path) -> None:
        if missing := [
            name for name in self.required_features if name not in performance.layout.features
        ]:
            raise InputError(f"{path}: has no feature {missing[0]}, which the fit uses; add it")

    def _encode_feature(self, value: Any, feature: str) -> Any:
        """Return the code of `value` if `feature` is categorical, and otherwise `value`."""
        levels = dict(self.layout.categories if self.layout else ()).get(feature)
        if not levels or value is None or (isinstance(value, float) and np.isnan(value)):
            return value
        if str(value) not in levels:
            raise ValueError(f"{feature} is {value!r}, not one of {', '.join(levels):.200}")
        return levels.index(str(value))

    def _link_copies(self, rows: RowSummaries, layout: Layout) -> dict[str, tuple[str, ...]]:
        """Return, by digest, the digests that join each of `rows` to its copies."""
        if not layout.algorithms:
            return {}
        joined = self._append_known_rows(rows, layout)
        links: dict[str, tuple[str, ...]] = {}
        for cluster in find_copies(joined.features, joined.scores, layout.is_timed):
            first, *others = (joined.digests[index] for index in cluster)
            known_digests = (
                joined.digests[index] for index in cluster if index >= len(rows.digests)
            )
            links |= dict.fromkeys(others, (first,)) | {first: tuple(known_digests)}
        return links

    def _append_known_rows(self, rows: RowSummaries, layout: Layout) -> RowSummaries:
        """Return `rows`, then the other known rows, in the columns that both tables have."""
        known_rows, training_layout = self.known_rows, self.layout
        if not (
            known_rows
            and training_layout
            and set(training_layout.algorithms) <= set(layout.algorithms)
        ):
            return rows
        _, columns, known_columns = np.intersect1d(
            layout.features, training_layout.features, return_indices=True
        )
        algorithms = [layout.algorithms.index(name) for name in training_layout.algorithms]
        is_other = ~np.isin(known_rows.digests, rows.digests)
        scores = np.minimum(rows.scores[:, algorithms], training_layout.time_limit_s)
        return RowSummaries(
            [*rows.digests, *np.array(known_rows.digests)[is_other].tolist()],
            np.r_[rows.features[:, columns], known_rows.features[is_other][:, known_columns]],
            np.r_[scores, known_rows.scores[is_other]],
        )
