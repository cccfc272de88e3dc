"""The public online tuner."""

import math
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from algofit.core.durations import Clock, format_duration
from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.progress import CompilationNotice, Progress
from algofit.core.registry import make_family
from algofit.core.space import Configuration
from algofit.core.values import decode_configuration
from algofit.jobs.arguments import resolve_family
from algofit.jobs.sources import read_scorable_instances
from algofit.online_tuning import record
from algofit.online_tuning.checkpointer import Checkpointer
from algofit.online_tuning.feedback import CallerFeedback, FamilyFeedback
from algofit.online_tuning.learner import Feedback
from algofit.online_tuning.messages import format_online_summary
from algofit.online_tuning.replays import NO_INSTANCE, compute_keys
from algofit.online_tuning.resumption import check_code, find_new_instances, redact_options
from algofit.online_tuning.summary import build_summary, compute_median_configuration
from algofit.runs.calls import CallResult, check_call_result, execute_call
from algofit.runs.capabilities import Capabilities, get_capabilities
from algofit.runs.dispatch import Call, Dispatcher, Workers
from algofit.storage.directory import REPORT_FILE, SUMMARY_FILE, write_files


class Summary(record.SummaryRecord):
    """The summary of a tuner's rounds. Its attributes are the entries of ``online.json``."""

    def __str__(self) -> str:
        return format_online_summary(self)

    def __repr__(self) -> str:
        return format_online_summary(self)

    def _repr_html_(self) -> str:
        from algofit.online_tuning.html_report import render_report
        from algofit.report.page import wrap_in_iframe

        return wrap_in_iframe(render_report(self), str(self))


