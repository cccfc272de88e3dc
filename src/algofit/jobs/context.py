"""One session of a job: its key, output directory, run log and dispatcher."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from algofit.core.durations import Clock, format_duration
from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance, group_instances, hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.core.space import Configuration
from algofit.jobs.arguments import serialize_user_space
from algofit.jobs.budget import IGNORED_TIME_LIMIT_WARNING, Budget, supports_time_limit
from algofit.jobs.fit import Fit, load
from algofit.jobs.monitors import CommandFileMonitor, InstanceMonitor, find_mismatch, is_repeatable
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Dispatcher, make_run_call, to_outcome
from algofit.runs.log import LogEntry, RunLog
from algofit.runs.run import Changes
from algofit.runs.runner import Runner
from algofit.runs.user_code.hashes import compute_source_digest
from algofit.storage.arrays import CHECKPOINT_FILE
from algofit.storage.directory import (
    LOG_FILE,
    RECORD_FILE,
    check_writable,
    lock_directory,
    read_record,
)
from algofit.storage.record import JobRecord

_MAX_INSPECTION_FRACTION = 0.15


@dataclass(frozen=True)
class JobKey:
    """The inputs that identify a job. Jobs with equal `identity` (JSON values) share their runs."""

    identity: Mapping[str, object]
    seed: int
    group: str | None
    fixed: Configuration
    is_sampled: bool = False

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hash of each part of `identity`, by name."""
        for name, part in self.identity.items():
            try:
                json.dumps(part, ensure_ascii=False).encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"the job's {name} contains a name that is not UTF-8, which a fit cannot "
                    "store; rename that file or value"
                ) from None
        return {name: hash_bytes(json.dumps(part).encode()) for name, part in self.identity.items()}

    def resolve_output_directory(self, out: str | os.PathLike[str] | None) -> Path | None:
        """Return `out` as a path, with ``{job}`` replaced by a hash of `identity`."""
        job_hash = hash_bytes(*(part.encode() for part in self.hashes.values()))[:6]
        return None if out is None else Path(os.fspath(out).replace("{job}", job_hash))

    def create_record(self, budget: Budget, time_limit_s: float, elapsed_s: float) -> JobRecord:
        """Return the ``job`` section of ``fit.json``."""
        return JobRecord(
            identity=self.hashes,
            version=version("algofit"),
            seed=self.seed,
            jobs=budget.jobs,
            group=self.group,
            fixed=self.fixed,
            budget_s=budget.budget_s if budget.budget_s < math.inf else None,
            max_runs=int(budget.max_runs) if budget.max_runs < math.inf else None,
            time_limit_s=time_limit_s if time_limit_s < math.inf else None,
            seconds=elapsed_s,
            sampled=self.is_sampled,
        )


class _MonitoredLog(RunLog):
    """A run log that rejects a run whose input files have changed."""

    def __init__(self, path: Path | None, command_files: CommandFileMonitor) -> None:
        super().__init__(path)
        self.instance_files, self._command_files = InstanceMonitor(), command_files
        self.resumed_entries = list(self.entries)
        if self.entries:
            command_files.verify_resumed_inputs()

    def append_entry(self, entry: LogEntry) -> None:
        self.instance_files.check_instance(entry.instance)
        self._command_files.check_after_run()
        super().append_entry(entry)


