"""Saving, loading and evaluating fits."""

import inspect
import json
import shutil
from pathlib import Path

import pytest
from simulation import SimulatedFamily

import algofit
from algofit.storage.directory import lock_directory


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return algofit.generate("knapsack", tmp_path_factory.mktemp("knapsacks"), count=60)


@pytest.fixture
def fit(files):
    return algofit.tune("knapsack", files[:30], test=files[30:40])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_load_saved_fit_has_same_record_and_solution(fit, files, tmp_path):
    fit.save(tmp_path / "a")
    loaded = algofit.load(tmp_path / "a")
    assert (loaded.to_json(), loaded.runs) == (fit.to_json(), fit.runs)
    assert loaded.run(files[50]).solution == fit.run(files[50]).solution
    assert set(read_files(tmp_path / "a")) == {"fit.json", "job.json", "report.html", "runs.jsonl"}


def restrict_to_old_keys(old, new):
    """Return `new` without the keys that `old` lacks, recursively."""
    if isinstance(old, dict):
        return {key: restrict_to_old_keys(old[key], new[key]) for key in old}
    return (
        [restrict_to_old_keys(*pair) for pair in zip(old, new, strict=True)]
        if isinstance(old, list)
        else new
    )


@pytest.mark.parametrize(
    "directory",
    sorted(path.parent for path in Path(__file__).parent.glob("format-*/*/fit.json")),
    ids=lambda p: p.name,
)
def test_load_released_format_preserves_all_keys(directory, tmp_path):
    fit = algofit.load(directory)
    stored = json.loads((directory / "fit.json").read_text())
    assert restrict_to_old_keys(stored, json.loads(fit.to_json())) == stored
    log = "" if fit.privacy else (directory / "runs.jsonl").read_text()
    assert len(fit.runs) == len(log.splitlines())
    if fit.selection:  # these are run with the other selectors
        return
    if fit.space:
        (tmp_path / "instance").touch()
        trusted = algofit.load(directory, code=fit.options["command"])
        assert trusted.run(tmp_path / "instance").score == fit.test.fitted
        return
    (instance,) = algofit.generate(fit.algorithm.demo.kind, tmp_path, count=1, size=10)
    assert {outcome.status for outcome in algofit.run(fit, instance).values()} == {"ok"}
    assert fit.exports() == {name: (directory / name).read_text() for name in fit.exports()}


