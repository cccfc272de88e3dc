"""Racing on a simulated solver, whose best configuration is known."""

import json
import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pytest
from simulation import SimulatedFamily

import algofit
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Real, Space
from algofit.search.racing import RacingSearch


def run_race(family, runs=1500, instances=range(60), **arguments):
    return algofit.tune(family, instances, max_runs=runs, jobs=1, **arguments)


@pytest.fixture(scope="module")
def fit():
    return run_race(SimulatedFamily())


def test_race_drops_ineffective_changes_of_winning_preset():
    family = SimulatedFamily(noise=0.02)
    ineffective = {p.name: 2 for p in family.space if family.compute_log_time({p.name: 2}) == 0}

    @dataclass(frozen=True)
    class FamilyWithPreset(SimulatedFamily):
        presets: ClassVar = [ineffective | {"p0": 1, "p1": 1}]

    changes = run_race(FamilyWithPreset(noise=0.02)).search.changes
    assert len(ineffective) > 10
    assert {"p0", "p1", "p2"} <= {change.name for change in changes}
    assert all(family.compute_log_time({change.name: change.value}) < 0 for change in changes)


def test_race_nearly_reaches_planted_optimum(fit):
    family = SimulatedFamily()
    assert family.compute_log_time(fit.parameters) < family.effects.min(axis=1).sum() + 0.2
    assert fit.certificate.verdict == "better"


def test_changes_are_sorted_by_accurate_importance(fit):
    first, second = fit.search.changes[:2]
    assert (first.name, second.name) == ("p0", "p1")
    assert [math.log(first.worth), math.log(second.worth)] == pytest.approx([0.9, 0.4], abs=0.25)


def test_search_respects_max_runs_and_never_uses_held_out_instances(fit):
    search = [run for run in fit.runs if run.stage != "test"]
    assert 1350 < len(search) <= 1500
    assert not {run.instance for run in search} & {pair.instance for pair in fit.test.pairs}


def test_challengers_are_capped_and_use_incumbent_seeds(fit):
    raced = [run for run in fit.runs if run.stage in ("pilot", "race")]
    assert 0 < next(run for run in raced if run.changes).cap_s < fit.job.time_limit_s
    assert sum(run.status == "capped" for run in raced) > 100
    uncapped = {(run.digest, run.seed) for run in raced if not run.cap_s}
    assert len({seed for _, seed in uncapped}) == len(uncapped) >= 42
    assert sum((run.digest, run.seed) in uncapped for run in raced) > 0.98 * len(raced)


@pytest.mark.parametrize("flaw", ["crash", "lie"])
def test_race_rejects_fastest_configuration_that_fails_on_some_instances(flaw):
    fit = run_race(SimulatedFamily(flaw=flaw))
    assert fit.search.best["p0"] != 1
    assert fit.certificate.verdict == "better"
    assert bool(fit.search.rejected) == (flaw == "lie")


def test_wrong_answers_on_held_out_instances_reject_configuration():
    fit = run_race(
        SimulatedFamily(flaw="lie"), 300, [n for n in range(40) if n % 10], test=range(100, 120)
    )
    assert (fit.search.best["p0"], fit.parameters["p0"]) == (1, 0)
    assert fit.certificate.verdict == "worse"
    assert "wrong answer" in str(fit)


def test_crashing_baseline_raises_error_with_its_message():
    with pytest.raises(algofit.AlgofitError, match="planted crash"):
        run_race(SimulatedFamily(flaw="crash"), instances=range(0, 100, 10), set={"p0": 1})


def test_fixed_parameters_never_vary_and_set_defines_baseline():
    fit = run_race(SimulatedFamily(), 300, set={"p1": 1}, fix={"p0": 2})
    assert not any("p0" in run.changes for run in fit.runs)
    assert (fit.baseline["p1"], fit.baseline["p0"], fit.parameters["p0"]) == (1, 2, 2)