@dataclass
class JobContext:
    """The open resources of a running job."""

    key: JobKey
    budget: Budget
    output_directory: Path | None
    log: _MonitoredLog
    dispatcher: Dispatcher
    progress: Progress
    notes: list[str] = field(default_factory=list)

    def add_note(self, text: str) -> None:
        """Show `text` now, and store it for the fit's summary."""
        self.progress.note(text)
        self.notes.append(text)

    def load_completed_fit(self, family: Family) -> Fit | None:
        """Return the output directory's completed fit, if any, bound to `family` if possible."""
        if not (self.output_directory and (self.output_directory / RECORD_FILE).exists()):
            return None
        if read_record(self.output_directory).job.interrupted:
            return None
        fit = load(self.output_directory)
        is_same = (fit.family, fit.metric.name) == (family.name, family.metric.name)
        return fit.bind_algorithm(family) if is_same and not fit.has_learned else fit

    def watch_instances(self, instances: Iterable[Instance]) -> None:
        """Stop the job with an error once a file of `instances` changes."""
        self.log.instance_files.watch_instances(instances)

    def verify_logged_runs(
        self, family: Family, get_configuration: Callable[[Changes], Configuration], metric: Metric
    ) -> None:
        """Repeat a few runs of earlier sessions, and raise :class:`InputError` on a mismatch."""
        instances = self.log.instance_files.instances
        entries = [
            entry
            for entry in self.log.resumed_entries
            if entry.metric == metric.name
            and entry.digest in instances
            and is_repeatable(family, entry)
        ]

        def repeat_run(entry: LogEntry) -> Outcome:
            self.progress.stage("Repeating a few logged runs")
            configuration = get_configuration(tuple(entry.changes.items()))
            limit_s = entry.cap_s or entry.limit_s or math.inf
            call = make_run_call(
                family, instances[entry.digest], configuration, entry.seed, limit_s
            )
            ((_, call_result),) = self.dispatcher.stream_results([(None, call)])
            return to_outcome(call_result)

        if mismatch := find_mismatch(entries, metric, repeat_run):
            raise InputError(
                f"{self.output_directory}: its runs are out of date ({mismatch})",
                "a dependency of the target has changed, so use another `out`, or delete this one",
            )

    def start_or_resume(self, family: Family, instances: Sequence[Instance]) -> None:
        """Resume the clock from the log if a race has started; otherwise check `instances`."""
        self.watch_instances(instances)
        if any(entry.policy.starts_race for entry in self.log.entries):
            elapsed_s = self.log.entries[-1].at_s
            self.dispatcher.clock.add_elapsed_time(elapsed_s)
            run_count = len(self.log.entries)
            self.progress.note(
                f"Resuming after {run_count:,} runs and {format_duration(elapsed_s)}."
            )
        else:
            self.progress.stage("Checking the instances")
            deadline_s = self.dispatcher.clock() + _MAX_INSPECTION_FRACTION * self.budget.budget_s
            if unchecked_count := self.dispatcher.inspect_instances(family, instances, deadline_s):
                self.progress.note(f"Instances not checked within the budget: {unchecked_count:,}.")

    def create_runner(
        self, family: Family, get_configuration: Callable[[Changes], Configuration], metric: Metric
    ) -> Runner:
        """Verify the logged runs, report the limits, and return a runner.

        A resumed job keeps the time limit of its logged runs.
        """
        self.verify_logged_runs(family, get_configuration, metric)
        logged_limits_s = (
            entry.limit_s for entry in self.log.entries if entry.metric == metric.name
        )
        limit_s = next(logged_limits_s, None) or self.budget.compute_time_limit_s(
            metric, get_capabilities(family).is_isolated
        )
        if limit_s < math.inf and not supports_time_limit(family, metric):
            self.progress.warn(IGNORED_TIME_LIMIT_WARNING.format(family.name))
            limit_s = math.inf
        self.progress.note(self.budget.describe_limits(limit_s))
        return Runner(
            family,
            get_configuration,
            metric,
            limit_s,
            self.dispatcher,
            self.log,
            self.progress,
            is_limit_automatic=self.budget.user_time_limit_s is None,
        )

    def create_record(self, runner: Runner) -> JobRecord:
        """Return the ``job`` section of ``fit.json``, with the time limit of `runner`."""
        return self.key.create_record(self.budget, runner.time_limit_s, self.dispatcher.clock())

    def save_fit(self, fit: Fit) -> Fit:
        """Attach the logged runs to `fit`, and write it to the output directory if there is one."""
        self.log.instance_files.check_all()
        fit.runs.extend(self.log.entries)
        if self.output_directory:
            self.progress.stage("Writing the report")
            fit.write_artifacts(self.output_directory)
            if not fit.job.interrupted:
                (self.output_directory / CHECKPOINT_FILE).unlink(missing_ok=True)
        return fit


@contextmanager
def open_job(
    family: Family,
    key: JobKey,
    budget: Budget,
    out: str | os.PathLike[str] | None,
    clock: Clock,
    progress: Progress,
) -> Iterator[JobContext]:
    """Lock the output directory `out`, open the run log and start the dispatcher."""
    output_directory = key.resolve_output_directory(out)
    with ExitStack() as stack:
        if output_directory:
            stack.enter_context(lock_directory(output_directory, key.hashes))
            check_writable(output_directory)
        named_paths = get_capabilities(family).list_named_paths()
        log = _MonitoredLog(
            output_directory and output_directory / LOG_FILE,
            CommandFileMonitor(named_paths, output_directory),
        )

        def on_tick() -> None:
            log.instance_files.check_periodically()
            progress.tick(len(log.entries), clock(), budget.budget_s)

        dispatcher = Dispatcher(family, budget.workers, clock, on_tick)
        yield JobContext(
            key, budget, output_directory, log, stack.enter_context(dispatcher), progress
        )


def compute_sample_identity(instances: Sequence[Instance]) -> Sequence[Sequence[str]]:
    """Return the sorted content digests of `instances` by group, independent of their paths."""
    if len({instance.group for instance in instances}) == len(instances):  # fast path
        return list(zip(sorted(instance.digest for instance in instances)))
    return sorted(sorted(i.digest for i in group) for group in group_instances(instances))


def compute_space_identity(family: Family) -> dict[str, str]:
    """Return the job key's part for the space of `family`; empty unless it is user-defined."""
    space = serialize_user_space(family)
    return {"space": space.model_dump_json()} if space else {}


def compute_code_identity(family: Family, instances: Iterable[Instance]) -> dict[str, object]:
    """Return the parts of the key for the code of `family` and the classes of its `instances`."""
    identity: dict[str, object] = {**compute_space_identity(family)}
    capabilities = get_capabilities(family)
    has_user_parts = capabilities.composite is not None and bool(capabilities.composite.codes())
    if capabilities.user_code:
        identity["code"] = capabilities.user_code.version()
    elif has_user_parts and capabilities.trainable:
        identity["code"] = capabilities.trainable.version()
    elif has_user_parts and capabilities.selecting:
        identity["code"] = capabilities.selecting.identity()
    if type(family).__module__.partition(".")[0] != "algofit":
        identity["family's code"] = compute_source_digest(type(family))
    definitions = {id(item): item for instance in instances for item in instance.definitions}
    if definitions:
        identity["instances' code"] = compute_source_digest(
            *sorted(definitions.values(), key=_get_name)
        )
    return identity


def _get_name(definition: object) -> str:
    return str(getattr(definition, "__qualname__", ""))
