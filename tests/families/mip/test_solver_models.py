"""Both solvers solve the model that a file describes, or reject the file with the cause."""

import itertools
import os

import numpy as np
import pytest

import algofit
from algofit.core.registry import get_family_options
from algofit.families.mip.highs import Highs
from algofit.families.mip.scip import Scip
from algofit.families.mip.trees.branch_mix import BranchMix

both_solvers = pytest.mark.parametrize("family_class", [Scip, Highs])

LP = "Maximize\n obj: {objective}\nSubject To\n c: {row}\n{sections}End\n"
TINY_COEFFICIENT = LP.format(objective="x", row="1e-10 x <= 1", sections="Bounds\n x <= 1e12\n")


def make_mps(head="NAME m\n", rows="", columns=" x obj 2 c 1\n", sections=""):
    """Return a model with the constraint 0 <= x <= 4 and, by default, the cost 2."""
    return f"{head}ROWS\n N obj\n{rows} L c\nCOLUMNS\n{columns}RHS\n r c 4\n{sections}ENDATA\n"


def make_lp(objective="2 x", row="x <= 4", sections=""):
    return LP.format(objective=objective, row=row, sections=sections)


@pytest.fixture
def solve_text(tmp_path):
    def solve_model_text(family, text, configuration=None):
        path = tmp_path / ("m.mps" if "ENDATA" in text else "m.lp")
        path.write_text(text)
        data = family.problem.read(path)[0].data
        family.inspect(data)
        return family.run(data, configuration or {}, 0, 60)

    return solve_model_text


@both_solvers
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (make_mps("OBJSENSE\n MAX\nNAME m\n"), 8),  # PuLP, with_objsense=True
        (make_mps("OBJSENSE\n MIN\nNAME m\n"), 0),
        (make_mps("*SENSE:Minimize\nNAME m\n"), 0),
        (make_mps("*SENSE:Maximize\nNAME m\nOBJSENSE\n MAX\n"), 8),
        (make_mps("NAME m\nOBJSENSE MAX\n"), 8),  # Gurobi
        (make_mps("NAME m\nOBJSENSE MAXIMIZE\n"), 8),
        (make_mps("* Generated\nNAME\nOBJSENSE\n  MAX\n"), 8),  # OR-Tools
        (make_mps("NAME m\nOBJSENSE\n* comment\nmax\n"), 8),
        (make_mps("OBJSENSE\n MAX\nNAME m\n").replace("\n", "\r\n"), 8),
        (make_mps(sections="OBJSENSE\n MAX\n"), 8),
        (make_mps("* ENCODING=ISO-8859-1\nNAME\n", columns=" x obj -2 c 1\n"), -8),  # CPLEX
        (make_mps("NAME m\nOBJNAME\n z\n", " N z\n", " x obj 2 c 1\n x z -3\n"), -12),
        (make_mps(rows=" N free\n", columns=" x obj -2 c 1\n x free 5\n"), -8),
        (make_mps(columns=" x obj -2 c 1\n", sections="BOUNDS\n UP b x 1e30\n"), -8),
        (make_mps(columns=" x obj -2 c 1\n", sections="BOUNDS\n UI b x 2.5\n"), -4),
        (make_lp().replace("Maximize", "\\ comment\nMaximise"), 8),
        (make_lp(row="x + x <= 4"), 4),
    ],
)
def test_run_valid_model_returns_its_optimum(family_class, text, expected, solve_text):
    assert solve_text(family_class(), text).answer.objective == pytest.approx(expected)


@both_solvers
@pytest.mark.parametrize(("cost", "sense"), [(2, "maximize"), (-2, "minimize")])
def test_run_pulp_sense_comment_requires_sense(family_class, cost, sense, solve_text):
    text = make_mps("*SENSE:Maximize\nNAME m\n", columns=f" x obj {cost} c 1\n")
    with pytest.raises(algofit.InputError, match="`sense=maximize`"):
        solve_text(family_class(), text)
    assert solve_text(family_class(sense=sense), text).solution == {"x": 4}


