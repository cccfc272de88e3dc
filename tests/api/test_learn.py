"""``algofit.learn``, end to end on small auctions."""

import shutil
import subprocess
import sys
from pathlib import Path

import highspy
import pyscipopt
import pytest

import algofit
from algofit.networks.samples import compute_accuracy
from algofit.problems.mip.files import ProgramFile

STORED_FIT = Path(__file__).parent / "format-1" / "branching"
# Default SCIP rarely branches on such small instances. These values make its trees large.
FIXED = {"cuts": "off", "presolving": "off", "branching": "inference"}
SMALL_JOB = {"fix": FIXED, "max_runs": 60, "jobs": 2}


@pytest.fixture(scope="module")
def auctions(tmp_path_factory):
    return algofit.generate("auction", tmp_path_factory.mktemp("auctions"), count=18, size=50)


@pytest.fixture(scope="module")
def fit(auctions, tmp_path_factory):
    return algofit.learn("branching", auctions, out=tmp_path_factory.mktemp("fit"), **SMALL_JOB)


def read_model(path):
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def test_learn_races_both_rounds_without_held_out_instances(fit):
    assert [round.name for round in fit.learning.rounds] == ["round-1", "round-2"]
    assert all(round.accuracy > 0.3 for round in fit.learning.rounds)
    assert "round-2" in {run.changes.get("rule") for run in fit.runs if run.stage == "choose"}
    searched = {run.instance for run in fit.runs if run.stage != "test"}
    assert not searched & {pair.instance for pair in fit.test.pairs}
    raced = {run.instance for run in fit.runs if run.stage not in ("validate", "test")}
    assert len(raced) <= 8 < fit.train.instances == len(fit.trained_on) == 13
    assert (fit.baseline["rule"], fit.learning.start["rule"]) == ("none", "none")


def test_learn_records_full_tested_configuration(fit):
    get_full_configuration = fit.algorithm.space.with_baseline({}, FIXED).build_configuration
    assert fit.search.best in [
        get_full_configuration(run.changes) for run in fit.runs if run.stage == "test"
    ]


def test_saved_fit_has_same_networks_and_finds_optimum(fit, auctions, tmp_path):
    fit.save(tmp_path)
    copy = algofit.load(tmp_path)
    for name, weights in fit.algorithm.networks.items():
        assert all((copy.algorithm.networks[name][k] == w).all() for k, w in weights.items())
    (learned,) = algofit.run(copy, auctions[0], set={"rule": "round-1"}).values()
    (expected,) = algofit.run("highs", auctions[0]).values()
    assert learned.answer.objective == pytest.approx(expected.answer.objective, rel=1e-4)


def test_learn_higher_max_runs_continues_race_with_same_networks(fit, auctions, tmp_path):
    shutil.copytree(fit.folder, tmp_path / "fit")
    longer = algofit.learn(
        "branching", auctions, out=tmp_path / "fit", **SMALL_JOB | {"max_runs": 80}
    )
    assert longer.learning.rounds == fit.learning.rounds
    assert longer.runs[: len(fit.runs)] == fit.runs
    new_stages = {run.stage for run in longer.runs[len(fit.runs) :]}
    assert new_stages - {"trim", "validate", "test"} == {"choose"}


def test_learn_with_start_skips_tuning_and_never_tests_on_its_training_set(auctions):
    start = algofit.tune("scip", auctions[:12], **SMALL_JOB | {"max_runs": 12})
    fit = algofit.learn("branching", auctions, start=start, max_runs=12, seed=5)
    assert "race" not in {run.stage for run in fit.runs}
    assert fit.job.fixed == FIXED
    assert set(start.trained_on) <= set(fit.trained_on)
    assert not set(start.trained_on) & {run.digest for run in fit.runs if run.stage == "test"}
    assert fit.test.instances == 5


def test_learn_without_branching_nodes_returns_no_rule(tmp_path):
    for k in range(3):
        (tmp_path / f"{k}.lp").write_text(f"max\n x\nst\n c: x <= {k}\ngeneral\n x\nend\n")
    fit = algofit.learn("branching", tmp_path, max_runs=8, out=tmp_path / "fit")
    assert (fit.learning.rounds, fit.learning.chosen) == ([], None)
    assert "hardly any choice" in " ".join(str(algofit.load(tmp_path / "fit")).split())


def test_learn_continued_after_too_few_samples_trains_rule(auctions, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("algofit.learning.imitation.collect_samples", lambda *_: [])
        first = algofit.learn(
            "branching", auctions[:4], out=tmp_path, **SMALL_JOB | {"max_runs": 20}
        )
    second = algofit.learn("branching", auctions[:4], out=tmp_path, **SMALL_JOB | {"max_runs": 30})
    assert (len(first.learning.rounds), len(second.learning.rounds)) == (0, 2)


def test_learn_with_many_workers_races_rule_against_unevaluated_start(auctions):
    start = algofit.load(STORED_FIT)
    fit = algofit.learn("branching", auctions[:4], start=start, max_runs=24, jobs=6)
    assert any("rule" in run.changes for run in fit.runs)


def test_trained_gcnn_runs_without_pytorch(auctions, tmp_path):
    algofit.learn(
        "branching", auctions[:4], model="gcnn", out=tmp_path, **SMALL_JOB | {"max_runs": 2}
    )
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "torch.py").write_text("raise ImportError")
    command = ["-m", "algofit", "run", tmp_path, auctions[0], "--set", "rule=round-2"]
    process = subprocess.run(
        [sys.executable, *command], cwd=tmp_path / "blocked", capture_output=True
    )
    assert (process.returncode, b": optimal" in process.stdout) == (0, True)


