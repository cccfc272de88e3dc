"""The tree-size families, compared with direct solves, SCIP's selector and enumeration."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscipopt import Model, quicksum

import algofit
from algofit.families.mip.trees.branch_mix import BranchMix
from algofit.families.mip.trees.cg_cut import CgCut
from algofit.families.mip.trees.cut_mix import CutMix
from algofit.families.mip.trees.cuts import ConstraintRows
from algofit.pieces.sweep import Line, sweep_parameter
from algofit.problems.mip.validation import load_model

POINTS = np.array(list(product([0, 1], repeat=12)))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return algofit.generate("multi-knapsack", tmp_path_factory.mktemp("in"), count=12, size=12)


def read_program_file(path):
    return BranchMix().problem.read(path)[0].data


def enumerate_optimum(data):
    model = load_model(data)
    rows = np.array(ConstraintRows.from_model(model, False).rows, float)
    feasible = POINTS[(rows[:, :-1] @ POINTS.T <= rows[:, -1:]).all(axis=0)]
    return (feasible @ [variable.getObj() for variable in model.getVars()]).max()


@pytest.mark.parametrize(
    ("family", "values", "name"),
    [
        (BranchMix(), {"rule": "mix"}, "weight"),
        (BranchMix(scores=("pseudocost", "fractionality")), {"rule": "mix"}, "weight"),
        (BranchMix(scores=("fractionality", "product")), {"rule": "mix"}, "weight"),
        (BranchMix(), {"rule": "mix", "tighten": True}, "weight"),
        (CutMix(), {"selector": "mix", "efficacy": 0.2}, "parallelism"),
        (CutMix(), {"selector": "mix", "cutoff": 0.3}, "efficacy"),
    ],
)
def test_sweep_landscape_matches_run_and_preserves_optimum_in_each_piece(
    paths, family, values, name, monkeypatch
):
    # A zero limit forces the sweep to join partial landscapes.
    monkeypatch.setattr("algofit.families.mip.trees.score_comparator._SWEEP_TIME_LIMIT_S", 0)
    rng, configuration, piece_count = (
        np.random.default_rng(0),
        family.space.build_configuration(values),
        0,
    )
    for data in map(read_program_file, paths[:3]):
        landscape = sweep_parameter(family, data, configuration, family.space[name])
        edges, piece_count, expected_optimum = (
            landscape.edges,
            piece_count + len(landscape),
            enumerate_optimum(data),
        )
        for point in [*edges, *np.nextafter(edges[1:], 0), *rng.uniform(edges[:-1], edges[1:])]:
            outcome = family.run(data, configuration | {name: point}, 0, math.inf)
            assert (outcome.score, outcome.answer.objective) == (
                landscape(point),
                pytest.approx(expected_optimum),
            )
    assert piece_count > 3


def test_piece_any_point_of_interval_returns_same_interval(paths):
    family, data = BranchMix(), read_program_file(paths[0])
    line = Line.from_parameter(
        family.space["weight"], family.space.build_configuration({"rule": "mix"})
    )
    for point in (0.0, 0.1, 0.45, 0.99):
        low, high = family.piece(data, line, point).edges
        assert low <= point <= high
        for other in (low, (low + high) / 2, np.nextafter(high, 0)):
            assert family.piece(data, line, other).edges.tolist() == [low, high]
    summary = algofit.online(
        family, paths[:3], feedback="semi-bandit", fix={"rule": "mix"}
    ).summary()
    assert summary.best_fixed_total <= summary.baseline_total


def test_cut_mix_default_weights_mostly_match_scip_tree_sizes(paths):
    family = CutMix()
    expected, actual = (
        [
            family.run(
                read_program_file(path), family.space.build_configuration(values), 0, math.inf
            ).score
            for path in paths
        ]
        for values in ({}, {"selector": "mix"})
    )
    assert np.mean(np.equal(expected, actual)) >= 0.75


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.booleans())
def test_cut_random_multipliers_keeps_every_feasible_point(seed, is_mixed):
    rng, model = np.random.default_rng(seed), Model()
    kinds = ["I", "I", "C" if is_mixed else "I"]
    variables = [model.addVar(f"x{k}", kind, ub=3) for k, kind in enumerate(kinds)]
    tenths, senses = (
        rng.integers(-30, 31, (3, 4)),
        rng.choice(["<=", ">=", "=="], 3, p=[0.5, 0.4, 0.1]),
    )
    tenths[0] *= rng.choice([1, 10])  # a row of integers has an integer slack
    for (*row, side), sense in zip((tenths / 10).tolist(), senses, strict=True):
        total = quicksum(a * x for a, x in zip(row, variables, strict=True))
        model.addCons({"<=": total <= side, ">=": total >= side, "==": total == side}[sense])
    rows, multipliers = (
        ConstraintRows.from_model(model, is_mixed),
        rng.choice([0, 0.5, 1 / 3, 0.1, rng.random()], 3),
    )
    signs = rng.choice([-1, 1], 3)
    cut = (
        rows.compute_mixed_integer_cut(multipliers * signs)
        if is_mixed
        else rows.compute_chvatal_gomory_cut(multipliers)
    )
    last = [Fraction(k, 4) for k in range(13)] if is_mixed else range(4)
    order = [int(variable.name[1]) for variable in model.getVars()]
    for point in product(range(4), range(4), last) if cut else ():
        violations = tenths[:, :3] @ np.array(point, object) - tenths[:, 3]
        if all(
            {"<=": e <= 0, ">=": e >= 0, "==": e == 0}[s]
            for e, s in zip(violations, senses, strict=True)
        ):
            assert (
                sum(Fraction(a) * point[k] for a, k in zip(cut.coefficients, order, strict=True))
                <= cut.bound
            )


@pytest.mark.parametrize(
    ("coefficient", "side", "flags"),
    [(1, 0.29 * 100, {}), (1.0000001, 29, {}), (1, 3, {"check": False, "enforce": False})],
)
def test_chvatal_gomory_cut_keeps_points_within_scip_tolerance(coefficient, side, flags):
    model = Model()
    model.addCons(coefficient * model.addVar("x", "I", ub=29) <= side, **flags)
    for multiplier in (1, 1 / coefficient + 1e-15):
        (cut_coefficient,), bound = ConstraintRows.from_model(
            model, False
        ).compute_chvatal_gomory_cut([multiplier])
        assert cut_coefficient * 29 <= bound


def test_constraint_rows_negated_variable_gives_zero_row(tmp_path):
    (tmp_path / "m.cnf").write_text("p cnf 2 1\n-1 2 0\n")
    (model := Model()).readProblem(str(tmp_path / "m.cnf"))
    assert ConstraintRows.from_model(model, False).rows == [[0, 0, 0]]


def test_attach_cut_with_infinite_coefficient_adds_no_constraint():
    model, family = Model(), CgCut(rows=2)
    x = model.addVar("x", "B")
    model.addConss([6e19 * x <= 1, 6e19 * x <= 2])
    family.attach(model, {"row1": 1.0, "row2": 1.0})
    assert model.getNConss() == 2


@pytest.mark.parametrize("option", ["nodes", "rounds", "cuts"])
def test_cut_mix_oversized_count_raises_input_error(option):
    with pytest.raises(algofit.InputError, match=f"`{option}"):
        assert CutMix(**{option: 10**20}).metric


def test_attach_cut_twice_raises_input_error(paths):
    family, model = CgCut(rows=5), load_model(read_program_file(paths[0]))
    family.attach(model, configuration := family.space.build_configuration({"row1": 0.5}))
    with pytest.raises(algofit.InputError, match="call attach only once"):
        family.attach(model, configuration)


def test_cg_cut_landscape_solves_once_per_cut_and_matches_runs(tmp_path, monkeypatch):
    path = tmp_path / "two.lp"
    path.write_text(
        "maximize\n 5 a + 4 b + 3 c + 4 d + 2 e\nsubject to\n 4 a + 3 b + 2 c + 5 d + 2 e <= 7\n"
        " 2 a - 2 b + 1.5 c + 3 d <= 3\nbinary\n a b c d e\nend\n"
    )
    family, data = CgCut(rows=2), read_program_file(path)
    configuration = {"row1": 0.25, "row2": 0.0}
    solve_calls, original_solve = [], CgCut._solve_and_score
    monkeypatch.setattr(
        CgCut,
        "_solve_and_score",
        lambda self, model: solve_calls.append(0) or original_solve(self, model),
    )
    monkeypatch.setattr("algofit.families.mip.trees.cg_cut._SWEEP_TIME_LIMIT_S", math.inf)
    landscape = sweep_parameter(family, data, configuration, family.space["row2"])
    points = np.linspace(0, 1, 97)
    rows = ConstraintRows.from_model(model := load_model(data), False)
    assert len(solve_calls) == len(
        {rows.compute_chvatal_gomory_cut([0.25, point]) for point in points}
    )
    for point in points:
        outcome = family.run(data, configuration | {"row2": point}, 0, math.inf)
        assert (outcome.score, outcome.answer.objective) == (landscape(point), 9)
    assert model.getNConss() == 2


@pytest.mark.parametrize(
    ("bounds", "message"),
    [("general\n x", "y is continuous"), ("bounds\n -1 <= y\ngeneral\n x y", "y may be negative")],
)
def test_tune_cg_cut_continuous_or_negative_variable_raises_input_error(tmp_path, bounds, message):
    (tmp_path / "m.lp").write_text(
        f"maximize\n x + y\nsubject to\n 2 x + 2 y <= 3\n{bounds}\nend\n"
    )
    with pytest.raises(algofit.InputError, match=message):
        algofit.tune("cg-cut", tmp_path)


@pytest.mark.parametrize("cut", ["chvatal", "gomory"])
def test_tune_cg_cut_improves_reports_time_and_attaches(tmp_path, cut):
    paths = algofit.generate("jeroslow", tmp_path, count=13, size=9)
    fit = algofit.tune("cg-cut", paths[1:], cut=cut, max_runs=80, jobs=1, out=tmp_path / "fit")
    assert (fit.search.exact, fit.certificate.verdict) == (cut == "chvatal", "better")
    assert any(
        note.startswith("On the held-out instances, the candidate took") for note in fit.notes
    )
    model, outcome = load_model(read_program_file(paths[0])), fit.run(paths[0])
    algofit.load(tmp_path / "fit").attach(model)
    model.optimize()
    assert (model.getNTotalNodes(), model.getObjVal()) == (outcome.score, outcome.answer.objective)


def test_run_weight_activates_rule_and_invalid_option_raises(paths):
    sizes = (
        [outcome.score for outcome in algofit.run("branch-mix", paths, set=values).values()]
        for values in ({"weight": 1}, {"weight": 1, "rule": "mix"}, {})
    )
    assert next(sizes) == next(sizes) != next(sizes)
    with pytest.raises(algofit.InputError, match="`rounds`"):
        algofit.run("cut-mix", paths, rounds=0)


def test_run_baseline_file_replaces_base_parameters(paths, tmp_path):
    (tmp_path / "default.set").write_text("# nothing\n")
    (outcome,) = algofit.run("branch-mix", paths[0], baseline=tmp_path / "default.set").values()
    (model := load_model(read_program_file(paths[0]))).optimize()
    assert outcome.score == model.getNTotalNodes()


@pytest.mark.parametrize("family", ["branch-mix", "cut-mix"])
def test_tune_budget_exhausted_in_sweep_reports_coverage_and_is_inexact(tmp_path, family):
    paths = algofit.generate("multi-knapsack", tmp_path, count=60, size=22)
    fit = algofit.tune(family, paths[:55], test=paths[55:], budget=7, jobs=1, time_limit=5)
    assert not fit.search.exact
    assert any(
        "of the 55 training instances" in note or "Racing instead" in note for note in fit.notes
    )
