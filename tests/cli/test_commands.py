import json
import subprocess
import sys
from pathlib import Path

import pytest

from algofit.cli import main
from algofit.cli.app import _build_app
from algofit.core.registry import list_family_names, make_family


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_cli(line):
        return main(line.split()), *capsys.readouterr()

    return run_cli


def test_generate_tune_run_and_evaluate_work_together(run_cli):
    assert run_cli("generate random-graph old --count 30 --size 40")[0] == 0
    assert run_cli("generate random-graph new --count 8 --size 40 --seed 1")[0] == 0
    code, out, err = run_cli("tune mwis old --adaptive --set rho=3 --out fit --json")
    fit = json.loads(out)
    assert (code, fit["options"], fit["search"]["exact"]) == (0, {"adaptive": True}, True)
    assert (fit["train"]["instances"], fit["test"]["instances"]) == (21, 9)
    assert {"confidence", "gain", "lower", "upper", "verdict"} <= fit["certificate"].keys()
    assert "Budget 10 min" in err

    lines = [json.loads(line) for line in run_cli("run fit new --json")[1].splitlines()]
    assert lines[0].keys() == {"instance", "score", "status", "seconds", "solution"}
    by_name = run_cli(f"run mwis new --adaptive --set rho={fit['parameters']['rho']} --json")[1]
    assert [json.loads(line)["solution"] for line in by_name.splitlines()] == [
        line["solution"] for line in lines
    ]
    evaluated = json.loads(run_cli("evaluate fit new --json")[1])
    assert evaluated["test"]["fitted"] == pytest.approx(sum(line["score"] for line in lines) / 8)


@pytest.mark.parametrize("family", [name for name in list_family_names() if make_family(name).demo])
def test_demo_works_for_every_family(family, run_cli, tmp_path):
    budget_bound_families = (
        "scip",
        "highs",
        "branching",
        "branch-mix",
        "cut-mix",
        "vertex-cover",
        "max-cut",
        "tsp",
    )
    budget = "--budget 12s" if family in budget_bound_families else ""
    code, out, _ = run_cli(f"demo {family} {budget} --out fit")
    assert code == 0
    assert "held out" in out
    assert (tmp_path / "fit/report.html").exists()


def test_tune_baseline_timeouts_switch_metric_to_integral(run_cli):
    run_cli("generate independent-set hard --count 8 --size 1500")
    _, out, _ = run_cli(
        "tune scip hard --time-limit 0.2 --max-runs 8 --fix limits/gap=0.001 --out fit"
    )
    assert "the metric is the primal-dual integral" in " ".join(out.split())
    exported = Path("fit/scip.set").read_text()
    assert "limits/gap = 0.001" in exported
    assert "limits/time" not in exported
    assert "seed" not in exported


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("tune cplex in", "unknown family 'cplex'; use one of"),
        ("tune own.py in", "write own.py:FUNCTION"),
        ("generate nope out", "use one of auction"),
        ("learn tsp in --epsilon 1", "See: algofit learn tsp --help"),
        ("demo selector", "your own code or fits"),
        ("tune scip in --baseline nowhere.set", "check the path"),
        ("tune knapsack nowhere", "nowhere: no such file"),
        ("tune knapsack", "PATH"),
        ("tune scip in", "no instances in in; give MPS or LP files"),
        ("tune knapsack in --budget soon", "--budget soon"),
        ("tune knapsack in --jobs 0", "--jobs 0"),
        ("tune knapsack in --set rho", "NAME=VALUE"),
        ("tune knapsack in --set rho=9", "from 0 to 3"),
        ("tune knapsack in --fix rho=1", "leave one free"),
        ("tune knapsack in --adaptive", "--adaptive"),
        ("tune knapsack in --out in", "contains unrelated files"),
        ("run in in", "has no fit.json"),
        ("run cplex in", "neither a fit's directory nor a family"),
        ("generate auction out --size 0", "--size 0"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(line, expected_message, run_cli):
    run_cli("generate knapsack in --count 2")
    code, out, err = run_cli(line)
    assert (code, out) == (2, "")
    assert err.splitlines()[-1].startswith("algofit: ")
    assert expected_message in err.splitlines()[-1]


def test_list_names_every_family_and_generator(run_cli):
    listed, text = json.loads(run_cli("list --json")[1]), run_cli("list")[1]
    assert list(listed["families"]) == list_family_names()
    assert all(name in text for name in [*listed["families"], *listed["generators"]])


def test_help_imports_no_numerical_library():
    code = "import sys, algofit.cli as cli; cli.main(['--help']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "evaluate" in modules
    assert not {"numpy", "numba", "pydantic", "pyscipopt", "matplotlib"} & set(modules.split())


def test_every_flag_has_help():
    lines = [[command] for command in _build_app([]) if not command.startswith("-")]
    for words in lines + [["tune", family] for family in list_family_names()]:
        flags = _build_app(words)[words[0]].assemble_argument_collection(parse_docstring=True)
        assert not [flag.name for flag in flags if flag.show and not flag.parameter.help], words
