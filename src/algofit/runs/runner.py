"""Executing a job's runs, with time limits, answer validation, logging and reuse."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from algofit.core.family import Family
from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.core.space import Configuration
from algofit.runs.answer_validator import AnswerValidator
from algofit.runs.calls import CallResult
from algofit.runs.dispatch import Call, Dispatcher, make_instance_error, make_run_call, to_outcome
from algofit.runs.log import LogEntry, RunLog, Stage
from algofit.runs.run import Changes, Request, Run

type _Key = tuple[object, ...]
_MAX_WARNINGS = 5


class AskTellSearch(Protocol):
    """A search that is deterministic, given its seed and its sequence of ask and tell calls."""

    def ask(self) -> Request | None:
        """Return the next request, even while others are pending, or None if there is none."""

    def tell(self, run: Run) -> None:
        """Record `run`, which has just finished or has just been marked as wrong."""

    def rebuild_request(self, changes: Changes, seed: int, cap_s: float) -> Request:
        """Return the request for a logged run that :meth:`ask` did not produce in the replay."""


@dataclass
class _SearchState:
    """The number of runs that a search has requested, and the requests that are unfinished."""

    request_count: int = 0
    pending: dict[_Key, Request] = field(default_factory=dict)

    def request_run(self, stage: Stage, search: AskTellSearch) -> Request | None:
        self.request_count += 1
        if request := search.ask():
            self.pending[_get_request_key(stage, request)] = request
        return request


@dataclass
class Runner:
    """Runs one family under one time limit. A resumed job reuses the runs in its log.

    Attributes
    ----------
    build_configuration
        Returns the complete configuration for a request's changes.
    round
        Selects this runner's log entries. See :class:`~algofit.runs.log.LogEntry`.
    reference_scores
        By instance digest, a score that other configurations already achieve. A run that is no
        better and does not fail is assigned that score. Under a time metric it is capped there.
    is_limit_automatic
        Whether algofit chose `time_limit_s`, because the user gave no time limit.
    runs
        All completed runs, in order.
    resumed_entries
        This runner's entries that were in the log when it was created.
    """

    family: Family
    build_configuration: Callable[[Changes], Configuration]
    metric: Metric
    time_limit_s: float
    dispatcher: Dispatcher
    log: RunLog
    progress: Progress
    round: int = 0
    reference_scores: Mapping[str, float] = field(default_factory=dict)
    is_limit_automatic: bool = False
    runs: list[Run] = field(default_factory=list, init=False)
    resumed_entries: list[LogEntry] = field(init=False)

    def __post_init__(self) -> None:
        self.answer_validator = AnswerValidator()
        self._failure_count = 0
        self._search_states: dict[Stage, _SearchState] = {}
        self._completed_runs: dict[_Key, Run] = {}
        self.resumed_entries = self._select_log_entries()
        self._reusable_entries = {
            _get_entry_key(entry): entry for entry in self.resumed_entries if entry.is_reusable
        }

    def with_family(
        self, family: Family, build_configuration: Callable[[Changes], Configuration]
    ) -> Self:
        """Return a runner for `family` and `build_configuration` that shares this runner's runs.

        It also reuses the runs that other runners have logged since this one was created.
        """
        logged = {
            _get_entry_key(entry): entry
            for entry in self._select_log_entries()
            if entry.is_reusable
        }
        self._reusable_entries |= {
            key: entry for key, entry in logged.items() if key not in self._completed_runs
        }
        runner = copy(self)
        runner.family, runner.build_configuration = family, build_configuration
        return runner

    def is_unscored(self, run: Run) -> bool:
        """Return whether a limit that the user did not set left `run` without a quality score.

        No score may be imputed for such a run.
        """
        outcome = run.outcome
        is_censored = outcome.status == "capped" or (
            outcome.status == "timeout" and self.is_limit_automatic
        )
        return is_censored and outcome.score is None and not self.metric.timed

    def batch(
        self,
        stage: Stage,
        requests: Sequence[Request],
        deadline_s: float = math.inf,
        compute_cap_s: Callable[[Request, int], float] | None = None,
    ) -> dict[Request, Run]:
        """Execute or reuse `requests`, and return the runs that finish by `deadline_s`.

        `compute_cap_s` returns an additional cap, given a request and the number of runs that have
        not started. A request whose cap is not positive is skipped.
        """
        missing = []
        for request in dict.fromkeys(requests):
            key = _get_request_key(stage, request)
            if key in self._reusable_entries:
                entry = self._reusable_entries.pop(key)
                self._completed_runs[key] = self._register_run(request, entry)[0]
            if key not in self._completed_runs:
                missing.append(request)

        def generate_calls() -> Iterator[tuple[tuple[Request, float], Call]]:
            for started_count, request in enumerate(missing):
                extra_cap_s = (
                    compute_cap_s(request, len(missing) - started_count)
                    if compute_cap_s
                    else math.inf
                )
                if (cap_s := min(request.cap_s, extra_cap_s)) > 0:
                    yield (request, cap_s), self._make_call(request, cap_s)

        for (request, cap_s), call_result in self.dispatcher.stream_results(
            generate_calls(), lambda: deadline_s
        ):
            entry = self._log_result(stage, request, cap_s, call_result)
            key = _get_request_key(stage, request)
            self._completed_runs[key] = self._register_run(request, entry)[0]
        runs = {
            request: self._completed_runs.get(_get_request_key(stage, request))
            for request in requests
        }
        return {request: run for request, run in runs.items() if run}

    def run_search(
        self,
        stage: Stage,
        search: AskTellSearch,
        get_deadline_s: Callable[[], float],
        max_runs: float,
    ) -> None:
        """Execute the requests of `search` until the deadline, or until `max_runs` in `stage`.

        The first call for a stage replays the log. A later call continues the previous one.
        """
        if stage not in self._search_states:
            self._search_states[stage] = self._replay_log(stage, search)
        state = self._search_states[stage]

        def generate_calls() -> Iterator[tuple[Request, Call]]:
            for unfinished in list(state.pending.values()):
                yield unfinished, self._make_call(unfinished, unfinished.cap_s)
            while state.request_count < max_runs and (request := state.request_run(stage, search)):
                yield request, self._make_call(request, request.cap_s)

        run_count = None
        while run_count != len(self.runs):  # the last results may enable further requests
            run_count = len(self.runs)
            for request, call_result in self.dispatcher.stream_results(
                generate_calls(), get_deadline_s
            ):
                state.pending.pop(_get_request_key(stage, request), None)
                entry = self._log_result(
                    stage, request, request.cap_s, call_result, state.request_count
                )
                for run in self._register_run(request, entry):
                    search.tell(run)

    def _select_log_entries(self) -> list[LogEntry]:
        key = self.round, self.metric.name
        return [entry for entry in self.log.entries if (entry.round, entry.metric) == key]

    def _replay_log(self, stage: Stage, search: AskTellSearch) -> _SearchState:
        """Repeat the logged ask and tell calls of `stage` on `search`.

        Another release or machine may have requested different runs; `search` receives those too.
        """
        state, matches_log = _SearchState(), True
        for entry in self.resumed_entries:
            if entry.stage != stage:
                continue
            while matches_log and state.request_count < entry.asked:
                state.request_run(stage, search)
            if not (request := state.pending.pop(_get_entry_key(entry), None)):
                changes, cap_s = tuple(entry.changes.items()), entry.cap_s or math.inf
                request, matches_log = search.rebuild_request(changes, entry.seed, cap_s), False
                state.request_count += 1
            for run in self._register_run(request, entry):
                search.tell(run)
        return state

    def _make_call(self, request: Request, cap_s: float) -> Call:
        configuration = self.build_configuration(request.changes)
        limit_s = min(cap_s, self._get_reference_cap_s(request), self.time_limit_s)
        return make_run_call(self.family, request.instance, configuration, request.seed, limit_s)

    def _get_reference_cap_s(self, request: Request) -> float:
        """Return the time after which a run cannot improve on its instance's reference score."""
        if self.metric.kind != "time":
            return math.inf
        return max(self.reference_scores.get(request.instance.digest, math.inf), GEOMETRIC_SHIFT)

    def _apply_reference_score(self, entry: LogEntry) -> Outcome:
        """Return the outcome of `entry`, with the reference score if its own is no better."""
        outcome, score = entry.outcome, self.reference_scores.get(entry.digest)
        if score is None or outcome.failed:
            return outcome
        gain = self.metric.sign * (self.metric.score(outcome, self.time_limit_s) - score)
        return outcome if gain > 0 else replace(outcome, status="ok", score=score)

    def _log_result(
        self,
        stage: Stage,
        request: Request,
        cap_s: float,
        call_result: CallResult,
        request_count: int = 0,
    ) -> LogEntry:
        # the instance is invalid, regardless of the configuration
        if call_result.status == "input_error":
            raise make_instance_error(request.instance, call_result)
        outcome, cap_s = to_outcome(call_result), min(cap_s, self._get_reference_cap_s(request))
        has_cap = cap_s < self.time_limit_s
        if self.metric.timed and outcome.status == "ok" and outcome.seconds > self.time_limit_s:
            outcome = replace(outcome, status="timeout")
        elif has_cap and outcome.status == "timeout":
            bounds = {"time": cap_s, "integral": outcome.score or 0.0, "quality": outcome.score}
            outcome = replace(outcome, status="capped", score=bounds[self.metric.kind])
        entry = LogEntry(
            stage=stage,
            round=self.round,
            instance=request.instance.name,
            digest=request.instance.digest,
            changes=dict(request.changes),
            seed=request.seed,
            metric=self.metric.name,
            limit_s=self.time_limit_s if self.time_limit_s < math.inf else None,
            cap_s=cap_s if has_cap else None,
            status=outcome.status,
            score=outcome.score,
            seconds=outcome.seconds,
            answer=outcome.answer,
            ceiling=outcome.ceiling,
            message=outcome.message,
            size=outcome.size,
            at_s=self.dispatcher.clock(),
            wall_s=call_result.wall_s,
            blocked_s=call_result.blocked_s,
            asked=request_count,
        )
        self.log.append_entry(entry)
        return entry

    def _register_run(self, request: Request, entry: LogEntry) -> list[Run]:
        """Record and validate the run of `entry`. Return it, then the earlier runs it refutes."""
        run = Run(
            request, self._apply_reference_score(entry), entry.at_s, entry.wall_s, entry.blocked_s
        )
        self.runs.append(run)
        affected = [run, *self.answer_validator.add_run(run)]
        for failure in (run for run in affected if run.outcome.failed):
            self._failure_count += 1
            if self._failure_count <= _MAX_WARNINGS:
                outcome, name = failure.outcome, failure.request.instance.name
                verb = "crashed" if outcome.status == "crashed" else "was wrong"
                summary, _, traceback = outcome.message.partition("\n")
                details = f"\n{traceback}" if traceback and self._failure_count == 1 else ""
                self.progress.warn(f"A run on {name} {verb}: {summary}.{details}")
        return affected


def _get_request_key(stage: Stage, request: Request) -> _Key:
    return stage, request.instance.digest, request.changes, request.seed


def _get_entry_key(entry: LogEntry) -> _Key:
    return entry.stage, entry.digest, tuple(entry.changes.items()), entry.seed