class Tuner:
    """Suggests a configuration for each instance in turn, and learns from the feedback.

    A ``with`` block, or :meth:`close`, stops its workers and writes its report.

    Attributes
    ----------
    audit
        Whether each round also computes the scores of the baseline and all other configurations.
        With None, a round is audited if all earlier rounds were; the first is under full feedback.
    """

    def __init__(
        self,
        checkpointer: Checkpointer,
        family: Family | None,
        cluster: Any = None,
        progress: Progress | None = None,
        select_feedback: Callable[[Instance], Feedback] | None = None,
    ) -> None:
        self._checkpointer, self._stream, self._family = checkpointer, checkpointer.stream, family
        self._progress, self._cluster = progress or Progress(), cluster
        self._select_feedback = select_feedback
        self._compilation_notice = CompilationNotice(self._progress)
        self.audit: bool | None = None
        self._directory: Path | None = None
        self._resolved_directory: Path | None = None
        self._loaded_round_count: int | None = None
        self._dispatcher: Dispatcher | None = None
        self._exit_stack, self._reported_warnings = ExitStack(), set[str]()
        self._capabilities = capabilities = get_capabilities(family) if family else None
        self._is_isolated = cluster is not None or bool(capabilities and capabilities.is_isolated)
        self._is_seeded = capabilities is None or _is_seeded(capabilities)
        weakref.finalize(self, self._exit_stack.close)
        weakref.finalize(self, checkpointer.flush_in_background)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, code: object = None) -> Tuner:
        """Return the tuner in `folder`, which saves its further rounds there.

        ``code`` is as in :func:`algofit.load`.
        """
        checkpointer = Checkpointer.load(Path(folder))
        stream, plan = checkpointer.stream, checkpointer.stream.plan
        family = make_family(plan.family, plan.options) if plan.family else None
        if family and (user_code := get_capabilities(family).user_code):
            redact_options(plan, family)
            family = None
            if code is not None:
                family = resolve_family(user_code.with_space(stream.space).with_code(code), {})
                check_code(Path(folder), plan, family)
        tuner = cls(checkpointer, family)
        tuner.folder = Path(folder)
        tuner._loaded_round_count = tuner.rounds
        return tuner

    @property
    def folder(self) -> Path | None:
        """The directory to which the state is saved after each round, if any."""
        return self._directory

    @folder.setter
    def folder(self, directory: str | os.PathLike[str] | None) -> None:
        self._checkpointer.flush()
        self._directory = None if directory is None else Path(directory)
        # unaffected by a later chdir
        self._resolved_directory = self._directory and self._directory.resolve()
        self._loaded_round_count = None

    @property
    def rounds(self) -> int:
        """The number of observed rounds."""
        return self._stream.stats.rounds

    @property
    def parameters(self) -> dict[str, Any]:
        """The median configuration of the current sampling distribution."""
        return decode_configuration(compute_median_configuration(self._stream))

    def suggest(self) -> dict[str, Any]:
        """Return the configuration for the next instance, the same until it is observed."""
        return decode_configuration(self._sample_configuration())

    def run(self, instance: Any) -> Outcome:
        """Run the suggestion on `instance`, a path or an object; learn, and return the outcome."""
        return self._run_round(self._create_family_feedback(instance))

    def observe(
        self,
        score: float | None = None,
        *,
        instance: Any = None,
        interval: Any = None,
        landscape: Any = None,
        ceiling: float | None = None,
    ) -> None:
        """Learn from the result of your own run of the suggested configuration.

        Parameters
        ----------
        score
            The run's score, or NaN if it failed. Bandit feedback needs nothing else.
        instance
            A path or an object, on which the family computes the remaining feedback.
        interval
            For semi-bandit feedback: the (low, high) range in which the run would be the same.
        landscape
            For full feedback: the edges of the pieces, and each piece's score or coefficients.
            With several parameters, this and `interval` are dictionaries keyed by name.
        ceiling
            The instance's scale, such as a bound on its score. It reduces the variance of updates.
        """
        if self._stream.stats.pending is None:
            raise InputError("there is no pending suggestion to observe; call suggest first")
        if score is None and instance is not None:
            self.run(instance)
            return
        if not isinstance(score, Real) or math.isinf(score):
            raise InputError(f"`score={score!r}` is invalid; pass a number, or NaN for a failure")
        if ceiling is not None and not (isinstance(ceiling, Real) and 0 <= ceiling < math.inf):
            raise InputError(f"`ceiling={ceiling!r}` is invalid; pass a positive, finite number")
        outcome = Outcome(float(score), "crashed" if math.isnan(score) else "ok", ceiling=ceiling)
        if instance is not None and (interval is not None or landscape is not None):
            raise InputError("instance= replaces interval= and landscape=; pass only one of them")
        plan = self._stream.plan
        if instance is None:
            configuration = self._sample_configuration()
            feedback: FamilyFeedback | CallerFeedback
            feedback = CallerFeedback(
                self._stream.space, configuration, float(score), interval, landscape
            )
            feedback.require_feedback(plan.feedback)
            if self.audit and landscape is None:
                hint = "pass landscape= or instance= to observe, or omit audit"
                raise InputError(f"audit=True needs the scores of other configurations; {hint}")
        else:
            feedback = self._create_family_feedback(instance)
        if plan.is_limit_automatic and score > (plan.time_limit_s or math.inf):
            plan.time_limit_s = float(score)  # the metric would truncate the score to the limit
        self._finish_round(outcome, feedback, self._should_audit())

    def summary(self) -> Summary:
        """Return the totals, the regret and its bound: the entries of ``online.json``."""
        return Summary(**dict(build_summary(self._stream)))

    def save(self, folder: str | os.PathLike[str]) -> Summary:
        """Write the state, the summary and the report to `folder`, and return the summary."""
        from algofit.online_tuning.html_report import render_report

        self._checkpointer.save(Path(folder))
        summary = self.summary()
        texts = {
            SUMMARY_FILE: summary.model_dump_json() + "\n",
            REPORT_FILE: render_report(summary),
        }
        write_files(Path(folder), texts)
        return summary

    def close(self) -> None:
        """Stop the workers, and save to `folder` if it is set. The tuner remains usable."""
        self._exit_stack.close()
        self._dispatcher = None
        if self._resolved_directory and self.rounds not in (0, self._loaded_round_count):
            self.save(self._resolved_directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def read(self, source: Any) -> list[Instance]:
        """Return the instances in the file or directory `source`, for passing to :meth:`run`."""
        label = f"round {self.rounds + 1}, instance"
        return read_scorable_instances(
            self._require_family().problem, [source], self._progress, label=label
        )

    def _replay_instances(self, instances: Sequence[Instance]) -> None:
        """Run those of `instances` that no earlier round has processed."""
        stream = self._stream
        new_instances = find_new_instances(
            stream,
            self._require_family(),
            instances,
            lambda instance: stream.compute_landscapes(self._create_family_feedback(instance)),
        )
        if self.rounds:
            self._progress.note(
                f"Continuing after {self.rounds:,} rounds; of these instances, "
                f"{len(instances) - len(new_instances):,} were already processed and "
                f"{len(new_instances):,} are new."
            )
        clock = Clock()
        self._progress.stage("Replaying")
        for done_count, (instance, key) in enumerate(new_instances, 1):
            self._run_round(self._create_family_feedback(instance, is_replay=True), key)
            self._progress.tick(self.rounds, clock(), clock() * len(new_instances) / done_count)

    def _sample_configuration(self) -> Configuration:
        with self._checkpointer.lock:
            return self._stream.suggest_configuration()

    def _should_audit(self, is_replay: bool = False) -> bool:
        if self.audit is not None:
            return self.audit
        if self.rounds:  # for as long as the regret can be computed
            return self._stream.stats.baseline_total is not None or bool(
                self._stream.landscape_history
            )
        return is_replay or self._stream.plan.feedback == "full"

    def _run_round(self, feedback: FamilyFeedback, key: int | None = None) -> Outcome:
        configuration, plan = self._sample_configuration(), self._stream.plan
        with self._compilation_notice:
            while self._is_limit_too_short(feedback, configuration):
                plan.time_limit_s = 2 * feedback.time_limit_s
                self._progress.note(
                    f"The baseline also timed out on {feedback.instance.name}, so the time limit "
                    f"is now {format_duration(plan.time_limit_s)}; `time_limit` sets a fixed one."
                )
                feedback = replace(feedback, time_limit_s=plan.time_limit_s)
            outcome = feedback.evaluate_configuration(configuration)
        if outcome.score is None and outcome.status == "ok":
            raise InputError(
                f"{feedback.instance.name}: has no score; give its labels or reference"
            )
        if outcome.failed:
            self._warn_once(f"A run failed: {outcome.message}.")
        self._finish_round(outcome, feedback, feedback.is_audited, key)
        return outcome

    def _is_limit_too_short(self, feedback: FamilyFeedback, configuration: Configuration) -> bool:
        """Return whether the automatic limit censors both `configuration` and the baseline."""
        plan = self._stream.plan
        configurations = (configuration, self._stream.space.build_configuration())
        if not (plan.is_limit_automatic and plan.metric.kind == "time"):
            return False
        return all(
            feedback.evaluate_configuration(candidate).status == "timeout"
            for candidate in configurations
        )

    def _require_family(self) -> Family:
        if self._family is None:
            hint = "use suggest and observe"
            if self._stream.plan.family:
                hint += ", or load with code="
            raise InputError(f"this tuner has no algorithm to run; {hint}")
        return self._family

    def _create_family_feedback(self, source: Any, is_replay: bool = False) -> FamilyFeedback:
        if not isinstance(source, Instance):
            source, *other_instances = self.read(source)
            if other_instances:
                raise InputError(f"{source.name} is one of several instances; pass one at a time")
        if self._select_feedback and not self.rounds:
            self._stream.set_feedback(self._select_feedback(source))
        family, capabilities = self._require_family(), self._capabilities
        assert capabilities
        seed = self._stream.plan.seed + self.rounds if self._is_seeded else 0
        limit_s = self._stream.plan.time_limit_s or math.inf
        baseline, audit = self._stream.space.build_configuration(), self._should_audit(is_replay)
        return FamilyFeedback(
            family, capabilities, source, seed, limit_s, self._execute_call, baseline, audit
        )

    def _execute_call(self, call: Call) -> CallResult:
        if not (self._family and self._is_isolated):
            return check_call_result(execute_call(call.function, call.arguments))
        if self._dispatcher is None:
            dispatcher = Dispatcher(self._family, Workers(1, self._cluster), Clock())
            self._dispatcher = self._exit_stack.enter_context(dispatcher)
        ((_, call_result),) = self._dispatcher.stream_results([(None, call)])
        return call_result

    def _finish_round(
        self,
        outcome: Outcome,
        feedback: FamilyFeedback | CallerFeedback,
        audit: bool,
        key: int | None = None,
    ) -> None:
        if key is None:
            key = (
                compute_keys([feedback.instance])[0]
                if isinstance(feedback, FamilyFeedback)
                else NO_INSTANCE
            )
        with self._checkpointer.lock, self._compilation_notice:
            self._stream.observe_round(self._sample_configuration(), outcome, feedback, audit, key)
            if self._resolved_directory:
                self._checkpointer.schedule_save(self._resolved_directory)
        if isinstance(feedback, FamilyFeedback) and feedback.fallback_reason:
            text = f"Bandit feedback for {feedback.instance.name}: {feedback.fallback_reason}."
            self._warn_once(text, feedback.fallback_reason)

    def _warn_once(self, text: str, cause: str = "") -> None:
        if (cause or text) not in self._reported_warnings and len(self._reported_warnings) < 100:
            self._reported_warnings.add(cause or text)
            self._progress.warn(text)


def _is_seeded(capabilities: Capabilities) -> bool:
    """Return whether each round gets a new seed. A family with landscapes always gets 0."""
    if capabilities.traceable:
        return bool(capabilities.traceable.obstacle())
    return not (capabilities.sweepable or capabilities.local)
