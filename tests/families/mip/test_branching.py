"""The learned branching rule and its features, compared with reference solves by HiGHS."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from programs import (
    disable_reformulation,
    generate_program,
    get_branching_candidates,
    inspect_root_lp,
)
from pyscipopt import SCIP_PARAMSETTING

import algofit
from algofit.families.mip.branching import Branching
from algofit.families.mip.branching.features import estimate_child_gains, observe_table
from algofit.families.mip.branching.graph import observe_graph
from algofit.families.mip.branching.library import get_scip_address
from algofit.families.mip.branching.plugins import compute_strong_branching_scores
from algofit.families.mip.branching.reduced_lp import read_reduced_lp
from algofit.problems.mip.files import ProgramFile
from algofit.problems.mip.validation import load_model

SEEDS = st.integers(0, 10**6)
LEARNED_CONFIGURATION = {"rule": "some", "lookahead_diving": True}


def make_family(rng=None):
    """Return the family with random weights from `rng`, or zeros, which keep the prior score."""
    shapes = {"hidden": (21, 4), "bias": 4, "output": 4, "direct": 21}
    make_array = np.zeros if rng is None else rng.standard_normal
    return Branching().with_networks({"some": {name: make_array(s) for name, s in shapes.items()}})


def build_unscaled_model(program):
    """Return a model in the units of `program`. SCIP otherwise rescales an all-integer one."""
    model = disable_reformulation(program.build_model())
    model.setParam("misc/scaleobj", False)
    return model


def generate_files(kind, size, directory, count=1):
    return [ProgramFile(p, True) for p in algofit.generate(kind, directory, count=count, size=size)]


@settings(max_examples=25)
@given(SEEDS)
def test_estimate_child_gains_many_steps_converges_to_child_lp_bounds(seed):
    program = generate_program(seed)

    def inspect_node(model):
        lp = read_reduced_lp(get_scip_address(model), 100.0, np.inf)
        positions = [variable.getCol().getLPPos() for variable in model.getLPBranchCands()[0]]
        gains = estimate_child_gains(lp, np.searchsorted(lp.positions, positions), (1, 1, 30_000))
        bounds = model.getLPObjVal() + lp.objective_scale * gains[-1, 1]
        return bounds, get_branching_candidates(model)

    assume(result := inspect_root_lp(build_unscaled_model(program), inspect_node))
    expected = np.array([program.compute_child_optima(*candidate) for candidate in result[1]])
    actual, is_feasible = result[0], expected < np.inf
    assert actual[is_feasible] == pytest.approx(expected[is_feasible], abs=0.02)
    assert (actual[~is_feasible] > expected[is_feasible].max(initial=-np.inf)).all()


@settings(max_examples=25)
@given(SEEDS)
def test_strong_branching_scores_equal_product_of_exact_gains(seed):
    program = generate_program(seed)

    def inspect_node(model):
        candidates = get_branching_candidates(model)
        return (
            compute_strong_branching_scores(model, np.arange(len(candidates))),
            candidates,
            model.getCutoffbound(),
        )

    assume(result := inspect_root_lp(build_unscaled_model(program), inspect_node))
    scores, candidates, cutoff = result
    bounds = np.minimum(
        [program.compute_child_optima(*candidate) for candidate in candidates], cutoff
    )
    is_finite = (bounds < 1e20).all(axis=1)
    expected = np.maximum(bounds[is_finite] - program.compute_optimum(is_integer=0), 1e-6).prod(
        axis=1
    )
    assert scores[is_finite] == pytest.approx(expected, rel=1e-4, abs=1e-7)


@settings(max_examples=25)
@given(SEEDS)
def test_observe_graph_contains_each_finite_side_of_each_row(seed):
    def inspect_node(model):
        sides = []
        for row in model.getLPRowsData():
            dense = np.zeros(model.getNLPCols())
            dense[[column.getLPPos() for column in row.getCols()]] = row.getVals()
            for sign, side in ((-1, row.getLhs()), (1, row.getRhs())):
                if abs(side) < 1e20:
                    sides.append(sign * np.append(dense, side) / np.linalg.norm(dense))
        return (
            observe_graph(get_scip_address(model)),
            np.array(sides),
            get_branching_candidates(model),
        )

    assume(
        result := inspect_root_lp(
            disable_reformulation(generate_program(seed).build_model()), inspect_node
        )
    )
    graph, sides, candidates = result
    matrix = np.zeros((len(graph.rows), len(graph.variables)))
    matrix[tuple(graph.ends)] = graph.edges[:, 0]
    assert np.column_stack([matrix, graph.rows[:, 0]]) == pytest.approx(sides, abs=1e-5)
    values = [value for _, value in candidates]
    assert graph.variables[graph.columns, 2] == pytest.approx(values, abs=1e-5)


def test_observe_table_rescaled_costs_and_rows_give_same_features():
    program, rescaled = generate_program(3, continuous=0), generate_program(3, continuous=0)
    rescaled.costs = 1000 * program.costs
    for part in ("matrix", "left", "right"):
        setattr(rescaled, part, 64 * getattr(program, part))
    a, b = (
        inspect_root_lp(
            disable_reformulation(p.build_model()),
            lambda model: observe_table(get_scip_address(model)),
        )
        for p in (program, rescaled)
    )
    pseudocost_columns = [16, 17]  # SCIP initializes these to 1, regardless of the units
    assert len(a.candidates) > 2
    assert np.delete(a.features - b.features, pseudocost_columns, axis=1) == pytest.approx(
        0, abs=1e-3
    )


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([0, 0.3]), st.booleans())
def test_learned_rule_random_weights_preserve_optimum(seed, continuous, with_cuts):
    program = generate_program(seed, 22, 12, continuous)
    model = program.build_model() if with_cuts else disable_reformulation(program.build_model())
    model.setHeuristics(SCIP_PARAMSETTING.OFF)
    model.setParams({"separating/maxroundsroot": 1, "separating/gomory/freq": 1})
    model.setParams({"limits/autorestartnodes": 5, "presolving/maxrestarts": 2})
    make_family(np.random.default_rng(seed)).attach(model, LEARNED_CONFIGURATION)
    model.optimize()
    assert model.getObjVal() == pytest.approx(program.compute_optimum(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "optimum"),
    [("bell5", 8966406.49), ("enigma", 0), ("gt2", 21166), ("lseu", 1120), ("p0201", 7615)],
)
def test_run_miplib_instance_returns_published_optimum(name, optimum, data):
    file = f"miplib3/{name}.mps.gz"
    outcome = make_family().run(
        ProgramFile(data / "mip" / file, True), LEARNED_CONFIGURATION, 0, 60
    )
    assert outcome.answer.objective == pytest.approx(optimum, rel=1e-6)


def test_learned_rule_zero_weights_gives_smaller_trees_than_pseudocosts(tmp_path):
    def count_nodes(configuration):
        total = 0
        for program in generate_files("auction", 60, tmp_path, count=6):
            model = disable_reformulation(load_model(program))
            make_family().attach(model, configuration)
            model.optimize()
            total += model.getNTotalNodes()
        return total

    assert count_nodes({"rule": "some"}) < 0.7 * count_nodes({"branching": "pscost"})


@pytest.mark.parametrize(("kind", "size"), [("set-cover", 250), ("facility-location", 10)])
def test_diving_at_root_finds_near_optimal_solution(kind, size, tmp_path):
    (program,) = generate_files(kind, size, tmp_path)
    model = disable_reformulation(load_model(program))
    model.setParam("limits/nodes", 1)
    make_family().attach(model, LEARNED_CONFIGURATION)
    model.optimize()
    optimum = algofit.run("highs", program.path)[str(program.path)].answer.objective
    assert model.getStatus() == "nodelimit"
    assert model.getObjVal() < 1.1 * optimum


def test_attached_model_solves_twice_and_is_freed_without_gc():
    program = generate_program(3)
    model = disable_reformulation(program.build_model())
    make_family().attach(model, LEARNED_CONFIGURATION)
    for _ in range(2):
        model.freeTransform()
        model.optimize()
        assert model.getObjVal() == pytest.approx(program.compute_optimum(), abs=1e-5)
    gc.disable()
    try:
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()


def test_attach_promoted_baseline_rule_gives_learned_rule_higher_priority():
    model = generate_program(0).build_model()
    make_family().attach(model, {"branching/fullstrong/priority": 10**6} | LEARNED_CONFIGURATION)
    assert model.getParam("branching/learned/priority") > 10**6


@pytest.mark.parametrize("extension", ["ray", "sos", "indicator", "square"])
def test_learned_rule_unbounded_or_nonlinear_program_matches_default_result(extension):
    def solve_program(configuration):
        model = disable_reformulation(generate_program(3).build_model())
        x = model.getVars()
        if extension == "ray":
            model.addCons(model.addVar(obj=-1) >= x[0])
        elif extension == "sos":
            model.addConsSOS1([model.addVar(obj=-1, ub=3) for _ in range(3)])
        elif extension == "indicator":
            model.addConsIndicator(x[0] + x[1] <= 0, model.addVar(vtype="B", obj=-0.3))
        else:
            model.addCons(x[0] * x[0] + x[1] * x[1] <= model.addVar(obj=0.5))
        make_family().attach(model, configuration)
        model.optimize()
        return model.getStatus(), pytest.approx(model.getPrimalbound(), abs=1e-4)

    assert solve_program(LEARNED_CONFIGURATION) == solve_program({})


def test_attach_twice_or_after_solve_raises_input_error():
    family, model = make_family(), generate_program(0).build_model()
    family.attach(model, LEARNED_CONFIGURATION)
    with pytest.raises(algofit.InputError, match="already has a learned rule"):
        family.attach(model, LEARNED_CONFIGURATION)
    model.optimize()
    with pytest.raises(algofit.InputError, match="freeTransform"):
        family.attach(model, LEARNED_CONFIGURATION)
