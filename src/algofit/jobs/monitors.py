"""Detecting that a job's inputs changed: by monitoring files, and by repeating logged runs."""

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.files import read_text
from algofit.core.instances import Instance, hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.snapshots import FileSnapshot, read_metadata, take_snapshots
from algofit.networks.selector import PARAMETER
from algofit.runs.capabilities import get_capabilities
from algofit.runs.log import LogEntry
from algofit.runs.run import format_changes
from algofit.storage.directory import OWNER_FILE, write_files

FILE_DIGESTS_NAME = "files.json"

_MINIMUM_INTERVAL_S = 1.0
_INTERVAL_FACTOR = 100  # limits checking all files to 1% of the wall time

_SAMPLE_SIZE = 3
_MIN_RECHECK_BUDGET_S, _RECHECK_BUDGET_FRACTION = 1.0, 0.01
_MINIMUM_REPEATS, _MAXIMUM_REPEATS = 3, 12
_RELATIVE_TOLERANCE = 1e-9
# A noisy score differs only if it is this far from every repeat.
_SPREAD_FACTOR, _NOISE_RATIO, _TIME_TOLERANCE_S = 3, 4, 0.05


class InstanceMonitor:
    """Raises :class:`InputError` once an instance file has changed or disappeared."""

    def __init__(self) -> None:
        self.instances: dict[str, Instance] = {}
        self._files_by_name: dict[str, tuple[FileSnapshot, ...]] = {}
        self._snapshots: dict[int, tuple[FileSnapshot, ...]] = {}
        self._next_check_s = 0.0

    def watch_instances(self, instances: Iterable[Instance]) -> None:
        """Monitor the files of `instances`, and index them by digest in :attr:`instances`."""
        for instance in instances:
            self.instances[instance.digest] = instance
            if len(instance.files) == 1:  # data that is joined from several files is in memory
                self._files_by_name[instance.name] = instance.files
            self._snapshots[id(instance.files)] = instance.files

    def check_instance(self, name: str) -> None:
        """Check the file of the instance with `name`."""
        for snapshot in self._files_by_name.get(name, ()):
            snapshot.check_unchanged()

    def check_all(self) -> None:
        """Check every file."""
        start_s = time.monotonic()
        for snapshots in self._snapshots.values():
            for snapshot in snapshots:
                snapshot.check_unchanged()
        elapsed_s = time.monotonic() - start_s
        self._next_check_s = start_s + max(_MINIMUM_INTERVAL_S, _INTERVAL_FACTOR * elapsed_s)

    def check_periodically(self) -> None:
        """Check every file, unless that was done recently."""
        if time.monotonic() >= self._next_check_s:
            self.check_all()