def test_race_rejects_preset_that_is_fast_only_on_easy_instances():
    @dataclass(frozen=True)
    class MisleadingPresetFamily(SimulatedFamily):
        space: ClassVar = Space(Choice("lean", (False, True)), Choice("other", (0, 1)))
        presets: ClassVar = [{"lean": True}]

        def run(self, data, setting, seed, time_limit_s):
            seconds = (0.7 if data % 5 else 500) if setting["lean"] else 1.0
            status = "ok" if seconds < time_limit_s else "timeout"
            return Outcome(min(seconds, time_limit_s), status, min(seconds, time_limit_s))

    assert not any(
        run_race(MisleadingPresetFamily(), 300, seed=seed).search.best["lean"] for seed in range(6)
    )


def test_race_optimizes_real_parameters_under_quality_metric():
    @dataclass(frozen=True)
    class QuadraticFamily(SimulatedFamily):
        metric: ClassVar = Metric("profit", "maximize")
        space: ClassVar = Space(Real("x", 0, 10, 1), Real("y", -1, 1, 0.9))

        def run(self, data, setting, seed, time_limit_s):
            noise = np.random.default_rng([seed, int(1e6 * setting["x"])]).normal()
            return Outcome(data + noise - (setting["x"] - 7) ** 2 - 30 * setting["y"] ** 2)

    assert list(run_race(QuadraticFamily(), 800).parameters.values()) == pytest.approx(
        [7, 0], abs=0.6
    )


@pytest.mark.parametrize("line_count", [2, 57, 200, 270, -45, -9])
def test_interrupted_job_resumes_to_same_fit(line_count, tmp_path):
    expected = run_race(SimulatedFamily(), 300, out=tmp_path)
    lines = (tmp_path / "runs.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "runs.jsonl").write_text("".join(lines[:line_count]) + lines[line_count][:30])
    (tmp_path / "fit.json").unlink()
    resumed = run_race(SimulatedFamily(), 300, out=tmp_path)
    assert (resumed.parameters, resumed.certificate) == (expected.parameters, expected.certificate)
    again = (tmp_path / "runs.jsonl").read_text().splitlines(keepends=True)
    assert again[:line_count] == lines[:line_count]
    assert [json.loads(line)["seed"] for line in again] == [
        json.loads(line)["seed"] for line in lines
    ]


def test_parallel_run_log_is_replayed_completely(tmp_path, caplog):
    first = algofit.tune(SimulatedFamily(), range(60), max_runs=300, jobs=4, out=tmp_path)
    (tmp_path / "fit.json").unlink()
    again = algofit.tune(SimulatedFamily(), range(60), max_runs=300, jobs=2, out=tmp_path)
    assert (again.runs, again.parameters, caplog.text) == (first.runs, first.parameters, "")


def test_higher_max_runs_continues_job_and_counts_second_test(tmp_path):
    short = run_race(SimulatedFamily(), 100, out=tmp_path)
    assert run_race(SimulatedFamily(), 100, out=tmp_path).to_json() == short.to_json()
    longer = run_race(SimulatedFamily(), 600, out=tmp_path)
    assert longer.runs[: len(short.runs)] == short.runs
    assert (short.certificate.look, longer.certificate.look) == (1, 2)


def test_resumed_job_reuses_runs_requested_by_different_search_version(tmp_path, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr("algofit.search.racing.thompson_sampler._MIN_RANDOM_PROBABILITY", 0.5)
        first = run_race(SimulatedFamily(), 300, out=tmp_path)
    longer = run_race(SimulatedFamily(), 340, out=tmp_path)
    raced = [sum(run.stage == "race" for run in fit.runs) for fit in (first, longer)]
    assert longer.runs[: len(first.runs)] == first.runs
    assert 0 < raced[1] - raced[0] <= 40
    assert (longer.parameters["p0"], longer.parameters["p1"]) == (1, 1)


def test_follow_up_is_raced_after_incumbent_changes(monkeypatch):
    ineffective = {f"p{i}": 2 for i in range(20, 30)}
    search = partial(RacingSearch, get_follow_ups=lambda incumbent: [incumbent | ineffective])
    search.accepts_task = RacingSearch.accepts_task
    monkeypatch.setattr("algofit.search.dispatch.load_search_classes", lambda: [search])
    raced = [run.changes for run in run_race(SimulatedFamily(), runs=200).runs]
    first = next(k for k, changes in enumerate(raced) if changes.items() >= ineffective.items())
    assert raced[first] in [changes | ineffective for changes in raced[:first] if changes]
