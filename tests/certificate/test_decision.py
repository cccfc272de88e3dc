"""The safety conditions, and the decision between the candidate and the baseline."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.certificate.comparison import Comparison
from algofit.certificate.decision import select_final_configuration
from algofit.certificate.held_out_test import compare_runs
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Space
from algofit.problems.anything import AnyObject
from algofit.report.summary import render_summary as format_summary
from algofit.runs.run import BASELINE, Request, Run
from algofit.search.task import SearchDetails, SearchResult

TIME = Metric("CPU time", "minimize", "geometric", "time")
COST = Metric("cost", "minimize", worst=None)
TIME_LIMIT_S = 10.0
TIMEOUT, CRASH = Outcome(None, "timeout"), Outcome(None, "crashed", message="diverged")


def find_fallback_reasons(comparison, certificate, training_scores=None):
    candidate, baseline = {"x": 1}, {"x": 0}
    decision = select_final_configuration(
        candidate,
        baseline,
        TIME,
        training_scores=training_scores,
        comparison=comparison,
        certificate=certificate,
    )
    assert decision.configuration == (baseline if decision.fallback_reasons else candidate)
    return decision.fallback_reasons


def create_comparison(baseline_scores, candidate_scores, candidate_blocked_s=0.0):
    def create_run(index, score, blocked_s):
        outcome = score if isinstance(score, Outcome) else Outcome(score)
        request = Request(BASELINE, Instance(f"i{index}", None, str(index)), 0)
        return Run(request, outcome, blocked_s=blocked_s)

    pairs = [
        (create_run(index, baseline, 0.0), create_run(index, candidate, candidate_blocked_s))
        for index, (baseline, candidate) in enumerate(
            zip(baseline_scores, candidate_scores, strict=True)
        )
    ]
    return Comparison(TIME, TIME_LIMIT_S, pairs)


@pytest.mark.parametrize(
    ("last_baseline", "last_candidate", "blocked_s", "expected_reason"),
    [
        (9.9, CRASH, 0, "crashed where the baseline did not, on i39 (diverged)"),
        (TIMEOUT, CRASH, 0, "crashed where the baseline did not"),
        (9.9, TIMEOUT, 0, "more timeouts than the baseline (1 against 0)"),
        (0.1, 9.0, 0, "total time is greater than the baseline's (9.39 s against 4 s)"),
        (0.1, 0.01, 0.5, "by waiting (total wall time 20.4 s against 4 s)"),
    ],
)
def test_significant_gain_with_violation_is_not_better(
    last_baseline, last_candidate, blocked_s, expected_reason
):
    comparison = create_comparison(
        [0.1] * 39 + [last_baseline], [0.01] * 39 + [last_candidate], blocked_s
    )
    certificate = comparison.compute_certificate()
    assert certificate.lower > 0
    assert certificate.verdict == "undecided"
    (reason,) = find_fallback_reasons(comparison, certificate)
    assert expected_reason in reason


@pytest.mark.parametrize("failure", [CRASH, TIMEOUT])
def test_failure_shared_with_baseline_is_no_violation(failure):
    comparison = create_comparison([0.1] * 39 + [failure], [0.01] * 39 + [failure])
    assert comparison.compute_certificate().verdict == "better"


@pytest.mark.parametrize(("training_score", "is_exported"), [(0.9, True), (1, False), (1.1, False)])
def test_undecided_candidate_is_exported_only_if_ahead_in_training(training_score, is_exported):
    comparison = create_comparison([1.0] * 5, [0.5, 1.2, 0.8, 1.1, 0.9])
    certificate = comparison.compute_certificate()
    assert certificate.verdict == "undecided"
    assert (
        not find_fallback_reasons(comparison, certificate, (1.0, training_score))
    ) == is_exported


@given(
    st.lists(st.tuples(*[st.floats(0.01, 9.9) | st.sampled_from([TIMEOUT, CRASH])] * 2), min_size=5)
)
def test_accepted_candidate_meets_every_safety_condition(pairs):
    baseline_scores, candidate_scores = zip(*pairs, strict=True)
    comparison = create_comparison(baseline_scores, candidate_scores)
    baseline_s, candidate_s = (
        math.fsum(score if isinstance(score, float) else TIME_LIMIT_S for score in scores)
        for scores in (baseline_scores, candidate_scores)
    )
    is_safe = (
        all(baseline is CRASH for baseline, candidate in pairs if candidate is CRASH)
        and candidate_scores.count(TIMEOUT) <= baseline_scores.count(TIMEOUT)
        and candidate_s <= baseline_s
    )
    assert (not comparison.violations) == is_safe
    assert is_safe or find_fallback_reasons(comparison, comparison.compute_certificate())


@dataclass(frozen=True)
class FailingFamily:
    """The candidate halves the cost, but one mode fails on instances 25 and 35."""

    failing_mode: str
    status: str

    name, problem, metric, demo = "failing", AnyObject(), COST, None
    space = Space(Choice("mode", ("safe", "aggressive")))

    def inspect(self, data):
        pass

    def run(self, data, setting, seed, time_limit_s):
        if setting["mode"] == self.failing_mode and data in (25, 35):
            return Outcome(None, self.status)
        return Outcome(data / 10 + (100 if setting["mode"] == "safe" else 50))


def test_held_out_crash_exports_baseline_in_tune_and_evaluate():
    family = FailingFamily("aggressive", "crashed")
    fit = algofit.tune(family, range(20), test=range(20, 40), max_runs=40, jobs=1)
    assert (fit.parameters, fit.search.best) == ({"mode": "safe"}, {"mode": "aggressive"})
    assert fit.certificate.verdict == "undecided"
    summary = " ".join(str(fit).split())
    assert "crashed where the baseline did not" in summary
    assert "--set mode=aggressive" in summary
    assert algofit.run(fit, [0], set=fit.search.best, jobs=1)["instance 0"].score == 50

    clean_fit = algofit.evaluate(fit, range(40, 50), jobs=1)
    assert (clean_fit.parameters, clean_fit.fallback_reasons) == ({"mode": "aggressive"}, [])
    assert algofit.evaluate(clean_fit, range(20, 40), jobs=1).parameters == {"mode": "safe"}


@pytest.mark.parametrize("failing_mode", ["safe", "aggressive"])
def test_automatic_time_limit_yields_no_imputed_score(failing_mode):
    family = FailingFamily(failing_mode, "timeout")
    fit = algofit.tune(family, range(20), test=range(20, 40), budget="10m", max_runs=40, jobs=1)
    for tested_fit in (fit, algofit.evaluate(fit, range(20, 40), jobs=1)):
        assert tested_fit.test.instances == 18
        assert tested_fit.test.baseline - tested_fit.test.fitted == pytest.approx(50)
        assert tested_fit.certificate.verdict == "undecided"
        assert tested_fit.parameters == {"mode": "safe"}
        assert "--time-limit" in tested_fit.fallback_reasons[0]


class UnvalidatedSearch:
    """Returns the candidate after running it on every training instance, whatever the outcomes."""

    is_interrupted = False

    def __init__(self, task):
        self.task, self.changes = task, (("mode", "aggressive"),)

    @classmethod
    def accepts_task(cls, task):
        return True

    def run_search(self):
        self.task.runner.batch("train", [Request(self.changes, i, 0) for i in self.task.instances])
        if self.is_interrupted:
            raise KeyboardInterrupt

    def get_result(self):
        return SearchResult(self.changes, SearchDetails("racing"))


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_tune_training_crash_exports_baseline(monkeypatch, is_interrupted):
    monkeypatch.setattr("algofit.search.dispatch.load_search_classes", lambda: [UnvalidatedSearch])
    monkeypatch.setattr(UnvalidatedSearch, "is_interrupted", is_interrupted)
    family = FailingFamily("aggressive", "crashed")
    try:
        fit = algofit.tune(family, range(20, 30), test=range(10), max_runs=40, jobs=1)
    except algofit.Interrupted as interruption:
        fit = interruption.fit
    assert fit.parameters == {"mode": "safe"}
    assert fit.fallback_reasons == ["it failed in training, on instance 5"]


def test_compare_crash_beside_capped_baseline_is_violation():
    comparison = create_comparison([TIMEOUT, Outcome(1.0, "capped")], [1.0, CRASH])
    runner = SimpleNamespace(
        metric=TIME, time_limit_s=TIME_LIMIT_S, family=None, is_unscored=lambda _: False
    )
    assert compare_runs(runner, *zip(*comparison.runs, strict=True)).violations


def test_summary_narrow_width_keeps_override_on_one_line():
    family = FailingFamily("aggressive", "crashed")
    fit = algofit.tune(family, range(20), test=range(20, 40), max_runs=40, jobs=1)
    lines = format_summary(fit, width=15).splitlines()
    assert "  --set mode=aggressive" in lines
    assert "  algofit.run(fit, PATH, set=fit.search.best)" in lines
