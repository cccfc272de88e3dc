"""The solvers' native options keep their meaning in baselines, runs and exports."""

import time

import highspy
import numpy as np
import pyscipopt
import pytest

import algofit
from algofit.families.mip.branching import Branching
from algofit.families.mip.highs import Highs
from algofit.families.mip.scip import Scip, adapter
from algofit.families.mip.trees.branch_mix import BranchMix
from algofit.families.mip.trees.cg_cut import CgCut
from algofit.families.mip.trees.cut_mix import CutMix

MAX_PRIORITY = 536_870_911


def write_covering_model(path, row_count, *, is_integer=False, seed=0):
    rng, column_count = np.random.default_rng(seed), 2 * row_count
    costs = " ".join(f"+ {rng.integers(1, 100)} x{j}\n" for j in range(column_count))
    rows = (
        " ".join(f"+ {rng.integers(1, 10)} x{j}" for j in rng.choice(column_count, 10, False))
        for _ in range(row_count)
    )
    integers = "\n ".join(f"x{j}" for j in range(column_count if is_integer else 0))
    constraints = "".join(f" {row} >= 9\n" for row in rows)
    path.write_text(f"min\n {costs}st\n{constraints}general\n {integers}\nend\n")
    return Scip().problem.read(path)[0].data


@pytest.fixture
def linear_program(tmp_path):
    return write_covering_model(tmp_path / "linear.lp", 60)


@pytest.fixture
def integer_program(tmp_path):
    return write_covering_model(tmp_path / "integer.lp", 60, is_integer=True)


@pytest.fixture
def read_scip_settings(tmp_path):
    def read_settings_text(text):
        (tmp_path / "baseline.set").write_text(text)
        return Scip().read_settings(tmp_path / "baseline.set")

    return read_settings_text


@pytest.mark.parametrize(
    ("family", "configuration", "expected"),
    [
        (Scip(), {"limits/primal": 1e4}, "ok"),
        (Scip(), {"limits/dual": 1.0}, "ok"),
        (Scip(), {"limits/solutions": 1}, "ok"),
        (Scip(), {"limits/nodes": 0}, "timeout"),
        (Scip(), {"limits/softtime": 0.0}, "timeout"),
        (Scip(), {"limits/gap": 1.0, "numerics/feastol": 1e-3}, "ok"),
        (Highs(), {"objective_target": 1e4}, "ok"),
        (Highs(), {"objective_bound": 1.0}, "ok"),
        (Highs(), {"mip_max_improving_sols": 1}, "ok"),
        (Highs(), {"mip_max_nodes": 0}, "timeout"),
        (Highs(), {"solve_relaxation": True}, "ok"),
    ],
)
def test_run_user_criterion_sets_status(family, configuration, expected, integer_program):
    outcome = family.run(integer_program, configuration, 0, 60)
    assert outcome.status == expected
    assert outcome.answer.verdict != "infeasible"


@pytest.mark.parametrize("tolerance", ["kkt_tolerance", "primal_feasibility_tolerance"])
def test_highs_loose_lp_tolerance_gives_valid_answer(tolerance, linear_program):
    expected = Scip().run(linear_program, {}, 0, 60).answer.objective
    outcome = Highs().run(linear_program, {"solver": "pdlp", tolerance: 1e-3}, 0, 60)
    assert outcome.status == "ok"
    assert outcome.answer.bound <= expected == pytest.approx(outcome.answer.objective, rel=1e-2)


@pytest.mark.parametrize("family", [Scip(), Highs()])
def test_run_under_cpu_contention_solves_lp(family, tmp_path, monkeypatch):
    program = write_covering_model(tmp_path / "m.lp", 900)
    process_time = time.process_time
    monkeypatch.setattr(time, "process_time", lambda: process_time() / 1000)
    assert family.run(program, {}, 0, 0.03).answer.verdict == "optimal"


@pytest.mark.parametrize("algorithm", ["simplex", "ipm", "hipdlp"])
def test_highs_lp_stops_at_cpu_limit(algorithm, tmp_path):
    program = write_covering_model(tmp_path / "m.lp", 2000)
    assert Highs().run(program, {"solver": algorithm}, 0, 0.001).status == "timeout"