@both_solvers
def test_run_stated_sense_applies_to_quadratic_objective(family_class, solve_text):
    text = make_mps(sections="QUADOBJ\n x x -2\n")  # 2 x - x^2
    actual = solve_text(family_class(sense="maximize"), text).answer.objective
    assert actual == pytest.approx(1, abs=1e-4)


def test_fit_with_sense_stores_it_and_run_overrides_it(tmp_path):
    path = tmp_path / "m.mps"
    path.write_text(make_mps("*SENSE:Maximize\nNAME m\n"))
    algofit.tune("scip", [path], sense="maximize", max_runs=2, jobs=1, out=tmp_path / "fit")
    assert algofit.load(tmp_path / "fit").run(path).answer.objective == 8
    (outcome,) = algofit.run(tmp_path / "fit", path, sense="minimize", jobs=1).values()
    assert outcome.answer.objective == 0


def test_options_of_default_sense_is_omitted():
    assert get_family_options(Scip()) == {"measure": "auto"}
    assert "sense" not in get_family_options(BranchMix())


@both_solvers
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (make_mps(columns=" x obj -1 c9 1\n"), 'alters the model: .*"c9"'),
        (make_mps(columns=" x obj -2,5 c 1\n"), "-2,5 is not a number"),
        (make_mps("NAME m\nOBJSENSE\n UP\n"), "OBJSENSE in line 3"),
        (make_mps(rows=" N second 1 1 1e-06 0\n"), "multiple objectives"),
        (make_mps(sections="GENCONS\n ABS g\n x\n x\n"), "not support general constraints"),
        (make_lp().replace("Maximize", "Maximize multi-objectives"), "multiple objectives"),
        (make_lp().replace("Maximize", "Maximze"), "line 1 has no objective sense"),
        (make_lp("2 x[1,2]", "x[1,2] <= 4"), r"brackets .* x\[1,2\]"),
        (make_lp(row="x - 1 <= 4"), "constant"),
        (TINY_COEFFICIENT, "1e-10"),
    ],
)
def test_run_misread_model_raises_with_cause(family_class, text, cause, solve_text):
    with pytest.raises(algofit.InputError, match=cause):
        solve_text(family_class(), text)


def test_read_sense_that_contradicts_file_raises(solve_text):
    with pytest.raises(algofit.InputError, match="declares maximize, but `sense` is minimize"):
        solve_text(Scip(sense="minimize"), make_lp())


@pytest.mark.parametrize(
    ("text", "cause", "expected"),
    [
        (make_lp("x", "x + [ x^2 ] <= 6"), "not support quadratic constraints", 2),
        (make_lp("x + 2 y", "x + y <= 4", "SOS\n s: S1:: x:1 y:2\n"), "not support SOS", 8),
        (make_lp(sections="Lazy Constraints\n d: x <= 3\n"), "not support lazy", 6),
        (
            make_lp(
                "x + y + a + b",
                "x <= 5\n y <= 9\n a = 1 -> x <= 1\n b = 1 -> y <= 2",
                "Binary\n a b\n",
            ),
            "not support indicator",
            14,
        ),
        (
            make_lp("[ -2 x^2 - 2 y^2 + 10 x * y ] / 2", "x <= 5\n y <= 5"),
            "not support a nonconvex",
            75,
        ),
        (
            make_lp("x", "x <= 5e6", "Bounds\n 1 <= x <= 1e7\nSemi\n x\n"),
            "alters the model: .*semi-continuous",
            5e6,
        ),
        (
            make_mps(columns=" x obj -2 c 1\n", sections="BOUNDS\n UP b x 2\n FX b x 0\n"),
            "alters the model: .*duplicate",
            0,
        ),
    ],
)
def test_run_model_beyond_highs_is_solved_only_by_scip(text, cause, expected, solve_text):
    with pytest.raises(algofit.InputError, match=cause):
        solve_text(Highs(), text)
    assert solve_text(Scip(), text).answer.objective == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_highs_convexity_check_agrees_with_eigenvalues(seed, solve_text):
    factor = np.random.default_rng(seed).integers(-3, 4, (4, 3))
    hessian = factor @ factor.T  # positive semidefinite, and singular
    hessian[[0, 1], [1, 0]] += 3 * (seed % 2)
    terms = (
        f"{hessian[i, j] * (1 + (i != j)):+} x{i} * x{j}"
        for i, j in itertools.combinations_with_replacement(range(4), 2)
    )
    text = f"min\n x0 + [ {' '.join(terms)} ] / 2\nst\n x0 + x1 + x2 + x3 = 1\nend\n"
    if np.linalg.eigvalsh(hessian).min() > -1e-9:
        assert solve_text(Highs(), text).status == "ok"
    else:
        with pytest.raises(algofit.InputError, match="nonconvex"):
            solve_text(Highs(), text)


