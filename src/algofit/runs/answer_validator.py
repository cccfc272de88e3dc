"""Cross-checking the answers of different configurations on one instance."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from algofit.core.errors import InputError, format_arguments_as_flags
from algofit.core.outcome import Answer
from algofit.runs.run import BASELINE, Changes, Run, format_changes

type DisputePolicy = Literal["trust baseline", "defer", "raise"]
"""How to handle contradictory answers if no verified solution refutes either.

``trust baseline`` marks the run that contradicts the baseline or, failing that, an earlier run.
``defer`` leaves both for :func:`resolve_dispute`, and ``raise`` raises :class:`InputError`.
"""

_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-6, 1e-5
# No solution can decide between these verdicts.
_CONTRADICTORY_VERDICTS = (
    {"optimal", "unbounded"},
    {"optimal", "infeasible or unbounded"},
    {"infeasible", "unbounded"},
)
ANSWER_CHECK_HINT = (
    "give `answer_pattern` to compare only the answer, or `skip_answer_check` to compare nothing"
)
STORED_ANSWER_CHECK_HINT = format_arguments_as_flags(ANSWER_CHECK_HINT)
"""The same hint for logs and summaries, which name flags."""


class AnswerValidator:
    """Marks a run as wrong if another run on the same instance refutes its answer."""

    def __init__(self) -> None:
        self.dispute_policy: DisputePolicy = "trust baseline"
        self._unrefuted_runs: dict[str, list[Run]] = {}

    def add_run(self, run: Run) -> list[Run]:
        """Cross-check `run` against earlier runs, and return the earlier runs that it refutes.

        Each refuted run, which may be `run` itself, gets the status ``wrong``.
        """
        if not _has_answer(run):
            return []
        earlier_runs = self._unrefuted_runs.setdefault(run.request.instance.digest, [])
        refuted = [other for other in earlier_runs if self._mark_if_refuted(other, other_run=run)]
        earlier_runs[:] = [other for other in earlier_runs if not other.outcome.failed]
        if not any(
            self._mark_if_refuted(run, other_run=other, is_other_earlier=True)
            for other in earlier_runs
        ):
            earlier_runs.append(run)
        return refuted

    def _mark_if_refuted(self, run: Run, other_run: Run, is_other_earlier: bool = False) -> bool:
        """Mark `run` as wrong if `other_run` refutes it, and return whether it does."""
        answer, other_answer = _get_answer(run), _get_answer(other_run)
        if message := _find_counterexample(answer, other_answer):
            _mark_wrong(run, message)
            return True
        if not are_in_dispute(run, other_run) or _find_counterexample(other_answer, answer):
            return False
        if self.dispute_policy == "raise":
            raise _build_dispute_error([run, other_run])
        is_baseline = other_run.request.changes == BASELINE
        is_precedent = (
            is_other_earlier
            and run.request.changes != BASELINE
            and _are_claims_different(run, other_run)
        )
        if self.dispute_policy == "trust baseline" and (is_baseline or is_precedent):
            _mark_contradicted(
                run, other_run, "the baseline" if is_baseline else "an earlier configuration"
            )
        return run.outcome.failed


def are_in_dispute(run: Run, other: Run) -> bool:
    """Return whether two configurations' runs on one instance give contradictory answers."""
    if not (_has_answer(run) and _has_answer(other)):
        return False
    verdicts = {_get_answer(run).verdict, _get_answer(other).verdict}
    contradicts = verdicts in _CONTRADICTORY_VERDICTS or _are_claims_different(run, other)
    return contradicts and run.request.changes != other.request.changes


def resolve_dispute(runs: Sequence[Run], reference: Run | None = None) -> None:
    """Mark the incorrect runs among `runs`, which are different algorithms' runs on one instance.

    A run is incorrect if it contradicts `reference`, the run of a trusted baseline. If that has no
    answer, all disputed runs are marked. Without a `reference`, a strict majority decides.

    Raises
    ------
    InputError
        If there is no `reference` and no strict majority of explicit answers.
    """
    if reference:
        for run in runs:
            if are_in_dispute(run, reference):
                _mark_contradicted(run, reference, "the baseline")
    disputed_runs = [run for run in runs if any(are_in_dispute(run, other) for other in runs)]
    if not disputed_runs:
        return
    if reference:
        for run in disputed_runs:
            _mark_wrong(
                run, "another configuration contradicts its answer, and the baseline gives none"
            )
        return
    opponents = {
        run: [other for other in disputed_runs if are_in_dispute(run, other)]
        for run in disputed_runs
    }
    majority_run = min(disputed_runs, key=lambda run: len(opponents[run]))
    # Implicit answers cannot form a majority: two programs that exit early both print nothing.
    if 2 * len(opponents[majority_run]) >= len(disputed_runs) or _has_implicit_answer(
        disputed_runs
    ):
        raise _build_dispute_error(disputed_runs)
    for run in opponents[majority_run]:
        _mark_contradicted(run, majority_run, "the majority")


