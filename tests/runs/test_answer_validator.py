from itertools import permutations

import pytest

from algofit.core.errors import InputError
from algofit.core.instances import Instance
from algofit.core.outcome import Answer, Outcome
from algofit.runs.answer_validator import AnswerValidator, resolve_dispute
from algofit.runs.run import BASELINE, Request, Run

CORRECT_ANSWER = Answer("optimal", 100, 100)


def validate_in_both_orders(baseline, other):
    """Return the two runs' final statuses, which must not depend on the order of validation."""
    results = set()
    for order in permutations([0, 1]):
        runs = [
            Run(Request(changes, Instance("a", None, "a"), 0), Outcome(1.0, answer=answer))
            for changes, answer in [(BASELINE, baseline), ((("p", 1),), other)]
        ]
        validator = AnswerValidator()
        for index in order:
            validator.add_run(runs[index])
        results.add(tuple(run.outcome.status for run in runs))
    (result,) = results
    return result


@pytest.mark.parametrize(
    ("baseline", "other", "expected"),
    [
        (CORRECT_ANSWER, Answer("optimal", 100.00001, 100.00001), ("ok", "ok")),
        (CORRECT_ANSWER, Answer("optimal", 101, 99.9), ("ok", "ok")),  # stopped by a gap
        (CORRECT_ANSWER, Answer("unknown"), ("ok", "ok")),
        (CORRECT_ANSWER, Answer("optimal", 101, 101), ("ok", "wrong")),
        (CORRECT_ANSWER, Answer("unknown", None, 101), ("ok", "wrong")),
        (CORRECT_ANSWER, Answer("infeasible"), ("ok", "wrong")),
        (CORRECT_ANSWER, Answer("unbounded"), ("ok", "wrong")),
        (CORRECT_ANSWER, Answer("unknown", 99, 50), ("wrong", "ok")),
        (Answer("optimal", 100, 100, True), Answer("optimal", 99, 99, True), ("ok", "wrong")),
    ],
)
def test_validator_verified_solution_marks_refuted_run_as_wrong(baseline, other, expected):
    assert validate_in_both_orders(baseline, other) == expected


def build_runs(claims, is_implicit=False):
    answers = (Answer("unknown", claim=claim, is_implicit=is_implicit) for claim in claims)
    return [
        Run(
            Request((("algorithm", index),), Instance("a", None, "a"), 0),
            Outcome(1.0, answer=answer),
        )
        for index, answer in enumerate(answers)
    ]


@pytest.mark.parametrize("claims", list(permutations(["SAT", "SAT", "UNSAT", None])))
def test_resolve_dispute_strict_majority_marks_minority_in_any_order(claims):
    runs = build_runs(claims)
    resolve_dispute(runs)
    assert [run.outcome.failed for run in runs] == [claim == "UNSAT" for claim in claims]


@pytest.mark.parametrize(
    ("claims", "is_implicit"), [("xy", False), ("xxyy", False), ("xxyz", False), ("xxy", True)]
)
def test_resolve_dispute_without_explicit_majority_raises_input_error(claims, is_implicit):
    with pytest.raises(InputError, match="no strict majority"):
        resolve_dispute(build_runs(claims, is_implicit))


@pytest.mark.parametrize(
    ("baseline_claim", "expected"), [("y", [True, True, False]), (None, [True, True, True])]
)
def test_resolve_dispute_with_baseline_ignores_majority(baseline_claim, expected):
    *runs, reference = build_runs([*"xxy", baseline_claim])
    resolve_dispute(runs, reference)
    assert [run.outcome.failed for run in runs] == expected