@pytest.mark.parametrize(
    ("family", "name"), [(Highs(), "small_matrix_value"), (Scip(), "numerics/epsilon")]
)
def test_run_reading_option_applies_before_reading(family, name, solve_text):
    actual = solve_text(family, TINY_COEFFICIENT, {name: 1e-12}).answer.objective
    assert actual == pytest.approx(1e10)


@both_solvers
def test_run_non_utf8_path_solves_model(family_class, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.lp")
    path.write_text(make_lp())
    data = family_class().problem.read(path)[0].data
    assert family_class().run(data, {}, 0, 60).answer.objective == 8


def test_scip_rounding_noise_in_coefficient_is_accepted(solve_text):
    assert solve_text(Scip(), make_lp(row="x + 1e-17 y <= 4")).answer.objective == 8


@both_solvers
@pytest.mark.parametrize("name", ["m.lp", "M.LP"])
def test_run_deleted_file_raises_environment_error(family_class, name, tmp_path):
    path = tmp_path / name
    path.write_text(make_lp())
    data = family_class().problem.read(path)[0].data
    path.unlink()
    with pytest.raises(algofit.AlgofitError, match=name) as raised:
        family_class().run(data, {}, 0, 60)
    assert not isinstance(raised.value, algofit.InputError)


@pytest.mark.parametrize(
    ("text", "is_continuous"),
    [
        (make_lp(), True),
        (make_lp(sections="\\ binary x\nbin\ngen\nsemi\n"), True),
        (make_lp(sections="Binaries\nGenerals\n x\n"), False),
        (make_mps(sections="BOUNDS\n UP b x 1\n"), True),
        (make_mps(sections="BOUNDS\n BV b x\n"), False),
        (make_mps(columns=" M 'MARKER' 'INTORG'\n x obj 1 c 1\n"), False),
    ],
)
def test_has_discrete_variables_matches_declarations(text, is_continuous, tmp_path):
    path = tmp_path / ("m.mps" if "ENDATA" in text else "m.lp")
    path.write_text(text)
    assert Scip().problem.read(path)[0].data.has_discrete_variables() is not is_continuous


@both_solvers
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (make_mps(columns=f" x obj {cost} c 1\n", sections=f"BOUNDS\n{bounds}\n"), expected)
            for cost, bounds, expected in [
                (-2, " BV b x\n FX b x 0", 0),
                (2, " BV b x\n FX b x 1.0", 2),
                (-2, " BV b x\n LO b x 1", -2),
                (-2, " LO b x 0\n BV b x", -2),
            ]
        ),
        (make_lp("-2 x", "x >= -4", "Bounds\n x free\nBinaries\n x\n"), 0),
        (make_lp("x + y", "x + y <= 9", "Bounds\n x <= 3\n y free\nBin\n y\nGen\n x\n"), 4),
    ],
)
def test_run_binary_variable_with_bounds_uses_intersection(
    solve_text, family_class, text, expected
):
    assert solve_text(family_class(), text).answer.objective == pytest.approx(expected)


@both_solvers
def test_inspect_binary_variable_with_wider_bound_raises_input_error(solve_text, family_class):
    with pytest.raises(algofit.InputError, match=r"declared as binary.*\[0, 3\]"):
        solve_text(family_class(), make_lp(sections="Bounds\n x <= 3\nBinary\n x\n"))