@pytest.mark.parametrize(
    ("change", "expected_key"),
    [({"seed": 1}, "seed"), ({"set": {"rho": 2}}, "baseline"), ({"split": "last"}, "instances")],
)
def test_tune_directory_of_other_job_raises_and_is_unchanged(change, expected_key, files, tmp_path):
    algofit.tune("knapsack", files, out=tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(algofit.InputError, match=f"differs in its .*{expected_key}"):
        algofit.tune("knapsack", files, out=tmp_path, **change)
    assert read_files(tmp_path) == before


def test_save_locked_or_nonempty_directory_raises(fit, tmp_path):
    with (
        lock_directory(tmp_path / "busy", fit.job.identity),
        pytest.raises(algofit.InputError, match="using it"),
    ):
        fit.save(tmp_path / "busy")
    with pytest.raises(algofit.InputError, match="contains unrelated files"):
        fit.save(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [('"format": 1', '"format": 99', "upgrade"), ("{", "", "damaged")],
)
def test_load_newer_or_damaged_fit_raises(old, new, expected_message, fit, tmp_path):
    (tmp_path / "fit.json").write_text(fit.to_json().replace(old, new, 1))
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.load(tmp_path)


def test_evaluate_excludes_renamed_training_instance(fit, files, tmp_path):
    renamed = shutil.copy(files[0], tmp_path / "new.csv")
    evaluated = algofit.evaluate(fit, [renamed, *files[40:]])
    assert {pair.instance for pair in evaluated.test.pairs} == set(map(str, files[40:]))
    assert (evaluated.certificate.look, fit.test.instances) == (1, 10)
    best = algofit.run("knapsack", files[40:], set=fit.search.best).values()
    assert evaluated.test.fitted == pytest.approx(sum(outcome.score for outcome in best) / 20)
    with pytest.raises(algofit.InputError, match="trained on all"):
        algofit.evaluate(fit, files[:30])


def test_evaluate_excludes_new_members_of_training_groups(files):
    fit = algofit.tune("knapsack", files[:5], group=r"-(\d{3})\d\.")
    assert algofit.evaluate(fit, files[5:]).test.instances == 50
    assert algofit.evaluate(fit, files[5:], group="").test.groups == 50


def test_evaluate_same_held_out_instances_counts_second_look(fit, files):
    repeated = algofit.evaluate(fit, files[30:40])
    assert (repeated.certificate.look, repeated.certificate.gain) == (
        2,
        pytest.approx(fit.certificate.gain),
    )
    assert repeated.certificate.lower < fit.certificate.lower


def test_evaluate_stored_fit_increments_look(fit, files, tmp_path):
    fit.save(tmp_path)
    assert [algofit.evaluate(tmp_path, files[40:]).certificate.look for _ in range(3)] == [1, 2, 3]
    assert algofit.load(tmp_path).to_json() == fit.to_json()


def test_save_over_different_run_log_raises(tmp_path):
    algofit.tune(SimulatedFamily(), range(20), max_runs=50, out=tmp_path).save(tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(algofit.InputError, match="other runs"):
        algofit.tune(SimulatedFamily(), range(20), max_runs=5).save(tmp_path)
    assert read_files(tmp_path) == before


def test_tune_repeated_job_returns_runnable_fit_of_unregistered_family(tmp_path):
    first, repeated = (
        algofit.tune(SimulatedFamily(), range(9), max_runs=9, out=tmp_path) for _ in "12"
    )
    assert repeated.run(3).score == first.run(3).score


def test_evaluate_new_baseline_drops_training_scores(fit, files):
    evaluated = algofit.evaluate(fit, files[40:], set={"rho": 3})
    assert (evaluated.baseline, evaluated.train, evaluated.certificate.verdict) == (
        {"rho": 3},
        None,
        "better",
    )


def test_tune_excludes_test_instances_from_training(files):
    fit = algofit.tune("knapsack", files, test=files[:10])
    assert (fit.train.instances, fit.test.instances) == (50, 10)


def test_tune_interrupted_saves_incumbent_and_resumes(tmp_path):
    class InterruptingProgress(algofit.Progress):
        def tick(self, runs, used_s, budget_s):
            if runs >= 200:
                raise KeyboardInterrupt

    job = {"max_runs": 400, "jobs": 1, "out": tmp_path}
    with pytest.raises(algofit.Interrupted) as caught:
        algofit.tune(SimulatedFamily(), range(40), progress=InterruptingProgress(), **job)
    assert (
        algofit.load(tmp_path).parameters
        == caught.value.fit.parameters
        != caught.value.fit.baseline
    )
    assert "interrupted" in caught.value.fit.reason
    assert algofit.tune(SimulatedFamily(), range(40), **job).certificate.verdict == "better"


def test_tune_interrupted_before_first_result_saves_baseline(tmp_path):
    class InterruptingProgress(algofit.Progress):
        def stage(self, text):
            if text == "Timing the baseline":
                raise KeyboardInterrupt

    files = algofit.generate("auction", tmp_path / "in", count=1, size=10)
    with pytest.raises(algofit.Interrupted):
        algofit.tune("scip", files, progress=InterruptingProgress(), out=tmp_path / "fit")
    assert algofit.load(tmp_path / "fit").keeps_baseline


def test_generate_is_reproducible_and_never_overwrites(files, tmp_path):
    repeated = algofit.generate("knapsack", tmp_path, count=2)
    assert [path.read_text() for path in repeated] == [path.read_text() for path in files[:2]]
    repeated[0].write_text("my edits")
    with pytest.raises(algofit.InputError, match="other content"):
        algofit.generate("knapsack", tmp_path, count=2)


def test_run_exposes_signature_and_calls_on_outcome(fit, files):
    assert algofit.run.__qualname__ == "run"
    assert "time_limit" in inspect.signature(algofit.run).parameters
    names = []
    assert algofit.run(fit, files[:3], on_outcome=lambda name, _: names.append(name)) == {}
    assert names == list(algofit.run(fit, files[:3]))


def test_load_stateful_family_without_arrays_runs(files, tmp_path, monkeypatch):
    kind = type(algofit.tune("knapsack", files[:1]).algorithm)
    monkeypatch.setattr("algofit.core.protocol_inspection._PROTOCOLS_BY_CLASS", {})
    monkeypatch.setattr(kind, "arrays", lambda self: {}, raising=False)
    monkeypatch.setattr(kind, "with_arrays", lambda self, arrays: arrays["own"], raising=False)
    fit = algofit.tune("knapsack", files[:9], out=tmp_path)
    assert algofit.load(tmp_path).run(files[50]).score == fit.run(files[50]).score
    (tmp_path / "model.npz").unlink()
    with pytest.raises(algofit.InputError, match=r"model\.npz: missing"):
        algofit.load(tmp_path).run(files[50])


def test_evaluate_losing_candidate_notes_original_is_unchanged(files):
    fit = algofit.tune("knapsack", files[:30], set={"rho": 3})
    assert not any("unchanged" in note for note in algofit.evaluate(fit, files[30:]).notes)
    fit.parameters = fit.search.best = {"rho": 2.9}
    evaluated = algofit.evaluate(fit, files[30:], set={"rho": 1})
    assert evaluated.keeps_baseline
    assert "unchanged, and still runs its tuned configuration" in evaluated.notes[-1]