def test_read_settings_emphasis_lines_match_scip(read_scip_settings, tmp_path):
    configuration = read_scip_settings(
        "emphasis: cpsolver\nemphasis: heuristics off\nlp/pricing = q\n"
    )
    expected, actual = pyscipopt.Model(), pyscipopt.Model()
    expected.readParams(str(tmp_path / "baseline.set"))
    actual.setParams(Scip().get_solver_options(configuration))
    assert actual.getParams() == expected.getParams()
    with pytest.raises(algofit.InputError, match=r"line 1: .*slow"):
        read_scip_settings("emphasis: heuristics slow\n")


def test_read_settings_of_scip_8_and_9_are_translated(read_scip_settings):
    configuration = read_scip_settings(
        "constraints/orbitope/checkpporbitope = TRUE\n"
        "propagating/symmetry/sstleadervartype = 14\n"
        "limits/objectivestop = 7\n"
        "# [type: int, advanced: FALSE, range: [0,2147483647], default: 1]\n"
        "presolving/milp/threads = 1\n"
        "presolving/milp/maxrounds = 0\n"
    )
    assert Scip().get_solver_options(configuration) == {"limits/primal": 7}
    actual = Scip().exports(configuration)["scip.set"].splitlines()[1:]
    assert actual == ["limits/primal = 7.0", "presolving/milp/maxrounds = 0"]


@pytest.mark.parametrize("family", [Scip(), Branching(), BranchMix(), CutMix(), CgCut()])
def test_get_solver_options_scip_family_returns_native_parameters(family):
    options = family.get_solver_options(
        family.space.build_configuration() | {"cuts": "off", "limits/gap": 1}
    )
    model = pyscipopt.Model()
    model.setParams(options)
    assert options["separating/maxrounds"] == 0
    assert all(type(value) is type(model.getParam(name)) for name, value in options.items())


def test_get_solver_options_highs_returns_native_options():
    options, solver = Highs().get_solver_options(Highs.presets[0]), highspy.Highs()
    assert options == Highs.presets[0]
    assert {solver.setOptionValue(*item) for item in options.items()} == {highspy.HighsStatus.kOk}


@pytest.mark.parametrize(
    ("solver", "active_prefixes"),
    [("highs", ("presolve", "simplex_")), ("scip", ("presolving", "lp/", "misc/"))],
)
def test_tune_pure_lp_changes_only_active_parameters(solver, active_prefixes, tmp_path):
    for seed in range(3):
        write_covering_model(tmp_path / f"{seed}.lp", 10, seed=seed)
    fit = algofit.tune(solver, tmp_path, max_runs=30, jobs=1)
    changed = {name for entry in fit.runs for name in dict(entry.changes)}
    assert changed
    assert all(name.startswith(active_prefixes) for name in changed)


def test_restrict_space_with_integer_instance_keeps_portable_options(
    linear_program, integer_program
):
    space = Highs().restrict_space(Highs.space, [linear_program, integer_program])
    frozen = {p.name for p in Highs.space} - {p.name for p in space.free}
    assert frozen == {"mip_find_analytic_centre"}


def test_restrict_space_continuous_qp_freezes_only_highs_mip_options(tmp_path):
    (tmp_path / "m.lp").write_text("min\n x + [ x^2 ] / 2\nst\n x >= 1\nend\n")
    programs = [Scip().problem.read(tmp_path / "m.lp")[0].data]
    assert not any("mip" in p.name for p in Highs().restrict_space(Highs.space, programs).free)
    assert Scip().restrict_space(Scip.space, programs).free == Scip.space.free


def test_branch_mix_maximum_baseline_priority_keeps_rule_first():
    family, model = BranchMix(), pyscipopt.Model()
    configuration = family.space.build_configuration({"rule": "mix"})
    family.attach(model, configuration | {"branching/pscost/priority": MAX_PRIORITY})
    assert model.getParam("branching/mix/priority") > model.getParam("branching/pscost/priority")


def test_branching_maximum_baseline_priority_collects_samples(integer_program):
    configuration = {"branching/pscost/priority": MAX_PRIORITY, "limits/nodes": 30, "cuts": "off"}
    assert Branching().demonstrate(integer_program, configuration, 0, 60)


def test_branching_unchecked_scip_version_raises(integer_program, monkeypatch):
    monkeypatch.setattr(adapter, "_CHECKED_VERSIONS", ((9, 2),))
    with pytest.raises(algofit.AlgofitError, match=r"checked for SCIP 9\.2, but PySCIPOpt has"):
        Branching().inspect(integer_program)