class CommandFileMonitor:
    """Tracks the files that a command line names, in the output directory if there is one.

    A command line does not say which files the program reads and which it writes. A file is an
    output if it appears during the job, or if the job's first run writes it. Any other file is an
    input, whose content must stay the same.
    """

    def __init__(self, paths: Iterable[Path], output_directory: Path | None) -> None:
        self._output_directory = output_directory
        self._paths = list(dict.fromkeys(paths))
        self._inputs = {
            path: snapshot for path in self._paths for snapshot in take_snapshots([path])
        }
        self._outputs = set[Path]()
        self._has_runs = self._is_saved = False

    def verify_resumed_inputs(self) -> None:
        """Raise :class:`InputError` unless the inputs are those of the logged runs."""
        stored, self._has_runs = self._read_digests(), True
        self._outputs = {path for path in self._paths if stored.get(_get_key(path), "") is None}
        self._inputs = {
            path: snapshot for path, snapshot in self._inputs.items() if path not in self._outputs
        }
        current = self._compute_digests()
        for path in self._paths:
            if stored.get(_get_key(path)) != current.get(_get_key(path)):
                raise InputError(
                    f"{self._output_directory}: its runs were not made with the current content "
                    f"of {path}, which the command uses; use another `out`, or delete this one"
                )

    def check_after_run(self) -> None:
        """Classify the files after a run, and raise :class:`InputError` if an input has changed."""
        new_outputs = set[Path]()
        for path in self._paths:
            if path in self._outputs:
                continue
            snapshot = self._inputs.get(path)
            if snapshot is None or not self._has_runs:
                if read_metadata(path) != (snapshot and snapshot.metadata):
                    new_outputs.add(path)
                    self._inputs.pop(path, None)
            elif snapshot.has_changed():
                raise InputError(
                    f"{path}: the command uses it, and it changed during the job; restore it and "
                    "repeat the command, or, if the command writes it, delete it and restart"
                )
        self._outputs |= new_outputs
        if self._output_directory and (new_outputs or (self._inputs and not self._is_saved)):
            text = json.dumps(self._compute_digests(), indent=1)
            write_files(self._output_directory, {FILE_DIGESTS_NAME: text})
            self._is_saved = True
        self._has_runs = True

    def _compute_digests(self) -> dict[str, str | None]:
        """Return the content digest of each input, and None for each output."""
        inputs = {
            _get_key(path): hash_bytes(snapshot.content_hash)
            for path, snapshot in self._inputs.items()
        }
        return dict.fromkeys(sorted(map(_get_key, self._outputs))) | inputs

    def _read_digests(self) -> dict[str, str | None]:
        assert self._output_directory
        path = self._output_directory / FILE_DIGESTS_NAME
        if not path.exists():  # as after Fit.save: only files older than the directory are safe
            start_ns = (self._output_directory / OWNER_FILE).stat().st_mtime_ns
            return {
                _get_key(name): hash_bytes(snapshot.content_hash)
                for name, snapshot in self._inputs.items()
                if snapshot.path.stat().st_ctime_ns <= start_ns
            }
        try:
            return TypeAdapter(dict[str, str | None]).validate_json(read_text(path))
        except ValidationError:
            raise InputError(f"{path}: damaged; restore it, or use another `out`") from None


def _get_key(path: Path) -> str:
    """Return a hash of `path`, because a command-line argument may contain a secret."""
    return hash_bytes(bytes(path))


@dataclass
class _RepeatedRun:
    """A logged run and the outcomes of its repeats."""

    entry: LogEntry
    outcomes: list[Outcome] = field(default_factory=list)

    def list_scores(self) -> list[float]:
        return [
            outcome.score
            for outcome in self.outcomes
            if outcome.status == "ok" and outcome.score is not None
        ]


def is_repeatable(family: Family, entry: LogEntry) -> bool:
    """Return whether `family` can repeat the run `entry` without any learned state."""
    capabilities = get_capabilities(family)
    if entry.round or capabilities.is_tabular:
        return False
    if capabilities.selecting:
        return entry.changes.get(PARAMETER) in capabilities.selecting.algorithms
    if capabilities.learned or capabilities.stateful:
        return entry.policy.precedes_learning
    return PARAMETER not in entry.changes or PARAMETER in family.space


def find_mismatch(
    entries: Sequence[LogEntry], metric: Metric, repeat_run: Callable[[LogEntry], Outcome]
) -> str | None:
    """Describe a run among `entries` that `repeat_run` does not reproduce, or return None.

    Each sampled run is repeated once. After a difference they are repeated several times, to
    distinguish a changed target from a nondeterministic one.
    """
    checks = [_RepeatedRun(entry) for entry in _sample_entries(entries)]
    round_s = sum(check.entry.wall_s for check in checks)
    repeat_count = _SAMPLE_SIZE * _compute_recheck_budget_s(entries) / max(round_s, 1e-3)
    differences: list[str] = []
    for _ in range(int(min(max(repeat_count, _MINIMUM_REPEATS), _MAXIMUM_REPEATS))):
        for check in checks:
            check.outcomes.append(repeat_run(check.entry))
        if not (differences := _list_differences(checks, metric)):
            return None
    return differences[0]


