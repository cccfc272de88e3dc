import json
from pathlib import Path

import pytest

import algofit
from algofit import InputError, Progress
from algofit.core.instances import Instance
from algofit.core.outcome import Answer, Outcome
from algofit.core.registry import make_family
from algofit.jobs.solutions import SolutionFiles


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("a.txt").write_text("instance")


def run_echo(text, instances="a.txt"):
    algofit.run(
        "command",
        instances,
        command=f"sh -c 'echo {text}' {{instance}} {{x}}",
        space={"x": [1, 2]},
        score_pattern=r"cost (\d+)",
        jobs=1,
        solutions="out",
    )


def read_solution():
    return json.loads(Path("out/a.json").read_text())["solution"]


def test_run_command_keeps_best_output_of_same_instance():
    for text, expected in [("cost 5", 5), ("cost 7", 5), ("failure", 5), ("cost 3", 3)]:
        run_echo(text)
        assert read_solution() == f"cost {expected}\n"
    Path("a.txt").write_text("another instance")
    run_echo("cost 9")
    assert read_solution() == "cost 9\n"


@pytest.mark.parametrize("kind", ["instance", "symlink", "hard link", "other file", "edited"])
def test_run_target_not_written_by_algofit_raises(kind):
    target = Path("out/a.json")
    if kind == "symlink":
        target.symlink_to("../a.txt")
    elif kind == "hard link":
        target.hardlink_to("a.txt")
    elif kind == "edited":
        run_echo("cost 5")
    target.write_text("precious")
    with pytest.raises(InputError, match=r"out/a\.json: `solutions` would overwrite"):
        run_echo("cost 1", target if kind == "instance" else "a.txt")
    assert target.read_text() == "precious"


def test_run_earlier_solution_as_instance_raises():
    run_echo("cost 5")
    with pytest.raises(InputError, match="would overwrite an instance file"):
        run_echo("cost 1", "out/a.json")


def test_run_clashing_names_get_distinct_files():
    for name in ("a.b", "a.b.txt"):
        Path(name).write_text(name)
    run_echo("cost 1", ["a.txt", "a.b", "a.b.txt"])
    assert len(list(Path("out").glob("*.json"))) == 3


@pytest.mark.parametrize("maximize", [False, True])
def test_write_solver_solution_is_replaced_only_by_better_objective(maximize):
    instance, sign = Instance("m.lp", None, "digest"), 1 if maximize else -1
    for quality, expected in [(5, 5), (None, 5), (4, 5), (6, 6)]:
        objective = quality and sign * quality
        answer = Answer("unknown", objective, maximize=maximize)
        outcome = Outcome(None, "timeout", solution=quality and {"x": 1}, answer=answer)
        files = SolutionFiles(make_family("scip"), [instance], Path("out"), Progress())
        files.write_solution(instance, outcome)
        assert f"objective value: {sign * expected}\n" in Path("out/m.lp.sol").read_text()