def test_learn_without_pytorch_trains_default_model_and_rejects_gcnn(auctions, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert algofit.learn("branching", auctions[:3], **SMALL_JOB | {"max_runs": 4}).learning.rounds
    with pytest.raises(algofit.InputError, match=r"pip install 'algofit\[neural\]'"):
        algofit.learn("branching", "no such directory", model="gcnn")


def test_stored_network_reproduces_recorded_scores(auctions):
    fit = algofit.load(STORED_FIT)
    family, configuration = fit.algorithm, fit.parameters | FIXED
    weights = family.networks[fit.learning.chosen]
    trees = [family.demonstrate(ProgramFile(path, True), configuration, 0, 60) for path in auctions]
    root_scores = [samples[0].observation.scores(weights) for samples in trees]
    # Recorded with the release that stored the fit. Only the root is the same node in SCIP 10.0
    # and 10.1, so the deeper nodes are compared with the expert: a random choice has accuracy 0.12.
    expected_indices = [2, 0, 6, 0, 1, 3, 1, 0, 3, 1, 1, 3, 8, 2, 0, 1, 6, 5]
    expected_scores = [4.037, 7.44, 3.854, 6.88, 4.745, 4.415, 4.842, 5.991, 4.636]
    assert [scores.argmax() for scores in root_scores] == expected_indices
    assert [scores.max() for scores in root_scores[:9]] == pytest.approx(expected_scores, abs=0.01)
    all_samples = [sample for samples in trees for sample in samples]
    assert compute_accuracy(lambda table: table.scores(weights), all_samples) > 0.5


def test_attach_adds_rule_and_export_omits_it(auctions):
    fit = algofit.load(STORED_FIT)
    attached = read_model(auctions[0])
    exported = read_model(auctions[0])
    fit.attach(attached)
    exported.readParams(str(STORED_FIT / "scip.set"))
    assert "branching/learned/priority" in attached.getParams()
    assert fit.exports() == fit.algorithm.exports(fit.learning.start)
    attached.optimize()
    exported.optimize()
    assert attached.getObjVal() == pytest.approx(exported.getObjVal())


def test_evaluate_other_size_tests_three_configurations_and_plots_gain(tmp_path):
    shutil.copytree(STORED_FIT, tmp_path / "old")
    others = algofit.generate("auction", tmp_path / "in", count=5, size=25)
    new = algofit.evaluate(tmp_path / "old", others, out=tmp_path / "new")
    assert len({tuple(run.changes.items()) for run in new.runs}) == 3
    assert [p.fitted for p in new.learning.test.pairs] == [p.fitted for p in new.test.pairs]
    assert new.test.earlier == algofit.load(STORED_FIT).test.pairs
    sizes = {p.name: read_nonzeros(p) for p in others}
    assert {Path(pair.instance).name: pair.size for pair in new.test.pairs} == sizes
    assert "Gain against size" in (tmp_path / "new" / "report.html").read_text()
    assert "than the tuned configuration without a learned rule" in " ".join(
        str(algofit.load(tmp_path / "new")).split()
    )


def read_nonzeros(path):
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(path))
    return solver.getNumNz()


@pytest.mark.parametrize("content", [None, b"", b"not an archive", b"PK\x03\x04cut short"])
def test_load_missing_or_damaged_network_names_file(content, tmp_path):
    shutil.copytree(STORED_FIT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "networks.npz").unlink()
    if content is not None:
        (tmp_path / "networks.npz").write_bytes(content)
    with pytest.raises(algofit.InputError, match=r"networks\.npz: .*restore it"):
        algofit.load(tmp_path)


def test_mismatched_command_and_fit_raises(auctions):
    with pytest.raises(algofit.InputError, match="algofit tune scip"):
        algofit.learn("scip", auctions)
    with pytest.raises(algofit.InputError, match="algofit learn branching"):
        algofit.tune("branching", auctions)
    with pytest.raises(algofit.InputError, match="no learned rule to choose"):
        algofit.learn("branching", auctions[:2], fix={"rule": "none"}, measure="time")
    with pytest.raises(algofit.InputError, match="nothing to run until it is learned"):
        algofit.run("branching", auctions)
    with pytest.raises(algofit.InputError, match="a fit of knapsack"):
        algofit.learn("branching", auctions, start=STORED_FIT.with_name("knapsack"))
    with pytest.raises(algofit.InputError, match="no solver to attach to"):
        algofit.load(STORED_FIT.with_name("knapsack")).attach(read_model(auctions[0]))
    with pytest.raises(algofit.InputError, match=r"pass a pyscipopt\.Model"):
        algofit.load(STORED_FIT).attach(highspy.Highs())