def _compute_recheck_budget_s(entries: Sequence[LogEntry]) -> float:
    return max(
        _MIN_RECHECK_BUDGET_S, _RECHECK_BUDGET_FRACTION * sum(entry.wall_s for entry in entries)
    )


def _sample_entries(entries: Sequence[LogEntry]) -> list[LogEntry]:
    """Return a short run of each of the configurations with the most runs, the baseline first."""
    usable = [entry for entry in entries if entry.status == "ok"]
    usable = usable or [entry for entry in entries if entry.status == "crashed"]
    budget_s = _compute_recheck_budget_s(entries)
    usable = [entry for entry in usable if entry.wall_s <= budget_s] or sorted(
        usable, key=lambda entry: entry.wall_s
    )[:1]
    by_configuration: dict[str, list[LogEntry]] = {}
    for entry in usable:
        by_configuration.setdefault(repr(entry.changes), []).append(entry)
    ranked = sorted(
        by_configuration.values(),
        key=lambda configuration_entries: (
            bool(configuration_entries[0].changes),
            -len(configuration_entries),
        ),
    )
    sample: list[LogEntry] = []
    for candidates in ranked[:_SAMPLE_SIZE]:
        used = {entry.digest for entry in sample}
        unused = [entry for entry in candidates if entry.digest not in used] or candidates
        # The median avoids a first run, whose time includes imports and compilation.
        sample.append(sorted(unused, key=lambda entry: entry.seconds)[(len(unused) - 1) // 2])
    return sample


def _list_differences(checks: Sequence[_RepeatedRun], metric: Metric) -> list[str]:
    spread = max((_compute_spread(check.list_scores()) for check in checks), default=0.0)
    differences = []
    for check in checks:
        entry = check.entry
        if all(_is_mismatch(entry.outcome, outcome, metric, spread) for outcome in check.outcomes):
            differences.append(
                f"{format_changes(tuple(entry.changes.items()))} on {entry.instance} gave "
                f"{_format_outcome(entry.outcome)}, and now gives "
                f"{_format_outcome(check.outcomes[-1])}"
            )
    return differences


def _compute_spread(scores: Iterable[float]) -> float:
    ordered = sorted(scores)
    is_constant = not ordered or math.isclose(ordered[0], ordered[-1], rel_tol=_RELATIVE_TOLERANCE)
    return 0.0 if is_constant else ordered[-1] - ordered[0]


def _is_mismatch(logged: Outcome, repeated: Outcome, metric: Metric, spread: float) -> bool:
    """Return whether `repeated` contradicts `logged`, given the `spread` of repeated scores."""
    if logged.failed or repeated.failed:
        return logged.failed != repeated.failed
    if None not in (claims := (_get_claim(logged), _get_claim(repeated))) and len(set(claims)) > 1:
        return True
    if metric.timed:
        shorter_s, longer_s = sorted(
            outcome.score or outcome.seconds for outcome in (logged, repeated)
        )
        return longer_s > _NOISE_RATIO * shorter_s + _TIME_TOLERANCE_S
    if repeated.status != "ok" or logged.score is None or repeated.score is None:
        return False
    if not spread:
        return not math.isclose(logged.score, repeated.score, rel_tol=_RELATIVE_TOLERANCE)
    # The score may be a wall time, which the machine's load scales.
    return not math.isclose(
        logged.score, repeated.score, rel_tol=1 - 1 / _NOISE_RATIO, abs_tol=_SPREAD_FACTOR * spread
    )


def _get_claim(outcome: Outcome) -> str | None:
    """Return the answer that a program printed, unless it is only a hash of the whole output."""
    answer = outcome.answer
    return answer.claim if answer and not answer.is_implicit else None


def _format_outcome(outcome: Outcome) -> str:
    if outcome.status != "ok" or outcome.score is None:
        return f"the status {outcome.status}"
    claim = _get_claim(outcome)
    return f"the score {outcome.score:.10g}" + (f" and the answer {claim}" if claim else "")
