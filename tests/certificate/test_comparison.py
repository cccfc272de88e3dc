import math

import numpy as np
import pytest
from scipy import stats

from algofit.certificate.comparison import Comparison
from algofit.core.instances import Instance
from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.core.outcome import Outcome
from algofit.runs.run import BASELINE, Request, Run

TIME = Metric("CPU time", "minimize", "geometric", "time")
VALUE = Metric("value", "maximize")


def create_comparison(metric, baseline, fitted, groups=None, limit_s=math.inf):
    def create_run(number, score):
        instance = Instance(
            f"i{number}", None, str(number), str(groups[number] if groups else number)
        )
        return Run(
            Request(BASELINE, instance, 0), score if isinstance(score, Outcome) else Outcome(score)
        )

    pairs = [
        (create_run(n, a), create_run(n, b))
        for n, (a, b) in enumerate(zip(baseline, fitted, strict=True))
    ]
    return Comparison(metric, limit_s, pairs)


def test_speedup_interval_equals_paired_t_interval_of_log_times():
    baseline = np.array([1.0, 5, 20, 3, 9])
    gains = np.array([0.8, 0.9, 1.0, 1.1, 1.2])
    certificate = create_comparison(
        TIME, baseline, (baseline + GEOMETRIC_SHIFT) / np.exp(gains) - GEOMETRIC_SHIFT, limit_s=60
    ).compute_certificate()
    expected = np.exp(stats.ttest_1samp(gains, 0).confidence_interval())
    assert [certificate.speedup.lower, certificate.speedup.upper] == pytest.approx(
        expected, rel=0.01
    )
    assert certificate.lower < certificate.gain < certificate.upper
    assert (certificate.verdict, certificate.wins, certificate.worst.instance) == (
        "better",
        5,
        "i0",
    )
    assert certificate.utility.vacuous


def test_speedup_is_unbounded_if_gain_interval_reaches_baseline_time():
    mean = Metric("CPU time", "minimize", "mean", "time")
    certificate = create_comparison(
        mean, [1.0, 2, 1, 3, 50], [0.5] * 5, limit_s=60
    ).compute_certificate()
    assert certificate.speedup.upper is None


def test_gain_interval_covers_large_true_gain():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        baseline = rng.lognormal(np.log(10), 0.7, 12)
        certificate = create_comparison(
            TIME, baseline, baseline / rng.lognormal(np.log(20), 0.2, 12)
        ).compute_certificate()
        covered += certificate.lower < 10 - 0.5 < certificate.upper
    assert covered >= 90


@pytest.mark.parametrize(("shift", "verdict"), [(5, "better"), (0.1, "undecided"), (-5, "worse")])
def test_verdict_follows_gain_interval(shift, verdict):
    certificate = create_comparison(
        VALUE, [10] * 6, np.array([9, 11, 8, 12, 10, 10]) + shift
    ).compute_certificate()
    assert (certificate.verdict, certificate.gain) == (verdict, pytest.approx(shift))
    assert (certificate.more_instances is not None) == (verdict == "undecided")
    assert certificate.utility is None  # the score has no known bound, and none is estimated


def test_duplicates_within_groups_leave_bounds_unchanged():
    gains = [1, 2, -1, 3, 0.5]
    once = create_comparison(VALUE, [0] * 5, gains).compute_certificate()
    copied = create_comparison(
        VALUE, [0] * 50, gains * 10, groups=list(range(5)) * 10
    ).compute_certificate()
    assert (copied.lower, copied.least_win_share) == pytest.approx(
        (once.lower, once.least_win_share)
    )


def test_four_groups_give_no_certificate():
    assert (
        create_comparison(VALUE, [0] * 8, [1] * 8, groups=[0, 1, 2, 3] * 2).compute_certificate()
        is None
    )


def test_candidate_crash_scores_time_limit():
    certificate = create_comparison(
        TIME, [2.0] * 5, [1.0] * 4 + [Outcome(0.01, "crashed")], limit_s=60
    ).compute_certificate()
    assert (certificate.worst.fitted, certificate.worst.fitted_status) == (60, "crashed")
    assert certificate.gain < 0


def test_second_look_widens_every_bound():
    comparison = create_comparison(TIME, [9.0] * 40, np.linspace(1, 3, 40), limit_s=10)
    first, second = comparison.compute_certificate(1), comparison.compute_certificate(2)
    assert second.lower < first.lower
    assert second.least_win_share < first.least_win_share
    assert second.utility.lower < first.utility.lower
    assert second.unseen_share > first.unseen_share
