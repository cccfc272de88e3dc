"""SCIP and HiGHS, compared with each other, their native readers, and published optima."""

import csv
import gzip
import lzma
import math

import highspy
import pyscipopt
import pytest

import algofit
from algofit.families.mip.highs import Highs
from algofit.families.mip.highs.adapter import check_solution
from algofit.families.mip.scip import Scip
from algofit.families.mip.scip.space import SWITCHES
from algofit.jobs.arguments import resolve_space
from algofit.problems.mip import ProgramProblem
from algofit.problems.mip.files import ProgramFile

SOLVERS = ["scip", "highs"]
SMALL_PROGRAM = "maximize\n obj: 3 x + 2 y\nsubject to\n c: 2 x + 2 y <= 3\nbinary\n x y\nend\n"


def run_solver(solver, path, **arguments):
    (outcome,) = algofit.run(solver, path, **arguments).values()
    return outcome


@pytest.mark.parametrize(
    ("kind", "size"),
    [("set-cover", 60), ("auction", 15), ("facility-location", 5), ("independent-set", 60)],
)
def test_run_generated_instance_gives_same_optimum_in_both_solvers(kind, size, tmp_path):
    (path,) = algofit.generate(kind, tmp_path, count=1, size=size)
    scip, highs = (run_solver(solver, path).answer for solver in SOLVERS)
    assert scip.verdict == highs.verdict == "optimal"
    assert scip.objective == pytest.approx(highs.objective, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_file_encodings_and_compressions_give_same_solution(solver, tmp_path):
    text = SMALL_PROGRAM.encode()
    files = {
        "plain.lp": text,
        "UPPER.LP": text,
        "windows.lp": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        "packed.lp.gz": gzip.compress(text),
        "packed.lp.xz": lzma.compress(b"\\ a comment\n" + text),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    outcomes = algofit.run(solver, tmp_path)
    assert [outcome.solution for outcome in outcomes.values()] == [{"x": 1}] * len(files)
    assert len({ProgramProblem().read(tmp_path / name)[0].digest for name in files}) == 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL_PROGRAM[:-20], "truncated"),
        (SMALL_PROGRAM.replace("<=", "<= <= ?"), "cannot read it"),
        ("hello\nend\n", "no variables|cannot read it"),
    ],
)
def test_tune_malformed_program_raises_with_file_name(solver, text, message, tmp_path):
    (tmp_path / "bad.lp").write_text(text)
    with pytest.raises(algofit.InputError, match=rf"bad\.lp: .*({message})"):
        algofit.tune(solver, tmp_path)


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_infeasible_or_unbounded_program_reports_verdict(solver, tmp_path):
    (tmp_path / "a.lp").write_text(SMALL_PROGRAM.replace("<= 3", ">= 5"))
    (tmp_path / "b.lp").write_text("maximize\n x + y\nsubject to\n x - y <= 1\ngeneral\n x\nend\n")
    outcomes = algofit.run(solver, tmp_path).values()
    for outcome, expected in zip(outcomes, ["infeasible", "unbounded"], strict=True):
        assert outcome.answer.verdict in (expected, "infeasible or unbounded")


def test_read_significant_spacing_changes_digest(tmp_path):
    for name, rest in [("a.mps", "R1 12"), ("b.mps", "R11 2")]:
        (tmp_path / name).write_text(f"RHS\n rhs {rest}\nENDATA\n")
    assert len({ProgramProblem().read(path)[0].digest for path in tmp_path.iterdir()}) == 2


@pytest.mark.parametrize(("solver", "name"), [("scip", "limits/time"), ("highs", "time_limit")])
def test_run_shorter_native_time_limit_causes_timeout(solver, name, tmp_path):
    (path,) = algofit.generate("auction", tmp_path, count=1, size=50)
    assert run_solver(solver, path, set={name: 0.001}, time_limit=60).status == "timeout"


def test_evaluate_applies_same_tolerances_to_baseline_and_candidate(tmp_path):
    old, new = (algofit.generate("auction", tmp_path, count=2, size=10, seed=s) for s in (0, 1))
    fit = algofit.tune("scip", old, max_runs=4, set={"limits/gap": 0.5})
    (tmp_path / "exact.set").write_text("lp/pricing = q\n")
    for change, gap in [
        ({"set": {"lp/pricing": "q"}}, 0.5),
        ({"baseline": tmp_path / "exact.set"}, None),
    ]:
        evaluated = algofit.evaluate(fit, new, **change)
        assert (
            evaluated.baseline.get("limits/gap") == evaluated.search.best.get("limits/gap") == gap
        )