def _has_answer(run: Run) -> bool:
    return run.outcome.answer is not None and not run.outcome.failed


def _get_answer(run: Run) -> Answer:
    assert run.outcome.answer
    return run.outcome.answer


def _has_implicit_answer(runs: Sequence[Run]) -> bool:
    return any(_get_answer(run).is_implicit for run in runs)


def _are_claims_different(run: Run, other: Run) -> bool:
    claim, other_claim = _get_answer(run).claim, _get_answer(other).claim
    return bool(claim and other_claim and claim != other_claim)


def _find_counterexample(answer: Answer, witness: Answer) -> str:
    """Return how the verified solution of `witness` refutes `answer`, or "" if it does not."""
    if witness.objective is None:
        return ""
    if answer.verdict == "infeasible":
        return f"it claims infeasibility, but {witness.objective:.10g} is feasible"
    if answer.bound is not None:
        excess = (witness.objective - answer.bound) * (1 if answer.maximize else -1)
        if excess > _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * abs(answer.bound):
            claim = f"it claims the bound {answer.bound:.10g}"
            return f"{claim}, but {witness.objective:.10g} is feasible"
    return ""


def _format_answer(run: Run) -> str:
    answer = _get_answer(run)
    return f"answers {answer.claim!r:.60}" if answer.claim else f"reports {answer.verdict}"


def _format_source(run: Run) -> str:
    """Return the configuration of `run`, and its message, which names what a selector chose."""
    details = f" ({run.outcome.message})" if run.outcome.message else ""
    return format_changes(run.request.changes) + details


def _mark_contradicted(run: Run, other_run: Run, authority: str) -> None:
    hint = f"; {STORED_ANSWER_CHECK_HINT}" if _has_implicit_answer([run, other_run]) else ""
    _mark_wrong(
        run, f"it {_format_answer(run)} where {authority} {_format_answer(other_run)}{hint}"
    )


def _mark_wrong(run: Run, message: str) -> None:
    run.outcome = replace(run.outcome, status="wrong", message=message)


def _build_dispute_error(runs: Sequence[Run]) -> InputError:
    answers = sorted(f"{_format_source(run)} {_format_answer(run)}" for run in runs)
    hint = "check which answer is right, and remove the wrong algorithm"
    if _has_implicit_answer(runs):
        hint = ANSWER_CHECK_HINT
    cause = f"the algorithms disagree, and no strict majority decides: {', '.join(answers)}"
    return InputError(f"{runs[0].request.instance.name}: {cause}", hint)


def find_unverified_answers(runs: Iterable[Run], candidate: Changes) -> list[str]:
    """Return why the outputs in `runs` do not show that `candidate` solves the instances.

    Only implicit answers are considered. The validator has already rejected those that differ from
    the baseline's. Equal ones are evidence only if the baseline's depend on the instance.
    """
    baseline_claims: dict[str, str | None] = {}
    unfinished, candidate_runs = set[str](), list[Run]()
    for run in runs:
        answer, digest = run.outcome.answer, run.request.instance.digest
        if run.request.changes == BASELINE:
            if answer:
                baseline_claims.setdefault(digest, answer.claim)
            elif run.outcome.status != "capped":
                unfinished.add(digest)
        elif run.request.changes == candidate and answer and answer.is_implicit:
            candidate_runs.append(run)
    if not candidate_runs:
        return []
    unfinished -= baseline_claims.keys()
    instances = [run.request.instance for run in candidate_runs]
    if len({baseline_claims[i.digest] for i in instances if i.digest in baseline_claims}) < 2:
        cause = "the baseline's exit code and output are the same on the compared instances"
    elif instance := next((i for i in instances if i.digest in unfinished), None):
        cause = f"the baseline did not finish on {instance.name}"
    else:
        return []
    return [f"its speed-up may be an early exit, because {cause} ({STORED_ANSWER_CHECK_HINT})"]