def test_tune_after_removing_malformed_file_reuses_output_directory(tmp_path):
    algofit.generate("auction", tmp_path / "in", count=2, size=10)
    (tmp_path / "in/bad.lp").write_text("hello\nend\n")
    with pytest.raises(algofit.InputError):
        algofit.tune("scip", tmp_path / "in", max_runs=4, out=tmp_path / "fit")
    (tmp_path / "in/bad.lp").unlink()
    assert algofit.tune("scip", tmp_path / "in", max_runs=4, out=tmp_path / "fit").train


@pytest.mark.parametrize("solution", [{"x": 1, "y": 1}, {"x": 0.5}, {"x": -1}])
def test_solution_checkers_reject_infeasible_solution(solution, tmp_path):
    path = tmp_path / "a.lp"
    path.write_text(SMALL_PROGRAM)
    with pytest.raises(ValueError, match="not feasible"):
        ProgramProblem().check(ProgramProblem().read(path)[0].data, solution)
    solver = highspy.Highs()
    solver.readModel(str(path))
    with pytest.raises(ValueError, match="not feasible"):
        check_solution(solver.getLp(), [solution.get(name, 0) for name in "xy"], 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_timeout_has_integral_bounded_by_cpu_time(solver, tmp_path):
    (path,) = algofit.generate("independent-set", tmp_path, count=1, size=2000)
    outcome = run_solver(solver, path, time_limit=0.5, measure="integral")
    assert outcome.status == "timeout"
    assert outcome.score is None or 0 < outcome.score <= outcome.seconds


def test_exports_scip_file_is_readable_and_contains_only_changes(tmp_path):
    family, path = Scip(), tmp_path / "scip.set"
    baseline = {"limits/gap": "0.01", "visual/vbcfilename": "a tree.vbc", "heuristics/rins/freq": 3}
    space = resolve_space(family, None, baseline, {"heuristics/alns/freq": 7})
    tuned = {"neighbourhood_heuristics": "off", "lp/pricing": "q", "conflict/enable": False}
    path.write_text(family.exports(space.build_configuration(tuned))["scip.set"])

    model = pyscipopt.Model()
    defaults = model.getParams()
    model.readParams(str(path))
    changed = {name: value for name, value in model.getParams().items() if value != defaults[name]}
    assert changed == {
        **SWITCHES["neighbourhood_heuristics"]["off"],  # overrides the baseline's rins
        "heuristics/alns/freq": 7,  # a fixed value takes precedence over the switch
        "limits/gap": 0.01,
        "visual/vbcfilename": "a tree.vbc",
        "lp/pricing": "q",
        "conflict/enable": False,
    }
    assert len(path.read_text().splitlines()) == 1 + len(changed)


def test_exports_highs_file_is_readable_by_highs(tmp_path):
    family, path = Highs(), tmp_path / "highs.opt"
    configuration = family.space.build_configuration(family.presets[0]) | {"mip_rel_gap": 0.01}
    path.write_text(family.exports(configuration)["highs.opt"])
    solver = highspy.Highs()
    assert solver.readOptions(str(path)) == highspy.HighsStatus.kOk
    assert {name: solver.getOptionValue(name)[1] for name in configuration} == configuration
    assert solver.getOptionValue("time_limit")[1] == math.inf


def test_read_settings_complete_file_returns_only_changes(tmp_path):
    model = pyscipopt.Model()
    model.setParam("lp/pricing", "s")
    model.writeParams(str(tmp_path / "all.set"), onlychanged=False)
    assert Scip().read_settings(tmp_path / "all.set") == {"lp/pricing": "s"}
    solver = highspy.Highs()
    solver.setOptionValue("mip_allow_restart", False)
    solver.writeOptions(str(tmp_path / "all.opt"))
    assert Highs().read_settings(tmp_path / "all.opt") == {"mip_allow_restart": False}


@pytest.mark.parametrize(
    ("family", "line", "message"),
    [
        (Scip(), "limits/gapp = 0.1", "did you mean limits/gap"),
        (Scip(), "limits/gap = -3", "SCIP rejects"),
        (Scip(), "conflict/enable = maybe", "true or false"),
        (Highs(), "presolve = sometimes", "HiGHS rejects"),
        (Highs(), "presolve", "expected NAME = VALUE"),
    ],
)
def test_read_settings_invalid_line_raises_with_line_number(family, line, message, tmp_path):
    (tmp_path / "settings").write_text(f"# baseline\n{line}\n")
    with pytest.raises(algofit.InputError, match=f"line 2: .*{message}"):
        family.read_settings(tmp_path / "settings")


@pytest.mark.parametrize("family", [Scip(), Highs()])
def test_space_contains_no_tolerance_or_limit(family):
    names = [p.name for p in family.space] + [
        n for s in SWITCHES.values() for v in s.values() for n in v
    ]
    words = ("numerics/", "limits/", "tolerance", "gap", "/check", "mip_max_")
    assert [name for name in names if any(word in name for word in words)] == []


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_benchmark_instances_returns_published_optima(solver, data):
    with (data / "mip/optima.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if "scp4" in row["file"] or "/p0" in row["file"]
        ]
    outcomes = algofit.run(solver, [data / "mip" / row["file"] for row in rows[::3]])
    expected = [float(row["optimum"]) for row in rows[::3]]
    assert [outcome.answer.objective for outcome in outcomes.values()] == pytest.approx(expected)


def test_run_format_samples_pass_solution_check(data):
    outcomes = algofit.run("scip", data / "mip/formats", time_limit=0.5)
    assert len(outcomes) == 24
    assert [name for name, outcome in outcomes.items() if outcome.failed] == []


def test_attach_sets_same_parameters_as_export(tmp_path):
    configuration = Scip.space.build_configuration(Scip().presets[0])
    (tmp_path / "scip.set").write_text(Scip().exports(configuration)["scip.set"])
    attached, read = pyscipopt.Model(), pyscipopt.Model()
    Scip().attach(attached, configuration)
    read.readParams(str(tmp_path / "scip.set"))
    assert attached.getParams() == read.getParams() != pyscipopt.Model().getParams()

    solver = highspy.Highs()
    Highs().attach(solver, Highs.space.build_configuration(Highs.presets[0]))
    assert {name: solver.getOptionValue(name)[1] for name in Highs.presets[0]} == Highs.presets[0]


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_solution_files_are_accepted_by_scip(solver, tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / "in" / day).mkdir(parents=True)
    (path,) = algofit.generate("facility-location", tmp_path / "in/monday", count=1, size=5)
    (tmp_path / "in/tuesday/none.lp.gz").write_bytes(
        gzip.compress(SMALL_PROGRAM.replace("<= 3", ">= 9").encode())
    )
    outcome = algofit.run(solver, tmp_path / "in", solutions=tmp_path / "out")[str(path)]
    model = pyscipopt.Model()
    model.readProblem(str(path))
    solution = model.readSolFile(str(tmp_path / "out/monday" / f"{path.stem}.sol"))
    assert model.checkSol(solution, original=True)
    assert model.getSolObjVal(solution) == pytest.approx(outcome.answer.objective)
    assert (tmp_path / "out/tuesday/none.sol").read_text().startswith("solution status: infeasible")


def test_run_colliding_solution_names_keep_instance_suffixes(tmp_path):
    (tmp_path / "a.lp").write_text(SMALL_PROGRAM)
    (tmp_path / "a.lp.gz").write_bytes(gzip.compress(SMALL_PROGRAM.encode()))
    algofit.run("scip", tmp_path, solutions=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").glob("*.sol")} == {"a.lp.sol", "a.lp.gz.sol"}


@pytest.fixture
def tiny_program(tmp_path):
    return ProgramFile(algofit.generate("auction", tmp_path / "in", count=1, size=10)[0], True)


def test_highs_thread_count_can_change_between_runs(tiny_program):
    statuses = [Highs().run(tiny_program, {"threads": n}, 0, 60).status for n in (1, 2, 1)]
    assert statuses == ["ok"] * 3


def test_highs_unsupported_program_raises_instead_of_timeout(tmp_path):
    path = tmp_path / "quadratic.lp"
    path.write_text("min\n x + [ 2 x^2 ]/2\nst\n c: x >= 1\ngeneral\n x\nend\n")
    with pytest.raises(algofit.InputError, match="quadratic objective with integer variables"):
        Highs().run(ProgramFile(path, True), {}, 0, 60)


@pytest.mark.parametrize(
    ("family", "lines"),
    [
        (Highs(measure="integral"), "write_solution_to_file = true\nsolution_file = '{}'"),
        (Scip(measure="integral"), 'timing/enabled = FALSE\nvisual/vbcfilename = "{}"'),
    ],
    ids=["highs", "scip"],
)
def test_run_baseline_file_cannot_write_files_or_disable_timing(
    family, lines, tiny_program, tmp_path
):
    (tmp_path / "baseline").write_text(lines.format(tmp_path / "output.txt"))
    configuration = family.read_settings(tmp_path / "baseline")
    assert str(tmp_path / "output.txt") in configuration.values()
    assert family.run(tiny_program, configuration, 0, 60).score > 0
    assert not (tmp_path / "output.txt").exists()


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_lower_case_mps_raises_with_cause(solver, data, tmp_path):
    (tmp_path / "a.mps").write_text((data / "mip/formats/coin_exmip1.mps").read_text().lower())
    with pytest.raises(algofit.InputError, match=r"a\.mps: .*write 'name' .* in upper case"):
        algofit.run(solver, tmp_path, jobs=1)
